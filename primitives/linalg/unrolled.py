"""Algorithms for tiny matrices, written out entry by entry and with no branches.

They compile to straight-line code, so a loop's step stays in registers and a stack runs one
matrix in each vector lane. An entry keeps its two axes, so that it broadcasts against a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.linalg.fortran import INT
from functrans.primitives.linalg.matrices import conj, real, triangle
from functrans.primitives.movement.layout import Concatenate
from functrans.primitives.pointwise.arithmetic import imag, stop_gradient
from functrans.primitives.pointwise.elementary import sqrt
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, reshape, zeros

Entries: TypeAlias = list[list[Value]]

TINY = 4


def is_tiny(a: Value) -> bool:
    return max(a.shape[-2:]) <= TINY


def select(condition: Value, yes: Value, no: Value) -> Value:
    # An eager factorisation makes dozens of these, and binding a primitive is most of their cost.
    return (masks.select if type(condition) is Tracer else np.where)(condition, yes, no)


def rows_of(x: Value) -> list[Value]:
    return [x[..., i : i + 1, :] for i in range(x.shape[-2])]


def entries_of(x: Value) -> Entries:
    rows, columns = x.shape[-2:]
    return [[x[..., i : i + 1, j : j + 1] for j in range(columns)] for i in range(rows)]


def joined(pieces: Sequence[Value], axis: int = -2) -> Value:
    return Concatenate(pieces[0].ndim + axis)(*pieces) if len(pieces) > 1 else pieces[0]


def assembled(entries: Entries) -> Value:
    return joined([joined(row, -1) for row in entries])


def substitute(a: Entries, rows: Sequence[Value], lower: bool, unit: bool) -> list[Value]:
    """The rows of the solution of a triangular system."""
    solved: dict[int, Value] = {}
    for i in range(len(rows))[:: 1 if lower else -1]:
        rest = rows[i]
        for j, x in solved.items():
            rest = rest - a[i][j] * x
        solved[i] = rest if unit else rest / a[i][i]
    return [solved[i] for i in range(len(rows))]


def cholesky(a: Value) -> Value:
    factor = entries_of(a)
    for i, row in enumerate(factor):
        for j in range(i + 1):
            for k in range(j):
                row[j] = row[j] - row[k] * conj(factor[j][k])
            row[j] = row[j] / factor[j][j] if j < i else convert(sqrt(real(row[j])), a.dtype)
        row[i + 1 :] = [zeros(row[i])] * (len(row) - i - 1)
    return assembled(factor)


def _exchange(items: list[Value], k: int, pivot: Value) -> None:
    """Exchange the item at `k` with the one at `pivot`, which is not before it."""
    old = items[k]
    for i in range(k + 1, len(items)):
        chosen = pivot == i
        items[k], items[i] = select(chosen, items[i], items[k]), select(chosen, old, items[i])


def _size(x: Value) -> Value:
    """What LAPACK compares to choose a pivot."""
    return abs(real(x)) + abs(imag(x)) if x.dtype.kind == "c" else abs(x)


def lu(a: Value) -> list[Value]:
    columns, pivots = _transposed(entries_of(a)), []
    for k in range(min(a.shape[-2:])):
        column = columns[k]
        best, pivot = _size(column[k]), broadcast_to(INT.type(k), column[k].shape)
        for i in range(k + 1, len(column)):
            better = _size(column[i]) > best
            best, pivot = select(better, _size(column[i]), best), select(better, INT.type(i), pivot)
        pivots.append(pivot)
        for other in columns:
            _exchange(other, k, pivot)
        # Under a pivot of zero there is nothing to eliminate.
        divisor = select(best == 0, a.dtype.type(1), column[k])
        for i in range(k + 1, len(column)):
            column[i] = column[i] / divisor
            for later in columns[k + 1 :]:
                later[i] = later[i] - column[i] * later[k]
    factors = assembled(_transposed(columns))
    return [factors, reshape(joined(pivots), (*a.shape[:-2], len(pivots)))]


def _exchanged(rows: list[Value], pivots: Value, undo: bool) -> list[Value]:
    for k in range(len(rows) - 1)[:: -1 if undo else 1]:
        _exchange(rows, k, pivots[..., k : k + 1, None])
    return rows


def row_order(pivots: Value, size: int, inverse: bool) -> Value:
    *stack, count = pivots.shape
    places = [broadcast_to(INDEX.type(row), (*stack, 1)) for row in range(size)]
    # Following each row back through the exchanges finds where it came from.
    for k in range(count)[:: 1 if inverse else -1]:
        pivot = convert(pivots[..., k : k + 1], INDEX)
        places = [select(x == k, pivot, select(x == pivot, INDEX.type(k), x)) for x in places]
    return joined(places, -1)


def _transposed(a: Entries) -> Entries:
    return [[*column] for column in zip(*a)]


def _lower_solve(a: Entries, pivots: Value, rows: list[Value], transposed: bool) -> list[Value]:
    """The part of a solve that the exchanges and the lower factor make."""
    if transposed:
        return _exchanged(substitute(_transposed(a), rows, False, True), pivots, undo=True)
    return substitute(a, _exchanged(rows, pivots, undo=False), True, True)


def lu_solve(factors: Value, pivots: Value, b: Value, transposed: bool) -> Value:
    a, rows = entries_of(factors), rows_of(b)
    if transposed:
        return joined(_lower_solve(a, pivots, substitute(_transposed(a), rows, True, False), True))
    return joined(substitute(a, _lower_solve(a, pivots, rows, False), False, False))


def moving_upper(a: Value, factors: Value, pivots: Value) -> Value:
    """The upper factor, which takes all the derivatives of `a` while the lower one is held still.

    It has the determinant of `a`, up to sign, as a polynomial whose terms do not cancel.
    """
    moved = _lower_solve(entries_of(factors), pivots, rows_of(a - stop_gradient(a)), False)
    return triangle(factors, False) + joined(moved)


def lu_cofactors(a: Value, factors: Value, pivots: Value) -> Value:
    """Those of `a`, but for the sign of its exchanges."""
    of_upper = rows_of(cofactors(moving_upper(a, factors, pivots)))
    return joined(_lower_solve(entries_of(factors), pivots, of_upper, True))


def cofactors(a: Value) -> Value:
    """As polynomials in the entries, which are right to every order at singular matrices too."""
    entries, everything = entries_of(a), [*range(a.shape[-1])]

    def without(items: list[int], position: int) -> list[int]:
        return items[:position] + items[position + 1 :]

    def minor(rows: list[int], columns: list[int]) -> Value:
        if len(rows) < 2:
            return entries[rows[0]][columns[0]] if rows else broadcast_to(a.dtype.type(1), a.shape)
        result = None
        for k, j in enumerate(columns):
            term = entries[rows[0]][j] * minor(rows[1:], without(columns, k))
            result = term if result is None else result - term if k % 2 else result + term
        return result

    def cofactor(i: int, j: int) -> Value:
        value = minor(without(everything, i), without(everything, j))
        return -value if (i + j) % 2 else value

    return assembled([[cofactor(i, j) for j in everything] for i in everything])
