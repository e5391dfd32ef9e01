"""Distributions over whole numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Shape, Value
from functrans.numpy.operands import operand, owned
from functrans.primitives.pointwise.special import gammaln
from functrans.random.continuous import bits, uniform
from functrans.random.keys import AnyKey, Key, split
from functrans.random.sampling import is_precise, result_shape, sampler, with_parameters
from functrans.special.gammas import log_gamma_ratio

__all__ = ["bernoulli", "binomial", "geometric", "multinomial", "poisson", "rademacher", "randint"]


@sampler(mode=str)
def bernoulli(key: AnyKey, p: Any = 0.5, shape: Shape | None = None, mode: str = "low") -> Value:
    """True with probability `p`. The mode "high" spends twice the bits to resolve a tiny one."""
    p = owned(p)
    if p.dtype.kind != "f":
        raise TypeError(f"bernoulli: p must be a float, not {p.dtype}")
    shape = result_shape("bernoulli", shape, p.shape)
    if not is_precise("bernoulli", mode):
        return uniform(key, shape, p.dtype) < p
    coarse, fine = uniform(key, (2, *shape), p.dtype)
    return fine * np.finfo(p.dtype).eps < p - coarse


@sampler("ifc", np.int64)
def rademacher(key: AnyKey, shape: Shape = (), dtype: Any = None) -> Value:
    """1 or -1, with equal probability."""
    return jnp.where(bernoulli(key, 0.5, shape), dtype.type(1), dtype.type(-1))


def _clipped(x: Value, dtype: np.dtype) -> Value:
    own, wanted = np.iinfo(x.dtype), np.iinfo(dtype)
    return owned(jnp.clip(x, max(own.min, wanted.min), min(own.max, wanted.max)), dtype)


@sampler("iu", np.int64)
def randint(key: AnyKey, shape: Shape, minval: Any, maxval: Any, dtype: Any = None) -> Value:
    """Uniform integers from `minval` up to `maxval`, as far as `dtype` holds them."""
    low, high = (
        owned(x, None if x.dtype.kind in "iu" else int) for x in map(operand, (minval, maxval))
    )
    shape = result_shape("randint", shape, low.shape, high.shape)
    width = max(8 * dtype.itemsize, 32)
    unsigned = np.dtype(f"uint{width}")
    past_the_end = high > min(np.iinfo(dtype).max, np.iinfo(high.dtype).max)
    low, high = _clipped(low, dtype), _clipped(high, dtype)
    # A span of every value wraps around to 0.
    span = owned(high, unsigned) - owned(low, unsigned) + past_the_end
    span = jnp.where(high > low, span, 1)
    reduced = lambda x: jnp.where(span == 0, x, x % span)
    # The remainder of a number of twice the width, which has far less bias than that of one word.
    upper, lower = (reduced(bits(part, shape, unsigned)) for part in split(key))
    weight = reduced(reduced(jnp.full_like(span, 2 ** (width // 2))) ** 2)
    return owned(owned(low, unsigned) + reduced(upper * weight + lower), dtype)


def _as_count(x: Value, dtype: np.dtype) -> Value:
    """A whole float as an integer. NaN becomes -1, and what is too large the largest integer."""
    largest = np.iinfo(dtype).max
    return jnp.where(x >= largest, largest, owned(jnp.where(jnp.isnan(x), -1, x), dtype))


@sampler("iu", np.int64)
def geometric(key: AnyKey, p: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The number of trials up to and including the first success."""
    p = owned(p, np.float32 if operand(p).dtype == np.float32 else np.float64)
    u = uniform(key, result_shape("geometric", shape, p.shape), p.dtype)
    trials = jnp.floor(jnp.log(u) / jnp.log1p(-p)) + 1
    return _as_count(jnp.where((p >= 0) & (p <= 1), trials, jnp.nan), dtype)


def _arrivals(key: Key, limit: Value, wait: Callable[[Key], tuple[Key, Value]]) -> Value:
    """How many of the gaps that `wait` draws fit into `limit`, one after the other."""

    def step(state: tuple[Key, Value, Value]) -> tuple[Key, Value, Value]:
        key, count, left = state
        key, gap = wait(key)
        return key, count + (left - gap >= 0), left - gap

    start = (key, jnp.zeros_like(limit), limit)
    return lax.while_loop(lambda state: jnp.any(state[2] >= 0), step, start)[1]


def _by_rejection(
    key: Key, wanted: Value, dtype: Any, propose: Callable[[Value, Value], tuple[Value, Value]]
) -> Value:
    """Draw until `propose(u, v)`, with u centred on 0, has given and accepted every element."""

    def step(state: tuple[Key, Value, Value]) -> tuple[Key, Value, Value]:
        key, draws, pending = state
        key, *pair = split(key, 3)
        u, v = (owned(uniform(part, wanted.shape, dtype), float) for part in pair)
        proposal, accepted = propose(u - 0.5, v)
        return key, jnp.where(accepted, proposal, draws), pending & ~accepted

    start = (key, jnp.zeros(wanted.shape), wanted)
    return lax.while_loop(lambda state: jnp.any(state[2]), step, start)[1]


@sampler("iu", np.int64)
def poisson(key: AnyKey, lam: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """Counts with the mean `lam`, or -1 where that is negative or NaN.

    Means from 10 use the method PTRS of W. Hörmann, "The transformed rejection method for
    generating Poisson random variables" (1993), whose constants these are.
    """
    shape, lam = with_parameters("poisson", shape, float, lam)
    lam = lax.stop_gradient(lam)
    small, large = (lam > 0) & (lam < 10), (lam >= 10) & (lam < jnp.inf)

    def wait(key: Key) -> tuple[Key, Value]:
        key, gap_key = split(key)
        return key, -jnp.log(owned(uniform(gap_key, shape, np.float32), float))

    def propose(u: Value, v: Value) -> tuple[Value, Value]:
        b = 0.931 + 2.53 * jnp.sqrt(lam)
        a, margin = -0.059 + 0.02483 * b, 0.5 - jnp.abs(u)
        k = jnp.floor((2 * a / margin + b) * u + lam + 0.43)
        height = jnp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
        squeezed = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        return k, squeezed | possible & (height <= k * jnp.log(lam) - lam - gammaln(k + 1))

    few = _arrivals(key, jnp.broadcast_to(jnp.where(small, lam, -1), shape), wait)
    many = _by_rejection(key, jnp.broadcast_to(large, shape), np.float32, propose)
    rest = jnp.where(lam < 0, jnp.nan, lam)
    return _as_count(jnp.where(small, few, jnp.where(large, many, rest)), dtype)


@sampler("fiu")
def binomial(key: AnyKey, n: Any, p: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The number of successes in `n` trials, as a float unless `dtype` says otherwise.

    Means above 10 use the method BTRS of W. Hörmann, "The generation of binomial random variates"
    (1993), whose constants these are.
    """
    bits_dtype = np.float32 if operand(p).dtype == np.float32 else np.float64
    shape, n, p = with_parameters("binomial", shape, float, n, p)
    n, p = jnp.floor(lax.stop_gradient(n)), lax.stop_gradient(p)
    q = jnp.minimum(p, 1 - p)
    mean = jnp.where((n >= 0) & (q >= 0), n * q, jnp.nan)
    small, large = (mean > 0) & (mean <= 10), (mean > 10) & (mean < jnp.inf)

    def wait(key: Key) -> tuple[Key, Value]:
        gap_key, key = split(key)
        u = owned(uniform(gap_key, shape, bits_dtype), float)
        return key, jnp.where(small, jnp.ceil(jnp.log(u) / jnp.log1p(-q)), 1)

    def propose(u: Value, v: Value) -> tuple[Value, Value]:
        deviation, peak = jnp.sqrt(mean * (1 - q)), jnp.floor((n + 1) * q)
        b = 1.15 + 2.53 * deviation
        a, margin = -0.0873 + 0.0248 * b + 0.01 * q, 0.5 - jnp.abs(u)
        k = jnp.floor((2 * a / margin + b) * u + mean + 0.5)
        height = jnp.log(v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b))
        # The log of the probability of k over that of the peak.
        ratio = gammaln(peak + 1) - gammaln(k + 1) + (k - peak) * jnp.log(q / (1 - q))
        ratio += log_gamma_ratio(n - k + 1, k - peak)
        squeezed = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
        return k, squeezed | (k >= 0) & (k <= n) & (height <= ratio)

    few = _arrivals(key, jnp.broadcast_to(jnp.where(small, n, -1), shape), wait)
    many = _by_rejection(key, jnp.broadcast_to(large, shape), bits_dtype, propose)
    rarer = jnp.where(small, few, jnp.where(large, many, mean))
    draws = jnp.where((p < 0.5) | (mean == jnp.inf), rarer, n - rarer)
    return owned(draws, dtype) if dtype.kind == "f" else _as_count(draws, dtype)


@sampler("fiu", unroll=int)
def multinomial(
    key: AnyKey, n: Any, p: Any, *, shape: Shape | None = None, dtype: Any = None, unroll: int = 1
) -> Value:
    """How `n` trials fall among the outcomes along the last axis of `p`, which `shape` includes."""
    n, p = owned(n, float), owned(p, float)
    if not p.ndim:
        raise ValueError("multinomial: p needs at least one axis")
    shape = result_shape("multinomial", shape, (*n.shape, 1), p.shape)
    p = jnp.moveaxis(jnp.broadcast_to(p, shape), -1, 0)
    rest = jnp.cumsum(p[::-1], 0)[::-1]

    def step(left: Value, outcome: tuple[Key, Value]) -> tuple[Value, Value]:
        count = binomial(outcome[0], left, outcome[1])
        return left - count, count

    outcomes = (split(key, len(p)), p / jnp.where(rest == 0, 1, rest))
    _, counts = lax.scan(step, jnp.broadcast_to(n, shape[:-1]), outcomes, unroll=unroll)
    counts = jnp.moveaxis(counts, 0, -1)
    return owned(counts, dtype) if dtype.kind == "f" else _as_count(counts, dtype)
