"""The hook names that every architecture shares."""

TOKENS = "hook_tokens"
SCALE = "ln_final.hook_scale"
LOGITS = "unembed.hook_out"


def pre(layer: int) -> str:
    """Preactivations, [row, position, neuron]; `cache["pre", layer]`."""
    return f"blocks.{layer}.mlp.hook_pre"


def post(layer: int) -> str:
    """Activations, [row, position, neuron]; `cache["post", layer]`."""
    return f"blocks.{layer}.mlp.hook_post"


def pattern(layer: int) -> str:
    """A transformer's attention, [row, head, query, key]."""
    return f"blocks.{layer}.attn.hook_pattern"
