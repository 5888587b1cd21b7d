"""Energy by irrep of hooks, weights, tensors and heads."""

import json

import numpy as np
import own_models
import planted
import pytest
import torch
from pair_transform import transform_pairs

import mechdihedral as md
from mechdihedral import InputError, groups, hooks, models, probes, tasks, viz
from mechdihedral.core import reading
from mechdihedral.hooks import project
from mechdihedral.models import Architecture
from mechdihedral.probes import heads, spectrum

SMALL = {"d_model": 16, "heads": 2, "width": 12}


def small_transformer(name="D5", **settings):
    return models.build(tasks.parse(name), Architecture("transformer", **SMALL, **settings))


def blocks_of(group, values):
    """The energy of every block (ρ, σ), by equations 6 and 8."""
    grid = values.double().numpy().reshape(group.order, group.order, -1)
    return {
        (left, right): group.irreps[left].weight * group.irreps[right].weight * np.square(block).sum()
        for (left, right), block in transform_pairs(group, grid).items()
    }


def assert_is_spectrum_of(found, group, values):
    blocks = blocks_of(group, values)
    variance = sum(blocks.values()) - blocks["triv", "triv"]
    assert found.variance == pytest.approx(variance, rel=1e-4)
    assert list(found) == list(group.irreps)[1:]
    for name, each in found.items():
        expected = {"a": blocks[name, "triv"], "b": blocks["triv", name], "both": blocks[name, name]}
        assert each.by_factor == pytest.approx({key: value / variance for key, value in expected.items()}, abs=1e-4)
        assert each.energy == pytest.approx(sum(expected.values()), abs=1e-4 * variance)
    mixed = sum(energy for (left, right), energy in blocks.items() if len({left, right, "triv"}) == 3)
    assert found.by_factor["mixed"] == pytest.approx(mixed / variance, abs=1e-4)


@pytest.mark.parametrize("name", ["D6", "C5", "S4", "Q8"])
@pytest.mark.bridge
def test_a_hooks_spectrum_is_equation_8_by_position_and_head(name, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 50)
    model = small_transformer(name, layers=2, equals_token=True)
    group = model.task.group
    shuffled_cache = model.run_with_cache(model.task.tokens[torch.randperm(model.task.size)])[1]
    cache = model.run_with_cache(model.task.tokens)[1]
    for source in (model, shuffled_cache):
        early, late = (spectrum(source, f"blocks.{block}.attn.hook_z") for block in (0, 1))
        assert_is_spectrum_of(early, group, cache["z", 0])
        assert_is_spectrum_of(early.at(position=1, head=0), group, cache["z", 0][:, 1, 0])
        assert_is_spectrum_of(late, group, cache["z", 1][:, -1])  # nothing else reaches the answer
        assert_is_spectrum_of(late.at(head=1), group, cache["z", 1][:, -1, 1])
        assert_is_spectrum_of(late.at(position=-2), group, cache["z", 1][:, 1])
    assert_is_spectrum_of(spectrum(model, "blocks.1.attn.hook_pattern"), group, cache["pattern", 1][:, :, -1])
    assert_is_spectrum_of(spectrum(model, "blocks.0.mlp.hook_post", position=1), group, cache["post", 0][:, 1])


@pytest.mark.bridge
def test_attention_scores_are_read_past_their_mask_and_never_confused_with_the_pattern():
    model = small_transformer()
    cache = model.run_with_cache(model.task.tokens)[1]
    if torch.equal(cache["attn_scores", 0], cache["pattern", 0]):  # as in TransformerLens 4's bridge
        with pytest.raises(InputError, match="shows the pattern"):
            spectrum(model, "attn_scores")
        return
    found = spectrum(model, "attn_scores")
    assert_is_spectrum_of(found, model.task.group, cache["attn_scores", 0][:, :, -1])
    assert found.at(position=0).by_factor["a"] == pytest.approx(1, abs=1e-4)


def test_each_position_of_an_embedding_carries_its_own_factor():
    found = spectrum(small_transformer(equals_token=True), "hook_embed")
    assert found.by_factor == pytest.approx({"a": 0.5, "b": 0.5, "both": 0, "mixed": 0}, abs=1e-4)
    assert (found.at(position=0).by_factor["a"], found.at(position=1).by_factor["b"]) == pytest.approx((1, 1))
    assert found.at(position=2).variance == 0 and "constant" in str(found)


def test_logits_have_a_class_axis_and_no_common_shift():
    model = models.build(tasks.dihedral(6), Architecture(width=12))
    irreps = model.task.group.irreps
    a, b = model.task.tokens.T
    logits = (
        3 * np.outer(irreps["sign"].character[a], irreps["2D_1"].character)
        + 4 * np.outer(irreps["rp"].character[a] * irreps["rp"].character[b], irreps["srp"].character)
        + 100 * irreps["2D_2"].character[b, None]
    )
    with model.hooks([(hooks.names.LOGITS, lambda value, hook: torch.tensor(logits[: len(value), None]).float())]):
        found = spectrum(model, "logits")
    assert found.leading == ("rp", "sign")
    assert (found["sign"].by_factor["a"], found["2D_1"].classes) == pytest.approx((9 / 25, 9 / 25), abs=1e-4)
    assert (found["rp"].by_factor["both"], found["srp"].classes) == pytest.approx((16 / 25, 16 / 25), abs=1e-4)
    assert found["2D_1"].classes_chance == 4 / 11


def test_an_mlps_embedding_is_read_by_factor():
    parts = planted.with_generator(18, 6, 1)
    parts[1] = 2 * planted.with_generator(18, 7, 1)[1]
    model = planted.dihedral(18, parts + 50)
    for name in ("W_E", "embed.W_E", "hook_embed"):
        found = spectrum(model, name)
        assert found.leading == ("2D_7", "2D_6")
        assert (found["2D_6"].by_factor["a"], found["2D_7"].by_factor["b"]) == pytest.approx((0.2, 0.8), abs=1e-4)
        assert found["2D_6"].chance == pytest.approx(4 / 35, abs=1e-4)
        assert found.share == pytest.approx(1, abs=1e-4) and found.null < 0.5


def test_a_weights_name_gives_its_axis_where_its_shape_cannot():
    model = small_transformer("D8", equals_token=True)  # d_model is |G|
    wave = torch.tensor(model.task.group.irreps["2D_3"].character).float()
    with torch.no_grad():
        model.stored()["embed.W_E"][:16] = wave[:, None]
        model.stored()["unembed.W_U"][:] = wave
    for name in ("W_E", "W_U"):
        assert spectrum(model, name)["2D_3"].share == pytest.approx(1)
    assert "left out" in str(spectrum(model, "W_E"))
    with pytest.raises(InputError, match="no element axis"):
        spectrum(model, "W_in")


def test_a_tensor_may_have_elements_rows_or_a_grid():
    group = groups.parse("S4")
    wave = group.irreps["standard"].matrices.reshape(24, 9)
    with_equals = np.vstack([wave, np.full((1, 9), 1e3)])
    for tensor in (wave, torch.tensor(wave).T.half(), with_equals, wave[None, :, :, None]):
        found = spectrum(tensor, group="S4")
        assert found["standard"].share == pytest.approx(1, abs=1e-4)
        assert found["standard"].chance == pytest.approx(9 / 23)
    assert spectrum(np.tile(wave[:, :1], 24).T, group=group, axis=1).leading == ("standard",)
    values = torch.randn(576, 3, generator=torch.Generator().manual_seed(0))
    assert_is_spectrum_of(spectrum(values, group=group), group, values)
    assert_is_spectrum_of(spectrum(values.T.reshape(3, 24, 24), group=group, axis=(1, 2)), group, values)


def test_a_longer_product_has_a_term_for_each_factor():
    irreps = groups.parse("D4").irreps
    sign, wave = irreps["sign"].character, irreps["2D_1"].character
    a, b, c = np.indices((8, 8, 8))
    found = spectrum(wave[c] + wave[a] * wave[b] * wave[c] + 2 * sign[a] * wave[b], group="D4", axis=(0, 1, 2))
    assert found.by_factor == pytest.approx({"a": 0, "b": 0, "c": 1 / 6, "several": 1 / 6, "mixed": 4 / 6}, abs=1e-5)


def test_a_plain_circle_leads_among_noise_in_a_small_group():
    turns = 2 * np.pi * np.arange(12) / 12
    rows = np.column_stack([np.cos(turns), np.sin(turns), 0.7 * np.eye(12)])
    model = models.build(tasks.parse("C12"), Architecture(width=8, d_model=14))
    with torch.no_grad():
        model.stored()["embed.W_E"][:] = torch.tensor(rows)
    for found in (spectrum(rows, group="C12"), spectrum(model, "W_E"), spectrum(model, "hook_embed")):
        assert found.leading == ("2D_1",) and found["2D_1"].p < 0.01 and found["2D_2"].p > 0.5
        assert found.share == pytest.approx(0.75, abs=0.01) and found.headline().holds


@pytest.mark.parametrize("name", ["D9", "A4", "Dic3"])
def test_a_function_of_the_product_leads_only_where_it_favours_an_irrep(name):
    group = groups.parse(name)
    random = np.random.default_rng(0)
    is_memorised = random.random(group.order**2) < 0.6
    memorised = np.eye(group.order)[group.table.ravel()] * is_memorised[:, None]
    assert spectrum(memorised, group=group, axis=0).leading == ()
    arbitrary = [random.normal(size=group.order)[group.table] for _ in range(40)]
    assert sum(bool(spectrum(each, group=group, axis=(0, 1)).leading) for each in arbitrary) <= 5
    irrep = list(group.irreps.values())[-2]
    assert spectrum(irrep.basis[group.table], group=group, axis=(0, 1)).leading == (irrep.name,)


def test_a_factored_matrix_is_its_product():
    from transformer_lens import FactoredMatrix

    wave = torch.tensor(groups.parse("D5").irreps["2D_2"].basis).float()
    product = FactoredMatrix(wave, torch.eye(4, 3))
    assert spectrum(product, group="D5")["2D_2"].share == pytest.approx(1)
    assert spectrum(product, labels=range(10), group="D5").leading == ("2D_2",)


def test_noise_scores_its_chance_level():
    found = spectrum(np.random.default_rng(0).normal(size=(324, 400)), group="D9")
    assert found["2D_1"].chance == pytest.approx((4 + 4 + 16) / 323, abs=0.003)
    assert [each.share for each in found.values()] == pytest.approx([each.chance for each in found.values()], abs=0.005)
    assert found.leading == ()


@pytest.mark.parametrize("kind", ["mlp", "transformer", "rnn"])
@pytest.mark.parametrize("name", ["D18", "S4", "C31"])
def test_an_untrained_model_is_at_chance_throughout(name, kind):
    overview = spectrum(models.build(tasks.parse(name), Architecture(kind, width=64, d_model=32)))
    assert {"W_E", "hook_embed", "blocks.0.mlp.hook_post", "logits", "W_U"} <= set(overview)
    assert [name for name, each in overview.items() if each.leading] == []


def test_the_overview_shows_what_a_filtered_cache_holds(mlp):
    cache = mlp.run_with_cache(mlp.task.tokens, names_filter=lambda name: name != "hook_embed")[1]
    overview = spectrum(cache)
    assert list(overview) == ["W_E", "blocks.0.mlp.hook_post", "logits", "W_U"]
    rows = {row["of"]: row for row in json.loads(overview.to_json())["rows"]}
    assert rows["logits"]["both"] > 0.9 and rows["W_E"]["a"] == pytest.approx(0.5, abs=0.05)
    assert set(rows["logits"]["leading"]) <= set(probes.clusters(mlp))
    with pytest.raises(InputError, match="cache lacks hook_embed"):
        spectrum(cache, "hook_embed")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: spectrum(model, "hook_embd"), "Did you mean 'hook_embed'"),
        (lambda model: spectrum(model, "hook_z"), "blocks.0.attn.hook_z or blocks.1.attn.hook_z"),
        (lambda model: spectrum(model, "blocks.0.attn.hook_result"), "does not run"),
        (lambda model: spectrum(model, model.tokens_hook), "no activations"),
        (lambda model: spectrum(model, "hook_embed", position=2), "no position 2"),
        (lambda model: spectrum(model, "hook_embed", axis=0), "for weights and tensors"),
        (lambda model: spectrum(model, "hook_embed").at(head=0), "0 heads"),
        (lambda model: spectrum(model, "W_E")["2D_9"], "there are: sign"),
        (lambda model: spectrum(model, "W_E", group="D5"), "knows its own group"),
        (lambda model: spectrum(torch.zeros(10, 3)), "takes group="),
        (lambda model: spectrum(torch.zeros(10, 11), group="D5"), "axis=0 or axis=1"),
        (lambda model: spectrum(torch.zeros(9, 3), group="D5"), "check the group"),
        (lambda model: spectrum(torch.zeros(10, 3), group="D5", axis=1), "axis 1 cannot"),
        (lambda model: spectrum(torch.zeros(10, 10), group="D5", axis=(0, -2)), "different axis"),
        (lambda model: spectrum(torch.full((10, 3), torch.nan), group="D5"), "NaN"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(small_transformer(layers=2))


def planted_heads(**settings):
    """Head 0 attends by a's 2D_1 and copies nothing. Head 1 attends evenly and copies 2D_2, but W_O drops its sign."""
    model = small_transformer(**settings)
    irreps = model.task.group.irreps
    weights = model.stored()
    with torch.no_grad():
        for values in weights.values():
            values.zero_()
        for feature, irrep in enumerate(("2D_1", "2D_2", "sign")):
            weights["embed.W_E"][:10, feature] = torch.tensor(irreps[irrep].character)
        weights["blocks.0.attn.b_Q"][0, 0] = 1
        weights["blocks.0.attn.W_K"][0, 0, 0] = 0.1
        weights["blocks.0.attn.W_V"][1, 1, 0] = weights["blocks.0.attn.W_V"][1, 2, 1] = 1
        weights["blocks.0.attn.W_O"][1, 0, 5] = 2
    return model


@pytest.mark.bridge
def test_planted_heads_are_recovered():
    looking, copying = heads(planted_heads())
    assert looking.attention["2D_1"].by_factor == pytest.approx({"a": 0.5, "b": 0.5, "both": 0}, abs=1e-3)
    assert looking.output.variance == copying.attention.variance == 0
    assert copying.output["2D_2"].share == pytest.approx(1)
    assert copying.output.variance == pytest.approx(2)  # of 2·(χ(a) + χ(b))/2


def test_untrained_heads_carry_nothing():
    found = heads(models.build(tasks.dihedral(18), "transformer"))
    assert [(head.attention.leading, head.output.leading) for head in found] == [((), ())] * 4
    with pytest.raises(InputError, match="no attention"):
        heads(models.build(tasks.dihedral(3)))


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("D18_mlp", {"srp", "2D_2", "2D_6", "2D_7"}),
        ("D18_transformer", {"rp", "srp", "2D_6", "2D_7"}),
        ("chughtai_D59_T_seed1", {"sign", "2D_2", "2D_5", "2D_21"}),
        ("chughtai_S5_MLP_seed2", {"sign", "standard"}),
    ],
)
def test_reference_models_show_their_irreps_from_embedding_to_logits(reference, name, published):
    for each in ("W_E", "logits"):
        found = spectrum(reference(name), each)
        assert set(found.leading) <= published and found.share > 0.9
        assert sum(found[irrep].share for irrep in published) > 0.9


@pytest.mark.bridge
def test_the_reference_transformer_has_a_head_for_each_factor_and_each_frequency(reference):
    model = reference("D18_transformer")
    found = heads(model)
    cache = model.run_with_cache(model.task.tokens)[1]
    for head in found:
        written = cache["z", 0][:, -1, head.index] @ model.stored()["blocks.0.attn.W_O"][head.index].detach()
        assert_is_spectrum_of(head.output, model.task.group, written)
    assert [found[0].attention.leading, found[1].attention.leading] == [("2D_7",), ("2D_6",)]
    assert min(found[2].output.by_factor["a"], found[3].output.by_factor["b"]) > 0.99


def test_figures_draw_the_shares():
    model = planted_heads()
    (panel,) = viz.heads(heads(model)).figure.axes
    rows = [label.get_text().partition("\n")[0] for label in panel.get_yticklabels()]
    assert rows[1:3] == ["head 0, output", "head 1, attention"]
    assert [(text.get_text(), rows[-int(text.get_position()[1] // 1)]) for text in panel.texts] == [
        ("100%", "head 0, attention"),
        ("100%", "head 1, output"),
    ]
    (panel,) = viz.spectrum(spectrum(model, "hook_z")).figure.axes
    assert len(panel.get_yticks()) == 5  # the whole, two positions and two heads
    assert viz.spectrum(spectrum(model)).render("png", dpi=20).startswith(b"\x89PNG")


def test_a_model_on_a_gpu_gives_the_same(gpu):
    architecture = Architecture(layers=2, width=8, d_model=4)
    here, there = (models.build(tasks.dihedral(3), architecture, device=device) for device in ("cpu", gpu))
    assert spectrum(there).to_frame()["share"].tolist() == pytest.approx(spectrum(here).to_frame()["share"], abs=1e-4)


@pytest.mark.bridge
def test_an_attached_module_is_read_through_its_hooks_and_weights():
    model = planted.dihedral(6, planted.with_generator(6, 1, 1), planted.with_generator(6, 2, 1, 9))
    attached = hooks.attach(own_models.copy_of(model), model.task)
    own = spectrum(model, "blocks.0.mlp.hook_post")
    assert spectrum(attached)["blocks.0.mlp.hook_post"].by_factor == pytest.approx(own.by_factor, abs=1e-4)
    with project(attached, "blocks.0.mlp.hook_pre", remove="2D_1"):
        assert list(probes.clusters(attached)) == ["2D_2"]


@pytest.mark.bridge
def test_an_attention_only_model_can_be_studied():
    model = md.train("C7", "transformer", attention_only=True, d_model=32, steps=300, rounds=1, progress=False)
    overview = spectrum(model)
    strongest = overview["logits"].records()[0]["irrep"]
    assert model.n_layers == 0
    assert overview["hook_embed"].by_factor["both"] < 1e-6 < 0.3 < overview["blocks.0.hook_attn_out"].by_factor["both"]
    for head in heads(model):  # the product comes from attention that depends on both factors
        assert min(head.attention.by_factor["a"], head.attention.by_factor["b"]) > 0.1
    assert probes.performance(model).accuracy > 0.8
    with project(model, "hook_embed", remove=strongest):
        assert probes.performance(model).accuracy < 0.6
    assert {"spectrum", "heads"} <= {finding.probe.name for finding in probes.survey(model).findings}


@pytest.mark.bridge
def test_an_attached_transformer_shows_its_heads():
    model = planted_heads(attention_only=True)
    attached = hooks.attach(model, model.task)
    assert heads(attached)[1].output["2D_2"].energy == pytest.approx(2)
    assert spectrum(attached, "resid_post").variance == pytest.approx(spectrum(model, "resid_post").variance)
    # An attached module's weights keep their own names, and a bridge's embedding is not called W_E.
    (embedding,) = (name for name, each in attached.stored().items() if each.data_ptr() == model.W_E.data_ptr())
    assert spectrum(attached, embedding, axis=0)["2D_1"].share == pytest.approx(1 / 3)
    with project(attached, "hook_embed", remove="2D_2"):
        assert heads(attached)[1].output.variance < 1e-10


def test_an_attached_decoder_is_read_where_its_neurons_reach_the_answer():
    attached = hooks.attach(own_models.shaken(own_models.Decoder()), tasks.dihedral(3), equals_token=True)
    found = spectrum(attached, "blocks.0.mlp.hook_post")
    assert found.variance == found.at(position=-1).variance != found.at(position=0).variance
    assert spectrum(attached, "tok_emb.weight", axis=0).variance > 0
