"""Principal components of each cluster's preactivations (section 4) and logit contribution (B.2.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Unpack

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core import names
from mechdihedral.core.matmul import linear, summed_rows
from mechdihedral.core.reading import Reader
from mechdihedral.core.state import State
from mechdihedral.errors import InputError
from mechdihedral.notes import counted, spread
from mechdihedral.probes import needs
from mechdihedral.probes.graphs.display import OfClusters
from mechdihedral.probes.graphs.layout import members_of, oriented
from mechdihedral.probes.graphs.separation import means
from mechdihedral.probes.registry import Plot, register
from mechdihedral.results.result import Row
from mechdihedral.tasks import Task

COMPONENTS = 4  # a healthy dihedral cluster spans two for a and two for b
MAX_COMPONENTS = 64

Space = Literal["preactivations", "logit contribution"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Embedding:
    """Every input's place in the principal components of some neurons.

    Attributes:
        task: The inputs are `task.tokens`.
        irrep: The neurons' cluster.
        space: What was decomposed.
        coordinates: A row for each input.
        explained: Each component's share of the variance.
        layer: The layer of the neurons.
        state: The weights and hooks that were measured.
        subgroup: The elements that the neurons cannot tell from the identity; None for the irrep's kernel.
    """

    task: Task
    irrep: str
    space: Space
    coordinates: Float[np.ndarray, "row component"]
    explained: Float[np.ndarray, " component"]
    layer: int
    state: State
    subgroup: Int[np.ndarray, " member"] | None = None

    def __repr__(self) -> str:
        return f"Embedding({self.irrep} {self.space}: {len(self.explained)} components, {self.explained.sum():.1%})"

    @cached_property
    def classes(self) -> Int[np.ndarray, " element"]:
        """Each element's coset xH, as the first factor."""
        if self.subgroup is None:
            return self.task.group.classes(self.irrep)
        return self.task.group.cosets(self.subgroup, "left")

    @cached_property
    def classes_b(self) -> Int[np.ndarray, " element"]:
        """Each element's coset Hy, as the second factor. For a normal subgroup, such as a kernel, it is `classes`."""
        if self.subgroup is None:
            return self.classes
        return self.task.group.cosets(self.subgroup, "right")

    @property
    def cosets(self) -> int:
        """Their number, along one factor."""
        return int(self.classes.max()) + 1

    def by_coset(self) -> Float[np.ndarray, "a_coset b_coset member component"]:
        """The points of each joint class of a and b, in a product of two."""
        if self.cosets == self.task.order:
            return rearrange(self.coordinates, "(a b) component -> a b 1 component", a=self.task.order)
        firsts = members_of(self.classes)
        seconds = members_of(self.classes_b)
        rows = firsts[:, None, :, None] * self.task.order + seconds[:, None, :]
        return self.coordinates.take(rearrange(rows, "a_coset b_coset a b -> a_coset b_coset (a b)"), axis=0)

    def vertices(self) -> Float[np.ndarray, "a_coset b_coset component"]:
        """The mean point of each joint class."""
        return self._vertices

    @cached_property
    def _vertices(self) -> Float[np.ndarray, "a_coset b_coset component"]:
        points = self.by_coset()
        return means(points).astype(points.dtype) if points.shape[2] > 1 else points[:, :, 0]


def principal_axes(
    covariance: Float[np.ndarray, "feature feature"],
    features: Int[np.ndarray, " member"],
    weights: Float[np.ndarray, "member _"] | None = None,
) -> tuple[Float[np.ndarray, " axis"], Float[np.ndarray, "feature axis"]]:
    """The variances along some features' principal axes, falling, and what takes all the features to those axes.

    With `weights`, they are the axes of what the features write through those.
    """
    own = covariance[np.ix_(features, features)]
    # A factor of W·Wᵀ measures distances as H·W does, without forming a row for every class.
    metric = None if weights is None else np.linalg.qr(weights.T).R.T
    variances, rising = np.linalg.eigh(own if metric is None else metric.T @ own @ metric)
    axes = oriented(rising.T[::-1]).T if len(features) else rising
    projection = np.zeros((len(covariance), len(variances)))
    projection[features] = axes if metric is None else metric @ axes
    return np.maximum(variances[::-1], 0), projection


def project(
    reader: Reader,
    hook: str,
    position: int,
    mean: Float[np.ndarray, " feature"],
    projections: Sequence[Float[np.ndarray, "feature _"]],
    rows: Int[Tensor, " row"] | None = None,
) -> list[Float[np.ndarray, "row _"]]:
    """A hook's centred values times each of some matrices, from one pass over the table or some of its rows."""
    tokens = reader.task.tokens if rows is None else reader.task.tokens[rows]
    table = reader.table(hook)
    if table is not None:  # a sum of one part for each factor, and so are its coordinates
        parts = table.cpu().double().numpy() - mean / len(table)
        return [summed_rows(torch.from_numpy(parts @ each).float(), tokens).numpy() for each in projections]
    together = np.hstack(projections)
    features = np.flatnonzero(together.any(axis=1))
    weights = torch.from_numpy(together[features]).float()
    read = reader.of_features({hook: features}, position)
    found = [np.empty((len(tokens), each.shape[1]), dtype=np.float32) for each in projections]
    for piece in reader.pieces():
        if piece.start < len(tokens):
            (values,) = read(piece if rows is None else rows[piece])
            projected = linear(values - values.new_tensor(mean[features]), weights.to(values.device)).cpu()
            for coordinates, own in zip(found, projected.split([each.shape[1] for each in found], dim=1), strict=True):
                coordinates[piece] = own.numpy()
    return found


class Wanted(NamedTuple):
    """A PCA of a cluster's neurons, or of a part of them, and how many components to keep."""

    irrep: str
    neurons: Int[np.ndarray, " member"]
    components: int = COMPONENTS


def embed(
    layer: Layer, wanted: Sequence[Wanted], space: Space = "preactivations", rows: Int[Tensor, " row"] | None = None
) -> list[Embedding]:
    """Some embeddings, from at most one pass. With `rows` of the table, they have those rows' coordinates alone."""
    if not wanted:
        return []
    hook, moments = (names.pre, layer.pre) if space == "preactivations" else (names.post, layer.post)
    projections = []
    shares = []
    for _, neurons, components in wanted:
        weights = None if space == "preactivations" else layer.outgoing[neurons]
        variances, axes = principal_axes(moments.covariance, neurons, weights)
        beyond_rank = (0, max(components - len(variances), 0))
        projections.append(np.pad(axes[:, :components], [(0, 0), beyond_rank]))
        shares.append(np.pad(variances[:components], beyond_rank) / (variances.sum() or 1))
    found = project(layer.reader, hook(layer.index), layer.position, moments.mean, projections, rows)
    return [
        Embedding(
            task=layer.task,
            irrep=each.irrep,
            space=space,
            coordinates=coordinates,
            explained=explained,
            layer=layer.index,
            state=layer.state,
        )
        for each, coordinates, explained in zip(wanted, found, shares, strict=True)
    ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Embeddings(OfClusters[Embedding]):
    """Each cluster's embedding, by irrep name."""

    def records(self) -> list[Row]:
        """Each component's share of the variance, and their total."""
        rows = []
        for name, embedding in self.items():
            shares = {f"pc{number}": share for number, share in enumerate(embedding.explained, start=1)}
            rows.append({"irrep": name, **shares, "total": embedding.explained.sum()})
        return rows

    def shown(self) -> list[Row]:
        """The same, without the rounding errors in components that hold nothing."""
        return self.to_frame().round(4).to_dict("records")  # type: ignore[return-value]

    def finding(self) -> str:
        """How much the components hold together."""
        totals = spread((embedding.explained.sum() for embedding in self.values()), ".1%")
        count = len(next(iter(self.values())).explained)
        return f"A cluster has {totals} of its variance in its first {counted(count, 'component')}."

    def meanings(self) -> dict[str, str]:
        """The components, and their total."""
        components = [f"pc{number}" for number in range(1, MAX_COMPONENTS + 1)]
        return dict.fromkeys(components, "each principal component's part of the variance") | {"total": "their sum"}


def _of_clusters(layer: Layer, space: Space, components: int, title: str) -> Embeddings:
    if not isinstance(components, int) or not 1 <= components <= MAX_COMPONENTS:
        raise InputError(f"components must be from 1 to {MAX_COMPONENTS}, not {components!r}.")
    wanted = [Wanted(name, neurons, components) for name, neurons in layer.members.items()]
    embeddings = layer.shared(("embeddings", space, components), lambda: embed(layer, wanted, space))
    by_name = dict(zip(layer.members, embeddings, strict=True))
    return Embeddings(title=layer.title(title), notes=layer.notes, by_name=by_name, structured=layer.structured)


@register(surveyed=False)
def pca(source: Source, *, layer: int = 0, components: int = COMPONENTS, **options: Unpack[Options]) -> Embeddings:
    """PCA of each cluster's preactivations.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons.
        components: How many to keep. One hinge of a d-dimensional irrep spans 2d.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `Embedding`. It prints the shares of variance.

    Raises:
        InputError: If `components` is not from 1 to 64.
    """
    measured = Analysis.of(source, **options).layer(layer)
    return _of_clusters(measured, "preactivations", components, "PCA of preactivations")


@register(
    needs=[needs.logits],
    plots=[
        Plot(
            draw="mechdihedral.viz:cayley",
            name="logits",
            of="cluster",
            after=("cayley",),
            formats=(".png", ".svg", ".pdf", ".html"),
        )
    ],
    section=None,
)
def logit_pca(
    source: Source, *, layer: int = -1, components: int = COMPONENTS, **options: Unpack[Options]
) -> Embeddings:
    """PCA of each cluster's logit contribution H·W (equation 10), centred over inputs and classes.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons; by default the last.
        components: How many to keep.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `Embedding`. It prints the shares of variance.

    Raises:
        InputError: If the neurons do not write to the logits, or `components` is not from 1 to 64.
    """
    measured = Analysis.of(source, **options).layer(layer)
    return _of_clusters(measured, "logit contribution", components, "PCA of logit contributions")
