"""Totals and extremes. Elements that `where` leaves out have no part in a derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.lowering.plans import identity
from functrans.lowering.scalar import BOOL
from functrans.numpy import ufuncs
from functrans.numpy.operands import Axes, as_axes, operand, refuse
from functrans.numpy.rows import along, resized
from functrans.primitives.movement.indexing import take_along_last
from functrans.primitives.reductions.totals import ArgExtreme, Max, Min, Prod
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import as_rows, broadcast_to, full, reshape
from functrans.transforms.primitives.sums import Reduce, Sum

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "max", "min", "prod", "ptp",
    "sum",
]  # fmt: skip

_JOINS = {Sum: ufuncs.add, Prod: ufuncs.multiply, Max: ufuncs.maximum, Min: ufuncs.minimum}


def neutral(kind: type[Reduce], dtype: np.dtype) -> Value:
    value = identity(kind.combine, dtype)
    return dtype.type(complex(value, value) if dtype.kind == "c" and np.isinf(value) else value)


def mask_for(where: Any, a: Value) -> Value:
    where = operand(where)
    if where.dtype != BOOL:
        raise TypeError(f"`where` must be of booleans, not of {where.dtype}")
    return broadcast_to(where, a.shape)


def reduced(
    kind: type[Reduce], a: Value, axis: Axes, keepdims: bool, initial: Any = None, where: Any = None
) -> Value:
    axes, ordered = as_axes(axis, a.ndim), kind in (Max, Min)
    if where is not None:
        if ordered and initial is None:
            raise ValueError(f"{kind.combine} has no identity, so `where` needs `initial` too")
        a = select(mask_for(where, a), a, neutral(kind, a.dtype))
    if not axes:
        result = adopt(a)
    elif initial is not None and 0 in a.shape:
        shape = (n for k, n in enumerate(a.shape) if k not in axes)
        result = full(shape, neutral(kind, a.dtype), a.dtype)
    elif ordered and a.dtype.kind == "c":
        rows = as_rows(a, axes)
        best = _first_extreme(rows, rows.ndim - 1, kind is Max)
        result = reshape(take_along_last(rows, reshape(best, (*best.shape, 1))), best.shape)
    else:
        result = kind(axes)(a)
    if initial is not None:
        if (initial := operand(initial, a.dtype)).shape:
            raise ValueError(f"`initial` must be a scalar, but its shape is {initial.shape}")
        result = _JOINS[kind](result, initial)
    return reshape(result, resized(a.shape, axes)) if keepdims else result


def widened(a: Any, dtype: Any, promote_integers: bool = True) -> Value:
    a = operand(a, dtype)
    if dtype is not None or not (promote_integers or a.dtype == BOOL):
        return a
    return operand(a, {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind))


def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Value:
    refuse("sum", out=out)
    return reduced(Sum, widened(a, dtype, promote_integers), axis, keepdims, initial, where)


def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Value:
    refuse("prod", out=out)
    return reduced(Prod, widened(a, dtype, promote_integers), axis, keepdims, initial, where)


def max(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    """The greatest element, or NaN. Real elements that tie share the derivative equally."""
    refuse("max", out=out)
    return reduced(Max, operand(a), axis, keepdims, initial, where)


def min(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    """The least element, or NaN. Real elements that tie share the derivative equally."""
    refuse("min", out=out)
    return reduced(Min, operand(a), axis, keepdims, initial, where)


amax, amin = max, min


def any(
    a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Value:
    refuse("any", out=out)
    return reduced(Sum, operand(a, BOOL), axis, keepdims, None, where)


def all(
    a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Value:
    refuse("all", out=out)
    return reduced(Prod, operand(a, BOOL), axis, keepdims, None, where)


def ptp(a: Any, axis: Axes = None, out: None = None, keepdims: bool = False) -> Value:
    refuse("ptp", out=out)
    return ufuncs.subtract(max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims))


def count_nonzero(a: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    return sum(operand(a, BOOL), axis, keepdims=keepdims)


def _first_extreme(a: Value, axis: int, greatest: bool) -> Value:
    if a.dtype.kind != "c":
        return ArgExtreme(axis, greatest)(a)
    # Real parts decide, then imaginary ones. The first element with a NaN beats them all.
    kind, leads = Max if greatest else Min, np.True_
    for values in (ufuncs.real(a), ufuncs.imag(a)):
        best = reduced(kind, select(leads, values, neutral(kind, values.dtype)), axis, True)
        leads = ufuncs.equal(values, best) & leads
    nan = ufuncs.not_equal(a, a)
    return ArgExtreme(axis, True)(select(any(nan, axis, keepdims=True), nan, leads))


def _arg_extreme(a: Any, axis: int | None, keepdims: bool | None, greatest: bool) -> Value:
    a = operand(a)
    found = _first_extreme(*along(a, axis), greatest)
    axes = as_axes(axis if a.shape else None, a.ndim)
    return reshape(found, resized(a.shape, axes)) if keepdims else found


def argmax(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    refuse("argmax", out=out)
    return _arg_extreme(a, axis, keepdims, True)


def argmin(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    refuse("argmin", out=out)
    return _arg_extreme(a, axis, keepdims, False)
