"""The logarithm of the gamma function, and its slope, for positive numbers.

Each root is a factor of its formula, so both keep their relative accuracy there.
"""

from __future__ import annotations

import math
from fractions import Fraction

from functrans.compiler.emit.maths.coefficients import DIGAMMA, DIGAMMA_TAIL, LOG_GAMMA, STIRLING
from functrans.compiler.emit.maths.floats import pieces, polynomial
from functrans.compiler.emit.maths.logarithm import log
from functrans.lowering.scalar import Expr, fma, select

_DIGAMMA_ROOT = Fraction("1.461632144968362341262659542325721328468196204006446351295988")


def gammaln(x: Expr) -> Expr:
    """Stirling's form from 3.5. Below, `Γ(x + 1) = x Γ(x)` moves x between 1 and 2.5."""
    below, above, far = x < 1, x > 2.5, x > 3.5
    logarithm = log(select(above & ~far, x - 1, x))
    z = x - select(below, 1, select(above, x.like(3), 2))
    near = z * (z + 1) * polynomial(z + 0.25, LOG_GAMMA)
    near = near + select(below, -logarithm, select(above, logarithm, 0))
    u = 1 / x
    rest = fma(u, polynomial(u * u, STIRLING), (math.log(2 * math.pi) - 1) / 2)
    return select(far, fma(x - 0.5, logarithm - 1, rest), near)


def digamma(x: Expr) -> Expr:
    far = x > 2.5
    high, low = pieces(_DIGAMMA_ROOT, x.dtype)
    near = (x - high - low) * polynomial(x - 1.25, DIGAMMA)
    quotient = select(far, 1, near) / select(far, x, fma(x, x, x))
    return select(far, fma(quotient, polynomial(quotient, DIGAMMA_TAIL), log(x)), quotient)
