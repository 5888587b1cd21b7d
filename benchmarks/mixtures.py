"""How often the default recipe reaches 100% on a mixture, with separate tokens and with shared ones.

Usage: python benchmarks/mixtures.py [SEEDS [MIXTURE...]]

It prints a line for each mixture and kind of token, with the unsolved runs' wrong answers by group, and the totals.
The one MIXTURE "random" stands for 60 that are drawn from the named groups of order 12 to 60.
"""

import sys
from collections import Counter

import numpy as np

import mechdihedral as md

FIRST_SEED = 7000  # the recipe was tuned on seeds below 1000
SEEDS = 5
MIXTURES = (
    *("D6+C12", "D6+S4", "C13+D12", "D9+C20", "D12+S4", "D18+C36", "Dic4+C45", "D7+A5", "D30+C60"),
    *("D6+A4+C16", "D10+C17+D15", "D8+S4+C30", "D18+C40+A5"),
)
DRAWN = 60
GROUPS = (
    *(f"D{n}" for n in range(6, 31)),
    *(f"C{n}" for n in range(12, 61)),
    *(f"Dic{n}" for n in range(3, 16)),
    *("A4", "S4", "A5"),
)


def drawn() -> list[str]:
    """Mixtures of two and of three groups in turn, in which every group is as likely as any other."""
    random = np.random.default_rng(0)
    return ["+".join(random.choice(GROUPS, size=2 + place % 2, replace=False)) for place in range(DRAWN)]


def wrong_answers(model: md.hooks.TaskModel) -> str:
    """Such as "0/2", for a model that fails two of its second group's inputs."""
    counts = [(1 - md.probes.performance(view).accuracy) * view.task.size for view in model.views().values()]
    return "/".join(str(round(count)) for count in counts)


def main(seeds: int, mixtures: list[str]) -> None:
    """Train and count."""
    solved: Counter[str] = Counter()
    for place, name in enumerate(mixtures):
        first = FIRST_SEED + place * seeds
        for tokens, ending in (("separate", ""), ("shared", ":shared")):
            models = md.train_many(name + ending, seeds=range(first, first + seeds), progress=False)
            failures = [wrong_answers(model) for model in models if not model.run.solved]
            solved[tokens] += seeds - len(failures)
            print(f"{name} {tokens}: {seeds - len(failures)} of {seeds}", *failures, flush=True)
    for tokens, count in solved.items():
        print(f"{tokens}: {count} of {seeds * len(mixtures)}")


if __name__ == "__main__":
    named = sys.argv[2:] or list(MIXTURES)
    main(int(sys.argv[1]) if sys.argv[1:] else SEEDS, drawn() if named == ["random"] else named)
