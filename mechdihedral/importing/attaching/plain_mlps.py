"""A module that is nothing but the paper's MLP, however it is spelled, can take that model's `Shortcut`.

The rules are measured on the live module, and checked on its whole table, since its code may treat any input apart.
"""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.core import names
from mechdihedral.core.fingerprint import agree
from mechdihedral.core.passes import quick_matmuls
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import Activated, Affine, Rule, Shortcut
from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.kernels import POST, PRE, Edit
from mechdihedral.importing.attaching.wiring import Layer
from mechdihedral.models import ACTIVATIONS
from mechdihedral.tasks import Mixture, Running
from mechdihedral.tasks.scoring import CHUNK_ROWS

SAME_FUNCTION = 2e-5  # GELU and its approximation differ by 5e-4


@torch.no_grad()
def measure_rules(
    interface: Interface, layers: Sequence[Layer], readout_of: Callable[[int], Readout | None], rounding: float
) -> dict[str, Rule] | None:
    """A table for the first layer, and then a known activation and the readout of each layer in turn.

    Returns:
        None unless those give the module's own values.
    """
    task = interface.task
    if isinstance(task, Running | Mixture) or not layers or any(layer.sites.keys() != {PRE, POST} for layer in layers):
        return None
    # Each element as one factor, with token 0 as the others
    alone = (torch.eye(task.length, dtype=torch.long)[:, None] * torch.arange(task.order)[:, None]).flatten(0, 1)
    tokens = torch.cat([alone, interface.trial_tokens()])
    sites = {names.pre(index): layer.sites[PRE] for index, layer in enumerate(layers)}
    sites |= {names.post(index): layer.sites[POST] for index, layer in enumerate(layers)}
    logits, seen = interface.watch(tokens, sites.values())
    shown = {hook: seen[site] for hook, site in sites.items()} | {names.LOGITS: logits}
    if any(each.shape[1] != 1 or each.dtype != torch.float32 for each in shown.values()):
        return None
    values = {hook: each[:, 0] for hook, each in shown.items()}

    table = values[names.pre(0)][: len(alone)].unflatten(0, (task.length, task.order)).clone()
    table[1:] -= table[0, 0]
    rules: dict[str, Rule] = {names.pre(0): table}
    following = [*map(names.pre, range(1, len(layers))), names.LOGITS]
    for index, (layer, hook) in enumerate(zip(layers, following, strict=True)):
        readout = readout_of(index)
        function = _activation(interface, layer)
        if function is None or readout is None or readout.weights.shape[1] != values[hook].shape[1]:
            return None
        bias = (values[hook] - values[names.post(index)] @ readout.weights).mean(0)
        rules[names.post(index)] = Activated(names.pre(index), function)
        rules[hook] = Affine(names.post(index), readout.weights, bias)
    shortcut = Shortcut(rules=rules, readouts=(), any_input=tokens[:1], one_position=True)
    if not all(agree(values[hook], shortcut.forward(hook)(tokens), rounding) for hook in rules):
        return None
    expected = shortcut.forward(names.LOGITS)
    with quick_matmuls():
        holds = all(agree(interface(rows)[:, 0], expected(rows), rounding) for rows in task.tokens.split(CHUNK_ROWS))
    return rules if holds else None


def _activation(interface: Interface, layer: Layer) -> Edit | None:
    """The known function that every neuron applies, from small preactivations to far larger ones than it ever has."""
    sizes = torch.logspace(-2, 4, 13)
    tried = torch.cat([-sizes, sizes]).to(interface.weight)[:, None, None]

    def give(pre: Float[Tensor, "row 1 neuron"]) -> Float[Tensor, "row 1 neuron"]:
        return tried.expand_as(pre).clone()

    tokens = interface.task.tokens[:1].repeat(len(tried), 1)
    _, seen = interface.watch(tokens, [layer.sites[POST]], [(layer.sites[PRE], give)])
    (post,) = seen.values()
    known = ACTIVATIONS.values()
    return next((each for each in known if torch.allclose(post, each(tried), SAME_FUNCTION, SAME_FUNCTION)), None)
