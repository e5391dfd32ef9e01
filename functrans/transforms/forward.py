"""Forward mode: carry a tangent beside each value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from functrans.core.interpret import interpret
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr
from functrans.core.trace import PartialTrace, adopt
from functrans.core.types import Value, is_inexact
from functrans.transforms.primitives import masks


class _Dual(NamedTuple):
    primal: Value
    tangent: Value


def jvp(
    jaxpr: Jaxpr, primals: Sequence[Value], tangents: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """The outputs and their tangents. A tangent may be None for zero, or `Masked`."""
    return _apart(interpret(jaxpr, map(_paired, primals, tangents), _step))


def _paired(primal: Value, tangent: Value) -> Value:
    return primal if tangent is None or not is_inexact(primal) else _Dual(primal, tangent)


def _apart(values: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    primals = [x.primal if type(x) is _Dual else x for x in values]
    return primals, [x.tangent if type(x) is _Dual else None for x in values]


def _step(eqn: Equation, operands: list[Value]) -> Any:
    primitive = eqn.primitive
    if _Dual not in map(type, operands):
        return primitive(*operands)
    primals, tangents = _apart(operands)
    if not any(map(is_inexact, eqn.outvars)):
        return primitive(*primals)
    if not primitive.takes_masks:
        tangents = [masks.applied(t) for t in tangents]
    out, tangent = primitive.jvp(primals, tangents)
    return list(map(_paired, out, tangent)) if primitive.multiple else _paired(out, tangent)


def linearize(
    jaxpr: Jaxpr, primals: Sequence[Value], varied: Sequence[bool], count: int
) -> tuple[list[Value], ClosedJaxpr]:
    """The outputs, and the linear map from the `varied` inputs to the first `count` of them."""
    with PartialTrace() as trace:
        tangents = [trace.input(x) if flag else None for x, flag in zip(primals, varied)]
        outputs, tangents = jvp(jaxpr, primals, tangents)
        outputs = [adopt(x) for x in outputs]
        if any(map(trace.owns, outputs)):
            raise TypeError("a custom JVP rule computed its primal result from the tangents")
        return outputs, trace.finish(map(masks.instantiated, tangents[:count], outputs))
