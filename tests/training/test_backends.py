"""The two back ends, the optimisers, large batches, and training a given model."""

import numpy as np
import pytest
import torch
from architectures import every_architecture
from backends import SMALL, blueprint, both_backends, logits, same
from torch import nn

import mechdihedral as md
from mechdihedral import InputError, hooks, models, tasks
from mechdihedral.models import Architecture
from mechdihedral.training.blueprint import Blueprint


@every_architecture
@pytest.mark.parametrize(
    ("length", "options"),
    [(2, {}), (3, {"optimizer": "adamw", "weight_decay": 2.0, "penalty": 1e-2, "momentum": 0.5, "inner_rate": 0.1})],
    ids=["adam", "adamw"],
)
def test_both_back_ends_take_the_same_first_steps(architecture, length, options):
    task = tasks.dihedral(4, length=length)
    options = options | {"steps": 8, "learning_rate": 3e-3, "retire_below": 0, "matmul_precision": "highest"}
    if architecture.recurrent:
        options.pop("inner_rate", None)  # which only autograd gives to a recurrent matrix
    tuned = md.train(task, architecture, seed=3, **options)
    plain = md.train(task, architecture, seed=3, backend="autograd", **options)
    assert (tuned.run.backend, plain.run.backend) == ("tuned", "autograd")
    moved = (logits(tuned) - logits(models.build(task, architecture, seed=3))).abs().max()
    assert (logits(tuned) - logits(plain)).abs().max() < moved / 1000
    for ours, theirs in zip(tuned.run.history, plain.run.history, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "stock", "backend"),
    [
        ("adam", torch.optim.Adam, "tuned"),
        ("adam", torch.optim.Adam, "autograd"),
        ("adamw", torch.optim.AdamW, "tuned"),
        ("adamw", torch.optim.AdamW, "autograd"),
        ("sgd", torch.optim.SGD, "auto"),
    ],
)
def test_each_optimizer_on_full_batches_is_torchs(name, stock, backend):
    task = tasks.dihedral(4)
    mask = np.arange(task.size) % 3 > 0
    model = models.build(task, Architecture(**SMALL))
    momenta = {"momentum": 0.7} if name == "sgd" else {"betas": (0.7, 0.999)}
    optimizer = stock(model.parameters(), lr=0.01, weight_decay=0.5, **momenta)
    for _ in range(6):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(task.tokens[mask])[:, -1], task.labels[mask]).backward()
        optimizer.step()
    options = {"optimizer": name, "learning_rate": 0.01, "weight_decay": 0.5, "momentum": 0.7, "backend": backend}
    ours = md.train(task, recipe="paper", epochs=6, batch_size="full", train_mask=mask, **options, **SMALL)
    assert same(ours, model, 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"normalization": "LN"},
        {"activation": "gelu"},
        {"attention_only": True},
        {"attention_mix": 0.5},
        {"bidirectional": True},
        {"attention_scale": 1.0},
        {"d_head": 3},
        {"optimizer": "sgd"},
    ],
    ids=str,
)
def test_what_the_tuned_passes_lack_is_learned_by_autograd(options, tmp_path):
    model = md.train("D3", "transformer", steps=25, **SMALL, **options)
    run = md.load(md.save(model, tmp_path / "run.safetensors")).run
    assert run.backend == "autograd" and run.recipe["retire_below"] == 0
    assert run.history[-1]["train_loss"] < run.history[0]["train_loss"]
    with pytest.raises(InputError, match=f"does not cover.*{next(iter(options))}"):
        md.train("D3", "transformer", backend="tuned", **options)


@pytest.mark.parametrize("options", [{}, {"activation": "quadratic", "steps": 150}], ids=str)
def test_sgd_is_steady_at_its_default_rate(options):
    history = md.train("D9", optimizer="sgd", **options).run.history
    assert history[-1]["train_accuracy"] > 0.3  # chance is 1 in 18


@both_backends
def test_a_batch_in_pieces_gives_the_whole_batchs_steps(backend, monkeypatch):
    options = {"steps": 5, "batch_size": "full", "backend": backend, **SMALL}
    whole = md.train_many("D4", seeds=[0, 1], **options)
    monkeypatch.setattr(Blueprint, "rows_at_once", 10)  # of 57 rows, so the pieces are unequal
    pieces = md.train_many("D4", seeds=[0, 1], **options)
    for first, second in zip(whole, pieces, strict=True):
        assert same(first, second, 1e-4) and not same(first, second)


def test_a_batch_larger_than_the_largest_table_is_full_and_runs_in_small_pieces():
    task = tasks.dihedral(512)
    run = blueprint(task, batch_size=10**6)
    assert run.recipe.batch_size == task.train_size(0.9)
    assert run.rows_at_once * task.order * 4 < 1e8  # the bytes of a piece's logits


def test_a_given_model_is_trained_as_a_copy_on_its_own_split_with_frozen_weights_frozen():
    early = md.train("D4", seed=5, steps=5, **SMALL)
    early.W_E.requires_grad_(False)
    before = models.weights_of(early)
    later = md.train("D4", early, steps=60)
    assert all(torch.equal(before[name], weight) for name, weight in models.weights_of(early).items())
    assert torch.equal(later.W_E, early.W_E) and later.run.train_accuracy > early.run.train_accuracy
    assert later.run.history[0]["train_loss"] == pytest.approx(early.run.history[-1]["train_loss"])
    assert np.array_equal(later.run.train_mask, early.run.train_mask)
    assert not any(note.is_caution for note in later.notes)
    leaky = md.train("D4", early, steps=1, train_fraction=0.5)
    assert any("test rows were training rows" in note for note in leaky.notes)


def test_an_attached_module_is_trained_as_a_copy():
    task = tasks.dihedral(3)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(6, 8), nn.Flatten(), nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 6))
    attached = hooks.attach(module, task, layers=["2"], readout="4")
    before = logits(attached)
    trained = md.train(task, attached, steps=150, learning_rate=0.02, penalty=0)
    assert trained.run.train_accuracy == 1 and trained.run.backend == "autograd"
    assert torch.equal(logits(attached), before) and attached.run is None
    _, cache = trained.run_with_cache(task.tokens)
    readout = cache["post", 0][:, -1] @ trained.readout(0).weights + trained.module[4].bias
    assert torch.allclose(readout, logits(trained), atol=1e-4)


def test_a_given_model_that_cannot_be_trained_as_asked_is_refused():
    model = models.build(tasks.dihedral(3), Architecture(**SMALL))
    refusals = [
        ("D4", model, {}, "tokens of D3"),
        ("D3", model, {"width": 8}, "width cannot be changed"),
        ("D3", model, {"backend": "tuned"}, "given model"),
        ("D3", nn.Linear(2, 2), {}, "attach it first"),
    ]
    for task, given, options, message in refusals:
        with pytest.raises(InputError, match=message):
            md.train(task, given, **options)
    with hooks.ablate(model, [0]), pytest.raises(InputError, match="under hooks"):
        md.train("D3", model)
    with pytest.raises(InputError, match="requires a gradient"):
        md.train("D3", model.requires_grad_(False))
