"""The neurons that a causal probe is asked about, under a name for its table."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.core import names
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.selection import layer_of, select
from mechdihedral.notes import Note
from mechdihedral.probes import needs

LISTED = 4  # neurons that a label gives by index; more are counted


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """Some neurons of one layer.

    Attributes:
        label: Such as "2D_3 + 2D_6" or "neurons 4, 17".
        neurons: Their indices.
        clusters: The clusters that they make up. Empty unless they are whole clusters, and nothing else.
    """

    label: str
    neurons: Int[np.ndarray, " member"]
    clusters: tuple[str, ...] = ()

    @property
    def cluster(self) -> str | None:
        """The cluster's name, if they are exactly one cluster."""
        return self.clusters[0] if len(self.clusters) == 1 else None


def layer_to_edit(analysis: Analysis, probe: str, layer: int | None, neurons: Neurons | None = None) -> Layer:
    """The layer that is named, or else that of some neurons, for a probe that goes on to read the logits.

    Raises:
        Stale: If the analysis is of a cache that the model no longer gives.
    """
    analysis.reader.require_model(probe)
    analysis.reader.keep(names.LOGITS, again=False)
    return analysis.layer(layer_of(neurons) if layer is None else layer)


def each_cluster(layer: Layer) -> list[Choice]:
    """A choice for each of a layer's clusters."""
    return [Choice(label=name, neurons=neurons, clusters=(name,)) for name, neurons in layer.members.items()]


def choose(layer: Layer, neurons: Neurons) -> Choice:
    """The choice that indices, a mask, clusters or their names mean. A name is one of this analysis's clusters.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer.
    """
    mask = select(layer.reader.model, neurons, layer=layer.index, width=len(layer.live), members=layer.members).numpy()
    clusters = [name for name, members in layer.members.items() if mask[members].all()]
    others = mask.copy()
    for name in clusters:
        others[layer.members[name]] = False
    parts = [*clusters, _in_words(np.flatnonzero(others))] if others.any() else clusters
    return Choice(
        label=" + ".join(parts) or "no neurons",
        neurons=np.flatnonzero(mask),
        clusters=() if others.any() else tuple(clusters),
    )


def _in_words(neurons: Int[np.ndarray, " other"]) -> str:
    if len(neurons) == 1:
        return f"neuron {neurons[0]}"
    if len(neurons) <= LISTED:
        return f"neurons {', '.join(map(str, neurons))}"
    return f"{len(neurons)} neurons"


def editable(analysis: Analysis, layer: int) -> str | None:
    """The need of a probe that edits activations: a layer that shows them."""
    model = analysis.model
    if not model.n_layers:
        return needs.neurons(analysis, layer)
    index = model.resolve_layer(layer)
    if names.post(index) in model.hook_dict:
        return None
    return f"the activations of layer {index}; {model.missing_readout(index)}"


def position_notes(layer: Layer) -> list[Note]:
    """What must be said of an edit at one position, in a model whose other positions reach the answer too."""
    if not layer.reader.model.earlier_positions_matter:
        return []
    where = "the last position" if layer.position == -1 else f"position {layer.position}"
    return [Note(f"Only {where} is edited; the neurons at the other positions are left as they are.")]
