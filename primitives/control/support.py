"""What the rules of loops and branches share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from functrans.compiler.program import compiled
from functrans.compiler.schedule.expansion import expanded
from functrans.core.interpret import dependents, fixpoint, inline, merge, split, stage
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr, Var, literal_key
from functrans.core.primitive import Mapped, Primitive
from functrans.core.trace import Trace, current_trace, eagerly
from functrans.core.tracer import Tracer
from functrans.core.types import Value, is_inexact, type_of
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.calls.custom import CustomCall, CustomLinear
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.reductions.totals import ArgExtreme
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import Broadcast, Reshape, batched, reshape

Values: TypeAlias = Sequence[Value]
Flags: TypeAlias = Sequence[bool]


def run_compiled(primitive: Primitive, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Evaluate a loop natively. The cache is keyed by its structure, never by a Python function."""
    with eagerly():
        (jaxpr, consts), _ = stage(primitive, *operands)
        if jaxpr.contains(lambda inner: isinstance(inner, CustomCall | CustomLinear)):
            jaxpr, consts = expanded(jaxpr)
    return _compiled(jaxpr)(*consts, *operands)


_compiled = lru_cache(maxsize=256)(compiled)


def stage_together(
    functions: Sequence[Callable[..., Values]], examples: Values
) -> tuple[list[Jaxpr], list[Value]]:
    """Jaxprs with the same inputs: all that any of the functions closes over, then the examples."""
    return share_consts([stage(function, *examples, compiling=True)[0] for function in functions])


def _identity(x: Value) -> Hashable:
    if type(x) is Tracer and x.variable.literal is None:
        return x.variable
    scalar = x.variable.literal if type(x) is Tracer else x
    return literal_key(scalar) if isinstance(scalar, np.generic) else id(x)


def _first_equal(keys: Iterable[Hashable]) -> list[int]:
    seen: dict[Hashable, int] = {}
    return [seen.setdefault(key, position) for position, key in enumerate(keys)]


def bind_merging_carries(loop: Any, operands: Values, count: int) -> list[Value]:
    """Bind a loop, with one carry for each group that start equal and stay equal.

    Each forward derivative doubles the carries, and all but one of the new ones are repeats.
    """
    if type(current_trace()) is not Trace:
        return loop(*operands)
    start, stop = loop.consts, loop.consts + count
    roles = (0 if k < start else 1 if k < stop else 2 for k in range(len(operands)))
    sources, before = _first_equal(zip(roles, map(_identity, operands))), None

    def reading_sources(jaxpr: Jaxpr) -> Jaxpr:
        return stage(lambda *xs: inline(jaxpr, [xs[k] for k in sources]), *jaxpr.invars)[0].jaxpr

    while sources != before:
        if sources[start:stop] == [*range(start, stop)]:
            return loop(*operands)
        before, results = sources[:], reading_sources(loop.body).outvars[:count]
        sources[start:stop] = [start + k for k in _first_equal(zip(sources[start:stop], results))]
    # The repeats are no longer read, so pruning removes them.
    outputs = loop.with_jaxprs(reading_sources)(*operands)
    return [outputs[k - start] for k in sources[start:stop]] + outputs[count:]


def share_consts(staged: Sequence[ClosedJaxpr]) -> tuple[list[Jaxpr], list[Value]]:
    consts = {_identity(x): x for closed in staged for x in closed.consts}
    jaxprs = []
    for jaxpr, own in staged:
        variables = dict(zip(map(_identity, own), jaxpr.invars))
        shared = [variables.get(k) or Var(type_of(x)) for k, x in consts.items()]
        jaxprs.append(Jaxpr([*shared, *jaxpr.invars[len(own) :]], jaxpr.eqns, jaxpr.outvars))
    return jaxprs, list(consts.values())


def tangent_flags(jaxpr: Jaxpr, varied: Flags) -> list[bool]:
    """Which outputs have a tangent, if the `varied` inputs do."""

    def probe() -> list[bool]:
        with Trace() as trace:
            primals = [trace.input(var) for var in jaxpr.invars]
            tangents = [trace.input(x) if flag else None for x, flag in zip(primals, varied)]
            return [t is not None for t in jvp(jaxpr, primals, tangents)[1]]

    return jaxpr.derived(("tangent_flags", *varied), probe)


def mapped_flags(jaxpr: Jaxpr, mapped: Flags) -> list[bool]:
    """Which outputs differ between examples, if the `mapped` inputs do."""

    def probe() -> list[bool]:
        # Only a collective cares how many examples there are.
        size = axis.size if (axis := innermost_axis(jaxpr)) else 2
        with Trace() as trace:
            inputs = [trace.input(var) for var in jaxpr.invars]
            return is_mapped(batch(jaxpr, size, marked(with_batch(inputs, mapped, size), mapped)))

    return jaxpr.derived(("mapped_flags", *mapped), probe)


def unknown_flags(jaxpr: Jaxpr, unknown: Flags) -> list[bool]:
    return split(jaxpr, unknown).unknown_outputs


def settle(
    probe: Callable[[Jaxpr, Flags], Flags], body: Jaxpr, flags: Flags, carries: slice
) -> list[bool]:
    """Extend the `flags` of a loop's inputs to every carry that they reach after some step."""
    flags, variables = list(flags), body.invars[carries]

    def step(carried: list[bool]) -> Flags:
        flags[carries] = carried
        smooth_only = probe is tangent_flags
        if all(flag or (smooth_only and not is_inexact(v)) for flag, v in zip(carried, variables)):
            return carried
        return probe(body, flags)[: len(carried)]

    flags[carries] = fixpoint(flags[carries], step)
    return flags


def given(tangents: Values) -> list[bool]:
    return [t is not None for t in tangents]


def dense(tangents: Values, primals: Values, flags: Flags) -> list[Value]:
    """The flagged tangents alone, as plain arrays."""
    return [masks.instantiated(t, x) for t, x in compress(zip(tangents, primals), flags)]


def sparse(tangents: Values, flags: Flags) -> list[Value]:
    """The inverse of `dense`."""
    return merge(flags, [None] * len(flags), tangents)


def is_mapped(operands: Values) -> list[bool]:
    return [type(x) is Mapped for x in operands]


def with_batch(operands: Values, flags: Flags, size: int) -> list[Value]:
    """Plain arrays, of which exactly the flagged ones have a batch axis."""
    return [batched(x, size) if flag else x for x, flag in zip(operands, flags)]


def marked(values: Values, flags: Flags) -> list[Value]:
    return [Mapped(x) if flag else x for x, flag in zip(values, flags)]


def by_lane(active: Value, yes: Value, no: Value) -> Value:
    return select(reshape(active, active.shape + (1,) * (len(yes.shape) - 1)), yes, no)


def is_harmless(jaxpr: Jaxpr, mapped: Flags) -> bool:
    """Whether inactive lanes may run it on any data, since masks keep them out of derivatives."""
    if innermost_axis(jaxpr):
        # They have to run it on their own, which the active lanes read.
        return True
    varying = dependents(jaxpr, mapped)
    return all(
        isinstance(primitive, Broadcast | Reshape)
        or (isinstance(primitive, Broadcasting) and (outvars[0] in varying or primitive.cost <= 1))
        for primitive, _, outvars, _ in jaxpr.eqns
    )


def borrow_active_lane(active: Value, operands: Values) -> list[Value]:
    """Give inactive lanes the data of an active one, on which they cannot fail or loop for ever."""
    first = ArgExtreme(0, greatest=True)(active)
    return [
        Mapped(by_lane(active, x.value, stop_gradient(Gather((0,), (1,))(x.value, first))))
        if type(x) is Mapped
        else x
        for x in operands
    ]
