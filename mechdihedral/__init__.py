"""Train and reverse-engineer networks that multiply group elements."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# TransformerLens takes seconds to import, so each name loads on first use.
_SUBPACKAGES = (
    "checkpoints",
    "experiments",
    "groups",
    "hooks",
    "models",
    "paper",
    "probes",
    "sweeps",
    "tasks",
    "training",
    "viz",
)
_HOMES = {
    "InputError": "errors",
    "load": "checkpoints",
    "reproduce": "paper",
    "save": "checkpoints",
    "sweep": "sweeps",
    "train": "training",
    "train_many": "training",
}
__all__ = [*_SUBPACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
