"""How often `spectrum` names an irrep in labelled noise, and what the functions on labelled activations cost.

python benchmarks/labels.py alarms --draws 400
python benchmarks/labels.py million
python benchmarks/labels.py speed SMALL.safetensors LARGE.safetensors

`speed` takes two models of two layers, and loads GPT-2. Set OMP_NUM_THREADS=1 to time one core.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from jaxtyping import Float, Int
from torch import nn

import mechdihedral as md
from mechdihedral import groups, hooks, probes
from mechdihedral.groups import Group

GROUPS = ("C3", "Q8", "C12", "S4", "C60")
DESIGNS = ("one a class", "ten a class", "unequal", "sequences", "arbitrary means")
WIDTH = 8
SEQUENCES = 30
LENGTH = 20
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
TEMPLATES = ("It happened on {}", "The number is {}", "We counted them all, and wrote down {}")
STREAM = "blocks.7.hook_resid_post"

Draw = tuple[Float[np.ndarray, "sample feature"], Int[np.ndarray, " sample"], Int[np.ndarray, " sample"] | None]
Work = dict[str, Callable[[], object]]


def features(samples: int, random: np.random.Generator, *, wild: bool) -> Float[np.ndarray, "sample feature"]:
    """Independent Gaussians; or `wild` ones, which are skewed, heavy-tailed and strongly correlated."""
    if not wild:
        return random.normal(size=(samples, WIDTH))
    mixing = random.normal(size=(WIDTH, WIDTH)) * 0.4 ** np.arange(WIDTH)[:, None]
    return random.lognormal(sigma=1.5, size=(samples, WIDTH)) @ mixing


def noise(design: str, group: Group, random: np.random.Generator, *, wild: bool) -> Draw:
    """Values that favour no irrep, with their labels and which of them belong together."""
    if design == "sequences":  # neighbouring labels share their sequence's offset, which looks like a smooth signal
        starts = random.permutation(np.arange(SEQUENCES) * group.order // SEQUENCES)
        labels = (starts[:, None] + np.arange(LENGTH) // 3).ravel() % group.order
        together = np.repeat(np.arange(SEQUENCES), LENGTH)
        offsets = features(SEQUENCES, random, wild=wild)[together]
        return offsets + 0.3 * features(len(labels), random, wild=wild), labels, together
    sizes = {"one a class": 1, "unequal": np.where(np.arange(group.order) % 2, 40, random.integers(1, 4, group.order))}
    labels = np.repeat(np.arange(group.order), sizes.get(design, 10))
    values = features(len(labels), random, wild=wild)
    if design == "arbitrary means":
        values += 3 * features(group.order, random, wild=wild)[labels]
    return values, labels, None


def alarms(draws: int) -> None:
    """Print the share of draws in which some irrep leads, for Gaussian and for wild features."""
    print("| Design |", " | ".join(GROUPS), "|")
    for design in DESIGNS:
        cells = []
        for group in map(groups.parse, GROUPS):
            rates = []
            for wild in (False, True):
                random = np.random.default_rng(0)
                samples = (noise(design, group, random, wild=wild) for _ in range(draws))
                found = [probes.spectrum(x, labels=y, group=group, together=sets).leading for x, y, sets in samples]
                rates.append(f"{np.mean([bool(leading) for leading in found]):.1%}")
            cells.append("; ".join(rates))
        print(f"| {design} |", " | ".join(cells), "|", flush=True)


def million() -> None:
    """Print the time, and the memory beyond the input, for a million samples of width 768."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 120, 10**6)
    values = random.random((len(labels), 768), dtype=np.float32)
    for feature, function in enumerate(groups.parse("S5").irreps["standard"].basis.T):
        values[:, feature] += 0.05 * function[labels]
    spectrum = probes.spectrum  # so that its import is not counted
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.process_time()
    found = spectrum(values, labels=labels, group="S5")
    seconds = time.process_time() - start
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"{found.headline()}\n{seconds:.1f} s of processor time; the peak memory grew by {growth / 1024:.0f} MB.")


def on_samples(name: str, samples: int, width: int) -> Work:
    """The probes of noisy samples that hold the group's last two irreps."""
    group = groups.parse(name)
    random = np.random.default_rng(0)
    labels = np.arange(samples) % group.order
    planted = np.hstack([irrep.matrices[:, 0] for irrep in list(group.irreps.values())[-2:]])
    values = random.standard_normal((samples, width), dtype=np.float32)
    values += (planted @ random.normal(size=(planted.shape[1], width))).astype(np.float32)[labels]
    given = {"labels": labels, "group": group}
    return {
        "`spectrum(labels=)`": partial(probes.spectrum, values, **given),
        "the same with `together=`": partial(probes.spectrum, values, **given, together=np.arange(samples) // 50),
        "`cayley(labels=)`": partial(probes.cayley, values, **given),
        "the same with `force=True`": partial(probes.cayley, values, **given, force=True),
    }


def on_a_deep_model(file: str) -> Work:
    """The probes of a second layer."""
    model = md.load(file)
    return {
        '`spectrum(over="answer")`': partial(probes.spectrum, model, over="answer"),
        '`cayley(layer=1, over="answer")`': partial(probes.cayley, model, layer=1, over="answer"),
        "`feeding`": partial(probes.feeding, model),
    }


def on_prompts(model: nn.Module, names: Sequence[str | int]) -> Work:
    """Making prompts, probing them, and an edit."""
    words = hooks.prompts(model, TEMPLATES, names)

    def edited() -> None:
        with hooks.project(words, "blocks.3.hook_resid_post", remove=["2D_1"]):
            probes.spectrum(words, of=STREAM)

    return {
        "`hooks.prompts`": partial(hooks.prompts, model, TEMPLATES, names),
        "`spectrum` of every layer": partial(probes.spectrum, words),
        "`cayley` of one": partial(probes.cayley, words, of=STREAM),
        "`hooks.project`, and `spectrum` of one": edited,
    }


def print_times(cases: dict[str, Work]) -> None:
    """Print a table of processor time, with a column for each case."""
    first = next(iter(cases.values()))
    print("\n| Seconds |", " | ".join(cases), "|\n|---" + "|---" * len(cases) + "|")
    for name, warm_up in first.items():
        warm_up()  # so that no time includes an import
        cells = [f"{timeit(case[name], number=1, timer=time.process_time):.3f}" for case in cases.values()]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def speed(files: list[str]) -> None:
    """Print the time of each function, on small and large cases."""
    from transformers import AutoModelForCausalLM  # which takes seconds

    sizes = [("C12", 2000, 64), ("S5", 100_000, 768), ("C360", 20_000, 4096)]
    print_times({f"{name}, {samples:,} × {width}": on_samples(name, samples, width) for name, samples, width in sizes})
    if files:
        print_times({Path(file).stem: on_a_deep_model(file) for file in files})
    gpt2 = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    print_times({"GPT-2, weekdays": on_prompts(gpt2, WEEKDAYS), "GPT-2, 0 to 359": on_prompts(gpt2, range(360))})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["alarms", "million", "speed"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--draws", type=int, default=400)
    arguments = parser.parse_args()
    if arguments.what == "alarms":
        alarms(arguments.draws)
    elif arguments.what == "million":
        million()
    else:
        speed(arguments.files)
