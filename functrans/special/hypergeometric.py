"""Hypergeometric functions, with derivatives by x only.

For some parameters SciPy's values have no correct digit, and give no sign of it. So each is put
into its differential equation. If it does not fit, the power series is summed with a bound on its
rounding error. If that fails too, the result is NaN.
"""

from __future__ import annotations

import math
import operator
import pkgutil
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.control.loops import while_loop
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element, Expr
from functrans.primitives.pointwise.special import UFUNCS, from_scipy
from functrans.special.operands import Formula, apply, patched
from functrans.transforms.primitives.elementwise import Elementwise

__all__ = ["hyp1f1", "hyp2f1"]

_GAUSS, _EPS = f"{UFUNCS}.hyp2f1", 2.0**-52
#: Relative errors: of a result that needs no second opinion, and of one that is still returned.
_GOOD, _TOLERABLE = 1e-12, 1e-9


class UncheckedHyp2f1(Elementwise):
    """SciPy's. Below -2 its real loop can be wrong yet fit the equation, so use its complex one."""

    kinds = "f"
    cost = 1000

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        *parameters, x = operands
        ufunc, is_far = pkgutil.resolve_name(_GAUSS), x < -2
        far = ufunc(*parameters, np.where(is_far, x, 0) + 0j).real
        return np.where(is_far, far, ufunc(*parameters, np.where(is_far, 0, x)))

    def element(self, *operands: Expr) -> Element:
        *parameters, x = operands
        z = scalar.convert(scalar.select(x < -2, x, 0), np.dtype(complex))
        far = scalar.parts(scalar.ufunc(_GAUSS, [*parameters, z], z.dtype))[0]
        near = scalar.ufunc(_GAUSS, [*parameters, scalar.select(x < -2, 0, x)], x.dtype)
        return scalar.select(x < -2, far, near)


unchecked_hyp1f1, unchecked_hyp2f1 = from_scipy("hyp1f1", *[None] * 3), UncheckedHyp2f1()

#: A value and its estimated relative error.
Estimate = tuple[Value, Value]


def _series(tops: Sequence[Value], bottom: Value, x: Value, wanted: Value) -> Estimate:
    """`Σ Π(tops)ₙ xⁿ / ((bottom)ₙ n!)`."""

    def one(wanted: Value, bottom: Value, x: Value, *tops: Value) -> Estimate:
        # What the ratio of terms tends to. Close to 1, the series ends soon or not in time.
        limit = jnp.abs(x) if len(tops) == 2 else 0.0
        most = jnp.where(limit > 0.998, 1000, 20_000)

        def step(state: tuple[Value, ...]) -> tuple[Value, ...]:
            n, term, total, size, _ = state
            above = math.prod(top + n for top in tops)
            ratio = jnp.where(above == 0, 0, above * x / ((bottom + n) * (n + 1)))
            term = term * ratio
            # Small terms can grow again while a parameter plus n is negative.
            left = jnp.abs(term) / (1 - jnp.maximum(jnp.abs(ratio), limit))
            converged = (n > -bottom) & (left >= 0) & (left < _EPS * size)
            return n + 1, term, total + term, size + jnp.abs(term), converged | (above == 0)

        goes_on = lambda state: wanted & ~state[4] & (state[0] < most) & (state[3] < jnp.inf)
        n, _, total, size, done = while_loop(goes_on, step, (0.0, 1.0, 1.0, 1.0, False))
        return total, jnp.where(done, _EPS * jnp.sqrt(n) * size / jnp.abs(total), jnp.inf)

    return jnp.vectorize(one)(wanted, bottom, x, *tops)


def _times_exp(exponent: Value, estimate: Estimate) -> Estimate:
    half = jnp.exp(exponent / 2)
    return half * estimate[0] * half, jnp.where(half > 1e-300, estimate[1], jnp.inf)


def _checked(
    theirs: Value, terms: Sequence[Value], series: Callable[[Value], Sequence[Estimate]]
) -> Value:
    """SciPy's value if it is the sum of `terms`, and otherwise the best of the `series`."""
    misfit = jnp.abs(sum(terms) - theirs)
    is_doubtful = ~(misfit < _GOOD * jnp.abs(theirs))

    def second_opinion() -> Value:
        fits = misfit <= _TOLERABLE * sum(map(jnp.abs, terms))
        value, error = jnp.where(fits | jnp.isinf(theirs), theirs, jnp.nan), _TOLERABLE
        for other, its_error in series(is_doubtful):
            is_better = its_error < error
            value = jnp.where(is_better, other, value)
            error = jnp.where(is_better, its_error, error)
        return value

    return patched(theirs, is_doubtful, second_opinion)


def _times(factor: Value, shifted: Value) -> Value:
    """Where the factor is 0 the series has ended, and the shifted one may have a pole."""
    return jnp.where(factor == 0, 0, factor * shifted)


def _rise(tops: Sequence[Value], bottom: Value, n: int) -> Value:
    """What the `n`th derivative has before the function with its parameters raised by `n`."""
    above = math.prod(top + k for top in tops for k in range(n))
    return jnp.where(above == 0, 0, above / math.prod(bottom + k for k in range(n)))


def _is_pole(bottom: Value) -> Value:
    return (bottom <= 0) & (bottom == jnp.floor(bottom))


def _kummer(a: Value, b: Value, x: Value) -> Value:
    # Out there SciPy 1.17's loop can run for minutes, or crash, as at (-1000, -inf, -inf).
    a, b, x = (jnp.where(jnp.abs(v) > 1e8, jnp.nan, v) for v in (a, b, x))
    f0, f1, f2 = (unchecked_hyp1f1(a + n, b + n, x) for n in range(3))
    terms = (b - x) / b * f1, x / b * _times(_rise([a + 1], b + 1, 1), f2)

    def series(wanted: Value) -> list[Estimate]:
        reflected = _series([b - a], b, -x, wanted & ~_is_pole(b))
        return [_series([a], b, x, wanted), _times_exp(x, reflected)]

    return _checked(f0, terms, series)


def _gauss(a: Value, b: Value, c: Value, x: Value) -> Value:
    f0, f1, f2 = (unchecked_hyp2f1(a + n, b + n, c + n, x) for n in range(3))
    terms = (
        (c - (a + b + 1) * x) / c * f1,
        x * (1 - x) / c * _times(_rise([a + 1, b + 1], c + 1, 1), f2),
    )

    def series(wanted: Value) -> list[Estimate]:
        # The transformations of Euler and Pfaff, DLMF 15.8.1.
        free, log_rest, w = wanted & ~_is_pole(c) & (x < 1), jnp.log1p(-x), x / (x - 1)
        return [
            _series([a, b], c, x, wanted),
            _times_exp((c - a - b) * log_rest, _series([c - a, c - b], c, x, free)),
            _times_exp(-a * log_rest, _series([a, c - b], c, w, free)),
            _times_exp(-b * log_rest, _series([c - a, b], c, w, free)),
        ]

    # At 1 the value is Gauss's ratio of gamma functions, and the slopes may be infinite.
    return jnp.where((x == 0) | (x == 1), f0, _checked(f0, terms, series))


class Hypergeometric(Formula):
    """A derivative is a multiple of the same function, with each parameter raised by its order."""

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        *parameters, x = operands
        if position < len(parameters):
            return Elementwise.partial(self, position, out, operands, t)
        shifted = self(*(p + 1 for p in parameters), x)
        return t * _times(_rise(parameters[:-1], parameters[-1], 1), shifted)

    def derivatives(self, orders: np.ndarray, *operands: Value) -> tuple[Value, Value]:
        *tops, bottom, x = operands
        has_ended = reduce(operator.or_, (_is_pole(top) & (top + orders > 0) for top in tops))
        factors = _rise([top + (orders - 1) for top in tops], bottom + (orders - 1), 1)
        shifted = self(*(p + orders for p in (*tops, bottom)), x)
        return jnp.where(has_ended, 0, factors), jnp.where(has_ended, 0, shifted)


_hyp1f1, _hyp2f1 = Hypergeometric("hyp1f1", _kummer), Hypergeometric("hyp2f1", _gauss)


def hyp1f1(a: Any, b: Any, x: Any) -> Value:
    """Kummer's function. It is NaN if it cannot be had to 8 digits, or an argument passes 1e8."""
    return apply(_hyp1f1, a, b, x)


def hyp2f1(a: Any, b: Any, c: Any, x: Any) -> Value:
    """Gauss's hypergeometric function. It is NaN if it cannot be had to 8 digits."""
    return apply(_hyp2f1, a, b, c, x)
