"""Reductions over segments: the rows of `data` that share an id."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.eager.repeats import compile_repeats
from functrans.core.errors import ConcretizationTypeError
from functrans.core.exports import publish
from functrans.core.types import Value
from functrans.lax.indexing import GatherScatterMode, as_indices
from functrans.lowering.plans import identity
from functrans.numpy.operands import operand, refuse
from functrans.primitives.movement.layout import take_range
from functrans.primitives.ordering.scattered_products import scatter_by
from functrans.transforms.primitives.reshaping import full, reshape

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]


def _count(name: str, num_segments: Any, ids: Value) -> int:
    try:
        if num_segments is None:
            return int(np.asarray(ids).max(initial=-1)) + 1
        count = operator.index(num_segments)
    except ConcretizationTypeError as error:
        error.add_note(f"{name} needs num_segments as a Python int, to know its result's shape.")
        raise
    if count < 0:
        raise ValueError(f"{name}: num_segments is {count}, which is negative")
    return count


def _over_segments(name: str, combine: str, what: str) -> Any:
    def function(
        data: Any,
        segment_ids: Any,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Any = None,
        out_sharding: None = None,
    ) -> Value:
        refuse(name, out_sharding=out_sharding)
        data, ids = operand(data), as_indices(name, segment_ids)
        if data.shape[: ids.ndim] != ids.shape:
            raise ValueError(f"{name}: ids of shape {ids.shape} do not fit data of {data.shape}")
        count, row = _count(name, num_segments, ids), data.shape[ids.ndim :]
        drops = GatherScatterMode(mode) is GatherScatterMode.FILL_OR_DROP
        if drops:
            # Scatter clamps the ids that are too large, so they land in the spare row too.
            ids = jnp.where(ids < 0, count, ids)
        start = full((count + drops, *row), identity(combine, data.dtype), data.dtype)
        scatter = scatter_by(combine, (0,), (1,), bool(unique_indices))
        totals = scatter(start, reshape(data, (*ids.shape, 1, *row)), ids)
        return take_range(totals, 0, range(count))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""The {what} of each segment, or the identity for an empty one.

    Rows whose id is outside `range(num_segments)` are dropped, unless `mode` is "clip". Under a
    transform that hides the ids, `num_segments` must be given. `bucket_size` changes nothing,
    since a long float32 sum is always taken in float64.
    """
    return function


segment_sum = _over_segments("segment_sum", "add", "sum")
segment_prod = _over_segments("segment_prod", "mul", "product")
segment_max = _over_segments("segment_max", "max", "maximum")
segment_min = _over_segments("segment_min", "min", "minimum")


compile_repeats(__name__)
publish(__name__)
