"""The exponential and the functions made from it. All write `x = k ln 2 + r`, with k whole."""

from __future__ import annotations

import math

from functrans.compiler.emit.maths import floats
from functrans.compiler.emit.maths.coefficients import COTH, EXP
from functrans.compiler.emit.maths.floats import LN2, bias, bits, pieces, polynomial
from functrans.lowering.scalar import Expr, fma, select

_LN2 = math.log(2)
# tanh and sech2 carry 2**k times 2 to this power, which keeps it clear of the denormals.
_HEADROOM = 64


def _reduce(x: Expr, offset: int) -> tuple[Expr, Expr, Expr]:
    """r, k, and bits that hold `k + offset`."""
    k, exponent = floats.round_product(x, 1 / _LN2, offset)
    high, low = pieces(LN2, x.dtype)
    return fma(k, -low, fma(k, -high, x)), k, exponent


def _small_expm1(r: Expr) -> Expr:
    return fma(r * r, polynomial(r, EXP), r)


def _scale(x: Expr, exponent: Expr) -> Expr:
    """`x * 2**k`, given `k + 2 * bias`. In two steps, it overflows and underflows as it should."""
    half = exponent >> 1
    return x * floats.power_of_two(half) * floats.power_of_two(exponent - half)


def _clamp(x: Expr, doubling: float) -> Expr:
    """Keep k within reach of `_scale`, whose factors are 0 at the lower limit.

    So exp(-inf) never underflows, which some CPUs take a hundred cycles over.
    """
    limit = 2 * bias(x) * doubling
    return floats.at_least(floats.at_most(x, limit), -limit)


def exp(x: Expr) -> Expr:
    r, _, exponent = _reduce(_clamp(x, _LN2), 2 * bias(x))
    return _scale(1 + _small_expm1(r), exponent)


def exp2(x: Expr) -> Expr:
    x = _clamp(x, 1)
    k, exponent = floats.round_product(x, 1, 2 * bias(x))
    return _scale(1 + _small_expm1((x - k) * _LN2), exponent)


def precise_exp(x: Expr, tail: Expr) -> Expr:
    """`exp(x + tail)` for a tail of a few ULPs. A result that is a float comes out exactly."""
    clamped = _clamp(x, _LN2)
    k, exponent = floats.round_product(clamped, 1 / _LN2, 2 * bias(x))
    high, low = pieces(LN2, x.dtype)
    head, tail = fma(k, -high, clamped), fma(k, -low, select(clamped.eq(x), tail, 0))
    r, leading = head + tail, 1 + head
    rest = fma(r * r, polynomial(r, EXP), (1 - leading + head) + tail)
    return _scale(leading + rest, exponent)


def expm1_below_overflow(x: Expr) -> Expr:
    """expm1 where 2**k is a normal number. It loses the sign of -0."""
    r, _, exponent = _reduce(x, bias(x))
    scale = floats.power_of_two(exponent)
    return fma(scale, _small_expm1(r), scale - 1)


def expm1(x: Expr) -> Expr:
    # Work with half the result, because 2**k overflows a little before the result does.
    clamped = floats.at_least(floats.at_most(x, (bias(x) + 1.25) * _LN2), -64)
    r, _, exponent = _reduce(clamped, bias(x) - 1)
    scale = floats.power_of_two(exponent)
    return select(abs(x) < 2.0**-64, x, 2 * fma(scale, _small_expm1(r), scale - 0.5))


def logistic(x: Expr) -> Expr:
    decay = exp(-abs(x))
    return select(x < 0, decay, 1) / (1 + decay)


def _tanh_parts(x: Expr) -> tuple[Expr, Expr, Expr, Expr, Expr]:
    """k, r, scale, m and n, where `tanh|x| = n / (n + scale m)`.

    Write `|x| = r - k ln(2) / 2`. With `m = (r coth(r) - r) / 2`, exp(-2r) is `m / (m + r)`,
    so tanh|x| is `((1 - 2**k) m + r) / ((1 + 2**k) m + r)`. This needs half the terms of exp.
    The scale is `2**(k + 1)`, and it borrows its headroom from m.
    """
    offset, one = bias(x) + _HEADROOM + 1, 2.0**_HEADROOM
    a = floats.at_most(abs(x), offset * _LN2 / 2)
    k, exponent = floats.round_product(a, -2 / _LN2, offset)
    # One piece of ln 2 will do, because tanh flattens as k grows.
    r = fma(k, _LN2 / 2, a)
    scale, square, half = floats.power_of_two(exponent), r * r, 0.5 / one
    series = floats.horner(square, [half * term for term in COTH[x.dtype.itemsize]])
    m = fma(square, series, fma(r, -half, half))
    return k, r, scale, m, fma(fma(scale, -0.5, one), m, r)


def tanh(x: Expr) -> Expr:
    *_, scale, m, n = _tanh_parts(x)
    return floats.flip_sign(n / fma(scale, m, n), bits(x))


def sech2(x: Expr) -> Expr:
    """sech(x)², as `w / (n² + w)` with `w = 2 scale m (m + r)`, in which nothing cancels."""
    k, r, scale, m, n = _tanh_parts(x)
    double, restore = r + r, 2.0 ** (_HEADROOM + 1)
    # The tails do need the piece of ln 2 that r lacks. It changes w by this fraction.
    drift = k * -pieces(LN2, x.dtype)[1]
    product = m * fma(m, restore, fma(drift, fma(m, restore, double), double))
    return scale * (product / fma(scale, product, n * n))


def _hyperbolic(x: Expr, sign: int) -> Expr:
    """`(exp|x| + sign * exp(-|x|)) / 2`, by the addition formulas, which need no division."""
    r, k, exponent = _reduce(floats.at_most(abs(x), 2 * bias(x) * _LN2), 2 * bias(x) - 1)
    terms, square = EXP[x.dtype.itemsize], r * r
    cosh_less_one = square * floats.horner(square, terms[::2])
    sinh = fma(r * square, floats.horner(square, terms[1::2]), r)
    mirror = floats.power_of_two(floats.round_product(floats.at_most(k, 32), -2, bias(x))[1])
    even, odd = (1 + mirror, 1 - mirror)[::sign]
    return _scale(fma(odd, sinh, fma(even, cosh_less_one, even)), exponent)


def sinh(x: Expr) -> Expr:
    return _hyperbolic(x, -1).copysign(x)


def cosh(x: Expr) -> Expr:
    return _hyperbolic(x, 1)
