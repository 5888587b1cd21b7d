"""The paper's recipe in ordinary training loops. Each `_loop` function returns a callable that runs some epochs."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mechdihedral import models, tasks
from mechdihedral.training.recipes import paper

if TYPE_CHECKING:
    import jax

Epochs = Callable[[int], object]
Array = TypeVar("Array", Tensor, "jax.Array")
JaxWeights = dict[str, "jax.Array"]
AdamState = tuple[JaxWeights, JaxWeights, JaxWeights, "jax.Array"]  # the weights, the two moments, the steps taken

RATES = {"mlp": paper.MLP, "transformer": paper.TRANSFORMER}
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8
MASKED = -1e9  # a score that the softmax ignores


def epoch_batches(task: tasks.Task, epochs: int, seed: int = 0) -> np.ndarray:
    """The rows of each step, |G| at a time."""
    rows = np.flatnonzero(task.split(seed))
    random = np.random.default_rng(seed)
    whole = len(rows) // task.order * task.order
    shuffled = [random.permutation(rows)[:whole] for _ in range(epochs)]
    return np.reshape(shuffled, (-1, task.order))


def mlp_logits(weights: dict[str, Array], tokens: Array, relu: Callable[[Array], Array]) -> Array:
    """The MLP, in either library."""
    embedded = weights["embed.W_E"][np.arange(2), tokens].reshape(len(tokens), -1)
    hidden = relu(embedded @ weights["blocks.0.mlp.W_in"] + weights["blocks.0.mlp.b_in"])
    return hidden @ weights["unembed.W_U"] + weights["unembed.b_U"]


def torch_loop(task: tasks.Task, kind: str) -> Epochs:
    """Fused Adam on a bare MLP, or on a stock HookedTransformer."""
    if kind == "mlp":
        initial = models.initial_weights(task, models.Architecture(), 0)
        weights = {name: nn.Parameter(weight) for name, weight in initial.items()}
        parameters = list(weights.values())
    else:
        model = models.build(task, kind)
        parameters = list(model.parameters())

    def logits(tokens: Tensor) -> Tensor:
        return mlp_logits(weights, tokens, torch.relu) if kind == "mlp" else model(tokens)[:, -1]

    rate, penalty = RATES[kind]
    optimiser = torch.optim.Adam(parameters, lr=rate, weight_decay=2 * penalty, fused=True)

    def run(epochs: int) -> None:
        torch.set_flush_denormal(True)  # or dying weights would slow the baseline down
        for rows in torch.from_numpy(epoch_batches(task, epochs)):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(logits(task.tokens[rows]), task.labels[rows])
            loss.backward()
            optimiser.step()
        torch.set_flush_denormal(False)

    return run


def jax_transformer_logits(weights: JaxWeights, tokens: "jax.Array") -> "jax.Array":
    """The one-block transformer."""
    import jax
    import jax.numpy as jnp

    block = {name.removeprefix("blocks.0."): weight for name, weight in weights.items()}
    stream = weights["embed.W_E"][tokens] + weights["pos_embed.W_pos"]

    def heads(part: str) -> "jax.Array":
        return jnp.einsum("bpm,hmd->bphd", stream, block[f"attn.W_{part}"]) + block[f"attn.b_{part}"]

    query = heads("Q")
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, heads("K")) / np.sqrt(query.shape[-1])
    pattern = jax.nn.softmax(jnp.where(np.tri(2, dtype=bool), scores, MASKED))
    mixed = jnp.einsum("bhqk,bkhd->bqhd", pattern, heads("V"))
    stream += jnp.einsum("bqhd,hdm->bqm", mixed, block["attn.W_O"]) + block["attn.b_O"]
    hidden = jax.nn.relu(stream @ block["mlp.W_in"] + block["mlp.b_in"])
    stream += hidden @ block["mlp.W_out"] + block["mlp.b_out"]
    return stream[:, -1] @ weights["unembed.W_U"] + weights["unembed.b_U"]


def jax_loop(task: tasks.Task, kind: str, seeds: int = 1) -> Epochs:
    """One jitted scan over the steps, vmapped over the seeds, which is how the paper's authors train."""
    import jax
    import jax.numpy as jnp

    tokens = jnp.asarray(task.tokens.numpy())
    labels = jnp.asarray(task.labels.numpy())
    rate, penalty = RATES[kind]

    def loss(weights: JaxWeights, rows: jax.Array) -> jax.Array:
        if kind == "mlp":
            logits = mlp_logits(weights, tokens[rows], jax.nn.relu)
        else:
            logits = jax_transformer_logits(weights, tokens[rows])
        right = jax.nn.log_softmax(logits)[jnp.arange(len(rows)), labels[rows]]
        squares = sum((weight**2).sum() for weight in weights.values())
        return -right.mean() + penalty * squares

    def step(state: AdamState, rows: jax.Array) -> tuple[AdamState, None]:
        weights, means, squares, count = state
        grads = jax.grad(loss)(weights, rows)
        count += 1
        means = jax.tree.map(lambda mean, grad: BETA1 * mean + (1 - BETA1) * grad, means, grads)
        squares = jax.tree.map(lambda square, grad: BETA2 * square + (1 - BETA2) * grad * grad, squares, grads)
        unbiased_rate = rate / (1 - BETA1**count)
        unbias = 1 / (1 - BETA2**count)

        def updated(weight: jax.Array, mean: jax.Array, square: jax.Array) -> jax.Array:
            return weight - unbiased_rate * mean / (jnp.sqrt(square * unbias) + EPSILON)

        weights = jax.tree.map(updated, weights, means, squares)
        return (weights, means, squares, count), None

    def scan(state: AdamState, rows: jax.Array) -> AdamState:
        return jax.lax.scan(step, state, rows)[0]

    def stacked(arrays: list[np.ndarray]) -> jax.Array:
        """A lone seed goes without the seeds' axis, and without vmap."""
        return jnp.asarray(arrays[0] if seeds == 1 else np.stack(arrays))

    @cache  # drawn in the warm-up, so that the timings are of JAX alone
    def batches(epochs: int) -> jax.Array:
        return stacked([epoch_batches(task, epochs, seed) for seed in range(seeds)])

    compiled = jax.jit(scan if seeds == 1 else jax.vmap(scan))
    initial = [models.initial_weights(task, models.Architecture(kind), seed) for seed in range(seeds)]
    start = {name: stacked([weights[name].numpy() for weights in initial]) for name in initial[0]}
    zeros = jax.tree.map(jnp.zeros_like, start)
    state = (start, zeros, zeros, stacked([np.zeros(())] * seeds))

    def run(epochs: int) -> None:
        nonlocal state
        state = jax.block_until_ready(compiled(state, batches(epochs)))

    return run
