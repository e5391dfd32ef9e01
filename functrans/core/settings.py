"""Switches for debugging. Each has a value for the process, which a `with` block may override."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Inside this block, `variable` has `value`."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class Setting:
    #: Whether any setting has ever been on. Until then a compiled call need not look at them.
    touched = False

    def __init__(self, name: str) -> None:
        self._everywhere = False
        self._here: ContextVar[bool] = ContextVar(name)

    def get(self) -> bool:
        return self._here.get(self._everywhere)

    def update(self, value: bool) -> None:
        """Set it for every thread."""
        Setting.touched |= bool(value)
        self._everywhere = bool(value)

    @contextmanager
    def within(self, value: bool) -> Iterator[None]:
        Setting.touched |= bool(value)
        with holding(self._here, bool(value)):
            yield


#: Everything runs on NumPy, one operation at a time.
jit_disabled = Setting("disable_jit")
#: The operation that first makes a NaN raises FloatingPointError.
debug_nans = Setting("debug_nans")
#: `jit` logs why it traces a function.
explain_cache_misses = Setting("explain_cache_misses")
