"""What all elementwise primitives share, and the few that the transforms themselves emit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from functrans.core.primitive import Linear, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Value, broadcast_shapes
from functrans.lowering import scalar
from functrans.lowering.plans import Map, Operand, Plan
from functrans.lowering.scalar import BOOL, Element, Expr
from functrans.transforms.primitives import masks, reshaping


class Elementwise(Primitive):
    """Its operands have one dtype, and broadcast against each other.

    Its transpose rule may leave cotangents at the broadcast shape.
    """

    takes_masks = True
    folds = True
    #: The kinds of dtype that it takes.
    kinds: str = "biufc"
    #: Roughly its instructions for one element.
    cost: float = 1
    ufunc: Callable[..., Any]

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def result_type(self, x: ArrayType, *others: ArrayType) -> ArrayType:
        shape, dtype = x
        for other in others:
            if other.dtype != dtype:
                raise TypeError(f"{self.name}: the dtypes {dtype} and {other.dtype} differ")
            if other.shape != shape:
                shape = broadcast_shapes(self.name, shape, other.shape)
        if dtype.kind not in self.kinds:
            raise TypeError(f"{self.name} does not take {dtype}")
        return ArrayType(shape, self.result_dtype(dtype))

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self.ufunc(*operands)

    def element(self, *operands: Element) -> Element:
        raise NotImplementedError

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        """The tangent that the operand at `position` contributes, if its own is `t`."""
        return super().tangent(out, operands, [t])

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        total = None
        for position, t in enumerate(tangents):
            total = masks.added(
                total, masks.scaled(partial(self.partial, position, out, primals), t)
            )
        return masks.spread(total, out.shape)

    def batch(self, size: int, *operands: Value) -> Value:
        rank = max(len(x.shape) for x in operands)
        return self(*(reshaping.aligned_batch(x, rank) for x in operands))

    def lower(self, *operands: Operand) -> Plan:
        sizes = {x.shape for x in operands if any(n != 1 for n in x.shape)}
        return Map(
            lambda at: self.element(*[reshaping.read_broadcast(x, at) for x in operands]),
            self.cost,
            aligned=len(sizes) <= 1,
        )


class Add(Elementwise):
    ufunc = np.add
    commutative = True

    def element(self, x: Element, y: Element) -> Element:
        return x + y

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return masks.spread(masks.added(*tangents), out.shape)

    def transpose(self, cotangent: Value, x: Value, y: Value) -> list[Value]:
        return [cotangent, cotangent]


class Select(Elementwise):
    """`select(condition, yes, no)`."""

    def result_type(self, condition: ArrayType, yes: ArrayType, no: ArrayType) -> ArrayType:
        if condition.dtype != BOOL:
            raise TypeError(f"select: the condition is {condition.dtype}, not bool")
        return super().result_type(yes, no, yes.with_shape(condition.shape))

    def evaluate(self, condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
        return np.where(condition, yes, no)

    def simplify(self, condition: Tracer, yes: Tracer, no: Tracer) -> Value:
        if condition.variable.literal is None and yes.variable is not no.variable:
            return None
        shape = broadcast_shapes(self.name, condition.shape, yes.shape, no.shape)
        return reshaping.broadcast_to(yes if condition.variable.literal else no, shape)

    def expand(self, condition: Value, yes: Tracer, no: Tracer) -> Value:
        """Choosing between an array and an update of it need touch only what is updated."""
        for new, old in ((yes, no), (no, yes)) if not condition.shape and yes.size > 64 else ():
            updates, x = [], new
            while (
                x.variable is not old.variable and (eqn := x.producer) and eqn.primitive.update_if
            ):
                x, *operands = (Tracer(x.recorder, var) for var in eqn.invars)
                updates.append((eqn.primitive, operands))
            if updates and x.variable is old.variable:
                for primitive, operands in reversed(updates):
                    x = primitive.update_if(condition if new is yes else ~condition, x, *operands)
                return x
        return None

    def element(self, condition: Expr, yes: Element, no: Element) -> Element:
        return scalar.select(condition, yes, no)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return masks.spread(masks.chosen(primals[0], *tangents[1:]), out.shape)

    def transpose(self, cotangent: Value, condition: Value, yes: Value, no: Value) -> list[Value]:
        return [
            None,
            masks.restricted(cotangent, condition) if type(yes) is Linear else None,
            masks.restricted(cotangent, ~condition) if type(no) is Linear else None,
        ]


@dataclass(frozen=True)
class Convert(Elementwise):
    """NumPy's `astype`. From complex to real it drops the imaginary part."""

    dtype: np.dtype

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return self.dtype

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return (x if self.dtype.kind in "bc" else x.real).astype(self.dtype)

    def element(self, x: Element) -> Element:
        return scalar.convert(x, self.dtype)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return masks.scaled(self, tangents[0], keeps_zeros=True)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [masks.scaled(Convert(x.dtype), cotangent, keeps_zeros=True)]


def convert(x: Value, dtype: np.dtype) -> Value:
    return x if x.dtype == dtype else Convert(dtype)(x)


class _Bitwise(Elementwise):
    kinds = "biu"
    commutative: ClassVar[bool] = True


class And(_Bitwise):
    ufunc = np.bitwise_and

    def element(self, x: Expr, y: Expr) -> Expr:
        return x & y


class Or(_Bitwise):
    ufunc = np.bitwise_or

    def element(self, x: Expr, y: Expr) -> Expr:
        return x | y


add, select, bitwise_and, bitwise_or = Add(), Select(), And(), Or()
