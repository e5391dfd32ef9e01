"""Determinants. Their derivatives are right at singular matrices, where inverses do not exist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import part_dtype
from functrans.primitives.linalg import unrolled
from functrans.primitives.linalg.elimination import Solve, factored, inverse
from functrans.primitives.linalg.matrices import (
    Stacked,
    adjoint,
    as_column,
    as_matrix,
    as_row,
    conj,
    diagonal,
    identity_like,
    largest,
    matmul,
    on_diagonal,
    only,
    real,
    swap,
    total,
    triangle,
    valid,
)
from functrans.primitives.linalg.spectral import Svd
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.primitives.movement.counting import iota
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.pointwise.arithmetic import absolute, direction, maximum, stop_gradient
from functrans.primitives.pointwise.elementary import exp, log
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.primitives.reductions.totals import ArgExtreme, Prod
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import batched, broadcast_to, full, zeros


def _terms(factors: Value, pivots: Value) -> Value:
    """Numbers whose product is the determinant."""
    terms = diagonal(factors)
    return select(pivots == iota(pivots.shape[-1:], 0, pivots.dtype), terms, -terms)


def _product(terms: Value) -> Value:
    return Prod((terms.ndim - 1,))(terms)


def _parity(pivots: Value, dtype: np.dtype) -> Value:
    stays, one = pivots == iota(pivots.shape[-1:], 0, pivots.dtype), dtype.type(1)
    return as_matrix(_product(select(stays, one, -one)))


def _sign_and_log(terms: Value) -> list[Value]:
    sizes = absolute(terms)
    if terms.dtype.kind == "c":
        signs = direction(terms, convert(sizes, terms.dtype))
    else:
        signs = arithmetic.sign(terms)
    return [_product(signs) + 0, total(log(sizes))]


def _wide_product(terms: Value) -> Value:
    """The product, by logarithms if it leaves the range on the way."""
    product, (sign, size) = _product(terms), _sign_and_log(terms)
    in_range = (abs(product) >= np.finfo(terms.dtype).tiny) & (abs(product) < np.inf)
    return select(in_range, product, sign * exp(size))


class Slogdet(Stacked):
    """The sign and the logarithm of the size, from `(a, factors, pivots)`."""

    multiple = True

    def result_type(self, a: ArrayType, factors: ArrayType, pivots: ArrayType) -> list[ArrayType]:
        return [ArrayType(a.shape[:-2], dtype) for dtype in (a.dtype, part_dtype(a.dtype))]

    def compute(self, a: Value, factors: Value, pivots: Value) -> list[Value]:
        return _sign_and_log(_terms(factors, pivots))

    def tangent(
        self, out: Sequence[Value], primals: Sequence[Value], tangents: Sequence[Value]
    ) -> list[Value]:
        da = tangents[0]
        rate = total(da * Solve(True)(*primals, identity_like(da)), 2)
        return [(rate - real(rate)) * out[0] if da.dtype.kind == "c" else None, real(rate)]


class Det(Stacked):
    """The determinant, from `(a, factors, pivots)`."""

    def result_type(self, a: ArrayType, factors: ArrayType, pivots: ArrayType) -> ArrayType:
        return a.with_shape(a.shape[:-2])

    def compute(self, a: Value, factors: Value, pivots: Value) -> Value:
        return _wide_product(_terms(factors, pivots))

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        a, _, pivots = primals
        if a.shape[-1] <= 2:
            slopes = unrolled.cofactors(a)
        elif unrolled.is_tiny(a):
            slopes = _parity(pivots, a.dtype) * unrolled.lu_cofactors(*primals)
        else:
            slopes = _cofactors(*primals)
        return total(tangents[0] * slopes, 2)


class Cofactors(Stacked):
    """The gradient of the determinant, from `(a, factors, pivots)`.

    The determinant times the inverse is accurate however small a pivot is, because their errors
    cancel (G. W. Stewart, "On the adjugate matrix", 1998). If one is zero, the cofactors are a
    multiple of the outer product of a left and a right null vector.
    """

    def result_type(self, a: ArrayType, factors: ArrayType, pivots: ArrayType) -> ArrayType:
        return a

    def compute(self, a: Value, factors: Value, pivots: Value) -> Value:
        one, upper, places = a.dtype.type(1), triangle(factors, False), iota(a.shape[-1:], 0)
        # The first and the last of the least pivots, which are the same one unless they are zero.
        terms = diagonal(factors)
        least = ArgExtreme(a.ndim - 2, False)(abs(terms))
        first = places == as_column(least)
        last = places == as_column(maximum(least, largest(only(terms == 0, places))))
        pivot = as_matrix(total(only(first, terms)))
        # That pivot moves from the determinant to the inverse, which keeps both in range.
        others = as_matrix(det(select(as_column(last) & as_row(first), one, upper)))
        regular = select(on_diagonal(a.shape) & (factors == 0), one, factors)
        scaled = Solve(True)(a, regular, pivots, identity_like(a) * select(pivot == 0, one, pivot))
        left = as_column(total(only(as_row(last), scaled)))
        right = TriangularSolve(False)(regular, as_column(convert(first, a.dtype)))
        return _parity(pivots, a.dtype) * others * select(pivot == 0, left * swap(right), scaled)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return _cofactor_slope(primals[0], tangents[0])


class CofactorSlope(Stacked):
    """The Hessian of the determinant at `a`, times `e`. Through the SVD it needs no division."""

    def result_type(self, a: ArrayType, e: ArrayType) -> ArrayType:
        return e

    def batch(self, size: int, a: Value, e: Value) -> Value:
        # One decomposition serves all the directions of a Hessian.
        shared = not isinstance(a, Mapped)
        return self(batched(a, 1 if shared else size), batched(e, size))

    def compute(self, a: Value, e: Value) -> Value:
        u, s, vh = Svd(vectors=True)(a)
        same = on_diagonal(a.shape)
        rows = select(same, s.dtype.type(1), broadcast_to(as_row(s), a.shape))
        before, after = (Cumulative("mul", a.ndim - 1, back, True)(rows) for back in (False, True))
        # At (i, j), the product of all the singular values but those two.
        rest = only(~same, before * after)
        turned = matmul(adjoint(u), e, adjoint(vh))
        along = as_column(total(rest * as_row(diagonal(turned))))
        inner = select(same, along, -rest * swap(turned))
        return as_matrix(det(matmul(u, vh))) * matmul(conj(u), inner, conj(vh))

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (a, e), (f, de) = primals, tangents
        return masks.added(
            None if f is None else _third_derivative(a, e, f), None if de is None else self(a, de)
        )

    def transpose(self, cotangent: Value, a: Value, e: Linear) -> list[Value]:
        if type(a) is Linear:
            raise DifferentiationError(f"{self.name} is not linear in its matrix")
        return [None, self(a, cotangent)]


def _third_derivative(a: Value, e: Value, f: Value) -> Value:
    """By the inverse. Its terms cancel near a singular matrix, so there it is NaN instead."""
    (s,) = Svd(vectors=False)(stop_gradient(a))
    b = inverse(a)
    is_safe = s[..., -1] > np.finfo(a.dtype).eps ** 0.25 * s[..., -4]
    scale = det(a) * valid(is_safe, full(is_safe.shape, 1, a.dtype))
    be, bf = matmul(b, e), matmul(b, f)
    te, tf, both = (as_matrix(total(diagonal(x))) for x in (be, bf, matmul(be, bf)))
    inner = (te * tf - both) * identity_like(a) - te * bf - tf * be
    return as_matrix(scale) * swap(matmul(inner + matmul(be, bf) + matmul(bf, be), b))


_slogdet, _det, _cofactors, _cofactor_slope = Slogdet(), Det(), Cofactors(), CofactorSlope()


def det(a: Value) -> Value:
    return _det(*factored(a)) if a.shape[-1] else full(a.shape[:-2], 1, a.dtype)


def polynomial_det(a: Value) -> Value:
    """The determinant of a tiny matrix, with derivatives that are plain arithmetic."""
    _, factors, pivots = factored(a)
    upper = unrolled.moving_upper(a, factors, pivots)
    return total((_parity(pivots, a.dtype) * upper * unrolled.cofactors(upper))[..., 0])


def slogdet(a: Value) -> list[Value]:
    return _slogdet(*factored(a)) if a.shape[-1] else [det(a), zeros(real(det(a)))]
