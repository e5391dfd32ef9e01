"""Products and rearrangements, with the array API's stricter conventions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from functrans.core.types import Value
from functrans.numpy import matrices, products
from functrans.numpy.manipulation import matrix_transpose
from functrans.numpy.operands import operand, refuse
from functrans.numpy.products import vecdot

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_transpose",
    "multi_dot",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
]


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Value:
    a, b = operand(x1), operand(x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ValueError(f"cross needs 3 components along axis {axis} of {a.shape} and {b.shape}")
    return products.cross(a, b, axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Value:
    return matrices.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Value:
    return products.trace(x, offset, -2, -1, dtype)


def matmul(
    x1: Any, x2: Any, /, *, precision: Any = None, preferred_element_type: Any = None
) -> Value:
    return products.matmul(
        x1, x2, precision=precision, preferred_element_type=preferred_element_type
    )


def outer(x1: Any, x2: Any, /) -> Value:
    a, b = operand(x1), operand(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer needs two vectors, but got the shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def tensordot(
    x1: Any,
    x2: Any,
    /,
    *,
    axes: Any = 2,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("tensordot", out_sharding=out_sharding)
    return products.tensordot(
        x1, x2, axes, precision=precision, preferred_element_type=preferred_element_type
    )


def multi_dot(arrays: Sequence[Any], *, precision: Any = None) -> Value:
    """A chain of matrix products, in the cheapest order. Its ends may be vectors."""
    factors = [*map(operand, arrays)]
    if len(factors) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    labels = [[k, k + 1] for k in range(len(factors))]
    if factors[0].ndim == 1:
        del labels[0][0]
    if factors[-1].ndim == 1:
        del labels[-1][1]
    meet = all(a.shape[-1:] == b.shape[:1] for a, b in itertools.pairwise(factors))
    if not meet or any(x.ndim != len(axes) for x, axes in zip(factors, labels)):
        raise ValueError(f"multi_dot: the shapes {[x.shape for x in factors]} do not form a chain")
    terms = (item for pair in zip(factors, labels) for item in pair)
    ends = labels[0][:-1] + labels[-1][1:]
    return products.einsum(*terms, ends, optimize="dp", precision=precision)
