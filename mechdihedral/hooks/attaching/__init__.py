"""Other people's modules as hooked models."""

from mechdihedral.hooks.attaching.attachment import Attached
from mechdihedral.hooks.attaching.discovery import attach

__all__ = ["Attached", "attach"]
