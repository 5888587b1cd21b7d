"""Weights to a hooked model and back."""

from contextlib import redirect_stdout
from typing import Any

import torch

from mechdihedral.errors import InputError
from mechdihedral.models.architecture import Architecture, Weights, initial_weights, layout
from mechdihedral.models.devices import find_device
from mechdihedral.tasks import Task


def build(
    task: Task,
    architecture: Architecture | str = "mlp",
    weights: Weights | None = None,
    *,
    seed: int = 0,
    device: str | torch.device = "cpu",
) -> Any:
    """A hooked model with the given weights; without any, the untrained model of `seed`."""
    place = find_device(device)
    if isinstance(architecture, str):
        architecture = Architecture(architecture)
    if weights is None:
        weights = initial_weights(task, architecture, seed)
    expected = {name: shape for name, (shape, _) in layout(task, architecture).items()}
    found = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in sorted(expected | found):
        if expected.get(name) != found.get(name):
            raise InputError(
                f"The weights do not fit the {architecture} on {task}: {name} is {found.get(name, 'missing')}, "
                f"and should be {expected.get(name, 'absent')}."
            )
    # Imported here so that a bad architecture or file is refused before TransformerLens loads.
    from mechdihedral.models import stack, transformer

    builders: dict[str, Any] = {"mlp": stack.HookedMLP, "rnn": stack.HookedRNN, "transformer": transformer.transformer}
    model = builders[architecture.kind](task, architecture)
    with torch.no_grad():
        for name, tensor in model.stored().items():
            tensor.copy_(weights[name])
    if place.type != "cpu":
        with redirect_stdout(None):  # a HookedTransformer announces the move, which would spoil --json
            model.to(place)
    return model.eval()


def weights_of(model: Any) -> Weights:
    """A copy of the weights on the CPU, under the names that files use."""
    return {name: w.detach().cpu().clone(memory_format=torch.contiguous_format) for name, w in model.stored().items()}
