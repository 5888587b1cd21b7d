"""The same training calls in this checkout and in another, on one thread.

Usage: python benchmarks/releases.py OTHER

OTHER is the folder of the other checkout. Each runs in a process of its own, and it takes about 25 minutes.
"""

import json
import subprocess
import sys
from pathlib import Path

from commands import SEED

HERE = Path(__file__).resolve().parents[1]

# The seeds, and the call's keywords. The steps of `paper` cost much the same, so it takes only some of them.
CASES = {
    "paper, D18 MLP, 10,000 steps": (1, {"task": "D18", "recipe": "paper", "steps": 10_000}),
    "paper, D18 transformer, 5000 steps": (1, {"task": "D18", "arch": "transformer", "recipe": "paper", "steps": 5000}),
    "fast, D18 MLP": (10, {"task": "D18"}),
    "fast, D128 MLP": (2, {"task": "D128"}),
    "fast, D256 MLP": (1, {"task": "D256", "rounds": 1}),
    "fast, D512 MLP": (1, {"task": "D512", "rounds": 1}),
    "fast, D18 transformer": (10, {"task": "D18", "arch": "transformer"}),
    "fast, D18 transformer, to good fits": (10, {"task": "D18", "arch": "transformer", "goal": "fits"}),
    "fast, D128 transformer, to good fits": (3, {"task": "D128", "arch": "transformer", "goal": "fits"}),
}

# Prints, for each case, the mean seconds of its calls and how many of its runs reached 100%.
TIMER = """
import json, sys, time
import torch, threadpoolctl
import mechdihedral as md

torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1)
md.probes.summary(md.train("D6", "transformer", steps=1, progress=False))  # no case should pay for the imports
first_seed, cases = json.loads(sys.argv[1])
results = []
for seeds, keywords in cases:
    task = keywords.pop("task")
    began = time.perf_counter()
    runs = [md.train(task, seed=seed, progress=False, **keywords).run for seed in range(first_seed, first_seed + seeds)]
    solved = sum(run.train_accuracy == run.test_accuracy == 1 for run in runs)
    results.append(((time.perf_counter() - began) / seeds, f"{solved} of {seeds}"))
print(json.dumps(results))
"""


def time_in(checkout: Path) -> list[tuple[float, str]]:
    """What `TIMER` prints in a checkout's folder, where Python finds that checkout's package first."""
    command = [sys.executable, "-c", TIMER, json.dumps([SEED, list(CASES.values())])]
    return json.loads(subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout)


def main(other: str) -> None:
    """Print the table."""
    rows = zip(CASES, time_in(HERE), time_in(Path(other)), strict=True)
    print("| Case | Seconds | Solved | Other's seconds | Other's solved | Ratio |", "|---" * 6 + "|", sep="\n")
    for label, (ours, solved), (theirs, their_solved) in rows:
        print(f"| {label} | {ours:.2f} | {solved} | {theirs:.2f} | {their_solved} | {theirs / ours:.2f}x |")


if __name__ == "__main__":
    main(*sys.argv[1:])
