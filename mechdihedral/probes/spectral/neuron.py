"""One neuron in full: its grid, its parts, its fit and every block of its spectrum (Figure 2)."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Complex, Float

from mechdihedral.errors import InputError
from mechdihedral.groups import Group
from mechdihedral.hooks import names
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import Plot, register
from mechdihedral.probes.spectral.sinusoids import phasors, sinusoids
from mechdihedral.results import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Neuron(Result):
    """Its rows are the blocks (ρ, σ) of its spectrum, strongest first."""

    group: Group
    irrep: str
    r2: float
    grid: Float[np.ndarray, "element element"]  # preactivations by a and b
    parts: Float[np.ndarray, "2 element"]  # the means over b and over a, centred
    fit: Float[np.ndarray, "2 element"]
    waves: Complex[np.ndarray, "2 half"]  # the fit as A·exp(iφ); NaN without a frequency
    spectrum: Float[np.ndarray, "irrep irrep"]  # shares of the variance (equation 8), without the constant

    def records(self) -> list[dict[str, Any]]:
        irreps, order = list(self.group.irreps), np.argsort(-self.spectrum, axis=None, kind="stable")
        places = zip(*np.unravel_index(order, self.spectrum.shape), strict=True)
        return [{"a": irreps[i], "b": irreps[j], "energy": self.spectrum[i, j]} for i, j in places]

    def shown(self) -> list[dict[str, Any]]:
        return self.records()[:8]


@register(needs=[needs.neurons, needs.pairs])
def neurons(source: Source, indices: Any, *, layer: int = 0, **options: Unpack[Options]) -> list[Neuron]:
    """`neuron` for several indices, in one pass over the table."""
    analysis = Analysis.of(source, **options)
    view, group, indices = analysis.layer(layer), analysis.group, list(indices)
    for index in indices:
        if not isinstance(index, int | np.integer) or not 0 <= index < len(view.live):
            raise InputError(f"There is no neuron {index!r}: give an index from 0 to {len(view.live) - 1}.")
    chunks = analysis.reader.chunks([names.pre(view.index)], view.position)
    grids = np.concatenate([values[:, indices].cpu().numpy() for _, (values,) in chunks]).T
    fitted = sinusoids(analysis, layer=layer, irreps="own").expansion.parts
    waves = phasors(view)
    starts, found = np.unique(group.owner, return_index=True)[1], []
    for index, grid in zip(indices, grids.reshape(-1, group.order, group.order), strict=True):
        squares = np.square(group.basis.T @ (grid - grid.mean(dtype=np.float64)) @ group.basis)
        blocks = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
        irrep, r2 = str(view.irrep_names[view.dominant[index]]), float(view.r2[index])
        found.append(
            Neuron(
                title=f"{view.title(f'Neuron {index}')}, {irrep}, R² {r2:.3f}" + " (dead)" * (not view.live[index]),
                notes=view.notes,
                group=group,
                irrep=irrep,
                r2=r2,
                grid=grid,
                parts=view.pre.parts[:, :, index],
                fit=fitted[:, :, index],
                waves=waves[index],
                spectrum=blocks / (blocks.sum() or 1),
            )
        )
    return found


@register(needs=[needs.neurons, needs.pairs], plots=[Plot(draw="mechdihedral.viz:neuron", of="neuron")])
def neuron(source: Source, index: int, *, layer: int = 0, **options: Unpack[Options]) -> Neuron:
    return neurons(source, [index], layer=layer, **options)[0]
