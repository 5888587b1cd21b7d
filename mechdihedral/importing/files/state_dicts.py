"""Finding the state dicts in a file, under any wrapper or prefix."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from mechdihedral._util.files import PathLike
from mechdihedral.errors import InputError, require_choice
from mechdihedral.importing.files.contents import SAVE_ADVICE, Contents, Tensors, open_file
from mechdihedral.importing.files.unpickling import Code, Data
from mechdihedral.importing.weights import unwrapped

USUAL_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights", "params")

Place = tuple[int | str, ...]  # the keys and list indices that lead to something in a file


@dataclass(frozen=True, kw_only=True, eq=False)
class StateDict:
    """A dict of weights in a file.

    Attributes:
        file: All that the file holds.
        place: Where this lies in it.
        tensors: By name, without what wrappers such as DataParallel add.
    """

    file: Contents
    place: Place
    tensors: Tensors

    @property
    def beside(self) -> dict[str, Data]:
        """What lies in the dict that holds it, such as a step or a loss. A tensor of one number is that number."""
        holder = at(self.file.data, self.place[:-1])
        entries = holder.items() if isinstance(holder, dict) else []
        return {key: value.item() if isinstance(value, Tensor) and value.ndim == 0 else value for key, value in entries}

    @property
    def key(self) -> str:
        """The place as a user gives it, such as "checkpoints/3"."""
        return "/".join(map(str, self.place))


def read_state_dict(path: PathLike, key: str | None = None) -> Tensors:
    """The state dict in any checkpoint, for `module.load_state_dict`. No pickled code is run.

    Args:
        path: A file in any format that `load` reads.
        key: Which one, if the file holds several, such as "ema" or "checkpoints/3".

    Raises:
        InputError: The file cannot be read, or holds no state dict, or several with none that is plainly the model.
    """
    return choose(open_file(path), key).tensors


def find_all(file: Contents) -> list[StateDict]:
    """Every dict that has a matrix of floats in it, other than an optimiser's."""
    found = []
    for place, node in _walk(file.data, ()):
        entries = node.items() if isinstance(node, dict) else []
        tensors = {str(name): each for name, each in entries if isinstance(each, Tensor)}
        if any(tensor.is_floating_point() and tensor.ndim > 1 for tensor in tensors.values()):
            found.append(StateDict(file=file, place=place, tensors=unwrapped(tensors)))
    return found


def _walk(node: Data, place: Place) -> Iterator[tuple[Place, Data]]:
    if isinstance(node, dict) and "param_groups" in node:
        return
    yield place, node
    if isinstance(node, dict | list | tuple):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        for key, child in children:
            yield from _walk(child, (*place, key))


def at(data: Data, place: Place) -> Data:
    """What lies at a place."""
    for key in place:
        data = data[key]
    return data


def number_depth(state: StateDict) -> int | None:
    """How far along its place the first index or numeric key lies."""
    return next((depth for depth, key in enumerate(state.place) if str(key).isdecimal()), None)


def longest_sequence(states: list[StateDict]) -> list[StateDict]:
    """The most state dicts whose places differ only in one number, in its order. Empty if there are none."""
    sequences: dict[Place, dict[int, StateDict]] = defaultdict(dict)
    for state in states:
        depth = number_depth(state)
        if depth is not None:
            pattern = (*state.place[:depth], "*", *state.place[depth + 1 :])
            sequences[pattern][int(state.place[depth])] = state
    # A lone one counts where it lies in a named list, and not where the whole file is a tuple.
    real = [members for pattern, members in sequences.items() if len(members) > 1 or pattern[0] != "*"]
    longest = max(real, key=len, default={})
    return [longest[number] for number in sorted(longest)]


def choose(contents: Contents, key: str | None = None) -> StateDict:
    """The state dict at `key`. By default the only one, the one under a usual key, or the last of a sequence."""
    states = find_all(contents)
    if not states:
        code = [node for _, node in _walk(contents.data, ()) if isinstance(node, Code)]
        instead = f"pickled code ({code[0]}), which is never run, and " if code else ""
        raise InputError(f"{contents.path} holds {instead}no state dict. {SAVE_ADVICE}")
    if key is not None:
        by_key = {state.key: state for state in states}
        require_choice("key", key, by_key)
        return by_key[key]
    sequence = longest_sequence(states)
    earlier = {state.place for state in sequence}
    singles = [state for state in states if state.place not in earlier]
    if len(states) > 1:
        singles = [state for state in singles if state.place]  # tensors beside a state dict are data
    usual = [state for state in singles if state.place and state.place[-1] in USUAL_KEYS]
    shallowest = min((len(state.place) for state in usual), default=0)
    likely = [state for state in usual if len(state.place) == shallowest] or singles or sequence[-1:]
    if len(likely) > 1:
        keys = ", ".join(state.key for state in likely[:5])
        raise InputError(
            f"{contents.path} holds several state dicts ({keys}). Choose one with key={likely[0].key!r} (--key)."
        )
    return likely[0]
