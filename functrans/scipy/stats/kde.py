"""Kernel density estimates."""

from __future__ import annotations

import math
from typing import Any

import functrans.numpy as jnp
from functrans import random, special
from functrans.core import tree
from functrans.core.types import Value
from functrans.numpy.operands import as_shape
from functrans.scipy.linalg import solve_triangular
from functrans.scipy.stats.families import floats

__all__ = ["gaussian_kde"]

_FIELDS = ("neff", "dataset", "weights", "covariance", "inv_cov")


def _log_kernels(centres: Value, points: Value, covariance: Value) -> Value:
    """The log density at each column of `points` (rows) about each of `centres` (columns)."""
    factor = jnp.linalg.cholesky(covariance)
    centres, points = (solve_triangular(factor, x, lower=True) for x in (centres, points))
    squares = jnp.sum((points[:, :, None] - centres[:, None, :]) ** 2, 0)
    log_scale = jnp.sum(jnp.log(jnp.diagonal(factor)))
    return -(squares + len(factor) * math.log(2 * math.pi)) / 2 - log_scale


class gaussian_kde:
    """A density made of one normal kernel at each column of `dataset`. It is a pytree.

    `bw_method` scales the data's standard deviation: a number, "scott", "silverman", or a
    function of this object.
    """

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        dataset, weighting = floats(dataset, 1 if weights is None else weights)
        self.dataset = dataset = jnp.atleast_2d(dataset)
        if dataset.ndim != 2 or dataset.size < 2 or dataset.dtype.kind == "c":
            raise ValueError("gaussian_kde needs several real points, in the shape (d, n) or (n,)")
        if weights is not None and weighting.shape != (self.n,):
            raise ValueError(f"gaussian_kde: {self.n} points, but weights of {weighting.shape}")
        weighting = jnp.broadcast_to(weighting, (self.n,))
        self.weights = weighting / jnp.sum(weighting)
        self.neff = 1 / jnp.sum(self.weights**2)
        centred = dataset - (dataset @ self.weights)[:, None]
        spread = (centred * self.weights) @ centred.T / (1 - 1 / self.neff)
        self.covariance = spread * self._bandwidth(bw_method) ** 2
        self.inv_cov = jnp.linalg.inv(self.covariance)

    def _bandwidth(self, method: Any) -> Value:
        if method is None or isinstance(method, str):
            if method not in (None, "scott", "silverman"):
                raise ValueError(f"gaussian_kde has no bw_method {method!r}")
            count = self.neff * (self.d + 2) / 4 if method == "silverman" else self.neff
            return count ** (-1 / (self.d + 4))
        return method(self) if callable(method) else method

    @property
    def d(self) -> int:
        return self.dataset.shape[0]

    @property
    def n(self) -> int:
        return self.dataset.shape[1]

    def logpdf(self, x: Any) -> Value:
        """The log density at each column of `x`."""
        points = jnp.atleast_2d(floats(x, self.dataset)[0])
        if points.shape == (1, self.d):
            points = points.T
        if points.ndim != 2 or len(points) != self.d:
            raise ValueError(f"gaussian_kde: points of {points.shape} in {self.d} dimensions")
        kernels = _log_kernels(self.dataset, points, self.covariance)
        return special.logsumexp(kernels, 1, b=self.weights)

    def pdf(self, x: Any) -> Value:
        """The density at each column of `x`."""
        return jnp.exp(self.logpdf(x))

    def evaluate(self, points: Any) -> Value:
        """The same as `pdf`."""
        return self.pdf(points)

    __call__ = evaluate

    def integrate_gaussian(self, mean: Any, cov: Any) -> Value:
        """The integral of this density times a normal one."""
        mean, cov = jnp.reshape(mean, (-1, 1)), jnp.atleast_2d(cov)
        if len(mean) != self.d or cov.shape != (self.d, self.d):
            raise ValueError(f"integrate_gaussian needs a mean and cov in {self.d} dimensions")
        return jnp.exp(_log_kernels(self.dataset, mean, self.covariance + cov))[0] @ self.weights

    def integrate_kde(self, other: gaussian_kde) -> Value:
        """The integral of the product of two estimates."""
        if other.d != self.d:
            raise ValueError(f"integrate_kde: the dimensions {self.d} and {other.d} differ")
        kernels = _log_kernels(self.dataset, other.dataset, self.covariance + other.covariance)
        return other.weights @ jnp.exp(kernels) @ self.weights

    def integrate_box_1d(self, low: Any, high: Any) -> Value:
        """The probability between two bounds, in one dimension."""
        if self.d != 1:
            raise ValueError(f"integrate_box_1d needs one dimension, not {self.d}")
        a, b = (
            jnp.where(jnp.isinf(x), x, (x - self.dataset[0]) / jnp.sqrt(self.covariance[0, 0]))
            for x in (low, high)
        )
        a, b = jnp.where(a > 0, -b, a), jnp.where(a > 0, -a, b)
        return (special.ndtr(b) - special.ndtr(a)) @ self.weights

    def resample(self, key: Any, shape: Any = ()) -> Value:
        """Random points, in the shape `(d, *shape)`."""
        shape, dtype = as_shape(shape), self.dataset.dtype
        centre_key, noise_key = random.split(key)
        centres = random.choice(centre_key, self.dataset, shape, p=self.weights, axis=1)
        noise = random.multivariate_normal(
            noise_key, jnp.zeros(self.d), self.covariance, shape, dtype
        )
        return centres + jnp.moveaxis(noise, -1, 0)


def _rebuilt(_: None, fields: list[Value]) -> gaussian_kde:
    estimate = object.__new__(gaussian_kde)
    vars(estimate).update(zip(_FIELDS, fields))
    return estimate


tree.register(gaussian_kde, lambda kde: ([getattr(kde, name) for name in _FIELDS], None), _rebuilt)
