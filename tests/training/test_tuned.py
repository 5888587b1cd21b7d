"""The hand-written passes, their batches, and retiring units."""

import numpy as np
import pytest
import torch
from architectures import every_architecture
from backends import CPU, batches, blueprint, disturbed

from mechdihedral import models, tasks
from mechdihedral.training.tuned import program
from mechdihedral.training.tuned.one_hot import OneHotBatches
from mechdihedral.training.tuned.packing import unpack
from mechdihedral.training.tuned.parameters import Parameters
from mechdihedral.training.tuned.passes import Pass
from mechdihedral.training.tuned.sorted_bags import Indices, sorted_batches

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("device", "library"),
    [
        ("cpu", "numpy"),
        ("cpu", "mixed"),
        ("cpu", "torch"),
        ("cpu", "one-hot"),
        pytest.param("cuda", "one-hot", marks=needs_gpu),
    ],
)
@every_architecture
@pytest.mark.parametrize(("length", "examples"), [(2, 3), (3, 9)])  # few enough to leave tokens out, and most in
def test_the_tuned_pass_has_the_hooked_models_logits_and_gradients(
    architecture, length, examples, device, library, monkeypatch
):
    monkeypatch.setattr(program, "on_intel", lambda: library == "mixed")
    task, device = tasks.dihedral(4, length=length), torch.device(device)
    weights = [disturbed(task, architecture, seed) for seed in (0, 1)]
    parameters = Parameters(weights, architecture, length, device)
    rows = np.random.default_rng(0).integers(task.size, size=(40, 2, examples))
    if library == "one-hot":
        *earlier, last = OneHotBatches(task, architecture.kind, task.order, device)(rows)
    else:
        *earlier, last = sorted_batches(task, architecture.kind, task.order, rows)
    alike = [batch for batch in earlier if batch.sizes == last.sizes]
    tuned = Pass(parameters, alike[0], backward=True, numpy_matmul=library in ("numpy", "mixed"))
    for batch in (*alike, last):  # a replay must keep nothing from the batches before it
        tuned(batch)
    for member in (0, 1):
        model = models.build(task, architecture, weights[member])
        logits = model(task.tokens[rows[-1, member]])[:, -1]
        torch.nn.functional.cross_entropy(logits, task.labels[rows[-1, member]]).backward()
        assert torch.allclose(tuned.logits[member].cpu(), logits, atol=1e-4, rtol=1e-4)
        for parameter in model.parameters():
            parameter.data = parameter.grad
        found = unpack({name: slot.grad[member] for name, slot in parameters.slots.items()}, architecture, length)
        for name, expected in models.weights_of(model).items():
            assert torch.allclose(found[name], expected, atol=1e-4, rtol=1e-3), name


def test_a_pass_in_bfloat16_has_nearly_the_float32_gradients_even_where_the_loss_is_small():
    task = tasks.dihedral(4)
    architecture = models.Architecture(width=64, d_model=16)
    weights = disturbed(task, architecture, 0)
    weights["unembed.b_U"][0] = 12.0  # bfloat16 rounds these rows' chance of the right answer to 1
    parameters = Parameters([weights], architecture, 2, CPU)
    (batch,) = sorted_batches(task, "mlp", task.order, np.flatnonzero(task.labels == 0)[None, None])
    reduced = Pass(parameters, batch, backward=True, numpy_matmul=False, dtype=torch.bfloat16)
    parameters.slots["blocks.0.mlp.W_in"].value.neg_()  # the pass must read the weights anew
    reduced(batch)
    found = parameters.grad.clone()
    Pass(parameters, batch, backward=True, numpy_matmul=False, precise=True)(batch)
    assert 0 < (found - parameters.grad).norm() < 0.1 * parameters.grad.norm()


def test_only_a_large_plain_mlp_at_the_precision_medium_is_computed_in_bfloat16(monkeypatch):
    monkeypatch.setattr("mechdihedral.training.blueprint.has_bfloat16", lambda: True)

    def type_of(group, *arguments, **options):
        return blueprint(tasks.parse(group), *arguments, **options).gradient_type

    assert type_of("D96") == torch.bfloat16
    others = [type_of("D64"), type_of("D96", "transformer"), type_of("D96", layers=2), type_of("D96", "mlp", "paper")]
    assert {*others, type_of("D96", matmul_precision="highest"), type_of("D96", precise_loss=True)} == {torch.float32}


def test_a_batch_computes_only_the_tokens_that_it_holds_however_the_steps_are_grouped():
    task = tasks.dihedral(18)
    rows = batches(task, 0, batch_size=36).take(0, 50)[:, None]
    together = sorted_batches(task, "mlp", task.order, rows)
    for batch, step in zip(together, rows, strict=True):
        most = max(len(factor.unique()) for factor in task.tokens[step[0]].T)
        assert most <= len(Indices(*batch.indices.split(batch.sizes)).used) / 2 < most + 4
    for batch, again in zip(together[7:14], sorted_batches(task, "mlp", task.order, rows[7:14]), strict=True):
        assert torch.equal(batch.indices, again.indices)


@every_architecture
def test_retiring_drops_collapsed_units_and_keeps_the_function(architecture):
    task = tasks.dihedral(3)
    parameters = Parameters([disturbed(task, architecture, seed) for seed in (0, 1)], architecture, 2, CPU)
    generator = torch.Generator().manual_seed(0)
    for units, strength in zip(parameters.units, parameters.strengths(), strict=True):
        fading = torch.rand(strength.shape, generator=generator).argsort(-1) < 0.6 * units.size
        for name, axis in units.axes:
            value = parameters.slots[name].value
            value.mul_(units.along(torch.where(fading, 1e-5, 1), value.dim(), axis))
    before = [models.build(task, architecture, parameters.weights(member))(task.tokens) for member in (0, 1)]
    parameters.retire(1e-4)
    assert [strength.shape[-1] for strength in parameters.strengths()] == [8] + [16] * architecture.n_layers
    for member in (0, 1):
        after = models.build(task, architecture, parameters.weights(member))(task.tokens)
        assert torch.allclose(after, before[member], atol=1e-3)
