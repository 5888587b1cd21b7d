"""Each layout computes what its own code, written out here, computes."""

import json

import pytest
import torch
from architectures import every_architecture
from theirs import logits_of, saved
from torch import nn

import mechdihedral as md
from mechdihedral import InputError, models, tasks
from mechdihedral.checkpoints import read
from mechdihedral.importing.files.settings import NeedsSetting
from mechdihedral.models import Architecture

A, B = tasks.cyclic(5).tokens.T
ONE_HOT = torch.eye(5)


def drawn(**shapes):
    """Random tensors. A double underscore in a name stands for a dot."""
    generator = torch.Generator().manual_seed(0)
    return {name.replace("__", "."): torch.randn(shape, generator=generator) / 2 for name, shape in shapes.items()}


def dense(state, name, inputs):
    return nn.functional.linear(inputs, state[f"{name}.weight"], state.get(f"{name}.bias"))


def zhong(inputs=3, **more):
    return drawn(unembed__weight=(5, 7), l1__weight=(7, inputs), l1__bias=7, **more)


def shared(state, factor):
    return state["embed.weight"][factor]


MLPS = {
    "paper": (
        drawn(embed_a=(5, 3), embed_b=(5, 3), W_0=(6, 7), b_0=7, W_1=(7, 7), b_1=7, W_out=(7, 5), b_out=5),
        {},
        lambda s: (
            (
                (torch.hstack([s["embed_a"][A], s["embed_b"][B]]) @ s["W_0"] + s["b_0"]).relu() @ s["W_1"] + s["b_1"]
            ).relu()
            @ s["W_out"]
            + s["b_out"]
        ),
    ),
    "Zhong D": (
        zhong(6, embed__weight=(5, 3)),
        {},
        lambda s: dense(s, "unembed", dense(s, "l1", torch.hstack([shared(s, A), shared(s, B)])).relu()),
    ),
    "Zhong A": (
        zhong(embed__weight=(5, 3)),
        {},
        lambda s: dense(s, "unembed", dense(s, "l1", shared(s, A) + shared(s, B)).relu()),
    ),
    "Zhong X": (
        zhong(embed1__weight=(5, 3), embed2__weight=(5, 3)),
        {},
        lambda s: dense(s, "unembed", dense(s, "l1", s["embed1.weight"][A] + s["embed2.weight"][B]).relu()),
    ),
    "Zhong B": (
        zhong(embed__weight=(5, 3), l2__weight=(7, 7), l2__bias=7),
        {"model_type": "B"},
        lambda s: dense(s, "unembed", dense(s, "l2", dense(s, "l1", shared(s, A) + shared(s, B)).relu()).relu()),
    ),
    "Zhong C": (
        zhong(embed__weight=(5, 3), l2__weight=(7, 7), l2__bias=7),
        {"model_type": "C"},
        lambda s: dense(
            s, "unembed", dense(s, "l2", (dense(s, "l1", shared(s, A)) + dense(s, "l1", shared(s, B))).relu()).relu()
        ),
    ),
    "linearformer": (
        drawn(embed__W_E=(3, 5), unembed__W_U=(7, 5), blocks__0__W_in=(7, 7), blocks__0__b_in=7),
        {"act_fn": "ReLU"},
        lambda s: (
            (
                torch.hstack([s["embed.W_E"].T[A], s["embed.W_E"].T[B], torch.zeros(25, 1)]) @ s["blocks.0.W_in"].T
                + s["blocks.0.b_in"]
            ).relu()
            @ s["unembed.W_U"]
        ),
    ),
    "summed one-hot": (
        drawn(mlp__W_in=(7, 5), mlp__W_out=(5, 7), mlp__basis=(5, 5)),
        {"act_type": "Quad"},
        lambda s: ((ONE_HOT[A] + ONE_HOT[B]) @ s["mlp.W_in"].T).square() @ s["mlp.W_out"].T,
    ),
}


@pytest.mark.parametrize("name", MLPS)
def test_mlps(name, tmp_path):
    state, config, forward = MLPS[name]
    model = md.load(saved(state, tmp_path / "theirs.pt"), "C5", config=config, min_accuracy=0)
    assert torch.allclose(logits_of(model), forward(state), atol=1e-5)


def test_mlps_with_the_same_tensors_need_their_config(tmp_path):
    with pytest.raises(NeedsSetting, match="model_type"):
        read(saved(MLPS["Zhong B"][0], tmp_path / "theirs.pt"), "C5", min_accuracy=0)


def test_an_input_that_the_layout_does_not_have_is_not_cut_off(tmp_path):
    with_equals = drawn(embed__W_E=(3, 6), unembed__W_U=(9, 6), blocks__0__W_in=(9, 9), blocks__0__b_in=9)
    with pytest.raises(InputError, match="hooks.attach"):
        read(saved(with_equals, tmp_path / "theirs.pt"), "C5", activation="relu", min_accuracy=0)


def test_a_run_folder_that_is_named_after_its_activation(tmp_path):
    path = saved(MLPS["summed one-hot"][0], tmp_path / "p_5_dmlp_7_Quad_random_decay_0" / "200.pth")
    assert read(path, "C5", min_accuracy=0).architecture.activation == "quadratic"


def grokking_state(tokens, positions):
    """Two blocks, in the order in which Nanda et al.'s module lists them."""
    shapes = {"embed__W_E": (6, tokens), "pos_embed__W_pos": (positions, 6)}
    for block in ("blocks__0__", "blocks__1__"):
        shapes |= {f"{block}attn__W_{part}": (2, 3, 6) for part in "KQV"}
        shapes |= {f"{block}attn__W_O": (6, 6), f"{block}attn__mask": (positions, positions)}
        shapes |= {
            f"{block}mlp__W_in": (9, 6),
            f"{block}mlp__b_in": 9,
            f"{block}mlp__W_out": (6, 9),
            f"{block}mlp__b_out": 6,
        }
    return drawn(**shapes, unembed__W_U=(6, tokens))


def grokking_forward(state, tokens, mix):
    stream = state["embed.W_E"].T[tokens] + state["pos_embed.W_pos"]
    for block in ("blocks.0.", "blocks.1."):
        query, key, value = (stream[:, None] @ state[f"{block}attn.W_{part}"].mT for part in "QKV")
        scores = query @ key.mT / 3**0.5
        if mix is None:
            pattern = (scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)).softmax(-1)
        else:
            pattern = mix * scores.softmax(-1) + 1 - mix
        stream = stream + (pattern @ value).transpose(1, 2).flatten(2) @ state[f"{block}attn.W_O"].T
        hidden = (stream @ state[f"{block}mlp.W_in"].T + state[f"{block}mlp.b_in"]).relu()
        stream = stream + hidden @ state[f"{block}mlp.W_out"].T + state[f"{block}mlp.b_out"]
    return stream[:, -1] @ state["unembed.W_U"][:, :5]


def test_the_grokking_layout_has_an_equals_token_and_class(tmp_path):
    state = grokking_state(6, 3)
    model = md.load(saved({"model": state, "epoch": 3}, tmp_path / "theirs.pth"), "C5", min_accuracy=0)
    expected = grokking_forward(state, model.task.with_equals(model.task.tokens), None)
    assert torch.allclose(logits_of(model), expected, atol=1e-4) and "Nanda" in model.notes[0]


@pytest.mark.parametrize("mix", [0, 0.63, 1])
def test_zhongs_transformer_needs_its_attention_mix(mix, tmp_path):
    state = grokking_state(5, 2)
    path = saved(state, tmp_path / "model_x1.pt")
    with pytest.raises(NeedsSetting, match="attn_coeff"):
        read(path, "C5", activation="relu", min_accuracy=0)
    config = {"C": 5, "n_layers": 2, "attention_dir": "casual", "act_fn": "ReLU", "attn_coeff": mix, "eqn_sign": 0}
    (tmp_path / "config_x1.json").write_text(json.dumps(config))
    model = md.load(path, "C5", min_accuracy=0)
    assert torch.allclose(logits_of(model), grokking_forward(state, model.task.tokens, mix), atol=1e-4)


@every_architecture
def test_this_projects_weights_with_their_activation(architecture, tmp_path):
    model = models.build(tasks.dihedral(3, length=3), architecture)
    path = saved(dict(model.state_dict()), tmp_path / "ours.pt")
    config = {"activation": architecture.activation, "heads": architecture.heads}
    loaded = md.load(path, model.task, config=config, min_accuracy=0)
    assert torch.allclose(logits_of(loaded), logits_of(model), atol=1e-5)


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture(width=8, d_model=4, layers=2, activation="gelu"),
        Architecture("rnn", width=8, d_model=4, activation="tanh"),
        Architecture("transformer", width=8, d_model=8, mlp_layers=2, activation="silu", attention_mix=0.3),
        Architecture("transformer", width=8, d_model=8, d_head=3, normalization="RMS", equals_token=True),
        Architecture("transformer", d_model=8, layers=2, attention_only=True, bidirectional=True, attention_scale=1),
    ],
    ids=str,
)
def test_this_projects_state_dict_describes_itself(architecture, tmp_path):
    model = models.build(tasks.dihedral(3, length=3), architecture)
    loaded = md.load(saved({"net": model.state_dict()}, tmp_path / "ours.pt"), "D3", min_accuracy=0)
    assert (loaded.architecture, loaded.task.length) == (architecture, 3)
    assert torch.equal(logits_of(loaded), logits_of(model))


def test_a_trained_state_dict_needs_nothing_else(transformer, tmp_path):
    loaded = md.load(saved(transformer.state_dict(), tmp_path / "ours.pt"))
    assert loaded.task.name == "D9" and torch.equal(logits_of(loaded), logits_of(transformer))


@pytest.mark.bridge
@pytest.mark.parametrize(
    "settings",
    [
        {"act_fn": "gelu"},
        {"act_fn": "relu", "use_attn_scale": False},
        {"act_fn": "gelu_new", "use_attn_scale": False, "attn_scale": 0.7, "normalization_type": "RMS"},
        {"act_fn": "silu", "attn_scale": 0.7, "attention_dir": "bidirectional", "eps": 0.1},
        {"act_fn": "relu", "normalization_type": None},
        {"act_fn": "relu", "normalization_type": "LNPre"},
        {"act_fn": "relu", "normalization_type": "RMSPre"},
    ],
    ids=str,
)
def test_a_real_bridges_state_dict(settings, tmp_path):
    import transformer_lens
    from transformer_lens.model_bridge import TransformerBridge

    sizes = {"n_layers": 2, "d_model": 12, "d_head": 5, "n_heads": 2, "d_mlp": 20, "n_ctx": 3, "d_vocab": 6}
    config = transformer_lens.TransformerBridgeConfig(**sizes, **settings, seed=0, device="cpu", initializer_range=0.5)
    theirs = TransformerBridge.boot_native(config)
    path = saved({"model": theirs.state_dict(), "config": theirs.cfg}, tmp_path / "theirs.pt")
    ours = md.load(path, "C5", min_accuracy=0)
    assert torch.allclose(logits_of(ours), theirs(ours.task.with_equals(ours.task.tokens))[:, -1, :5], atol=1e-3)
    with pytest.raises(NeedsSetting, match="heads"):
        read(saved(theirs.state_dict(), path), "C5", activation="gelu", min_accuracy=0)


def test_a_tensor_that_the_layout_does_not_have_is_not_dropped(tmp_path):
    weights = models.initial_weights(tasks.cyclic(5), Architecture("transformer", width=8, d_model=8), 0)
    gated = weights | {"blocks.0.mlp.W_gate": torch.ones(8, 8)}
    with pytest.raises(InputError, match="(?s)W_gate .* should be absent.*hooks.attach"):
        read(saved(gated, tmp_path / "theirs.pt"), "C5", activation="relu", min_accuracy=0)


def test_an_unknown_layout_is_told_in_one_line_what_is_known_to_work(tmp_path):
    theirs = nn.Sequential(nn.Embedding(6, 8), nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 5))
    with pytest.raises(InputError, match="not one that load knows.*--module model.py:build.*hooks.attach") as error:
        md.load(saved({"model": theirs.state_dict()}, tmp_path / "theirs.pt"), "C5")
    assert "=" not in str(error.value).partition("theirs.pt")[2] and "\n" not in str(error.value)


@pytest.mark.parametrize(("width", "embed_type"), [(5, "one_hot"), (5, "learned"), (3, None)])
def test_an_embedding_that_may_be_unused_needs_a_config_only_where_the_shapes_allow_both(width, embed_type, tmp_path):
    state = drawn(mlp__W_in=(7, width), mlp__W_out=(5, 7), embed__W_E=(width, 5))
    path = saved(state, tmp_path / "theirs.pt")
    embedding = ONE_HOT if embed_type == "one_hot" else state["embed.W_E"].T
    expected = ((embedding[A] + embedding[B]) @ state["mlp.W_in"].T).relu() @ state["mlp.W_out"].T
    model = md.load(path, "C5", config={"embed_type": embed_type}, activation="relu", min_accuracy=0)
    assert torch.allclose(logits_of(model), expected, atol=1e-5)
    if embed_type is not None:
        with pytest.raises(NeedsSetting, match="embed_type, and 'one_hot' and 'learned' have the same tensors"):
            read(path, "C5", activation="relu", min_accuracy=0)
