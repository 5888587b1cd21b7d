"""What the probes and interventions need of a model."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor
from transformer_lens import ActivationCache, HookedRootModule

from mechdihedral.errors import InputError
from mechdihedral.hooks import names
from mechdihedral.runs import Run
from mechdihedral.tasks import Task


@dataclass(frozen=True, eq=False)
class Readout:
    """The linear map by which a layer's activations, at the last position, leave it.

    `to_logits` says that the targets are the classes and that no later neuron lies between, so the layer's
    part of the logits is activations @ weights, divided by the hook `scale` where a LayerNorm intervenes.
    """

    weights: Float[Tensor, "neuron target"]
    to_logits: bool
    scale: str | None = None


def through_norm(
    weights: Float[Tensor, "feature target"], gain: Any, *, centred: bool
) -> Float[Tensor, "feature target"]:
    """Fold a LayerNorm's centring and gain, if it has one, into the weights that read it."""
    weights = weights if gain is None else gain.detach()[:, None] * weights
    return weights - weights.mean(dim=0) if centred else weights


def transformer_readout(model: Any, block: int, classes: int) -> Readout:
    """Of a block of a HookedTransformer or a TransformerBridge."""
    written, norm = model.blocks[block].mlp.W_out.detach(), model.cfg.normalization_type
    if block < model.cfg.n_layers - 1:
        return Readout(written, to_logits=False)
    unembed = model.unembed.W_U.detach()[:, :classes]
    if norm:
        gain = None if norm.endswith("Pre") else getattr(model.ln_final, "w", None)
        unembed = through_norm(unembed, gain, centred=norm.startswith("LN") and not model.cfg.final_rms)
    return Readout(written @ unembed, to_logits=True, scale=names.SCALE if norm else None)


class TaskModel:
    """Mixed into a hooked module that maps `task.tokens` to logits [row, position, class].

    The module has the hooks of `names`, for layers 0 to `n_layers` - 1.
    """

    task: Task
    n_layers: int
    run: Run | None = None
    notes: tuple[str, ...] = ()  # shown with every result: how a foreign file was read, say
    tokens_hook = names.TOKENS
    earlier_positions_matter = False  # neurons at positions before the last can reach the answer
    hooks_run_once = True  # in a forward pass, which can then stop after the last hook that is needed

    def readout(self, layer: int) -> Readout | None:
        """None where the outgoing weights are unknown."""
        raise NotImplementedError

    def stored(self: Any) -> dict[str, Float[Tensor, "..."]]:
        """The live weights, under the names that files use."""
        return dict(self.named_parameters())

    def resolve_layer(self, layer: int) -> int:
        """Check a layer index; negative ones count from the end."""
        if not -self.n_layers <= layer < self.n_layers:
            raise InputError(f"There is no layer {layer}: this model's layers are 0 to {self.n_layers - 1}.")
        return layer % self.n_layers


class HookedTaskModel(TaskModel, HookedRootModule):
    """The base of the models that are not TransformerLens's own."""

    def run_with_cache(self, *args: Any, return_cache_object: bool = True, **kwargs: Any) -> tuple[Any, Any]:
        logits, cache = super().run_with_cache(*args, **kwargs)
        has_batch_dim = not kwargs.get("remove_batch_dim", False)
        return logits, ActivationCache(cache, self, has_batch_dim) if return_cache_object else cache


def rename_hook(model: Any, point: Any, name: str) -> None:
    """List a hook point under a shared name, whatever its place among the modules. Call after `setup`."""
    model.hook_dict.pop(point.name, None)
    point.name = name
    model.hook_dict[name] = model.mod_dict[name] = point
