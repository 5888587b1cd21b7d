"""Which of a module's positions answer which tokens, how long a word it can read, and how well."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.interface import Interface, Unfit, with_another_token
from mechdihedral.importing.attaching.sites import Margins, nearly_equal
from mechdihedral.importing.attaching.tracing import Trace
from mechdihedral.notes import Note
from mechdihedral.tasks import Running
from mechdihedral.tasks.running_products import LONGEST_WORD

UNMOVED = 1e-4  # relative; what rounding can do to logits that do not depend on the changed token
SCORED_TOKENS = 4096
STATED_LIMITS = (("config", "max_position_embeddings"), ("cfg", "n_ctx"))  # Hugging Face's and TransformerLens's


def _first_moved(interface: Interface, tokens: Tensor, logits: Tensor, position: int) -> int | None:
    """The first of the module's positions whose logits depend on one token."""
    changed = interface(with_another_token(tokens, position))
    return next((at for at in range(logits.shape[1]) if not nearly_equal(changed[:, at], logits[:, at], UNMOVED)), None)


def require_one_model(trace: Trace) -> list[Note]:
    """Tell a table's logits at several positions from those of an ensemble's members, which have the same shape.

    The last set is the answer if the first is blind to the last factor, as in a causal model. If every set sees it,
    they are positions only where one matrix makes them all, and a note then says which is read.

    Raises:
        InputError: If no one readout is seen to make them all.
    """
    logits = trace.interface(trace.tokens)
    count = logits.shape[1]
    if count == 1 or _first_moved(trace.interface, trace.tokens, logits, -1) != 0:
        return []
    several = f"The module gives {count} sets of logits for each input"
    matmuls = trace.matmuls
    if not matmuls or matmuls[-1].stacks_weights or trace.positions(matmuls[-1]) != count:
        raise InputError(
            f"{several}, and no one readout makes them all, as in an ensemble. Attach one member or, where they are "
            "one module, make it return one member's logits, as with "
            "module.register_forward_hook(lambda module, inputs, logits: logits[:, 0])."
        )
    return [Note(f"{several}. They are taken for positions, and the last is read.", "provenance")]


def find_margins(interface: Interface, words: Int[Tensor, "row position"]) -> Margins:
    """How many of a module's positions come before a word's own, as a start token's does, and how many after.

    Raises:
        Unfit: If it does not answer once for each token, or an answer depends on a later token.
    """
    length = words.shape[1]
    interface = replace(interface, margins=Margins(), columns=None)
    logits = interface(words)
    extra = logits.shape[1] - length
    if extra < 0 or not interface.reads(words[:, :-1]) or interface(words[:, :-1]).shape[1] != length - 1 + extra:
        raise Unfit(
            "For running products the module must take words of any length up to its longest, and return logits for "
            "each token, [row, position, class]. encode= may add a fixed number of tokens, such as a start token."
        )
    first_moved = [_first_moved(interface, words, logits, position) for position in range(length)]
    if extra and set(first_moved) == {None}:
        raise Unfit("The module's logits ignore the tokens, so they cannot be lined up with them; train it first.")
    before = first_moved[0] or 0
    for position, moved in enumerate(first_moved):
        if moved is not None and moved < before + position:
            raise Unfit(
                f"The module's answer at position {max(moved - before, 0)} depends on the later token {position}, so "
                "it does not read a word in order. Give its attention a causal mask."
            )
    if before > extra:
        raise Unfit("The module's first answer ignores the first token; position t must answer x₁⋯xₜ.")
    return Margins(before, extra - before)


def measured(interface: Interface, task: Running) -> Interface:
    """An interface for words, whose task's are no longer than the module can read."""
    longest = _longest_word(interface, task.sample(1, length=1)[0])
    return replace(interface, task=replace(task, length=min(task.length, longest)), longest=longest)


def _longest_word(interface: Interface, token: Int[Tensor, "1 1"]) -> int:
    def fails(length: int) -> bool:
        return not interface.reads(token.repeat(1, length))

    for holder, name in STATED_LIMITS:  # which spares a language model a very long pass
        stated = getattr(getattr(interface.module, holder, None), name, None)
        if isinstance(stated, int):
            return min(stated - sum(interface.margins), LONGEST_WORD)
    return bisect_left(range(1, LONGEST_WORD), True, key=fails) if fails(LONGEST_WORD) else LONGEST_WORD


def labels_and_answers(interface: Interface, length: int) -> tuple[Int[Tensor, "row position"], ...]:
    """The right answers to some random words of at most some length, and the module's."""
    assert isinstance(interface.task, Running)
    length = min(length, interface.longest)
    words, labels = interface.task.sample(max(SCORED_TOKENS // length, 1), length=length)
    return labels, interface(words).argmax(-1).cpu()


def accuracies(interface: Interface, length: int) -> Float[np.ndarray, " position"]:
    """The share of right answers at each position of those words."""
    return torch.eq(*labels_and_answers(interface, length)).numpy().mean(axis=0)
