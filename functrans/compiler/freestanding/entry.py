"""The two functions that an exported object shows, around a program's "run"."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.routines import Failure
from functrans.compiler.emit.tasks import write_words
from functrans.compiler.program import Program
from functrans.compiler.schedule.memory import ALIGNMENT
from functrans.core.source import quote

#: The names that `entry_text` defines, which no C identifier can clash with.
CALL, EXPLAIN = "entry.call", "entry.explain"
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


def _constant(module: Module, data: bytes, align: int) -> str:
    name, text = f"@data.{len(module.definitions)}", _ESCAPES[np.frombuffer(data, np.uint8)]
    value = f'[{len(data)} x i8] c"{text.tobytes().decode()}"'
    module.definitions.append(f"{name} = private constant {value}, align {align}")
    return name


def _explanation(failure: Failure) -> str:
    """With no global state there is nowhere to keep the number that a failure leaves."""
    message = f"{failure.error.__name__}: {failure.message.format('?')}"
    return f"{message}\n{quote(failure.source)}" if failure.source else message


def _define_explain(module: Module, failures: Sequence[Failure]) -> None:
    f, strings = Function(module), dict[str, str]()

    def string(text: str) -> str:
        if text not in strings:
            strings[text] = _constant(module, text.encode(errors="backslashreplace") + b"\0", 1)
        return f"ptr {strings[text]}"

    for status, text in enumerate(["success", *map(_explanation, failures)]):
        with f.when(f.let(f"icmp eq i32 %status, {status}")):
            f.leave(string(text))
    f.do(f"ret {string('not a status of this function')}")
    module.export(EXPLAIN, f, "ptr", "i32 %status")


def entry_text(program: Program) -> str:
    """Defines `int CALL(arguments..., results..., workspace)` and `char *EXPLAIN(int status)`."""
    if (size := sum(x.nbytes for x in program.consts)) > MAX_CONSTANT_BYTES:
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
    module.export(
        CALL, f, "i32", ", ".join(f"ptr {p}" for p in (*arguments, *results, "%workspace"))
    )
    _define_explain(module, program.failures)
    return module.text()
