"""Finds the tracers that a user's rule can reach, so that they can be made into operands."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.trace import Trace, is_usable
from functrans.core.tracer import Tracer

_OPAQUE = (np.ndarray, np.generic, str, bytes, int, float, ModuleType, Jaxpr, Trace, type(None))


def reachable_tracers(*roots: Any) -> list[Tracer]:
    """Look through closures, containers and attributes. Globals are not searched."""
    found: dict[Var, Tracer] = {}
    seen: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        x = pending.pop()
        if type(x) is Tracer:
            if x.variable.literal is None and is_usable(x):
                found.setdefault(x.variable, x)
        elif not isinstance(x, _OPAQUE) and id(x) not in seen:
            seen[id(x)] = x
            pending += _referents(x)
    return list(found.values())


def _referents(x: Any) -> Iterable[Any]:
    if isinstance(x, dict):
        yield from x.values()
    elif isinstance(x, list | tuple | set | frozenset):
        yield from x
    elif isinstance(x, FunctionType):
        yield from (x.__defaults__, x.__kwdefaults__)
        for cell in x.__closure__ or ():
            with suppress(ValueError):  # The variable has not been assigned yet.
                yield cell.cell_contents
    elif isinstance(x, MethodType | staticmethod):
        yield from (x.__func__, getattr(x, "__self__", None))
    elif isinstance(x, partial):
        yield from (x.func, x.args, x.keywords)
    elif isinstance(x, type):
        # Only a class that was defined inside a function can have closed over anything.
        if "<locals>" in x.__qualname__:
            yield from vars(x).values()
    else:
        yield type(x)
        yield from getattr(x, "__dict__", {}).values()
        yield from (getattr(x, name, None) for name in getattr(type(x), "__slots__", ()))
