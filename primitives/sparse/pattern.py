"""`Pattern`: where the entries of a sparse matrix are."""

from __future__ import annotations

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from functrans.core.array import snapshot

#: Indices take half the memory traffic of int64, which is most of a product's time.
INDEX = np.dtype(np.int32)
LIMIT = 2**31 - 1


class Pattern:
    """The places of a matrix's entries, by rows and then by columns, with none twice.

    Row `i` has the entries `starts[i]` to `starts[i + 1]`, and entry `k` is at `rows[k]` and
    `columns[k]`. Patterns with the same places are equal.
    """

    __module__ = "functrans.sparse"

    def __init__(self, starts: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> None:
        if max(len(columns), *shape) > LIMIT:
            raise ValueError(f"a sparse matrix has at most {LIMIT:,} rows, columns and entries")
        self.starts, self.columns = (snapshot(np.asarray(x, INDEX)) for x in (starts, columns))
        self.shape, self.nnz = (int(shape[0]), int(shape[1])), len(columns)

    @classmethod
    def of(
        cls, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
    ) -> tuple[Pattern, np.ndarray]:
        """The pattern of places that are in range, and which of its entries each one is."""
        keys, entries = np.unique(rows.astype(np.int64) * shape[1] + columns, return_inverse=True)
        rows, columns = np.divmod(keys, max(shape[1], 1))
        return cls(
            np.append(0, np.bincount(rows, minlength=shape[0]).cumsum()), columns, shape
        ), entries

    @cached_property
    def rows(self) -> np.ndarray:
        return snapshot(np.repeat(np.arange(self.shape[0], dtype=INDEX), np.diff(self.starts)))

    @cached_property
    def transposed(self) -> tuple[Pattern, np.ndarray]:
        """The transpose's pattern, and which entry of this one each of its entries is."""
        turned = self.to_scipy(np.arange(self.nnz, dtype=INDEX)).tocsc()
        return Pattern(turned.indptr, turned.indices, turned.T.shape), snapshot(turned.data)

    @cached_property
    def is_symmetric(self) -> bool:
        return self == self.transposed[0]

    def to_scipy(self, values: np.ndarray | None = None) -> scipy.sparse.csr_array:
        """A new SciPy array with `values`, or else True, at these places."""
        values = np.ones(self.nnz, bool) if values is None else values
        arrays = tuple(np.array(x) for x in (values, self.columns, self.starts))
        return scipy.sparse.csr_array(arrays, self.shape)

    @cached_property
    def _digest(self) -> bytes:
        # Each call of a compiled function hashes and compares its arguments' patterns.
        digest = hashlib.sha256(repr(self.shape).encode())
        digest.update(self.starts.data)
        digest.update(self.columns.data)
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Pattern) and self._digest == other._digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (np.asarray(self.starts), np.asarray(self.columns), self.shape)

    def __repr__(self) -> str:
        return f"<pattern of {self.shape[0]}x{self.shape[1]} with {self.nnz} entries>"

    def _repr_svg_(self) -> str:
        """A picture of at most 100 cells a side, each of which is filled if it has any entry."""
        side = -(-max(*self.shape, 1) // 100)
        height, width = (max(-(-extent // side), 1) for extent in self.shape)
        filled = np.zeros((height, width), bool)
        filled[self.rows // side, self.columns // side] = True
        cells = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(filled))
        scale = min(300 / max(height, width), 20)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{max(width * scale, 240):.0f}" '
            f'height="{height * scale + 22:.0f}"><g transform="scale({scale:.4g})" '
            f'shape-rendering="crispEdges"><rect width="{width}" height="{height}" fill="#eee"/>'
            f'<path d="{cells}" fill="#1f5fa8"/></g><text y="{height * scale + 16:.0f}" '
            f'font-size="12" font-family="sans-serif" fill="#888">{self.shape[0]:,} x '
            f"{self.shape[1]:,}, {self.nnz:,} entries</text></svg>"
        )
