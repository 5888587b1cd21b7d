"""The layouts of MLPs. Each is rewritten with one embedding for each factor, concatenated."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.importing.files.layouts.layout import RELU, Layout
from mechdihedral.models import Weights

MOST_LAYERS = 19  # two embeddings, the deepest MLP that there is here, and a readout


@dataclass(frozen=True, eq=False)
class Linear:
    """A layer as `torch.nn.Linear` keeps it."""

    weight: Float[Tensor, "output input"]
    bias: Float[Tensor, " output"] | None = None


def _take(state: Weights, module: str) -> Linear:
    return Linear(state.pop(f"{module}.weight"), state.pop(f"{module}.bias", None))


def _chain(embeddings: Sequence[Float[Tensor, "token model"]], hidden: Sequence[Linear], readout: Linear) -> Weights:
    """An MLP's weights. A first layer as wide as one embedding reads their sum, which is the same weights twice."""
    weights = {"embed.W_E": torch.stack(list(embeddings)), "unembed.W_U": readout.weight.T}
    if readout.bias is not None:
        weights["unembed.b_U"] = readout.bias
    for depth, layer in enumerate(hidden):
        reads_sum = depth == 0 and layer.weight.shape[1] == embeddings[0].shape[1]
        weights[f"blocks.{depth}.mlp.W_in"] = layer.weight.T.repeat(2, 1) if reads_sum else layer.weight.T
        if layer.bias is not None:
            weights[f"blocks.{depth}.mlp.b_in"] = layer.bias
    return weights


def own(state: Weights) -> Iterator[Layout]:
    """The state dict of this project's MLP or RNN."""
    kind, axes = ("RNN", 2) if "blocks.0.mlp.W_rec" in state else ("MLP", 3)
    if {"blocks.0.mlp.W_in", "unembed.W_U"} <= state.keys() and state["embed.W_E"].ndim == axes:
        yield Layout(name=f"this project's {kind}", weights=state)


def paper(state: Weights) -> Iterator[Layout]:
    """The MLP of the paper's authors."""
    embeddings = [state.pop("embed_a"), state.pop("embed_b")]
    depth = sum(bool(re.fullmatch(r"W_\d+", name)) for name in state)
    hidden = [Linear(state.pop(f"W_{layer}").T, state.pop(f"b_{layer}", None)) for layer in range(depth)]
    readout = Linear(state.pop("W_out").T, state.pop("b_out", None))
    if not state and hidden[0].weight.shape[1] == 2 * embeddings[0].shape[1]:
        yield Layout(name="the paper's MLP", weights=_chain(embeddings, hidden, readout), usual=RELU)


def flax(state: Weights) -> Iterator[Layout]:
    """The MLPs of the paper's authors, as their Flax code saves them: two embeddings, one or none, joined or added."""
    depth = sum(bool(re.fullmatch(r"dense_\d+\.kernel", name)) for name in state)
    modules = [*(f"dense_{layer + 1}" for layer in range(depth)), "output_dense"]
    *hidden, readout = (Linear(state.pop(f"{module}.kernel").T, state.pop(f"{module}.bias")) for module in modules)
    if "embedding_a.embedding" in state:
        first, second = state.pop("embedding_a.embedding"), state.pop("embedding_b.embedding")
    else:
        first = second = state.pop("shared_embed.embedding", torch.eye(len(readout.weight)))
    if "V_proj.kernel" in state:  # their stand-in for constant attention, which is linear and so folds in
        first, second = first + state.pop("pos_bias")[:, None]
        attention = state.pop("V_proj.kernel") @ state.pop("O_proj.kernel")
        first, second = first @ attention, second + second @ attention
    if not state:
        yield Layout(name="the paper's MLP", weights=_chain([first, second], hidden, readout), usual=RELU)


def chughtai(state: Weights) -> Iterator[Layout]:
    """The MLP of Chughtai, Chan and Nanda."""
    if set(state) == {"W_x", "W_y", "W", "W_U"} and len(state["W"]) == 2 * state["W_x"].shape[1]:
        weights = _chain([state["W_x"], state["W_y"]], [Linear(state["W"].T)], Linear(state["W_U"].T))
        yield Layout(name="Chughtai et al.'s MLP", weights=weights, usual=RELU)


def zhong(state: Weights) -> Iterator[Layout]:
    """The five MLPs of Zhong et al. Their shapes tell them apart, except for types B and C."""
    if "embed.weight" in state:
        shared = state.pop("embed.weight")
        embeddings = [shared, shared]
    else:
        embeddings = [state.pop("embed1.weight"), state.pop("embed2.weight")]
    first = _take(state, "l1")
    later = [_take(state, "l2")] if "l2.weight" in state else []
    readout = Linear(state.pop("unembed.weight"))
    if state:
        return
    types = {"B": first}
    if later and first.weight.shape[1] == embeddings[0].shape[1] and first.bias is not None:
        types["C"] = Linear(first.weight, 2 * first.bias)  # l1(a) + l1(b), where B has l1(a + b)
    for model_type, layer in types.items():
        weights = _chain(embeddings, [layer, *later], readout)
        yield Layout(name="Zhong et al.'s MLP", weights=weights, usual=RELU, variant=("model_type", model_type))


def zhong_linearformer(state: Weights) -> Iterator[Layout]:
    """Zhong et al.'s transformer without its attention: one embedding, concatenated, and dense layers."""
    embedding = state.pop("embed.W_E").T
    readout = Linear(state.pop("unembed.W_U").T)
    depth = len(state) // 2
    hidden = [Linear(state.pop(f"blocks.{layer}.W_in"), state.pop(f"blocks.{layer}.b_in")) for layer in range(depth)]
    inputs = 2 * embedding.shape[1]
    padding = hidden[0].weight.shape[1] - inputs  # an odd width takes one zero
    if not state and padding in (0, 1):
        hidden[0] = Linear(hidden[0].weight[:, :inputs], hidden[0].bias)
        yield Layout(name="Zhong et al.'s linearformer", weights=_chain([embedding] * 2, hidden, readout))


def one_hot(state: Weights) -> Iterator[Layout]:
    """Y-Agent's modular-addition-feature-learning: the sum of two one-hot vectors, and one layer without biases."""
    hidden = Linear(state.pop("mlp.W_in"))
    readout = Linear(state.pop("mlp.W_out"))
    state.pop("mlp.basis", None)  # a Fourier basis that the model does not use
    embeddings = {"one_hot": torch.eye(hidden.weight.shape[1])}
    if "embed.W_E" in state:  # one version of their code keeps it even where it is not used
        learned = state.pop("embed.W_E").T
        embeddings = {"one_hot": torch.eye(len(learned)), "learned": learned}
    for embed_type, embedding in embeddings.items():
        if not state and embedding.shape[1] == hidden.weight.shape[1]:
            weights = _chain([embedding, embedding], [hidden], readout)
            yield Layout(name="Y-Agent's MLP", weights=weights, variant=("embed_type", embed_type))


def plain(state: Weights) -> list[Layout]:
    """Under any names: concatenated embeddings or one-hot inputs, and then `nn.Linear` layers of one width.

    Some formats sort the names, and a module may list its layers in any order. So there is one layout for each
    choice of the embeddings, the first layer and the readout that the shapes allow.
    """
    modules = [name.removesuffix(".weight") for name in state if name.endswith(".weight")]
    are_sorted = list(state) == sorted(state)
    if are_sorted:
        modules.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(9), name))  # 2 before 10
    layers = [_take(state, module) for module in modules if state[f"{module}.weight"].ndim == 2]
    if state or len(layers) > MOST_LAYERS:
        return []
    found = []
    for embedding_count in (2, 1, 0):
        for *embeddings, first, readout in permutations(layers, embedding_count + 2):
            hidden = [first, *(layer for layer in layers if layer not in (*embeddings, first, readout))]
            inputs = _inputs_of(embeddings, hidden, readout)
            if inputs is not None:
                reordered = are_sorted or [*embeddings, *hidden, readout] != layers
                weights = _chain(inputs, hidden, readout)
                found.append(Layout(name="a plain MLP", weights=weights, by_shape=True, reordered=reordered))
    return sorted(found, key=lambda layout: layout.reordered)


def _inputs_of(embeddings: list[Linear], hidden: list[Linear], readout: Linear) -> list[Tensor] | None:
    """Each factor's embedding, if the layers fit together in these roles."""
    classes = len(readout.weight)
    width, inputs = hidden[0].weight.shape
    if readout.weight.shape[1] != width or any(layer.weight.shape != (width, width) for layer in hidden[1:]):
        return None
    if not embeddings:
        return [torch.eye(classes)] * 2 if inputs in (classes, 2 * classes) else None
    # A first layer as wide as one embedding might read their sum, their mean or their product.
    if all(layer.bias is None and layer.weight.shape == (classes, inputs / 2) for layer in embeddings):
        return [embeddings[0].weight, embeddings[-1].weight]
    return None
