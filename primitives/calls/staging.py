"""Tracing the bodies of loops and branches, and running them outside `jit`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import numpy as np

from functrans.compiler.program import compiled
from functrans.compiler.schedule.expansion import expanded
from functrans.core.interpret import stage
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr, Var, literal_key
from functrans.core.primitive import Primitive
from functrans.core.trace import eagerly
from functrans.core.tracer import Tracer
from functrans.core.types import Value, Values, type_of
from functrans.primitives.calls.custom import CustomCall, CustomLinear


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


def identity(x: Value) -> Hashable:
    if type(x) is Tracer and x.variable.literal is None:
        return x.variable
    scalar = x.variable.literal if type(x) is Tracer else x
    return literal_key(scalar) if isinstance(scalar, np.generic) else id(x)


def share_consts(staged: Sequence[ClosedJaxpr]) -> tuple[list[Jaxpr], list[Value]]:
    consts = {identity(x): x for closed in staged for x in closed.consts}
    jaxprs = []
    for jaxpr, own in staged:
        variables = dict(zip(map(identity, own), jaxpr.invars))
        shared = [variables.get(k) or Var(type_of(x)) for k, x in consts.items()]
        jaxprs.append(Jaxpr([*shared, *jaxpr.invars[len(own) :]], jaxpr.eqns, jaxpr.outvars))
    return jaxprs, list(consts.values())
