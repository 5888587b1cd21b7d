import json
from functools import partial

import numpy as np
import pytest
import torch
from architectures import every_architecture
from backends import blueprint

import mechdihedral as md
from mechdihedral import hooks, models, probes, tasks, training
from mechdihedral.models.weights import MAX_WEIGHTS, count_weights
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.tuned import Tuned


def device_of(model):
    return next(model.parameters()).device.type


def test_a_tensor_on_the_wrong_device_is_refused(gpu):
    there = torch.ones(3, device=gpu)
    with pytest.raises(RuntimeError, match="same device"):
        there[:2] * 2 + torch.ones(2)
    with pytest.raises(RuntimeError):
        torch.ones(3)[there.long()]
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(there)
    assert (there.cpu() + torch.ones(3)).numpy().tolist() == [2, 2, 2]


@every_architecture
def test_seeds_start_on_a_gpu_as_they_do_on_the_cpu(architecture, gpu):
    task, options = tasks.dihedral(4), {"recipe": "paper", "steps": 5, "snapshots": 2, "retire_below": 0.5}
    together = md.train_many(task, architecture, seeds=[7, 3], device=gpu, **options)
    alone = md.train(task, architecture, seed=3, **options)
    assert device_of(together[1]) == "cuda"
    assert torch.allclose(together[1](task.tokens).cpu(), alone(task.tokens), atol=1e-3)


@pytest.mark.parametrize(
    ("group", "options"),
    [
        ("D4", {"recipe": "paper"}),  # every step replays one graph
        ("D4", {"learning_rate": 0.003}),  # the rate rises, stays and falls
        ("D4", {"recipe": "paper", "optimizer": "adamw", "weight_decay": 1.0}),
        ("D4", {"recipe": "paper", "arch": "transformer", "inner_rate": 0.1}),
        ("D4", {"recipe": "paper", "retire_below": 0.7}),  # the buffers are replaced on the way
        ("D3+C4:shared", {"learning_rate": 0.003}),
        ("C43", {"recipe": "grokking", "arch": "transformer"}),
    ],
    ids=str,
)
def test_many_steps_on_a_gpu_follow_those_on_the_cpu(group, options, gpu):
    options = options | {"steps": 40, "width": 32, "d_model": 16, "matmul_precision": "highest"}
    here = md.train(group, **options)
    there = md.train(group, device=gpu, **options)
    expected = here(here.task.tokens)
    moved = expected - models.build(here.task, here.architecture)(here.task.tokens)
    assert (there(here.task.tokens).cpu() - expected).norm() < 0.01 * moved.norm()


def test_a_batch_in_pieces_gives_the_same_steps_on_a_gpu(gpu, monkeypatch):
    options = {"recipe": "paper", "steps": 10, "batch_size": 25, "width": 32, "device": gpu}
    whole = md.train("D4", **options)
    monkeypatch.setattr(Blueprint, "rows_at_once", 7)
    pieces = md.train("D4", **options)
    assert torch.allclose(whole(whole.task.tokens), pieces(whole.task.tokens), atol=1e-4)


@pytest.mark.parametrize("arch", ["mlp", "transformer"])
def test_a_run_on_a_gpu_repeats_exactly_even_if_it_is_interrupted(arch, gpu, tmp_path, monkeypatch):
    train = partial(md.train_many, "D8", arch, seeds=[0, 1], steps=120, width=64, d_model=32, device=gpu)
    expected = train()
    learn = Tuned.learn

    def interrupted(backend, rows, first_step):
        if first_step > 70:
            raise KeyboardInterrupt
        learn(backend, rows, first_step)

    folder = training.CheckpointDir(tmp_path, every=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Tuned, "learn", interrupted)
        train(checkpoint_dir=folder)
    assert any(tmp_path.iterdir())
    for resumed, whole in zip(train(checkpoint_dir=folder), expected, strict=True):
        torch.testing.assert_close(models.weights_of(resumed), models.weights_of(whole), rtol=0, atol=0)


def test_a_cohort_of_small_models_is_limited_by_its_memory():
    run = blueprint(tasks.dihedral(2), "mlp", "paper", device=torch.device("cuda"))
    assert 100 < run.cohort_size <= MAX_WEIGHTS / count_weights(run.task, run.architecture)


def test_seeds_trained_together_converge(gpu):
    assert all(model.run.converged for model in md.train_many("D10", seeds=range(3), device=gpu))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (tasks.dihedral(9), {}),
        (tasks.dihedral(3), {"arch": "transformer", "layers": 2, "width": 64, "steps": 100}),
        (tasks.dihedral(3), {"arch": "transformer", "mlp_layers": 2, "width": 64, "steps": 100}),
        (tasks.dihedral(3, length=3), {"arch": "rnn", "width": 64, "steps": 100}),
        (tasks.symmetric(4), {}),
    ],
    ids=str,
)
def test_every_probe_gives_the_cpus_answer(task, options, gpu, tmp_path):
    here = md.train(task, snapshots=2, **options)
    there = md.load(md.save(here, tmp_path / "run.safetensors"), device=gpu)
    assert device_of(there) == "cuda"
    expected = probes.survey(here, force=True)
    surveyed = probes.survey(there, force=True)
    cached = probes.Analysis(there.run_with_cache(task.tokens)[1], force=True)
    for summary, ablation in ((surveyed.summary, surveyed.ablation), (probes.summary(cached), probes.ablation(cached))):
        for layer, graphs in enumerate(expected.summary.layers):
            scores = {name: graph.r2 for name, graph in summary.layers[layer].items()}
            assert scores and scores == pytest.approx({name: graph.r2 for name, graph in graphs.items()}, abs=1e-4)
        for name, scores in expected.ablation.scores.items():
            assert ablation.scores[name]["loss"] == pytest.approx(scores["loss"], abs=1e-3)


def test_a_module_of_ones_own_is_probed_where_it_is(mlp, gpu):
    module = models.build(mlp.task, weights=models.weights_of(mlp), device=gpu)
    attached = hooks.attach(module, mlp.task, layers=["blocks.0.mlp.hook_pre"])
    assert set(probes.cayley(attached)) == set(probes.cayley(mlp))


def test_the_commands_take_a_device(cli, gpu, tmp_path):
    run, device = tmp_path / "run.safetensors", ("--device", gpu)
    assert cli("train", "D8", "-o", run, *device)[0] == 0
    assert json.loads(cli("probe", run, "--json", *device)[1])["accuracy"] == 1
    assert cli("ablate", run, *device)[1] == cli("ablate", run)[1]
    assert cli("explain", run, 0, 1, "-o", tmp_path / "page.html", *device)[0] == 0
