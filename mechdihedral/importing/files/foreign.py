"""Someone else's weights: find the function that their authors ran, or stop and ask."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mechdihedral import notes
from mechdihedral.errors import InputError
from mechdihedral.importing.files import settings
from mechdihedral.importing.files.candidates import Reading, readings
from mechdihedral.importing.files.evidence import Evidence, Stated
from mechdihedral.importing.files.layouts.identification import identify
from mechdihedral.importing.files.layouts.layout import UnknownLayout
from mechdihedral.importing.files.settings import OWN_CODE, Setting, Settings
from mechdihedral.importing.files.state_dicts import StateDict
from mechdihedral.importing.files.stored import Stored, check_finite
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.importing.search import Fit, search
from mechdihedral.models import ACTIVATIONS, Architecture
from mechdihedral.notes import Note
from mechdihedral.tasks import Recognition, Unrecognised, WrongGroup
from mechdihedral.tasks.recognition import MIN_ACCURACY

# A rival setting fits clearly better if it gains this much accuracy, or divides the loss by this much.
# GELU alone can halve the loss of a model that was trained with ReLU.
CLEAR_GAIN = 0.02
CLEAR_LOSS_RATIO = 3
# These change the logits' size, so that a lower loss says nothing. They are doubted if they keep the accuracy.
JUDGED_BY_ACCURACY = ("normalization", "bidirectional")


def interpret(states: Sequence[StateDict], stated: Stated) -> tuple[list[Stored], Recognition]:
    """Find how the last of one run's state dicts is to be read, and read them all so. The others are not run.

    Returns:
        The models in this project's order, and the group and order that the last one showed.

    Raises:
        NeedsSetting: Readings with different logits fit.
        Unrecognised: The answers are not those of the stated task, or of any group.
        InputError: The layout is unknown, or a config cannot be honoured. Each message begins with the file.
    """
    *earlier, last = states
    evidence = None
    try:
        evidence = Evidence(last, stated)
        check_finite(evidence.layout.weights, "It")
        fit, note = _interpret(evidence)
    except InputError as error:
        sentences = [f"{last.file.path}: {error}", *(evidence.passed_over if evidence else [])]
        if evidence and isinstance(error, Unrecognised) and not isinstance(error, WrongGroup):
            sentences.append(f"It was run as {evidence.layout.name}, which it may not be. {OWN_CODE}")
        if isinstance(error, UnknownLayout):
            sentences.append(OWN_CODE)
        raise type(error)(" ".join(sentences)) from error

    reading, found = fit.reading, fit.found
    final = Stored(
        task=found.task, architecture=reading.architecture, weights=reading.weights(found.order), notes=(note,)
    )
    place = next(place for place, layout in evidence.layouts.items() if layout is reading.layout)
    stored = []
    for state in earlier:
        if _shapes(state) != _shapes(last):
            raise InputError(
                f"{state.file.path}: Its tensors differ in name or shape from the last one's; a series is of one run."
            )
        in_the_same_order = {name: state.tensors[name] for name in last.tensors}
        layout = identify(in_the_same_order)[place]
        check_finite(layout.weights, str(state.file.path))
        stored.append(replace(final, weights=replace(reading, layout=layout).weights(found.order)))
    if found.accuracy < 1:
        final = replace(final, notes=(note, notes.unsolved(reading.scores(found)[0])))
    return [*stored, final], found


def _shapes(state: StateDict) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in state.tensors.items()}


def _interpret(evidence: Evidence) -> tuple[Fit[Reading], Note]:
    layout = evidence.layout
    known = {name: Setting(value, "that code base") for name, value in layout.usual.items()} | evidence.settings
    values = {name: setting.value for name, setting in known.items()}
    needed = ("activation", *layout.needed) if "width" in layout.shown else layout.needed
    missing = [name for name in needed if name not in known]
    if evidence.layout_is_open or missing == ["activation"]:
        fit = _by_recorded_loss(evidence, values)
        known.setdefault("activation", Setting(fit.reading.architecture.activation, "the loss that the file records"))
    elif missing:
        raise settings.ask(missing, layout.name)
    else:
        fit = _as_usual(evidence, values)
    _check_presumptions(fit, evidence)
    return fit, _provenance(fit, evidence, known)


def _by_recorded_loss(evidence: Evidence, values: dict[str, Data]) -> Fit[Reading]:
    """The one function that gives the loss which the file records. No activation is chosen for scoring well."""
    activations = [values["activation"]] if "activation" in values else list(ACTIVATIONS)
    fits = _those_that_fit(evidence, values, "activation", activations if evidence.loss_range else [])
    matching = [fit for fit in fits if not fit.found.at_chance and evidence.allows(fit.reading.scores(fit.found)[1])]
    if len(matching) == 1:
        return matching[0]
    if evidence.layout_is_open:
        raise UnknownLayout(
            "Its shapes suit a plain MLP, but weights cannot show a skip connection, a norm or a scale. If it is "
            'nothing but embed, linear, activation, linear, give layout="mlp" (--layout mlp).'
        )
    raise settings.ask(["activation"], evidence.layout.name)


def _as_usual(evidence: Evidence, values: dict[str, Data]) -> Fit[Reading]:
    """The fit under the code base's usual settings. If only others give a group, the user is asked for them."""
    try:
        return _best_fit(evidence, values)
    except WrongGroup:
        raise
    except Unrecognised as error:
        rivals = evidence.rivals
        if "activation" not in evidence.settings and "activation" in values:
            rivals |= {"activation": ("gelu", "quadratic")}
        for name, others in rivals.items():
            if _those_that_fit(evidence, values, name, others):
                raise settings.ask([name], evidence.layout.name, "only an unusual one gives a group") from error
        raise


def _those_that_fit(
    evidence: Evidence, values: dict[str, Data], name: str, options: Iterable[Data]
) -> list[Fit[Reading]]:
    """The fit for each value of one setting under which the answers are a group's."""
    fits = []
    for option in options:
        try:
            fits.append(_best_fit(evidence, values | {name: option}))
        except WrongGroup:
            raise
        except Unrecognised:
            continue
    return fits


def _best_fit(evidence: Evidence, values: dict[str, Data]) -> Fit[Reading]:
    """Of the readings that differ in their tokens or in the order of their layers, the one that the answers pick."""
    expected = evidence.stated.task
    options = [reading for layout in evidence.layouts.values() for reading in readings(layout, values, evidence.length)]
    if not options:
        raise UnknownLayout("Its tokens, classes and positions are not those of a product, with or without '='.")
    sizes = [reading.elements for reading in options]
    first_size = expected.order if expected is not None and expected.order in sizes else sizes[0]
    by_size = {size: [each for each in options if each.elements == size] for size in (first_size, *sorted(sizes))}
    layout = by_size[first_size][0].layout
    try:
        best, *rivals = search(by_size.items(), lambda each: each.recognise(expected, evidence.stated.min_accuracy))
    except Unrecognised as failure:
        if expected is None or expected.order in sizes:
            raise
        counts = f"It has {layout.tokens} tokens and {layout.classes} classes, but {expected.name} has {expected.order}"
        raise WrongGroup(f"{counts} elements. {failure}") from None
    if rivals and best.reading.layout.reordered:
        raise UnknownLayout("Its layers fit together in several orders, and its answers do not single one out.")
    # A vocabulary and positions that have room for "=" and no more were made for it.
    if rivals and layout.attends and layout.positions > best.reading.length + 1:
        raise settings.ask(["equals_token"], layout.name, 'it does as well with a trailing "=" as without')
    return best


def _check_presumptions(fit: Fit[Reading], evidence: Evidence) -> None:
    """Stop if the table or the recorded loss gives reason to doubt a setting that no config gave."""
    if not evidence.rivals and evidence.loss_range is None:
        return
    name = evidence.layout.name
    accuracy, loss = fit.reading.scores(fit.found)
    may_be_other = evidence.loss_range and not evidence.allows(loss) and "activation" not in evidence.settings
    if may_be_other and any(
        evidence.allows(fit.reading.scores(fit.found, activation=other)[1]) for other in ACTIVATIONS
    ):
        raise settings.ask(["activation"], name, "the loss that it records is that of an unusual one")
    for setting, rivals in evidence.rivals.items():
        for rival in rivals:
            its_accuracy, its_loss = fit.reading.scores(fit.found, **{setting: rival})
            if fit.found.at_chance and its_accuracy < MIN_ACCURACY:  # every reading is as poor as another
                continue
            if setting in JUDGED_BY_ACCURACY and its_accuracy >= accuracy:
                raise settings.ask([setting], name, "it does as well with an unusual one")
            is_better = its_accuracy > accuracy + CLEAR_GAIN or its_loss * CLEAR_LOSS_RATIO < loss
            if is_better and not evidence.allows(loss):
                raise settings.ask([setting], name, "it does clearly better with an unusual one")


def _provenance(fit: Fit[Reading], evidence: Evidence, known: Settings) -> Note:
    """The layout, the group, and where each setting that is worth a mention came from."""
    architecture = fit.reading.architecture
    by_origin = defaultdict(list)
    for name in settings.KEYS:
        value = getattr(architecture, name)
        is_unusual = value != getattr(Architecture, name) and name not in evidence.layout.shown
        if name in known and (is_unusual or (name == "activation" and architecture.n_layers)):
            by_origin[f"from {known[name].source}"].append(f"{name} {value}")
        elif name in evidence.rivals or is_unusual:
            is_shown_by_answers = name == "equals_token" and not fit.found.at_chance
            by_origin["from its answers" if is_shown_by_answers else "presumed"].append(f"{name} {value}")
    parts = [f"{', '.join(entries)} ({origin})" for origin, entries in by_origin.items()]
    sentences = [
        f"Read as {evidence.layout.name} on {fit.found.task}, with elements in {fit.found.description}; "
        "results use this project's order."
    ]
    if evidence.layout_is_open:
        sentences.append("That gives the loss that the file records.")
    if parts:
        sentences.append(f"Settings: {'; '.join(parts)}.")
    return Note(" ".join([*sentences, *evidence.passed_over]), "provenance")
