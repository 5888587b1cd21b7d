"""Where a command writes its page or its figure."""

from pathlib import Path

import mechdihedral as md
from mechdihedral._util import files
from mechdihedral._util.outputs import Outputs
from mechdihedral.errors import InputError

STILLS = (".png", ".svg", ".pdf")


def check_output(path: Path | None, *suffixes: str) -> None:
    """Check any output's name before the work starts. Insisting on the suffix keeps a page from replacing a model.

    Raises:
        InputError: If the name ends otherwise, or its folder takes no files.
    """
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}; end the name with {' or '.join(suffixes)}.")
    files.check_writable(path)


class Destination:
    """The file that the user named or, under a default name, one that never replaces a file of theirs.

    Args:
        chosen: The value of --output.
        default: The file without it: .html for a page, and .png for a figure.
        *suffixes: The endings that `chosen` may have.

    Raises:
        InputError: At once, if nothing could be written there.
    """

    def __init__(self, chosen: Path | None, default: Path, *suffixes: str) -> None:
        self._chosen = chosen
        self._name = default.name
        self._outputs = Outputs(default.parent)
        check_output(chosen, *suffixes)
        if chosen is None:
            self._outputs.check([self._name])

    def write(self, drawn: "md.viz.Page | md.viz.Figure") -> Path:
        """Write it, and give its path."""
        if self._chosen is not None:
            return drawn.save(self._chosen)
        (path,) = self._outputs.write(
            {self._name: drawn.html if isinstance(drawn, md.viz.Page) else drawn.render("png")}
        )
        return path
