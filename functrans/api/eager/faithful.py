"""Rewrites a jaxpr so that its compiled program rounds as the eager call does, bit for bit.

Compiled code has its own `exp`, and its own order for sums and products. Here those become calls
of the inner loops that NumPy itself runs. A primitive that this module does not know calls its
`evaluate` rule, which is slower but just as faithful.

The program raises rather than return a NaN or an infinity, about which NumPy may have a warning.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr
from functrans.core.primitive import Primitive
from functrans.core.trace import Trace
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Value, is_inexact, type_of
from functrans.lowering.emitter import Emitter, Pointer, Stack
from functrans.lowering.plans import Operand, Plan, Routine
from functrans.lowering.scalar import INDEX
from functrans.primitives.calls.checks import Check
from functrans.primitives.calls.custom import CustomCall
from functrans.primitives.host.callbacks import Callback
from functrans.primitives.kernels.launched import Launched
from functrans.primitives.linalg.fortran import Fortran
from functrans.primitives.linalg.matrices import Stacked
from functrans.primitives.movement import indexing, layout
from functrans.primitives.ordering.searching import Search
from functrans.primitives.pointwise import arithmetic, elementary, saturating
from functrans.primitives.products import contraction, fourier
from functrans.primitives.reductions import totals
from functrans.transforms.primitives import masks, reshaping
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.elementwise import Convert, convert
from functrans.transforms.primitives.reshaping import broadcast_to, transpose
from functrans.transforms.primitives.sums import Sum, accumulator

#: These do not round, or have one IEEE operation, or call the same kernel either way.
_ALIKE = (
    reshaping.Broadcast, reshaping.Reshape, reshaping.Transpose, reshaping.Stored, layout.Slice,
    layout.Pad, layout.Concatenate, indexing.Gather, masks.Select, masks.Add,
    arithmetic.Sub, arithmetic.Neg, arithmetic.Formula, arithmetic.Bitcast, arithmetic.Conj,
    arithmetic.Imag, arithmetic.Complex, arithmetic.StopGradient, totals.Max, totals.Min,
    totals.ArgExtreme, Search, Launched, Fortran, fourier.Fft, fourier.Rfft, fourier.Irfft,
)  # fmt: skip
_ALIKE_IF_REAL = (
    arithmetic.Mul, arithmetic.Div, arithmetic.Abs, arithmetic.IntegerPower, saturating.Tanh,
    saturating.Sech2,
)  # fmt: skip
_HOLDS = Check(range(1, 2), ValueError, "a flag is {}, so the plain call might differ")


@dataclass(frozen=True)
class InnerLoop(Primitive):
    """Calls of a ufunc's inner loop, with NumPy's `dimensions` and `steps`."""

    path: str
    result: ArrayType
    dimensions: tuple[int, ...]
    steps: tuple[int, ...]
    #: The loops around the call, each with its count and the stride of each array.
    around: tuple[tuple[int, tuple[int, ...]], ...] = ()
    #: Whether the result starts as zeros, and is the loop's first operand too.
    accumulates: bool = False

    def result_type(self, *operands: ArrayType) -> ArrayType:
        return self.result

    def lower(self, *operands: Operand) -> Plan:
        arrays: list[Any] = [self.result] * self.accumulates + [*operands, self.result]
        types = "".join(x.dtype.char for x in arrays)

        def call(emitter: Emitter, pointers: list[Pointer], around: Sequence[Any]) -> None:
            if not around:
                return emitter.gufunc(self.path, types, pointers, self.dimensions, self.steps)
            with emitter.each(pointers, Stack(*around[0])) as items:
                return call(emitter, items, around[1:])

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            if self.accumulates:
                emitter.clear(outputs[0], self.result.nbytes)
            call(emitter, outputs * self.accumulates + inputs + outputs, self.around)

        return Routine(emit, work=20 + 2 * math.prod(self.dimensions))


def _by_ufunc(path: str, operands: Sequence[Value], result: ArrayType) -> Value:
    operands = [x if x.size == 1 else broadcast_to(x, result.shape) for x in operands]
    steps = [x.dtype.itemsize * bool(x.shape) * (x.size == result.size) for x in operands]
    return InnerLoop(path, result, (result.size,), (*steps, result.dtype.itemsize))(*operands)


def _sum(axes: tuple[int, ...], x: Value, result: ArrayType) -> Value:
    """NumPy adds in pairs along the axes that are last in memory, and in order along the others."""
    x = convert(x, accumulator(x.dtype, x.size // result.size))
    item = x.dtype.itemsize
    groups: list[list[Any]] = []
    for axis, extent in enumerate(x.shape):
        if groups and groups[-1][1] == (axis in axes):
            groups[-1][0] *= extent
        elif extent > 1:
            groups.append([extent, axis in axes])
    loops, read, written = [], item, item
    for extent, is_summed in reversed(groups or [[1, True]]):
        step = 0 if is_summed else written
        loops.append((extent, (step, read, step)))
        read, written = read * extent, written * (1 if is_summed else extent)
    (count, steps), *around = loops
    total = InnerLoop(
        "numpy.add", ArrayType(result.shape, x.dtype), (count,), steps, (*around[::-1],), True
    )
    return convert(total(x), result.dtype)


def _product(primitive: contraction.Contract, x: Value, y: Value) -> Value:
    """`Contract.evaluate`, whose `matmul` chooses its way by the strides of the matrices."""
    strides = []

    def matrices(z: Value, order: Sequence[int], shape: Sequence[int]) -> Value:
        whole = np.empty(z.shape, z.dtype)
        part = whole.transpose(order).reshape(shape)
        strides.append(part.strides)
        return z if np.may_share_memory(part, whole) else transpose(z, order)

    left, right, natural, order, wide = primitive.as_matmul(x, y)
    if wide != x.dtype:
        return convert(primitive(convert(x, wide), convert(y, wide)), x.dtype)
    (count, m, k), n = left[1], right[1][2]
    a, b, item = matrices(x, *left), matrices(y, *right), x.dtype.itemsize
    stacks, cores = [s[0] for s in strides], [*strides[0][1:], *strides[1][1:]]
    steps = (*stacks, m * n * item, *cores, n * item, item)
    loop = InnerLoop("numpy.matmul", ArrayType(natural, x.dtype), (count, m, k, n), steps)
    return transpose(loop(a, b), order)


def _evaluated(primitive: Primitive, operands: Sequence[Value], types: Sequence[ArrayType]) -> Any:
    def evaluate(_: object, *arrays: np.ndarray) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return primitive.as_list(primitive.evaluate(*map(np.asarray, arrays)))

    results = Callback(primitive.name, tuple(types), evaluate)(*operands)
    return results if primitive.multiple else results[0]


def _is_alike(primitive: Primitive, arrays: Sequence[ArrayType]) -> bool:
    """`arrays` are the operands and then the results."""
    kinds = [x.dtype.kind for x in arrays]
    if not primitive.jaxprs and not any(is_inexact(x) and x.size for x in arrays):
        return True
    if isinstance(primitive, Convert):
        return kinds[1] not in "iu"  # NumPy leaves a float out of range to the CPU.
    if isinstance(primitive, arithmetic.Extremum):
        return False  # Likewise the choice between 0.0 and -0.0.
    if isinstance(primitive, indexing.Scatter):
        has_one_window = all(start.size == 1 for start in arrays[2:-1])
        return primitive.combine == "set" or (has_one_window and "c" not in kinds)
    if isinstance(primitive, _ALIKE_IF_REAL) or primitive is elementary.sqrt:
        return "c" not in kinds
    return isinstance(primitive, (*_ALIKE, InnerLoop, Callback))


def _is_varying_scalar(x: Tracer) -> bool:
    return not x.shape and x.variable.literal is None


def _plain_ufunc(primitive: Primitive) -> str | None:
    """The path of the NumPy ufunc that is all of its `evaluate` rule, if there is one."""
    if isinstance(primitive, Broadcasting) and type(primitive).evaluate is Broadcasting.evaluate:
        name = primitive.ufunc.__name__
        return f"numpy.{name}" if getattr(np, name, None) is primitive.ufunc else None
    return None


def _require(holds: Value) -> None:
    """Leave the call to NumPy unless every one of these flags is true."""
    if holds.size:
        _HOLDS.on_all(convert(holds, INDEX))


class _Faithful(Trace):
    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        operands = [*map(self.adopt, operands)]
        given = [*map(type_of, operands)]
        types = primitive.as_list(primitive.result_type(*given))
        if isinstance(primitive, Search):
            # In a table that is out of order, each method of search finds another place.
            _require(operands[0][..., :-1] <= operands[0][..., 1:])
        if _is_alike(primitive, given + types):
            return super().bind(primitive, operands)
        if primitive is elementary.power and _is_varying_scalar(operands[1]):
            raise ValueError("an eager power looks at a scalar exponent to choose its way")
        if isinstance(primitive, Stacked | elementary.Composed | CustomCall):
            return primitive.expand(*operands)
        if not all(x.size for x in given + types):
            return _evaluated(primitive, operands, types)
        if isinstance(primitive, Sum):
            return _sum(primitive.axes, operands[0], types[0])
        if isinstance(primitive, contraction.Contract):
            return _product(primitive, *operands)
        if isinstance(primitive, elementary.Function):
            formula = primitive.expand(*operands)
            return _by_ufunc(primitive.path, operands, types[0]) if formula is None else formula
        if path := _plain_ufunc(primitive):
            return _by_ufunc(path, operands, types[0])
        return _evaluated(primitive, operands, types)


def faithful(jaxpr: Jaxpr) -> ClosedJaxpr:
    """It takes every array to be in C order, whereas an eager sum follows the order in memory."""
    with _Faithful(compiling=True) as trace:
        outputs = [*map(trace.adopt, inline(jaxpr, [trace.input(var) for var in jaxpr.invars]))]
        for x in outputs:
            if is_inexact(x):
                _require(x - x == 0)
        return trace.finish(outputs)
