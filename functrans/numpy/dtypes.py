"""Dtypes, their scalar types, and questions about the type and shape of a value."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np
from numpy import (
    character,
    complexfloating,
    dtype,
    flexible,
    floating,
    generic,
    inexact,
    integer,
    issubdtype,
    iterable,
    number,
    promote_types,
    signedinteger,
    unsignedinteger,
)
from numpy.exceptions import ComplexWarning

from functrans.core.array import Array as ndarray
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.numpy.opaque import Opaque
from functrans.numpy.operands import Axes, as_axes, common_dtype, described, owned

__all__ = [
    "ComplexWarning", "bool", "bool_", "can_cast", "cdouble", "character", "complex64",
    "complex128", "complex_", "complexfloating", "csingle", "double", "dtype", "finfo", "flexible",
    "float32", "float64", "float_", "floating", "generic", "iinfo", "inexact", "int8", "int16",
    "int32", "int64", "int_", "integer", "iscomplexobj", "isdtype", "isrealobj", "isscalar",
    "issubdtype", "iterable", "ndarray", "ndim", "number", "promote_types", "result_type", "shape",
    "signedinteger", "single", "size", "uint", "uint8", "uint16", "uint32", "uint64",
    "unsignedinteger",
]  # fmt: skip


class ScalarType(type):
    """Serves as a dtype, and equals NumPy's scalar type. Calling it converts, even a tracer."""

    dtype: np.dtype

    def __call__(cls, x: Any = 0) -> Value:
        return owned(x, cls.dtype)

    def __eq__(cls, other: object) -> builtins.bool:
        return other is cls or other is cls.dtype.type or cls.dtype is other

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: Any) -> builtins.bool:
        return isinstance(instance, cls.dtype.type)


def _scalar_type(name: str) -> Any:
    return ScalarType(name, (), {"dtype": np.dtype(name), "__module__": "functrans.numpy"})


bool = bool_ = _scalar_type("bool")
int8, int16, int32, int64 = (_scalar_type(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_scalar_type(f"uint{bits}") for bits in (8, 16, 32, 64))
float32, float64, complex64, complex128 = map(
    _scalar_type, ("float32", "float64", "complex64", "complex128")
)
single, double, csingle, cdouble = float32, float64, complex64, complex128
int_, uint, float_, complex_ = int64, uint64, float64, complex128


def _dtype_of(x: Any) -> np.dtype:
    return np.dtype(getattr(x, "dtype", x) if not isinstance(x, type) else x)


def finfo(dtype: Any) -> np.finfo:
    return np.finfo(float if type(dtype) is float else _dtype_of(dtype))


def iinfo(int_type: Any) -> np.iinfo:
    return np.iinfo(int if type(int_type) is int else _dtype_of(int_type))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> builtins.bool:
    return np.can_cast(_dtype_of(from_), to, casting)


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    kinds = kind if isinstance(kind, tuple) else (kind,)
    return np.isdtype(np.dtype(dtype), tuple(k if type(k) is str else np.dtype(k) for k in kinds))


def result_type(*args: Any) -> np.dtype:
    is_dtype = lambda x: isinstance(x, np.dtype | type | str)
    stand_in = lambda x: np.empty(0, _dtype_of(x)) if is_dtype(x) or hasattr(x, "dtype") else x
    return common_dtype(*(x if type(x) is Tracer else stand_in(x) for x in args))


def shape(a: Any) -> tuple[int, ...]:
    return described(a.block if isinstance(a, Opaque) else a).shape


def ndim(a: Any) -> int:
    return len(shape(a))


def size(a: Any, axis: Axes = None) -> int:
    extents = shape(a)
    return math.prod(extents[k] for k in as_axes(axis, len(extents)))


def iscomplexobj(x: Any) -> builtins.bool:
    return x is not None and described(x).dtype.kind == "c"


def isrealobj(x: Any) -> builtins.bool:
    return not iscomplexobj(x)


def isscalar(element: Any) -> builtins.bool:
    """Unlike NumPy's, it counts 0-d arrays, since functions return those in place of scalars."""
    return np.isscalar(element) or getattr(element, "shape", None) == ()
