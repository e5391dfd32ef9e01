"""Distributions of vectors."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value
from functrans.numpy.operands import refuse
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.scipy.linalg import solve_triangular
from functrans.scipy.stats.families import floats, namespace, nan_unless
from functrans.special.densities import MANY, log_poisson
from functrans.special.operands import in_double, patched

__all__ = ["dirichlet", "multinomial", "multivariate_normal"]


def _normal_logpdf(x: Any, mean: Any, cov: Any, allow_singular: bool | None = None) -> Value:
    """The log density of vectors along the last axis. A scalar `cov` is each one's variance."""
    refuse("multivariate_normal.logpdf", allow_singular=allow_singular or None)
    x, mean, cov = floats(x, mean, cov)
    offset, size = x - mean, mean.shape[-1] if mean.ndim else 1
    if not mean.ndim or not cov.ndim:
        squares = jnp.sum(offset**2, -1) if mean.ndim else offset**2
        return -(squares / cov + size * jnp.log(2 * math.pi * cov)) / 2
    if cov.shape[-2:] != (size, size):
        raise ValueError(
            f"multivariate_normal: a mean of the shape {mean.shape} needs a cov of the shape "
            f"(..., {size}, {size}), not {cov.shape}"
        )
    factor = jnp.linalg.cholesky(cov)
    if cov.ndim == 2:
        # One solve serves every point.
        white = solve_triangular(factor, offset.reshape(-1, size).T, lower=True).T
        white = white.reshape(offset.shape)
    else:
        batch = np.broadcast_shapes(cov.shape[:-2], offset.shape[:-1])
        factors = jnp.broadcast_to(factor, (*batch, size, size))
        columns = jnp.broadcast_to(offset[..., None], (*batch, size, 1))
        white = solve_triangular(factors, columns, lower=True)[..., 0]
    log_scale = jnp.sum(jnp.log(jnp.diagonal(factor, axis1=-2, axis2=-1)), -1)
    return -(jnp.sum(white**2, -1) + size * math.log(2 * math.pi)) / 2 - log_scale


def _normal_pdf(x: Any, mean: Any, cov: Any, allow_singular: bool | None = None) -> Value:
    """The density of vectors along the last axis."""
    return jnp.exp(_normal_logpdf(x, mean, cov, allow_singular))


def _product(log: bool, k: Value, a: Value, p: Value, n: Value, spare: int) -> Value:
    """`gamma(n + 1) Π p**k / gamma(a)` along the last axis, or its logarithm.

    Here `a` is `k + 1`, and `n` is `spare` more than the sum of `k`.
    """
    if not log:
        # Near 0 the slopes of the logarithmic form cancel, so there a power is split off.
        least = stop_gradient(1 / (n[..., None] + 2))
        powers = jnp.prod(jnp.where(p < least, (p / least) ** k, 1), -1)
        return powers * jnp.exp(_product(True, k, a, jnp.where(p < least, least, p), n, spare))

    def of_many() -> Value:
        # Independent Poisson counts with the means n p, given that their sum is n.
        each = jnp.sum(log_poisson(k, n[..., None] * p, a), -1) - log_poisson(n, n)
        return each + n * (jnp.sum(p, -1) - 1) + spare * jnp.log(n)

    total = jnp.sum(a, -1) if spare else n + 1
    plain = special.gammaln(total) + jnp.sum(special.xlogy(k, p) - special.gammaln(a), -1)
    return patched(plain, n > 10 * MANY, of_many)


def _dirichlet(log: bool, x: Value, alpha: Value) -> Value:
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ValueError(
            "dirichlet: alpha must be a vector, and x as long as it or one shorter, "
            f"but their shapes are {alpha.shape} and {x.shape}"
        )
    if len(x) < len(alpha):
        x = jnp.concatenate([x, 1 - jnp.sum(x, 0, keepdims=True)])
    x = jnp.moveaxis(x, 0, -1)
    inside = _product(log, alpha - 1, alpha, x, jnp.sum(alpha) - 1, len(alpha) - 1)
    outside = jnp.any(x < 0, -1) | (jnp.abs(jnp.sum(x, -1) - 1) > 1e-6)
    return nan_unless(jnp.all(alpha > 0), jnp.where(outside, -jnp.inf if log else 0, inside))


def _dirichlet_logpdf(x: Any, alpha: Any) -> Value:
    """The log density of vectors along the first axis, whose last component may be left out."""
    return in_double(partial(_dirichlet, True), *floats(x, alpha))


def _dirichlet_pdf(x: Any, alpha: Any) -> Value:
    """The density of vectors along the first axis, whose last component may be left out."""
    return in_double(partial(_dirichlet, False), *floats(x, alpha))


def _multinomial(log: bool, x: Value, n: Value, p: Value) -> Value:
    possible = jnp.all((x >= 0) & (x == jnp.floor(x)), -1) & (jnp.sum(x, -1) == n)
    result = jnp.where(possible, _product(log, x, x + 1, p, n, 0), -jnp.inf if log else 0)
    return nan_unless(jnp.all(p >= 0, -1) & (n >= 0), result)


def _multinomial_logpmf(x: Any, n: Any, p: Any) -> Value:
    """The log probability of the counts along the last axis of `x`."""
    return in_double(partial(_multinomial, True), *floats(x, n, p))


def _multinomial_pmf(x: Any, n: Any, p: Any) -> Value:
    """The probability of the counts along the last axis of `x`."""
    return in_double(partial(_multinomial, False), *floats(x, n, p))


multivariate_normal = namespace(
    "multivariate_normal",
    "The normal distribution of vectors.",
    logpdf=_normal_logpdf,
    pdf=_normal_pdf,
)
dirichlet = namespace(
    "dirichlet",
    "The Dirichlet distribution.",
    logpdf=_dirichlet_logpdf,
    pdf=_dirichlet_pdf,
)
multinomial = namespace(
    "multinomial",
    "How `n` trials fall among several outcomes.",
    logpmf=_multinomial_logpmf,
    pmf=_multinomial_pmf,
)
