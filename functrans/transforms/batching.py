"""Batching: run a jaxpr on many examples at once. The batch is always the first axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from functrans.core import tree
from functrans.core.interpret import interpret, stage
from functrans.core.jaxpr import Equation, Jaxpr
from functrans.core.primitive import Mapped
from functrans.core.trace import adopt
from functrans.core.tree import Tree
from functrans.core.types import Value
from functrans.transforms.primitives.reshaping import batched


def batch(jaxpr: Jaxpr, size: int, operands: Sequence[Value]) -> list[Value]:
    """The outputs for `size` examples. Those that depend on a `Mapped` operand are `Mapped`."""
    return interpret(jaxpr, operands, partial(batch_equation, size))


def batch_equation(size: int, eqn: Equation, operands: Sequence[Value]) -> Any:
    if Mapped not in map(type, operands):
        return eqn.primitive(*operands)
    results = eqn.primitive.batch(size, *operands)
    return results if eqn.primitive.multiple else Mapped(results)


def batch_function(function: Callable[..., Tree], size: int, *operands: Tree) -> Tree:
    """Apply a function of one example to trees with `Mapped` leaves. Every result has the batch."""
    leaves, structure = tree.flatten(operands, lambda x: type(x) is Mapped)
    examples = structure.unflatten([_Example(x) for x in leaves])
    closed, out_structure = stage(function, *examples)
    results = batch(closed.jaxpr, size, [*map(adopt, closed.consts), *leaves])
    return out_structure.unflatten([batched(x, size) for x in results])


class _Example:
    """A leaf with the type of one example."""

    def __init__(self, x: Value) -> None:
        self.shape, self.dtype = x.shape, x.dtype
