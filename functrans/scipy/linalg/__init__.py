"""SciPy's linear algebra under JAX's names. A matrix with no answer gives NaN, not an error.

As in JAX, the arguments that only tune SciPy's speed (`overwrite_a`, `check_finite`, `lwork` and
their kin) are accepted and change nothing: no input is written to, and NaN in gives NaN out.
"""

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.scipy.linalg import decompositions, functions, solving, structured
from functrans.scipy.linalg.decompositions import *
from functrans.scipy.linalg.functions import *
from functrans.scipy.linalg.solving import *
from functrans.scipy.linalg.structured import *

__all__: list[str] = []
__all__ += decompositions.__all__
__all__ += functions.__all__
__all__ += solving.__all__
__all__ += structured.__all__


compile_repeats(__name__)
publish(__name__)
