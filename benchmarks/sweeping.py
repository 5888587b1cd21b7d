"""A sweep of D18 MLPs from start to exit, and how much of that is not its runs' own time.

Usage: python benchmarks/sweeping.py [RUNS]

By default it has 1000 runs, on a worker for each core.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from commands import HERE, SEED, seconds


def main(runs: str = "1000") -> None:
    """Print the time, and a mean run's."""
    workers = os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        taken = seconds(HERE, folder, f"sweep D18 --seeds {SEED}-{SEED + int(runs) - 1} --workers {workers} -o study")
        table = pd.read_csv(folder / "study" / "runs.csv")
    training = table["train_seconds"].mean()
    probing = table["probe_seconds"].mean()
    extra = taken * workers / len(table) - training - probing
    print(f"{len(table)} runs on {workers} workers took {taken:.0f} s.")
    print(f"A run trains for {training:.3f} s and is probed for {probing:.3f} s; the rest comes to {extra:.3f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
