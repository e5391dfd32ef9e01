"""Functions for neural networks."""

import importlib
from types import ModuleType

from functrans.nn import activations, attention, normalization
from functrans.nn.activations import *
from functrans.nn.attention import *
from functrans.nn.normalization import *

__all__ = ["initializers"]
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += normalization.__all__


def __getattr__(name: str) -> ModuleType:
    # The initializers need `functrans.random`, which needs this module.
    if name == "initializers":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
