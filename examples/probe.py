"""A probe of one's own: how often each cluster's neurons fire."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from mechdihedral import hooks, probes, viz
from mechdihedral.results import Table


@dataclass(frozen=True)
class Firing:
    """The share of inputs on which one of a cluster's neurons is active, on average."""

    irrep: str
    rate: float


def draw(result: Table[Firing]) -> viz.Figure:
    """A bar for each cluster."""
    figure, axes = viz.canvas(result.title, result.notes, (5, 3))
    axes.bar([row.irrep for row in result.rows], [row.rate for row in result.rows])
    axes.set_ylabel("share of inputs")
    return figure


def columns(analysis: probes.Analysis, layer: int) -> probes.Columns:
    """One more column in a sweep's clusters.csv."""
    rows = firing(analysis, layer=layer).rows
    return probes.Columns(clusters={row.irrep: {"firing_rate": row.rate} for row in rows})


@probes.register(needs=[probes.needs.neurons], plots=[probes.Plot(draw=draw)], columns=columns)
def firing(source: probes.Source, *, layer: int = 0, **options: Unpack[probes.Options]) -> Table[Firing]:
    """How often each cluster's neurons fire."""
    view = probes.Analysis.of(source, **options).layer(layer)
    active = np.zeros(len(view.live))
    for _, (pre,) in view.reader.chunks([hooks.names.pre(view.index)], view.position):
        active += (pre > 0).sum(dim=0).cpu().numpy()
    rates = active / view.task.size
    rows = tuple(Firing(name, float(rates[neurons].mean())) for name, neurons in view.members.items())
    legend = {"rate": "how often one of its neurons is active"}  # for the key under the table
    return Table(title=view.title("Firing rates"), notes=view.notes, rows=rows, legend=legend)
