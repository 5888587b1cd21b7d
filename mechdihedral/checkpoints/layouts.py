"""Other researchers' state dicts, rewritten in this project's layout. Sizes come from the shapes."""

import re
from dataclasses import replace

import torch

from mechdihedral.errors import InputError
from mechdihedral.models import Architecture, Weights, layout
from mechdihedral.tasks import Task

UNUSED = re.compile(r".*\.(mask|IGNORE)|[xy]_embed")


def _two_embeddings(state: Weights) -> Weights:
    """The paper's authors' MLP."""
    names = {"W_out": "unembed.W_U", "b_out": "unembed.b_U"}
    weights = {"embed.W_E": torch.stack([state.pop("embed_a"), state.pop("embed_b")])}
    return weights | {names.get(k, re.sub(r"^([Wb])_(\d+)$", r"blocks.\2.mlp.\1_in", k)): v for k, v in state.items()}


def _chughtai_mlp(state: Weights) -> Weights:
    embeddings = torch.stack([state.pop("W_x"), state.pop("W_y")])
    return {"embed.W_E": embeddings, "blocks.0.mlp.W_in": state.pop("W"), "unembed.W_U": state.pop("W_U"), **state}


def _grokking(state: Weights) -> Weights:
    """Nanda's original code keeps its matrices as [output, input], and the heads of W_O side by side."""
    flipped = ("W_E", "W_Q", "W_K", "W_V", "W_O", "W_in", "W_out")
    weights = {name: tensor.mT if name.endswith(flipped) else tensor for name, tensor in state.items()}
    heads = len(state["blocks.0.attn.W_Q"])
    return {name: w.unflatten(0, (heads, -1)) if name.endswith("W_O") else w for name, w in weights.items()}


def _rename(state: Weights) -> tuple[str, Weights]:
    if "embed_a" in state:
        return "the paper's MLP", _two_embeddings(state)
    if "W_x" in state:
        return "Chughtai et al.'s MLP", _chughtai_mlp(state)
    if state["blocks.0.attn.W_O"].dim() == 2:
        return "Nanda's grokking transformer", _grokking(state)
    return "HookedTransformer", state


def _architecture(weights: Weights) -> Architecture:
    layers = sum(name.endswith("mlp.W_in") for name in weights)
    sizes = {
        "layers": layers,
        "width": weights["blocks.0.mlp.W_in"].shape[1],
        "d_model": weights["embed.W_E"].shape[-1],
    }
    if "pos_embed.W_pos" not in weights:
        return Architecture("mlp", **sizes)  # type: ignore[arg-type]
    heads, _, d_head = weights["blocks.0.attn.W_Q"].shape
    norm = "LN" if "ln_final.b" in weights else "RMS" if "ln_final.w" in weights else None
    return Architecture("transformer", heads=heads, d_head=d_head, normalization=norm, **sizes)  # type: ignore[arg-type]


def readings(state: Weights, task: Task) -> tuple[str, list[tuple[Architecture, Weights]]]:
    """The layout's name, and each way to read it: with a trailing "=" token, where there is room, and without."""
    try:
        name, weights = _rename({key: tensor.float() for key, tensor in state.items() if not UNUSED.fullmatch(key)})
        architecture = _architecture(weights)
        tokens, classes = weights["embed.W_E"].shape[-2], weights["unembed.W_U"].shape[1]
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The layout of its tensors ({', '.join(list(state)[:4])}, …) is not one that load knows. "
            "Build the module yourself and use hooks.attach."
        ) from error
    spare = (0, 1) if architecture.kind == "transformer" else (0,)
    if tokens - task.order not in spare or classes - task.order not in spare:
        raise InputError(f"It has {tokens} tokens and {classes} classes, but {task.name} has {task.order} elements.")
    room = tokens > task.order and len(weights["pos_embed.W_pos"]) > task.length
    options = [replace(architecture, equals_token=option) for option in ((True, False) if room else (False,))]
    return name, [(option, _complete(weights, task, option)) for option in options]


def _complete(weights: Weights, task: Task, architecture: Architecture) -> Weights:
    """Missing biases are zero. The "=" class, and tokens and positions that are never used, are cut off."""
    shapes = {name: shape for name, (shape, _) in layout(task, architecture).items()}
    complete = {name: torch.zeros(shape) for name, shape in shapes.items() if ".b_" in name} | weights
    for name in ("embed.W_E", "pos_embed.W_pos", "unembed.W_U", "unembed.b_U"):
        if name in complete:
            complete[name] = complete[name][tuple(slice(size) for size in shapes[name])]
    return complete
