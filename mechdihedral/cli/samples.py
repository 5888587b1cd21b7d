"""Files of activations and their labels, which `probe` and `plot` take in place of a checkpoint."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mechdihedral._util import files
from mechdihedral.cli.opening import Opening
from mechdihedral.errors import InputError
from mechdihedral.notes import listed

if TYPE_CHECKING:
    import numpy as np

    from mechdihedral.analysis.labelled import Samples
    from mechdihedral.probes import Analysis

LABELS_HELP = "Each sample's element, in a .npy file or one a line. FILE then holds values [sample, feature], as .npy."
TOGETHER_HELP = "With --labels: likewise each sample's sequence or template, where samples are not independent."

LabelsFile = Annotated[Path | None, Option("--labels", metavar="FILE", help=LABELS_HELP)]
TogetherFile = Annotated[Path | None, Option("--together", metavar="FILE", help=TOGETHER_HELP)]


def open_source(
    file: Path, labels: Path | None, together: Path | None, opening: Opening, **of_model: object
) -> "Analysis | Samples":
    """The samples in the files, if there are labels, and otherwise the analysis of a checkpoint.

    `of_model` has the command's own flags that only a model can have.

    Raises:
        InputError: If a file cannot be read, or the options do not go together.
    """
    if labels is None:
        if together is not None or _is_plain_array(file):
            raise InputError("A file of values needs --labels FILE, with an element for each sample, and --group.")
        return opening.open(file)
    if opening.group is None:
        raise InputError("--labels needs --group, such as --group C12, whose elements the labels are.")
    if opening != Opening(group=opening.group):
        raise InputError("With --labels there is no model, so of a checkpoint's options only --group applies.")
    if needless := [f"--{name}" for name, value in of_model.items() if value is not None]:
        raise InputError(f"With --labels there is no model, so leave out {listed(needless)}.")
    from mechdihedral.analysis.labelled import Samples

    samples = Samples(_array(file), _column(labels), opening.group, None if together is None else _column(together))
    return samples.remembering()


def _is_plain_array(file: Path) -> bool:
    """The ending does not tell, since `np.save` of a dict of weights has it too."""
    if file.suffix != ".npy":
        return False
    try:
        _array(file)
    except InputError:
        return False
    return True


def _array(file: Path) -> "np.ndarray":
    """Mapped, so that a file larger than the memory can be read."""
    from numpy.lib.format import open_memmap

    path = files.existing(file)
    try:
        return open_memmap(path, mode="r")
    except ValueError:
        raise InputError(f"{file} is no .npy file of one array of numbers or text; write it with numpy.save.") from None


def _column(file: Path) -> "np.ndarray | list[str]":
    if file.suffix == ".npy":
        return _array(file)
    try:
        lines = files.existing(file).read_text(encoding="utf-8-sig").rstrip().splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{file} is neither a .npy file nor UTF-8 text with one entry a line.") from None
    return [line.strip() for line in lines]
