"""Norms, rank and condition."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, matrices, square
from functrans.numpy.linalg.decompositions import svd, svdvals
from functrans.numpy.linalg.solving import inv
from functrans.numpy.operands import Axes, as_axes, owned
from functrans.numpy.ufuncs import divide, multiply, power
from functrans.primitives.linalg.length import Length
from functrans.primitives.linalg.matrices import as_column, largest, total
from functrans.primitives.pointwise.arithmetic import absolute, stop_gradient
from functrans.primitives.reductions.totals import Max, Min
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import transpose
from functrans.transforms.primitives.sums import Sum

__all__ = ["cond", "matrix_norm", "matrix_rank", "norm", "vector_norm"]


def _vector_norm(x: Value, order: Any, axes: tuple[int, ...]) -> Value:
    if isinstance(order, str):
        raise ValueError(f"norm: {order!r} is not an order for vectors. For infinity, pass inf.")
    if order is None or order == 2:
        return Length(axes)(x)
    sizes, add = absolute(x), Sum(axes)
    if order == 0:
        return add(convert(sizes != 0, sizes.dtype))
    if order == 1 or (order > 0 and not x.size):
        return add(sizes)
    extreme = (Max if order > 0 else Min)(axes)(sizes)
    if order in (np.inf, -np.inf):
        return extreme
    # In units of the term that matters most, no power leaves the range.
    unit = stop_gradient(select((extreme > 0) & (extreme < np.inf), extreme, sizes.dtype.type(1)))
    powers = power(divide(sizes, add.keeping_axes(unit, x.shape)), float(order))
    return multiply(unit, power(add(powers), 1 / float(order)))


def _matrix_norm(x: Value, order: Any, axes: tuple[int, ...]) -> Value:
    if order in (None, "fro", "f"):
        return Length(tuple(sorted(axes)))(x)
    if order not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"norm: {order!r} is not an order for matrices")
    x = transpose(x, (*(axis for axis in range(x.ndim) if axis not in axes), *axes))
    summed = x.ndim - 1 - (order in (1, -1))
    sizes = svdvals(x) if order in ("nuc", 2, -2) else Sum((summed,))(abs(x))
    return total(sizes) if order == "nuc" else _vector_norm(sizes, order * np.inf, (x.ndim - 2,))


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Value:
    """A vector or matrix norm. The Euclidean one cannot overflow early, and has slope 0 at 0."""
    (x,) = floats(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        result = _vector_norm(x, ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(x, ord, axes)
    else:
        raise ValueError(f"norm: it takes one axis or two, not the axes {axes} of {x.shape}")
    return Sum(axes).keeping_axes(result, x.shape) if keepdims else result


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Value:
    (x,) = floats(x)
    axes = as_axes(axis, x.ndim)
    result = _vector_norm(x, ord, axes)
    return Sum(axes).keeping_axes(result, x.shape) if keepdims else result


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)


def matrix_rank(M: Any, rtol: Any = None, *, hermitian: bool = False, tol: Any = None) -> Value:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if rtol is not None and tol is not None:
        raise ValueError("matrix_rank: give rtol or tol, not both")
    (a,) = floats(M)
    if a.ndim < 2:
        return convert(largest(as_column(a), 2) != 0, np.dtype(int))
    s = svd(stop_gradient(a), compute_uv=False, hermitian=hermitian)
    if tol is None:
        rtol = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = multiply(largest(s), rtol)
    return total(convert(s > as_column(owned(tol)), np.dtype(int)))


def cond(x: Any, p: Any = None) -> Value:
    """The condition number in the norm `p`. That of a singular matrix is infinite, or huge."""
    x = matrices("cond", x)
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError("cond is not defined for an empty matrix")
    if p in (None, 2, -2):
        s = svdvals(x)
        result = divide(s[..., -1], s[..., 0]) if p == -2 else divide(s[..., 0], s[..., -1])
    else:
        result = multiply(matrix_norm(square("cond", x), ord=p), matrix_norm(inv(x), ord=p))
    is_singular = (result != result) & (largest(x, 2) >= 0)
    return select(is_singular, result.dtype.type(np.inf), result)
