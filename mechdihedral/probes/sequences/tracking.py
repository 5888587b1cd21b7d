"""How far a model of running products keeps track, what it still knows when it is wrong, and where it holds that."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from mechdihedral._util.checks import whole_number
from mechdihedral.analysis.analysis import Analysis, Source
from mechdihedral.groups import Group
from mechdihedral.notes import Claim, Note, counted, listed, percent
from mechdihedral.probes import needs
from mechdihedral.probes.claims import is_nearly_perfect
from mechdihedral.probes.dynamics import history
from mechdihedral.probes.dynamics.history import History, Members
from mechdihedral.probes.graphs.label_graphs import LabelGraphs
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.probes.sequences.stretches import Side, Stretch, score
from mechdihedral.probes.sequences.swapping import Swap, state_graphs
from mechdihedral.probes.spectral.labelled_spectrum import LabelledSpectrum
from mechdihedral.results.printing import Block
from mechdihedral.results.result import Result, Row, Table

LENGTH = 1024
WORDS = 256
NAMED_ELEMENTS = 8  # a larger subgroup is printed by its generators

COSETS: dict[Side, str] = {"right": "H·y", "left": "y·H", "both": "H·y"}
MEANINGS = {
    "step": "of training",
    "lengths": "of the prefixes that are scored",
    "accuracy": "the part of their answers that are right",
    "errors in": "the least subgroup H that holds nearly all the wrong answers' errors, if one passes its test",
    "knows": "the coset of the product y that the answers keep to",
    "within": "the part of the wrong answers that lie in that coset",
    "null": "the same for answers that have nothing to do with the word",
}
NO_STATE = Note("The state is left out: the model shows no finite one, or its words miss some product.")


def braced(group: Group, subgroup: tuple[str, ...]) -> str:
    """A subgroup in words: its elements, or if they are many its order and some generators."""
    if len(subgroup) <= NAMED_ELEMENTS:
        return f"{{{', '.join(subgroup)}}}"
    generators: list[str] = []
    for name in sorted(subgroup, key=lambda name: -group.element_orders[group.element(name)]):
        if group.element(name) not in group.subgroup(*generators):
            generators.append(name)
    return f"the {len(subgroup)} elements from {listed(generators)}"


def _shown(group: Group, stretch: Stretch) -> Row:
    row: Row = {} if stretch.step is None else {"step": stretch.step}
    row |= {"lengths": f"{stretch.shortest} to {stretch.longest}", "accuracy": percent(stretch.accuracy)}
    if stretch.subgroup is not None and stretch.side is not None:
        row |= {"errors in": braced(group, stretch.subgroup), "knows": COSETS[stretch.side]}
        row |= {"within": f"{stretch.within:.0%}", "null": f"{stretch.null:.0%}"}
    return row


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Tracking(Result):
    """Its rows are `stretches`. It also prints the state's graphs, and any stages.

    Attributes:
        group: Whose products are tracked.
        accuracy: At each position of random words; `accuracy[t - 1]` is that on words of length t.
        stretches: The positions in runs that double in length, each with the subgroup of its errors.
        task_length: The length of the task's own words, at which one stretch ends.
        spectrum: The irreps of the mean state for each product.
        graphs: The graph of each that stands out, and without a shape that of any other with a share of 5%.
        swap: Whether the later answers follow those graphs' directions. None if there are no graphs.
        stages: For each snapshot, the stretch that ends at `task_length`.
    """

    group: Group
    accuracy: Float[np.ndarray, " position"]
    stretches: tuple[Stretch, ...]
    task_length: int
    spectrum: LabelledSpectrum | None
    graphs: LabelGraphs | None
    swap: Swap | None
    stages: tuple[Stretch, ...]

    @property
    def at_task_length(self) -> Stretch:
        """The stretch that ends where the task's own words do."""
        return next(stretch for stretch in self.stretches if stretch.longest == self.task_length)

    @property
    def _named(self) -> Stretch | None:
        return next((stretch for stretch in reversed(self.stretches) if stretch.side is not None), None)

    @property
    def subgroup(self) -> tuple[str, ...] | None:
        """The elements of the subgroup that the errors lie in, in the last stretch that names one.

        It is the identity alone for a model with no errors, and None where they fit no proper subgroup.
        """
        if self._named is not None:
            return self._named.subgroup
        return self.stretches[-1].subgroup if (self.accuracy == 1).all() else None

    @property
    def side(self) -> Side | None:
        """The cosets of `subgroup` that the model knows: "right" for H·y, "left" for y·H, "both" if it is normal."""
        return None if self._named is None else self._named.side

    def _how_far(self) -> str:
        length = len(self.accuracy)
        if (self.accuracy == 1).all():
            return f"It is right at every position of random words of length {length}."
        lengths = dict.fromkeys([self.task_length, length])
        scores = [f"{percent(self.accuracy[each - 1])} right at length {each}" for each in lengths]
        told = f"It is {listed(scores)}."
        named = self._named
        if named is None or named.subgroup is None or named.side is None:
            return f"{told} Its errors name no subgroup."
        members = braced(self.group, named.subgroup)
        normal = "normal" if named.side == "both" else "not normal"
        return (
            f"{told} At lengths {named.shortest} to {named.longest} its wrong answers keep to the coset "
            f"{COSETS[named.side]} of the product y, where H is {members}, which is {normal}."
        )

    @property
    def irreps(self) -> tuple[str, ...]:
        """Those that stand out in the state, strongest first."""
        return () if self.spectrum is None else self.spectrum.leading

    def _where_held(self) -> str:
        if self.graphs is None:
            return ""
        held = f"Its state holds {listed(self.graphs)}." if self.graphs else "No irrep stands out in its state."
        if len(self.irreps) < len(self.graphs):
            leading = f"only for {listed(self.irreps)}" if self.irreps else "for none of them"
            held += f" The share exceeds what an arbitrary code for the product would give {leading}."
        swap = self.swap
        if swap is None:
            return held
        doubt = "" if swap.moves_answers else "The later answers do not rest on that. "
        return (
            f"{held} {doubt}Swapping the product's {counted(swap.directions, 'direction')} of {swap.width} between "
            f"words moves {swap.followed:.1%} of the later answers to match, against {swap.control:.1%} for others."
        )

    def headline(self) -> str:
        """It holds if the model tracks the whole product at the task's length, in irreps whose swap moves it."""
        tracks = is_nearly_perfect([self.at_task_length.accuracy], [1 / self.group.order])
        doubt = "" if tracks else "The model does not track the whole product. "
        holds = tracks and bool(self.irreps) and self.swap is not None and self.swap.moves_answers
        return Claim(f"{doubt}{self._how_far()} {self._where_held()}".strip(), holds=holds)

    def records(self) -> list[Row]:
        """Each stretch."""
        return [{name: value for name, value in vars(each).items() if name != "step"} for each in self.stretches]

    def shown(self) -> list[Row]:
        """The same, in words."""
        return [_shown(self.group, stretch) for stretch in self.stretches]

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return MEANINGS

    def blocks(self) -> list[Block]:
        """The stretches, the state's graphs, and the stages."""
        blocks = super().blocks()
        if self.graphs:
            own = tuple(note for note in self.graphs.notes if note.kind == "remark")
            blocks += replace(self.graphs, notes=own).blocks()
        if self.stages:
            rows = tuple(_shown(self.group, stage) for stage in self.stages)
            blocks += Table(title="Over training", rows=rows, legend=MEANINGS).blocks()
        return blocks

    def details(self) -> Row:
        """All but the stretches."""
        found = {"subgroup": self.subgroup, "side": self.side, "accuracy": self.accuracy, "stages": self.stages}
        return found | {"spectrum": self.spectrum, "graphs": self.graphs, "swap": self.swap}


def _cosets(group: Group, stretch: Stretch) -> Int[np.ndarray, " element"]:
    """What a state can hand on: the coset H·y decides H·y·x, as y·H would not."""
    if stretch.subgroup is None or stretch.side not in ("right", "both"):
        return np.arange(group.order)
    return group.cosets(np.array([group.element(name) for name in stretch.subgroup]), "right")


def _track(analysis: Analysis, length: int, words: int, seed: int, steps: History | None) -> Tracking:
    model = analysis.model
    task_length = min(analysis.task.length, length)
    accuracy, stretches = score(model, words, length, seed, task_length=task_length)
    notes = analysis.reader.notes
    state = state_graphs(model, _cosets(analysis.group, stretches[task_length]), notes)
    spectrum, graphs, swap = state or (None, None, None)
    if steps is None and needs.snapshots(analysis, 0) is None:
        steps = history.of_snapshots(model, None)
    stages = []
    if steps is not None:
        notes = (*notes, *steps.notes)
        for step, build in steps.builders.items():
            _, earlier = score(build(), words, task_length, seed, task_length=task_length)
            stages.append(replace(earlier[task_length], step=step))
    return Tracking(
        title=f"Tracking: {analysis.task}, on {words:,} random words",
        notes=notes if state else (NO_STATE, *notes),
        group=analysis.group,
        accuracy=accuracy,
        stretches=tuple(stretches.values()),
        task_length=task_length,
        spectrum=spectrum,
        graphs=graphs,
        swap=swap,
        stages=tuple(stages),
    )


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = tracking(analysis)
    swap = found.swap
    run: Row = {
        "tracking_length": len(found.accuracy),
        "tracking_accuracy": found.accuracy[-1],
        "error_subgroup": found.subgroup,
        "error_subgroup_order": None if found.subgroup is None else len(found.subgroup),
        "state_irreps": found.irreps,
        "state_explained": None if found.graphs is None else found.graphs.explained,
        "swap_followed": None if swap is None else swap.followed,
        "swap_control": None if swap is None else swap.control,
    }
    return Columns(run=run)


@register(
    needs=[needs.running],
    per_layer=False,
    running=True,
    plots=[
        Plot(draw="mechdihedral.viz:tracking"),
        Plot(draw="mechdihedral.viz.figures.tracking:state", name="state"),
    ],
    columns=_columns,
    section=Section(
        heading="How far it keeps track",
        method="The accuracy at each position of random words, and the subgroup that the errors lie in. The states "
        "are then averaged by the product so far, which gives their graphs. Words exchange only those graphs' "
        "directions, halfway through, to see whether the later answers follow.",
        part="tests",
    ),
)
def tracking(
    source: Source,
    *,
    length: int | None = None,
    words: int = WORDS,
    seed: int = 0,
    snapshots: Members | History | None = None,
) -> Tracking:
    """Accuracy by position for running products, the subgroup that the errors lie in, and the state's graphs.

    A model that knows only the coset H·y of the product y has errors ŷ·y⁻¹ in H, and an accuracy of 1/|H|. Both sides
    are tried, so H need not be normal. The state is all that a recurrent model carries, or a transformer's residual
    stream after every block. Its graphs are tested by swapping their directions between words.

    Args:
        source: A model of running products, or an `Analysis` of one.
        length: Of the random words. By default 1024 or the task's, whichever is more, if the model can read so far.
        words: How many.
        seed: Decides the words.
        snapshots: The model at earlier steps, in any form that `trajectory` takes. By default those from `train`.

    Returns:
        `.accuracy`, `.subgroup`, `.graphs`, `.swap` and, with snapshots, `.stages`.

    Raises:
        InputError: If the model is not of running products, or cannot read words of that length.

    Example:
        >>> import mechdihedral as md
        >>> untrained = md.models.build(md.tasks.running("S3"), "rnn", seed=1)
        >>> found = md.probes.tracking(untrained, length=32)
        >>> found.accuracy.shape, found.subgroup
        ((32,), None)
    """
    analysis = Analysis.of(source)
    longest = analysis.model.longest_input
    if length is None:
        length = min(max(LENGTH, analysis.task.length), longest)
    length = whole_number("For this model, length", length, 1, longest)
    words = whole_number("words", words, 2)
    if snapshots is None:
        return analysis.shared(("tracking", length, words, seed), lambda: _track(analysis, length, words, seed, None))
    steps = snapshots if isinstance(snapshots, History) else history.of_members(snapshots, analysis.model, None, None)
    return _track(analysis, length, words, seed, steps)
