"""The error function, its complement, and the inverses."""

from __future__ import annotations

import math

from functrans.compiler.emit.maths.coefficients import ERF, ERFC, ERFINV, ERFINV_TAIL
from functrans.compiler.emit.maths.exponential import expm1_below_overflow, precise_exp
from functrans.compiler.emit.maths.floats import at_most, polynomial
from functrans.compiler.emit.maths.logarithm import log
from functrans.lowering.scalar import Expr, fma, select

# By itemsize: where erf has reached 1, and erfc 0. The polynomials are fitted up to these.
_ERF_END = {4: 4.0, 8: 6.0}
_ERFC_END = {4: 10.5, 8: 27.5}


def erf(x: Expr) -> Expr:
    """`1 - exp(log(erfc(x)))`. One polynomial covers that logarithm on the whole range."""
    a = at_most(abs(x), _ERF_END[x.dtype.itemsize])
    return expm1_below_overflow(fma(-a, polynomial(a, ERF), -a)).copysign(x)


def erfc(x: Expr) -> Expr:
    """`exp(-a²) (1/2 + P(t)) / (a + 1/2)` with `t = (a - 4) / (a + 4)`, reflected for x < 0."""
    a = at_most(abs(x), _ERFC_END[x.dtype.itemsize])
    # One division serves both quotients, and each is then corrected by its remainder.
    both = 1 / ((a + 4) * (a + 0.5))
    inner, outer = both * (a + 0.5), both * (a + 4)
    t = fma(-8, inner, 1)
    t = fma(inner, fma(-t, a, fma(-4, t + 1, a)), t)
    bump = polynomial(t, ERFC)
    ratio = fma(bump, outer, 0.5 * outer)
    ratio = fma(outer, fma(-0.5, ratio, fma(-ratio, a, 0.5)) + bump, ratio)
    exponent = -a * a
    upper = ratio * precise_exp(exponent, fma(-a, a, -exponent))
    return select(x < 0, 2 - upper, upper)


def _inverse(x: Expr, one_minus_square: Expr) -> Expr:
    """erfinv(x), as x times a smooth function of `w = -log(1 - x²)`. The variable is M. Giles's."""
    w = -log(one_minus_square)
    root = w.unary("sqrt")
    centre = fma(w, polynomial(w - 3, ERFINV), math.sqrt(math.pi) / 2)
    tail = root + polynomial(root - 4, ERFINV_TAIL)
    return x * select(w < 7, centre, select(w < math.inf, tail, w))


def erfinv(x: Expr) -> Expr:
    return _inverse(x, fma(-x, x, 1))


def ndtri(p: Expr) -> Expr:
    """The normal quantile, for p from a quarter of epsilon, where the fits end, up to 1."""
    return math.sqrt(2) * _inverse(fma(p, 2, -1), 4 * fma(-p, p, p))
