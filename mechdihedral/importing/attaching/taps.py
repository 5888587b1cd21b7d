"""Read or change a tensor inside someone else's forward pass, and leave no hook behind."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformer_lens.hook_points import HookPoint

from mechdihedral.core.state import exclusive
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching import kernels
from mechdihedral.importing.attaching.kernels import Edit, Part
from mechdihedral.importing.modes import evaluating

OWN_LEVEL = -1  # TransformerLens removes hooks by level, and its own levels count up from 0
SYNONYMS = {"multiply": "mul", "rmul": "mul", "divide": "div", "true_divide": "div", "truediv": "div", "rpow": "pow"}
# These packages reach a module's code by other lines when it has hooks.
DISPATCHING = ("torch.", "transformer_lens.model_bridge.generalized_components.")
INDEXING = ("embedding", "embedding_bag", "getitem", "setitem", "index_select", "gather", "scatter", "one_hot")

Lines = tuple[tuple[str, int], ...]  # each function that is running, apart from those packages', and its line there


class Call(NamedTuple):
    """The `nth` call of a torch function from some lines of the module's code.

    No other line can renumber it: neither a hook that the module gains, nor a loop that runs longer.
    """

    function: str
    lines: Lines
    nth: int


@dataclass(frozen=True)
class Made:
    """A tensor that a call makes.

    Attributes:
        call: The call.
        item: Picks one of several that it returns, as from `chunk`.
        in_place: Whether that is the call's first argument, changed, as by `relu_`.
        inside: If given, the tensor is not returned, but is this part of one of the `kernels`.
    """

    call: Call
    item: int = 0
    in_place: bool = False
    inside: Part | None = None

    def later(self, calls: int) -> Self:
        """What the same lines make some calls later."""
        return replace(self, call=self.call._replace(nth=self.call.nth + calls))


Place = nn.Module | Made  # a submodule that runs once stands for its output or, of a tuple, the first item
Tap = tuple[Place, Edit]


def tensors_in(nested: object) -> list[Tensor]:
    """The tensors in any nesting of tuples, lists, mappings and dataclasses, in order."""
    found = []
    waiting = [nested]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, tuple | list):
            waiting.extend(reversed(item))
        elif isinstance(item, Mapping):
            waiting.append(list(item.values()))
        elif is_dataclass(item) and not isinstance(item, type):
            waiting.append([getattr(item, field.name) for field in fields(item)])
    return found


def function_name(function: Callable[..., object]) -> str:
    """One name for the spellings of a function: `torch.relu`, `F.relu` and `Tensor.relu_` are all "relu"."""
    name = getattr(function, "__name__", "").strip("_")
    return SYNONYMS.get(name, name)


class Listener(TorchFunctionMode):
    """Makes one forward pass, with some edits on the way.

    While it listens, PyTorch's transformer layers leave their fused kernel, which would hide their neurons.

    Args:
        taps: The edits to make, in order.
        skipped: A call that is to return its first argument.
    """

    hears_everything = False

    def __init__(self, taps: Sequence[Tap] = (), skipped: Call | None = None) -> None:
        super().__init__()
        self._skipped = skipped
        self._hooks = [(place, edit) for place, edit in taps if isinstance(place, nn.Module)]
        self._edits: dict[Call, list[tuple[Made, Edit]]] = {} if skipped is None else {skipped: []}
        for place, edit in taps:
            if isinstance(place, Made):
                self._edits.setdefault(place.call, []).append((place, edit))
        self._functions = {call.function for call in self._edits}
        self._missed: set[nn.Module | Call] = {*self._edits, *(part for part, _ in self._hooks)}
        self._counts: Counter[tuple[str, Lines]] = Counter()
        self._first_frame = 0

    def run(self, module: nn.Module, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
        """What a module returns, in evaluation mode and with nothing compiled.

        Raises:
            InputError: If the pass ends without reaching a tap.
        """
        self._first_frame = id(inspect.currentframe())
        with exclusive(module), evaluating(module), torch.compiler.set_stance("force_eager"), ExitStack() as stack:
            for part, edit in self._hooks:
                stack.callback(self._add_hook(part, edit))
            if self._missed or self.hears_everything:
                stack.enter_context(self)
            returned = module(*arguments, **keywords)
        if self._missed:
            raise InputError("The module no longer computes as it did when it was attached; attach it again.")
        return returned

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if function is nn.functional.glu:
            with self:
                return kernels.glu(*args, **kwargs)  # type: ignore[arg-type]
        name = function_name(function)
        if name not in self._functions and not self.hears_everything:
            return function(*args, **kwargs)
        lines = self._running_lines()
        call = Call(name, lines, self._counts[name, lines])
        self._counts[name, lines] += 1
        return self.evaluate(call, function, args, kwargs)

    def _running_lines(self) -> Lines:
        lines = []
        frame = inspect.currentframe()
        while frame is not None and id(frame) != self._first_frame:
            if not frame.f_globals.get("__name__", "").startswith(DISPATCHING):
                lines.append((frame.f_code.co_qualname, frame.f_lineno - frame.f_code.co_firstlineno))
            frame = frame.f_back
        return tuple(lines)

    def evaluate(
        self, call: Call, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Make one call, with its edits."""
        self._missed.discard(call)
        if call == self._skipped:
            return tensors_in((args, kwargs))[0]
        edits = self._edits.get(call, [])
        inner: dict[Part, list[Edit]] = defaultdict(list)
        for place, edit in edits:
            if place.inside is not None:
                inner[place.inside].append(edit)
        if inner:
            function = kernels.written_out(call.function, {part: partial(_in_turn, inner[part]) for part in inner})
        changed = tensors_in(args)[0] if any(place.in_place for place, _ in edits) else None
        if changed is not None:  # the module may go on with its argument, and ignore what is returned
            args = (changed.clone(), *args[1:])
        result = function(*args, **kwargs)
        for place, edit in edits:
            if place.inside is None:
                result = _edit_item(result, place.item, edit)
        return result if changed is None else changed.copy_(tensors_in(result)[0])

    def _add_hook(self, part: nn.Module, edit: Edit) -> Callable[[], None]:
        """Hook a submodule, and give the function that unhooks it."""

        def edit_output(output: object) -> object:
            self._missed.discard(part)
            return _edit_item(output, 0, edit)

        if isinstance(part, HookPoint):  # a bridge's points reshape their values for hooks added this way
            part.add_hook(lambda value, hook: edit_output(value), level=OWN_LEVEL)
            return lambda: part.remove_hooks(level=OWN_LEVEL)
        return part.register_forward_hook(lambda module, inputs, output: edit_output(output)).remove


class CpuFirst(Listener):
    """Tries each lookup on the CPU first. On a GPU, an index out of range would end every later use of it."""

    hears_everything = True

    def evaluate(
        self, call: Call, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Make the call, after its trial."""
        if call.function in INDEXING and any(each.device.type != "cpu" for each in tensors_in((args, kwargs))):
            function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in kwargs.items()})
        return super().evaluate(call, function, args, kwargs)


def _on_cpu(argument: object) -> object:
    if isinstance(argument, tuple | list) and tensors_in(argument):
        return tuple(map(_on_cpu, argument))
    return argument.cpu().clone() if isinstance(argument, Tensor) else argument


def _in_turn(edits: Sequence[Edit], values: Tensor) -> Tensor:
    for edit in edits:
        values = edit(values)
    return values


def _edit_item(result: object, item: int, edit: Edit) -> object:
    if isinstance(result, Tensor):
        return edit(result)
    if not isinstance(result, tuple | list) or len(result) <= item or not isinstance(result[item], Tensor):
        return result
    edited = edit(result[item])
    if edited is result[item]:  # a named tuple keeps its names
        return result
    return (*result[:item], edited, *result[item + 1 :])
