"""Interchange, steering and patching as probes."""

import numpy as np
import pytest
import torch
from exact import hinge_model

from mechdihedral import InputError, hooks, models, probes, tasks
from mechdihedral.errors import Stale
from mechdihedral.models import Architecture
from mechdihedral.probes.causal import redirection

CAUSAL = ["interchange", "steering", "patching"]
EVERY = "every cluster"


@pytest.fixture(scope="module")
def lopsided():
    """One cluster outvotes the others."""
    return hinge_model(tasks.dihedral(5), {"sign": 0.5, "2D_1": 30, "2D_2": 0.7})


@pytest.fixture(scope="module")
def small_noise():
    return models.build(tasks.dihedral(12), Architecture(width=64, d_model=16), seed=1)


@pytest.mark.parametrize(("group", "alphas"), [("S4", {"2D_a": 2, "standard": 3}), ("C9", {"2D_3": 1, "2D_2": 2})])
def test_a_planted_change_is_predicted_and_the_control_is_not(group, alphas):
    found = probes.interchange(hinge_model(tasks.parse(group), alphas))
    assert set(found) == set(alphas)
    for cluster in found.values():
        assert cluster.r2 == pytest.approx(1, abs=1e-4) and abs(cluster.null) < 0.3


def test_only_a_cluster_that_outvotes_the_rest_moves_the_answer(lopsided):
    found = probes.interchange(lopsided, min_share=0)
    assert (found["2D_2"].moved, found["2D_2"].hit_rate) == (0, None)
    strong = found["2D_1"]
    assert found.pairs == 100 and 80 < strong.moved < 100
    assert strong.hit_rate == 1 and strong.hit_null < 0.3
    assert probes.interchange(lopsided, min_share=0, seed=1)["2D_1"].hit_null != strong.hit_null


def test_r2_is_that_of_a_real_patch(transformer):
    task, name = transformer.task, list(probes.clusters(transformer))[-1]
    sources = task.tokens[hooks.interventions.resampled_rows(task, 0)]
    before = transformer(task.tokens)[:, -1]
    with hooks.patch(transformer, name, sources):
        change = (transformer(task.tokens)[:, -1] - before).detach().numpy()
    change -= change.mean(axis=1, keepdims=True)
    account, basis = probes.algorithm(transformer), task.group.irreps[name].basis
    own_kernel = basis @ basis.T @ account.kernel / task.order
    group, inverse = task.group, task.group.inverse

    def term(tokens):
        return np.array([own_kernel[group.table[group.table[inverse[a]], inverse[b]]] for a, b in tokens.tolist()])

    missed = change - (term(sources) - term(task.tokens))
    assert probes.interchange(transformer)[name].r2 == pytest.approx(
        1 - np.sum(missed**2) / np.sum(change**2), abs=1e-4
    )


def test_noise_is_not_predicted_or_steered(small_noise):
    found = probes.interchange(small_noise, force=True)
    assert found and max(cluster.r2 for cluster in found.values()) < 0.05
    for probe in (probes.steering, probes.patching):
        outcome = probe(small_noise, force=True)[EVERY]
        assert outcome.follows < 0.1 and outcome.follows == pytest.approx(outcome.null, abs=0.04)


def test_the_answer_follows_the_clusters_that_carry_it(lopsided):
    for options in ({}, {"a": "r"}, {"b": "sr"}, {"a": "s", "b": "r^2"}):
        found = probes.steering(lopsided, min_share=0, **options)
        assert found[EVERY].follows == found["2D_1"].follows == found["2D_2"].stays == 1
        assert found[EVERY].null == found[EVERY].stays == found["2D_2"].follows < 0.2
    assert list(probes.steering(lopsided, ["sign", "2D_2"], min_share=0)) == ["sign + 2D_2"]
    one_source = probes.patching(lopsided, "2D_1", lopsided.task.encode("r", "s"))
    assert (one_source["2D_1"].follows, one_source["2D_1"].null) == (1, 0.1) and "see r · s" in str(one_source)
    assert probes.patching(lopsided, "2D_1", lopsided.task.tokens)["2D_1"].stays == 1
    with pytest.raises(InputError, match="one source, or 100"):
        probes.patching(lopsided, "2D_1", lopsided.task.tokens[:5])


def test_steering_counts_what_the_hook_does(mlp):
    task, name = mlp.task, max(probes.clusters(mlp).items(), key=lambda item: item[1].share)[0]
    with hooks.steer(mlp, name, a="r^2", b="r^3"):
        answers = mlp(task.tokens)[:, -1].argmax(dim=1)
    asked_for = torch.tensor([task.group.multiply("r^2", product, "r^3") for product in task.labels.tolist()])
    outcome = probes.steering(mlp, name, a="r^2", b="r^3")[name]
    assert outcome.follows == pytest.approx((answers == asked_for).double().mean())
    assert outcome.stays == pytest.approx((answers == task.labels).double().mean())


@pytest.mark.parametrize("probe", [probes.steering, probes.patching])
def test_each_cluster_and_their_sum_change_the_logits_as_planted(lopsided, probe):
    found = probe(lopsided, min_share=0)
    assert all(each.r2 == pytest.approx(1, abs=1e-4) and abs(each.r2_null) < 0.4 for each in found.values())
    assert found.headline().holds and probe(lopsided, ["sign", "2D_2"], min_share=0).headline().holds


def test_patching_one_cluster_is_its_interchange(transformer):
    patched = probes.patching(transformer)
    for name, cluster in probes.interchange(transformer).items():
        assert (patched[name].r2, patched[name].r2_null) == pytest.approx((cluster.r2, cluster.null), abs=1e-5)


def test_where_nothing_is_predicted_nothing_is_claimed(lopsided):
    unseen = probes.steering(lopsided, "sign", a="r", min_share=0)
    stray = probes.steering(lopsided, [0, 1])
    triples = probes.patching(models.build(tasks.dihedral(3, length=3), Architecture(width=8)), force=True)
    for found in (unseen, stray, triples):
        assert all(each.r2 is None for each in found.values())
        assert not found.headline().holds and "does not test it" in found.headline()


def test_a_large_table_is_sampled_and_says_so(lopsided, monkeypatch):
    monkeypatch.setattr(redirection, "MOST_INPUTS", 40)
    found = probes.interchange(lopsided)
    assert found.pairs == 40 and found["2D_1"].r2 > 0.999 and "40 of the 100" in str(found)
    assert probes.patching(lopsided)[EVERY].follows == 1


@pytest.mark.parametrize("name", CAUSAL)
def test_they_take_a_cache_and_run_under_hooks_but_never_mix_the_two(lopsided, name):
    probe, tokens = getattr(probes, name), lopsided.task.tokens
    assert str(probe(lopsided.run_with_cache(tokens.flip(0))[1]).to_frame().round(3)) == str(
        probe(lopsided).to_frame().round(3)
    )
    with hooks.ablate(lopsided, "2D_1"):
        _, cache = lopsided.run_with_cache(tokens)
        assert "2D_2" in probe(lopsided) and "2D_1" not in probe(lopsided)
    with pytest.raises(Stale):
        probe(cache)


@pytest.mark.parametrize("name", CAUSAL)
def test_they_reach_an_inner_layer_and_need_neurons(name):
    task, probe = tasks.dihedral(3), getattr(probes, name)
    for kind in ("mlp", "rnn", "transformer"):
        model = models.build(task, Architecture(kind, layers=2, width=16, d_model=8))
        assert all(len(probe(model, layer=layer, force=True)) for layer in (0, 1))
    with pytest.raises(InputError, match="attention alone"):
        probe(models.build(task, Architecture("transformer", attention_only=True)))


def test_the_reference_checkpoints(reference):
    for name, least in (("D18_mlp", 0.84), ("D18_transformer", 0.26)):
        analysis = probes.Analysis(reference(name))
        assert all(each.r2 > least and abs(each.null) < 0.1 for each in probes.interchange(analysis).values())
        steered = probes.steering(analysis)
        assert steered[EVERY].follows > 0.99 and steered.headline().holds
