"""Cuts a batch into chunks, which threads then take one at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from functrans.compiler.schedule.expansion import expanded
from functrans.core.interpret import run, stage
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.primitive import Primitive
from functrans.core.types import ArrayType, Value, type_of
from functrans.lowering.plans import Operand, Plan, Spread
from functrans.primitives.movement.layout import Concatenate, take_range
from functrans.transforms.primitives.reshaping import broadcast_to


def in_chunks(
    apply: Callable[[int, Sequence[Value]], Sequence[Value]],
    size: int,
    most: int,
    operands: Sequence[Value],
    is_cut: Sequence[bool],
) -> list[Value]:
    """`apply(size, operands)`, on at most `most` examples at a time. It is for `expand` rules.

    The operands that `is_cut` marks, and all the results, have the examples as their first axis.
    """
    most = min(most, -(-size // 2))
    even = (n for n in range(most, most // 2, -1) if size % n == 0 and (n % 4 == 0 or most < 8))
    count = -(-size // (chunk := next(even, most)))

    def filled(x: Value) -> Value:
        """Copies of the last example complete the last chunk, since any other data might fail."""
        last = take_range(x, 0, range(size - 1, size))
        return Concatenate(0)(x, broadcast_to(last, (count * chunk - size, *x.shape[1:])))

    pairs = list(zip(operands, is_cut))
    examples = [
        Var(type_of(x).with_shape((chunk, *x.shape[1:])) if cut else type_of(x)) for x, cut in pairs
    ]
    staged, _ = stage(lambda *xs: apply(chunk, xs), *examples, compiling=True)
    body, more = expanded(staged.jaxpr, repeated=True)
    consts = [*more, *staged.consts]
    whole = [filled(x) if cut and size % chunk else x for x, cut in pairs]
    results = Chunks(body, count, (False,) * len(consts) + tuple(is_cut))(*consts, *whole)
    return [take_range(y, 0, range(size)) for y in results]


@dataclass(frozen=True)
class Chunks(Primitive):
    """Applies an expanded `body` to `count` equal parts of the operands that `is_cut` marks."""

    body: Jaxpr = field(repr=False)
    count: int
    is_cut: tuple[bool, ...] = field(repr=False)
    multiple = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return (self.body,)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return [y.with_shape((self.count * y.shape[0], *y.shape[1:])) for y in self.body.out_types]

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        parts = [
            np.split(x, self.count) if cut else [x] * self.count
            for x, cut in zip(operands, self.is_cut)
        ]
        return [*map(np.concatenate, zip(*(run(self.body, chunk) for chunk in zip(*parts))))]

    def lower(self, *operands: Operand) -> Plan:
        return Spread(self.body, self.count, self.is_cut)
