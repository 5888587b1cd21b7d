"""One way to run a foreign model's weights: an architecture, and which of its tokens are the elements."""

import re
from dataclasses import dataclass, replace
from math import isclose, sqrt

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Int

from mechdihedral import models, tasks
from mechdihedral.core import names
from mechdihedral.errors import InputError
from mechdihedral.importing.files.layouts.layout import Layout, UnknownLayout
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.importing.search import answers_of
from mechdihedral.models import Architecture, Weights
from mechdihedral.models.building import require_layout
from mechdihedral.tasks import Recognition, Task

WITH_SPARES = ("embed.W_E", "pos_embed.W_pos", "unembed.W_U", "unembed.b_U")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A function that some weights may be.

    Attributes:
        layout: The weights.
        architecture: How they are run.
        elements: How many of the tokens and classes are elements. They come first.
        length: The number of factors.
    """

    layout: Layout
    architecture: Architecture
    elements: int
    length: int

    def weights(self, order: Int[np.ndarray, " element"] | None = None) -> Weights:
        """The weights that the architecture has, with missing biases as zeros and spare tokens cut off.

        Args:
            order: For each of our elements, the model's token. By default the model's own order is kept.

        Raises:
            UnknownLayout: A tensor is missing, left over or of the wrong shape.
        """
        shapes = {name: tuple(shape) for name, (shape, _) in models.layout(self._inputs(), self.architecture).items()}
        weights = {name: torch.zeros(shape) for name, shape in shapes.items() if ".b_" in name}
        weights |= _split_heads(self.layout.weights, self.architecture.heads)
        for name in set(WITH_SPARES).intersection(weights, shapes):
            kept = tuple(slice(size) for size in shapes[name])
            weights[name] = weights[name][kept]
        try:
            require_layout(weights, self._inputs(), self.architecture, f"It is like {self.layout.name}, but is not")
        except InputError as error:
            raise UnknownLayout(str(error)) from None
        return weights if order is None else _relabelled(weights, order, self.elements)

    def recognise(self, expected: Task | None, min_accuracy: float) -> Recognition:
        """The group and the order of the elements that the model's answers follow, when it is run so."""
        model = models.build(self._inputs(), self.architecture, self.weights())
        shortcut = model.shortcut(model.fingerprint())
        if shortcut is None:
            answers = answers_of(model.answer, model.task)
        else:
            logits = shortcut.forward(names.LOGITS)
            answers = answers_of(lambda tokens: logits(tokens)[:, None], model.task)
        return tasks.recognise(answers, expected, min_accuracy=min_accuracy)

    def scores(self, found: Recognition, **changes: Data) -> tuple[float, float]:
        """The accuracy and the loss over the table, with some settings changed."""
        changed = replace(self, architecture=replace(self.architecture, **changes))
        scores = models.build(found.task, changed.architecture, changed.weights(found.order)).table_scores()
        return scores["accuracy"], scores["loss"]

    def _inputs(self) -> Task:
        """A task of the right size. Its answers are not used."""
        return tasks.cyclic(self.elements, length=self.length)


def readings(layout: Layout, values: dict[str, Data], length: int) -> list[Reading]:
    """The ways to run the weights that `values` leave open, the likeliest first.

    They differ in a trailing "=" token, and in whether the last token is an element.
    """
    values = values | layout.shown
    if layout.weights["embed.W_E"].ndim == 3:
        length = len(layout.weights["embed.W_E"])
    if not layout.attends:
        elements = min(layout.tokens, layout.classes)
        return [Reading(layout=layout, architecture=Architecture(**values), elements=elements, length=length)]
    found = []
    for elements, equals_token in _vocabularies(layout, length):
        if values.get("equals_token", equals_token) == equals_token:
            architecture = _transformer(layout, values | {"equals_token": equals_token})
            found.append(Reading(layout=layout, architecture=architecture, elements=elements, length=length))
    return found


def _vocabularies(layout: Layout, length: int) -> list[tuple[int, bool]]:
    """Each possible number of elements, and whether "=" follows them. One token and one class may be spare."""
    all_but_last = layout.tokens - 1
    options = [(all_but_last, True)] if layout.positions > length else []
    options += [(layout.tokens, False), (all_but_last, False)]
    return [(elements, equals) for elements, equals in options if elements > 1 and layout.classes - elements in (0, 1)]


def _transformer(layout: Layout, values: dict[str, Data]) -> Architecture:
    """The architecture, with each setting that changes nothing at its default."""
    stored_heads, _, stored_width = layout.weights["blocks.0.attn.W_Q"].shape
    if values["heads"] < 1 or stored_heads * stored_width % values["heads"]:
        raise InputError(f"Its attention weights do not split into {values['heads']} heads.")
    d_head = stored_heads * stored_width // values["heads"]
    values = dict(values)
    if d_head * values["heads"] != values["d_model"]:
        values["d_head"] = d_head
    if isclose(values.get("attention_scale") or sqrt(d_head), sqrt(d_head), rel_tol=1e-6):
        values.pop("attention_scale", None)
    if values.get("attention_mix") is not None:  # mixed attention is never masked
        values.pop("bidirectional", None)
    if values.get("normalization") is None:
        values.pop("norm_epsilon", None)
    if values.get("attention_only"):
        values.pop("activation", None)
    return Architecture(**values)


def _split_heads(weights: Weights, heads: int) -> Weights:
    """Attention weights that were kept as one head, as `heads` of them."""
    patterns = {
        r".*\.W_[QKV]": "1 model (head feature) -> head model feature",
        r".*\.b_[QKV]": "1 (head feature) -> head feature",
        r".*\.W_O": "1 (head feature) model -> head feature model",
    }
    split = dict(weights)
    for name, tensor in weights.items():
        for ending, pattern in patterns.items():
            if re.fullmatch(ending, name) and len(tensor) == 1:
                split[name] = rearrange(tensor, pattern, head=heads)
    return split


def _relabelled(weights: Weights, order: Int[np.ndarray, " element"], elements: int) -> Weights:
    embedding = weights["embed.W_E"]
    after_the_elements = np.arange(elements, embedding.shape[-2])
    return weights | {
        "embed.W_E": embedding[..., np.concatenate([order, after_the_elements]), :],
        "unembed.W_U": weights["unembed.W_U"][:, order],
        "unembed.b_U": weights["unembed.b_U"][order],
    }
