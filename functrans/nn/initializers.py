"""Initial weights. Each initializer is a function `(key, shape, dtype=None)`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import functrans.numpy as jnp
from functrans import random
from functrans.core.exports import publish
from functrans.core.types import Shape, Value, supported_dtype
from functrans.numpy.operands import as_shape, owned, refuse

__all__ = [
    "Initializer", "constant", "delta_orthogonal", "glorot_normal", "glorot_uniform", "he_normal",
    "he_uniform", "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal",
    "ones", "orthogonal", "truncated_normal", "uniform", "variance_scaling", "xavier_normal",
    "xavier_uniform", "zeros",
]  # fmt: skip

Axes = int | Sequence[int]

#: The standard deviation of a standard normal that is truncated to [-2, 2].
_TRUNCATED_SPREAD = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(math.tau) / math.erf(math.sqrt(2)))


class Initializer(Protocol):
    def __call__(
        self, key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: None = None
    ) -> Value: ...


def _initializer(draw: Callable[[Any, Shape, np.dtype], Value], default: Any) -> Initializer:
    def init(
        key: Any, shape: Sequence[int], dtype: Any = default, out_sharding: None = None
    ) -> Value:
        refuse("an initializer", out_sharding=out_sharding)
        dtype = supported_dtype(float if dtype is None else dtype)
        return owned(draw(key, as_shape(shape), dtype), dtype)

    return init


def constant(value: Any, dtype: Any = None) -> Initializer:
    return _initializer(lambda key, shape, dtype: jnp.full(shape, value, dtype), dtype)


zeros, ones = constant(0), constant(1)


def uniform(scale: Any = 0.01, dtype: Any = None) -> Initializer:
    """Uniform in `[0, scale)`."""
    return _initializer(lambda *draw: random.uniform(*draw) * scale, dtype)


def normal(stddev: Any = 0.01, dtype: Any = None) -> Initializer:
    return _initializer(lambda *draw: random.normal(*draw) * stddev, dtype)


def truncated_normal(
    stddev: Any = 0.01, dtype: Any = None, lower: Any = -2.0, upper: Any = 2.0
) -> Initializer:
    """`stddev` times a standard normal that is truncated to `(lower, upper)`."""
    draw = lambda key, *rest: random.truncated_normal(key, lower, upper, *rest) * stddev
    return _initializer(draw, dtype)


#: The size of the layer that each mode divides by, from its inputs and outputs.
_FANS: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda inputs, outputs: inputs,
    "fan_out": lambda inputs, outputs: outputs,
    "fan_avg": lambda inputs, outputs: (inputs + outputs) / 2,
    "fan_geo_avg": lambda inputs, outputs: math.sqrt(inputs * outputs),
}

#: Each has variance 1.
_DISTRIBUTIONS: dict[str, Initializer] = {
    "normal": normal(1),
    "truncated_normal": truncated_normal(1 / _TRUNCATED_SPREAD),
    "uniform": _initializer(lambda *draw: random.uniform(*draw, -1) * math.sqrt(3), None),
}


def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
) -> Initializer:
    """Weights with the variance `scale / fan`. Axes that are not named are a kernel's taps."""
    for choice, choices in ((mode, _FANS), (distribution, _DISTRIBUTIONS)):
        if choice not in choices:
            raise ValueError(f"variance_scaling: {choice!r} is none of {list(choices)}")

    def draw(key: Any, shape: Shape, dtype: np.dtype) -> Value:
        if in_axis == -2 and len(shape) < 2:
            raise ValueError(f"variance_scaling: the shape {shape} has no input and output axes")
        inputs, outputs, batch = (
            math.prod(shape[axis] for axis in normalize_axis_tuple(axes, len(shape)))
            for axes in (in_axis, out_axis, batch_axis)
        )
        weights = _DISTRIBUTIONS[distribution](key, shape, dtype)
        if not weights.size:
            return weights
        taps = weights.size / (inputs * outputs * batch)
        return weights * (scale / _FANS[mode](inputs * taps, outputs * taps)) ** 0.5

    return _initializer(draw, dtype)


def _preset(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def preset(
        in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    preset.__name__ = preset.__qualname__ = name
    preset.__doc__ = f"`variance_scaling({scale}, {mode!r}, {distribution!r})`."
    return preset


glorot_normal = xavier_normal = _preset("glorot_normal", 1, "fan_avg", "truncated_normal")
glorot_uniform = xavier_uniform = _preset("glorot_uniform", 1, "fan_avg", "uniform")
he_normal = kaiming_normal = _preset("he_normal", 2, "fan_in", "truncated_normal")
he_uniform = kaiming_uniform = _preset("he_uniform", 2, "fan_in", "uniform")
lecun_normal = _preset("lecun_normal", 1, "fan_in", "truncated_normal")
lecun_uniform = _preset("lecun_uniform", 1, "fan_in", "uniform")


def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """`scale` times a matrix with orthonormal columns, or rows if there are fewer of those."""

    def draw(key: Any, shape: Shape, dtype: np.dtype) -> Value:
        if len(shape) < 2:
            raise ValueError(f"orthogonal: the shape {shape} is not that of a matrix")
        rest = list(shape)
        columns = rest.pop(normalize_axis_index(column_axis, len(shape)))
        matrix = random.orthogonal(key, math.prod(rest), (), dtype, columns)
        return scale * jnp.moveaxis(jnp.reshape(matrix, (*rest, columns)), -1, column_axis)

    return _initializer(draw, dtype)


def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """A convolution's kernel that is `orthogonal` at its middle tap, and zero at the others."""

    def draw(key: Any, shape: Shape, dtype: np.dtype) -> Value:
        if len(shape) < 3 or shape[-2] > shape[-1]:
            raise ValueError(
                f"delta_orthogonal: {shape} is not (*taps, inputs, outputs) with inputs <= outputs"
            )
        matrix = orthogonal(scale, column_axis)(key, shape[-2:], dtype)
        return jnp.zeros(shape, dtype).at[tuple((n - 1) // 2 for n in shape[:-2])].set(matrix)

    return _initializer(draw, dtype)


publish(__name__)
