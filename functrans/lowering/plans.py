"""Plans: what a primitive's `lower` rule tells the compiler. None of them fixes a loop order."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Protocol, TypeAlias

import numpy as np

from functrans.core.jaxpr import Jaxpr
from functrans.core.types import ArrayType, Shape
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.index import Position
from functrans.lowering.scalar import Element, Expr, Pair, constant


class Operand(Protocol):
    """An array that a plan may read, in the functions that it holds."""

    shape: Shape
    dtype: np.dtype

    def __getitem__(self, position: Position) -> Element:
        """One element. Outside the array it is arbitrary, but safe to read."""


def read_broadcast(x: Operand, position: Position) -> Element:
    """The element of `x` that broadcasting puts at `position`."""
    own = position[len(position) - len(x.shape) :]
    return x[own if 1 not in x.shape else tuple(0 if n == 1 else i for i, n in zip(own, x.shape))]


@dataclass(frozen=True)
class Map:
    """Each element is a formula of its position, so the result need never be stored."""

    element: Callable[[Position], Element]
    #: Roughly the instructions for one element. Zero means that it only moves data.
    cost: float = 0
    #: How many elements of each operand one element reads.
    reads: int = 1
    #: Whether it reads each operand at its own position, or the operand is a scalar.
    aligned: bool = False


@dataclass(frozen=True)
class Alias:
    """The result has the bytes of the operand. With `element`, neither needs to be stored."""

    element: Callable[[Position], Element] | None = None


@dataclass(frozen=True)
class Write:
    """At every point of `domain`, `item` gives a position in the result and an element for it.

    In a `Reduction`, two points may get one position only if they differ in axes that the
    position does not depend on.
    """

    domain: Shape
    item: Callable[[Position], tuple[Position, Element]]
    #: How the element meets what is there: one of `COMBINERS`, or None to replace it.
    combine: str | None = None


@dataclass(frozen=True)
class Reduction:
    """The result starts as the identity of `write.combine`."""

    write: Write
    #: A product of matrices wants the loop order and the registers to itself.
    alone: bool = False


@dataclass(frozen=True)
class Updates:
    """The result starts as the operand at `initial`, broadcast, or undefined if that is None.

    It is then written to. The compiler may run `writes` in any order.
    """

    initial: int | None
    writes: Sequence[Write]
    #: The same result as a formula, for where it could not be made in place.
    formula: Map | None = None


@dataclass(frozen=True)
class Blocks:
    """Every array is `(outer, length, inner)`, with a length of its own.

    A result reads only along the middle axis: all of it, or with a `direction` of 1 or -1, only
    from the first or the last element up to its own.
    """

    outer: int = 1
    inner: int = 1
    direction: int = 0
    #: The positions of the operands that are not in blocks. A result may read any of them.
    shared: tuple[int, ...] = ()


@dataclass(frozen=True)
class Routine:
    """Native code on whole C-contiguous arrays."""

    #: Writes it, given the addresses of the inputs and of the outputs.
    emit: Callable[[Emitter, list[Pointer], list[Pointer]], None]
    #: Roughly its nanoseconds.
    work: float
    #: Further outputs, for the routine's own use.
    scratch: Sequence[ArrayType] = ()
    #: Maps an output to the operand that it starts as. That input's address is the output's.
    reuses: Mapping[int, int] = field(default_factory=dict)
    #: What each result reads, as blocks or as a plan of the same result. By default, everything.
    reads: Blocks | Plan = Blocks()
    #: If every array has so many independent rows, the routine for one of n equal parts of them.
    rows: int = 1
    for_part: Callable[[int], Routine] | None = None


@dataclass(frozen=True)
class Repeat:
    """`while test(*operands): carries = body(*operands)`. The carries are the last operands."""

    test: Jaxpr
    body: Jaxpr
    #: Whether it is a loop of scalars that must end soon, and repays LLVM's optimiser.
    is_hot: bool = False


@dataclass(frozen=True)
class Branch:
    """The first operand, which is in range, chooses a jaxpr to apply to the others."""

    cases: Sequence[Jaxpr]
    #: Maps an output to the input of the cases whose memory it takes over, and may update.
    reuses: Mapping[int, int]


@dataclass(frozen=True)
class Spread:
    """`body` makes each of `count` equal parts of the results from a part of what `is_cut`."""

    body: Jaxpr
    count: int
    is_cut: Sequence[bool]


Plan: TypeAlias = Map | Alias | Reduction | Updates | Routine | Repeat | Branch | Spread

COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def identity(combine: str, dtype: np.dtype) -> Any:
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if dtype.kind == "b":
        return combine == "min"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min
    return np.inf if combine == "min" else -np.inf


def combined(combine: str, a: Element, b: Element) -> Element:
    if type(a) is Pair:
        if combine not in ("add", "mul"):
            raise NotImplementedError(f"the {combine} of complex numbers cannot be compiled")
        return a + b if combine == "add" else a * b
    if combine == "add" and b.op == "mul" and b.info == CONTRACTED:
        return Expr("fmuladd", (*b.args, a), a.dtype)
    return Expr(combine, (a, b), a.dtype)


#: Marks a product that may be fused with the sum that it enters.
CONTRACTED = "contracted"


def unrolled_axes(shape: Shape) -> int:
    """How many of the last axes are so short that the compiler writes out each element."""
    if math.prod(shape) <= 8:
        return len(shape)
    if max(shape) <= 4 and math.prod(shape) > 64:
        # There is no long axis to vectorise, but loops over short ones merge into long ones.
        return 0
    size = 1
    for count, extent in enumerate(reversed(shape)):
        size *= extent
        if extent > 4 or size > 16:
            return count
    return len(shape)


def reduction(
    domain: Shape,
    kept: Sequence[int],
    term: Callable[[Position], Element],
    combine: str,
    dtype: np.dtype,
    *,
    alone: bool = False,
) -> Plan:
    """Combine `term` over the axes of `domain` that are not `kept`. Short sums are written out."""
    summed = [axis for axis in range(len(domain)) if axis not in kept]
    extents = [domain[axis] for axis in summed]
    count, short = math.prod(extents), len(domain) - unrolled_axes(domain)
    results = math.prod(domain[axis] for axis in kept)
    if count > 4 and min(summed) < short and (count > 8 or results > 8):
        write = Write(domain, lambda at: (tuple(at[axis] for axis in kept), term(at)), combine)
        return Reduction(write, alone)

    def element(position: Position) -> Element:
        points = (dict(zip((*kept, *summed), position + rest)) for rest in np.ndindex(*extents))
        terms = [term(tuple(point[axis] for axis in range(len(domain)))) for point in points]
        # NumPy's sums start from +0, which shows when every term is -0.
        if not terms or (combine == "add" and getattr(terms[0], "info", None) != CONTRACTED):
            terms.insert(0, constant(identity(combine, dtype), dtype))
        return reduce(lambda a, b: combined(combine, a, b), terms)

    return Map(element, cost=count, reads=count)
