"""What an experiment is: the runs that it needs, and what it makes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from mechdihedral._util.checks import whole_number
from mechdihedral.paper.sample import Comparison, Sample
from mechdihedral.results.result import Row
from mechdihedral.sweeps.seeds import MAX_RUNS
from mechdihedral.sweeps.setting import Setting, setting
from mechdihedral.viz.canvas import Figure

MLP = "MLP"
TRANSFORMER = "transformer"

# The reduced sizes, which let every experiment run on a laptop.
MLP_SEEDS = 100
TRANSFORMER_SEEDS = 12
MAX_N = 64
TRANSFORMER_MAX_N = 32


@dataclass(frozen=True, eq=False)
class Need:
    """The seeds 0 to `seeds` − 1 of one setting, and what the experiment calls them."""

    label: str
    setting: Setting
    seeds: int


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The user's choices, as `reproduce` describes them."""

    recipe: str = "fast"
    seeds: int | None = None
    transformer_seeds: int | None = None
    max_n: int = MAX_N
    transformer_max_n: int = TRANSFORMER_MAX_N
    device: str = "cpu"
    options: Row = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, least in (("seeds", 1), ("transformer_seeds", 1), ("max_n", 2), ("transformer_max_n", 2)):
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, whole_number(name, value, least, MAX_RUNS))

    def need(self, label: str, seeds: int, group: str = "D18", arch: str = "mlp", **options: object) -> Need:
        """Runs with the experiment's own options. `seeds` is their reduced number, which the user's replaces."""
        chosen = self.seeds or seeds
        if arch == "transformer":
            chosen = self.transformer_seeds or chosen
        merged = {"recipe": self.recipe, **self.options, "arch": arch, **options}
        return Need(label, setting(group, merged, self.device), chosen)

    def mlp(self, group: str = "D18", seeds: int = MLP_SEEDS, label: str = MLP) -> Need:
        """The one-layer MLP."""
        return self.need(label, seeds, group)

    def transformer(self, group: str = "D18", seeds: int = TRANSFORMER_SEEDS, label: str = TRANSFORMER) -> Need:
        """The one-layer transformer."""
        return self.need(label, seeds, group, "transformer")

    def both(self) -> list[Need]:
        """The one-layer MLP and transformer on D18."""
        return [self.mlp(), self.transformer()]


@dataclass(frozen=True, eq=False)
class Findings:
    """What an experiment makes of its runs.

    Attributes:
        comparisons: Our figures beside the paper's.
        data: The numbers behind them.
        figure: Its picture. Without one, the comparisons are drawn.
    """

    comparisons: list[Comparison]
    data: pd.DataFrame
    figure: Figure | None = None


@dataclass(frozen=True)
class Experiment:
    """One figure or table.

    Attributes:
        title: Its place in the paper, and what it shows.
        needs: The runs that it needs under the user's choices.
        analyse: Its findings, from a sample for each need and the title.
    """

    title: str
    needs: Callable[[Scope], list[Need]]
    analyse: Callable[[list[Sample], str], Findings]


def stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Several tables as one, with their labels in the column `model`."""
    return pd.concat([table.assign(model=label) for label, table in tables.items()], ignore_index=True)


def all_clusters(samples: Iterable[Sample]) -> pd.DataFrame:
    """The samples' clusters as one table."""
    return stacked({sample.label: sample.clusters.reset_index() for sample in samples})


def row_by_row(compare: Callable[[Sample], Iterable[Comparison]]) -> Callable[[list[Sample], str], Findings]:
    """The analysis of an experiment that gives some rows for each sample, and has their clusters as its data."""

    def analyse(samples: list[Sample], title: str) -> Findings:
        return Findings([row for sample in samples for row in compare(sample)], all_clusters(samples))

    return analyse
