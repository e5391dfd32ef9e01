"""The native code that all programs share, and eager launches of kernels on its threads."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from functrans.compiler.emit.ir import Module
from functrans.compiler.runtime import native, pool
from functrans.compiler.runtime.blas import define_hold
from functrans.compiler.runtime.cache import kernel_folder
from functrans.compiler.runtime.entry import define_entry
from functrans.compiler.runtime.interpreter import define_interpreter
from functrans.compiler.runtime.locks import once
from functrans.compiler.runtime.native import Library
from functrans.compiler.runtime.symbols import resolve, resolver
from functrans.compiler.schedule.strategy import THREADED_WORK
from functrans.core.types import ArrayType
from functrans.lowering.tasks import Launch

_Task = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_Share = ctypes.CFUNCTYPE(ctypes.c_int32, _Task, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def thread_count() -> int:
    """`FUNCTRANS_NUM_THREADS`, or else the cores that this process may run on."""
    if not (setting := os.environ.get("FUNCTRANS_NUM_THREADS", "").strip()):
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        return min(allowed or os.cpu_count() or 1, pool.MAX_THREADS)
    if not setting.isdecimal() or not 1 <= int(setting) <= pool.MAX_THREADS:
        raise ValueError(f"FUNCTRANS_NUM_THREADS is {setting!r}; give 1 to {pool.MAX_THREADS}")
    return int(setting)


_EXPORTS = "enter meet invoke call_back poll_job share pool hold_blas one_thread blas".split()
_Meet = ctypes.PYFUNCTYPE(None, ctypes.c_uint64, ctypes.py_object, ctypes.py_object)


def _pool_state(library: Library) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * pool.STATE_WORDS).from_address(library["pool"])


def _reset(library: Library, threads: int, main: Callable[[], int | None]) -> None:
    """For a new process. The child of a fork has no workers, nor threads that held locks."""
    state = _pool_state(library)
    state[:] = [0] * pool.STATE_WORDS
    state[pool.THREADS] = threads
    ctypes.memset(library["blas"], 0, 8)
    _Meet(library["meet"])(main(), RuntimeError, RuntimeError())


@once
def _library() -> Library:
    threads, module = thread_count(), Module()
    for define in (define_entry, define_interpreter, define_hold):
        define(module)
    pool.define_pool(module, native.host().triple)
    library = native.load([module.text()], _EXPORTS, kernel_folder())
    # Workers may be running this code while the interpreter shuts down, so it is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    _reset(library, threads, lambda: threading.main_thread().ident)
    os.register_at_fork(after_in_child=partial(_reset, library, threads, threading.get_ident))
    return library


_pauses: list[None] = []


@contextmanager
def without_workers() -> Iterator[None]:
    """Meanwhile, every program runs on its caller's thread alone."""
    state = _pool_state(_library())
    _pauses.append(None)
    try:
        state[pool.PAUSES] = len(_pauses)
        yield
    finally:
        _pauses.pop()
        state[pool.PAUSES] = len(_pauses)


@resolver("runtime")
def address(name: str) -> int:
    return _library()[name]


@cache
def _task(symbol: str) -> Any:
    return _Task(resolve(symbol))


def launch(kernel: Launch, inputs: Sequence[np.ndarray], result: ArrayType) -> np.ndarray:
    arrays = [x if x.flags.c_contiguous and x.flags.aligned else x.copy() for x in inputs]
    arrays.append(output := np.empty(*result))
    scratch = np.empty(kernel.scratch_bytes + 64, np.uint8)
    entries = [*(x.ctypes.data for x in arrays), scratch.ctypes.data + 63 & -64, *kernel.integers]
    words = (ctypes.c_int64 * len(entries))(*entries)
    for symbol, units, work in kernel.tasks:
        if units > 1 and work >= THREADED_WORK:
            succeeded = _Share(address("share"))(_task(symbol), words, units, 0)
        else:
            succeeded = _task(symbol)(words, 0, units)
        if not succeeded:
            raise RuntimeError(f"{symbol} failed")
    return output
