"""Signal processing."""

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.scipy.signal import convolution, spectral
from functrans.scipy.signal.convolution import *
from functrans.scipy.signal.spectral import *

__all__ = []
__all__ += convolution.__all__
__all__ += spectral.__all__


compile_repeats(__name__)
publish(__name__)
