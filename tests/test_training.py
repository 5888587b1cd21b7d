import random

import numpy as np
import pytest
import torch
from test_models import every_architecture
from threadpoolctl import threadpool_info, threadpool_limits

import mechdihedral as md
from mechdihedral import InputError, hooks, models, probes, tasks, training
from mechdihedral.models import Architecture
from mechdihedral.training import machine, trainer
from mechdihedral.training.batches import Indices, RowStream, batches
from mechdihedral.training.packing import unpack
from mechdihedral.training.parameters import Parameters
from mechdihedral.training.passes import Pass

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def same(first, second, tolerance=0.0):
    first, second = models.weights_of(first), models.weights_of(second)
    return all(torch.allclose(first[name], second[name], rtol=0, atol=tolerance) for name in first)


def disturbed(task, architecture, seed):
    """Initial weights with biases that are not zero."""
    generator = torch.Generator().manual_seed(seed)
    weights = models.initial_weights(task, architecture, seed)
    return {name: tensor + 0.1 * torch.randn(tensor.shape, generator=generator) for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("device", "products"),
    [("cpu", "numpy"), ("cpu", "mixed"), ("cpu", "torch"), pytest.param("cuda", "torch", marks=needs_gpu)],
)
@every_architecture
@pytest.mark.parametrize(("length", "examples"), [(2, 3), (3, 9)])  # few enough to leave tokens out, and most in
def test_the_tuned_pass_has_the_hooked_models_logits_and_gradients(
    architecture, length, examples, device, products, monkeypatch
):
    monkeypatch.setattr(machine, "_on_intel", lambda: products == "mixed")
    task, device = tasks.dihedral(4, length=length), torch.device(device)
    weights = [disturbed(task, architecture, seed) for seed in (0, 1)]
    parameters = Parameters(weights, architecture, length, device)
    rows = np.random.default_rng(0).integers(task.size, size=(40, 2, examples))
    *earlier, last = batches(task, architecture.kind, rows, device)
    alike = [batch for batch in earlier if batch.sizes == last.sizes]
    tuned = Pass(parameters, alike[0], backward=True, numpy_products=products != "torch")
    for batch in (*alike, last):  # a replay must keep nothing from the batches before it
        tuned(batch)
    for member in (0, 1):
        model = models.build(task, architecture, weights[member])
        logits = model(task.tokens[rows[-1, member]])[:, -1]
        torch.nn.functional.cross_entropy(logits, task.labels[rows[-1, member]]).backward()
        assert torch.allclose(tuned.logits[member].cpu(), logits, atol=1e-4, rtol=1e-4)
        for parameter in model.parameters():
            parameter.data = parameter.grad
        found = unpack({name: slot.grad[member] for name, slot in parameters.slots.items()}, architecture, length)
        for name, expected in models.weights_of(model).items():
            assert torch.allclose(found[name], expected, atol=1e-4, rtol=1e-3), name


@pytest.mark.parametrize(
    ("kind", "rate", "penalty"), [("mlp", 1e-3, 1e-4), ("transformer", 5e-4, 1e-7), ("rnn", 1e-3, 1e-4)]
)
def test_the_paper_recipes_first_steps_are_a_plain_loops(kind, rate, penalty):
    task = tasks.dihedral(18)
    model = models.build(task, kind, seed=4)
    optimiser = torch.optim.Adam(model.parameters(), lr=rate)
    for rows in RowStream(4, task.split(4), 36).take(5):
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
    whole, stream = RowStream(0, mask, 10).take(18), RowStream(0, mask, 10)
    assert sorted(whole[:9].ravel()) == sorted(whole[9:].ravel()) == np.flatnonzero(mask).tolist()
    assert np.array_equal(np.concatenate([stream.take(count) for count in (4, 11, 3)]), whole)


def test_a_batch_computes_only_the_tokens_that_it_holds_however_the_steps_are_grouped(monkeypatch):
    task = tasks.dihedral(18)
    rows = RowStream(0, task.split(0), 36).take(50)[:, None]
    together = list(batches(task, "mlp", rows, CPU))
    for batch, step in zip(together, rows, strict=True):
        most = max(len(factor.unique()) for factor in task.tokens[step[0]].T)
        assert most <= len(Indices(*batch.indices.split(batch.sizes)).used) / 2 < most + 4
    monkeypatch.setattr("mechdihedral.training.batches.AT_ONCE", 7 * 36)
    for batch, again in zip(together, batches(task, "mlp", rows, CPU), strict=True):
        assert torch.equal(batch.indices, again.indices)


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
    stream = RowStream(0, task.split(0), 100)
    stream.lead_with_short_products(task, 20)
    early, late = stream.take(20), stream.take(20)
    assert task.split(0)[early].all()
    assert (task.tokens[early] == 0).float().mean() > 0.4 > 0.12 > (task.tokens[late] == 0).float().mean()


@every_architecture
def test_retiring_drops_collapsed_units_and_keeps_the_function(architecture):
    task = tasks.dihedral(3)
    parameters = Parameters([disturbed(task, architecture, seed) for seed in (0, 1)], architecture, 2, CPU)
    generator = torch.Generator().manual_seed(0)
    for units, strength in zip(parameters.units, parameters.strengths(), strict=True):
        fading = torch.rand(strength.shape, generator=generator).argsort(-1) < 0.6 * units.size
        for name, axis in units.axes:
            value = parameters.slots[name].value
            value.mul_(units.along(torch.where(fading, 1e-5, 1), value.dim(), axis))
    before = [models.build(task, architecture, parameters.weights(member))(task.tokens) for member in (0, 1)]
    parameters.retire(1e-4)
    assert [strength.shape[-1] for strength in parameters.strengths()] == [8] + [16] * architecture.n_layers
    for member in (0, 1):
        after = models.build(task, architecture, parameters.weights(member))(task.tokens)
        assert torch.allclose(after, before[member], atol=1e-3)


def test_the_default_mlp_converges_and_records_its_history(mlp):
    run = mlp.run
    assert run.solved and run.converged and not run.warnings
    assert run.history[0]["test_accuracy"] < 0.2 and run.history[-1]["test_accuracy"] == 1
    assert run.history[-1]["step"] == run.recipe["steps"] == max(run.snapshots) and len(run.snapshots) == 6
    with hooks.substitute(mlp, probes.sinusoids(mlp)):
        assert torch.equal(mlp(mlp.task.tokens)[:, -1].argmax(1), mlp.task.labels)


def test_a_seed_gives_the_same_weights_and_training_leaves_no_trace(mlp):
    def state():
        denormal = float(torch.tensor(1e-30) * 1e-10)
        settings = (
            torch.get_num_threads(),
            torch.get_float32_matmul_precision(),
            denormal,
            threadpool_info(),
            np.geterr(),
        )
        return settings, torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    torch.set_num_threads(2)
    try:
        with threadpool_limits(2, "blas"):
            before = state()
            assert same(md.train("D18", seed=0), mlp)
            md.train("D4", "transformer", steps=2, matmul_precision="medium")
            assert state() == before
    finally:
        torch.set_num_threads(1)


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


def test_a_run_short_of_its_goal_goes_on_then_restarts_and_keeps_its_best_round(monkeypatch):
    starts = []
    original = trainer.Cohort.start_afresh
    monkeypatch.setattr(trainer.Cohort, "start_afresh", lambda self: (starts.append(self.step), original(self)))
    run = md.train("D18", steps=30, rounds=3, goal="fits").run
    assert starts == [0, 60] and run.converged is False
    assert run.history[-1]["step"] == 60  # the longer try beats the fresh one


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
    assert same(md.train("D5", seed=2, epochs=0), models.build(tasks.dihedral(5), seed=2))


def test_schedules_and_the_penalty_ramp():
    recipe = training.Recipe("test", 1.0, 1.0, 8, 1000, schedule="trapezoid", penalty_ramp=0.5)
    assert [recipe.rate_at(step) for step in (24, 500, 874, 1500)] == pytest.approx([0.5, 1, 0.5, 1], abs=0.02)
    assert [recipe.penalty_at(step) for step in (0, 250, 600, 1000, 2250)] == [0, 0.25, 1, 1.5, 0.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 1e30, "activation": "quadratic", "steps": 40}, "diverged"),
        ({"learning_rate": float("nan")}, "learning_rate must"),
        ({"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        ({"recipe": "slow"}, "fast, paper"),
        ({"epochs": -1}, "epochs must"),
        ({"epochs": 1, "steps": 1}, "not both"),
        ({"device": "mps"}, "Unknown device"),
        ({"device": "cuda:99"}, "There is no cuda:99"),
        ({"seed": -1}, "seed"),
        ({"arch": Architecture("transformer", normalization="LN")}, "LayerNorm"),
        ({"width": 8192, "layers": 16}, "limit"),
    ],
)
def test_bad_training_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        md.train("D5", **options)


def test_inner_matrices_learn_at_their_own_rate():
    start = models.initial_weights(tasks.dihedral(4), Architecture("transformer"), 0)
    after = models.weights_of(md.train("D4", "transformer", recipe="paper", steps=1, inner_rate=0.1))
    moved = {name[-3:]: (after[name] - start[name]).abs().max().item() for name in start if ".W_" in name}
    slow = ("W_Q", "W_K", "W_V", "W_O", "out")
    assert moved == pytest.approx({name: 5e-5 if name in slow else 5e-4 for name in moved}, rel=0.01)
