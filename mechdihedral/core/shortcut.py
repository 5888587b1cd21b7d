"""A bare model's values at its last position, from its weights and with less work than running it.

What depends on one token is looked up, and a neuron that never varies needs no products. No hook sees this arithmetic,
so `Model.shortcut` gives it only while the model has none.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.matmul import laid_out, linear, summed_rows
from mechdihedral.core.memo import Memo
from mechdihedral.core.readout import Readout

Table: TypeAlias = Float[Tensor, "factor token _"]  # a value is the sum of the rows of an input's factors
Features: TypeAlias = Int[np.ndarray, " _"] | slice
Forward = Callable[[Tensor], Tensor]  # tokens [row, factor] to values [row, feature]

EVERY = slice(None)


class Edit(NamedTuple):
    """Some features of a hook, in rising order, and what they become."""

    hook: str
    features: Int[np.ndarray, " feature"]
    values: Forward


class Affine(NamedTuple):
    """A value that is the one at the hook `of`, times some weights, plus a bias and perhaps another hook's value."""

    of: str
    weights: Float[Tensor, "input output"]
    bias: Float[Tensor, " output"]
    plus: str | None = None


class Activated(NamedTuple):
    """A value that is a function of each feature of the hook `of` by itself."""

    of: str
    function: Callable[[Tensor], Tensor]


Rule: TypeAlias = Tensor | Affine | Activated | Forward  # a tensor is a `Table`
Rules: TypeAlias = Mapping[str, Rule]


def shared(forward: Forward) -> Forward:
    """The same function, run only once for all that ask about one batch. Its values must not be changed in place."""
    return lru_cache(maxsize=1)(forward)


@dataclass(frozen=True, kw_only=True, eq=False)
class Shortcut:
    """What `TaskModel.shortcut` gives.

    Attributes:
        rules: How each hook's value comes about: as a table's sum, from another hook's, or by a function of the tokens.
        readouts: Each layer's.
        any_input: One row of tokens, on which the constants are read.
        one_position: Whether the model has no position but the last.
        edits: Made to the values that the rules give.
    """

    rules: Rules
    readouts: tuple[Readout, ...]
    any_input: Int[Tensor, "1 factor"]
    one_position: bool
    edits: Mapping[str, Edit] = field(default_factory=dict)
    _memo: Memo = field(default_factory=Memo, init=False)

    def under(self, *edits: Edit) -> "Shortcut":
        """That of the edited model."""
        return replace(self, edits={edit.hook: edit for edit in edits})

    def shows(self, hooks: Iterable[str], position: int | None) -> bool:
        """Whether it can give some hooks' values at a position, or with None at all of them."""
        has_position = position == -1 or (position is None and self.one_position)
        return has_position and all(hook in self.rules for hook in hooks)

    def varying(self, hook: str) -> Features:
        """The features of a hook that can differ between inputs, or are edited. Each of the others is a constant."""
        features = self._memo(("varying", hook), lambda: self._find_varying(hook))
        if hook not in self.edits or isinstance(features, slice):
            return features
        return np.union1d(features, self.edits[hook].features)

    def _find_varying(self, hook: str) -> Features:
        rule = self.rules[hook]
        if isinstance(rule, Activated):
            return self.varying(rule.of)
        if isinstance(rule, Tensor):
            varies = (rule.amax(dim=1) > rule.amin(dim=1)).any(dim=0)
        elif isinstance(rule, Affine) and rule.plus is None:
            varies = (rule.weights[self.varying(rule.of)] != 0).any(dim=0)
        else:
            return EVERY
        return np.flatnonzero(varies.cpu())

    def forward(self, hook: str, features: Features = EVERY) -> Forward:
        """The function that gives some features of a hook, for any tokens. They must include any that are edited."""
        edit = self.edits.get(hook)
        if edit is None:
            return self._unedited(hook, features)
        if not isinstance(features, slice) and np.array_equal(features, edit.features):
            return edit.values
        unedited = self._unedited(hook, features)
        places = edit.features if isinstance(features, slice) else np.searchsorted(features, edit.features)

        def overwritten(tokens: Tensor) -> Tensor:
            values = unedited(tokens)
            return values.index_copy(1, torch.from_numpy(places).to(values.device), edit.values(tokens).to(values))

        return overwritten

    def _unedited(self, hook: str, features: Features) -> Forward:
        rule = self.rules[hook]
        if isinstance(rule, Tensor):
            return partial(summed_rows, rule[..., features].contiguous())
        if isinstance(rule, Affine):
            return self._affine(hook, rule, features)
        if isinstance(rule, Activated):
            pre = self.forward(rule.of, features)
            return lambda tokens: rule.function(pre(tokens))
        return lambda tokens: rule(tokens)[:, features]

    def _affine(self, hook: str, rule: Affine, features: Features) -> Forward:
        live, live_weights, live_bias = self._memo(("live", hook), lambda: self._without_constants(rule))
        weights = laid_out(live_weights[:, features])
        bias = live_bias[features]
        if rule.plus is None:
            return lambda tokens: linear(live(tokens).to(weights), weights, bias)
        added = self.forward(rule.plus, features)
        return lambda tokens: linear(live(tokens).to(weights), weights, bias).add_(added(tokens))

    def _without_constants(self, rule: Affine) -> tuple[Forward, Tensor, Tensor]:
        """The inputs that vary, their weights, and the bias with the other inputs' part in it."""
        inputs = self.varying(rule.of)
        constants = self._on_any_input(rule.of)[0].clone()
        constants[inputs] = 0
        return (
            shared(self.forward(rule.of, inputs)),
            laid_out(rule.weights[inputs]),
            rule.bias + constants @ rule.weights,
        )

    def _on_any_input(self, hook: str) -> Float[Tensor, "1 feature"]:
        rule = self.rules[hook]
        if isinstance(rule, Activated):
            return rule.function(self._on_any_input(rule.of))
        if isinstance(rule, Affine):
            return torch.addmm(rule.bias, self._on_any_input(rule.of), rule.weights)  # `plus` leaves none constant
        return self._memo(("any input", hook), lambda: self._unedited(hook, EVERY)(self.any_input))
