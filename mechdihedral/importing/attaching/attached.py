"""Someone's own module as a hooked model."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.core import names
from mechdihedral.core.fingerprint import Fingerprint
from mechdihedral.core.hooked_model import HookedTaskModel, rename_hook
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import Rules, Shortcut
from mechdihedral.core.state import exclusive, hooks_on, lifted
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.kernels import POST
from mechdihedral.importing.attaching.plain_mlps import measure_rules
from mechdihedral.importing.attaching.readouts import measure_readout, scale_of
from mechdihedral.importing.attaching.wiring import Wiring
from mechdihedral.importing.modes import evaluating
from mechdihedral.tasks import Running


def scale(layer: int) -> str:
    """The hook of what the norms after a layer divide its activations by. It can be read, and not edited."""
    return f"blocks.{layer}.mlp.hook_scale"


class Attached(HookedTaskModel):
    """What `attach` returns. It takes `task.tokens`, and has the hook names that every model shares.

    It shares the module's weights, and puts hooks on it only for the length of a forward pass.

    Attributes:
        module: The original.
        interface: How that is called.
        wiring: Where it is tapped.
        own_numbering: Whether the rows of the module's weights may not be the task's elements in order. Hooks are.
    """

    def __init__(self, interface: Interface, wiring: Wiring, *, own_numbering: bool) -> None:
        super().__init__()
        self.module = interface.module
        self.interface = interface
        self.wiring = wiring
        self.own_numbering = own_numbering
        self.task = interface.task
        self.n_layers = len(wiring.layers)
        self.earlier_positions_matter = any(layer.earlier_positions_matter for layer in wiring.layers)
        own_depth = getattr(getattr(self.module, "cfg", None), "n_layers", None)
        self.cfg = SimpleNamespace(n_layers=own_depth or self.n_layers)  # for a cache's negative indices
        self._lasting_hooks = [number for _, number in hooks_on(self.module.named_modules())]

        self.carried = wiring.carried
        self.hooks_run_once = not self.carried and not any(layer.is_recurrent for layer in wiring.layers)
        self._scaled = {scale(at): layer for at, layer in enumerate(wiring.layers) if layer.norms and not layer.targets}
        self.points = nn.ModuleList()
        self.mod_dict = {}  # not through `setup`, which would rename the module's own hook points
        self.hook_dict = {}
        for name in (names.TOKENS, *wiring.sites, *self._scaled, names.LOGITS):
            point = HookPoint()
            self.points.append(point)
            rename_hook(self, point, name)

    @property
    def longest_input(self) -> int:
        """The most tokens that the module can read."""
        return self.interface.longest or self.task.length

    def forward(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row position answer"]:
        """The module's logits for the task's elements, with the module in evaluation mode.

        Raises:
            InputError: If the tokens are not rows of the task's factors, or words that the module can read.
        """
        if isinstance(self.task, Running):
            tokens = torch.atleast_2d(tokens)
            self._check_words(tokens)
        elif tokens.dim() != 2 or tokens.shape[1] != self.task.length:
            raise InputError(
                f"An attached model takes the factors alone, [row, {self.task.length}], and adds any other token "
                f"itself; these tokens are {list(tokens.shape)}."
            )
        tokens = self.hook_dict[names.TOKENS](tokens)
        sites = self.wiring.sites
        edits = [(sites[name], partial(self._show, name, tokens)) for name in sites if self._has_listeners(name)]
        scaled = {name: layer for name, layer in self._scaled.items() if self._has_listeners(name)}
        watched = [site for layer in scaled.values() for site in (layer.sites[POST], *layer.norms)]
        logits, seen = self.interface.watch(tokens, watched, edits)
        for name, layer in scaled.items():
            divisor = scale_of(layer, seen)
            if not torch.allclose(self.hook_dict[name](divisor.clone()), divisor, rtol=0, atol=0, equal_nan=True):
                raise InputError(f"{name} only shows what the norms divide by; edit the activations instead.")
        return self.hook_dict[names.LOGITS](logits)

    def _check_words(self, tokens: Tensor) -> None:
        outside = (tokens < 0) | (tokens >= self.task.order)
        if tokens.dim() != 2 or not 1 <= tokens.shape[1] <= self.longest_input or outside.any():
            raise InputError(
                f"This model takes words [row, 1 to {self.longest_input}] of the elements 0 to {self.task.order - 1}, "
                f"and adds any other token itself; these tokens are {list(tokens.shape)}."
            )

    def _show(self, name: str, tokens: Tensor, values: Tensor) -> Tensor:
        """Pass values through their hook point. A module that takes long words in chunks shows too few positions."""
        is_own = isinstance(self.wiring.sites[name].layout, int)
        if isinstance(self.task, Running) and not is_own and values.shape[:2] != tokens.shape:
            raise InputError(
                f"The module computes {name} in another way on words of {tokens.shape[1]}; use shorter ones."
            )
        return self.hook_dict[name](values)

    def _has_listeners(self, name: str) -> bool:
        point = self.hook_dict[name]
        return bool(point._forward_hooks or point._forward_pre_hooks or point._backward_hooks)

    def readout(self, layer: int) -> Readout | None:
        """A layer's outgoing weights, measured on the live module and checked by an intervention.

        It is None where the check fails, and `missing_readout` then says why.
        """
        layer = self.resolve_layer(layer)
        wired = self.wiring.layers[layer]
        if POST not in wired.sites:
            return None
        # A readout describes the weights, and not the hooks that the module has gained, or autocast.
        device = self.interface.weight.device
        with self.without_hooks(), evaluating(self.module), torch.autocast(device.type, enabled=False):
            return measure_readout(self.interface, wired, scale(layer) if scale(layer) in self._scaled else None)

    def shortcut(self, present: Fingerprint) -> Shortcut | None:
        """The paper's MLP's, where the module is one."""

        def measure() -> Rules | None:
            with self.without_hooks(), torch.autocast(self.interface.weight.device.type, enabled=False):
                return measure_rules(self.interface, self.wiring.layers, readout, present.rounding)

        readout = partial(self.readout_at, present)
        rules = self.findings(present)("rules", measure)
        if rules is None:
            return None
        readouts = tuple(filter(None, map(readout, range(self.n_layers))))
        return Shortcut(rules=rules, readouts=readouts, any_input=self.task.tokens[:1], one_position=True)

    @contextmanager
    def without_hooks(self) -> Iterator[None]:
        """Run the bare model. The hooks that the module had when it was attached are part of it, and stay."""
        with exclusive(self), lifted((part for _, part in self.places()), keep=self._lasting_hooks):
            yield

    def missing_readout(self, layer: int) -> str:
        """Why a layer has no linear map to the logits, and what to pass for one."""
        wired = self.wiring.layers[self.resolve_layer(layer)]
        if POST not in wired.sites:
            return (
                f"the activations of {wired.name!r} were not found, since no function of each neuron alone leads "
                "from it to a product with weights; in layers=, name the submodule just before the activation function"
            )
        if wired.targets:
            return f"later neurons lie between {wired.name!r} and the logits; pass layers={self.wiring.candidates}"
        cause = "an edit of them did not change the logits as any fixed weights predict"
        if wired.bends:
            cause = f"they pass through {' and '.join(wired.bends)}"
        if "tanh" in wired.bends:
            cause += ", as in a soft cap"
        return (
            f"the logits are not linear in the activations of {wired.name!r} ({cause}), so clusters have no "
            "contributions that add up; ablation and substitution still work"
        )
