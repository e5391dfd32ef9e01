"""NumPy's linear algebra under JAX's names. A matrix with no answer gives NaN, not an error."""

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.numpy.linalg import decompositions, norms, products, solving
from functrans.numpy.linalg.decompositions import *
from functrans.numpy.linalg.norms import *
from functrans.numpy.linalg.products import *
from functrans.numpy.linalg.solving import *

__all__: list[str] = []
__all__ += decompositions.__all__
__all__ += norms.__all__
__all__ += products.__all__
__all__ += solving.__all__


compile_repeats(__name__)
publish(__name__)
