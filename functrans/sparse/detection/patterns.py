"""From a jaxpr that is linear in its last inputs, to the pattern of its matrix."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from functrans.compiler.schedule.expansion import expanded
from functrans.core.interpret import interpret
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.pruning import prune, without_effects
from functrans.core.trace import eagerly
from functrans.core.tracer import Tracer
from functrans.core.types import Value, is_inexact
from functrans.primitives.calls.composite import Jit
from functrans.primitives.sparse.pattern import Pattern
from functrans.sparse.detection.contents import UNKNOWN, Content, Known, Table
from functrans.sparse.detection.graph import OTHER, ZERO, Graph, TooLarge
from functrans.sparse.detection.walking import Walker


class TooDense(Exception):
    """Its one argument lists the values that an index depends on, if that was the reason."""


@dataclass(frozen=True)
class _Constant:
    """An array that is equal to another with the same bytes. Its type is in the jaxpr."""

    array: np.ndarray = field(compare=False)
    digest: bytes


def _constant(x: Value) -> _Constant | None:
    if type(x) is Tracer:
        if x.recorder.variation(x.variable):
            return None
        x = x.recorder.value(x.variable)
    array = np.asarray(x)
    return _Constant(array, hashlib.sha256(np.ascontiguousarray(array).data).digest())


def pattern_of(linear: ClosedJaxpr, limit: int) -> Pattern:
    """It holds for any value of the constants that depend on an input of some trace."""
    jaxpr, more = expanded(linear.jaxpr)
    consts = [*more, *linear.consts]
    constants = tuple(map(_constant, consts))
    try:
        with eagerly():
            return _pattern(without_effects(Jit(jaxpr)).body, constants, limit)
    except TooDense as error:
        (positions,) = error.args
        raise TooDense(positions and [consts[k] for k in positions]) from None


# Outside `jit`, a function is traced again for each call.
@lru_cache(maxsize=8)
def _pattern(jaxpr: Jaxpr, constants: Sequence[_Constant | None], limit: int) -> Pattern:
    graph, indices = Graph(), list[Var]()
    walker, sizes = Walker(graph, 1), [x.size for x in jaxpr.in_types[len(constants) :]]

    def step(eqn: Equation, operands: list[Any]) -> Any:
        guesses = graph.guesses
        try:
            return walker.step(eqn, operands)
        finally:
            if graph.guesses > guesses:
                indices.extend(var for var in eqn.invars if not is_inexact(var))

    try:
        inputs = graph.fresh(sum(sizes))
        contents: list[Content] = [Known(x.array[None]) if x else UNKNOWN for x in constants]
        contents += [Table(x[None], True) for x in np.split(inputs, np.cumsum(sizes))[:-1]]
        rows = [
            x.whole(1, y.size)[0] if isinstance(x, Content) and x.varies else np.full(y.size, OTHER)
            for x, y in zip(interpret(jaxpr, contents, step), jaxpr.out_types)
        ]
        results = np.concatenate([np.full(0, ZERO), *rows])
        return graph.pattern(results, inputs, limit)
    except TooLarge:
        used = prune(Jaxpr(jaxpr.invars, jaxpr.eqns, indices))[1]
        unknown = [k for k, x in enumerate(constants) if used[k] and x is None]
        raise TooDense(unknown if graph.guesses else None) from None
