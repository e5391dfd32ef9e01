"""Names for blocks and functions, which errors show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A block, or a decorated function, whose name is added to any error raised while it is traced.

    The name does not appear in jaxprs or in native code, where operations are fused across blocks.
    """
    try:
        yield
    except Exception as error:
        error.add_note(f"in the scope {name!r}")
        raise


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun` inside a `named_scope`, which by default has its name."""
    return named_scope(name or getattr(fun, "__name__", repr(fun)))(fun)
