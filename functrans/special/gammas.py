"""The gamma function and its kin."""

from __future__ import annotations

import math
import operator
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import inexact, operand, refuse
from functrans.primitives.pointwise import special
from functrans.primitives.pointwise.special import BERNOULLI, from_scipy, power_series
from functrans.special.operands import Formula, apply, mended, patched

__all__ = [
    "bernoulli", "beta", "betaln", "comb", "digamma", "factorial", "gamma", "gammaln", "gammasgn",
    "loggamma", "multigammaln", "poch", "polygamma", "psi", "zeta",
]  # fmt: skip

_STIRLING = [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(BERNOULLI)]


def digamma_rise(x: Value, step: Value) -> Value:
    """`digamma(x + step) - digamma(x)`. Over a short step that cancels, so subtract term by term.

    The terms are ten of the recurrence, and then those of the asymptotic series.
    """
    end = x + step
    u, v = 1 / (x + 10), 1 / (end + 10)
    series, chord = 0, 0
    for k, b in reversed([*enumerate(BERNOULLI, 1)]):
        series = series * u**2 + b / (2 * k)
        chord = chord * v**2 + series
    far = jnp.log1p(step * u) + step * u * v * (0.5 + (u + v) * chord)
    short = sum((step / (x + j) / (end + j) for j in reversed(range(10))), far)
    return jnp.where(jnp.abs(step) < 0.03 * x, short, special.digamma(end) - special.digamma(x))


def stirling_error(x: Value) -> Value:
    """What `gammaln(x)` has beyond Stirling's formula, for x from 10."""
    return power_series((1 / x) ** 2, _STIRLING) / x


def _log_gamma_ratio(x: Value, step: Value) -> Value:
    end = x + step

    def far() -> Value:
        stirling = (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(end) - 1)
        return stirling + (stirling_error(end) - stirling_error(x))

    return patched(special.gammaln(end) - special.gammaln(x), (x > 20) & (end > x / 2), far)


#: `gammaln(x + step) - gammaln(x)`, which as a difference cancels for a large x.
log_gamma_ratio = Formula(
    "log_gamma_ratio",
    _log_gamma_ratio,
    lambda t, out, x, step: t * digamma_rise(x, step),
    lambda t, out, x, step: t * special.digamma(x + step),
)


def _has_a_large_term(a: Value, b: Value) -> Value:
    """Here SciPy subtracts logarithms of gamma functions, and loses as many digits as they have."""
    return (a > 0) & (b > 0) & (a + b > 170) & (a + b < jnp.inf)


def _log_beta(a: Value, b: Value) -> Value:
    small, large = jnp.minimum(a, b), jnp.maximum(a, b)
    return special.gammaln(small) - log_gamma_ratio(large, small)


_gamma = from_scipy("gamma", lambda t, out, x: t * (out * special.digamma(x)), kinds="fc")
_loggamma = from_scipy("loggamma", lambda t, out, x: t * special.digamma(x), kinds="fc")
_gammasgn = from_scipy("gammasgn", lambda t, out, x: None)
_riemann_zeta = from_scipy("_riemann_zeta", None)
_betaln = mended(
    "betaln",
    lambda t, out, a, b: t * -digamma_rise(a, b),
    lambda t, out, a, b: t * -digamma_rise(b, a),
    fails=_has_a_large_term,
    instead=_log_beta,
)
_beta = mended(
    "beta",
    lambda t, out, a, b: t * (-out * digamma_rise(a, b)),
    lambda t, out, a, b: t * (-out * digamma_rise(b, a)),
    fails=_has_a_large_term,
    instead=lambda a, b: jnp.exp(_log_beta(a, b)),
)
_poch = mended(
    "poch",
    lambda t, out, z, m: t * (out * digamma_rise(z, m)),
    lambda t, out, z, m: t * (out * special.digamma(z + m)),
    fails=lambda z, m: _has_a_large_term(z, z + m) & (m != jnp.floor(m)),
    instead=lambda z, m: jnp.exp(log_gamma_ratio(z, m)),
)
_binom = mended(
    "binom",
    lambda t, out, n, k: t * (out * digamma_rise(n - k + 1, k)),
    lambda t, out, n, k: t * (out * digamma_rise(k + 1, n - 2 * k)),
    # For a few whole things SciPy multiplies out, which is exact where that is possible.
    fails=lambda n, k: (
        _has_a_large_term(k, n - k) & ((k != jnp.floor(k)) | (k >= 20) & (n - k >= 20))
    ),
    instead=lambda n, k: jnp.exp(-_log_beta(k + 1, n - k + 1) - jnp.log1p(n)),
)


def gamma(x: Any) -> Value:
    """The gamma function."""
    return apply(_gamma, x)


def gammaln(x: Any) -> Value:
    """`log|gamma(x)|`."""
    return apply(special.gammaln, x)


def gammasgn(x: Any) -> Value:
    """The sign of `gamma(x)`."""
    return apply(_gammasgn, x)


def loggamma(x: Any) -> Value:
    """The principal branch of the logarithm of the gamma function."""
    return apply(_loggamma, x)


def digamma(x: Any) -> Value:
    """The derivative of `gammaln`."""
    return apply(special.digamma, x)


psi = digamma


def polygamma(n: Any, x: Any) -> Value:
    """The derivative of `digamma` of the integer order `n`."""
    if operand(n).dtype.kind not in "iu":
        raise ValueError(f"polygamma: the order must be an integer, not {operand(n).dtype}")
    (x,) = inexact(x)
    if type(n) is int and n in (0, 1):
        return special.trigamma(x) if n else special.digamma(x)
    n = jnp.asarray(n, x.dtype)
    higher = lambda n, x: (2 * (n % 2) - 1) * _gamma(n + 1) * special.hurwitz_zeta(n + 1, x)
    return jnp.where(n == 0, special.digamma(x), apply(higher, n, x))


def zeta(x: Any, q: Any = None) -> Value:
    """Hurwitz's zeta function, or without `q` Riemann's. It has derivatives by `q` only."""
    return apply(_riemann_zeta, x) if q is None else apply(special.hurwitz_zeta, x, q)


def multigammaln(a: Any, d: int) -> Value:
    """The logarithm of the multivariate gamma function in `d` dimensions."""
    (a,), d = inexact(a), operator.index(d)
    terms = special.gammaln(a[..., None] - jnp.arange(d, dtype=a.dtype) / 2)
    return jnp.sum(terms, -1) + d * (d - 1) / 4 * math.log(math.pi)


def beta(a: Any, b: Any) -> Value:
    """`gamma(a) gamma(b) / gamma(a + b)`."""
    return apply(_beta, a, b)


def betaln(a: Any, b: Any) -> Value:
    """`log|beta(a, b)|`."""
    return apply(_betaln, a, b)


def poch(z: Any, m: Any) -> Value:
    """The rising factorial, `gamma(z + m) / gamma(z)`."""
    return apply(_poch, z, m)


def factorial(n: Any, exact: bool = False) -> Value:
    """`gamma(n + 1)`, and 0 for a negative n."""
    refuse("factorial", exact=exact or None)
    n, _ = inexact(n, 0.0)
    return jnp.where(n < 0, 0, apply(lambda n: _gamma(n + 1), n))


def comb(N: Any, k: Any, *, repetition: bool = False) -> Value:
    """The number of ways to choose `k` of `N` things, as a float."""
    n, k, _ = inexact(N, k, 0.0)
    if repetition:
        return jnp.where((k == 0) & (n == 0), 1, comb(n + k - 1, k))
    return jnp.where((k > n) | (n < 0) | (k < 0), 0, apply(_binom, n, k))


def bernoulli(n: int) -> Value:
    """The Bernoulli numbers up to and including number `n`."""
    from scipy.special import bernoulli

    return jnp.asarray(bernoulli(operator.index(n)))
