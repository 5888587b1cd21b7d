"""The group Fourier transform on G and G×G, as the paper defines it (equations 2-8).

The probes use the same transform in the form of one orthogonal matrix, `Group.basis`.
"""

import numpy as np
from jaxtyping import Float

from mechdihedral.groups.group import Group


def transform(group: Group, values: Float[np.ndarray, "element *batch"]) -> dict[str, Float[np.ndarray, "*batch _ _"]]:
    """Equation 2: a matrix for each irrep."""
    return {
        name: np.einsum("g...,gji->...ij", values, irrep.matrices) / group.order for name, irrep in group.irreps.items()
    }


def inverse(group: Group, blocks: dict[str, Float[np.ndarray, "*batch _ _"]]) -> Float[np.ndarray, "element *batch"]:
    """Equation 3. Irreps that are left out count as zero."""
    terms = (
        group.irreps[name].weight * np.einsum("gij,...ji->g...", group.irreps[name].matrices, block)
        for name, block in blocks.items()
    )
    return np.asarray(sum(terms))


def transform_pairs(
    group: Group, values: Float[np.ndarray, "a b *batch"]
) -> dict[tuple[str, str], Float[np.ndarray, "*batch _ _"]]:
    """Equation 6: a matrix for each pair of irreps, indexed as their Kronecker product."""
    blocks = {}
    for left, half_done in transform(group, values).items():
        for right, block in transform(group, half_done).items():
            size = block.shape[-3] * block.shape[-1]
            blocks[left, right] = block.swapaxes(-2, -3).reshape(*block.shape[:-4], size, size)
    return blocks


def inverse_pairs(
    group: Group, blocks: dict[tuple[str, str], Float[np.ndarray, "*batch _ _"]]
) -> Float[np.ndarray, "a b *batch"]:
    """Equation 7. Pairs that are left out count as zero."""
    by_left: dict[str, dict[str, np.ndarray]] = {}
    for (left, right), block in blocks.items():
        sizes = (group.irreps[left].dimension, group.irreps[right].dimension)
        by_left.setdefault(left, {})[right] = block.reshape(*block.shape[:-2], *sizes, *sizes).swapaxes(-2, -3)
    return inverse(group, {left: inverse(group, row) for left, row in by_left.items()})
