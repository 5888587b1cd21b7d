"""Each command on a small and a large case, and how soon a mistake is refused.

    python benchmarks/commands.py
    python benchmarks/commands.py --running A5.safetensors --only running

Loading the libraries takes longer than most commands, so the first table leaves it out: each command has a process of
its own, forked from one that has loaded them. The second table is from start to exit. Times are CPU seconds, on one
thread. To time another checkout, put its absolute path in PYTHONPATH; a command that fails there shows its error.

`sweep` and `reproduce` work in other processes, and are left to sweeping.py. `demo` is `train`, `explain` and `report`.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

Outcome = TypeVar("Outcome")

LIBRARIES = ["transformer_lens", "matplotlib.figure", "scipy.stats", "mechdihedral.cli", "mechdihedral.probes.registry"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
SEED = 7000  # no recipe was tuned on it
WEEKDAYS = "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday"
NUMBERS = ",".join(map(str, range(100)))

SMALL = {
    "group": "D18",
    "deep": "D10",
    "words": "S3",
    "length": "64",
    "labels": "C12",
    "prompts": f"distilbert/distilgpt2 {WEEKDAYS} -t 'It happened on {{}}' -t 'See you next {{}}'",
}
LARGE = {
    "group": "D128",
    "deep": "D32",
    "words": "S4",
    "length": "512",
    "labels": "C100",
    "prompts": f"openai-community/gpt2 {NUMBERS} -t 'The number {{}}' -t 'Page {{}}' -t 'It costs {{}}' -t 'Room {{}}'",
}
SAMPLES = {"C12": (1200, 128), "C100": (50_000, 768)}  # and their features

# By what they read. The first of each makes the files of the others.
COMMANDS = {
    "table": {
        "train": f"train {{group}} --seed {SEED} --snapshots 5 -o table.st",
        "probe": "probe table.st",
        "ablate": "ablate table.st",
        "ablate --interchange": "ablate table.st --interchange",
        "explain": "explain table.st 1 2 -o figure7.html",
        "explain --by irrep": "explain table.st 1 2 --by irrep -o figure7.pdf",
        "compare": "compare table.st table.st",
        "trajectory": "trajectory table.st",
        "plot hinges": "plot table.st hinges -o hinges.pdf",
        "report": "report table.st -o report.html",
        "probe --layout": "probe theirs.pt --layout mlp --activation relu",
        "probe --module": "probe theirs.pt --module theirs.py:build",
        "report --module": "report theirs.pt --module theirs.py:build -o report.html",
    },
    "deep": {
        "train --layers 2": f"train {{deep}} --layers 2 --seed {SEED} -o deep.st",
        "probe --over answer": "probe deep.st --layer 1 --over answer",
        "plot cayley --over answer": "plot deep.st cayley --layer 1 --over answer -o answers.png",
        "plot feeding": "plot deep.st feeding -o feeding.png",
        "report, two layers": "report deep.st -o report.html",
    },
    "running": {
        "train, running": f"train {{words}}:running --seed {SEED} --snapshots 5 -o running.st",
        "probe, running": "probe running.st",
        "probe -p tracking --length": "probe running.st -p tracking --length {length}",
        "probe --step": "probe running.st --step",
        "ablate --position": "ablate running.st --remove 0-31 --position 2",
        "plot state": "plot running.st state -o state.png",
        "plot counterexample": "plot running.st counterexample -o counterexample.png",
        "plot intervals": "plot running.st intervals -o intervals.png",
        "trajectory, running": "trajectory running.st -o stages.png",
        "report --step": "report running.st --step -o report.html",
        "report, running": "report running.st -o report.html",
    },
    "labels": {
        "probe --labels": "probe values.npy --labels labels.npy --group {labels}",
        "probe -p cayley --labels": "probe values.npy -p cayley --labels labels.npy --group {labels}",
        "plot spectrum --labels": "plot values.npy spectrum --labels labels.npy --group {labels} -o spectrum.png",
    },
    "prompts": {
        "prompts": "prompts {prompts}",
        "prompts --remove": "prompts {prompts} --remove 2D_1 --at blocks.3.hook_resid_post",
        "prompts -o report.html": "prompts {prompts} -o report.html",
    },
}
FROM_THE_START = ("probe", "report", "probe --labels", "prompts")  # on the small case
MISTAKES = (
    "probe absent.pt",
    "probe damaged.pt",
    "probe table.st -p caley",
    "explain table.st r^99 e -o figure7.html",
    "train D1",
    "train D18 --width 0",
    "sweep D18 --seeds x -o study",
    "reproduce figure99",
)

THEIR_CODE = """
import torch
from plain_modules import PlainMLP

def build():
    return PlainMLP(torch.load("weights.pt"))
"""


def write_theirs() -> None:
    """The trained MLP as someone else's checkpoint, with the code that builds its module."""
    import torch
    from plain_modules import PlainMLP

    import mechdihedral as md

    weights = dict(md.load("table.st").state_dict())
    torch.save(weights, "weights.pt")
    torch.save(PlainMLP(weights).state_dict(), "theirs.pt")
    Path("theirs.py").write_text(THEIR_CODE)
    shutil.copy(Path(__file__).with_name("plain_modules.py"), ".")


def write_samples(group: str) -> None:
    """Noisy activations, in which the labels lie on a circle."""
    import numpy as np

    order = int(group.removeprefix("C"))
    random = np.random.default_rng(SEED)
    values = random.standard_normal(SAMPLES[group], dtype=np.float32)
    labels = np.arange(len(values)) % order
    values[:, 0] += 3 * np.cos(2 * np.pi * labels / order)
    values[:, 1] += 3 * np.sin(2 * np.pi * labels / order)
    np.save("values.npy", values)
    np.save("labels.npy", labels)


def cpu_seconds(who: int) -> float:
    """What this process, or its finished children, has used."""
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def timed(command: str) -> str:
    """The seconds of a command in this process, or its error."""
    from mechdihedral import cli

    sys.argv[1:] = shlex.split(command)
    began = cpu_seconds(resource.RUSAGE_SELF)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            cli.main()
        except SystemExit as ending:
            if ending.code:
                return f"failed: {ending.code}"
    return f"{cpu_seconds(resource.RUSAGE_SELF) - began:.2f}"


def from_the_start(command: str, status: int = 0) -> str:
    """The seconds of a command in a new interpreter, or its error."""
    began = cpu_seconds(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "mechdihedral", *shlex.split(command)], capture_output=True, text=True)
    if done.returncode != status:
        return f"failed: {done.stderr.strip().splitlines()[-1:]}"
    return f"{cpu_seconds(resource.RUSAGE_CHILDREN) - began:.2f}"


def forked(function: Callable[..., Outcome], *arguments: str) -> Outcome:
    """Call a function in a new process, in which the libraries are loaded and nothing of ours has run."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def time_case(case: dict[str, str], kinds: list[str], running: Path | None) -> dict[str, str]:
    """Each command of some kinds, in the working folder. A saved model of running products spares training one."""
    if "labels" in kinds:
        forked(write_samples, case["labels"])
    if running is not None:
        shutil.copy(running, "running.st")
    times = {}
    for kind in kinds:
        for label, command in COMMANDS[kind].items():
            is_spared = label == "train, running" and running is not None
            times[label] = "" if is_spared else forked(timed, command.format(**case))
            if label == "train":
                forked(write_theirs)
    return times


def main() -> None:
    """Print the two tables, in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS), help="default: every kind")
    parser.add_argument(
        "--running", type=os.path.abspath, help="the large running model, with snapshots; default: of S4"
    )
    arguments = parser.parse_args()
    os.environ |= ONE_THREAD
    multiprocessing.set_forkserver_preload(LIBRARIES)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        large = time_case(LARGE, arguments.only, arguments.running)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        small = time_case(SMALL, arguments.only, None)
        print("| Without loading the libraries | Small | Large |\n|---|---|---|")
        for label in small:
            print(f"| `{label}` | {small[label]} | {large[label]} |")

        print(f"\n| From start to exit | Small |\n|---|---|\n| `--help` | {from_the_start('--help')} |")
        for kind in arguments.only:
            for label, command in COMMANDS[kind].items():
                if label in FROM_THE_START:
                    print(f"| `{label}` | {from_the_start(command.format(**SMALL))} |", flush=True)
        Path("damaged.pt").write_text("no checkpoint")
        for command in MISTAKES if "table" in arguments.only else ():
            print(f"| mistake: `{command}` | {from_the_start(command, status=1)} |", flush=True)


if __name__ == "__main__":
    main()
