"""The grokking recipe: its settings, its pass, its loss and its stop."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from backends import CPU, QUICK, SMALL, both_backends, disturbed, logits

import mechdihedral as md
from mechdihedral import InputError, cli, models, tasks, training
from mechdihedral.core import matmul
from mechdihedral.models import Architecture
from mechdihedral.tasks.scoring import row_scores
from mechdihedral.training.autograd import Autograd
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.tuned import Tuned, equals
from mechdihedral.training.tuned.packing import unpack


def exact_gradients(task, architecture, weights, rows):
    model = torch.nn.Module.double(models.build(task, architecture, weights))
    torch.nn.functional.cross_entropy(model(task.tokens[rows])[:, -1], task.labels[rows]).backward()
    for parameter in model.parameters():
        parameter.data = parameter.grad
    return {name: grad.float() for name, grad in models.weights_of(model).items()}


def still(task, architecture, precise):
    """Full batches that leave the weights as they are."""
    recipe = training.Recipe("still", 0.0, 0.0, task.size, steps=2, train_fraction=1, precise_loss=precise)
    return Blueprint(task, architecture, recipe, CPU)


def tuned_gradients(task, architecture, weights, rows, precise):
    backend = Tuned(still(task, architecture, precise), weights)
    backend.learn(np.stack([rows, rows]), 0)  # the second step must keep nothing from the first
    slots = backend.parameters.slots
    packed = [{name: slot.grad[member] for name, slot in slots.items()} for member in range(len(weights))]
    return [unpack(each, architecture, task.length + 1) for each in packed]


def test_the_settings_are_nanda_et_als():
    architecture, recipe = training.plan("C113", "transformer", "grokking")
    assert architecture == Architecture("transformer", equals_token=True)
    assert (recipe.optimizer, recipe.learning_rate, recipe.weight_decay, recipe.penalty) == ("adamw", 1e-3, 1, 0)
    assert (recipe.momentum, recipe.beta2, recipe.batch_size, recipe.steps) == (0.9, 0.98, 3830, 40_000)
    assert recipe.precise_loss and recipe.schedule == "constant" and not recipe.retire_below
    assert training.plan("C10", "transformer", "grokking", train_fraction=0.5)[1].batch_size == 50
    assert not training.plan("C10", "transformer", "grokking", equals_token=False)[0].equals_token
    assert training.plan("C10", "mlp", "grokking")[0] == Architecture()


@pytest.mark.parametrize(
    ("length", "options", "least_rows", "on_intel"),
    [(2, {}, 0, False), (3, {"heads": 2}, 0, True), (2, {}, 999, False), (3, {"layers": 2}, 0, False)],
    ids=["tables", "tables of three factors", "rows", "two blocks"],
)
def test_the_gradient_with_an_equals_token_is_autograds(length, options, least_rows, on_intel, monkeypatch):
    monkeypatch.setattr(equals, "LEAST_ROWS", least_rows)
    monkeypatch.setattr(equals, "PIECE_ROWS", 4)
    monkeypatch.setattr(matmul, "on_intel", lambda: on_intel)
    task = tasks.dihedral(4, length=length)
    architecture = Architecture("transformer", equals_token=True, width=24, d_model=16, **options)
    weights = [disturbed(task, architecture, seed) for seed in (0, 1)]
    rows = np.random.default_rng(0).integers(task.size, size=(2, 11))  # few enough to leave tokens out
    for member, found in enumerate(tuned_gradients(task, architecture, weights, rows, precise=True)):
        for name, expected in exact_gradients(task, architecture, weights[member], rows[member]).items():
            assert torch.allclose(found[name], expected, atol=1e-5, rtol=1e-3), name


def test_both_back_ends_take_the_same_first_full_steps():
    options = {"recipe": "grokking", "steps": 8, "learning_rate": 3e-3, **SMALL}
    tuned = md.train("C43", "transformer", **options)
    plain = md.train("C43", "transformer", backend="autograd", **options)
    assert tuned.run.backend == "tuned" and equals.applies(tuned.architecture, tuned.run.recipe["batch_size"])
    moved = (logits(tuned) - logits(models.build(tuned.task, tuned.architecture))).abs().max()
    assert (logits(tuned) - logits(plain)).abs().max() < moved / 1000


@pytest.mark.parametrize("way", ["tables", "rows", "autograd"])
def test_only_the_precise_loss_has_the_right_gradient_near_zero(way, monkeypatch):
    monkeypatch.setattr(equals, "LEAST_ROWS", 0 if way == "tables" else 999)
    task = tasks.cyclic(5)
    architecture = Architecture("transformer", equals_token=True, **SMALL)
    weights = models.initial_weights(task, architecture, 0)
    weights["unembed.b_U"][0] = 25.0  # so the rows whose answer is 0 have a loss of about 1e-10
    rows = np.flatnonzero(task.labels == 0)[None]

    def found(precise):
        if way != "autograd":
            return tuned_gradients(task, architecture, [weights], rows, precise)[0]["unembed.b_U"]
        backend = Autograd(still(task, architecture, precise), weights, seed=0)
        backend.learn(rows[None], 0)
        return backend._model.b_U.grad

    expected = exact_gradients(task, architecture, weights, rows[0])["unembed.b_U"]
    assert -1e-8 < expected[0] < 0
    assert torch.allclose(found(precise=True), expected, rtol=1e-3, atol=0)
    assert found(precise=False)[0] == 0


def test_a_reported_loss_is_accurate_from_large_to_tiny():
    scores = torch.tensor([[margin, 0.0, -1.0] for margin in (-200.0, -3.0, 0.5, 18.0, 25.0)])
    labels = torch.zeros(5, dtype=torch.long)
    expected = torch.nn.functional.cross_entropy(scores.double(), labels, reduction="none")
    assert torch.allclose(row_scores(scores, labels)[1].double(), expected, rtol=1e-4, atol=0)


@pytest.fixture(scope="module")
def grokked():
    return md.train("C13", "transformer", record_every=20, settle=60, snapshots=12, steps=3000, **QUICK)


def test_a_run_stops_a_little_after_its_test_rows_are_solved_and_says_so(grokked, tmp_path):
    run = md.load(md.save(grokked, tmp_path / "run.safetensors")).run
    solved = [point["step"] for point in run.history if point["train_accuracy"] == point["test_accuracy"] == 1]
    assert run.solved and run.stop == "goal" and run.selected and not run.warnings
    assert run.solved_at == solved[0] and run.steps == min(step for step in solved if step >= solved[0] + 60) < 3000
    assert f"at step {run.solved_at}" in str(run) and "looks at the test rows" in " ".join(str(run).split())
    assert json.loads(run.to_json())["stop"] == "goal"


def test_the_snapshots_asked_for_span_a_run_that_stops_early(grokked):
    steps = list(grokked.run.snapshots)
    assert len(steps) == 12 and steps[0] == 0 and steps[-1] == grokked.run.steps
    gaps = np.diff(np.sqrt(steps))
    assert gaps.max() < 2.5 * gaps.mean()


def test_a_budget_that_ends_while_a_run_settles_is_told_from_a_stop(grokked):
    recipe = replace(training.Recipe(**grokked.run.recipe), steps=grokked.run.solved_at + 10, snapshots=0)
    run = md.train("C13", grokked.architecture, recipe=recipe).run
    assert (run.stop, run.solved_at, run.selected) == ("budget", grokked.run.solved_at, False)
    assert "budget" in str(run)


@both_backends
def test_a_run_that_does_not_grok_says_that_it_used_its_budget(backend):
    run = md.train("C7", "transformer", recipe="grokking", steps=5, snapshots=1, backend=backend, **SMALL).run
    assert (run.stop, run.solved_at, run.converged, list(run.snapshots)) == ("budget", None, False, [5])
    assert "budget of 5 steps" in str(run)


def test_a_command_can_turn_off_what_the_recipe_turns_on(tmp_path):
    command = "train C7 --arch transformer --recipe grokking --no-equals-token --no-precise-loss --steps 1 --width 8"
    with pytest.raises(SystemExit, match="0"):
        cli.main([*command.split(), "-o", str(tmp_path / "run")])
    model = md.load(tmp_path / "run")
    assert not model.architecture.equals_token and not model.run.recipe["precise_loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_mask": np.ones(49, bool)}, "needs test rows"),
        ({"rounds": 2}, "single round"),
        ({"settle": -1}, "settle"),
        ({"precise_loss": "yes"}, "precise_loss"),
    ],
)
def test_what_the_goal_cannot_do_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        training.plan("C7", "transformer", "grokking", **options)
