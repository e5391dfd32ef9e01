"""Reductions by Householder reflections, in LAPACK's packed form. They have no derivatives.

A packed matrix holds the reduced matrix, and in place of its zeros the vector of each reflection.
The scales of the reflections come with it.
"""

from __future__ import annotations

from dataclasses import dataclass

from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import part_dtype
from functrans.primitives.linalg import fortran
from functrans.primitives.linalg.fortran import BLOCK, INFO, INT, read, update, workspace, write
from functrans.primitives.linalg.matrices import Stacked, swap
from functrans.primitives.movement.counting import iota
from functrans.transforms.primitives.reshaping import broadcast_to

#: Workspace for the triangular factor of one block of reflections.
_BLOCK_FACTOR = BLOCK * (BLOCK + 1)


def _vector(a: ArrayType, size: int) -> ArrayType:
    return a.with_shape((*a.shape[:-2], max(size, 0)))


class Reflectors(Stacked):
    """`[packed, scales]` of the QR factorisation."""

    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        return [a, _vector(a, min(a.shape[-2:]))]

    def compute(self, a: Value) -> list[Value]:
        m, n = a.shape[-2:]
        rest = (write(a.dtype, min(m, n)), *workspace(a.dtype, min(BLOCK, m) * n), INFO)
        arguments = (m, n, update(swap(a)), m, *rest)
        packed, scales, _ = fortran.call("lapack.geqrf", a.shape[:-2], *arguments)
        return [swap(packed), scales]


class PivotedReflectors(Stacked):
    """`[packed, columns, scales]`, with the columns in the order that makes R's diagonal fall.

    They count from 1. Those that the second operand marks with a nonzero come first.
    """

    multiple = True

    def result_type(self, a: ArrayType, leading: ArrayType) -> list[ArrayType]:
        return [a, leading, _vector(a, min(a.shape[-2:]))]

    def expand(self, a: Value, leading: Value) -> list[Value]:
        packed, columns, scales = super().expand(a, leading)
        if not a.size:
            columns = broadcast_to(iota(a.shape[-1:], 0, INT) + 1, leading.shape)
        return [packed, columns, scales]

    def compute(self, a: Value, leading: Value) -> list[Value]:
        m, n = a.shape[-2:]
        arguments = (
            *(m, n, update(swap(a)), m, update(leading), write(a.dtype, min(m, n))),
            *workspace(a.dtype, (min(BLOCK, m) + 2) * (n + 1)),
            *([fortran.scratch(part_dtype(a.dtype), 2 * n)] if a.dtype.kind == "c" else []),
        )
        packed, columns, scales, _ = fortran.call("lapack.geqp3", a.shape[:-2], *arguments, INFO)
        return [swap(packed), columns, scales]


class Basis(Stacked):
    """The leading columns of the product of the reflections: as many as `packed` has."""

    def result_type(self, packed: ArrayType, scales: ArrayType) -> ArrayType:
        return packed

    def compute(self, packed: Value, scales: Value) -> Value:
        *stack, m, n = packed.shape
        routine = "lapack.ungqr" if packed.dtype.kind == "c" else "lapack.orgqr"
        arrays = (update(swap(packed)), m, read(scales), *workspace(packed.dtype, BLOCK * n), INFO)
        return swap(fortran.call(routine, tuple(stack), m, n, scales.shape[-1], *arrays)[0])


@dataclass(frozen=True)
class Reflect(Stacked):
    """The product of the reflections, or its adjoint, times `c` or with `c` on its left."""

    from_left: bool
    adjoint: bool

    def result_type(self, packed: ArrayType, scales: ArrayType, c: ArrayType) -> ArrayType:
        return c

    def expand(self, packed: Value, scales: Value, c: Value) -> Value:
        return self.compute(packed, scales, c) if scales.size and c.size else c

    def compute(self, packed: Value, scales: Value, c: Value) -> Value:
        (m, n), k = c.shape[-2:], scales.shape[-1]
        routine, turned = ("unmqr", b"C") if c.dtype.kind == "c" else ("ormqr", b"T")
        arguments = (
            *(b"L" if self.from_left else b"R", turned if self.adjoint else b"N", m, n, k),
            # LAPACK may write to the reflections while it works.
            *(update(swap(packed[..., :k])), packed.shape[-2], read(scales), update(swap(c)), m),
            *workspace(c.dtype, min(BLOCK, k) * (n if self.from_left else m) + _BLOCK_FACTOR),
        )
        return swap(fortran.call(f"lapack.{routine}", c.shape[:-2], *arguments, INFO)[1])


class Hessenberg(Stacked):
    """`[packed, scales]` of a similar matrix that is zero below its subdiagonal."""

    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        return [a, _vector(a, a.shape[-1] - 1)]

    def compute(self, a: Value) -> list[Value]:
        n = a.shape[-1]
        rest = (write(a.dtype, n), *workspace(a.dtype, BLOCK * n + _BLOCK_FACTOR), INFO)
        arguments = (n, 1, n, update(swap(a)), n, *rest)
        packed, scales, _ = fortran.call("lapack.gehrd", a.shape[:-2], *arguments)
        return [swap(packed), scales[..., :-1]]


@dataclass(frozen=True)
class Tridiagonal(Stacked):
    """`[packed, diagonal, off_diagonal, scales]`, from one triangle of a Hermitian matrix."""

    is_lower: bool
    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        n, real = a.shape[-1], ArrayType(a.shape, part_dtype(a.dtype))
        return [a, _vector(real, n), _vector(real, n - 1), _vector(a, n - 1)]

    def compute(self, a: Value) -> list[Value]:
        n, part = a.shape[-1], part_dtype(a.dtype)
        routine = "lapack.sytrd" if part == a.dtype else "lapack.hetrd"
        arguments = (
            *(b"L" if self.is_lower else b"U", n, update(swap(a)), n),
            *(write(part, n), write(part, n), write(a.dtype, n), *workspace(a.dtype, BLOCK * n)),
        )
        packed, main, off, scales, _ = fortran.call(routine, a.shape[:-2], *arguments, INFO)
        return [swap(packed), main, off[..., :-1], scales[..., :-1]]


reflectors, pivoted_reflectors = Reflectors(), PivotedReflectors()
basis, hessenberg = Basis(), Hessenberg()
