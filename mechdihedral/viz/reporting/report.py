"""The report: one page with everything known about a model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

from mechdihedral import probes
from mechdihedral.errors import InputError
from mechdihedral.glossary import TERMS
from mechdihedral.hooks.prompting import Prompts
from mechdihedral.notes import Note, cautions
from mechdihedral.probes import Options, Source, Survey
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.reporting.clusters import MAX_CLUSTERS, cluster_sections
from mechdihedral.viz.reporting.explorer import explorer_data
from mechdihedral.viz.reporting.findings import findings
from mechdihedral.viz.reporting.prompts import prompts_report
from mechdihedral.viz.reporting.topics import topics, without_opening

FRAME_PIXELS = 900


class Chapter:
    """What the report says of one group. A mixture has a chapter for the whole, and then one for each group.

    Attributes:
        name: The group's name in a mixture, and otherwise empty.
        prefix: Begins the names of its places on the page, so that they differ from another chapter's.
        findings: Its opening sentences.
        cautions: About the model or a layer.
        layers: Each layer's clusters.
        layer_tables: Each layer's table of them, as HTML.
        explorer: Figure 7's numbers, where there are any.
        topics: The further probes.
    """

    def __init__(self, survey: Survey, name: str = "", prefix: str = "") -> None:
        self.name = name
        self.prefix = prefix
        self.findings = findings(survey)
        self.cautions = _cautions(survey)
        self.layers = cluster_sections(survey)
        self.layer_tables = [without_opening(survey, graphs)._repr_html_() for graphs in survey.summary.layers]
        self.explorer = explorer_data(survey.contributions) if survey.contributions else None
        self.topics = topics(survey, in_mixture=bool(name))


def _cautions(survey: Survey) -> list[Note]:
    """The model's, and then each layer's own. Where there are several layers, those name theirs."""
    summary = survey.summary
    found = cautions(summary.notes)
    for layer, graphs in enumerate(summary.layers):
        for note in cautions(graphs.notes):
            is_named = len(summary.layers) == 1 or f"layer {layer}" in note.lower()
            if note not in summary.notes:
                found.append(note if is_named else Note(f"Layer {layer}: {note}", note.kind))
    return found


def _page(survey: Survey) -> Page:
    views = [Chapter(view, name, f"g{number}-") for number, (name, view) in enumerate(survey.views.items(), start=1)]
    return render(
        "report.html",
        height=FRAME_PIXELS,
        title=survey.summary.title,
        notes=(),  # each chapter has its own
        chapters=[Chapter(survey), *views],
        provenance=[note for note in survey.summary.notes if not cautions([note])],
        terms=TERMS,
        max_clusters=MAX_CLUSTERS,
    )


@contextmanager
def _without_collections() -> Iterator[None]:
    """Figures are many small objects. Met alive, they make the collector walk all of PyTorch's too, for 0.3 s."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def report(source: Source | Survey | Prompts, **options: Unpack[Options]) -> Page:
    """Gather every probe that applies, with its figures and an explorer for Figure 7, in one page.

    It opens with what was found and a picture of each cluster. A mixture gets that for each of its groups.

    Args:
        source: A cache of the whole table, a model, an `Analysis`, or the result of `probes.survey`. Or
            `hooks.prompts`, for a language model's spectra and graphs.
        **options: See `probes.Options`.

    Returns:
        A page that needs no network.

    Raises:
        InputError: If the source cannot be read.
        Stale: If a cache was made under other weights or hooks than its model has now.
    """
    if isinstance(source, Prompts):
        if options:
            raise InputError(f"The report on prompts has no options; leave {next(iter(options))}= out.")
        return prompts_report(source)
    survey = source if isinstance(source, Survey) else probes.survey(source, **options)
    with _without_collections():
        return _page(survey)
