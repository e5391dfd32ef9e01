"""Products of vectors, matrices and tensors. `precision` is a hint: all run at full precision."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.core.types import Value
from functrans.numpy import reductions, ufuncs
from functrans.numpy.einsums import contract_pair, diagonals, einsum, einsum_path, factors
from functrans.numpy.indexing import getitem
from functrans.numpy.operands import operand, refuse
from functrans.numpy.rows import flat, part
from functrans.primitives.movement.layout import Concatenate
from functrans.primitives.products.contraction import contract
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import move_axis, reshape, with_rank

__all__ = [
    "cross", "dot", "einsum", "einsum_path", "inner", "kron", "matmul", "matvec", "outer",
    "tensordot", "trace", "vdot", "vecdot", "vecmat",
]  # fmt: skip


def _mismatch(name: str, a: Value, b: Value) -> ValueError:
    return ValueError(f"{name}: the shapes {a.shape} and {b.shape} do not match")


def _stacked(name: str, a: Any, left: str, b: Any, right: str, preferred: Any = None) -> Value:
    """Sum over "k", where `left` and `right` name the last axes and the others broadcast."""
    (a, b), dtype = factors((a, b), preferred)
    ranks = a.ndim - len(left), b.ndim - len(right)
    if min(ranks) < 0 or a.shape[-1] != b.shape[ranks[1]]:
        raise _mismatch(name, a, b)
    first, second, both = (range(-rank, 0) for rank in (*ranks, max(ranks)))
    out = [*both, *left[:-1], *right[1:]]
    return convert(contract_pair(name, a, [*first, *left], b, [*second, *right], out), dtype)


def matmul(
    a: Any,
    b: Any,
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("matmul", out_sharding=out_sharding)
    a, b = operand(a), operand(b)
    left, right = "ik" if a.ndim > 1 else "k", "kj" if b.ndim > 1 else "k"
    return _stacked("matmul", a, left, b, right, preferred_element_type)


def matvec(x1: Any, x2: Any, /) -> Value:
    return _stacked("matvec", x1, "ik", x2, "k")


def _conjugated(x: Any) -> Value:
    x = operand(x)
    return ufuncs.conj(x) if x.dtype.kind == "c" else x


def vecmat(x1: Any, x2: Any, /) -> Value:
    return _stacked("vecmat", _conjugated(x1), "k", x2, "kj")


def vecdot(
    x1: Any,
    x2: Any,
    /,
    *,
    axis: int = -1,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    a, b = _conjugated(x1), operand(x2)
    a, b = (move_axis(x, normalize_axis_index(axis, x.ndim), -1) for x in (a, b))
    return _stacked("vecdot", a, "k", b, "k", preferred_element_type)


def _paired(name: str, a: Value, left: Any, b: Value, right: Any, preferred: Any) -> Value:
    """Sum over the axes `left` of `a`, each with its partner in the axes `right` of `b`."""
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[k] for k in left] != [b.shape[k] for k in right]:
        raise _mismatch(name, a, b)
    (a, b), dtype = factors((a, b), preferred)
    if not a.shape or not b.shape:
        return convert(ufuncs.multiply(a, b), dtype)
    labels = [left[right.index(k)] if k in right else a.ndim + k for k in range(b.ndim)]
    out = [k for k in (*range(a.ndim), *labels) if k not in left]
    return convert(contract(a, range(a.ndim), b, labels, out), dtype)


def tensordot(
    a: Any,
    b: Any,
    axes: Any = 2,
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("tensordot", out_sharding=out_sharding)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    return _paired("tensordot", operand(a), left, operand(b), right, preferred_element_type)


def dot(
    a: Any,
    b: Any,
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("dot", out_sharding=out_sharding)
    a, b = operand(a), operand(b)
    left, right = (-1, max(b.ndim - 2, 0)) if a.shape and b.shape else ((), ())
    return _paired("dot", a, left, b, right, preferred_element_type)


def inner(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Value:
    a, b = operand(a), operand(b)
    last = -1 if a.shape and b.shape else ()
    return _paired("inner", a, last, b, last, preferred_element_type)


def vdot(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Value:
    return _paired("vdot", flat(_conjugated(a)), 0, flat(b), 0, preferred_element_type)


def outer(a: Any, b: Any, out: None = None) -> Value:
    refuse("outer", out=out)
    a = operand(a)
    return ufuncs.multiply(reshape(a, (a.size, 1)), flat(b))


def kron(a: Any, b: Any) -> Value:
    a, b = operand(a), operand(b)
    a, b = (with_rank(x, max(a.ndim, b.ndim)) for x in (a, b))
    blocks = reshape(a, (k for n in a.shape for k in (n, 1)))
    within = reshape(b, (k for n in b.shape for k in (1, n)))
    return reshape(ufuncs.multiply(blocks, within), map(operator.mul, a.shape, b.shape))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Value:
    """A vector of two components lies in the plane. Two such give only the third component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    (a, b), _ = factors((a, b), None)
    a, b = (move_axis(x, normalize_axis_index(k, x.ndim), -1) for x, k in ((a, axisa), (b, axisb)))
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(f"cross: vectors have 2 or 3 components, not {a.shape[-1], b.shape[-1]}")

    def product(i: int, j: int) -> Value:
        if i == a.shape[-1] or j == b.shape[-1]:
            return a.dtype.type(0)
        return ufuncs.multiply(part(a, a.ndim - 1, i, i + 1), part(b, b.ndim - 1, j, j + 1))

    def component(i: int, j: int) -> Value:
        return ufuncs.subtract(product(i, j), product(j, i))

    if a.shape[-1] == b.shape[-1] == 2:
        return getitem(component(0, 1), (..., 0))
    rank = max(a.ndim, b.ndim)
    vectors = Concatenate(rank - 1)(component(1, 2), component(2, 0), component(0, 1))
    return move_axis(vectors, -1, normalize_axis_index(axisc, rank))


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Value:
    refuse("trace", out=out)
    a, offset = operand(a), operator.index(offset)
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    starts = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[axis] - start for axis, start in zip(axes, starts)), 0)
    for axis, start in zip(axes, starts):
        a = part(a, axis, start, start + length)
    diagonal = diagonals(a, [-1 if axis in axes else axis for axis in range(a.ndim)]).value
    return reductions.sum(diagonal, 0, dtype)
