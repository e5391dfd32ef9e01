"""Choose a few sums of columns and of rows from which every entry of a pattern can be read.

[a . . d]   Columns that share no row get one colour, and one forward sweep gives their sum.
[. b . e]   Here the first three take one sweep, and the last takes another.
[. . c f]   A dense row would keep all the columns apart, so a reverse sweep takes that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse

from functrans.compiler.runtime.shared import launch
from functrans.core.array import snapshot
from functrans.core.types import ArrayType
from functrans.primitives import kernels
from functrans.primitives.sparse.pattern import INDEX, LIMIT, Pattern

#: What it costs, in sweeps, to have both a forward and a reverse program.
_BOTH = 2


@dataclass(frozen=True, eq=False)
class Colouring:
    """How a sparse derivative is computed: its `pattern`, and the sweeps that give the entries."""

    __module__ = "functrans.sparse"
    pattern: Pattern
    #: The number of forward sweeps, each of which gives a sum of columns.
    forward: int
    #: The number of reverse sweeps, each of which gives a sum of rows.
    reverse: int
    #: For each column and for each row, the sweep that has it, or -1.
    column_colours: np.ndarray = field(repr=False)
    row_colours: np.ndarray = field(repr=False)
    #: Where each entry is in the results of the forward sweeps and then the reverse ones, joined.
    places: np.ndarray = field(repr=False)

    @property
    def sweeps(self) -> int:
        return self.forward + self.reverse

    def _repr_svg_(self) -> str:
        return self.pattern._repr_svg_()


def _count(colours: np.ndarray) -> int:
    return int(colours.max(initial=-1)) + 1


def _first_fit(matrix: scipy.sparse.sparray, symmetric: bool = False) -> np.ndarray:
    """Colours for the columns that have entries, in the better of two orders."""
    columns, (m, n) = matrix.tocsc(), matrix.shape
    starts, rows = (np.asarray(x, INDEX) for x in (columns.indptr, columns.indices))

    def coloured(order: np.ndarray) -> np.ndarray:
        kernel = kernels.colour(m, n, len(order), symmetric)
        return launch(kernel, [starts, rows, order.astype(INDEX)], ArrayType((n,), INDEX))

    # The natural order suits a grid. Longest first suits the rest, and a dense row needs it.
    lengths = np.diff(starts)
    natural = np.flatnonzero(lengths)
    longest = coloured(natural[np.argsort(-lengths[natural], kind="stable")])
    if not symmetric and _count(longest) <= np.bincount(rows).max(initial=0):
        return longest
    # A dense row that comes late would take a colour for each column, and time for their square.
    hubs = (lengths[natural] > 4 * _count(longest)) & symmetric
    return min(coloured(np.append(natural[hubs], natural[~hubs])), longest, key=_count)


class _Split(NamedTuple):
    """Which entries come from reverse sweeps, and a lower bound of what that costs."""

    least: int
    #: The rows whose entries all do, or if `by_columns`, the columns whose entries all do.
    backward: np.ndarray
    by_columns: bool = False


def _splits(pattern: Pattern, forward: bool, reverse: bool) -> Iterator[_Split]:
    (m, n), ends = pattern.shape, (pattern.rows, pattern.columns)
    lengths = np.diff(pattern.starts), np.bincount(pattern.columns, minlength=n)
    if forward:
        yield _Split(lengths[0].max(initial=0), np.zeros(m, bool))
    if reverse:
        yield _Split(lengths[1].max(initial=0), np.ones(m, bool))
    # Set the longest rows, or columns, aside for the other mode.
    for axis in (0, 1) if forward and reverse else ():
        for bits in np.flatnonzero(np.bincount(np.frexp(lengths[axis])[1]))[:-1]:
            long = lengths[axis] >= 2**bits
            least = lengths[axis][~long].max() + np.bincount(ends[1 - axis][long[ends[axis]]]).max()
            yield _Split(least + _BOTH, ~long if axis else long, bool(axis))


def colouring(pattern: Pattern, *, forward: bool = True, reverse: bool = True) -> Colouring:
    """The cheapest that is found, of those that sweep only in the directions that are allowed."""
    (m, n), rows, columns = pattern.shape, np.asarray(pattern.rows), np.asarray(pattern.columns)
    matrix = pattern.to_scipy()
    found: list[tuple[int, int, np.ndarray, np.ndarray, np.ndarray]] = []
    for least, backward, by_columns in sorted(
        _splits(pattern, forward, reverse), key=lambda s: s.least
    ):
        if found and least >= min(cost for cost, *_ in found):
            break
        pulled = backward[columns if by_columns else rows]
        across, down = _first_fit(_part(matrix, ~pulled)), _first_fit(_part(matrix, pulled).T)
        counts = _count(across), _count(down)
        found.append((sum(counts) + _BOTH * all(counts), counts[1], across, down, pulled))
    *_, across, down, pulled = min(found, key=lambda choice: choice[:2])
    places = across[columns].astype(np.int64) * m + rows
    places[pulled] = _count(across) * m + down[rows[pulled]].astype(np.int64) * n + columns[pulled]
    return _finished(pattern, across, down, places)


def _part(matrix: scipy.sparse.csr_array, chosen: np.ndarray) -> scipy.sparse.csr_array:
    part = scipy.sparse.csr_array((chosen, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    part.eliminate_zeros()
    return part


def symmetric_colouring(pattern: Pattern) -> Colouring:
    """Of two mirrored entries, only the one whose column has the earlier colour need be alone."""
    rows, columns, size = pattern.rows, pattern.columns, pattern.shape[0]
    colours = _first_fit(pattern.to_scipy().T, symmetric=True)
    own, mirrored = colours[columns], colours[rows]
    sweeps = np.minimum(own, mirrored)
    places = sweeps.astype(np.int64) * size + np.where(own <= mirrored, rows, columns)
    # Without a diagonal, nothing is read from the last colour.
    return _finished(
        pattern, np.where(colours < _count(sweeps), colours, -1), np.full(size, -1), places
    )


def _finished(
    pattern: Pattern, across: np.ndarray, down: np.ndarray, places: np.ndarray
) -> Colouring:
    places = places.astype(INDEX) if places.max(initial=0) <= LIMIT else places
    arrays = (snapshot(x) for x in (across.astype(INDEX), down.astype(INDEX), places))
    return Colouring(pattern, _count(across), _count(down), *arrays)
