"""What a user's rule can reach. It runs later than it was called, but must see what it saw then."""

from __future__ import annotations

import dis
import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.trace import Trace, is_usable, standing_in
from functrans.core.tracer import Tracer
from functrans.core.types import Value

_OPAQUE = (np.ndarray, np.generic, str, bytes, int, float, ModuleType, Jaxpr, Trace, type(None))


class Closure:
    """Looks through closures, containers and attributes. Globals are not searched."""

    def __init__(self, *roots: Any) -> None:
        found: dict[Var, Tracer] = {}
        #: Each variable of a closure, with its function, its name and its value now.
        self._cells: list[tuple[CellType, FunctionType, str, Any]] = []
        seen: dict[int, Any] = {}
        pending = list(roots)
        while pending:
            x = pending.pop()
            if type(x) is Tracer:
                if x.variable.literal is None and is_usable(x):
                    found.setdefault(x.variable, x)
            elif not isinstance(x, _OPAQUE) and id(x) not in seen:
                seen[id(x)] = x
                pending += self._variables(x) if isinstance(x, FunctionType) else _referents(x)
        #: These become operands, so that transforms give them new values.
        self.tracers = list(found.values())

    def _variables(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__defaults__, function.__kwdefaults__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # The variable has not been assigned yet.
                self._cells.append((cell, function, name, cell.cell_contents))
                yield cell.cell_contents

    @contextmanager
    def standing_for(self, values: Sequence[Value]) -> Iterator[None]:
        """Give the tracers these values, and variables that were since rebound their old ones."""
        changed = [entry for entry in self._cells if _contents(entry[0]) is not entry[3]]
        own = {id(cell) for cell, function, name, _ in changed if _assigns(function, name)}
        rewound = [
            (cell, _contents(cell), old) for cell, _, _, old in changed if id(cell) not in own
        ]
        for cell, _, old in rewound:
            cell.cell_contents = old
        try:
            with standing_in(zip((x.variable for x in self.tracers), values)):
                yield
        finally:
            for cell, latest, _ in rewound:
                cell.cell_contents = latest


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):  # The variable has been deleted.
        return cell.cell_contents


def _assigns(function: FunctionType, name: str) -> bool:
    """Whether the function itself rebinds the variable, as one that counts its calls does."""
    return any(
        i.opname == "STORE_DEREF" and i.argval == name for i in dis.get_instructions(function)
    )


def _referents(x: Any) -> Iterable[Any]:
    if isinstance(x, dict):
        yield from x.values()
    elif isinstance(x, list | tuple | set | frozenset):
        yield from x
    elif isinstance(x, MethodType | staticmethod):
        yield from (x.__func__, getattr(x, "__self__", None))
    elif isinstance(x, partial):
        yield from (x.func, x.args, x.keywords)
    elif isinstance(x, type):
        # Only a class that was defined inside a function can have closed over anything.
        if "<locals>" in x.__qualname__:
            yield from vars(x).values()
    elif not type(x).__module__.startswith(("numba.", "llvmlite.")):
        # Not by getattr, which a proxy may answer with anything. Machine code holds no tracer.
        yield from (
            gc.get_referents(x) if hasattr(type(x), "__slots__") or type(x).__dictoffset__ else ()
        )
