"""What an experiment is: the runs that it needs, and what it makes of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mechdihedral.paper.statistics import Comparison, Sample
from mechdihedral.sweeps.grid import Setting, setting
from mechdihedral.viz.canvas import Figure

Samples = dict[Any, Sample]
Needs = dict[Any, tuple[Setting, int]]  # label -> setting, and how many seeds of it


@dataclass(frozen=True)
class Scope:
    """The user's choices. Each experiment's own sizes are the reduced ones."""

    recipe: str = "fast"
    seeds: int | None = None
    transformer_seeds: int | None = None
    max_n: int = 64
    transformer_max_n: int = 32
    device: str = "cpu"

    def need(self, seeds: int, group: str = "D18", arch: str = "mlp", **options: Any) -> tuple[Setting, int]:
        chosen = (arch == "transformer" and self.transformer_seeds) or self.seeds or seeds
        options.setdefault("recipe", self.recipe)
        return setting(group, arch, device=self.device, **options), chosen

    def both(self, group: str = "D18", seeds: tuple[int, int] = (100, 12), **options: Any) -> Needs:
        """The one-layer MLP and transformer."""
        return {
            "MLP": self.need(seeds[0], group, **options),
            "transformer": self.need(seeds[1], group, "transformer", **options),
        }


@dataclass(frozen=True, eq=False)
class Outcome:
    comparisons: list[Comparison]
    data: pd.DataFrame
    figure: Figure | None = None  # without one, the comparisons are drawn


@dataclass(frozen=True)
class Experiment:
    title: str
    needs: Callable[[Scope], Needs]
    analyse: Callable[[Samples, str], Outcome]


def stacked(frames: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """The samples' tables as one, with their labels in a column."""
    return pd.concat([frame.assign(model=str(label)) for label, frame in frames.items()], ignore_index=True)
