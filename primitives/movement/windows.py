"""Sliding windows: a view of them all, and its transpose, which adds them back where they lie."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from functrans.core.primitive import Linear, LinearPrimitive, Mapped
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering import scalar
from functrans.lowering.index import Position, within
from functrans.lowering.plans import Map, Operand, Plan, Reduction, Updates, Write, reduction
from functrans.lowering.scalar import Element
from functrans.primitives.movement.layout import Pad, take_ranges
from functrans.transforms.primitives.reshaping import full

T = TypeVar("T")


class Window(NamedTuple):
    """Along one axis, tap `k` of window `i` is at `i * stride + k * dilation`."""

    count: int  # type: ignore[assignment]
    taps: int
    stride: int = 1
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """The length that all the windows cover."""
        return (self.count - 1) * self.stride + self.span if self.count and self.taps else 0


def placed(
    x: Value, fill: Value, shape: Shape, starts: Iterable[int], steps: Iterable[int]
) -> Value:
    """An array of `shape` with `x[i]` at `start + i * step` if that fits, and `fill` elsewhere."""
    sources, targets = [], []
    for n, extent, start, step in zip(x.shape, shape, starts, steps, strict=True):
        first, stop = max(-(start // step), 0), min((extent - 1 - start) // step + 1, n)
        sources.append(range(first, stop) if first < stop else range(0))
        spread = step if stop - first > 1 else 1
        corner = start + first * step if first < stop else 0
        targets.append(range(corner, corner + len(sources[-1]) * spread, spread))
    x = take_ranges(x, sources)
    return x if x.shape == shape else Pad(tuple(targets), shape)(x, fill)


def shifted_into(x: Value, shape: Shape, starts: Iterable[int]) -> Value:
    """`x`, moved to `starts` in zeros of `shape`."""
    return placed(x, x.dtype.type(0), shape, starts, [1] * len(shape))


@dataclass(frozen=True)
class _Sliding(LinearPrimitive):
    """The `windows` slide along neighbouring axes, from `axis` on.

    In the patches those axes count windows, and are followed by one axis of taps for each.
    """

    axis: int
    windows: tuple[Window, ...]

    def _cut(self, items: Sequence[T], groups: int) -> list[tuple[T, ...]]:
        """What is before the sliding axes, so many groups of them, and what is after."""
        edges = [0, *(self.axis + k * len(self.windows) for k in range(groups + 1)), len(items)]
        return [tuple(items[start:stop]) for start, stop in itertools.pairwise(edges)]

    def batch(self, size: int, x: Mapped) -> Value:
        return replace(self, axis=self.axis + 1)(x.value)


class Patches(_Sliding):
    """Every window of an array. Compiled code reads them in place."""

    def result_type(self, x: ArrayType) -> ArrayType:
        before, lengths, after = self._cut(x.shape, 1)
        if any(window.reach > n for window, n in zip(self.windows, lengths, strict=True)):
            raise ValueError(f"patches: {self.windows} do not fit in {x}")
        counts, taps = [w.count for w in self.windows], [w.taps for w in self.windows]
        return x.with_shape((*before, *counts, *taps, *after))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        before, steps, after = self._cut(x.strides, 1)
        between = [step * w.stride for step, w in zip(steps, self.windows)]
        inside = [step * w.dilation for step, w in zip(steps, self.windows)]
        shape = self.result_type(ArrayType(x.shape, x.dtype)).shape
        strides = (*before, *between, *inside, *after)
        return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [OverlapAdd(self.axis, self.windows, self._cut(x.shape, 1)[1])(cotangent)]

    def lower(self, x: Operand) -> Plan:
        def element(position: Position) -> Element:
            before, counts, taps, after = self._cut(position, 2)
            return x[(*before, *reached(self.windows, counts, taps), *after)]

        return Map(element)


def reached(windows: Sequence[Window], counts: Position, taps: Position) -> Position:
    return tuple(i * w.stride + k * w.dilation for w, i, k in zip(windows, counts, taps))


@dataclass(frozen=True)
class OverlapAdd(_Sliding):
    """Adds patches into zeros whose sliding axes have `lengths`."""

    lengths: Shape

    def result_type(self, patches: ArrayType) -> ArrayType:
        before, _, _, after = self._cut(patches.shape, 2)
        return patches.with_shape((*before, *self.lengths, *after))

    def evaluate(self, patches: np.ndarray) -> np.ndarray:
        result = np.zeros(*self.result_type(ArrayType(patches.shape, patches.dtype)))
        before, counts, taps, _ = self._cut(patches.shape, 2)
        lead, whole = (slice(None),) * len(before), (slice(None),) * len(counts)
        view = Patches(self.axis, self.windows).evaluate(result)
        view = np.lib.stride_tricks.as_strided(result, view.shape, view.strides)
        # Neither one window nor one tap of them all meets itself, so loop over the fewer.
        skipped = whole if math.prod(taps) < math.prod(counts) else ()
        for point in np.ndindex(taps if skipped else counts):
            view[lead + skipped + point] += patches[lead + skipped + point]
        return result

    def transpose(self, cotangent: Value, patches: Linear) -> list[Value]:
        return [Patches(self.axis, self.windows)(cotangent)]

    def expand(self, patches: Value) -> Value:
        """Bring it to what `lower` takes: whole strides, and no dilation beside a stride."""
        before, counts, _, after = self._cut(patches.shape, 2)
        shape, zero = (*before, *self.lengths, *after), patches.dtype.type(0)
        if not patches.size:
            return full(shape, 0, patches.dtype)
        windows = tuple(
            Window(w.count, w.span, w.stride) if w.stride > 1 else w for w in self.windows
        )
        lengths = tuple(n + -n % w.stride for n, w in zip(self.lengths, windows))
        if (windows, lengths) == (self.windows, self.lengths):
            return None
        steps = [old.dilation // new.dilation for old, new in zip(self.windows, windows)]
        steps = [1] * len(before + counts) + steps + [1] * len(after)
        spread = (*before, *counts, *(w.taps for w in windows), *after)
        patches = placed(patches, zero, spread, [0] * len(spread), steps)
        return take_ranges(OverlapAdd(self.axis, windows, lengths)(patches), map(range, shape))

    def lower(self, patches: Operand) -> Plan:
        # Each result collects its own terms, so threads never write to the same place. The one at
        # `block * stride + phase` has a term from each of the few windows that start just before.
        before, _, _, after = self._cut(patches.shape, 2)
        windows, rank = self.windows, len(self.windows)
        axes = [(n // w.stride, w.stride) for n, w in zip(self.lengths, windows)]
        kept = (*before, *(extent for pair in axes for extent in pair), *after)
        lags = tuple(-(-w.taps // w.stride) for w in windows)

        def term(at: Position) -> Element:
            lead, first, second, rest = self._cut(at[:-rank], 2)
            blocks, phases, back = (first + second)[::2], (first + second)[1::2], at[-rank:]
            counts = [i - lag * w.dilation for w, i, lag in zip(windows, blocks, back)]
            taps = [lag * w.stride + k for w, k, lag in zip(windows, phases, back)]
            source = (*lead, *counts, *taps, *rest)
            inside, zero = within(source, patches.shape), scalar.constant(0, patches.dtype)
            if isinstance(inside, bool):
                return patches[source] if inside else zero
            return scalar.select(inside, patches[source], zero)

        def place(at: Position) -> Position:
            lead, first, second, rest = self._cut(at[: len(kept)], 2)
            blocks, phases = (first + second)[::2], (first + second)[1::2]
            return (*lead, *(i * w.stride + k for w, i, k in zip(windows, blocks, phases)), *rest)

        plan = reduction(kept + lags, range(len(kept)), term, "add", patches.dtype)
        if isinstance(plan, Map):
            return Updates(None, [Write(kept, lambda at: (place(at), plan.element(at)))])
        return Reduction(Write(kept + lags, lambda at: (place(at), term(at)), "add"))
