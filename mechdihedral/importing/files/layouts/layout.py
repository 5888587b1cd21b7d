"""What the names and shapes in a state dict tell, and what they leave open."""

from dataclasses import dataclass, field

from mechdihedral.errors import InputError
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.models import Weights

RELU = {"activation": "relu"}


class UnknownLayout(InputError):
    """A state dict whose tensors do not say how they are used."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """A state dict, understood.

    Attributes:
        name: Such as "Zhong et al.'s transformer".
        weights: Under this project's names, in the model's own element order. Biases may be missing, and there
            may be a spare token, class or position.
        usual: The settings that the code base runs with, unless a config says otherwise.
        rivals: For some settings, the other values that the code base offers.
        needed: The settings that have no usual value, besides the activation.
        unscaled: What the attention scores are divided by where a config turns `use_attn_scale` off.
        variant: The key and value by which a config names it, where the code base has several with these tensors.
        by_shape: Whether the layout rests on the shapes alone, and not on a known code base.
        reordered: Whether the layers' order is one that the file does not itself give.
    """

    name: str
    weights: Weights
    usual: dict[str, Data] = field(default_factory=dict)
    rivals: dict[str, tuple[Data, ...]] = field(default_factory=dict)
    needed: tuple[str, ...] = ()
    unscaled: float | None = 1.0
    variant: tuple[str, str] = ("", "")
    by_shape: bool = False
    reordered: bool = False

    @property
    def attends(self) -> bool:
        """Whether the model has attention."""
        return "blocks.0.attn.W_Q" in self.weights

    @property
    def kind(self) -> str:
        """Of `Architecture`."""
        if self.attends:
            return "transformer"
        return "rnn" if "blocks.0.mlp.W_rec" in self.weights else "mlp"

    @property
    def tokens(self) -> int:
        """The size of the vocabulary."""
        return self.weights["embed.W_E"].shape[-2]

    @property
    def classes(self) -> int:
        """The number of logits."""
        return self.weights["unembed.W_U"].shape[1]

    @property
    def positions(self) -> int:
        """The most tokens that a transformer takes."""
        return len(self.weights["pos_embed.W_pos"])

    @property
    def shown(self) -> dict[str, Data]:
        """The fields of `Architecture` that the names and shapes decide."""
        weights = self.weights
        blocks = {name.split(".")[1] for name in weights if name.startswith("blocks.")}
        shown: dict[str, Data] = {"kind": self.kind, "layers": len(blocks), "d_model": weights["embed.W_E"].shape[-1]}
        if "blocks.0.mlp.W_in" in weights:
            shown["width"] = weights["blocks.0.mlp.W_in"].shape[-1]
        else:
            shown["attention_only"] = True
        if not self.attends:
            return shown
        shown["mlp_layers"] = sum(name.startswith("blocks.0.") and name.endswith(".W_in") for name in weights) or 1
        shown["separate_embeddings"] = weights["embed.W_E"].ndim == 3
        if "heads" not in self.needed:
            shown["heads"] = len(weights["blocks.0.attn.W_Q"])
        if "ln_final.w" in weights:
            shown["normalization"] = "LN" if "ln_final.b" in weights else "RMS"
        return shown
