"""Sorting and partitioning. Every sort is stable, in both directions, and NaN is greatest."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.core.types import Value
from functrans.numpy.operands import operand, refuse
from functrans.numpy.rows import along
from functrans.primitives.movement.indexing import take_along_last
from functrans.primitives.ordering.sorting import Argsort, Sort, partitioning
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import move_axis, reshape

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex"]

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _by_rows(function: Callable[[Value], Value], a: Any, axis: int | None) -> Value:
    a = operand(a)
    rows, k = along(a, axis)
    result = move_axis(function(move_axis(rows, k, -1)), -1, k)
    return result if axis is None else reshape(result, a.shape)


def _check(name: str, kind: str | None, order: None) -> None:
    refuse(name, order=order)
    if kind not in _KINDS:
        raise ValueError(f"{name}: kind must be one of {_KINDS}, not {kind!r}")


def sort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Value:
    """Always stable, which satisfies every `kind`."""
    _check("sort", kind, order)
    return _by_rows(Sort(bool(descending)), a, axis)


def argsort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: Any = None,
) -> Value:
    """The indices that `sort` takes its result from."""
    _check("argsort", kind, order)
    indices = _by_rows(Argsort(bool(descending)), a, axis)
    if dtype is not None and (indices.shape or (1,))[axis or 0] - 1 > np.iinfo(dtype).max:
        raise ValueError(f"argsort: the indices of {indices.shape} do not fit {np.dtype(dtype)}")
    return operand(indices, dtype)


def sort_complex(a: Any) -> Value:
    a = sort(a)
    narrow = a.dtype.char in "bBhHF"
    return convert(a, np.dtype(np.complex64 if narrow else np.complex128))


def lexsort(keys: Any, axis: int = -1) -> Value:
    """The indices that sort by the last key, then by the one before it, and so on."""
    keys = [operand(key) for key in keys]
    if not keys:
        raise TypeError("lexsort needs at least one key")
    if len({key.shape for key in keys}) > 1:
        raise ValueError(f"lexsort: the keys differ in shape: {[key.shape for key in keys]}")
    if not keys[0].shape:
        return argsort(keys[0], axis)
    axis = normalize_axis_index(axis, keys[0].ndim)
    first, *others = (move_axis(key, axis, -1) for key in keys)
    order = argsort(first)
    for key in others:
        order = take_along_last(order, argsort(take_along_last(key, order)))
    return move_axis(order, -1, axis)


def _partitioning(rows: Value, kth: Any) -> Value:
    length, ranks = rows.shape[-1], [*map(operator.index, kth if np.iterable(kth) else [kth])]
    if length and not all(-length <= rank < length for rank in ranks):
        raise ValueError(f"partition: kth={kth} is out of bounds for an axis of size {length}")
    return partitioning(rows, ranks[0] % length) if length and len(ranks) == 1 else argsort(rows)


def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Value:
    """The indices that `partition` takes its result from."""
    return _by_rows(lambda rows: _partitioning(rows, kth), a, axis)


def partition(a: Any, kth: Any, axis: int | None = -1) -> Value:
    """Put the `kth` element where a sort would, with none greater before it or less after it."""
    return _by_rows(lambda rows: take_along_last(rows, _partitioning(rows, kth)), a, axis)
