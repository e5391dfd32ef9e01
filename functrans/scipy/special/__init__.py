"""Special functions, with SciPy's values and derivatives of any order."""

from functrans.scipy.special import gammas, gaussian, hypergeometric, incomplete, logarithmic
from functrans.scipy.special.gammas import *
from functrans.scipy.special.gaussian import *
from functrans.scipy.special.hypergeometric import *
from functrans.scipy.special.incomplete import *
from functrans.scipy.special.logarithmic import *

__all__ = []
__all__ += gammas.__all__
__all__ += gaussian.__all__
__all__ += hypergeometric.__all__
__all__ += incomplete.__all__
__all__ += logarithmic.__all__
