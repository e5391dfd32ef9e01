"""Masks keep the NaN of a branch that was not selected out of a derivative.

Scaling a zero by an infinite slope gives NaN. So a derivative that `select` has zeroed carries
the condition along, through elementwise rules, and is zeroed only when something else needs it.
Every function here takes None for zero, a plain value, or a `Masked` one. They are written
in the four primitives that follow them, whose rules are written in them in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from functrans.core.jaxpr import Equation, Var
from functrans.core.primitive import Linear, Masked
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Shaped, Value, broadcast_shapes
from functrans.lowering import scalar
from functrans.lowering.scalar import BOOL, Element, Expr
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.broadcasting import Broadcasting

#: How many updates back two arrays are followed, to see whether they were once the same.
_UPDATES = 32


def applied(x: Value) -> Value:
    if type(x) is not Masked:
        return x
    return x.value if x.clean else select(x.mask, x.value, x.dtype.type(0))


def instantiated(x: Value, like: Shaped) -> Value:
    """`x` as a plain array, with zeros of the type of `like` for None."""
    return reshaping.zeros(like) if x is None else applied(x)


def scaled(linear: Callable[[Value], Value], x: Value, *, keeps_zeros: bool = False) -> Value:
    """Apply an elementwise linear function under the mask."""
    if type(x) is not Masked:
        return None if x is None else linear(x)
    value = linear(x.value)
    return None if value is None else Masked(value, x.mask, x.clean and keeps_zeros)


def spread(x: Value, shape: Shape) -> Value:
    return scaled(lambda value: reshaping.broadcast_to(value, shape), x, keeps_zeros=True)


def restricted(x: Value, condition: Value) -> Value:
    """`x` where `condition` holds."""
    if x is None:
        return None
    x = spread(x, broadcast_shapes("select", x.shape, condition.shape))
    if type(x) is Masked:
        return Masked(x.value, bitwise_and(x.mask, condition))
    return Masked(x, condition)


def chosen(condition: Value, yes: Value, no: Value) -> Value:
    if yes is None or no is None:
        return restricted(yes, condition) if no is None else restricted(no, ~condition)
    if type(yes) is not Masked and type(no) is not Masked:
        return select(condition, yes, no)
    a, b = (x if type(x) is Masked else Masked(x, np.True_, True) for x in (yes, no))
    value = select(condition, a.value, b.value)
    return Masked(value, select(condition, a.mask, b.mask), a.clean and b.clean)


def mask_of(x: Value, like: Shaped) -> Value:
    """Where `x` may be other than zero, in the shape of `like`."""
    mask = x.mask if type(x) is Masked else np.bool_(x is not None)
    return reshaping.broadcast_to(mask, like.shape)


def is_whole(x: Value) -> bool:
    return x is not None and type(x) is not Masked


def added(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return b if a is None else a
    if type(a) is not Masked or type(b) is not Masked:
        return add(applied(a), applied(b))
    if a.mask is b.mask or (
        type(a.mask) is type(b.mask) is Tracer and a.mask.variable is b.mask.variable
    ):
        return Masked(add(a.value, b.value), a.mask, a.clean and b.clean)
    union = bitwise_or(a.mask, b.mask)
    return Masked(add(applied(a), applied(b)), union, clean=True)


class Add(Broadcasting):
    ufunc = np.add
    commutative = True

    def element(self, x: Element, y: Element) -> Element:
        return x + y

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return spread(added(*tangents), out.shape)

    def transpose(self, cotangent: Value, x: Value, y: Value) -> list[Value]:
        return [cotangent, cotangent]


class Select(Broadcasting):
    """`select(condition, yes, no)`."""

    def result_type(self, condition: ArrayType, yes: ArrayType, no: ArrayType) -> ArrayType:
        if condition.dtype != BOOL:
            raise TypeError(f"select: the condition is {condition.dtype}, not bool")
        return super().result_type(yes, no, yes.with_shape(condition.shape))

    def evaluate(self, condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
        return np.where(condition, yes, no)

    def simplify(self, condition: Value, yes: Tracer, no: Tracer) -> Value:
        shape = broadcast_shapes(self.name, condition.shape, yes.shape, no.shape)
        if condition.variable.literal is not None or yes.variable is no.variable:
            return reshaping.broadcast_to(yes if condition.variable.literal else no, shape)
        if not yes.shape == no.shape == shape or yes.size <= 64:
            return None
        # Choosing between updates of one array need touch only what they touch.
        histories = _history(yes), _history(no)
        if (origin := next(filter(histories[1].__contains__, histories[0]), None)) is None:
            return None
        x = Tracer(yes.recorder, origin)
        for history, holds in zip(histories, (condition, ~condition)):
            for primitive, invars, *_ in reversed(history[origin]):
                old, *others = (Tracer(x.recorder, var) for var in invars)
                where = _viewed_as(holds, shape, old.shape)
                x = primitive.update_if(where, reshaping.reshape(x, old.shape), *others)
        return reshaping.reshape(x, shape)

    def element(self, condition: Expr, yes: Element, no: Element) -> Element:
        return scalar.select(condition, yes, no)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return spread(chosen(primals[0], *tangents[1:]), out.shape)

    def transpose(self, cotangent: Value, condition: Value, yes: Value, no: Value) -> list[Value]:
        return [
            None,
            restricted(cotangent, condition) if type(yes) is Linear else None,
            restricted(cotangent, ~condition) if type(no) is Linear else None,
        ]


def _history(x: Tracer) -> dict[Var, list[Equation]]:
    """The arrays that `x` is a view or an update of, nearest first, each with the updates since."""
    history: dict[Var, list[Equation]] = {x.variable: []}
    while len(history) <= _UPDATES and (eqn := x.producer) and not eqn.primitive.multiple:
        is_update = bool(eqn.primitive.reuses) and 2 * eqn.invars[1].type.size <= x.size
        if not is_update and not eqn.primitive.is_view:
            break
        history[eqn.invars[0]] = history[x.variable] + [eqn] * is_update
        x = Tracer(x.recorder, eqn.invars[0])
    return history


def _viewed_as(condition: Value, shape: Shape, view: Shape) -> Value:
    """A `condition` on an array of `shape`, for a `view` of that array."""
    own = (1,) * (len(shape) - condition.ndim) + condition.shape
    leading = max((axis + 1 for axis, extent in enumerate(own) if extent != 1), default=0)
    if not condition.shape or shape == view:
        return condition
    if shape[:leading] == view[:leading]:
        return reshaping.reshape(condition, own[:leading] + (1,) * (len(view) - leading))
    return reshaping.reshape(reshaping.broadcast_to(condition, shape), view)


class _Bitwise(Broadcasting):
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
