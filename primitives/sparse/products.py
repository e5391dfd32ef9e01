"""The product of a sparse matrix and dense columns.

Here and in `solving`, values are stacks: `(count, nnz)` for the entries of `count` matrices of one
pattern, and `(count, length, width)` for the columns that each is applied to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped
from functrans.core.types import ArrayType, Value, Values
from functrans.lowering.index import Position, lookup
from functrans.lowering.plans import Operand, Plan, Updates, Write
from functrans.lowering.scalar import INDEX, Element
from functrans.lowering.tasks import Launch
from functrans.primitives import kernels
from functrans.primitives.kernels.launched import Launched
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.sparse.pattern import Pattern
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import batched, move_axis, reshape
from functrans.transforms.primitives.sums import Sum


def batch_stacks(
    apply: Callable[..., Value], size: int, matrices: Sequence[Value], columns: Value
) -> Value:
    """A batching rule. Examples that share their matrices become more columns."""
    count, length, width = columns.shape
    if Mapped not in map(type, matrices):
        wide = reshape(move_axis(columns.value, 0, 2), (count, length, size * width))
        result = apply(*matrices, wide)
        return move_axis(reshape(result, (*result.shape[:2], size, width)), 2, 0)
    result = apply(*(joined_stacks(x, size) for x in (*matrices, columns)))
    return reshape(result, (size, count, *result.shape[1:]))


def joined_stacks(x: Value, size: int) -> Value:
    """The stacks of all the examples, as one."""
    return reshape(batched(x, size), (size * x.shape[0], *x.shape[1:]))


@dataclass(frozen=True)
class SparseProduct(Launched):
    """`a @ x`, or `a.T @ x`, from the entries of `a`, then `x`, then the arrays of the pattern."""

    shape: tuple[int, int] = field(repr=False)
    transposed: bool

    def result_type(self, values: ArrayType, x: ArrayType, *pattern: ArrayType) -> ArrayType:
        m, n = self.shape[:: -1 if self.transposed else 1]
        if values != x.with_shape((x.shape[0], *pattern[1].shape)) or x.shape[1] != n:
            raise TypeError(f"{self.name}: the entries {values} do not match {x}")
        return x.with_shape((x.shape[0], m, x.shape[2]))

    def kernel(self, values: ArrayType, x: ArrayType, *pattern: ArrayType) -> Launch:
        count, nnz = values.shape
        return kernels.sparse_product(x.dtype, count, *self.shape, nnz, x.shape[2], self.transposed)

    def expand(self, values: Value, x: Value, *pattern: Value) -> Value:
        if values.size and x.size:
            return None
        return masks.instantiated(
            None, self.result_type(*(z.variable.type for z in (values, x, *pattern)))
        )

    def tangent(self, out: Value, primals: Values, tangents: Values) -> Value:
        (values, x, *pattern), (dvalues, dx, *_) = primals, tangents
        return masks.added(
            None if dvalues is None else self(dvalues, x, *pattern),
            None if dx is None else self(values, dx, *pattern),
        )

    def transpose(self, cotangent: Value, values: Value, x: Value, *pattern: Value) -> Values:
        if type(values) is type(x) is Linear:
            raise DifferentiationError("a product of two inputs is not linear")
        if type(x) is Linear:
            return [
                None,
                replace(self, transposed=not self.transposed)(values, cotangent, *pattern),
            ]
        pick = lambda z, at: Gather((1,), (1,))(z, convert(at, INDEX))
        target, source = self._ends(*pattern)
        return [move_axis(Sum((2, 3))(pick(cotangent, target) * pick(x, source)), 0, 1), None]

    def _ends(self, starts: Value, columns: Value, rows: Value) -> tuple[Value, Value]:
        """For each entry, the row of the result that it adds to, and the row of `x` it reads."""
        return (columns, rows) if self.transposed else (rows, columns)

    def batch(self, size: int, values: Value, x: Value, *pattern: Value) -> Value:
        return batch_stacks(lambda values, x: self(values, x, *pattern), size, [values], x)

    def reads(self, values: Operand, x: Operand, *pattern: Operand) -> Plan:
        (target, source), length = self._ends(*pattern), self.shape[self.transposed]

        def item(position: Position) -> tuple[Position, Element]:
            matrix, entry, column = position
            term = values[matrix, entry] * x[matrix, lookup(source[entry,], x.shape[1]), column]
            return (matrix, lookup(target[entry,], length), column), term

        return Updates(None, [Write((*values.shape, x.shape[2]), item, "add")])


def product(pattern: Pattern, values: Value, x: Value, transposed: bool = False) -> Value:
    arrays: tuple[np.ndarray, ...] = pattern.starts, pattern.columns, pattern.rows
    return SparseProduct(pattern.shape, transposed)(values, x, *arrays)
