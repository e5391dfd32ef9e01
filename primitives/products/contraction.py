"""Sums of products: every dot, matmul and einsum is made of `Contract`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from functrans.compiler.runtime import native
from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering.emitter import Emitter, Pointer, Stack
from functrans.lowering.index import Position
from functrans.lowering.plans import CONTRACTED, Operand, Plan, Routine, reduction
from functrans.lowering.scalar import Element, Expr
from functrans.primitives.movement.layout import Pad, take_range
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import Stored, Transpose, reshape, transpose
from functrans.transforms.primitives.sums import accumulator

Labels: TypeAlias = tuple[int, ...]

#: From this many multiplications on, BLAS's blocking for every cache repays loading it.
BLAS_PRODUCTS = 2**28
#: A matrix of more bytes than this does not stay in the first cache, and is read in panels.
PANELLED_BYTES = 2**15
#: A matrix is thin if its rows are shorter than this, and it has this many times more of them.
THIN, TALL = 16, 8


def contract(
    x: Value, left: Iterable[Hashable], y: Value, right: Iterable[Hashable], out: Iterable[Hashable]
) -> Value:
    """An einsum of two arrays, in which each label is in at least two of the three lists, once."""
    numbers: dict[Hashable, int] = {}
    labels = [tuple(numbers.setdefault(k, len(numbers)) for k in ks) for ks in (left, right, out)]
    return Contract(*labels)(x, y)


class AsMatmul(NamedTuple):
    """A contraction as one product of two stacks of matrices."""

    #: The order of axes, and then the shape, that make each operand such a stack.
    left: tuple[Labels, Shape]
    right: tuple[Labels, Shape]
    #: The shape, and then the order of axes, that make the product the result.
    shape: Shape
    order: Labels
    accumulator: np.dtype


@dataclass(frozen=True)
class Contract(Primitive):
    left: Labels
    right: Labels
    out: Labels

    @property
    def settings(self) -> dict[str, Any]:
        spelled = (
            "".join(chr(ord("a") + k) for k in ks) for ks in (self.left, self.right, self.out)
        )
        return {"axes": "{},{}->{}".format(*spelled)}

    def _extents(self, x: Value, y: Value) -> dict[int, int]:
        return dict(zip(self.left + self.right, x.shape + y.shape))

    def _roles(self) -> tuple[Labels, Labels, Labels, Labels]:
        """The labels of a batched matrix product: its batch, rows, sum and columns."""
        return (
            tuple(k for k in self.out if k in self.left and k in self.right),
            tuple(k for k in self.left if k not in self.right),
            tuple(k for k in self.left if k not in self.out),
            tuple(k for k in self.right if k not in self.left),
        )

    def _accumulator(self, dtype: np.dtype, m: int, k: int, n: int) -> np.dtype:
        """A thin product is one long sum over a few vector lanes. Others are summed in blocks."""
        return accumulator(dtype, k // 16) if min(m, n) < 8 else dtype

    def result_type(self, x: ArrayType, y: ArrayType) -> ArrayType:
        extents = self._extents(x, y)
        if x.dtype != y.dtype or x.shape != tuple(extents[k] for k in self.left):
            raise ValueError(f"cannot contract {x} with {y} as {self.settings['axes']}")
        return x.with_shape(extents[k] for k in self.out)

    def as_matmul(self, x: Value, y: Value) -> AsMatmul:
        (batch, rows, summed, columns), extents = self._roles(), self._extents(x, y)

        def matrices(labels: Labels, *groups: Labels) -> tuple[Labels, Shape]:
            order = tuple(labels.index(k) for group in groups for k in group)
            return order, tuple(math.prod(extents[k] for k in group) for group in groups)

        a = matrices(self.left, batch, rows, summed)
        b = matrices(self.right, batch, summed, columns)
        natural, (_, m, k), n = batch + rows + columns, a[1], b[1][2]
        shape, order = tuple(extents[i] for i in natural), tuple(map(natural.index, self.out))
        return AsMatmul(a, b, shape, order, self._accumulator(x.dtype, m, k, n))

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        left, right, shape, order, wide = self.as_matmul(x, y)
        a, b = x.transpose(left[0]).reshape(left[1]), y.transpose(right[0]).reshape(right[1])
        product = a @ b if wide == x.dtype else np.matmul(a, b, dtype=wide).astype(x.dtype)
        return product.reshape(shape).transpose(order)

    def simplify(self, x: Tracer, y: Tracer) -> Value:
        def untransposed(z: Tracer, labels: Labels) -> tuple[Tracer, Labels]:
            eqn = z.producer
            if eqn and isinstance(eqn.primitive, Transpose):
                back = eqn.primitive.inverse.order
                return Tracer(z.recorder, eqn.invars[0]), tuple(labels[axis] for axis in back)
            return z, labels

        (a, left), (b, right) = untransposed(x, self.left), untransposed(y, self.right)
        return None if a is x and b is y else contract(a, left, b, right, self.out)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x, y), (dx, dy) = primals, tangents
        return masks.added(None if dx is None else self(dx, y), None if dy is None else self(x, dy))

    def transpose(self, cotangent: Value, x: Value, y: Value) -> list[Value]:
        if type(y) is not Linear:
            return [contract(cotangent, self.out, y, self.right, self.left), None]
        if type(x) is Linear:
            raise DifferentiationError("a product of two inputs is not linear")
        return [None, contract(x, self.left, cotangent, self.out, self.right)]

    def batch(self, size: int, x: Value, y: Value) -> Value:
        def labelled(z: Value, labels: Labels) -> tuple[Value, Labels]:
            return (z.value, (-1, *labels)) if type(z) is Mapped else (z, labels)

        return contract(*labelled(x, self.left), *labelled(y, self.right), (-1, *self.out))

    def expand(self, x: Value, y: Value) -> Value:
        extents = self._extents(x, y)
        _, m, k, n = (math.prod(extents[label] for label in role) for role in self._roles())
        if (wide := self._accumulator(x.dtype, m, k, n)) != x.dtype:
            return self(x.astype(wide), y.astype(wide)).astype(x.dtype)
        threshold = BLAS_PRODUCTS if x.dtype.kind == "f" else 2**12
        if x.dtype.kind in "fc" and m * k * n >= threshold and min(m, k, n) >= 16:
            return self._by_blas(x, y)
        if min(m, n) < 8 or k <= 4:
            return None
        # Vector lanes run along one free axis: the result's last if possible, for its stores.
        free = [label for label in self.out if (label in self.left) != (label in self.right)]
        along = max(free[::-1], key=lambda label: min(extents[label], 8))
        (z, labels), other = [(x, self.left), (y, self.right)][:: 1 if along in self.left else -1]
        width = native.target().vector_bytes * 2 // z.dtype.itemsize
        is_large = k * extents[along] * z.dtype.itemsize > PANELLED_BYTES
        if is_large and min(m, n) >= 32 and extents[along] > 2 * width:
            return self._in_panels(*other, z, labels, along, width)
        if labels[-1] == along or (other[1][-1] in free and extents[other[1][-1]] >= width):
            return None
        # Otherwise lanes would run along the sum, and be added together for every result.
        turned = [*(label for label in labels if label != along), along]
        stored = Stored()(transpose(z, map(labels.index, turned)))
        return contract(*other, stored, turned, self.out)

    def by_columns(self, x: ArrayType, y: ArrayType) -> tuple[int, Contract] | None:
        """For a thin matrix and a vector: which is the matrix, and the product of its transpose.

        Its rows fill few lanes, so a loop that reads it at every step had better turn it first.
        """
        if {x.ndim, y.ndim} != {1, 2}:
            return None
        position = int(y.ndim == 2)
        rows, width = (x, y)[position].shape
        if not 1 < width < THIN or rows < TALL * max(width, TALL):
            return None
        labels = [self.left, self.right]
        labels[position] = labels[position][::-1]
        return position, Panelled(labels[0], labels[1], self.out)

    def _in_panels(
        self, x: Value, left: Labels, y: Value, right: Labels, along: int, width: int
    ) -> Value:
        """Copy `y` into strips that are one tile wide, so that the inner loop reads it in order."""
        axis, extent = right.index(along), y.shape[right.index(along)]
        count = -(-extent // width)
        if extent % width:
            padded = (*y.shape[:axis], count * width, *y.shape[axis + 1 :])
            y = Pad(tuple(map(range, y.shape)), padded)(y, y.dtype.type(0))
        y = reshape(y, (*y.shape[:axis], count, width, *y.shape[axis + 1 :]))
        rest = [k for k in range(y.ndim) if k not in (axis, axis + 1)]
        panels = Stored()(transpose(y, (axis, *rest, axis + 1)))
        at, panel = self.out.index(along), len({*left, *right})
        out = (*self.out[:at], panel, *self.out[at:])
        strips = (panel, *(label for label in right if label != along), along)
        product = Panelled(left, strips, out)(x, panels)
        shape = (*product.shape[:at], count * width, *product.shape[at + 2 :])
        return take_range(reshape(product, shape), at, range(extent))

    def _by_blas(self, x: Value, y: Value) -> Value:
        (batch, rows, summed, columns), extents = self._roles(), self._extents(x, y)
        if self.out == batch + columns + rows:
            return contract(y, self.right, x, self.left, self.out)

        def matrices(z: Value, labels: Labels, first: Labels, second: Labels) -> tuple[Value, bool]:
            flipped = labels == batch + second + first
            groups = (batch, second, first) if flipped else (batch, first, second)
            z = transpose(z, [labels.index(k) for group in groups for k in group])
            return reshape(z, [math.prod(extents[k] for k in group) for group in groups]), flipped

        a, flip_a = matrices(x, self.left, rows, summed)
        b, flip_b = matrices(y, self.right, summed, columns)
        natural = batch + rows + columns
        product = reshape(Gemm(flip_a, flip_b)(a, b), [extents[k] for k in natural])
        return transpose(product, map(natural.index, self.out))

    def lower(self, x: Operand, y: Operand) -> Plan:
        extents = self._extents(x, y)
        long = {label for label, extent in extents.items() if extent > 4}
        # If one operand has every long axis, this is a reduction of it, and fuses like one.
        covering = [labels for labels in (self.left, self.right) if long <= set(labels)]
        order = list(dict.fromkeys((*max(covering, key=len, default=self.out), *extents)))
        left, right, out = ([*map(order.index, ks)] for ks in (self.left, self.right, self.out))

        def term(at: Position) -> Element:
            a, b = x[tuple(at[axis] for axis in left)], y[tuple(at[axis] for axis in right)]
            return Expr("mul", (a, b), a.dtype, CONTRACTED) if x.dtype.kind == "f" else a * b

        domain = tuple(extents[label] for label in order)
        return reduction(domain, out, term, "add", x.dtype, alone=not covering)


class Panelled(Contract):
    """A contraction whose operands are already laid out for the compiler."""

    expand, simplify = Primitive.expand, Primitive.simplify  # type: ignore[assignment]


@dataclass(frozen=True)
class Gemm(Primitive):
    """Products of stacked matrices by BLAS. It appears only in programs about to be compiled."""

    flip_a: bool
    flip_b: bool

    def result_type(self, a: ArrayType, b: ArrayType) -> ArrayType:
        return a.with_shape((a.shape[0], a.shape[1 + self.flip_a], b.shape[2 - self.flip_b]))

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.mT if self.flip_a else a) @ (b.mT if self.flip_b else b)

    def lower(self, a: Operand, b: Operand) -> Plan:
        count, m, n = a.shape[0], a.shape[1 + self.flip_a], b.shape[2 - self.flip_b]
        k, one, zero = a.shape[2 - self.flip_a], a.dtype.type(1), a.dtype.type(0)
        flips = [b"T" if flip else b"N" for flip in (self.flip_b, self.flip_a)]

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            strides = [size * a.dtype.itemsize for size in (m * k, k * n, m * n)]
            with (
                emitter.blas_for(max(m, n) * k),
                emitter.each(inputs + outputs, Stack(count, strides)) as (left, right, out),
            ):
                # BLAS reads by columns, so it is asked for the transposed product.
                operands = (right, b.shape[2], left, a.shape[2], zero, out, n)
                emitter.fortran("blas", "gemm", a.dtype, *flips, n, m, k, one, *operands)

        labels = (0, 2, 1) if self.flip_a else (0, 1, 2), (0, 3, 2) if self.flip_b else (0, 2, 3)
        formula = Contract(*labels, (0, 1, 3)).lower(a, b)
        return Routine(emit, work=count * m * k * n / 16, reads=formula)
