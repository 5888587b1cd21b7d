"""Recipes, batches, rounds and the history."""

import numpy as np
import pytest
import torch
from backends import batches, same

import mechdihedral as md
from mechdihedral import hooks, models, probes, tasks, training
from mechdihedral.models import Architecture
from mechdihedral.training.cohort import Cohort


@pytest.mark.parametrize(
    ("kind", "rate", "penalty"), [("mlp", 1e-3, 1e-4), ("transformer", 5e-4, 1e-7), ("rnn", 1e-3, 1e-4)]
)
def test_the_paper_recipes_first_steps_are_a_plain_loops(kind, rate, penalty):
    task = tasks.dihedral(18)
    model = models.build(task, kind, seed=4)
    optimiser = torch.optim.Adam(model.parameters(), lr=rate)
    for rows in batches(task, 4, batch_size=36).take(0, 5):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(task.tokens[rows])[:, -1], task.labels[rows])
        (loss + penalty * sum(each.square().sum() for each in model.parameters())).backward()
        optimiser.step()
    ours = md.train(task, kind, seed=4, recipe="paper", steps=5)
    assert torch.allclose(ours(task.tokens), model(task.tokens), atol=2e-3)
    assert not torch.allclose(ours(task.tokens), models.build(task, kind, seed=4)(task.tokens), atol=2e-2)


def test_the_paper_recipe_has_the_papers_settings():
    def settings(name, kind):
        recipe = training.plan(tasks.parse(name), kind, "paper")[1]
        return recipe.learning_rate, recipe.penalty, recipe.batch_size, recipe.steps

    assert settings("D18", "mlp") == (1e-3, 1e-4, 36, 5000 * 32)
    assert settings("D19", "transformer")[:3] == (5e-4, 1e-7, 38)
    retiring = [training.plan(tasks.dihedral(18), kind, "paper")[1].retire_below > 0 for kind in ("mlp", "transformer")]
    assert retiring == [True, False]
    assert settings("D128", "mlp")[:2] == (2e-3, 1e-5) and settings("D16", "transformer")[:2] == (2e-3, 1e-4)


def test_an_epoch_visits_training_rows_once_however_it_is_taken():
    mask = tasks.dihedral(5).split(0)
    stream, another = (batches(tasks.dihedral(5), 0, batch_size=10) for _ in range(2))
    whole = another.take(0, 18)
    assert sorted(whole[:9].ravel()) == sorted(whole[9:].ravel()) == np.flatnonzero(mask).tolist()
    assert np.array_equal(np.concatenate([stream.take(*span) for span in ((0, 4), (4, 11), (15, 3))]), whole)


def test_the_history_scores_each_side_of_the_split():
    for model in md.train_many("D6", seeds=[0, 1], recipe="paper", steps=1):
        start = models.build(model.task, seed=model.run.seed)(model.task.tokens)[:, -1]
        losses = torch.nn.functional.cross_entropy(start, model.task.labels, reduction="none").detach().numpy()
        mask, first = model.run.train_mask, model.run.history[0]
        assert (first["train_loss"], first["test_loss"]) == pytest.approx(
            (losses[mask].mean(), losses[~mask].mean()), 1e-5
        )


def test_the_curriculum_favours_identities_and_never_leaves_the_training_rows():
    task = tasks.dihedral(6, length=4)
    stream = batches(task, 0, batch_size=100, steps=40, curriculum=0.5)
    early, late = stream.take(0, 30), stream.take(20, 20)
    assert len(early) == 20 and task.split(0)[early].all()
    assert (task.tokens[early] == 0).float().mean() > 0.4 > 0.12 > (task.tokens[late] == 0).float().mean()


def test_the_default_mlp_converges_and_records_its_history(mlp):
    run = mlp.run
    assert run.solved and run.converged and not run.warnings
    assert run.history[0]["test_accuracy"] < 0.2 and run.history[-1]["test_accuracy"] == 1
    assert run.history[-1]["step"] == run.recipe["steps"] == max(run.snapshots) and len(run.snapshots) == 6
    with hooks.substitute(mlp, probes.sinusoids(mlp)):
        assert torch.equal(mlp(mlp.task.tokens)[:, -1].argmax(1), mlp.task.labels)


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_a_seed_starts_the_same_beside_any_others(kind):
    options = {"recipe": "paper", "steps": 8, "width": 64}
    together = md.train_many("D6", kind, seeds=[7, 3, 5], **options)
    alone = md.train("D6", kind, seed=3, **options)
    assert [model.run.seed for model in together] == [7, 3, 5]
    assert np.array_equal(together[1].run.train_mask, alone.run.train_mask)
    assert torch.allclose(together[1](alone.task.tokens), alone(alone.task.tokens), atol=1e-3)
    assert not same(together[0], alone, 1e-2)


def test_seeds_trained_together_converge_and_probe():
    for model in md.train_many("D10", seeds=range(3)):
        assert model.run.converged and len(probes.survey(model).summary.layers[0]) > 1


@pytest.mark.parametrize(
    ("name", "length", "options"),
    [
        ("D19", 2, {}),
        ("C113", 2, {}),
        ("S4", 2, {}),
        ("A5", 2, {}),
        ("S5", 2, {}),
        ("D9", 2, {"arch": "rnn"}),
        ("D9", 2, {"layers": 2}),
        ("D9", 2, {"activation": "quadratic"}),
        ("D6", 3, {"layers": 2}),
    ],
)
def test_the_default_recipe_solves(name, length, options):
    assert md.train(tasks.parse(name, length=length), **options).run.solved


def test_an_unfinished_run_says_so_everywhere():
    model = md.train("D18", epochs=1)
    views = (
        model.run,
        probes.cayley(model),
        probes.ablation(model),
        probes.decompose(model, 0, 0),
        probes.summary(model),
    )
    assert all("has not reached 100%" in str(view) and "has not reached 100%" in view.to_json() for view in views)
    assert "has not reached 100%" in md.viz.decomposition(views[3]).html
    assert "has not reached 100%" in md.viz.training(model.run).figure.get_suptitle()


def test_no_epochs_give_the_initial_model():
    assert same(md.train("D5", seed=2, epochs=0, embedding_scale=1), models.build(tasks.dihedral(5), seed=2))


def test_schedules_and_the_penalty_ramp():
    recipe = training.Recipe("test", 1.0, 1.0, 8, 1000, schedule="trapezoid", penalty_ramp=0.5)
    assert [recipe.rate_at(step) for step in (24, 500, 874, 1500)] == pytest.approx([0.5, 1, 0.5, 1], abs=0.02)
    assert [recipe.penalty_at(step) for step in (0, 250, 600, 1000, 2250)] == [0, 0.25, 1, 1.5, 0.25]


def test_a_search_has_no_penalty_and_a_lower_rate_and_both_then_rise():
    recipe = training.Recipe("test", 1.0, 1.0, 8, 1000, search=0.2, penalty_ramp=0.4)
    steps = (0, 200, 400, 600, 1000, 2100)
    assert [recipe.rate_at(step) for step in steps] == pytest.approx([0.45, 0.45, 0.725, 1, 1, 0.45])
    assert [recipe.penalty_at(step) for step in steps] == [0, 0, 0.25, 1, 1.5, 0]
    sudden = training.Recipe("test", 1.0, 1.0, 8, 1000, search=0.2)
    assert [sudden.penalty_at(step) for step in (199, 200)] == [0, 1]


def test_inner_matrices_learn_at_their_own_rate():
    start = models.initial_weights(tasks.dihedral(4), Architecture("transformer"), 0)
    after = models.weights_of(md.train("D4", "transformer", recipe="paper", steps=1, inner_rate=0.1))
    moved = {name[-3:]: (after[name] - start[name]).abs().max().item() for name in start if ".W_" in name}
    slow = ("W_Q", "W_K", "W_V", "W_O", "out")
    assert moved == pytest.approx({name: 5e-5 if name in slow else 5e-4 for name in moved}, rel=0.01)


@pytest.mark.parametrize("backend", ["tuned", "autograd"])
def test_a_run_short_of_its_goal_goes_on_then_restarts_and_keeps_its_best_round(backend, monkeypatch):
    starts = []
    original = Cohort._start_afresh
    monkeypatch.setattr(Cohort, "_start_afresh", lambda self: (starts.append(self.step), original(self)))
    run = md.train("D18", steps=30, rounds=3, goal="fits", backend=backend).run
    assert starts == [0, 60] and run.converged is False
    assert run.history[-1]["step"] == 60  # the longer try beats the fresh one


def test_the_last_snapshot_is_the_kept_round_even_if_a_fresh_start_followed_it():
    model = md.train("D18", steps=30, rounds=3, goal="accuracy", snapshots=3)
    assert model.run.steps == max(model.run.snapshots) == 60
    assert np.array_equal(model.run.snapshots[60]["unembed.W_U"], model.W_U.detach())


def test_a_seed_gives_the_same_weights_with_or_without_snapshots(mlp):
    assert same(md.train("D18", seed=0), mlp)
