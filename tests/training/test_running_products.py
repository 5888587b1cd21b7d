"""Training on running products."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from backends import batches, same

import mechdihedral as md
from mechdihedral.errors import InputError
from mechdihedral.training import plan

TASK = md.tasks.running("C3", length=6)
SMALL = {"width": 16, "d_model": 8, "batch_size": 4, "steps": 8, "progress": False}


@pytest.fixture(scope="module")
def learned():
    return md.train("C3:running", steps=300, batch_size=16, inner_rate=1, noise=0.1, snapshots=3, progress=False)


def test_the_default_learns_and_lasts_beyond_its_length(learned):
    tokens, labels = learned.task.sample(100, seed=1, length=64)
    assert learned.architecture.kind == "rnn"
    assert (learned(tokens).argmax(-1) == labels).float().mean() > 0.95
    assert learned.run.solved and not learned.run.selected and learned.train_mask is None
    assert learned.run.scores == "100% over all positions of fresh words of length 16"
    assert f"{learned.run.tokens:,}" in repr(learned.run)


def test_a_run_survives_a_file_and_is_scored_again_after_an_edit(learned, tmp_path):
    loaded = md.load(md.save(learned, tmp_path / "model.safetensors"))
    assert loaded.run.to_json() == learned.run.to_json()
    assert list(loaded.run.snapshots) == list(learned.run.snapshots)
    with torch.no_grad():
        loaded.blocks[0].mlp.W_rec.zero_()
    assert loaded.run.edited and loaded.run.test_accuracy < 0.5
    assert "fresh words of length 16" in loaded.run.warnings[0]


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm", "linear_rnn", "transformer"])
def test_a_step_follows_the_loss_at_every_position(kind):
    plain = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "learning_rate": 0.1, "inner_rate": 1, "clip": 0}
    options = SMALL | plain | {"steps": 1, "schedule": "constant", "curriculum": 0, "smoothing": 0.2, "noise": 0}
    options["embedding_scale"] = 1
    trained = md.train(TASK, kind, **options)

    words = torch.from_numpy(batches(TASK, 0, batch_size=4, curriculum=0).take(0, 1)[0])
    model = md.models.build(TASK, trained.architecture)
    labels = words.cumsum(dim=1) % 3
    torch.nn.functional.cross_entropy(model(words).flatten(0, 1), labels.flatten(), label_smoothing=0.2).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(md.models.weights_of(trained), md.models.weights_of(model))


def test_clip_bounds_a_step():
    options = {"optimizer": "sgd", "weight_decay": 0, "learning_rate": 1, "inner_rate": 1, "schedule": "constant"}
    trained = md.train(TASK, **SMALL | options | {"steps": 1, "clip": 0.01, "embedding_scale": 1})
    first = md.models.initial_weights(TASK, trained.architecture, 0)
    moves = [(weight - first[name]).flatten() for name, weight in md.models.weights_of(trained).items()]
    assert float(torch.cat(moves).norm()) == pytest.approx(0.01, rel=1e-3)


def test_words_are_fresh_and_grow_within_their_alphabet():
    task = md.tasks.running("D6", length=32, generators=["r", "s"])
    stream = batches(task, 0, steps=20, curriculum=0.5, batch_size=8)
    taken = [stream.take(step, 1)[0] for step in range(20)]
    lengths = [batch.shape[1] for batch in taken]
    assert lengths == sorted(lengths) and (lengths[0], lengths[10]) == (2, 32)
    assert all(np.isin(batch, task.alphabet).all() and 224 < batch.size <= 256 for batch in taken)
    assert not np.array_equal(taken[-1], taken[-2])
    assert stream.clock(20) == {"tokens": sum(batch.size for batch in taken)}


def interrupt_once(progress):
    if progress.step == 6 and not interrupt_once.done:
        interrupt_once.done = True
        raise KeyboardInterrupt


def test_an_interrupted_run_resumes_to_the_same(tmp_path):
    options = SMALL | {"record_every": 2, "callback": interrupt_once, "curriculum": 0.9}
    folder = md.training.CheckpointDir(tmp_path, every=0)
    interrupt_once.done = False
    with pytest.raises(KeyboardInterrupt):
        md.train(TASK, "gru", checkpoint_dir=folder, **options)
    assert folder.saved
    resumed = md.train(TASK, "gru", checkpoint_dir=folder, **options)
    whole = md.train(TASK, "gru", **options)
    assert same(resumed, whole)
    assert resumed.run.history == whole.run.history


def test_a_callback_sees_the_model_and_stops_the_run():
    def stop(progress):
        assert math.isnan(progress.epoch) and progress.model.task is TASK
        return progress.step == 4

    run = md.train(TASK, **SMALL, record_every=2, curriculum=0, callback=stop).run
    assert (run.stop, run.steps, run.tokens) == ("callback", 4, 4 * 4 * 6)


def test_the_goal_test_stops_once_the_words_are_solved():
    run = md.train(md.tasks.running("C2", length=3), **SMALL | {"steps": 600}, goal="test").run
    assert run.stop == "goal" and run.steps < 600 and run.selected
    assert "test words" in run.ending[0]


def test_many_seeds_are_each_their_own_run():
    first, second = md.train_many(TASK, seeds=[0, 1], **SMALL)
    assert same(second, md.train(TASK, seed=1, **SMALL))
    assert not same(first, second)


def test_a_recurrent_model_goes_on_at_another_length(learned):
    longer = md.train(learned.task.with_length(24), learned, steps=2, learning_rate=1e-5, progress=False)
    assert longer.run.word_length == 24 and longer.run.test_accuracy > 0.95
    assert not same(longer, learned)


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(3, 8)
        self.gru = torch.nn.GRU(8, 16, batch_first=True)
        self.out = torch.nn.Linear(16, 3)

    def forward(self, tokens):
        return self.out(self.gru(self.embed(tokens))[0])


def test_an_attached_module_is_trained_as_a_copy():
    torch.manual_seed(0)
    attached = md.hooks.attach(Plain(), TASK)
    trained = md.train(TASK, attached, steps=100, batch_size=16, learning_rate=0.05, progress=False)
    tokens, labels = TASK.sample(200, seed=1)
    assert (trained.module(tokens).argmax(-1) == labels).float().mean() > 0.9
    assert trained.run.test_accuracy > 0.9 > attached.table_scores()["accuracy"]


def test_noise_changes_the_steps_and_not_the_trained_model():
    noisy = md.train(TASK, **SMALL, noise=1)
    tokens, _ = TASK.sample(5)
    assert noisy.train()(tokens).equal(noisy(tokens))
    assert not same(noisy, md.train(TASK, **SMALL, noise=0))
    with pytest.raises(InputError, match="noise is for"):
        plan("C3", "rnn", noise=1)


@pytest.mark.parametrize("option", ["clip", "smoothing", "inner_rate"])
def test_a_table_honours_the_options_that_were_made_for_words(option):
    changed = md.train("C5", "rnn", **SMALL, **{option: 0.01})
    assert not same(changed, md.train("C5", "rnn", **SMALL, backend="autograd"))
    assert changed.run.backend == "autograd"


def test_the_command_names_its_file_by_the_task(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("train", "D3:running(r,s)", "--length", 5, "--steps", 2)
    assert status == 0 and "fresh words of length 5" in " ".join(out.split())
    assert md.load("D3-running-r-s-rnn-0.safetensors").task.label == "D3:running(r,s)"


def test_a_sweep_keeps_a_groups_tasks_apart(cli, client, tmp_path):
    names = ["D3:running(r,s)", "D3:running", "D3"]
    flags = ["--length", 3, "--steps", 2, "--width", 8, "--scheduler", client.scheduler.address]
    cli("sweep", ",".join(names), "-o", tmp_path, *flags)
    runs = pd.read_csv(tmp_path / "runs.csv").set_index("group").loc[names]
    assert list(runs["arch"]) == ["rnn", "rnn", "mlp"]
    assert list(runs["status"]) == ["unsolved"] * 3
    assert runs["test_accuracy"].between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 3}, "leave out epochs, and give steps"),
        ({"train_fraction": 0.5}, "leave out train_fraction"),
        ({"train_mask": np.ones(9, bool)}, "leave out train_mask"),
        ({"batch_size": "full"}, "number of words"),
        ({"goal": "fits"}, "no goal fits"),
        ({"backend": "tuned"}, "does not cover running products"),
        ({"recipe": "grokking"}, "is for a table"),
        ({"arch": "mlp"}, "use the architecture rnn"),
    ],
)
def test_options_of_tables_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        md.train(TASK, **options)
