"""Internal: what `scipy.special` exports, placed under `lax`, `random` and `nn`, which use it."""

import sys

from functrans.numpy.protocols import COUNTERPARTS
from functrans.special import gammas, gaussian, hypergeometric, incomplete, logarithmic
from functrans.special.gammas import *
from functrans.special.gaussian import *
from functrans.special.hypergeometric import *
from functrans.special.incomplete import *
from functrans.special.logarithmic import *

__all__ = []
__all__ += gammas.__all__
__all__ += gaussian.__all__
__all__ += hypergeometric.__all__
__all__ += incomplete.__all__
__all__ += logarithmic.__all__

COUNTERPARTS["scipy.special"] = sys.modules[__name__]
