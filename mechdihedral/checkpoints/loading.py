"""A model from a file: this project's own, or someone else's."""

import torch

from mechdihedral import models
from mechdihedral._util.files import PathLike
from mechdihedral.checkpoints import native
from mechdihedral.errors import InputError
from mechdihedral.importing.files import foreign, settings, state_dicts
from mechdihedral.importing.files.configs import ConfigLike
from mechdihedral.importing.files.contents import Contents, open_file
from mechdihedral.importing.files.evidence import Stated, StatedLayout
from mechdihedral.importing.files.stored import Stored
from mechdihedral.models import Activation, Model
from mechdihedral.tasks import TaskLike
from mechdihedral.tasks.recognition import MIN_ACCURACY


def load(
    path: PathLike,
    group: TaskLike | None = None,
    *,
    layout: StatedLayout | None = None,
    config: ConfigLike | None = None,
    activation: Activation | None = None,
    min_accuracy: float = MIN_ACCURACY,
    key: str | None = None,
    device: str | torch.device = "cpu",
) -> Model:
    """A hooked model from a file that `save` wrote, or from someone else's checkpoint. No pickled code is run.

    Someone else's model is read as the function that its authors ran. Its group and element order are found from
    its answers, and it is relabelled in this project's order. `model.notes` says what was found, and where each
    setting came from.

    Args:
        path: A safetensors, `torch.save`, Flax, NumPy or pickle file.
        group: What the model should compute: a name, a table or its path, a group or a task.
        layout: "mlp" states that weights under names of their own are a plain MLP: concatenated embeddings or one-hot
            inputs, and then linear layers with an activation between them, and nothing else.
        config: The settings that weights do not show, as a dict or the path of a JSON, YAML or TOML file. It counts
            for more than a config in or beside the file.
        activation: The commonest such setting. It counts for more than `config`.
        min_accuracy: The share of the table that a foreign model must get right. Give 0, and the group, to study
            one that has memorised or is untrained.
        key: Which state dict to read, if the file holds several, such as "ema" or "checkpoints/3".
        device: "cpu", "cuda" or "cuda:N".

    Returns:
        The model, with its `task`, `architecture`, `notes` and, if `train` made it, `run`.

    Raises:
        InputError: The file is unreadable or in an unknown layout, a setting is needed or cannot be honoured, or the
            model's answers are not the group's. The message says what to pass.

    Example:
        >>> import tempfile
        >>> import mechdihedral as md
        >>> model = md.models.build(md.tasks.dihedral(3))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     md.load(md.save(model, f"{folder}/run.safetensors")).task
        D3
    """
    place = models.find_device(device)
    stored = read(path, group, layout=layout, config=config, activation=activation, min_accuracy=min_accuracy, key=key)
    return stored.build(place)


def read(
    path: PathLike,
    group: TaskLike | None = None,
    *,
    layout: StatedLayout | None = None,
    config: ConfigLike | None = None,
    activation: Activation | None = None,
    min_accuracy: float = MIN_ACCURACY,
    key: str | None = None,
) -> Stored:
    """`load`, short of building the model. This project's own files are read without importing TransformerLens.

    Args:
        path: The file.
        group: What the model should compute.
        layout: "mlp", for a plain MLP under names of its own.
        config: The settings that weights do not show.
        activation: The commonest such setting.
        min_accuracy: The share of the table that a foreign model must get right.
        key: Which state dict to read, if the file holds several.

    Returns:
        The task, architecture, weights, run and notes. Its `build` gives the model.

    Raises:
        InputError: As `load` does.
    """
    stated = Stated(group, layout, config, activation, min_accuracy)
    contents = open_file(path)
    if contents.header is not None:
        return read_native(contents, stated)
    (stored,), _ = foreign.interpret([state_dicts.choose(contents, key)], stated)
    return stored


def read_native(contents: Contents, stated: Stated) -> Stored:
    """One of this project's files, unless the user expects another group or other settings than it records."""
    stored = native.from_contents(contents)
    if stated.task is not None and not stated.task.same_table(stored.task):
        raise InputError(f"{contents.path} was trained on {stored.task}, not {stated.task.label}; leave the group out.")
    if stated.layout not in (None, stored.architecture.kind):
        raise InputError(f"{contents.path} records its architecture, the {stored.architecture}; leave layout out.")
    for name, setting in settings.read_settings(stated.configs, attends=False).items():
        recorded = getattr(stored.architecture, name)
        if setting.value != recorded:
            raise InputError(f"{contents.path} records its {name}, {recorded}; leave {setting.source} out.")
    return stored
