"""Convolution, and both of its gradients, as one primitive.

Three arrays meet in one sum, with an index `i` and `k` for each spatial axis:

    image[n, i * stride + k * dilation - padding, g, c] * kernel[k, g, c, f] * response[n, i, g, f]

`n` counts examples, `g` groups, `c` channels and `f` features. The primitive takes two of the
arrays and gives the sum's slope in the third, so its transposes only exchange their roles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.trace import eagerly
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering.index import Position
from functrans.lowering.plans import CONTRACTED, Operand, Plan, Reduction, Write
from functrans.lowering.scalar import Element, Expr
from functrans.primitives.calls.staging import run_compiled
from functrans.primitives.movement.layout import take_range, take_ranges
from functrans.primitives.movement.windows import OverlapAdd, Patches, Window, reached, shifted_into
from functrans.primitives.products.contraction import contract
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import Stored, full, move_axis, reshape

ROLES = IMAGE, KERNEL, RESPONSE = "image", "kernel", "response"

#: The most elements that an eager call copies into patches. Beyond that it runs compiled.
EAGER_PATCHES = 2**22
#: The features that one pass works on. Stored together they stream through the cache, whereas
#: the rows of a wide kernel would all fall into a few of its sets.
PANEL_BYTES = 128
#: The most rows of a panel in one pass, so that they stay in the first level of cache.
PANEL_DEPTH = 128


def _spatial(letter: str, rank: int) -> list[str]:
    return [f"{letter}{axis}" for axis in range(rank)]


def _labels(role: str, rank: int) -> list[str]:
    if role == KERNEL:
        return [*_spatial("k", rank), *"gcf"]
    if role == IMAGE:
        return ["n", *_spatial("x", rank), *"gc"]
    return ["n", *_spatial("i", rank), *"gf"]


def _patch_labels(rank: int) -> list[str]:
    return ["n", *_spatial("i", rank), *_spatial("k", rank), *"gc"]


def _window_extents(windows: Sequence[Window]) -> dict[str, int]:
    labels = _spatial("i", len(windows)) + _spatial("k", len(windows))
    return dict(zip(labels, [w.count for w in windows] + [w.taps for w in windows]))


def flipped(kernel: Value) -> Value:
    """The kernel of the transposed convolution: its taps reversed, and channels for features."""
    *taps, groups, channels, features = kernel.shape
    backwards = [range(n - 1, -1, -1) for n in taps]
    kernel = take_ranges(kernel, [*backwards, *map(range, (groups, channels, features))])
    return move_axis(kernel, -1, -2)


@dataclass(frozen=True)
class Convolve(Primitive):
    """Gives the array in the `wanted` role, from the other two in the order of `ROLES`."""

    wanted: str
    windows: tuple[Window, ...]
    #: The image's spatial extents. Outside them it is zero.
    lengths: Shape
    #: How far before the image the first window starts.
    padding: tuple[int, ...]

    @property
    def _given(self) -> list[str]:
        return [role for role in ROLES if role != self.wanted]

    def _labels(self, role: str) -> list[str]:
        return _labels(role, len(self.windows))

    def _extents(self, *operands: Value) -> dict[str, int]:
        extents = _window_extents(self.windows)
        extents.update(zip(_spatial("x", len(self.windows)), self.lengths))
        for role, x in zip(self._given, operands):
            if x.shape != tuple(map(extents.setdefault, self._labels(role), x.shape)):
                raise TypeError(f"convolve: the {role} cannot have the shape {x.shape}")
        return extents

    def result_type(self, a: ArrayType, b: ArrayType) -> ArrayType:
        if a.dtype != b.dtype:
            raise TypeError(f"convolve: the dtypes {a.dtype} and {b.dtype} differ")
        return a.with_shape(map(self._extents(a, b).__getitem__, self._labels(self.wanted)))

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        extents = self._extents(a, b)
        if math.prod(extents[label] for label in _patch_labels(len(self.windows))) > EAGER_PATCHES:
            return run_compiled(self, (a, b))[0]
        with eagerly():
            return np.asarray(self._by_patches(a, b))

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (a, b), (da, db) = primals, tangents
        return masks.added(None if da is None else self(da, b), None if db is None else self(a, db))

    def transpose(self, cotangent: Value, a: Value, b: Value) -> list[Value]:
        if type(a) is type(b) is Linear:
            raise DifferentiationError("a convolution of two inputs is not linear")
        arrays = {**dict(zip(self._given, (a, b))), self.wanted: cotangent}
        turned = replace(self, wanted=self._given[type(b) is Linear])
        result = turned(*(arrays[role] for role in turned._given))
        return [result, result]

    def batch(self, size: int, *operands: Value) -> Value:
        # The batch joins the axis that exactly the mapped operands and the result have.
        mapped = {self.wanted, *(r for r, x in zip(self._given, operands) if type(x) is Mapped)}
        label = next(k for k in "ngcf" if mapped == {r for r in ROLES if k in self._labels(r)})
        extent = self._extents(*operands)[label]

        def joined(role: str, x: Value) -> Value:
            if type(x) is not Mapped:
                return x
            axis = self._labels(role).index(label)
            shape = (*x.shape[:axis], size * extent, *x.shape[axis + 1 :])
            return reshape(move_axis(x.value, 0, axis), shape)

        out = self(*map(joined, self._given, operands))
        axis = self._labels(self.wanted).index(label)
        apart = reshape(out, (*out.shape[:axis], size, extent, *out.shape[axis + 1 :]))
        return move_axis(apart, axis, 0)

    @property
    def _reaches(self) -> Shape:
        return tuple(window.reach for window in self.windows)

    def _padded(self, image: Value) -> Value:
        shape = (image.shape[0], *self._reaches, *image.shape[-2:])
        return shifted_into(image, shape, (0, *self.padding, 0, 0))

    def _by_patches(self, a: Value, b: Value) -> Value:
        """As a product of matrices, with a row for each window."""
        labels = _patch_labels(len(self.windows))
        if self.wanted != IMAGE:
            patches, other = Patches(1, self.windows)(self._padded(a)), self._labels(self._given[1])
            return contract(patches, labels, b, other, self._labels(self.wanted))
        patches = contract(b, self._labels(RESPONSE), a, self._labels(KERNEL), labels)
        padded = OverlapAdd(1, self.windows, self._reaches)(patches)
        shape = (padded.shape[0], *self.lengths, *padded.shape[-2:])
        return shifted_into(padded, shape, (0, *(-n for n in self.padding), 0, 0))

    def expand(self, a: Value, b: Value) -> Value:
        if not a.size or not b.size:
            return full(self.result_type(a.variable.type, b.variable.type).shape, 0, a.dtype)
        if self.wanted == IMAGE and all(window.stride == 1 for window in self.windows):
            windows = tuple(w._replace(count=n) for w, n in zip(self.windows, self.lengths))
            padding = tuple(w.span - 1 - n for w, n in zip(self.windows, self.padding))
            return Convolve(RESPONSE, windows, b.shape[1:-2], padding)(b, flipped(a))
        if self.wanted == IMAGE:
            return self._by_patches(a, b)
        features, width = b.shape[-1], PANEL_BYTES // b.dtype.itemsize
        width = width if features >= 3 * width or features % width == 0 else features
        panels = -(-features // width)
        other = shifted_into(b, (*b.shape[:-1], panels * width), [0] * b.ndim)
        other = reshape(other, (*b.shape[:-1], panels, width))
        nest = ConvolveNest(self.wanted, self.windows)
        out = nest(Stored()(self._padded(a)), Stored()(move_axis(other, -2, 0)))
        out = reshape(out, (*out.shape[:-2], panels * width))
        return take_range(out, out.ndim - 1, range(features))


@dataclass(frozen=True)
class ConvolveNest(Primitive):
    """A response or a kernel, as one loop nest. It appears only in programs about to be compiled.

    The image is padded. Features are cut into panels, whose axis `p` is the other operand's first,
    and comes before `f` in the result.
    """

    wanted: str
    windows: tuple[Window, ...]

    def _layout(self, image: Value, other: Value) -> tuple[list[str], list[str], dict[str, int]]:
        """The labels of the other operand and of the result, and all their extents."""
        rank = len(self.windows)
        given = ["p", *_labels(KERNEL if self.wanted == RESPONSE else RESPONSE, rank)]
        extents = {"n": image.shape[0], "c": image.shape[-1], **_window_extents(self.windows)}
        extents.update(zip(given, other.shape))
        return given, [*_labels(self.wanted, rank)[:-1], "p", "f"], extents

    def result_type(self, image: ArrayType, other: ArrayType) -> ArrayType:
        _, out, extents = self._layout(image, other)
        return image.with_shape(extents[label] for label in out)

    def evaluate(self, image: np.ndarray, other: np.ndarray) -> np.ndarray:
        given, out, _ = self._layout(image, other)
        labels = _patch_labels(len(self.windows))
        with eagerly():
            return np.asarray(contract(Patches(1, self.windows)(image), labels, other, given, out))

    def lower(self, image: Operand, other: Operand) -> Plan:
        given, out, extents = self._layout(image, other)
        counts, taps = _spatial("i", len(self.windows)), _spatial("k", len(self.windows))
        # The innermost loops are a small product of matrices, which stays in registers.
        # A row of taps and the channels are neighbours in memory, so they run as one loop.
        channels = extents["c"]
        depth = max(n for n in range(1, PANEL_DEPTH + 1) if channels % n == 0)
        depth = depth if 4 * depth > PANEL_DEPTH else channels
        extents |= {"block": channels // depth, "c": depth}
        row = counts[-1:]
        tap = [k for k in taps[-1:] if extents[k] * channels <= PANEL_DEPTH]
        inner = [*row, "g", "f", *tap, "c"] if self.wanted == RESPONSE else [*tap, *"gcf", *row]
        order = [k for k in ("n", *counts, "p", *taps, "block") if k not in inner] + inner

        def item(position: Position) -> tuple[Position, Element]:
            at = dict(zip(order, position))
            at["c"] += at["block"] * depth
            pick = lambda labels: tuple(at[label] for label in labels)
            a = image[(at["n"], *reached(self.windows, pick(counts), pick(taps)), at["g"], at["c"])]
            b = other[pick(given)]
            term = Expr("mul", (a, b), a.dtype, CONTRACTED) if image.dtype.kind == "f" else a * b
            return pick(out), term

        return Reduction(Write(tuple(extents[label] for label in order), item, "add"), alone=True)
