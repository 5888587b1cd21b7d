"""A foreign file is read as the function that its authors ran, or not at all."""

import json
from importlib.metadata import version

import pytest
import torch
from safetensors.torch import save_file
from theirs import hooked_state, logits_of, lookup_logits, lookup_mlp, saved

import mechdihedral as md
from mechdihedral import InputError, groups, models, tasks
from mechdihedral.checkpoints import read
from mechdihedral.importing.files.settings import NeedsSetting
from mechdihedral.models import Architecture

TABLE = groups.Cyclic(5).table
STATE = lookup_mlp(TABLE)
GELU = torch.nn.functional.gelu
# The same weights under this project's names, which do not imply an activation
NAMELESS = {
    "embed.W_E": torch.stack([STATE["W_x"], STATE["W_y"]]),
    "blocks.0.mlp.W_in": STATE["W"],
    "unembed.W_U": STATE["W_U"],
}


def test_an_activation_is_never_guessed(transformer, tmp_path):
    for state in (NAMELESS, hooked_state(transformer)):
        with pytest.raises(NeedsSetting, match="activation=") as error:
            md.load(saved(state, tmp_path / "theirs.pt"))
        assert "\n" not in str(error.value)
    theirs = md.load(tmp_path / "theirs.pt", activation="relu")
    assert torch.allclose(logits_of(theirs), logits_of(transformer), atol=1e-4)
    assert "activation relu (from activation=)" in theirs.notes[0] and theirs.notes[0].kind == "provenance"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("theirs.json", '{"act_fn": "gelu"}'),
        ("config.json", '\ufeff{"model": {"hidden_act": "GELU"}, "optimizer": {"act": 3}}'),
        ("theirs.config.yaml", "act_type:\n  value: GeLU\n"),
        ("hparams.yml", "args: !!python/object:argparse.Namespace\n  activation: gelu\n"),
        ("config.yaml", "eq_token: =\nshape: !!python/tuple [1, 2]\ndata: !include data.yaml\nact: gelu\n"),
        ("cfg.yaml", "act: !!python/name:torch.nn.modules.activation.GELU ''\n"),
        ("config_theirs.toml", '[model]\nactivation = "gelu"\n'),
    ],
)
def test_a_config_beside_the_file_overrules_the_code_base(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    model = md.load(saved(STATE, tmp_path / "theirs.pt"))
    assert torch.allclose(logits_of(model), lookup_logits(STATE, GELU), atol=1e-5)
    assert f"activation gelu (from {name})" in model.notes[0]


@pytest.mark.parametrize(
    ("weights", "config", "is_its_own"),
    [
        (["model_ab12.pt", "model_cd34.pt"], "config_ab12.json", True),
        (["model_ab12.pt", "model_cd34.pt"], "config_cd34.json", False),
        (["model_ab12.pt"], "config_cd34.json", False),
        (["model_1.pt", "model_2.pt"], "config_2.json", False),
        (["one.pt"], "two.json", False),
        (["one.pt", "two.pt"], "config.json", False),
        (["run_seed_1.pt", "run_seed_2.pt"], "config.json", False),
        (["model.pt", "other.pt"], "config.json", True),
        (["step_100.pt", "step_200.pt", "final.pt", "train_data.pt"], "config.json", True),
        (["ab12_epoch_5.pt", "ab12_epoch_9.pt"], "ab12_config.json", True),
        (["checkpoints/epoch_5.pt"], "cfg.json", True),
        (["another_run/model.pt"], "cfg.json", False),
    ],
)
def test_whose_config_it_is(weights, config, is_its_own, tmp_path):
    paths = [saved(STATE, tmp_path / name) for name in weights]
    (tmp_path / config).write_text('{"act_fn": "gelu"}')
    assert read(paths[0]).architecture.activation == ("gelu" if is_its_own else "relu")


@pytest.mark.parametrize("other", [{"d_mlp": 64}, {"p": 113}, {"runid": "cd34"}], ids=str)
def test_a_config_of_another_model_is_not_used(other, tmp_path):
    path = saved(NAMELESS, tmp_path / "model_ab12.pt")
    (tmp_path / "config.json").write_text(json.dumps({"act_fn": "gelu", **other}))
    with pytest.raises(NeedsSetting, match="activation"):
        read(path)
    if "runid" not in other:
        assert "config.json is not used" in read(path, activation="relu").notes[0]
        with pytest.raises(InputError, match="but the weights have"):
            read(path, config=tmp_path / "config.json")


def test_the_user_counts_most_and_a_neighbour_least(tmp_path):
    save_file(STATE, tmp_path / "theirs.safetensors", {"config": '{"act_fn": "silu"}'})
    (tmp_path / "theirs.json").write_text('{"act_fn": "gelu"}')
    for options, expected in [
        ({}, "silu"),
        ({"config": {"act_fn": "gelu_fast"}}, "gelu_new"),
        ({"config": {"act_fn": "gelu"}, "activation": "relu"}, "relu"),
    ]:
        assert read(tmp_path / "theirs.safetensors", **options).architecture.activation == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"act_fn": "solu_ln"}, "act_fn is 'solu_ln', which load cannot honour"),
        ({"output_logits_soft_cap": 30.0}, "output_logits_soft_cap is 30.0"),
        ({"positional_embedding_type": "shortformer"}, "positional_embedding_type"),
        ({"parallel_attn_mlp": True}, "parallel_attn_mlp"),
        ({"diff_vocab": 1}, "diff_vocab"),
        ({"normalization_type": "LN"}, "the weights are none for it"),
        ({"normalization_type": "LNPre", "final_rms": True}, "final_rms"),
        ({"act_fn": "relu", "activation": "gelu"}, "disagree"),
        ({"encoder": {"act": "relu"}, "decoder": {"act": "gelu"}}, "both 'relu' and 'gelu'"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_the_load(transformer, config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(saved({"model": hooked_state(transformer), "config": config}, tmp_path / "theirs.pt"), "D9")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"attn_coef": 0}, "Did you mean 'attn_coeff'"),
        ("missing.json", "no config file"),
        ("bad.json", "cannot be read"),
    ],
)
def test_a_bad_config_names_its_fault(config, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.json").write_text("{'act_fn': 'gelu'}")
    with pytest.raises(InputError, match=message):
        read(saved(STATE, tmp_path / "theirs.pt"), config=config)


@pytest.mark.parametrize(
    "settings",
    [
        {"act_fn": "gelu", "normalization_type": "LN", "eps": 0.1},
        {"act_fn": "gelu_new", "normalization_type": "RMS", "attention_dir": "bidirectional"},
        {"act_fn": "silu", "normalization_type": "LNPre", "use_attn_scale": False},
        {"act_fn": "relu", "normalization_type": None, "attn_scale": 0.7},
        {"act_fn": None, "attn_only": True},
    ],
    ids=lambda settings: str(settings["act_fn"]),
)
@pytest.mark.filterwarnings("ignore:HookedTransformer is deprecated")
def test_a_real_hooked_transformer_with_its_config(settings, tmp_path):
    import transformer_lens

    if not version("transformer-lens").startswith("3."):
        pytest.skip("TransformerLens 4 has no HookedTransformer")
    sizes = {"n_layers": 2, "d_model": 12, "d_head": 5, "n_heads": 2, "d_mlp": 20, "n_ctx": 3, "d_vocab": 6}
    config = transformer_lens.HookedTransformerConfig(**sizes, **settings, seed=0, device="cpu", initializer_range=0.5)
    theirs = transformer_lens.HookedTransformer(config)
    path = saved({"model": theirs.state_dict(), "config": config, "optim": {"eps": 1e-8}}, tmp_path / "theirs.pth")
    ours = md.load(path, "C5", min_accuracy=0)
    assert torch.allclose(logits_of(ours), theirs(ours.task.with_equals(ours.task.tokens))[:, -1, :5], atol=1e-4)
    assert [note.kind for note in ours.notes] == ["provenance", "unsolved"]


def with_loss(state, activation):
    loss = torch.nn.functional.cross_entropy(lookup_logits(STATE, activation), torch.tensor(TABLE.ravel())).item()
    return {"model": state, "train_loss": loss, "test_loss": loss}


def test_a_recorded_loss_names_an_activation_only_if_just_one_gives_it(tmp_path):
    stored = read(saved(with_loss(NAMELESS, torch.nn.functional.silu), tmp_path / "theirs.pt"))
    assert "activation silu (from the loss that the file records)" in stored.notes[0]
    for unclear in (with_loss(NAMELESS, GELU), with_loss(NAMELESS, torch.nn.functional.silu) | {"test_loss": 9.0}):
        with pytest.raises(NeedsSetting):
            read(saved(unclear, tmp_path / "theirs.pt"))


def test_a_code_bases_activation_is_doubted_where_another_is_plainly_meant(tmp_path):
    # No sum is positive, so ReLU leaves nothing, and the square leaves the right neuron the largest.
    state = STATE | {"W_x": -(STATE["W_x"] + 2), "W_y": -(STATE["W_y"] + 2)}
    path = saved(state, tmp_path / "theirs.pt")
    with pytest.raises(NeedsSetting, match="activation, and only an unusual one gives a group"):
        read(path)
    assert read(path, activation="quadratic").task.name == "C5"
    with pytest.raises(NeedsSetting, match="loss that it records is that of an unusual one"):
        read(saved(with_loss(STATE, torch.nn.functional.silu), path))


def grokking_lookup(activation):
    """Nanda et al.'s layout, with neuron (a, b) of C3 at `activation` on that input, and far below on the others."""
    factors = torch.eye(19)[:3] + torch.eye(19)[3:6]  # a copy for each head
    marks = torch.eye(3)
    positions = torch.eye(19)[6:9]
    query, key, value = torch.zeros(3, 2, 3, 19)
    query[:, 0, 8] = 10  # "=" asks, and head h finds position h
    key[0, 0, 6] = key[1, 0, 7] = 10
    value[0, :, :3] = value[1, :, 3:6] = marks
    into = torch.zeros(9, 19)
    into[:, 9:15] = 9 * torch.hstack([marks.repeat_interleave(3, dim=0), marks.repeat(3, 1)])
    out = torch.zeros(19, 9)
    out[15:18] = marks[torch.tensor(groups.Cyclic(3).table).ravel()].T
    return {
        "embed.W_E": torch.vstack([factors, torch.zeros(19)]).T,
        "pos_embed.W_pos": positions,
        "blocks.0.attn.W_K": key,
        "blocks.0.attn.W_Q": query,
        "blocks.0.attn.W_V": value,
        "blocks.0.attn.W_O": torch.eye(19)[:, 9:15],
        "blocks.0.mlp.W_in": into,
        "blocks.0.mlp.b_in": torch.full([9], activation - 18.0),
        "blocks.0.mlp.W_out": out,
        "blocks.0.mlp.b_out": torch.zeros(19),
        "unembed.W_U": 10 * torch.eye(19)[:, 15:],
    }


def test_a_code_base_with_several_activations_asks_if_another_fits_clearly_better(tmp_path):
    path = saved(grokking_lookup(1.0), tmp_path / "theirs.pt")
    assert read(path).architecture.activation == "relu"
    # One more neuron is always a little below zero. Only GELU lets it through, and it then cancels a bias on class 0.
    state = grokking_lookup(1.0)
    state["blocks.0.mlp.W_in"] = torch.vstack([state["blocks.0.mlp.W_in"], torch.zeros(19)])
    state["blocks.0.mlp.b_in"] = torch.cat([state["blocks.0.mlp.b_in"], -torch.ones(1)])
    state["blocks.0.mlp.W_out"] = torch.hstack([state["blocks.0.mlp.W_out"], 5 * torch.eye(19)[:, 15:16]])
    state["blocks.0.mlp.b_out"] = -GELU(-torch.ones(1)) * 5 * torch.eye(19)[15]
    assert read(saved(state, path), activation="relu").task.name == "C3"  # it scores 100% all the same
    with pytest.raises(NeedsSetting, match="activation, and it does clearly better with an unusual one"):
        read(path)
    assert read(path, activation="gelu").architecture.activation == "gelu"


@pytest.mark.parametrize("off", [False, "False"])
def test_the_users_scale_counts_for_more_than_the_files_switch(transformer, off, tmp_path):
    config = {"act_fn": "relu", "use_attn_scale": off, "normalization_type": None}
    path = saved({"model": hooked_state(transformer), "config": config}, tmp_path / "theirs.pt")
    assert read(path, "D9", min_accuracy=0).architecture.attention_scale == 1
    assert read(path, "D9", config={"attn_scale": 3}, min_accuracy=0).architecture.attention_scale == 3


def test_a_norm_without_weights_is_not_overlooked(tmp_path):
    # The answer is read from the direction of the last token's embedding, which a norm leaves as it is.
    task = tasks.Task("second", groups.Cyclic(4), torch.arange(4).repeat(4, 1).numpy())
    architecture = Architecture("transformer", width=4, d_model=4, heads=1)
    weights = {name: 0 * tensor for name, tensor in models.initial_weights(task, architecture, 0).items()}
    weights |= {"embed.W_E": torch.eye(4), "unembed.W_U": torch.eye(4)}
    path = saved(weights, tmp_path / "theirs.pt")
    with pytest.raises(NeedsSetting, match=r"normalization \(None, LNPre or RMSPre\), and it does as well"):
        read(path, task, activation="relu")
    stored = read(path, task, config={"act_fn": "relu", "normalization_type": "LNPre"})
    assert stored.architecture.normalization == "LNPre"
