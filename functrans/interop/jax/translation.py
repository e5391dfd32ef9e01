"""Walking a jaxpr of JAX's, and binding functrans's primitives for each of its equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import jax
from jax.extend import core

from functrans.core.jaxpr import ClosedJaxpr
from functrans.core.source import current_source, inherited
from functrans.core.trace import Trace, adopt, eagerly
from functrans.core.types import Value, Values
from functrans.interop.jax import private, values
from functrans.interop.jax.values import Unsupported
from functrans.transforms.primitives.reshaping import zeros

#: Takes the equation, its operands and its parameters. Returns a value, or a sequence of them.
Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

#: By the name of the primitive.
RULES: dict[str, Rule] = {}
#: What one translation has converted or traced already.
_memo: ContextVar[dict[Any, Any]] = ContextVar("memo")


def rule(*names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def plain(name: str, function: Callable[..., Any], *parameters: str) -> None:
    """The rule that calls `function` with the operands, and then these parameters."""
    RULES[name] = lambda eqn, *xs, **params: function(*xs, *(params[k] for k in parameters))


def holds(jaxpr: core.Jaxpr, *names: str) -> bool:
    """Whether one of these primitives is anywhere inside."""
    is_here = any(eqn.primitive.name in names for eqn in jaxpr.eqns)
    return is_here or any(holds(inner, *names) for inner in core.subjaxprs(jaxpr))


def _constant(x: Any, aval: Any) -> Value:
    if not getattr(aval, "shape", ()):
        return values.constant(x, aval)
    memo, key = _memo.get(), (id(x), aval)
    if key not in memo:
        with eagerly():
            memo[key] = values.constant(x, aval), x
    return adopt(memo[key][0])


def call(jaxpr: core.ClosedJaxpr | core.Jaxpr, operands: Values) -> list[Value]:
    """Bind the equations of `jaxpr` in the current trace."""
    known: dict[Any, Value] = {}
    if isinstance(jaxpr, core.ClosedJaxpr):
        known = {v: _constant(x, v.aval) for v, x in zip(jaxpr.jaxpr.constvars, jaxpr.consts)}
        jaxpr = jaxpr.jaxpr
    known.update(zip(jaxpr.invars, map(adopt, operands), strict=True))
    read = lambda v: _constant(v.val, v.aval) if type(v) is core.Literal else known[v]
    for eqn in jaxpr.eqns:
        try:
            known.update(zip(eqn.outvars, _apply(eqn, [*map(read, eqn.invars)])))
        except Exception as error:
            blamed = _blamed(error, eqn)
            raise blamed from blamed.__cause__
    return [*map(read, jaxpr.outvars)]


def _apply(eqn: core.JaxprEqn, operands: Values) -> list[Value]:
    wanted = [values.type_of(var.aval) for var in eqn.outvars]
    if not eqn.effects and all(0 in type_.shape for type_ in wanted):
        return [adopt(zeros(type_)) for type_ in wanted]
    results = RULES.get(eqn.primitive.name, _by_lowering)(eqn, *operands, **eqn.params)
    results = [*map(adopt, results if isinstance(results, list | tuple) else [results])]
    if (found := [x.variable.type for x in results]) != wanted:
        raise TypeError(f"its rule gives {found}, not {wanted}")
    return results


def _blamed(error: Exception, eqn: core.JaxprEqn) -> Unsupported:
    """`error`, with the innermost primitive and the user's line."""
    error = Unsupported.caused_by(error)
    if not error.is_named:
        name = eqn.primitive.name
        error.args, error.is_named = (f"{name} ({error})" if str(error) else name,), True
    error.source = error.source or private.users_source(eqn)
    return error


def through_jax(function: Callable[..., Any], eqn: core.JaxprEqn, *xs: Value, **params: Any) -> Any:
    """The rule for an equation that equals a JAX function of its operands and parameters."""
    avals, memo = tuple(var.aval for var in eqn.invars), _memo.get()
    key: Any = eqn.primitive, avals, *params.items()
    try:
        hash(key)
    except TypeError:
        key = object()
    if key not in memo:
        memo[key] = jaxpr_of(partial(function, **params), avals)
    return call(memo[key], xs)


def jaxpr_of(function: Callable[..., Any], avals: Sequence[Any]) -> core.ClosedJaxpr:
    # JAX would keep the trace for as long as the function lives.
    closed = jax.make_jaxpr(lambda *xs: function(*xs))(*avals)
    return private.without_references(closed) if closed.effects else closed


def _by_lowering(eqn: core.JaxprEqn, *operands: Value, **params: Any) -> Any:
    """Libraries' own primitives are lowered as JAX functions, or just hand on their operands."""
    lowerings = private.cpu_lowerings(eqn.primitive)
    if function := next(filter(None, map(private.lowered_function, lowerings)), None):
        return through_jax(function, eqn, *operands, **params)
    marks = {object(): x for x in operands}
    # Any rule that does more than that trips over a context of None.
    with suppress(Exception):
        if lowerings and not eqn.effects:
            return [marks[mark] for mark in lowerings[0](None, *marks, **params)]
    raise Unsupported(params.get("target_name", ""))


def translate(closed: core.ClosedJaxpr) -> ClosedJaxpr:
    """The same function as a jaxpr of functrans's, which takes and gives keys as their words."""
    # Finding the user's line for each equation would cost more than the rest.
    memo, source = _memo.set({}), inherited.set(current_source())
    try:
        with eagerly(), Trace(compiling=True) as trace:
            inputs = [trace.input(_outer_type(closed, var)) for var in closed.jaxpr.invars]
            inputs = [*map(_if_keys(values.packed), closed.in_avals, inputs)]
            outputs = call(closed, inputs)
            return trace.finish(map(_if_keys(values.unpacked), closed.out_avals, outputs))
    finally:
        _memo.reset(memo)
        inherited.reset(source)


def _if_keys(convert: Callable[[Value], Value]) -> Callable[[Any, Value], Value]:
    return lambda aval, x: convert(x) if values.holds_keys(aval) else x


def _outer_type(closed: core.ClosedJaxpr, var: core.Var) -> Any:
    try:
        return values.outer_type(var.aval)
    except Unsupported as error:
        reader = next((eqn for eqn in closed.eqns if any(v is var for v in eqn.invars)), None)
        raise _blamed(error, reader) if reader else error from None
