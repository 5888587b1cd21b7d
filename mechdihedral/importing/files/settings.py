"""What other people's configs say about a model's function, in the terms of `Architecture`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from mechdihedral.errors import InputError
from mechdihedral.importing.files.configs import Config
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.models import ACTIVATIONS

OWN_CODE = "To run its own code, give --module model.py:build, or in Python use hooks.attach."
TYPO_LIKENESS = 0.88  # attn_coef is this near to attn_coeff, and use_attn_in is not to use_attn_scale


class NeedsSetting(InputError):
    """Weights that several functions fit. The message names the setting that would tell them apart."""


@dataclass(frozen=True)
class Setting:
    """The value of one field of `Architecture`, and where it came from."""

    value: Data
    source: str


Settings = dict[str, Setting]


def _squashed(value: Data) -> str:
    """A name without its case and punctuation. A class or function stands for its own name."""
    name = getattr(value, "__name__", value)
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


def _choice(choices: dict[str, Data]) -> Callable[[Data], Data]:
    return lambda value: choices[_squashed(value)]


_activation = _choice(
    {_squashed(name): name for name in ACTIVATIONS}
    | dict.fromkeys(("gelufast", "gelutanh", "gelupytorchtanh"), "gelu_new")
    | dict.fromkeys(("quad", "square"), "quadratic")
    | {"swish": "silu"}
)
_normalization = _choice(
    {"none": None, "false": None, "ln": "LN", "layernorm": "LN", "rms": "RMS", "rmsnorm": "RMS"}
    | {"lnpre": "LNPre", "rmspre": "RMSPre"}
)
_switch = _choice({"true": True, "1": True, "false": False, "0": False, "none": False})


def _optional_number(value: Data) -> float | None:
    return None if value is None else float(value)


def _scale(value: Data) -> float | None:
    """TransformerLens writes -1 for its default."""
    return None if value == -1 else _optional_number(value)


# For each field of Architecture, the keys that give it, and how to read each.
KEYS: dict[str, dict[str, Callable[[Data], Data]]] = {
    "activation": dict.fromkeys(
        (
            "activation",
            "act_fn",
            "act_type",
            "act",
            "activation_fn",
            "activation_function",
            "hidden_act",
            "nonlinearity",
        ),
        _activation,
    ),
    "normalization": dict.fromkeys(("normalization", "normalization_type"), _normalization),
    "heads": dict.fromkeys(("heads", "n_heads", "num_heads", "n_head"), int),
    "equals_token": dict.fromkeys(("equals_token", "eqn_sign"), _switch),
    "attention_mix": dict.fromkeys(("attention_mix", "attn_coeff"), _optional_number),
    "attention_scale": dict.fromkeys(("attention_scale", "attn_scale"), _scale),
    "norm_epsilon": dict.fromkeys(("norm_epsilon", "norm_eps", "layer_norm_eps", "layer_norm_epsilon", "eps"), float),
    "bidirectional": {
        "bidirectional": _switch,
        "causal": lambda value: not _switch(value),
        "attention_dir": lambda value: value != "causal",  # as TransformerLens reads it
    },
}
EVERY_KIND = ("activation", "normalization")  # the others are a transformer's
SPELLED = {"attention_mix": "attention mix (attn_coeff)", "normalization": "normalization (None, LNPre or RMSPre)"}

# Keys that change the function in ways that no architecture here has, with the values that leave it as it is
OFF = (None, False)
NO_CAP = (None, 0, -1)
UNSUPPORTED = {
    "logit_scale": (None, 1),
    "output_logits_soft_cap": NO_CAP,
    "diff_vocab": OFF,
    "gated_mlp": OFF,
    "scale_embedding": OFF,
    "use_batchnorm": OFF,
    "batch_norm": OFF,
}
UNSUPPORTED_IN_TRANSFORMERS = {
    "positional_embedding_type": (None, "standard", "learned"),
    "attn_scores_soft_cap": NO_CAP,
    "clip_qkv": OFF,
    "norm_first": (None, True),
    "num_experts": OFF,
    "parallel_attn_mlp": OFF,
    "post_embedding_ln": OFF,
    "rmsnorm_uses_offset": OFF,
    "rope": OFF,
    "scale_attn_by_inverse_layer_idx": OFF,
    "use_attention_sinks": OFF,
    "use_local_attn": OFF,
    "use_logn_attn": OFF,
    "use_normalization_before_and_after": OFF,
    "use_qk_norm": OFF,
    "use_rope": OFF,
}


def look_up(configs: Sequence[Config], key: str) -> Setting | None:
    """A key's value in the first config that has it."""
    for config in configs:
        for value in config.get(key).values():
            return Setting(value, config.source)
    return None


def read_settings(configs: Sequence[Config], *, attends: bool, unscaled: float | None = 1.0) -> Settings:
    """The settings that some configs give. Where they differ, the earlier config counts.

    Args:
        configs: The most trusted first.
        attends: Whether the model is a transformer. Scripts that train several kinds share one config, so a
            transformer's settings mean nothing for an MLP.
        unscaled: The attention scale that `use_attn_scale=False` stands for.

    Raises:
        InputError: A config asks for something that no architecture here does.
    """
    _refuse_unsupported(configs, UNSUPPORTED | UNSUPPORTED_IN_TRANSFORMERS if attends else UNSUPPORTED)
    settings = {}
    for name in KEYS if attends else EVERY_KIND:
        for config in configs:
            setting = _read_one(config, name)
            if name == "attention_scale" and _is_unscaled(config):
                setting = Setting(unscaled, config.source)
            if setting is not None:
                settings[name] = setting
                break
    return settings


def _is_unscaled(config: Config) -> bool:
    """The switch may be text, as in a safetensors file's metadata."""
    return any(_squashed(value) in ("false", "0") for value in config.get("use_attn_scale").values())


def _read_one(config: Config, name: str) -> Setting | None:
    found = {}
    for key, value in config.get(*KEYS[name]).items():
        if value is None and name in ("activation", "heads", "norm_epsilon", "bidirectional"):  # left unset
            continue
        try:
            found[key] = KEYS[name][key](value)
        except (KeyError, TypeError, ValueError) as error:
            known = f" (it knows {', '.join(ACTIVATIONS)})" if name == "activation" else ""
            raise InputError(
                f"In {config.source}, {key} is {value!r}, which load cannot honour{known}. {OWN_CODE}"
            ) from error
    if len(set(found.values())) > 1:
        raise InputError(
            f"In {config.source}, {' and '.join(found)} disagree. Say which holds with config={{{name!r}: ...}}."
        )
    return Setting(next(iter(found.values())), config.source) if found else None


def _refuse_unsupported(configs: Sequence[Config], harmless: dict[str, tuple[Data, ...]]) -> None:
    for key, allowed in harmless.items():
        setting = look_up(configs, key)
        if setting is not None and setting.value not in allowed:
            raise InputError(f"In {setting.source}, {key} is {setting.value!r}, which load cannot honour. {OWN_CODE}")


def refuse_typos(config: Config) -> None:
    """Stop at a key in the user's config that is nearly one that gives a setting, which would go unheeded."""
    for name, keys in KEYS.items():
        if name == "heads" or config.get(*keys):
            continue
        for key in config.values:
            close = get_close_matches(key, keys, n=1, cutoff=TYPO_LIKENESS)
            if close:
                raise InputError(f"In {config.source}, {key!r} means nothing to load. Did you mean {close[0]!r}?")


def ask(names: Sequence[str], layout: str, doubt: str = "weights cannot tell") -> NeedsSetting:
    """The error that asks for some settings of a layout. It suggests no value, since several may score alike."""
    spelled = " or ".join(SPELLED.get(name, name) for name in names)
    entries = ", ".join(f"{name!r}: ..." for name in names)
    how = f"config={{{entries}}} or the path of their config (--config)"
    if list(names) == ["activation"]:
        how = f"activation= (--activation: {', '.join(ACTIVATIONS)}) or the path of their config (config=, --config)"
    return NeedsSetting(f"It is {layout}, but no config of its own gives its {spelled}, and {doubt}. Give {how}.")
