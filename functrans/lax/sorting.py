"""Sorting several arrays together, and selecting the extremes."""

from __future__ import annotations

from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy import operands as admit
from functrans.primitives.ordering import sorting

__all__ = ["approx_max_k", "approx_min_k", "sort", "sort_key_val", "top_k"]


def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """Sort an array, or a sequence of arrays by the first `num_keys` of them. Always stable."""
    is_sequence = isinstance(operand, tuple | list)
    arrays = [admit.operand(x) for x in (operand if is_sequence else [operand])]
    if not 1 <= num_keys <= len(arrays):
        raise ValueError(f"sort: num_keys must be from 1 to {len(arrays)}, not {num_keys}")
    if len({x.shape for x in arrays}) != 1:
        raise TypeError(f"sort: the shapes {[x.shape for x in arrays]} differ")
    if len(arrays) == 1:
        result = jnp.sort(arrays[0], dimension)
        return (result,) if is_sequence else result
    order = jnp.lexsort(arrays[:num_keys][::-1], dimension)
    return tuple(jnp.take_along_axis(x, order, dimension, mode="promise_in_bounds") for x in arrays)


def sort_key_val(
    keys: Any, values: Any, dimension: int = -1, is_stable: bool = True
) -> tuple[Value, Value]:
    return sort((keys, values), dimension, is_stable)


def top_k(operand: Any, k: int, *, axis: int = -1) -> tuple[Value, Value]:
    """The `k` greatest along `axis`, greatest first, and their indices. Ties go to the earlier."""
    values, indices = sorting.top_k(jnp.moveaxis(operand, axis, -1), k)
    return jnp.moveaxis(values, -1, axis), jnp.moveaxis(indices, -1, axis)


def approx_max_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Value, Value]:
    """The exact `top_k`, which meets any target for recall."""
    return top_k(operand, k, axis=reduction_dimension)


def approx_min_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Value, Value]:
    """Exactly the `k` least, least first, and their indices."""
    x = admit.operand(operand)
    mirror = jnp.negative if x.dtype.kind == "f" else jnp.invert
    values, indices = top_k(mirror(x), k, axis=reduction_dimension)
    return mirror(values), indices
