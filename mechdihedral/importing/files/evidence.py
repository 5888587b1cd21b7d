"""All that is known of a foreign model before it is run: its layout, its settings and its recorded loss."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mechdihedral.errors import InputError
from mechdihedral.importing.files import configs, layouts, settings
from mechdihedral.importing.files.configs import Config
from mechdihedral.importing.files.layouts import Layout
from mechdihedral.importing.files.settings import OWN_CODE, Setting, Settings
from mechdihedral.importing.files.state_dicts import StateDict, at
from mechdihedral.importing.files.unpickling import OWN_RECORD, Data
from mechdihedral.tasks import Task

LOSS_SLACK = 1.02  # a loss is often recorded one step before the weights are saved
LONE_LOSS_SLACK = 1.001  # it may be of any rows, so only the very same number counts
# From the train loss to the test loss. The true activation is among those tried, but the true layout may not be.
WIDEST_FOR_ACTIVATION = 2
WIDEST_FOR_LAYOUT = 1.1
# Y-Agent's code, and that of the paper's authors, name a run's folder after its settings.
RUN_FOLDERS = (r"p_\d+_dmlp_\d+_(?P<act_type>[A-Za-z]+)_.*", r"p=\d+_bs=.*_attn=(?P<attn_coeff>[-\d.e]+)")

StatedLayout = Literal["mlp"]


@dataclass(frozen=True, kw_only=True)
class Stated:
    """What the user says of a file.

    Attributes:
        task: What the model should compute.
        layout: How its tensors are used.
        configs: Its settings, the most trusted first.
        min_accuracy: The share of the table that it must get right.
    """

    task: Task | None
    layout: StatedLayout | None
    configs: Sequence[Config]
    min_accuracy: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a file, its surroundings and the user say.

    Attributes:
        stated: What the user says.
        layouts: What the tensors say. Several differ only in the order of the layers.
        configs: The configs that are this file's, the most trusted first.
        passed_over: A sentence on each config beside the file that turned out to be another model's.
        settings: What the configs say.
        length: The number of factors.
        loss_range: The least and the most that the loss over the whole table can be, if the file records enough.
    """

    stated: Stated
    layouts: list[Layout]
    configs: Sequence[Config]
    passed_over: Sequence[str]
    settings: Settings
    length: int
    loss_range: tuple[float, float] | None

    @property
    def layout(self) -> Layout:
        """The likeliest."""
        return self.layouts[0]

    @property
    def layout_is_open(self) -> bool:
        """Whether neither the names nor the user say how the tensors are used."""
        return self.layout.by_shape and self.stated.layout is None

    @property
    def rivals(self) -> dict[str, tuple[Data, ...]]:
        """For each setting that is only presumed, the other values that the code base offers."""
        return {name: others for name, others in self.layout.rivals.items() if name not in self.settings}

    def allows(self, loss: float) -> bool:
        """Whether the file records a loss, and this is it."""
        return self.loss_range is not None and self.loss_range[0] <= loss <= self.loss_range[1]


def gather(state: StateDict, stated: Stated) -> Evidence:
    """Collect the evidence on a state dict. The user's configs count most, and those beside the file least.

    Raises:
        InputError: The layout is unknown, or a config does not fit the weights or cannot be honoured.
    """
    contents = state.file
    own = [configs.from_data("the state dict's own record", at(contents.data, state.place).get(OWN_RECORD))]
    inside = configs.from_data("the config in the file", contents.data)
    nearby = configs.beside(contents.path)
    for pattern in RUN_FOLDERS:
        named = re.fullmatch(pattern, contents.path.absolute().parent.name)
        if named:
            nearby.append(configs.from_data("the folder's name", named.groupdict()))
    options = layouts.identify(state.tensors, [*stated.configs, *own, inside, *nearby])
    layout = options[0]
    if stated.layout not in (None, layout.kind):
        raise InputError(f"It is {layout.name}; leave layout out.")

    for config in stated.configs:
        misfit = _misfit(config, layout)
        if misfit:
            raise InputError(f"In {config.source}, {misfit}. Is it another model's config?")
    misfits = [config for config in nearby if _misfit(config, layout)]
    trusted = [*stated.configs, *own, inside, *(config for config in nearby if config not in misfits)]
    if misfits:  # some layouts depend on a setting, which another model's config must not give
        options = layouts.identify(state.tensors, trusted)
    kind = settings.look_up(own, "kind")
    if kind is not None and kind.value != layout.kind:
        raise InputError(f"It is the state dict of the architecture {kind.value!r}; save such a model with md.save.")
    found = settings.read_settings(trusted, attends=layout.attends, unscaled=layout.unscaled)
    _check_normalization(found, trusted, layout)
    recorded_length = settings.look_up(own, "length")
    stated_length = 2 if stated.task is None else stated.task.length
    widest = WIDEST_FOR_LAYOUT if layout.by_shape and stated.layout is None else WIDEST_FOR_ACTIVATION
    return Evidence(
        stated=stated,
        layouts=options,
        configs=trusted,
        passed_over=[f"{config.source} is not used: {_misfit(config, layout)}." for config in misfits],
        settings=found,
        length=stated_length if recorded_length is None else recorded_length.value,
        loss_range=_loss_range(state.beside, widest),
    )


def _misfit(config: Config, layout: Layout) -> str | None:
    """How a config's sizes differ from the weights', if they do."""
    shown = layout.shown
    tokens = layout.tokens
    possible = {
        ("d_vocab", "n_vocab", "vocab_size"): [tokens, tokens - 1],
        # A modulus is the number of elements, or of a dihedral group's rotations, or one more than its units.
        ("p", "C", "modulus", "prime"): [tokens, tokens - 1, tokens // 2, tokens + 1],
    }
    if "width" in shown:
        possible["d_mlp", "d_hidden"] = [shown["width"]]
    if layout.attends:
        possible[("d_model",)] = [shown["d_model"]]
        possible["n_layers", "num_layers"] = [shown["layers"]]
    if "heads" in shown:
        possible[tuple(settings.KEYS["heads"])] = [shown["heads"]]
    for keys, sizes in possible.items():
        for key in keys:
            stated = [value for value in config.values.get(key, []) if type(value) is int and value > 0]
            if stated and set(stated).isdisjoint(sizes):
                return f"{key} is {stated[0]}, but the weights have {sizes[0]}"
    return None


def _check_normalization(found: Settings, trusted: Sequence[Config], layout: Layout) -> None:
    """Refuse a norm that the weights contradict, or that no architecture here has."""
    shown = layout.shown.get("normalization")
    stated = found.get("normalization", Setting(shown, "the weights"))
    weightless = (None, "LNPre", "RMSPre") if layout.attends else (None,)
    if stated.value not in ((shown,) if shown else weightless):
        held = f"those of {shown}" if shown else "none for it"
        raise InputError(
            f"In {stated.source}, the normalization is {stated.value}, but the weights are {held}. Correct it with "
            f"config={{'normalization': ...}}. {OWN_CODE}"
        )
    final_rms = settings.look_up(trusted, "final_rms")
    if final_rms is not None and final_rms.value and stated.value in ("LN", "LNPre"):
        raise InputError(f"In {final_rms.source}, final_rms is True, which load cannot honour. {OWN_CODE}")


def _loss_range(beside: dict[str, Data], widest: float) -> tuple[float, float] | None:
    """The table's loss is a weighted mean of the train loss and the test loss that lie beside a state dict."""
    train = beside.get("train_loss", beside.get("loss"))
    test = beside.get("test_loss", beside.get("val_loss"))
    losses = [loss for loss in (train, test) if isinstance(loss, float)]
    if not losses or not 0 < max(losses) <= widest * min(losses):
        return None
    slack = LOSS_SLACK if len(losses) > 1 else LONE_LOSS_SLACK
    return min(losses) / slack, max(losses) * slack
