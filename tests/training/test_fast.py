"""The default recipe: how its settings follow the group, and what it trains."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from backends import SMALL, same

import mechdihedral as md
from mechdihedral import InputError, models, probes, tasks, training
from mechdihedral.training import machine
from mechdihedral.training.recipes import RECIPES

ARCHITECTURES = [
    models.Architecture("mlp"),
    models.Architecture("mlp", layers=3),
    models.Architecture("mlp", activation="quadratic"),
    models.Architecture("rnn"),
    models.Architecture("transformer"),
    models.Architecture("transformer", layers=2, normalization="LN"),
]
STEEPEST = 6  # no setting may change faster than this power of the order


def settings(task, architecture):
    return RECIPES["fast"](tasks.resolve(task), architecture).to_dict()


@pytest.fixture(scope="module")
def cyclic_tasks():
    return [tasks.cyclic(order) for order in range(4, 270)]


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)
def test_no_setting_jumps_between_neighbouring_orders(architecture, cyclic_tasks):
    recipes = [settings(task, architecture) for task in cyclic_tasks]
    for task, here, following in zip(cyclic_tasks, recipes, recipes[1:], strict=False):
        most = (1 + 1 / task.order) ** STEEPEST
        for name in (name for name in here if here[name] != following[name]):
            assert 1 / most < following[name] / here[name] < most, (task, name)


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)
@pytest.mark.parametrize("names", [("D8", "C16", "Dic4"), ("D12", "C24", "S4"), ("D18", "C36"), ("D30", "A5")], ids=str)
def test_groups_of_one_order_get_one_recipe(names, architecture):
    first, *others = (settings(name, architecture) for name in names)
    assert all(other == first for other in others)


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_the_recipe_does_not_single_out_the_default_sizes(kind):
    assert training.plan("D18", kind)[1] == training.plan("D18", kind, width=300, d_model=64)[1]


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_a_deeper_model_takes_smaller_steps(kind):
    rates = [training.plan("D18", kind, layers=layers)[1].learning_rate for layers in range(1, 6)]
    assert all(np.diff(rates) < 0)


def test_default_transformers_have_clusters_with_concentrated_phases():
    """About half have, so the nine or so of four runs would all miss less than once in a hundred times."""
    for seed in range(4):
        model = md.train("D18", "transformer", seed=seed)
        assert model.run.solved
        if any(cluster.concentration >= 0.999 for cluster in probes.phases(model).values()):
            return
    pytest.fail("No cluster's phases are concentrated.")


def test_most_seeds_solve_a_small_cyclic_group():
    assert sum(model.run.solved for model in md.train_many("C15", seeds=range(6))) >= 4


def test_embedding_scale_scales_the_first_embedding_and_nothing_else():
    drawn = models.initial_weights(tasks.dihedral(5), models.Architecture(**SMALL), seed=0)
    start = models.weights_of(md.train("D5", steps=0, embedding_scale=0.25, **SMALL))
    assert torch.equal(start.pop("embed.W_E"), drawn["embed.W_E"] / 4)
    assert all(torch.equal(start[name], drawn[name]) for name in start)


def test_a_given_model_keeps_its_embedding():
    model = models.build(tasks.dihedral(5))
    further = md.train("D5", model, steps=0)
    assert same(further, model) and further.run.recipe["embedding_scale"] == 1
    with pytest.raises(InputError, match="keeps its own"):
        md.train("D5", model, embedding_scale=0.5)


@pytest.mark.parametrize(
    ("group", "asked", "used"), [("D9", "auto", "highest"), ("D64", "auto", "medium"), ("D64", "high", "high")]
)
def test_the_precision_auto_is_reduced_only_for_large_steps(group, asked, used, monkeypatch):
    seen = set()
    stepping = machine.stepping
    monkeypatch.setattr(machine, "stepping", lambda *given: seen.add(given[1]) or stepping(*given))
    md.train(group, recipe=replace(training.plan(group)[1], matmul_precision=asked), steps=1)
    assert seen == {used}
