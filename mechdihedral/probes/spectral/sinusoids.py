"""The coupled sinusoid fit of section 5, as an orthogonal projection."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor

from mechdihedral.errors import require_choice
from mechdihedral.groups import Group, PolygonGroup
from mechdihedral.hooks import State
from mechdihedral.notes import Note
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.probes.core.expansion import Expansion
from mechdihedral.probes.core.moments import fraction
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results import Result

SCOPES = {"own": "the neuron's own irrep", "learned": "the learned irreps", "all": "every irrep"}
FACTORS = "abcde"


def step_of(group: Group, irrep: str) -> int | None:
    """The step size d, for the irreps that have a frequency."""
    frequency = group.irreps[irrep].frequency
    return group.step(frequency) if isinstance(group, PolygonGroup) and frequency else None


def phasors(view: Layer) -> Complex[np.ndarray, "neuron factor half"]:
    """A·exp(iφ) of A·cos(ωx + φ) on the rotation half and the reflection half; NaN without a frequency."""
    group, parts = view.group, view.pre.parts
    if not isinstance(group, PolygonGroup):
        return np.full((parts.shape[2], len(parts), 0), np.nan + 0j)
    frequency = np.array([irrep.frequency or np.nan for irrep in view.signal.irreps])[view.dominant]
    waves = np.exp(-2j * np.pi * np.outer(np.arange(group.n), frequency) / group.n)
    return np.einsum("fhxn,xn->nfh", parts.reshape(len(parts), group.halves, group.n, -1), waves) * 2 / group.n


def _read_only(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False
    return values


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sinusoids(Result):
    """A fit for every neuron, dead ones too. Rows are neurons; it prints the clusters' means."""

    layer: int
    position: int
    order: int
    irreps: str  # which irreps `evaluate` uses: a key of SCOPES
    expansion: Expansion
    irrep: tuple[str, ...]  # each neuron's own
    members: dict[str, Int[np.ndarray, " _"]]
    live: Bool[np.ndarray, " neuron"]
    state: State
    _waves: Complex[np.ndarray, "neuron factor half"]
    r2: Float[np.ndarray, " neuron"]  # by the neuron's own irrep
    r2_null: Float[np.ndarray, " neuron"]
    r2_learned: Float[np.ndarray, " neuron"]  # by all the irreps that the layer and those before it learned
    r2_learned_null: Float[np.ndarray, " neuron"]
    r2_all: Float[np.ndarray, " neuron"]  # by every irrep, which is trivially 1 in an MLP's first layer
    r2_all_null: Float[np.ndarray, " neuron"]

    @property
    def amplitude(self) -> Float[np.ndarray, "neuron factor half"]:
        """A of A·cos(ωx + φ), on the rotations and the reflections. It describes the fit, and cannot be edited."""
        return _read_only(np.abs(self._waves))

    @property
    def phase(self) -> Float[np.ndarray, "neuron factor half"]:
        """φ of A·cos(ωx + φ), likewise."""
        return _read_only(np.angle(self._waves))

    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row neuron"]:
        """The fitted preactivations."""
        return self.expansion.evaluate(tokens)

    def step(self, neuron: int) -> int | None:
        return step_of(self.expansion.group, self.irrep[neuron])

    def remapping(self, neuron: int) -> Int[np.ndarray, " element"] | None:
        """Where each element lies once the neuron's frequency is normalised to 1 (Definition 5.2)."""
        group = self.expansion.group
        frequency = group.irreps[self.irrep[neuron]].frequency
        return group.remap(frequency) if isinstance(group, PolygonGroup) and frequency else None

    def mistuned(self) -> "Sinusoids":
        """The control: the same amplitudes and phases at the wrong frequencies."""
        return replace(self, expansion=self.expansion.mistuned(avoid=set(self.members)))

    def _scores(self, neurons: Any) -> dict[str, float]:
        scores = ("r2", "r2_null", "r2_learned", "r2_learned_null", "r2_all", "r2_all_null")
        return {name: float(getattr(self, name)[neurons].mean()) for name in scores}

    def records(self) -> list[dict[str, Any]]:
        cluster = {int(neuron): name for name, neurons in self.members.items() for neuron in neurons}
        halves = [f"{f}_{half}" for f in FACTORS[: self.phase.shape[1]] for half in ("rotation", "reflection")]
        halves = halves if self.phase.shape[2] == 2 else halves[::2][: self.phase[0].size]
        amplitude, phase = self.amplitude, self.phase
        return [
            {"neuron": neuron, "live": bool(self.live[neuron]), "cluster": cluster.get(neuron), "irrep": irrep}
            | {"step": self.step(neuron), **self._scores(neuron)}
            | {f"amplitude_{half}": value for half, value in zip(halves, amplitude[neuron].flat, strict=True)}
            | {f"phase_{half}": value for half, value in zip(halves, phase[neuron].flat, strict=True)}
            for neuron, irrep in enumerate(self.irrep)
        ]

    def shown(self) -> list[dict[str, Any]]:
        return [
            {"irrep": name, "neurons": len(neurons), "step": self.step(int(neurons[0])), **self._scores(neurons)}
            for name, neurons in self.members.items()
        ]

    def details(self) -> dict[str, Any]:
        return {"layer": self.layer, "order": self.order, "irreps": self.irreps, "clusters": self.shown()}


def _columns(analysis: Analysis, layer: int) -> Columns:
    fits = sinusoids(analysis, layer=layer)
    return Columns(
        clusters={
            row["irrep"]: {"fit_order": fits.order, "r2_learned": row["r2_learned"], "r2_all": row["r2_all"]}
            for row in fits.shown()
        }
    )


@register(columns=_columns)
def sinusoids(source: Source, *, layer: int = 0, irreps: str | None = None, **options: Unpack[Options]) -> Sinusoids:
    """Fit every neuron's preactivation.

    `irreps` is "own" (the default in layer 0), "learned" (the default in deeper layers, whose neurons mix
    irreps) or "all". It decides what `hooks.substitute` puts in; the R² of all three is reported.
    """
    analysis = Analysis.of(source, **options)
    view = analysis.layer(layer)
    irreps = irreps or ("own" if view.index == 0 else "learned")
    require_choice("irreps", irreps, SCOPES)
    own = np.arange(len(view.irrep_names))[:, None] == view.dominant
    learned = [name for index in range(view.index + 1) for name in analysis.layer(index).members]
    chosen = {"own": own, "learned": own | np.isin(view.irrep_names, learned)[:, None], "all": own | True}
    energy, chance, waves = view.signal.energy(view.order), view.signal.chance_energy(view.order), phasors(view)

    def explained(energies: np.ndarray, scope: str) -> np.ndarray:
        return fraction((energies * chosen[scope]).sum(0), view.pre.variance)

    return Sinusoids(
        title=view.title("Sinusoid fits"),
        notes=(Note(f"Fits are of order {view.order}; substitution uses {SCOPES[irreps]}."), *view.notes),
        layer=view.index,
        position=view.position,
        order=view.order,
        irreps=irreps,
        expansion=view.signal.project(chosen[irreps], view.order),
        irrep=tuple(view.irrep_names[view.dominant].tolist()),
        members=view.members,
        live=view.live,
        state=view.state,
        _waves=waves,
        r2=view.r2,
        r2_null=view.r2_null,
        r2_learned=explained(energy, "learned"),
        r2_learned_null=np.maximum(explained(chance, "learned"), view.r2_null),
        r2_all=explained(energy, "all"),
        r2_all_null=explained(chance, "all"),
    )
