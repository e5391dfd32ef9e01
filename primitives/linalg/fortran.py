"""One call of BLAS or LAPACK for each item of a stack, from Python or from compiled code.

These libraries read by columns, so they see the transpose of each of our matrices. A routine that
overwrites its operand needs a copy of it anyway, and a transpose fuses into that copy.
"""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from functrans.compiler.runtime.symbols import resolve
from functrans.core.primitive import Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering.emitter import Emitter, Pointer, Stack
from functrans.lowering.plans import Blocks, Operand, Plan, Routine
from functrans.primitives.control.chunks import in_chunks
from functrans.primitives.linalg.matrices import largest, only, swap, valid
from functrans.transforms.primitives.reshaping import Transpose, reshape

#: The integer of SciPy's BLAS and LAPACK.
INT = np.dtype(np.int32)
#: Columns of workspace that let LAPACK use its blocked algorithms.
BLOCK = 64
#: In nanoseconds: what our threads take of a stack at a time, and an item that BLAS threads itself.
CHUNK_WORK, THREADED_BY_BLAS = 10_000, 30_000


@dataclass(frozen=True)
class Slot:
    """An array argument, with the type that it has in one call."""

    role: Literal["read", "update", "write", "scratch"]
    type: ArrayType


def read(x: Value) -> tuple[str, Value]:
    return "read", x


def update(x: Value) -> tuple[str, Value]:
    return "update", x


def write(dtype: np.dtype, *shape: int) -> Slot:
    return Slot("write", ArrayType(shape, dtype))


def scratch(dtype: np.dtype, size: int) -> Slot:
    return Slot("scratch", ArrayType((size,), dtype))


def workspace(dtype: np.dtype, size: int) -> tuple[Slot, int]:
    """LAPACK's pair of arguments WORK and LWORK."""
    return scratch(dtype, size), size


INFO = write(INT)
WHOLE = Blocks()


def call(routine: str, stack: Shape, *arguments: Any, reads: Blocks = WHOLE) -> list[Value]:
    """Call, say, "lapack.getrf" for the dtype of its first floats. Returns the arrays it wrote."""
    arrays = [x[1] for x in arguments if type(x) is tuple]
    described = tuple(
        Slot(x[0], ArrayType(x[1].shape[len(stack) :], x[1].dtype)) if type(x) is tuple else x
        for x in arguments
    )
    if (size := max(x for x in described if type(x) is int)) >= 2**31:
        raise ValueError(f"{routine} counts in 32 bits, so it cannot take a size of {size}")
    return Fortran(routine, stack, described, reads)(*arrays)


def call_if_finite(routine: str, a: Value, arguments: Any) -> list[Value]:
    """Call an iterative routine with `arguments(copy of a)`, the last of which is `INFO`.

    A NaN or an infinity could keep it from ever converging, so it is given zeros instead of such
    a matrix. The results for that, and for a matrix on which it fails, are NaN.
    """
    finite = largest(a, 2) < np.inf
    safe = only(finite[..., None, None], swap(a))
    *results, info = call(routine, a.shape[:-2], *arguments(update(safe)))
    return [valid(finite & (info == 0), x) for x in results]


def as_stored(x: Value) -> tuple[Value, bool]:
    """`x` or its transpose, whichever is in memory by rows, and whether that is the transpose."""
    if type(x) is Tracer:
        made = x.producer and x.producer.primitive
        flipped = isinstance(made, Transpose) and made.order[-1] == x.ndim - 2
    else:
        flipped = not x.flags.c_contiguous and x.mT.flags.c_contiguous
    return swap(x) if flipped else x, flipped


@cache
def _function(routine: str, dtype: np.dtype, count: int) -> Any:
    symbol = routine.replace(".", ":" + "sdcz"["fdFD".index(dtype.char)])
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(resolve(symbol))


@dataclass(frozen=True)
class Fortran(Primitive):
    """It appears only where a `Stacked` primitive is computed, so no transform meets it."""

    routine: str
    stack: Shape
    #: Slots, and the letters and numbers between them.
    arguments: tuple[Any, ...]
    #: What the results of one item read.
    reads: Blocks = field(default=WHOLE, repr=False)
    is_chunk: bool = False
    multiple = True

    def _slots(self, *roles: str) -> dict[int, ArrayType]:
        return {
            position: x.type
            for position, x in enumerate(self.arguments)
            if type(x) is Slot and x.role in roles
        }

    @property
    def _dtype(self) -> np.dtype:
        return next(x.dtype for x in self._slots("read", "update").values() if x.dtype != INT)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return [x.with_shape(self.stack + x.shape) for x in self._slots("update", "write").values()]

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        given = iter(operands)

        def array(x: Any) -> np.ndarray:
            if type(x) is not Slot:
                return np.array(x, INT if type(x) is int else None)
            if x.role == "read":
                return np.require(next(given), requirements=["C", "A"])
            if x.role == "update":
                return np.array(next(given), order="C")
            return np.empty(self.stack * (x.role == "write") + x.type.shape, x.type.dtype)

        arrays, stacked = [*map(array, self.arguments)], self._slots("read", "update", "write")
        function = _function(self.routine, self._dtype, len(arrays))
        places = [
            (x.ctypes.data, stacked[k].nbytes if k in stacked else 0) for k, x in enumerate(arrays)
        ]
        for item in range(math.prod(self.stack)):
            function(*[start + item * stride for start, stride in places])
        return [arrays[position] for position in self._slots("update", "write")]

    @property
    def _work(self) -> float:
        """Roughly the nanoseconds for one item."""
        return 200 + max(x.size for x in self._slots("read", "update", "write").values()) ** 1.5 / 8

    def expand(self, *operands: Value) -> list[Value] | None:
        count = math.prod(self.stack)
        if self.is_chunk or self._work > THREADED_BY_BLAS or count * self._work < 4 * CHUNK_WORK:
            return None
        apply = lambda size, chunk: replace(self, stack=(size,), is_chunk=True)(*chunk)
        flat = [reshape(x, (count, *x.shape[len(self.stack) :])) for x in operands]
        per_chunk = math.ceil(CHUNK_WORK / self._work)
        results = in_chunks(apply, count, per_chunk, flat, [True] * len(flat))
        return [reshape(y, self.stack + y.shape[1:]) for y in results]

    def lower(self, *operands: Operand) -> Plan:
        given, results = self._slots("read", "update"), self._slots("update", "write")
        spare, stacked, count = self._slots("scratch"), given | results, math.prod(self.stack)
        library, name = self.routine.split(".")

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            pointers = dict(zip([*given, *results, *spare], inputs + outputs))
            strides = [x.nbytes for x in stacked.values()]
            matrices = emitter.blas_for(max(x.size for x in stacked.values()))
            each = emitter.each([pointers[k] for k in stacked], Stack(count, strides))
            with matrices, each as items:
                pointers.update(zip(stacked, items))
                arguments = (pointers.get(k, x) for k, x in enumerate(self.arguments))
                emitter.fortran(library, name, self._dtype, *arguments)

        reuses = {out: [*given].index(k) for out, k in enumerate(results) if k in given}
        reads = replace(self.reads, outer=count * self.reads.outer)
        return Routine(emit, count * self._work, [*spare.values()], reuses, reads)
