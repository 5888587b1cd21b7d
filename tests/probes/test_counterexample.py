"""`counterexample`: it finds planted failures that random words miss, and claims nothing where there are none."""

import pytest
import torch
from automata import exact

import mechdihedral as md
from mechdihedral import probes
from mechdihedral.core.words import States
from mechdihedral.notes import supports

TASK = md.tasks.running("D6", length=8)


def test_an_exact_model_has_none_and_no_proof_is_claimed():
    found = probes.counterexample(exact(TASK), length=6)
    assert found.tokens is None and found.word == ()
    assert "no proof" in found.headline() and "to length 6" in found.headline()
    assert not supports(found.headline())
    assert found.to_dict()["tokens"] is None and "no proof" in str(found)
    assert md.viz.counterexample(found).render("png")


def test_a_failure_that_random_words_miss_is_found_at_its_own_length():
    model = exact(TASK, trap=("r", 12))
    assert probes.tracking(model, length=64).accuracy.min() == 1
    found = probes.counterexample(model, length=16)
    assert found.word == ("r",) * 12 and "The word repeats r." in found.notes
    is_right = model(found.tokens[None]).argmax(-1) == TASK.products(found.tokens[None])
    assert is_right[0].tolist() == [True] * 11 + [False]


def test_only_the_tasks_own_tokens_are_tried():
    task = md.tasks.running("D6", length=8, generators=["r", "s"])
    assert probes.counterexample(exact(task, trap=("sr", 3)), length=6).tokens is None
    assert probes.counterexample(exact(task, trap=("s", 3)), length=6).word == ("s",) * 3


def test_the_beam_follows_falling_margins_under_a_hook_that_counts_positions():
    model = exact(TASK)
    secret = torch.tensor([3, 1, 4, 1, 5, 2, 6, 5, 3, 5])
    seen = {}

    def spoil(logits, hook):
        tokens = seen["tokens"][:, : len(secret)]
        matched = (tokens == secret[: tokens.shape[1]]).cumprod(dim=1) * torch.arange(1, tokens.shape[1] + 1)
        logits[:, : len(secret)] *= 1 - matched[..., None] / 9.5

    listeners = [("hook_tokens", lambda tokens, hook: seen.update(tokens=tokens)), ("unembed.hook_out", spoil)]
    with model.hooks(listeners):
        found = probes.counterexample(model, beam=8)
    assert (found.tokens.tolist(), found.found_by) == (secret.tolist(), "beam")


def test_a_failure_that_the_word_alone_does_not_repeat_is_not_reported():
    model = exact(TASK)
    with model.hooks([("unembed.hook_out", lambda logits, hook: logits if len(logits) == 1 else -logits)]):
        assert probes.counterexample(model, length=1, beam=2).tokens is None


@pytest.mark.parametrize("kind", ["gru", "lstm", "linear_rnn"])
def test_going_on_from_a_state_is_the_models_own_pass(kind):
    model = md.models.build(TASK, md.models.Architecture(kind, width=12, d_model=8, layers=2))
    tokens, _ = TASK.sample(5)
    carried = States(model, model.carried)
    _, states = carried.read(tokens)
    logits, after = carried.advance(states[:, -2], tokens[:, -1])
    torch.testing.assert_close(after, states[:, -1])
    torch.testing.assert_close(logits, model(tokens)[:, -1])
