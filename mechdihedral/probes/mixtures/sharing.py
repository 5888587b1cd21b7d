"""Superposition in a mixture: how far its groups use the same neurons and the same directions."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from jaxtyping import Bool, Int

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.notes import Note, cautions
from mechdihedral.probes import needs
from mechdihedral.probes.causal.choice import editable, position_notes
from mechdihedral.probes.mixtures import costs
from mechdihedral.probes.mixtures.overlaps import Layers, overlaps, pairings
from mechdihedral.probes.mixtures.subspaces import angles
from mechdihedral.probes.mixtures.tables import MEANINGS, AngleTable, Costs, Overlaps, Pairings
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.printing import Block
from mechdihedral.results.result import Result, Row

SEPARATED = Note(
    "Warning: this run kept each first-layer neuron to one group, so that layer shares none by design. "
    "To study sharing, use separate tokens, or train with separate_neurons=False.",
    "caution",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sharing(Result):
    """Four tables, each with its null. Its own rows are those of all four, under a column "measure".

    Attributes:
        serves: For each group, which neurons are live in its view.
        members: For each group, its clusters' neurons.
        neurons: How many neurons each two groups have in common.
        pairings: How many each two clusters have.
        angles: Between each two clusters' subspaces.
        costs: What removing a cluster costs each other group.
    """

    serves: dict[str, Bool[np.ndarray, " neuron"]]
    members: dict[str, dict[str, Int[np.ndarray, " _"]]]
    neurons: Overlaps
    pairings: Pairings
    angles: AngleTable
    costs: Costs

    @property
    def tables(self) -> dict[str, Result]:
        """The four, by name."""
        return {"neurons": self.neurons, "pairings": self.pairings, "angles": self.angles, "costs": self.costs}

    def records(self) -> list[Row]:
        """Every table's rows."""
        return [{"measure": name, **row} for name, table in self.tables.items() for row in table.records()]

    def headline(self) -> str:
        """What each measure found."""
        return " ".join(filter(None, (table.headline() for table in self.tables.values())))

    def blocks(self) -> list[Block]:
        """The notes, and then each table that has rows."""
        filled = [table for table in self.tables.values() if table.shown()]
        return [Block(title=self.title, notes=self.notes), *(block for table in filled for block in table.blocks())]

    def details(self) -> Row:
        """Each group's live neurons and clusters."""
        return {"serves": {name: np.flatnonzero(live) for name, live in self.serves.items()}, "members": self.members}


def _means(name: str, scores: list[tuple[float, float]]) -> Row:
    """The columns for the mean of some scores, and for that of their nulls."""
    mean, null = np.mean(scores, axis=0) if scores else (None, None)
    return {name: mean, f"{name}_null": null}


def _cluster_columns(result: Sharing, layers: Layers, cluster: tuple[str, str]) -> Row:
    """A cluster's means over its twins in the other groups, and over their other clusters of its dimension."""
    peers = []
    for pairing, between in zip(result.pairings.rows, result.angles.rows, strict=True):
        clusters = [(pairing.first, pairing.first_irrep), (pairing.second, pairing.second_irrep)]
        dimensions = {layers[group].group.irreps[irrep].dimension for group, irrep in clusters}
        if cluster in clusters and len(dimensions) == 1:
            peers.append((pairing, between))
    row: Row = {}
    for kind, are_twins in (("twin", True), ("stranger", False)):
        chosen = [(pairing, between) for pairing, between in peers if pairing.twins == are_twins]
        row |= _means(f"{kind}_neurons", [(pairing.neurons, pairing.null) for pairing, _ in chosen])
        row |= _means(f"{kind}_alignment", [(between.alignment, between.null) for _, between in chosen])
    own_costs = [cost for cost in result.costs.rows if (cost.group, cost.irrep) == cluster]
    return row | _means("margin_lost", [(cost.margin_lost, cost.null) for cost in own_costs])


def _columns(analysis: Analysis, layer: int) -> Columns:
    result = sharing(analysis, layer=layer)
    layers = _layers(analysis, layer)
    fewer = {row: max(min(row.first_neurons, row.second_neurons), 1) for row in result.neurons.rows}
    run: Row = {"live_neurons": np.any(list(result.serves.values()), axis=0).sum()}
    run |= _means("shared", [(row.both / size, row.null / size) for row, size in fewer.items()])
    run |= {"favoured_pairs": len(result.pairings.favoured)}
    run |= _means("alignment", [(row.alignment, row.null) for row in result.angles.rows])
    run |= _means("margin_lost", [(row.margin_lost, row.null) for row in result.costs.rows])
    clusters = {
        Columns.in_view(group, irrep): _cluster_columns(result, layers, (group, irrep))
        for group, members in result.members.items()
        for irrep in members
    }
    return Columns(run=run, clusters=clusters)


def _layers(analysis: Analysis, layer: int) -> Layers:
    return {name: view.layer(layer) for name, view in analysis.views().items()}


def _notes(analysis: Analysis, layers: Layers) -> tuple[Note, ...]:
    """The whole model's notes, and each view's own cautions under its name."""
    notes = list(analysis.reader.notes)
    if analysis.reader.run is not None and analysis.reader.run.recipe.get("separate_neurons"):
        notes.append(SEPARATED)
    for name, layer in layers.items():
        notes += [
            Note(f"{name}: {note}", note.kind) for note in cautions(layer.notes) if note not in layer.reader.notes
        ]
        if layer.task.size > costs.MOST_INPUTS:
            notes.append(
                Note(f"Costs are measured on a fixed sample of {costs.MOST_INPUTS} of a larger group's inputs.")
            )
        notes += position_notes(layer)
    return tuple(dict.fromkeys(notes))


@register(
    needs=[needs.mixture, editable],
    mixtures=True,
    plots=[Plot(draw="mechdihedral.viz:sharing")],
    columns=_columns,
    section=Section(
        heading="What the groups share",
        method="Which neurons and irreps serve more than one of the groups.",
        part="tests",
    ),
)
def sharing(source: Source, *, layer: int = 0, seed: int = 0, **options: Unpack[Options]) -> Sharing:
    """How the groups of a mixture share neurons, irreps and directions, each beside its null.

    Args:
        source: A model of a mixture, a cache of all its inputs, or an `Analysis`.
        layer: Counted from 0.
        seed: Decides the random signs and neurons of the nulls.
        **options: See `Options`. They apply to each group's view.

    Returns:
        Four tables: the `neurons` that serve each two groups, the `pairings` of their irreps, the `angles` between
        their clusters' subspaces, and the `costs` to the others of removing one group's cluster.

    Raises:
        InputError: If the model is of one group, or is a view.

    Example:
        >>> import mechdihedral as md
        >>> found = md.probes.sharing(md.train("D6+A4", progress=False))
        >>> (overlap,) = found.neurons.rows
        >>> overlap.first, overlap.second, overlap.both > overlap.null
        ('D6', 'A4', True)
    """
    analysis = Analysis.of(source, **options)
    analysis.reader.require_model("sharing")
    layers = _layers(analysis, layer)
    pairs = pairings(layers)
    position = "" if analysis.options["position"] == -1 else f", position {analysis.options['position']}"
    return Sharing(
        title=f"Sharing: {analysis.task}, layer {analysis.model.resolve_layer(layer)}{position}",
        notes=_notes(analysis, layers),
        serves={name: each.live for name, each in layers.items()},
        members={name: each.members for name, each in layers.items()},
        neurons=Overlaps(title="Neurons in common", rows=tuple(overlaps(layers)), legend=MEANINGS),
        pairings=Pairings(title="The irreps that they pair most", rows=tuple(pairs), legend=MEANINGS),
        angles=AngleTable(title="The closest subspaces", rows=tuple(angles(layers, pairs, seed)), legend=MEANINGS),
        costs=Costs(title="The cost to the other groups", rows=tuple(costs.costs(layers, seed)), legend=MEANINGS),
    )
