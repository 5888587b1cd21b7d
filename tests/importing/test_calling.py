"""How a module is fed and read: its inputs, "=", its classes, its group and its order of the elements."""

import numpy as np
import own_models as own
import pandas as pd
import pytest
import torch
import transformers
from own_models import shaken
from theirs import relabelled
from torch import nn

import mechdihedral as md
from mechdihedral import InputError, hooks, probes, tasks

TASK = tasks.dihedral(3)


def assert_same_model(attached, trained):
    assert attached.task.name == trained.task.name
    assert torch.allclose(attached(trained.task.tokens), trained(trained.task.tokens), atol=1e-3)
    assert not md.notes.cautions(attached.notes)


@pytest.mark.bridge
def test_an_attached_module_gives_the_same_results(mlp):
    attached = hooks.attach(own.copy_of(mlp), mlp.task, layers=["dense"], readout="head", train_mask=mlp.run.train_mask)
    _, cache = attached.run_with_cache(mlp.task.tokens)
    pd.testing.assert_frame_equal(probes.cayley(cache).to_frame(), probes.cayley(mlp).to_frame(), atol=1e-4)
    ours, theirs = (probes.ablation(each).to_frame() for each in (mlp, attached))
    assert np.allclose(ours[["train_loss", "test_loss"]], theirs[["train_loss", "test_loss"]], atol=1e-4)


def test_spare_tokens(mlp):
    attached = hooks.attach(own.copy_of(mlp, spare=3), "D18")
    assert_same_model(attached, mlp)
    assert any("39 logits, the first 36" in note for note in attached.notes)
    first = own.copy_of(mlp, spare=3, offset=3)
    for classes in (slice(3, None), range(3, 39), torch.arange(39) >= 3):
        assert_same_model(
            hooks.attach(first, "D18", encode=lambda tokens: {"tokens": tokens + 3}, classes=classes), mlp
        )


def test_the_other_convention_for_reflections(mlp):
    order = np.r_[:18, 18 + (-np.arange(18) % 18)]
    assert_same_model(hooks.attach(own.copy_of(mlp, order), mlp.task), mlp)


@pytest.mark.parametrize("task", ["D18", None])
def test_any_order_of_the_elements(mlp, task):
    order = np.random.default_rng(0).permutation(36)
    their_training_inputs = order[mlp.task.tokens[mlp.run.train_mask]]
    attached = hooks.attach(own.copy_of(mlp, order, spare=1), task, train_mask=their_training_inputs)
    assert attached.task.name == "D18" and any("order of its own" in note for note in attached.notes)
    assert probes.performance(attached).scores == pytest.approx(probes.performance(mlp).scores, rel=1e-3, abs=1e-6)
    sizes = [sorted(len(each.neurons) for each in probes.clusters(model).values()) for model in (attached, mlp)]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("wrong", ["C36", "D9", "D17", "D20"])
def test_a_wrong_group_is_told_the_right_one(mlp, wrong):
    with pytest.raises(InputError, match=f"table of D18, not {wrong}"):
        hooks.attach(own.copy_of(mlp, spare=1), wrong)


def test_the_group_is_found_among_the_classes_that_are_picked(mlp):
    module = own.copy_of(mlp, spare=22, offset=22)
    for classes in (slice(22, 58), torch.arange(58) >= 22):
        assert_same_model(hooks.attach(module, encode=lambda tokens: tokens + 22, classes=classes), mlp)
    with pytest.raises(tasks.WrongGroup, match="table of D18, not C11"):
        hooks.attach(module, "C11", encode=lambda tokens: tokens + 22, classes=slice(22, 58))


class Table(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.logits = nn.Parameter(nn.functional.one_hot(torch.as_tensor(table), len(table)).float())

    def forward(self, tokens):
        return self.logits[tokens[:, 0], tokens[:, 1]]


def test_a_perfect_model_of_something_else_is_not_called_chance():
    a, b = np.indices((13, 13))
    with pytest.raises(tasks.WrongGroup, match="table of U13, not C13"):
        hooks.attach(Table(a * b % 13), "C13")
    assert not md.notes.cautions(hooks.attach(Table(a * b % 13), "U13").notes)
    square_and_add = (a * a + b) % 13
    for task in ("C13", None):
        with pytest.raises(tasks.Unrecognised, match="too regular for guesses.*tasks.from_table"):
            hooks.attach(Table(square_and_add), task)
    assert probes.performance(hooks.attach(Table(square_and_add), tasks.from_table(square_and_add))).accuracy == 1


def test_a_model_that_is_often_wrong_keeps_its_accuracy_in_an_order_of_its_own():
    random = np.random.default_rng(0)
    table = relabelled(tasks.dihedral(9).table, random.permutation(18))
    table.flat[random.choice(324, 84, replace=False)] += random.integers(1, 18, 84)
    assert probes.performance(hooks.attach(Table(table % 18), "D9")).accuracy == pytest.approx(240 / 324)


def gpt2_that_knows(task, spare):
    """A GPT-2 that is right after the token "=", and otherwise copies its last token, as a tied readout tends to."""
    sizes = {"vocab_size": task.order + spare, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    module = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None))
    batches = []

    def know(module, inputs, output):
        (tokens,) = inputs
        batches.append(len(tokens))
        chosen = tokens[:, -1]
        if tokens.shape[1] == 3:
            products = torch.tensor(task.table)[tokens[:, 0] % task.order, tokens[:, 1] % task.order]
            chosen = torch.where(chosen == task.order, products, chosen)
        output.logits[:, -1] += 10 * nn.functional.one_hot(chosen, task.order + spare)

    module.register_forward_hook(know)
    return module, batches


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("group", ["D18", "C113"])
def test_a_gpt2_is_attached_in_a_few_passes_over_its_table(group, named):
    task = tasks.resolve(group)
    module, batches = gpt2_that_knows(task, spare=5)
    attached = hooks.attach(module, group if named else None)
    assert attached.task.name == group and attached.interface.equals_token and attached.n_layers == 1
    assert sum(batches) < 5 * task.size


@pytest.mark.parametrize("progress", [True, False])
def test_a_bar_shows_the_pass_over_the_table(progress, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    hooks.attach(Table(tasks.dihedral(18).table.copy()), progress=progress)
    assert ("Reading the module's answers" in capsys.readouterr().err) == progress


class Ensemble(nn.Module):
    def __init__(self, members, form):
        super().__init__()
        self.form, self.members = form, nn.ModuleList(own.MLP() for _ in range(members))
        self.embed, self.dense = nn.Embedding(6, 4), nn.Parameter(torch.zeros(members, 8, 12))
        self.heads = nn.Parameter(torch.zeros(members, 12, 6))

    def forward(self, tokens):
        if self.form == "list":
            return torch.stack([member(tokens) for member in self.members], dim=1)
        hidden = torch.einsum("rd,mdn->rmn", self.embed(tokens).flatten(1), self.dense).relu()
        if self.form == "one trunk":
            return (hidden[:, 0] @ self.heads.transpose(0, 1).flatten(1)).unflatten(1, (-1, 6))
        return torch.einsum("rmn,mnc->rmc", hidden, self.heads)


@pytest.mark.parametrize("members", [2, 5])  # two is also the number of positions
@pytest.mark.parametrize("form", ["list", "batched", "one trunk"])
def test_an_ensemble_is_not_read_as_positions(members, form):
    module = shaken(Ensemble(members, form)).eval()
    first = module(TASK.tokens)[:, :1]
    with pytest.raises(InputError, match=f"{members} sets of logits.*ensemble"):
        hooks.attach(module, TASK)
    module.register_forward_hook(lambda module, inputs, logits: logits[:, 0])  # as the error advises
    attached = hooks.attach(module.members[0] if form == "list" else module, TASK)
    assert torch.equal(attached(TASK.tokens), first) and attached.n_layers == 1


def test_an_ensemble_under_vmap_is_refused():
    module = shaken(Ensemble(3, "batched"))

    def forward(tokens):
        embedded = module.embed(tokens).flatten(1)
        return torch.vmap(lambda dense, head: (embedded @ dense).relu() @ head, out_dims=1)(module.dense, module.heads)

    module.forward = forward
    with pytest.raises(InputError, match="3 sets of logits.*ensemble"):
        hooks.attach(module, TASK)


def test_a_note_says_which_position_is_read_where_all_see_every_factor():
    assert "the last is read" in hooks.attach(shaken(own.PositionsFirst()), TASK).notes[0]
    assert "the last is read" not in str(hooks.attach(shaken(own.Decoder()), TASK, equals_token=True).notes)


class Lookup(nn.Module):
    """It has room for "=", and is right on inputs of the given lengths."""

    def __init__(self, *lengths):
        super().__init__()
        self.lengths, self.noise = lengths, shaken(own.Decoder())

    def forward(self, tokens):
        right = nn.functional.one_hot(torch.tensor(TASK.table)[tokens[:, 0], tokens[:, 1]], 6)
        return self.noise(tokens)[:, -1] + 100 * right * (tokens.shape[1] in self.lengths)


def test_equals_is_found_by_accuracy_or_asked_for():
    assert hooks.attach(Lookup(3), TASK).interface.equals_token
    assert not hooks.attach(Lookup(2), TASK).interface.equals_token
    silent = own.Decoder()
    silent.unembed.weight.data.zero_()
    for undecided in (Lookup(), Lookup(2, 3), silent):
        with pytest.raises(InputError, match="equals_token="):
            hooks.attach(undecided, TASK)
    assert hooks.attach(Lookup(3), TASK, encode=lambda tokens: (tokens,)).interface.equals_token
    own_equals = hooks.attach(Lookup(), TASK, encode=TASK.with_equals)
    assert 'No "=" token is added before encode=.' in own_equals.notes


class SurerWithTheLastToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.sureness = nn.Parameter(torch.tensor([0.0] * 6 + [2, 9]))

    def forward(self, tokens):
        right = nn.functional.one_hot(torch.tensor(TASK.table)[tokens[:, 0], tokens[:, 1]], 6)
        return right * self.sureness[tokens[:, -1:]]


def test_another_spare_token_may_be_the_real_equals():
    with pytest.raises(InputError, match='token 7 as "=".*value=7'):
        hooks.attach(SurerWithTheLastToken(), TASK)
    attached = hooks.attach(
        SurerWithTheLastToken(), TASK, encode=lambda tokens: nn.functional.pad(tokens, (0, 1), value=7)
    )
    assert attached(TASK.tokens).max() == 9


def test_equals_is_asked_for_where_nothing_else_fits_and_not_where_it_is_ignored():
    three_tokens = nn.Sequential(nn.Embedding(8, 4), nn.Flatten(), nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 6))
    with pytest.raises(InputError, match="equals_token="):
        hooks.attach(shaken(three_tokens), TASK)
    two_tokens = shaken(own.MLP(spare=1))
    two_tokens.register_forward_pre_hook(lambda module, inputs: inputs[0][:, :2])
    assert not hooks.attach(two_tokens, TASK).interface.equals_token


def test_training_an_attached_module_lifts_the_warning(mlp):
    module = shaken(own.copy_of(mlp))
    attached = hooks.attach(module, mlp.task)
    assert "has not reached 100%" in str(probes.cayley(attached)) and "That is chance" in attached.notes[-1]
    module.load_state_dict(own.copy_of(mlp).state_dict())
    assert_same_model(attached, mlp)


class Noisy(own.MLP):
    def forward(self, tokens):
        return nn.functional.dropout(super().forward(tokens))


class Answers(own.MLP):
    def forward(self, tokens):
        return super().forward(tokens).argmax(-1)


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (lambda: own.Encoder(batch_first=False, transposes=False), {}, "batch_first=False"),
        (Noisy, {}, "other logits each time"),
        (Answers, {}, r"must return logits \[29, ..., 6\]"),
        (lambda: own.MLP(order=4), {}, r"fails on tokens \[row, 2\] from 0 to 5 \(IndexError.*encode="),
        (lambda: nn.Sequential(nn.Embedding(6, 4)), {}, "must return 6 logits"),
        (lambda: own.OneHot(5), {}, "pass encode="),
        (own.MLP, {"encode": lambda tokens: tokens + 1}, "encode= or the module fails"),
        (own.MLP, {"encode": "one-hot"}, "encode= takes a function"),
        (own.MLP, {"equals_token": 6}, "True or False"),
        (own.MLP, {"equals_token": True}, r"fails on tokens \[row, 3\]"),
        (own.MLP, {"classes": [0, 1, 2]}, "picks 6 different columns"),
        (own.MLP, {"classes": range(1, 7)}, "of the module's 6"),
        (own.MLP, {"train_mask": [True, False]}, "36 booleans"),
        (own.MLP, {"task": None}, "give its task"),
        (nn.ReLU, {}, "no parameters"),
    ],
)
def test_one_error_says_what_to_pass(module, options, message):
    with pytest.raises(InputError, match=message) as error:
        hooks.attach(shaken(module()), **{"task": TASK} | options)
    assert "\n" not in str(error.value)


def test_a_state_dict_and_a_diverged_module_are_refused():
    module = own.MLP()
    with pytest.raises(InputError, match="not OrderedDict"):
        hooks.attach(module.state_dict(), TASK)
    module.head.bias.data[0] = torch.nan
    with pytest.raises(InputError, match="diverged"):
        hooks.attach(module, TASK)


def test_the_table_of_a_module_that_copies_a_token_is_read_once_and_without_gradients():
    module, batches = gpt2_that_knows(tasks.cyclic(80), spare=5)
    gradients = []
    module.register_forward_hook(lambda module, inputs, output: gradients.append(output.logits.requires_grad))
    hooks.attach(module, "C80", equals_token=False)
    assert sum(batches) < 1.5 * 80**2 and not any(gradients)
