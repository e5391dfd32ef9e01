"""Powers and roots."""

from __future__ import annotations

import math

from functrans.compiler.emit.maths import floats
from functrans.compiler.emit.maths.coefficients import CBRT
from functrans.compiler.emit.maths.exponential import precise_exp
from functrans.compiler.emit.maths.floats import bias, bits, polynomial
from functrans.compiler.emit.maths.logarithm import decompose, precise_log, with_edges
from functrans.lowering.scalar import Expr, fma, select


def _is_whole(x: Expr) -> Expr:
    return x.unary("rint").eq(x)


def power(x: Expr, y: Expr) -> Expr:
    a, whole = abs(x), _is_whole(y)
    head, tail = precise_log(a)
    product = y * with_edges(a, head)
    size = precise_exp(product, fma(y, tail, fma(y, head, -product)))
    # These are 1 even where the product is 0 * inf or has a NaN in it.
    size = select(y.eq(0) | x.eq(1) | a.eq(1) & whole, 1, size)
    signed = select(whole & ~_is_whole(0.5 * y), floats.flip_sign(size, bits(x)), size)
    return select((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)


def cbrt(x: Expr) -> Expr:
    a = abs(x)
    k, f = decompose(a)
    third, exponent = floats.round_product(k, 1 / 3, bias(x))
    # What is left of k is -1, 0 or 1, so parabolas give its power of 2 and the root of that.
    left, up, down = fma(third, -3, k), 2 ** (1 / 3), 2 ** (-1 / 3)
    cube = (1 + f) * floats.horner(left, [1, 0.75, 0.25])
    root = polynomial(f, CBRT) * floats.horner(left, [1, (up - down) / 2, (up + down) / 2 - 1])
    # One step of Halley's method triples the digits.
    excess = fma(root * root, root, -cube)
    root = fma(-root, excess / fma(2, excess, 3 * cube), root)
    return select((a > 0) & (a < math.inf), (root * floats.power_of_two(exponent)).copysign(x), x)


def hypot(x: Expr, y: Expr) -> Expr:
    a, b = abs(x), abs(y)
    large, small = select(a > b, a, b), select(a > b, b, a)
    # Measure in a power of two near the larger, so that the squares stay in range.
    limit = 2.0 ** (bias(x) - 1)
    clamped = floats.at_least(floats.at_most(large, limit), 1 / limit)
    unit = bits(clamped) & floats.bits_of(math.inf, x)
    inverse = floats.from_bits(2 * floats.bits_of(1, x) - unit)
    large, small = large * inverse, small * inverse
    length = fma(large, large, small * small).unary("sqrt") * floats.from_bits(unit)
    return select(a.eq(math.inf) | b.eq(math.inf), math.inf, length)
