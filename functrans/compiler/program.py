"""The compiler from end to end: a jaxpr in, a Python builtin out."""

from __future__ import annotations

import copy
import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from functrans.compiler.emit.blocks import write_program
from functrans.compiler.emit.modules import split
from functrans.compiler.emit.routines import Failure
from functrans.compiler.runtime import handles, native, shared
from functrans.compiler.runtime.builtin import builtin, call_with, clean
from functrans.compiler.runtime.cache import program_folder
from functrans.compiler.schedule.expansion import expanded
from functrans.compiler.schedule.memory import STACK_BYTES
from functrans.compiler.schedule.passes import schedule
from functrans.compiler.schedule.steps import Copy, Nest, Step
from functrans.core.interpret import run
from functrans.core.jaxpr import Jaxpr
from functrans.core.settings import debug_nans, jit_disabled
from functrans.core.source import quote
from functrans.core.trace import eagerly, has_nan
from functrans.core.types import Value

#: No process can address more. Fusion might never store such an array, and then run for days.
MAX_ARRAY_BYTES = 2**47

#: Not empty while a compilation has the collector off. A forked child may never finish that one.
_pauses: list[None] = []
os.register_at_fork(after_in_child=lambda: gc.enable() if _pauses else None)


@contextmanager
def without_collections() -> Iterator[None]:
    """Compiling makes many objects and next to no cycles, so collecting would only rescan them."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.pop()


def _refuse_huge_arrays(jaxpr: Jaxpr) -> None:
    for primitive, _, outvars, source in jaxpr.eqns:
        for var in outvars:
            if var.type.nbytes > MAX_ARRAY_BYTES:
                raise MemoryError(f"an array of {var.type} is too large:\n{quote(source)}")
        for inner in primitive.jaxprs:
            _refuse_huge_arrays(inner)


class Program:
    """A jaxpr lowered to LLVM IR. `consts` are the values of its first inputs."""

    @without_collections()
    def __init__(
        self, jaxpr: Jaxpr, consts: Sequence[Value] = (), target: native.Target | None = None
    ) -> None:
        self.target = target or native.host()
        with eagerly(), native.writing_for(self.target):
            flat, more = expanded(jaxpr)
        _refuse_huge_arrays(flat)
        # The entry passes the arguments first.
        self.consts = [clean(x) for x in (*more, *consts)]
        fixed, arguments = flat.invars[: len(self.consts)], flat.invars[len(self.consts) :]
        self.jaxpr = Jaxpr(arguments + fixed, flat.eqns, flat.outvars)
        self.in_types = [var.type for var in arguments]
        self.block = schedule(self.jaxpr, vector_bytes=self.target.vector_bytes)
        self.listing = write_program(self.block)

    @property
    def text(self) -> str:
        return self.listing.module.text()

    @property
    def failures(self) -> list[Failure]:
        return self.listing.failures

    @property
    def linked(self) -> dict[str, tuple[int, object]]:
        return self.listing.linked

    def profile(self, arguments: Sequence[Value], runs: int) -> list[tuple[Step, float, float]]:
        """Each step that is not straight-line code, with its seconds and its runs in one call."""
        steps = [step for step in self.block.walk() if not isinstance(step, Nest) or step.counters]
        clocks = {step: np.zeros(2, np.int64) for step in steps if not _is_tiny_copy(step)}
        timed = copy.copy(self)
        timed.listing = write_program(self.block, clocks)
        entry = timed.load()
        samples = []
        for _ in range(runs + 1):
            call_with(entry, *arguments)
            samples.append([clock.copy() for clock in clocks.values()])
        typical = np.median(np.diff(samples, axis=0), axis=0)
        return [(step, ns / 1e9, count) for step, (ns, count) in zip(clocks, typical)]

    def library(self) -> native.Library:
        """The machine code. Its export "run" is for the runtime's `invoke`."""
        addresses = {symbol: address for symbol, (address, _) in self.linked.items()}
        texts = split(self.text, shared.thread_count())
        return native.load(texts, ["run"], program_folder(), addresses)

    def load(self, weak: Sequence[bool] = (), *, single: bool = False) -> Callable[..., Any]:
        """A builtin that returns a list of frozen Arrays, or with `single` the only one.

        It takes C-contiguous arrays, and Python numbers where `weak`. Given anything else, it
        returns NotImplemented. `call_with` converts such arguments.
        """
        entry = builtin(self.library(), self.listing, self.block, self.consts, weak, single=single)
        keeps = any(isinstance(owner, handles.Keeper) for _, owner in self.linked.values())
        return handles.keeping(entry) if keeps else entry


def _is_tiny_copy(step: Step) -> bool:
    return isinstance(step, Copy) and step.target.type.nbytes <= STACK_BYTES


def explain_nans(jaxpr: Jaxpr, arguments: Sequence[Value], results: Sequence[Value]) -> None:
    """Under `debug_nans`, run again on NumPy if there is a NaN, so that what made it raises."""
    if debug_nans.get() and has_nan(results):
        with jit_disabled.within(True):
            run(jaxpr, arguments)


def compiled(jaxpr: Jaxpr) -> Callable[..., list[np.ndarray]]:
    entry = Program(jaxpr).load()

    def call(*arguments: Value) -> list[np.ndarray]:
        results = call_with(entry, *arguments)
        explain_nans(jaxpr, arguments, results)
        return results

    return call
