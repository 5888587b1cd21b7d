"""PyTorch's recurrent layers and norms, written out so that hooks can see inside them.

The equations are those of torch's documentation. `attach` checks the recurrent ones on every module.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear

from mechdihedral.core.recurrence import See, Values, unroll

PRE = "pre"
CELL = "cell"
POST = "post"
DIVISOR = (0, "divisor")  # the one number a row in which a norm is not affine

Edit = Callable[[Tensor], Tensor]
Part = tuple[int, str]  # a kernel's layer, and one of those names
Hooks = Mapping[Part, Edit]
State = Tensor | Sequence[Tensor]  # h, or an LSTM's h and c
Vectors = Float[Tensor, "row _"]


class _Weights(NamedTuple):
    """One layer's, in torch's order."""

    inputs: Tensor
    state: Tensor
    inputs_bias: Tensor | None = None
    state_bias: Tensor | None = None


def _elman(activation: Edit, from_input: Vectors, from_state: Vectors, previous: Values, see: See) -> None:
    see(POST, activation(see(PRE, from_input + from_state)))


def _gru(from_input: Vectors, from_state: Vectors, previous: Values, see: See) -> None:
    width = previous[POST].shape[1]
    gates = from_input[:, :-width] + from_state[:, :-width]
    reset, keep = gates.sigmoid().chunk(2, dim=1)
    pre = see(PRE, from_input[:, -width:] + reset * from_state[:, -width:])
    see(POST, torch.lerp(pre.tanh(), previous[POST], keep))


def _lstm(from_input: Vectors, from_state: Vectors, previous: Values, see: See) -> None:
    admit, keep, pre, emit = (from_input + from_state).chunk(4, dim=1)
    candidate = see(PRE, pre).tanh()
    cell = see(CELL, keep.sigmoid() * previous[CELL] + admit.sigmoid() * candidate)
    see(POST, emit.sigmoid() * cell.tanh())


_STEPS: dict[str, Callable[[Vectors, Vectors, Values, See], None]] = {
    "rnn_tanh": partial(_elman, torch.tanh),
    "rnn_relu": partial(_elman, torch.relu),
    "gru": _gru,
    "lstm": _lstm,
}
RECURRENT = {*_STEPS, *(f"{name}_cell" for name in _STEPS)}  # the torch functions that nn.RNN and nn.RNNCell call


def state_parts(kernel: str) -> tuple[str, ...]:
    """What a layer hands to the next position, in the order in which the kernel takes and returns it."""
    return (POST, CELL) if kernel.startswith("lstm") else (POST,)


def written_out(kernel: str, hooks: Hooks) -> Callable[..., State]:
    """A function that does what one of `RECURRENT` or `NORMS` does, with its parts passed through hooks."""
    if kernel in NORMS:
        return partial(NORMS[kernel], hooks[DIVISOR])
    if kernel.endswith("_cell"):
        return partial(_cell, kernel.removesuffix("_cell"), hooks)
    return partial(_layers, kernel, hooks)


def _layers(
    kernel: str,
    hooks: Hooks,
    inputs: Tensor,
    start: State,
    weights: Sequence[Tensor],
    has_biases: bool,
    count: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> State:
    parts = state_parts(kernel)
    starts = [start] if isinstance(start, Tensor) else start
    per_layer = len(weights) // count
    hidden = inputs if batch_first else inputs.transpose(0, 1)
    layers = []
    for layer in range(count):
        its_weights = _Weights(*weights[layer * per_layer : (layer + 1) * per_layer])
        its_start = {part: each[layer] for part, each in zip(parts, starts, strict=True)}
        layers.append(_layer(kernel, hooks, layer, hidden, its_start, its_weights))
        hidden = layers[-1][POST]
    final = [torch.stack([values[part][:, -1] for values in layers]) for part in parts]
    outputs = hidden if batch_first else hidden.transpose(0, 1)
    return outputs.clone(memory_format=torch.contiguous_format), *final  # which the module may change in place


def _cell(kernel: str, hooks: Hooks, inputs: Tensor, start: State, *weights: Tensor) -> State:
    parts = state_parts(kernel)
    starts = [start] if isinstance(start, Tensor) else start
    values = _layer(kernel, hooks, 0, inputs[:, None], dict(zip(parts, starts, strict=True)), _Weights(*weights))
    final = tuple(values[part][:, 0].clone() for part in parts)
    return final[0] if isinstance(start, Tensor) else final


def _layer(
    kernel: str, hooks: Hooks, layer: int, inputs: Float[Tensor, "row position _"], start: Values, weights: _Weights
) -> Values:
    def step(from_input: Vectors, previous: Values, see: See) -> None:
        previous = previous or start
        from_state = linear(previous[POST], weights.state, weights.state_bias)
        _STEPS[kernel](from_input, from_state, previous, see)

    in_order = (PRE, *reversed(state_parts(kernel)))
    its_hooks = {part: hooks.get((layer, part), lambda values: values) for part in in_order}
    from_inputs = linear(inputs, weights.inputs, weights.inputs_bias)
    return unroll(step, from_inputs.unbind(dim=1), its_hooks)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The gated unit in separate calls, so that its branches can be tapped."""
    linear, gate = input.chunk(2, dim)
    return linear * gate.sigmoid()


def _gain_and_bias(normalised: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        normalised = normalised * weight
    return normalised if bias is None else normalised + bias


def _root_mean_square(values: Tensor, shape: Sequence[int], eps: float) -> Tensor:
    axes = tuple(range(-len(shape), 0))
    squares = values.to(torch.promote_types(values.dtype, torch.float32)).square()  # 16 bits would overflow
    return (squares.mean(axes, keepdim=True) + eps).sqrt().to(values.dtype)


def _layer_norm(
    edit: Edit,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    axes = tuple(range(-len(normalized_shape), 0))
    centred = input - input.mean(axes, keepdim=True)
    divisor = edit(_root_mean_square(centred, normalized_shape, eps))
    return _gain_and_bias(centred / divisor, weight, bias)


def _rms_norm(
    edit: Edit, input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if eps is None:
        eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps
    divisor = edit(_root_mean_square(input, normalized_shape, eps))
    return _gain_and_bias(input / divisor, weight, None)


def _normalize(edit: Edit, input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    length = input.norm(p, dim, keepdim=True).clamp_min(eps)
    over_features = length.shape[-1] == 1
    return input / (edit(length) if over_features else length)


def _divide(edit: Edit, input: Tensor, other: Tensor) -> Tensor:
    return input / edit(other)


def _multiply(edit: Edit, input: Tensor, other: Tensor) -> Tensor:
    if other.shape[-1] == 1:
        return input / edit(1 / other)
    return other / edit(1 / input)


# Each takes the divisor's edit, and then torch's arguments. The last two end a norm that is written by hand.
NORMS: dict[str, Callable[..., Tensor]] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "normalize": _normalize,
    "div": _divide,
    "mul": _multiply,
}
