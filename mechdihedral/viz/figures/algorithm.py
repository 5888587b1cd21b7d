"""The inputs that Algorithm 1 certifies, what each of its terms explains, and where the rest lies."""

from typing import NamedTuple

import numpy as np

from mechdihedral.notes import counted, percent
from mechdihedral.probes import Algorithm
from mechdihedral.probes.logits.algorithm import PLACES, shown_terms
from mechdihedral.viz.canvas import BLUE, GREY, ORANGE, VERMILLION, Figure, Margins, Panel, framed, room_for

TERM_COLOURS = {"hinge": BLUE, "character": BLUE, "answer": ORANGE}
BINS = 60


class Bar(NamedTuple):
    """One part of the logits' variance, with the words on its left and on its right."""

    label: str
    share: float
    text: str
    colour: str


def _draw_certificate(panel: Panel, result: Algorithm) -> None:
    slack = result.certificate.slack
    holds = result.certificate.holds
    width = float(np.ptp([0, slack.min(), slack.max()])) / BINS or 1.0
    edges = width * np.arange(np.floor(slack.min() / width) - 1, np.ceil(slack.max() / width) + 2)  # 0 is an edge
    for chosen, colour, words in ((holds, BLUE, "certified"), (~holds, VERMILLION, "not certified")):
        counts, _ = np.histogram(slack[chosen], edges)
        panel.stairs(counts, edges, fill=True, color=colour, label=f"{words}: {chosen.sum():,}")
    panel.axvline(0, color="black", linewidth=1)
    panel.legend(loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)
    panel.set(xlabel="the account's margin, less twice the largest residual", ylabel="inputs")
    panel.set_title(f"The certificate: {percent(result.certified)} of the inputs")


def _bars(result: Algorithm) -> list[Bar]:
    terms = shown_terms(result.group, result.terms) | {"answer": result.terms["answer"]}
    bars = [
        Bar(f"{name} term, {counted(term.numbers, 'number')}", term.share, str(term), TERM_COLOURS[name])
        for name, term in terms.items()
    ]
    return bars + [Bar(PLACES[place], share, f"{share:.1%}", GREY) for place, share in result.remainder.items()]


def _draw_shares(panel: Panel, result: Algorithm, bars: list[Bar]) -> None:
    """The parts of the logits' variance end to end, so that together they reach 100%."""
    labels, shares, texts, colours = zip(*bars, strict=True)
    panel.barh(range(len(bars)), shares, left=np.cumsum(shares) - shares, color=colours, tick_label=labels)
    for place, text in enumerate(texts):
        panel.write(1.02, place, text, ha="left")
    ceiling = f"the most that a function of g = a⁻¹·c·b⁻¹ could explain: {result.terms['ceiling']}"
    panel.axvline(result.ceiling, color="black", linestyle=":", linewidth=1, label=ceiling)
    panel.set(xlim=(0, 1.005), xlabel="share of the logits' variance")
    panel.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    panel.invert_yaxis()


def algorithm(result: Algorithm) -> Figure:
    """Draw how near each input is to being certified, and what each term explains.

    Args:
        result: From `probes.algorithm`.

    Returns:
        A histogram of the inputs, in which those right of zero are certified. Below it is a bar for each term, with
        its null, and for each part of the remainder. A line marks the ceiling.
    """
    bars = _bars(result)
    margins = Margins(left=room_for(bar.label for bar in bars), right=1.75, top=0.3, bottom=0.75)
    drawn, (upper, lower) = framed(result.title, result.notes, (4.8, 1.6), margins, rows=2, height_ratios=(1, 2.2))
    _draw_certificate(upper, result)
    _draw_shares(lower, result, bars)
    drawn.legend(lower.lines, "outside lower right")
    return drawn
