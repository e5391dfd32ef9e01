"""The compiler from end to end: a jaxpr in, a Python builtin out."""

from __future__ import annotations

import copy
import ctypes
import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from functrans.compiler.emit.blocks import Failure, write_program
from functrans.compiler.emit.splitting import split
from functrans.compiler.runtime import native, shared
from functrans.compiler.runtime.cache import program_folder
from functrans.compiler.runtime.entry import NUMBERS, Header, Record
from functrans.compiler.runtime.locks import once
from functrans.compiler.schedule.expansion import expanded
from functrans.compiler.schedule.memory import STACK_BYTES
from functrans.compiler.schedule.passes import schedule
from functrans.compiler.schedule.steps import Copy, Nest, Step
from functrans.core.array import Array
from functrans.core.interpret import run
from functrans.core.jaxpr import Jaxpr
from functrans.core.settings import debug_nans, jit_disabled
from functrans.core.source import quote
from functrans.core.trace import eagerly, has_nan
from functrans.core.types import DTYPES, PYTHON_TYPES, ArrayType, Value

#: A program with more nanoseconds of work than this lets other Python threads run meanwhile.
GIL_FREE_WORK = 5000
#: No process can address more. Fusion might never store such an array, and then run for days.
MAX_ARRAY_BYTES = 2**47
_METH_FASTCALL = 0x80

#: Not empty while a compilation has the collector off. A forked child may never finish that one.
_pauses: list[None] = []
os.register_at_fork(after_in_child=lambda: gc.enable() if _pauses else None)


@contextmanager
def _without_collections() -> Iterator[None]:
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

    @_without_collections()
    def __init__(
        self, jaxpr: Jaxpr, consts: Sequence[Value] = (), target: native.Target | None = None
    ) -> None:
        self.target = target or native.host()
        with eagerly():
            flat, more = expanded(jaxpr)
        _refuse_huge_arrays(flat)
        # The entry passes the arguments first.
        self.consts = [_clean(x) for x in (*more, *consts)]
        fixed, arguments = flat.invars[: len(self.consts)], flat.invars[len(self.consts) :]
        self.jaxpr = Jaxpr(arguments + fixed, flat.eqns, flat.outvars)
        self.in_types = [var.type for var in arguments]
        self.block = schedule(self.jaxpr, vector_bytes=self.target.vector_bytes)
        self.text, self.failures, self.linked = write_program(self.block)

    def profile(self, arguments: Sequence[Value], runs: int) -> list[tuple[Step, float, float]]:
        """Each step that is not straight-line code, with its seconds and its runs in one call."""
        steps = [step for step in self.block.walk() if not isinstance(step, Nest) or step.counters]
        clocks = {step: np.zeros(2, np.int64) for step in steps if not _is_tiny_copy(step)}
        timed = copy.copy(self)
        timed.text, timed.failures, timed.linked = write_program(self.block, clocks)
        entry = timed.load()
        samples = []
        for _ in range(runs + 1):
            call_with(entry, *arguments)
            samples.append([clock.copy() for clock in clocks.values()])
        typical = np.median(np.diff(samples, axis=0), axis=0)
        return [(step, ns / 1e9, count) for step, (ns, count) in zip(clocks, typical)]

    def library(self) -> Any:
        """The machine code, which exports "run"."""
        addresses = {symbol: address for symbol, (address, _) in self.linked.items()}
        texts = split(self.text, shared.thread_count())
        return native.load(texts, ["run"], program_folder(), addresses)

    def load(self, weak: Sequence[bool] = (), *, single: bool = False) -> Callable[..., Any]:
        """A builtin that returns a list of frozen Arrays, or with `single` the only one.

        It takes C-contiguous arrays, and Python numbers where `weak`. Given anything else, it
        returns NotImplemented. `call_with` converts such arguments.
        """
        library = self.library()
        types = [*self.in_types, *self.jaxpr.out_types]
        shapes = [np.array(type_.shape, np.intp) for type_ in types]
        fail = partial(_fail, self.failures)
        header = Header(
            library["run"],
            *(len(self.in_types), len(self.consts), len(self.jaxpr.outvars)),
            self.block.arena_bytes,
            self.block.work > GIL_FREE_WORK,
            single,
            *map(id, (fail, Array, np.ndarray, NotImplemented)),
        )
        words = list(header)
        for position, (type_, shape) in enumerate(zip(types, shapes)):
            words += _record(type_, shape, position < len(weak) and weak[position])
        words += [const.ctypes.data for const in self.consts]
        # A builtin keeps its "module" alive, whatever that is.
        owned = (library, shapes, self.consts, fail, self.linked)
        return _new_builtin(_method_definition(), np.array(words, np.uint64).tobytes(), owned)


def _is_tiny_copy(step: Step) -> bool:
    return isinstance(step, Copy) and step.target.type.nbytes <= STACK_BYTES


def _record(type_: ArrayType, shape: np.ndarray, weak: bool) -> Record:
    number = PYTHON_TYPES[type_.dtype] if weak else None
    kind = (id(number), NUMBERS.index(number)) if number else (0, 0)
    return Record(*kind, id(DTYPES[type_.dtype]), type_.ndim, shape.ctypes.data)


def _fail(failures: Sequence[Failure], status: int, detail: int) -> None:
    raise failures[status - 1].exception(detail)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@once
def _method_definition() -> int:
    definition = _MethodDefinition(b"compiled", shared.address("enter"), _METH_FASTCALL, None)
    # Builtins read it until the last of them is gone, which may be after this module is.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return ctypes.addressof(definition)


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
)(("PyCFunction_NewEx", ctypes.pythonapi))


def _clean(x: Value) -> np.ndarray:
    array = np.asarray(x, order="C")
    return (array if array.flags.aligned else array.copy()).view(DTYPES[array.dtype])


def call_with(entry: Callable[..., Any], *arguments: Value) -> Any:
    """Call a loaded program with values of the right types, whatever their layout."""
    results = entry(*arguments)
    if results is NotImplemented:
        results = entry(*(x if type(x) in NUMBERS else _clean(x) for x in arguments))
        assert results is not NotImplemented
    return results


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
