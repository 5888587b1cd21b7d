"""The `fast` recipe for running products, and the sizes of its models. docs/running.md has the pass rates."""

import math
from dataclasses import dataclass, replace

from mechdihedral.models import Architecture
from mechdihedral.models.rnn import RNN
from mechdihedral.tasks import Running
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes.tuning import Law

WIDTH_STEP = 16  # widths are multiples of this, which suits matrix products


@dataclass(frozen=True, kw_only=True)
class WordTuning:
    """Every number of the recipe, found by trial. Most are fields of `Recipe` or of `Architecture`.

    Attributes:
        step_tokens: The tokens in a batch.
        blocks: A transformer's layers.
        attention_rate: A transformer's learning rate.
        full_rate_width: Beyond this width a recurrent matrix learns more slowly, in proportion. Adam moves all its
            entries alike, so a step's effect on the state grows with the width.
    """

    width: Law = Law(306, 1, least=64, most=1024)
    steps: Law = Law(4000, 1.2, small_power=-0.2, least=1500, most=10_000)
    step_tokens: Law = Law(512, 1.35, least=512, most=2048)
    d_model: int = 64
    blocks: int = 4
    learning_rate: float = 1e-2
    attention_rate: float = 2e-3
    full_rate_width: int = 80
    weight_decay: float = 0.1
    beta2: float = 0.99
    clip: float = 1.0
    curriculum: float = 0.35
    smoothing: float = 0.6
    noise: Law = Law(0.1, 1.35, least=0.1, most=0.2)
    embedding_scale: float = 0.5


TUNING = WordTuning()


def sized(task: Running, kind: str) -> Architecture:
    """A kind of model, at the sizes that the recipe was made for."""
    width = WIDTH_STEP * round(TUNING.width(task.order) / WIDTH_STEP)
    architecture = Architecture(kind, width=width, d_model=TUNING.d_model)
    if kind == "transformer":
        return replace(architecture, layers=TUNING.blocks, normalization="LN")
    return architecture


def running(task: Running, architecture: Architecture) -> Recipe:
    """AdamW for a fixed number of steps, on words that grow. No score decides when it stops, or what is kept.

    Two settings make a state last beyond the training length. Under smoothed labels the best logits are finite, so the
    state is held to one size. Under noise, the network must pull its state back after a push.
    """
    is_dense = isinstance(architecture.design, RNN)  # so it has recurrent matrices
    return Recipe(
        name="fast",
        optimizer="adamw",
        learning_rate=TUNING.attention_rate if architecture.attends else TUNING.learning_rate,
        inner_rate=min(TUNING.full_rate_width / architecture.width, 1.0) if is_dense else 1.0,
        schedule="cosine",
        beta2=TUNING.beta2,
        penalty=0.0,
        weight_decay=TUNING.weight_decay,
        clip=TUNING.clip,
        batch_size=math.ceil(TUNING.step_tokens(task.order) / task.length),
        steps=round(TUNING.steps(task.order)),
        curriculum=TUNING.curriculum,
        smoothing=TUNING.smoothing,
        noise=TUNING.noise(task.order) if is_dense else 0.0,
        embedding_scale=TUNING.embedding_scale if architecture.recurrent else 1.0,
        train_fraction=1.0,
    )
