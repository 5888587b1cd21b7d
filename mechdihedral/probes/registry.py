"""Each probe declares itself once. The command line, `survey`, the report and sweeps all read that."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, ParamSpec, TypeVar

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.analysis.labelled import Labelled, Samples
from mechdihedral.errors import InputError, require_choice
from mechdihedral.notes import listed
from mechdihedral.probes import needs as lacks
from mechdihedral.probes.needs import Need
from mechdihedral.results.result import Result, Row

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")
Part = Literal["tests", "model", "training", "details"]  # of the report, in its order


@dataclass(frozen=True, kw_only=True)
class Plot:
    """A figure of a probe's result.

    Attributes:
        draw: Takes the result and returns something with `.save`. It may be given as "module:function", so that
            the probe does not import the drawing libraries.
        name: Its name in `mechdihedral plot`. By default the probe's.
        of: What it shows: the whole "result", one "cluster" of it, or one "neuron" or "input" that the probe is given.
        after: Other probes, whose results come before this one's among `draw`'s arguments.
        formats: The endings of the files that it can be saved as.
        pairs_only: Whether it can be drawn only for products of two, so that the report leaves it out for others.
    """

    draw: str | Callable[..., Any]
    name: str = ""
    of: Literal["result", "cluster", "neuron", "input"] = "result"
    after: tuple[str, ...] = ()
    formats: tuple[str, ...] = (".png", ".svg", ".pdf")
    pairs_only: bool = False

    @property
    def function(self) -> Callable[..., Any]:
        """`draw`, imported if it was given by name."""
        return pkgutil.resolve_name(self.draw) if isinstance(self.draw, str) else self.draw


@dataclass(frozen=True, kw_only=True)
class Section:
    """A probe's place in the report, where it gets its headline, its figures and its table.

    Attributes:
        heading: By default the probe's name.
        method: What the probe does, in plain words. By default the first line of its docstring.
        part: The report has the "tests" of the account, then the "model" beyond its neurons, its "training", and
            the "details". Within a part, the probes are in the order of their names.
        figures: Whether the section has the probe's figures of its whole result.
    """

    heading: str = ""
    method: str = ""
    part: Part = "details"
    figures: bool = True


PLAIN_SECTION = Section()


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What a probe adds to a sweep's tables, for one layer.

    Attributes:
        run: Columns of runs.csv. Those of the first layer are kept.
        clusters: For each cluster's name, columns of clusters.csv.
    """

    run: Row = field(default_factory=dict)
    clusters: Mapping[str, Row] = field(default_factory=dict)

    @staticmethod
    def in_view(view: str, irrep: str) -> str:
        """The name under which a probe of a whole mixture lists a cluster of one of its groups."""
        return f"{view} {irrep}"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A probe's declaration. `register` describes the fields."""

    name: str
    function: Callable[..., Any]
    needs: tuple[Need, ...]
    per_layer: bool
    mixtures: bool
    running: bool
    surveyed: bool | Callable[[Analysis], bool]
    section: Section | None
    plots: tuple[Plot, ...]
    columns: Callable[[Analysis, int], Columns] | None
    labelled: Callable[..., Any] | None

    @property
    def summary(self) -> str:
        """The first line of its docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Those of its function."""
        return inspect.signature(self.function).parameters

    @property
    def stands_alone(self) -> bool:
        """Whether a source is all that it needs; `decompose` also needs an input."""
        further = list(self.parameters.values())[1:]
        named = [each for each in further if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return all(each.default is not each.empty for each in named)

    @property
    def default_layer(self) -> int:
        """The layer that it reads unless told another. One that reads them all begins with 0."""
        default = self.parameters["layer"].default if "layer" in self.parameters else None
        return 0 if default is None else default

    def obstacle(self, analysis: Analysis, layer: int | None = None) -> str | None:
        """Why it does not apply to a model's layer, as a sentence; None if it does."""
        needs = self.needs if self.mixtures else (lacks.one_group, *self.needs)
        needs = needs if self.running else (lacks.table, *needs)
        for need in needs:
            lacking = need(analysis, self.default_layer if layer is None else layer)
            if lacking is not None:
                return f"{self.name.replace('-', '_')} needs {lacking}."
        return None

    def layers(self, analysis: Analysis) -> list[int]:
        """The layers that it applies to: each that it can if it is `per_layer`, and otherwise its default or none."""
        if not self.per_layer:
            candidates = [self.default_layer]
        elif lacks.attention in self.needs:
            candidates = list(range(lacks.blocks(analysis)))
        else:
            candidates = list(range(analysis.model.n_layers))
        return [layer for layer in candidates if self.obstacle(analysis, layer) is None]

    def run(
        self, source: Analysis | Labelled, *arguments: object, layer: int | None = None, **keywords: object
    ) -> Result:
        """Call it, with `layer` if that is given and it takes one."""
        if layer is not None and "layer" in self.parameters:
            keywords["layer"] = layer
        return self.function(source, *arguments, **keywords)


_PROBES: dict[str, Probe] = {}


def register(
    *,
    name: str | None = None,
    needs: Sequence[Need] = (lacks.neurons,),
    per_layer: bool = True,
    mixtures: bool = False,
    running: bool = False,
    surveyed: bool | Callable[[Analysis], bool] = True,
    section: Section | None = PLAIN_SECTION,
    plots: Sequence[Plot] = (),
    columns: Callable[[Analysis, int], Columns] | None = None,
    labelled: Callable[..., Result] | None = None,
) -> Callable[[Callable[Arguments, Found]], Callable[Arguments, Found]]:
    """Declare a function as a probe.

    The function's first argument is a source, and it returns a `Result`. It is called with an `Analysis` that
    already has the caller's `Options`, once its needs are met, and has the model to itself while it runs.

    Args:
        name: Its name on the command line. By default the function's, with hyphens for underscores.
        needs: When it applies; see `probes.needs`. Otherwise calling it raises `InputError`.
        per_layer: Whether `survey` and sweeps run it for each layer, and not once with its defaults.
        mixtures: Whether it takes a whole mixture. Otherwise it needs one group's view.
        running: Whether it takes a model of running products. Otherwise it needs a table.
        surveyed: Whether `survey`, and so the report, includes it; or a function that decides for each model.
        section: Its place in the report. None is for a result that the report's opening or clusters show already.
        plots: Its figures, for `mechdihedral plot` and the report.
        columns: Given an analysis and a layer, what it adds to a sweep's tables.
        labelled: The function that is called in its place for labelled activations, such as prompts. Values given
            with `labels=`, `group=` and `together=` reach it as one such source.

    Returns:
        A decorator, which keeps the function's signature.

    Raises:
        InputError: If another module has a probe of that name.
    """

    def decorate(function: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
        key = name or function.__name__.replace("_", "-")
        if key in _PROBES and _PROBES[key].function.__module__ != function.__module__:
            raise InputError(f"There is a probe called {key!r} already; give yours another name.")
        guarded = _guard(key, function)
        _PROBES[key] = Probe(
            name=key,
            function=guarded,
            needs=tuple(needs),
            per_layer=per_layer,
            mixtures=mixtures,
            running=running,
            surveyed=surveyed,
            section=section,
            plots=tuple(plots),
            columns=columns,
            labelled=labelled,
        )
        return guarded

    return decorate


def _guard(name: str, function: Callable[..., Found]) -> Callable[..., Found]:
    """Wrap a probe's function so that it runs on one state of one model, and only where it applies."""

    @functools.wraps(function)
    def guarded(source: Any, *arguments: object, **keywords: Any) -> Found:  # noqa: ANN401
        probe = _PROBES[name]
        if isinstance(source, Labelled) or keywords.get("labels") is not None:
            return _run_labelled(probe, source, arguments, keywords)
        own = {key: value for key, value in keywords.items() if key in probe.parameters}
        options = {key: value for key, value in keywords.items() if key not in own}
        for key in options:
            require_choice("option", key, [*_keywords(probe.function), *Options.__annotations__])
        with Analysis.opened(source, **options) as analysis:
            obstacle = probe.obstacle(analysis, own.get("layer"))
            if obstacle is not None:
                raise InputError(obstacle)
            return function(analysis, *arguments, **own)

    return guarded


def _run_labelled(probe: Probe, source: Any, arguments: tuple[object, ...], keywords: dict[str, Any]) -> Any:  # noqa: ANN401
    if probe.labelled is None:
        able = listed(name for name, other in _PROBES.items() if other.labelled)
        raise InputError(f"{probe.name} needs a model of a group's table. Labelled activations go to {able}.")
    labelling = {key: keywords.pop(key, None) for key in ("labels", "group", "together")}
    for key in keywords:
        require_choice("option for labelled activations", key, [*_keywords(probe.labelled), *labelling])
    if isinstance(source, Source | Labelled) and any(value is not None for value in labelling.values()):
        raise InputError(
            "labels=, group= and together= are for a tensor or array. Prompts carry their own labels, and "
            'over="answer" labels a model\'s inputs.'
        )
    labelled = source if isinstance(source, Labelled) else Samples(source, **labelling)
    return probe.labelled(labelled, *arguments, **keywords)


def _keywords(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters
    return [name for name, parameter in parameters.items() if parameter.kind == parameter.KEYWORD_ONLY]


def registered() -> dict[str, Probe]:
    """Every probe by name: the package's own, and then any that other files have added."""
    return dict(_PROBES)


def plots() -> dict[str, tuple[Probe, Plot]]:
    """Every figure by name, with the probe that it draws."""
    return {plot.name or probe.name: (probe, plot) for probe in _PROBES.values() for plot in probe.plots}
