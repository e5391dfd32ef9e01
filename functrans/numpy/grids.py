"""Ranges, grids and index arithmetic. They are built on iota, so that they fuse."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import index_exp, s_

from functrans.api.devices import on_cpu
from functrans.core.exports import Exportable
from functrans.core.types import Value, supported_dtype
from functrans.lowering.scalar import INDEX
from functrans.numpy import ufuncs
from functrans.numpy.manipulation import broadcast_arrays, concatenate, moveaxis, ravel, stack
from functrans.numpy.operands import as_shape, common_dtype, known, operand, owned, refuse
from functrans.numpy.ufuncs import add, divide, multiply, subtract
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.counting import Iota, iota
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = [
    "arange", "c_", "geomspace", "index_exp", "indices", "ix_", "linspace", "logspace", "meshgrid",
    "mgrid", "ogrid", "r_", "ravel_multi_index", "s_", "unravel_index",
]  # fmt: skip


def arange(
    start: Any,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("arange", out_sharding=out_sharding)
    on_cpu("arange", device)
    given = (0, start) if stop is None else (start, stop)
    start, stop, step = (known("arange", x).item() for x in (*given, 1 if step is None else step))
    natural = np.result_type(int, start, stop, step)
    dtype = supported_dtype(natural if dtype is None else dtype)
    if not step:
        raise ZeroDivisionError("arange: the step cannot be zero")
    if natural.kind == "i" and dtype.kind in "iuf":
        count = len(range(start, stop, step))
    elif natural.kind == dtype.kind == "f" and math.isfinite(span := (stop - start) / step):
        count = math.ceil(span)
    else:
        count = 0
    if count > 2:
        # NumPy steps by the difference of the first two elements, as they are in `dtype`.
        first, second = np.array([start, start + step], dtype)[:, None]
        delta = second - first
        if first + delta == second:
            points = Iota(count, dtype)()
            points = points if delta == 1 else multiply(points, delta[0])
            return add(points, first[0]) if first or delta < 0 else points
    return owned(np.arange(start, stop, step, dtype=dtype))


def _as_asked(points: Value, dtype: Any, axis: int) -> Value:
    return moveaxis(owned(points, dtype), 0, axis)


def _ends(points: Value, start: Value, stop: Value, endpoint: bool) -> Value:
    """`points` with the ends exactly as they were given."""
    position = iota(points.shape, 0)
    if endpoint and len(points) > 1:
        points = select(position == len(points) - 1, stop, points)
    return points if start is None else select(position == 0, start, points)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    on_cpu("linspace", device)
    if (num := operator.index(num)) < 0:
        raise ValueError(f"linspace: the number of points cannot be {num}")
    working, gaps = common_dtype(start, stop, 1.0), num - bool(endpoint)
    start, stop = operand(start, working), operand(stop, working)
    step = divide(subtract(stop, start), max(gaps, 1))
    points = add(multiply(iota((num, *step.shape), 0, working), step), start)
    points = _ends(points, None, stop, endpoint)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = ufuncs.floor(points)
    points = _as_asked(points, dtype, axis)
    return (points, step if gaps > 0 else owned(np.nan)) if retstep else points


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Value:
    if rank := len(operand(base).shape):
        start = reshaping.with_rank(start := operand(start), max(rank, len(start.shape)))
    return _as_asked(ufuncs.power(base, linspace(start, stop, num, endpoint)), dtype, axis)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Value:
    working = np.result_type(common_dtype(start, stop), float if dtype is None else dtype, float)
    start, stop = owned(start, working), owned(stop, working)
    _NOT_ZERO.on_all(convert((start == 0) | (stop == 0), INDEX))
    turn = ufuncs.sign(start)
    ends = (ufuncs.log10(divide(x, turn)) for x in (start, stop))
    points = multiply(logspace(*ends, num=num, endpoint=endpoint), turn)  # type: ignore[misc]
    return _as_asked(_ends(points, start, stop, endpoint), dtype, axis)


_NOT_ZERO = Check(range(1), ValueError, "geomspace: a geometric sequence cannot include zero")


def _spread(vectors: Sequence[Value]) -> list[Value]:
    """Each vector along its own axis."""
    axes = range(len(vectors))
    return [
        reshaping.reshape(x, [x.size if k == a else 1 for k in axes]) for a, x in enumerate(vectors)
    ]


def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Value]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    swapped = lambda items: [*items[1::-1], *items[2:]] if indexing == "xy" else items
    grids = swapped(_spread(swapped([*map(ravel, xi)])))
    return grids if sparse else broadcast_arrays(*grids)


def indices(dimensions: Sequence[int], dtype: Any = None, sparse: bool = False) -> Any:
    shape, dtype = as_shape(dimensions), supported_dtype(int if dtype is None else dtype)
    grids = tuple(iota(shape, axis, dtype) for axis in range(len(shape)))
    if sparse:
        return grids
    return stack(broadcast_arrays(*grids)) if grids else owned([], dtype)


def ix_(*args: Any) -> tuple[Value, ...]:
    def vector(x: Value) -> Value:
        if x.ndim != 1:
            raise ValueError(f"ix_: each index must have one axis, not the shape {x.shape}")
        if x.dtype.kind == "b":
            return owned(np.flatnonzero(known("ix_", x)))
        return x if x.size else convert(x, INDEX)

    return tuple(_spread([vector(owned(x)) for x in args]))


def _points(key: slice) -> Value:
    """A slice as a range. An imaginary step is a number of points, and includes the stop."""
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return linspace(start, key.stop, int(abs(key.step)))
    return arange(start, key.stop, key.step)


@dataclass(frozen=True)
class _Grid(Exportable):
    """`mgrid` and `ogrid`."""

    sparse: bool

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _points(key)
        vectors = [*map(_points, key)]
        grids = _spread([convert(x, common_dtype(*vectors)) for x in vectors])
        return grids if self.sparse else stack(broadcast_arrays(*grids))


@dataclass(frozen=True)
class _Joiner(Exportable):
    """`r_` and `c_`. A leading string such as "0,2,0" overrides the fields, in their order."""

    axis: int
    rank: int
    #: Where the axes of an item of too low a rank start, or if negative, end.
    position: int

    def _raised(self, item: Any) -> Any:
        x = _points(item) if isinstance(item, slice) else operand(item)
        if (missing := self.rank - len(x.shape)) <= 0:
            return x
        before = self.position + (missing + 1 if self.position < 0 else 0)
        return reshaping.reshape(x, (1,) * before + x.shape + (1,) * (missing - before))

    def __getitem__(self, key: Any) -> Value:
        items = key if isinstance(key, tuple) else (key,)
        if items and isinstance(directive := items[0], str):
            if directive in ("r", "c"):
                x = self[items[1:]]
                return x if x.ndim > 1 else x[None] if directive == "r" else x[:, None]
            given = [int(word) for word in directive.split(",")]
            return _Joiner(*given, *(self.axis, self.rank, self.position)[len(given) :])[items[1:]]
        dtype = common_dtype(*(_points(x) if isinstance(x, slice) else x for x in items))
        return concatenate([*map(self._raised, items)], self.axis, dtype)


mgrid, ogrid, r_, c_ = _Grid(False), _Grid(True), _Joiner(0, 1, -1), _Joiner(-1, 2, 0)


def _integers(function: str, x: Any) -> Value:
    if (x := owned(x)).dtype.kind not in "biu":
        raise TypeError(f"{function} takes integer indices, not {x.dtype}")
    return convert(x, INDEX)


def ravel_multi_index(
    multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C", *, dtype: Any = None
) -> Value:
    dims = as_shape(dims)
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(dims):
        raise ValueError(f"ravel_multi_index: {dims} needs {len(dims)} indices and modes")
    if order not in ("C", "F") or not {*modes} <= {"raise", "wrap", "clip", "ignore"}:
        raise ValueError(f"ravel_multi_index: unknown order {order!r} or mode {mode!r}")
    if math.prod(dims) > np.iinfo(int if dtype is None else dtype).max + 1:
        raise ValueError(f"ravel_multi_index: the offsets into {dims} would overflow")
    flat = owned(0)
    for index, size, how in [*zip(multi_index, dims, modes)][:: 1 if order == "C" else -1]:
        index = _integers("ravel_multi_index", index)
        if how == "raise" or (not size and how != "ignore"):
            message = f"ravel_multi_index: index {{}} is out of bounds for size {size}"
            Check(range(size), ValueError, message).on_all(index)
        elif how != "ignore":
            index = index % size if how == "wrap" else ufuncs.clip(index, 0, size - 1)
        flat = flat * size + index
    return owned(flat, dtype)


def unravel_index(indices: Any, shape: Any) -> tuple[Value, ...]:
    """Negative indices count from the end."""
    flat, shape = _integers("unravel_index", indices), as_shape(shape)
    size = math.prod(shape)
    message = f"unravel_index: index {{}} is out of bounds for the shape {shape}"
    Check(range(-size, size), ValueError, message).on_all(flat)
    strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    quotients = (ufuncs.floor_divide(flat, stride) for stride in strides)
    return tuple(map(ufuncs.remainder, quotients, shape))
