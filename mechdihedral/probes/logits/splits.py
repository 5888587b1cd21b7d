"""The two ways to split logits into rows, by cluster and by irrep, and the rule that chooses between them."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.core import names
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import EVERY, Features
from mechdihedral.errors import InputError, require_choice
from mechdihedral.notes import Note, listed
from mechdihedral.probes.logits.performance import logit_pieces
from mechdihedral.probes.logits.usage import coarsest_first, sampled_rows, used_irreps, varying

By = Literal["cluster", "irrep"]
Logits = Float[np.ndarray, "input answer"]

FAITHFUL = 0.9  # of the logits' variance, which the clusters must explain, each within its own irrep
MAJOR = 0.05  # of that variance: an irrep with more must have a row of its own
FAINT = 0.1  # of the largest irrep's share. A stray harmonic is weaker, and its vote would count as much

RESTS: dict[By, str] = {
    "cluster": "biases, dead and unassigned neurons, and any direct path",
    "irrep": "the logits' mean, and the irreps that they hardly use",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """Some inputs' logits as a sum of rows. The classes are the group's elements.

    Attributes:
        logits: The model's output.
        rows: Each cluster's or irrep's part, coarsest first.
        usual: Each row's mean over the whole table.
        rest: The parts of what the rows leave.
        patchable: Whether giving one row another input's values is an edit of the model that leaves the others alone.
    """

    logits: Logits
    rows: dict[str, Logits]
    usual: dict[str, Float[np.ndarray, " answer"]]
    rest: dict[str, Logits]
    patchable: bool


def _mean_activation(layer: Layer, readout: Readout) -> Float[np.ndarray, " neuron"]:
    """As the readout sees it, after any LayerNorm's scale."""
    if readout.scale is None:
        return layer.post.mean
    chunks = layer.reader.chunks([names.post(layer.index), readout.scale])
    sums = [(post / scale).sum(0).cpu().double().numpy() for _, (post, scale) in chunks]
    return np.sum(sums, axis=0) / layer.task.size


def _read(
    layer: Layer, neurons: Features, rows: Int[Tensor, " input"]
) -> tuple[Logits, Float[np.ndarray, "input neuron"]]:
    """The logits on some rows of the table, and some neurons' activations as the readout sees them."""
    readout = layer.require_logits("The split by cluster")
    wanted = {names.post(layer.index): neurons, names.LOGITS: EVERY}
    post, logits, *scale = layer.reader.of_features(wanted | ({readout.scale: EVERY} if readout.scale else {}))(rows)
    # The scale is one number a row or, where several positions are shown side by side, one for each neuron.
    seen = post / scale[0].expand(-1, len(readout.weights))[:, neurons] if scale else post
    return logits.cpu().numpy(), seen.cpu().numpy()


def by_cluster(layer: Layer, rows: Int[Tensor, " input"]) -> Split:
    """Each cluster's H·W (equation 10), on some rows of the table.

    Raises:
        InputError: If the layer's part of the logits is not known.
    """
    readout = layer.require_logits("The split by cluster")
    weights = readout.weights.float().cpu().numpy()
    mean_post = layer.shared("mean activation", lambda: _mean_activation(layer, readout)).astype(np.float32)
    order = coarsest_first(layer.group, {name: layer.shares[name] for name in layer.members})
    members = {name: layer.members[name] for name in order}
    others = {"dead neurons": np.flatnonzero(~layer.live), "unassigned neurons": layer.unassigned}
    logits, post = _read(layer, EVERY, rows)
    parts = {name: post.take(neurons, axis=1) @ weights[neurons] for name, neurons in (members | others).items()}
    return Split(
        logits=logits,
        rows={name: parts[name] for name in members},
        usual={name: mean_post[neurons] @ weights[neurons] for name, neurons in members.items()},
        rest={name: parts[name] for name in others} | {"biases and direct path": logits - sum(parts.values())},
        patchable=readout.scale is None,
    )


def _mean_logits(analysis: Analysis) -> Float[np.ndarray, " answer"]:
    sums = [logits.sum(0).cpu().double().numpy() for _, logits in logit_pieces(analysis.reader)]
    return np.sum(sums, axis=0) / analysis.task.size


def by_irrep(analysis: Analysis, rows: Int[Tensor, " input"]) -> Split:
    """The logits' projection on the functions of the class in each irrep that they use, on some rows of the table."""
    irreps = [analysis.group.irreps[name] for name in coarsest_first(analysis.group, used_irreps(analysis))]
    logits = analysis.reader.read([names.LOGITS], rows)[0].cpu().numpy()
    mean_logits = analysis.shared("mean logits", lambda: _mean_logits(analysis))

    parts = {irrep.name: irrep.project(logits).astype(np.float32) for irrep in irreps}
    constant = np.broadcast_to(logits.mean(axis=1, keepdims=True), logits.shape)
    return Split(
        logits=logits,
        rows=parts,
        usual={irrep.name: irrep.project(mean_logits) for irrep in irreps},
        rest={"constant": constant, "other irreps": logits - sum(parts.values()) - constant},
        patchable=False,
    )


def faint_irreps(analysis: Analysis, layer: int) -> list[str]:
    """The irreps that have a row but no vote: those with far less of the logits than the largest, and no cluster."""
    shares = used_irreps(analysis)
    faint = [name for name, share in shares.items() if share < FAINT * max(shares.values())]
    clusters = analysis.layer(layer).members if faint and analysis.model.n_layers else {}
    return [name for name in faint if name not in clusters]


def _faithfulness(layer: Layer) -> float:
    """The share of the logits' variance that the clusters' rows explain, when each is cut down to its own irrep."""
    own_weights = [layer.group.irreps[name].project(layer.outgoing[neurons]) for name, neurons in layer.members.items()]
    logits, post = _read(layer, np.concatenate(list(layer.members.values())), sampled_rows(layer.task))
    missed = np.square(varying(logits - post @ np.vstack(own_weights, dtype=np.float32))).sum()
    return float(1 - missed / (np.square(varying(logits)).sum() or 1))


def _without_cluster(analysis: Analysis, layer: Layer, least: float = 0) -> str:
    """The irreps that hold over `least` of the logits but have no cluster, as "2D_4 (21.0%)". Empty if none do."""
    shares = used_irreps(analysis)
    missing = [name for name in shares if name not in layer.members and shares[name] > least]
    return listed(f"{name} ({shares[name]:.1%})" for name in missing) if missing else ""


def _objection(analysis: Analysis, layer: Layer) -> str | None:
    """Why the split by cluster would not be faithful, as a clause; None if it is. It never looks at the answers."""
    if not layer.writes_logits:
        return f"the split by cluster needs {layer.logits_obstacle}"
    if not layer.members:
        return f"layer {layer.index} has no clusters"
    if missing := _without_cluster(analysis, layer, MAJOR):
        return f"layer {layer.index} has no cluster for {missing}"
    explained = layer.shared("faithfulness", lambda: _faithfulness(layer))
    if explained < FAITHFUL:
        return f"the clusters, each in its own irrep, explain only {max(explained, 0):.1%} of the logits"
    return None


def _asks_for_neurons(analysis: Analysis, layer: Layer) -> bool:
    """Whether the caller chose what only neurons have: an earlier layer or position, or clusters that are forced."""
    is_last = layer.index == analysis.model.n_layers - 1 and layer.position == -1
    return not is_last or (analysis.options["force"] and layer.writes_logits)


def choose(analysis: Analysis, index: int, by: By | None) -> tuple[By, Note]:
    """The split that was asked for, or else the one that is faithful to layer `index`, and a sentence that says which.

    Raises:
        InputError: If `by` is no split, or is "cluster" for a model without neurons.
    """
    if by is not None:
        require_choice("split", by, get_args(By))
    if by == "irrep":
        return by, Note("The split is by irrep.")
    if not analysis.model.n_layers:
        if by == "cluster":
            raise InputError('This model has no neurons, and so no clusters. Give by="irrep" (--by irrep).')
        return "irrep", Note("The split is by irrep, since the model has no neurons.")
    layer = analysis.layer(index)
    objection = _objection(analysis, layer)
    if objection is None:
        hidden = _without_cluster(analysis, layer)
        remark = f" It has no row for {hidden}, which the logits also use." if hidden else ""
        return "cluster", Note(f"The split is by cluster.{remark}")
    if by == "cluster" or _asks_for_neurons(analysis, layer):
        return "cluster", Note(f'The split is by cluster, though {objection}: see by="irrep" (--by irrep).', "caution")
    return "irrep", Note(f"The split is by irrep, since {objection.removesuffix('.')}.")
