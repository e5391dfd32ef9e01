"""Uniform bits and floats, and the distributions that are a formula of them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Shape, Value
from functrans.numpy.operands import owned
from functrans.primitives.pointwise.arithmetic import Bitcast
from functrans.primitives.pointwise.special import erf, erfinv, log_ndtr, ndtri_exp
from functrans.primitives.pointwise.threefry import BLOCK, WORD
from functrans.random.keys import AnyKey, encrypted_counters, split
from functrans.random.sampling import is_precise, result_shape, sampler, with_parameters

__all__ = [
    "bits", "cauchy", "exponential", "gumbel", "laplace", "logistic", "lognormal", "maxwell",
    "multivariate_normal", "normal", "orthogonal", "pareto", "rayleigh", "triangular",
    "truncated_normal", "uniform", "wald", "weibull_min",
]  # fmt: skip


@sampler("u", np.uint64)
def bits(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """Unsigned integers in which every bit is random."""
    return owned(encrypted_counters(key, shape, BLOCK if dtype == BLOCK else WORD), dtype)


@sampler()
def uniform(
    key: AnyKey, shape: Shape = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0
) -> Value:
    """Uniform floats from `minval` up to `maxval`."""
    shape, low, high = with_parameters("uniform", shape, dtype, minval, maxval)
    unsigned = np.dtype(f"u{dtype.itemsize}")
    mantissa = bits(key, shape, unsigned) >> 8 * dtype.itemsize - np.finfo(dtype).nmant
    unit = Bitcast(dtype)(mantissa | dtype.type(1).view(unsigned)) - 1
    draws = unit * (high - low) + low
    return jnp.where(high < low, low, draws)


def _signed_uniform(key: AnyKey, shape: Shape, dtype: np.dtype) -> Value:
    """Strictly between -1 and 1."""
    return uniform(key, shape, dtype, np.finfo(dtype).epsneg - 1, 1)


def _positive_uniform(key: AnyKey, shape: Shape, dtype: np.dtype) -> Value:
    """Strictly between 0 and 1."""
    return uniform(key, shape, dtype, np.finfo(dtype).tiny, 1)


@sampler("fc")
def normal(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The standard normal distribution. A complex draw has a variance of 1/2 in each part."""
    if dtype.kind == "c":
        real, imaginary = (normal(part, shape, np.finfo(dtype).dtype) for part in split(key))
        return (real + 1j * imaginary) / math.sqrt(2)
    return math.sqrt(2) * erfinv(_signed_uniform(key, shape, dtype))


@sampler()
def truncated_normal(
    key: AnyKey, lower: Any, upper: Any, shape: Shape | None = None, dtype: Any = None
) -> Value:
    """The standard normal distribution strictly between `lower` and `upper`, however far out."""
    shape, lower, upper = with_parameters("truncated_normal", shape, dtype, lower, upper)
    # There erf is so close to 1 that few floats lie between its values at the two bounds.
    remote = (lower > 2) | (upper < -2)

    def erf_of(bound: Value) -> Value:
        return jnp.where(jnp.isinf(bound), jnp.sign(bound), erf(bound / math.sqrt(2)))

    def central() -> Value:
        return math.sqrt(2) * erfinv(uniform(key, shape, dtype, erf_of(lower), erf_of(upper)))

    def anywhere() -> Value:
        u, mirrored = _positive_uniform(key, shape, dtype), lower > 0
        ends = (jnp.where(mirrored, -bound, bound) for bound in (lower, upper))
        start, stop = (jnp.where(end == -jnp.inf, end, log_ndtr(end)) for end in ends)
        x = ndtri_exp(jnp.logaddexp(start + jnp.log1p(-u), stop + jnp.log(u)))
        return jnp.where(remote, jnp.where(mirrored, -x, x), central())

    inside = (
        jnp.nextafter(lax.stop_gradient(bound), dtype.type(towards))
        for bound, towards in ((lower, np.inf), (upper, -np.inf))
    )
    return jnp.clip(lax.cond(jnp.any(remote), anywhere, central), *inside)


@sampler()
def multivariate_normal(
    key: AnyKey,
    mean: Any,
    cov: Any,
    shape: Shape | None = None,
    dtype: Any = None,
    method: str = "cholesky",
) -> Value:
    """Normal vectors along a last axis. The methods "svd" and "eigh" allow a singular `cov`."""
    mean, cov = owned(mean, dtype), owned(cov, dtype)
    if not mean.ndim or cov.shape[-2:] != 2 * mean.shape[-1:]:
        raise ValueError(
            f"multivariate_normal: mean and cov need the shapes (..., n) and (..., n, n), "
            f"not {mean.shape} and {cov.shape}"
        )
    shape = result_shape("multivariate_normal", shape, mean.shape[:-1], cov.shape[:-2])
    if method == "cholesky":
        factor = jnp.linalg.cholesky(cov)
    elif method in ("svd", "eigh"):
        if method == "svd":
            axes, variances, _ = jnp.linalg.svd(cov)
        else:
            variances, axes = jnp.linalg.eigh(cov)
        # Rounding can take an eigenvalue of 0 just below it.
        noise = mean.shape[-1] * np.finfo(dtype).eps * jnp.max(variances, -1, keepdims=True)
        variances = jnp.where((variances < 0) & (variances >= -noise), 0, variances)
        factor = axes * jnp.sqrt(variances)[..., None, :]
    else:
        raise ValueError(
            f"multivariate_normal: the method is 'cholesky', 'svd' or 'eigh', not {method!r}"
        )
    draws = normal(key, shape + mean.shape[-1:], dtype)
    return mean + jnp.einsum("...ij,...j->...i", factor, draws)


@sampler("fc", n=operator.index, m=operator.index)
def orthogonal(
    key: AnyKey, n: int, shape: Shape = (), dtype: Any = None, m: int | None = None
) -> Value:
    """Uniformly distributed n by m matrices whose rows or columns are orthonormal."""
    m = n if m is None else m
    q, r = jnp.linalg.qr(normal(key, (*shape, max(n, m), min(n, m)), dtype))
    # QR's own choice of signs is not uniform (F. Mezzadri, 2007).
    q = q * jnp.sign(jnp.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
    return jnp.swapaxes(q, -1, -2) if n < m else q


@sampler()
def lognormal(
    key: AnyKey, sigma: Any = 1.0, shape: Shape | None = None, dtype: Any = None
) -> Value:
    """The exponential of a normal draw whose standard deviation is `sigma`."""
    shape, sigma = with_parameters("lognormal", shape, dtype, sigma)
    return jnp.exp(sigma * normal(key, shape, dtype))


@sampler()
def maxwell(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The length of a standard normal vector in three dimensions."""
    return jnp.sqrt(jnp.sum(normal(key, (*shape, 3), dtype) ** 2, -1))


@sampler()
def wald(key: AnyKey, mean: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The inverse Gaussian distribution, by the method of Michael, Schucany and Haas (1976)."""
    shape, mean = with_parameters("wald", shape, dtype, mean)
    normal_key, root_key = split(key)
    half = mean * normal(normal_key, shape, dtype) ** 2 / 2
    # The roots are mean / ratio and mean * ratio. This form of the smaller does not cancel.
    ratio = 1 + half + jnp.sqrt(half) * jnp.sqrt(half + 2)
    smaller = uniform(root_key, shape, dtype) <= ratio / (1 + ratio)
    return jnp.where(smaller, mean / ratio, mean * ratio)


@sampler()
def exponential(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The density `exp(-x)` for x from 0."""
    return -jnp.log1p(-uniform(key, shape, dtype))


@sampler()
def pareto(key: AnyKey, b: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The density `b / x**(b + 1)` for x from 1."""
    shape, b = with_parameters("pareto", shape, dtype, b)
    return jnp.exp(exponential(key, shape, dtype) / b)


@sampler()
def weibull_min(
    key: AnyKey, scale: Any, concentration: Any, shape: Shape = (), dtype: Any = None
) -> Value:
    """The distribution whose survival function is `exp(-(x / scale)**concentration)`."""
    shape, scale, power = with_parameters("weibull_min", shape or None, dtype, scale, concentration)
    return scale * exponential(key, shape, dtype) ** (1 / power)


@sampler()
def rayleigh(key: AnyKey, scale: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The length of a normal vector in two dimensions, each with the deviation `scale`."""
    shape, scale = with_parameters("rayleigh", shape, dtype, scale)
    return scale * jnp.sqrt(-2 * jnp.log(_positive_uniform(key, shape, dtype)))


@sampler(mode=str)
def gumbel(key: AnyKey, shape: Shape = (), dtype: Any = None, mode: str | None = None) -> Value:
    """The density `exp(-x - exp(-x))`. The mode "high" spends twice the bits on a longer tail."""
    if not is_precise("gumbel", mode):
        return -jnp.log(-jnp.log(_positive_uniform(key, shape, dtype)))
    coarse, fine = uniform(key, (2, *shape), dtype)
    info = np.finfo(dtype)
    u = jnp.where(coarse < 0.5, coarse + info.eps * fine + info.tiny, coarse)
    return -jnp.log(-jnp.log1p(-u))


@sampler()
def laplace(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The density `exp(-|x|) / 2`."""
    u = _signed_uniform(key, shape, dtype)
    return jnp.sign(u) * jnp.log1p(-jnp.abs(u))


@sampler()
def logistic(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The distribution whose cumulative function is the sigmoid."""
    u = _positive_uniform(key, shape, dtype)
    return jnp.log(u) - jnp.log1p(-u)


@sampler()
def cauchy(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """The density `1 / (π (1 + x²))`."""
    return jnp.tan(math.pi * (uniform(key, shape, dtype, np.finfo(dtype).eps, 1) - 0.5))


@sampler()
def triangular(
    key: AnyKey, left: Any, mode: Any, right: Any, shape: Shape | None = None, dtype: Any = None
) -> Value:
    """A density that rises in a line from `left` to `mode`, and falls in one to `right`."""
    shape, left, mode, right = with_parameters("triangular", shape, dtype, left, mode, right)
    u, width = uniform(key, shape, dtype), right - left
    rising = left + jnp.sqrt(u * width * (mode - left))
    falling = right - jnp.sqrt((1 - u) * width * (right - mode))
    return jnp.where(u * width < mode - left, rising, falling)
