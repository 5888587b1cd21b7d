"""The names of a module's layers, and what the user means by `layers=` and `readout=`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from torch import nn

from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.neurons import Neurons, follow
from mechdihedral.importing.attaching.tracing import SELECTIONS, Trace, hook_points

Named = str | nn.Module  # a submodule, or its name


def submodules(module: nn.Module) -> dict[str, nn.Module]:
    """What can be named in a module: its submodules, without torch.compile's wrappers, and its hook points."""
    named = module.named_modules(remove_duplicate=False)
    return {name.replace("._orig_mod", ""): part for name, part in named if name} | hook_points(module)


def by_name(found: Sequence[Neurons], parts: dict[str, nn.Module], trace: Trace) -> dict[str, Neurons]:
    """Each layer under the submodule that outputs its preactivations, or else its function and turn, as in "relu:0"."""
    name_of: dict[nn.Module | None, str] = {part: name for name, part in parts.items()}

    def name(layer: Neurons) -> str:
        if layer.is_fused:
            siblings = [other for other in found if other.is_fused and other.pre.maker is layer.pre.maker]
            kernel = name_of.get(layer.pre.maker, layer.pre.function)
            return kernel if len(siblings) == 1 else f"{kernel}:{siblings.index(layer)}"
        for part in (*layer.pre.outputs, *parts.values()):
            if trace.only_output(part) is layer.pre:
                return name_of[part]
        assert layer.post is not None
        alike = [value for value in trace.values if value.function == layer.post.function]
        first_turn, *_ = layer.post.turns or [layer.post]
        return f"{layer.post.function}:{alike.index(first_turn)}"

    return {name(layer): layer for layer in found}


def choose(
    wanted: Iterable[Named], candidates: dict[str, Neurons], parts: dict[str, nn.Module], trace: Trace
) -> dict[str, Neurons]:
    """The layers that the user has named.

    Raises:
        InputError: If a name is not that of a layer. The message lists those that are.
    """
    advice = f"pass layers={list(candidates)} or some of those, or leave it out"
    if not candidates:
        advice = "name a submodule that outputs preactivations, since no activation function was found"
    chosen: dict[str, Neurons] = {}
    for name in (_as_name(each, parts) for each in wanted):
        if name not in candidates and name not in parts:
            close = get_close_matches(name, [*candidates, *parts], n=1)
            guess = f" (did you mean {close[0]!r}?)" if close else ""
            raise InputError(f"Unknown submodule {name!r}{guess}; {advice}.")
        try:
            layer = candidates.get(name) or _layer_of(parts[name], list(candidates.values()), trace)
        except InputError as error:
            raise InputError(f"{name!r} {error}; {advice}.") from None
        for earlier, other in chosen.items():
            shares_values = other.pre is layer.pre or (other.post is not None and other.post is layer.post)
            if shares_values and other.depth == layer.depth:
                raise InputError(f"{earlier!r} and {name!r} are parts of one layer; {advice}.")
            if layer.precedes(other, trace):
                raise InputError(f"{name!r} runs before {earlier!r}; list the layers in the order in which they run.")
        chosen[name] = layer
    return chosen


def _as_name(part: object, parts: dict[str, nn.Module]) -> str:
    if isinstance(part, str):
        return part
    for name, each in parts.items():
        if each is part:
            return name
    raise InputError(f"layers= and readout= take the names of submodules, not {type(part).__name__}.")


def _layer_of(part: nn.Module, found: list[Neurons], trace: Trace) -> Neurons:
    """The layer of a submodule that outputs its preactivations, or leads to them, or holds the whole layer."""
    runs = trace.outputs.get(part, [])
    if len(runs) != 1:
        raise InputError(f"runs {len(runs)} times in a forward pass, and a layer must run once")
    (output,) = runs
    if output is not None:
        output.outputs.insert(0, part)  # so that it is tapped there
    beginning = [layer for layer in found if layer.pre is output]
    inside = [layer for layer in found if layer.post in trace.made_in[part]]
    if beginning or len(inside) == 1:
        return (beginning or inside)[0]
    if inside:
        raise InputError(f"holds {len(inside)} layers of neurons")
    if output is None or output not in trace.values or trace.site(output) is None:
        raise InputError("does not output a vector for each input, on the way to the logits")
    followed, _ = follow(output, trace)
    if followed.post is not None:
        return followed

    # No known activation function follows it directly.
    reached = trace.after(output, stop=lambda value: value.applies_weights)
    before_weights = [value for value in reached if not value.applies_weights]
    for layer in found:
        if layer.pre not in before_weights:
            continue
        steps = before_weights[: before_weights.index(layer.pre) + 1]
        alone = all(each is output or each in steps for value in steps for each in value.inputs)
        if alone and not layer.is_fused and layer.pre.tensor.shape == output.tensor.shape:  # only a norm lies between
            return replace(layer, pre=output)
        return layer  # the output is one term of the preactivations, or both branches of a gated layer
    if all(value.function in SELECTIONS for value in before_weights):  # it is itself the activations
        return Neurons(pre=output, post=output)
    products = trace.next_products(output)
    if len(products) == 1 and products[0].inputs[0].tensor.shape == output.tensor.shape:
        return Neurons(pre=output, post=products[0].inputs[0])
    return Neurons(pre=output)


def require_head(readout: Named, trace: Trace) -> None:
    """Check that what the user calls the readout makes the logits, so that we mean the same model."""
    advice = "name the last linear layer, or leave readout= out"
    module = trace.interface.module
    parts = submodules(module)
    name = _as_name(readout, parts)
    parameters = dict(module.named_parameters(remove_duplicate=False))
    if name not in parts and name not in parameters:
        raise InputError(f"Unknown submodule {name!r}; {advice}.")
    if not trace.matmuls:
        raise InputError(f"The logits come from no product with weights, so {name!r} is no readout; leave it out.")
    last = trace.matmuls[-1]
    made = trace.made_in.get(parts[name], []) if name in parts else []
    if last in made:
        return
    # The weights of a tied or embedding readout are used without a call of their module.
    weights = [parameters[name]] if name in parameters else list(parts[name].parameters())
    features = trace.width(last.inputs[0])
    fits = any(weight.dim() == 2 and features in weight.shape for weight in weights)
    if not fits or any(value.applies_weights for value in made):
        raise InputError(f"The output of {name!r} is not the logits; {advice}.")
