"""Every module here is a measurement, and a new one needs no entry anywhere else.

Its `measure(prefixes)` yields `Table`s, with only the rows that the prefixes choose.
`make bench ARGS=NAME` puts them in the docs.
"""

import importlib
import pkgutil
from types import ModuleType

#: Those that the headline is made of. They are run first, and shown first.
HEADLINE = ["compare", "memory"]
NAMES = [*HEADLINE, *(m.name for m in pkgutil.iter_modules(__path__) if m.name not in HEADLINE)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
