"""The layouts of transformers that are, or descend from, TransformerLens's."""

import re
from collections.abc import Iterator

import torch
from einops import rearrange

from mechdihedral.importing.files.layouts.layout import RELU, Layout
from mechdihedral.models import Weights

BUFFERS = re.compile(r".*\.attn\.(mask|IGNORE)")  # the settings decide the mask
CHUGHTAI_EXTRAS = ("x_embed", "y_embed")  # copies that their metrics read, and the model does not
OTHER_MIXES: dict[str, tuple[object, ...]] = {"attention_mix": (0.0, 0.5)}
OTHER_ACTIVATIONS: dict[str, tuple[object, ...]] = {"activation": ("gelu", "silu")}
PAPERS = "the paper's transformer"
PAPERS_SETTINGS = RELU | {"attention_mix": 1.0, "equals_token": False}
BRIDGE_NAMES = {
    r"embed\.weight": "embed.W_E",
    r"pos_embed\.weight": "pos_embed.W_pos",
    r"unembed\.weight": "unembed.W_U",
    r"unembed\.bias": "unembed.b_U",
    r"(.*ln(?:\d|_final))\.weight": r"\1.w",
    r"(.*ln(?:\d|_final))\.bias": r"\1.b",
    r"(.*\.mlp)\.(in|out)\.weight": r"\1.W_\2",
    r"(.*\.mlp)\.(in|out)\.bias": r"\1.b_\2",
    r"(deeper\..*)": r"blocks.0.mlp.\1",
}


def _without_buffers(state: Weights) -> Weights:
    return {name: tensor for name, tensor in state.items() if not BUFFERS.fullmatch(name)}


def _library_rivals(weights: Weights) -> dict[str, tuple[object, ...]]:
    """What TransformerLens can be set to do without leaving a trace in the weights."""
    rivals: dict[str, tuple[object, ...]] = {}
    if "ln_final.w" not in weights:
        rivals["normalization"] = ("LNPre", "RMSPre")
    if "blocks.1.attn.W_Q" in weights:  # in a single block, the last position sees every token either way
        rivals["bidirectional"] = (True,)
    return rivals


def hooked(state: Weights) -> Iterator[Layout]:
    """A HookedTransformer's state dict, and the two code bases that can be told by their marks on one."""
    if state["blocks.0.attn.W_O"].ndim != 3 or "pos_embed.W_pos" not in state:
        return
    weights = _without_buffers(state)
    if all(name in weights for name in CHUGHTAI_EXTRAS):
        used = {name: tensor for name, tensor in weights.items() if name not in CHUGHTAI_EXTRAS}
        usual = RELU | {"equals_token": True}
        yield Layout(name="Chughtai et al.'s transformer", weights=used, usual=usual, rivals=OTHER_ACTIVATIONS)
    elif len(weights) == len(state) and _is_the_papers(weights):
        rivals = OTHER_ACTIVATIONS | OTHER_MIXES  # its names are TransformerLens's, and so may its code be
        yield Layout(name=PAPERS, weights=weights, usual=PAPERS_SETTINGS, rivals=rivals)
    else:
        yield Layout(name="a HookedTransformer", weights=weights, rivals=_library_rivals(weights))


def _is_the_papers(weights: Weights) -> bool:
    """The authors' model has one block, two positions and no norm. Its MLP has biases, and nothing else has."""
    others = [tensor for name, tensor in weights.items() if re.fullmatch(r".*\.b_[QKVOU]", name)]
    mlp_bias = weights.get("blocks.0.mlp.b_in")
    has_their_biases = mlp_bias is not None and bool(mlp_bias.any()) and not any(bias.any() for bias in others)
    has_more = "ln_final.w" in weights or "blocks.1.attn.W_Q" in weights
    return has_their_biases and not has_more and len(weights["pos_embed.W_pos"]) == 2


def _transposed(weights: Weights) -> Weights:
    """From the blocks of Nanda et al.'s code, whose matrices are [out, in], with W_O's heads side by side."""
    heads = len(weights["blocks.0.attn.W_Q"])
    ours = dict(weights)
    for name, tensor in weights.items():
        if name.endswith("W_O"):
            ours[name] = rearrange(tensor, "model (head feature) -> head feature model", head=heads)
        elif name.endswith(("W_Q", "W_K", "W_V", "W_in", "W_out")):
            ours[name] = tensor.mT
    return ours


def flax(state: Weights) -> Iterator[Layout]:
    """The transformer of the paper's authors, as their Flax code saves it: with one embedding, or one a factor."""
    embedding = state.pop("embed.Embed_0.embedding", None)
    if embedding is None:
        embedding = torch.stack([state.pop(f"embed_{factor}.Embed_0.embedding") for factor in "ab"])
    weights = {"embed.W_E": embedding, "unembed.W_U": state.pop("W_U")}
    for name, tensor in state.items():
        ours = name.replace("blocks_", "blocks.")
        numbered = re.fullmatch(r"(.*\.mlp)\.([Wb])_(\d+)", ours)
        if numbered:
            mlp, role, layer = numbered.groups()
            ours = f"{mlp}.{role}_in" if layer == "0" else f"{mlp}.deeper.{int(layer) - 1}.{role}_in"
        weights[ours] = tensor
    yield Layout(name=PAPERS, weights=_transposed(weights), usual=PAPERS_SETTINGS, rivals=OTHER_MIXES)


def grokking(state: Weights) -> Iterator[Layout]:
    """Nanda et al.'s original code, and Zhong et al.'s copy of it."""
    if state["blocks.0.attn.W_O"].ndim != 2:
        return
    weights = _transposed(_without_buffers(state)) | {"embed.W_E": state["embed.W_E"].T}
    names = list(state)
    has_equals = len(state["pos_embed.W_pos"]) > 2  # Nanda et al. always have it
    if not has_equals or names.index("unembed.W_U") < names.index("blocks.0.attn.W_O"):
        # Their runs draw the mix at random, and have several activations.
        yield Layout(name="Zhong et al.'s transformer", weights=weights, needed=("attention_mix",))
    else:
        may_be_zhongs = names == sorted(names)  # a format that sorts the names hides the order of the modules
        rivals = OTHER_ACTIVATIONS | OTHER_MIXES if may_be_zhongs else OTHER_ACTIVATIONS
        yield Layout(name="Nanda et al.'s grokking transformer", weights=weights, usual=RELU, rivals=rivals)


def bridge(state: Weights) -> Iterator[Layout]:
    """A TransformerBridge's state dict. It does not show the number of heads, so here they count as one."""
    if "blocks.0.attn.q.weight" not in state or "pos_embed.weight" not in state:
        return
    weights = {}
    for name, tensor in state.items():
        attention = re.fullmatch(r"(.*\.attn)\.([qkvo])\.(weight|bias)", name)
        if attention is None:
            is_linear = re.fullmatch(r"(unembed|.*\.mlp\.(in|out))\.weight", name)
            weights[_bridge_name(name)] = tensor.T if is_linear else tensor
            continue
        module, part, role = attention.groups()
        if role == "weight":
            weights[f"{module}.W_{part.upper()}"] = tensor.T[None]
        else:
            weights[f"{module}.b_{part.upper()}"] = tensor if part == "o" else tensor[None]
    yield Layout(
        name="a TransformerBridge",
        weights=weights,
        rivals=_library_rivals(weights),
        needed=("heads",),
        unscaled=None,  # its model divides by √d_head all the same
    )


def _bridge_name(name: str) -> str:
    for pattern, ours in BRIDGE_NAMES.items():
        match = re.fullmatch(pattern, name)
        if match:
            return match.expand(ours)
    return name
