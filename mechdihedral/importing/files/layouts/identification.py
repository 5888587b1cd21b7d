"""Which layout a state dict has."""

from contextlib import suppress

from mechdihedral.importing.files.contents import Tensors
from mechdihedral.importing.files.layouts import mlps, transformers
from mechdihedral.importing.files.layouts.layout import Layout, UnknownLayout
from mechdihedral.importing.weights import without_prefixes

# Each gives the layouts of one code base that some tensors may have.
READERS = (
    transformers.flax,
    transformers.grokking,
    transformers.hooked,
    transformers.bridge,
    mlps.own,
    mlps.paper,
    mlps.flax,
    mlps.chughtai,
    mlps.zhong,
    mlps.zhong_linearformer,
    mlps.one_hot,
)


def identify(state: Tensors) -> list[Layout]:
    """The layouts of a state dict, under any prefix: one code base's, or else each plain MLP that its shapes suit.

    Raises:
        UnknownLayout: There is none.
    """
    for tensors in without_prefixes({name: tensor.float() for name, tensor in state.items()}):
        for reader in READERS:
            # A reader that knows some of the names fails in these ways where the rest are not as it expects.
            with suppress(KeyError, IndexError, RuntimeError):
                if known := list(reader(dict(tensors))):
                    return known
    by_shape = mlps.plain(tensors)
    if by_shape:
        return by_shape
    raise UnknownLayout(f"The layout of its tensors ({', '.join(list(state)[:4])}, …) is not one that load knows.")
