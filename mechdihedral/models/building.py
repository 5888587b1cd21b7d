"""From an architecture and weights to a hooked model."""

from contextlib import redirect_stdout

import torch
from torch import nn

from mechdihedral.core.fingerprint import agree, parts_digest, rounding_of
from mechdihedral.core.state import exclusive, global_hooks
from mechdihedral.errors import InputError
from mechdihedral.models.architecture import Architecture
from mechdihedral.models.design import Weights
from mechdihedral.models.devices import find_device
from mechdihedral.models.model import Model
from mechdihedral.models.weights import fill, initial_weights, layout, weights_of
from mechdihedral.tasks import Task


def build(
    task: Task,
    architecture: Architecture | str = "mlp",
    weights: Weights | None = None,
    *,
    seed: int = 0,
    device: str | torch.device = "cpu",
) -> Model:
    """Make a hooked model, without training it.

    Args:
        task: What the model is for.
        architecture: An `Architecture`, or the name of a kind at its default sizes.
        weights: By name, as `weights_of` gives them. They are copied.
        seed: Without `weights`, the model is the one that `train` starts this seed from.
        device: "cpu", "cuda" or "cuda:N".

    Returns:
        The model, in float32 and in evaluation mode.

    Raises:
        InputError: If the weights do not fit the architecture, or there is no such kind or device.

    Example:
        >>> import mechdihedral as md
        >>> task = md.tasks.dihedral(3)
        >>> model = md.models.build(task, "mlp", seed=1)
        >>> model(task.tokens).shape
        torch.Size([36, 1, 6])
    """
    place = find_device(device)
    if not isinstance(architecture, Architecture):
        architecture = Architecture(architecture)
    if weights is None:
        weights = initial_weights(task, architecture, seed)
    require_layout(weights, task, architecture, "The weights do not fit")
    # Made in inference mode, the weights could never be trained. Some modules draw weights of their own.
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        model = architecture.design.build(task)
        require_layout(model.stored(), task, architecture, "The design's module does not fit the layout of")
        nn.Module.float(model)  # whatever torch's default is
        fill(model, weights)
        if place.type != "cpu":
            move(model, place)
    model.built_parts = parts_digest(model)
    return model.eval()


def require_as_designed(model: Model) -> None:
    """Check that a model's architecture and weights give its logits, and so that a file of the two would.

    Raises:
        InputError: If they do not.
    """
    rebuilt = build(model.task, model.architecture, weights_of(model), device=next(model.parameters()).device)
    hint = "Save it outside any `with` block of hooks, and after model.reset_hooks(including_permanent=True)."
    with exclusive(model), torch.no_grad():
        # Either of these acts on the rebuilt model too, and so would hide the difference.
        if global_hooks():
            raise InputError("torch has a hook on every module, which a file cannot hold; remove it before saving.")
        if rebuilt.built_parts != model.built_parts:
            raise InputError(
                "The code of one of the model's classes has changed since it was built, and a file holds no code; "
                "undo that before saving, or use torch.save(model.state_dict(), ...)."
            )
        rounding = rounding_of(model.parameters())
        batches = model.doubtful_inputs()
        if all(agree(rebuilt.answer(tokens)[:, -1], model.answer(tokens)[:, -1], rounding) for tokens in batches):
            return
        state = model.state()
    if state.hooks:
        raise InputError(f"The model is under {state.conditions}, which change its logits and are not saved. {hint}")
    raise InputError(
        f"The model no longer computes what a {model.architecture} with its weights does: a part or a setting has "
        "changed, and the file would load as another function. Build it with that setting, as in md.models.build(task, "
        "architecture, md.models.weights_of(model)), or keep your code beside torch.save(model.state_dict(), ...)."
    )


def move(model: nn.Module, device: torch.device) -> None:
    """Send a model to a device. A HookedTransformer would announce it, and so spoil --json."""
    with redirect_stdout(None):
        model.to(device)


def require_layout(weights: Weights, task: Task, architecture: Architecture, complaint: str) -> None:
    """Check that weights have an architecture's names and shapes. `complaint` begins the `InputError`."""
    expected = {name: tuple(shape) for name, (shape, _) in layout(task, architecture).items()}
    found = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in sorted(expected | found):
        if expected.get(name) != found.get(name):
            raise InputError(
                f"{complaint} the {architecture} on {task}: {name} is {found.get(name, 'missing')}, "
                f"and should be {expected.get(name, 'absent')}."
            )
