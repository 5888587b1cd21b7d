"""Two ways to a dihedral cluster's reflection that see only PCA coordinates and labels (D.6).

Both count positions along the walk e, r^d, r^2d and so on, so that close mirrors get close votes. At large g a
single vote is often a few steps out. So each vote is corrected by the angle by which its pair misses, and the
votes are averaged round their circle, and not counted.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from einops import rearrange, reduce
from jaxtyping import Complex, Float, Int
from scipy.spatial.distance import cdist

from mechdihedral.analysis.analysis import Layer
from mechdihedral.notes import Note
from mechdihedral.probes.graphs.diagnosis import Diagnosis, Status
from mechdihedral.probes.graphs.display import reflection_names
from mechdihedral.probes.graphs.geometry import Vertices, flatten, stripes
from mechdihedral.probes.graphs.hinges import cluster_hinges
from mechdihedral.probes.graphs.pca import Embedding, Wanted, embed
from mechdihedral.probes.graphs.phases import Axis
from mechdihedral.probes.spectral.sinusoids import step_of
from mechdihedral.tasks.randomness import sample

STRIPES = 8  # of each factor; in a first layer they are nearly copies of each other
TOGETHER = 0.8  # the least support for an answer; one hinge gives 0.99, and a continuum can give 0.6
STANDARD_ERRORS = 2  # how far beyond the estimate a reflection is still a candidate
FLAT = 0.9  # of a stripe's variance that its plane must hold; several hinges have more dimensions
ONE_SIDED = 0.1  # the least contrast between the two ends of an axis; a pure graph has 1, and the character 0
ANSWERS = 8  # rotations, and as many reflections, whose inputs are matched

Tally = tuple[tuple[int, ...], float]
"""One method's candidates for k, and its support: the mean resultant length of its votes."""


@dataclass(frozen=True, kw_only=True)
class Reflections:
    """Each method's candidates for k: one, two neighbours that it cannot choose between, or none.

    Attributes:
        status: The cluster's.
        phases: From A_sum and B_dif.
        pairing: From the PCA of the preactivations.
        pairing_support: 1 where its votes are unanimous, and near 0 where they scatter.
        matching: From the PCA of the logit contribution.
        matching_support: Likewise; None where the layer writes no logits.
    """

    status: Status
    phases: tuple[int, ...]
    pairing: tuple[int, ...]
    pairing_support: float
    matching: tuple[int, ...]
    matching_support: float | None

    @property
    def by_method(self) -> dict[str, tuple[int, ...]]:
        """The three sets of candidates."""
        return {"phases": self.phases, "pairing": self.pairing, "matching": self.matching}

    def agreement(self, joined_by: str = "=") -> dict[str, bool | None]:
        """For "phases=pairing" and so on, whether the two share a candidate; None where either has none."""
        found: dict[str, bool | None] = {}
        for (first, one), (second, other) in combinations(self.by_method.items(), 2):
            both_answer = bool(one and other)
            found[f"{first}{joined_by}{second}"] = not set(one).isdisjoint(other) if both_answer else None
        return found

    @property
    def disputed(self) -> bool:
        """Whether two methods give answers with nothing in common."""
        return False in self.agreement().values()

    def caution(self, irrep: str) -> Note:
        """The sentence that must go with a disputed reflection."""
        answers = [
            f"{method} {reflection_names(candidates)}" for method, candidates in self.by_method.items() if candidates
        ]
        return Note(f"{irrep}: the methods disagree on the reflection ({', '.join(answers)}).", "caution")


def _tally(candidates: Collection[int], support: float) -> Tally:
    is_resolved = support >= TOGETHER and len(candidates) <= 2
    return tuple(sorted(candidates)) if is_resolved else (), support


def _on_circle(votes: Float[np.ndarray, "*batch"], period: float) -> Complex[np.ndarray, "*batch"]:
    return np.exp(2j * np.pi * votes / period)


def _steps(points: Complex[np.ndarray, "*batch"], period: float) -> Float[np.ndarray, "*batch"]:
    """The inverse of `_on_circle`, from -period/2 to period/2."""
    return np.asarray(np.angle(points) * period / (2 * np.pi))


def _circles(plane: Complex[np.ndarray, "*batch point"]) -> Complex[np.ndarray, "*batch point"]:
    """Ellipses from `flatten`, stretched into circles."""
    width = plane.real.std(axis=-1, keepdims=True)
    length = plane.imag.std(axis=-1, keepdims=True)
    return plane.real * length + 1j * plane.imag * width


def _lead(
    rotations: Complex[np.ndarray, "ring turn"], partners: Complex[np.ndarray, "ring turn"], period: float
) -> Float[np.ndarray, "ring turn"]:
    """The steps by which each rotation is ahead of its partner, on circles that they go round in `period` steps."""
    turning = np.sum(np.roll(rotations, -1, axis=1) * rotations.conj(), axis=1, keepdims=True)
    return np.sign(turning.imag) * _steps(rotations * partners.conj(), period)


def _pairing_votes(lines: Complex[np.ndarray, "stripe 2 turn"], factor: int) -> Float[np.ndarray, "stripe turn"]:
    """Each rotation's vote, from its farthest reflection and the steps by which the two miss a diameter."""
    modulus = lines.shape[2]
    rotations = lines[:, 0]
    reflections = lines[:, 1]
    # By angle: neighbours' distances differ so little that any bulge in the circle would decide.
    farthest = np.abs(np.angle(rotations[:, :, None] * reflections[:, None].conj())).argmax(axis=2)
    antipodes = -np.take_along_axis(reflections, farthest, axis=1)
    lead = _lead(rotations, antipodes, modulus)
    turns = np.arange(modulus)
    if factor == 0:  # along a the two families turn opposite ways
        return farthest + turns - lead
    return farthest - turns + lead


def by_pairing(vertices: Vertices, step: int) -> Tally:
    """The reflection from the preactivations (Figure 44).

    Each stripe is made circular in its plane. There r^i and its farthest reflection s·r^j lie on a diameter, and
    vote for i + j along a, or j - i along b. The two factors must have a candidate in common.

    Args:
        vertices: The joint cosets of a plane of D_n.
        step: d of its rotation generator.
    """
    modulus = len(vertices) // 2
    lines = stripes(vertices, STRIPES).astype(np.float64)
    plane = flatten(lines)
    is_flat = plane.var(axis=2).sum() > FLAT * lines.var(axis=2).sum()
    walk = np.arange(modulus) * step % modulus
    halves = rearrange(_circles(plane), "factor stripe (half turn) -> factor stripe half turn", half=2)
    families = halves[..., walk]

    candidates = []
    supports = []
    for factor in range(2):
        votes = _on_circle(_pairing_votes(families[factor], factor), modulus)
        resultant = votes.mean(keepdims=True)
        deviation = _steps(votes * resultant.conj(), modulus).std()
        error = deviation / np.sqrt(modulus)  # stripes repeat each other, so only one's votes are independent
        axis = Axis(position=_steps(resultant, modulus).item(), modulus=modulus, step=step)
        candidates.append(set(axis.candidates(STANDARD_ERRORS * error)))
        supports.append(float(np.abs(resultant).item()))
    from_a, from_b = candidates
    return _tally(from_a | from_b if is_flat and from_a & from_b else (), min(supports))


def greedy_matching(distances: Float[np.ndarray, "left right"]) -> Int[np.ndarray, " left"]:
    """Match in increasing order of distance. Taking every mutually nearest pair at once gives the same matching."""
    partners = np.empty(len(distances), dtype=int)
    rows = np.arange(len(distances))
    columns = np.arange(len(distances))
    while len(rows):
        nearest = distances.argmin(axis=1)
        is_mutual = distances.argmin(axis=0)[nearest] == np.arange(len(rows))
        partners[rows[is_mutual]] = columns[nearest[is_mutual]]
        is_free = np.ones(len(columns), dtype=bool)
        is_free[nearest[is_mutual]] = False
        rows = rows[~is_mutual]
        columns = columns[is_free]
        distances = distances[~is_mutual][:, is_free]
    return partners


def _negation(
    points: Float[np.ndarray, "answer 2 turn component"], answers: Int[np.ndarray, " answer"], position: float
) -> float:
    """Whether the mirror at `position` negates the logits (1) or fixes them (-1), when it moves b alone.

    Two inputs with the same a, whose answers are a rotation c and a reflection c', have b' = h·b for the
    reflection h = a⁻¹c'c⁻¹a. Their logits' overlap is fitted by the cosine of h's angle from the mirror.
    """
    modulus = points.shape[2]
    is_rotation = answers < modulus
    # Positions along the walk multiply as the powers of r do.
    between = (answers[~is_rotation] - answers[is_rotation, None])[:, :, None]
    turns = np.arange(modulus)
    mirrors = np.stack([between + 2 * turns, 2 * turns - between], axis=2)
    expected = -_on_circle(mirrors - position, modulus).real
    overlaps = np.einsum("rhtk,shtk->rsht", points[is_rotation], points[~is_rotation])
    scale = np.square(points).sum(axis=3).mean() * np.square(expected).sum()
    return float(np.sum(overlaps * expected) / scale) if scale > 0 else 0.0


def _matching_votes(families: Float[np.ndarray, "answer 2 turn component"]) -> Float[np.ndarray, "answer turn"]:
    """Each rotation's vote, from the reflection that it is matched with and the steps by which the two miss."""
    modulus = families.shape[2]
    matches = np.stack([greedy_matching(cdist(rotations, reflections)) for rotations, reflections in families])
    votes = (np.arange(modulus) + matches).astype(float)
    if modulus == 4:  # each family goes round twice, so here it has two points and no direction of turning
        return votes
    plane = flatten(rearrange(families, "answer half turn component -> answer (half turn) component"))
    rotations, reflections = np.split(_circles(plane), 2, axis=1)
    return votes - _lead(rotations, np.take_along_axis(reflections, matches, axis=1), modulus / 2)


def by_matching(
    points: Float[np.ndarray, "answer coset component"], answers: Int[np.ndarray, " answer"], step: int
) -> Tally:
    """The reflection from the logits (Algorithm 2).

    (a, b) and (a·h, h·b) have the same answer, and the same logits if h is the reflection. So for each answer the
    inputs whose a is r^i are matched greedily to those whose a is s·r^j, and each match votes for i + j. The mirror
    at right angles, half a turn further on, does as well. Of the two, the reflection is the one that negates.

    Args:
        points: The logits' centred coordinates, for some answers and each coset of a.
        answers: Those answers' cosets. They include rotations and reflections.
        step: d of the rotation generator.
    """
    modulus = points.shape[1] // 2
    period = modulus / 2
    walk = np.arange(modulus) * step % modulus
    families = rearrange(points, "answer (half turn) component -> answer half turn component", half=2)[:, :, walk]
    by_answer = _on_circle(_matching_votes(families), period).mean(axis=1)
    resultant = by_answer.mean(keepdims=True)
    estimate = _steps(resultant, period).item()
    error = _steps(by_answer * resultant.conj(), period).std() / np.sqrt(len(answers))

    halves, powers = np.divmod(answers, modulus)
    negation = _negation(families, halves * modulus + np.argsort(walk)[powers], estimate)
    axis = Axis(position=estimate if negation > 0 else estimate + period, modulus=modulus, step=step)
    left_open = axis.candidates(STANDARD_ERRORS * error) if abs(negation) >= ONE_SIDED else ()
    return _tally(left_open, float(np.abs(resultant).item()))


def _matched(layer: Layer, steps: dict[str, int]) -> dict[str, Tally]:
    """`by_matching` for some planes with their steps, from one pass over the inputs (a, a⁻¹c) of some answers c."""
    group = layer.group
    powers = sample(group.order // 2, ANSWERS)
    answers = np.concatenate([powers, group.order // 2 + powers])
    second_factors = group.table[group.inverse][:, answers].T
    rows = torch.from_numpy(np.arange(group.order) * group.order + second_factors).flatten()
    tallies = {}
    for found in embed(layer, [Wanted(name, layer.members[name]) for name in steps], "logit contribution", rows):
        pattern = "(answer half repeat turn) component -> answer (half turn) component"
        sizes = {"answer": len(answers), "half": 2, "turn": found.cosets // 2}
        by_coset = reduce(found.coordinates.astype(np.float64), pattern, "mean", **sizes)
        tallies[found.irrep] = by_matching(by_coset, found.classes[answers], steps[found.irrep])
    return tallies


def reflections(layer: Layer, embedding: Embedding, found: Diagnosis) -> Reflections:
    """A whole cluster of a plane of D_n by the two geometric methods, beside what its phases have `found`."""
    irrep = embedding.irrep
    steps = {name: step for name in layer.members if (step := step_of(layer.group, name))}
    pairing, pairing_support = layer.shared(("paired", irrep), lambda: by_pairing(embedding.vertices(), steps[irrep]))
    matched = layer.shared("matched", lambda: _matched(layer, steps)) if layer.writes_logits else {}
    matching, matching_support = matched.get(irrep, ((), None))
    # Over several hinges the votes can settle on a mean axis that is no neuron's.
    has_one_axis = cluster_hinges(layer)[irrep].arrangement not in ("several", "continuum")
    return Reflections(
        status=found.status,
        phases=found.candidates,
        pairing=pairing if has_one_axis else (),
        pairing_support=pairing_support,
        matching=matching if has_one_axis else (),
        matching_support=matching_support,
    )
