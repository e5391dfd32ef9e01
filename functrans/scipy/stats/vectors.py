"""Distributions of vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value
from functrans.numpy.operands import refuse
from functrans.scipy.linalg import solve_triangular
from functrans.scipy.stats.families import floats, namespace, nan_unless

__all__ = ["dirichlet", "multinomial", "multivariate_normal"]


def _exponential(logarithm: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(logarithm)
    def function(*args: Any, **kwargs: Any) -> Value:
        return jnp.exp(logarithm(*args, **kwargs))

    function.__doc__ = "The density or probability itself, rather than its logarithm."
    return function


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


def _dirichlet_logpdf(x: Any, alpha: Any) -> Value:
    """The log density of vectors along the first axis, whose last component may be left out."""
    x, alpha = floats(x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ValueError(
            "dirichlet: alpha must be a vector, and x as long as it or one shorter, "
            f"but their shapes are {alpha.shape} and {x.shape}"
        )
    if len(x) < len(alpha):
        x = jnp.concatenate([x, 1 - jnp.sum(x, 0, keepdims=True)])
    log_beta = jnp.sum(special.gammaln(alpha)) - special.gammaln(jnp.sum(alpha))
    terms = special.xlogy(alpha.reshape(-1, *[1] * (x.ndim - 1)) - 1, x)
    outside = jnp.any(x < 0, 0) | (jnp.abs(jnp.sum(x, 0) - 1) > 1e-6)
    result = jnp.where(outside, -jnp.inf, jnp.sum(terms, 0) - log_beta)
    return nan_unless(jnp.all(alpha > 0), result)


def _multinomial_logpmf(x: Any, n: Any, p: Any) -> Value:
    """The log probability of the counts along the last axis of `x`."""
    x, n, p = floats(x, n, p)
    total = special.gammaln(n + 1) + jnp.sum(special.xlogy(x, p) - special.gammaln(x + 1), -1)
    possible = jnp.all((x >= 0) & (x == jnp.floor(x)), -1) & (jnp.sum(x, -1) == n)
    return nan_unless(jnp.all(p >= 0, -1) & (n >= 0), jnp.where(possible, total, -jnp.inf))


multivariate_normal = namespace(
    "multivariate_normal",
    "The normal distribution of vectors.",
    logpdf=_normal_logpdf,
    pdf=_exponential(_normal_logpdf),
)
dirichlet = namespace(
    "dirichlet",
    "The Dirichlet distribution.",
    logpdf=_dirichlet_logpdf,
    pdf=_exponential(_dirichlet_logpdf),
)
multinomial = namespace(
    "multinomial",
    "How `n` trials fall among several outcomes.",
    logpmf=_multinomial_logpmf,
    pmf=_exponential(_multinomial_logpmf),
)
