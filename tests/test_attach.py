import numpy as np
import pytest
import torch
import transformer_lens
from torch import nn

import mechdihedral as md
from mechdihedral import InputError, hooks, models, probes, tasks
from mechdihedral.models import Architecture
from mechdihedral.models.transformer import BRIDGED


class Plain(nn.Module):
    """Someone's own MLP, with the habits that could trip `attach`: dropout, an in-place ReLU, a LayerNorm."""

    def __init__(self, source, norm=False):
        super().__init__()
        weights = models.weights_of(source)
        self.embed = nn.Parameter(weights["embed.W_E"])
        self.dense, self.head = nn.Linear(256, 512), nn.Linear(512, 36)
        self.between = nn.Sequential(nn.ReLU(inplace=True), nn.LayerNorm(512) if norm else nn.Identity(), nn.Dropout())
        self.dense.load_state_dict({"weight": weights["blocks.0.mlp.W_in"].T, "bias": weights["blocks.0.mlp.b_in"]})
        self.head.load_state_dict({"weight": weights["unembed.W_U"].T, "bias": weights["unembed.b_U"]})
        if norm:
            self.between[1].load_state_dict(
                {"weight": torch.linspace(0.5, 1.5, 512), "bias": torch.linspace(0, 0.1, 512)}
            )

    def forward(self, tokens):
        return self.head(self.between(self.dense(self.embed[[0, 1], tokens].flatten(1))))


def test_an_attached_module_gives_the_same_answers_and_is_left_alone(mlp):
    module = Plain(mlp)
    attached = hooks.attach(module, mlp.task, layers=["dense"], readout="head")
    _, cache = attached.run_with_cache(mlp.task.tokens)
    assert str(probes.cayley(cache)) == str(probes.cayley(mlp))
    ours, theirs = (probes.ablation(each).to_frame()["loss"] for each in (mlp, attached))
    assert np.allclose(ours, theirs, atol=1e-4)
    assert module.training and not any(each._forward_hooks or each._forward_pre_hooks for each in module.modules())


def test_without_a_readout_the_probes_that_need_one_say_so(mlp):
    attached = hooks.attach(Plain(mlp), mlp.task, layers=["dense"])
    assert set(probes.cayley(attached)) == set(probes.cayley(mlp))
    assert probes.ablation(attached).scores["fits"]["accuracy"] == 1
    assert "Substitution holds" in md.viz.report(attached).html
    for probe in (probes.logit_pca, lambda source: probes.decompose(source, 0, 0)):
        with pytest.raises(InputError, match="readout="):
            probe(attached)


def assert_only_a_constant_is_left(attached, expected):
    for pair in ((0, 1), (5, 3)):
        parts = probes.decompose(attached, *pair, force=True)
        assert np.allclose(sum(parts.rows.values()), attached(attached.task.encode(*pair))[0, -1].detach(), atol=1e-4)
        assert np.allclose(parts.rest["biases and direct path"], expected(pair).detach(), atol=1e-3)


def test_a_layer_norm_before_the_readout(mlp):
    module = Plain(mlp, norm=True)
    attached = hooks.attach(module, mlp.task, layers=["dense"], readout="head")
    assert_only_a_constant_is_left(attached, lambda pair: module.head(module.between[1].bias))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("bridge", [True] if BRIDGED else [False, True])
@pytest.mark.parametrize("norm", ["LN", "RMS", None])
def test_a_users_own_transformer_with_an_equals_token(norm, bridge):
    torch.manual_seed(0)
    sizes = {"n_layers": 2, "d_model": 16, "d_head": 4, "n_heads": 4, "d_mlp": 24, "d_vocab": 7, "n_ctx": 3}
    sizes |= {"act_fn": "gelu", "normalization_type": norm, "device": "cpu"}
    if bridge:
        module = transformer_lens.model_bridge.TransformerBridge.boot_native(
            transformer_lens.TransformerBridgeConfig(**sizes)
        )
    else:
        module = transformer_lens.HookedTransformer(transformer_lens.HookedTransformerConfig(**sizes))
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    task = tasks.dihedral(3)
    attached = hooks.attach(module, task, equals_token=True)
    assert "has not reached 100%" in str(probes.cayley(attached))

    def direct_path(pair):
        _, cache = module.run_with_cache(torch.tensor([[*pair, 6]]))
        stream = cache["blocks.1.hook_resid_post"][0, -1] - cache["post", 1][0, -1] @ module.blocks[1].mlp.W_out
        if norm:
            stream = (stream - stream.mean() * (norm == "LN")) / cache["ln_final.hook_scale"][0, -1] * module.ln_final.w
            stream = stream + (module.ln_final.b if norm == "LN" else 0)
        return (stream @ module.unembed.W_U + module.unembed.b_U)[:6]

    assert_only_a_constant_is_left(attached, direct_path)


def test_the_equals_token_is_found_by_accuracy(reference):
    theirs = reference("chughtai_D59_T_seed1")
    plain = models.build(theirs.task, theirs.architecture, models.weights_of(theirs))
    plain.architecture = Architecture("transformer")  # so that it no longer adds the token itself
    assert hooks.attach(plain, theirs.task).wiring.equals_token


def test_two_attached_layers():
    module = nn.Sequential(
        nn.Embedding(6, 4), nn.Flatten(), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 6)
    )
    task = tasks.dihedral(3)
    attached = hooks.attach(module, task, layers=["2", "4"], readout="6")
    assert torch.equal(attached.run_with_cache(task.tokens)[1]["post", -2][:, 0], module[:4](task.tokens))
    assert torch.equal(attached.readout(0).weights, module[4].weight.T) and not attached.readout(0).to_logits
    for options, message in [
        ({"layers": ["2"], "readout": "6"}, "does not read the activations"),
        ({"layers": ["2"], "readout": "4"}, "not the logits"),
        ({"layers": ["2"], "readout": "3"}, "torch.nn.Linear"),
        ({"layers": ["dense"]}, "Unknown submodule"),
        ({}, "Name the submodules"),
    ]:
        with pytest.raises(InputError, match=message):
            hooks.attach(module, task, **options)
    for other, message in ((tasks.dihedral(4), "fails on tokens"), (tasks.dihedral(2), "must return 4 logits")):
        with pytest.raises(InputError, match=message):
            hooks.attach(module, other, layers=["2"])
