"""What the tests of training share."""

import pytest
import torch

from mechdihedral import models, training
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.streams import stream_of

CPU = torch.device("cpu")
SMALL = {"width": 16, "d_model": 8}
# A small group needs most of its table to grok, and then takes hundreds of steps in place of thousands.
QUICK = {"recipe": "grokking", "train_fraction": 0.9, "learning_rate": 0.01, "width": 64, "d_model": 32}
both_backends = pytest.mark.parametrize("backend", ["tuned", "autograd"])


def blueprint(task, *arguments, device=CPU, **options):
    return Blueprint(task, *training.plan(task, *arguments, **options), device)


def batches(task, seed, **options):
    """The stream of a run that has just begun."""
    return stream_of(task, training.plan(task, **options)[1], seed)


def logits(model):
    return model(model.task.tokens)[:, -1].detach()


def same(first, second, tolerance=0.0):
    first, second = models.weights_of(first), models.weights_of(second)
    return all(torch.allclose(first[name], second[name], rtol=0, atol=tolerance) for name in first)


def disturbed(task, architecture, seed):
    """Initial weights with biases that are not zero."""
    generator = torch.Generator().manual_seed(seed)
    weights = models.initial_weights(task, architecture, seed)
    return {name: tensor + 0.1 * torch.randn(tensor.shape, generator=generator) for name, tensor in weights.items()}
