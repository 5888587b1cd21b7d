"""Each command from start to exit, and what a sweep adds to its runs. About five minutes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

SWEEP_RUNS = 160


def seconds(command: str, folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "mechdihedral", *command.split()], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"| --help | {seconds('--help', folder):.2f} |")
        for group in ("D18", "D128"):
            for command in ("train {} -o {}.st", "probe {}.st", "ablate {}.st", "explain {}.st 1 2", "report {}.st"):
                print(
                    f"| {command.split()[0]}, {group} | {seconds(command.format(group, group), folder):.1f} |",
                    flush=True,
                )
        for workers in (1, 2):
            seeds = f"{workers * SWEEP_RUNS}-{(workers + 1) * SWEEP_RUNS - 1}"
            taken = seconds(f"sweep D18 --seeds {seeds} --workers {workers} -o {workers}", folder)
            work = pd.read_csv(Path(folder) / str(workers) / "runs.csv")[["train_seconds", "probe_seconds"]].sum().sum()
            extra = taken * workers / work - 1
            print(f"| sweep of {SWEEP_RUNS}, {workers} workers | {taken:.1f} | {extra:.0%} over its runs |")
