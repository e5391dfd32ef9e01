"""LU factorisation with row pivots, and the general linear systems that it solves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.linalg import fortran, unrolled
from functrans.primitives.linalg.fortran import INFO, INT, read, update, write
from functrans.primitives.linalg.matrices import Stacked, identity_like, matmul, swap, triangle
from functrans.primitives.linalg.triangular import OnColumns, TriangularSolve
from functrans.primitives.movement.counting import Iota, iota
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.pointwise.arithmetic import difference, maximum, minimum, stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, reshape


class Lu(Stacked):
    """Both factors in one matrix, and for each step the row that it exchanged, as in SciPy."""

    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        return [a, ArrayType((*a.shape[:-2], min(a.shape[-2:])), INT)]

    def compute(self, a: Value) -> list[Value]:
        if unrolled.is_tiny(a):
            return unrolled.lu(a)
        m, n = a.shape[-2:]
        arguments = (m, n, update(swap(a)), m, write(INT, min(m, n)), INFO)
        factors, pivots, _ = fortran.call("lapack.getrf", a.shape[:-2], *arguments)
        return [swap(factors), pivots - 1]

    def tangent(
        self, out: Sequence[Value], primals: Sequence[Value], tangents: Sequence[Value]
    ) -> list[Value]:
        factors, pivots = out
        (m, n), k = factors.shape[-2:], pivots.shape[-1]
        moved, corner = take_rows(tangents[0], row_order(pivots, m)), factors[..., :k, :k]
        by_lower, by_upper = TriangularSolve(True, True), TriangularSolve(False)
        inner = by_upper.from_right(by_lower(corner, moved[..., :k, :k]), corner)
        below = triangle(inner, True, True)
        d_lower = below + matmul(triangle(corner, True, True), below)
        d_upper = matmul(triangle(inner, False), triangle(corner, False))
        pieces = [d_lower + d_upper]
        if m > k:
            rest = moved[..., k:, :] - matmul(factors[..., k:, :], d_upper)
            pieces.append(by_upper.from_right(rest, corner))
        if n > k:
            pieces.append(by_lower(corner, moved[..., k:] - matmul(d_lower, factors[..., k:])))
        return [unrolled.joined(pieces, -2 if m > k else -1), None]


@dataclass(frozen=True)
class RowOrder(Stacked):
    """The order in which a list of exchanges leaves `size` rows, or the one that undoes it."""

    size: int
    inverse: bool

    def result_type(self, pivots: ArrayType) -> ArrayType:
        return ArrayType((*pivots.shape[:-1], self.size), INDEX)

    def compute(self, pivots: Value) -> Value:
        *stack, count = pivots.shape
        # LAPACK trusts the pivots, and these may be the user's.
        pivots = minimum(maximum(pivots, INT.type(0)), INT.type(self.size - 1))
        if self.size <= unrolled.TINY:
            return unrolled.row_order(pivots, self.size, self.inverse)
        rows = broadcast_to(Iota(self.size, np.dtype(float))(), (*stack, self.size))
        direction = -1 if self.inverse else 1
        arguments = (1, update(rows), self.size, 1, count, read(pivots + 1), direction)
        return convert(fortran.call("lapack.laswp", tuple(stack), *arguments)[0], INDEX)


def row_order(pivots: Value, size: int, inverse: bool = False) -> Value:
    if not pivots.shape[-1]:
        return broadcast_to(Iota(size)(), (*pivots.shape[:-1], size))
    return RowOrder(size, inverse)(pivots)


def take_rows(x: Value, order: Value) -> Value:
    *stack, _, columns = x.shape
    items = [iota(x.shape[:-1], axis) for axis in range(len(stack))]
    gather = Gather(tuple(range(len(stack) + 1)), (1,) * (len(stack) + 1))
    return reshape(gather(x, *items, order), (*stack, order.shape[-1], columns))


def lu_solve(factors: Value, pivots: Value, b: Value, transposed: bool) -> Value:
    """`x` such that the factorised matrix, or its transpose, times `x` is `b`."""
    order = row_order(pivots, b.shape[-2], inverse=transposed)
    if transposed:
        x = TriangularSolve(False, True)(swap(factors), TriangularSolve(True)(swap(factors), b))
        return take_rows(x, order)
    x = TriangularSolve(True, True)(factors, take_rows(b, order))
    return TriangularSolve(False)(factors, x)


@dataclass(frozen=True)
class Solve(OnColumns):
    """`x` from `(a, factors, pivots, b)`. Derivatives go through `a`, and reuse its factors."""

    transposed: bool = False
    inverts = True

    def written_out(self, a: Value, factors: Value, pivots: Value, b: Value) -> Value:
        return unrolled.lu_solve(factors, pivots, b, self.transposed)

    def by_library(self, a: Value, factors: Value, pivots: Value, b: Value) -> Value:
        # Not LAPACK's getrs, for which OpenBLAS wakes its threads however small the system is.
        return lu_solve(factors, pivots, b, self.transposed)

    def transposed_map(self, *operands: Value) -> Value:
        return Solve(not self.transposed)(*operands)

    def tangent(self, x: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        da, _, _, db = tangents
        moved = None if da is None else matmul(swap(da) if self.transposed else da, x)
        return self(*primals[:3], difference(db, moved))


lu = Lu()


def factored(a: Value) -> list[Value]:
    """`a` with its factors and pivots. A trace merges the calls for one matrix."""
    return [a, *lu(stop_gradient(a))]


def solve(a: Value, b: Value) -> Value:
    return Solve()(*factored(a), b)


def inverse(a: Value) -> Value:
    return solve(a, identity_like(a))
