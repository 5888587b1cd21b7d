"""Opening a file of weights. Nothing in a file is ever run."""

from pathlib import Path
from typing import Any

import safetensors
import torch

from mechdihedral import files, models, tasks
from mechdihedral.checkpoints import foreign, native
from mechdihedral.checkpoints.stored import Stored, check_finite
from mechdihedral.errors import InputError
from mechdihedral.models import Weights

WRAPPERS = ("model", "state_dict", "model_state_dict")


def _read_tensors(path: Path) -> tuple[Weights, str | None]:
    """The tensors, and the header if the file is this project's."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{" or path.suffix == ".safetensors"
    try:
        if is_safetensors:
            with safetensors.safe_open(path, "pt") as opened:
                tensors = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
                return tensors, (opened.metadata() or {}).get(native.HEADER)
        state = torch.load(path, weights_only=True, map_location="cpu")
    except Exception as error:  # the two readers raise many kinds on a bad file
        if "Unsupported global" in str(error):
            raise InputError(
                f"{path} holds pickled code, which is never loaded. Save it with torch.save(model.state_dict(), ...)."
            ) from error
        raise InputError(f"{path} is damaged, cut short or not a checkpoint. Copy or train it again.") from error
    if isinstance(state, dict):
        state = next((state[key] for key in WRAPPERS if isinstance(state.get(key), dict)), state)
    if not isinstance(state, dict) or not (tensors := {str(k): v for k, v in state.items() if torch.is_tensor(v)}):
        raise InputError(f"{path} holds no state dict. Save it with torch.save(model.state_dict(), ...).")
    return tensors, None


def read(
    path: files.PathLike,
    group: Any = None,
    *,
    activation: str | None = None,
    min_accuracy: float = foreign.MIN_ACCURACY,
) -> Stored:
    """`load`, short of building the model."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"{file} is a folder; give a checkpoint." if file.is_dir() else f"There is no file {file}.")
    task = None if group is None else tasks.resolve(group)
    tensors, header = _read_tensors(file)
    if header is not None:
        stored = native.from_tensors(header, tensors, file)
        if task is not None and not task.same_table(stored.task):
            raise InputError(f"{file} was trained on {stored.task}, not {task.name}; leave the group out.")
        return stored
    if task is None:
        raise InputError(f"{file} does not record its group; give it, as in --group D18 or group='D18'.")
    check_finite({name: tensor for name, tensor in tensors.items() if not name.endswith("IGNORE")}, str(file))
    try:
        return foreign.interpret(tensors, task, activation, min_accuracy)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def load(path: files.PathLike, group: Any = None, *, device: str | torch.device = "cpu", **options: Any) -> Any:
    """A hooked model from a file of this project's or, given `group`, from someone else's state dict.

    `group` is a name, the path of a table, a group or a task. For a foreign file, `activation` names its
    activation, and `min_accuracy` is what an element order must score to be believed; `model.notes` says what
    was found.
    """
    place = models.find_device(device)
    return read(path, group, **options).build(place)
