"""The step rate of the grokking recipe on C113, beside a stock HookedTransformer loop. One core, half a minute."""

import time
from collections.abc import Callable

import torch
from transformer_lens import HookedTransformer, HookedTransformerConfig

import mechdihedral as md

TASK = md.tasks.cyclic(113)
ARCHITECTURE, RECIPE = md.training.plan(TASK, "transformer", "grokking")
STOCK_STEPS = 10
OUR_STEPS = 200  # enough that building and scoring the model, which are timed too, count for little
SAMPLES = 3  # of each loop, in turn; the quickest counts

Loop = Callable[[int], object]  # takes some steps


def stock_loop() -> Loop:
    """Full-batch AdamW on TransformerLens's own model, with the loss in float64. It never looks at the test rows."""
    config = HookedTransformerConfig(
        n_layers=1,
        n_heads=ARCHITECTURE.heads,
        d_model=ARCHITECTURE.d_model,
        d_head=ARCHITECTURE.head_width,
        d_mlp=ARCHITECTURE.width,
        act_fn="relu",
        normalization_type=None,
        d_vocab=TASK.order + 1,
        d_vocab_out=TASK.order,
        n_ctx=TASK.length + 1,
        device="cpu",
        seed=0,
    )
    model = HookedTransformer(config)
    rows = TASK.split(0, RECIPE.train_fraction)
    tokens = torch.nn.functional.pad(TASK.tokens[rows], (0, 1), value=TASK.order)
    labels = TASK.labels[rows]
    optimiser = torch.optim.AdamW(
        model.parameters(),
        lr=RECIPE.learning_rate,
        weight_decay=RECIPE.weight_decay,
        betas=(RECIPE.momentum, RECIPE.beta2),
    )

    def run(steps: int) -> None:
        for _ in range(steps):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(tokens)[:, -1].double(), labels).backward()
            optimiser.step()

    return run


def our_loop(steps: int) -> None:
    """The whole of `train`, with its history."""
    md.train(TASK, "transformer", recipe="grokking", steps=steps, progress=False)


def step_seconds(loop: Loop, steps: int) -> float:
    """The processor time of one step."""
    began = time.process_time()
    loop(steps)
    return (time.process_time() - began) / steps


def main() -> None:
    """Print the table."""
    torch.set_num_threads(1)
    stock = stock_loop()
    stock(1)
    our_loop(1)
    samples = [(step_seconds(stock, STOCK_STEPS), step_seconds(our_loop, OUR_STEPS)) for _ in range(SAMPLES)]
    theirs, ours = map(min, zip(*samples, strict=True))
    print("| loop | ms a step | speed-up |")
    print(f"| stock HookedTransformer | {theirs * 1e3:.0f} | 1 |")
    print(f"| grokking | {ours * 1e3:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
