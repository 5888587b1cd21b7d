"""What was found, in plain sentences."""

from mechdihedral.notes import Claim, percent, supports
from mechdihedral.probes import Algorithm, Summary, Survey, needs
from mechdihedral.probes.claims import LEARNED, has_learned
from mechdihedral.probes.logits.performance import has_sides
from mechdihedral.results.result import Result
from mechdihedral.tasks import Running


def _accuracy(summary: Summary) -> Claim:
    """The score and, where that rules the account out, what it means for the rest of the page."""
    performance = summary.performance
    scores = performance.scores
    task = summary.task
    sides = f" ({performance.brief})" if has_sides(scores) else ""
    score = f"On {task}, the model gets {percent(performance.accuracy)} of the {task.size:,} inputs right{sides}."
    if task.is_random:
        doubt = "This table is random, so it can only be memorised"
    elif task.fault is not None:
        doubt = "This table is no group's"
    elif has_learned(scores):
        return Claim(score, holds=True)
    elif scores.get("train_accuracy", 0) >= LEARNED:  # a memoriser, or the step of a task with few tokens
        doubt = "It gets most of its training rows right, but not most of the others"
    else:
        doubt = "It has not learned the product"
    return Claim(f"{score} {doubt}: nothing below is evidence of how a network multiplies.", holds=False)


def _layer(graphs: Result, layer: int, layers: int) -> Claim:
    headline = graphs.headline() or "No clusters were found."
    return Claim(f"Layer {layer}: {headline}" if layers > 1 else headline, holds=supports(headline))


def _sharing(survey: Survey) -> list[str]:
    found = [each for each in survey.findings if each.probe.name == "sharing"]
    return [(f"Layer {each.layer}: " if found[1:] else "") + each.result.headline() for each in found]


def _feeding(survey: Survey) -> list[str]:
    return [each.result.headline() for each in survey.findings if each.probe.name == "feeding" and each.result.shown()]


def _votes(survey: Survey) -> list[str]:
    return [survey.contributions.claim()] if survey.contributions else []


def _whole_tests(survey: Survey) -> list[str]:
    """The headlines of the two tests of the whole account."""
    found = (survey.ablation, survey.find("algorithm", Algorithm))
    return [result.headline() for result in found if result is not None and result.headline()]


def _of_running_products(survey: Survey) -> list[str]:
    """The headlines of the probes that are for them alone, and how far the step can speak for the model."""
    own = [each for each in survey.findings if needs.running in each.probe.needs]
    of_words = [each.result.headline() for each in sorted(own, key=lambda each: each.probe.name != "tracking")]
    of_step = [note for step in survey.views.values() for note in step.summary.notes if note.kind == "provenance"]
    return [*of_words, *(note for note in of_step if note not in survey.summary.notes)]


def findings(survey: Survey) -> list[str]:
    """The sentences that open the report, or one group's part of it."""
    if isinstance(survey.summary.task, Running):
        return _of_running_products(survey)
    layers = survey.summary.layers
    return [
        _accuracy(survey.summary),
        *(_layer(graphs, layer, len(layers)) for layer, graphs in enumerate(layers)),
        *_feeding(survey),
        *_sharing(survey),
        *_votes(survey),
        *_whole_tests(survey),
    ]
