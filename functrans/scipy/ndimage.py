"""Sampling an array between its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import functrans.numpy as jnp
from functrans.api.eager.repeats import compile_repeats
from functrans.core.types import Value
from functrans.numpy.operands import operand, owned
from functrans.numpy.signals import blend

__all__ = ["map_coordinates"]


def _bounced(index: Value, period: int, turn: int) -> Value:
    return jnp.minimum(index % period, turn - index % period)


#: For each mode, the element of an axis of `size` that any whole number stands for.
_FOLDS: dict[str, Callable[[Value, int], Value]] = {
    "constant": lambda index, size: jnp.clip(index, 0, size - 1),
    "nearest": lambda index, size: jnp.clip(index, 0, size - 1),
    "wrap": lambda index, size: index % size,
    "mirror": lambda index, size: _bounced(index, max(2 * size - 2, 1), 2 * size - 2),
    "reflect": lambda index, size: _bounced(index, 2 * size, 2 * size - 1),
}


def _rounded(x: Value) -> Value:
    """Halves go away from zero."""
    whole = jnp.trunc(x)
    return whole + jnp.trunc(2 * (x - whole))


def map_coordinates(
    input: Any, coordinates: Sequence[Any], order: int, mode: str = "constant", cval: Any = 0.0
) -> Value:
    """`input` at real coordinates: the nearest element for `order` 0, multilinear for 1.

    As in JAX, the modes "constant" and "wrap" are SciPy's "grid-constant" and "grid-wrap".
    """
    image = owned(input)
    if order not in (0, 1):
        raise NotImplementedError(f"map_coordinates: the order is 0 or 1, not {order!r}")
    if mode not in _FOLDS:
        raise NotImplementedError(f"map_coordinates: the mode is one of {[*_FOLDS]}, not {mode!r}")
    if len(coordinates) != image.ndim or not image.size:
        raise ValueError(
            f"map_coordinates: {len(coordinates)} coordinates cannot sample the shape {image.shape}"
        )
    coordinates = [owned(c) for c in coordinates]

    def element(*indices: Value) -> Value:
        folded = [_FOLDS[mode](index, size) for index, size in zip(indices, image.shape)]
        value = image[tuple(folded)]
        for index, inside in zip(indices, folded) if mode == "constant" else ():
            value = jnp.where(index == inside, value, operand(cval, image.dtype))
        return value

    def within(*chosen: Value) -> Value:
        if len(chosen) == image.ndim:
            return element(*chosen)
        x = coordinates[len(chosen)]
        if order == 0 or x.dtype.kind != "f":
            return within(*chosen, owned(_rounded(x) if x.dtype.kind == "f" else x, int))
        below = jnp.floor(x)
        low, high = (within(*chosen, owned(below, int) + step) for step in (0, 1))
        return blend(low, high, x - below)

    total = within()
    is_blend_of_integers = image.dtype.kind in "iu" and total.dtype.kind == "f"
    return owned(_rounded(total) if is_blend_of_integers else total, image.dtype)


compile_repeats(__name__)
