"""Training on a GPU, for each seed, beside a vmapped JAX loop on the same device. Without a GPU it does nothing.

`--device cpu --tiny` runs every row at a toy size, to check the script.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would leave torch no memory

import baselines
import torch

import mechdihedral as md
from mechdihedral.training.recipes import RecipeName


class Sizes(NamedTuple):
    """What is trained.

    Attributes:
        group: The usual one.
        seeds: How many of its seeds train together, in turn.
        large_group: One seed of this trains too.
        sampled_epochs: `paper`, whose steps all cost the same, runs for this long and is scaled to its whole length.
        fast_steps: None runs the whole `fast` recipe.
    """

    group: str
    seeds: tuple[int, ...]
    large_group: str
    sampled_epochs: int
    fast_steps: int | None


FULL = Sizes(group="D18", seeds=(1, 100, 1000), large_group="D512", sampled_epochs=50, fast_steps=None)
TINY = Sizes(group="D3", seeds=(1, 2), large_group="D4", sampled_epochs=10, fast_steps=5)
EPOCHS = 5000
FIRST_SEED = 5000  # not used in choosing the recipes


def seconds(work: Callable[[], object]) -> float:
    """How long some work takes. Each loop ends by reading its results, so the device is idle by then."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def scaled(run: baselines.Epochs, epochs: int) -> float:
    """The seconds of a whole `paper` run. What a call costs besides its steps counts once, and compiling not at all."""
    lengths = (epochs, 3 * epochs)
    for length in lengths:
        run(length)
    short, long = (seconds(partial(run, length)) for length in lengths)
    each_epoch = (long - short) / (2 * epochs)
    return short + each_epoch * (EPOCHS - epochs)


def jax_seconds(task: md.tasks.Task, kind: str, seeds: int, epochs: int, device: torch.device) -> float | None:
    """The whole `paper` recipe in JAX. None if JAX is missing, or was installed without support for the device."""
    if not find_spec("jax"):
        return None
    import jax

    try:
        place = jax.devices(device.type)[device.index or 0]
    except RuntimeError:
        return None
    with jax.default_device(place), jax.default_matmul_precision("highest"):
        return scaled(baselines.jax_loop(task, kind, seeds), epochs)


def compare(group: str, kind: str, seeds: int, sizes: Sizes, device: torch.device) -> None:
    """Print the rows of both recipes. JAX's time is that of `paper` in each."""
    task = md.tasks.parse(group)
    epochs = sizes.sampled_epochs if group == sizes.group else 1
    theirs = jax_seconds(task, kind, seeds, epochs, device)
    fresh = range(FIRST_SEED, FIRST_SEED + seeds)
    train = partial(md.train_many, task, kind, seeds=fresh, device=device, progress=False)

    def show(recipe: RecipeName, ours: float, solved: str) -> None:
        beside = "no JAX here | " if theirs is None else f"{theirs / seeds:.3g} | {theirs / ours:.3g}"
        print(f"| {group} | {kind} | {recipe} | {seeds} | {ours / seeds:.3g} | {beside} | {solved} |", flush=True)

    # A sample's history would be as long as a whole run's, and so be counted many times over.
    show("paper", scaled(lambda count: train(recipe="paper", epochs=count, record_every=10**9), epochs), "")
    trained = []
    taken = seconds(lambda: trained.extend(train(steps=sizes.fast_steps)))
    show("fast", taken, f"{sum(model.run.solved for model in trained)} of {seeds}")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    device = arguments.device
    if device.type == "cuda" and not torch.cuda.is_available():
        print("Skipped: the GPU benchmark needs a GPU, and a build of torch with CUDA.")
        return
    sizes = TINY if arguments.tiny else FULL
    print("On", torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU")
    print("| group | model | recipe | seeds | seconds a seed | JAX's, for paper | speed-up | solved |")
    for kind in ("mlp", "transformer"):
        for seeds in sizes.seeds:
            compare(sizes.group, kind, seeds, sizes, device)
        compare(sizes.large_group, kind, 1, sizes, device)


if __name__ == "__main__":
    main()
