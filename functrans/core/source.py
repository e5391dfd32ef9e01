"""Which line of the user's code an equation comes from."""

from __future__ import annotations

import linecache
import sys
from contextvars import ContextVar
from functools import cache
from types import CodeType, FrameType
from typing import TypeAlias

#: A function's code and an offset in it, which is quicker to take than a line number.
Source: TypeAlias = tuple[CodeType, int]

#: While an interpreter applies a rule, the source of the equation that the rule is for.
inherited: ContextVar[Source | None] = ContextVar("source", default=None)


@cache
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in ("functrans", "contextlib", "numpy")


def current_source() -> Source | None:
    if source := inherited.get():
        return source
    frame: FrameType | None = sys._getframe(2)
    while frame and _is_library(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return (frame.f_code, frame.f_lasti) if frame else None


def line_of(source: Source) -> int:
    code, offset = source
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop)
    return next(lines, None) or code.co_firstlineno


def quote(source: Source | None) -> str:
    """The place as a traceback shows it."""
    if source is None:
        return "  (an unknown line)"
    code, line = source[0], line_of(source)
    text = linecache.getline(code.co_filename, line).strip()
    return f'  File "{code.co_filename}", line {line}, in {code.co_name}\n    {text}'.rstrip()


def blame(error: Exception, source: Source | None) -> None:
    """Add the user's line to an error that is raised after their function has returned."""
    if source:
        error.add_note(f"The operation comes from this line:\n{quote(source)}")
