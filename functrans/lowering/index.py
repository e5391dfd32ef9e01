"""Index expressions: where in an array a loop nest is reading or writing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from functrans.core.types import Shape
from functrans.lowering.scalar import BOOL, INDEX, Expr, constant

#: The operation that vouches for an index, so that a `Lookup` of it needs no clamping.
IN_RANGE = "in_range"


class Counter:
    """The variable of a loop over `range(extent)`."""

    __slots__ = ("extent",)

    def __init__(self, extent: int) -> None:
        self.extent = extent


class Lookup(NamedTuple):
    """An index that is computed from data, and clamped into `range(extent)`."""

    value: Expr
    extent: int


class Affine:
    """A constant plus multiples of counters and lookups. One with no terms is a plain `int`."""

    __slots__ = ("_hash", "start", "terms")

    def __init__(self, terms: dict[Counter | Lookup, int], start: int = 0) -> None:
        self.terms, self.start = terms, start
        self._hash = hash((frozenset(terms.items()), start))

    def __add__(self, other: Index) -> Index:
        if not isinstance(other, Affine):
            return Affine(self.terms, self.start + other) if other else self
        terms = dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
            if not terms[term]:
                del terms[term]
        return Affine(terms, self.start + other.start) if terms else self.start + other.start

    def __mul__(self, scale: int) -> Index:
        if scale in (0, 1):
            return self if scale else 0
        return Affine({term: f * scale for term, f in self.terms.items()}, self.start * scale)

    def __sub__(self, other: Index) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Affine and self.start == other.start and self.terms == other.terms


Index: TypeAlias = Affine | int
Position: TypeAlias = tuple[Index, ...]


def terms_of(index: Index) -> dict[Counter | Lookup, int]:
    return index.terms if isinstance(index, Affine) else {}


def lookups(index: Index) -> tuple[Expr, ...]:
    return tuple(term.value for term in terms_of(index) if isinstance(term, Lookup))


def bounds(index: Index) -> tuple[int, int]:
    """The least and the greatest value of `index`."""
    if not isinstance(index, Affine):
        return index, index
    reaches = [factor * (term.extent - 1) for term, factor in index.terms.items()]
    low = index.start + sum(reach for reach in reaches if reach < 0)
    return low, index.start + sum(reach for reach in reaches if reach > 0)


def lookup(value: Expr, extent: int) -> Index:
    """`value`, clamped into `range(extent)`."""
    if value.op == "const" or extent == 1:
        return min(max(int(value.info), 0), extent - 1) if extent > 1 else 0
    return Affine({Lookup(value, extent): 1})


def index_value(index: Index, dtype: np.dtype = INDEX) -> Expr:
    if not isinstance(index, Affine):
        return constant(index, dtype)
    return Expr("index", lookups(index), dtype, index)


def within(position: Sequence[Index], shape: Sequence[int]) -> Expr | bool:
    """Whether `position` lies in an array of `shape`. It is a `bool` if that is known now."""
    tests = []
    for index, extent in zip(position, shape):
        low, high = bounds(index)
        if high < 0 or low >= extent:
            return False
        if low < 0 or high >= extent:
            tests.append(Expr("within", lookups(index), BOOL, (index, extent)))
    for test in tests[1:]:
        tests[0] &= test
    return tests[0] if tests else True


def flat_offset(position: Sequence[Index], shape: Shape) -> Index:
    """Where `position` is in a C-contiguous array."""
    offset: Index = 0
    for axis, index in enumerate(position):
        offset += index * math.prod(shape[axis + 1 :])
    return offset


def shifted(position: Position, axis: int, by: Index) -> Position:
    return (*position[:axis], position[axis] + by, *position[axis + 1 :])
