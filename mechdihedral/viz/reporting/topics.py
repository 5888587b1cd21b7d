"""The report's section for each further probe: a question in plain words, the probe's figures, and its table."""

from dataclasses import replace
from typing import get_args

from mechdihedral.probes import Survey
from mechdihedral.probes.registry import Part, Probe, Section
from mechdihedral.results.result import Result
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.figures.cayley import Drawing


def without_opening(survey: Survey, result: Result) -> Result:
    """A result without the notes that the report's opening has already given."""
    return replace(result, notes=tuple(note for note in result.notes if note not in survey.summary.notes))


def _figures(survey: Survey, probe: Probe, result: Result) -> list[Figure | Drawing]:
    plots = [plot for plot in probe.plots if plot.of == "result" and not plot.after]
    if survey.summary.task.length > 2:
        plots = [plot for plot in plots if not plot.pairs_only]
    return [plot.function(result) for plot in plots]


class Topic:
    """One probe, with its result for each layer and that result's figures."""

    def __init__(self, survey: Survey, probe: Probe, section: Section) -> None:
        self.name = probe.name
        self.heading = section.heading or probe.name.replace("-", " ").capitalize()
        self.method = section.method or probe.summary
        self.place = (get_args(Part).index(section.part), probe.name)
        self.results: list[tuple[int | None, Result, list[Figure | Drawing]]] = []
        for finding in survey.findings:
            if finding.probe is probe and finding.result.shown():
                result = without_opening(survey, finding.result)
                self.results.append((finding.layer, result, _figures(survey, probe, result) if section.figures else []))


def topics(survey: Survey, *, in_mixture: bool = False) -> list[Topic]:
    """A topic for each probe that declares a section and found something, in the order of the page.

    Args:
        survey: Of a model, or of one group of a mixture.
        in_mixture: Whether it is the second. A mixture is trained as a whole, so its own chapter has that run.
    """
    every = []
    for probe in {finding.probe.name: finding.probe for finding in survey.findings}.values():
        if probe.section is None:
            continue
        is_of_whole_run = probe.mixtures and probe.section.part == "training"
        if not (in_mixture and is_of_whole_run):
            every.append(Topic(survey, probe, probe.section))
    return sorted((topic for topic in every if topic.results), key=lambda topic: topic.place)
