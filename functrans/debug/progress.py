"""Loops that show a tqdm bar. Most steps pay for one addition and one comparison."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from functrans import lax
from functrans import numpy as jnp
from functrans.api.staging import eval_shape
from functrans.core.tree import Tree
from functrans.debug.callbacks import callback
from functrans.debug.extras import from_extra


class _Watched(NamedTuple):
    done: Any
    #: The number of steps after which the bar is next told.
    due: Any
    carry: Tree


class _Display(threading.local):
    """A compiled function may be running in several threads, each with a bar of its own."""

    bar: Any = None

    def __init__(self, options: dict[str, Any]) -> None:
        self.options, self.tqdm = options, from_extra("progress", "tqdm.auto").tqdm

    def open(self, total: Any) -> None:
        self.close()  # An exception may have ended the last run.
        self.bar = self.tqdm(total=int(total), **self.options)

    def show(self, done: Any) -> None:
        self.bar.update(int(done) - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


class _Progress:
    def __init__(self, total: Any, updates: int, options: dict[str, Any]) -> None:
        if operator.index(updates) < 1:
            raise ValueError(f"updates must be at least 1, not {updates}")
        self.display, self.total = _Display(options), total
        self.stride = jnp.maximum(-(-total // updates), 1)

    def start(self, carry: Tree) -> _Watched:
        callback(self.display.open, self.total)
        return _Watched(jnp.asarray(0), self.stride, carry)

    def advance(self, state: _Watched, carry: Tree) -> _Watched:
        def report() -> Any:
            callback(self.display.show, done)
            return jnp.minimum(done + self.stride, self.total)

        done = state.done + 1
        return _Watched(done, lax.cond(done == state.due, report, lambda: state.due), carry)

    def finish(self, state: _Watched) -> Tree:
        callback(self.display.close)
        return state.carry


def scan(
    f: Callable[[Tree, Tree], tuple[Tree, Tree]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    *,
    updates: int = 100,
    **options: Any,
) -> tuple[Tree, Tree]:
    """`lax.scan` with a bar that moves at most `updates` times. The `options` go to tqdm."""
    # The scan itself says what is wrong with lengths that are missing or that differ.
    counted = lambda xs: lax.scan(lambda *_: (None, 0), None, xs, length)[1]
    progress = _Progress(eval_shape(counted, xs).shape[0], updates, options)

    @wraps(f)
    def step(state: _Watched, x: Tree) -> tuple[_Watched, Tree]:
        carry, y = f(state.carry, x)
        return progress.advance(state, carry), y

    state, ys = lax.scan(step, progress.start(init), xs, length, reverse, unroll)
    return progress.finish(state), ys


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Tree], Tree],
    init_val: Tree,
    *,
    unroll: int | bool | None = None,
    updates: int = 100,
    **options: Any,
) -> Tree:
    """`lax.fori_loop` with a bar that moves at most `updates` times. The `options` go to tqdm."""
    total = jnp.maximum(jnp.asarray(upper, int) - jnp.asarray(lower, int), 0)
    progress = _Progress(total, updates, options)
    step = wraps(body_fun)(lambda i, state: progress.advance(state, body_fun(i, state.carry)))
    state = lax.fori_loop(lower, upper, step, progress.start(init_val), unroll=unroll)
    return progress.finish(state)
