"""Recurrent models: torch's own equations, and edits that reach the later positions at a linear cost."""

import pytest
import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from mechdihedral import InputError, hooks, models, tasks
from mechdihedral.models import Architecture

TASK = tasks.running("S3", length=12)
TOKENS, _ = TASK.sample(7)
KINDS = ["rnn", "gru", "lstm", "linear_rnn"]
POST = hooks.names.post(0)
WIDTH = 10


def built(kind, **settings):
    model = models.build(TASK, Architecture(kind, width=WIDTH, d_model=8, **settings), seed=1)
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.stored().items():
        if ".b_" in name:
            weight.data.normal_(generator=generator)
    return model


def torchs_cell(model):
    """The first layer, as one of torch's cells."""
    layer, kind = model.blocks[0].mlp, model.architecture.kind
    cell = {
        "rnn": nn.RNNCell(8, WIDTH, nonlinearity="relu"),
        "gru": nn.GRUCell(8, WIDTH),
        "lstm": nn.LSTMCell(8, WIDTH),
    }
    for name, own, gates in [("weight_ih", "W_in", "W_gates"), ("weight_hh", "W_rec", "W_gates_rec")] + [
        ("bias_ih", "b_in", "b_gates")
    ]:
        parts = list(getattr(layer, gates).split(WIDTH, dim=-1)) if layer.gates else []
        parts.insert(2, getattr(layer, own))
        getattr(cell[kind], name).data = torch.cat(parts, dim=-1).t()
    cell[kind].bias_hh.data.zero_()
    return cell[kind]


def by_hand(model, edit=lambda position, state: state):
    cell, state, states = torchs_cell(model), None, []
    for position, embedded in enumerate(model.W_E[TOKENS].unbind(1)):
        state = cell(embedded, state)
        state = (edit(position, state[0]), state[1]) if isinstance(state, tuple) else edit(position, state)
        states.append(state[0] if isinstance(state, tuple) else state)
    return torch.stack(states, 1) @ model.W_U + model.b_U


def in_place(post, hook):
    post[:, 3] += 1
    post[:, 8] *= -1


EDITS = {
    "none": (lambda post, hook: None, lambda position, state: state),
    "in place": (in_place, lambda position, state: {3: state + 1, 8: -state}.get(position, state)),
    "everywhere": (lambda post, hook: 0.5 * post + 0.1, lambda position, state: 0.5 * state + 0.1),
    "where large": (lambda post, hook: post.clamp(max=0.4), lambda position, state: state.clamp(max=0.4)),
}


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("edit", EDITS)
def test_a_hooks_edit_is_that_of_a_loop_over_torchs_cell(kind, edit):
    model = built(kind)
    hook_function, each_step = EDITS[edit]
    expected = by_hand(model, each_step)
    with model.hooks([(POST, hook_function)]):
        logits, cache = model.run_with_cache(TOKENS)
        with torch.inference_mode():
            torch.testing.assert_close(model(TOKENS), expected)
    torch.testing.assert_close(logits, expected)
    torch.testing.assert_close(cache["post", 0] @ model.W_U + model.b_U, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_of_the_state_changes_the_later_positions_alone(kind):
    model = built(kind, layers=2)
    bare = model(TOKENS)

    def flip(state, hook):
        state[:, 4] = state[:, 4].flip(0)

    for hook in model.carried[: len(model.carried) // 2]:
        moved = (model.run_with_hooks(TOKENS, fwd_hooks=[(hook, flip)]) - bare).abs().amax(dim=(0, 2))
        assert not moved[:4].any() and moved[5] > 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_the_steps_grow_with_the_length_and_no_faster(kind, monkeypatch):
    model = built(kind)
    layer = type(model.blocks[0].mlp)
    step, steps, calls = layer.step, [], []
    monkeypatch.setattr(layer, "step", lambda *arguments: steps.append(step(*arguments)))
    tokens, _ = TASK.sample(2, length=200)
    with hooks.ablate(model, range(5), position=2), model.hooks([(POST, lambda post, hook: calls.append(hook))]):
        steps.clear()
        model(tokens)
    assert len(steps) <= 400 and len(calls) <= 2


def test_an_edit_at_every_position_holds_only_the_latest_calls_values():
    results, held = [], []

    def halve(post, hook):
        held.append(sum(not result.expired() for result in results))
        halved = post / 2
        results.append(StorageWeakRef(halved.untyped_storage()))
        return halved

    with torch.no_grad():
        built("rnn").run_with_hooks(TOKENS, fwd_hooks=[(POST, halve)])
    assert len(held) == TASK.length + 1 and max(held) <= 1


def test_setting_a_nan_is_an_edit_and_keeping_one_is_not():
    calls = []

    def poison(post, hook):
        calls.append(hook)
        return post.index_fill(1, torch.tensor(3), torch.nan)

    logits = built("rnn").run_with_hooks(TOKENS, fwd_hooks=[(POST, poison)])
    assert logits[:, :3].isfinite().all() and logits[:, 3:].isnan().all() and len(calls) == 2


def test_a_hooks_own_parameter_has_its_whole_gradient_even_at_zero():
    model = built("gru")
    shift = torch.zeros(WIDTH, requires_grad=True)
    hooked = model.run_with_hooks(TOKENS, fwd_hooks=[(POST, lambda post, hook: post + shift)])
    looped = by_hand(model, lambda position, state: state + shift)
    found, expected = (torch.autograd.grad(logits[:, -1].sum(), shift)[0] for logits in (hooked, looped))
    torch.testing.assert_close(found, expected)


def test_a_linear_rnns_state_is_a_product_of_householder_matrices():
    model = built("linear_rnn", heads=2, reflections=3)
    layer = model.blocks[0].mlp
    _, cache = model.run_with_cache(TOKENS[:1])
    state = layer.start.view(2, 4, 1)
    for position, embedded in enumerate(model.W_E[TOKENS[0]]):
        keys = nn.functional.normalize((embedded @ layer.W_keys).view(3, 2, 4), dim=-1)
        betas = 2 * torch.sigmoid(embedded @ layer.W_betas + layer.b_betas).view(3, 2, 1, 1)
        for matrix in torch.eye(4) - betas * keys[..., None] * keys[..., None, :]:
            state = matrix @ state
        torch.testing.assert_close(cache["blocks.0.mlp.hook_state"][0, position], state.flatten())


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("mlp", {}, "rnn, gru, lstm, linear_rnn or transformer"),
        ("gru", {"activation": "gelu"}, "always uses tanh"),
        ("transformer", {"bidirectional": True}, "later tokens"),
        ("transformer", {"equals_token": True}, "equals_token"),
    ],
)
def test_what_cannot_answer_at_every_position_is_refused(kind, settings, message):
    with pytest.raises(InputError, match=message):
        built(kind, **settings)


@pytest.mark.bridge
def test_a_transformer_is_causal_and_takes_words_up_to_its_length():
    model = built("transformer", layers=2)
    logits = model(TOKENS)
    torch.testing.assert_close(model(TOKENS[:, :5]), logits[:, :5])
    with hooks.ablate(model, range(WIDTH), position=2):
        moved = (model(TOKENS) - logits).abs().amax(dim=(0, 2))
    assert not moved[:2].any() and moved[2:].min() > 0
    with pytest.raises(InputError, match="12 positions"):
        model(TASK.sample(1, length=13)[0])
