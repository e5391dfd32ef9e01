"""Eigenvalues and singular values. Their vectors have no derivative where two values coincide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear
from functrans.core.types import ArrayType, Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element, part_dtype
from functrans.primitives.linalg import fortran
from functrans.primitives.linalg.elimination import solve
from functrans.primitives.linalg.fortran import BLOCK, INFO, INT, scratch, workspace, write
from functrans.primitives.linalg.matrices import (
    Stacked,
    adjoint,
    as_column,
    as_matrix,
    as_row,
    conj,
    diagonal,
    hermitian,
    identity_like,
    largest,
    matmul,
    on_diagonal,
    only,
    real,
    swap,
    total,
)
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import shift
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.pointwise.arithmetic import difference, imag, make_complex, stop_gradient
from functrans.primitives.reductions.totals import ArgExtreme
from functrans.transforms.primitives.elementwise import Elementwise, convert
from functrans.transforms.primitives.masks import select

#: Values closer than this many roundings of the largest one cannot be told apart.
RESOLUTION = 16


class OverGap(Elementwise):
    """`t / gap`, but NaN if `t` is not zero and the gap is only `noise`, which is 1 or 0.

    Dividing by rounding error would give a finite and wrong derivative. A zero stays, so vectors
    that are not used do not spoil the gradient of those that are.
    """

    kinds = "fc"
    takes_masks = False
    inverts = True
    cost = 8

    def evaluate(self, t: np.ndarray, gap: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return t / np.where((noise != 0) & (t != 0), gap.dtype.type(np.nan), gap)

    def element(self, t: Element, gap: Element, noise: Element) -> Element:
        zero, nan = (scalar.constant(value, t.dtype) for value in (0, np.nan))
        return t / scalar.select(noise.ne(zero) & t.ne(zero), nan, gap)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        dt, dgap, _ = tangents
        return self(difference(dt, None if dgap is None else dgap * out), *primals[1:])

    def transpose(self, cotangent: Value, t: Linear, gap: Value, noise: Value) -> list[Value]:
        return [self(cotangent, gap, noise), None, None]


_over_gap = OverGap()


class Spoil(arithmetic.Mul):
    """A product with 1 or NaN. A gradient sees the NaN only where the result is used."""

    wants_masks = True


def _unless_tied(dv: Value, values: Value, at_zero: bool = False) -> Value:
    """NaN in each column whose value equals another, or with `at_zero` is 0.

    Not even a zero cotangent makes that safe: at the identity, that of `v log(w) v^H` is zero.
    """
    values, one = stop_gradient(values), dv.dtype.type(1)
    is_tied = total(convert(_gaps(values) == 0, INT)) > 1
    is_tied = is_tied | (values == 0) if at_zero else is_tied
    return Spoil()(dv, as_row(select(is_tied, one * np.nan, one)))


def _over(t: Value, gaps: Value, values: Value) -> Value:
    floor = as_matrix(largest(stop_gradient(values))) * (RESOLUTION * np.finfo(t.dtype).eps)
    divisors = convert(select(gaps == 0, gaps.dtype.type(1), gaps), t.dtype)
    return _over_gap(t, divisors, convert(abs(gaps) <= floor, t.dtype))


def _mixing(t: Value, gaps: Value, values: Value) -> Value:
    """`t / gaps` off the diagonal: how much of each vector moves into each other one."""
    return _over(only(~on_diagonal(t.shape), t), gaps, values)


def _gaps(values: Value) -> Value:
    return as_row(values) - as_column(values)


def _nan_if_defective(w: Value, v: Value) -> Value:
    """1 for each eigenvalue, but NaN for one that shares its vector with another.

    Its slope is infinite. Rounding leaves huge finite ones instead, whose sum is noise.
    """
    eps, one = np.finfo(w.dtype).eps, w.dtype.type(1)
    # How much an eigenvalue magnifies a change in the matrix.
    condition = as_column(largest(solve(v, identity_like(v))))
    is_blurred = abs(_gaps(w)) <= condition * as_matrix(largest(w)) * (RESOLUTION * eps)
    is_shared = is_blurred & ~on_diagonal(v.shape) & (condition > eps**-0.25)
    return select(total(convert(is_shared, w.dtype)) == 0, one, one * np.nan)


@dataclass(frozen=True)
class _Spectral(Stacked):
    #: Whether the vectors are returned too.
    vectors: bool
    multiple = True


@dataclass(frozen=True)
class Eigh(_Spectral):
    """Ascending eigenvalues, then vectors, of the Hermitian matrix with this lower triangle."""

    #: The half from which LAPACK reduces it. That decides the signs of the vectors.
    from_upper: bool = False

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        return [ArrayType(a.shape[:-1], part_dtype(a.dtype)), a][: 1 + self.vectors]

    def compute(self, a: Value) -> list[Value]:
        n, part = a.shape[-1], part_dtype(a.dtype)
        size = (BLOCK + 6 + 2 * n * self.vectors) * n + 1
        work = [*workspace(a.dtype, size), *(workspace(part, size) if part != a.dtype else ())]
        rest = (n, write(part, n), *work, *workspace(INT, 5 * n + 3), INFO)
        job, half = b"V" if self.vectors else b"N", b"U" if self.from_upper else b"L"
        routine = "lapack.syevd" if part == a.dtype else "lapack.heevd"
        arguments = lambda copy: (job, half, n, copy, *rest)
        vectors, values = fortran.call_if_finite(routine, hermitian(a), arguments)
        return [values, swap(vectors)][: 1 + self.vectors]

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Any, Any]:
        w, v = replace(self, vectors=True)(*primals)
        moved = matmul(hermitian(tangents[0]), v)
        dw = real(total(swap(conj(v) * moved)))
        if not self.vectors:
            return [w], [dw]
        dv = matmul(v, _mixing(matmul(adjoint(v), moved), _gaps(w), w))
        return [w, v], [dw, _unless_tied(dv, w)]


def _paired(v: Value, imaginary: Value) -> Value:
    """Two neighbouring columns hold the real and imaginary parts of a conjugate pair."""
    first, second = as_row(imaginary > 0), as_row(imaginary < 0)
    before, after = (shift(v, v.ndim - 1, back, 0) for back in (False, True))
    return make_complex(select(second, before, v), select(first, after, only(second, -v)))


def _in_eigenbasis(w: Value, v: Value, da: Value) -> Value:
    turned = solve(v, matmul(convert(da, v.dtype), v))
    return turned * as_column(_nan_if_defective(stop_gradient(w), stop_gradient(v)))


def _vector_tangent(w: Value, v: Value, turned: Value) -> Value:
    if not v.shape[-1]:
        return None
    rows, moved = swap(v), swap(matmul(v, _mixing(turned, _gaps(w), w)))
    # Each vector keeps its length, and its real component stays real.
    anchor = ArgExtreme(v.ndim - 1, True)(only(imag(rows) == 0, abs(rows)))
    at_anchor = iota(v.shape[-1:], 0) == as_column(anchor)
    turn = imag(total(only(at_anchor, moved))) / real(total(only(at_anchor, rows)))
    drift = make_complex(real(total(conj(rows) * moved)), turn)
    return _unless_tied(swap(moved - as_column(drift) * rows), w)


@dataclass(frozen=True)
class Eig(_Spectral):
    """Complex eigenvalues, then left vectors if `left`, then right ones if `vectors`.

    A vector has length 1, and its largest component is real.
    """

    left: bool = False

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        dtype = np.promote_types(a.dtype, np.complex64)
        bases = [ArrayType(a.shape, dtype)] * (self.left + self.vectors)
        return [ArrayType(a.shape[:-1], dtype), *bases]

    def compute(self, a: Value) -> list[Value]:
        n, dtype, is_real = a.shape[-1], a.dtype, a.dtype.kind == "f"
        jobs = [b"V" if wanted else b"N" for wanted in (self.left, self.vectors)]
        basis = {b"V": (write(dtype, n, n), n), b"N": (scratch(dtype, 1), 1)}
        rest = (
            *[write(dtype, n)] * (1 + is_real),
            *(*basis[jobs[0]], *basis[jobs[1]]),
            *workspace(dtype, (2 * BLOCK + 4) * n),
            *([] if is_real else [scratch(part_dtype(dtype), 2 * n)]),
        )
        arguments = lambda copy: (*jobs, n, copy, n, *rest, INFO)
        _, w, *bases = fortran.call_if_finite("lapack.geev", a, arguments)
        if not is_real:
            return [w, *map(swap, bases)]
        imaginary, *bases = bases
        return [make_complex(w, imaginary), *(_paired(swap(v), imaginary) for v in bases)]

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Any, Any]:
        (da,), (w, *left, v) = tangents, replace(self, vectors=True)(*primals)
        turned = _in_eigenbasis(w, v, da)
        # The left vectors are the right ones of the adjoint.
        d_left = [
            _vector_tangent(conj(w), u, _in_eigenbasis(conj(w), u, adjoint(da))) for u in left
        ]
        if not self.vectors:
            return [w, *left], [diagonal(turned), *d_left]
        return [w, *left, v], [diagonal(turned), *d_left, _vector_tangent(w, v, turned)]


@dataclass(frozen=True)
class Svd(_Spectral):
    """`[u, s, vh]`, or `[s]`. With `complete`, both bases are square."""

    complete: bool = False
    #: By QR iteration, which is slower than divide and conquer but converges more surely.
    by_qr: bool = False

    def result_type(self, a: ArrayType) -> list[ArrayType]:
        *stack, m, n = a.shape
        k = min(m, n)
        s = ArrayType((*stack, k), part_dtype(a.dtype))
        left, right = ((m, m), (n, n)) if self.complete else ((m, k), (k, n))
        u, vh = (a.with_shape((*stack, *core)) for core in (left, right))
        return [u, s, vh] if self.vectors else [s]

    def compute(self, a: Value) -> list[Value]:
        (m, n), dtype, part = a.shape[-2:], a.dtype, part_dtype(a.dtype)
        k, longer = sorted((m, n))
        left, right = (m, n) if self.complete else (k, k)
        bases = write(dtype, left, m), m, write(dtype, n, right), right
        reals = 7 * k + self.vectors * k * max(5 * k, 2 * longer + 2 * k)
        # LAPACK first reduces a long matrix to a square one, so only that needs room for blocks.
        blocks = BLOCK * (m + n if self.complete else 3 * k)
        rest = (
            write(part, k),
            *(bases if self.vectors else (scratch(dtype, 1), 1) * 2),
            *workspace(dtype, 4 * k * k * self.vectors + 10 * k + longer + blocks),
            *([] if part == dtype else [scratch(part, reals)]),
            *([] if self.by_qr else [scratch(INT, 8 * k)]),
        )
        job = b"N" if not self.vectors else b"A" if self.complete else b"S"
        routine, jobs = ("lapack.gesvd", [job, job]) if self.by_qr else ("lapack.gesdd", [job])
        arguments = lambda copy: (*jobs, m, n, copy, m, *rest, INFO)
        _, s, *vectors = fortran.call_if_finite(routine, a, arguments)
        return [swap(vectors[0]), s, swap(vectors[1])] if self.vectors else [s]

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Any, Any]:
        (da,), (m, n) = tangents, primals[0].shape[-2:]
        if self.vectors and self.complete and m != n:
            raise DifferentiationError(
                "svd: the vectors that complete a basis are not unique, so they have no "
                "derivative. Pass full_matrices=False."
            )
        u, s, vh = Svd(True, by_qr=self.by_qr)(*primals)
        moved = matmul(da, adjoint(vh))
        ds = real(total(swap(conj(u) * moved)))
        if not self.vectors:
            return [s], [ds]
        turned, sums = matmul(adjoint(u), moved), as_row(s) + as_column(s)
        together = _mixing((turned + adjoint(turned)) * 0.5, _gaps(s), s)
        # A complex pair of vectors also turns in phase, which shows on the diagonal.
        over = _over if da.dtype.kind == "c" else _mixing
        apart = over((turned - adjoint(turned)) * 0.5, sums, s)
        du, dvh = matmul(u, together + apart), matmul(adjoint(together - apart), vh)
        if m > n:
            du = du + _over(moved - matmul(u, turned), as_row(s), s)
        if n > m:
            dvh = dvh + _over(matmul(adjoint(u), da) - matmul(turned, vh), as_column(s), s)
        # A null vector ties with the space beyond its basis, and a complex one has no phase.
        du = _unless_tied(du, s, at_zero=m > n or da.dtype.kind == "c")
        dv = _unless_tied(swap(dvh), s, at_zero=n > m or da.dtype.kind == "c")
        return [u, s, vh], [du, ds, swap(dv)]
