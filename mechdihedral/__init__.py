"""Train and reverse-engineer networks that multiply group elements."""

import warnings

import lazy_loader

__version__ = "0.3.2"

# TransformerLens imports tqdm's notebook bar, which complains of a missing ipywidgets. No bar of ours needs that.
warnings.filterwarnings("ignore", "IProgress not found", module="tqdm")

# The names are listed in __init__.pyi, and load on first use, since torch and TransformerLens take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
