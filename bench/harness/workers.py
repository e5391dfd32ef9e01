"""A library in a process of its own, where no other's threads, memory or caches can touch it.

`Worker` is the handle. The functions under it run inside the process.
"""

from __future__ import annotations

import multiprocessing
import os
import pkgutil
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bench.harness import libraries
from bench.harness.timing import median_seconds, require_agreement, seconds

#: A process has settled once it has used next to no CPU for this long.
QUIET_SECONDS = 0.01
MEGABYTE = 1e6

_state = SimpleNamespace()


class Worker:
    """A new process with an empty program cache, confined to `cores` cores if that is given."""

    def __init__(self, library: str, cores: int | None = None) -> None:
        self.library = library
        self._cache = tempfile.TemporaryDirectory()
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        # The process inherits its affinity, which must be set before BLAS counts the cores.
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[:cores])
        try:
            started = self.start(_start, library, self._cache.name, cores)
        finally:
            os.sched_setaffinity(0, allowed)
        started.result()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        self._cache.cleanup()

    def ask(self, function: Callable, *args: Any) -> Any:
        return self.start(function, *args).result()

    def start(self, function: Callable, *args: Any) -> Future:
        return self._pool.submit(_then_settle, function, *args)


def first_calls(workers: Sequence[Worker], workload: Callable) -> list[float]:
    """Each worker's seconds to its first result, which must agree with the first worker's."""
    calls = [worker.ask(first_call, workload) for worker in workers]
    _require_one_result(workers, calls)
    return [call.seconds for call in calls]


def warm_up(workers: Sequence[Worker], workload: Callable) -> None:
    """`first_calls` where their times are not wanted, so that they can be made side by side."""
    started = [worker.start(first_call, workload) for worker in workers]
    wait(started)
    _require_one_result(workers, [call.result() for call in started])


def _require_one_result(workers: Sequence[Worker], calls: Sequence[FirstCall]) -> None:
    for worker, call in zip(workers[1:], calls[1:]):
        require_agreement(call.leaves, calls[0].leaves, libraries.TITLES[worker.library])


def take_turns(workers: Sequence[Worker], turns: int) -> list[float]:
    """Each worker's best seconds for a warm call. Short turns share out a busy neighbour's harm."""
    rounds = [[worker.ask(warm_call) for worker in workers] for _ in range(turns)]
    return [min(times) for times in zip(*rounds)]


def build_kernels(workloads: Sequence[Callable]) -> None:
    """Fill the kernel cache, which is built once for an installation and not for each program."""
    with Worker("functrans") as worker:
        worker.ask(_call_each, workloads)


def memory_in_new_process(library: str, workload: Callable) -> Memory:
    with Worker(library) as worker:
        return worker.ask(memory_of_calls, workload)


class FirstCall(NamedTuple):
    seconds: float
    leaves: list[np.ndarray]


class Memory(NamedTuple):
    """In megabytes of resident set."""

    peak: float
    growth: float


def first_call(workload: Callable) -> FirstCall:
    """Trace, compile and run a workload, and keep it for `warm_call`."""
    ft = _state.ft
    compiled, args = _prepare(workload)
    start = time.perf_counter()
    result = compiled(*args)
    leaves = [np.asarray(leaf) for leaf in ft.tree_util.tree_leaves(result)]
    elapsed = time.perf_counter() - start
    if _state.library == "jax":
        # The method is several microseconds quicker than the function that walks a tree.
        single = isinstance(result, ft.Array)
        block = type(result).block_until_ready if single else ft.block_until_ready
        _state.call = lambda: block(compiled(*args))
    else:
        _state.call = lambda: compiled(*args)
    _state.bytes = sum(leaf.nbytes for leaf in [*ft.tree_util.tree_leaves(args), *leaves])
    return FirstCall(elapsed, [np.array(leaf) for leaf in leaves])


def first_call_as_written(case: str) -> FirstCall:
    """The same for "module:function" of a program that imports JAX, and has its own `jit`s."""
    jax, (function, args) = _state.ft, pkgutil.resolve_name(case)()
    _state.call = lambda: jax.block_until_ready(function(*args))
    start = time.perf_counter()
    result = _state.call()
    elapsed = time.perf_counter() - start
    return FirstCall(elapsed, [np.array(leaf) for leaf in jax.tree.leaves(result)])


def compile_only(workload: Callable) -> float:
    compiled, args = _prepare(workload)
    return seconds(lambda: compiled.lower(*args).compile())


def warm_call() -> float:
    return median_seconds(_state.call)


def plain_copy() -> float:
    """Seconds for a copy that reads and writes as many bytes as the kept workload must."""
    source, target = np.ones((2, _state.bytes // 2), np.uint8)
    return median_seconds(lambda: np.copyto(target, source))


def memory_of_calls(workload: Callable) -> Memory:
    compiled, args = _prepare(workload)
    _state.ft.block_until_ready(args)
    earlier_peak = _status("VmHWM")
    # Resets the high-water mark, so that a peak while making the arguments is not called growth.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    for _ in range(3):
        _state.ft.block_until_ready(compiled(*args))
    peak = _status("VmHWM")
    return Memory(max(earlier_peak, peak), peak - before)


def _then_settle(function: Callable, *args: Any) -> Any:
    """Answer once this process's threads stop spinning, since they would slow the next one."""
    result = function(*args)
    for _ in range(100):
        used = time.process_time()
        time.sleep(QUIET_SECONDS)
        if time.process_time() - used < QUIET_SECONDS / 10:
            break
    return result


def _start(library: str, cache: str, cores: int | None) -> None:
    os.environ["FUNCTRANS_CACHE_DIR"] = cache
    if cores:
        os.environ["FUNCTRANS_NUM_THREADS"] = str(cores)
    _state.library = library
    _state.ft = ft = libraries.load(library)
    # Starts the compiler outside the measurements.
    np.asarray(ft.jit(lambda x: x - 3)(np.ones(3)))


def _prepare(workload: Callable) -> tuple[Callable, Any]:
    ft = _state.ft
    function, args = workload(ft, np.random.default_rng(0))
    return ft.jit(function), ft.tree_util.tree_map(ft.numpy.asarray, args)


def _call_each(workloads: Sequence[Callable]) -> None:
    for workload in workloads:
        # The measurement that follows meets the same error, and reports it in its row.
        with suppress(Exception):
            first_call(workload)


def _status(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / MEGABYTE
