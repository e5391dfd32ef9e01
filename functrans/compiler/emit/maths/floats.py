"""What the maths functions share: the bits of a float, polynomials, and constants in pieces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from functrans.lowering.scalar import Expr, fma, select

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976033328")
HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


@cache
def pieces(value: Fraction, dtype: np.dtype, count: int = 2) -> tuple[float, ...]:
    """Floats of `dtype`, largest first, whose sum is `value` to `count` times the precision."""
    first = float(dtype.type(float(value)))
    return (first, *pieces(value - Fraction(first), dtype, count - 1)) if count > 1 else (first,)


def mantissa_bits(x: Expr) -> int:
    return np.finfo(x.dtype).nmant


def bias(x: Expr) -> int:
    return np.finfo(x.dtype).maxexp - 1


def bits(x: Expr) -> Expr:
    return x.bitcast(f"u{x.dtype.itemsize}")


def from_bits(x: Expr) -> Expr:
    return x.bitcast(f"f{x.dtype.itemsize}")


def bits_of(value: float, like: Expr) -> int:
    return int(like.dtype.type(value).view(f"u{like.dtype.itemsize}"))


def is_negative(x: Expr) -> Expr:
    """Whether the top bit is set, as it is in -0."""
    return x.bitcast(f"i{x.dtype.itemsize}") < 0


def flip_sign(x: Expr, sign: Expr) -> Expr:
    """`x`, negated where the top bit of the unsigned `sign` is set."""
    return from_bits(bits(x) ^ (sign & bits_of(-0.0, x)))


def at_most(x: Expr, limit: float) -> Expr:
    """One instruction, unlike `minimum`, and a NaN still passes."""
    return select(x > limit, limit, x)


def at_least(x: Expr, limit: float) -> Expr:
    return select(x < limit, limit, x)


def round_product(x: Expr, factor: float, offset: int = 0) -> tuple[Expr, Expr]:
    """The integer k nearest `x * factor`: as a float, and as low bits that hold `k + offset`.

    Adding a number whose last place is 1 does the rounding and the conversion at once.
    """
    shift = 1.5 * 2.0 ** mantissa_bits(x) + offset
    shifted = fma(x, factor, shift)
    return shifted - shift, bits(shifted)


def power_of_two(exponent: Expr) -> Expr:
    """The float whose exponent field is the low bits of `exponent`. A field of 0 gives 0."""
    return from_bits(exponent << mantissa_bits(from_bits(exponent)))


def horner(x: Expr, coefficients: Sequence[float | Expr]) -> Expr:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def polynomial(x: Expr, table: Mapping[int, Sequence[float]]) -> Expr:
    """A polynomial from `coefficients`."""
    terms = table[x.dtype.itemsize]
    if len(terms) < 6:
        return horner(x, terms)
    # Two chains halve the latency. The constant term goes last, so it is rounded only once.
    square = x * x
    return horner(x, [terms[0], horner(square, terms[1::2]), horner(square, terms[2::2])])
