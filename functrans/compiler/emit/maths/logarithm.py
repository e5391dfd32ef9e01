"""Logarithms, and the functions that start as they do, from `x = 2**k (1 + f)`.

With `s = f / (2 + f)`, `log(1 + f)` is `2 arctanh(s)`, whose series is short.
"""

from __future__ import annotations

import math
from fractions import Fraction

from functrans.compiler.emit.maths import floats
from functrans.compiler.emit.maths.coefficients import ARCTANH, LOG, PRECISE_LOG
from functrans.compiler.emit.maths.floats import LN2, LN10, bias, bits, pieces, polynomial
from functrans.lowering.scalar import Expr, fma, select

# Above this, x ± 1 is x. Below it, x² is finite.
_HUGE = 2.0**60


def _to_float(field: Expr, offset: int | Expr) -> Expr:
    """`field - offset` for a small unsigned `field`. AVX2 has no instruction that converts it."""
    like = floats.from_bits(field)
    shift = 2.0 ** floats.mantissa_bits(like)
    return floats.from_bits(field | floats.bits_of(shift, like)) - (offset + shift)


def _centred_bits(x: Expr) -> Expr:
    """The bits of x, moved so that their exponent field steps up at √2 instead of at 2."""
    return bits(x) + (floats.bits_of(1, x) - floats.bits_of(math.sqrt(0.5), x))


def decompose(x: Expr) -> tuple[Expr, Expr]:
    """k and f of a positive finite number, with `1 + f` between √½ and √2."""
    width, denormal = floats.mantissa_bits(x), x < 2.0 ** (1 - bias(x))
    centred = _centred_bits(select(denormal, x * 2.0**width, x))
    k = _to_float(centred >> width, bias(x)) - select(denormal, x.like(width), 0)
    return k, floats.from_bits((centred & (1 << width) - 1) + floats.bits_of(math.sqrt(0.5), x)) - 1


def with_edges(x: Expr, logarithm: Expr) -> Expr:
    """`logarithm` where x is positive and finite, and what any log of x is elsewhere."""
    edge = select(x.eq(0), x.like(-math.inf), math.nan)
    return select(x > 0, select(x < math.inf, logarithm, x), edge)


def _log_less_f(f: Expr, extra: Expr) -> Expr:
    """`log(1 + f) - f + extra`. As `2s = f - sf`, the rounding of s touches only this part."""
    s = f / (2 + f)
    square = s * s
    doubled = {size: [2 * term for term in terms] for size, terms in LOG.items()}
    return fma(s, fma(square, polynomial(square, doubled), -f), extra)


def _natural(k: Expr, f: Expr) -> Expr:
    high, low = pieces(LN2, f.dtype)
    return fma(k, high, f + _log_less_f(f, k * low))


def log(x: Expr) -> Expr:
    return with_edges(x, _natural(*decompose(x)))


def log2(x: Expr) -> Expr:
    k, f = decompose(x)
    high, low = pieces(1 / LN2, x.dtype)
    return with_edges(x, k + fma(f, high, high * _log_less_f(f, f * (low / high))))


def log10(x: Expr) -> Expr:
    k, f = decompose(x)
    high, low = pieces(1 / LN10, x.dtype)
    step, step_low = pieces(LN2 / LN10, x.dtype)
    rest = fma(high, _log_less_f(f, f * (low / high)), k * step_low)
    return with_edges(x, fma(k, step, fma(f, high, rest)))


def precise_log(x: Expr) -> tuple[Expr, Expr]:
    """The log of a positive finite number as a head and a tail, with about ten more bits."""
    k, f = decompose(x)
    inverse = 1 / (2 + f)
    s = f * inverse
    s_tail = fma(-s, f, fma(-2, s, f)) * inverse
    square = s * s
    cube = square * s
    cube_tail = fma(fma(s, s, -square), s, fma(square, s, -cube))

    # arctanh(s) = s + cube * series
    third, third_tail = pieces(Fraction(1, 3), x.dtype)
    higher = polynomial(square, PRECISE_LOG)
    series = fma(square, higher, third)
    series_tail = fma(square, higher, third - series) + third_tail
    half = fma(cube, series, s)
    half_tail = fma(cube, series_tail, fma(cube_tail, series, fma(cube, series, s - half)))
    half_tail = fma(s_tail, fma(square, square, square) + 1, half_tail)

    high, low = pieces(LN2, x.dtype)
    head = fma(k, high, 2 * half)
    return head, fma(2, half_tail, fma(k, low, fma(k, high, -head) + 2 * half))


def _log1p(x: Expr, doubled: Expr | None = None) -> Expr:
    """`log(1 + x)`, or where `doubled` holds `log(2 (1 + x))`, if that is finite."""
    field = _centred_bits(1 + x) >> floats.mantissa_bits(x)
    k = _to_float(field, bias(x))
    # f comes from x, since 1 + x is rounded. 4 / 2**k is a normal number where 1 / 2**k is not.
    scale = floats.power_of_two(2 * bias(x) + 2 - field)
    f = fma(x, scale, scale - 4) * 0.25
    return _natural(k if doubled is None else k + doubled.cast(x.dtype), f)


def log1p(x: Expr) -> Expr:
    return with_edges(1 + x, _log1p(x).copysign(x))


def arcsinh(x: Expr) -> Expr:
    a = abs(x)
    rise = fma(a, a, 1).unary("sqrt") - 1
    # Near 0 that subtraction cancels, and a Newton step with slope 2 restores the digits.
    rise = select(a < 1, fma(0.5, fma(-rise, rise, fma(a, a, -2 * rise)), rise), rise)
    huge = a > _HUGE
    return select(a < math.inf, _log1p(select(huge, a, a + rise), huge).copysign(x), x)


def arccosh(x: Expr) -> Expr:
    excess, huge = x - 1, x > _HUGE
    root = fma(excess, excess, 2 * excess).unary("sqrt")
    result = _log1p(select(huge, x, excess + root), huge)
    return select(x < 1, math.nan, select(x < math.inf, result, x))


def arctanh(x: Expr) -> Expr:
    """Half the log of `(1 + a) / (1 - a)`, whose s is found without forming that quotient."""
    a, width = abs(x), floats.mantissa_bits(x)
    # A float's bits are nearly its logarithm, so their difference gives k.
    field = (bits(1 + a) - bits(1 - a) + floats.bits_of(1.5, x)) >> width
    k, scale = _to_float(field, bias(x)), floats.power_of_two(field)
    # Both are (1 + a) - scale * (1 - a). Each is rounded only once on its own side.
    gap = select(a < 0.5, fma(a, 1 + scale, 1 - scale), fma(scale, a - 1, 1) + a)
    s = gap / (2 + fma(2, a, -gap))
    square = s * s
    high, low = pieces(LN2 / 2, x.dtype)
    result = fma(k, high, s + fma(s * square, polynomial(square, ARCTANH), k * low))
    return select(a < 1, result, select(a.eq(1), x.like(math.inf), math.nan)).copysign(x)
