"""The blocks in which `jit` helps with debugging."""

from contextlib import AbstractContextManager

from functrans.core import settings


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """Inside this block nothing is compiled: `jit` does nothing, and loops run on NumPy."""
    return settings.jit_disabled.within(disable)


def debug_nans(enabled: bool = True) -> AbstractContextManager[None]:
    """Inside this block, a NaN raises FloatingPointError with the line that made it."""
    return settings.debug_nans.within(enabled)


def explain_cache_misses(enabled: bool = True) -> AbstractContextManager[None]:
    """Inside this block, `jit` logs a warning that says why it traces a function."""
    return settings.explain_cache_misses.within(enabled)
