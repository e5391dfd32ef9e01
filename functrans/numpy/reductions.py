"""Reductions and running totals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.core.scalar import BOOL
from functrans.core.shapes import Reduce, Sum, reshape
from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.numpy import ufuncs
from functrans.numpy.manipulation import ravel
from functrans.numpy.operands import Axes, as_axes, operand, owned
from functrans.primitives.reductions import ArgExtreme, Max, Min, Prod
from functrans.primitives.scans import Cumulative

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


def _reduce(kind: type[Reduce], a: Value, axis: Axes, keepdims: bool) -> Value:
    primitive = kind(as_axes(axis, a.ndim))
    result = primitive(a) if primitive.axes else adopt(a)
    return primitive.keeping_axes(result, a.shape) if keepdims else result


def _widened(a: Any, dtype: Any) -> Value:
    a = operand(a, dtype)
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind)
    return operand(a, wide if dtype is None else None)


def sum(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    return _reduce(Sum, _widened(a, dtype), axis, keepdims)


def prod(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    return _reduce(Prod, _widened(a, dtype), axis, keepdims)


def max(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduce(Max, operand(a), axis, keepdims)


def min(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduce(Min, operand(a), axis, keepdims)


def any(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduce(Sum, operand(a, BOOL), axis, keepdims)


def all(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduce(Prod, operand(a, BOOL), axis, keepdims)


def mean(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    a = operand(a, dtype)
    total = sum(a, axis, a.dtype if a.dtype.kind in "fc" else float, keepdims=keepdims)
    return ufuncs.divide(total, math.prod(a.shape[k] for k in as_axes(axis, a.ndim)))


def var(a: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    a = owned(a)
    squares = sum(abs(a - mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return ufuncs.divide(squares, math.prod(a.shape[k] for k in as_axes(axis, a.ndim)) - ddof)


def std(a: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    return ufuncs.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def _along(a: Value, axis: int | None) -> tuple[Value, int]:
    """With no axis, or no axes, NumPy works on the flattened array."""
    a = ravel(a) if axis is None or not a.shape else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def _arg_extreme(a: Any, axis: int | None, keepdims: bool, greatest: bool) -> Value:
    a = operand(a)
    rows, along = _along(a, axis)
    found = ArgExtreme(along, greatest)(rows)
    kept = [1 if axis is None or k == along else n for k, n in enumerate(a.shape)]
    return reshape(found, kept) if keepdims else found


def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    return _arg_extreme(a, axis, keepdims, True)


def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    return _arg_extreme(a, axis, keepdims, False)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Value:
    a, axis = _along(_widened(a, dtype), axis)
    return Cumulative("add", axis, False, False)(a)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Value:
    a, axis = _along(_widened(a, dtype), axis)
    return Cumulative("mul", axis, False, False)(a)
