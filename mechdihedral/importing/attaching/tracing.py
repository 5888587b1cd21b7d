"""One forward pass as a graph: each tensor that has a value for each row, and what it was made from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from jaxtyping import Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.kernels import Part
from mechdihedral.importing.attaching.repeats import Repeated
from mechdihedral.importing.attaching.sites import CHANNELS_FIRST, STANDARD, Margins, Site, find_layout, standardise
from mechdihedral.importing.attaching.taps import Call, Listener, Made, Place, tensors_in

UNSEEN = "compiled code"  # stands for the function that made a tensor out of sight, as TorchScript does

# Torch functions, by what they do to a vector of features. Whatever is concluded from these is then checked by
# running the module, so a function that is missing here costs a refusal, and never a wrong result.
PRODUCTS = {"linear", "matmul", "rmatmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot", "inner", "conv1d"}
NONLINEAR = {
    *("relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "selu", "celu", "gelu", "silu", "mish", "softplus"),
    *("tanh", "sigmoid", "logsigmoid", "log_sigmoid", "softsign", "hardtanh", "hardswish", "hardsigmoid"),
    *("threshold", "softshrink", "hardshrink", "tanhshrink", "clamp", "clamp_min", "clamp_max", "clip"),
    *("max", "maximum", "min", "minimum", "where", "gt", "ge", "lt", "le", "sign", "abs"),
    *("square", "pow", "sqrt", "exp", "expm1", "log", "log1p", "erf", "sin", "cos", "atan", UNSEEN),
}
AFFINE = {
    *("add", "sub", "rsub", "mul", "div", "neg", "batch_norm", "dropout", "clone", "contiguous", "to", "type_as"),
    *("float", "double", "half", "bfloat16", "view", "reshape", "zeros_like", "ones_like", "full_like"),
}
ELEMENTWISE = NONLINEAR | AFFINE
SELECTIONS = {"getitem", "view", "reshape", "squeeze", "unsqueeze", "transpose", "permute", "contiguous", "to", "float"}
REDUCTIONS = {"mean", "sum", "var", "std", "var_mean", "std_mean", "norm", "vector_norm", "linalg_vector_norm"}


@dataclass(kw_only=True, eq=False, repr=False)
class Value:
    """A tensor of the traced pass. One that is changed in place becomes a new value.

    Attributes:
        tensor: The tensor.
        function: The torch function that made it. It is empty for an input.
        inputs: The values that went into that call. Weights and other constants are not values.
        made: That call's result, as a place. It is None for an input.
        maker: The submodule that made the call.
        outputs: The submodules that run once, and made and returned it, innermost first.
        repeated: If a loop over the positions makes one such value at each, the place of them all.
        turns: Those values.
        users: The values that it goes into, on the way to the logits.
        version: PyTorch's count of the tensor's changes in place, when it was made.
        is_learned: Whether a matrix of weights had a part in it, which is not so for an attention mask.
        stacks_weights: Whether that call took several matrices of weights as one tensor, as an ensemble's does.
    """

    tensor: Tensor
    function: str = ""
    inputs: list["Value"] = field(default_factory=list)
    made: Made | None = None
    maker: nn.Module | None = None
    outputs: list[nn.Module] = field(default_factory=list)
    repeated: Repeated | None = None
    turns: list["Value"] = field(default_factory=list)
    users: list["Value"] = field(default_factory=list)
    version: int = 0
    is_learned: bool = False
    stacks_weights: bool = False

    @property
    def place(self) -> Place | Repeated | None:
        """Where to tap it. A submodule's output comes before a call's, since the user's own hooks act there."""
        return self.repeated or (self.outputs[0] if self.outputs else self.made)

    def inside(self, part: Part) -> Made | Repeated:
        """Where to tap a part of the kernel that makes it."""
        if self.repeated is not None:
            return replace(self.repeated, made=Made(self.repeated.made.call, inside=part), first=None, rows_axis=0)
        assert self.made is not None
        return Made(self.made.call, inside=part)

    @property
    def is_an_earlier_turn(self) -> bool:
        """Whether a loop makes it again. The last position's value stands for them all."""
        return self in self.turns[:-1]

    @property
    def varies(self) -> bool:
        """Whether it is a vector that differs from row to row, unlike an embedding of the positions or a mask."""
        return self.tensor.is_floating_point() and bool((self.tensor != self.tensor[:1]).any())

    @property
    def is_elementwise(self) -> bool:
        """Whether each entry comes from the same entry of the inputs."""
        return self.function in ELEMENTWISE and all(each.tensor.shape == self.tensor.shape for each in self.inputs)

    @property
    def applies_weights(self) -> bool:
        """Whether it is the product of one value with a matrix of weights."""
        return self.function in PRODUCTS and len(self.inputs) == 1

    @property
    def is_statistic(self) -> bool:
        """Whether it sums over features, as a norm's mean and variance do."""
        return self.function in REDUCTIONS and self.tensor.shape[-1] != self.inputs[0].tensor.shape[-1]

    @property
    def is_only_summed(self) -> bool:
        """Whether it goes into statistics and nothing else, as the squares in a norm do."""
        return bool(self.users) and all(user.is_statistic for user in self.users)

    @property
    def origin(self) -> "Value":
        """The value from which elementwise functions alone lead to this one."""
        value = self
        while value.inputs and value.is_elementwise:
            value = value.inputs[0]
        return value


class Trace:
    """The graph of one pass of a module.

    Attributes:
        interface: The module.
        tokens: Its `trial_tokens`, unless others are given.
        values: Those that the logits depend on, in the order in which they were made.
        logits: The last of them.
        outputs: What each submodule returned, each time that it ran.
        made_in: The values that each submodule made, the last time that it ran.
    """

    def __init__(self, interface: Interface, tokens: Int[Tensor, "row factor"] | None = None) -> None:
        self.interface = interface
        self.tokens = interface.trial_tokens() if tokens is None else tokens
        recorder = _Recorder(interface, len(self.tokens))
        with ExitStack() as handles:
            for part in {*interface.module.modules(), *hook_points(interface.module).values()}:
                handles.enter_context(part.register_forward_pre_hook(recorder.begin))
                handles.enter_context(part.register_forward_hook(recorder.finish))
            returned = interface.call(self.tokens, recorder)
        self.logits = recorder.value_of(tensors_in(returned)[interface.item])
        self.values = _leading_to(self.logits, recorder.values)
        self.outputs = recorder.outputs
        self.made_in = recorder.made_in
        for part in self.outputs:
            output = self.only_output(part)
            if output is not None and output in self.made_in[part]:
                output.outputs.append(part)

    @property
    def matmuls(self) -> list[Value]:
        """The values that multiply by a matrix of weights."""
        return [value for value in self.values if value.applies_weights]

    def after(self, start: Value, stop: Callable[[Value], bool] = lambda value: False) -> list[Value]:
        """The values that depend on `start`, in order. Nothing is reached through a value for which `stop` holds."""
        reached = []
        open_values = {start}
        for value in self.values:
            if open_values.isdisjoint(value.inputs):
                continue
            reached.append(value)
            if not stop(value):
                open_values.add(value)
        return reached

    def next_products(self, start: Value) -> list[Value]:
        """The first products with weights that a value goes into."""
        reached = self.after(start, stop=lambda value: value.applies_weights)
        return [value for value in reached if value.applies_weights]

    def final_softmax(self) -> Call | None:
        """The call that makes the (log) probabilities, if a module returns those in place of logits."""
        last = self.logits
        while last.function in SELECTIONS and len(last.inputs) == 1:
            (last,) = last.inputs
        return last.made.call if last.made and last.function in ("softmax", "log_softmax") else None

    def positions(self, value: Value) -> int:
        """The number of a value's positions, or 0 if it is not a vector for each row and position."""
        layout = self._layout(value)
        return 0 if layout is None else standardise(value.tensor, layout, len(self.tokens)).shape[1]

    def lines_up(self, value: Value) -> bool:
        """Whether a value has a vector for each position of the logits."""
        return self.positions(value) == self.positions(self.logits)

    def width(self, value: Value) -> int:
        """The length of a value's vectors, or 0 likewise."""
        layout = self._layout(value)
        return 0 if layout is None else standardise(value.tensor, layout, len(self.tokens)).shape[2]

    def site(self, value: Value) -> Site | None:
        """How to show a value, or None if it cannot be shown."""
        if value.repeated is not None:
            return Site(place=value.repeated)
        layout = self._layout(value)
        if value.place is None or layout is None:
            return None
        overwritten = value.tensor._version != value.version
        return Site(place=value.place, layout=layout, margins=self.margins_of(value), overwritten=overwritten)

    def margins_of(self, value: Value) -> Margins:
        """A value's positions that are no part of a word."""
        return self.interface.margins if self.lines_up(value) and value.repeated is None else Margins()

    def only_output(self, part: nn.Module) -> Value | None:
        """What a submodule returns, if it runs once and that has a value for each row."""
        runs = self.outputs.get(part, [])
        return runs[0] if len(runs) == 1 else None

    def _layout(self, value: Value) -> str | None:
        layout = find_layout(value.tensor, len(self.tokens))
        return CHANNELS_FIRST if layout == STANDARD and value.origin.function == "conv1d" else layout


def hook_points(module: nn.Module) -> dict[str, HookPoint]:
    """A module's TransformerLens hook points, under the names that its own users know."""
    listed = getattr(module, "hook_dict", None) or dict(module.named_modules())
    return {name: point for name, point in listed.items() if isinstance(point, HookPoint)}


class _Recorder(Listener):
    """Builds the graph as the module runs."""

    hears_everything = True

    def __init__(self, interface: Interface, rows: int) -> None:
        super().__init__(skipped=interface.softmax)
        self.rows = rows
        self.values: list[Value] = []
        self.outputs: dict[nn.Module, list[Value | None]] = {}
        self.made_in: dict[nn.Module, list[Value]] = {}
        self._latest: dict[int, Value] = {}  # by the id of a tensor, which the value keeps alive
        self._running: list[tuple[nn.Module, int]] = []  # each submodule, and how many values there were as it began

    def evaluate(
        self, call: Call, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        operands = tensors_in((args, kwargs))
        inputs = [self.value_of(tensor) for tensor in operands if self._has_rows(tensor)]
        versions = {id(tensor): tensor._version for tensor in operands}
        weights = [
            each for each in operands if each.is_floating_point() and each.dim() > 1 and not self._has_rows(each)
        ]
        result = super().evaluate(call, function, args, kwargs)
        assigns = call.function == "setitem"
        for item, tensor in enumerate(operands[:1] if assigns else tensors_in(result)):
            passed_through = versions.get(id(tensor)) == tensor._version  # as by dropout that is switched off
            if self._has_rows(tensor) and not passed_through:
                value = Value(
                    tensor=tensor,
                    function=call.function,
                    inputs=inputs,
                    made=None if assigns else Made(call, item, in_place=id(tensor) in versions),
                    maker=self._running[-1][0] if self._running else None,
                    is_learned=bool(weights) or any(value.is_learned for value in inputs),
                    stacks_weights=any(sum(size > 1 for size in each.shape) > 2 for each in weights),
                )
                self._add(value)
        return result

    def value_of(self, tensor: Tensor) -> Value:
        """A tensor's present value. One that was not seen being made is an input, or comes from compiled code."""
        if id(tensor) in self._latest:
            return self._latest[id(tensor)]
        alike = [value for value in self.values if value.function and value.tensor.shape == tensor.shape]
        if alike and tensor.is_floating_point():
            return self._add(Value(tensor=tensor, function=UNSEEN, inputs=alike[-1:], is_learned=True))
        return self._add(Value(tensor=tensor))

    def _add(self, value: Value) -> Value:
        value.version = value.tensor._version
        self._latest[id(value.tensor)] = value
        self.values.append(value)
        return value

    def _has_rows(self, tensor: Tensor) -> bool:
        return any(size and size % self.rows == 0 for size in tensor.shape)

    def begin(self, part: nn.Module, inputs: object) -> None:
        """A forward pre-hook."""
        self._running.append((part, len(self.values)))

    def finish(self, part: nn.Module, inputs: object, output: object) -> None:
        """A forward hook."""
        first = output[0] if isinstance(output, tuple | list) and output else output
        value = self.value_of(first) if isinstance(first, Tensor) and self._has_rows(first) else None
        _, made_before = self._running.pop()
        self.made_in[part] = self.values[made_before:]
        self.outputs.setdefault(part, []).append(value)


def _leading_to(logits: Value, values: Iterable[Value]) -> list[Value]:
    """Drop the values that the logits do not depend on, and tell each of the others its users."""
    needed = {logits}
    kept = []
    for value in reversed(list(values)):
        if value not in needed:
            continue
        kept.append(value)
        for source in dict.fromkeys(value.inputs):
            needed.add(source)
            source.users.insert(0, value)
    return kept[::-1]
