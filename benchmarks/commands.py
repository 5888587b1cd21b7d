"""Each command from start to exit, and what a sweep adds to its runs. About five minutes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

GROUPS = ("D18", "D128")
COMMANDS = {
    "train": "{group} -o {group}.st",
    "probe": "{group}.st",
    "ablate": "{group}.st",
    "explain": "{group}.st 1 2",
    "report": "{group}.st",
}
WORKERS = (1, 2)
SWEEP_RUNS = 160


def seconds(command: str, folder: Path) -> float:
    """How long a command takes in a process of its own."""
    words = [sys.executable, "-m", "mechdihedral", *command.split()]
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def sweep_row(workers: int, folder: Path) -> str:
    """A sweep's time, and how much of it is not its runs' own."""
    first = workers * SWEEP_RUNS
    last = first + SWEEP_RUNS - 1
    taken = seconds(f"sweep D18 --seeds {first}-{last} --workers {workers} -o {workers}", folder)
    runs = pd.read_csv(folder / str(workers) / "runs.csv")
    work = runs["train_seconds"].sum() + runs["probe_seconds"].sum()
    extra = taken * workers / work - 1
    return f"| sweep of {SWEEP_RUNS}, {workers} workers | {taken:.1f} | {extra:.0%} over its runs |"


def main() -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"| --help | {seconds('--help', folder):.2f} |")
        for group in GROUPS:
            for command, arguments in COMMANDS.items():
                taken = seconds(f"{command} {arguments.format(group=group)}", folder)
                print(f"| {command}, {group} | {taken:.1f} |", flush=True)
        for workers in WORKERS:
            print(sweep_row(workers, folder), flush=True)


if __name__ == "__main__":
    main()
