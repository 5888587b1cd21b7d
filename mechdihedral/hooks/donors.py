"""Giving some neurons the activations that they have on other inputs. Patching, steering and resampling all do."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from jaxtyping import Int
from torch import Tensor, nn

from mechdihedral.core.passes import run
from mechdihedral.core.state import exclusive, lifted
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError
from mechdihedral.hooks.editing import AnyModel, Site, editing, overwrite, reaches_position
from mechdihedral.tasks import Running


@dataclass(frozen=True, eq=False)
class Batch:
    """The factors in one forward pass, on the CPU and without any "=".

    Attributes:
        inputs: What this pass runs on.
        given: What the caller gave the model. It differs in the extra pass of an inner intervention.
    """

    inputs: Int[Tensor, "row factor"]
    given: Int[Tensor, "row factor"]


Sources = Callable[[Batch], Tensor]  # for each row of a batch, the input that it borrows from
Read = Callable[[Tensor], Tensor]  # a site's values on some inputs

# Each block that is open on a model, with the numbers that torch gave its hooks.
_OPEN: WeakKeyDictionary[TaskModel, list[tuple[Site, set[int]]]] = WeakKeyDictionary()
_GIVEN: ContextVar[Tensor | None] = ContextVar("given", default=None)


def _hook_numbers(model: TaskModel) -> set[int]:
    return {number for _, number in model.active_hooks()}


def hooks_reaching(model: TaskModel, site: Site) -> set[int]:
    """The numbers of the model's present hooks, less those of borrowing blocks that cannot change a site.

    Each such block runs the model once more, so keeping them all would double the passes with every nested block.
    """
    numbers = _hook_numbers(model)
    for other, its_numbers in _OPEN.get(model.whole, []):
        if not other.reaches(site):
            numbers -= its_numbers
    return numbers


@contextmanager
def only_hooks(model: TaskModel, numbers: set[int]) -> Iterator[None]:
    """Have the model to oneself, with all its hooks set aside but these."""
    with exclusive(model), lifted((module for _, module in model.places()), keep=numbers):
        yield


def borrow(model: AnyModel, site: Site, sources: Sources) -> AbstractContextManager[AnyModel]:
    """Give a site's neurons, in each row, their activations on the input that `sources` chooses."""
    return borrow_with(model, site, lambda batch, read: read(sources(batch)))


@contextmanager
def borrow_with(model: AnyModel, site: Site, values_for: Callable[[Batch, Read], Tensor]) -> Iterator[AnyModel]:
    """Give a site's neurons values that come from other inputs, for the length of a block.

    Each forward pass begins with a pass over the other inputs, as far as the site. That pass runs under the hooks that
    the model has when the block opens, and is hidden from later ones, such as a cache's.

    Args:
        model: The model to edit.
        site: The neurons.
        values_for: Reads the other inputs of a batch, and gives its values.

    Yields:
        The model.
    """
    outer_hooks = hooks_reaching(model, site)
    borrowed: Tensor | None = None

    def read(other_inputs: Tensor) -> Tensor:
        return run(model, [site.hook], other_inputs, site.position)[0]

    def fetch(point: nn.Module, arguments: tuple[Tensor]) -> None:
        nonlocal borrowed
        (tokens,) = arguments
        inputs = _factors(model, model.own_tokens(tokens))
        if isinstance(model.task, Running) and not reaches_position(inputs, site.position):
            return
        given = _GIVEN.get()
        batch = Batch(inputs, given=inputs if given is None else given)
        with only_hooks(model, outer_hooks), on_behalf_of(batch.given):
            borrowed = values_for(batch, read)

    def latest() -> Tensor:
        nonlocal borrowed
        values = borrowed
        if values is None:
            raise InputError("This intervention must see the tokens, so the model cannot start at a later layer.")
        if model.hooks_run_once:
            borrowed = None  # they must not serve another batch
        return values

    with ExitStack() as block:
        with exclusive(model):
            before = _hook_numbers(model)
            block.enter_context(editing(model, [(site.hook, overwrite(site.mask, site.position, latest))]))
            block.enter_context(_first_of_all(model, fetch))
            blocks = _OPEN.setdefault(model.whole, [])
            blocks.append((site, _hook_numbers(model) - before))
            block.callback(blocks.pop)
        yield model


def _first_of_all(model: TaskModel, function: Callable[..., None]) -> AbstractContextManager:
    """Call a function before any other hook sees the tokens, so that what those remember is of the real pass."""
    return model.hook_dict[model.tokens_hook].register_forward_pre_hook(function, prepend=True)


@contextmanager
def on_behalf_of(given: Tensor) -> Iterator[None]:
    """Within the block, the open patches choose their sources as for these inputs, whatever the model is run on."""
    earlier = _GIVEN.set(given)
    try:
        yield
    finally:
        _GIVEN.reset(earlier)


def _factors(model: TaskModel, tokens: Tensor) -> Int[Tensor, "row factor"]:
    task = model.task
    if isinstance(task, Running):
        return tokens.cpu().long()
    factors = tokens[..., : task.length].cpu().long()
    if factors.shape[1:] != (task.length,) or ((factors < 0) | (factors >= task.order)).any():
        raise InputError(f"This intervention needs whole inputs of {task}: {task.length} elements in each row.")
    return factors
