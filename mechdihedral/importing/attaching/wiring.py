"""Decide where an attached model listens to its module, and confirm each place by editing it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mechdihedral.core import names
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching import kernels, naming
from mechdihedral.importing.attaching.kernels import POST, PRE
from mechdihedral.importing.attaching.loops import mark_loops
from mechdihedral.importing.attaching.neurons import Neurons, find_neurons
from mechdihedral.importing.attaching.sites import Site
from mechdihedral.importing.attaching.streams import find_embeddings, find_stream
from mechdihedral.importing.attaching.tracing import NONLINEAR, Trace, Value, hook_points
from mechdihedral.importing.attaching.trials import Trial
from mechdihedral.tasks import Running

RESCALINGS = ("layer_norm", "rms_norm", "softmax")  # each neuron stays itself, though it feels all the others
# The probes would take a hook with such a name for one of the model's own, which only the wiring may give.
RESERVED = (".mlp.hook_pre", ".mlp.hook_post", ".mlp.hook_pre_linear", names.TOKENS, names.LOGITS)

Found = TypeVar("Found")


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer of neurons, ready to be tapped.

    Attributes:
        name: What `layers=` calls it.
        sites: As `Neurons.sites` gives them. The activations are left out unless an edit has confirmed them.
        is_recurrent: Whether it is fused, or in a loop over a word.
        earlier_positions_matter: Whether its neurons reach the answer from positions that are shown before the last.
        targets: The products with weights that the activations enter, if later neurons follow. Otherwise they go to
            the logits.
        norms: The divisors on the way there.
        bends: The functions on the way that are not affine, and no part of a norm.
    """

    name: str
    sites: dict[str, Site]
    is_recurrent: bool
    earlier_positions_matter: bool
    targets: tuple[Site, ...] = ()
    norms: tuple[Site, ...] = ()
    bends: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """Everything that an attached model listens to.

    Attributes:
        sites: By the names of their hooks.
        layers: The neurons.
        candidates: The names of all the layers that were found, whether or not they were chosen.
        unshown: The layers that are left out, since they could not be followed through every position of a word.
        carried: The hooks of all that one position hands to the next, where that has been shown.
        recurs: Whether anything seems to be handed on, shown or not.
    """

    sites: dict[str, Site]
    layers: list[Layer]
    candidates: list[str]
    unshown: list[str]
    carried: tuple[str, ...]
    recurs: bool


def wire(trace: Trace, wanted: Iterable[naming.Named] | None) -> Wiring:
    """Find a traced module's state, and its neurons: the layers that the user wants, or with None all."""
    parts = naming.submodules(trace.interface.module)
    trial = Trial(trace)
    on_words = isinstance(trace.interface.task, Running)
    handed_on = mark_loops(trace) if on_words else []
    found = find_neurons(trace)
    in_kernels = [site for each in found if each.is_fused for part, site in each.sites(trace).items() if part != PRE]
    if in_kernels and not trial.leaves_the_answer(in_kernels):
        raise InputError("The module's recurrent layers do not give their own answers when they are run step by step.")

    sites = _own_hooks(trace)
    vectors = {} if names.EMBED in sites else find_embeddings(trace, parts)
    candidates = every = naming.by_name(found, parts, trace)
    state: list[Site] = []
    if on_words:
        if names.resid_post(0) not in sites:
            vectors |= find_stream(trace)
        vectors = _following_the_word(vectors, lambda site: [site], trial)
        candidates = _following_the_word(every, lambda neurons: neurons.sites(trace).values(), trial)
        in_loops = [trace.site(value) for value in handed_on if value.function not in kernels.RECURRENT]
        state = next(filter(trial.hold_the_state, [in_kernels, [*in_kernels, *filter(None, in_loops)]]), [])

    chosen = candidates if wanted is None else naming.choose(wanted, candidates, parts, trace)
    layers = [_confirm(name, neurons, found, trace, trial) for name, neurons in chosen.items()]
    sites |= vectors
    for index, layer in enumerate(layers):
        sites |= {f"blocks.{index}.mlp.hook_{part}": site for part, site in layer.sites.items()}
    unnamed = [site for site in state if site not in sites.values()]
    sites |= {f"blocks.{index}.mlp.hook_state": site for index, site in enumerate(unnamed)}
    name_of = {site: name for name, site in sites.items()}
    return Wiring(
        sites=sites,
        layers=layers,
        candidates=list(candidates),
        unshown=[name for name in every if name not in candidates],
        carried=tuple(name_of[site] for site in state),
        recurs=bool(in_kernels or handed_on),
    )


def _own_hooks(trace: Trace) -> dict[str, Site]:
    """The module's hook points that run once, and show something for each row."""
    shown = {}
    for name, point in hook_points(trace.interface.module).items():
        value = trace.only_output(point)
        if value is not None and len(value.tensor) == len(trace.tokens) and not name.endswith(RESERVED):
            shown[name] = Site(place=point, layout=names.position_axis(name), margins=trace.interface.margins)
    return shown


def _following_the_word(
    named: dict[str, Found], sites_of: Callable[[Found], Iterable[Site]], trial: Trial
) -> dict[str, Found]:
    """Those of some findings whose sites line up with any word. Usually all do, which one trial shows."""
    if trial.follow_the_word(site for found in named.values() for site in sites_of(found)):
        return named
    return {name: found for name, found in named.items() if trial.follow_the_word(sites_of(found))}


def _confirm(name: str, neurons: Neurons, found: Sequence[Neurons], trace: Trace, trial: Trial) -> Layer:
    on_words = isinstance(trace.interface.task, Running)
    sites = neurons.sites(trace)
    count = trace.positions(neurons.pre.inputs[0] if neurons.is_fused else neurons.pre)
    positions = [0, -1] if on_words else range(count)
    has_activations = POST in sites and (neurons.is_recurrent or _is_neuronwise(neurons, trace, trial))
    read = trial.positions_read(sites[POST], positions) if has_activations else ()
    if not read:  # the module may go on with a tensor other than the one that is tapped
        sites.pop(POST, None)
        read = trial.positions_read(sites[PRE], positions)
    if not read:
        raise InputError(f"Editing {name!r} does not change the answer; pass layers= without it.")

    # The probes read one position. Where others write to the logits too, or instead, they are shown as that one.
    later = [other for other in found if neurons.precedes(other, trace)]
    direct = read
    if neurons.is_fused and not later and not on_words:  # an edit of what the kernel returns does not flow on
        outputs = trace.site(neurons.pre) if neurons.pre.made and not neurons.pre.made.item else None
        direct = read[-1:] if outputs is None else trial.positions_read(outputs, positions)
    joins = not on_words and (positions[-1] not in direct if later else direct != (positions[-1],))
    layer = Layer(
        name=name,
        sites={part: replace(site, joined=direct if joins else None) for part, site in sites.items()},
        is_recurrent=neurons.is_recurrent,
        earlier_positions_matter=not joins and len(read) > 1,
    )
    if neurons.post is None or POST not in sites:
        return layer
    if later and neurons.is_recurrent:
        return replace(layer, targets=(later[0].sites(trace)[PRE],))
    count = trace.positions(trace.logits if neurons.post.repeated else neurons.post)
    return _with_route(layer, neurons.post, count, trace, is_last=not later)


def _is_neuronwise(neurons: Neurons, trace: Trace, trial: Trial) -> bool:
    """Whether each of the activations is that of one preactivation."""
    if neurons.post is None or trace.width(neurons.post) != trace.width(neurons.pre):
        return False
    between = trace.after(neurons.pre, stop=lambda value: value is neurons.post)
    rescaled = any(value.function in RESCALINGS or value.is_statistic for value in between)
    sites = neurons.sites(trace)
    return rescaled or trial.is_neuronwise(sites[PRE], sites[POST])


def _with_route(layer: Layer, activations: Value, positions: int, trace: Trace, *, is_last: bool) -> Layer:
    """A layer with what lies between its activations, which have some number of positions, and their targets."""
    targets = []
    for product in [] if is_last else trace.next_products(activations):
        target = trace.site(product)
        if target is not None:
            joined = layer.sites[POST].joined if trace.positions(product) == positions else None
            targets.append(replace(target, joined=joined))
    between = trace.after(activations, stop=lambda value: value.applies_weights and bool(targets))
    norms = []
    for value in between:
        site = trace.site(value)
        if site and trace.positions(value) in (1, positions) and _is_norm(value, {activations, *between}):
            norms.append(replace(site, place=value.inside(kernels.DIVISOR), overwritten=False))
    bends = dict.fromkeys(value.function for value in between if _is_bend(value, trace))
    return replace(layer, targets=tuple(targets), norms=tuple(norms), bends=tuple(bends))


def _is_norm(value: Value, dependent: set[Value]) -> bool:
    """Whether a value is made by one of PyTorch's norms, or by the last step of one that is written by hand."""
    if value.function in ("mul", "div"):
        has_divisor = any(each in dependent and each.tensor.shape[-1] == 1 for each in value.inputs)
        return has_divisor and value.tensor.shape[-1] > 1
    return value.function in kernels.NORMS


def _is_bend(value: Value, trace: Trace) -> bool:
    in_a_norm = trace.width(value) == 1 or value.is_only_summed
    attends = "attention" in value.function or "softmax" in value.function
    return attends or (value.function in NONLINEAR and not in_a_norm)
