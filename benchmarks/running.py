"""How often the default recipe for running products gives a model that lasts, and what it costs.

Usage: python benchmarks/running.py ARCH SEEDS GROUP... [--save FOLDER]

SEEDS is such as 200-209; the recipe was tuned on seeds below 200. A run passes if it is right at position 512 of 99%
of 500 fresh words. A transformer is scored at its last position. Set OMP_NUM_THREADS=1 to time one core.
"""

import argparse
import time
from pathlib import Path

import torch

import mechdihedral as md
from mechdihedral.sweeps.seeds import parse_seeds

LENGTH = 512
SHOWN_POSITIONS = (4, 8, 16, 64, LENGTH)
WORDS = 500
WORDS_AT_ONCE = 50
PASS = 0.99


def accuracies(model: md.hooks.TaskModel, seed: int) -> dict[int, float]:
    """The share of fresh words that are answered rightly, at some positions counted from 1."""
    length = min(LENGTH, model.longest_input)
    tokens, labels = model.task.sample(WORDS, seed=seed, length=length)
    with torch.no_grad():
        answers = torch.cat([model(piece).argmax(dim=-1) for piece in tokens.split(WORDS_AT_ONCE)])
    by_position = (answers == labels).double().mean(dim=0)
    return {position: float(by_position[position - 1]) for position in SHOWN_POSITIONS if position <= length}


def measure(group: str, arch: str, seed: int, folder: Path | None = None) -> bool:
    """Train one model, print a line about it, and say whether it passes."""
    began = time.process_time()
    model = md.train(md.tasks.running(group), arch, seed=seed, progress=False)
    seconds = time.process_time() - began
    found = accuracies(model, seed)
    scores = " ".join(f"{position}:{accuracy:.3f}" for position, accuracy in found.items())
    print(f"{group} {arch} seed={seed} cpu_seconds={seconds:.1f} tokens={model.run.tokens} {scores}", flush=True)
    if folder is not None:
        md.save(model, folder / f"{group}-{arch}-{seed}.safetensors")
    return found[max(found)] >= PASS


def main() -> None:
    """Train and measure every run, one at a time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch")
    parser.add_argument("seeds", type=parse_seeds)
    parser.add_argument("groups", nargs="+")
    parser.add_argument("--save", type=Path, metavar="FOLDER")
    given = parser.parse_args()
    md.train("C2:running", given.arch, steps=1, progress=False)  # so that no run's time includes the imports
    for group in given.groups:
        passed = [measure(group, given.arch, seed, given.save) for seed in given.seeds]
        print(f"{group} {given.arch} passed={sum(passed)} runs={len(passed)}")


if __name__ == "__main__":
    main()
