"""Each cluster as a Cayley graph: its generators, vertices and edges, and the tests of its geometry."""

from dataclasses import dataclass, fields
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.hooks import State
from mechdihedral.notes import Note, cautions
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.probes.graphs.diagnosis import STATUSES, Diagnosis, diagnoses
from mechdihedral.probes.graphs.geometry import Geometry, Moves, measure_geometry, moves_of
from mechdihedral.probes.graphs.pca import Embedding, embed
from mechdihedral.probes.graphs.phases import CONCENTRATED, TIE_FROM
from mechdihedral.probes.registry import Columns, Plot, register
from mechdihedral.probes.spectral.sinusoids import step_of
from mechdihedral.results import ByCluster, Result, cell


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CayleyGraph(Result, Diagnosis):
    """A cluster with its `Diagnosis`. Its rows are its vertices, and it prints its summary."""

    irrep: str
    layer: int
    state: State
    neurons: Int[np.ndarray, " member"]
    share: float
    r2: float
    r2_null: float
    step: int | None
    cosets: int  # the vertices along one factor: 2g for 2D_f
    embedding: Embedding
    moves: Moves
    geometry: Geometry
    control: Geometry

    @property
    def kind(self) -> str:
        return "coset" if self.cosets < self.embedding.task.order else "approximate coset"

    @property
    def odd(self) -> bool:
        """A dihedral cluster that is not a full graph."""
        return self.concentration is not None and self.status != "full"

    @property
    def remarks(self) -> tuple[str, ...]:
        """Why there is no generator, in words."""
        return _remarks(self.irrep, self)

    @property
    def coset_score(self) -> float | None:
        return self.geometry.coset_score

    @property
    def disjointness(self) -> float | None:
        return self.geometry.disjointness

    @property
    def vertices(self) -> Float[np.ndarray, "vertex component"]:
        """The mean point of each joint class; vertex i·cosets + j has a in coset i and b in coset j."""
        if self.embedding.task.length > 2:
            return self.embedding.coordinates[:0]
        return self.embedding.vertices().reshape(self.cosets**2, -1)

    @property
    def edges(self) -> dict[str, Int[np.ndarray, "vertex 2"]]:
        """For "a rotation", "b reflection" and so on, pairs of rows of `vertices`. A tie uses its first candidate."""
        numbers = np.arange(self.cosets**2).reshape(self.cosets, -1)
        return {
            name: np.column_stack([numbers.ravel(), numbers.take(move, axis=factor).ravel()])
            for name, (factor, move) in self.moves.items()
        }

    def summary(self) -> dict[str, Any]:
        own = ("share", "r2", "r2_null", "kind", "cosets", "step", *(field.name for field in fields(Diagnosis)))
        row = {"irrep": self.irrep, "layer": self.layer, "neurons": len(self.neurons)}
        row |= {name: getattr(self, name) for name in own}
        for field in fields(Geometry):
            row[field.name] = getattr(self.geometry, field.name)
            row[f"{field.name}_null"] = getattr(self.control, field.name)
        return row

    def records(self) -> list[dict[str, Any]]:
        return [
            {"a_coset": vertex // self.cosets, "b_coset": vertex % self.cosets}
            | {f"pc{i}": value for i, value in enumerate(point, start=1)}
            for vertex, point in enumerate(self.vertices.tolist())
        ]

    def shown(self) -> list[dict[str, Any]]:
        return [{"property": key, "value": value} for key, value in self.summary().items() if key != "parts"]

    def details(self) -> dict[str, Any]:
        return self.summary() | {"members": self.neurons, "edges": self.edges}


def beside_null(row: dict[str, Any], name: str) -> str:
    return "n/a" if row[name] is None else f"{cell(row[name])} ({row[f'{name}_null']:z.2f})"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CayleyGraphs(ByCluster[CayleyGraph]):
    def records(self) -> list[dict[str, Any]]:
        return [graph.summary() for graph in self.values()]

    def shown(self) -> list[dict[str, Any]]:
        return [
            {key: row[key] for key in ("irrep", "neurons", "share")}
            | {"R²": beside_null(row, "r2"), "kind": row["kind"].replace("approximate coset", "approx.")}
            | {"step": row["step"], "reflection": " or ".join(map(str, row["candidates"])) or None}
            | {"status": row["status"], "s_cluster": beside_null(row, "coset_score")}
            | {"disjoint": beside_null(row, "disjointness")}
            for row in self.records()
        ]

    def details(self) -> dict[str, Any]:
        return {"members": {name: graph.neurons for name, graph in self.items()}}

    @property
    def geometry(self) -> "GeometryTable":
        """Every geometric test beside its control."""
        note = "In brackets: with shuffled labels. n/a: cosets of one point, or traces of three."
        return GeometryTable(
            title=self.title.replace("Cayley graphs", "Geometry"),
            notes=(Note(note), *cautions(self.notes)),
            by_name=self.by_name,
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GeometryTable(CayleyGraphs):
    def shown(self) -> list[dict[str, Any]]:
        tests = [field.name for field in fields(Geometry) if field.name != "radius"]
        return [{"irrep": row["irrep"]} | {name: beside_null(row, name) for name in tests} for row in self.records()]


def _remarks(name: str, found: Diagnosis) -> tuple[str, ...]:
    if found.status in ("full", "one_dimensional", "cyclic"):
        return ()
    if found.status in ("general", "long_product"):
        return (f"{found.status}: {STATUSES[found.status]}.",)
    if found.status == "mixed":
        parts = "; ".join(f"{part.size} neurons at t = {part.axis:.2f}" for part in found.parts)
        return (f"{name} is a mixture of sub-clusters with different axes: {parts}.",)
    score = f"concentration {cell(found.concentration)}" if found.axis is None else f"t = {found.axis:.2f}"
    return (f"{name}: {STATUSES[found.status]} ({score}).",)


def _graph(view: Layer, embedding: Embedding, found: Diagnosis) -> CayleyGraph:
    name, pairs = embedding.irrep, view.task.length == 2
    neurons, moves = view.members[name], moves_of(view.group, name, found.candidates) if pairs else {}
    return CayleyGraph(
        title=view.title(f"Cayley graph {name}"),
        notes=(*map(Note, _remarks(name, found)), *view.notes),
        **{field.name: getattr(found, field.name) for field in fields(Diagnosis)},
        irrep=name,
        layer=view.index,
        state=view.state,
        neurons=neurons,
        share=view.shares[name],
        r2=float(view.r2[neurons].mean()),
        r2_null=float(view.r2_null[neurons].mean()),
        step=step_of(view.group, name),
        cosets=int(embedding.classes.max()) + 1,
        embedding=embedding,
        moves=moves,
        geometry=measure_geometry(embedding, moves) if pairs else Geometry(),
        control=measure_geometry(embedding, moves, shuffled=True) if pairs else Geometry(),
    )


def _columns(analysis: Analysis, layer: int) -> Columns:
    graphs = cayley(analysis, layer=layer)
    return Columns(clusters={name: graph.summary() | {"parts": len(graph.parts)} for name, graph in graphs.items()})


@register(
    plots=[
        Plot(draw="mechdihedral.viz:cayley", of="cluster", formats=(".png", ".svg", ".pdf", ".html")),
        Plot(draw="mechdihedral.viz:abstract_cayley", name="abstract", of="cluster"),
    ],
    columns=_columns,
)
def cayley(
    source: Source,
    *,
    layer: int = 0,
    concentrated: float = CONCENTRATED,
    tie_from: float = TIE_FROM,
    **options: Unpack[Options],
) -> CayleyGraphs:
    """The Cayley graph of each cluster, by irrep name. Empty for a layer without structure."""
    analysis = Analysis.of(source, **options)
    view = analysis.layer(layer)

    def measure() -> dict[str, CayleyGraph]:
        found = diagnoses(analysis, layer, concentrated, tie_from)
        return {name: _graph(view, embedding, found[name]) for name, embedding in embed(view).items()}

    graphs = dict(view.shared(("graphs", concentrated, tie_from), measure))
    legend = [f"R² is of one irrep, at order {view.order}. In brackets: with shuffled labels."] if graphs else []
    remarks = dict.fromkeys(remark for graph in graphs.values() for remark in graph.remarks)
    notes = (view.census, *map(Note, legend), *map(Note, remarks), *view.notes)
    return CayleyGraphs(title=view.title("Cayley graphs"), notes=notes, by_name=graphs)


@register(needs=[needs.neurons, needs.pairs])
def geometry(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> GeometryTable:
    """Every geometric test of each cluster, beside its control."""
    return cayley(source, layer=layer, **options).geometry
