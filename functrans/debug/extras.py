"""Importing a library that only an extra installs."""

import importlib
from types import ModuleType


def from_extra(extra: str, module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs {error.name}. Install it with: pip install "functrans[{extra}]"',
            name=error.name,
        ) from None
