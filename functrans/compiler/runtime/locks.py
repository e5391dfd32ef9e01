"""The one lock under which threads use LLVM and set up what the process shares.

A fork waits for it, so a child never inherits such work half done.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from functrans.compiler.runtime.llvmlite_private import global_lock

P = ParamSpec("P")
T = TypeVar("T")

_turn = threading.RLock()


def _release_llvmlite() -> None:
    with suppress(RuntimeError):  # This thread did not hold it.
        global_lock().release()


# Before a fork these run last to first, which is the order in which any thread takes the locks.
os.register_at_fork(
    before=lambda: global_lock().acquire(),
    after_in_parent=_release_llvmlite,
    after_in_child=_release_llvmlite,
)
os.register_at_fork(
    before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
)


def in_turn(function: Callable[P, T]) -> Callable[P, T]:
    """Ctrl-C waits for it too, since llvmlite frees memory twice if it is cut short."""

    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        with _turn:
            is_main = threading.current_thread() is threading.main_thread()
            if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
                return function(*args, **kwargs)
            pressed = []
            try:
                signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
                return function(*args, **kwargs)
            finally:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                if pressed:
                    raise KeyboardInterrupt

    return locked


def side_by_side(jobs: Iterable[Callable[[], T]], count: int) -> list[T]:
    """Start each of `count` jobs on a thread as soon as it is made, but run the last one here.

    Call it `in_turn`, for them all. `ThreadPoolExecutor` would refuse the jobs once the main
    thread has ended.
    """
    outcomes: list[Future[T]] = [Future() for _ in range(count)]

    def run(job: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    with ExitStack() as running:
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome is not outcomes[-1]:
                # The process may have no more threads, or Python may be exiting.
                with suppress(RuntimeError):
                    (thread := threading.Thread(target=run, args=(job, outcome))).start()
                    running.callback(thread.join)
                    continue
            run(job, outcome)
    return [outcome.result() for outcome in outcomes]


def once(function: Callable[..., T]) -> Callable[..., T]:
    """`functools.cache`, except that threads which ask together still get the same result."""
    return cache(in_turn(cache(function)))
