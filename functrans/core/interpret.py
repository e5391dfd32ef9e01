"""Walking a jaxpr: the loop that every interpreter shares, and the simplest interpreters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from functrans.core import tree
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.settings import debug_nans
from functrans.core.source import blame, inherited
from functrans.core.trace import PartialTrace, Trace, adopt, current_trace, refuse_new_nans
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import Value

T = TypeVar("T")


@contextmanager
def applying_rules() -> Iterator[None]:
    """Around an interpreter's loop, which sets `inherited`. An error gets the user's line."""
    token = inherited.set(None)
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        if (
            inherited.get()
            and not hasattr(error, "__notes__")
            and type(error) is not FloatingPointError
        ):
            blame(error, inherited.get())
        raise
    finally:
        inherited.reset(token)


def interpret(
    jaxpr: Jaxpr, arguments: Iterable[Any], apply: Callable[[Equation, list[Any]], Any]
) -> list[Any]:
    """Give each equation and its operands to `apply`. Values are freed at their last use."""
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    with applying_rules():
        for eqn, dead in zip(jaxpr.eqns, jaxpr.last_uses):
            primitive, invars, outvars, source = eqn
            operands = [values[v] if v.literal is None else v.literal for v in invars]
            inherited.set(source)
            if primitive.multiple:
                values.update(zip(outvars, apply(eqn, operands), strict=True))
            else:
                values[outvars[0]] = apply(eqn, operands)
            for var in dead:
                del values[var]
    return [values[v] if v.literal is None else v.literal for v in jaxpr.outvars]


def inline(jaxpr: Jaxpr, arguments: Iterable[Value]) -> list[Value]:
    """Bind each equation in the current trace."""
    bind = current_trace().bind
    return interpret(jaxpr, arguments, lambda eqn, xs: bind(eqn.primitive, xs))


def run(jaxpr: Jaxpr, arguments: Iterable[Value]) -> list[Value]:
    """Evaluate on NumPy. The results may share memory with the arguments."""
    checks = debug_nans.get()

    def evaluate(eqn: Equation, operands: list[Value]) -> Any:
        results = eqn.primitive.evaluate(*map(np.asarray, operands))
        if checks:
            refuse_new_nans(eqn.primitive, operands, results)
        return results

    return interpret(jaxpr, arguments, evaluate)


def stage(
    function: Callable[..., Tree], *examples: Tree, compiling: bool = False
) -> tuple[ClosedJaxpr, TreeDef]:
    """Trace `function` on trees whose leaves have the types of those of `examples`."""
    leaves, structure = tree.flatten(examples)
    with Trace(compiling=compiling) as trace:
        results = function(*structure.unflatten([trace.input(leaf) for leaf in leaves]))
        outputs, out_structure = tree.flatten(results)
        return trace.finish(outputs), out_structure


class Split(NamedTuple):
    """A jaxpr in two parts, cut where values begin to depend on its unknown inputs."""

    #: From the known inputs to the known outputs, then the residuals.
    known: ClosedJaxpr
    #: From the residuals, then the unknown inputs, to the unknown outputs.
    rest: Jaxpr
    unknown_outputs: list[bool]


def partially(
    jaxpr: Jaxpr, known: Iterable[Value], unknown: Sequence[bool], force: Sequence[bool] = ()
) -> tuple[list[Value], ClosedJaxpr, list[bool]]:
    """Bind all that the `known` inputs decide, and return the rest as a jaxpr.

    Outputs that `force` marks go to the rest even if they are known.
    """
    with PartialTrace() as trace:
        inputs = [trace.input(var) for var in compress(jaxpr.invars, unknown)]
        outputs = [adopt(x) for x in inline(jaxpr, merge(unknown, known, inputs))]
        late = [trace.owns(x) or (k < len(force) and force[k]) for k, x in enumerate(outputs)]
        early, waiting = partition(late, outputs)
        return early, trace.finish(waiting), late


def split(jaxpr: Jaxpr, unknown: Sequence[bool], force: Sequence[bool] = ()) -> Split:
    def build() -> Split:
        with Trace() as trace:
            inputs = [trace.input(var) for var in partition(unknown, jaxpr.invars)[0]]
            early, rest, late = partially(jaxpr, inputs, unknown, force)
            return Split(trace.finish([*early, *rest.consts]), rest.jaxpr, late)

    return jaxpr.derived(("split", tuple(unknown), tuple(force)), build)


def dependents(jaxpr: Jaxpr, marked: Sequence[bool]) -> set[Var]:
    """The values that the `marked` inputs may reach, taking each equation as a whole."""
    reached = set(compress(jaxpr.invars, marked))
    for eqn in jaxpr.eqns:
        if not reached.isdisjoint(eqn.invars):
            reached.update(eqn.outvars)
    return reached


def fixpoint(start: Sequence[bool], step: Callable[[list[bool]], Sequence[bool]]) -> list[bool]:
    """The least set of flags that includes `start`, and to which `step` adds none."""
    flags = list(start)
    while (grown := [old or new for old, new in zip(flags, step(flags))]) != flags:
        flags = grown
    return flags


def partition(flags: Iterable[bool], items: Iterable[T]) -> tuple[list[T], list[T]]:
    """The items whose flag is false, and those whose flag is true."""
    sides: tuple[list[T], list[T]] = [], []
    for flag, item in zip(flags, items, strict=True):
        sides[flag].append(item)
    return sides


def merge(flags: Iterable[bool], false: Iterable[T], true: Iterable[T]) -> list[T]:
    """The inverse of `partition`."""
    sides = iter(false), iter(true)
    return [next(sides[flag]) for flag in flags]


def cut(items: Sequence[T], *sizes: int) -> list[list[T]]:
    """Pieces of those sizes, and then the remainder."""
    pieces, start = [], 0
    for size in sizes:
        pieces.append(list(items[start : start + size]))
        start += size
    return [*pieces, list(items[start:])]
