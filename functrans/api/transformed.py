"""What a transform returns: a function that pickles as the recipe that made it."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from functools import partial, reduce, update_wrapper, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Wrapper:
    """An object that stands in for a function, and may be a method."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(cast(Any, self), function, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(cast(Any, self), instance)

    def findable(self) -> Callable[..., Any]:
        """The wrapped function. If a decorator took its name, pickle is told the way to it."""
        function = self.__wrapped__
        if isinstance(function, types.FunctionType):
            name, module = function.__qualname__, sys.modules.get(function.__module__)
            found = reduce(lambda owner, key: getattr(owner, key, None), name.split("."), module)
            while isinstance(found, Wrapper):
                name, found = f"{name}.__wrapped__", found.__wrapped__
            if found is function:
                function.__qualname__ = name
        return function


class Transformed(Wrapper):
    def __init__(
        self, transform: partial[Any], function: Callable[..., Any], call: Callable[..., Any]
    ) -> None:
        super().__init__(function)
        self._transform, self._call = transform, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._transform, (self.findable(),)

    def __repr__(self) -> str:
        return f"<{self._transform.args[0].__name__} of {self.__wrapped__!r}>"


def _apply(transform: Callable[..., Any], args: Any, kwargs: Any, function: Any) -> Any:
    return transform(function, *args, **kwargs)


def transformation(make: F) -> F:
    """Marks `make(fun, ...)`, which returns a plain closure, as a public transform."""

    @wraps(make)
    def transform(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Transformed:
        return Transformed(
            partial(_apply, transform, args, kwargs), fun, make(fun, *args, **kwargs)
        )

    return cast(F, transform)
