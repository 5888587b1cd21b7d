"""The paper's recipe in ordinary training loops. Each function returns a callable that runs some epochs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mechdihedral import models, tasks

Epochs = Callable[[int], object]
RATE = {"mlp": 1e-3, "transformer": 5e-4}
PENALTY = {"mlp": 1e-4, "transformer": 1e-7}


def epoch_batches(task: tasks.Task, epochs: int) -> np.ndarray:
    rows, random = np.flatnonzero(task.split(0)), np.random.default_rng(0)
    whole = len(rows) // task.order * task.order
    return np.reshape([random.permutation(rows)[:whole] for _ in range(epochs)], (-1, task.order))


def mlp_logits(w: dict[str, Any], tokens: Any, relu: Callable) -> Any:
    embedded = w["embed.W_E"][np.arange(2), tokens].reshape(len(tokens), -1)
    return relu(embedded @ w["blocks.0.mlp.W_in"] + w["blocks.0.mlp.b_in"]) @ w["unembed.W_U"] + w["unembed.b_U"]


def torch_loop(task: tasks.Task, kind: str) -> Epochs:
    """Fused Adam on a bare MLP, or on a stock HookedTransformer."""
    if kind == "mlp":
        weights = {name: nn.Parameter(w) for name, w in models.initial_weights(task, models.Architecture(), 0).items()}
        parameters = list(weights.values())
    else:
        model = models.build(task, kind)
        parameters = list(model.parameters())

    def logits(tokens: Tensor) -> Tensor:
        return mlp_logits(weights, tokens, torch.relu) if kind == "mlp" else model(tokens)[:, -1]

    optimiser = torch.optim.Adam(parameters, lr=RATE[kind], weight_decay=2 * PENALTY[kind], fused=True)

    def run(epochs: int) -> None:
        torch.set_flush_denormal(True)  # or dying weights would slow the baseline down
        for rows in torch.from_numpy(epoch_batches(task, epochs)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits(task.tokens[rows]), task.labels[rows]).backward()
            optimiser.step()
        torch.set_flush_denormal(False)

    return run


def jax_loop(task: tasks.Task, kind: str) -> Epochs:
    """One jitted scan over the steps, which is how the authors train."""
    import jax
    import jax.numpy as jnp

    def transformer_logits(w: dict[str, Any], tokens: Any) -> Any:
        stream = w["embed.W_E"][tokens] + w["pos_embed.W_pos"]
        q, k, v = (
            jnp.einsum("bpm,hmd->bphd", stream, w[f"blocks.0.attn.W_{part}"]) + w[f"blocks.0.attn.b_{part}"]
            for part in "QKV"
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
        pattern = jax.nn.softmax(jnp.where(np.tri(2, dtype=bool), scores, -1e9))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", pattern, v)
        stream += jnp.einsum("bqhd,hdm->bqm", mixed, w["blocks.0.attn.W_O"]) + w["blocks.0.attn.b_O"]
        hidden = jax.nn.relu(stream @ w["blocks.0.mlp.W_in"] + w["blocks.0.mlp.b_in"])
        stream += hidden @ w["blocks.0.mlp.W_out"] + w["blocks.0.mlp.b_out"]
        return stream[:, -1] @ w["unembed.W_U"] + w["unembed.b_U"]

    tokens, labels = jnp.asarray(task.tokens.numpy()), jnp.asarray(task.labels.numpy())

    def loss(w: dict[str, Any], rows: Any) -> Any:
        logits = mlp_logits(w, tokens[rows], jax.nn.relu) if kind == "mlp" else transformer_logits(w, tokens[rows])
        wrong = -jax.nn.log_softmax(logits)[jnp.arange(len(rows)), labels[rows]].mean()
        return wrong + PENALTY[kind] * sum((value**2).sum() for value in w.values())

    def step(state: tuple, rows: Any) -> tuple:
        w, mean, square, count = state
        grad, count = jax.grad(loss)(w, rows), count + 1
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grad)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, grad)
        rate, unbias = RATE[kind] / (1 - 0.9**count), 1 / (1 - 0.999**count)
        w = jax.tree.map(lambda x, m, s: x - rate * m / (jnp.sqrt(s * unbias) + 1e-8), w, mean, square)
        return (w, mean, square, count), None

    scan = jax.jit(lambda state, rows: jax.lax.scan(step, state, rows)[0])
    start = {k: jnp.asarray(w.numpy()) for k, w in models.initial_weights(task, models.Architecture(kind), 0).items()}
    zeros = jax.tree.map(jnp.zeros_like, start)
    states = [(start, zeros, zeros, jnp.zeros(()))]

    def run(epochs: int) -> None:
        states[0] = jax.block_until_ready(scan(states[0], epoch_batches(task, epochs)))

    return run
