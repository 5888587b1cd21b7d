"""Which clusters of one layer feed which of the next, and whether removing them bears that out."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Unpack

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core import names
from mechdihedral.core.passes import run
from mechdihedral.hooks.editing import editing
from mechdihedral.notes import Claim, Note, counted, listed
from mechdihedral.probes import needs
from mechdihedral.probes.graphs.display import mixing_notes
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.result import Result, Row
from mechdihedral.tasks.randomness import sample

UNASSIGNED = "unassigned"  # the live neurons that are in no cluster
MOST_INPUTS = 2048  # every input up to D22, and a fixed sample beyond
NUDGE = 0.02  # of a source's signal: so little that the model responds linearly, and enough for float32
LINK = 0.1  # of a target's signal, from which a source feeds it
BORNE_OUT = 0.5  # of a link's share, that removing its source must cost

MEANINGS = {
    "source": "a cluster of the layer before",
    "target": "a cluster of this layer",
    "share": "the part of the target's preactivations that comes from the source",
    "null": "the same for the whole layer, as if the source fed every neuron alike",
    "lost": "the part of the target's activations that goes when the source is removed",
    "confirmed": "whether that is at least half of the share",
}


@dataclass(frozen=True, kw_only=True)
class Link:
    """What one cluster gives to one cluster of the next layer.

    Attributes:
        source: The earlier cluster's name, or "unassigned".
        target: The later one's.
        share: The part of the target's preactivations that follows a small change in the source's activations. In an
            MLP it is exactly what the weights between them carry, and the shares of one target add up to 1.
        null: The same for all the neurons of the later layer.
        lost: The part of the target's activations that goes when the source is held at its mean.
    """

    source: str
    target: str
    share: float
    null: float
    lost: float

    @property
    def feeds(self) -> bool:
        """Whether the source gives a tenth of the target's signal, or more."""
        return self.share >= LINK

    @property
    def confirmed(self) -> bool:
        """Whether it feeds the target, and removing it costs at least half of its share."""
        return self.feeds and self.lost >= BORNE_OUT * self.share


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Feeding(Result):
    """The links between two layers. It prints those in which the source feeds the target.

    Attributes:
        layer: The later layer.
        links: For each pair of a source's and a target's name, what was measured.
        structured: Whether both layers are above chance.
    """

    layer: int
    links: dict[tuple[str, str], Link]
    structured: bool

    def sources(self, target: str) -> list[str]:
        """The clusters that feed one cluster, the largest share first."""
        feeding = [link for link in self.links.values() if link.target == target and link.feeds]
        return [link.source for link in sorted(feeding, key=lambda link: -link.share)]

    def headline(self) -> str:
        """What feeds each cluster. It holds if ablation confirms a link between clusters, in layers above chance."""
        between_clusters = [link for link in self.links.values() if UNASSIGNED not in (link.source, link.target)]
        found = [link for link in between_clusters if link.feeds]
        if not (self.structured and found):
            return Claim(f"No cluster of layer {self.layer} is fed by a cluster of layer {self.layer - 1}.")
        by_target = {link.target: self.sources(link.target) for link in found}
        alike = [target for target, sources in by_target.items() if sources == [target]]
        clauses = [f"{listed(alike)} {'are each' if alike[1:] else 'is'} fed by the same irrep alone"] if alike else []
        clauses += [
            f"{target} is fed by {listed(sources)}" for target, sources in by_target.items() if target not in alike
        ]
        confirmed = sum(link.confirmed for link in found)
        test = f"Removing the source confirms {confirmed or 'none'} of the {counted(len(found), 'link')}."
        return Claim(f"From layer {self.layer - 1}: {'; '.join(clauses)}. {test}", holds=confirmed > 0)

    def records(self) -> list[Row]:
        """Every pair."""
        return [asdict(link) | {"feeds": link.feeds, "confirmed": link.confirmed} for link in self.links.values()]

    def shown(self) -> list[Row]:
        """The pairs with a share or a loss of a tenth or more."""
        rows = []
        for link in self.links.values():
            if link.feeds or link.lost >= LINK:
                parts = {name: f"{getattr(link, name):z.0%}" for name in ("share", "null", "lost")}
                confirmed = link.confirmed if link.feeds else None
                rows.append({"target": link.target, "source": link.source, **parts, "confirmed": confirmed})
        return rows

    def meanings(self) -> dict[str, str]:
        """Each column."""
        return MEANINGS


def _sets_of(layer: Layer) -> dict[str, Int[np.ndarray, " _"]]:
    """The clusters, and the live neurons outside them."""
    return layer.members | ({UNASSIGNED: layer.unassigned} if len(layer.unassigned) else {})


def _weaken(source: Int[np.ndarray, " member"], part: float, values: Tensor, hook: nn.Module) -> Tensor:
    """A hook that moves some neurons `part` of the way to their means."""
    own = values[..., source]
    weakened = values.clone()
    weakened[..., source] = own - part * (own - own.mean(dim=0))
    return weakened


def _links(before: Layer, layer: Layer) -> dict[tuple[str, str], Link]:
    if not (before.members or layer.members):
        return {}
    model = layer.reader.model
    tokens = layer.task.tokens[torch.from_numpy(sample(layer.task.size, MOST_INPUTS))]
    pre = names.pre(layer.index)
    post = names.post(layer.index) if names.post(layer.index) in model.hook_dict else pre

    def centred(hook: str) -> Float[Tensor, "row neuron"]:
        (values,) = run(model, [hook], tokens, layer.position)
        return (values - values.mean(dim=0)).cpu()

    intact = {hook: centred(hook) for hook in (pre, post)}
    variances = {hook: values.square().mean(dim=0).double().numpy() for hook, values in intact.items()}
    targets = _sets_of(layer)

    def removed(hook: str, source: Int[np.ndarray, " member"], part: float) -> list[float]:
        """The part of the live neurons' variance, and then of each target's, that goes as the source is weakened."""
        with editing(model, [(names.post(before.index), partial(_weaken, source, part))]):
            gone = ((intact[hook] - centred(hook)) * intact[hook]).mean(dim=0).double().numpy() / part
        sets = (layer.live, *targets.values())
        return [float(gone[each].sum() / (variances[hook][each].sum() or 1)) for each in sets]

    links = {}
    for source, neurons in _sets_of(before).items():
        null, *shares = removed(pre, neurons, NUDGE)
        _, *losses = removed(post, neurons, 1.0)
        for target, share, lost in zip(targets, shares, losses, strict=True):
            links[source, target] = Link(source=source, target=target, share=share, null=null, lost=lost)
    return {(source, target): links[source, target] for target in targets for source in _sets_of(before)}


def _other_paths(links: dict[tuple[str, str], Link]) -> list[Note]:
    """The targets that get most of their signal past the layer before, as a transformer's can."""
    totals: dict[str, float] = {}
    for link in links.values():
        totals[link.target] = totals.get(link.target, 0) + link.share
    bypassed = [f"{target} ({total:z.0%})" for target, total in totals.items() if total < 0.5]
    if not bypassed:
        return []
    return [Note(f"The layer before gives under half of {listed(bypassed)}. The rest comes by other paths.")]


def _layer_before(analysis: Analysis, layer: int) -> str | None:
    """An earlier layer whose activations can be edited."""
    if analysis.model.n_layers < 2:
        return "two layers of neurons; train with layers=2 (--layers 2)"
    index = analysis.model.resolve_layer(layer)
    if index == 0:
        return "a layer with another before it; give the later one, as in layer=1"
    if names.post(index - 1) not in analysis.model.hook_dict:
        return f"the activations of layer {index - 1}, which this module hides"
    return None


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = feeding(analysis, layer=layer)
    clusters = {}
    for target in analysis.layer(layer).members:
        sources = found.sources(target)
        confirmed = [source for source in sources if found.links[source, target].confirmed]
        clusters[target] = {"fed_by": sources, "fed_by_confirmed": confirmed}
    return Columns(clusters=clusters)


@register(
    needs=[needs.neurons, _layer_before],
    plots=[Plot(draw="mechdihedral.viz:feeding")],
    columns=_columns,
    section=Section(
        heading="From layer to layer",
        method="Which clusters of one layer feed which of the next. Each cluster is then removed, to check that the "
        "clusters which it feeds lose their signal.",
        part="model",
    ),
)
def feeding(source: Source, *, layer: int = 1, **options: Unpack[Options]) -> Feeding:
    """Which clusters of the layer before feed each cluster of a layer, confirmed by ablation.

    A source is edited at every position, so that in a transformer its paths through attention count.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The later of the two layers.
        **options: See `Options`.

    Returns:
        A `Link` for each pair of clusters, in `.links`.

    Raises:
        InputError: If there is no layer before it.
        Stale: If a cache was made under other hooks than the model has now.

    Example:
        >>> import mechdihedral as md
        >>> found = md.probes.feeding(md.train("D10", layers=2, progress=False))
        >>> found.headline().holds
        True
    """
    analysis = Analysis.of(source, **options)
    analysis.reader.require_model("feeding")
    later = analysis.layer(layer)
    before = analysis.layer(later.index - 1)
    links = later.shared("links", lambda: _links(before, later))
    is_sampled = later.task.size > MOST_INPUTS
    sampling = [Note(f"Measured on {MOST_INPUTS:,} of the {later.task.size:,} inputs.")] if is_sampled else []
    inherited = dict.fromkeys((*before.notes, *later.notes))
    return Feeding(
        title=f"Feeding: {later.task}, from layer {before.index} to layer {later.index}",
        notes=(*mixing_notes(later), *_other_paths(links), *sampling, *inherited),
        layer=later.index,
        links=dict(links),
        structured=before.structured and later.structured,
    )
