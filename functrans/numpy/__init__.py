"""NumPy's functions under JAX's names, for every transform. Values and dtypes are NumPy's."""

import importlib
import sys
from types import ModuleType

from numpy import (
    bool_,
    complex64,
    complex128,
    e,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from functrans.numpy import (
    creation,
    dispatch,
    manipulation,
    polynomials,
    products,
    reductions,
    searching,
    sets,
    signals,
    sorting,
    statistics,
    ufuncs,
)
from functrans.numpy.creation import *
from functrans.numpy.manipulation import *
from functrans.numpy.polynomials import *
from functrans.numpy.products import *
from functrans.numpy.reductions import *
from functrans.numpy.searching import *
from functrans.numpy.sets import *
from functrans.numpy.signals import *
from functrans.numpy.sorting import *
from functrans.numpy.statistics import *
from functrans.numpy.ufuncs import *

__all__ = [
    "bool_",
    "complex64",
    "complex128",
    "e",
    "float32",
    "float64",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "nan",
    "newaxis",
    "pi",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += creation.__all__
__all__ += manipulation.__all__
__all__ += polynomials.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += signals.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
__all__ += ufuncs.__all__


def __getattr__(name: str) -> ModuleType:
    if name in ("fft", "linalg"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


dispatch.install(sys.modules[__name__])
