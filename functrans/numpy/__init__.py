"""NumPy's functions under JAX's names, for every transform. Values and dtypes are NumPy's."""

import sys

from numpy import e, euler_gamma, inf, nan, newaxis, pi

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.numpy import (
    bits,
    creation,
    cumulative,
    dispatch,
    dtypes,
    fft,
    functional,
    grids,
    joining,
    linalg,
    manipulation,
    mathematics,
    matrices,
    moments,
    namespace,
    nans,
    padding,
    polynomials,
    products,
    protocols,
    quantiles,
    reductions,
    searching,
    sets,
    signals,
    sorting,
    statistics,
    ufunc_objects,
    ufuncs,
)
from functrans.numpy.bits import *
from functrans.numpy.creation import *
from functrans.numpy.cumulative import *
from functrans.numpy.dtypes import *
from functrans.numpy.functional import *
from functrans.numpy.grids import *
from functrans.numpy.joining import *
from functrans.numpy.manipulation import *
from functrans.numpy.mathematics import *
from functrans.numpy.matrices import *
from functrans.numpy.moments import *
from functrans.numpy.nans import *
from functrans.numpy.padding import *
from functrans.numpy.polynomials import *
from functrans.numpy.products import *
from functrans.numpy.quantiles import *
from functrans.numpy.reductions import *
from functrans.numpy.searching import *
from functrans.numpy.sets import *
from functrans.numpy.signals import *
from functrans.numpy.sorting import *
from functrans.numpy.statistics import *
from functrans.numpy.ufunc_objects import *
from functrans.numpy.ufuncs import *

__all__ = ["e", "euler_gamma", "inf", "nan", "newaxis", "pi"]
__all__ += bits.__all__
__all__ += creation.__all__
__all__ += cumulative.__all__
__all__ += dtypes.__all__
__all__ += functional.__all__
__all__ += grids.__all__
__all__ += joining.__all__
__all__ += manipulation.__all__
__all__ += mathematics.__all__
__all__ += matrices.__all__
__all__ += moments.__all__
__all__ += nans.__all__
__all__ += padding.__all__
__all__ += polynomials.__all__
__all__ += products.__all__
__all__ += quantiles.__all__
__all__ += reductions.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += signals.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
__all__ += ufunc_objects.__all__
__all__ += ufuncs.__all__

__array_api_version__ = namespace.VERSIONS[-1]
__array_namespace_info__ = namespace.NamespaceInfo

protocols.COUNTERPARTS |= {"numpy": sys.modules[__name__], "numpy.fft": fft, "numpy.linalg": linalg}
dispatch.install(sys.modules[__name__])


# These read files, or cost less than a look for their program.
compile_repeats(__name__, but=["fromfile", "load", "array", "asarray", *dtypes.__all__])
publish(__name__)
