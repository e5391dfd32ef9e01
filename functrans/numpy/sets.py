"""Arrays as sets.

Under `jit` or `vmap` a result needs a `size`. It is cut to that, or padded with `fill_value`,
which by default is its first element.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.lowering.scalar import BOOL, INDEX
from functrans.numpy import cumulative, reductions, ufuncs
from functrans.numpy.indexing import Place
from functrans.numpy.manipulation import concatenate
from functrans.numpy.operands import operand, owned, promoted
from functrans.numpy.rows import flat
from functrans.numpy.searching import padded, positions, searchsorted, take
from functrans.numpy.sorting import argsort, lexsort, sort
from functrans.numpy.statistics import tally
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.layout import shift
from functrans.transforms.primitives.reshaping import full, move_axis, reshape

__all__ = [
    "UniqueAllResult", "UniqueCountsResult", "UniqueInverseResult", "intersect1d", "isin",
    "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse",
    "unique_values",
]  # fmt: skip


class UniqueAllResult(NamedTuple):
    values: Value
    indices: Value
    inverse_indices: Value
    counts: Value


class UniqueCountsResult(NamedTuple):
    values: Value
    counts: Value


class UniqueInverseResult(NamedTuple):
    values: Value
    inverse_indices: Value


def _firsts(ordered: Value, equal_nan: bool = True) -> Value:
    """Which items, along the first axis, differ from the one before."""
    previous = shift(ordered, 0, False, 0)
    differs = ufuncs.not_equal(ordered, previous)
    if equal_nan:
        differs = differs & ~(ufuncs.isnan(ordered) & ufuncs.isnan(previous))
    return reductions.any(differs, range(1, ordered.ndim)) | (Iota(len(ordered))() == 0)


def _picked(items: Value, found: Value, real: Value, fill_value: Any = None) -> Value:
    if fill_value is None and len(items) and found.size:
        fill_value = ufuncs.pick(real[0], take(items, found[:1], 0), items.dtype.type(0))
    return padded(items, 0, found, real, 0 if fill_value is None else fill_value)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: Any = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, always in order. Counts are padded with zeros."""
    ar = owned(ar)
    items = flat(ar) if axis is None else move_axis(ar, normalize_axis_index(axis, ar.ndim), 0)
    length, width = len(items), math.prod(items.shape[1:])
    if items.ndim == 1 and not (return_index or return_inverse):
        ordered = sort(items)
    else:
        order = lexsort(reshape(items, (length, width)).T[::-1]) if width else Iota(length)()
        ordered = take(items, order, 0, mode="clip")
    firsts = _firsts(ordered, equal_nan)
    found, real = positions("unique", firsts, size)
    results = [move_axis(_picked(ordered, found, real, fill_value), 0, axis or 0)]
    if return_index:
        results.append(_picked(order, found, real))
    if return_inverse or return_counts:
        groups = cumulative.cumsum(firsts) - 1
    if return_inverse:
        inverse = Place(groups, order).set(groups, unique_indices=True, mode="promise_in_bounds")
        results.append(reshape(inverse, ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(tally(groups, INDEX.type(1), found.size))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueAllResult:
    return UniqueAllResult(
        *unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value)
    )


def unique_counts(
    x: Any, /, *, size: int | None = None, fill_value: Any = None
) -> UniqueCountsResult:
    return UniqueCountsResult(
        *unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value)
    )


def unique_inverse(
    x: Any, /, *, size: int | None = None, fill_value: Any = None
) -> UniqueInverseResult:
    return UniqueInverseResult(
        *unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value)
    )


def unique_values(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Value:
    return unique(x, equal_nan=False, size=size, fill_value=fill_value)


def _among(x: Value, ordered: Value) -> Value:
    if not ordered.size:
        return adopt(full(x.shape, False, BOOL))
    return ufuncs.equal(x, take(ordered, searchsorted(ordered, x), mode="clip"))


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Value:
    """Every `method` is the same binary search."""
    if method not in ("auto", "compare_all", "binary_search", "sort"):
        raise ValueError(f"isin: there is no method {method!r}")
    element, tests = promoted(operand(element), operand(test_elements))
    found = _among(element, sort(tests, None))
    return ~found if invert else found


def union1d(ar1: Any, ar2: Any, *, size: int | None = None, fill_value: Any = None) -> Value:
    return unique(concatenate([flat(ar1), flat(ar2)]), size=size, fill_value=fill_value)


def intersect1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    ar1, ar2 = promoted(flat(ar1), flat(ar2))
    a, b = sort(ar1), sort(ar2)
    found, real = positions("intersect1d", _firsts(a) & _among(a, b), size)
    common = _picked(a, found, real, fill_value)
    if not return_indices:
        return common
    first = _picked(argsort(ar1), found, real, ar1.size)
    return common, first, _picked(argsort(ar2), searchsorted(b, common), real, ar2.size)


def setdiff1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Value:
    a = flat(ar1) if assume_unique else sort(ar1, None)
    wanted = _firsts(a, not assume_unique) & isin(a, ar2, invert=True)
    return _picked(a, *positions("setdiff1d", wanted, size), fill_value)


def setxor1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Value:
    a, b = (sort(x) for x in promoted(flat(ar1), flat(ar2)))
    alone = [_firsts(x, not assume_unique) & ~_among(x, y) for x, y in ((a, b), (b, a))]
    order = argsort(both := concatenate([a, b]))
    wanted = take(concatenate(alone), order)
    return _picked(take(both, order), *positions("setxor1d", wanted, size), fill_value)
