"""Energy by irrep of any hook, weight or tensor, or of activations with labels."""

from dataclasses import replace
from typing import Literal, Unpack, overload

import numpy as np
import torch
from einops import rearrange
from numpy.typing import ArrayLike
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.analysis.labelled import Answers, Labelled, Labels, Samples, as_group, real_values
from mechdihedral.analysis.moments import summed
from mechdihedral.analysis.signal import Signal
from mechdihedral.core import names
from mechdihedral.core.targets import HookTarget, WeightTarget, element_axis, find_target
from mechdihedral.errors import InputError, NotFinite, require_choice
from mechdihedral.groups import Group
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.registry import Columns, Plot, Section, register, registered
from mechdihedral.probes.spectral.hook_spectra import HookPlan, counted_positions, hook_spectra, readable
from mechdihedral.probes.spectral.irrep_shares import Spectrum, SpectrumOverview, spectrum_of
from mechdihedral.probes.spectral.labelled_spectrum import LabelledSpectrum, labelled_spectra, labelled_spectrum
from mechdihedral.results.result import Row
from mechdihedral.tasks import Task

Values = Tensor | np.ndarray
Over = Literal["inputs", "answer"]


@overload
def spectrum(source: Source, name: str, *, over: Literal["answer"], **options: Unpack[Options]) -> LabelledSpectrum: ...
@overload
def spectrum(source: Source, name: str, *, axis: int | None = None, **options: Unpack[Options]) -> Spectrum: ...
@overload
def spectrum(source: Source, *, over: Over = "inputs", **options: Unpack[Options]) -> SpectrumOverview: ...
@overload
def spectrum(source: Labelled, *, of: str) -> LabelledSpectrum: ...
@overload
def spectrum(source: Labelled) -> SpectrumOverview: ...
@overload
def spectrum(
    source: Values, *, labels: Labels, group: Group | str, together: ArrayLike | Tensor | None = None
) -> LabelledSpectrum: ...
@overload
def spectrum(source: Values, *, group: Group | str, axis: int | tuple[int, ...] | None = None) -> Spectrum: ...
def spectrum(
    source: Source | Labelled | Values,
    name: str | None = None,
    *,
    of: str | None = None,
    over: Over = "inputs",
    labels: Labels | None = None,
    group: Group | str | None = None,
    together: ArrayLike | Tensor | None = None,
    axis: int | tuple[int, ...] | None = None,
    **options: Unpack[Options],
) -> Spectrum | SpectrumOverview:
    """The energy by irrep of any hook, weight or tensor, or of labelled activations, with a test for each irrep.

    A hook's value is a function of (a, b). Its variance splits into an irrep's blocks (ρ, triv), (triv, ρ) and
    (ρ, ρ), which are the energy of "a", "b" and "both", and blocks (ρ, σ) that are "mixed". A weight is a function
    of one element. Energies are summed over the features, and the mean is left out.

    Activations with labels are averaged by label, and their class means are a function of one element too.

    Args:
        source: A cache of the whole table, a model or an `Analysis`; or prompts; or a tensor or array, which has an
            element axis or `labels`.
        name: A hook or a weight, in full or by an ending that only one has: "hook_embed", "hook_z", "resid_post",
            "logits", "W_E". Without one, the result is an overview of the main hooks and weights.
        of: `name` as a keyword, as `cayley` takes it.
        over: "answer" labels each of a model's inputs by its answer, and reads the last position.
        labels: For a tensor whose first axis runs over samples, each one's element, by name or by index.
        group: For a tensor, whose elements it holds.
        together: With `labels`, a name or number for each sample. Samples that share one, such as the positions of
            one sequence or the prompts of one template, are not taken to be independent.
        axis: For a tensor or weight, the element axis, where its length does not tell. Rows after the elements,
            such as that of "=", are left out. A tensor may instead have an axis of |G|² rows in the order of
            `task.tokens`, or one axis for each factor, as in `axis=(0, 1)`.
        **options: See `Options`. Without `position`, a hook's spectrum covers those that can reach the answer.

    Returns:
        A `Spectrum`, which maps an irrep's name to its share; `.at` gives one position or head. The overview maps
        each name to its `Spectrum`. That of class means also has `.explained`, `.seam` and `.shape`.

    Raises:
        InputError: If the name is unknown, or the element axis is missing or ambiguous; or if a label is no element,
            a class has no sample, or the labels are not as many as the samples.

    Example:
        >>> import mechdihedral as md
        >>> wave = md.groups.Dihedral(9).irreps["2D_4"].matrices
        >>> md.probes.spectrum(wave, group="D9").leading
        ('2D_4',)
    """
    require_choice("over=", over, ("inputs", "answer"))
    if name is not None and of is not None:
        raise InputError("of= is the same as the name; give only one of them.")
    name = name or of
    if isinstance(source, Labelled) or labels is not None:
        if axis is not None or over != "inputs":
            raise InputError("Labelled activations take no axis= or over=: their first axis runs over the samples.")
        guarded = registered()["spectrum"].function  # which checks the labels, and calls `labelled_spectra`
        return guarded(source, name, labels=labels, group=group, together=together, **options)
    if together is not None:
        raise InputError("together= goes with labels=, as in spectrum(values, labels=elements, group=, together=).")
    if isinstance(source, Values) or hasattr(source, "AB"):
        if group is None or name is not None or over != "inputs" or options:
            raise InputError(
                'A tensor takes group=, and perhaps labels= or axis=, as in spectrum(tensor, group="D18").'
            )
        return _of_tensor(real_values(source), as_group(group), axis)
    if group is not None:
        raise InputError("group= is for a bare tensor; a model or cache knows its own group.")
    if isinstance(axis, tuple):
        raise InputError(f"A weight has one element axis, not {axis}.")
    position = options.pop("position", None)  # here the last position is not the default
    with Analysis.opened(source, **options) as analysis:
        return _of_model(analysis, name, over=over, axis=axis, position=position)


def _columns(analysis: Analysis, layer: int) -> Columns:
    """The embedding's irreps. They take no pass over the table, and a model without neurons has them too."""
    run: Row = {}
    for found in _main_weight(analysis, "W_E").values():
        run = {"embedding_irreps": found.leading, "embedding_share": found.share, "embedding_share_null": found.null}
    return Columns(run=run)


@register(
    name="spectrum",
    needs=[],
    per_layer=False,
    plots=[Plot(draw="mechdihedral.viz:spectrum")],
    columns=_columns,
    labelled=labelled_spectra,
    section=Section(
        heading="Irreps through the model",
        method="The weights and activations are split by irrep, as a signal is by frequency. Mixed is what pairs one "
        "irrep of a with another of b.",
        part="model",
    ),
)
def _of_model(
    analysis: Analysis,
    name: str | None = None,
    *,
    over: Over = "inputs",
    axis: int | None = None,
    position: int | None = None,
) -> Spectrum | SpectrumOverview:
    """Energy by irrep of the embeddings, the residual stream, the logits, or any other hook or weight."""
    if over == "answer":
        if axis is not None:
            raise InputError('axis= is for weights and tensors, and over="answer" for hooks.')
        return _by_answer(analysis if position is None else Analysis.of(analysis, position=position), name)
    if name is None:
        return _overview(analysis, position)
    target = find_target(analysis.reader, name, axis)
    if isinstance(target, WeightTarget):
        return _of_weight(analysis, target)
    plan = HookPlan(target=target, counted=counted_positions(analysis, target, position), every_position=True)
    return hook_spectra(analysis, [plan])[0]


def _is_deep(analysis: Analysis) -> bool:
    return max(analysis.model.n_layers, needs.blocks(analysis)) > 1


def _answer_columns(analysis: Analysis, layer: int) -> Columns:
    """How much of each later layer's preactivations follows the answer."""
    later = range(1, analysis.model.n_layers)
    explained = [analysis.by_answer(names.pre(index)).explained for index in later]
    return Columns(run={"answer_explained": explained} if explained else {})


@register(
    name="spectrum-by-answer",
    needs=[],
    per_layer=False,
    surveyed=_is_deep,
    plots=[Plot(draw="mechdihedral.viz:spectrum")],
    columns=_answer_columns,
    section=Section(
        heading="What follows the answer",
        method="The activations are averaged over the inputs that have each answer, and those means are split by "
        "irrep. Explained is the part of the variance that the answer accounts for.",
        part="model",
    ),
)
def _by_answer(analysis: Analysis, name: str | None = None) -> Spectrum | SpectrumOverview:
    """How much of each layer follows the answer, and in which irreps."""
    reader = analysis.reader
    position = analysis.options["position"]
    if name is None:
        hooks = [hook for hook in _later_hooks(analysis) if readable(analysis, hook) is not None]
        answers = Answers(reader, hooks, position)
        found = dict(zip(map(_short_name, hooks), answers.class_means(hooks), strict=True))
        by_name: dict[str, Spectrum] = {name: labelled_spectrum(means, answers, name) for name, means in found.items()}
        return SpectrumOverview(title=f"Irreps through the model: {answers.title}", notes=reader.notes, by_name=by_name)
    target = find_target(reader, name)
    if not isinstance(target, HookTarget):
        raise InputError(f'{target.name} is a weight, and over="answer" labels the inputs; name a hook.')
    return labelled_spectrum(analysis.by_answer(target.name), Answers(reader, [target.name], position), target.name)


def _later_hooks(analysis: Analysis) -> list[str]:
    """The main hooks that can hold the answer, with the preactivations of every layer but the first."""
    before = {names.post(layer): names.pre(layer) for layer in range(1, analysis.model.n_layers)}
    _, *later = _main_hooks(analysis)
    return [each for hook in later for each in (before.get(hook), hook) if each is not None]


def _short_name(hook: str) -> str:
    return "logits" if hook == names.LOGITS else hook


def _main_hooks(analysis: Analysis) -> list[str]:
    """In the order in which the model runs them. It may lack some."""
    hooks = ["hook_embed"]
    for layer in range(max(needs.blocks(analysis), analysis.model.n_layers)):
        hooks += [f"blocks.{layer}.hook_attn_out", names.post(layer)]
    if needs.blocks(analysis):
        hooks.append(f"blocks.{needs.blocks(analysis) - 1}.hook_resid_post")
    return [*hooks, names.LOGITS]


def _main_weight(analysis: Analysis, name: str) -> dict[str, Spectrum]:
    try:
        target = find_target(analysis.reader, name)
    except InputError:  # an attached module names and orders its weights as it likes
        return {}
    return {name: _of_weight(analysis, target)} if isinstance(target, WeightTarget) else {}


def _overview(analysis: Analysis, position: int | None) -> SpectrumOverview:
    targets = [readable(analysis, hook) for hook in _main_hooks(analysis)]
    plans = [
        HookPlan(target=target, counted=counted_positions(analysis, target, position))
        for target in targets
        if target is not None and (position is None or position < target.positions)
    ]
    hooks = [_short_name(plan.target.name) for plan in plans]
    of_hooks = dict(zip(hooks, hook_spectra(analysis, plans), strict=True))
    return SpectrumOverview(
        title=f"Irreps through the model: {analysis.task}",
        notes=analysis.reader.notes,
        by_name=_main_weight(analysis, "W_E") | of_hooks | _main_weight(analysis, "W_U"),
    )


def _of_weight(analysis: Analysis, target: WeightTarget) -> Spectrum:
    values = _finite(target.read(analysis.model), target.name).double().numpy()
    factors = analysis.task.length if target.per_factor else 1
    parts = rearrange(values.reshape(len(values), factors, -1), "element factor feature -> factor element feature")
    return spectrum_of(
        Signal(analysis.group, parts),
        title=f"Spectrum of {target.name}: {analysis.task}",
        notes=(*_spare_notes(target.spare_rows), *analysis.reader.notes),
        of_inputs=False,
    )


def _spare_notes(count: int) -> tuple[Note, ...]:
    if count == 0:
        return ()
    return (Note(f'Tokens that follow the elements, such as "=", are left out: {count} here.'),)


def _finite(values: Tensor, what: str) -> Tensor:
    if not values.isfinite().all():
        raise NotFinite(f"{what} holds NaN or infinite values, so it has no spectrum.")
    return values.detach().cpu()


def _of_tensor(tensor: Values, group: Group, axis: int | tuple[int, ...] | None) -> Spectrum:
    values = tensor if isinstance(tensor, Tensor) else torch.from_numpy(np.array(tensor))
    values = _finite(values, "The tensor")
    title = f"Spectrum of a tensor: {group.name}"
    axes = _factor_axes(tuple(values.shape), group, axis)
    if len(axes) > 1:
        return _of_grid(values.movedim(axes, tuple(range(len(axes)))), group, len(axes), title)
    by_element = values.movedim(axes[0], 0)
    if len(by_element) == group.order**2:
        return _of_grid(by_element.unflatten(0, (group.order, -1)), group, 2, title)
    samples = Samples(by_element[: group.order], np.arange(group.order), group)
    found = labelled_spectra(samples)
    assert isinstance(found, Spectrum)
    return replace(found, title=title, notes=(*_spare_notes(len(by_element) - group.order), *found.notes))


def _factor_axes(shape: tuple[int, ...], group: Group, axis: int | tuple[int, ...] | None) -> tuple[int, ...]:
    if isinstance(axis, tuple):
        axes = tuple(element_axis("The tensor", shape, group, each) for each in axis)
        if not axes or len(set(axes)) < len(axes):
            raise InputError(f"Give a different axis for each factor, not {axis}.")
        return axes
    if axis is None:  # an axis of the table's rows fits as well as one of the elements
        return (element_axis("The tensor", shape, group, None, also=group.order**2),)
    return (element_axis("The tensor", shape, group, axis),)


def _of_grid(grid: Tensor, group: Group, length: int, title: str) -> Spectrum:
    """The spectrum of a tensor whose first axes are the factors."""
    task = Task(group.name, group, group.table, length)
    elements = grid[(slice(group.order),) * length]
    rows_per_element = task.size // group.order
    chunks = (
        (
            slice(first * rows_per_element, (first + 1) * rows_per_element),
            [values.reshape(rows_per_element, -1).float()],
        )
        for first, values in enumerate(elements)
    )
    (sums,) = summed(task, chunks, "blocks")
    return spectrum_of(Signal.of_sums(sums), title=title, notes=_spare_notes(len(grid) - group.order))
