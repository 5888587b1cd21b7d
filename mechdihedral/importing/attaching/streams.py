"""The embeddings, and a transformer's residual stream, in a traced pass."""

from torch import nn

from mechdihedral.core import names
from mechdihedral.importing.attaching.sites import Site
from mechdihedral.importing.attaching.tracing import PRODUCTS, Trace, Value

LOOKUPS = ("embedding", "getitem", "index_select")


def find_embeddings(trace: Trace, parts: dict[str, nn.Module]) -> dict[str, Site]:
    """Each `nn.Embedding`'s output and, as "hook_embed", the first tensor with a looked-up vector for each token."""
    tokens = trace.interface.own_tokens(trace.tokens).shape[1] + sum(trace.interface.margins)
    lookups = [value for value in trace.values if _is_lookup(value)]
    found: dict[str, Site | None] = {}
    for value in trace.values:
        of_lookups = all(each in lookups for each in value.inputs)
        same_entries = value.tensor.numel() == sum(each.tensor.numel() for each in value.inputs)
        rearranged = value.function in ("stack", "permute", "einsum") and of_lookups and same_entries
        if (value in lookups or rearranged) and trace.positions(value) == tokens:
            found.setdefault(names.EMBED, trace.site(value))
    for name, part in parts.items():
        output = trace.only_output(part)
        if isinstance(part, nn.Embedding) and output is not None and output in lookups:
            found[f"{name}.hook_out"] = trace.site(output)
    return {name: site for name, site in found.items() if site is not None}


def _is_lookup(value: Value) -> bool:
    by_index = not any(each.tensor.is_floating_point() for each in value.inputs)
    return value.function in LOOKUPS and by_index and value.varies


def find_stream(trace: Trace) -> dict[str, Site]:
    """The stream before and after each block, under TransformerLens's names.

    All that the logits know of the tokens passes through it. A block begins with attention, and ends with the last sum
    before the next one's attention or, where it is a submodule in a list, with that submodule's output.
    """
    narrows = [value for value in _narrows(trace) if trace.lines_up(value)]
    blocks = _listed_blocks(trace.interface.module)
    start = None
    ends: list[Value] = []
    attends = False
    for value in trace.values:
        if _is_attention(value):
            attends = True
        elif value not in narrows:
            continue
        elif not attends and not ends:
            start = value
        elif value.function == "add" and len(value.inputs) == 2:
            ends[len(ends) if attends else -1 :] = [value]
            attends = False
        elif ends and not attends and any(ends[-1] in trace.made_in[part] for part in blocks & {*value.outputs}):
            ends[-1] = value  # as after a norm that follows the sum

    sites: dict[str, Site | None] = {}
    for block, (before, after) in enumerate(zip([start, *ends], ends, strict=False)):
        sites[names.resid_pre(block)] = None if before is None else trace.site(before)
        sites[names.resid_post(block)] = trace.site(after)
    return {name: site for name, site in sites.items() if site is not None}


def _narrows(trace: Trace) -> list[Value]:
    """The values that every path from the tokens' embedding to the logits passes through."""
    embedding = next((value for value in trace.values if value.is_learned and value.varies), None)
    narrows = []
    awaited: set[Value] = set()
    for value in [] if embedding is None else [embedding, *trace.after(embedding)]:
        awaited.discard(value)
        if not awaited:
            narrows.append(value)
        awaited.update(value.users)
    return narrows


def _is_attention(value: Value) -> bool:
    return "attention" in value.function or (value.function in PRODUCTS and len(value.inputs) > 1)


def _listed_blocks(module: nn.Module) -> set[nn.Module]:
    """The items of each list whose items are all of one class."""
    lists = [part for part in module.modules() if isinstance(part, nn.ModuleList | nn.Sequential)]
    return {block for each in lists if len({type(block) for block in each}) == 1 for block in each}
