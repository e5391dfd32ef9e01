"""Internal: arrays whose elements are not numbers, such as keys. They can only be moved about."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from functrans.core.types import Value

Function = TypeVar("Function", bound=Callable[..., Any])


class Opaque:
    """`block` has the shape of the array, and one number that encodes each element."""

    __slots__ = ("block",)

    def __init__(self, block: Value) -> None:
        self.block = block


def moves_elements(function: Function) -> Function:
    """Let the first argument be an opaque array, or a sequence of those, and give one back."""

    @wraps(function)
    def extended(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if isinstance(first, Opaque):
            return type(first)(function(first.block, *args[1:], **kwargs))
        if type(first) in (list, tuple) and first and all(isinstance(x, Opaque) for x in first):
            return type(first[0])(function([x.block for x in first], *args[1:], **kwargs))
        return function(*args, **kwargs)

    return cast(Function, extended)
