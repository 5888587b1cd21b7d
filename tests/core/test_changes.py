"""However a model is changed, nothing goes on describing the function that it had before."""

import copy
from contextlib import ExitStack

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from transformer_lens.hook_points import HookPoint

import mechdihedral as md
from mechdihedral import InputError, hooks, models, probes, tasks
from mechdihedral.errors import Stale
from mechdihedral.models import Architecture
from mechdihedral.models.layers import Unembed


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def top_two(values):
    return values * (values >= values.topk(2).values[..., -1:])


class Sparse(HookPoint):
    def forward(self, values):
        return top_two(values)


def splice_after_the_neurons(model, undo):
    mlp = model.blocks[0].mlp
    mlp.hook_post = nn.Sequential(mlp.hook_post, Apply(top_two))


def subclass_a_hook_point(model, undo):
    model.blocks[0].mlp.hook_post = Sparse()
    model.setup()


def replace_the_embeddings_hook(model, undo):
    model.hook_embed = Apply(lambda embedding: embedding.flip(-1))


def replace_the_activation(model, undo):
    model.blocks[0].mlp.act_fn = torch.cos


def patch_a_class(model, undo):
    forward = Unembed.forward
    undo.callback(setattr, Unembed, "forward", forward)
    Unembed.forward = lambda self, post: -forward(self, post)


def hook_every_module(model, undo):
    def negate(module, inputs, output):
        return -output if isinstance(module, Unembed) else None

    undo.enter_context(nn.modules.module.register_module_forward_hook(negate))


def change_one_input(model, undo):
    """One that is not among those that a quick check tries."""
    tried = model.task.rows(model.trial_tokens()).tolist()
    victim = next(row for row in range(model.task.size) if row not in tried)

    def redirect(tokens):
        is_victim = model.task.rows(tokens) == victim
        return torch.where(is_victim[:, None], model.task.tokens[victim + 1], tokens)

    model.hook_tokens = nn.Sequential(model.hook_tokens, Apply(redirect))


def prune_the_unembedding(model, undo):
    prune.l1_unstructured(model.unembed, "W_U", 0.99)


CHANGES = [
    splice_after_the_neurons,
    subclass_a_hook_point,
    replace_the_embeddings_hook,
    replace_the_activation,
    patch_a_class,
    hook_every_module,
    change_one_input,
    prune_the_unembedding,
]


def true_accuracy(model):
    return (model(model.task.tokens)[:, -1].argmax(-1) == model.task.labels).double().mean().item()


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("change", CHANGES)
def test_scores_the_run_and_earlier_results_all_notice(mlp, change, undo):
    model = copy.deepcopy(mlp)
    analysis, fits = probes.Analysis(model), probes.sinusoids(model)
    _, cache = model.run_with_cache(model.task.tokens)
    change(model, undo)
    accuracy = true_accuracy(model)
    assert accuracy < 1
    assert probes.performance(model).accuracy == pytest.approx(accuracy)
    assert model.run.edited and not model.run.solved
    for earlier in (analysis, cache):
        with pytest.raises(Stale):
            probes.performance(earlier)
    with pytest.raises(Stale), hooks.substitute(model, fits):
        model(model.task.tokens)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_is_not_saved_as_its_old_self(mlp, change, undo, tmp_path):
    model = copy.deepcopy(mlp)
    change(model, undo)
    with pytest.raises(InputError):
        md.save(model, tmp_path / "changed.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_changed_models_state_dict_does_not_claim_the_old_architecture(mlp):
    model = copy.deepcopy(mlp)
    assert "mechdihedral" in model.state_dict()._metadata[""]
    model.blocks[0].mlp.act_fn = nn.functional.gelu
    assert "mechdihedral" not in model.state_dict()._metadata[""]


def test_a_model_is_saved_under_hooks_only_if_they_change_nothing(mlp, tmp_path):
    with mlp.hooks([("hook_embed", lambda value, hook: None)]):
        md.save(mlp, tmp_path / "listened.safetensors")
    with hooks.keep_only(mlp, []), pytest.raises(InputError, match="under hooks at blocks.0.mlp.hook_post"):
        md.save(mlp, tmp_path / "ablated.safetensors")


@pytest.mark.parametrize("change", [splice_after_the_neurons, patch_a_class])
def test_what_follows_the_neurons_is_not_taken_for_the_old_readout(mlp, change, undo):
    model = copy.deepcopy(mlp)
    change(model, undo)
    assert model.readout(0) is None
    removed = probes.ablation(model, remove=range(256)).rows[-1]
    with hooks.ablate(model, range(256)):
        assert removed.scores == pytest.approx(probes.performance(model).scores)


def test_a_harmless_new_part_keeps_the_readout_and_is_saved(mlp, tmp_path):
    model = copy.deepcopy(mlp)
    mlp_layer = model.blocks[0].mlp
    mlp_layer.hook_post = nn.Sequential(mlp_layer.hook_post, nn.Identity())
    assert torch.equal(model.readout(0).weights, model.W_U)
    assert md.load(md.save(model, tmp_path / "same.safetensors")).run.solved


@pytest.mark.bridge
@pytest.mark.parametrize("normalization", [None, "LN", "RMSPre"])
def test_a_transformers_readout_is_confirmed_and_its_settings_count(normalization, tmp_path):
    architecture = Architecture("transformer", width=16, d_model=8, normalization=normalization)
    model = models.build(tasks.dihedral(4), architecture)
    analysis = probes.Analysis(model)
    assert model.readout(0).to_logits
    assert model.has_its_own_parts()
    attention = model.blocks[0].attn
    if hasattr(attention, "original_component"):
        attention.original_component.scale = 0.1
    else:
        attention.attn_scale = 0.1
    with pytest.raises(Stale, match="a part or a setting has changed"):
        probes.performance(analysis)
    with pytest.raises(InputError, match="would load as another function"):
        md.save(model, tmp_path / "changed.safetensors")


def test_a_setting_of_an_attached_module_counts():
    class Scaled(nn.Module):
        gain = 1.0

        def __init__(self):
            super().__init__()
            self.embed, self.hidden, self.out = nn.Embedding(5, 4), nn.Linear(8, 12), nn.Linear(12, 5)

        def forward(self, tokens):
            return self.out(self.hidden(self.gain * self.embed(tokens).flatten(1)).relu())

    module = Scaled()
    analysis = probes.Analysis(hooks.attach(module, "C5"))
    module.gain = 3.0
    with pytest.raises(Stale):
        probes.performance(analysis)


def test_a_random_model_is_refused(mlp):
    model = copy.deepcopy(mlp)
    model.hook_embed = nn.Sequential(model.hook_embed, nn.Dropout())
    with pytest.raises(Stale, match="the model is random"):
        probes.performance(model)


def test_a_hook_that_changes_what_it_does_counts(mlp):
    strength = [1.0]
    with mlp.hooks([(hooks.names.post(0), lambda post, hook: strength[0] * post)]):
        analysis = probes.Analysis(mlp)
        assert probes.performance(analysis).accuracy == probes.performance(analysis).accuracy == 1
        strength[0] = -1.0
        with pytest.raises(Stale, match="no longer do what they did"):
            probes.performance(analysis)


def test_what_leaves_the_function_alone_is_no_change(mlp):
    model = copy.deepcopy(mlp)
    analysis, before = probes.Analysis(model), model.state()
    model.train().requires_grad_(False).double()
    model.label = "mine"
    assert model.state() == before and not model.run.edited
    assert probes.performance(analysis).accuracy == 1


def test_a_hook_point_that_no_longer_runs_is_named(mlp):
    model = copy.deepcopy(mlp)
    model.blocks[0].mlp.hook_pre = Sparse()
    with pytest.raises(InputError, match=r"no longer runs blocks.0.mlp.hook_pre.*model.setup\(\)"):
        probes.clusters(model)
