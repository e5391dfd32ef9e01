"""The circular functions and their inverses."""

from __future__ import annotations

import math

from functrans.compiler.emit.maths import floats
from functrans.compiler.emit.maths.coefficients import ARCSIN, ARCTAN, COS, SIN
from functrans.compiler.emit.maths.floats import HALF_PI, bits, pieces, polynomial
from functrans.lowering.scalar import Expr, fma, select, unless_rare

# By itemsize. Beyond these, three pieces of π/2 no longer reduce an angle accurately.
_LARGEST_ANGLE = {4: 2.0**17, 8: 2.0**40}


def _quadrant(x: Expr) -> tuple[Expr, Expr, Expr]:
    """|sin x| and |cos x| up to sign, and bits whose top two count the quarter turns in |x|."""
    r = abs(x)
    k, turns = floats.round_product(r, 2 / math.pi)
    for piece in pieces(HALF_PI, x.dtype, 3):
        r = fma(k, -piece, r)
    square = r * r
    sine = fma(r * square, polynomial(square, SIN), r)
    cosine = fma(square, polynomial(square, COS), 1)
    turns = turns << 8 * x.dtype.itemsize - 2
    odd = floats.is_negative(turns << 1)
    return select(odd, cosine, sine), select(odd, sine, cosine), turns


def _unless_huge(usual: Expr, path: str, x: Expr) -> Expr:
    return unless_rare(usual, abs(x) > _LARGEST_ANGLE[x.dtype.itemsize], path, x)


def sin(x: Expr) -> Expr:
    sine, _, turns = _quadrant(x)
    return _unless_huge(floats.flip_sign(sine, turns ^ bits(x)), "numpy.sin", x)


def cos(x: Expr) -> Expr:
    _, cosine, turns = _quadrant(x)
    return _unless_huge(floats.flip_sign(cosine, turns ^ turns << 1), "numpy.cos", x)


def tan(x: Expr) -> Expr:
    sine, cosine, turns = _quadrant(x)
    return _unless_huge(floats.flip_sign(sine / cosine, turns << 1 ^ bits(x)), "numpy.tan", x)


def _turn(quarters: Expr, angle: Expr) -> Expr:
    """`quarters * π/2 + angle`."""
    high, low = pieces(HALF_PI, angle.dtype)
    return fma(quarters, high, fma(quarters, low, angle))


def _small_arctan(q: Expr) -> Expr:
    square = q * q
    return fma(q * square, polynomial(square, ARCTAN), q)


def arctan(x: Expr) -> Expr:
    a = abs(x)
    steep = a > 1
    angle = _small_arctan(select(steep, -1 / a, a))
    return _turn(steep.cast(x.dtype), angle).copysign(x)


def arctan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    steep, left = rise > run, floats.is_negative(x)
    slope = select(steep, run, rise) / select(steep, rise, run)
    # 0/0 counts as 0, and inf/inf as 1.
    angle = _small_arctan(select(rise.eq(run), (run > 0).cast(x.dtype), slope))
    quarters = select(steep, 1, select(left, x.like(2), 0))
    return _turn(quarters, select(steep ^ left, -angle, angle)).copysign(y)


def _folded_arcsin(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| > 1/2, and arccos|x| if so, but otherwise arcsin|x|."""
    a = abs(x)
    folded = a > 0.5
    square = select(folded, fma(a, -0.5, 0.5), a * a)
    s = select(folded, 2 * square.unary("sqrt"), a)
    return folded, fma(s * square, polynomial(square, ARCSIN), s)


def arcsin(x: Expr) -> Expr:
    folded, angle = _folded_arcsin(x)
    return select(folded, _turn(x.like(1), -angle), angle).copysign(x)


def arccos(x: Expr) -> Expr:
    folded, angle = _folded_arcsin(x)
    quarters = select(folded, select(x < 0, x.like(2), 0), 1)
    angle = floats.flip_sign(angle, bits(x))
    return _turn(quarters, select(folded, angle, -angle))
