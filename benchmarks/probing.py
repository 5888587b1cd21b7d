"""Time and peak memory of each probe on saved models, and the ratio to another checkout.

    python benchmarks/probing.py D128.safetensors D256.safetensors --against ../release

Each checkout is measured in a process of its own, on one thread. A row is one probe, given the bare model, with the
printing of its result. A hook's row opens its block and runs one batch. With --attached, the weights go into a plain
torch module, which `hooks.attach` then reads.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import torch
from plain_modules import PLAIN

import mechdihedral as md

HERE = Path(__file__).resolve().parents[1]
GROUPS = ("D18", "D128", "D256")  # whose MLPs are trained if no file is given
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
MEMORY_INTERVAL = 0.01  # seconds between readings
REPEAT_FOR = 0.2  # seconds; a quicker probe is run again, and its least time counts

PROBES = (
    *("performance", "gft", "clusters", "sinusoids", "phases", "cayley", "logit_pca", "generators", "active_sets"),
    *("subgroups", "depth", "algorithm", "ablation", "decompose", "hinges", "interchange", "steering", "patching"),
    *("spectrum", "heads", "compare", "columns", "survey"),
)
HOOKS = ("hooks.patch", "hooks.steer", "hooks.resample", "hooks.project")
ROWS = (*PROBES, "report", *HOOKS)
BATCH = 4096  # inputs that the model is given under a hook
SIZES = ("kind", "layers", "width", "d_model", "activation", "heads")  # what every release knows of an architecture

Measurement = tuple[float, float]  # CPU seconds, and the process's peak resident gigabytes


def measure(work: Callable[[], object]) -> Measurement:
    """Run some work, while another thread watches the memory."""
    process = psutil.Process()
    done = threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(MEMORY_INTERVAL):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    seconds: list[float] = []
    try:
        while sum(seconds) < REPEAT_FOR:
            began = time.thread_time()
            work()
            seconds.append(time.thread_time() - began)
    finally:
        done.set()
        watcher.join()
    return min(seconds), max(readings) / 1e9


def measure_here(file: Path, rows: list[str], attached: bool) -> dict[str, Measurement]:
    """The rows that apply to a model from `portable`, measured with the package that this process imported."""
    saved = torch.load(file)
    model = md.models.build(md.tasks.parse(saved["group"]), md.models.Architecture(**saved["sizes"]))
    model.load_state_dict(saved["weights"])
    if attached:
        model = md.hooks.attach(PLAIN[saved["sizes"]["kind"]](saved["weights"]), saved["group"])

    def call(name: str) -> str:
        if name == "report":
            return str(md.viz.report(model).save(file.with_suffix(".html")))
        arguments = {"decompose": (1, 2), "compare": (model,)}.get(name, ())
        found = getattr(md.probes, name)(model, *arguments)
        if name == "cayley":
            found.records()  # a graph's geometry waits until it is asked for
        return "" if name == "survey" else str(found)

    def intervene(name: str) -> None:
        tokens = model.task.tokens[:BATCH]
        blocks = {
            "hooks.patch": lambda: md.hooks.patch(model, range(100), tokens.flip(0)),
            "hooks.steer": lambda: md.hooks.steer(model, range(100), a=1),
            "hooks.resample": lambda: md.hooks.ablate(model, range(100), mode="resample"),
            "hooks.project": lambda: md.hooks.project(model, "hook_post", remove=[*model.task.group.irreps][-3:]),
        }
        with blocks[name](), torch.no_grad():
            model(tokens)

    str(md.probes.performance(md.models.build(md.tasks.dihedral(3))))  # printing imports pandas
    measured = {}
    for row in rows:
        work = partial(intervene, row) if row in HOOKS else partial(call, row)
        with suppress(md.InputError):  # such as an MLP's heads
            measured[row] = measure(work)
    return measured


def measure_in(checkout: Path, file: Path, rows: list[str], attached: bool) -> dict[str, Measurement]:
    """`measure_here`, in a new process that imports the checkout's package."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, __file__, str(file), "--here", "--rows", *rows]
    if attached:
        command.append("--attached")
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def portable(checkpoint: Path, folder: Path) -> Path:
    """Copy a model into a file of plain values, since an earlier release cannot open a later one's checkpoints."""
    model = md.load(checkpoint)
    sizes = {name: getattr(model.architecture, name) for name in SIZES}
    file = folder / f"{checkpoint.stem}.pt"
    torch.save({"group": model.task.group.name, "sizes": sizes, "weights": dict(model.state_dict())}, file)
    return file


def print_rows(file: Path, rows: list[str], against: Path | None, attached: bool) -> None:
    """One model's part of the table."""
    ours = measure_in(HERE, file, rows, attached)
    theirs = measure_in(against, file, rows, attached) if against else {}
    for row, (seconds, memory) in ours.items():
        beside = "| |"
        if row in theirs:
            other_seconds, other_memory = theirs[row]
            beside = f"{other_seconds:.3f} | {other_memory:.2f} | {other_seconds / seconds:.1f}x"
        print(f"| {file.stem} | {row} | {seconds:.3f} | {memory:.2f} | {beside} |", flush=True)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="of the paper's architectures; default: train some")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, metavar="PROBE", help="default: every one")
    parser.add_argument("--against", type=Path, help="another checkout")
    parser.add_argument("--attached", action="store_true", help="of one-layer MLPs and one-block transformers")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        print(json.dumps(measure_here(arguments.files[0], arguments.rows, arguments.attached)))
        return

    print("| Model | Probe | Seconds | GB | Other's seconds | Other's GB | Ratio |", "|---" * 7 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        trained = (md.save(md.train(name, progress=False), Path(folder, f"{name}.safetensors")) for name in GROUPS)
        for checkpoint in arguments.files or trained:
            print_rows(portable(checkpoint, Path(folder)), arguments.rows, arguments.against, arguments.attached)


if __name__ == "__main__":
    main()
