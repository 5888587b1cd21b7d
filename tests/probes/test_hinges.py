"""Hinges, in every kind of irrep."""

import numpy as np
import planted
import pytest

from mechdihedral import probes, tasks
from mechdihedral.probes.graphs.neuron_hinges import neuron_hinges


def random_hinge(group, irrep, seed=0):
    return planted.unit(np.random.default_rng(seed).normal(size=group.irreps[irrep].dimension))


@pytest.mark.parametrize(
    ("name", "irrep", "commutant"),
    [("S4", "standard", 1), ("D6", "sign", 1), ("C7", "2D_2", 2), ("Dic6", "4D_a", 4)],
)
def test_a_neurons_matrices_give_back_its_parts_and_its_hinge(name, irrep, commutant):
    task = tasks.parse(name)
    rho = task.group.irreps[irrep]
    hinge = random_hinge(task.group, irrep)
    parts = planted.with_hinge(task.group, irrep, hinge)
    view = probes.Analysis(planted.on(task, parts), force=True).layer(0)
    found = neuron_hinges(view, irrep)
    assert rho.commutant == commutant
    for matrices, part in zip((found.U, found.W), parts, strict=True):
        assert np.allclose(np.einsum("nij,xij->xn", matrices, rho.matrices), part[:, found.neurons], atol=1e-5)
    assert np.allclose(found.M_a, found.M_b, atol=1e-5)
    expected = hinge @ rho.matrices @ hinge
    assert np.allclose(np.einsum("ij,xji->x", found.mean_matrix, rho.matrices), expected, atol=1e-5)
    assert np.allclose(np.einsum("ni,xij,nj->nx", found.vectors, rho.matrices, found.vectors), expected, atol=1e-5)
