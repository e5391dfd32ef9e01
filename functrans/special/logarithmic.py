"""Entropies, odds, power transforms, and the integrals of exponentials and logarithms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Expr, maths
from functrans.numpy.operands import Axes, inexact
from functrans.primitives.pointwise import special
from functrans.primitives.pointwise.elementary import Function
from functrans.primitives.pointwise.saturating import logistic
from functrans.primitives.pointwise.special import UFUNCS, from_scipy, power_series, quotient
from functrans.special import normalized
from functrans.special.hypergeometric import hyp2f1
from functrans.special.operands import Formula, apply, mended

__all__ = [
    "boxcox", "boxcox1p", "entr", "exp1", "expi", "expit", "expn", "kl_div", "log_softmax", "logit",
    "logsumexp", "rel_entr", "softmax", "spence", "xlog1py", "xlogy",
]  # fmt: skip


def _logit_element(p: Expr) -> Expr:
    # The odds are near 1 around p = 1/2, where their logarithm would lose its digits.
    smaller = scalar.select(p < 0.5, p, 1 - p)
    far, near = -maths("log", smaller), maths("log1p", abs(2 * p - 1) / smaller)
    return scalar.select(smaller < 1e-30, far, near).copysign(p - 0.5)


def _log_ratio(p: Value, q: Value) -> Value:
    """`log(p / q)`. The ratio itself may leave the range, or lose the digits of a small result."""
    rises = p > q
    excess = jnp.where(rises, p - q, q - p) / jnp.where(rises, q, p)
    size = jnp.log1p(excess)
    return jnp.where(excess < 100, jnp.where(rises, size, -size), jnp.log(p) - jnp.log(q))


def _deviance(p: Value, q: Value) -> Value:
    v = (p - q) / 2 / (p / 2 + q / 2)
    near = v * (p - q + p * v * v * power_series(v * v, [2 / k for k in range(3, 27, 2)]))
    return jnp.where(jnp.abs(v) < 0.2, near, p * _log_ratio(p, q) + (q - p))


#: `p log(p / q) - p + q` for a positive p, whose terms cancel when q is near it.
deviance = Formula(
    "deviance",
    _deviance,
    lambda t, out, p, q: t * _log_ratio(p, q),
    lambda t, out, p, q: t * jnp.where(jnp.abs(p - q) < 0.5 * q, (q - p) / q, 1 - quotient(p, q)),
)


def _boxcox_by_power(log_x: Value, power: Value) -> Value:
    y = power * log_x
    near = log_x**2 * power_series(y, [(k + 1) / math.factorial(k + 2) for k in range(24)])
    far = (jnp.where(y == -jnp.inf, 0, jnp.exp(y) * (y - 1)) + 1) / power**2
    return jnp.where(jnp.abs(y) < 1, near, far)


def _expn_by_x(t: Value, out: Value, n: Value, x: Value) -> Value:
    return t * -jnp.where(n == 0, jnp.exp(-x) / x * (1 + 1 / x), _expn(n - 1, x))


def _spence_slope(t: Value, out: Value, x: Value) -> Value:
    near = -power_series(1 - x, [1 / k for k in range(1, 36)])
    return t * jnp.where(jnp.abs(1 - x) < 0.25, near, jnp.log(x) / (1 - x))


class Spence(Function):
    def derivatives(self, orders: np.ndarray, *operands: Value) -> tuple[Value, Value]:
        """The slope's series ends too soon for high orders, and its quotient is unstable."""
        return -orders, hyp2f1(orders, orders, orders + 1, 1 - operands[0]) / orders**2


_logit = from_scipy("logit", lambda t, out, p: t / (p * (1 - p)), inlined=_logit_element, cost=60)
_entr = from_scipy(
    "entr",
    lambda t, out, x: t * -(jnp.log(x) + 1),
    inlined=lambda x: scalar.select(
        x < 0, -math.inf, scalar.select(x.eq(0), 0, -x * maths("log", x))
    ),
)
_rel_entr = from_scipy(
    "rel_entr",
    lambda t, out, p, q: t * (_log_ratio(p, q) + 1),
    lambda t, out, p, q: t * -quotient(p, q),
)
_kl_div = mended(
    "kl_div",
    *deviance.partials,
    fails=lambda p, q: (p > 0) & (q > 0) & (p + q < jnp.inf),
    instead=deviance,
)
_boxcox = from_scipy(
    "boxcox",
    lambda t, out, x, power: t * x ** (power - 1),
    lambda t, out, x, power: t * _boxcox_by_power(jnp.log(x), power),
)
_boxcox1p = from_scipy(
    "boxcox1p",
    lambda t, out, x, power: t * jnp.exp(special.xlog1py(power - 1, x)),
    lambda t, out, x, power: t * _boxcox_by_power(jnp.log1p(x), power),
)
_exp1 = from_scipy("exp1", lambda t, out, x: t * (-jnp.exp(-x) / x), kinds="fc")
_expi = from_scipy("expi", lambda t, out, x: t * (jnp.exp(x) / x), kinds="fc")
_expn = from_scipy("expn", None, _expn_by_x)
_spence = Spence(f"{UFUNCS}.spence", _spence_slope, kinds="f")

logsumexp = normalized.logsumexp


def softmax(x: Any, /, *, axis: Axes = None) -> Value:
    """`exp(x)` over its sum along `axis`, which is every axis unless it is given."""
    return normalized.softmax(x, axis)


def log_softmax(x: Any, /, *, axis: Axes = None) -> Value:
    """The logarithm of `softmax`."""
    return normalized.log_softmax(x, axis)


def expit(x: Any) -> Value:
    """`1 / (1 + exp(-x))`."""
    return logistic(*inexact(x))


def logit(x: Any) -> Value:
    """`log(x / (1 - x))`."""
    return apply(_logit, x)


def xlogy(x: Any, y: Any) -> Value:
    """`x log(y)`, and 0 where x is."""
    return apply(special.xlogy, x, y)


def xlog1py(x: Any, y: Any) -> Value:
    """`x log(1 + y)`, and 0 where x is."""
    return apply(special.xlog1py, x, y)


def entr(x: Any) -> Value:
    """`-x log(x)`, which is 0 at 0 and -inf below it."""
    return apply(_entr, x)


def rel_entr(p: Any, q: Any) -> Value:
    """`p log(p / q)`, which is 0 where p is, and inf if either is negative."""
    return apply(_rel_entr, p, q)


def kl_div(p: Any, q: Any) -> Value:
    """`rel_entr(p, q) - p + q`."""
    return apply(_kl_div, p, q)


def boxcox(x: Any, lmbda: Any) -> Value:
    """`(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is 0."""
    return apply(_boxcox, x, lmbda)


def boxcox1p(x: Any, lmbda: Any) -> Value:
    """`boxcox(1 + x, lmbda)`."""
    return apply(_boxcox1p, x, lmbda)


def exp1(x: Any) -> Value:
    """The exponential integral E₁."""
    return apply(_exp1, x)


def expi(x: Any) -> Value:
    """The exponential integral Ei."""
    return apply(_expi, x)


def expn(n: Any, x: Any) -> Value:
    """The exponential integral Eₙ. It is NaN unless `n` is a whole number from 0."""
    n, x = inexact(n, x)
    # For any other n, SciPy's loop issues a Python warning, which compiled code cannot take.
    return _expn(jnp.where((n == jnp.floor(n)) & (jnp.abs(n) < 2**31), n, -1), x)


def spence(x: Any) -> Value:
    """The dilogarithm of `1 - x`."""
    return apply(_spence, x)
