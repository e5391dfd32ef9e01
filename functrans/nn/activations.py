"""Activation functions. At a kink each has JAX's slope."""

from __future__ import annotations

import math
import operator
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy import tanh
from functrans.numpy.operands import inexact, operand, owned
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import take_range
from functrans.primitives.pointwise import special
from functrans.primitives.pointwise.saturating import logistic
from functrans.transforms.primitives.reshaping import reshape

__all__ = [
    "celu", "elu", "gelu", "glu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh",
    "identity", "leaky_relu", "log1mexp", "log_sigmoid", "mish", "one_hot", "relu", "relu6", "selu",
    "sigmoid", "silu", "soft_sign", "softplus", "sparse_plus", "sparse_sigmoid", "squareplus",
    "swish", "tanh",
]  # fmt: skip

#: The constants that make 0 and 1 a fixed point of the mean and variance (Klambauer et al., 2017).
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def identity(x: Any) -> Value:
    return owned(x)


def relu(x: Any) -> Value:
    """`max(x, 0)`, with slope 0 at 0."""
    return jnp.where(jnp.less_equal(x, 0), 0, x)


def relu6(x: Any) -> Value:
    """`x` clipped to [0, 6], with slope 0 at both ends."""
    return jnp.where(jnp.greater_equal(x, 6), 6, relu(x))


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Value:
    return jnp.where(jnp.greater_equal(x, 0), x, jnp.multiply(negative_slope, x))


def hard_tanh(x: Any) -> Value:
    """`x` clipped to [-1, 1], with slope 1 at both ends."""
    return jnp.where(jnp.greater(x, 1), 1, jnp.where(jnp.less(x, -1), -1, x))


def hard_sigmoid(x: Any) -> Value:
    return relu6(jnp.add(*inexact(x), 3)) / 6


def hard_silu(x: Any) -> Value:
    return jnp.multiply(x, hard_sigmoid(x))


def sigmoid(x: Any) -> Value:
    """`1 / (1 + exp(-x))`. Its derivatives are accurate in both tails."""
    return logistic(*inexact(x))


def softplus(x: Any) -> Value:
    """`log(1 + exp(x))`."""
    return jnp.logaddexp(*inexact(x), 0)


def log_sigmoid(x: Any) -> Value:
    return -softplus(jnp.negative(*inexact(x)))


def silu(x: Any) -> Value:
    """`x * sigmoid(x)`."""
    return jnp.multiply(x, sigmoid(x))


def mish(x: Any) -> Value:
    """`x * tanh(softplus(x))`."""
    return jnp.multiply(x, tanh(softplus(x)))


def gelu(x: Any, approximate: bool = True) -> Value:
    """`x` times the normal distribution function, or times its usual approximation by tanh."""
    (x,) = inexact(x)
    if not approximate:
        return jnp.multiply(x, 0.5 * special.erfc(x * -math.sqrt(0.5)))
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel on the left.
    doubled = jnp.multiply(math.sqrt(8 / math.pi), jnp.add(x, 0.044715 * jnp.power(x, 3)))
    return jnp.multiply(x, logistic(doubled))


def elu(x: Any, alpha: Any = 1.0) -> Value:
    """`x` where it is positive, and `alpha * expm1(x)` elsewhere."""
    return jnp.where(jnp.greater(x, 0), x, jnp.multiply(alpha, jnp.expm1(x)))


def celu(x: Any, alpha: Any = 1.0) -> Value:
    """`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere."""
    return jnp.where(jnp.greater(x, 0), x, jnp.multiply(alpha, jnp.expm1(jnp.divide(x, alpha))))


def selu(x: Any) -> Value:
    return jnp.multiply(SELU_SCALE, elu(x, SELU_ALPHA))


def soft_sign(x: Any) -> Value:
    """`x / (1 + |x|)`."""
    (x,) = inexact(x)
    scale = 1 + jnp.abs(x)
    # The quotient's slope is a difference, which cancels far from 0.
    return jnp.where(scale > 2, jnp.sign(x) * (1 - 1 / scale), jnp.divide(x, scale))


def squareplus(x: Any, b: Any = 4) -> Value:
    """`(x + sqrt(x**2 + b)) / 2`."""
    x, b = inexact(x, b)
    # This form of the excess over max(x, 0) has no difference to cancel.
    span = jnp.add(jnp.hypot(x, jnp.sqrt(b)), jnp.abs(x))
    return jnp.where(x < 0, 0, x) + jnp.where(span == 0, -x, jnp.divide(b, span)) / 2


def sparse_plus(x: Any) -> Value:
    """0 up to -1, `x` from 1 on, and `(x + 1)**2 / 4` between."""
    (x,) = inexact(x)
    return jnp.where(x <= -1, 0, jnp.where(x >= 1, x, jnp.square(x + 1) / 4))


def sparse_sigmoid(x: Any) -> Value:
    """The slope of `sparse_plus`."""
    return jnp.clip(jnp.add(*inexact(x), 1), 0, 2) / 2


def log1mexp(x: Any) -> Value:
    """`log(1 - exp(-x))`, accurate for small and for large `x`."""
    (x,) = inexact(x)
    return jnp.where(x < math.log(2), jnp.log(-jnp.expm1(-x)), jnp.log1p(-jnp.exp(-x)))


def glu(x: Any, axis: int = -1) -> Value:
    """The first half of `x` along `axis`, times the sigmoid of the second half."""
    x = operand(x)
    axis = normalize_axis_index(axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"glu: axis {axis} of the shape {x.shape} cannot be halved")
    values, gates = take_range(x, axis, range(half)), take_range(x, axis, range(half, 2 * half))
    return jnp.multiply(values, sigmoid(gates))


def one_hot(x: Any, num_classes: int, *, dtype: Any = None, axis: int = -1) -> Value:
    """A new axis with 1 at index `x`. An index outside `range(num_classes)` gives only zeros."""
    x, classes = operand(x), operator.index(num_classes)
    if classes < 0:
        raise ValueError(f"one_hot: num_classes is {classes}, which is negative")
    axis = normalize_axis_index(axis, x.ndim + 1)
    before, after = x.shape[:axis], x.shape[axis:]
    hits = jnp.equal(reshape(x, (*before, 1, *after)), iota((*before, classes, *after), axis))
    return owned(hits, float if dtype is None else dtype)


swish, hard_swish = silu, hard_silu
