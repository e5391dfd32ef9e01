"""Finding elements, and taking or putting them by index or by condition."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.lowering.scalar import BOOL, INDEX
from functrans.numpy import cumulative, operands, reductions, ufuncs
from functrans.numpy.indexing import Place, getitem
from functrans.numpy.operands import Axes, as_axes, known, operand, owned, promoted, refuse
from functrans.numpy.rows import along, flat, part, resized
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.counting import Iota, iota
from functrans.primitives.movement.indexing import Scatter
from functrans.primitives.movement.layout import Concatenate
from functrans.primitives.ordering.searching import Search
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert

__all__ = [
    "argwhere", "choose", "compress", "extract", "flatnonzero", "nonzero", "place", "put",
    "put_along_axis", "searchsorted", "select", "take", "take_along_axis", "trim_zeros", "where",
]  # fmt: skip


def forbid(wrong: Value, message: str, error: type[Exception] = ValueError) -> None:
    """Internal: raise if any of `wrong` holds. Compiled code does so when it runs."""
    Check(range(1), error, message)(convert(reductions.any(wrong), INDEX))


def _integers(name: str, indices: Any) -> Value:
    indices = operand(indices, INDEX if isinstance(indices, list | tuple) and not indices else None)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"{name}: the indices must be integers, not {indices.dtype}")
    return convert(indices, INDEX) if indices.dtype.itemsize < 8 else indices


def _moded(indices: Value, length: int, mode: str | None) -> tuple[Value, dict[str, Any]]:
    """Indices and options for `.at`, which knows neither "wrap" nor "raise"."""
    if mode == "wrap":
        return ufuncs.remainder(indices, length or 1), {"mode": "clip"}
    mode = None if mode == "raise" else mode
    return indices, {"mode": mode, "wrap_negative_indices": mode != "clip"}


def take(
    a: Any,
    indices: Any,
    axis: int | None = None,
    out: None = None,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Any = None,
) -> Value:
    """An index out of range raises IndexError, unless there is a `mode` or a `fill_value`."""
    refuse("take", out=out)
    a, axis = along(operand(a), axis)
    indices, options = _moded(_integers("take", indices), a.shape[axis], mode)
    return Place(a, (*[slice(None)] * axis, indices)).get(fill_value=fill_value, **options)


def _along_axis(name: str, a: Value, indices: Any, axis: int | None) -> Place:
    if (indices := operand(indices)).dtype.kind not in "iu":
        raise IndexError(f"{name}: the indices must be integers, not {indices.dtype}")
    a = flat(a) if axis is None else a
    if indices.ndim != a.ndim:
        raise ValueError(f"{name}: indices of shape {indices.shape} do not fit the shape {a.shape}")
    axis = normalize_axis_index(axis or 0, a.ndim)
    return Place(a, tuple(indices if k == axis else iota(a.shape, k) for k in range(a.ndim)))


def take_along_axis(
    arr: Any,
    indices: Any,
    axis: int | None = -1,
    mode: str | None = None,
    fill_value: Any = None,
    *,
    wrap_negative_indices: bool | None = None,
) -> Value:
    """An index out of range raises IndexError, unless there is a `mode` or a `fill_value`."""
    wrap = wrap_negative_indices is None or wrap_negative_indices
    place = _along_axis("take_along_axis", operand(arr), indices, axis)
    return place.get(mode=mode, fill_value=fill_value, wrap_negative_indices=wrap)


def put_along_axis(
    arr: Any,
    indices: Any,
    values: Any,
    axis: int | None,
    inplace: bool = True,
    *,
    mode: str | None = None,
) -> Value:
    operands.refuse_in_place("put_along_axis", inplace)
    arr = operand(arr)
    place = _along_axis("put_along_axis", arr, indices, axis)
    return reshaping.reshape(place.set(values, mode=mode), arr.shape)


def put(a: Any, ind: Any, v: Any, mode: str | None = None, *, inplace: bool = True) -> Value:
    operands.refuse_in_place("put", inplace)
    a = owned(a)
    indices, options = _moded(flat(_integers("put", ind)), a.size, mode)
    if not (values := flat(v, a.dtype)).size:
        return a
    values = take(values, Iota(indices.size)(), mode="wrap")
    return reshaping.reshape(Place(flat(a), indices).set(values, **options), a.shape)


def place(arr: Any, mask: Any, vals: Any, *, inplace: bool = True) -> Value:
    operands.refuse_in_place("place", inplace)
    arr = owned(arr)
    mask, values = flat(mask, BOOL), flat(vals, arr.dtype)
    if mask.size != arr.size:
        raise ValueError(f"place: the mask has {mask.size} elements and the array {arr.size}")
    if not values.size:
        raise ValueError("place: there are no values to put")
    values = take(values, cumulative.cumsum(mask) - 1, mode="wrap")
    return reshaping.reshape(ufuncs.pick(mask, values, flat(arr)), arr.shape)


def positions(name: str, mask: Value, size: int | None) -> tuple[Value, Value]:
    """Internal: `size` places where a 1-d `mask` holds, padded with zeros, and which are real."""
    if size is None:
        found = np.flatnonzero(known(f"{name} without `size=`", mask))
        return owned(found), owned(np.ones(found.size, bool))
    if (size := operator.index(size)) < 0:
        raise ValueError(f"{name}: the size {size} is negative")
    # What is not wanted goes to a spare slot, which is then cut off.
    slots = ufuncs.pick(mask, cumulative.cumsum(mask) - 1, size)
    places = reshaping.reshape(Iota(mask.size)(), (mask.size, 1))
    found = Scatter((0,), (1,), "set")(reshaping.full([size + 1], 0, INDEX), places, slots)
    return part(found, 0, 0, size), Iota(size)() < reductions.sum(mask)


def _nonzero(name: str, mask: Value, size: int | None, fill_value: Any) -> tuple[Value, ...]:
    fills = fill_value if isinstance(fill_value, tuple) else (fill_value,) * mask.ndim
    if len(fills) != mask.ndim or any(fill is not None and np.ndim(fill) for fill in fills):
        raise ValueError(f"{name}: fill_value must be a scalar, or a tuple of {mask.ndim} scalars")
    found, real = positions(name, flat(mask), size)
    indices = []
    for axis, fill in enumerate(fills):
        stride = math.prod(mask.shape[axis + 1 :])
        index = found // stride if stride > 1 else found
        index = index % (mask.shape[axis] or 1) if axis else index
        indices.append(index if fill is None else ufuncs.pick(real, index, fill))
    return tuple(indices)


def nonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> tuple[Value, ...]:
    """The indices of the elements that are not zero. Under `jit` or `vmap`, give their `size`."""
    if not (mask := operand(a, BOOL)).shape:
        raise ValueError("nonzero: a 0-d array has no indices. Use atleast_1d first.")
    return _nonzero("nonzero", mask, size, fill_value)


def where(
    condition: Any,
    x: Any = None,
    y: Any = None,
    /,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Value:
    """`x` where `condition` holds, and `y` elsewhere. The other has no part in a derivative.

    With neither, it is `nonzero`.
    """
    if x is None and y is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        raise ValueError("where takes both x and y, or else neither, with size and fill_value")
    return ufuncs.pick(condition, x, y)


def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> Value:
    return _nonzero("flatnonzero", flat(a, BOOL), size, fill_value)[0]


def argwhere(a: Any, *, size: int | None = None, fill_value: Any = None) -> Value:
    mask = operand(a, BOOL)
    indices = _nonzero("argwhere", mask if mask.shape else flat(mask), size, fill_value)
    table = Concatenate(1)(*(reshaping.reshape(index, (index.size, 1)) for index in indices))
    return part(table, 1, 0, mask.ndim)


def searchsorted(
    a: Any, v: Any, side: str = "left", sorter: Any = None, *, method: str = "scan"
) -> Value:
    """Where `v` would go in the sorted `a`. Every `method` is the same binary search."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    if method not in ("scan", "scan_unrolled", "sort", "compare_all"):
        raise ValueError(f"searchsorted: there is no method {method!r}")
    a, v = promoted(operand(a), operand(v))
    if a.ndim != 1:
        raise ValueError(f"searchsorted: the array must have one axis, not the shape {a.shape}")
    if sorter is not None and (sorter := operand(sorter)).shape != a.shape:
        raise ValueError(f"searchsorted: a sorter of shape {sorter.shape} does not fit {a.shape}")
    return Search(side == "right")(a if sorter is None else take(a, sorter), v)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Value:
    """The choice of the first condition that holds. The others have no part in a derivative."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: {len(condlist)} conditions, for {len(choicelist)} choices")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed([*zip(condlist, choices)]):
        result = ufuncs.pick(condition, choice, result)
    return result


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Value:
    refuse("choose", out=out)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"choose: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if not (count := len(choices)):
        raise ValueError("choose: there are no choices")
    index = adopt(convert(_integers("choose", a), INDEX))
    if mode == "raise":
        Check(range(count), ValueError, f"choose: {{}} is not one of {count} choices").on_all(index)
    index = index % count if mode == "wrap" else ufuncs.clip(index, 0, count - 1)
    if isinstance(choices, np.ndarray | Tracer):
        shape = choices.shape[1:]
        rest = (iota(shape, axis) for axis in range(len(shape)))
        return Place(operand(choices), (index, *rest)).get(mode="clip")
    return select([index == k for k in range(count)], choices, choices[-1])


def compress(
    condition: Any,
    a: Any,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: Any = 0,
    out: None = None,
) -> Value:
    refuse("compress", out=out)
    mask, (a, axis) = operand(condition, BOOL), along(operand(a), axis)
    if mask.ndim != 1:
        raise ValueError(f"compress: the condition must have one axis, not the shape {mask.shape}")
    if mask.size > (length := a.shape[axis]):
        message = f"compress: the condition holds beyond the axis of size {length}"
        forbid(part(mask, 0, length), message, IndexError)
    return padded(a, axis, *positions("compress", mask, size), fill_value)


def padded(a: Value, axis: int, found: Value, real: Value, fill_value: Any) -> Value:
    """Internal: the elements of `a` at some `positions`, followed by `fill_value`."""
    fill = operand(fill_value, a.dtype)
    if not a.shape[axis]:
        return adopt(reshaping.broadcast_to(fill, resized(a.shape, [axis], found.size)))
    real = reshaping.reshape(real, resized((1,) * a.ndim, [axis], found.size))
    return ufuncs.pick(real, take(a, found, axis, mode="clip"), fill)


def extract(condition: Any, arr: Any, *, size: int | None = None, fill_value: Any = 0) -> Value:
    return compress(flat(condition), arr, size=size, fill_value=fill_value)


def trim_zeros(filt: Any, trim: str = "fb", axis: Axes = None) -> Value:
    if (trim := trim.lower()) not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}")
    filt = owned(filt)
    found = np.argwhere(known("trim_zeros", convert(filt, BOOL)))
    spans = [slice(None)] * filt.ndim
    for k in as_axes(axis, filt.ndim):
        first, last = (found[:, k].min(), found[:, k].max()) if len(found) else (filt.shape[k], -1)
        spans[k] = slice(first if "f" in trim else None, last + 1 if "b" in trim else None)
    return getitem(filt, tuple(spans))
