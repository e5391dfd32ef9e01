"""What an exported object shows: two functions around a program's "run"."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.routines import Failure
from functrans.compiler.emit.tasks import write_words
from functrans.compiler.program import Program
from functrans.compiler.runtime.native import SHOWN
from functrans.compiler.schedule.memory import ALIGNMENT
from functrans.core.source import quote

#: Code must lie within 2 GiB of its constants, and LLVM reads them as text.
MAX_CONSTANT_BYTES = 2**30
#: The least that any malloc gives on a 64-bit machine.
_MALLOC_ALIGNMENT = 8

_ESCAPES = np.array([b"\\%02X" % byte for byte in range(256)])


def workspace_bytes(program: Program) -> int:
    """The arena, the bytes that reads stray on each side of it, and room to align it."""
    return program.block.arena_bytes + 2 * _margin(program) + ALIGNMENT - _MALLOC_ALIGNMENT


def _margin(program: Program) -> int:
    return -(-program.listing.module.stray_bytes // ALIGNMENT) * ALIGNMENT


def _definition(data: bytes, align: int) -> str:
    text = _ESCAPES[np.frombuffer(data, np.uint8)].tobytes().decode()
    return f'constant [{len(data)} x i8] c"{text}", align {align}'


def _constant(module: Module, data: bytes, align: int) -> str:
    name = f"@data.{len(module.definitions)}"
    module.definitions.append(f"{name} = private {_definition(data, align)}")
    return name


def _explanation(failure: Failure) -> str:
    """With no global state there is nowhere to keep the number that a failure leaves."""
    message = f"{failure.error.__name__}: {failure.message.format('?')}"
    return f"{message}\n{quote(failure.source)}" if failure.source else message


def _define_explain(module: Module, name: str, failures: Sequence[Failure]) -> None:
    f, strings = Function(module), dict[str, str]()

    def string(text: str) -> str:
        if text not in strings:
            strings[text] = _constant(module, text.encode(errors="backslashreplace") + b"\0", 1)
        return f"ptr {strings[text]}"

    for status, text in enumerate(["success", *map(_explanation, failures)]):
        with f.when(f.let(f"icmp eq i32 %status, {status}")):
            f.leave(string(text))
    f.do(f"ret {string('not a status of this function')}")
    module.export(SHOWN + name, f, "ptr", "i32 %status")


def entry_text(program: Program, name: str, arrays: Mapping[str, np.ndarray]) -> str:
    """Defines `int name(arguments..., results..., workspace)`, `name_error` and `arrays`."""
    if (size := sum(x.nbytes for x in (*program.consts, *arrays.values()))) > MAX_CONSTANT_BYTES:
        raise ValueError(
            f"it captures {size / 2**30:.1f} GiB of arrays, and an object holds 1 GiB at most. "
            "Make them arguments."
        )
    f = Function(module := Module())
    arguments = [f"%x{k}" for k in range(len(program.in_types))]
    results = [f"%y{k}" for k in range(len(program.jaxpr.outvars))]
    consts = [
        _constant(module, x.tobytes(), ALIGNMENT if x.nbytes >= ALIGNMENT else 16)
        for x in program.consts
    ]
    start = f.let("ptrtoint ptr %workspace to i64")
    padding = f.let(f"and i64 {f.let(f'sub i64 0, {start}')}, {ALIGNMENT - 1}")
    arena = f.offset(f.offset("%workspace", padding), _margin(program))
    words = write_words(f, [*arguments, *consts, *results, arena], [0])
    f.do(f"ret i32 {f.call('run', 'i32', f'ptr {words}')}")
    parameters = ", ".join(f"ptr {p}" for p in (*arguments, *results, "%workspace"))
    module.export(SHOWN + name, f, "i32", parameters)
    _define_explain(module, f"{name}_error", program.failures)
    for symbol, array in arrays.items():
        module.definitions.append(f"@{SHOWN}{symbol} = {_definition(array.tobytes(), 16)}")
    return module.text()
