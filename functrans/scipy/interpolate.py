"""Interpolation on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import functrans.numpy as jnp
from functrans.core import tree
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats
from functrans.numpy.operands import operand, owned, refuse
from functrans.numpy.signals import blend

__all__ = ["RegularGridInterpolator"]


def _checked(method: str) -> str:
    if method not in ("linear", "nearest"):
        raise ValueError(f"the method is 'linear' or 'nearest', not {method!r}")
    return method


def _is_monotonic(axis: Value) -> Value:
    return jnp.all(axis[1:] > axis[:-1]) | jnp.all(axis[1:] < axis[:-1])


class RegularGridInterpolator:
    """A function with `values` on the grid whose axes have `points`. It is a pytree.

    Each axis ascends or descends strictly. Traced ones that do not give NaN. Outside the grid it
    gives `fill_value`, or extrapolates if that is None.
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
        for k, axis in enumerate(self.grid):
            if type(is_ordered := _is_monotonic(axis)) is not Tracer and not is_ordered:
                raise ValueError(
                    f"RegularGridInterpolator: the points of axis {k} must be strictly ascending "
                    "or descending"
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
        cells, outside, is_known = [], False, True
        for given, x in zip(self.grid, jnp.unstack(xi, axis=-1)):
            descends, last = given[0] > given[-1], len(given) - 1
            axis = jnp.where(descends, given[::-1], given)
            cell = jnp.clip(jnp.searchsorted(axis, x) - 1, 0, last - 1)
            ends = [jnp.where(descends, last - end, end) for end in (cell, cell + 1)]
            cells.append((*ends, (x - axis[cell]) / (axis[cell + 1] - axis[cell])))
            outside = outside | (x < axis[0]) | (x > axis[-1])
            is_known = is_known & _is_monotonic(axis) & (x == x)

        def within(*chosen: Value) -> Value:
            if len(chosen) == rank:
                return self.values[chosen]
            low, high, fraction = cells[len(chosen)]
            if method == "nearest":
                return within(*chosen, jnp.where(fraction > 0.5, high, low))
            return blend(within(*chosen, low), within(*chosen, high), fraction[spread])

        result = within()
        if self.fill_value is not None:
            fill = operand(self.fill_value, result.dtype)
            result = jnp.where(owned(outside)[spread], fill, result)
        # A factor rather than a selection, so that the derivatives are NaN as well.
        return result * jnp.where(owned(is_known)[spread], 1, owned(jnp.nan, result.real.dtype))


def _rebuilt(method: str, parts: Sequence[Any]) -> RegularGridInterpolator:
    # Transforms rebuild a pytree around placeholders, which the constructor would refuse.
    f = object.__new__(RegularGridInterpolator)
    f.method, (f.grid, f.values, f.fill_value) = method, parts
    return f


tree.register(
    RegularGridInterpolator, lambda f: ((f.grid, f.values, f.fill_value), f.method), _rebuilt
)
