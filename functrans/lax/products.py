"""Products of arrays."""

from __future__ import annotations

from typing import Any

from functrans.core.types import Value
from functrans.lax.settings import factors
from functrans.numpy.operands import operand, refuse
from functrans.primitives.products.contraction import contract

__all__ = ["batch_matmul", "dot", "dot_general"]


def _are_axes(axes: tuple[int, ...], x: Value) -> bool:
    return len(set(axes).intersection(range(x.ndim))) == len(axes)


def dot_general(
    lhs: Any,
    rhs: Any,
    dimension_numbers: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
    *,
    out_sharding: None = None,
) -> Value:
    """Sum products over the axes in `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))`.

    The result has the batch axes, then the others of `lhs`, then the others of `rhs`.
    """
    refuse("dot_general", out_sharding=out_sharding)
    lhs, rhs = factors(lhs, rhs, precision, preferred_element_type)
    (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = dimension_numbers
    left, right = (*lhs_batch, *lhs_summed), (*rhs_batch, *rhs_summed)
    if not (
        _are_axes(left, lhs)
        and _are_axes(right, rhs)
        and len(lhs_batch) == len(rhs_batch)
        and [lhs.shape[axis] for axis in left] == [rhs.shape[axis] for axis in right]
    ):
        raise TypeError(
            f"dot_general: {dimension_numbers} does not pair equal axes of {lhs.shape} and "
            f"{rhs.shape}"
        )
    paired = dict(zip(right, left))
    labels = [paired.get(axis, lhs.ndim + axis) for axis in range(rhs.ndim)]
    free = [label for label in (*range(lhs.ndim), *labels) if label not in left]
    return contract(lhs, range(lhs.ndim), rhs, labels, [*lhs_batch, *free])


def dot(
    lhs: Any,
    rhs: Any,
    *,
    dimension_numbers: Any = None,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    """The product of vectors or matrices, or `dot_general` if `dimension_numbers` are given."""
    lhs, rhs = operand(lhs), operand(rhs)
    if dimension_numbers is None:
        if not {lhs.ndim, rhs.ndim} <= {1, 2}:
            raise TypeError(f"dot takes vectors and matrices, not {lhs.shape} and {rhs.shape}")
        dimension_numbers = ((lhs.ndim - 1,), (0,)), ((), ())
    return dot_general(
        lhs, rhs, dimension_numbers, precision, preferred_element_type, out_sharding=out_sharding
    )


def batch_matmul(lhs: Any, rhs: Any, precision: Any = None) -> Value:
    """Products of matrices that are stacked alike."""
    lhs, rhs = operand(lhs), operand(rhs)
    if not lhs.ndim == rhs.ndim >= 2:
        raise ValueError(f"batch_matmul: {lhs.shape} and {rhs.shape} are not stacked matrices")
    batch = tuple(range(lhs.ndim - 2))
    return dot_general(lhs, rhs, (((lhs.ndim - 1,), (rhs.ndim - 2,)), (batch, batch)), precision)
