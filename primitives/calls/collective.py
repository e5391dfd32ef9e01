"""`Collective`: a function of all the examples of a named `vmap` at once.

A `vmap` with a name traces one more input: each example's index. Every collective takes that as an
operand, so it reaches them through loops, branches and calls as any other value does. The `vmap`
for which the index is `Mapped` is the one that the name means.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

from functrans.core.interpret import stage
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.settings import holding
from functrans.core.types import ArrayType, Value
from functrans.transforms.batching import batch_function
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched, move_axis
from functrans.transforms.primitives.sums import Sum
from functrans.transforms.reverse import transpose


class Axis(NamedTuple):
    name: Hashable
    size: int
    #: How many named axes lie around it.
    depth: int


#: The axes of the `vmap`s that are being traced, outermost first, with the index along each.
_open: ContextVar[tuple[tuple[Axis, Value], ...]] = ContextVar("named_axes", default=())


def naming(name: Hashable, size: int, index: Value) -> AbstractContextManager[None]:
    return holding(_open, (*_open.get(), (Axis(name, size, len(_open.get())), index)))


def open_axes() -> tuple[Axis, ...]:
    return tuple(axis for axis, _ in _open.get())


def find_axis(name: Hashable) -> tuple[Axis, Value]:
    """The innermost axis of that name, and the index along it."""
    for axis, index in reversed(_open.get()):
        if axis.name == name:
            return axis, index
    names = ", ".join(repr(axis.name) for axis in open_axes())
    raise NameError(
        f"unbound axis name: {name!r}. Call this inside vmap(..., axis_name={name!r})."
        + (f" The names here are {names}." if names else "")
    )


def across(name: Hashable, function: Callable[[Value], Value], x: Value, *, shared: bool) -> Value:
    axis, index = find_axis(name)
    stack = Var(ArrayType((axis.size, *x.shape), x.dtype))
    (shape, dtype), *_ = stage(function, stack)[0].jaxpr.out_types
    return Collective(axis, function, shared, ArrayType(shape[not shared :], dtype))(x, index)[0]


def innermost_axis(jaxpr: Jaxpr) -> Axis | None:
    """Of the axes that the collectives in `jaxpr` name, the one whose `vmap` ends first."""

    def find() -> Axis | None:
        axes = [eqn.primitive.axis for eqn in jaxpr.eqns if isinstance(eqn.primitive, Collective)]
        inner = [innermost_axis(body) for eqn in jaxpr.eqns for body in eqn.primitive.jaxprs]
        return max(filter(None, axes + inner), key=lambda axis: axis.depth, default=None)

    return jaxpr.derived("innermost_axis", find)


@dataclass(frozen=True, eq=False)
class Collective(Primitive):
    """Applies the linear `function` to the stack of every example's operand.

    That gives one result for them all if it is `shared`, and otherwise a stack of results.
    """

    axis: Axis
    function: Callable[[Value], Value] = field(repr=False)
    shared: bool
    out_type: ArrayType = field(repr=False)
    #: It has one result, but only such a batching rule can say that the examples share it.
    multiple = True

    def result_type(self, x: ArrayType, index: ArrayType) -> list[ArrayType]:
        return [self.out_type]

    def evaluate(self, *operands: Value) -> NoReturn:
        raise NotImplementedError(
            f"a collective over {self.axis.name!r} needs all of its examples at once. They run one "
            "at a time in a branch or a loop that has a callback and differs between them."
        )

    expand = evaluate

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return self(tangents[0], primals[1])

    def transpose(self, cotangents: Sequence[Value], x: Linear, index: Value) -> Sequence[Value]:
        stack = Linear((self.axis.size, *x.shape), x.dtype)

        def transposed(each: Value) -> Value:
            (jaxpr, consts), _ = stage(self.function, Var(ArrayType(stack.shape, stack.dtype)))
            # Every example has a cotangent for the result that they share.
            arriving = Sum((0,))(each) if self.shared else each
            return masks.instantiated(transpose(jaxpr, [*consts, stack], [arriving])[-1], stack)

        backwards = Collective(self.axis, transposed, False, ArrayType(x.shape, x.dtype))
        return [*backwards(*cotangents, index), None]

    def batch(self, size: int, x: Value, index: Value) -> list[Value]:
        # While the axis is open this is an inner `vmap`, which may have repeated the index.
        index = next((original for axis, original in _open.get() if axis is self.axis), index)
        if type(index) is Mapped:
            result = self.function(batched(x, size))
            return [result if self.shared else Mapped(result)]
        if type(x) is not Mapped:
            return self(x, index)

        # The inner axis comes second in the stack.
        def mapped(stack: Value) -> Value:
            results = batch_function(self.function, size, Mapped(move_axis(stack, 1, 0)))
            return results if self.shared else move_axis(results, 0, 1)

        out_type = self.out_type.with_shape((size, *self.out_type.shape))
        return [Mapped(*replace(self, function=mapped, out_type=out_type)(x.value, index))]
