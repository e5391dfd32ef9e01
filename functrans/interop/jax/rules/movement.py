"""Primitives that make arrays, or move their elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from functrans import lax
from functrans.core.types import Value
from functrans.interop.jax.translation import call, plain, rule
from functrans.interop.jax.values import constant, dtype_of, holds_keys, type_of
from functrans.lowering.scalar import INDEX
from functrans.primitives.control.loops import repeat
from functrans.primitives.control.reversal import row, with_row
from functrans.primitives.movement.counting import iota
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import broadcast_to, reshape, transpose, zeros

plain("pad", lax.pad, "padding_config")
plain("rev", lax.rev, "dimensions")
plain("slice", lax.slice, "start_indices", "limit_indices", "strides")
plain("split", lax.split, "sizes", "axis")
plain("tile", lax.tile, "reps")
plain("transpose", transpose, "permutation")
plain("unstack", lax.unstack, "axis")


@rule("broadcast_in_dim")
def _broadcast_in_dim(
    eqn: JaxprEqn, x: Value, *, shape: Any, broadcast_dimensions: Any, **params: Any
) -> Value:
    return (
        lax.broadcast_in_dim(x, shape, broadcast_dimensions) if x.shape else broadcast_to(x, shape)
    )


@rule("reshape", "squeeze")
def _reshape(eqn: JaxprEqn, x: Value, *, dimensions: Any, **params: Any) -> Value:
    if eqn.primitive.name == "reshape" and dimensions is not None:
        x = transpose(x, dimensions)
    return reshape(x, eqn.outvars[0].aval.shape)


@rule("concatenate")
def _concatenate(eqn: JaxprEqn, *xs: Value, dimension: int) -> Value:
    return lax.concatenate(xs, dimension)


@rule("stack")
def _stack(eqn: JaxprEqn, *xs: Value, axis: int) -> Value:
    return lax.stack(xs, axis)


@rule("iota")
def _iota(eqn: JaxprEqn, *, dtype: Any, shape: Any, dimension: int, **params: Any) -> Value:
    return lax.broadcasted_iota(dtype_of(dtype), shape, dimension)


@rule("empty", "empty2", "create_token", "after_all")
def _empty(eqn: JaxprEqn, *tokens: Value, **params: Any) -> Value:
    return zeros(type_of(eqn.outvars[0].aval))


@rule("dynamic_slice")
def _dynamic_slice(eqn: JaxprEqn, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    return lax.dynamic_slice(x, starts, slice_sizes, allow_negative_indices=False)


@rule("dynamic_update_slice")
def _dynamic_update_slice(eqn: JaxprEqn, x: Value, update: Value, *starts: Value) -> Value:
    if not update.size:
        return x
    return lax.dynamic_update_slice(x, update, starts, allow_negative_indices=False)


@rule("gather")
def _gather(
    eqn: JaxprEqn,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
    **hints: Any,
) -> Value:
    if mode.name != "FILL_OR_DROP":
        return lax.gather(x, indices, dimension_numbers, slice_sizes, mode="clip")
    aval = eqn.outvars[0].aval.update(shape=())
    if holds_keys(aval) and not hasattr(fill_value, "dtype"):
        fill = np.full(x.dtype.itemsize, fill_value, np.uint32).view(x.dtype)[0]
    else:
        fill = constant(fill_value, aval)
    return lax.gather(x, indices, dimension_numbers, slice_sizes, mode="fill", fill_value=fill)


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(
    eqn: JaxprEqn,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    dimension_numbers: Any,
    mode: Any,
    unique_indices: bool,
    update_jaxpr: Any,
    **params: Any,
) -> Value:
    if not updates.size:
        return x
    # XLA drops what is out of range even where the caller has promised that nothing is.
    name, mode = eqn.primitive.name.replace("-", "_"), "clip" if mode.name == "CLIP" else "drop"
    if name == "scatter" and update_jaxpr and update_jaxpr.outvars != update_jaxpr.invars[1:]:
        return _scatter_in_turn(eqn, x, indices, updates, mode)
    return getattr(lax, name)(
        x, indices, updates, dimension_numbers, unique_indices=unique_indices, mode=mode
    )


def _scatter_in_turn(eqn: JaxprEqn, x: Value, indices: Value, updates: Value, mode: str) -> Value:
    """Combine by any function, as `.at[].apply` does: one element after another."""
    numbers, combine = eqn.params["dimension_numbers"], eqn.params["update_jaxpr"]
    combine = ClosedJaxpr(combine, eqn.params["update_consts"])
    extents = (updates.shape[axis] for axis in numbers.update_window_dims)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    sizes = [1 if axis in single else next(extents) for axis in range(x.ndim)]
    labels = reshape(iota((x.size,), 0), x.shape)
    places = lax.gather(labels, indices, numbers, sizes, mode=mode, fill_value=-1)
    places, updates = (reshape(z, [math.prod(z.shape)]) for z in (places, updates))

    def step(k: Value, flat: Value) -> tuple[Value, Value]:
        old = row(flat, place := row(places, k))
        (new,) = call(combine, [old, row(updates, k)])
        return k + 1, with_row(flat, place, select(place < 0, old, new))

    _, flat = repeat(lambda k, _: k < updates.size, step, INDEX.type(0), reshape(x, [x.size]))
    return reshape(flat, x.shape)
