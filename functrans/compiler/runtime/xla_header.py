"""The layouts and constants of XLA's foreign function interface, read from its C header."""

from __future__ import annotations

import ctypes
import re
from typing import Any

_SCALARS = {
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
}


class Header:
    """`xla/ffi/api/c_api.h`. Names are given without their prefix, `XLA_FFI_`."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"//.*", "", text)
        text = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\);", r"void* \1;", text)
        self.text = text.replace("XLA_FFI_", "")

    def _find(self, pattern: str) -> str:
        if not (match := re.search(pattern, self.text)):
            raise ValueError(f"XLA's FFI header has nothing like {pattern!r}")
        return match[1]

    def constant(self, name: str) -> int:
        return int(self._find(rf"\b{name}\s*=?\s*(\d+)"))

    def _type(self, name: str) -> Any:
        if "*" in name:
            return ctypes.c_void_p
        if name in _SCALARS:
            return _SCALARS[name]
        if re.search(rf"typedef enum \{{[^}}]*\}} {name};", self.text):
            return ctypes.c_int
        if alias := re.search(rf"typedef (\w+) {name};", self.text):
            return self._type(alias[1])
        body = self._find(rf"struct {name} \{{([^}}]*)\}}")
        members = re.findall(r"(\S[^;]*?)\s*\b(\w+);", body)
        fields = [(member, self._type(type_)) for type_, member in members]
        return type(name, (ctypes.Structure,), {"_fields_": fields})

    def size(self, struct: str) -> int:
        return ctypes.sizeof(self._type(struct))

    def offset(self, path: str) -> int:
        """That of a member, such as "CallFrame.args.size"."""
        struct, *members = path.split(".")
        type_, total = self._type(struct), 0
        for member in members:
            total += getattr(type_, member).offset
            type_ = dict(type_._fields_)[member]
        return total
