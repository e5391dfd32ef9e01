"""Dead-code elimination."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from itertools import compress
from typing import Any

from functrans.core.jaxpr import Equation, Jaxpr, Var


def prune(
    jaxpr: Jaxpr, wanted: Sequence[bool] | None = None, *, effects: bool = True
) -> tuple[Jaxpr, list[bool]]:
    """Keep the `wanted` outputs and the `effects`. Also says which inputs are still read."""
    if wanted is None:
        return _pruned(jaxpr, jaxpr.outvars, effects)
    # A loop asks this of its body several times, and the body of each loop that it holds.
    outvars = tuple(compress(jaxpr.outvars, wanted))
    return jaxpr.derived(("pruned", outvars, effects), lambda: _pruned(jaxpr, outvars, effects))


def _pruned(jaxpr: Jaxpr, outvars: Sequence[Var], effects: bool) -> tuple[Jaxpr, list[bool]]:
    live, kept = set(outvars), []
    for eqn in reversed(jaxpr.eqns):
        primitive = eqn.primitive
        if live.isdisjoint(eqn.outvars) and not (effects and primitive.effectful):
            continue
        used = [var in live for var in eqn.outvars]
        if not all(used) and (pruned := primitive.prune(used)):
            smaller, reads, gives = pruned
            invars, outs = compress(eqn.invars, reads), compress(eqn.outvars, gives)
            eqn = Equation(smaller, tuple(invars), tuple(outs), eqn.source)
        live.update(eqn.invars)
        kept.append(eqn)
    return Jaxpr(jaxpr.invars, kept[::-1], outvars), [var in live for var in jaxpr.invars]


def keep_inputs(jaxpr: Jaxpr, keep: Sequence[bool]) -> Jaxpr:
    return Jaxpr(tuple(compress(jaxpr.invars, keep)), jaxpr.eqns, jaxpr.outvars)


def without_effects(primitive: Any) -> Any:
    """A primitive that holds jaxprs, for a second run in which nothing is checked or printed."""

    def stripped(x: Any) -> Any:
        if isinstance(x, tuple) and x and isinstance(x[0], Jaxpr):
            return tuple(map(stripped, x))
        if hasattr(x, "jaxprs"):
            return without_effects(x)
        if not isinstance(x, Jaxpr) or not x.effectful:
            return x
        eqns = [eqn._replace(primitive=without_effects(eqn.primitive)) for eqn in x.eqns]
        return prune(Jaxpr(x.invars, eqns, x.outvars), effects=False)[0]

    if not (primitive.jaxprs and primitive.effectful):
        return primitive
    values = {field.name: getattr(primitive, field.name) for field in dataclasses.fields(primitive)}
    return dataclasses.replace(primitive, **{name: stripped(x) for name, x in values.items()})
