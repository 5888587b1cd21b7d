"""`tracking`: planted automata are read rightly, and noise names no subgroup."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from automata import automaton, exact

import mechdihedral as md
from mechdihedral import InputError, probes
from mechdihedral.core import words
from mechdihedral.notes import supports
from mechdihedral.probes.sequences.stretches import Stretch, with_subgroup

D6 = md.tasks.running("D6", length=8)
S4 = md.tasks.running("S4", length=8)
KINDS = ["rnn", "gru", "lstm", "linear_rnn", "transformer"]


def untrained(task, kind="rnn", seed=0):
    return md.models.build(task, md.models.Architecture(kind, width=16, d_model=16), seed=seed)


def names(task, members):
    return tuple(task.names[each] for each in members)


def test_an_exact_automaton_has_no_errors_and_its_answers_rest_on_its_graphs():
    found = probes.tracking(exact(D6), length=40)
    assert found.accuracy.tolist() == [1] * 40
    assert found.subgroup == ("e",)
    assert [(each.shortest, each.longest) for each in found.stretches] == [(1, 4), (5, 8), (9, 16), (17, 32), (33, 40)]
    assert set(found.irreps) == set(found.graphs) == {"rp", "2D_2"}
    assert found.swap.directions == 5 and found.swap.followed > 0.6 and found.swap.control < 0.05
    assert supports(found.headline())
    assert json.loads(found.to_json())["swap"]["followed"] == found.swap.followed


def test_a_look_up_table_is_right_and_can_be_swapped_but_is_no_support():
    found = probes.tracking(automaton(D6, [D6.group.subgroup()]), length=8)
    assert found.accuracy.min() == 1 and found.swap.moves_answers
    assert not found.irreps and not supports(found.headline())


@pytest.mark.parametrize(
    ("generators", "side"),
    [
        (["(1 2 3)", "(2 3 4)"], "both"),
        (["(1 2)(3 4)", "(1 3)(2 4)"], "both"),
        (["(1 2)", "(2 3)"], "right"),
        (["(1 2 3 4)", "(1 3)"], "right"),
        (["(1 2 3)"], "right"),
    ],
)
def test_a_tracker_of_cosets_names_its_subgroup_and_is_no_support(generators, side):
    members = S4.group.subgroup(*generators)
    found = probes.tracking(automaton(S4, [members]), length=16)
    assert (found.subgroup, found.side) == (names(S4, members), side)
    assert found.accuracy.mean() == pytest.approx(1 / len(members), abs=0.03)
    assert found.swap.followed > 0.4  # the coset moves
    assert not supports(found.headline())


def judged(group, answers, labels):
    return with_subgroup(Stretch(shortest=1, longest=4, accuracy=0.0, subgroup=None), group, answers, labels)


def test_left_cosets_are_told_from_right_ones_under_some_noise():
    group = S4.group
    members = group.subgroup("(1 2)", "(2 3)")
    random = np.random.default_rng(0)
    labels = random.integers(24, size=(256, 4))
    answers = group.table[labels, random.choice(members, labels.shape)]
    answers = np.where(random.random(labels.shape) < 0.05, random.integers(24, size=labels.shape), answers)
    found = judged(group, answers, labels)
    assert (found.subgroup, found.side) == (tuple(group.names[each] for each in members), "left")


@pytest.mark.parametrize("group", ["C2", "S3", "D4", "C12", "S4"])
@pytest.mark.parametrize("wrong", [1, 0.02])
def test_noise_names_no_subgroup(group, wrong):
    group = md.groups.parse(group)
    random = np.random.default_rng(0)
    for _ in range(20):
        labels, guesses = random.integers(group.order, size=(2, 256, 4))
        answers = np.where(random.random(labels.shape) < wrong, guesses, labels)
        assert judged(group, answers, labels).subgroup is None


def test_a_constant_answer_names_none_though_odd_generators_fix_the_sign():
    task = md.tasks.running("S4", generators=["(1 2)", "(2 3)", "(3 4)"])
    labels = task.sample(256, length=8)[1][:, -1:].numpy()
    assert judged(task.group, np.full_like(labels, task.group.identity), labels).subgroup is None


@pytest.mark.parametrize("kind", KINDS)
def test_an_untrained_model_names_no_subgroup_and_holds_no_irrep(kind):
    model = untrained(D6, kind)
    found = probes.tracking(model, words=64)
    assert found.subgroup is None and not found.irreps and not supports(found.headline())
    assert len(found.accuracy) == min(model.longest_input, 1024)


def test_a_right_model_fails_if_its_graphs_do_not_carry_the_answers():
    found = probes.tracking(exact(D6), length=8)
    assert supports(found.headline())
    idle = replace(found, swap=replace(found.swap, control=found.swap.followed))
    assert not supports(idle.headline()) and "do not rest on that" in idle.headline()


def test_snapshots_show_the_stages():
    reflections = D6.group.subgroup("s")
    final = automaton(D6, [reflections, D6.group.subgroup("sr")])
    halfway = automaton(D6, [reflections, reflections])
    start = md.models.build(D6, final.architecture)
    found = probes.tracking(final, length=8, snapshots={0: start, 50: halfway, 90: final.state_dict()})
    assert [(each.step, each.subgroup) for each in found.stages] == [(0, None), (50, ("e", "s")), (90, ("e",))]
    assert "Over training" in str(found)
    assert md.viz.tracking(found).figure.axes[-1].get_xlabel() == "step"


def test_an_edit_shows_from_its_position_on_in_batches_of_any_size(monkeypatch):
    model = exact(D6)
    with md.hooks.ablate(model, range(model.architecture.width), position=5):
        whole = probes.tracking(model, length=12)
        monkeypatch.setattr(words, "TOKENS_AT_ONCE", 1000)
        in_pieces = probes.tracking(model, length=12)
    assert (whole.accuracy[:5] == 1).all() and (whole.accuracy[5:] < 0.3).all()
    assert whole.accuracy.tolist() == in_pieces.accuracy.tolist()


def test_a_model_that_overflows_is_wrong_and_has_no_state():
    model = exact(D6)
    model.blocks[0].mlp.W_rec.data.fill_(1e20)
    found = probes.tracking(model, length=16)
    assert found.accuracy[0] == 1 and found.accuracy[-1] == 0
    assert found.graphs is None and not supports(found.headline())
    assert isinstance(probes.counterexample(model).tokens, torch.Tensor)


def test_what_cannot_be_tracked_is_refused():
    with pytest.raises(InputError, match="needs a model of running products"):
        probes.tracking(md.models.build(md.tasks.dihedral(3)))
    model = exact(D6)
    with md.hooks.ablate(model, [0], position=1):
        _, cache = model.run_with_cache(D6.sample(2)[0])
    with pytest.raises(InputError, match="made under other hooks"):
        probes.tracking(cache)
    with pytest.raises(InputError, match="length must be a whole number from 1 to"):
        probes.tracking(untrained(D6, "transformer"), length=4000)


def test_the_probes_of_words_and_the_step_run_on_a_gpu(gpu):
    model = exact(D6, trap=("r", 3)).to(gpu)
    assert probes.tracking(model, length=8, words=16).swap is not None
    assert probes.counterexample(model, length=4, beam=4).word == ("r",) * 3
    assert probes.performance(model.step()).accuracy > 0.9
