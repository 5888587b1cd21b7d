"""Training curves."""

import numpy as np

from mechdihedral.core.runs import Run
from mechdihedral.errors import InputError
from mechdihedral.viz.canvas import LEAST_LOSS, Figure, Margins, Panel, framed
from mechdihedral.viz.labels import number_label

SIDES = {"train": "-", "test": "--"}
OF_WORDS = {"train": "the positions that training had reached", "test": "every position"}
LOG_FROM = 100  # the ratio of the largest loss to the least, from which a scale has two powers of ten to show


def scale_losses(panel: Panel) -> None:
    """A log scale, unless the panel's losses span little, as under smoothed labels."""
    least, most = panel.dataLim.intervaly
    if most >= LOG_FROM * least > 0:
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter(lambda loss, _: number_label(loss))  # matplotlib's own is slow to typeset
        panel.minorticks_off()


def training(run: Run | None) -> Figure:
    """Draw the loss and accuracy over the steps.

    Args:
        run: `model.run`.

    Returns:
        A panel for each, with a line for each side of the split. Running products have one for the whole of
        fresh words, and one for as much of them as training had reached.

    Raises:
        InputError: If the model has no run.
    """
    if run is None:
        raise InputError("This model has no training history: only models from train have one.")
    drawn, (loss, accuracy) = framed(run.title, run.warnings, (3.4, 2.5), Margins(left=0.75), columns=2)
    history = run.records()
    steps = [point["step"] for point in history]
    for side, style in SIDES.items():
        if f"{side}_loss" not in history[0]:  # nothing was held out
            continue
        label = side if run.word_length is None else OF_WORDS[side]
        scores = np.array([(point[f"{side}_loss"], point[f"{side}_accuracy"]) for point in history], dtype=float)
        loss.plot(steps, scores[:, 0].clip(LEAST_LOSS), style, label=label)
        accuracy.plot(steps, scores[:, 1], style, label=label)
    loss.set(xlabel="step", ylabel="cross-entropy")
    scale_losses(loss)
    accuracy.set(xlabel="step", ylabel="accuracy", ylim=(-0.03, 1.03))
    accuracy.legend()
    return drawn
