"""Keeps OpenBLAS's threads out of the way of ours.

After a threaded call they spin for some 30 ms, on the cores that our loops need next, and if
another process wants a core they wait for each other a hundred times longer than they work. A
small problem gains little from them, so it is solved with OpenBLAS held at one thread.
"""

from __future__ import annotations

import ctypes

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.runtime.symbols import resolver

#: Matrices with more elements than this are left to OpenBLAS's threads.
SMALL_MATRIX = 640**2

#: Stands in for both functions where SciPy has another BLAS, which then manages its own threads.
_ONE = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1)


@resolver("openblas")
def _thread_control(verb: str) -> int:
    from scipy.linalg import cython_blas

    # The search covers the libraries that this one is linked to. SciPy's wheels add a prefix.
    library = ctypes.CDLL(cython_blas.__file__)
    names = (f"{prefix}openblas_{verb}_num_threads" for prefix in ("scipy_", ""))
    function = next((library[name] for name in names if hasattr(library, name)), _ONE)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def define_hold(module: Module) -> None:
    """Export `void hold_blas(get, set, int64 change)`, which counts holders up or down by one."""
    module.definitions.append("@blas = global [3 x i64] zeroinitializer")
    f = Function(module)
    lock, holders, saved = (f.offset("@blas", word, "i64") for word in range(3))
    with f.forever() as locked:
        taken = f.let(f"atomicrmw xchg ptr {lock}, i64 1 acquire")
        f.leave_unless(f.let(f"icmp ne i64 {taken}, 0"), locked)
        f.call("sched_yield", "i32")
    before = f.let(f"load i64, ptr {holders}")
    after = f.let(f"add i64 {before}, %change")
    f.do(f"store i64 {after}, ptr {holders}")
    with f.when(f.let(f"icmp eq i64 {before}, 0")):
        f.do(f"store i32 {f.let('call i32 %get()')}, ptr {saved}")
    threads = f.let(f"load i32, ptr {saved}")
    is_edge = f.let(f"icmp eq i64 {f.let(f'add i64 {before}, {after}')}, 1")
    with f.when(is_edge), f.when(f.let(f"icmp sgt i32 {threads}, 1")):
        is_free = f.let(f"icmp eq i64 {after}, 0")
        f.do(f"call void %set(i32 {f.let(f'select i1 {is_free}, i32 {threads}, i32 1')})")
    f.do(f"store atomic i64 0, ptr {lock} release, align 8")
    f.do("ret void")
    module.export("hold_blas", f, "void", "ptr %get, ptr %set, i64 %change")
