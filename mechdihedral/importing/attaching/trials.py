"""Edits and reads by which what a trace suggests is confirmed on the module itself."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.sites import Site, nearly_equal
from mechdihedral.importing.attaching.tracing import Trace


class Trial:
    """Follows edits through a traced module. Where it can, an edit is a NaN, which gets through zero weights."""

    def __init__(self, trace: Trace) -> None:
        self._interface = trace.interface
        self._tokens = trace.tokens
        self._logits = trace.interface(trace.tokens)

    def positions_read(self, site: Site, positions: Iterable[int]) -> tuple[int, ...]:
        """Those of some positions at which the answer depends on a site."""

        def reaches_the_answer(position: int) -> bool:
            logits = self._interface(self._tokens, [(site, partial(_assigned, (slice(None), position), torch.nan))])
            return not torch.allclose(logits[:, -1], self._logits[:, -1], rtol=1e-3, atol=1e-5)

        return tuple(filter(reaches_the_answer, positions))

    def is_neuronwise(self, pre: Site, post: Site) -> bool:
        """Whether spoiling the odd neurons' preactivations leaves the even neurons' activations alone."""
        spoil = partial(_assigned, (..., slice(1, None, 2)), torch.nan)
        _, seen = self._interface.watch(self._tokens, [post], [(pre, spoil)])
        return not seen[post][..., ::2].isnan().any()

    def leaves_the_answer(self, sites: Sequence[Site]) -> bool:
        """Whether only looking at some sites changes nothing, though a fused layer is then written out."""
        logits, _ = self._interface.watch(self._tokens, sites)
        return self._same(logits[:, -1], self._logits[:, -1])

    def follow_the_word(self, sites: Iterable[Site]) -> bool:
        """Whether some sites show each position of a word, the same in any other word that begins like it."""
        longer = torch.cat([self._tokens, self._tokens.flip(0)], dim=1)[:, : self._interface.longest]
        try:
            _, expected = self._interface.watch(self._tokens, sites)
            for words in (longer, longer[:, :1]):
                shared = min(words.shape[1], self._tokens.shape[1])
                _, seen = self._interface.watch(words, expected)
                for site, values in expected.items():
                    lines_up = seen[site].shape[:2] == words.shape
                    if not lines_up or not self._same(seen[site][:, :shared], values[:, :shared]):
                        return False
        except (InputError, RuntimeError):  # at another length a place may be missed, or be another tensor
            return False
        return True

    def hold_the_state(self, sites: Sequence[Site]) -> bool:
        """Whether some sites are all that one position hands to the next."""
        if not sites or not self.follow_the_word(sites):
            return False
        _, states = self._interface.watch(self._tokens, sites)
        return self._decide_the_rest(states, 0) and self._decide_the_rest(states, self._tokens.shape[1] // 2)

    def _decide_the_rest(self, states: dict[Site, Tensor], position: int) -> bool:
        """Whether a word that is given another's states at one position goes on as if it had begun like that one."""
        other_beginnings = self._tokens.clone()
        other_beginnings[:, : position + 1] = self._tokens[:, : position + 1].roll(1, dims=0)
        there = (slice(None), position)
        swaps = [(site, partial(_assigned, there, state[there])) for site, state in states.items()]
        later = slice(position + 1, None)
        return self._same(self._interface(other_beginnings, swaps)[:, later], self._logits[:, later])

    def _same(self, found: Tensor, expected: Tensor) -> bool:
        return nearly_equal(found, expected, self._interface.tolerance)


def _assigned(index: tuple[object, ...], new: Tensor | float, values: Tensor) -> Tensor:
    """A copy of some values, with new ones at an index."""
    edited = values.clone()
    edited[index] = new  # type: ignore[index]
    return edited
