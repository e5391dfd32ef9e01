"""`SumOver`: a sum of terms that are evaluated elsewhere.

A derivative of a sum is the sum of its terms' derivatives, and likewise for a transpose or a batch.
So each rule gives another `SumOver`, with one more `Rewrite` to apply to every term. A rewrite is
plain data, which can be sent to wherever the term is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from functrans.core.interpret import cut, merge, partition, stage
from functrans.core.jaxpr import Var
from functrans.core.primitive import Linear, Mapped
from functrans.core.trace import adopt, eagerly
from functrans.core.types import ArrayType, Value, Values, type_of
from functrans.primitives.control.reach import is_mapped
from functrans.primitives.host.callbacks import Callback
from functrans.transforms.batching import batch_function
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.reverse import transpose

Term: TypeAlias = Callable[[Values], Values]
#: Given a term and operands, it gives the results of the transformed term.
Rewrite: TypeAlias = Callable[[Term, Values], Values]


def rewritten(term: Term, rewrites: Sequence[Rewrite]) -> Term:
    for rewrite in rewrites:
        term = partial(rewrite, term)
    return term


def _spread(flags: Sequence[bool], values: Values) -> list[Value]:
    return merge(flags, [None] * len(flags), values)


@dataclass(frozen=True)
class _Pushed:
    """From the term's operands, then the tangents of those `varied`, to its results' tangents."""

    varied: tuple[bool, ...]

    def __call__(self, term: Term, operands: Values) -> Values:
        primals, tangents = cut(operands, len(self.varied))
        (jaxpr, consts), _ = stage(term, primals, compiling=True)
        tangents = [None] * len(consts) + _spread(self.varied, tangents)
        outputs, slopes = jvp(jaxpr, [*map(adopt, consts), *primals], tangents)
        return list(map(masks.instantiated, slopes, outputs))


@dataclass(frozen=True)
class _Pulled:
    """From the known operands, then the cotangents `given`, to the `linear` ones' cotangents."""

    types: tuple[ArrayType, ...]
    linear: tuple[bool, ...]
    given: tuple[bool, ...]

    def __call__(self, term: Term, operands: Values) -> Values:
        known, cotangents = cut(operands, self.linear.count(False))
        unknown = [Linear(*type_) for type_ in compress(self.types, self.linear)]
        (jaxpr, consts), _ = stage(term, [*map(Var, self.types)], compiling=True)
        inputs = [*map(adopt, consts), *merge(self.linear, known, unknown)]
        results = transpose(jaxpr, inputs, _spread(self.given, cotangents))[len(consts) :]
        return list(map(masks.instantiated, compress(results, self.linear), unknown))


@dataclass(frozen=True)
class _Batched:
    size: int
    mapped: tuple[bool, ...]

    def __call__(self, term: Term, operands: Values) -> Values:
        marked = [Mapped(x) if flag else x for x, flag in zip(operands, self.mapped)]
        return batch_function(term, self.size, marked)


@dataclass(frozen=True)
class SumOver(Callback):
    """`function(rewrites, arrays)` adds up the rewritten terms at those arrays."""

    rewrites: tuple[Rewrite, ...] = field(default=(), repr=False)

    def evaluate(self, *operands: np.ndarray) -> Sequence[np.ndarray]:
        # Copies, since a task may outlive an interrupted program and its memory.
        with eagerly():
            return self.function(self.rewrites, [np.array(x) for x in operands])

    def then(self, rewrite: Rewrite, out_types: Sequence[ArrayType]) -> SumOver:
        return replace(self, rewrites=(*self.rewrites, rewrite), out_types=tuple(out_types))

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        varied = tuple(t is not None for t in tangents)
        pushed = self.then(_Pushed(varied), self.out_types)
        return self(*primals), pushed(*primals, *compress(tangents, varied))

    def transpose(self, cotangents: Values, *operands: Value) -> list[Any]:
        linear = tuple(type(x) is Linear for x in operands)
        given = tuple(cotangent is not None for cotangent in cotangents)
        known, unknown = partition(linear, operands)
        rewrite = _Pulled(tuple(map(type_of, operands)), linear, given)
        pulled = self.then(rewrite, [*map(type_of, unknown)])
        return _spread(linear, pulled(*known, *compress(cotangents, given)))

    def batch(self, size: int, *operands: Value) -> list[Value]:
        out_types = [type_.with_shape((size, *type_.shape)) for type_ in self.out_types]
        batched = self.then(_Batched(size, tuple(is_mapped(operands))), out_types)
        return [*map(Mapped, batched(*(x.value if type(x) is Mapped else x for x in operands)))]
