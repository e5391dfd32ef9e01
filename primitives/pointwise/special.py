"""Special functions that several packages use. SciPy evaluates them, and is imported only then.

The rest are declared with `from_scipy` in `functrans.special`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Expr, maths
from functrans.primitives.pointwise.elementary import Function, exp, log, log1p
from functrans.transforms.primitives.elementwise import Elementwise
from functrans.transforms.primitives.masks import select

# SciPy's public names are wrappers, without native loops, if SCIPY_ARRAY_API is set.
UFUNCS = "scipy.special._ufuncs"
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ROOT_HALF = math.sqrt(0.5)

#: The Bernoulli numbers B₂, B₄ and so on, which give the gamma functions from 10 upwards.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def from_scipy(name: str, *partials: Callable[..., Value] | None, **options: Any) -> Function:
    return Function(f"{UFUNCS}.{name}", *partials, **{"kinds": "f", **options})


def power_series(x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


class Quotient(Elementwise):
    """`x / y`, but 0 where x is: the slope of `x log(y)`, whose own slopes stay right at 0."""

    kinds = "f"
    cost = 8

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where((x == 0) & (y == 0), x, x / y)

    def element(self, x: Expr, y: Expr) -> Expr:
        return scalar.select(x.eq(0) & y.eq(0), x, x / y)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * -self(out, operands[1]) if position else t / operands[1]


quotient = Quotient()


def _times(logarithm: str) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: scalar.select(x.eq(0) & y.eq(y), 0, x * maths(logarithm, y))


xlogy = from_scipy(
    "xlogy",
    lambda t, out, x, y: t * log(y),
    lambda t, out, x, y: t * quotient(x, y),
    inlined=_times("log"),
)
xlog1py = from_scipy(
    "xlog1py",
    lambda t, out, x, y: t * log1p(y),
    lambda t, out, x, y: t * quotient(x, 1 + y),
    inlined=_times("log1p"),
)


def _laplace_fraction(depth: int) -> tuple[list[Any], list[Any]]:
    """`1 - 1 / (1 + (u/2) / (1 + (2u/2) / (1 + ...)))`, as a ratio of polynomials in u."""
    above = below = Polynomial([1.0])
    for level in range(depth, 0, -1):
        above, below = above + Polynomial([0, level / 2]) * below, above
    return (above - below).coef.tolist(), above.coef.tolist()


_SHORTFALL = _laplace_fraction(40)


def erfcx_shortfall(u: Value) -> Value:
    """`1 - √π z erfcx(z)` at `u = 1 / z²`, for a real z from 3 or any z from 12 in size.

    The slopes of erfcx and its kin are this difference, which cancels if it is formed as one.
    """
    return power_series(u, _SHORTFALL[0]) / power_series(u, _SHORTFALL[1])


def _normal_density(x: Value) -> Value:
    return exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def _log_ndtr_slope(x: Value) -> Value:
    far = -x / (1 - erfcx_shortfall(2 * (1 / x) ** 2))
    return select(x < -3 / _ROOT_HALF, far, _normal_density(x) / ndtr(x))


def _log_ndtr(x: Expr) -> Expr:
    tail = 0.5 * maths("erfc", abs(x) * _ROOT_HALF)
    usual = scalar.select(x < 0, maths("log", tail), maths("log1p", -tail))
    underflows = (x < 0) & (tail < np.finfo(x.dtype).tiny)
    return scalar.unless_rare(usual, underflows, f"{UFUNCS}.log_ndtr", x)


def _if_positive(name: str, ufunc: str) -> Callable[[Expr], Expr]:
    return lambda x: scalar.unless_rare(maths(name, x), x <= 0, f"{UFUNCS}.{ufunc}", x)


def _ndtri(p: Expr) -> Expr:
    return scalar.unless_rare(maths("ndtri", p), p < np.finfo(p.dtype).eps, f"{UFUNCS}.ndtri", p)


erf = from_scipy("erf", lambda t, out, x: t * (_ERF_SLOPE * exp(-x * x)), kinds="fc", inlined="erf")
erfc = from_scipy(
    "erfc", lambda t, out, x: t * (-_ERF_SLOPE * exp(-x * x)), kinds="fc", inlined="erfc", cost=50
)
erfinv = from_scipy(
    "erfinv", lambda t, out, x: t * (exp(out * out) / _ERF_SLOPE), inlined="erfinv", cost=80
)
ndtr = from_scipy(
    "ndtr",
    lambda t, out, x: t * _normal_density(x),
    inlined=lambda x: 0.5 * maths("erfc", x * -_ROOT_HALF),
    cost=50,
)
log_ndtr = from_scipy(
    "log_ndtr", lambda t, out, x: t * _log_ndtr_slope(x), inlined=_log_ndtr, cost=100
)
ndtri = from_scipy("ndtri", lambda t, out, p: t / _normal_density(out), inlined=_ndtri, cost=80)
ndtri_exp = from_scipy("ndtri_exp", lambda t, out, y: t / _log_ndtr_slope(out))


class HurwitzZeta(Function):
    def derivatives(self, orders: np.ndarray, *operands: Value) -> tuple[Value, Value]:
        s, q = operands
        return -(s + (orders - 1)), self(s + orders, q)


hurwitz_zeta: Function = HurwitzZeta(
    f"{UFUNCS}._zeta", None, lambda t, out, s, q: t * (-s * hurwitz_zeta(s + 1, q)), kinds="f"
)


class Trigamma(Elementwise):
    """`zeta(2, x)`, for which SciPy takes ten powers an element, and more the further below 0."""

    kinds = "f"
    cost = 120

    @staticmethod
    def _formula(x: Any, where: Callable[..., Any], rint: Any, sin: Any) -> Any:
        y = where(x < 0, 1 - x, x)
        u = 1 / (y + 10)
        total = u + u * u * (0.5 + u * power_series(u * u, BERNOULLI))
        for step in range(9, -1, -1):
            total = total + 1 / ((y + step) * (y + step))
        pole = math.pi / sin(math.pi * (x - rint(x)))
        return where(x < 0, pole * pole - total, total)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._formula(x, np.where, np.rint, np.sin)

    def element(self, x: Expr) -> Expr:
        return self._formula(x, scalar.select, lambda x: x.unary("rint"), lambda x: maths("sin", x))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * (-2 * hurwitz_zeta(out.dtype.type(3), operands[0]))


trigamma = Trigamma()
digamma = from_scipy(
    "psi",
    lambda t, out, x: t * trigamma(x),
    kinds="fc",
    inlined=_if_positive("digamma", "psi"),
    cost=60,
)
gammaln = from_scipy(
    "gammaln", lambda t, out, x: t * digamma(x), inlined=_if_positive("gammaln", "gammaln"), cost=60
)
