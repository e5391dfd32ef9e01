"""Internal: what `scipy.special` exports, placed under `lax`, `random` and `nn`, which use it."""

import sys

from functrans.numpy.protocols import COUNTERPARTS
from functrans.special import (
    bessel,
    elliptic,
    gammas,
    gaussian,
    hypergeometric,
    incomplete,
    lambert,
    logarithmic,
)
from functrans.special.bessel import *
from functrans.special.elliptic import *
from functrans.special.gammas import *
from functrans.special.gaussian import *
from functrans.special.hypergeometric import *
from functrans.special.incomplete import *
from functrans.special.lambert import *
from functrans.special.logarithmic import *

__all__ = []
__all__ += bessel.__all__
__all__ += elliptic.__all__
__all__ += gammas.__all__
__all__ += gaussian.__all__
__all__ += hypergeometric.__all__
__all__ += incomplete.__all__
__all__ += lambert.__all__
__all__ += logarithmic.__all__

COUNTERPARTS["scipy.special"] = sys.modules[__name__]
