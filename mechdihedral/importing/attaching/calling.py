"""Find the ways in which a module can be called on a task's tokens, by trying them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor, nn
from torch.nn.functional import one_hot

from mechdihedral.errors import InputError, NotFinite
from mechdihedral.importing.attaching.interface import Encode, Inputs, Interface, Unfit
from mechdihedral.importing.attaching.positions import find_margins
from mechdihedral.importing.attaching.sites import find_layout, nearly_equal
from mechdihedral.importing.attaching.taps import tensors_in
from mechdihedral.importing.attaching.tracing import Trace
from mechdihedral.tasks import Task

PLAIN = "tokens"
ENCODED = "what encode= makes of the tokens"

# The usual forms of a module's input, the commonest first. Each takes the number of different tokens, and the tokens.
Forms = dict[str, Callable[[int, Tensor], Inputs]]
ONE_ARGUMENT: Forms = {
    PLAIN: lambda count, tokens: tokens,
    "tokens [position, row]": lambda count, tokens: tokens.T.contiguous(),
    "one-hot vectors, side by side": lambda count, tokens: one_hot(tokens, count).float().flatten(1),
    "the sum of the one-hot vectors": lambda count, tokens: one_hot(tokens, count).float().sum(dim=1),
    "one-hot vectors [row, position, token]": lambda count, tokens: one_hot(tokens, count).float(),
}
SEVERAL_ARGUMENTS: Forms = {
    "each token as an argument": lambda count, tokens: tokens.T.contiguous().unbind(),
    "each token's one-hot vector as an argument": lambda count, tokens: one_hot(tokens.T, count).float().unbind(),
}
FORMS = ONE_ARGUMENT | SEVERAL_ARGUMENTS

Classes = slice | Sequence[int] | np.ndarray | Tensor


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What the user has said about how to call a module. See `attach`. `on_words` is for running products."""

    equals_token: bool | None = None
    encode: Encode | None = None
    classes: Classes | None = None
    progress: bool = False
    on_words: bool = False

    def __post_init__(self) -> None:
        if self.equals_token is not None and not isinstance(self.equals_token, bool):
            raise InputError(
                f"equals_token is True or False, not {self.equals_token!r}. The token is |G|; for any other, pass "
                "encode=."
            )
        if self.encode is not None and not callable(self.encode):
            raise InputError(f"encode= takes a function from tokens to the arguments of forward, not {self.encode!r}.")


def working_ways(
    module: nn.Module, task: Task, options: CallOptions, elements: Int[Tensor, " element"] | None = None
) -> list[Interface]:
    """The first form of input that the module takes: without "=", with it, or both, in that order.

    `elements` is as in `Interface`.

    Raises:
        InputError: If it takes none. The message gives the most telling failure, and what to pass.
    """
    failures: list[InputError] = []
    vocabulary = task.order if elements is None else int(elements.max()) + 1
    for form in _likely_forms(module) if options.encode is None else [ENCODED]:
        ways = []
        for equals_token in [False, True] if options.equals_token is None else [options.equals_token]:
            encode = options.encode or partial(_in_form, form, vocabulary + equals_token)
            way = Interface(
                module=module, task=task, encode=encode, form=form, equals_token=equals_token, elements=elements
            )
            try:
                ways.append(_try(way, options))
            except InputError as failure:
                failures.append(failure)
        if ways:
            return ways
    ran = [failure for failure in failures if isinstance(failure, Unfit | NotFinite)]
    raise (ran or failures)[0]


def _likely_forms(module: nn.Module) -> list[str]:
    parameters = inspect.signature(module.forward).parameters.values()
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    required = [each for each in positional if each.default is each.empty]
    return list(SEVERAL_ARGUMENTS if len(required) > 1 else FORMS)


def _in_form(form: str, vocabulary: int, tokens: Tensor) -> Inputs:
    """The form goes by its name, so that an attached model can be pickled."""
    return FORMS[form](vocabulary, tokens)


def _try(interface: Interface, options: CallOptions) -> Interface:
    tokens = interface.trial_tokens()
    try:
        returned = interface.attempt(tokens)
    except Exception as error:  # the user's code can raise anything
        any_length = " It must take words of any length up to its longest." if options.on_words else ""
        raise InputError(_failure(interface, tokens, error) + any_length) from error
    interface = _find_logits(interface, returned, tokens)
    logits = interface.logits_in(returned, len(tokens))
    _require_a_function_of_each_row(interface, tokens, logits)
    width = logits.shape[-1]
    interface = replace(interface, width=width, columns=_columns(options.classes, width, interface.task))
    return replace(interface, margins=find_margins(interface, tokens)) if options.on_words else interface


def _failure(interface: Interface, tokens: Tensor, error: Exception) -> str:
    first_line = next(iter(str(error).strip().splitlines()), "")
    given = interface.own_tokens(tokens)
    fails = (
        f"fails on tokens [row, {given.shape[1]}] from 0 to {int(given.max())} "
        f"({type(error).__name__}: {first_line.rstrip('.')})"
    )
    if interface.form == ENCODED:
        return f"encode= or the module {fails}; encode must return the arguments of forward."
    return (
        f"The module {fails}. Check that its task is {interface.task}; if so, pass encode=, a function from "
        "those tokens to the arguments of forward."
    )


def _find_logits(interface: Interface, returned: object, tokens: Tensor) -> Interface:
    """The logits are what is called so or else, of what has a vector for each row, the most deeply computed."""
    tensors = tensors_in(returned)
    named = returned.get("logits") if isinstance(returned, Mapping) else getattr(returned, "logits", None)
    readings = []
    for item, tensor in enumerate(tensors):
        layout = find_layout(tensor, len(tokens))
        if layout is not None and tensor.is_floating_point() and (named is None or tensor is named):
            readings.append(replace(interface, item=item, layout=layout))
    if not readings:
        found = [list(tensor.shape) for tensor in tensors] or type(returned).__name__
        raise Unfit(
            f"For {len(tokens)} inputs the module must return logits [{len(tokens)}, ..., {interface.task.order}], "
            f"not {found}; if it takes its inputs in another form, pass encode=."
        )
    if len(readings) == 1:
        return readings[0]
    return max(readings, key=lambda reading: len(Trace(reading).matmuls))


def _require_a_function_of_each_row(interface: Interface, tokens: Tensor, logits: Tensor) -> None:
    if logits.isnan().any() or logits.isposinf().any():
        raise NotFinite("The module's logits hold NaN or infinite values: its run diverged. Train at a lower rate.")

    def agrees(rows: slice) -> bool:
        try:
            return nearly_equal(interface(tokens[rows])[:, -1], logits[rows, -1], interface.tolerance)
        except Exception:  # such as a mask made for one length of sequence
            return False

    if agrees(slice(2, 7)):
        return
    if not agrees(slice(None)):
        raise Unfit(
            "The module gives other logits each time, even in evaluation mode; switch its noise off, as with "
            "F.dropout(..., training=self.training)."
        )
    raise Unfit(
        "The module's answer to an input depends on the rest of the batch. That happens when a layer made with "
        "batch_first=False is given [row, position, ...]: transpose its input, or pass encode= to do so."
    )


def _columns(classes: Classes | None, width: int, task: Task) -> Int[Tensor, " element"] | None:
    if classes is None:
        if width < task.order:
            raise Unfit(f"For {task} the module must return {task.order} logits a row, not {width}; check the task.")
        return None if width == task.order else torch.arange(task.order)
    columns = picked_columns(classes, width)
    if columns.shape != (task.order,) or len(columns.unique()) < task.order:
        raise Unfit(
            f"classes= picks {task.order} different columns, one for each element of {task}, of the module's {width}; "
            f"this picks {len(columns.unique())}."
        )
    return columns


def picked_columns(classes: Classes | None, width: int) -> Int[Tensor, "..."]:
    """The indices that `classes=` stands for, among `width` logits. None stands for all."""
    if classes is None:
        return torch.arange(width)
    try:
        index = classes if isinstance(classes, slice) else np.asarray(torch.as_tensor(classes).cpu())
        return torch.tensor(np.arange(width)[index].copy())
    except (IndexError, TypeError, ValueError, RuntimeError) as error:
        raise Unfit(
            f"classes= picks columns of the module's {width}: give their indices, a slice or a mask."
        ) from error
