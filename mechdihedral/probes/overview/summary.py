"""A whole model in a few lines: its accuracy, and each layer's Cayley graphs."""

from dataclasses import dataclass, field, replace
from typing import Unpack

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.core.runs import Run
from mechdihedral.notes import Claim, Note, supports
from mechdihedral.probes.graphs.cayley import layer_graphs
from mechdihedral.probes.graphs.label_graphs import LabelGraphs
from mechdihedral.probes.graphs.tables import CayleyGraphs
from mechdihedral.probes.logits.performance import Performance, performance
from mechdihedral.probes.registry import register
from mechdihedral.probes.sequences.counterexample import Counterexample, counterexample
from mechdihedral.probes.sequences.tracking import Tracking, tracking
from mechdihedral.results.printing import Block
from mechdihedral.results.result import Result, Row
from mechdihedral.tasks import Mixture, Running, Task


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Summary(Result):
    """Its rows are the Cayley graphs of every layer.

    Attributes:
        task: What the model computes.
        run: How it was trained, where that is known.
        performance: Its accuracy, loss and margin.
        layers: Each layer's graphs, over the answer where it follows that. A mixture has none of its own.
        views: For each group of a mixture, its summary.
    """

    task: Task
    run: Run | None
    performance: Performance
    layers: tuple[CayleyGraphs | LabelGraphs, ...]
    views: dict[str, "Summary"] = field(default_factory=dict)

    def records(self) -> list[Row]:
        """A row for each cluster of each layer. In a mixture it names its "view"."""
        of_views = [{"view": name, **row} for name, view in self.views.items() for row in view.records()]
        return of_views or [row for graphs in self.layers for row in graphs.records()]

    def details(self) -> Row:
        """The scores, the run, and each layer's notes and members."""
        run = self.run.details() if self.run else None
        layers = [{"notes": graphs.notes, **graphs.details()} for graphs in self.layers]
        details = {"task": self.task.name, **self.performance.scores, "run": run, "layers": layers}
        if self.views:
            return details | {"views": {name: view.details() for name, view in self.views.items()}}
        return details | {"operation": self.task.operation}

    def headline(self) -> str:
        """What each layer holds. It is support for the account if some layer's headline is, in every group."""
        if self.views:
            parts = {name: view.headline() for name, view in self.views.items()}
            holds = all(map(supports, parts.values()))
        else:
            parts = {f"Layer {layer}": graphs.headline() for layer, graphs in enumerate(self.layers)}
            holds = any(map(supports, parts.values()))
        return Claim(" ".join(f"{name}: {text}" for name, text in parts.items() if text), holds=holds)

    def blocks(self) -> list[Block]:
        """The accuracy and the model's notes, and then each layer's graphs with the notes that are its own."""
        blocks = [Block(title=f"{self.title}: {self.performance.brief}", notes=self.notes)]
        for graphs in self.layers:
            blocks += replace(graphs, notes=self._beyond_the_models(graphs)).blocks()
        return blocks + [block for view in self.views.values() for block in view.blocks()]

    def _beyond_the_models(self, part: Result) -> tuple[Note, ...]:
        return tuple(note for note in part.notes if note not in self.notes)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RunningSummary(Summary):
    """The summary of a model of running products, which has no `layers`. Its rows are those of `tracking`.

    Attributes:
        tracking: How far it keeps track, and its state's graphs.
        counterexample: A word that it gets wrong, if one was found.
    """

    tracking: Tracking
    counterexample: Counterexample

    def records(self) -> list[Row]:
        """The accuracy, and the errors' subgroup, by length."""
        return self.tracking.records()

    def details(self) -> Row:
        """The scores, the run, and the two probes' results."""
        return super().details() | {"tracking": self.tracking, "counterexample": self.counterexample}

    def headline(self) -> str:
        """The two probes'. It is support for the account if that of `tracking` is."""
        tracked = self.tracking.headline()
        return Claim(f"{tracked} {self.counterexample.headline()}", holds=supports(tracked))

    def blocks(self) -> list[Block]:
        """The accuracy and the model's notes, the tracking, and the counterexample without its table."""
        tracked = replace(self.tracking, notes=self._beyond_the_models(self.tracking))
        found = self.counterexample
        word = Block(title=found.title, headline=found.headline(), notes=self._beyond_the_models(found))
        return [*super().blocks(), *tracked.blocks(), word]


@register(needs=(), per_layer=False, mixtures=True, running=True, section=None)
def summary(source: Source, **options: Unpack[Options]) -> Summary:
    """The model's accuracy, and the Cayley graphs of each layer, or of each group of a mixture.

    A layer that follows the answer more than the inputs gets its graphs over the answer. A model of running
    products gets `tracking` and `counterexample` in place of its layers.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        **options: See `Options`.

    Returns:
        A result that prints as `mechdihedral probe` does.

    Raises:
        InputError: If the source cannot be read.

    Example:
        >>> import mechdihedral as md
        >>> md.probes.summary(md.train("D18", progress=False)).performance.brief
        'train 100%, test 100%'
    """
    analysis = Analysis.of(source, **options)
    views = analysis.views() if isinstance(analysis.task, Mixture) else {}
    is_running = isinstance(analysis.task, Running)
    layers = [] if views or is_running else range(analysis.model.n_layers)
    found = Summary(
        title=analysis.reader.title,
        notes=analysis.reader.notes,
        task=analysis.task.as_given,
        run=analysis.reader.run,
        performance=performance(analysis),
        layers=tuple(layer_graphs(analysis, layer) for layer in layers),
        views={name: summary(view) for name, view in views.items()},
    )
    if is_running:
        return RunningSummary(**vars(found), tracking=tracking(analysis), counterexample=counterexample(analysis))
    return found
