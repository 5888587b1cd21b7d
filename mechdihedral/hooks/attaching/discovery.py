"""`attach`: find a foreign module's neurons and readout, and check them by running it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor, nn

from mechdihedral.errors import InputError, require_choice
from mechdihedral.hooks import names
from mechdihedral.hooks.attaching.attachment import Attached, Tap, Wiring, call, listening, with_positions
from mechdihedral.hooks.model import Readout, through_norm, transformer_readout
from mechdihedral.notes import unsolved
from mechdihedral.tasks import Task
from mechdihedral.tasks.scoring import sampled_accuracy

TRIAL_ROWS = 32


def attach(
    module: nn.Module,
    task: Task,
    layers: Iterable[str] | str | None = None,
    readout: str | None = None,
    *,
    equals_token: bool | None = None,
) -> Attached:
    """Make a module that maps tokens [batch, 2] to logits usable with every probe, ablation and page.

    `layers` names the submodules that output preactivations, in order. `readout` names the linear layer that
    reads the last activations. A HookedTransformer or TransformerBridge needs neither. `equals_token` says that
    the token |G| follows the factors; for those two it is found by accuracy.
    """
    if not isinstance(module, nn.Module) or not isinstance(task, Task):
        raise InputError("attach takes a torch.nn.Module and a task, as in attach(module, tasks.dihedral(18), ...).")
    if layers is None and not (hasattr(module, "cfg") and hasattr(module, "hook_dict")):
        raise InputError("Name the submodules that output preactivations: attach(module, task, layers=[...]).")
    with torch.no_grad():
        if layers is None:
            options = [equals_token] if equals_token is not None else [False, True][: 1 + _has_room(module, task)]
            models = [Attached(module, task, _wire_transformer(module, task, option)) for option in options]
        else:
            paths = [layers] if isinstance(layers, str) else list(layers)
            models = [Attached(module, task, _wire(module, task, paths, readout, bool(equals_token)))]
        scores = {model: sampled_accuracy(partial(_run, model), task) for model in models}
    model = max(scores, key=scores.__getitem__)
    model.earlier_positions_matter = layers is None and model.n_layers > 1
    if scores[model] < 1:
        model.notes += (unsolved(scores[model]),)
    return model


def _run(module: nn.Module, tokens: Int[Tensor, "row position"]) -> Any:
    try:
        return call(module, tokens)
    except (RuntimeError, IndexError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The module fails on tokens of shape {list(tokens.shape)} from this task: {cause}") from error


def _has_room(module: Any, task: Task) -> bool:
    return module.cfg.d_vocab > task.order and module.cfg.n_ctx > task.length


def _wire_transformer(module: Any, task: Task, equals_token: bool) -> Wiring:
    hooks, depth = module.hook_dict, module.cfg.n_layers
    wanted = [name(layer) for layer in range(depth) for name in (names.pre, names.post)]
    if missing := [name for name in wanted if name not in hooks]:
        raise InputError(f"This transformer has no {missing[0]}; the probes need MLP neurons.")
    wanted += [names.pattern(layer) for layer in range(depth) if names.pattern(layer) in hooks]
    wanted += [names.SCALE] * bool(module.cfg.normalization_type)
    readouts: Any = [partial(transformer_readout, module, layer, task.order) for layer in range(depth)]
    notes = [f'The token {task.order} ("=") is added after the factors.'] * equals_token
    return Wiring({name: Tap(hooks[name]) for name in wanted}, readouts, equals_token, notes=notes)


class _Trial:
    """Runs the module on a few rows and watches chosen places."""

    def __init__(self, module: nn.Module, tokens: Int[Tensor, "row position"]) -> None:
        self.module, self.tokens = module, tokens

    def watch(self, tap: Tap, *edits: Any) -> list[Tensor]:
        seen: list[Tensor] = []

        def keep(values: Tensor) -> Tensor:
            if isinstance(values, Tensor) and values.dim() in (2, 3):
                seen.append(with_positions(values)[:, -1].float().clone())
            return values

        with listening([*edits, (tap, keep)]):
            _run(self.module, self.tokens)
        return seen

    def is_activation(self, pre: Tap, post: Tap) -> bool:
        """Whether a change to the odd neurons at `pre` changes just those at `post`."""
        (inputs,), before = self.watch(pre), self.watch(post)
        if len(before) != 1 or before[0].shape != inputs.shape:
            return False
        odd = torch.arange(inputs.shape[1], device=inputs.device) % 2
        change = (self.watch(post, (pre, lambda values: values + odd * (1 + values.abs().max())))[0] - before[0]).abs()
        return bool(change[:, 1::2].max() > 0 and change[:, ::2].max() == 0)


def _wire(module: nn.Module, task: Task, layers: list[str], readout: str | None, equals_token: bool) -> Wiring:
    parts = dict(list(module.named_modules())[1:])
    for name in [*(layers or [""]), *([readout] if readout else [])]:
        require_choice("submodule", name, parts)
    tokens = task.tokens[task.sample(TRIAL_ROWS)]
    trial = _Trial(module, task.with_equals(tokens) if equals_token else tokens)
    wiring = Wiring({}, [], equals_token)
    for layer, (name, following) in enumerate(zip(layers, [*layers[1:], readout], strict=True)):
        pre, last = Tap(parts[name]), layer == len(layers) - 1
        if len(trial.watch(pre)) != 1:
            raise InputError(f"{name!r} must output one tensor [batch, neuron], once in each forward pass.")
        wiring.taps[names.pre(layer)] = pre
        reader = parts[following] if following else None
        if last and reader is not None:
            _check_readout(trial, reader, str(readout))
        post, norm = _find_activations(trial, pre, reader) if isinstance(reader, nn.Linear) else (None, None)
        if post is None and last and reader is not None:
            raise InputError(f"{readout!r} does not read the activations of {name!r}; list the last hidden layer last.")
        if post is not None:
            wiring.taps[names.post(layer)] = post
        if post is not None and last and norm is not None:
            wiring.scale = (post, norm.eps)
        wiring.readouts.append(partial(_linear_readout, reader if post else None, norm, task.order if last else None))
    return wiring


def _check_readout(trial: _Trial, reader: nn.Module, name: str) -> None:
    if not isinstance(reader, nn.Linear):
        raise InputError(f"The readout {name!r} must be a torch.nn.Linear, not a {type(reader).__name__}.")
    outputs, logits = trial.watch(Tap(reader)), trial.watch(Tap(trial.module))
    if (
        len(outputs) != 1
        or len(logits) != 1
        or outputs[0].shape != logits[0].shape
        or not outputs[0].allclose(logits[0])
    ):
        raise InputError(f"The output of {name!r} is not the logits; name the last linear layer, or leave readout out.")


def _find_activations(trial: _Trial, pre: Tap, reader: nn.Module) -> tuple[Tap | None, nn.LayerNorm | None]:
    """They are the reader's input, or the input of a LayerNorm that feeds it."""
    direct = Tap(reader, before=True)
    if trial.is_activation(pre, direct):
        return direct, None
    read = trial.watch(direct)
    for norm in (each for each in trial.module.modules() if isinstance(each, nn.LayerNorm)):
        outputs = trial.watch(Tap(norm))
        feeds = len(outputs) == len(read) == 1 and torch.equal(outputs[0], read[0])
        if feeds and trial.is_activation(pre, Tap(norm, before=True)):
            return Tap(norm, before=True), norm
    return None, None


def _linear_readout(reader: Any, norm: nn.LayerNorm | None, classes: int | None) -> Readout | None:
    if reader is None:
        return None
    weights = reader.weight.detach().T[:, :classes]
    if norm is not None:
        weights = through_norm(weights, norm.weight, centred=True)
    return Readout(weights, to_logits=classes is not None, scale=names.SCALE if norm and classes else None)
