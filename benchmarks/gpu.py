"""Training on a GPU, for each seed, beside a vmapped JAX loop on the same device. Without a GPU it does nothing.

It takes about a quarter of an hour on an H100. `--device cpu --tiny` runs every row at a toy size, to check the script.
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


class Case(NamedTuple):
    """What is trained.

    Attributes:
        group: Its name.
        seeds: How many train together.
        sampled_epochs: A loop whose steps all cost the same runs for about this long, and is scaled up.
        fast_steps: None runs the whole `fast` recipe.
    """

    group: str
    seeds: int
    sampled_epochs: int
    fast_steps: int | None = None


FULL = (Case("D18", 1, 300), Case("D18", 100, 60), Case("D18", 1000, 20), Case("D512", 1, 3))
TINY = (Case("D3", 1, 10, fast_steps=5), Case("D3", 2, 10, fast_steps=5))
KINDS = ("mlp", "transformer")
EPOCHS = 5000
FIRST_SEED = 5000  # not used in choosing the recipes


def seconds(work: Callable[[], object]) -> float:
    """How long some work takes. Each loop ends by reading its results, so the device is idle by then."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def our_paper_seconds(train: Callable[..., object], epochs: int, retires: bool) -> float:
    """The whole `paper` recipe. What a call costs besides its steps counts once."""
    train(recipe="paper", steps=3, seeds=[0])  # starts the libraries
    if retires:  # the steps get cheaper as it goes
        return seconds(partial(train, recipe="paper"))
    # A sample's history would be as long as a whole run's, and so be counted many times over.
    sample = partial(train, recipe="paper", record_every=10**9)
    short = seconds(partial(sample, epochs=epochs))
    long = seconds(partial(sample, epochs=4 * epochs))
    each_epoch = (long - short) / (3 * epochs)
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
        run = partial(baselines.jax_loop(task, kind, seeds), epochs)
        run()  # compiling is not counted
        return seconds(run) * EPOCHS / epochs


def compare(case: Case, kind: str, device: torch.device) -> None:
    """Print the rows of both recipes. JAX's time is that of `paper` in each."""
    group, seeds, epochs, fast_steps = case
    task = md.tasks.parse(group)
    theirs = jax_seconds(task, kind, seeds, epochs, device)
    fresh = range(FIRST_SEED, FIRST_SEED + seeds)
    train = partial(md.train_many, task, kind, seeds=fresh, device=device, progress=False)

    def show(recipe: RecipeName, ours: float, solved: str) -> None:
        beside = "no JAX here | " if theirs is None else f"{theirs / seeds:.3g} | {theirs / ours:.3g}"
        print(f"| {group} | {kind} | {recipe} | {seeds} | {ours / seeds:.3g} | {beside} | {solved} |", flush=True)

    _, recipe = md.training.plan(task, kind, "paper")
    show("paper", our_paper_seconds(train, epochs, retires=recipe.retire_below > 0), "")
    trained = []
    taken = seconds(lambda: trained.extend(train(steps=fast_steps)))
    show("fast", taken, f"{sum(model.run.solved for model in trained)} of {seeds}")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--arch", choices=KINDS, help="Default: both.")
    arguments = parser.parse_args()
    device = arguments.device
    if device.type == "cuda" and not torch.cuda.is_available():
        print("Skipped: the GPU benchmark needs a GPU, and a build of torch with CUDA.")
        return
    print("On", torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU")
    print("| group | model | recipe | seeds | seconds a seed | JAX's, for paper | speed-up | solved |")
    for kind in [arguments.arch] if arguments.arch else KINDS:
        for case in TINY if arguments.tiny else FULL:
            compare(case, kind, device)


if __name__ == "__main__":
    main()
