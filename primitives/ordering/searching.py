"""Binary search in sorted tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import ArrayType, Value
from functrans.lowering import scalar
from functrans.lowering.index import Position, lookup
from functrans.lowering.plans import Map, Operand, Plan
from functrans.lowering.scalar import INDEX, Expr, Pair, constant
from functrans.transforms.primitives.reshaping import batched, move_axis


def _precedes(x: Any, y: Any) -> Expr:
    """Whether a sort puts `x` strictly before `y`."""
    if type(x) is not Pair:
        return ~(y <= x) & x.eq(x) if x.dtype.kind == "f" else x < y
    # Which parts are NaN counts before their values do.
    digits = [(z.real.ne(z.real), z.imag.ne(z.imag), z.real, z.imag) for z in (x, y)]
    result = _precedes(x.imag, y.imag)
    for a, b in reversed([*zip(*digits)][:-1]):
        result = _precedes(a, b) | (~_precedes(b, a) & result)
    return result


@dataclass(frozen=True)
class Search(Primitive):
    """How many entries of a table precede each value, or, if `right`, do not follow it.

    Tables run along the last axis. Any axes before it are also the first axes of the values.
    """

    right: bool

    def result_type(self, tables: ArrayType, values: ArrayType) -> ArrayType:
        if tables.dtype != values.dtype or values.shape[: tables.ndim - 1] != tables.shape[:-1]:
            raise TypeError(f"cannot search for {values} in {tables}")
        return ArrayType(values.shape, INDEX)

    def evaluate(self, tables: np.ndarray, values: np.ndarray) -> np.ndarray:
        places = np.empty(values.shape, INDEX)
        side: Literal["left", "right"] = "right" if self.right else "left"
        for row in np.ndindex(tables.shape[:-1]):
            places[row] = np.searchsorted(tables[row], values[row], side)
        return places

    def batch(self, size: int, tables: Value, values: Value) -> Value:
        if type(tables) is Mapped:
            return self(tables.value, batched(values, size))
        rank = len(tables.shape) - 1
        return move_axis(self(tables, move_axis(values.value, 0, rank)), rank, 0)

    def lower(self, tables: Operand, values: Operand) -> Plan:
        *rows, length = tables.shape

        def element(position: Position) -> Expr:
            # The answer is one of `choices` places from `first`. No step branches.
            value, first, choices = values[position], constant(0, INDEX), length + 1
            while choices > 1:
                half = choices // 2
                probe = lookup(first, length - half + 1) + half - 1
                entry = tables[(*position[: len(rows)], probe)]
                beyond = ~_precedes(value, entry) if self.right else _precedes(entry, value)
                first = scalar.select(beyond, first + constant(half, INDEX), first)
                choices -= half
            return first

        return Map(element, cost=6 * length.bit_length(), reads=1 + length.bit_length())
