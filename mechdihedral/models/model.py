"""The type of the models that this package builds."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core import names
from mechdihedral.core.fingerprint import Fingerprint, agree, parts_digest
from mechdihedral.core.readout import Readout
from mechdihedral.core.runs import Run
from mechdihedral.core.shortcut import Rules, Shortcut
from mechdihedral.core.task_model import TaskModel
from mechdihedral.models.architecture import Architecture
from mechdihedral.tasks import Running
from mechdihedral.tasks.scoring import CHUNK_ROWS


class Model(TaskModel):
    """What `train`, `load` and `build` return: a hooked model that knows its architecture, and so can be saved.

    Attributes:
        architecture: With `stored()`, all that is needed to build the model again.
        built_parts: Its `parts_digest`, as `build` left it.
    """

    architecture: Architecture
    built_parts: str | None = None

    def has_its_own_parts(self) -> bool:
        """Whether no module or function has been replaced, added or removed since the model was built."""
        return parts_digest(self) == self.built_parts

    def doubtful_inputs(self) -> Sequence[Int[Tensor, "_ factor"]]:
        """Batches on which to check that the model does as its design says. A new part may act on any one input."""
        if self.has_its_own_parts() and not self.active_hooks():
            return [self.trial_tokens()]
        return self.task.some_inputs(CHUNK_ROWS if isinstance(self.task, Running) else self.task.size).split(CHUNK_ROWS)

    def designed_readout(self, layer: int) -> Readout:
        """A layer's outgoing weights, if the model is as its design says."""
        raise NotImplementedError

    def readout(self, layer: int) -> Readout | None:
        """A layer's outgoing weights. Those to the logits are confirmed by an edit, and are None if that fails."""
        readout = self.designed_readout(layer)
        if not readout.to_logits:
            return readout
        with self.without_hooks(), torch.no_grad():
            holds = all(readout.holds(self, layer, tokens) for tokens in self.doubtful_inputs())
        return readout if holds else None

    def designed_rules(self) -> Rules | None:
        """How a `Shortcut` gets the values, if the model is as its design says. Most designs have none."""
        return None

    def shortcut(self, present: Fingerprint) -> Shortcut | None:
        """For a model of a table as it was built and in float32, where the rules give the fingerprint's logits."""
        weights = list(self.parameters())
        in_float32 = all(weight.dtype == torch.float32 for weight in weights)
        if isinstance(self.task, Running) or not in_float32 or present.parts != self.built_parts:
            return None
        with torch.no_grad(), torch.autocast(weights[0].device.type, enabled=False):
            rules = self.designed_rules()
            if rules is None:
                return None
            tokens = self.trial_tokens()
            shortcut = Shortcut(
                rules=rules,
                readouts=tuple(map(self.designed_readout, range(self.n_layers))),
                any_input=tokens[:1],
                one_position=not self.architecture.attends,
            )
            logits = shortcut.forward(names.LOGITS)(tokens)
        return shortcut if agree(present.logits, logits, present.rounding) else None

    def missing_readout(self, layer: int) -> str:
        """Why `readout` is None."""
        return (
            "the model has been changed, and its logits no longer follow from the activations by its weights; "
            "ablation and substitution still work"
        )

    def state_dict(self, *arguments: Any, **options: Any) -> dict[str, Any]:  # type: ignore[override]  # noqa: ANN401
        """The weights as torch gives them. The architecture goes in torch's metadata, where `load` finds it."""
        state = super().state_dict(*arguments, **options)
        if arguments or options.get("destination") is not None:  # a part of another module's
            return state
        if not self.has_its_own_parts():  # the architecture would describe another function
            return state
        metadata = getattr(state, "_metadata", OrderedDict())
        own = metadata.setdefault("", {})
        own["mechdihedral"] = {"architecture": asdict(self.architecture), "length": self.task.length}
        described: Any = OrderedDict(state)
        described._metadata = metadata
        return described

    if TYPE_CHECKING:  # a transformer has these from TransformerLens, and any other model from `Stack`
        blocks: Any  # blocks[layer].mlp, and a transformer's blocks[layer].attn

        @property
        def W_E(self) -> Float[Tensor, "*factor token model"]:
            """The embedding. An MLP has one for each factor."""

        @property
        def W_in(self) -> Float[Tensor, "layer input neuron"]:
            """The weights into each layer's neurons."""

        @property
        def b_in(self) -> Float[Tensor, "layer neuron"]:
            """The biases of each layer's neurons."""

        @property
        def W_U(self) -> Float[Tensor, "feature answer"]:
            """The weights into the logits."""

        @property
        def b_U(self) -> Float[Tensor, " answer"]:
            """The biases of the logits."""


if TYPE_CHECKING:

    class TrainedModel(Model):
        """A `Model` as `train` returns it, whose `run` a type checker knows to be there."""

        run: Run

else:
    TrainedModel = Model
