"""A loaded program as a Python builtin: the shared entry, with a table that describes it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from functrans.compiler.emit.routines import Failure, Listing
from functrans.compiler.runtime import shared
from functrans.compiler.runtime.entry import NO_ARENA, NUMBERS, Header, Record
from functrans.compiler.runtime.locks import once
from functrans.compiler.runtime.native import Library
from functrans.compiler.schedule.steps import Block
from functrans.core.array import Array
from functrans.core.types import DTYPES, PYTHON_TYPES, ArrayType, Value

#: A program with more nanoseconds of work than this lets other Python threads run meanwhile.
GIL_FREE_WORK = 5000
_METH_FASTCALL = 0x80
#: Just under glibc's DEFAULT_MMAP_THRESHOLD_MAX.
_LARGEST_KEPT_BLOCK = 2**25 - 2**17


def builtin(
    library: Library,
    listing: Listing,
    block: Block,
    consts: Sequence[np.ndarray],
    weak: Sequence[bool],
    *,
    single: bool,
) -> Callable[..., Any]:
    """`consts` are the last inputs of `block`."""
    arguments = block.inputs[: len(block.inputs) - len(consts)]
    types = [buffer.type for buffer in arguments + block.outputs]
    shapes = [np.array(type_.shape, np.intp) for type_ in types]
    _keep_pages_for(sum(buffer.type.nbytes for buffer in block.outputs))
    fail = partial(_fail, listing.failures)
    header = Header(
        library["run"],
        *(len(arguments), len(consts), len(block.outputs)),
        block.arena_bytes,
        block.work > GIL_FREE_WORK,
        single,
        *map(id, (fail, Array, np.ndarray, NotImplemented)),
    )
    words = list(header)
    for position, (type_, shape) in enumerate(zip(types, shapes)):
        words += _record(type_, shape, position < len(weak) and weak[position])
    words += [const.ctypes.data for const in consts]
    # A builtin keeps its "module" alive, whatever that is.
    owned = (library, shapes, consts, fail, listing.linked)
    entry = _new_builtin(_method_definition(), np.array(words, np.uint64).tobytes(), owned)
    symbols = listing.module.declarations
    if "runtime:share" in symbols and any(s.startswith("ufunc:scipy.") for s in symbols):
        return partial(_under_scipys_errstate, entry)
    return entry


def _keep_pages_for(nbytes: int) -> None:
    """Free one block as large as all the results together, without having touched it.

    glibc keeps twice the largest block that was ever freed (see mallopt(3)). Any more goes back to
    the system, so several results would be mapped anew in each call, which can take most of it.
    """
    np.empty(min(nbytes, _LARGEST_KEPT_BLOCK), np.uint8)


def _under_scipys_errstate(entry: Callable[..., Any], *arguments: Value) -> Any:
    """`scipy.special.errstate` holds for one thread, so workers would not raise or warn."""
    import scipy.special

    # A lack of memory raises by default, on every thread.
    if set((scipy.special.geterr() | {"memory": "ignore"}).values()) == {"ignore"}:
        return entry(*arguments)
    with shared.without_workers():
        return entry(*arguments)


def _record(type_: ArrayType, shape: np.ndarray, weak: bool) -> Record:
    number = PYTHON_TYPES[type_.dtype] if weak else None
    kind = (id(number), NUMBERS.index(number)) if number else (0, 0)
    return Record(*kind, id(DTYPES[type_.dtype]), type_.ndim, shape.ctypes.data)


def _fail(failures: Sequence[Failure], status: int, detail: int) -> None:
    if status == NO_ARENA:
        raise MemoryError(
            f"cannot allocate {detail / 2**30:.3g} GiB for a compiled function's temporary arrays"
        )
    raise failures[status - 1].exception(detail)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@once
def _method_definition() -> int:
    definition = _MethodDefinition(b"compiled", shared.address("enter"), _METH_FASTCALL, None)
    # Builtins read it until the last of them is gone, which may be after this module is.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return ctypes.addressof(definition)


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
)(("PyCFunction_NewEx", ctypes.pythonapi))


def clean(x: Value) -> np.ndarray:
    array = np.asarray(x, order="C")
    return (array if array.flags.aligned else array.copy()).view(DTYPES[array.dtype])


def call_with(entry: Callable[..., Any], *arguments: Value) -> Any:
    """Call a loaded program with values of the right types, whatever their layout."""
    results = entry(*arguments)
    if results is NotImplemented:
        results = entry(*(x if type(x) in NUMBERS else clean(x) for x in arguments))
        assert results is not NotImplemented
    return results
