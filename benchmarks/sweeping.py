"""A sweep of D18 MLPs from start to exit, and how much of that is not its runs' own time.

Usage: python benchmarks/sweeping.py [RUNS]

By default it has 1000 runs, on a worker for each core.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from commands import SEED


def main(runs: str = "1000") -> None:
    """Print the time, and a mean run's."""
    workers = os.cpu_count() or 1
    command = f"sweep D18 --seeds {SEED}-{SEED + int(runs) - 1} --workers {workers} -o study"
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "mechdihedral", *command.split()], cwd=folder, check=True)
        taken = time.perf_counter() - began
        table = pd.read_csv(Path(folder, "study", "runs.csv"))
    training = table["train_seconds"].mean()
    probing = table["probe_seconds"].mean()
    extra = taken * workers / len(table) - training - probing
    print(f"{len(table)} runs on {workers} workers took {taken:.0f} s.")
    print(f"A run trains for {training:.3f} s and is probed for {probing:.3f} s; the rest comes to {extra:.3f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
