"""What a user's rule can reach, for one that runs later than its function was called."""

from __future__ import annotations

import dis
import gc
import io
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.trace import Trace, is_usable, standing_in
from functrans.core.tracer import Tracer
from functrans.core.types import Value

T = TypeVar("T")

_OPAQUE = (Tracer, np.ndarray, ModuleType, CodeType, Jaxpr, Trace)


class Closure:
    """Looks through closures, containers and attributes. Globals are not searched."""

    def __init__(self, *roots: Any) -> None:
        tracers: dict[Var, Tracer] = {}
        functions = []
        for level in _levels(roots):
            tracers.update((x.variable, x) for x in level if type(x) is Tracer and is_usable(x))
            functions += [x for x in level if type(x) is FunctionType]
        #: These become operands, so that transforms give them new values.
        self.tracers = [x for var, x in tracers.items() if var.literal is None]
        #: Each variable of a closure, with its function, its name and its value now.
        self._cells = [
            (cell, function, name, _contents(cell))
            for function in functions
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ())
        ]

    def standing_for(self, values: Sequence[Value]) -> AbstractContextManager[None]:
        return standing_in(zip((x.variable for x in self.tracers), values))

    def as_it_was(self, rules: T) -> T:
        """`rules`, or if their variables have since been rebound, copies with the old values."""
        changed = [entry for entry in self._cells if _contents(entry[0]) is not entry[3]]
        own = {id(cell) for cell, function, name, _ in changed if _assigns(function, name)}
        old = {id(cell): x for cell, _, _, x in changed if id(cell) not in own}
        return _copied(rules, old) if old else rules


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):  # The variable has been deleted.
        return cell.cell_contents


def _assigns(function: FunctionType, name: str) -> bool:
    """Whether the function itself rebinds the variable, as one that counts its calls does."""
    return any(
        i.opname == "STORE_DEREF" and i.argval == name for i in dis.get_instructions(function)
    )


def _is_container(kind: type) -> bool:
    # Machine code holds no tracer.
    is_native = str(kind.__module__).startswith(("numba.", "llvmlite."))
    return not (is_native or issubclass(kind, (*_OPAQUE, type, FunctionType)))


def _referents(objects: Sequence[Any]) -> list[Any]:
    """Not by getattr, which a proxy may answer with anything."""
    kinds = {kind: _is_container(kind) for kind in set(map(type, objects))}
    found = gc.get_referents(*[x for x in objects if kinds[type(x)]])
    for x in () if all(kinds.values()) else objects:
        if type(x) is FunctionType:
            found += (x.__defaults__, x.__kwdefaults__, *(x.__closure__ or ()))
        elif issubclass(type(x), type) and "<locals>" in x.__qualname__:
            # Only a class that was defined inside a function can have closed over anything.
            found += vars(x).values()
    return found


def _levels(roots: Sequence[Any]) -> Iterator[list[Any]]:
    """All that can be reached. Whole levels at a time, since they may be large."""
    seen: dict[int, Any] = {}
    while level := {id(x): x for x in filter(gc.is_tracked, roots) if id(x) not in seen}:
        seen |= level
        yield (objects := [*level.values()])
        roots = _referents(objects)


def _copied(root: T, old: dict[int, Any]) -> T:
    """A copy of just what leads from `root` to the cells that `old` has other contents for."""
    objects: dict[int, Any] = {id(root): root}
    holders, pending = defaultdict(list), [root]
    while pending:
        holder = pending.pop()
        for x in [old[id(holder)]] if id(holder) in old else _referents([holder]):
            holders[id(x)].append(id(holder))
            if id(x) not in objects:
                pending.append(objects.setdefault(id(x), x))
    stale, leading = {}, [*old]
    while leading:
        if (key := leading.pop()) in objects:
            stale[key] = objects.pop(key)
            leading += holders[key]
    # What is left in `objects` is its own copy. Functions and cells are made empty, then filled.
    memo: dict[int, Any] = {key: CellType() for key, x in stale.items() if type(x) is CellType}
    contents = {key: old.get(key, _contents(stale[key])) for key in memo}
    memo, defaults = objects | memo, {}
    for key, x in stale.items():
        if type(x) is FunctionType:
            cells = tuple(memo[id(cell)] for cell in x.__closure__ or ())
            memo[key] = FunctionType(x.__code__, x.__globals__, x.__name__, None, cells)
            defaults[key] = x.__defaults__, x.__kwdefaults__
    root, contents, defaults = _deep_copy((root, contents, defaults), memo)
    for key, x in contents.items():
        memo[key].cell_contents = x
    for key, pair in defaults.items():
        memo[key].__defaults__, memo[key].__kwdefaults__ = pair
    return root


def _deep_copy(root: T, memo: dict[int, Any]) -> T:
    """`copy.deepcopy`, except that from Python 3.14 that ignores its memo for a function."""

    class Writer(pickle.Pickler):
        def persistent_id(self, x: Any) -> int | None:
            if isinstance(x, type | FunctionType | BuiltinFunctionType):
                memo.setdefault(id(x), x)
            return id(x) if id(x) in memo else None

        def reducer_override(self, x: Any) -> Any:
            is_method = type(x) is MethodType
            return (MethodType, (x.__func__, x.__self__)) if is_method else NotImplemented

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return memo[key]

    Writer(file := io.BytesIO()).dump(root)
    return Reader(io.BytesIO(file.getvalue())).load()
