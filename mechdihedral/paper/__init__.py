"""The paper's figures and tables, with its values beside ours."""

from mechdihedral.paper.reproduction import reproduce

__all__ = ["reproduce"]
