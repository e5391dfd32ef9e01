"""Python objects that programs refer to by number, such as the factors of a sparse matrix.

An object lives as long as an array of its handle does. A compiled program copies handles into its
own memory, so each call keeps such arrays while it runs, and passes the objects on to any of its
results that hold their handles. An object may still be dropped early, so a reader must be able to
make it again.
"""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np

#: Handles are floats so that the primitive that makes one is told when it is differentiated.
DTYPE = np.dtype(np.float64)
#: The most that a call keeps of what its loops have finished with, for a backward pass.
SPARE_BYTES = 2**30


class Held(Protocol):
    nbytes: int


H = TypeVar("H", bound=Held)
_objects: weakref.WeakValueDictionary[float, Any] = weakref.WeakValueDictionary()


class _Call:
    def __init__(self) -> None:
        self.latest: dict[Keeper, Sequence[Held]] = {}
        self.spare: list[Held] = []
        self.spare_bytes = 0


_call: ContextVar[_Call | None] = ContextVar("call", default=None)


def _tie(array: np.ndarray, objects: Sequence[Held]) -> None:
    while isinstance(array.base, np.ndarray):
        array = array.base
    weakref.finalize(array, len, objects).atexit = False


class Keeper:
    """One place in a program. During a call, the last objects that were made there stay alive."""

    def hold(self, objects: Sequence[Held], spare: bool = False) -> np.ndarray:
        """Handles for `objects`. If `spare`, they outlast their successors while there is room."""
        # Random, so that a handle which was pickled finds nothing in another process.
        handles = np.array([2**52 + secrets.randbits(52) for _ in objects], DTYPE)
        _objects.update(zip(handles.tolist(), objects))
        _tie(handles, objects)
        if call := _call.get():
            call.latest[self], size = objects, sum(x.nbytes + 2**12 for x in objects)
            if spare and call.spare_bytes + size <= SPARE_BYTES:
                call.spare += objects
                call.spare_bytes += size
        return handles

    def release(self) -> None:
        if call := _call.get():
            call.latest.pop(self, None)

    def find(self, handle: float, make: Callable[[], H]) -> H:
        if (found := _objects.get(float(handle))) is None:
            self.release()
            found = make()
            # The zeros that stand in for values which are never used are no handles.
            if (call := _call.get()) and handle >= 2**52:
                _objects[float(handle)], call.latest[self] = found, [found]
        return found


def keeping(entry: Callable[..., Any]) -> Callable[..., Any]:
    """The entry of a program that has `Keeper`s."""

    def scoped(*arguments: Any) -> Any:
        token = _call.set(call := _Call())
        try:
            results = entry(*arguments)
            for x in results if isinstance(results, list) else [results]:
                if x is not NotImplemented and x.dtype == DTYPE and x.size:
                    _adopt(np.asarray(x))
            return results
        finally:
            _call.reset(token)
            # A traceback would keep them.
            call.latest.clear()
            call.spare.clear()

    return scoped


def _adopt(result: np.ndarray) -> None:
    if result.item(0) in _objects or result.item(-1) in _objects:
        _tie(result, [x for x in map(_objects.get, result.ravel().tolist()) if x is not None])
