"""The one patcher behind ablation, patching, steering and interchange: the logits with some neurons overwritten."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Layer
from mechdihedral.core import names
from mechdihedral.core.fingerprint import agree
from mechdihedral.core.keeping import Rows
from mechdihedral.core.matmul import laid_out, linear
from mechdihedral.core.shortcut import EVERY, Affine, Edit, Forward, shared
from mechdihedral.hooks.donors import on_behalf_of

Logits = Float[Tensor, "row answer"]
Indices = Int[np.ndarray, " _"]
Sources = Int[Tensor, " source"]  # for each row of the table, the row whose activations it is given
Filling = Literal["zero", "mean"] | Sources  # what an overwritten neuron becomes
Patcher = Callable[[Rows], Iterator[Logits]]


def patcher(layer: Layer, filling: Filling, edited: Sequence[Indices], kept: Sequence[Indices] = ()) -> Patcher:
    """The function that gives some rows' logits: unedited, and then under each edit by itself.

    They are those under `hooks.ablate`, `hooks.keep_only` or `hooks.patch`. The caller may overwrite all but the first.

    Args:
        layer: The layer that is edited.
        filling: What the overwritten activations become.
        edited: For each edit, the neurons that it overwrites.
        kept: For each further edit, the only neurons that it leaves alone.
    """
    neurons = np.arange(len(layer.live))
    masks = [np.isin(neurons, each) for each in edited] + [~np.isin(neurons, each) for each in kept]
    overwritten = np.array(masks, dtype=bool).reshape(len(masks), len(neurons)) & _can_change(layer)
    if not (layer.is_linear and overwritten.any()):
        return _by_running(layer, filling, overwritten)
    is_known = layer.reader.rule(names.LOGITS) is not None
    return (_by_linearity if is_known else _where_linear)(layer, filling, overwritten)


def _can_change(layer: Layer) -> Bool[np.ndarray, " neuron"]:
    """All but the neurons that the bare model leaves at zero."""
    return (layer.post.mean != 0) | (layer.post.variance > 0) | bool(layer.state.hooks)


def _filled(layer: Layer, filling: Filling, neurons: Indices) -> Forward:
    """What some neurons become, as a function of the tokens."""
    if isinstance(filling, str):
        row = torch.tensor(layer.post.mean[neurons] * (filling == "mean"), dtype=torch.float32)
        return lambda tokens: row.expand(len(tokens), -1)
    read = layer.reader.of_features({names.post(layer.index): neurons}, layer.position)

    def borrow(tokens: Tensor) -> Tensor:
        with on_behalf_of(tokens):  # an outer patch pairs its sources with these rows
            return read(filling[layer.task.rows(tokens)])[0]

    return shared(borrow)


def _by_running(layer: Layer, filling: Filling, overwritten: Bool[np.ndarray, "edit neuron"]) -> Patcher:
    """The model goes on from the layer once for each edit."""
    ever = overwritten.any(axis=0)
    filled = _filled(layer, filling, np.flatnonzero(ever))

    def own_part(is_own: Bool[np.ndarray, " member"], tokens: Tensor) -> Tensor:
        return filled(tokens)[:, is_own]

    hook = names.post(layer.index)
    variants = [[Edit(hook, np.flatnonzero(mask), partial(own_part, mask[ever]))] for mask in overwritten]
    under_edits = layer.reader.edited(variants, layer.position)
    read = layer.reader.of_features({names.LOGITS: EVERY})

    def logits(rows: Rows) -> Iterator[Logits]:
        yield read(rows)[0]
        yield from under_edits(rows)

    return logits


def _where_linear(layer: Layer, filling: Filling, overwritten: Bool[np.ndarray, "edit neuron"]) -> Patcher:
    """A readout is measured on a few inputs, and a module may treat others apart. So one edit is also really made."""
    together = np.atleast_2d(overwritten.any(axis=0))
    predicted = _by_linearity(layer, filling, np.vstack([together, overwritten]))
    tried = _by_running(layer, filling, together)
    every_edit = _by_running(layer, filling, overwritten)

    def logits(rows: Rows) -> Iterator[Logits]:
        found = predicted(rows)
        unedited = next(found)
        _, real = tried(rows)
        holds = agree(real - unedited, next(found) - unedited, layer.state.fingerprint.rounding)
        return chain([unedited], found) if holds else every_edit(rows)

    return logits


def _by_linearity(layer: Layer, filling: Filling, overwritten: Bool[np.ndarray, "edit neuron"]) -> Patcher:
    """One pass serves every edit. Neurons that the same edits overwrite form a set, whose part is computed once."""
    touched = np.flatnonzero(overwritten.any(axis=0))
    edits_of_set, set_of = np.unique(overwritten[:, touched], axis=1, return_inverse=True)
    neurons = touched[np.argsort(set_of.ravel(), kind="stable")]
    sizes = np.bincount(set_of.ravel()).tolist()
    weights = [laid_out(each) for each in layer.require_logits("patching").weights[neurons].float().split(sizes)]
    filled = None if isinstance(filling, str) and filling == "zero" else _filled(layer, filling, neurons)
    hook = names.post(layer.index)
    rule = layer.reader.rule(names.LOGITS)
    # With every neuron at zero an MLP gives its bias, so its logits are the sum of that and the parts.
    is_silenced = filled is None and len(touched) == _can_change(layer).sum()
    bias = rule.bias if is_silenced and isinstance(rule, Affine) and rule.of == hook else None
    read = layer.reader.of_features({hook: neurons} if bias is not None else {hook: neurons, names.LOGITS: EVERY})
    parts: dict[int, Logits] = {}  # replaced one at a time: freeing them together would hand the memory back each time
    every_set = np.ones(len(sizes), dtype=bool)

    def logits(rows: Rows) -> Iterator[Logits]:
        lost, *given = read(rows)
        if filled is not None:
            lost = lost - filled(layer.task.tokens[rows]).to(lost)
        for place, own in enumerate(lost.split(sizes, dim=1)):
            parts[place] = linear(own, weights[place].to(own))
        unedited = given[0] if bias is None else _plus(bias, parts, every_set, 1)
        yield unedited
        all_lost = bias
        for is_lost in edits_of_set:
            if is_lost.mean() <= 0.5:
                yield _plus(unedited, parts, is_lost, -1)
                continue
            if all_lost is None:  # from here, it takes fewer sums to put the others back
                all_lost = _plus(unedited, parts, every_set, -1)
            yield _plus(all_lost, parts, ~is_lost, 1)

    return logits


def _plus(start: Tensor, parts: dict[int, Logits], is_chosen: Bool[np.ndarray, " part"], sign: int) -> Logits:
    """A new tensor, with some parts added or taken away."""
    first, *others = [parts[place] for place in np.flatnonzero(is_chosen).tolist()] or [torch.zeros_like(parts[0])]
    total = start.add(first, alpha=sign)
    for part in others:
        total.add_(part, alpha=sign)
    return total
