"""The same training calls in this checkout and in another, on one thread.

Usage: python benchmarks/releases.py OTHER

OTHER is the folder of the other checkout. Each runs in a process of its own, and it takes about three minutes.
"""

import json
import sys
from pathlib import Path

from commands import HERE, SEED, run, show

# A whole run where that is quick, and otherwise a fixed number of its steps: the seeds, and the call's keywords.
CASES = {
    "paper, D18 MLP, 10,000 steps": (1, {"task": "D18", "recipe": "paper", "steps": 10_000}),
    "paper, D18 transformer, 5000 steps": (1, {"task": "D18", "arch": "transformer", "recipe": "paper", "steps": 5000}),
    "fast, D18 MLP": (10, {"task": "D18"}),
    "fast, D128 MLP": (1, {"task": "D128"}),
    "fast, D256 MLP, 300 steps": (1, {"task": "D256", "steps": 300}),
    "fast, D512 MLP, 100 steps": (1, {"task": "D512", "steps": 100}),
    "fast, D18 transformer": (6, {"task": "D18", "arch": "transformer"}),
}

# Prints the mean seconds of each case's calls, as a list.
TIMER = """
import json, sys, time
import torch, threadpoolctl
import mechdihedral as md

torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1)
md.probes.summary(md.train("D6", "transformer", steps=1, progress=False))  # no case should pay for the imports
first_seed, cases = json.loads(sys.argv[1])
means = []
for seeds, keywords in cases:
    task = keywords.pop("task")
    began = time.perf_counter()
    for seed in range(first_seed, first_seed + seeds):
        md.train(task, seed=seed, progress=False, **keywords)
    means.append((time.perf_counter() - began) / seeds)
print(json.dumps(means))
"""


def main(other: str) -> None:
    """Print the table."""
    request = json.dumps([SEED, list(CASES.values())])
    checkouts = [HERE, Path(other).resolve()]
    columns = [json.loads(run(checkout, checkout, "-c", TIMER, request)) for checkout in checkouts]
    for label, *times in zip(CASES, *columns, strict=True):
        show(label, *times)


if __name__ == "__main__":
    main(*sys.argv[1:])
