"""Principal components of each cluster's preactivations (section 4) and logit contribution (B.2.2)."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
from jaxtyping import Float, Int

from mechdihedral.errors import InputError
from mechdihedral.hooks import State, names
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.probes.registry import Plot, register
from mechdihedral.results import ByCluster
from mechdihedral.tasks import Task

COMPONENTS = 4  # a healthy dihedral cluster spans two for a and two for b


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """Every input's coordinates, in the row order of `task.tokens`."""

    task: Task
    irrep: str
    space: str  # "preactivations" or "logit contribution"
    coordinates: Float[np.ndarray, "row component"]
    explained: Float[np.ndarray, " component"]  # shares of the variance
    layer: int
    state: State

    def __repr__(self) -> str:
        return f"Embedding({self.irrep} {self.space}: {len(self.explained)} components, {self.explained.sum():.1%})"

    @property
    def classes(self) -> Int[np.ndarray, " element"]:
        """Each element's coset."""
        return self.task.group.classes(self.irrep)

    def by_coset(self) -> Float[np.ndarray, "a_coset b_coset member component"]:
        """The points of each joint class of a and b."""
        classes, order = self.classes, self.task.order
        cosets, sort = classes.max() + 1, np.argsort(classes, kind="stable")
        grid = self.coordinates.reshape(order, order, -1)
        if cosets < order:
            grid = grid[sort][:, sort].reshape(cosets, order // cosets, cosets, -1, grid.shape[2]).swapaxes(1, 2)
        return grid.reshape(cosets, cosets, -1, self.coordinates.shape[1])

    def vertices(self) -> Float[np.ndarray, "a_coset b_coset component"]:
        """The mean point of each joint class."""
        points = self.by_coset()
        return points.mean(axis=2) if points.shape[2] > 1 else points[:, :, 0]


def _axes(covariance: Float[np.ndarray, "member member"], components: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading directions, padded with zeros, and their shares. The largest loading is made positive."""
    variances, directions = (each[..., ::-1] for each in np.linalg.eigh(covariance))
    directions = directions * np.sign(np.take_along_axis(directions, np.abs(directions).argmax(0)[None], 0))
    shares, pad = np.maximum(variances, 0) / (np.maximum(variances, 0).sum() or 1), max(components - len(variances), 0)
    return np.pad(directions[:, :components], ((0, 0), (0, pad))), np.pad(shares[:components], (0, pad))


def embed(view: Layer, *, logits: bool = False, components: int = COMPONENTS) -> dict[str, Embedding]:
    if not isinstance(components, int) or not 1 <= components <= 64:
        raise InputError(f"components must be from 1 to 64, not {components!r}.")
    if not view.members:
        return {}
    return view.shared(("pca", logits, components), lambda: _project(view, logits, components))


def _project(view: Layer, logits: bool, components: int) -> dict[str, Embedding]:
    """The axes come from the covariances already collected, so one pass projects every cluster."""
    moments, hook = (view.post, names.post(view.index)) if logits else (view.pre, names.pre(view.index))
    projection, explained = np.zeros((len(view.live), len(view.members), components)), []
    for place, neurons in enumerate(view.members.values()):
        # A factor of W·Wᵀ measures distances as H·W does, without forming a row for every class.
        metric = np.linalg.qr(view.outgoing[neurons].T).R.T if logits else np.eye(len(neurons))
        directions, shares = _axes(metric.T @ moments.covariance[np.ix_(neurons, neurons)] @ metric, components)
        projection[neurons, place] = metric @ directions
        explained.append(shares)
    matrix = torch.tensor(projection.reshape(len(projection), -1), dtype=torch.float32)
    coordinates = np.empty((len(view.members), view.task.size, components), dtype=np.float32)
    for rows, (values,) in view.reader.chunks([hook], view.position):
        projected = (values - values.new_tensor(moments.mean)) @ matrix.to(values.device)
        coordinates[:, rows] = projected.view(len(values), -1, components).transpose(0, 1).cpu().numpy()
    space = "logit contribution" if logits else "preactivations"
    return {
        name: Embedding(view.task, name, space, points, shares, view.index, view.state)
        for name, points, shares in zip(view.members, coordinates, explained, strict=True)
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Embeddings(ByCluster[Embedding]):
    def records(self) -> list[dict[str, Any]]:
        return [
            {"irrep": name, **{f"pc{i}": share for i, share in enumerate(each.explained, start=1)}}
            | {"total": each.explained.sum()}
            for name, each in self.items()
        ]


@register(surveyed=False)
def pca(source: Source, *, layer: int = 0, components: int = COMPONENTS, **options: Unpack[Options]) -> Embeddings:
    """PCA of each cluster's preactivations. It prints the shares of variance."""
    view = Analysis.of(source, **options).layer(layer)
    by_name = embed(view, components=components)
    return Embeddings(title=view.title("PCA of preactivations"), notes=view.notes, by_name=by_name)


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
)
def logit_pca(
    source: Source, *, layer: int = -1, components: int = COMPONENTS, **options: Unpack[Options]
) -> Embeddings:
    """PCA of each cluster's logit contribution H·W (equation 10), centred over inputs and classes."""
    view = Analysis.of(source, **options).layer(layer)
    by_name = embed(view, logits=True, components=components)
    return Embeddings(title=view.title("PCA of logit contributions"), notes=view.notes, by_name=by_name)
