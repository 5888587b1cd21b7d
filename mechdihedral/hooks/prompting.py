"""Prompts whose words stand for a group's elements: a language model's residual stream as labelled activations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from mechdihedral import groups
from mechdihedral.analysis.labelled import Labelled, as_group
from mechdihedral.core.passes import quick_matmuls
from mechdihedral.core.targets import full_name
from mechdihedral.errors import InputError
from mechdihedral.groups import Group
from mechdihedral.importing.language_models import FIRST_HOOK, LanguageModel
from mechdihedral.notes import Note, counted, spread

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

SLOT = "{}"
BYTE_ORDER_MARK = "\ufeff"  # which a tokenizer would take for text
PROMPTS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """One template with one word in it.

    Attributes:
        text: The whole of it.
        element: What the word stands for.
        tokens: Of the text.
        word: The tokens that the word has a part in.
        position: That of the last of those.
    """

    text: str
    element: int
    tokens: tuple[int, ...]
    word: tuple[int, ...]
    position: int


class Prompts(Labelled):
    """What `prompts` returns. It keeps no activations, so each probe sees the model and its hooks as they are then.

    Attributes:
        model: The language model.
        group: Whose elements the words stand for.
        names: The words, in the order of the elements.
        templates: The texts that they are put into.
        hooks: The residual stream before the first block, and after each.
    """

    def __init__(
        self, language_model: LanguageModel, templates: Sequence[str], words: Sequence[str], group: Group
    ) -> None:
        self.language_model = language_model
        self.model = language_model.module
        self.templates = tuple(templates)
        by_template = [_fill(language_model, template, words) for template in templates]
        self.each = tuple(prompt for filled in by_template for prompt in filled)
        super().__init__(
            group,
            [prompt.element for prompt in self.each],
            hooks=[FIRST_HOOK, *(name for name in language_model.streams if name.endswith("post"))],
            title=f"{language_model.name}, {words[0]} to {words[-1]} in {counted(len(templates), 'template')}",
            together=[number for number, filled in enumerate(by_template) for _ in filled],
            notes=_about_tokens(self.each),
            names=words,
        )

    def __repr__(self) -> str:
        return f"Prompts({self.title}, as {self.group.name})"

    @property
    def texts(self) -> list[str]:
        """Every prompt, template by template. `labels` has the element of each."""
        return [prompt.text for prompt in self.each]

    def find(self, name: str | None) -> str:
        """A hook's full name. Each block's `hook_resid_pre` can be read too.

        Raises:
            InputError: If the name fits no hook, or several.
        """
        return super().find(name) if name is None else full_name(name, list(self.language_model.streams))

    def read(self, hook: str) -> Float[Tensor, "prompt feature"]:
        """The residual stream at each prompt's word, in the order of `texts`."""
        return torch.cat([values for (values,) in self.chunks([self.find(hook)])])

    def chunks(self, hooks: list[str]) -> Iterator[list[Float[Tensor, "sample feature"]]]:
        """The values of some hooks at the word's last token, a batch of prompts at a time."""
        for start in range(0, len(self.each), PROMPTS_AT_ONCE):
            batch = self.each[start : start + PROMPTS_AT_ONCE]
            by_prompt: dict[Prompt, Tensor] = {}
            for length in {len(prompt.tokens) for prompt in batch}:  # so that no padding can reach the values
                alike = [prompt for prompt in batch if len(prompt.tokens) == length]
                with quick_matmuls():
                    streams = self.language_model.read(torch.tensor([prompt.tokens for prompt in alike]), hooks)
                at_words = (torch.arange(len(alike)), torch.tensor([prompt.position for prompt in alike]))
                by_hook = [stream[at_words].float().cpu() for stream in streams]
                by_prompt |= zip(alike, torch.stack(by_hook, dim=1), strict=True)
            yield list(torch.stack([by_prompt[prompt] for prompt in batch], dim=1))


def prompts(
    model: nn.Module | str | PathLike[str],
    templates: Iterable[str] | str,
    words: Iterable[str | int],
    group: Group | str | None = None,
    *,
    tokenizer: "PreTrainedTokenizerBase | None" = None,
) -> Prompts:
    """Put one word for each element of a group into some templates, to study how a language model holds them.

    The model need not compute any product. `probes.spectrum`, `probes.cayley`, `hooks.project` and `viz.report` take
    the result. They read the residual stream at the word's last token, under TransformerLens's names, such as
    "blocks.7.hook_resid_post". Engels et al. found the circles of weekdays and months, in "Not all language model
    features are linear".

    Args:
        model: A TransformerLens or Hugging Face language model, or the name or folder of a Hugging Face one.
        templates: Texts with one "{}" each, where the word goes. The model's start token is put before them.
        words: One for each element, in the group's order. A word may take several tokens.
        group: The group or its name. By default the cyclic group with as many elements as there are words.
        tokenizer: By default the model's own.

    Returns:
        The prompts, as labelled activations.

    Raises:
        InputError: If a template has no one slot, the words are not one for each element, or the model cannot be read.

    Example:
        >>> import mechdihedral as md
        >>> days = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
        >>> words = md.hooks.prompts("openai-community/gpt2", ["It happened on {}"], days)  # doctest: +SKIP
        >>> md.probes.spectrum(words, of="blocks.7.hook_resid_post").leading  # doctest: +SKIP
        ('2D_1',)
    """
    texts = _templates(templates)
    names = _words(words)
    chosen = groups.Cyclic(len(names)) if group is None else as_group(group)
    if len(names) != chosen.order:
        raise InputError(f"{chosen.name} has {chosen.order} elements, so it takes that many words, not {len(names)}.")
    return Prompts(LanguageModel(model, tokenizer), texts, names, chosen)


def _templates(templates: Iterable[str] | str) -> list[str]:
    texts = [templates] if isinstance(templates, str) else list(templates)
    if not texts:
        raise InputError('Give at least one template, such as "It happened on {}".')
    for text in texts:
        if not isinstance(text, str) or text.count(SLOT) != 1:
            raise InputError(f'A template is a text with one {SLOT}, such as "It happened on {SLOT}", not {text!r}.')
    texts = [text.removeprefix(BYTE_ORDER_MARK) for text in texts]
    _refuse_repeats(texts, "template")
    return texts


def _words(words: Iterable[str | int]) -> list[str]:
    if isinstance(words, str | Set | Mapping) or not np.iterable(words):
        raise InputError(f"words takes a list, with a word for each element in order, not {type(words).__name__}.")
    given = [str(word.item() if isinstance(word, Tensor) else word) for word in words]
    names = [word.removeprefix(BYTE_ORDER_MARK).rstrip("\r\n") for word in given]  # as a file's lines leave them
    if len(names) < 2 or not all(name.strip() for name in names):
        raise InputError("Give two or more words, of which none is empty.")
    _refuse_repeats(names, "word")
    return names


def _refuse_repeats(texts: Sequence[str], what: str) -> None:
    text, count = Counter(texts).most_common(1)[0]
    if count > 1:
        raise InputError(f"The {what} {text!r} is given {count} times; give each once.")


def _fill(model: LanguageModel, template: str, words: Sequence[str]) -> list[Prompt]:
    """One template with each word in turn. Any other braces in it are plain text."""
    before, _, after = template.partition(SLOT)
    filled: dict[tuple[int, ...], Prompt] = {}
    for element, word in enumerate(words):
        text = before + word + after
        tokens, spans = model.tokenize(text)
        end = len(before) + len(word.rstrip())
        positions = [place for place, (first, last) in enumerate(spans) if first < end and last > len(before)]
        if not positions:
            raise InputError(
                f"The tokenizer of {model.name} makes no token of {word!r}; check the word and tokenizer=."
            )
        read_so_far = tokens[: positions[-1] + 1]
        if read_so_far in filled:
            twin = words[filled[read_so_far].element]
            raise InputError(f"{model.name} has the same tokens for {twin!r} and {word!r}; change one of them.")
        of_word = tuple(tokens[position] for position in positions)
        filled[read_so_far] = Prompt(text=text, element=element, tokens=tokens, word=of_word, position=positions[-1])
    return list(filled.values())


def _about_tokens(each: Sequence[Prompt]) -> list[Note]:
    lengths = {len(prompt.word) for prompt in each}
    if lengths == {1}:
        return []
    text = f"The words take {spread(lengths, '.0f')} tokens, and each is read at its last."
    if len(lengths) > 1:
        text += " So they also differ in position, and that may show in the spectrum."
    return [Note(text, "provenance")]
