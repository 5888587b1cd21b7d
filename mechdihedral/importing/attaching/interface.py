"""How a module is called on a task's tokens, and where its answers are in what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from sympy import nextprime
from torch import Tensor, nn

from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.kernels import Edit
from mechdihedral.importing.attaching.repeats import Repeated, run_repeated
from mechdihedral.importing.attaching.sites import STANDARD, Margins, Site, standardise
from mechdihedral.importing.attaching.taps import Call, CpuFirst, Listener, Tap, tensors_in
from mechdihedral.tasks import Recognition, Running, Task, seeded
from mechdihedral.tasks.masks import TrainMask, read_their_mask

FEWEST_TRIAL_ROWS = 29  # more than a model has positions or heads
TRIAL_POSITIONS = 5
SAME_VALUES = 1e-3  # relative; what another batch size or order of the sums can change by rounding, in 32 bits
NO_TOKEN = -1

Inputs = Tensor | Sequence[object] | Mapping[str, object]  # one argument of `forward`, several, or its keywords
Encode = Callable[[Tensor], Inputs]
Edits = Iterable[tuple[Site, Edit]]
Logits = Float[Tensor, "row position answer"]


class Unfit(InputError):
    """The module runs on these inputs, but what it returns will not do."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Interface:
    """A module as a function from `task.tokens` to logits.

    Attributes:
        module: The user's.
        task: What it computes.
        encode: From tokens to the arguments of `forward`.
        form: What those are, in words.
        equals_token: Whether the token |G| follows the factors.
        elements: The module's number for each of the task's elements, if the two differ, or `NO_TOKEN`.
        item: Which of the tensors that the module returns holds the logits.
        layout: That tensor's einops pattern.
        width: Its number of columns, spare ones included.
        columns: Its column for each of the task's elements, if those are not simply all of its columns.
        softmax: The call that turns logits into the (log) probabilities that the module returns. It is skipped.
        margins: The module's positions that are no part of a word.
        longest: The most tokens of a word that it can read.
    """

    module: nn.Module
    task: Task
    encode: Encode
    form: str
    equals_token: bool
    elements: Int[Tensor, " element"] | None = None
    item: int = 0
    layout: str = STANDARD
    width: int = 0
    columns: Int[Tensor, " element"] | None = None
    softmax: Call | None = None
    margins: Margins = Margins()
    longest: int = 0

    def __call__(self, tokens: Int[Tensor, "row factor"], edits: Edits = ()) -> Logits:
        """The logits of the task's elements, with some edits made on the way."""
        taps = [(site.place, partial(site.edited, edit, len(tokens))) for site, edit in edits]
        single = [(place, edit) for place, edit in taps if not isinstance(place, Repeated)]
        repeated = [(place, edit) for place, edit in taps if isinstance(place, Repeated)]

        def run(in_loops: Sequence[Tap]) -> object:
            return self.call(tokens, Listener([*single, *in_loops], self.softmax))

        returned = run_repeated(run, repeated, tokens.shape) if repeated else run([])
        return self.logits_in(returned, len(tokens))

    def watch(
        self, tokens: Int[Tensor, "row factor"], sites: Iterable[Site], edits: Edits = ()
    ) -> tuple[Logits, dict[Site, Tensor]]:
        """The logits under some edits, and what some sites then show."""
        seen: dict[Site, Tensor] = {}

        def keep(site: Site, values: Tensor) -> Tensor:
            seen[site] = values.clone()
            return values

        return self(tokens, [*edits, *((site, partial(keep, site)) for site in sites)]), seen

    def call(self, tokens: Int[Tensor, "row factor"], listener: Listener) -> object:
        """Whatever the module returns."""
        inputs = self.encode(self.own_tokens(tokens))
        if isinstance(inputs, Mapping):
            return listener.run(self.module, [], {name: self._beside_weights(each) for name, each in inputs.items()})
        arguments = inputs if isinstance(inputs, tuple | list) else [inputs]
        return listener.run(self.module, [self._beside_weights(each) for each in arguments], {})

    def attempt(self, tokens: Int[Tensor, "row factor"]) -> object:
        """The same, for tokens that may be out of the module's range."""
        return self.call(tokens, Listener() if self.weight.device.type == "cpu" else CpuFirst())

    def reads(self, tokens: Int[Tensor, "row factor"]) -> bool:
        """Whether the module runs on some tokens."""
        try:
            self.attempt(tokens)
        except Exception:  # the user's code can raise anything
            return False
        return True

    def _beside_weights(self, value: object) -> object:
        if not isinstance(value, Tensor):
            return value
        weight = self.weight
        return value.to(weight.device, weight.dtype if value.is_floating_point() else value.dtype)

    def logits_in(self, returned: object, rows: int) -> Logits:
        """The answers among what the module returns for a batch of `rows`."""
        logits = standardise(tensors_in(returned)[self.item], self.layout, rows)
        logits = logits[:, self.margins.before : logits.shape[1] - self.margins.after]
        if self.columns is None:
            return logits
        columns = self.columns.to(logits.device).expand(*logits.shape[:2], -1)
        return logits.gather(2, columns)  # four times as quick as indexing

    def in_order(self, found: Recognition) -> Self:
        """This interface, taking and giving the elements in the order of the task that its answers were found to be."""
        if not found.relabelled:
            return replace(self, task=found.task)
        order = torch.tensor(found.order)
        columns = order if self.columns is None else self.columns[order]
        return replace(self, task=found.task, elements=order, columns=columns)

    @property
    def weight(self) -> Tensor:
        """One of the module's weights, for its device and type."""
        return next(self.module.parameters())

    @property
    def tolerance(self) -> float:
        """By how much of their length two computations of the same values may differ."""
        return max(SAME_VALUES, 8 * torch.finfo(self.weight.dtype).eps)

    def own_tokens(self, tokens: Int[Tensor, "row factor"]) -> Int[Tensor, "row position"]:
        """What `encode` is given: tokens on the CPU, in the module's order of the elements, with any "="."""
        tokens = tokens.cpu()
        if self.elements is not None:
            unknown = tokens[self.elements[tokens] == NO_TOKEN]
            if len(unknown):
                raise InputError(
                    f"The module has tokens for generators only, and {self.task.names[unknown[0]]} is none."
                )
            tokens = self.elements[tokens]
        return nn.functional.pad(tokens, (0, 1), value=self.equals) if self.equals_token else tokens

    @property
    def equals(self) -> int:
        """The token that follows the module's own, which is "=" if it has one."""
        return self.task.order if self.elements is None else int(self.elements.max()) + 1

    def read_mask(self, mask: TrainMask) -> Bool[np.ndarray, " row"]:
        """The training rows, from the module's numbering of the elements into the task's."""
        order = np.arange(self.task.order) if self.elements is None else self.elements.numpy()
        return read_their_mask(mask, self.task, order)

    def trial_tokens(self, length: int | None = None) -> Int[Tensor, "row factor"]:
        """A few inputs on which to watch the module.

        Their number is a prime that divides no size in the module, so that the rows' axis shows in any tensor. The
        first two are the same input, and it holds the largest token. Words are short by default, and shorter than
        the longest that the module reads.
        """
        task = self.task
        tensors = (*self.module.parameters(), *self.module.buffers())
        sizes = {task.order, task.order + 1, *(size for tensor in tensors for size in tensor.shape if size)}
        count = FEWEST_TRIAL_ROWS
        while any(size % count == 0 for size in sizes):
            count = int(nextprime(count))
        if isinstance(task, Running):
            words, _ = task.sample(
                count, length=length or min(TRIAL_POSITIONS, self.longest - 1 if self.longest else 2)
            )
            words[:2] = int(task.alphabet.max())
            return words
        rows = torch.from_numpy(seeded(0, "trial").integers(task.size, size=count))
        rows[:2] = task.size - 1
        return task.tokens[rows]


def with_another_token(tokens: Int[Tensor, "row position"], position: int) -> Int[Tensor, "row position"]:
    """Some inputs, most of them with another token at one position."""
    changed = tokens.clone()
    changed[:, position] = tokens[:, position].roll(1)
    return changed
