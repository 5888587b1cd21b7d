"""What each row of Figure 7 votes for, over every input."""

import numpy as np
import planted
import pytest
import torch

import mechdihedral as md
from mechdihedral import probes
from mechdihedral.probes.behaviour.decompose import decompose_rows, favoured


def every_input(model, **options):
    return list(decompose_rows(probes.Analysis(model, **options).layer(-1), torch.arange(model.task.size)))


def check_marks(model, least):
    every = every_input(model)
    answers = model.task.labels.numpy()
    assert every[0].votes
    for name in every[0].votes:
        marks = np.array([np.isin(range(model.task.order), parts.votes[name]) for parts in every])
        cosets = model.task.group.classes(name)
        assert marks[np.arange(len(answers)), answers].mean() >= least, name
        assert marks.mean(axis=1).max() <= 0.5, name
        assert np.array_equal(marks, marks[:, np.unique(cosets, return_index=True)[1]][:, cosets]), name


def test_the_demos_marks_hold_the_answer_on_every_input(mlp):
    check_marks(mlp, 1)


@pytest.mark.parametrize("name", ["D11", "D14", "D15", "D21", "D24", "S4"])
def test_fresh_models_mark_the_answer_and_at_most_half_of_the_group(name):
    check_marks(md.train(name, seed=41), 0.99)


@pytest.mark.parametrize("name", ["D18_mlp", "D15_mlp"])
def test_the_papers_models_mark_the_answer_on_every_input(reference, name):
    check_marks(reference(name), 1)


def test_a_planted_coset_is_marked_exactly_and_a_full_graph_marks_a_run():
    model = planted.dihedral(15, *(planted.with_generator(15, f, 1) for f in (5, 2)), activation="quadratic")
    group = model.task.group
    for parts in every_input(model):
        cosets = group.classes("2D_5")
        assert parts.answer in parts.votes["2D_5"] and len(parts.votes["2D_5"]) % 5 == 0
        same_half = [each for each in parts.votes["2D_2"] if group.half[each] == group.half[parts.answer]]
        assert {each for each in parts.votes["2D_5"] if group.half[each] == group.half[parts.answer]} == set(
            np.flatnonzero(cosets == cosets[parts.answer])
        )
        steps = (group.remap(2)[same_half] - group.remap(2)[parts.answer] + 7) % 15 - 7
        assert sorted(steps) == [-2, -1, 0, 1, 2]  # where the cosine is above a half


def test_a_silent_row_votes_against_what_the_cluster_usually_says():
    cosets, loud = np.array([0, 1, 0, 1]), np.array([4.0, -4, 4, -4])
    marks = favoured(np.stack([loud, 0 * loud]), loud / 2, cosets)
    assert marks.tolist() == [[True, False, True, False], [False, True, False, True]]


def test_a_row_that_tells_nothing_apart_marks_nothing():
    usual = np.array([3.0, 1, 2, 0])
    assert not favoured(np.stack([usual + 5, usual * (1 + 1e-7)]), usual, np.arange(4)).any()


def test_noise_does_not_hold_the_answer_and_says_so(untrained):
    every = every_input(untrained, force=True)
    assert np.mean([len(parts.misses) / len(parts.votes) for parts in every]) > 0.5
    parts = next(parts for parts in every if parts.misses)
    assert f"The vote of {parts.misses[0]} leaves out the right answer." in str(parts)
    assert parts.to_dict()["misses"] == list(parts.misses)


def test_a_vote_under_a_layer_norm_is_measured_from_the_scaled_mean():
    architecture = md.models.Architecture("transformer", width=24, d_model=16, normalization="LN")
    model = md.models.build(md.tasks.dihedral(3), architecture)
    every = every_input(model, force=True)
    for name in every[0].votes:
        rows = np.array([parts.rows[name] for parts in every])
        expected = favoured(rows, rows.mean(axis=0), model.task.group.classes(name))
        assert np.array_equal([parts.marks[name] for parts in every], expected)
