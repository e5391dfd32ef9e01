"""Special functions, with SciPy's values and derivatives of any order."""

import sys

from functrans import special
from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.special import *  # noqa: F403

__all__ = []
__all__ += special.__all__

# Pickles of the first release name these functions by modules of this one.
for _part in ("gammas", "gaussian", "hypergeometric", "incomplete", "logarithmic"):
    sys.modules[f"{__name__}.{_part}"] = special


compile_repeats(__name__)
publish(__name__)
