"""Writes the IR of what a `Routine` asks for: calls of kernels, libraries and Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from functrans.compiler.emit.instructions import call_loop
from functrans.compiler.emit.ir import Function, Module, literal, type_name
from functrans.compiler.emit.tasks import TASK, read_words, run_task, write_words
from functrans.core.source import Source, blame
from functrans.lowering.emitter import Emitter, Integer, Pointer, Stack
from functrans.lowering.scalar import constant, parts
from functrans.lowering.tasks import Launch

#: The status with which a program says that a Python exception is already set.
INTERRUPTED = -1
#: Matrices with more elements than this are left to BLAS's own threads.
SMALL_MATRIX = 640**2

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


class Failure(NamedTuple):
    """What a program's status stands for. The message has a {} for the number that it left."""

    error: type[Exception]
    message: str
    source: Source | None = None

    def exception(self, detail: int) -> Exception:
        blame(error := self.error(self.message.format(detail)), self.source)
        return error


@dataclass
class Listing:
    """The IR of a program, and what it stands on."""

    module: Module = field(default_factory=Module)
    #: What each status means, from 1 on.
    failures: list[Failure] = field(default_factory=list)
    #: Symbols of this program alone, each with its address and the object that owns that.
    linked: dict[str, tuple[int, object]] = field(default_factory=dict)


@dataclass
class RoutineWriter:
    """The `Emitter` of a routine that comes from `source`. A failure's number goes to `detail`."""

    f: Function
    listing: Listing
    detail: Pointer
    source: Source | None = None

    def clear(self, pointer: Pointer, size: int) -> None:
        operands = f"ptr {pointer}", "i8 0", f"i64 {size}", "i1 false"
        self.f.call("llvm.memset.p0.i64", "void", *operands)

    def _fail_if(self, test: str, error: type[Exception], text: str, number: str = "0") -> None:
        self.listing.failures.append(Failure(error, text, self.source))
        with self.f.when(self.f.let(test), rarely=True):
            self.f.do(f"store i64 {number}, ptr {self.detail}")
            self.f.leave(f"i32 {len(self.listing.failures)}")

    def interrupt_if(self, test: str) -> None:
        with self.f.when(self.f.let(test), rarely=True):
            self.f.leave(f"i32 {INTERRUPTED}")

    def require(self, pointer: Pointer, allowed: range, error: type[Exception], text: str) -> None:
        x = self.f.let(f"load i64, ptr {pointer}")
        # As an unsigned number, a negative distance from the start is huge.
        distance, room = self.f.let(f"sub i64 {x}, {allowed.start}"), allowed.stop - allowed.start
        self._fail_if(f"icmp uge i64 {distance}, {max(room, 0)}", error, text, x)

    def launch(self, kernel: Launch, pointers: Sequence[Pointer]) -> None:
        words = write_words(self.f, pointers, kernel.integers)
        for symbol, units, work in kernel.tasks:
            status = run_task(self.f, self.f.module.address(symbol), words, units, work)
            self._fail_if(f"icmp eq i32 {status}, 0", RuntimeError, f"{symbol} failed")

    def link(self, address: int, owner: object) -> Pointer:
        symbol = f"linked:{len(self.listing.linked)}"
        self.listing.linked[symbol] = address, owner
        return self.f.module.address(symbol)

    def call_python(self, function: Callable[[int], None], pointers: Sequence[Pointer]) -> None:
        operands = self.link(id(function), function), write_words(self.f, pointers)
        status = self.f.call("runtime:call_back", "i32", *(f"ptr {x}" for x in operands))
        self.interrupt_if(f"icmp ne i32 {status}, 0")

    def call_native(self, function: Pointer, pointers: Sequence[Pointer], data: Pointer) -> None:
        status = self.f.let(f"call i32 {function}(ptr {write_words(self.f, pointers)}, ptr {data})")
        self.interrupt_if(f"icmp eq i32 {status}, 0")

    def _item(self, pointers: Sequence[Pointer], stack: Stack, number: Integer) -> list[Pointer]:
        return [self.f.offset(p, number, f"[{n} x i8]") for p, n in zip(pointers, stack.strides)]

    @contextmanager
    def each(self, pointers: Sequence[Pointer], stack: Stack) -> Iterator[list[Pointer]]:
        with self.f.count(0, stack.length) as number:
            yield self._item(pointers, stack, number)

    @contextmanager
    def on_threads(
        self, pointers: Sequence[Pointer], rows: Stack, items: Stack, group: int, work: float
    ) -> Iterator[tuple[Emitter, list[Pointer], Integer]]:
        f, groups = Function(self.f.module, is_minor=True), -(-items.length // group)
        inner = RoutineWriter(f, self.listing, "null")
        with f.count("%begin", "%end") as unit:
            row, part = (f.let(f"{op} i64 {unit}, {groups}") for op in ("udiv", "urem"))
            first = f.let(f"mul i64 {part}, {group}")
            left = f.let(f"sub i64 {items.length}, {first}")
            count = f.call("llvm.smin.i64", "i64", f"i64 {left}", f"i64 {group}")
            starts = inner._item(read_words(f, len(pointers)), rows, row)
            yield inner, inner._item(starts, items, first), count
        f.do("ret i32 1")
        task = f.module.define("task", f, "i32", TASK)
        run_task(self.f, task, write_words(self.f, pointers), rows.length * groups, work)

    @contextmanager
    def blas_for(self, elements: int) -> Iterator[None]:
        def hold(change: int) -> None:
            if elements <= SMALL_MATRIX:
                controls = (self.f.module.address(f"blas_threads:{v}") for v in ("get", "set"))
                operands = *(f"ptr {control}" for control in controls), f"i64 {change}"
                self.f.call("runtime:hold_blas", "void", *operands)

        hold(1)
        yield
        hold(-1)

    def fortran(
        self, library: str, name: str, dtype: np.dtype, *args: Pointer | bytes | int | np.generic
    ) -> None:
        operands = [f"ptr {x if isinstance(x, str) else self._reference(x)}" for x in args]
        # The symbol shows the letters and sizes, so that a linker can choose what suits them.
        shown = (x.decode() if type(x) is bytes else x if type(x) is int else "*" for x in args)
        symbol = ":".join([library, _PREFIXES[dtype.char] + name, *map(str, shown)])
        self.f.call(symbol, "void", *operands)

    def _reference(self, x: bytes | int | np.generic) -> str:
        if isinstance(x, int) and x >= 2**31:
            raise ValueError(
                f"BLAS and LAPACK count in 32 bits, so a dimension of {x} is too large"
            )
        value = (
            np.uint8(ord(x)) if isinstance(x, bytes) else np.int32(x) if isinstance(x, int) else x
        )
        slot = self.f.slot("[16 x i8]", 16)
        for position, part in enumerate(parts(constant(value, value.dtype))):
            pointer = self.f.offset(slot, position, type_name(part.dtype))
            self.f.do(f"store {literal(part.info, part.dtype)}, ptr {pointer}")
        return slot

    def gufunc(
        self,
        path: str,
        types: str,
        pointers: Sequence[str],
        sizes: Sequence[int | str],
        steps: Sequence[int],
    ) -> None:
        call_loop(self.f, path, types, pointers, [*map(str, sizes)], [*map(str, steps)])
