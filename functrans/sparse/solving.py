"""Direct solves with a sparse matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import functrans.numpy as jnp
from functrans.core.tree import Partial
from functrans.core.types import Value
from functrans.numpy.operands import common_dtype, operand, owned
from functrans.primitives.sparse.solving import Factorize, SparseSolve
from functrans.sparse.matrix import Matrix, as_matrix, entries
from functrans.transforms.primitives.reshaping import reshape

__all__ = ["factorize", "solve"]


def solve(a: Matrix, b: Any) -> Value:
    """The `x` with `a @ x == b`, for a vector `b` or for each of its columns, by SciPy's SuperLU.

    It has derivatives of any order in `a.data` and in `b`, which reuse the factors. If `a` is
    singular, or has an entry that is not finite, `x` is NaN.
    """
    a = _square("solve", a)
    b = _load("solve", a, b)
    # A real matrix stays real, since it solves for the two parts of a complex `b` in turn.
    return factorize(Matrix(operand(a.data, common_dtype(a.data, jnp.real(b))), a.pattern))(b)


def factorize(a: Matrix) -> Callable[[Any], Value]:
    """A function that solves `a @ x == b` for any `b`, from one factorisation in `a`'s precision.

    It is a pytree, so it may be an argument or a result of a compiled function. The factors are
    freed with it, or if it stays inside a compiled function, when that call ends.
    """
    a = _square("factorize", a)
    return Partial(_substitute, a, Factorize(a.pattern)(reshape(entries(a), (1, a.nnz))))


def _substitute(a: Matrix, factors: Value, b: Any) -> Value:
    b = _load("factorize", a, b)
    dtype = common_dtype(a.data, b)
    if b.dtype.kind == "c" != a.dtype.kind:
        real, imaginary = (_substitute(a, factors, part) for part in (jnp.real(b), jnp.imag(b)))
        return owned(real + 1j * imaginary, dtype)
    columns = reshape(operand(b, a.dtype), (1, b.shape[0], math.prod(b.shape[1:])))
    x = SparseSolve(a.pattern)(reshape(entries(a), (1, a.nnz)), factors, columns)
    return owned(reshape(x, b.shape), dtype)


def _square(name: str, a: Any) -> Matrix:
    a = as_matrix(a, f"{name}: a")
    if a.shape[0] != a.shape[1]:
        raise ValueError(f"{name}: a must be square, but its shape is {a.shape}")
    return a


def _load(name: str, a: Matrix, b: Any) -> Value:
    if isinstance(b, Matrix):
        raise TypeError(f"{name}: b must be dense, as the solution is. Pass b.todense().")
    b = operand(b)
    if len(b.shape) not in (1, 2) or b.shape[0] != a.shape[0]:
        raise ValueError(
            f"{name}: b must be a vector or columns of length {a.shape[0]}, to match a, but its "
            f"shape is {b.shape}"
        )
    return b
