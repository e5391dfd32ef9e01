"""Internal: how linear algebra takes its arguments."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from functrans.core.types import Value, broadcast_shapes
from functrans.numpy.operands import operand, owned
from functrans.primitives.linalg.matrices import adjoint
from functrans.transforms.primitives.reshaping import broadcast_to, with_rank

Subset: TypeAlias = tuple[int, int] | None


def floats(*values: Any) -> list[Value]:
    """Arrays of one dtype. As in `numpy.linalg`, every integer type counts as float64."""
    arrays = [*map(operand, values)]
    dtype = np.result_type(*(x.dtype if x.dtype.kind in "fc" else np.float64 for x in arrays))
    return [owned(x, dtype) for x in arrays]


def matrices(name: str, a: Any) -> Value:
    (a,) = floats(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"{name} needs a matrix, but got the shape {a.shape}")
    return a


def square(name: str, a: Any) -> Value:
    a = matrices(name, a)
    if a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{name} needs a square matrix, but got the shape {a.shape}")
    return a


def subset_of(name: str, subset: Subset, count: int) -> slice | None:
    """The part of a spectrum that `subset_by_index` asks for, or None for all of it."""
    if subset is None or tuple(subset) == (0, count):
        return None
    if len(subset) != 2 or not 0 <= subset[0] < subset[1] <= count:
        raise ValueError(f"{name}: subset_by_index={subset} is not a range of {count} values")
    return slice(*subset)


@np.errstate(all="ignore")
def symmetrized(a: Value) -> Value:
    return (a + adjoint(a)) * 0.5


def system(name: str, a: Value, b: Value, is_vector: bool) -> tuple[Value, Value]:
    """A square `a` and the columns `b`, as stacks of one rank. `a` is not repeated."""
    a = square(name, a)
    columns = b[..., None] if is_vector else b
    if columns.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"{name}: the shapes {a.shape} and {b.shape} do not match")
    stack = broadcast_shapes(name, a.shape[:-2], columns.shape[:-2])
    return with_rank(a, len(stack) + 2), broadcast_to(columns, stack + columns.shape[-2:])
