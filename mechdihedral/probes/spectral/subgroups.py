"""The subgroups on whose cosets neurons are constant, or constant up to sign: generators for any group."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Unpack

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.groups import Group, PolygonGroup, fourier
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import Columns, register
from mechdihedral.probes.spectral.sinusoids import FACTORS
from mechdihedral.results import Table
from mechdihedral.tasks import seeded

INVARIANT = 0.8  # the least |correlation| of a neuron with its translate by each member; the score is then over 0.9


@dataclass(frozen=True, eq=False)
class Invariance:
    """Some neurons of a cluster, as functions u of one factor, obey u(x·h) = ±u(x) or u(h·x) = ±u(x) for h in H."""

    irrep: str
    factor: str
    cosets: str  # "left" for x·H, "right" for H·x
    order: int
    signed: bool  # some members negate the neurons
    generators: tuple[str, ...]  # a negating one has a minus sign
    neurons: int
    score: float  # the share of u's variance that is constant, up to those signs, on the cosets
    null: float  # the most that any non-trivial subgroup could score with shuffled elements
    members: Int[np.ndarray, " member"] = field(repr=False)
    signs: Int[np.ndarray, " member"] = field(repr=False)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Subgroups(Table[Invariance]):
    """A row for each subgroup found. It prints the commonest for each cluster, factor and side."""

    def shown(self) -> list[dict[str, Any]]:
        by_place: dict[tuple, list[dict]] = {}
        for row in self.records():
            by_place.setdefault((row["irrep"], row["factor"], row["cosets"]), []).append(row)
        shown = []
        for first, *others in by_place.values():
            alike = sum(row["neurons"] for row in (first, *others) if row["order"] == first["order"])
            shown.append(first | {"of this order": alike, "of": sum(row["neurons"] for row in (first, *others))})
        return shown


def _correlations(group: Group, values: Float[np.ndarray, "element member"]) -> dict[str, np.ndarray]:
    """Of u with u(·h) ("left" cosets) and with u(h·) ("right"), for every h: [h, member]."""
    blocks, power = fourier.transform(group, values), np.square(values).mean(0) + 1e-300
    return {
        "left": fourier.inverse(group, {name: block @ block.mT for name, block in blocks.items()}) / power,
        "right": fourier.inverse(group, {name: block.mT @ block for name, block in blocks.items()}) / power,
    }


def _grow(group: Group, allowed: Bool[np.ndarray, " element"], strength: np.ndarray, span: Any) -> tuple[int, ...]:
    """Generators of a subgroup inside `allowed` that cannot be extended, taking the strongest elements first."""
    generators: tuple[int, ...] = ()
    members, waiting = span(generators), np.flatnonzero(allowed)
    waiting = waiting[np.argsort(-strength[waiting].round(3), kind="stable")]
    while len(waiting := waiting[~np.isin(waiting, members) & allowed[group.table[np.ix_(members, waiting)]].all(0)]):
        if allowed[grown := span((*generators, int(waiting[0])))].all():
            generators, members = (*generators, int(waiting[0])), grown
        waiting = waiting[1:]
    return generators


def _has_no_frequencies(analysis: Analysis) -> bool:
    """Where there are frequencies, the phases and active sets say the same more exactly."""
    return not isinstance(analysis.group, PolygonGroup)


def _columns(analysis: Analysis, layer: int) -> Columns:
    if not _has_no_frequencies(analysis):
        return Columns()
    invariances = [each for each in subgroups(analysis, layer=layer).rows if each.factor == "a"]
    rows: dict[str, dict[str, Any]] = {}
    for name, neurons in analysis.layer(layer).members.items():
        sides = [[i for i in invariances if (i.irrep, i.cosets) == (name, side)] for side in ("left", "right")]
        best = max(sides, key=lambda side: sum(each.neurons * each.order for each in side))
        if best:
            counts = [each.neurons for each in best]
            rows[name] = {"subgroup_neurons": sum(counts) / len(neurons)}
            for measure in ("order", "score", "null"):
                rows[name][f"subgroup_{measure}"] = np.average(
                    [getattr(each, measure) for each in best], weights=counts
                )
    return Columns(clusters=rows)


@register(surveyed=_has_no_frequencies, columns=_columns)
def subgroups(source: Source, *, layer: int = 0, invariant: float = INVARIANT, **options: Unpack[Options]) -> Subgroups:
    """For each neuron, factor and side, the largest subgroup found that leaves it alone up to sign."""
    view = Analysis.of(source, **options).layer(layer)
    group, random, rows = view.group, seeded(0, "subgroups"), []
    span, squares = cache(lambda generators: group.subgroup(*generators)), np.diagonal(group.table)
    assigned = np.concatenate([np.zeros(0, dtype=int), *view.members.values()])
    irreps = [name for name, neurons in view.members.items() for _ in neurons]
    for factor, part in zip(FACTORS, view.pre.parts[:, :, assigned], strict=False):
        shuffled = _correlations(group, random.permutation(part))
        for side, correlation in _correlations(group, part).items():
            nulls = (1 + np.abs(np.delete(shuffled[side], group.identity, axis=0)).max(axis=0)) / 2
            allowed = np.abs(correlation) >= invariant
            for _ in range(group.order.bit_length()):  # a member's powers are members: this spares most of the search
                allowed &= allowed[squares]
            found: dict[tuple, list[tuple]] = {}
            for irrep, mask, values, null in zip(irreps, allowed.T, correlation.T, nulls, strict=True):
                generators = _grow(group, mask, np.abs(values), span)
                members = span(generators)
                key = (irrep, tuple(members.tolist()), tuple(np.where(values[members] < 0, -1, 1).tolist()))
                found.setdefault(key, []).append((generators, np.abs(values[members]).mean(), null))
            rows += [_row(group, factor, side, key, hits) for key, hits in found.items() if len(key[1]) > 1]
    rows.sort(key=lambda row: (irreps.index(row.irrep), row.factor, row.cosets, -row.neurons))
    return Subgroups(title=view.title("Invariant subgroups"), notes=view.notes, rows=tuple(rows))


def _row(group: Group, factor: str, side: str, key: tuple, hits: list[tuple]) -> Invariance:
    irrep, members, signs = key
    choices, scores, nulls = zip(*hits, strict=True)
    generators = Counter(choices).most_common(1)[0][0]
    labels = tuple("−" * (signs[members.index(each)] < 0) + group.names[each] for each in generators)
    return Invariance(
        irrep, factor, side, len(members), min(signs) < 0, labels, len(hits), float(np.mean(scores)),
        float(np.mean(nulls)), np.array(members), np.array(signs),
    )  # fmt: skip
