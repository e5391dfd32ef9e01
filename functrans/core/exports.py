"""Public objects go by their public paths, so that moving a file breaks nobody's pickles."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any, SupportsIndex

_published: set[str] = set()


class Exportable:
    """An instance that pickles by name if it is public, as functions and classes do."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return vars(self).get("_public_name") or super().__reduce_ex__(protocol)


def publish(module_name: str) -> None:
    """Make this module the home of what its `__all__` names, unless that has a public home."""
    module = sys.modules[module_name]
    _published.add(module_name)
    for name in module.__all__:
        # What a module imports on first use is published then.
        value = vars(module).get(name)
        if not isinstance(value, FunctionType | type | Exportable):
            continue
        home = value.__module__
        if not home.startswith("functrans.") or (home in _published and _is_found(value)):
            continue
        if isinstance(value, Exportable):
            vars(value).update(__module__=module_name, _public_name=name)
            continue
        value.__module__ = module_name
        if not _is_found(value):
            value.__qualname__ = name


def _is_found(value: Any) -> bool:
    name = vars(value).get("_public_name") or getattr(value, "__qualname__", "")
    return vars(sys.modules[value.__module__]).get(name) is value
