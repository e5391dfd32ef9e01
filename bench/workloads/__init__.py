"""Programs that functrans and its rivals run from the same source.

Every module or package here is a suite, with a `TITLE`, and gets a table beside JAX. Each of its
public functions is a workload: it takes the library's top module and a NumPy generator, and returns
the function to compile and its arguments.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence

_NAMES = ["main", *(module.name for module in pkgutil.iter_modules(__path__))]
SUITES = {name: importlib.import_module(f"{__name__}.{name}") for name in _NAMES}


def is_chosen(name: str, prefixes: Sequence[str]) -> bool:
    """No prefixes at all choose everything."""
    return not prefixes or name.startswith(tuple(prefixes))


def choose(suite: str, prefixes: Sequence[str]) -> list[Callable]:
    """The workloads of a suite whose names start with a prefix, or all if no prefix is given."""
    module = SUITES[suite]
    return [
        value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__.startswith(module.__name__)
        if not name.startswith("_") and is_chosen(name, prefixes)
    ]
