"""The addresses of what generated code calls. IR names them, so its object code can be cached.

A symbol is "kind:argument:...", and each kind has a resolver. Others come from the process.
`compiler.freestanding` gives the same symbols definitions that need no process.
"""

from __future__ import annotations

import ctypes
import pkgutil
from collections.abc import Callable

import numpy as np

from functrans.compiler.runtime.locks import in_turn

RESOLVERS: dict[str, Callable[..., int]] = {}


def resolver(kind: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    return lambda function: RESOLVERS.setdefault(kind, function)


@in_turn
def resolve(symbol: str) -> int:
    kind, *arguments = symbol.split(":")
    return RESOLVERS[kind](*arguments)


def capsule_pointer(capsule: object) -> int:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@resolver("python")
def _python(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


class _UFunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's public header ufuncobject.h."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def _find_loop(path: str, types: str) -> tuple[_UFunc, int]:
    ufunc = pkgutil.resolve_name(path)
    if isinstance(ufunc, np.ufunc):
        wanted = [np.dtype(char) for char in types]
        for position, signature in enumerate(ufunc.types):
            if [np.dtype(char) for char in signature.replace("->", "")] == wanted:
                return _UFunc.from_address(id(ufunc)), position
    raise NotImplementedError(f"{path} has no native loop for the types {types!r}")


@resolver("ufunc")
def _ufunc_loop(path: str, types: str) -> int:
    ufunc, position = _find_loop(path, types)
    return ufunc.functions[position]


_NULL = ctypes.c_void_p()


@resolver("ufunc_data")
def _ufunc_data(path: str, types: str) -> int:
    """Where the loop's last argument is kept. That may be null, which no symbol can be."""
    ufunc, position = _find_loop(path, types)
    if not ufunc.data:
        return ctypes.addressof(_NULL)
    return ctypes.addressof(ufunc.data.contents) + position * ctypes.sizeof(ctypes.c_void_p)


@resolver("numpy")
def _numpy(name: str) -> int:
    # Positions in the table of NumPy's C API, which are part of its stable ABI.
    position = {"PyArray_NewFromDescr": 94}[name]
    table = capsule_pointer(pkgutil.resolve_name("numpy._core._multiarray_umath:_ARRAY_API"))
    return (ctypes.c_void_p * (position + 1)).from_address(table)[position] or 0
