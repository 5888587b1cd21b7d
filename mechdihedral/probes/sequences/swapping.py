"""A running model's state as a function of the product, and whether the later answers rest on its graphs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis.labelled import Samples
from mechdihedral.core import names
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import SAMPLE_SEED, States, task_of
from mechdihedral.notes import Note
from mechdihedral.probes.graphs.label_graphs import LabelGraphs, graphs_of
from mechdihedral.probes.spectral.labelled_spectrum import LabelledSpectrum, labelled_spectrum

FOLLOWS_PRODUCT = 0.01  # of a state's variance, at least, beyond sampling noise
LARGE_SHARE = 0.05  # of the mean states' variance
MOSTLY = 0.5  # of the later answers must follow a swap, beyond those that follow the control


@dataclass(frozen=True, kw_only=True)
class Swap:
    """What happens when words exchange some directions of their states, at one position.

    A later answer follows if it is the other word's product so far, times this word's later tokens. Where the model
    tracks only a subgroup's cosets, any element of that answer's coset counts.

    Attributes:
        position: Where the swap is made, counted from 0.
        directions: How many the graphs span.
        width: How many the state has.
        followed: The part of the later answers that follow, when the graphs' directions are swapped.
        control: The same for as many other directions: those in which the words' states differ most.
    """

    position: int
    directions: int
    width: int
    followed: float
    control: float

    @property
    def moves_answers(self) -> bool:
        """Whether half of the later answers follow the graphs' directions, beyond those that follow the control."""
        return self.followed - self.control >= MOSTLY


def state_hooks(model: TaskModel) -> tuple[str, ...]:
    """A recurrent model's state. Any other has its residual stream after every block or, failing that, its neurons."""
    streams = tuple(name for name in model.hook_dict if name.endswith(".hook_resid_post"))
    neurons = tuple(name for name in map(names.post, range(model.n_layers)) if name in model.hook_dict)
    return model.carried or streams or neurons


def _leading(values: Float[Tensor, "sample feature"], count: int) -> Float[Tensor, "direction feature"]:
    """Orthonormal rows along which some values are largest. There are fewer than `count` if the values span fewer."""
    _, sizes, directions = np.linalg.svd(values.double().numpy(), full_matrices=False)
    is_real = np.square(sizes) > 1e-9 * sizes[0] ** 2
    return torch.from_numpy(directions[is_real][:count]).float()


def _directions(found: LabelledSpectrum, graphs: LabelGraphs) -> Float[Tensor, "direction feature"]:
    """Orthonormal rows that span the graphs."""
    by_graph = [
        _leading(torch.from_numpy(found.group.irreps[name].basis.T @ found.means), graph.dimensions)
        for name, graph in graphs.items()
    ]
    together = torch.cat(by_graph)
    return _leading(together, len(together))


def _swap(
    source: States,
    tokens: Int[Tensor, "row position"],
    own: Float[Tensor, "direction feature"],
    cosets: Int[Tensor, " element"],
) -> Swap | None:
    """Give each word some directions of its neighbour's state, halfway through. None if no answer should change."""
    task = task_of(source.model)
    position = tokens.shape[1] // 2 - 1
    spliced = torch.cat([tokens.roll(1, dims=0)[:, : position + 1], tokens[:, position + 1 :]], dim=1)
    expected = cosets[task.products(spliced)]
    is_counted = expected != cosets[task.products(tokens)]
    is_counted[:, : position + 1] = False
    if not is_counted.any():
        return None
    states = source.read(tokens)[1][:, position]
    differences = states.roll(1, dims=0) - states
    others = _leading(differences - differences @ own.T @ own, len(own))

    def following(directions: Float[Tensor, "_ feature"]) -> float:
        swapped = states + differences @ directions.T @ directions
        is_following = cosets[source.answers_from(swapped, position, tokens)] == expected
        return float(is_following[is_counted].float().mean())

    return Swap(
        position=position, directions=len(own), width=own.shape[1], followed=following(own), control=following(others)
    )


def state_graphs(
    model: TaskModel, cosets: Int[np.ndarray, " element"], notes: tuple[Note, ...]
) -> tuple[LabelledSpectrum, LabelGraphs, Swap | None] | None:
    """Label the states of random words by their products, and swap their graphs between other words.

    Args:
        model: Of running products.
        cosets: A number for each element, which those share that the model cannot tell apart.
        notes: What must be said wherever the results are shown.

    Returns:
        The irreps and graphs of the mean state for each product, and the test of any graphs. It is None where the
        model shows no state or no finite one, or where random words miss some product.
    """
    task = task_of(model)
    source = States(model, state_hooks(model))
    sample = source.of_every_product() if source.hooks else None
    if sample is None or not sample[1].isfinite().all():
        return None
    tokens, states = sample
    count, later, _ = states.shape
    products = task.products(tokens)[:, -later:].flatten()
    samples = Samples(states.flatten(0, 1), products, task.group, together=np.arange(count).repeat(later))
    (means,) = samples.class_means(samples.hooks)
    found = labelled_spectrum(means, samples, "the state")
    # Where a state holds many irreps evenly, as a look-up table does, none stands out. They are swapped all the same.
    every = graphs_of(means, samples, samples.title, force=(found.explained or 0) >= FOLLOWS_PRODUCT)
    held = {name: graph for name, graph in every.items() if name in found.leading or graph.share >= LARGE_SHARE}
    graphs = replace(every, title=f"Cayley graphs of the state: {task}", by_name=held, over="product")
    fresh, _ = task.sample(count, seed=SAMPLE_SEED + 1, length=tokens.shape[1])
    return (
        replace(found, title=f"Spectrum of the state: {task}", notes=(*found.notes, *notes)),
        replace(graphs, notes=(*graphs.notes, *notes)),
        _swap(source, fresh, _directions(found, graphs), torch.from_numpy(cosets)) if graphs else None,
    )
