"""A TransformerLens or Hugging Face language model, seen through its tokenizer and its residual stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, cast

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral._util.progress import in_the_cell
from mechdihedral.core import names
from mechdihedral.core.state import exclusive
from mechdihedral.errors import InputError
from mechdihedral.importing.modes import evaluating

if TYPE_CHECKING:
    from transformer_lens import HookedTransformer
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

FIRST_HOOK = "blocks.0.hook_resid_pre"


@dataclass(frozen=True)
class Stream:
    """Where one state of the residual stream passes: a submodule's output or, with `enters`, its first input."""

    module: nn.Module
    enters: bool = False

    @contextmanager
    def edited(self, edit: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Pass it through `edit` in every forward pass of the block, after any hook that is there already."""

        def edit_first(values: Tensor | tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
            return edit(values) if isinstance(values, Tensor) else (edit(values[0]), *values[1:])

        if self.enters:
            handle = self.module.register_forward_pre_hook(lambda _, inputs: edit_first(inputs))
        else:
            handle = self.module.register_forward_hook(lambda _, inputs, output: edit_first(output))
        with handle:
            yield


class _AllRead(Exception):
    """Ends a forward pass that has nothing more to show."""


class LanguageModel:
    """What `hooks.prompts` needs of a model, under the same names for either library.

    Args:
        model: The model, or the name or folder from which Hugging Face loads it.
        tokenizer: By default, the one that comes with it.

    Attributes:
        module: The user's.
        name: What results call it.
        tokenizer: Its own.
        embedding: The submodule that is given the tokens.
        streams: By TransformerLens's names, in the order in which they run.
        context: The most tokens that it takes, where that is known.
        start: The token that every prompt begins with, if the model has one.

    Raises:
        InputError: If it is no language model, or has no tokenizer that tells where its tokens lie in a text.
    """

    def __init__(self, model: nn.Module | str | PathLike[str], tokenizer: "PreTrainedTokenizerBase | None") -> None:
        self.module = _load(fspath(model)) if isinstance(model, str | PathLike) else model
        self.streams: dict[str, Stream] = {}
        if isinstance(self.module, nn.Module) and names.resid_post(0) in getattr(self.module, "hook_dict", ()):
            self._read_transformer_lens(cast("HookedTransformer", self.module), tokenizer)
        elif isinstance(self.module, nn.Module) and hasattr(self.module, "get_input_embeddings"):
            self._read_hugging_face(cast("PreTrainedModel", self.module), tokenizer)
        else:
            raise InputError(
                "prompts takes a TransformerLens or Hugging Face language model, or its name, not "
                f"{type(model).__name__}. For any other model, give its activations to probes.spectrum with labels=."
            )

    def _read_transformer_lens(self, model: "HookedTransformer", tokenizer: "PreTrainedTokenizerBase | None") -> None:
        """A bridge has the same attributes."""
        config = model.cfg
        self.name: str = config.model_name
        self.tokenizer = _usable(getattr(model, "tokenizer", None) if tokenizer is None else tokenizer)
        self.embedding: nn.Module = model.embed
        self.context: int | None = config.n_ctx
        self.start: int | None = self.tokenizer.bos_token_id if config.default_prepend_bos else None
        points = model.hook_dict
        for block in range(config.n_layers):
            self.streams |= {name: Stream(points[name]) for name in (names.resid_pre(block), names.resid_post(block))}

    def _read_hugging_face(self, model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase | None") -> None:
        config = model.config
        depth = getattr(config, "num_hidden_layers", None)
        stacks = [part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
        if not stacks or config.is_encoder_decoder:
            raise InputError(
                f"{type(model).__name__} is not one stack of blocks, so it has no one residual stream. Give its "
                "activations to probes.spectrum with labels=."
            )
        self.name = config.name_or_path or type(model).__name__
        self.tokenizer = _usable(_own_tokenizer(config.name_or_path) if tokenizer is None else tokenizer)
        self.embedding = model.get_input_embeddings()
        self.context = getattr(config, "max_position_embeddings", None)
        self.start = self.tokenizer.bos_token_id
        for index, block in enumerate(stacks[0]):  # the outermost; a block may hold as many experts
            self.streams |= {names.resid_pre(index): Stream(block, enters=True), names.resid_post(index): Stream(block)}

    def tokenize(self, text: str) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
        """A text's tokens, after the start token, and the span of characters that each covers.

        Raises:
            InputError: If there are more than the model takes.
        """
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        tokens = list(encoded["input_ids"])
        spans = list(encoded["offset_mapping"])
        if self.start is not None and tokens[:1] != [self.start]:
            tokens.insert(0, self.start)
            spans.insert(0, (0, 0))
        if self.context is not None and len(tokens) > self.context:
            raise InputError(f"A prompt has {len(tokens)} tokens, and {self.name} takes {self.context}; shorten it.")
        return tuple(tokens), spans

    def read(
        self, tokens: Int[Tensor, "row position"], hooks: Sequence[str]
    ) -> list[Float[Tensor, "row position feature"]]:
        """The values of some hooks in evaluation mode. The model is run no further than the last of them."""
        seen: dict[str, Tensor] = {}

        def keep(hook: str) -> Callable[[Tensor], Tensor]:
            def listen(values: Tensor) -> Tensor:
                seen[hook] = values.clone()  # a later block may add to the stream in place
                if seen.keys() == set(hooks):
                    raise _AllRead
                return values

            return listen

        device = next(self.embedding.parameters()).device
        with exclusive(self.module), evaluating(self.module), torch.no_grad(), ExitStack() as listeners:
            for hook in hooks:
                listeners.enter_context(self.streams[hook].edited(keep(hook)))
            with suppress(_AllRead):
                self.module(tokens.to(device))
        for hook in hooks:
            if hook not in seen or seen[hook].shape[:-1] != tokens.shape:
                raise InputError(f"{self.name} does not show {hook} as [row, position, feature], so it cannot be read.")
        return [seen[hook] for hook in hooks]


def _load(name: str) -> nn.Module:
    from transformers import AutoModelForCausalLM

    try:
        with in_the_cell():
            return AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name!r} cannot be loaded as a causal language model from Hugging Face or a folder: {cause}"
        ) from None


def _own_tokenizer(name: str) -> "PreTrainedTokenizerBase | None":
    """The tokenizer that lies with a Hugging Face model's weights. A model built from a config has none."""
    from transformers import AutoTokenizer

    if not name:
        return None
    try:
        with in_the_cell():
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):
        return None


def _usable(tokenizer: "PreTrainedTokenizerBase | None") -> "PreTrainedTokenizerBase":
    if tokenizer is None:
        raise InputError("The model has no tokenizer with it; give one with tokenizer=.")
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("tokenizer= takes a fast Hugging Face tokenizer, which tells where each token lies in a text.")
    return tokenizer
