"""Random orders and choices."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Shape, Value
from functrans.numpy.operands import inexact, operand, refuse
from functrans.random.continuous import bits, gumbel, uniform
from functrans.random.discrete import randint
from functrans.random.keys import AnyKey, checked, fold_in, split
from functrans.random.sampling import result_shape, sampler

__all__ = ["categorical", "choice", "permutation"]


def _count(function: str, x: Value) -> int:
    if x.dtype.kind not in "iu":
        raise TypeError(f"{function} needs an array or an integer, not a single {x.dtype}")
    if (count := operator.index(x)) < 0:
        raise ValueError(f"{function}: the count {count} is negative")
    return count


@sampler()
def _order(key: AnyKey, shape: Shape, axis: int) -> Value:
    """Random permutations along `axis`, by sorting on random words until ties are unlikely."""
    size = shape[axis]
    order = jnp.broadcast_to(jnp.arange(size).reshape(size, *[1] * (len(shape) - axis - 1)), shape)
    for _ in range(math.ceil(3 * math.log(max(size, 1)) / math.log(2**32 - 1))):
        key, round_key = split(key)
        ranks = jnp.argsort(bits(round_key, shape, np.uint32), axis, stable=True)
        order = jnp.take_along_axis(order, ranks, axis)
    return order


def permutation(
    key: AnyKey, x: Any, axis: int = 0, independent: bool = False, *, out_sharding: None = None
) -> Value:
    """`x`, or `arange(x)`, shuffled along `axis`. `independent` gives each line its own order."""
    refuse("permutation", out_sharding=out_sharding)
    key, x = checked("permutation", key), operand(x)
    x = x if x.ndim else jnp.arange(_count("permutation", x))
    axis = normalize_axis_index(axis, x.ndim, "permutation")
    if independent:
        return jnp.take_along_axis(x, _order(key, x.shape, axis), axis)
    return jnp.take(x, _order(key, x.shape[axis], 0), axis)


@sampler(count=int, mode=str)
def _chosen(
    key: AnyKey, count: int, shape: Shape, replace: bool, p: Value | None, mode: str | None
) -> Value:
    size = math.prod(shape)
    if not size:
        return jnp.zeros(shape, int)
    if not count or (size > count and not replace):
        how = "" if replace else " without replacement"
        raise ValueError(f"choice cannot take {size} of {count} items{how}")
    if p is None:
        if replace:
            return randint(key, shape, 0, count)
        return _order(key, count, 0)[:size].reshape(shape)
    (p,) = inexact(lax.stop_gradient(p))
    if p.shape != (count,):
        raise ValueError(f"choice: p has the shape {p.shape}, but there are {count} items")
    if replace:
        totals, u = jnp.cumsum(jnp.asarray(p, float)), uniform(key, shape, p.dtype)
        if u.dtype != totals.dtype:
            # Further digits leave JAX's choices nearly all as they are, and reach the rare items.
            u = u + np.finfo(u.dtype).eps * uniform(fold_in(key, 1), shape, float)
        return jnp.searchsorted(totals, totals[-1] * jnp.maximum(1 - u, 2.0**-80))
    scores = gumbel(key, (count,), p.dtype, mode) + jnp.log(p)
    return lax.top_k(scores, size)[1].reshape(shape)


def choice(
    key: AnyKey,
    a: Any,
    shape: int | Shape = (),
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    mode: str | None = None,
) -> Value:
    """Slices of `a` along `axis`, or integers below `a`, chosen in proportion to `p`."""
    key, a = checked("choice", key), operand(a)
    if not a.ndim:
        return jnp.asarray(_chosen(key, _count("choice", a), shape, replace, p, mode), int)
    axis = normalize_axis_index(axis, a.ndim, "choice")
    return jnp.take(a, _chosen(key, a.shape[axis], shape, replace, p, mode), axis)


@sampler(mode=str)
def categorical(
    key: AnyKey,
    logits: Any,
    axis: int = -1,
    shape: Shape | None = None,
    replace: bool = True,
    mode: str | None = None,
) -> Value:
    """Indices along `axis`, with the probabilities `softmax(logits, axis)`."""
    (logits,) = inexact(logits)
    axis = normalize_axis_index(axis, logits.ndim, "categorical")
    batch, count = logits.shape[:axis] + logits.shape[axis + 1 :], logits.shape[axis]
    shape = result_shape("categorical", shape, batch)
    leading = len(shape) - len(batch)
    if replace:
        axis += leading
        noise = gumbel(key, (*shape[:axis], count, *shape[axis:]), logits.dtype, mode)
        return jnp.argmax(logits + noise, axis)
    if (size := math.prod(shape[:leading])) > count:
        raise ValueError(f"categorical cannot take {size} of {count} items without replacement")
    batch = shape[leading:]
    scores = logits + gumbel(key, (*batch[:axis], count, *batch[axis:]), logits.dtype, mode)
    _, best = lax.top_k(jnp.moveaxis(scores, axis, -1), size)
    return jnp.asarray(jnp.moveaxis(best, -1, 0).reshape(shape), int)
