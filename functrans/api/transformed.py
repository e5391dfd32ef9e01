"""What a transform returns: a function that pickles as the recipe that made it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import WRAPPER_ASSIGNMENTS, cached_property, partial, reduce, update_wrapper, wraps
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from functrans.core.exports import Exportable

F = TypeVar("F", bound=Callable[..., Any])


class Wrapper(Exportable):
    """An object that stands in for a function, and may be a method."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(cast(Any, self), function, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(cast(Any, self), instance)

    @cached_property
    def undecorated(self) -> Callable[..., Any]:
        """The wrapped function, in a form that pickle can find.

        Pickle looks a function up by its name, which a decorator may have taken. A copy that is
        named after this attribute can be looked up, and cloudpickle can still send its code.
        """
        function: Any = self.__wrapped__
        if not isinstance(function, FunctionType):
            return function
        name, module = function.__qualname__, sys.modules.get(function.__module__)
        found = reduce(lambda owner, key: getattr(owner, key, None), name.split("."), module)
        while isinstance(found, Wrapper) and found.__wrapped__ is not function:
            name, found = f"{name}.__wrapped__", found.__wrapped__
        if found is not self:
            return found.undecorated if isinstance(found, Wrapper) else function
        twin = FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        for key in (*WRAPPER_ASSIGNMENTS, "__kwdefaults__", "__dict__"):
            setattr(twin, key, getattr(function, key))
        twin.__qualname__ = f"{name}.undecorated"
        return twin


class Transformed(Wrapper):
    def __init__(
        self, transform: partial[Any], args: tuple[Any, ...], call: Callable[..., Any]
    ) -> None:
        super().__init__(args[0])
        self._transform, self._settings, self._call = transform, args[1:], call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._transform, (self.undecorated, *self._settings)

    def __repr__(self) -> str:
        return f"<{self._transform.func.__name__} of {self.__wrapped__!r}>"


def _apply(transform: Callable[..., Any], args: Any, kwargs: Any, function: Any) -> Any:
    """Pickles of commit cafc941 name this."""
    return transform(function, *args, **kwargs)


def transformation(make: F) -> F:
    """Marks `make(fun, ...)`, which returns a plain closure, as a public transform."""

    @wraps(make)
    def transform(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Transformed:
        return Transformed(partial(transform, **kwargs), (fun, *args), make(fun, *args, **kwargs))

    return cast(F, transform)
