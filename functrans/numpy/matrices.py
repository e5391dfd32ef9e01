"""Diagonals and triangles, and their indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from functrans.api.devices import on_cpu
from functrans.core.types import Shape, Value, supported_dtype
from functrans.numpy import searching, ufuncs
from functrans.numpy.joining import resize
from functrans.numpy.manipulation import moveaxis, ravel
from functrans.numpy.operands import as_shape, operand, owned, refuse_in_place
from functrans.primitives.movement.counting import Iota, iota
from functrans.primitives.movement.layout import Pad, take_range
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "eye", "fill_diagonal",
    "identity", "mask_indices", "tri", "tril", "tril_indices", "tril_indices_from", "triu",
    "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


def _beside(compare: Callable[..., Value], shape: Shape, k: Any) -> Value:
    """Compare each element's column with that of the `k`th diagonal in its row."""
    if operand(k).shape or operand(k).dtype.kind not in "iu":
        raise TypeError(f"the offset of a diagonal must be one integer, not {k!r}")
    rows = iota(shape, 0)
    return compare(iota(shape, 1), rows if type(k) is int and not k else ufuncs.add(rows, k))


def eye(
    N: int, M: int | None = None, k: Any = 0, dtype: Any = None, *, device: Any = None
) -> Value:
    on_cpu("eye", device)
    shape = as_shape((N, N if M is None else M))
    return convert(_beside(ufuncs.equal, shape, k), supported_dtype(dtype))


def identity(n: int, dtype: Any = None) -> Value:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: Any = 0, dtype: Any = None) -> Value:
    shape = as_shape((N, N if M is None else M))
    return convert(_beside(ufuncs.less_equal, shape, k), supported_dtype(dtype))


def _triangle(compare: Callable[..., Value], m: Value, k: Any) -> Value:
    if not m.shape:
        raise TypeError("a 0-d array has no triangle")
    return select(_beside(compare, (m.shape * 2)[-2:], k), m, m.dtype.type(0))


def tril(m: Any, k: Any = 0) -> Value:
    return _triangle(ufuncs.less_equal, operand(m), k)


def triu(m: Any, k: Any = 0) -> Value:
    return _triangle(ufuncs.greater_equal, operand(m), k)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    a, offset = owned(a), operator.index(offset)
    if a.ndim < 2:
        raise ValueError(f"diagonal needs two or more axes, not the shape {a.shape}")
    a = moveaxis(a, normalize_axis_tuple((axis1, axis2), a.ndim), (-2, -1))
    *batch, rows, columns = a.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(rows - row, columns - column), 0)
    first, step = row * columns + column if length else 0, columns + 1
    flat = reshaping.reshape(a, (*batch, rows * columns))
    return take_range(flat, len(batch), range(first, first + length * step, step))


def diag(v: Any, k: int = 0) -> Value:
    v, k = owned(v), operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag needs one or two axes, not the shape {v.shape}")
    size, zero = len(v) + abs(k), v.dtype.type(0)
    by_column = Pad((range(max(k, 0), max(k, 0) + len(v)),), (size,))(v, zero) if k else v
    return select(_beside(ufuncs.equal, (size, size), k), by_column, zero)


def diagflat(v: Any, k: int = 0) -> Value:
    return diag(ravel(v), k)


def fill_diagonal(a: Any, val: Any, wrap: bool = False, *, inplace: bool = True) -> Value:
    refuse_in_place("fill_diagonal", inplace)
    a, values = owned(a), ravel(val)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix or a cube, not the shape {a.shape}")
    step = sum(math.prod(a.shape[k + 1 :]) for k in range(a.ndim))
    places = slice(0, a.shape[1] ** 2 if a.ndim == 2 and not wrap else None, step)
    if not values.size:
        return a
    filled = ravel(a).at[places].set(resize(values, len(range(a.size)[places])))
    return reshaping.reshape(filled, a.shape)


def diag_indices(n: int, ndim: int = 2) -> tuple[Value, ...]:
    return (Iota(as_shape(n)[0])(),) * ndim


def diag_indices_from(arr: Any) -> tuple[Value, ...]:
    shape = operand(arr).shape
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ValueError(f"diag_indices_from needs a square or a cube, not the shape {shape}")
    return diag_indices(shape[0], len(shape))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Value, ...]:
    sizes = map(operator.index, (n, k, n if m is None else m))
    return tuple(map(owned, np.tril_indices(*sizes)))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Value, ...]:
    sizes = map(operator.index, (n, k, n if m is None else m))
    return tuple(map(owned, np.triu_indices(*sizes)))


def _matrix_shape(function: str, arr: Any) -> Shape:
    if len(shape := operand(arr).shape) != 2:
        raise ValueError(f"{function} needs a matrix, not the shape {shape}")
    return shape


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Value, ...]:
    rows, columns = _matrix_shape("tril_indices_from", arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Value, ...]:
    rows, columns = _matrix_shape("triu_indices_from", arr)
    return triu_indices(rows, k, columns)


def mask_indices(
    n: int, mask_func: Callable[..., Any], k: int = 0, *, size: int | None = None
) -> tuple[Value, ...]:
    return searching.nonzero(mask_func(owned(np.ones((n, n), int)), k), size=size)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Value:
    x = owned(x)
    if x.ndim != 1:
        raise ValueError(f"vander needs one axis, not the shape {x.shape}")
    (count,) = as_shape(len(x) if N is None else N)
    x = convert(x, np.promote_types(x.dtype, int))
    factors = reshaping.broadcast_to(x[:, None], (len(x), count))
    return Cumulative("mul", 1, not increasing, True)(factors)
