"""Sampling an array between its elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import operand, owned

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


def _neighbours(coordinate: Value, order: int) -> list[tuple[Value, Any]]:
    """The indices that a coordinate draws on, each with its weight."""
    if order == 0 or coordinate.dtype.kind != "f":
        nearest = _rounded(coordinate) if coordinate.dtype.kind == "f" else coordinate
        return [(owned(nearest, int), 1)]
    below = jnp.floor(coordinate)
    index, fraction = owned(below, int), coordinate - below
    return [(index, 1 - fraction), (index + 1, fraction)]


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
    total: Any = 0
    for corner in itertools.product(*(_neighbours(owned(c), order) for c in coordinates)):
        indices = [_FOLDS[mode](index, size) for (index, _), size in zip(corner, image.shape)]
        term = image[tuple(indices)]
        if mode == "constant":
            for (index, _), folded in zip(corner, indices):
                term = jnp.where(index == folded, term, operand(cval, image.dtype))
        for _, weight in corner:
            term = term * weight
        total = total + term
    is_blend_of_integers = image.dtype.kind in "iu" and total.dtype.kind == "f"
    return owned(_rounded(total) if is_blend_of_integers else total, image.dtype)
