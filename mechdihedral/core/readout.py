"""How a layer's activations reach the logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core import names
from mechdihedral.core.fingerprint import agree, rounding_of

if TYPE_CHECKING:
    from mechdihedral.core.task_model import TaskModel

LARGE_CHANGE = 1000.0  # in the logits: far past any soft cap, and well within float16

Activations = Float[Tensor, "row position neuron"]
Targets = Float[Tensor, "row target"]


@dataclass(frozen=True, eq=False)
class Readout:
    """The linear map by which a layer's activations, at the last position, leave it.

    Attributes:
        weights: A row for each neuron.
        to_logits: Whether the targets are the classes, with no later neuron between. The layer's part of the logits
            is then activations @ weights.
        scale: The hook whose value divides that part, where a LayerNorm intervenes.
    """

    weights: Float[Tensor, "neuron target"]
    to_logits: bool
    scale: str | None = None

    def holds(self, model: "TaskModel", layer: int, tokens: Int[Tensor, "row factor"]) -> bool:
        """`predicts`, on a model whose hooks can hold any norm's scale still."""
        post = names.post(layer)
        hooks = [post] if self.scale is None else [post, self.scale]
        held: dict[str, Tensor] = {}

        def hold(name: str) -> Callable[..., Tensor]:
            return lambda value, hook: held.setdefault(name, value)

        def respond(activations: Activations) -> Targets:
            held[post] = activations
            return model.answer(tokens)[:, -1]

        with model.hooks([(name, hold(name)) for name in hooks if name in model.hook_dict]):
            logits = model.answer(tokens)[:, -1]
            if len(held) < len(hooks):
                return False
            scale = 1 if self.scale is None else held[self.scale][:, -1]
            return self.predicts(respond, held[post], logits, scale, rounding_of(model.parameters()))

    def predicts(
        self,
        respond: Callable[[Activations], Targets],
        activations: Activations,
        targets: Targets,
        scale: Float[Tensor, "row _"] | int,
        rounding: float,
    ) -> bool:
        """Whether two edits of the activations, at the last position, move the targets as these weights say.

        The neurons are dimmed, and then moved far, which shows up a function that is nearly linear for small values.

        Args:
            respond: Runs the model with other activations, and with its norms' divisors held still.
            activations: Those of an unedited pass.
            targets: The same pass's.
            scale: What the norms divide that pass's activations by.
            rounding: The error that is allowed, as a fraction of the largest target.
        """

        def predict(change: Float[Tensor, "row neuron"]) -> Targets:
            with torch.autocast(change.device.type, enabled=False):
                return (change.float() / scale).float() @ self.weights.float()

        last = activations[:, -1]
        dimming = -last * torch.linspace(0, 1, last.shape[1]).to(last)
        noise = torch.randn(last.shape, generator=torch.Generator().manual_seed(0)).to(last)
        reach = float(predict(noise).abs().max())
        far = noise * min(LARGE_CHANGE / reach, torch.finfo(last.dtype).max ** 0.5) if reach else noise
        for change in (dimming, far):
            moved = activations.clone()
            moved[:, -1] += change
            if not agree(targets + predict(change), respond(moved), rounding):
                return False
        return True
