"""`Matrix`, and the ways to make one."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
import scipy.sparse

from functrans.core.array import is_array_like, snapshot
from functrans.core.tracer import Tracer
from functrans.core.types import Value, is_inexact
from functrans.lowering.scalar import INDEX
from functrans.numpy.operands import known, operand, owned, promoted
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.sparse.pattern import LIMIT, Pattern
from functrans.primitives.sparse.products import product
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import full, move_axis, reshape
from functrans.tree_util import GetAttrKey, register_pytree_with_keys

__all__ = ["Matrix", "Pattern", "from_scipy", "from_triplets"]


class Matrix:
    """A sparse matrix: a pytree whose one leaf is `data`, the values at the places of `pattern`.

    The pattern is fixed, and a compiled function is specialised to it. An entry may be zero.
    `Matrix(values, a.pattern)` has the places of `a` and other values.
    """

    __slots__ = ("data", "pattern")
    __module__ = "functrans.sparse"
    # An array on the left of an operator then leaves it to the reflected method.
    __array_ufunc__ = None
    data: Value
    pattern: Pattern
    ndim = 2

    def __init__(self, data: Any, pattern: Pattern) -> None:
        if not isinstance(pattern, Pattern):
            raise TypeError(
                "Matrix takes values and the pattern of another. To make one from indices, use "
                "from_triplets or from_scipy."
            )
        self.data, self.pattern = _inexact(data), pattern
        if self.data.shape != (pattern.nnz,):
            raise ValueError(f"Matrix: data has the shape {self.data.shape}, for a {pattern}")

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        """The number of entries that are stored."""
        return self.pattern.nnz

    @property
    def T(self) -> Matrix:
        pattern, order = self.pattern.transposed
        return Matrix(take(entries(self), order), pattern)

    def diagonal(self, k: int = 0) -> Value:
        """The main diagonal, or the one `k` places above it."""
        (m, n), rows, columns = self.shape, self.pattern.rows, self.pattern.columns
        chosen = np.flatnonzero(columns - rows == (k := operator.index(k)))
        length = max(min(m + min(k, 0), n - max(k, 0)), 0)
        return add_up(take(entries(self), chosen), np.minimum(rows, columns)[chosen], length)

    def todense(self) -> Value:
        places = self.pattern.rows.astype(INDEX) * self.shape[1] + self.pattern.columns
        return owned(reshape(add_up(entries(self), places, math.prod(self.shape)), self.shape))

    def to_scipy(self) -> scipy.sparse.csr_array:
        """A copy, which SciPy may change."""
        values = entries(self)
        is_traced = type(values) is Tracer
        return self.pattern.to_scipy(values.concrete("to_scipy()") if is_traced else values)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Matrix) or scipy.sparse.issparse(other):
            return _sparse_product(self, as_matrix(other, "@: the right operand"))
        return self._applied(other, transposed=False) if _is_dense(other) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        if scipy.sparse.issparse(other):
            return from_scipy(other) @ self
        return self._applied(other, transposed=True) if _is_dense(other) else NotImplemented

    def _applied(self, other: Any, *, transposed: bool) -> Value:
        """`self @ other`, or if `transposed` then `other @ self`, by NumPy's rules for stacks."""
        values, x = promoted(entries(self), other)
        axis = len(x.shape) - 1 if transposed else max(len(x.shape) - 2, 0)
        if not x.shape or x.shape[axis] != self.shape[not transposed]:
            raise ValueError(
                f"@: the {'left' if transposed else 'right'} operand has the shape {x.shape}, "
                f"which does not match a sparse matrix of {self.shape}"
            )
        length, *rest = (x := move_axis(x, axis, 0)).shape
        columns = reshape(x, (1, length, math.prod(rest)))
        y = product(self.pattern, reshape(values, (1, self.nnz)), columns, transposed)
        return owned(move_axis(reshape(y, (y.shape[1], *rest)), 0, axis))

    def __add__(self, other: Any) -> Any:
        if _is_dense(other):
            if type(other) is int and other == 0:  # Where Python's `sum` starts.
                return self
            raise TypeError("a sparse matrix plus an array would be dense. Call todense() first.")
        if not isinstance(other, Matrix) and not scipy.sparse.issparse(other):
            return NotImplemented
        other = as_matrix(other, "+: the right operand")
        if other.shape != self.shape:
            raise ValueError(
                f"+: the left operand has the shape {self.shape}, and the right {other.shape}"
            )
        a, b = promoted(entries(self), entries(other))
        if (p := self.pattern) == (q := other.pattern):
            return Matrix(a + b, p)
        rows, columns = np.append(p.rows, q.rows), np.append(p.columns, q.columns)
        pattern, places = Pattern.of(rows, columns, self.shape)
        first, second = np.split(places, [p.nnz])
        return Matrix(add_up(a, first, pattern.nnz) + add_up(b, second, pattern.nnz), pattern)

    __radd__ = __add__

    def __neg__(self) -> Matrix:
        return Matrix(-entries(self), self.pattern)

    def __sub__(self, other: Any) -> Any:
        return self + (other if _is_dense(other) else -other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, scale: Any) -> Any:
        """Times a number, or times an array that broadcasts, which scales rows or columns."""
        if not _is_dense(scale):
            return NotImplemented
        return Matrix(operator.mul(*promoted(entries(self), self._at_entries(scale))), self.pattern)

    __rmul__ = __mul__

    def __truediv__(self, scale: Any) -> Any:
        if not _is_dense(scale):
            return NotImplemented
        values, scale = promoted(entries(self), self._at_entries(scale))
        return Matrix(owned(values) / scale, self.pattern)

    def _at_entries(self, scale: Any) -> Any:
        if not (shape := operand(scale).shape):
            return scale
        if len(shape) > 2 or any(n not in (1, m) for n, m in zip(shape[::-1], self.shape[::-1])):
            raise ValueError(
                f"the scale has the shape {shape}, which does not broadcast to a sparse matrix "
                f"of {self.shape}"
            )
        m, n = (1, *shape)[-2:]
        places = self.pattern.rows.astype(INDEX) % m * n + self.pattern.columns % n
        return take(reshape(operand(scale), (m * n,)), places)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.pattern, (self.data,))

    def __repr__(self) -> str:
        return f"Matrix({self.shape[0]}x{self.shape[1]}, nnz={self.nnz}, data={self.data!r})"

    def _repr_svg_(self) -> str:
        return self.pattern._repr_svg_()


def _rebuilt(pattern: Pattern, leaves: Any) -> Matrix:
    """Transforms put anything in a leaf, so this checks nothing."""
    matrix = object.__new__(Matrix)
    (matrix.data,), matrix.pattern = leaves, pattern
    return matrix


register_pytree_with_keys(
    Matrix,
    lambda a: ([(GetAttrKey("data"), a.data)], a.pattern),
    _rebuilt,
    lambda a: ((a.data,), a.pattern),
)


def entries(a: Matrix) -> Value:
    """The values of one matrix, where `vmap` or `scan` may have left a stack."""
    values = owned(a.data)
    if values.shape != (a.nnz,):
        raise ValueError(
            f"this Matrix has data of the shape {values.shape} for its {a.nnz} entries, so it is "
            "a stack. Use it under vmap, or take one: Matrix(a.data[k], a.pattern)."
        )
    return values


def take(vector: Value, places: np.ndarray) -> Value:
    picked = Gather((0,), (1,))(vector, _index(places))
    return reshape(picked, places.shape)


def add_up(values: Value, places: np.ndarray, size: int) -> Value:
    """A vector of `size` that has the sum of the `values` at each of their `places`."""
    zeros, updates = full((size,), 0, values.dtype), reshape(values, (len(places), 1))
    return owned(
        Scatter((0,), (1,), "add")(zeros, updates, _index(places)) if len(places) else zeros
    )


def _index(places: np.ndarray) -> Value:
    """Constant indices, which are stored in 32 bits where they fit."""
    if places.dtype != np.int32 and places.max(initial=0) <= LIMIT:
        places = places.astype(np.int32)
    return convert(snapshot(places), INDEX)


def _is_dense(x: Any) -> bool:
    return is_array_like(x) or isinstance(x, list | tuple)


def _inexact(values: Any) -> Value:
    values = owned(values)
    return values if is_inexact(values) else owned(values, float)


def as_matrix(a: Any, what: str) -> Matrix:
    if scipy.sparse.issparse(a):
        return from_scipy(a)
    if not isinstance(a, Matrix):
        raise TypeError(
            f"{what} must be a sparse Matrix, from from_scipy or from_triplets, not "
            f"{type(a).__name__}"
        )
    return a


def _sparse_product(a: Matrix, b: Matrix) -> Matrix:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"@: the left operand has the shape {a.shape}, and the right {b.shape}")
    # Each entry of `a` meets a whole row of `b`.
    counts = np.diff(b.pattern.starts)[a.pattern.columns]
    if (terms := int(counts.sum(dtype=INDEX))) > 2**28:
        raise ValueError(f"@: the product has {terms:,} terms. Apply the factors one at a time.")
    left = np.repeat(np.arange(a.nnz), counts)
    right = (
        np.arange(terms) + (b.pattern.starts[a.pattern.columns] + counts - counts.cumsum())[left]
    )
    x, y = promoted(take(entries(a), left), take(entries(b), right))
    shape = a.shape[0], b.shape[1]
    return from_triplets(owned(x) * y, a.pattern.rows[left], b.pattern.columns[right], shape)


def from_scipy(a: Any) -> Matrix:
    """A copy of a SciPy sparse array or matrix, in any format. Integers become float64."""
    if not scipy.sparse.issparse(a):
        raise TypeError(f"from_scipy: a must be a SciPy sparse array, not {type(a).__name__}")
    if a.ndim != 2:
        raise ValueError(f"from_scipy: a must have two axes, but its shape is {a.shape}")
    if a.format in ("csr", "csc", "bsr"):
        # SciPy's own routines trust the indices, and so do ours.
        a = a.copy()
        try:
            a.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"from_scipy: a is damaged: {error}") from None
    if a.format == "coo":
        return from_triplets(a.data, a.row, a.col, a.shape)
    rows = a.tocsr().astype(a.dtype.newbyteorder("=") if is_inexact(a) else float, copy=False)
    rows.sum_duplicates()
    return Matrix(rows.data, Pattern(rows.indptr, rows.indices, rows.shape))


def from_triplets(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """The matrix with `values` at `rows` and `columns`. Values at one place add up.

    The three arrays have one shape, or `values` is one number. The values may be traced, but the
    indices must be constants.
    """
    try:
        m, n = map(operator.index, shape)
    except (TypeError, ValueError):
        raise ValueError(f"from_triplets: shape must be two integers, not {shape!r}") from None
    if min(m, n) < 0 or max(m, n) > LIMIT:
        raise ValueError(f"from_triplets: shape must be from 0 to {LIMIT:,}, not {shape}")
    values, i, j = _inexact(values), _indices("rows", rows, m), _indices("columns", columns, n)
    if i.shape != j.shape or values.shape not in (i.shape, ()):
        raise ValueError(
            f"from_triplets: values, rows and columns must have one shape, but they have "
            f"{values.shape}, {i.shape} and {j.shape}"
        )
    pattern, places = Pattern.of(i.ravel(), j.ravel(), (m, n))
    if not values.shape:
        return Matrix(values * np.bincount(places).astype(values.dtype), pattern)
    return Matrix(add_up(reshape(values, places.shape), places, pattern.nnz), pattern)


def _indices(name: str, given: Any, extent: int) -> np.ndarray:
    indices = known(f"from_triplets, for the fixed pattern that {name} gives,", given)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"from_triplets: {name} must be integers, not {indices.dtype}")
    if (outside := indices[(indices < 0) | (indices >= extent)]).size:
        raise IndexRangeError(
            f"from_triplets: {name} has {outside[0]}, but there are {extent} {name}"
        )
    return indices.astype(INDEX)


class IndexRangeError(IndexError, ValueError):
    """NumPy's users catch the first for an index that is out of range, and SciPy's the second."""
