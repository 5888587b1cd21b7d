"""The report on a language model's prompts: the spectrum at every layer, and the graphs at three depths."""

from mechdihedral import probes
from mechdihedral.hooks.prompting import Prompts
from mechdihedral.results.result import Result
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.figures.cayley import Drawing, cayley
from mechdihedral.viz.figures.spectrum import spectrum
from mechdihedral.viz.page import Page, render

FRAME_PIXELS = 900


def prompts_report(words: Prompts) -> Page:
    """The page that `viz.report` gives for prompts. Its depths are fixed, so that none is picked for what it shows."""
    words = words.remembering()
    spectra = probes.spectrum(words)
    first, *later = words.hooks
    middle = later[(len(later) - 1) // 2]
    depths = dict.fromkeys([first, middle, later[-1]])
    parts: dict[str, tuple[Result, list[Figure | Drawing]]] = {"Layer by layer": (spectra, [spectrum(spectra)])}
    for hook in depths:
        graphs = probes.cayley(words, of=hook)
        parts[f"Graphs at {hook}"] = (graphs, [cayley(graphs)] if graphs else [])
    return render(
        "prompts.html",
        height=FRAME_PIXELS,
        title=f"{words.title}, as {words.group.name}",
        notes=words.notes,
        finding=f"At {middle}, midway through the model: {spectra[middle].headline()}",
        words=words,
        parts=parts,
    )
