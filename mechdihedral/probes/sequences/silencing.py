"""What a model of running products scores before and after some neurons are removed at one position."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mechdihedral import hooks
from mechdihedral.analysis.analysis import Analysis
from mechdihedral.core.words import answers_to, task_of
from mechdihedral.errors import InputError
from mechdihedral.hooks.interventions import Mode
from mechdihedral.notes import Note, counted, percent
from mechdihedral.results.result import Result, Row

WORDS = 512
LEFT = {"zero": "zero", "mean": "their mean there", "resample": "their values on another word"}
MEANINGS = {
    "intervention": "what is done to the model, at that one position",
    "baseline": "the model as it is",
    "without": "these neurons are removed",
    "only": "the other neurons of their layer are removed",
    "before": "the accuracy at the earlier positions, which an edit cannot reach",
    "at": "the accuracy at the edited position",
    "after": "the accuracy over all the later positions",
    "last": "the accuracy at the end of the word",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Silencing(Result):
    """The accuracy along random words, under each intervention.

    Attributes:
        position: The one that is edited, counted from 0.
        accuracy: For each intervention's name, the accuracy at every position.
    """

    position: int
    accuracy: dict[str, Float[np.ndarray, " position"]]

    def _stretches(self, name: str) -> dict[str, float]:
        before, at, after = np.split(self.accuracy[name], [self.position, self.position + 1])
        stretches = {"before": before, "at": at, "after": after, "last": after[-1:]}
        return {where: float(stretch.mean()) for where, stretch in stretches.items() if len(stretch)}

    def records(self) -> list[Row]:
        """Each intervention's accuracy by stretch, and then by position."""
        return [{"intervention": name, **self._stretches(name), "accuracy": own} for name, own in self.accuracy.items()]

    def shown(self) -> list[Row]:
        """The stretches, as percentages."""
        return [
            {"intervention": name} | {where: percent(value) for where, value in self._stretches(name).items()}
            for name in self.accuracy
        ]

    def headline(self) -> str:
        """The accuracy from the edited position on."""
        unedited, *edited = ((name, percent(own[self.position :].mean())) for name, own in self.accuracy.items())
        others = "; ".join(f"{name}, {value}" for name, value in edited)
        return f"From position {self.position} on, the model gets {unedited[1]} of its answers right; {others}."

    def meanings(self) -> dict[str, str]:
        """The columns, and the kinds of intervention."""
        return MEANINGS


def silencing(
    analysis: Analysis,
    *,
    remove: list[int | str] | None,
    keep: list[int | str] | None,
    layer: int,
    mode: Mode,
    seed: int,
) -> Silencing:
    """Score words of the task's length under `hooks.ablate` and `hooks.keep_only`, each by itself.

    Args:
        analysis: Of a model of running products. Its position is the one that is edited.
        remove: The indices of neurons to remove together.
        keep: Likewise, those to keep while the rest of their layer is removed.
        layer: Theirs, counted from 0.
        mode: What a removed neuron is set to.
        seed: Decides the words.

    Returns:
        A row for the model as it is, and one for each intervention.

    Raises:
        InputError: If the words have no such position, or the layer no such neurons.
    """
    model = analysis.model
    task = task_of(model)
    position = analysis.options["position"]
    if not -task.length <= position < task.length:
        raise InputError(f"There is no position {position}: those of {task} are 0 to {task.length - 1}.")
    position %= task.length
    blocks: dict[str, AbstractContextManager] = {"baseline": nullcontext()}
    for kind, neurons, edit in (("without", remove, hooks.ablate), ("only", keep, hooks.keep_only)):
        if neurons is not None:
            name = f"{kind} {counted(len(set(neurons)), 'neuron')}"
            blocks[name] = edit(model, neurons, layer=layer, mode=mode, seed=seed, position=position)

    tokens, _ = task.sample(WORDS, seed=seed)
    accuracy = {}
    for name, block in blocks.items():
        with block:
            _, margin = answers_to(model, tokens)
        accuracy[name] = (margin > 0).double().mean(dim=0).numpy()
    method = Note(f"Removed neurons are set to {LEFT[mode]}. The scores are of {WORDS} random words.")
    return Silencing(
        title=f"Ablation: {task}, layer {layer}, position {position}",
        notes=(method, *analysis.reader.notes),
        position=position,
        accuracy=accuracy,
    )
