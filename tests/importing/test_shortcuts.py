"""A module that is only the paper's MLP is read from its weights. Any other is run."""

import copy
import pickle

import own_models as own
import pytest
import torch
from torch import nn

from mechdihedral import hooks, probes, tasks
from mechdihedral.core.reading import Reader
from mechdihedral.hooks import names


def stack(*activations, factors=2):
    layers = [nn.Embedding(6, 8), nn.Flatten(), nn.Linear(8 * factors, 12)]
    for activation in activations:
        layers += [activation, nn.Linear(12, 12)]
    return nn.Sequential(*layers[:-1], nn.Linear(12, 6))


class OneException(own.MLP):
    def forward(self, tokens):
        return super().forward(tokens) + 5.0 * (tokens == torch.tensor([3, 4])).all(dim=1, keepdim=True)


class SkipsOnOneToken(own.MLP):
    def forward(self, tokens):
        return super().forward(tokens) + torch.diag(torch.tensor([0, 0, 0, 0, 5.0, 0]))[tokens[:, 1]]


class ExceptionOutOfSight(own.MLP):
    def __init__(self, through):
        super().__init__(order=20)
        self.through = through

    def forward(self, tokens):
        if self.through == "Python":
            return super().forward(torch.tensor([[0, 0] if row == [3, 4] else row for row in tokens.tolist()]))
        logits = super().forward(tokens)
        logits[:, 0].add_(9.0 * ((tokens[:, 0] == 3) & (tokens[:, 1] == 4)))
        return logits


class KnowsOneAnswer(own.MLP):
    def __init__(self):
        super().__init__(order=20)

    def forward(self, tokens):
        is_known = (tokens == torch.tensor([3, 4])).all(dim=1, keepdim=True)
        return torch.where(is_known, 30.0 * torch.eye(20)[7], super().forward(tokens))


PLAIN = {
    "in place": lambda: (own.MLP(spare=2), "C6"),
    "two arguments": lambda: (own.TwoArguments(), "C6"),
    "one-hot": lambda: (own.OneHot(12), "C6"),
    "bare": lambda: (own.Bare(), "C6"),
    "deep": lambda: (stack(nn.GELU("tanh"), nn.GELU(), nn.Tanh()), "C6"),
    "three factors": lambda: (stack(nn.SiLU(), factors=3), tasks.cyclic(6, length=3)),
}
OTHERS = {
    "norm": lambda: (own.MLP(norm=True), "C6"),
    "clipped beyond its values": lambda: (stack(nn.Hardtanh(0, 500)), "C6"),
    "one exception": lambda: (OneException(), "C6"),
    "an exception in Python": lambda: (ExceptionOutOfSight("Python"), "C20"),
    "an exception through a view": lambda: (ExceptionOutOfSight("a view"), "C20"),
    "an answer that no neuron moves": lambda: (KnowsOneAnswer(), "C20"),
    "skip": lambda: (SkipsOnOneToken(), "C6"),
}


def attached(module, task):
    return hooks.attach(own.shaken(module), task, equals_token=False)


def assert_read_as_run(model):
    shown = [*(name(layer) for layer in range(model.n_layers) for name in (names.pre, names.post)), names.LOGITS]
    expected = Reader(model.run_with_cache(model.task.tokens)[1]).read(shown, slice(None))
    torch.testing.assert_close(Reader(model).read(shown, slice(None)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", PLAIN | OTHERS)
def test_only_a_plain_mlp_takes_the_shortcut_and_it_changes_no_value(name):
    model = attached(*(PLAIN | OTHERS)[name]())
    assert (Reader(model).table(names.pre(0)) is not None) == (name in PLAIN)
    assert_read_as_run(model)
    _, removed, *_ = probes.ablation(model, remove=[1, 2, 5], mode="resample").rows
    with hooks.ablate(model, [1, 2, 5], mode="resample"):
        assert removed.scores == pytest.approx(probes.performance(model).scores, abs=1e-4)


def test_what_was_found_follows_the_module_and_its_copies():
    model = attached(stack(nn.LeakyReLU(0)), "C6")
    before = Reader(model).readout(0).weights
    for each in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        each.module[-1].weight.data *= 2
        torch.testing.assert_close(Reader(each).readout(0).weights, 2 * before)
        assert_read_as_run(each)
    model.module[3].negative_slope = 0.1
    assert_read_as_run(model)
