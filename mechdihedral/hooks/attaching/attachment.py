"""Any torch module as a hooked model. The module itself is left as it was."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.errors import InputError
from mechdihedral.hooks import names
from mechdihedral.hooks.model import HookedTaskModel, Readout, rename_hook
from mechdihedral.tasks import Task


@dataclass(frozen=True)
class Tap:
    """A place in the module where a hook point listens: a submodule's output, or its input."""

    module: nn.Module
    before: bool = False


@dataclass
class Wiring:
    taps: dict[str, Tap]
    readouts: list[Callable[[], Readout | None]]
    equals_token: bool = False  # |G| follows the factors
    scale: tuple[Tap, float] | None = None  # the input and epsilon of a LayerNorm that has no hook for its scale
    notes: list[str] = field(default_factory=list)


@contextmanager
def listening(edits: list[tuple[Tap, Callable[[Tensor], Tensor]]]) -> Iterator[None]:
    """Pass each tap's tensor through its function, for the length of the block."""
    with ExitStack() as stack:
        for tap, edit in edits:
            if tap.before:
                handle = tap.module.register_forward_pre_hook(lambda _, inputs, f=edit: (f(inputs[0]), *inputs[1:]))
            else:
                handle = tap.module.register_forward_hook(lambda _, __, output, f=edit: f(output))
            stack.callback(handle.remove)
        yield


def call(module: nn.Module, tokens: Int[Tensor, "row position"]) -> Any:
    """Run in evaluation mode, and leave the mode as it was."""
    modes = {each: each.training for each in module.modules()}
    try:
        return module.eval()(tokens.to(next(module.parameters()).device))
    finally:
        for each, mode in modes.items():
            each.training = mode


def with_positions(values: Float[Tensor, "row ..."]) -> Float[Tensor, "row ..."]:
    return values[:, None] if values.dim() == 2 else values


class Attached(HookedTaskModel):
    """Takes `task.tokens`, and has the shared hook names. The original is `.module`."""

    def __init__(self, module: nn.Module, task: Task, wiring: Wiring) -> None:
        super().__init__()
        self.module, self.task, self.wiring, self.n_layers = module, task, wiring, len(wiring.readouts)
        self.cfg = type("Config", (), {"n_layers": self.n_layers})  # ActivationCache reads it
        self.notes = tuple(wiring.notes)
        hooks = [names.TOKENS, *wiring.taps, *[names.SCALE] * bool(wiring.scale), names.LOGITS]
        self.points = nn.ModuleList(HookPoint() for _ in hooks)
        self.mod_dict, self.hook_dict = {}, {}  # not `setup`, which would rename the module's own hook points
        for point, name in zip(self.points, hooks, strict=True):
            rename_hook(self, point, name)

    def forward(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row position answer"]:
        tokens = self.hook_dict[names.TOKENS](tokens)
        if self.wiring.equals_token:
            tokens = self.task.with_equals(tokens)

        def through(name: str) -> Callable[[Tensor], Tensor]:
            def edit(values: Tensor) -> Tensor:
                shown = self.hook_dict[name](with_positions(values))
                values = shown[:, 0] if values.dim() == 2 else shown
                # The copy keeps an in-place activation from overwriting what a cache holds.
                return values.clone() if name.endswith("hook_pre") else values

            return edit

        edits = [(tap, through(name)) for name, tap in self.wiring.taps.items()]
        if self.wiring.scale:
            edits.append((self.wiring.scale[0], self._show_scale))
        with listening(edits):
            logits = call(self.module, tokens)
        if not isinstance(logits, Tensor) or logits.shape[-1] - self.task.order not in (0, 1):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(f"For {self.task} the module must return {self.task.order} logits a row, not {found}.")
        return self.hook_dict[names.LOGITS](with_positions(logits)[..., : self.task.order])

    def _show_scale(self, values: Tensor) -> Tensor:
        assert self.wiring.scale is not None
        variance = with_positions(values).var(dim=-1, keepdim=True, correction=0)
        self.hook_dict[names.SCALE](torch.sqrt(variance + self.wiring.scale[1]))
        return values

    def readout(self, layer: int) -> Readout | None:
        return self.wiring.readouts[layer]()
