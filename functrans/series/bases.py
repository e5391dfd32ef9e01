"""Which coefficients a series has, which of them meet in a product, and how they are visited."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from functrans.core import tree
from functrans.core.interpret import stage
from functrans.core.primitive import Mapped
from functrans.core.tree import Tree
from functrans.core.types import Value, Values
from functrans.lowering.scalar import INDEX
from functrans.primitives.control.reversal import row, with_row
from functrans.primitives.control.scan import Scan, row_of
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.movement.layout import Concatenate, Pad, take_range
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched, full, reshape
from functrans.transforms.primitives.sums import Sum

#: A coefficient, a `Mapped` stack of them, or None for zero.
Term: TypeAlias = Value
Terms: TypeAlias = tuple[Term, ...]
Bilinear: TypeAlias = Callable[[Term, Term], Sequence[Term]]

#: A product of two series with more terms is a loop. In one variable, this is order 16.
MOST_UNROLLED = 120


@dataclass(frozen=True, eq=False)
class Series:
    """A `value`, and the `terms` of degree 1 and up. They are zero outside any `mask`."""

    value: Value
    terms: Terms
    mask: Value = None


tree.register(Series, lambda x: ((x.value, x.terms, x.mask), None), lambda _, xs: Series(*xs))


class Turn(NamedTuple):
    """The finding of one coefficient of several series, whose earlier ones are known."""

    degree: Term
    #: The coefficients that are known by now, by the keys of their series.
    terms: dict[Hashable, Term]
    #: What the earlier coefficients of two series add to a bilinear function of them.
    convolve: Callable[[Bilinear, Hashable, Hashable], list[Term]]
    #: All the terms of a series, with zeros for those that are not known yet.
    so_far: Callable[[Hashable], Terms]
    #: Of all the terms of a series, that of this turn.
    pick: Callable[[Terms], Term]


def added(a: Term, b: Term) -> Term:
    return Mapped(a.value + b.value) if type(a) is type(b) is Mapped else masks.added(a, b)


def scan(
    step: Callable[[Tree, Tree], Tree], start: Tree, xs: Tree, length: int, reverse: bool = False
) -> Tree:
    (body, consts), structure = stage(step, start, tree.map_leaves(row_of, xs), compiling=True)
    loop = Scan(body, len(consts), len(tree.leaves(start)), length, reverse)
    return structure.unflatten(loop(*consts, *tree.leaves((start, xs))))


class Basis:
    """The terms of a series, each of which is found from earlier ones."""

    order: int
    #: For each term, how many coefficients it stacks, or None if it is one alone.
    sizes: Sequence[int | None]
    degrees: Sequence[Term]
    #: Whether the terms are the rows of one stack, which a loop fills.
    is_stacked = False

    def pairs(self, position: int) -> Sequence[tuple[int, int]]:
        """The terms whose products make up the one at `position`."""
        raise NotImplementedError

    def filled(self, x: Value) -> Series:
        """`x` with every term an array, and no mask."""
        value, terms = (x.value, x.terms) if type(x) is Series else (x, [None] * len(self.sizes))

        def zero(size: int | None) -> Term:
            one = masks.instantiated(None, value)
            return one if size is None else Mapped(batched(one, size))

        return Series(value, tuple(zero(n) if t is None else t for t, n in zip(terms, self.sizes)))

    def at_once(
        self, advance: Callable[[Turn], None], given: Mapping[Any, Terms], wanted: Sequence
    ) -> list[Terms]:
        """Term by term, with a stack as one term. `advance` adds to the `Turn` that it is given."""
        turns: list[Turn] = []

        def convolve(product: Bilinear, a: Hashable, b: Hashable) -> list[Term]:
            pairs = [(turns[i].terms[a], turns[j].terms[b]) for i, j in self.pairs(len(turns))]
            parts = [product(x, y) for x, y in pairs if x is not None and y is not None]
            # Stacks of lower degree meet only in a Laplacian, which sums over their directions.
            summed = lambda t: Sum((0,))(t.value) if type(t) is Mapped else t
            return [reduce(masks.added, map(summed, column)) for column in zip(*parts)]

        def so_far(key: Hashable) -> Terms:
            found = [each.terms.get(key) for each in (*turns, turn)]
            return (*found, *[None] * (len(self.sizes) - len(found)))

        for position, degree in enumerate(self.degrees):
            terms = {key: x[position] for key, x in given.items()}
            turn = Turn(degree, terms, convolve, so_far, itemgetter(position))
            advance(turn)
            turns.append(turn)
        return [tuple(turn.terms[key] for turn in turns) for key in wanted]

    def in_turn(
        self,
        advance: Callable[[Turn], None],
        given: Mapping[Hashable, Terms],
        wanted: Sequence,
        recalled: Mapping[Hashable, Value],
    ) -> list[Terms]:
        """The same, where it convolves the `recalled` series, whose values are examples."""
        return self.at_once(advance, given, wanted)


@dataclass(unsafe_hash=True)
class Laplacian(Basis):
    """The slopes in `count` directions, and the sum of the coefficients of their squares."""

    count: int

    def __post_init__(self) -> None:
        self.order, self.sizes, self.degrees = 2, (self.count, None), (np.int64(1), np.int64(2))

    def pairs(self, position: int) -> Sequence[tuple[int, int]]:
        return [(0, 0)] * position


@dataclass(unsafe_hash=True)
class Monomials(Basis):
    """Those in some `variables`, by degree. Many are one stack, which a loop fills row by row."""

    variables: int
    order: int

    def __post_init__(self) -> None:
        variables, order = self.variables, self.order
        self.count = math.comb(variables + order, order) - 1
        products = math.comb(2 * variables + order, order) - 2 * self.count - 1
        self.is_stacked = products > MOST_UNROLLED or self.count > MOST_UNROLLED
        #: How many monomials there are up to each degree.
        self._ends = [math.comb(variables + k, k) - 1 for k in range(order + 1)]
        self._degrees = np.repeat(np.arange(1, order + 1), np.diff(self._ends))
        self.sizes = [self.count] if self.is_stacked else [None] * self.count
        self.degrees = [Mapped(self._degrees)] if self.is_stacked else list(self._degrees)

    @cached_property
    def factors(self) -> list[tuple[int, ...]]:
        """Each monomial, as the variables that it multiplies."""
        choose, variables = itertools.combinations_with_replacement, range(self.variables)
        return [factors for k in range(self.order) for factors in choose(variables, k + 1)]

    def stacked(self, x: Value) -> Value:
        """The value and all the coefficients, along a new first axis."""
        x = self.filled(x)
        return Concatenate(0)(
            *(t.value if type(t) is Mapped else batched(t, 1) for t in (x.value, *x.terms))
        )

    def series(self, value: Value, first: Values) -> Series:
        """From its `first` coefficients. The others are zero."""
        if self.is_stacked:
            return self.from_stack(value, Concatenate(0)(*(batched(t, 1) for t in first)))
        return Series(value, (*first, *[None] * (self.count - len(first))))

    def from_stack(self, value: Value, first: Value) -> Series:
        """The same, with those along the first axis of one array."""
        if not self.is_stacked:
            return self.series(value, split_rows(first))
        padded = Pad(tuple(map(range, first.shape)), (self.count, *value.shape))
        return Series(value, (Mapped(padded(first, value.dtype.type(0))),))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each monomial's pairs start, and the left and right members of all the pairs."""
        position = {factors: k for k, factors in enumerate(self.factors)}
        lower = self.factors[: self._ends[-2]]
        # For each monomial, its products with all those of a degree that keeps them in the basis.
        products: dict[tuple[int, ...], np.ndarray] = {}
        for factors in lower:
            if len(factors) == 1:
                found = [position[tuple(sorted(factors + other))] for other in lower]
                products[factors] = np.array(found, np.int32)
            else:
                partial = products[factors[1:]][: self._ends[self.order - len(factors)]]
                products[factors] = products[factors[:1]][partial]
        lengths = [len(found) for found in products.values()]
        targets = np.concatenate([np.empty(0, np.int32), *products.values()])
        order = np.argsort(targets, kind="stable")
        left = np.repeat(np.arange(len(lower), dtype=np.int32), lengths)[order]
        right = (order - np.cumsum([0, *lengths])[left]).astype(np.int32)
        return np.searchsorted(targets[order], np.arange(self.count + 1)), left, right

    def pairs(self, position: int) -> Sequence[tuple[int, int]]:
        starts, left, right = self._table
        span = slice(starts[position], starts[position + 1])
        return list(zip(left[span], right[span]))

    def _paired(self, at: Value, a: Value, b: Value) -> tuple[Value, Value, Value]:
        """The rows of two stacks that meet in row `at`, with padding, and how many they are."""
        if self.variables == 1:
            # A window on a mirrored copy, which is never stored, compiles to contiguous loads.
            n, inner = self.count, b.shape[1:]
            mirror = Pad((range(n)[::-1], *map(range, inner)), (2 * n, *inner))
            return a, Gather((0,), (n,))(mirror(b, b.dtype.type(0)), n - at), at
        starts, left, right = self._table
        start = row(starts, at)
        window = start + Iota(int(np.diff(starts).max()))()
        left, right = (rows_of(table, window).astype(INDEX) for table in (left, right))
        return rows_of(a, left), rows_of(b, right), row(starts, at + 1) - start

    def in_turn(
        self,
        advance: Callable[[Turn], None],
        given: Mapping[Hashable, Terms],
        wanted: Sequence,
        recalled: Mapping[Hashable, Value],
    ) -> list[Terms]:
        if not self.is_stacked:
            return self.at_once(advance, given, wanted)
        known = {key: stack and stack.value for key, (stack,) in given.items()}
        kept = {key: like for key, like in recalled.items() if key not in given}

        def step(stacks: Values, x: Tree) -> Tree:
            at, degree, rows = x
            past = known | dict(zip(kept, stacks))

            def convolve(product: Bilinear, a: Hashable, b: Hashable) -> list[Term]:
                if past[a] is None or past[b] is None:
                    return []
                left, right, count = self._paired(at, past[a], past[b])
                return [_leading_sum(t, count) for t in product(Mapped(left), Mapped(right))]

            def so_far(key: Hashable) -> Terms:
                if key in given:
                    return given[key]
                newest = masks.instantiated(turn.terms.get(key), kept[key])
                return (Mapped(with_row(past[key], at, newest)),)

            pick = lambda terms: row(terms[0].value, at)
            advance(turn := Turn(degree, dict(zip(known, rows)), convolve, so_far, pick))
            found = [masks.instantiated(turn.terms[key], like) for key, like in kept.items()]
            stacks = [with_row(stack, at, t) for stack, t in zip(stacks, found)]
            return stacks, [turn.terms[key] for key in wanted]

        blank = [full((self.count, *x.shape), 0, x.dtype) for x in kept.values()]
        xs = Iota(self.count)(), self._degrees, list(known.values())
        results = scan(step, blank, xs, self.count)[1]
        return [(None if stack is None else Mapped(stack),) for stack in results]


def rows_of(stack: Value, positions: Value) -> Value:
    """Those out of range give the first or the last row."""
    return reshape(Gather((0,), (1,))(stack, positions), (*positions.shape, *stack.shape[1:]))


def split_rows(stack: Value) -> list[Value]:
    rows = (take_range(stack, 0, range(k, k + 1)) for k in range(stack.shape[0]))
    return [reshape(x, stack.shape[1:]) for x in rows]


def _leading_sum(stack: Term, count: Value) -> Term:
    if stack is None:
        return None
    length = stack.value.shape[0]
    counted = reshape(Iota(length)(), (length, *(1 for _ in stack.shape))) < count
    return Sum((0,))(masks.select(counted, stack.value, stack.dtype.type(0)))
