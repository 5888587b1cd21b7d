"""Whether two models learned the same representation: a test of the paper's section 6.3."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.errors import InputError
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.comparison.angles import HingePair, joint_angle, separate_angles
from mechdihedral.probes.comparison.correlation import correlation
from mechdihedral.probes.comparison.overlap import best_matching, overlaps
from mechdihedral.probes.comparison.representation import Representation, representation
from mechdihedral.probes.comparison.results import Comparison, IrrepComparison
from mechdihedral.probes.comparison.score import Score
from mechdihedral.probes.comparison.symmetries import DRAWS, Symmetries
from mechdihedral.probes.registry import register
from mechdihedral.tasks import Task, seeded

HOW_TO_READ = Note(
    "A small angle or a high CCA is no evidence unless it beats its null. Two models have one representation, up to "
    "symmetry, if all their irreps pair off, the angle under one symmetry is near 0, and CCA after it is near 1."
)
TOO_MANY_SYMMETRIES = Note(
    "This group has too many automorphisms to search, so only translations were tried.", "caution"
)


@register(needs=[needs.pairs], per_layer=False, surveyed=False)
def compare(source: Source, other: Source, *, layer: int = 0, **options: Unpack[Options]) -> Comparison:
    """What two models of one group have in common: their irreps, their hinges and their activations.

    A model that is given (φ(a·t⁻¹), φ(t·b)) in place of (a, b), for an automorphism φ and an element t, is the same
    solution under other names. So each measure is also taken after the best such symmetry, and each has a null
    that is allowed the same freedom.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        other: Likewise. Its architecture may differ.
        layer: The layer of neurons, in both. A model without neurons is compared by its logits.
        **options: See `Options`. They apply to both, unless `other` is an `Analysis` with its own.

    Returns:
        The scores of the whole, and a mapping from each irrep that either learned to its own.

    Raises:
        InputError: If the two models' groups differ, or their task is not a product of two.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D10", progress=False)
        >>> round(md.probes.compare(model, model).cca.value, 3)
        1.0
    """
    analysis = Analysis.of(source, **options)
    other_analysis = other if isinstance(other, Analysis) else Analysis.of(other, **analysis.options)
    _require_same_inputs(analysis.task, other_analysis.task)
    first = representation(analysis, layer)
    second = representation(other_analysis, layer)
    symmetries = Symmetries(analysis.group)

    overlap, relabelled_overlap = overlaps(symmetries, first.shares, second.shares)
    matching = best_matching(symmetries, first.shares, second.shares)
    keeping_matching = np.ones(len(symmetries.automorphisms), dtype=bool)
    for irrep, partner in matching.items():
        keeping_matching &= symmetries.carrying(irrep, partner)
    together, best_symmetry = joint_angle(symmetries, _hinge_pairs(first, second, matching), keeping_matching)

    by_name, mean_angle = _by_irrep(analysis.task, first, second, matching, symmetries)

    correlate = partial(correlation, analysis.task, first.whole, second.whole)
    unmoved = symmetries.relabelling(0, analysis.group.identity)
    random = seeded(0, "shuffled correlation")
    shuffles = [random.permuted(unmoved, axis=1) for _ in range(DRAWS)]
    aligned = correlate(symmetries.relabelling(*best_symmetry), symmetries.drawn(keeping_matching))

    notes = [HOW_TO_READ, *_attributed("First model", first), *_attributed("Second model", second)]
    if not symmetries.complete:
        notes.append(TOO_MANY_SYMMETRIES)
    every_automorphism = np.ones_like(keeping_matching)
    return Comparison(
        title=f"Comparison, layer {layer}: {analysis.reader.title}; and {other_analysis.reader.title}",
        notes=tuple(notes),
        by_name=by_name,
        matching=matching,
        overlap=overlap,
        relabelled_overlap=relabelled_overlap,
        angle=mean_angle,
        joint_angle=together,
        cca=correlate(unmoved, shuffles),
        cca_among_copies=correlate(unmoved, symmetries.drawn(every_automorphism)),
        aligned_cca=None if aligned is None else replace(aligned, p=None),
    )


def _by_irrep(
    task: Task, first: Representation, second: Representation, matching: dict[str, str], symmetries: Symmetries
) -> tuple[dict[str, IrrepComparison], Score | None]:
    """The scores of each irrep that either model learned, and the mean of their angles."""
    partners = matching | {name: name for name in first.shares if name in second.shares}
    pairs = _hinge_pairs(first, second, partners)
    each_angle, mean_angle = separate_angles(symmetries, pairs)
    angles = {hinge.irrep: angle for (hinge, _), angle in zip(pairs, each_angle, strict=True)}
    unmoved = symmetries.relabelling(0, task.group.identity)
    correlations = {}
    for name in first.clusters.keys() & second.clusters.keys():
        copies = symmetries.drawn(symmetries.carrying(name, name))
        correlations[name] = correlation(task, first.clusters[name], second.clusters[name], unmoved, copies)
    by_name = {
        name: IrrepComparison(
            irrep=name,
            share=first.shares.get(name),
            other_share=second.shares.get(name),
            partner=partners.get(name),
            angle=angles.get(name),
            cca=correlations.get(name),
        )
        for name in symmetries.irreps
        if name in first.shares or name in second.shares
    }
    return by_name, mean_angle


def _require_same_inputs(task: Task, other: Task) -> None:
    is_same_group = np.array_equal(task.group.table, other.group.table)
    if not is_same_group or task.length != other.length or list(task.group.irreps) != list(other.group.irreps):
        raise InputError(f"compare needs two models of one group, in one order of elements, not of {task} and {other}.")


def _hinge_pairs(first: Representation, second: Representation, partners: dict[str, str]) -> list[HingePair]:
    return [
        (first.hinges[irrep], second.hinges[partner])
        for irrep, partner in partners.items()
        if irrep in first.hinges and partner in second.hinges
    ]


def _attributed(who: str, model: Representation) -> list[Note]:
    return [Note(f"{who}: {note}", note.kind) for note in model.notes]
