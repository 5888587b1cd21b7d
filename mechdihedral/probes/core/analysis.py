"""What the probes share about a model: each layer's statistics, computed once and on demand."""

from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.errors import InputError, require_choice
from mechdihedral.hooks import Reader, names
from mechdihedral.probes.core.moments import fraction, measure
from mechdihedral.probes.core.signal import Signal

DEAD_BELOW = 0.01  # of the largest downstream effect; in the paper's MLPs this falls in a near-empty gap
MIN_SHARE = 0.005  # of the clusters' logit variance, for an irrep to count as a representation
ABOVE_CHANCE = 0.25  # of the way from the shuffled null to 1, for a neuron or a layer to count as structured
TIMES_CHANCE = 8  # or this multiple of the null, which is the lower bar where there are many irreps to mix
SECOND_ORDER_ABOVE = 0.05  # of a first layer's variance in (ρ, ρ) blocks: first order could not then reach R² 0.95

Source = Any  # an ActivationCache of the whole table, a model, or an Analysis


class Options(TypedDict, total=False):
    """The keywords that every probe takes."""

    position: int
    force: bool
    dead_below: float
    min_share: float
    order: int | None


class Analysis:
    """Pass one to several probes in place of a cache or model, and they share their passes over the table.

    `position` is the token position that is read. `force` finds clusters even in a layer that is at chance.
    `order` is the highest order of the fits; by default 1 in a first layer that is close to additive.
    """

    def __init__(
        self,
        source: Source,
        *,
        position: int = -1,
        force: bool = False,
        dead_below: float = DEAD_BELOW,
        min_share: float = MIN_SHARE,
        order: int | None = None,
    ) -> None:
        self.reader = source if isinstance(source, Reader) else Reader(source)
        self.model, self.task, self.group = self.reader.model, self.reader.task, self.reader.task.group
        if order is not None and not 1 <= order <= self.task.length:
            raise InputError(f"A fit's order is from 1 to {self.task.length} on {self.task}, not {order}.")
        if not (0 <= dead_below < 1 and 0 <= min_share < 1):
            raise InputError("dead_below and min_share are fractions: give values from 0 to below 1.")
        self.options = Options(position=position, force=force, dead_below=dead_below, min_share=min_share, order=order)
        self._layers: dict[int, Layer] = {}

    @staticmethod
    def of(source: Source, **options: Unpack[Options]) -> "Analysis":
        for name in options:
            require_choice("option", name, Options.__annotations__)
        if not isinstance(source, Analysis):
            return Analysis(source, **options)
        merged = source.options | options
        return source if merged == source.options else Analysis(source.reader, **merged)

    def layer(self, layer: int) -> "Layer":
        index = self.model.resolve_layer(layer)
        if index not in self._layers:
            self._layers[index] = Layer(self.reader, index, self.options)
        return self._layers[index]


def _beats(score: Any, null: Any) -> Any:
    return score > np.minimum(null + ABOVE_CHANCE * (1 - null), TIMES_CHANCE * null)


class Layer:
    """One layer's neurons: which are alive, and which irrep each belongs to."""

    def __init__(self, reader: Reader, index: int, options: Options) -> None:
        self.reader, self.index, self.options = reader, index, options
        self.task, self.group, self.position = reader.task, reader.task.group, options["position"]
        # An attached module may not show its activations; the preactivations then stand in for them.
        hooks = [name for name in (names.pre(index), names.post(index)) if name in reader.model.hook_dict]
        moments = measure(reader, hooks, self.position)
        self.pre, self.post = moments[0], moments[-1]
        self.signal = Signal(reader, hooks[0], self.position, self.pre)
        self.readout: Any = reader.model.readout(index)
        self.irrep_names = np.array([irrep.name for irrep in self.signal.irreps])
        energy = self.signal.energy(self.task.length)
        self.dominant = energy.argmax(0)
        self.purity = fraction(energy.max(0), self.pre.variance)
        self.embeddings: dict[tuple[bool, int], Any] = {}  # kept by `embed`, since each costs a pass over the table

    def title(self, what: str) -> str:
        position = "" if self.position == -1 else f", position {self.position}"
        return f"{what}: {self.task}, layer {self.index}{position}"

    @cached_property
    def outgoing(self) -> Float[np.ndarray, "neuron target"]:
        """Centred over the classes at the readout, where a common shift changes nothing."""
        if self.readout is None:
            return np.eye(len(self.purity))
        weights = self.readout.weights.detach().double().cpu().numpy()
        return weights - weights.mean(axis=1, keepdims=True) if self.readout.to_logits else weights

    @property
    def writes_logits(self) -> bool:
        return self.readout is not None and self.readout.to_logits and self.position == -1

    def require_logits(self, what: str) -> None:
        if self.readout is None:
            raise InputError(f"{what} needs the readout; pass readout= to hooks.attach.")
        if not self.writes_logits:
            raise InputError(f"{what} needs neurons that write to the logits: use the last layer and position.")

    @cached_property
    def effect(self) -> Float[np.ndarray, " neuron"]:
        """What a neuron does downstream: the std of its activation times the norm of its outgoing weights."""
        return np.sqrt(self.post.variance) * np.linalg.norm(self.outgoing, axis=1)

    @cached_property
    def live(self) -> Bool[np.ndarray, " neuron"]:
        return self.effect > self.options["dead_below"] * self.effect.max()

    @cached_property
    def shuffled_purity(self) -> Float[np.ndarray, "shuffle neuron"]:
        return self.signal.shuffled_best(self.task.length)

    @cached_property
    def structured(self) -> bool:
        """The live neurons' mean purity is well above chance, and above that of 95% of the shuffles."""
        if not self.live.any():
            return False
        purity, null = self.purity[self.live].mean(), self.shuffled_purity[:, self.live].mean(axis=1)
        return bool(_beats(purity, null.mean()) and purity > np.quantile(null, 0.95))

    @cached_property
    def _candidates(self) -> dict[str, Int[np.ndarray, " _"]]:
        assigned = self.live
        if not self.options["force"]:
            assigned = assigned & self.structured & _beats(self.purity, self.shuffled_purity.mean(0))
        return {
            str(self.irrep_names[place]): np.flatnonzero(assigned & (self.dominant == place))
            for place in np.unique(self.dominant[assigned])
        }

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each irrep's share of the output variance, with those too small to count as clusters."""
        variances = {name: self.post.output_variance(ids, self.outgoing[ids]) for name, ids in self._candidates.items()}
        return {name: variance / (sum(variances.values()) or 1) for name, variance in variances.items()}

    @cached_property
    def members(self) -> dict[str, Int[np.ndarray, " _"]]:
        """The clusters: irrep name to neurons."""
        return {name: self._candidates[name] for name, s in self.shares.items() if s >= self.options["min_share"]}

    @cached_property
    def unassigned(self) -> Int[np.ndarray, " _"]:
        left = self.live.copy()
        for neurons in self.members.values():
            left[neurons] = False
        return np.flatnonzero(left)

    @cached_property
    def order(self) -> int:
        if self.options["order"] is not None:
            return self.options["order"]
        joint = self.signal.energy(self.task.length).sum(0) - self.signal.energy(1).sum(0)
        additive = fraction(joint, self.pre.variance)[self.live].sum() <= SECOND_ORDER_ABOVE * self.live.sum()
        return 1 if self.index == 0 and additive else self.task.length

    @cached_property
    def r2(self) -> Float[np.ndarray, " neuron"]:
        """Of the fit by the neuron's own irrep, at `order`."""
        return fraction(
            np.take_along_axis(self.signal.energy(self.order), self.dominant[None], 0)[0], self.pre.variance
        )

    @cached_property
    def r2_null(self) -> Float[np.ndarray, " neuron"]:
        same = self.order == self.task.length or self.signal.additive
        return (self.shuffled_purity if same else self.signal.shuffled_best(self.order)).mean(0)

    @property
    def census(self) -> str:
        assigned, dead = sum(map(len, self.members.values())), (~self.live).sum()
        return f"{len(self.live)} neurons: {assigned} in clusters, {len(self.unassigned)} unassigned, {dead} dead."

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.reader.notes)
        if not self.live.any():
            notes.append("No structure: every neuron is dead, so the run has collapsed. Train with a lower penalty.")
        elif not self.structured:
            scores = f"{self.purity[self.live].mean():.2f}, against {self.shuffled_purity[:, self.live].mean():.2f}"
            action = "The analysis was forced." if self.options["force"] else "force=True (--force) analyses it anyway."
            notes.append(f"No structure: the neurons' mean purity is {scores} with shuffled elements. {action}")
        if self.readout is None:
            notes.append("The outgoing weights are unknown, so dead neurons and shares go by variance alone.")
        return tuple(notes)
