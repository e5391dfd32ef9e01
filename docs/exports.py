"""A Griffe extension that completes the API reference from the imported modules.

Griffe reads source, so it cannot see the functions that factories make, such as `numpy.sin`.
"""

from __future__ import annotations

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Any, get_origin

import griffe


def described(name: str, value: Any) -> griffe.Object:
    # What is passed on from NumPy keeps its description in NumPy's manual.
    is_ours = inspect.ismodule(value) or getattr(value, "__module__", "").startswith("functrans")
    text = value.__doc__ if is_ours else None
    docstring = griffe.Docstring(text) if text else None
    if inspect.ismodule(value):
        module = griffe.Module(name, docstring=docstring)
        complete(module, value)
        return module
    if not callable(value) or inspect.isclass(value) or get_origin(value):
        return griffe.Attribute(name, docstring=docstring)
    parameters = [
        griffe.Parameter(
            p.name,
            kind=griffe.ParameterKind[p.kind.name.lower()],
            default=None if p.default is p.empty else repr(p.default),
        )
        for p in inspect.signature(value).parameters.values()
    ]
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)


def is_written_out(member: griffe.Object | griffe.Alias | None) -> bool:
    # An alias into another package has no kind but ALIAS.
    return member is not None and member.kind.value in ("function", "class", "module")


def complete(module: griffe.Module, imported: Any) -> None:
    module.exports = list(imported.__all__)
    for name in imported.__all__:
        if not is_written_out(module.members.get(name)):
            module.set_member(name, described(name, getattr(imported, name)))


class Exports(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for page in sorted(Path(__file__).parent.glob("api/*.md")):
            for path in re.findall(r"^::: (\S+)", page.read_text("utf-8"), re.M):
                complete(pkg.modules_collection[path], import_module(path))
