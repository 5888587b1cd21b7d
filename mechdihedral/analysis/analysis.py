"""What the probes share about a model: each layer's statistics, computed once and on demand."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Unpack

from mechdihedral.analysis.class_means import ClassMeans
from mechdihedral.analysis.labelled import Answers
from mechdihedral.analysis.layer import Layer
from mechdihedral.analysis.options import DEFAULTS, MIN_SHARE, Options
from mechdihedral.core.memo import Memo
from mechdihedral.core.reading import Cache, Reader
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError, require_choice
from mechdihedral.groups import Group
from mechdihedral.tasks import Mixture

__all__ = ["MIN_SHARE", "Analysis", "Layer", "Options", "Source"]


class Analysis:
    """Pass one to several probes in place of a cache or model, and they share their passes over the table.

    It describes the weights and hooks that the model had when it was made, and is refused after they change.

    Args:
        source: A model, or a cache of its whole table.
        **options: See `Options`.

    Raises:
        InputError: If the source cannot be read, or an option is out of range.

    Example:
        >>> import mechdihedral as md
        >>> analysis = md.probes.Analysis(md.train("D18", progress=False))
        >>> list(md.probes.cayley(analysis)) == list(md.probes.clusters(analysis))
        True
    """

    def __init__(self, source: Cache | TaskModel | Reader, **options: Unpack[Options]) -> None:
        for name in options:
            require_choice("option", name, DEFAULTS)
        self.options = DEFAULTS | options
        given = source if isinstance(source, Reader) else Reader(source)
        self.reader = given.of_product()  # so that no probe need know about other operations
        self.model = self.reader.model
        self.task = self.reader.task
        order = self.options["order"]
        if order is not None and not 1 <= order <= self.task.length:
            raise InputError(f"A fit's order is from 1 to {self.task.length} on {self.task}, not {order}.")
        if not (0 <= self.options["dead_below"] < 1 and 0 <= self.options["min_share"] < 1):
            raise InputError("dead_below and min_share are fractions: give values from 0 to below 1.")
        self.shared = Memo()

    @property
    def group(self) -> Group:
        """What the probes analyse against. A mixture has none, and raises `InputError`."""
        return self.task.group

    def views(self) -> dict[str, "Analysis"]:
        """For each group of a mixture, an analysis of its view with the same options. Otherwise this one alone.

        Raises:
            Stale: If this is of a cache that the model no longer gives.
        """
        if not isinstance(self.task, Mixture):
            return {str(self.task): self}

        def begin() -> dict[str, Analysis]:
            self.reader.require_model("A view")
            return {name: Analysis(view, **self.options) for name, view in self.model.views().items()}

        with self.measuring():
            return self.shared("views", begin)

    @staticmethod
    def of(source: "Source", **options: Unpack[Options]) -> "Analysis":
        """The source itself, if it is an analysis with these options, and otherwise a new one."""
        if not isinstance(source, Analysis):
            return Analysis(source, **options)
        merged = source.options | options
        if merged == source.options:
            return source
        return Analysis(source.reader, **merged)

    @staticmethod
    @contextmanager
    def opened(source: "Source", **options: Unpack[Options]) -> Iterator["Analysis"]:
        """`of`, within its `measuring`."""
        analysis = Analysis.of(source, **options)
        with analysis.reader.measuring(is_own=not isinstance(source, Analysis | Reader)):
            yield analysis

    def measuring(self) -> AbstractContextManager[None]:
        """Have the model to oneself, in the state that this describes; see `Reader.measuring`."""
        return self.reader.measuring()

    def layer(self, layer: int) -> Layer:
        """One layer's neurons. The first call for a layer takes a pass over the table."""
        index = self.model.resolve_layer(layer)
        with self.measuring():
            return self.shared(("layer", index), lambda: Layer(self.reader, index, self.options))

    def by_answer(self, hook: str) -> ClassMeans:
        """A hook's means over the inputs that have each answer. The first call takes a pass over the table."""
        answers = Answers(self.reader, [hook], self.options["position"])
        with self.measuring():
            return self.shared(("by answer", hook), lambda: answers.class_means([hook])[0])


Source = Cache | TaskModel | Analysis
"""What a probe takes: a cache of the whole table, the model itself, or an `Analysis` of either."""
