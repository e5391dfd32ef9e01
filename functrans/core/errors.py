"""The error classes, which `functrans.errors` exports, and how messages name a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any


class FunctransError(Exception):
    """The base of every error below."""


class ConcretizationTypeError(FunctransError, TypeError):
    """Python asked for the value of something that has none while it is traced."""


class TracerBoolConversionError(ConcretizationTypeError):
    """A traced value was the condition of an `if` or a `while`."""


class TracerIntegerConversionError(ConcretizationTypeError):
    """A traced value was used as a size, a range or the index of a list."""


class TracerArrayConversionError(ConcretizationTypeError):
    """A traced value was handed to code that needs a real NumPy array."""


class NonConcreteBooleanIndexError(FunctransError, IndexError):
    """A traced boolean mask was used as an index, so the result's shape is unknown."""


class UnexpectedTracerError(FunctransError, RuntimeError):
    """A traced value was used after its transform had returned."""


class DifferentiationError(FunctransError, TypeError):
    """The derivative that was asked for has no meaning."""


class StructureError(FunctransError, TypeError, ValueError):
    """Trees, shapes or dtypes that have to agree do not."""


class FallbackWarning(UserWarning):
    """A part of a program written for JAX runs on XLA, not on functrans."""


def describe(function: Callable[..., Any]) -> str:
    """A function as its author knows it, such as "loss (model.py:12)"."""
    function = inspect.unwrap(function)
    while isinstance(function, partial):
        function = inspect.unwrap(function.func)
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    return f"{name} ({Path(code.co_filename).name}:{code.co_firstlineno})" if code else name
