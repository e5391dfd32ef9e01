"""The runtime among large arrays, other BLAS libraries, and exceptions on its workers."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy

import functrans as ft
import functrans.numpy as jnp
from functrans.compiler.runtime import blas, native, shared
from tests.checks import close, same
from tests.trust.isolation import isolated, run_apart


def compile_beside_large_arrays():
    x, kept = np.linspace(0, 1, 16), []
    for k in range(40):
        if k % 20 == 0:
            kept.append(np.zeros(2**28 + 2**20))  # Over 2 GiB of addresses, and no memory.
        kept.append(f := ft.jit(lambda x, k=k: x * (k + 1.5) + 0.25))
        same(f(x), x * (k + 1.5) + 0.25)


def test_code_finds_its_constants_beside_large_arrays():
    run_apart(compile_beside_large_arrays)


@isolated
def test_an_index_may_reach_further_than_its_array_is_long():
    x = np.arange(1, 101, dtype=np.float32)
    window = ft.jit(
        lambda x, at: ft.lax.dynamic_slice(jnp.pad(x, (2**32 + 1000, 0)), (at,), (100,))
    )
    same(window(x, 1000), np.zeros_like(x))
    same(window(x, 2**32 + 1000), x)


@isolated
def test_an_exception_that_a_library_sets_on_a_worker_reaches_the_caller():
    """The task is a Python function here, so that it can wait until a worker has had a turn."""
    caller, raised = threading.get_ident(), threading.Event()
    set_none = ctypes.cast(ctypes.pythonapi.PyErr_SetNone, ctypes.c_void_p).value

    @ctypes.CFUNCTYPE(ctypes.c_int32)
    def is_worker():
        if threading.get_ident() == caller:
            raised.wait(60)
            return 0
        raised.set()
        return 1

    text = f"""
        define i32 @task(ptr %words, i64 %begin, i64 %end) {{
          %answer = call i32 inttoptr (i64 {ctypes.cast(is_worker, ctypes.c_void_p).value} to ptr)()
          %raises = icmp ne i32 %answer, 0
          br i1 %raises, label %raise, label %done
        raise:
          %state = call i32 @"python:PyGILState_Ensure"()
          call void inttoptr (i64 {set_none} to ptr)(ptr inttoptr (i64 {id(MemoryError)} to ptr))
          call void @"python:PyGILState_Release"(i32 %state)
          br label %done
        done:
          ret i32 1
        }}
        declare i32 @"python:PyGILState_Ensure"()
        declare void @"python:PyGILState_Release"(i32)
    """
    imports = ["python:PyGILState_Ensure", "python:PyGILState_Release"]
    library = native.link(native.object_code([text], native.host()), ["task"], imports)
    # It keeps the GIL, as Numba code may, and raises what is set when it returns.
    share = ctypes.PYFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)(shared.address("share"))
    with pytest.raises(MemoryError):
        share(library["task"], 0, 3, 0)
    same(ft.jit(lambda x: x * 2)(np.ones(10**6)), np.full(10**6, 2.0))


@isolated
def test_threads_share_a_blas_whose_threads_cannot_be_set():
    blas._THREAD_CONTROLS.update(get=(), set=())
    f, a = ft.jit(jnp.linalg.cholesky), np.eye(60) + 1
    with ThreadPoolExecutor(3) as threads:
        for factor in threads.map(f, [a] * 600):
            close(factor, np.linalg.cholesky(a))


def test_a_scipy_with_64_bit_blas_is_refused(monkeypatch):
    built = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: built)
    with pytest.raises(RuntimeError, match="ILP64"):
        ft.jit(lambda a: jnp.linalg.cholesky(a))(np.eye(41))
