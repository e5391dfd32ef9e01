"""SciPy's BLAS and LAPACK: where their routines are, and keeping their threads out of our way.

After a threaded call they spin for 30 ms or more, on the cores that our loops need next, and if
another process wants a core they wait for each other a hundred times longer than they work. A
small problem gains little from them, so it is solved with the library held at one thread.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import ModuleType

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.runtime.symbols import capsule_pointer, resolve, resolver

_THREAD_CONTROLS = {
    "get": ("scipy_openblas_get_num_threads", "openblas_get_num_threads", "MKL_Get_Max_Threads"),
    "set": ("scipy_openblas_set_num_threads", "openblas_set_num_threads", "MKL_Set_Num_Threads"),
}


def _interface(library: str) -> ModuleType:
    import scipy

    if scipy.show_config(mode="dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise RuntimeError(
            "this SciPy was built with a 64-bit interface to BLAS (ILP64), and functrans "
            "passes 32-bit integers. Install SciPy from PyPI or conda-forge, or build it with "
            "-Dcython-blas-abi=lp64."
        )
    return _extension(f"scipy.linalg.cython_{library}", *scipy.__path__)


@cache
def _extension(name: str, *roots: str) -> ModuleType:
    if "scipy.linalg" in sys.modules:
        return importlib.import_module(name)
    # The package takes 30 times as long to import as this extension, which needs none of it.
    spec = PathFinder.find_spec(name, [os.path.join(root, "linalg") for root in roots])
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    # Cython registers it, and a later import would then not make it an attribute of the package.
    sys.modules.pop(name, None)
    return module


def _routine(library: str, name: str, *arguments: str) -> int:
    return capsule_pointer(_interface(library).__pyx_capi__[name])


for _library in ("blas", "lapack"):
    resolver(_library)(partial(_routine, _library))


@resolver("blas_threads")
def _thread_control(verb: str) -> int:
    # This searches just the libraries that SciPy is linked to. threadpoolctl lists NumPy's too.
    library = ctypes.CDLL(_interface("blas").__file__)
    for name in _THREAD_CONTROLS[verb]:
        if hasattr(library, name):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    return resolve("runtime:one_thread")


def define_hold(module: Module) -> None:
    """Export `void hold_blas(get, set, int64 change)`, which counts holders up or down by one.

    `get` and `set` run under a spin lock, so they must be native. `one_thread` stands in for those
    of another BLAS, which then manages its own threads.
    """
    f = Function(module)
    f.do("ret i32 1")
    module.export("one_thread", f, "i32", "")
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
