"""The gamma distribution and those that are built from it. All have derivatives by their shapes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import lax
from functrans.api.custom import custom_jvp
from functrans.api.mapping import vmap
from functrans.core.types import Shape, Value
from functrans.numpy.operands import owned
from functrans.primitives.pointwise.saturating import logistic
from functrans.random.continuous import exponential, maxwell, normal, uniform
from functrans.random.discrete import rademacher
from functrans.random.keys import AnyKey, Key, split
from functrans.random.sampling import result_shape, sampler, with_parameters
from functrans.special.incomplete import log_gamma_quantile_slope
from functrans.special.normalized import softmax
from functrans.special.operands import in_double

__all__ = [
    "ball",
    "beta",
    "chisquare",
    "dirichlet",
    "double_sided_maxwell",
    "f",
    "gamma",
    "generalized_normal",
    "loggamma",
    "t",
]


def _draw(key: Key, a: Value) -> tuple[Value, Value]:
    """One draw by Marsaglia and Tsang's method (2000), as a factor and the log of another.

    The second takes a draw for `a + 1` to one for an `a` below 1, and may underflow.
    """
    d = jnp.where(a < 1, a + 1, a) - 1 / 3
    c = (1 / 3) / jnp.sqrt(d)
    key, boost_key = split(key)

    def next_normal(state: tuple[Key, Value]) -> tuple[Key, Value]:
        key, normal_key = split(state[0])
        return key, normal(normal_key, (), a.dtype)

    def propose(state: tuple[Key, Value, Value]) -> tuple[Key, Value, Value]:
        key, normal_key, uniform_key = split(state[0], 3)
        first = next_normal((normal_key, a))
        _, x = lax.while_loop(lambda state: 1 + c * state[1] <= 0, next_normal, first)
        u, square, cube = uniform(uniform_key, (), a.dtype), x * x, (1 + c * x) ** 3
        squeezed = u < 1 - 0.0331 * square * square
        return key, cube, ~squeezed & (jnp.log(u) >= square / 2 + d * (1 - cube + jnp.log(cube)))

    _, cube, _ = lax.while_loop(lambda state: state[2], propose, (key, jnp.ones_like(a), True))
    log_boost = jnp.where(a < 1, -exponential(boost_key, (), a.dtype) / a, 0)
    return jnp.where(a < 0, jnp.nan, d * cube), log_boost


def _log_draws(key: Key, a: Value) -> Value:
    """They have no derivative until `_moving` gives them one."""
    factor, log_boost = vmap(_draw)(split(key, a.size), jnp.ravel(lax.stop_gradient(a)))
    return (jnp.log(factor) + log_boost).reshape(a.shape)


@custom_jvp
def _at_fixed_quantile(a: Value, log_x: Value) -> Value:
    """`log_x`, moving with `a` so that its probability stays the same (Figurnov et al., 2018)."""
    return log_x


@_at_fixed_quantile.defjvp
def _(primals: tuple[Value, Value], tangents: tuple[Value, Value]) -> tuple[Value, Value]:
    log_x = _at_fixed_quantile(*primals)
    return log_x, tangents[0] * in_double(log_gamma_quantile_slope, primals[0], log_x)


def _moving(a: Value, log_x: Value, log_size: Value) -> Value:
    """`log_x` with its derivative, except where the result has the size `exp(log_size)` = 0.

    There the slope of about `1 / a²` may overflow, and would turn a derivative of 0 into NaN.
    """
    counts = ~(jnp.exp(log_size) == 0)
    moving = _at_fixed_quantile(jnp.where(counts, a, 1), jnp.where(counts, log_x, 0))
    return jnp.where(counts, moving, log_x)


def _rescued(a: Value, largest: Value) -> Value:
    """Among tiny shapes one takes all, by their ratios alone. Larger ones have finite log draws."""
    info = np.finfo(a.dtype)
    return jnp.where(largest < np.sqrt(info.tiny), a * (128 / info.eps), a)


@sampler()
def loggamma(key: AnyKey, a: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The logarithm of `gamma`'s draws, which does not underflow for a small `a`."""
    shape, a = with_parameters("loggamma", shape, dtype, a)
    a = jnp.broadcast_to(a, shape)
    return _at_fixed_quantile(a, _log_draws(key, a))


@sampler()
def gamma(key: AnyKey, a: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The density proportional to `x**(a - 1) exp(-x)`."""
    shape, a = with_parameters("gamma", shape, dtype, a)
    a = jnp.broadcast_to(a, shape)
    log_x = _log_draws(key, a)
    return jnp.exp(_moving(a, log_x, log_x))


@sampler()
def chisquare(key: AnyKey, df: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The chi-square distribution with `df` degrees of freedom."""
    shape, df = with_parameters("chisquare", shape, dtype, df)
    return 2 * gamma(key, df / 2, shape, dtype)


@sampler()
def beta(key: AnyKey, a: Any, b: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """The density proportional to `x**(a - 1) (1 - x)**(b - 1)`."""
    shape, a, b = with_parameters("beta", shape, dtype, a, b)
    a, b = (jnp.broadcast_to(_rescued(x, jnp.maximum(a, b)), shape) for x in (a, b))
    log_x, log_y = map(_log_draws, split(key), (a, b))
    smaller = -jnp.abs(log_x - log_y)
    return logistic(_moving(a, log_x, smaller) - _moving(b, log_y, smaller))


@sampler()
def dirichlet(key: AnyKey, alpha: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """Vectors that sum to 1 along a last axis, with the concentrations `alpha`."""
    alpha = owned(alpha, dtype)
    if not alpha.ndim:
        raise ValueError("dirichlet: alpha needs at least one axis")
    shape = result_shape("dirichlet", shape, alpha.shape[:-1])
    alpha = _rescued(alpha, jnp.max(alpha, -1, keepdims=True, initial=0))
    alpha = jnp.broadcast_to(alpha, shape + alpha.shape[-1:])
    log_x = _log_draws(key, alpha)
    gaps = log_x - jnp.max(log_x, -1, keepdims=True, initial=-jnp.inf)
    # A component that has it all does not move either.
    is_alone = jnp.sum(jnp.exp(gaps) > 0, -1, keepdims=True) == 1
    return softmax(_moving(alpha, log_x, jnp.where(is_alone, -jnp.inf, gaps)))


@sampler()
def t(key: AnyKey, df: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """Student's t distribution with `df` degrees of freedom."""
    shape, df = with_parameters("t", shape, dtype, df)
    normal_key, gamma_key = split(key)
    log_variance = jnp.log(df / 2) - loggamma(gamma_key, df / 2, shape, dtype)
    return normal(normal_key, shape, dtype) * jnp.exp(log_variance / 2)


@sampler()
def f(key: AnyKey, dfnum: Any, dfden: Any, shape: Shape | None = None, dtype: Any = None) -> Value:
    """Fisher's F distribution: the ratio of two chi-square draws, each over its mean."""
    shape, dfnum, dfden = with_parameters("f", shape, dtype, dfnum, dfden)
    below, above = split(key)
    log_ratio = loggamma(above, dfnum / 2, shape, dtype) - loggamma(below, dfden / 2, shape, dtype)
    return jnp.exp(log_ratio) * (dfden / dfnum)


@sampler()
def generalized_normal(key: AnyKey, p: Any, shape: Shape = (), dtype: Any = None) -> Value:
    """The density proportional to `exp(-|x|**p)`."""
    shape, p = with_parameters("generalized_normal", shape, dtype, p)
    size_key, sign_key = split(key)
    return rademacher(sign_key, shape, dtype) * jnp.exp(loggamma(size_key, 1 / p, shape, dtype) / p)


@sampler(d=operator.index)
def ball(key: AnyKey, d: int, p: Any = 2, shape: Shape = (), dtype: Any = None) -> Value:
    """Uniform points in the unit ball of the p-norm in `d` dimensions (Barthe et al., 2005)."""
    p = owned(p, dtype)
    point_key, slack_key = split(key)
    point = generalized_normal(point_key, p, (*shape, d), dtype)
    total = jnp.sum(jnp.abs(point) ** p, -1) + exponential(slack_key, shape, dtype)
    return point / total[..., None] ** (1 / p)


@sampler()
def double_sided_maxwell(
    key: AnyKey, loc: Any, scale: Any, shape: Shape = (), dtype: Any = None
) -> Value:
    """`loc ± scale * maxwell`. The parameters' own axes come after those of `shape`."""
    own, loc, scale = with_parameters("double_sided_maxwell", None, dtype, loc, scale)
    shape = (shape or own) + own
    size_key, sign_key = split(key)
    return loc + scale * rademacher(sign_key, shape, dtype) * maxwell(size_key, shape, dtype)
