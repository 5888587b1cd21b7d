"""Each command from start to exit, on a small and a large group, and how soon a mistake is refused.

Usage: python benchmarks/commands.py [OTHER]

OTHER is the folder of another checkout, whose commands are timed beside these. It takes about six minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
GROUPS = ("D18", "D128")
SEED = 7000  # no recipe was tuned on it

# Both checkouts read the models that the other one trains, since that may be the older.
COMMANDS = {
    "probe": "probe {group}.st",
    "ablate": "ablate {group}.st",
    "explain": "explain {group}.st 1 2 -o figure7.html",
    "report": "report {group}.st -o report.html",
}
NEWER_COMMANDS = {
    "ablate --interchange": "ablate {group}.st --interchange",
    "compare": "compare {group}.st {group}.st",
    "trajectory": "trajectory {group}.st",
    "plot": "plot {group}.st hinges -o hinges.pdf",
}
MISTAKES = (
    "probe absent.pt",
    "probe damaged.pt",
    "probe D18.st -p caley",
    "explain D18.st r^99 e",
    "train D1",
    "train D18 --width 0",
    "sweep D18 --seeds x -o study",
    "reproduce figure99",
)

# Prints the seconds of a command, after the libraries that any report needs are loaded.
WITHOUT_IMPORTS = """
import sys, time
import matplotlib.figure, scipy.stats, transformer_lens
from mechdihedral import checkpoints, cli, probes, viz
began = time.perf_counter()
try:
    cli.main()
finally:
    print(time.perf_counter() - began)
"""


def run(checkout: Path, folder: Path, *words: str, status: int = 0) -> str:
    """What Python prints, with a checkout's package."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return done.stdout


def seconds(checkout: Path, folder: Path, command: str, status: int = 0) -> float:
    """How long a command takes in a process of its own."""
    began = time.perf_counter()
    run(checkout, folder, "-m", "mechdihedral", *command.split(), status=status)
    return time.perf_counter() - began


def seconds_without_imports(checkout: Path, folder: Path, command: str) -> float:
    """The same, from when the libraries are loaded."""
    return float(run(checkout, folder, "-c", WITHOUT_IMPORTS, *command.split()).split()[-1])


def show(label: str, *times: float) -> None:
    """Print a row: our seconds and, if it was timed, the other checkout's and the ratio."""
    ours, *others = times
    comparison = "".join(f" {other:.2f} | {other / ours:.2f}x |" for other in others)
    print(f"| {label} | {ours:.2f} |{comparison}", flush=True)


def main(*other: str) -> None:
    """Print the table."""
    checkouts = [HERE, *(Path(each).resolve() for each in other)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        show("--help", *(seconds(checkout, folder, "--help") for checkout in checkouts))
        for group in GROUPS:
            train = f"train {group} --seed {SEED} --snapshots 5 --force -o {group}.st"
            show(f"train, {group}", *(seconds(checkout, folder, train) for checkout in checkouts))
            for label, template in COMMANDS.items():
                command = template.format(group=group)
                show(f"{label}, {group}", *(seconds(checkout, folder, command) for checkout in checkouts))
            report = COMMANDS["report"].format(group=group)
            times = [seconds_without_imports(checkout, folder, report) for checkout in checkouts]
            show(f"report without imports, {group}", *times)
            for label, template in NEWER_COMMANDS.items():
                show(f"{label}, {group}", seconds(HERE, folder, template.format(group=group)))
        (folder / "damaged.pt").write_text("no checkpoint")
        for command in MISTAKES:
            show(f"mistake: {command}", seconds(HERE, folder, command, status=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
