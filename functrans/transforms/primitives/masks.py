"""Masks keep the NaN of a branch that was not selected out of a derivative.

Scaling a zero by an infinite slope gives NaN. So a derivative that `select` has zeroed carries
the condition along, through elementwise rules, and is zeroed only when something else needs it.
Every function here takes None for zero, a plain value, or a `Masked` one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from functrans.core import tree
from functrans.core.tracer import Tracer
from functrans.core.types import Shape, Value, broadcast_shapes
from functrans.transforms.primitives import elementwise, reshaping


@dataclass(frozen=True, slots=True, eq=False)
class Masked:
    """`value` where `mask` holds, and exactly zero elsewhere. `mask` broadcasts to `value`."""

    value: Value
    mask: Value
    #: Whether `value` is already zero outside the mask.
    clean: bool = False

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype


tree.register(
    Masked, lambda x: ((x.value, x.mask), x.clean), lambda clean, xs: Masked(xs[0], xs[1], clean)
)


def applied(x: Value) -> Value:
    if type(x) is not Masked:
        return x
    return x.value if x.clean else elementwise.select(x.mask, x.value, x.dtype.type(0))


def instantiated(x: Value, like: Value) -> Value:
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
        return Masked(x.value, elementwise.bitwise_and(x.mask, condition))
    return Masked(x, condition)


def chosen(condition: Value, yes: Value, no: Value) -> Value:
    if yes is None or no is None:
        return restricted(yes, condition) if no is None else restricted(no, ~condition)
    if type(yes) is not Masked and type(no) is not Masked:
        return elementwise.select(condition, yes, no)
    a, b = (x if type(x) is Masked else Masked(x, np.True_, True) for x in (yes, no))
    value = elementwise.select(condition, a.value, b.value)
    return Masked(value, elementwise.select(condition, a.mask, b.mask), a.clean and b.clean)


def mask_of(x: Value, like: Value) -> Value:
    """Where `x` may be other than zero, in the shape of `like`."""
    mask = x.mask if type(x) is Masked else np.bool_(x is not None)
    return reshaping.broadcast_to(mask, like.shape)


def is_whole(x: Value) -> bool:
    return x is not None and type(x) is not Masked


def added(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return b if a is None else a
    if type(a) is not Masked or type(b) is not Masked:
        return elementwise.add(applied(a), applied(b))
    if a.mask is b.mask or (
        type(a.mask) is type(b.mask) is Tracer and a.mask.variable is b.mask.variable
    ):
        return Masked(elementwise.add(a.value, b.value), a.mask, a.clean and b.clean)
    union = elementwise.bitwise_or(a.mask, b.mask)
    return Masked(elementwise.add(applied(a), applied(b)), union, clean=True)
