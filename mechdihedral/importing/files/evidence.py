"""All that is known of a foreign model before it is run: its layout, its settings and its recorded loss."""

from collections.abc import Sequence
from typing import Literal, get_args

from mechdihedral import tasks
from mechdihedral.errors import InputError, require_choice
from mechdihedral.importing.files import configs, settings
from mechdihedral.importing.files.configs import Config, ConfigLike
from mechdihedral.importing.files.layouts.identification import identify
from mechdihedral.importing.files.layouts.layout import Layout
from mechdihedral.importing.files.settings import OWN_CODE, Setting, Settings
from mechdihedral.importing.files.state_dicts import StateDict, at
from mechdihedral.importing.files.unpickling import OWN_RECORD, Data
from mechdihedral.models import ACTIVATIONS, Activation
from mechdihedral.tasks import TaskLike

LOSS_SLACK = 1.02  # a loss is often recorded one step before the weights are saved
LONE_LOSS_SLACK = 1.001  # it may be of any rows, so only the very same number counts
# From the train loss to the test loss. The true activation is among those tried, but the true layout may not be.
WIDEST_FOR_ACTIVATION = 2
WIDEST_FOR_LAYOUT = 1.1

StatedLayout = Literal["mlp"]


class Stated:
    """What the user says of a file, in the arguments of `load`. Its `configs` have the most trusted first."""

    def __init__(
        self,
        group: TaskLike | None,
        layout: StatedLayout | None,
        config: ConfigLike | None,
        activation: Activation | None,
        min_accuracy: float,
    ) -> None:
        if layout is not None:
            require_choice("layout", layout, get_args(StatedLayout))
        self.layout = layout
        self.configs = []
        if activation is not None:
            require_choice("activation", activation, ACTIVATIONS)
            self.configs.append(Config("activation=", {"activation": [activation]}))
        if config is not None:
            self.configs.append(configs.given(config))
            settings.refuse_typos(self.configs[-1])
        self.task = None if group is None else tasks.resolve(group)
        self.min_accuracy = min_accuracy


class Evidence:
    """What a state dict, its surroundings and the user say. The user counts most, and a config beside the file least.

    Attributes:
        stated: What the user says.
        layouts: What the tensors say, by their places among those that `identify` gives. Several differ only in the
            order of the layers.
        layout: The likeliest of them.
        passed_over: A sentence on each config beside the file that turned out to be another model's.
        settings: What the configs say.
        length: The number of factors.
        loss_range: The least and the most that the loss over the whole table can be, if the file records enough.

    Raises:
        InputError: The layout is unknown, or a config does not fit the weights or cannot be honoured.
    """

    def __init__(self, state: StateDict, stated: Stated) -> None:
        self.stated = stated
        options = identify(state.tensors)
        layout = options[0]
        if stated.layout not in (None, layout.kind):
            raise InputError(f"It is {layout.name}; leave layout out.")
        for config in stated.configs:
            if misfit := _misfit(config, layout):
                raise InputError(f"In {config.source}, {misfit}. Is it another model's config?")
        own = configs.from_data("the state dict's own record", at(state.file.data, state.place).get(OWN_RECORD))
        trusted = [*stated.configs, own, configs.from_data("the config in the file", state.file.data)]
        self.passed_over = []
        for config in configs.beside(state.file.path):
            if misfit := _misfit(config, layout):
                self.passed_over.append(f"{config.source} is not used: {misfit}.")
            else:
                trusted.append(config)

        self.layouts = _of_the_right_variant(options, trusted)
        self.layout = next(iter(self.layouts.values()))
        kind = own.get("kind").get("kind", layout.kind)
        if kind != layout.kind:
            raise InputError(f"It is the state dict of the architecture {kind!r}; save such a model with md.save.")
        self.settings = settings.read_settings(trusted, attends=layout.attends, unscaled=layout.unscaled)
        _check_normalization(self.settings, trusted, layout)
        self.length: int = own.get("length").get("length", 2 if stated.task is None else stated.task.length)
        self.loss_range = _loss_range(state.beside, WIDEST_FOR_LAYOUT if self.layout_is_open else WIDEST_FOR_ACTIVATION)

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


def _of_the_right_variant(options: list[Layout], trusted: Sequence[Config]) -> dict[int, Layout]:
    """Where a code base has several variants with the same tensors, a config must say which this is."""
    variants = dict.fromkeys(layout.variant for layout in options)
    if len(variants) == 1:
        return dict(enumerate(options))
    key, _ = options[0].variant
    setting = settings.look_up(trusted, key)
    for place, layout in enumerate(options):
        if setting is not None and layout.variant == (key, setting.value):
            return {place: layout}
    alike = " and ".join(repr(value) for _, value in variants)
    raise settings.ask([key], options[0].name, f"{alike} have the same tensors")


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
