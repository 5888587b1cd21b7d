"""Partial products: planted models of each kind are told apart, and noise is given no verdict."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from transformer_lens.hook_points import HookPoint

from mechdihedral import InputError, models, probes, tasks, viz
from mechdihedral.core.hooked_model import HookedTaskModel
from mechdihedral.core.recurrence import unroll
from mechdihedral.models import Architecture

TASK = tasks.running("S3", length=8)
TABLE = torch.tensor(TASK.table).long()
SIGN = torch.tensor(TASK.group.irreps["sign"].character).float()
CLUTTER = 0.99 * (torch.rand(6, 6, 6, generator=torch.Generator().manual_seed(0)) < 0.8)


def one_hot(elements):
    return nn.functional.one_hot(elements, TASK.order).float()


class Planted(HookedTaskModel):
    """Runs `function(tokens, hook points)`, where each point shows one layer's stream."""

    n_layers = 0

    def __init__(self, function, layers, task=TASK):
        super().__init__()
        self.task, self.function = task, function
        self.unused = nn.Parameter(torch.zeros(1))
        self.blocks = nn.ModuleList(nn.ModuleDict({"hook_resid_post": HookPoint()}) for _ in range(layers))
        self.setup()

    def forward(self, tokens):
        return self.function(tokens, [block.hook_resid_post for block in self.blocks])


def recurrence(tokens, points):
    def step(token, previous, see):
        see("state", one_hot(TABLE[previous["state"].argmax(-1), token] if previous else token))

    return unroll(step, tokens.unbind(1), {"state": points[0]})["state"]


def scan(tokens, points):
    for layer, point in enumerate(points):
        earlier = nn.functional.pad(tokens, (2**layer, 0))[:, : tokens.shape[1]]
        tokens = point(one_hot(TABLE[earlier, tokens])).argmax(-1)
    return one_hot(tokens)


def shortcut(tokens, points):
    stream = points[0](torch.cat([SIGN[tokens].cumprod(1)[..., None], one_hot(tokens)], dim=-1))
    return stream[..., :1] * SIGN


def unused_scan(tokens, points):
    scan(tokens, points)
    return one_hot(TASK.products(tokens))


def all_at_once(tokens, points):
    return points[0](one_hot(TASK.products(tokens)))


@pytest.mark.parametrize(("function", "layers"), [(recurrence, 1), (scan, 3), (shortcut, 1)])
def test_a_planted_model_is_named_and_confirmed(function, layers):
    found = probes.intervals(Planted(function, layers))
    assert (found.kind, found.confirmed, found.position) == (function.__name__, True, 7)
    assert (found.patch.follows, found.patch.unpatched) == (1, 0) and found.null < 0.02
    assert found.headline().holds and function.__name__ in found.headline()


def test_the_map_has_each_layers_own_product():
    found = probes.intervals(Planted(scan, 3))
    assert [found.held(layer, 7) for layer in range(3)] == [{"sign": [n], "standard": [n]} for n in (2, 4, 8)]
    assert found.held(2, 4) == {"sign": [5], "standard": [5]}
    frame = found.to_frame().query("layer == 1 and position == 6 and r2 > 0.99")
    assert set(frame.start) == {3}
    assert json.loads(found.to_json())["patch"]["tokens"] == 4
    assert probes.intervals(Planted(shortcut, 1)).held(0, 7) == {"sign": [1, 8], "standard": [1]}
    assert len(viz.intervals(found).figure.axes) == 3 * 2


def test_what_is_held_but_not_used_is_not_confirmed():
    found = probes.intervals(Planted(unused_scan, 3))
    assert (found.kind, found.confirmed, found.patch.follows) == ("scan", False, 0)
    assert not found.headline().holds


def test_a_recurrence_whose_irreps_are_read_poorly_is_no_shortcut():
    def faint(tokens, points):
        """The state's largest entry is the product, but most of the others are nearly as large."""

        def step(token, previous, see):
            product = TABLE[previous["state"][:, 1:].argmax(-1), token] if previous else token
            see("state", torch.cat([SIGN[product, None], CLUTTER[product, token].maximum(one_hot(product))], dim=-1))

        return unroll(step, tokens.unbind(1), {"state": points[0]})["state"][..., 1:]

    found = probes.intervals(Planted(faint, 1))
    assert found.of("standard")[0, 7, 7] < 0.5 < found.of("sign")[0, 7, 7]
    assert (found.kind, found.confirmed) == ("recurrence", True)


def test_a_prefix_that_comes_from_nowhere_gets_no_verdict():
    found = probes.intervals(Planted(all_at_once, 1))
    assert found.kind is None and "unclear" in found.headline()


@pytest.mark.parametrize("kind", ["rnn", "lstm", "linear_rnn", "transformer"])
def test_an_untrained_model_holds_no_prefix(kind):
    found = probes.intervals(models.build(TASK, Architecture(kind, width=32, d_model=16, layers=2)))
    assert found.kind is None and not found.headline().holds and found.r2.shape == (2, 8, 8, 2)


def test_an_irrep_that_the_generators_fix_is_no_evidence():
    reflections = tasks.running("S3", length=8, generators=np.flatnonzero(SIGN < 0))
    found = probes.intervals(Planted(shortcut, 1, reflections))
    assert np.isnan(found.of("sign")).all() and found.kind is None


def test_mistakes_are_named(untrained):
    with pytest.raises(InputError, match="running products"):
        probes.intervals(untrained)
    with pytest.raises(InputError, match="length"):
        probes.intervals(Planted(scan, 3), length=3)
