"""The IR that finds a program its arena. One is kept between calls, so its pages stay mapped."""

from __future__ import annotations

import mmap
from collections.abc import Callable

from functrans.compiler.emit.addressing import MARGIN
from functrans.compiler.emit.ir import Function, Module

#: The largest arena that is kept for the next call.
KEPT_BYTES = 2**28
#: From this size on Linux is asked for huge pages, as NumPy asks for its arrays.
HUGE_BYTES = 2**22


def define_kept(module: Module) -> None:
    module.definitions.append("@arena = internal global ptr null")


def _ask_for_huge_pages(f: Function, memory: str, size: str) -> None:
    """Small pages take longer to map than a program's first run does."""
    page = mmap.PAGESIZE
    with f.when(f.let(f"icmp sge i64 {size}, {HUGE_BYTES}")):
        start = f.call(
            "llvm.ptrmask.p0.i64", "ptr", f"ptr {f.offset(memory, page)}", f"i64 -{page}"
        )
        length = f.let(f"sub i64 {size}, {page}")
        f.call("madvise", "i32", f"ptr {start}", f"i64 {length}", f"i32 {mmap.MADV_HUGEPAGE}")


def take(f: Function, size: str, out_of_memory: Callable[[], None]) -> tuple[str, str]:
    """The kept memory if it is large enough, or new memory, and where the arena starts in it.

    Its first word is its size. `out_of_memory` writes code that returns.
    """
    slot, capacity = f.variable("ptr", "null"), f.variable("i64", 0)
    with f.when(f.let(f"icmp ne i64 {size}, 0")):
        kept = f.let("atomicrmw xchg ptr @arena, ptr null acq_rel")
        f.do(f"store ptr {kept}, ptr {slot}")
        with f.when(f.let(f"icmp ne ptr {kept}, null")):
            f.do(f"store i64 {f.let(f'load i64, ptr {kept}')}, ptr {capacity}")
        with f.when(f.let(f"icmp slt i64 {f.let(f'load i64, ptr {capacity}')}, {size}")):
            f.call("python:PyMem_RawFree", "void", f"ptr {kept}")
            total = f.let(f"add i64 {size}, {2 * MARGIN + 64}")
            fresh = f.call("python:PyMem_RawMalloc", "ptr", f"i64 {total}")
            with f.when(f.let(f"icmp eq ptr {fresh}, null")):
                out_of_memory()
            if hasattr(mmap, "MADV_HUGEPAGE"):
                _ask_for_huge_pages(f, fresh, size)
            f.do(f"store i64 {size}, ptr {fresh}")
            f.do(f"store ptr {fresh}, ptr {slot}")
    memory = f.let(f"load ptr, ptr {slot}")
    inside = f.offset(memory, MARGIN + 64)
    return memory, f.call("llvm.ptrmask.p0.i64", "ptr", f"ptr {inside}", "i64 -64")


def give_back(f: Function, memory: str) -> None:
    with f.when(f.let(f"icmp ne ptr {memory}, null")):
        small = f.let(f"icmp sle i64 {f.let(f'load i64, ptr {memory}')}, {KEPT_BYTES}")
        kept, dropped = (
            f.let(f"select i1 {small}, {p}")
            for p in (f"ptr {memory}, ptr null", f"ptr null, ptr {memory}")
        )
        for pointer in (f.let(f"atomicrmw xchg ptr @arena, ptr {kept} acq_rel"), dropped):
            f.call("python:PyMem_RawFree", "void", f"ptr {pointer}")
