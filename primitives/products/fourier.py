"""Discrete Fourier transforms along one axis, by the inner loops of NumPy's pocketfft.

Those loops need no GIL and let no C++ exception out: see `wrap_legacy_cpp_ufunc` in NumPy's
_pocketfft_umath.cpp. Each primitive takes an array, and a real constant that scales the result.
"""

from __future__ import annotations

import math
import pkgutil
from dataclasses import dataclass, replace

import numpy as np

from functrans.core.primitive import Linear, LinearPrimitive, Mapped
from functrans.core.types import ArrayType, Value, type_of
from functrans.lowering.emitter import Emitter, Pointer, Stack
from functrans.lowering.plans import Blocks, Operand, Plan, Routine
from functrans.lowering.scalar import part_dtype
from functrans.primitives.movement.counting import iota
from functrans.primitives.pointwise.arithmetic import conj
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

_LOOPS = "numpy.fft._pocketfft_umath"
#: Threads take signals in multiples of `GROUP`, in about `GROUPS` groups.
GROUP, GROUPS = 8, 8


@dataclass(frozen=True)
class _Transform(LinearPrimitive):
    axis: int
    #: The length of the signal, which is at least 1.
    points: int

    @property
    def loop(self) -> str:
        raise NotImplementedError

    def _resized(self, x: ArrayType, length: int, dtype: np.dtype) -> ArrayType:
        return ArrayType((*x.shape[: self.axis], length, *x.shape[self.axis + 1 :]), dtype)

    def _copies(self, spectrum: Value) -> Value:
        """How often each frequency of half a spectrum is in the whole of it."""
        k, number = iota(spectrum.shape, self.axis), part_dtype(spectrum.dtype).type
        return select((k == 0) | (2 * k == self.points), number(1), number(2))

    def evaluate(self, x: np.ndarray, scale: np.ndarray) -> np.ndarray:
        out, along = np.empty(*self.result_type(type_of(x), type_of(scale))), (self.axis,)
        transform = pkgutil.resolve_name(f"{_LOOPS}.{self.loop}")
        return transform(x, scale, axes=[along, (), along], out=out)

    def batch(self, size: int, x: Mapped, scale: Value) -> Value:
        return replace(self, axis=self.axis + 1)(x.value, scale)

    def lower(self, x: Operand, scale: Operand) -> Plan:
        ends = type_of(x), self.result_type(type_of(x), type_of(scale))
        outer, inner = math.prod(x.shape[: self.axis]), math.prod(x.shape[self.axis + 1 :])
        types = x.dtype.char + scale.dtype.char + ends[1].dtype.char
        items, blocks = [z.dtype.itemsize for z in ends], [z.nbytes // outer for z in ends]
        # A call takes a row of signals, which it transforms several at a time.
        calls, signals, apart = (1, outer, blocks) if inner == 1 else (outer, inner, items)
        lengths = [z.shape[self.axis] for z in ends]
        steps = [apart[0], 0, apart[1], *(item * inner for item in items)]
        work = 500 + outer * inner * self.points * math.log2(self.points) / 2
        # Each call looks its plan up again, so a row is cut into only a few groups.
        group = -(-signals // (GROUP * max(GROUPS // calls, 1))) * GROUP
        rows = Stack(calls, [blocks[0], 0, blocks[1]])

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            each = Stack(signals, steps[:3])
            shared = emitter.on_threads(inputs + outputs, rows, each, group, work)
            with shared as (task, pointers, count):
                task.gufunc(f"{_LOOPS}.{self.loop}", types, pointers, [count, *lengths], steps)

        return Routine(emit, work, reads=Blocks(outer, inner))


@dataclass(frozen=True)
class Fft(_Transform):
    inverse: bool = False

    @property
    def loop(self) -> str:
        return "ifft" if self.inverse else "fft"

    def result_type(self, x: ArrayType, scale: ArrayType) -> ArrayType:
        return x

    def transpose(self, cotangent: Value, x: Linear, scale: Value) -> list[Value]:
        return [self(cotangent, scale), None]


class Rfft(_Transform):
    """The frequencies of a real signal that are not negative."""

    @property
    def loop(self) -> str:
        return "rfft_n_odd" if self.points % 2 else "rfft_n_even"

    def result_type(self, x: ArrayType, scale: ArrayType) -> ArrayType:
        return self._resized(x, self.points // 2 + 1, np.promote_types(x.dtype, np.complex64))

    def transpose(self, cotangent: Value, x: Linear, scale: Value) -> list[Value]:
        shares = convert(1 / self._copies(cotangent), cotangent.dtype)
        return [Irfft(self.axis, self.points)(conj(cotangent) * shares, scale), None]


class Irfft(_Transform):
    """The real signal that has this half of a spectrum."""

    @property
    def loop(self) -> str:
        return "irfft"

    def result_type(self, x: ArrayType, scale: ArrayType) -> ArrayType:
        return self._resized(x, self.points, part_dtype(x.dtype))

    def transpose(self, cotangent: Value, x: Linear, scale: Value) -> list[Value]:
        spectrum = Rfft(self.axis, self.points)(cotangent, scale)
        return [conj(spectrum) * self._copies(spectrum), None]
