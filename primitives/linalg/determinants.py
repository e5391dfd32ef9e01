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
    valid,
)
from functrans.primitives.linalg.spectral import Svd
from functrans.primitives.movement.counting import iota
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.pointwise.arithmetic import absolute, direction, stop_gradient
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
        a = primals[0]
        slopes = unrolled.cofactors(a) if unrolled.is_tiny(a) else _cofactors(*primals)
        return total(tangents[0] * slopes, 2)


class Cofactors(Stacked):
    """The gradient of the determinant, from `(a, factors, pivots)`.

    The determinant times the inverse is accurate however small a pivot is, because their errors
    cancel (G. W. Stewart, "On the adjugate matrix", 1998). So a zero is only moved off zero.
    """

    def result_type(self, a: ArrayType, factors: ArrayType, pivots: ArrayType) -> ArrayType:
        return a

    def compute(self, a: Value, factors: Value, pivots: Value) -> Value:
        scale = as_matrix(largest(a, 2))
        nudge = convert(scale * np.finfo(a.dtype).eps, a.dtype)
        factors = select(on_diagonal(a.shape) & (factors == 0), nudge, factors)
        # The least pivot moves from the determinant to the inverse, which keeps both in range.
        terms = _terms(factors, pivots)
        is_least = iota(a.shape[-1:], 0) == as_column(ArgExtreme(a.ndim - 2, False)(abs(terms)))
        scaled = identity_like(a) * as_matrix(total(only(is_least, terms)))
        others = as_matrix(_wide_product(select(is_least, a.dtype.type(1), terms)))
        return only(scale != 0, others * Solve(True)(a, factors, pivots, scaled))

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


def slogdet(a: Value) -> list[Value]:
    return _slogdet(*factored(a)) if a.shape[-1] else [det(a), zeros(real(det(a)))]
