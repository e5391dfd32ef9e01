"""Functions for neural networks."""

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.nn import activations, attention, initializers, normalization
from functrans.nn.activations import *
from functrans.nn.attention import *
from functrans.nn.normalization import *

__all__ = ["initializers"]
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += normalization.__all__


compile_repeats(__name__)
publish(__name__)
