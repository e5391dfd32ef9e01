"""Schur's form, and the Sylvester equations that it solves."""

from __future__ import annotations

from collections.abc import Sequence

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import part_dtype
from functrans.primitives.linalg import fortran
from functrans.primitives.linalg.fortran import BLOCK, INFO, INT, read, scratch, update, write
from functrans.primitives.linalg.matrices import Stacked, adjoint, as_matrix, matmul, swap, valid
from functrans.primitives.pointwise.arithmetic import difference
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert


class Schur(Stacked):
    """`[t, z]` with `a = z t z^H`. For a real matrix, `t` has a block for each conjugate pair."""

    multiple = True

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        return [a, a]

    def compute(self, a: Value) -> list[Value]:
        n, dtype, is_real = a.shape[-1], a.dtype, a.dtype.kind == "f"
        # With no sorting, LAPACK looks at neither the function that selects nor its flags.
        unused = scratch(INT, n)
        rest = (
            *(unused, *[scratch(dtype, n)] * (1 + is_real), write(dtype, n, n), n),
            *fortran.workspace(dtype, (BLOCK + 3) * n),
            *([] if is_real else [scratch(part_dtype(dtype), n)]),
        )
        arguments = lambda copy: (b"V", b"N", unused, n, copy, n, *rest, unused, INFO)
        return [*map(swap, fortran.call_if_finite("lapack.gees", a, arguments))]


class Reordered(Stacked):
    """The complex Schur form `[t, z]` with the eigenvalues that a third operand marks first."""

    multiple = True

    def result_type(self, t: ArrayType, z: ArrayType, marked: ArrayType) -> list[ArrayType]:
        return [t, z]

    def compute(self, t: Value, z: Value, marked: Value) -> list[Value]:
        n, unused = t.shape[-1], scratch(t.dtype, t.shape[-1])
        arguments = (
            *(b"N", b"V", read(convert(marked, INT)), n, update(swap(t)), n, update(swap(z)), n),
            *(unused, unused, unused, unused, *fortran.workspace(t.dtype, 1), INFO),
        )
        return [*map(swap, fortran.call("lapack.trsen", t.shape[:-2], *arguments)[:2])]


class Sylvester(Stacked):
    """`x` such that `a x + x b = c`, or NaN if that does not determine it."""

    inverts = True

    def result_type(self, a: ArrayType, b: ArrayType, c: ArrayType) -> ArrayType:
        return c

    def compute(self, a: Value, b: Value, c: Value) -> Value:
        (s, u), (t, v), (m, n) = schur(a), schur(b), c.shape[-2:]
        turned = update(swap(matmul(adjoint(u), c, v)))
        arrays = (read(swap(s)), m, read(swap(t)), n, turned, m, write(part_dtype(c.dtype)), INFO)
        x, scale, info = fortran.call("lapack.trsyl", c.shape[:-2], b"N", b"N", 1, m, n, *arrays)
        return valid(info == 0, matmul(u, swap(x), adjoint(v)) / as_matrix(scale))

    def tangent(self, x: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        da, db, dc = tangents
        moved = masks.added(
            None if da is None else matmul(da, x), None if db is None else matmul(x, db)
        )
        return self(*primals[:2], difference(dc, moved))

    def transpose(self, cotangent: Value, a: Value, b: Value, c: Linear) -> list[Value]:
        if Linear in (type(a), type(b)):
            raise DifferentiationError(f"{self.name} is not linear in its coefficients")
        return [None, None, swap(self(b, a, swap(cotangent)))]


schur, reordered, sylvester = Schur(), Reordered(), Sylvester()
