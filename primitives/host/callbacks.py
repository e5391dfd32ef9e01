"""Primitives that call Python from a running program, and what they share with foreign kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from functrans.core import tree
from functrans.core.array import freeze
from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Mapped, Primitive
from functrans.core.trace import eagerly
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import ArrayType, Value, supported_dtype, type_of
from functrans.lowering.plans import Operand, Plan, Routine
from functrans.primitives.control.scan import one_at_a_time
from functrans.transforms.primitives.reshaping import batched, reshape

VMAP_METHODS = ("sequential", "sequential_unrolled", "expand_dims", "broadcast_all")
#: Roughly the nanoseconds of a call into Python.
_WORK = 4000


def declared_types(declared: Tree, what: str) -> tuple[tuple[ArrayType, ...], TreeDef]:
    """The types in a user's tree of objects that have a shape and a dtype."""
    is_type = lambda x: hasattr(x, "shape") and hasattr(x, "dtype")
    leaves, structure = tree.flatten(declared, is_type)
    for leaf in leaves:
        if not is_type(leaf):
            raise TypeError(
                f"{what} must have a shape and a dtype for each result, as "
                f"ShapeDtypeStruct(shape, dtype) or an array does, but it holds {leaf!r:.60}"
            )
        if min(leaf.shape, default=0) < 0:
            raise ValueError(f"{what} has the negative shape {leaf.shape}")
    return tuple(ArrayType(tuple(x.shape), supported_dtype(x.dtype)) for x in leaves), structure


@dataclass(frozen=True)
class Opaque(Primitive):
    """A user's code, which no transform can see into. `vmap` runs it once for each example."""

    label: str
    out_types: tuple[ArrayType, ...] = field(repr=False)
    multiple = True
    # It may raise, so it must not be hoisted out of a loop that runs no step.
    mergeable = False
    is_pure = False

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.out_types)

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> Any:
        raise DifferentiationError(
            f"{self.label} has no derivative, since functrans cannot see into it. Give it one with "
            "custom_jvp, custom_vjp or PyLayer, or pass its arguments through lax.stop_gradient."
        )

    def batch(self, size: int, *operands: Value) -> list[Value]:
        return one_at_a_time(self, size, operands)


@dataclass(frozen=True)
class Callback(Opaque):
    """`function(out_types, *arrays)` gives a list of arrays of those types."""

    function: Callable[..., Sequence[np.ndarray]] = field(repr=False)

    def evaluate(self, *operands: np.ndarray) -> Sequence[np.ndarray]:
        # The function may keep its arguments, whereas a program reuses their memory.
        with eagerly():
            return self.function(self.out_types, *(freeze(x.copy()) for x in operands))

    def lower(self, *operands: Operand) -> Plan:
        call = in_python(self.evaluate, [*map(type_of, operands)], self.out_types)
        return Routine(lambda emitter, ins, outs: emitter.call_python(call, ins + outs), _WORK)


def in_python(
    function: Callable[..., Sequence[np.ndarray]],
    in_types: Sequence[ArrayType],
    out_types: Sequence[ArrayType],
) -> Callable[[int], None]:
    """`function` for `Emitter.call_python`. It sees the program's memory, and must not keep it."""
    count, types = len(in_types), [*in_types, *out_types]
    Words = ctypes.c_void_p * len(types)

    def call(words: int) -> None:
        arrays = [*map(_array_at, Words.from_address(words), types)]
        for output, result in zip(arrays[count:], function(*arrays[:count])):
            output[...] = result

    return call


def _array_at(address: int | None, type_: ArrayType) -> np.ndarray:
    if not (address and type_.size):
        return np.empty(*type_)
    memory = (ctypes.c_char * type_.nbytes).from_address(address)
    return np.frombuffer(memoryview(memory), type_.dtype).reshape(type_.shape)


class DebugCallback(Callback):
    effectful = True


@dataclass(frozen=True)
class PureCallback(Callback):
    vmap_method: str | None = field(repr=False)

    def batch(self, size: int, *operands: Value) -> list[Value]:
        if self.vmap_method is None:
            raise NotImplementedError(
                f"vmap of the pure_callback {self.label} needs a vmap_method: one of "
                f"{', '.join(VMAP_METHODS)}"
            )
        if self.vmap_method.startswith("sequential"):
            return super().batch(size, *operands)
        expands = self.vmap_method == "expand_dims"
        arrays = [
            reshape(x, (1, *x.shape)) if expands and type(x) is not Mapped else batched(x, size)
            for x in operands
        ]
        out_types = tuple(type_.with_shape((size, *type_.shape)) for type_ in self.out_types)
        return [*map(Mapped, replace(self, out_types=out_types)(*arrays))]
