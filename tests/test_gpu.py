import json

import numpy as np
import pytest
import torch
from test_models import every_architecture

import mechdihedral as md
from mechdihedral import hooks, models, probes, tasks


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
