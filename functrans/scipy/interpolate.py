"""Interpolation on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import functrans.numpy as jnp
from functrans.core import tree
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats
from functrans.numpy.operands import operand, owned, refuse

__all__ = ["RegularGridInterpolator"]


def _checked(method: str) -> str:
    if method not in ("linear", "nearest"):
        raise ValueError(f"the method is 'linear' or 'nearest', not {method!r}")
    return method


class RegularGridInterpolator:
    """A function with `values` on the grid whose axes have the ascending `points`. It is a pytree.

    Outside the grid it gives `fill_value`, or extrapolates if that is None.
    """

    def __init__(
        self,
        points: Sequence[Any],
        values: Any,
        method: str = "linear",
        bounds_error: bool = False,
        fill_value: Any = jnp.nan,
    ) -> None:
        refuse("RegularGridInterpolator", bounds_error=bounds_error or None)
        self.grid, (self.values,) = tuple(floats(*points)), floats(values)
        self.method, self.fill_value = _checked(method), fill_value
        shapes = [axis.shape for axis in self.grid]
        if shapes != [(n,) for n in self.values.shape[: len(shapes)] if n > 1]:
            raise ValueError(
                f"RegularGridInterpolator: points of the shapes {shapes} must match values of the "
                f"shape {self.values.shape}, with two or more on each axis"
            )

    def __call__(self, xi: Any, method: str | None = None) -> Value:
        """The function at points along the last axis of `xi`, or at a tuple of coordinates."""
        rank, method = len(self.grid), _checked(method or self.method)
        if isinstance(xi, tuple):
            xi = jnp.stack(jnp.broadcast_arrays(*xi), -1)
        elif (xi := owned(xi)).ndim == 1:
            xi = xi.reshape(-1, rank)
        if xi.shape[-1:] != (rank,):
            raise ValueError(f"points of the shape {xi.shape} are not on a grid of {rank} axes")
        spread = (..., *[None] * (self.values.ndim - rank))
        cells, fractions, outside = [], [], False
        for axis, x in zip(self.grid, jnp.unstack(xi, axis=-1)):
            cell = jnp.clip(jnp.searchsorted(axis, x) - 1, 0, len(axis) - 2)
            cells.append(cell)
            fractions.append((x - axis[cell]) / (axis[cell + 1] - axis[cell]))
            outside = outside | (x < axis[0]) | (x > axis[-1])

        def blend(*chosen: Value) -> Value:
            if len(chosen) == rank:
                return self.values[chosen]
            cell, fraction = cells[len(chosen)], fractions[len(chosen)]
            if method == "nearest":
                return blend(*chosen, cell + (fraction > 0.5))
            weight = fraction[spread]
            return (1 - weight) * blend(*chosen, cell) + weight * blend(*chosen, cell + 1)

        result = blend()
        if self.fill_value is None:
            return result
        return jnp.where(owned(outside)[spread], operand(self.fill_value, result.dtype), result)


def _rebuilt(method: str, parts: Sequence[Any]) -> RegularGridInterpolator:
    # Transforms rebuild a pytree around placeholders, which the constructor would refuse.
    f = object.__new__(RegularGridInterpolator)
    f.method, (f.grid, f.values, f.fill_value) = method, parts
    return f


tree.register(
    RegularGridInterpolator, lambda f: ((f.grid, f.values, f.fill_value), f.method), _rebuilt
)
