"""`attach`: the way in for a model that this package did not build."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import torch
from torch import nn

from mechdihedral import tasks
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.attached import Attached
from mechdihedral.importing.attaching.calling import CallOptions, Classes
from mechdihedral.importing.attaching.describing import describe
from mechdihedral.importing.attaching.interface import Encode
from mechdihedral.importing.attaching.naming import require_head
from mechdihedral.importing.attaching.positions import require_one_model
from mechdihedral.importing.attaching.tracing import Trace
from mechdihedral.importing.attaching.wiring import wire
from mechdihedral.importing.attaching.words import best_fit
from mechdihedral.importing.modes import evaluating
from mechdihedral.tasks import Running, TaskLike
from mechdihedral.tasks.masks import TrainMask

_preparation: ContextVar[Callable[[nn.Module], None] | None] = ContextVar("preparation", default=None)


def attach(
    module: nn.Module,
    task: TaskLike | None = None,
    layers: Iterable[str] | str | None = None,
    readout: str | None = None,
    *,
    equals_token: bool | None = None,
    encode: Encode | None = None,
    classes: Classes | None = None,
    train_mask: TrainMask | None = None,
    progress: bool = True,
) -> Attached:
    """Make your own module usable with every probe, intervention and page.

    The module is run on a few inputs, to find how it is called, where its neurons are, and how they reach the
    logits. Each finding is checked by an intervention, and `model.notes` lists them. The module is left as it was.

    Args:
        module: Any torch module that computes a group's products, or its running products.
        task: The task, or its group or name. By default it is read from the module's answers. The module may number
            the elements in any order, provided that it has learned the table. It may compute another operation of
            the group, such as a/b; `model.task` then says which. For running products, give "S4:running" or the like.
        layers: The submodules that output preactivations, in the order in which they run. By default, all layers.
        readout: The submodule or parameter that makes the logits. It is found without this; a name is checked.
        equals_token: Whether the token |G| follows the factors. By default the module's accuracy decides.
        encode: A function from tokens [row, position], on the CPU, to what `forward` takes: a tensor, a tuple of
            arguments or a dict of keywords. Without it, tokens, one-hot vectors and `forward(a, b)` are tried.
            It may put a start token before a word, which the hooks and logits then leave out.
        classes: The column of the logits for each element, as indices, a slice or a mask. By default, the first |G|.
        train_mask: The training rows, in the module's own numbering, for separate train and test scores.
        progress: Whether to show a bar while the module is run over a large table.

    Returns:
        A model that takes `task.tokens`, or words, and shares the module's weights.

    Raises:
        WrongGroup: If the module has learned another group. The message names it.
        InputError: If the module cannot be called or read, or its accuracy does not tell whether it expects "=". The
            message says what to pass.

    Example:
        >>> import mechdihedral as md
        >>> from torch import nn
        >>> module = nn.Sequential(nn.Embedding(6, 8), nn.Flatten(), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 6))
        >>> model = md.hooks.attach(module, "D3")
        >>> print(model.notes[0])
        The neurons are those of 2 (layer 0).
    """
    module = _runnable(module)
    prepare = _preparation.get()
    if prepare is not None:
        prepare(module)
    options = CallOptions(equals_token=equals_token, encode=encode, classes=classes, progress=progress)
    expected = None if task is None else tasks.resolve(task)
    if layers is not None:
        layers = [layers] if isinstance(layers, str | nn.Module) else list(layers)
    device = next(module.parameters()).device
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False), evaluating(module):
        fit = best_fit(module, expected, options)
        on_words = isinstance(fit.reading.task, Running)
        if on_words and train_mask is not None:
            raise InputError("Running products are sampled, and have no training rows; leave out train_mask=.")
        trace = Trace(fit.reading)
        if softmax := trace.final_softmax():
            trace = Trace(replace(fit.reading, softmax=softmax))
        about_positions = [] if on_words else require_one_model(trace)
        if readout is not None:
            require_head(readout, trace)
        wiring = wire(trace, layers)
    interface = trace.interface
    own_numbering = fit.found.relabelled or encode is not None or classes is not None
    model = Attached(interface, wiring, own_numbering=own_numbering)
    model.notes = (*about_positions, *describe(interface, fit.found, options, wiring))
    if train_mask is not None:
        model.train_mask = interface.read_mask(train_mask)
    return model


@contextmanager
def preparing(prepare: Callable[[nn.Module], None]) -> Iterator[None]:
    """For the length of the block, `attach` first passes its module to `prepare`, which may load weights into it."""
    token = _preparation.set(prepare)
    try:
        yield
    finally:
        _preparation.reset(token)


def _runnable(module: nn.Module) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise InputError(
            f"attach takes a torch.nn.Module, not {type(module).__name__}. Build the module and load its weights "
            "first, or give the file to md.load."
        )
    module = getattr(module, "_orig_mod", module)  # torch.compile's wrapper would hide the neurons
    if isinstance(module, nn.DataParallel):
        module = module.module
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise InputError("A TorchScript module cannot be hooked; attach the module that it was made from.")
    if next(module.parameters(), None) is None:
        raise InputError("The module has no parameters; make its weights nn.Parameter, or keep them in submodules.")
    for name, part in module.named_modules():
        if isinstance(part, nn.RNNBase) and (part.bidirectional or part.proj_size):
            what = "bidirectional, and so sees later tokens" if part.bidirectional else "an LSTM with proj_size"
            raise InputError(f"{name or 'The module'!r} is {what}; attach takes plain one-way recurrent layers.")
    for weight in module.parameters():
        if weight.device.type not in ("cpu", "cuda"):
            raise InputError(
                f"The module is on the device {weight.device.type}, and the probes run only on cpu and cuda, as they "
                "add up in float64. Attach module.cpu(), with its weights loaded."
            )
    return module
