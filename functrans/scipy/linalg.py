"""SciPy's linear algebra under JAX's names."""

from __future__ import annotations

from typing import Any

from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, system
from functrans.primitives.linalg.matrices import conj, swap
from functrans.primitives.linalg.triangular import TriangularSolve

__all__ = ["solve_triangular"]


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Value:
    a, b = floats(a, b)
    is_vector = b.ndim in (1, a.ndim - 1)
    a, columns = system("solve_triangular", a, b, is_vector)
    if trans not in (0, "N"):
        a, lower = swap(a if trans in (1, "T") else conj(a)), not lower
    x = TriangularSolve(lower, unit_diagonal)(a, columns)
    return x[..., 0] if is_vector else x
