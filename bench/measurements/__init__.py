"""Every module here is a measurement, and a new one needs no entry anywhere else.

Its `measure(prefixes)` yields `Table`s, with only the rows that the prefixes choose.
`python -m bench NAME --record` puts them in the docs.
"""

import importlib
import pkgutil
from types import ModuleType

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
