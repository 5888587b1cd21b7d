"""The reflection generator three ways (D.6, Table 7). The two geometric ways see only coordinates and labels."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.groups import Dihedral
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.graphs import cycles
from mechdihedral.probes.graphs.diagnosis import diagnoses
from mechdihedral.probes.graphs.pca import embed
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results import ByCluster
from mechdihedral.tasks import sample

PAIRS = 2_000_000  # distances that either method computes for one cluster, at most


def _mode(votes: Int[np.ndarray, " vote"]) -> tuple[int, float]:
    counts = np.bincount(votes)
    return int(counts.argmax()), float(counts.max() / len(votes))


def by_pairing(vertices: cycles.Vertices) -> tuple[int, float]:
    """Figure 44: the modal k over the stripes, and its share of their votes.

    In each stripe, made circular in its plane, the farthest pair r^i, s·r^j is antipodal. Walking both families
    from there keeps i + j (along a) or j - i (along b) constant, and that constant is k.
    """
    modulus = len(vertices) // 2
    plane = cycles.flatten(cycles.stripes(vertices, max(PAIRS // (2 * modulus**2), 2)))
    points = (plane / (plane.std(axis=2, keepdims=True) + 1e-300)) @ np.array([1, 1j])
    distances = np.abs(points[..., :modulus, None] - points[..., None, modulus:])
    i, j = np.divmod(distances.reshape(*points.shape[:2], -1).argmax(axis=2), modulus)
    return _mode(np.concatenate([j[0] + i[0], j[1] - i[1]]) % modulus)


def _greedy(distances: Float[np.ndarray, "left right"]) -> Int[np.ndarray, " left"]:
    """Match in increasing order of distance. Taking every mutually nearest pair at once gives the same matching."""
    partner, rows, columns = np.empty(len(distances), dtype=int), np.arange(len(distances)), np.arange(len(distances))
    while len(rows):
        left = distances[np.ix_(rows, columns)]
        nearest = left.argmin(axis=1)
        mutual = left.argmin(axis=0)[nearest] == np.arange(len(rows))
        partner[rows[mutual]] = columns[nearest[mutual]]
        rows, columns = rows[~mutual], np.delete(columns, nearest[mutual])
    return partner


def by_matching(vertices: cycles.Vertices) -> tuple[tuple[int, ...], float]:
    """Algorithm 2: the modal k over the matched pairs, and its share of them.

    (a, b) and (a·sr^k, sr^k·b) have the same answer and the same logits. So within each coset of the answer, the
    vertices where a is r^i are matched to those where it is s·r^j, and each match votes for i + j. For even g,
    k + g/2 leaves the logits alone as well, and both are returned.
    """
    modulus = len(vertices) // 2
    quotient, period, votes = Dihedral(modulus), modulus if modulus % 2 else modulus // 2, []
    for answer in sample(2 * modulus, max(PAIRS // (8 * modulus**2), 2)):
        points = vertices[np.arange(2 * modulus), quotient.table[quotient.inverse, answer]]
        partner = _greedy(np.linalg.norm(points[:modulus, None] - points[modulus:], axis=2))
        votes.append((np.arange(modulus) + partner) % period)
    mode, support = _mode(np.concatenate(votes))
    return tuple(range(mode, modulus, period)), support


@dataclass(frozen=True)
class Reflections:
    """Each method's candidates for k; none where it does not apply."""

    status: str
    phases: tuple[int, ...]
    pairing: tuple[int, ...]
    pairing_support: float
    matching: tuple[int, ...]
    matching_support: float | None

    def agreement(self) -> dict[str, bool | None]:
        """Whether two methods share a candidate; None where either has none."""
        pairs = (("phases", "pairing"), ("phases", "matching"), ("pairing", "matching"))
        found = {(x, y): (set(getattr(self, x)), set(getattr(self, y))) for x, y in pairs}
        return {f"{x}={y}": bool(one & two) if one and two else None for (x, y), (one, two) in found.items()}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Generators(ByCluster[Reflections]):
    def records(self) -> list[dict[str, Any]]:
        return [{"irrep": name, **vars(each), **each.agreement()} for name, each in self.items()]


def _columns(analysis: Analysis, layer: int) -> Columns:
    rows = {}
    for name, found in generators(analysis, layer=layer).items():
        agreements = {methods.replace("=", "_vs_"): agree for methods, agree in found.agreement().items()}
        rows[name] = {"pairing": found.pairing, "matching": found.matching, **agreements}
    return Columns(clusters=rows)


@register(needs=[needs.neurons, needs.dihedral, needs.pairs], columns=_columns)
def generators(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Generators:
    """Each two-dimensional cluster's reflection from its phases, its preactivation PCA and its logit PCA."""
    analysis = Analysis.of(source, **options)
    view = analysis.layer(layer)
    found, outputs, by_name = diagnoses(analysis, layer), embed(view, logits=True) if view.writes_logits else {}, {}
    for name, embedding in embed(view).items():
        if view.group.irreps[name].frequency:
            paired, support = by_pairing(embedding.vertices())
            matched = by_matching(outputs[name].vertices()) if outputs else ((), None)
            by_name[name] = Reflections(found[name].status, found[name].candidates, (paired,), support, *matched)
    note = (
        "For even g the logits fix k only mod g/2." if view.writes_logits else "This layer writes no logits to match."
    )
    return Generators(title=view.title("Reflection generators"), notes=(Note(note), *view.notes), by_name=by_name)
