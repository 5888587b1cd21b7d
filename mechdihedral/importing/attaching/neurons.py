"""The layers of neurons in a traced pass.

A layer is a run of elementwise functions, not all affine, whose result goes on to a product with weights; or else it
lies inside one of PyTorch's recurrent kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import nn

from mechdihedral.core import names
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching import kernels
from mechdihedral.importing.attaching.kernels import POST, PRE
from mechdihedral.importing.attaching.sites import Site
from mechdihedral.importing.attaching.taps import Call
from mechdihedral.importing.attaching.tracing import NONLINEAR, PRODUCTS, Trace, Value, hook_points

SECOND = "pre_linear"


@dataclass(frozen=True, kw_only=True, eq=False)
class Neurons:
    """One layer. In a loop, its values are the last position's.

    Attributes:
        pre: Its preactivations.
        post: Its activations, if they were found.
        second: In a gated layer, the branch that multiplies the activation function's result.
        depth: In a kernel, which of its layers this is. `pre` and `post` are then both what the kernel returns.
    """

    pre: Value
    post: Value | None = None
    second: Value | None = None
    depth: int = 0

    @property
    def is_fused(self) -> bool:
        """Whether it lies inside a kernel."""
        return self.pre.function in kernels.RECURRENT and self.post is self.pre

    @property
    def is_recurrent(self) -> bool:
        """Whether it is fused, or in a loop over a word."""
        return self.is_fused or self.pre.repeated is not None

    def sites(self, trace: Trace) -> dict[str, Site]:
        """Its parts that can be shown, by the ends of their hooks' names."""
        if self.is_fused:
            margins = trace.margins_of(self.pre if self.pre.repeated else self.pre.inputs[0])
            parts = (PRE, *reversed(kernels.state_parts(self.pre.function)))
            return {part: Site(place=self.pre.inside((self.depth, part)), margins=margins) for part in parts}
        values = {PRE: self.pre, SECOND: self.second, POST: self.post}
        return {part: site for part, value in values.items() if value and (site := trace.site(value))}

    def precedes(self, other: "Neurons", trace: Trace) -> bool:
        """Whether another layer is computed from this one."""
        if other.post is not None and other.post is self.post:
            return other.depth > self.depth
        return other.pre is self.post or other.pre in trace.after(self.post or self.pre)


def find_neurons(trace: Trace) -> list[Neurons]:
    """Every layer, in order. Where a module has TransformerLens's hooks for its neurons, those say where they are.

    Raises:
        InputError: If a fused layer is given packed sequences.
    """
    found = [*_in_kernels(trace), *(_at_hook_points(trace) or _in_graph(trace))]
    whole = [layer for layer in found if layer.pre.repeated is None or (layer.post and layer.post.repeated)]
    once_each = [layer for layer in whole if not layer.pre.is_an_earlier_turn]
    return sorted(once_each, key=lambda layer: trace.values.index(layer.post or layer.pre))


def _in_kernels(trace: Trace) -> Iterator[Neurons]:
    calls: dict[Call, Value] = {}  # each with the first of its results that the logits depend on
    for value in trace.values:
        if value.function in kernels.RECURRENT and value.made is not None:
            calls.setdefault(value.made.call, value)
    for value in calls.values():
        if isinstance(value.maker, nn.RNNBase) and value.inputs[0].tensor.dim() != 3:
            raise InputError("A recurrent layer is given packed sequences; give it the padded tensor itself.")
        for depth in range(getattr(value.maker, "num_layers", 1)):
            yield Neurons(pre=value, post=value, depth=depth)


def _at_hook_points(trace: Trace) -> list[Neurons]:
    points = hook_points(trace.interface.module)
    shown = {name: value for name, point in points.items() if (value := trace.only_output(point))}
    layers: list[Neurons] = []
    while (pre := names.pre(len(layers))) in shown and (post := names.post(len(layers))) in shown:
        for name in (pre, post):
            shown[name].outputs.insert(0, points[name])
        layers.append(Neurons(pre=shown[pre], post=shown[post], second=follow(shown[pre], trace)[0].second))
    return layers


def _in_graph(trace: Trace) -> list[Neurons]:
    by_post: dict[Value, Neurons] = {}
    explained: set[Value] = set()
    for value in trace.values:
        if value in explained or not _may_be_preactivations(value, trace):
            continue
        layer, run = follow(value, trace)
        if layer.post is None or not trace.next_products(layer.post):
            continue
        # Either branch of a gated layer leads to the product. The one with the activation function is the gate.
        if layer.post not in by_post or any(each.function in NONLINEAR for each in run):
            by_post[layer.post] = replace(layer, pre=_after_bias(value))
            explained.update(run)
    return [by_post[value] for value in trace.values if value in by_post]


def follow(pre: Value, trace: Trace) -> tuple[Neurons, list[Value]]:
    """The layer whose preactivations are `pre`, and the run of values from there to its activations."""
    layer = Neurons(pre=pre)
    run: list[Value] = []
    length = 0
    second = None
    bent = False  # whether a function that is not affine has come since the activations were last moved on
    for value in trace.after(pre, stop=lambda value: not value.is_elementwise):
        operands = [each for each in value.inputs if each.is_learned]  # a mask is as good as a constant
        outside = [each for each in operands if each is not pre and each not in run]
        is_gate = value.function == "mul" and len(outside) == 1 and len(operands) == 2
        if not value.is_elementwise or (outside and not is_gate) or value.is_only_summed:
            continue
        if is_gate:
            second = outside[0]
        is_product = value.function in ("mul", "div") and len(operands) == 2
        bent = bent or is_product or value.function in NONLINEAR
        all_lead_here = all(user is value or user in run for each in run for user in each.users)
        run.append(value)
        if bent and all_lead_here:
            layer = Neurons(pre=pre, post=value, second=second)
            length = len(run)
            bent = False
    return layer, run[:length]


def _after_bias(pre: Value) -> Value:
    """Move on past a bias, or any other affine step that comes before the activation function."""
    while len(pre.users) == 1:
        (user,) = pre.users
        if not user.is_elementwise or user.function in NONLINEAR or len(user.inputs) > 1 or user.place is None:
            break
        pre = user
    return pre


def _may_be_preactivations(value: Value, trace: Trace) -> bool:
    if trace.site(value) is None or not value.is_learned or not value.tensor.is_floating_point():
        return False
    origin = value.origin
    is_attention = origin.function in PRODUCTS and not origin.applies_weights
    return trace.width(value) > 1 and not is_attention and not origin.is_statistic
