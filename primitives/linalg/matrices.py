"""Small operations on stacks of matrices, in which the rules of this package are written."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.trace import eagerly
from functrans.core.types import ArrayType, Shape, Value, type_of
from functrans.lowering.scalar import part_dtype
from functrans.primitives.movement.counting import iota
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.products.contraction import contract
from functrans.primitives.reductions.totals import Max
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import broadcast_to, reshape, transpose
from functrans.transforms.primitives.sums import Sum


class Stacked(Primitive):
    """Treats each matrix of a stack alike. It has its own derivative, but its value is `compute`.

    Eager and compiled calls both run that, so they agree on signs, pivots and what is singular.
    """

    def compute(self, *operands: Value) -> Any:
        """The result in other primitives, which need no derivatives. No operand is empty."""
        raise NotImplementedError

    def expand(self, *operands: Value) -> Any:
        if all(x.size for x in operands):
            return self.compute(*operands)
        # Only a complete basis can have any elements, and the standard one will do.
        types = self.as_list(self.result_type(*map(type_of, operands)))
        results = [identity_like(x) if x.size and x.ndim > 1 else reshaping.zeros(x) for x in types]
        return results if self.multiple else results[0]

    def evaluate(self, *operands: np.ndarray) -> Any:
        with eagerly():
            results = self.expand(*operands)
        return [*map(np.asarray, results)] if self.multiple else np.asarray(results)

    def batch(self, size: int, *operands: Value) -> Any:
        results = self(*(reshaping.batched(x, size) for x in operands))
        return [*map(Mapped, results)] if self.multiple else results


def swap(x: Value) -> Value:
    rank = len(x.shape)
    return transpose(x, (*range(rank - 2), rank - 1, rank - 2))


def conj(x: Value) -> Value:
    return arithmetic.conj(x) if x.dtype.kind == "c" else x


def real(x: Value) -> Value:
    return convert(x, part_dtype(x.dtype))


def adjoint(x: Value) -> Value:
    return conj(swap(x))


def matmul(x: Value, y: Value, *more: Value) -> Value:
    """The product of stacks of one rank, which broadcast."""
    stack = range(len(x.shape) - 2)

    def labelled(z: Value, other: Value, core: str) -> tuple[Value, list[Any]]:
        kept = [axis for axis in stack if z.shape[axis] != 1 or other.shape[axis] == 1]
        return reshape(z, (*(z.shape[axis] for axis in kept), *z.shape[-2:])), [*kept, *core]

    product = contract(*labelled(x, y, "ik"), *labelled(y, x, "kj"), [*stack, *"ij"])
    return matmul(product, *more) if more else product


def as_row(x: Value) -> Value:
    return reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Value) -> Value:
    return reshape(x, (*x.shape, 1))


def as_matrix(x: Value) -> Value:
    """One number for each matrix, ready to broadcast against the stack."""
    return reshape(x, (*x.shape, 1, 1))


def total(x: Value, axes: int = 1) -> Value:
    """The sum over the last few `axes`."""
    return Sum(tuple(range(len(x.shape)))[-axes:])(x)


def largest(x: Value, axes: int = 1) -> Value:
    """The greatest magnitude over the last few `axes`, or 0 if they are empty."""
    x = arithmetic.absolute(x)
    return total(x, axes) if 0 in x.shape else Max(tuple(range(len(x.shape)))[-axes:])(x)


def on_diagonal(shape: Shape) -> Value:
    return iota(shape[-2:], 0) == iota(shape[-2:], 1)


def identity_like(x: Value | ArrayType) -> Value:
    return broadcast_to(convert(on_diagonal(x.shape), x.dtype), x.shape)


def only(where: Value, x: Value) -> Value:
    return select(where, x, x.dtype.type(0))


def valid(where: Value, x: Value) -> Value:
    """`x`, but NaN for the items of the stack that are not marked."""
    where = reshape(where, where.shape + (1,) * (len(x.shape) - len(where.shape)))
    return select(where, x, x.dtype.type(complex(np.nan, np.nan) if x.dtype.kind == "c" else "nan"))


def triangle(x: Value, lower: bool, strict: bool = False) -> Value:
    near, far = (iota(x.shape[-2:], axis) for axis in ((1, 0) if lower else (0, 1)))
    return only(near < far if strict else near <= far, x)


def diagonal(x: Value) -> Value:
    longer = len(x.shape) - 1 - (x.shape[-2] > x.shape[-1])
    return Sum((longer,))(only(on_diagonal(x.shape), x))


def hermitian(x: Value) -> Value:
    """The Hermitian matrix that the lower triangle of `x` stands for."""
    both = select(iota(x.shape[-2:], 0) > iota(x.shape[-2:], 1), x, adjoint(x))
    if x.dtype.kind != "c":
        return both
    return select(on_diagonal(x.shape), convert(real(x), x.dtype), both)
