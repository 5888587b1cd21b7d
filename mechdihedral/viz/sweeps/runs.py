"""A sweep's runs, arranged for drawing. Two settings are never pooled."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import pandas as pd

from mechdihedral.results.result import Row

if TYPE_CHECKING:
    from mechdihedral.sweeps import Sweep

SOLVED = ("ok", "unconverged")
MEASURED = (*SOLVED, "unsolved")  # the others have no weights to probe
CONTROLS = {"fits_accuracy": "control_accuracy"}  # any other score's null ends in _null


@dataclass(frozen=True, kw_only=True, eq=False)
class Runs:
    """The runs of one setting.

    Attributes:
        values: The setting's columns.
        every_run: A row for each run however it ended, by its key.
        clusters: Their clusters in the layer that is drawn, by their run's key.
    """

    values: Row
    every_run: pd.DataFrame
    clusters: pd.DataFrame

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The runs that were probed, whether or not they reached 100%."""
        return self.every_run[self.every_run["status"].isin(MEASURED)]

    @property
    def depth(self) -> int:
        """The models' layers of neurons, and at least 1."""
        return max(self.values["layers"] * self.values["mlp_layers"], 1)

    def chosen(self, names: Iterable[str]) -> Row:
        """Its values of some settings."""
        return {name: self.values.get(name) for name in names}

    def scores(self, name: str) -> pd.DataFrame:
        """The `seed`, `status`, `score` and `null` of each run that has a score. A cluster's is the run's mean."""
        # A cluster's row repeats some of its run's. R² is in both tables, but only a cluster's has a null.
        of_clusters = name == "r2" or (name in self.clusters and name not in self.measured)
        table = self.clusters if of_clusters else self.measured
        null = CONTROLS.get(name, f"{name}_null")
        found = self.measured[["seed", "status"]].assign(score=_by_run(table, name), null=_by_run(table, null))
        return found.dropna(subset="score")

    def of_view(self, view: str) -> "Runs":
        """A mixture's runs, with the clusters of one of its groups."""
        own = self.clusters[self.clusters["view"] == view]
        return replace(self, values=self.values | {"view": view}, clusters=own)


def _by_run(table: pd.DataFrame, name: str) -> pd.Series:
    """A column's mean for each run. A mixture has some only for each of its groups, as view1_NAME and so on."""
    columns = [name] if name in table else table.filter(regex=rf"^view\d+_{re.escape(name)}$").columns
    return table[columns].astype(float).mean(axis=1).groupby(level=0).mean()


def by_setting(sweep: "Sweep", layer: int) -> list[Runs]:
    """Each setting's runs, in the order of the axes' values."""
    rows: dict[str, list[Row]] = {}
    for row in sweep.records():
        rows.setdefault(row["setting"], []).append(row)
    clusters = sweep.clusters.set_index("key")
    in_layer = clusters[clusters["layer"] == layer]
    settings = [
        Runs(values=own[0], every_run=pd.DataFrame(own).set_index("key"), clusters=in_layer[in_layer["setting"] == key])
        for key, own in rows.items()
    ]
    return sorted(settings, key=lambda runs: [place(runs.values, axis) for axis in sweep.axes])


def place(values: Mapping[str, object], axis: str) -> tuple[bool, float, str]:
    """Sorts a setting along one axis: groups by their order, numbers by size, and then words."""
    value = values.get(axis)
    size = values["order"] if axis == "group" else value
    if isinstance(size, Real):
        return False, float(size), str(value)
    return True, 0, str(value)


def grouped(settings: Iterable[Runs], names: Sequence[str]) -> list[list[Runs]]:
    """The settings that agree in all of `names`, together."""
    alike: dict[str, list[Runs]] = {}
    for runs in settings:
        alike.setdefault(repr(runs.chosen(names)), []).append(runs)
    return list(alike.values())


def by_group(settings: Iterable[Runs]) -> list[list[Runs]]:
    """The settings of each group together. A mixture comes once for each of its groups that has a cluster."""
    panels = []
    for alike in grouped(settings, ["group"]):
        views = pd.concat([runs.clusters for runs in alike]).get("view", pd.Series()).dropna().unique()
        panels += [[runs.of_view(view) for runs in alike] for view in views] or [alike]
    return panels


def differing(settings: Sequence[Runs], axes: Iterable[str]) -> list[str]:
    """The axes on which some settings differ."""
    return [axis for axis in axes if len(grouped(settings, [axis])) > 1]
