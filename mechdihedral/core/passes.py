"""Running any model for some of its hooks, without the work that they do not need.

A pass ends at the last hook that is read. In a bare model it also leaves out the positions that can no longer reach
the last, and passes that differ only by an edit share all that comes before it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mechdihedral.core import names
from mechdihedral.core.fingerprint import agree, rounding_of
from mechdihedral.core.matmul import call_quickly
from mechdihedral.core.memo import Memo
from mechdihedral.core.shortcut import Edit
from mechdihedral.core.state import exclusive
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError

RECORDED_BYTES = 96 * 2**20  # of one pass. In a deeper model the later layers are run again
NARROWED_FROM = 1000  # rows of a table; a pass over fewer takes less time than the trials

Tokens = Int[Tensor, "row factor"]


class _Enough(Exception):
    """Ends a forward pass that has passed every hook asked for."""


def run(model: TaskModel, hooks: Sequence[str], tokens: Tokens, position: int | None = -1) -> list[Tensor]:
    """Some hooks' values at one position, or with None at all of them on axis 1, under the model's present hooks.

    Raises:
        InputError: If there is no such position, or the model passes one of the hooks by.
    """
    seen: dict[str, Tensor] = {}

    def keep(name: str, value: Tensor, hook: nn.Module) -> None:
        seen[name] = at(name, value, position)
        if model.hooks_run_once and seen.keys() == set(hooks):
            raise _Enough

    # The logits are what the model returns, since a hook of torch's may still edit them after their hook point.
    listeners = [(name, partial(keep, name)) for name in hooks if name != names.LOGITS]
    with exclusive(model), torch.no_grad(), ExitStack() as listening, suppress(_Enough):
        if listeners:
            listening.enter_context(model.hooks([*listeners]))
        seen[names.LOGITS] = at(names.LOGITS, model.answer(tokens), position)
    for name in hooks:
        if name not in seen:
            raise InputError(f"The model no longer runs {name}; after replacing a hook point, call model.setup().")
    return [seen[name] for name in hooks]


def at(hook: str, value: Float[Tensor, "row ..."], position: int | None) -> Float[Tensor, "row ..."]:
    """A hook's value at a position, as `run` gives it. A masked attention score reads 0."""
    axis = names.position_axis(hook)
    if hook.endswith("hook_attn_scores"):  # the causal mask is no sign of divergence
        value = value.masked_fill(value.isneginf(), 0)
    if position is None:
        return value.movedim(axis, 1)
    positions = value.shape[axis]
    if not -positions <= position < positions:
        raise InputError(f"There is no position {position}: this model's hooks have 0 to {positions - 1}.")
    return value.select(axis, position)


@contextmanager
def quick_matmuls() -> Iterator[None]:
    """Within the block, a pass of any module has no gradients, and multiplies its matrices in the quickest way."""
    with _Calls(recording=False).making(), torch.no_grad():  # in this order, since the first turns gradients on
        yield


class Passes:
    """Runs a model whose function and hooks stay as they are.

    Args:
        model: Of a table.
        findings: The model's. With them, the modules that need only the last position are looked for.
    """

    def __init__(self, model: TaskModel, findings: Memo | None = None) -> None:
        self._model = model
        self._is_bare = not model.active_hooks()  # a user's hook may do anything, and must see every position
        may_narrow = self._is_bare and model.hooks_run_once and model.task.size >= NARROWED_FROM
        self._findings = findings if may_narrow else None
        self._modules = dict(model.named_modules())  # findings go by name, since a module may be replaced by its like

    def values(self, hooks: Sequence[str], tokens: Tokens, position: int | None) -> list[Tensor]:
        """What `run` gives."""
        with exclusive(self._model), self._narrowing(hooks, position), quick_matmuls():
            return run(self._model, hooks, tokens, position)

    def edited(self, variants: Sequence[Sequence[Edit]], tokens: Tokens, position: int) -> Iterator[Tensor]:
        """The logits at the last position, under each set of edits in turn. The edits are made at `position`."""
        calls = _Calls(recording=self._is_bare and len(variants) > 1)

        def overwrite(features: Tensor, new: Tensor, values: Tensor, hook: nn.Module) -> Tensor:
            calls.is_recording = False
            edited = values.clone()
            edited[:, position].index_copy_(1, features.to(values.device), new.to(values))
            return edited

        for edits in variants:
            hooks = [
                (each.hook, partial(overwrite, torch.tensor(each.features), each.values(tokens))) for each in edits
            ]
            narrowing = self._narrowing([*(each.hook for each in edits), names.LOGITS], position)
            with exclusive(self._model), narrowing, self._model.hooks([*hooks]), calls.making():
                (logits,) = run(self._model, [names.LOGITS], tokens)
            yield logits

    def _narrowing(self, hooks: Sequence[str], position: int | None) -> AbstractContextManager[None]:
        """Give the modules after the last that mixes positions the last position alone. Sums broadcast it."""
        if self._findings is None or position != -1:
            return nullcontext()
        later = self._findings("narrowable", self._narrowable)

        def keeps_the_values() -> bool:
            return self._gives(self._on_trial(hooks), hooks, later, _last)

        is_right = bool(later) and self._findings(("narrowing", *hooks), keeps_the_values)
        return _changing_inputs([self._modules[name] for name in later], _last) if is_right else nullcontext()

    def _narrowable(self) -> list[str]:
        """The last modules with weights, as far back as NaN at their earlier positions leaves the answer alone."""
        name_of = {module: name for name, module in self._modules.items() if any(True for _ in module.parameters())}
        started: dict[str, None] = {}

        def note(module: nn.Module, inputs: Tensor) -> Tensor:
            started[name_of[module]] = None
            return inputs

        with _changing_inputs(list(name_of), note):
            logits = self._on_trial([names.LOGITS])
        modules = list(started)

        def is_after(start: int) -> bool:
            return self._gives(logits, [names.LOGITS], modules[start:], _poisoned)

        later = modules[bisect_left(range(len(modules)), True, key=is_after) :]
        if not later or self._gives(logits, [names.LOGITS], later, _last):
            return later
        narrowable: list[str] = []  # without those whose output is reshaped by sizes that were taken earlier
        for module in later:
            if self._gives(logits, [names.LOGITS], [*narrowable, module], _last):
                narrowable.append(module)
        return narrowable

    def _on_trial(self, hooks: Sequence[str]) -> list[Tensor]:
        return run(self._model, hooks, self._model.trial_tokens())

    def _gives(self, expected: list[Tensor], hooks: Sequence[str], modules: list[str], change: "_Change") -> bool:
        """Whether some hooks keep their values on the trial inputs, when some modules' inputs are changed."""
        changing = _changing_inputs([self._modules[name] for name in modules], change)
        with suppress(Exception), changing:  # a module may refuse them in any way
            found = self._on_trial(hooks)
            rounding = rounding_of(self._model.parameters())
            return all(agree(old, new, rounding) for old, new in zip(expected, found, strict=True))
        return False


_Change = Callable[[nn.Module, Float[Tensor, "row position feature"]], Tensor]


def _last(module: nn.Module, inputs: Float[Tensor, "row position feature"]) -> Float[Tensor, "row 1 feature"]:
    return inputs[:, -1:].contiguous()


def _poisoned(module: nn.Module, inputs: Float[Tensor, "row position feature"]) -> Tensor:
    return torch.cat([torch.full_like(inputs[:, :-1], torch.nan), inputs[:, -1:]], dim=1)


@contextmanager
def _changing_inputs(modules: Sequence[nn.Module], change: _Change) -> Iterator[None]:
    """Change each module's first input, if it has three axes and several positions."""

    def before(module: nn.Module, inputs: tuple[object, ...]) -> tuple[object, ...] | None:
        first = inputs[0] if inputs else None
        has_positions = isinstance(first, Tensor) and first.dim() == 3 and first.shape[1] > 1
        return (change(module, first), *inputs[1:]) if has_positions else None  # type: ignore[arg-type]

    with ExitStack() as handles:
        for module in modules:
            handles.enter_context(module.register_forward_pre_hook(before))
        yield


class _Call(NamedTuple):
    """One call of a torch function. `versions` count the changes in place to its results."""

    signature: object
    result: object
    versions: list[int]


class _Calls(TorchFunctionMode):
    """Makes a pass's torch calls. Those that it has recorded, it answers in later passes from the record."""

    def __init__(self, *, recording: bool) -> None:
        super().__init__()
        self.is_recording = recording
        self._record: list[_Call] = []
        self._held: dict[int, int] = {}  # the bytes at each address
        self._made = 0

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        signature = (function, args, kwargs)
        earlier = self._record[self._made] if self._made < len(self._record) else None
        self._made += 1
        if earlier is not None and earlier.versions and _same(earlier.signature, signature):
            return earlier.result
        result = call_quickly(function, args, kwargs or {})
        if self.is_recording:
            self._record.append(_Call(signature, result, _versions(result)))
            self._held |= {each.data_ptr(): each.nbytes for each in _tensors(result)}
            self.is_recording = sum(self._held.values()) < RECORDED_BYTES
        return result

    @contextmanager
    def making(self) -> Iterator[None]:
        """Make the calls of one pass. A model that changes its values in place spoils the record."""
        # torch.compile cannot trace through this, and inference mode does not count changes in place.
        with torch.compiler.set_stance("force_eager"), torch.inference_mode(False), self:
            yield
        self._made = 0
        self.is_recording = False
        if any(_versions(call.result) != call.versions for call in self._record):
            self._record = []


def _tensors(result: object) -> list[Tensor]:
    items = result if isinstance(result, tuple) else (result,)
    return [item for item in items if type(item) is Tensor and item.layout == torch.strided and not item.is_inference()]


def _versions(result: object) -> list[int]:
    return [each._version for each in _tensors(result)]


def _same(one: object, other: object) -> bool:
    """Whether two nests of arguments hold the very same tensors and arrays, and equal values otherwise."""
    if one is other:
        return True
    if type(one) is not type(other) or hasattr(one, "__array__"):
        return False
    if isinstance(one, dict) and isinstance(other, dict):
        return _same([*one.items()], [*other.items()])
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other
