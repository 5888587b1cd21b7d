"""The paper's figures and tables, with its values beside ours."""

from mechdihedral.paper.reproduction import Reproduced, reproduce

__all__ = ["Reproduced", "reproduce"]
