"""The processor time of each function on running products, with short words and with long ones.

Usage: python benchmarks/sequences.py MODEL.safetensors...

A probe that cannot take words so long gets its longest. Set OMP_NUM_THREADS=1 to time one core.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

import mechdihedral as md
from mechdihedral import hooks, probes
from mechdihedral.core import words
from mechdihedral.hooks.interventions import Mode
from mechdihedral.probes.sequences import counterexample as search
from mechdihedral.probes.sequences.intervals import LONGEST
from mechdihedral.tasks.scoring import margins

LENGTHS = (32, 512)
WORDS = 64


def seconds(work: Callable[[], object]) -> str:
    """The time of one call, as a cell of the table."""
    start = time.process_time()
    work()
    return f"{time.process_time() - start:.3f}"


def always_right(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Margins that are all positive, so that a search runs to its end."""
    return margins(logits, labels).abs() + 1


def by_length(model: hooks.TaskModel, length: int) -> dict[str, Callable[[], object]]:
    """The work that has a length."""
    length = min(length, model.longest_input)
    tokens, _ = model.task.sample(WORDS, length=length)

    def ablated(mode: Mode) -> None:
        with hooks.ablate(model, range(8), position=2, mode=mode):
            model(tokens)

    def halved() -> None:
        model.run_with_hooks(tokens, fwd_hooks=[(hooks.names.post(0), lambda post, hook: post / 2)])

    def in_vain() -> None:
        with patch.object(words, "margins", always_right), patch.object(search, "margins", always_right):
            probes.counterexample(model, length=length)

    return {
        "`task.sample(4096)`": partial(model.task.sample, 4096, length=length),
        f"a pass of {WORDS} words": partial(model, tokens),
        "the same under `hooks.ablate(position=2)`": partial(ablated, "zero"),
        'the same with `mode="mean"`': partial(ablated, "mean"),
        "the same with an edit at every position": halved,
        "`tracking`": partial(probes.tracking, model, length=length),
        "`counterexample`": partial(probes.counterexample, model, length=length),
        "the same where no word fails": in_vain,
        f"`intervals`, up to {LONGEST}": partial(probes.intervals, model, length=min(length, LONGEST)),
    }


@torch.no_grad()
def measure(file: Path) -> None:
    """Print one model's table."""
    model = md.load(file)
    short, long = (by_length(model, length) for length in LENGTHS)
    print(f"\n| {file.stem}, in seconds | Length {LENGTHS[0]} | Length {LENGTHS[1]} |\n|---|---|---|")
    for name in short:
        print(f"| {name} | {seconds(short[name])} | {seconds(long[name])} |", flush=True)
    if model.carried:
        print(f"| `model.step()` | {seconds(model.step)} | |")
    print(f"| `survey` | {seconds(partial(probes.survey, model))} | |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    files = parser.parse_args().files
    probes.survey(md.models.build(md.tasks.running("C2", length=4), "rnn"))  # so that no time includes an import
    for each in files:
        measure(each)
