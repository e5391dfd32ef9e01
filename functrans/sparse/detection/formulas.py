"""Evaluate the formula of a plan at every point of its domain at once, on nodes.

Arrays have an axis for the lanes and then those of the domain. They stay of length 1 along any
that they do not vary over, so a product with a dense matrix costs its rows and not its terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from functrans.core.types import Shape
from functrans.lowering.index import Affine, Counter, Index, Position, flat_offset, lookups
from functrans.lowering.plans import Write
from functrans.lowering.scalar import Element, Expr, Pair, in_order, part_dtype, parts
from functrans.sparse.detection.contents import Content, Known, Uniform, nonzero, pick
from functrans.sparse.detection.graph import MAX_POINTS, OTHER, ZERO, Graph, Nodes, require_room

#: The most elements that an index which is not known may be taken to stand for.
_MAX_GUESSES = 2**25
#: What plans do to constants on the way to a condition or an index.
_ON_CONSTANTS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "select": np.where,
    "cast": np.asarray,
}
#: Each gives zero if all its operands are zero.
_KEEPS_ZERO = {"add", "sub", "neg", "abs", "min", "max", "or", "xor", "cast", "sqrt"}


@dataclass(eq=False)
class Reader:
    """The `Operand` that a `lower` rule is given."""

    content: Content
    shape: Shape
    dtype: np.dtype

    def __getitem__(self, position: Position) -> Element:
        offset = flat_offset(position, self.shape)
        dtype = part_dtype(self.dtype)
        load = lambda part: Expr("load", lookups(offset), dtype, (self, offset, part))
        return Pair(load(np.real), load(np.imag)) if self.dtype.kind == "c" else load(np.real)


class _Constant(NamedTuple):
    values: np.ndarray


_Value: TypeAlias = _Constant | Nodes


def _nodes(x: _Value) -> Nodes:
    return nonzero(x.values) if isinstance(x, _Constant) else x


class Domain:
    """The points of `shape`, in each of some lanes."""

    def __init__(self, graph: Graph, lanes: int, shape: Shape) -> None:
        self.graph, self.rank = graph, len(shape) + 1
        counters = [Counter(extent) for extent in shape]
        self.position: Position = tuple(Affine({c: 1}) if c.extent > 1 else 0 for c in counters)
        self._axes = {counter: axis for axis, counter in enumerate(counters, 1)}
        self.lanes = self._along(0, lanes)
        self._values: dict[Expr, _Value] = {}
        self._loads: dict[tuple[Reader, Index], Nodes] = {}

    def _along(self, axis: int, extent: int) -> np.ndarray:
        require_room((extent,))
        return np.arange(extent).reshape([-1 if k == axis else 1 for k in range(self.rank)])

    def nodes(self, element: Element) -> Nodes:
        self._evaluate(parts(element))
        nodes = reduce(self.graph.union, (_nodes(self._values[x]) for x in parts(element)))
        return nodes.reshape((1,) * (self.rank - nodes.ndim) + nodes.shape)

    def written(self, write: Write, shape: Shape) -> tuple[np.ndarray, Nodes, bool]:
        """The flat places in an array of `shape`, what each gets, and whether it surely does."""
        position, element = write.item(self.position)
        nodes, offset = self.nodes(element), flat_offset(position, shape)
        self._evaluate(lookups(offset))
        places, guesses = self._index(offset)
        summed = tuple(axis for axis in range(1, self.rank) if places.shape[axis] == 1)
        nodes = self.graph.merged(nodes, summed)
        if guesses is None:
            return places, nodes, True
        self.graph.guesses += bool(nodes.max() > OTHER)
        require_room(
            (*np.broadcast_shapes(places.shape, nodes.shape), len(guesses)), limit=_MAX_GUESSES
        )
        return places[..., None] + guesses, nodes[..., None], False

    def _evaluate(self, roots: Sequence[Expr]) -> None:
        for expr in in_order(roots):
            if expr not in self._values:
                self._values[expr] = self._value(expr, [self._values[x] for x in expr.args])

    def _index(self, index: Index) -> tuple[np.ndarray, np.ndarray | None]:
        """The known part of `index`, and all that its unknown lookups, if any, may add."""
        known, guesses = np.full((1,) * self.rank, getattr(index, "start", index)), None
        for term, factor in index.terms.items() if isinstance(index, Affine) else ():
            if isinstance(term, Counter):
                values = self._along(self._axes[term], term.extent)
            elif isinstance(found := self._values[term.value], _Constant):
                values = np.clip(found.values.astype(np.int64), 0, term.extent - 1)
            else:
                require_room((term.extent, 1 if guesses is None else len(guesses)))
                steps = factor * np.arange(term.extent)
                guesses = steps if guesses is None else np.add.outer(guesses, steps).ravel()
                continue
            require_room(known.shape, values.shape)
            known = known + factor * values
        return known, guesses

    def _value(self, expr: Expr, args: list[_Value]) -> _Value:
        op, graph = expr.op, self.graph
        if op == "const":
            return _Constant(np.asarray(expr.info).astype(expr.dtype))
        if op == "load":
            return self._load(*expr.info)
        if op in ("index", "within"):
            index, guesses = self._index(expr.info if op == "index" else expr.info[0])
            if guesses is not None:
                return OTHER
            if op == "within":
                return _Constant((index >= 0) & (index < expr.info[1]))
            return _Constant(index.astype(expr.dtype))
        constants = [x.values for x in args if isinstance(x, _Constant)]
        if len(constants) == len(args) and op in _ON_CONSTANTS:
            require_room(*(x.shape for x in constants))
            return _Constant(np.asarray(_ON_CONSTANTS[op](*constants)).astype(expr.dtype))
        nodes = [*map(_nodes, args)]
        if op == "select":
            condition, yes, no = nodes
            if not isinstance(args[0], _Constant):
                either = graph.union(self._product(yes, condition), no)
                return self._product(either, np.asarray(np.maximum(condition, OTHER)))
            if not condition.ndim:
                return yes if condition else no
            require_room(*(x.shape for x in nodes))
            return np.where(condition, yes, no)
        if op in ("mul", "and"):
            return self._product(*nodes)
        if op in ("fma", "fmuladd"):
            return graph.union(self._product(*nodes[:2]), nodes[2])
        if op in ("div", "copysign"):
            return self._product(nodes[0], graph.union(nodes[1], OTHER))
        return reduce(graph.union, nodes, ZERO if op in _KEEPS_ZERO else OTHER)

    def _product(self, a: Nodes, b: Nodes) -> Nodes:
        if not (a.any() and b.any()):
            return ZERO
        for x, y in ((a, b), (b, a)):
            # Zeros only make the pattern tighter, so they can be overlooked if they cost too much.
            is_huge = math.prod(np.broadcast_shapes(x.shape, y.shape)) > MAX_POINTS
            if y.max() == OTHER and (is_huge or y.all()):
                return x
        require_room(a.shape, b.shape)
        return self.graph.union(np.asarray(a * (b != ZERO)), np.asarray(b * (a != ZERO)))

    def _load(self, reader: Reader, offset: Index, part: Callable[..., np.ndarray]) -> _Value:
        content, last = reader.content, math.prod(reader.shape) - 1
        if isinstance(content, Uniform) or last < 0:
            return content.node if isinstance(content, Uniform) else ZERO
        if (reader, offset) in self._loads:
            return self._loads[reader, offset]
        # A formula may read outside an array, but does not use what it finds there.
        places, guesses = self._index(offset)
        if guesses is None and isinstance(content, Known):
            return _Constant(part(pick(content.flat, self.lanes, places.clip(0, last))))
        if guesses is None:
            nodes = content.read(self.lanes, places.clip(0, last))
        elif not content.varies:
            nodes = OTHER
        else:
            self.graph.guesses += 1
            require_room((places.size, len(guesses)), limit=_MAX_GUESSES)
            every = content.read(self.lanes[..., None], (places[..., None] + guesses).clip(0, last))
            nodes = self.graph.merged(every, (self.rank,))[..., 0]
        self._loads[reader, offset] = nodes
        return nodes
