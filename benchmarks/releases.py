"""The same training calls in this checkout and in another, on one thread.

Usage: python benchmarks/releases.py OTHER

OTHER is the folder of the other checkout. Each runs in a process of its own, and it takes about 25 minutes.
"""

import json
import sys
from pathlib import Path

from commands import HERE, SEED, run, show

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


def main(other: str) -> None:
    """Print the table."""
    request = json.dumps([SEED, list(CASES.values())])
    checkouts = [HERE, Path(other).resolve()]
    columns = [json.loads(run(checkout, checkout, "-c", TIMER, request)) for checkout in checkouts]
    for label, *results in zip(CASES, *columns, strict=True):
        times, solved = zip(*results, strict=True)
        show(f"{label} (solved {'; '.join(solved)})", *times)


if __name__ == "__main__":
    main(*sys.argv[1:])
