"""Which partial products each layer and position holds: those of a recurrence, a scan or a shortcut."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral._util.checks import whole_number
from mechdihedral.analysis.analysis import Analysis, Source
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import States, task_of
from mechdihedral.errors import NotFinite, require_choice
from mechdihedral.groups import Group
from mechdihedral.notes import Claim, Note, listed, percent
from mechdihedral.probes import needs
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.probes.sequences.regression import Regression
from mechdihedral.probes.sequences.swapping import state_hooks
from mechdihedral.results.result import Result, Row

Kind = Literal["recurrence", "scan", "shortcut"]

WORDS = 4096
PATCHED_WORDS = 1024
USUAL_LENGTH = 32  # at most, by default
LONGEST = 128
HELD = 0.5  # the least R² at which a product counts as held
FEWEST_TOKENS = 4  # in a prefix whose product says how it was found; a shorter one may just be looked up


def _halfway(chance: float) -> float:
    return (1 + chance) / 2


@dataclass(frozen=True, kw_only=True)
class Patch:
    """The test of a verdict: the values that hold a partial product are given another word's.

    Attributes:
        layer: Where the patch is made.
        position: Likewise, counted from 0.
        tokens: How many tokens the partial product has. They end at `position`.
        follows: Of the words whose answer should then change, the share that give the new one.
        unpatched: The share that give it without the patch.
        chance: The share that would guess it.
    """

    layer: int
    position: int
    tokens: int
    follows: float
    unpatched: float
    chance: float

    @property
    def confirms(self) -> bool:
        """Whether the answers follow at least halfway from chance to always."""
        return self.follows >= _halfway(max(self.chance, self.unpatched))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Intervals(Result):
    """The partial products in a model of running products.

    Attributes:
        r2: On held-out words. Index k of the third axis is the product of the last k + 1 tokens. It is NaN where there
            is no such product, or the irrep is constant on it.
        irreps: The names along its last axis, without the trivial irrep.
        null: The largest R² of a whole prefix with the words shuffled.
        position: The last at which a layer holds the whole prefix, or most answers are right. The verdict is of it.
        kind: "recurrence", "scan" or "shortcut", or None where the map shows none of them.
        patch: The test of that verdict.
    """

    r2: Float[np.ndarray, "layer position tokens irrep"] = field(repr=False)
    irreps: tuple[str, ...]
    null: float
    position: int
    kind: Kind | None
    patch: Patch | None

    @property
    def confirmed(self) -> bool:
        """Whether there is a verdict, and patching bears it out."""
        return self.kind is not None and self.patch is not None and self.patch.confirms

    def held(self, layer: int, position: int) -> dict[str, list[int]]:
        """For each irrep, how many tokens the products have that a layer holds at a position, counted from 0.

        Raises:
            InputError: If there is no such layer or position.
        """
        layers, length = self.r2.shape[:2]
        whole_number("The layer", layer, -layers, layers - 1)
        whole_number("The position", position, -length, length - 1)
        by_irrep = zip(self.irreps, self.r2[layer, position].T >= HELD, strict=True)
        return {name: (np.flatnonzero(is_held) + 1).tolist() for name, is_held in by_irrep if is_held.any()}

    def of(self, irrep: str) -> Float[np.ndarray, "layer position tokens"]:
        """One irrep's part of `r2`."""
        require_choice("irrep", irrep, self.irreps)
        return self.r2[..., self.irreps.index(irrep)]

    def records(self) -> list[Row]:
        """A row for each layer, position, product and irrep. The product runs from `start` to `position`."""
        return [
            {"layer": layer, "position": end, "start": end - back, "irrep": self.irreps[irrep], "r2": float(r2)}
            for (layer, end, back, irrep), r2 in np.ndenumerate(self.r2)
            if not np.isnan(r2)
        ]

    def shown(self) -> list[Row]:
        """What each layer holds at `position`."""
        return [
            {
                "layer": layer,
                "irrep": irrep,
                "last tokens": _in_runs(counts),
                "prefix R²": float(self.of(irrep)[layer, self.position, self.position]),
                "null": self.null,
            }
            for layer in range(len(self.r2))
            for irrep, counts in self.held(layer, self.position).items()
        ]

    def meanings(self) -> dict[str, str]:
        """Of the columns."""
        return {
            "last tokens": f"at position {self.position}, how many of the last tokens the layer holds the product of, "
            f"with an R² of {HELD} or more",
            "prefix R²": "how well a linear map reads this irrep of the whole prefix's product, on held-out words",
            "null": "the largest such R² with the words shuffled",
        }

    def details(self) -> Row:
        """The verdict and its test."""
        return {"kind": self.kind, "confirmed": self.confirmed, "position": self.position, "patch": self.patch}

    def headline(self) -> Claim:
        """The verdict, and whether patching bears it out."""
        if self.patch is None:
            return Claim(f"No layer holds the product of a prefix of {FEWEST_TOKENS} tokens or more.", holds=False)
        follows = f"{percent(self.patch.follows)} of answers follow a patch ({percent(self.patch.chance)} by chance)"
        if self.kind is None:
            return Claim(
                f"The product is known at position {self.position}, but how it was found is unclear: no shorter "
                f"products grow with depth, and only {follows} of an earlier position.",
                holds=False,
            )
        if not self.confirmed:
            return Claim(f"Unconfirmed, since only {follows}, the map suggests {self._account()}.", holds=False)
        return Claim(f"It is {self._account()}. As that predicts, {follows}.", holds=True)

    def _account(self) -> str:
        assert self.patch is not None
        layer, end = self.patch.layer, self.position
        if self.kind == "recurrence":
            return f"a recurrence: layer {layer} holds the whole prefix's product up to position {end}, and hands it on"
        if self.kind == "scan":
            return (
                f"a scan: at position {end}, layer {layer} holds the product of the last {self.patch.tokens} tokens, "
                "and a later layer that of the whole prefix"
            )
        whole = [name for name in self.irreps if (self.of(name)[:, end, end] >= HELD).any()]
        return f"a shortcut through a quotient: at position {end}, the whole prefix is held only in {listed(whole)}"


def _in_runs(counts: list[int]) -> str:
    """Rising numbers, such as "1-3, 12"."""
    runs = np.split(counts, np.flatnonzero(np.diff(counts) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def _hooks_by_layer(model: TaskModel) -> list[list[str]]:
    by_block: dict[str, list[str]] = {}
    for hook in state_hooks(model):
        by_block.setdefault(hook.removeprefix("blocks.").partition(".")[0], []).append(hook)
    return list(by_block.values())


def _shows_a_state(analysis: Analysis, layer: int) -> str | None:
    return None if state_hooks(analysis.model) else "a state, a residual stream or neurons, and this model shows none"


def _map(
    group: Group, values: Float[Tensor, "word position feature"], tokens: Int[Tensor, "word position"]
) -> tuple[Float[np.ndarray, "position tokens irrep"], float]:
    """One layer's R², without the trivial irrep, and the largest that shuffled words give."""
    length = tokens.shape[1]
    r2 = np.full((length, length, len(group.irreps)), np.nan)
    shuffled = np.full((length, len(group.irreps)), np.nan)
    table = torch.tensor(group.table, dtype=torch.long)
    products = tokens.new_empty(0, len(tokens))
    for position in range(length):
        regression = Regression(group, values[:, position])
        token = tokens[:, position]
        products = torch.vstack([token, table[products, token]])  # of the last token, the last two, and so on
        r2[position, : position + 1] = [regression.r2(each) for each in products]
        shuffled[position] = regression.r2(products[-1].roll(1))
    return r2[..., 1:], float(np.nanmax(shuffled))


def _cosets(group: Group, is_held: Bool[np.ndarray, " irrep"]) -> Int[Tensor, " element"]:
    """For each element, the first that some non-trivial irreps cannot tell from it."""
    classes = [group.classes(name) for name, held in zip(list(group.irreps)[1:], is_held, strict=True) if held]
    together = np.column_stack([np.zeros(group.order), *classes])
    _, first, places = np.unique(together, axis=0, return_index=True, return_inverse=True)
    return torch.from_numpy(first[places.ravel()])


def _patch(
    source: States,
    words: Int[Tensor, "word position"],
    cosets: Int[Tensor, " element"],
    layer: int,
    interval: range,
    *,
    by_means: bool = False,
) -> Patch:
    """Give each word its neighbour's values where an interval of tokens ends, and read the last answer.

    With `by_means`, only the mean values of the product's coset are exchanged.
    """
    task = task_of(source.model)
    position = interval[-1]
    spliced = words.clone()
    spliced[:, interval] = words.roll(1, dims=0)[:, interval]
    before = cosets[task.products(words)[:, -1]]
    expected = cosets[task.products(spliced)[:, -1]]
    unpatched, states = source.read(words)
    own = states[:, position]
    patched = own.roll(1, dims=0)
    if by_means:  # the whole of a last layer would bring the other word's answer, whatever it held
        sums = own.new_zeros(task.order, own.shape[1]).index_add_(0, before, own)
        means = sums / before.bincount(minlength=task.order).clamp(min=1)[:, None]
        patched = own + means[expected] - means[before]

    def following(answers: Int[Tensor, "word position"]) -> float:
        is_following = cosets[answers[:, -1]] == expected
        return float(is_following[expected != before].float().mean())

    return Patch(
        layer=layer,
        position=position,
        tokens=len(interval),
        follows=following(source.answers_from(patched, position, words)),
        unpatched=following(unpatched),
        chance=1 / len(expected.unique()),
    )


def _judge(
    model: TaskModel, is_held: Bool[np.ndarray, "layer tokens irrep"], accuracy: float, seed: int
) -> tuple[Kind | None, Patch]:
    """The verdict and its test, from what is held at one position and how often the answer there is right."""
    task = task_of(model)
    group = task.group
    length = is_held.shape[1]
    layers = _hooks_by_layer(model)
    words, _ = task.sample(PATCHED_WORDS, seed=seed + 1, length=length)
    prefix_so_far = np.logical_or.accumulate(is_held[:, -1])  # held by a layer, or by one before it
    mapped = _cosets(group, prefix_so_far[-1])
    # An irrep can decide the answer and yet be read poorly, so only the answers can show that no more is known.
    knows_more = accuracy >= _halfway(len(mapped.unique()) / group.order)
    cosets = torch.arange(group.order) if knows_more else mapped

    def tells_all(irreps: Bool[np.ndarray, " irrep"]) -> bool:
        return bool(irreps.any()) and torch.equal(_cosets(group, irreps), mapped)

    holding = [layer for layer, irreps in enumerate(prefix_so_far) if tells_all(irreps)]
    first = min(holding, default=len(layers) - 1)
    at_once = partial(_patch, States(model, layers[first]), words, cosets, first, range(length), by_means=True)
    if len(cosets.unique()) < group.order:
        return "shortcut", at_once()

    handed_on = _patch(States(model, model.carried or layers[first]), words, cosets, first, range(length // 2))
    if model.carried or handed_on.confirms:
        return "recurrence", handed_on
    earlier = [(back + 1, layer) for layer in range(first) for back in range(1, length - 1)]
    shorter = [(tokens, layer) for tokens, layer in earlier if tells_all(is_held[layer, tokens - 1])]
    if shorter:
        tokens, layer = max(shorter)
        return "scan", _patch(States(model, layers[layer]), words, cosets, layer, range(length - tokens, length))
    # Attention can add up a commutative group's tokens in one step.
    if np.array_equal(group.table, group.table.T) and layers[first][0].endswith("hook_resid_post"):
        return "shortcut", at_once()
    return None, handed_on


def _orbits_note(group: Group, prefix_r2: Float[np.ndarray, " irrep"], position: int) -> list[Note]:
    """The irreps that do not count as held, but have half of the R² that one orbit, and so a Cayley graph, can give."""
    irreps = list(group.irreps.values())[1:]
    named = [
        f"{irrep.name} ({r2:.2f}, where an orbit gives {1 / irrep.weight:.2f})"
        for irrep, r2 in zip(irreps, prefix_r2, strict=True)
        if HELD / irrep.weight <= r2 < HELD
    ]
    if not named:
        return []
    told = f"At position {position}, a layer also holds part of the whole prefix in {listed(named)}."
    return [Note(f"{told} An orbit, such as a Cayley graph, is only one row or column of an irrep.")]


def _measure(analysis: Analysis, length: int, seed: int) -> Intervals:
    model = analysis.model
    task = task_of(model)
    tokens, _ = task.sample(WORDS, seed=seed, length=length)
    source = States(model, state_hooks(model))
    answers, states = source.read(tokens)
    if not states.sum().isfinite():
        raise NotFinite("The model's state holds NaN or infinite values: the run diverged. Train at a lower rate.")
    widths = dict(zip(source.hooks, source.widths, strict=True))
    by_layer = states.split([sum(widths[hook] for hook in hooks) for hooks in _hooks_by_layer(model)], dim=-1)
    maps = [_map(task.group, values, tokens) for values in by_layer]
    r2 = np.stack([layer for layer, _ in maps])
    is_held = r2 >= HELD
    accuracy = (answers == task.products(tokens))[:PATCHED_WORDS].double().mean(dim=0).numpy()
    is_known = is_held.diagonal(axis1=1, axis2=2).any(axis=(0, 1)) | (accuracy >= _halfway(1 / task.order))
    ends = [end for end in range(FEWEST_TOKENS - 1, length) if is_known[end]]
    position = max(ends, default=length - 1)
    kind, patch = None, None
    if ends:
        kind, patch = _judge(model, is_held[:, position, : position + 1], accuracy[position], seed)
    return Intervals(
        title=f"Partial products: {task}",
        notes=(*_orbits_note(task.group, r2[:, position, position].max(axis=0), position), *analysis.reader.notes),
        r2=r2,
        irreps=tuple(task.group.irreps)[1:],
        null=max(null for _, null in maps),
        position=position,
        kind=kind,
        patch=patch,
    )


def _long_enough(analysis: Analysis, layer: int) -> str | None:
    return None if analysis.model.longest_input >= FEWEST_TOKENS else f"words of {FEWEST_TOKENS} tokens or more"


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = intervals(analysis)
    return Columns(run={"intervals_kind": found.kind, "intervals_confirmed": found.confirmed})


@register(
    needs=[needs.running, _shows_a_state, _long_enough],
    per_layer=False,
    running=True,
    plots=[Plot(draw="mechdihedral.viz:intervals")],
    columns=_columns,
    section=Section(
        heading="How it multiplies a word",
        method="At each layer and position, a linear map tries to read each irrep of the product of the last few "
        "tokens. What is held shows how the answer is built, and a patch from another word tests that.",
        part="model",
    ),
)
def intervals(source: Source, *, length: int | None = None, seed: int = 0) -> Intervals:
    """Map the partial products in a model of running products, and say how it builds its answer.

    A recurrence holds the whole prefix's product and hands it on. A scan holds products that grow with depth. A
    shortcut holds the whole prefix only in the irreps of a quotient. Each verdict is tested by a patch.

    Args:
        source: A model of running products, or an `Analysis` of one.
        length: Of the words, from 4 to 128. By default the task's, up to 32.
        seed: Decides the words.

    Returns:
        The R² of every layer, position, product and irrep, with the verdict and its test.

    Raises:
        InputError: If the model is not of running products or shows no state, or the length is out of range.

    Example:
        >>> import mechdihedral as md
        >>> untrained = md.models.build(md.tasks.running("S3", length=6), md.models.Architecture("rnn", width=16))
        >>> print(md.probes.intervals(untrained).kind)
        None
    """
    analysis = Analysis.of(source)
    usual = max(min(analysis.task.length, USUAL_LENGTH), FEWEST_TOKENS)
    longest = min(analysis.model.longest_input, LONGEST)
    checked = usual if length is None else whole_number("length", length, FEWEST_TOKENS, longest)
    return analysis.shared(("intervals", checked, seed), lambda: _measure(analysis, checked, seed))
