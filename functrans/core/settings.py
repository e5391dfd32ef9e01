"""Switches for debugging. Each has a value for the process, which a `with` block may override."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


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
        token = self._here.set(bool(value))
        try:
            yield
        finally:
            self._here.reset(token)


#: Everything runs on NumPy, one operation at a time.
jit_disabled = Setting("disable_jit")
#: The operation that first makes a NaN raises FloatingPointError.
debug_nans = Setting("debug_nans")
#: `jit` logs why it traces a function.
explain_cache_misses = Setting("explain_cache_misses")
