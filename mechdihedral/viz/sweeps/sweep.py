"""The whole figure of a sweep."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import pandas as pd

from mechdihedral.errors import InputError, require_choice
from mechdihedral.notes import counted, listed
from mechdihedral.viz.canvas import SMALL_SIZE, Figure, add_panels, canvas
from mechdihedral.viz.labels import setting_label
from mechdihedral.viz.sweeps import irreps, scores
from mechdihedral.viz.sweeps.runs import Runs, by_group, by_setting, differing

if TYPE_CHECKING:
    from mechdihedral.sweeps import Sweep

Part = Literal["irreps", "scores"]

DEFAULT_SCORES = ("test_accuracy", "fits_accuracy", "clusters", "r2")  # every format has these
MOST_SCORES = 6  # side by side
MOST_AXES = 6  # a row of scores each; `against` chooses among more
# In inches.
SCORE_SIZE = (2.3, 2.4)
LEGEND_WIDTH = 1.8
LEAST_WIDTH = 7.5
FRAME_HEIGHT = 0.4
ROW_GAP = 0.15

ENDINGS = {"unsolved": "under 100%", "diverged": "diverged and left out", "failed": "failed and left out"}
SCORES_KEY = "A point is a run, × one under 100%, and a large marker the mean. Dotted lines and dashes are controls."


def _names(chosen: str | Iterable[str]) -> list[str]:
    return [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))


def _scores(settings: Sequence[Runs], chosen: str | Iterable[str] | None) -> list[str]:
    names = _names(DEFAULT_SCORES if chosen is None else chosen)
    if not 1 <= len(names) <= MOST_SCORES:
        raise InputError(f"Give from 1 to {MOST_SCORES} scores, not {len(names)}.")
    tables = [table.infer_objects() for runs in settings for table in (runs.measured, runs.clusters)]
    numeric = [name for table in tables for name in table.select_dtypes(["number", "bool"])]
    for name in names:
        require_choice("score", name, dict.fromkeys([*DEFAULT_SCORES, *numeric]))
    return names


def _against(axes: Sequence[str], chosen: str | Iterable[str] | None) -> list[str]:
    names = _names(chosen or axes[:MOST_AXES] or "seed")
    for name in names:
        if name not in (*axes, "seed"):
            raise InputError(f"{name!r} did not vary in this sweep; choose {listed([*axes, 'seed'], 'or')}.")
    return names


def _title(settings: Sequence[Runs], axes: Sequence[str], layer: int) -> str:
    """What all the runs have in common, and how many fell short."""
    statuses = pd.concat([runs.every_run["status"] for runs in settings])
    common = setting_label(settings[0].chosen(name for name in ("group", "arch", "recipe") if name not in axes))
    endings = [f"{(statuses == status).sum()} {words}" for status, words in ENDINGS.items() if status in set(statuses)]
    outcome = f" ({', '.join(endings)})" if endings else ", all at 100%"
    is_deep = any(runs.depth > 1 for runs in settings)
    pieces = [counted(len(statuses), "run") + outcome, common, f"layer {layer}" if is_deep else ""]
    return "; ".join(piece for piece in pieces if piece)


def sweep(
    result: "Sweep",
    part: Part | None = None,
    *,
    score: str | Iterable[str] | None = None,
    against: str | Iterable[str] | None = None,
    group: str | None = None,
    layer: int = 0,
) -> Figure:
    """Which irreps a sweep's runs learn, and their scores against each axis that varied.

    Each setting is drawn apart. Runs under 100% count, and runs that diverged or failed are counted in the title.

    Args:
        result: From `sweep` or `sweeps.open_sweep`.
        part: "irreps" or "scores" alone. By default both.
        score: Columns of runs.csv or clusters.csv. A cluster's score is averaged over each run's clusters. By default
            the test accuracy, the accuracy under substitution, the number of clusters and R².
        against: Some of `result.axes`, or "seed". By default the first six axes, or the seed if none varied.
        group: Draw only the runs on this group, named as in runs.csv.
        layer: The layer whose irreps and clusters are drawn. The columns of runs.csv are of layer 0.

    Returns:
        A panel of irreps for each group, and a row of scores for each axis.

    Raises:
        InputError: If the sweep has no runs, or no such score, axis, group or layer.
    """
    if part is not None:
        require_choice("figure of a sweep", part, get_args(Part))
    if part == "irreps" and (score or against):
        raise InputError("The figure of irreps has no scores; leave out the score and what it is against.")
    settings = by_setting(result, layer)
    if not settings:
        raise InputError("The sweep has no runs to draw yet.")
    if group is not None:
        require_choice("group", group, dict.fromkeys(runs.values["group"] for runs in settings))
        settings = [runs for runs in settings if runs.values["group"] == group]
    axes = differing(settings, result.axes)
    deep_enough = [runs for runs in settings if 0 <= layer < runs.depth]
    if not deep_enough:
        raise InputError(f"No model of this sweep has a layer {layer}; they count from 0.")

    groups = by_group(deep_enough) if part != "scores" else []
    score_rows = _against(axes, against) if part != "irreps" else []
    chosen = _scores(settings, score)
    columns = len(chosen) if score_rows else 1

    title = _title(settings, axes, layer)
    width = max(SCORE_SIZE[0] * columns + LEGEND_WIDTH, LEAST_WIDTH)
    heights = [irreps.height(own) for own in groups] + [SCORE_SIZE[1]] * len(score_rows)
    height = sum(heights) + FRAME_HEIGHT
    drawn, whole = canvas(title, result.notes, (width, height))
    whole.remove()  # each row gets a grid of its own, so that one's long labels do not squeeze the others
    rows = drawn.figure.add_gridspec(len(heights), height_ratios=heights, hspace=ROW_GAP * len(heights) / height)
    for row, own in enumerate(groups):
        irreps.draw(add_panels(rows[row].subgridspec(1, 1)), own, differing(own, axes))
    for row, axis in enumerate(score_rows, start=len(groups)):
        (panels,) = add_panels(rows[row].subgridspec(1, columns), squeeze=False)
        scores.draw(panels, settings, chosen, axis, axes)
    if score_rows:
        drawn.figure.supxlabel(SCORES_KEY, fontsize=SMALL_SIZE)
    return drawn
