"""Running products: how far a model keeps track, its state's graphs, and a word that it gets wrong."""

import textwrap

import numpy as np
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from mechdihedral.probes.sequences.counterexample import Counterexample
from mechdihedral.probes.sequences.stretches import Stretch
from mechdihedral.probes.sequences.swapping import Swap
from mechdihedral.probes.sequences.tracking import Tracking
from mechdihedral.viz.canvas import (
    BLUE,
    GREY,
    LABEL_SIZE,
    ORANGE,
    SMALL_SIZE,
    VERMILLION,
    Figure,
    Panel,
    canvas,
    literal,
)
from mechdihedral.viz.figures.cayley import Drawing, cayley

SPELT_TOKENS = 40  # a longer word's tokens are not written under its figure
UNIT_RANGE = (-0.03, 1.03)
ONE_COSET = "1/|H|, where the errors lie in H"


def _with_subgroups(stretches: tuple[Stretch, ...]) -> list[tuple[Stretch, float]]:
    """Those that name a subgroup, each with the accuracy of a model that knows only its cosets."""
    return [(each, 1 / len(each.subgroup)) for each in stretches if each.subgroup and each.side]


def _draw_accuracy(panel: Panel, result: Tracking) -> None:
    lengths = np.arange(1, len(result.accuracy) + 1)
    panel.plot(lengths, result.accuracy, color=BLUE, linewidth=1.2)
    for number, (stretch, level) in enumerate(_with_subgroups(result.stretches)):
        span = [max(stretch.shortest - 1, 1), stretch.longest]
        panel.plot(span, [level, level], color=ORANGE, linewidth=2.5, label=None if number else ONE_COSET)
    panel.axhline(1 / result.group.order, color=GREY, linestyle=":", label="chance")
    panel.axvline(result.task_length, color=GREY, linestyle="--", linewidth=0.8, label="the task's length")
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter(ScalarFormatter())
    panel.set(xlabel="tokens read", ylabel="accuracy", ylim=UNIT_RANGE)
    panel.legend()


def _draw_swap(panel: Panel, swap: Swap) -> None:
    bars = panel.bar(["the product's", "others"], [swap.followed, swap.control], color=[BLUE, GREY])
    panel.bar_label(bars, fmt="{:.1%}", fontsize=SMALL_SIZE)
    panel.set(xlabel=f"{swap.directions} of {swap.width} directions swapped", ylabel="later answers that follow")
    panel.set_ylim(UNIT_RANGE)


def _draw_stages(panel: Panel, result: Tracking) -> None:
    steps = np.array([stage.step for stage in result.stages])
    panel.plot(steps, [stage.accuracy for stage in result.stages], "o-", color=BLUE, markersize=3)
    partial = _with_subgroups(result.stages)
    if partial:
        partial_steps = np.array([stage.step for stage, _ in partial])
        levels = [level for _, level in partial]
        panel.plot(partial_steps, levels, "_", color=ORANGE, markersize=12, markeredgewidth=2.5)
        panel.set_title(f"orange: {ONE_COSET}", fontsize=SMALL_SIZE)  # a legend's mark would look like one of them
    panel.axhline(1 / result.group.order, color=GREY, linestyle=":")
    scored = result.stages[0]
    panel.set(xlabel="step", ylabel=f"accuracy at lengths {scored.shortest} to {scored.longest}", ylim=UNIT_RANGE)


def tracking(result: Tracking) -> Figure:
    """Draw the accuracy by position, the swap beside its control, and any stages of training.

    Args:
        result: From `probes.tracking`. `viz.cayley(result.graphs)` draws its state's graphs.

    Returns:
        A panel for each. Orange marks the accuracy of a model that knows only the cosets of the errors' subgroup.
    """
    widths = [5.2, *([2.2] if result.swap else []), *([3.4] if result.stages else [])]
    size = (max(sum(widths), 6.5), 3.5)
    drawn, axes = canvas(result.title, result.notes, size, 1, len(widths), width_ratios=widths, squeeze=False)
    _draw_accuracy(axes[0, 0], result)
    if result.swap:
        _draw_swap(axes[0, 1], result.swap)
    if result.stages:
        _draw_stages(axes[0, -1], result)
    return drawn


def _only_words(title: str, notes: tuple[str, ...], text: str) -> Figure:
    drawn, panel = canvas(title, notes, (7.4, 1.6))
    panel.set_axis_off()
    panel.write(0.5, 0.5, textwrap.fill(text, 90), size=LABEL_SIZE)
    return drawn


def state(result: Tracking) -> Drawing | Figure:
    """Draw the graphs of a running model's state, or say that it has none."""
    if not result.graphs:
        return _only_words(result.title, result.notes, "No graph was found in the state.")
    return cayley(result.graphs)


def counterexample(result: Counterexample) -> Figure:
    """Draw the model's margin along the word that it gets wrong.

    Args:
        result: From `probes.counterexample`.

    Returns:
        The margin after each token, down to the wrong answer; or, where no word was found, what was tried.
    """
    if result.tokens is None:
        return _only_words(result.title, result.notes, result.headline())
    margins = [row["margin"] for row in result.positions]
    lengths = np.arange(1, len(margins) + 1)
    drawn, panel = canvas(result.title, result.notes, (7.4, 3.4))
    panel.plot(lengths, margins, ".-", color=BLUE)
    last = result.positions[-1]
    mistake = literal(f"answers {last['answer']}, for {last['product']}")
    panel.plot(lengths[-1:], margins[-1:], "X", color=VERMILLION, markersize=9, label=mistake)
    panel.axhline(0, color=GREY, linestyle=":")
    if len(margins) <= SPELT_TOKENS:
        is_wide = max(map(len, result.word)) > 2
        panel.set_xticks(lengths, map(literal, result.word), rotation=90 if is_wide else 0)
    else:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(xlabel=f"the word's {len(margins)} tokens", ylabel="margin of the right answer")
    panel.legend()
    return drawn
