"""One layer's neurons: which are alive, and which irrep each belongs to."""

from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.analysis.moments import fraction, measure
from mechdihedral.analysis.options import Options
from mechdihedral.analysis.removal import cost_of_removal
from mechdihedral.analysis.signal import signal_of
from mechdihedral.core import names
from mechdihedral.core.memo import Memo
from mechdihedral.core.reading import Reader
from mechdihedral.core.readout import Readout
from mechdihedral.errors import InputError, Stale
from mechdihedral.notes import Note, percent

ABOVE_CHANCE = 0.25  # of the way from the shuffled null to 1, for a neuron or a layer to count as structured
TIMES_CHANCE = 8  # or this multiple of the null, which is the lower bar where there are many irreps to mix
SHUFFLES_BEATEN = 0.95  # by a structured layer's mean purity
SECOND_ORDER_ABOVE = 0.05  # of a first layer's variance in (ρ, ρ) blocks: first order could not then reach R² 0.95


def _bar(null: np.ndarray) -> np.ndarray:
    """The purity that counts as structure, given the purity with shuffled elements."""
    return np.minimum(null + ABOVE_CHANCE * (1 - null), TIMES_CHANCE * null)


class Layer:
    """The statistics of one layer at one token position. `Analysis.layer` makes it.

    Attributes:
        index: Counted from 0.
        state: The weights and hooks that it describes.
        pre: The moments of the preactivations.
        post: Those of the activations, or of the preactivations again where an attached module hides them.
        signal: The Fourier analysis of the preactivations.
        readout: The outgoing weights, where they are known.
        irrep_names: The non-trivial irreps, in the order of `signal`'s energies.
        dominant: For each neuron, the place in `irrep_names` of the irrep with most of its energy.
        purity: For each neuron, that irrep's share of its variance.
        shared: Keeps what several probes need of this layer, such as another pass over the table.
    """

    def __init__(self, reader: Reader, index: int, options: Options) -> None:
        self.reader = reader
        self.index = index
        self.options = options
        self.state = reader.state
        self.task = reader.task
        self.group = reader.task.group
        self.position = options["position"]
        self._hooks = [name for name in (names.pre(index), names.post(index)) if name in reader.model.hook_dict]
        if self.position == -1:
            reader.keep(*self._hooks, again=False)
        moments = measure(reader, self._hooks, self.position)
        self.pre = moments[0]
        self.post = moments[-1]
        self.signal = signal_of(reader, self._hooks[0], self.position, self.pre)
        self.readout = reader.readout(index)
        self.irrep_names = np.array([irrep.name for irrep in self.signal.irreps])
        energy = self.signal.energy(self.task.length)
        self.dominant = energy.argmax(0)
        self.purity = fraction(energy.max(0), self.pre.variance)
        self.shared = Memo()

    def title(self, what: str) -> str:
        """A result's title, which names the task, the layer and any position but the last."""
        position = "" if self.position == -1 else f", position {self.position}"
        return f"{what}: {self.task}, layer {self.index}{position}"

    @cached_property
    def outgoing(self) -> Float[np.ndarray, "neuron target"]:
        """The outgoing weights, centred over the classes at the readout, where a common shift changes nothing."""
        if self.readout is None:
            return np.eye(len(self.purity))
        weights = self.readout.weights.detach().double().cpu().numpy()
        if self.readout.to_logits:
            return weights - weights.mean(axis=1, keepdims=True)
        return weights

    @cached_property
    def logits_obstacle(self) -> str | None:
        """What a probe of the neurons' logit contributions needs and lacks here; None if nothing."""
        is_last = self.index == self.reader.model.n_layers - 1
        if self.readout is None or (is_last and not self.readout.to_logits):
            return f"the readout; {self.reader.model.missing_readout(self.index)}"
        if not self.readout.to_logits or self.position != -1:
            return "neurons that write to the logits: use the last layer and position"
        if self.state.hooks:
            later = self.reader.model.places_after(self._hooks[-1])
            between = [place for place in self.state.hooked if place in later]
            if between:
                return f"the neurons to reach the logits unedited, but there is a hook at {between[0]}"
        return None

    @property
    def writes_logits(self) -> bool:
        """Whether the neurons' part of the logits is known."""
        return self.logits_obstacle is None

    @property
    def is_linear(self) -> bool:
        """Whether a change to the activations changes the logits by its product with the readout's weights."""
        return self.writes_logits and self.readout is not None and self.readout.scale is None

    def require_logits(self, what: str) -> Readout:
        """The readout to the logits, for the probe called `what`.

        Raises:
            InputError: If the neurons' part of the logits is not known.
        """
        if self.readout is None or not self.writes_logits:
            raise InputError(f"{what} needs {self.logits_obstacle}.")
        return self.readout

    @cached_property
    def effect(self) -> Float[np.ndarray, " neuron"]:
        """What a neuron does downstream: the std of its activation times the norm of its outgoing weights."""
        return np.sqrt(self.post.variance) * np.linalg.norm(self.outgoing, axis=1)

    @cached_property
    def live(self) -> Bool[np.ndarray, " neuron"]:
        """Which neurons have an effect."""
        return self.effect > self.options["dead_below"] * self.effect.max()

    @cached_property
    def shuffled_purity(self) -> Float[np.ndarray, "shuffle neuron"]:
        """The null for `purity`."""
        return self.signal.shuffled_best(self.task.length)

    @cached_property
    def structured(self) -> bool:
        """Whether the live neurons' mean purity is well above chance, and above that of nearly every shuffle."""
        if not self.live.any():
            return False
        purity = self.purity[self.live].mean()
        null = self.shuffled_purity[:, self.live].mean(axis=1)
        return bool(purity > _bar(null.mean()) and purity > np.quantile(null, SHUFFLES_BEATEN))

    @cached_property
    def _candidates(self) -> dict[str, Int[np.ndarray, " _"]]:
        """The neurons of every irrep that has one, however small its share."""
        assigned = self.live
        if not self.options["force"]:
            above_chance = self.purity > _bar(self.shuffled_purity.mean(0))
            assigned = assigned & above_chance & self.structured
        return {
            str(self.irrep_names[place]): np.flatnonzero(assigned & (self.dominant == place))
            for place in np.unique(self.dominant[assigned])
        }

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each irrep's share of the output variance, with those too small to count as clusters."""
        variances = {
            name: self.post.output_variance(neurons, self.outgoing[neurons])
            for name, neurons in self._candidates.items()
        }
        total = sum(variances.values()) or 1
        return {name: variance / total for name, variance in variances.items()}

    @cached_property
    def members(self) -> dict[str, Int[np.ndarray, " _"]]:
        """The clusters: an irrep's name to its neurons."""
        least = self.options["min_share"]
        return {name: neurons for name, neurons in self._candidates.items() if self.shares[name] >= least}

    @cached_property
    def unassigned(self) -> Int[np.ndarray, " _"]:
        """The live neurons that are in no cluster."""
        left = self.live.copy()
        for neurons in self.members.values():
            left[neurons] = False
        return np.flatnonzero(left)

    @cached_property
    def order(self) -> int:
        """The highest order of the fits."""
        if self.options["order"] is not None:
            return self.options["order"]
        joint = self.signal.energy(self.task.length).sum(0) - self.signal.energy(1).sum(0)
        joint_shares = fraction(joint, self.pre.variance)[self.live]
        additive = joint_shares.sum() <= SECOND_ORDER_ABOVE * len(joint_shares)
        return 1 if self.index == 0 and additive else self.task.length

    @cached_property
    def r2(self) -> Float[np.ndarray, " neuron"]:
        """Of the fit by the neuron's own irrep, at `order`."""
        neurons = np.arange(len(self.dominant))
        own_energy = self.signal.energy(self.order)[self.dominant, neurons]
        return fraction(own_energy, self.pre.variance)

    @cached_property
    def r2_null(self) -> Float[np.ndarray, " neuron"]:
        """`r2` with shuffled elements."""
        if self.order == self.task.length or self.signal.additive:  # R² is then the purity
            return self.shuffled_purity.mean(0)
        return self.signal.shuffled_best(self.order).mean(0)

    @property
    def census(self) -> Note:
        """Where every neuron went."""
        assigned = sum(map(len, self.members.values()))
        dead = int((~self.live).sum())
        return Note(
            f"{len(self.live)} neurons: {assigned} in clusters, {len(self.unassigned)} unassigned, {dead} dead."
        )

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """The model's notes, and this layer's own."""
        notes = list(self.reader.notes)
        if not self.structured:
            notes.append(Note(f"{self._lack_of_clusters()}: {self._why_unstructured()}", "caution"))
        if self.readout is None:
            notes.append(Note("The outgoing weights are unknown, so dead neurons and shares go by variance alone."))
        return tuple(notes)

    def _lack_of_clusters(self) -> str:
        """A layer at chance is said to have no structure, unless the model needs it to multiply."""
        try:
            cost = cost_of_removal(self.reader, self._hooks[-1])
        except Stale:  # a cache from under other hooks, so there is no model to try it on
            return f"No clusters in layer {self.index}"
        if cost is None:
            return f"No structure in layer {self.index}"
        intact, removed = map(percent, cost)
        return (
            f"The model needs layer {self.index}, since without it the accuracy falls from {intact} to {removed}. "
            "But its neurons mix irreps, and form no clusters"
        )

    def _why_unstructured(self) -> str:
        if not self.live.any():
            return "every neuron is dead, so the run has collapsed. Train with a lower penalty."
        purity = self.purity[self.live].mean()
        null = self.shuffled_purity[:, self.live].mean()
        action = "The analysis was forced." if self.options["force"] else "force=True (--force) analyses it anyway."
        return f"the neurons' mean purity is {purity:.2f}, against {null:.2f} with shuffled elements. {action}"
