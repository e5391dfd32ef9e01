"""Triangular systems, and Cholesky's factorisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped
from functrans.core.types import ArrayType, Value
from functrans.lowering.plans import Blocks
from functrans.primitives.linalg import fortran, matrices, unrolled
from functrans.primitives.linalg.fortran import INFO, as_stored, read, update
from functrans.primitives.linalg.matrices import adjoint, conj, matmul, real, swap, triangle, valid
from functrans.primitives.pointwise.arithmetic import difference
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import batched, reshape, transpose, zeros

#: From this size on, halving a matrix saves more than its further passes over memory cost.
SPLIT_SIZE = 256


class OnColumns(matrices.Stacked):
    """A linear map, which the other operands define, of each column of the last operand.

    The stacks have one rank. That of the map may have size 1 where the columns' is longer.
    """

    def written_out(self, *operands: Value) -> Value:
        raise NotImplementedError

    def by_library(self, *operands: Value) -> Value:
        """The result for operands whose stacks are equal."""
        raise NotImplementedError

    def transposed_map(self, *operands: Value) -> Value:
        raise NotImplementedError

    def result_type(self, *operands: ArrayType) -> ArrayType:
        a, b = operands[0], operands[-1]
        fits = a.ndim == b.ndim and all(n in (1, m) for n, m in zip(a.shape[:-2], b.shape))
        if not fits or a.dtype != b.dtype or a.shape[-2:] != (b.shape[-2],) * 2:
            raise TypeError(f"{self.name}: {a} does not match {b}")
        return b

    def compute(self, *operands: Value) -> Value:
        *system, b = operands
        if unrolled.is_tiny(system[0]):
            return self.written_out(*operands)
        stack, last = system[0].shape[:-2], b.ndim - 1
        shared = [axis for axis, n in enumerate(stack) if n != b.shape[axis]]
        if not shared:
            return self.by_library(*operands)
        # Items that share a matrix become more columns of one call.
        order = [*(axis for axis in range(last - 1) if axis not in shared), *shared, last, last - 1]
        moved = transpose(b, order)
        count = b.shape[-1] * math.prod(b.shape[axis] for axis in shared)
        x = self.by_library(*system, swap(reshape(moved, (*stack, count, b.shape[-2]))))
        return transpose(reshape(swap(x), moved.shape), map(order.index, range(b.ndim)))

    def transpose(self, cotangent: Value, *operands: Value) -> list[Value]:
        *system, _ = operands
        if Linear in map(type, system):
            raise DifferentiationError(f"{self.name} is not linear in its matrix")
        return [*(None for _ in system), self.transposed_map(*system, cotangent)]

    def batch(self, size: int, *operands: Value) -> Value:
        *system, b = operands
        count = size if Mapped in map(type, system) else 1
        return self(*(batched(x, count) for x in system), batched(b, size))


def _by_blas(kind: str, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    """A triangular solve ("s") or product ("m"), which takes both operands as they are stored."""
    (a, turned), (n, k) = as_stored(a), b.shape[-2:]
    half, ones, stack = b"U" if lower != turned else b"L", b"U" if unit else b"N", b.shape[:-2]
    same, other = (b"T", b"N") if turned else (b"N", b"T")
    if k == 1:
        arguments: Any = (half, other, ones, n, read(a), n, update(b), 1)
        return fortran.call(f"blas.tr{kind}v", stack, *arguments)[0]
    b, by_columns = as_stored(b)
    arguments = (b"L", half, other, ones, n, k) if by_columns else (b"R", half, same, ones, k, n)
    arguments += (a.dtype.type(1), read(a), n, update(b), b.shape[-1])
    columns = Blocks(k, shared=(0,)) if by_columns else Blocks(1, k, shared=(0,))
    (x,) = fortran.call(f"blas.tr{kind}m", stack, *arguments, reads=columns)
    return swap(x) if by_columns else x


@dataclass(frozen=True)
class TriangularSolve(OnColumns):
    """`x` such that `a x = b`. It reads one triangle of `a`, without the diagonal if `unit`."""

    is_lower: bool
    unit: bool = False
    inverts = True

    def written_out(self, a: Value, b: Value) -> Value:
        entries, rows = unrolled.entries_of(a), unrolled.rows_of(b)
        return unrolled.joined(unrolled.substitute(entries, rows, self.is_lower, self.unit))

    def by_library(self, a: Value, b: Value) -> Value:
        return _by_blas("s", a, b, self.is_lower, self.unit)

    def transposed_map(self, a: Value, b: Value) -> Value:
        return replace(self, is_lower=not self.is_lower)(swap(a), b)

    def from_right(self, b: Value, a: Value) -> Value:
        """`x` such that `x a = b`."""
        return swap(self.transposed_map(a, swap(b)))

    def tangent(self, x: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        da, db = tangents
        moved = None if da is None else matmul(triangle(da, self.is_lower, self.unit), x)
        return self(primals[0], difference(db, moved))


@dataclass(frozen=True)
class TriangularProduct(OnColumns):
    """One triangle of `a` times `b`, in half the operations of a full product."""

    is_lower: bool

    def written_out(self, a: Value, b: Value) -> Value:
        return matmul(triangle(a, self.is_lower), b)

    def by_library(self, a: Value, b: Value) -> Value:
        return _by_blas("m", a, b, self.is_lower, False)

    def transposed_map(self, a: Value, b: Value) -> Value:
        return TriangularProduct(not self.is_lower)(swap(a), b)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (a, b), (da, db) = primals, tangents
        moved = None if da is None else matmul(triangle(da, self.is_lower), b)
        return masks.added(moved, None if db is None else self(a, db))


class Cholesky(matrices.Stacked):
    """The lower factor, from the lower triangle. It is NaN unless the matrix is definite."""

    def result_type(self, a: ArrayType) -> ArrayType:
        return a

    def compute(self, a: Value) -> Value:
        n, succeeded = a.shape[-1], np.True_
        if unrolled.is_tiny(a):
            factor = unrolled.cholesky(a)
        else:
            # The upper factor of the transpose is the transpose of the lower factor.
            factor, info = fortran.call("lapack.potrf", a.shape[:-2], b"U", n, update(a), n, INFO)
            succeeded = info == 0
        # A NaN or a bad pivot anywhere reaches the last pivot.
        return triangle(valid((real(factor[..., -1, -1]) > 0) & succeeded, factor), True)

    def tangent(self, factor: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return _factor_tangent(factor, tangents[0], splits=2)


def _factor_tangent(factor: Value, da: Value, splits: int) -> Value:
    """The formula for a whole matrix takes 3n³ operations, but by halves 1.4n³, then 1.0n³."""
    n, solve = factor.shape[-1], TriangularSolve(True)
    if not splits or n < SPLIT_SIZE:
        white = swap(solve(conj(factor), swap(solve(factor, matrices.hermitian(da)))))
        half = select(matrices.on_diagonal(white.shape), white * 0.5, triangle(white, True))
        return triangle(TriangularProduct(True)(factor, half), True)
    h = n // 2
    top, corner = factor[..., :h, :h], factor[..., h:, :h]
    d_top = _factor_tangent(top, da[..., :h, :h], splits - 1)
    d_corner = swap(solve(conj(top), swap(da[..., h:, :h] - matmul(corner, adjoint(d_top)))))
    shared = matmul(d_corner, adjoint(corner))
    rest = da[..., h:, h:] - shared - adjoint(shared)
    d_bottom = _factor_tangent(factor[..., h:, h:], rest, splits - 1)
    return unrolled.assembled([[d_top, zeros(swap(corner))], [d_corner, d_bottom]])


cholesky = Cholesky()


def cholesky_solve(factor: Value, b: Value) -> Value:
    """`x` such that `a x = b`, from the lower factor of `a`."""
    return TriangularSolve(False)(adjoint(factor), TriangularSolve(True)(factor, b))
