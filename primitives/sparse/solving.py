"""Solving with a sparse matrix, by SciPy's SuperLU.

The size of the factors depends on the pivots, so they cannot be arrays of a program. `Factorize`
gives handles to them. `SparseSolve` also takes the entries, through which its derivatives go, and
from which it factorises again if the factors have been dropped.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from functrans.compiler.runtime import handles
from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.types import ArrayType, Value, Values, type_of
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.plans import Blocks, Operand, Plan, Routine
from functrans.primitives.host.callbacks import in_python
from functrans.primitives.pointwise.arithmetic import difference
from functrans.primitives.sparse.pattern import Pattern
from functrans.primitives.sparse.products import batch_stacks, joined_stacks, product
from functrans.transforms.primitives.reshaping import reshape

#: A diagonal entry is a good enough pivot if it is this share of the largest beside it.
_PIVOT_SHARE = 0.1


class _Factors:
    """The LU factors of one matrix. Those of a singular one solve every system with NaN."""

    def __init__(self, pattern: Pattern, values: np.ndarray) -> None:
        self.lu, self.nbytes = None, 0
        if not pattern.nnz or not np.isfinite(values).all():
            return
        # SuperLU takes columns, so it is given the transpose.
        matrix = pattern.to_scipy(values).T
        diagonal = np.abs(matrix.diagonal())
        if not diagonal.all() and scipy.sparse.csgraph.structural_rank(matrix) < len(diagonal):
            return
        try:
            self.lu = scipy.sparse.linalg.splu(matrix, **_ordering(pattern, values, diagonal))
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
        else:
            self.nbytes = self.lu.nnz * (values.itemsize + 4)

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray | complex:
        if self.lu is None:
            return complex(np.nan, np.nan) if b.dtype.kind == "c" else np.nan
        return self.lu.solve(b, "N" if transposed else "T")


def _ordering(pattern: Pattern, values: np.ndarray, diagonal: np.ndarray) -> dict[str, object]:
    """Ordering a symmetric pattern as such halves the fill, while pivots stay on the diagonal.

    SuperLU's default allows for any pivots, and is not slowed by a dense row.
    """
    if (
        np.diff(pattern.starts).max() <= 10 * math.sqrt(len(diagonal))
        and pattern.is_symmetric
        and (diagonal[pattern.rows] >= _PIVOT_SHARE * np.abs(values)).all()
    ):
        settings = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": _PIVOT_SHARE}
        return {**settings, "options": {"SymmetricMode": True}}
    return {}


@dataclass(frozen=True)
class _ByHandles(Primitive):
    pattern: Pattern = field(repr=False)

    def compute(self, keeper: handles.Keeper, *operands: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def reads(self, values: Operand, *others: Operand) -> Blocks:
        return Blocks(values.shape[0])

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self.compute(handles.Keeper(), *operands)

    def lower(self, *operands: Operand) -> Plan:
        types, keeper = [*map(type_of, operands)], handles.Keeper()
        call = in_python(lambda *xs: [self.compute(keeper, *xs)], types, [self.result_type(*types)])

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            emitter.link(id(keeper), keeper)
            emitter.call_python(call, inputs + outputs)

        return Routine(emit, 20_000 + 20 * types[0].size, reads=self.reads(*operands))


@dataclass(frozen=True)
class Factorize(_ByHandles):
    """A handle to the factors of each matrix."""

    #: Whether a backward pass may want the factors after a loop has gone on to others.
    differentiated: bool = False

    def result_type(self, values: ArrayType) -> ArrayType:
        return ArrayType(values.shape[:1], handles.DTYPE)

    def compute(self, keeper: handles.Keeper, values: np.ndarray) -> np.ndarray:
        keeper.release()
        return keeper.hold([_Factors(self.pattern, row) for row in values], self.differentiated)

    def jvp(self, primals: Values, tangents: Values) -> tuple[Value, None]:
        return replace(self, differentiated=True)(*primals), None

    def batch(self, size: int, values: Mapped) -> Value:
        return reshape(self(joined_stacks(values, size)), (size, values.shape[0]))


@dataclass(frozen=True)
class SparseSolve(_ByHandles):
    """The `x` with `a @ x == b`, or `a.T @ x == b`, from the entries, their handles and `b`."""

    transposed: bool = False
    inverts = True

    def result_type(self, values: ArrayType, factors: ArrayType, b: ArrayType) -> ArrayType:
        count, length, _ = b.shape
        if values != b.with_shape((count, self.pattern.nnz)) or self.pattern.shape != (length,) * 2:
            raise TypeError(f"{self.name}: the entries {values} do not match {b}")
        return b

    def compute(
        self, keeper: handles.Keeper, values: np.ndarray, factors: np.ndarray, b: np.ndarray
    ) -> np.ndarray:
        x = np.empty(b.shape, b.dtype)
        for k in range(len(b) if b.size else 0):
            lu = keeper.find(factors[k], partial(_Factors, self.pattern, values[k]))
            x[k] = lu.solve(b[k], self.transposed)
        return x

    def reads(self, values: Operand, factors: Operand, b: Operand) -> Blocks:
        return Blocks(b.shape[0], b.shape[2], shared=(0, 1))

    def tangent(self, x: Value, primals: Values, tangents: Values) -> Value:
        dvalues, _, db = tangents
        moved = None if dvalues is None else product(self.pattern, dvalues, x, self.transposed)
        load = difference(db, moved)
        return None if load is None else self(*primals[:2], load)

    def transpose(self, cotangent: Value, values: Value, factors: Value, b: Linear) -> Values:
        if type(values) is Linear:
            raise DifferentiationError(f"{self.name} is not linear in its matrix")
        return [
            None,
            None,
            replace(self, transposed=not self.transposed)(values, factors, cotangent),
        ]

    def batch(self, size: int, values: Value, factors: Value, b: Value) -> Value:
        return batch_stacks(self, size, [values, factors], b)
