"""Orthogonal factors: those of QR, by Householder reflections, and of the polar form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from functrans.core.errors import DifferentiationError
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.linalg import matrices
from functrans.primitives.linalg.elimination import solve, take_rows
from functrans.primitives.linalg.fortran import INT
from functrans.primitives.linalg.matrices import Stacked, adjoint, matmul, real, swap, triangle
from functrans.primitives.linalg.reflections import basis, pivoted_reflectors, reflectors
from functrans.primitives.linalg.schur import sylvester
from functrans.primitives.linalg.spectral import Svd
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.primitives.movement.layout import Pad
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import full


@dataclass(frozen=True)
class Qr(Stacked):
    """`[q, r]`. With `complete`, `q` is square."""

    complete: bool = False
    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        *stack, m, n = a.shape
        k = m if self.complete else min(m, n)
        return [a.with_shape((*stack, m, k)), a.with_shape((*stack, k, n))]

    def compute(self, a: Value) -> list[Value]:
        *stack, m, n = a.shape
        (packed, scales), k = reflectors(a), m if self.complete else min(m, n)
        start = packed[..., :k]
        if k > n:
            start = Pad(tuple(map(range, start.shape)), (*stack, m, k))(start, a.dtype.type(0))
        return [basis(start, scales), triangle(packed[..., :k, :], False)]

    def tangent(
        self, out: Sequence[Value], primals: Sequence[Value], tangents: Sequence[Value]
    ) -> list[Value]:
        (q, r), (da,) = out, tangents
        k = min(da.shape[-2:])
        if q.shape[-1] > k:
            raise DifferentiationError(
                "qr: the columns that complete a basis are not unique, so they have no "
                "derivative. Ask for the reduced factorisation."
            )
        moved = TriangularSolve(False).from_right(da[..., :k], r[..., :k])
        turned = matmul(adjoint(q), moved)
        # Q turns by the skew matrix that keeps R triangular, and its diagonal real.
        below = triangle(turned, True, True)
        spin = below - adjoint(below)
        if da.dtype.kind == "c":
            phases = turned - convert(real(turned), da.dtype)
            spin = select(matrices.on_diagonal(spin.shape), phases, spin)
        dr = triangle(matmul(adjoint(q), da) - matmul(spin, r), False)
        return [moved + matmul(q, spin - turned), dr]


def pivot_columns(a: Value) -> tuple[Value, Value]:
    """`a` with its columns in the order that makes the diagonal of R fall, and that order."""
    free = full((*a.shape[:-2], a.shape[-1]), 0, INT)
    order = pivoted_reflectors(stop_gradient(a), free)[1] - 1
    return swap(take_rows(swap(a), convert(order, INDEX))), order


class UnitaryFactor(Stacked):
    """The nearest matrix with orthonormal columns, or rows if it is wide."""

    def result_type(self, a: ArrayType) -> ArrayType:
        return a

    def compute(self, a: Value) -> Value:
        u, _, vh = Svd(True)(a)
        return matmul(u, vh)

    def tangent(self, u: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        # Not through the singular vectors, which have no derivative at a rotation.
        wide = u.shape[-2] < u.shape[-1]
        u, a, da = (adjoint(x) if wide else x for x in (u, *primals, *tangents))
        stretch, turned = matmul(adjoint(u), a), matmul(adjoint(u), da)
        du = matmul(u, sylvester(stretch, stretch, turned - adjoint(turned)))
        if u.shape[-2] > u.shape[-1]:
            du = du + swap(solve(swap(stretch), swap(da - matmul(u, turned))))
        return adjoint(du) if wide else du


unitary_factor = UnitaryFactor()
