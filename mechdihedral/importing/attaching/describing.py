"""The notes that say how a module was attached. They go with every result."""

from collections.abc import Iterator

from mechdihedral.core import names
from mechdihedral.importing.attaching.calling import ENCODED, PLAIN, CallOptions
from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.kernels import PRE
from mechdihedral.importing.attaching.neurons import SECOND
from mechdihedral.importing.attaching.wiring import Layer, Wiring
from mechdihedral.notes import Note, unsolved
from mechdihedral.tasks import Recognition, Running

AT_CHANCE = Note(
    "That is chance. If the model is trained, it is fed or read wrongly (see encode= and classes=), it computes "
    "another table (see tasks.from_table), or it is wrong too often for an order of its own to be found.",
    "unsolved",
)


def describe(interface: Interface, found: Recognition, options: CallOptions, wiring: Wiring) -> tuple[Note, ...]:
    """All that `attach` decided for the user, and what the results must be read with."""
    task = interface.task
    provenance = [*_calling(interface, found, options), *_layers(wiring)]
    if isinstance(task, Running):
        provenance += _words(interface, task, wiring)
    notes = [Note(text, "provenance") for text in provenance]
    notes += [_gated(index, layer) for index, layer in enumerate(wiring.layers) if SECOND in layer.sites]
    if found.accuracy < 1:
        notes.append(unsolved(found.accuracy, task.length if isinstance(task, Running) else None))
    if found.at_chance:
        notes.append(AT_CHANCE)
    return tuple(notes)


def _calling(interface: Interface, found: Recognition, options: CallOptions) -> Iterator[str]:
    if found.task.relabelling is not None:
        yield f"The module computes {found.task}."
    if found.relabelled:
        yield f"The module numbers the elements in {found.description}; results are in the task's order."
    if interface.equals_token:
        yield f'The token {interface.equals} ("=") is added after the factors.'
    elif interface.form == ENCODED and not isinstance(interface.task, Running):
        yield 'No "=" token is added before encode=.'
    if interface.form != PLAIN:
        yield f"The module is given {interface.form}."
    classes = int(found.order.max()) + 1
    if interface.width > classes:
        which = f"the first {classes}" if options.classes is None else f"the {classes} that classes= picks"
        yield f"Of the module's {interface.width} logits, {which} are the answers; scores leave out the others."
    if interface.softmax is not None:
        yield f"The logits are read before the module's final {interface.softmax.function}."


def _layers(wiring: Wiring) -> Iterator[str]:
    if wiring.layers:
        listed = ", ".join(f"{layer.name} (layer {index})" for index, layer in enumerate(wiring.layers))
        yield f"The neurons are those of {listed}."
    elif not wiring.candidates:
        yield "No layer of neurons was found. If the module has one, name it in layers=."
    for index, layer in enumerate(wiring.layers):
        positions = layer.sites[PRE].joined
        if positions is not None and len(positions) == 1:
            yield f"The answer reads layer {index} at position {positions[0]}, so that is the position shown."
        elif positions is not None:
            yield (
                f"The answer reads layer {index} at positions {', '.join(map(str, positions))}, so these are shown "
                "side by side: a neuron counts once for each."
            )


def _words(interface: Interface, task: Running, wiring: Wiring) -> Iterator[str]:
    if task.generators is not None and interface.elements is not None:
        tokens = ", ".join(f"{task.names[each]} is {interface.elements[each]}" for each in task.generators)
        yield f"Among the module's tokens, {tokens}."
    if any(interface.margins):
        before, after = interface.margins
        yield f"Of the module's positions, {before} come before the word and {after} after; hooks show only the word's."
    if interface.longest < task.lengths[-1]:
        yield f"The module reads words of up to {interface.longest}."
    if wiring.unshown:
        yield f"The neurons of {', '.join(wiring.unshown)} could not be followed through a word, and are not shown."
    if not wiring.carried and (wiring.recurs or names.resid_post(0) not in wiring.sites):
        yield "No state was found that alone decides the later answers, so there is no model.step()."


def _gated(index: int, layer: Layer) -> Note:
    return Note(
        f"Layer {index} is gated. Clusters and fits describe the branch {layer.name}, and substitution leaves the "
        f"second branch ({names.pre_linear(index)}) as it is. Ablations and contributions use the product of the two.",
        "caution",
    )
