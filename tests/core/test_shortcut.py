"""A model's shortcut gives the hooked model's numbers, and stands aside where it might not."""

import pickle

import numpy as np
import pytest
import torch
from own_models import shaken

from mechdihedral import hooks, models, probes, tasks
from mechdihedral.analysis.moments import measure
from mechdihedral.core import matmul, reading
from mechdihedral.core.reading import Reader
from mechdihedral.errors import NotFinite, Stale
from mechdihedral.hooks import names
from mechdihedral.models import Architecture


def partly_retired(task, **settings):
    """Random weights and biases. In each layer some neurons are zero, and some are constants that still write."""
    model = models.build(task, Architecture(width=12, d_model=6, **settings), seed=1)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for block in model.blocks:
            block.mlp.b_in.normal_(generator=generator)
            block.mlp.W_in[:, ::3] = 0
            block.mlp.b_in[0] = 0
            block.mlp.b_in[3] = 1
        model.b_U.normal_(generator=generator)
    return model


def listening(model):
    """A hook that changes nothing, under which every value comes from running the model."""
    return model.hooks([("hook_embed", lambda value, hook: None)])


def numbers(result):
    return result.to_frame().select_dtypes("number").to_numpy(float)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (tasks.parse("D4"), {}),
        (tasks.parse("C5"), {"layers": 3, "activation": "gelu"}),
        (tasks.parse("D3", length=3), {"activation": "quadratic"}),
        (tasks.random_table(6), {"layers": 2}),
    ],
)
def test_values_and_moments_are_the_hooked_models_without_running_it(task, settings, monkeypatch):
    model = partly_retired(task, **settings)
    _, cache = model.run_with_cache(task.tokens)
    shown = [name for name in model.hook_dict if name != names.TOKENS]
    expected = measure(Reader(cache), shown)
    reader = Reader(model)
    monkeypatch.setattr(reading, "CHUNK_ROWS", 20)
    monkeypatch.setattr(matmul, "LARGE", 1)
    monkeypatch.setattr(Reader, "_run", None)
    for name, values in zip(shown, reader.read(shown, slice(None), position=None), strict=True):
        torch.testing.assert_close(values, cache[name], atol=1e-5, rtol=1e-5)
    for found, wanted in zip(measure(reader, shown), expected, strict=True):
        for moment, values in vars(wanted).items():
            assert getattr(found, moment) == pytest.approx(values, abs=1e-5 * (1 + np.abs(values).max()))
    assert list(reader.varying(names.post(0))) == [neuron for neuron in range(12) if neuron % 3]


@pytest.mark.bridge
@pytest.mark.parametrize(
    ("length", "settings"),
    [
        (2, {}),
        (3, {"equals_token": True, "activation": "gelu", "attention_scale": 0.7}),
        (2, {"separate_embeddings": True, "attention_mix": 0.4, "d_head": 3}),
    ],
)
def test_a_one_block_transformers_last_position_is_the_hooked_models(length, settings, monkeypatch):
    task = tasks.parse("D3", length=length)
    model = shaken(models.build(task, Architecture("transformer", width=24, d_model=8, **settings)))
    model.stored()["blocks.0.mlp.W_in"].detach()[:, ::3] = 0
    cached = Reader(model.run_with_cache(task.tokens)[1])
    reader = Reader(model)
    monkeypatch.setattr(Reader, "_run", None)
    shown = list(model.designed_rules())
    torch.testing.assert_close(reader.read(shown, slice(None)), cached.read(shown, slice(None)), atol=1e-4, rtol=1e-4)
    found, wanted = (probes.Analysis(each).layer(0) for each in (reader, cached))
    assert found.pre.covariance == pytest.approx(wanted.pre.covariance, abs=1e-4)
    assert found.signal.energy(length) == pytest.approx(wanted.signal.energy(length), abs=1e-4)
    assert len(reader.varying(names.post(0))) == 16


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
@pytest.mark.parametrize(
    ("probe", "options"),
    [
        (probes.ablation, {}),
        (probes.ablation, {"substitute": list(range(0, 512, 2)), "remove": range(200), "keep": range(100, 400)}),
        (probes.interchange, {}),
        (probes.steering, {}),
        (probes.patching, {}),
        (probes.algorithm, {}),
        (probes.spectrum, {}),
        (probes.logit_pca, {}),
    ],
)
def test_probes_give_what_they_give_on_the_running_model(request, kind, probe, options):
    model = request.getfixturevalue(kind)
    assert Reader(model).rule(names.LOGITS) is not None
    quick = numbers(probe(model, **options))
    with listening(model):
        assert Reader(model).rule(names.LOGITS) is None
        assert quick == pytest.approx(numbers(probe(model, **options)), abs=2e-3, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("mode", ["zero", "mean", "resample"])
def test_constant_neurons_are_removed_as_the_hooks_remove_them(mode, layers):
    model = partly_retired(tasks.parse("D4"), layers=layers)
    table = probes.ablation(model, remove=[1, 2, 3], keep=[2, 4], mode=mode)
    for row, edit, neurons in zip(table.rows[1:], (hooks.ablate, hooks.keep_only), ([1, 2, 3], [2, 4]), strict=True):
        with edit(model, neurons, mode=mode):
            assert row.scores == pytest.approx(probes.performance(model).scores, abs=1e-5)


def test_an_analysis_that_has_used_it_can_be_pickled(mlp):
    analysis = probes.Analysis(mlp)
    clusters = list(probes.clusters(analysis))
    assert list(probes.cayley(pickle.loads(pickle.dumps(analysis)))) == clusters


def test_it_stands_aside_for_any_hook():
    model = partly_retired(tasks.parse("D4"))
    reader = Reader(model)
    (bare,) = reader.read([names.LOGITS], slice(None))
    with model.unembed.hook_out.register_forward_hook(lambda module, inputs, logits: 2 * logits):
        assert torch.allclose(Reader(model).read([names.LOGITS], slice(None))[0], 2 * bare, atol=1e-5)
        with pytest.raises(Stale):
            reader.read([names.LOGITS], slice(None))


def test_a_layer_of_constants_has_no_structure_and_nan_is_still_refused():
    model = partly_retired(tasks.parse("D4"))
    model.blocks[0].mlp.W_in.data.zero_()
    assert "every neuron is dead" in " ".join(probes.ablation(model).notes)
    model.W_U.data[0, 0] = torch.nan
    with pytest.raises(NotFinite):
        probes.performance(model)
