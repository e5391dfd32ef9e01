"""Writes the IR of a whole program: one function that runs its steps, and one for each nest."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from functrans.compiler.emit.addressing import Address
from functrans.compiler.emit.instructions import call_loop, load, operate, store
from functrans.compiler.emit.ir import Function, Module, Reg, literal, type_name
from functrans.compiler.emit.nests import write_nest
from functrans.compiler.emit.tasks import parts_task, read_words, write_nest_task, write_words
from functrans.compiler.runtime.blas import SMALL_MATRIX
from functrans.compiler.schedule.steps import (
    Block,
    Buffer,
    Call,
    Copy,
    Loop,
    Nest,
    Parts,
    Step,
    Switch,
)
from functrans.compiler.schedule.strategy import THREADED_WORK
from functrans.core.source import Source, blame
from functrans.lowering.scalar import BOOL, INDEX, constant, parts
from functrans.lowering.tasks import Launch

#: The status with which a program says that a Python exception is already set.
INTERRUPTED = -1
#: Roughly the nanoseconds that a loop runs between looks at Ctrl-C.
POLL_INTERVAL = 20_000_000

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


class Failure(NamedTuple):
    """What a program's status stands for. The message has a {} for the number that it left."""

    error: type[Exception]
    message: str
    source: Source | None = None

    def exception(self, detail: int) -> Exception:
        blame(error := self.error(self.message.format(detail)), self.source)
        return error


def write_program(
    block: Block, clocks: Mapping[Step, np.ndarray] = {}
) -> tuple[str, list[Failure], dict[str, tuple[int, Any]]]:
    """IR that exports `int32 run(void **words)`, its failures from status 1 on, and `Frame.linked`.

    The words are the inputs, the outputs, the arena, and room for a failure's number.
    A step that has one of `clocks`, two int64s, adds its nanoseconds and its runs to them.
    """
    frame = Frame(Module(), clocks, [], {})
    frame.whole(block)
    frame.f.module.export("run", frame.f, "i32", "ptr %words")
    return frame.f.module.text(), frame.failures, frame.linked


class Frame:
    """The program's main function. Its public methods are what a `Routine` may use."""

    def __init__(
        self,
        module: Module,
        clocks: Mapping[Step, np.ndarray],
        failures: list[Failure],
        linked: dict[str, tuple[int, Any]],
    ) -> None:
        self.f = f = Function(module)
        self._clocks, self.failures = clocks, failures
        #: Symbols of this program alone, each with its address and the object that owns that.
        self.linked = linked
        self._addresses: dict[Buffer, Address] = {}
        #: For the buffers in an arena, its address and their offset.
        self._places: dict[Buffer, tuple[str, int]] = {}
        #: Where the routine that is being written comes from.
        self._source: Source | None = None
        self._fuel = f.slot("i64")
        f.do(f"store i64 {POLL_INTERVAL}, ptr {self._fuel}")

    def whole(self, block: Block) -> None:
        """Make the function run `block` on its `%words`."""
        f, count = self.f, len(block.inputs) + len(block.outputs)
        self._detail = f.offset("%words", count + 1, "ptr")
        *arrays, arena = read_words(f, count + 1)
        self.block(block, [Address(pointer) for pointer in arrays], arena)
        f.do("ret i32 0")

    def block(self, block: Block, arrays: Sequence[Address], arena: str) -> None:
        self._addresses.update(zip(block.inputs + block.outputs, arrays))
        self._places.update((buffer, (arena, offset)) for buffer, offset in block.offsets.items())
        for step in block.steps:
            if step in self._clocks:
                self._timed(step)
            else:
                self._step(step)

    def _now(self) -> Reg:
        f, moment = self.f, self.f.slot("[2 x i64]")
        f.call("clock_gettime", "i32", f"i32 {time.CLOCK_MONOTONIC}", f"ptr {moment}")
        seconds, nanoseconds = (load(f, f.offset(moment, k, "i64"), INDEX) for k in (0, 1))
        return operate(f, "add", operate(f, "mul", seconds, literal(10**9)), nanoseconds)

    def _timed(self, step: Step) -> None:
        f, start = self.f, self._now()
        self._step(step)
        clock = self.link(self._clocks[step].ctypes.data, self._clocks[step])
        for word, gain in enumerate((operate(f, "sub", self._now(), start), literal(1))):
            pointer = f.offset(clock, word, "i64")
            store(f, pointer, operate(f, "add", load(f, pointer, INDEX), gain))

    def _address(self, buffer: Buffer) -> Address:
        root = buffer.root
        if root in self._places:
            return Address(self.f.offset(*self._places[root]), in_arena=True)
        if root not in self._addresses:
            self._addresses[root] = Address(self.f.slot(f"[{root.type.nbytes} x i8]", 16))
        return self._addresses[root]

    def _pointers(self, buffers: Sequence[Buffer]) -> list[str]:
        return [self._address(buffer).pointer for buffer in buffers]

    def _step(self, step: Step) -> None:
        match step:
            case Nest(counters=(), is_full=False):
                write_nest(self.f, step, self._address)
            case Nest(counters=()):
                self._passage(step)
            case Nest():
                self._nest(step)
            case Copy(source, target):
                size = target.type.nbytes
                self.copy(self._address(source).pointer, self._address(target).pointer, size)
            case Call(routine, inputs, outputs):
                self._source = next((eqn.source for eqn in step.equations.values()), None)
                routine.emit(self, self._pointers(inputs), self._pointers(outputs))
            case Loop():
                self._loop(step)
            case Switch():
                self._switch(step)
            case Parts():
                self._parts(step)

    def _nest(self, nest: Nest) -> None:
        """Nests are functions of their buffers, so that those with the same code share one."""
        roots = list(dict.fromkeys(buffer.root for buffer in nest.buffers))
        f, pointers = Function(self.f.module), self._pointers(roots)
        inside = {root: self._address(root) for root in roots}
        if nest.pieces > 1:
            write_nest_task(f, nest, inside)
            task = f.module.define("task", f, "i32", "ptr %words, i64 %begin, i64 %end")
            self._run_task(task, write_words(self.f, pointers), nest.pieces, nest.work)
            return
        inside = {root: inside[root]._replace(pointer=f"%p{k}") for k, root in enumerate(roots)}
        write_nest(f, nest, lambda buffer: inside[buffer.root])
        self._call(f, pointers)

    def _passage(self, nest: Nest) -> None:
        """Long straight-line code. It may have thousands of buffers, so it gets the whole arena."""
        f = Function(self.f.module)
        names: dict[str, str] = {}

        def address_of(buffer: Buffer) -> Address:
            base, offset = self._places.get(buffer.root) or (self._address(buffer).pointer, 0)
            return Address(f.offset(names.setdefault(base, f"%p{len(names)}"), offset))

        write_nest(f, nest, address_of)
        self._call(f, list(names))

    def _call(self, f: Function, pointers: Sequence[str]) -> None:
        """End `f`, whose parameters are %p0 and so on, and call it."""
        f.do("ret void")
        parameters = ", ".join(f"ptr %p{k}" for k in range(len(pointers)))
        callee = f.module.define("nest", f, "void", parameters)
        self.f.do(f"call void {callee}({', '.join(f'ptr {pointer}' for pointer in pointers)})")

    def _parts(self, parts: Parts) -> None:
        f, links = self.f, len(self.linked)
        inner = Frame(f.module, {}, self.failures, self.linked)
        inner.whole(parts.body)
        task = parts_task(f.module, parts, f.module.define("part", inner.f, "i32", "ptr %words"))
        words = write_words(f, self._pointers(parts.buffers), [0, 0])
        # What calls back into Python has to stay on the thread that can raise its exception.
        work = parts.work if len(self.linked) == links else 0
        outcome = self._run_task(task, words, parts.pieces, work, watched=True)
        with f.when(f.let(f"icmp eq i32 {outcome}, 0"), rarely=True):
            status, detail = (f.offset(words, len(parts.buffers) + k, "i64") for k in (0, 1))
            store(f, self._detail, load(f, detail, INDEX))
            failure = load(f, status, np.dtype(np.int32))
            is_ours = f.let(f"icmp sgt {failure}, 0")
            f.leave(f"i32 {f.let(f'select i1 {is_ours}, {failure}, i32 {INTERRUPTED}')}")

    def _run_task(
        self, task: str, words: str, units: int, work: float, watched: bool = False
    ) -> str:
        if units > 1 and work >= THREADED_WORK:
            operands = f"ptr {task}", f"ptr {words}", f"i64 {units}", f"i64 {int(watched)}"
            return self.f.call("runtime:share", "i32", *operands)
        return self.f.let(f"call i32 {task}(ptr {words}, i64 0, i64 {units})")

    def _loop(self, loop: Loop) -> None:
        f, arena = self.f, self._address(loop.arena).pointer
        homes, verdict = [self._address(buffer) for buffer in loop.inputs], f.slot("i8")
        # For each carry with a twin: where it is now, and where the next step puts it.
        slots = {position: (f.slot("ptr"), f.slot("ptr")) for position in loop.twins}
        for position, twin in loop.twins.items():
            for slot, address in zip(slots[position], (homes[position], self._address(twin))):
                f.do(f"store ptr {address.pointer}, ptr {slot}")
        with f.forever() as done:
            sources, targets = list(homes), list(homes)
            for position, (now, following) in slots.items():
                sources[position], targets[position] = (
                    homes[position]._replace(pointer=f.let(f"load ptr, ptr {slot}"))
                    for slot in (now, following)
                )
            self.block(loop.test, [*sources, Address(verdict)], arena)
            f.leave_unless(load(f, verdict, BOOL).name, done)
            self.block(loop.body, sources + targets[len(homes) - len(loop.body.outputs) :], arena)
            for position, (now, following) in slots.items():
                f.do(f"store ptr {targets[position].pointer}, ptr {now}")
                f.do(f"store ptr {sources[position].pointer}, ptr {following}")
            # Inner loops burn their own fuel.
            steps = loop.test.steps + loop.body.steps
            self._burn(sum(step.work for step in steps if math.isfinite(step.work)))
        for position, twin in loop.twins.items():
            last, home = f.let(f"load ptr, ptr {slots[position][0]}"), homes[position].pointer
            with f.when(f.let(f"icmp ne ptr {last}, {home}")):
                self.copy(last, home, twin.type.nbytes)

    def _burn(self, work: float) -> None:
        f = self.f
        fuel = operate(f, "sub", load(f, self._fuel, INDEX), literal(min(work + 1, POLL_INTERVAL)))
        f.do(f"store {fuel}, ptr {self._fuel}")
        with f.when(operate(f, "le", fuel, literal(0)).name, rarely=True):
            f.do(f"store i64 {POLL_INTERVAL}, ptr {self._fuel}")
            with f.when(f.let(f"icmp ne i32 {f.call('runtime:poll', 'i32')}, 0")):
                f.leave(f"i32 {INTERRUPTED}")

    def _switch(self, switch: Switch) -> None:
        f, arena = self.f, self._address(switch.arena).pointer
        index = load(f, self._address(switch.index).pointer, INDEX)
        arrays = [self._address(buffer) for buffer in switch.inputs + switch.outputs]
        labels, after = [f.fresh("case") for _ in switch.cases], f.fresh("after")
        table = " ".join(f"i64 {number}, label {label}" for number, label in enumerate(labels))
        f.do(f"switch {index}, label {labels[-1]} [{table}]")
        for label, case in zip(labels, switch.cases):
            f.label(label)
            with f.scope():
                self.block(case, arrays, arena)
            f.do(f"br label {after}")
        f.label(after)

    def copy(self, source: str, target: str, size: int) -> None:
        operands = (f"ptr {target}", f"ptr {source}", f"i64 {size}", "i1 false")
        self.f.call("llvm.memcpy.p0.p0.i64", "void", *operands)

    def clear(self, pointer: str, size: int) -> None:
        self.f.call(
            "llvm.memset.p0.i64", "void", f"ptr {pointer}", "i8 0", f"i64 {size}", "i1 false"
        )

    def fail_if(
        self, condition: str, error: type[Exception], message: str, detail: str = "0"
    ) -> None:
        """End the program with `error` if the i1 `condition` holds. `detail` fills the {}."""
        self.failures.append(Failure(error, message, self._source))
        with self.f.when(condition, rarely=True):
            self.f.do(f"store i64 {detail}, ptr {self._detail}")
            self.f.leave(f"i32 {len(self.failures)}")

    def require(self, pointer: str, allowed: range, error: type[Exception], message: str) -> None:
        f, x = self.f, load(self.f, pointer, INDEX)
        below, above = (
            operate(f, "lt", x, literal(allowed.start)),
            operate(f, "lt", literal(allowed.stop - 1), x),
        )
        self.fail_if(operate(f, "or", below, above).name, error, message, x.name)

    def link(self, address: int, owner: Any) -> str:
        """A pointer to `address`, which stays out of the IR. The program keeps `owner` alive."""
        symbol = f"linked:{len(self.linked)}"
        self.linked[symbol] = address, owner
        return self.f.module.address(symbol)

    def call_python(self, function: Callable[[int], None], pointers: Sequence[str]) -> None:
        """Call `function` with the address of an array of `pointers`. It may raise."""
        operands = (
            f"ptr {self.link(id(function), function)}",
            f"ptr {write_words(self.f, pointers)}",
        )
        status = self.f.call("runtime:call_back", "i32", *operands)
        with self.f.when(self.f.let(f"icmp ne i32 {status}, 0"), rarely=True):
            self.f.leave(f"i32 {INTERRUPTED}")

    def launch(self, kernel: Launch, pointers: Sequence[str]) -> None:
        words = write_words(self.f, pointers, kernel.integers)
        for symbol, units, work in kernel.tasks:
            status = self._run_task(self.f.module.address(symbol), words, units, work)
            self.fail_if(self.f.let(f"icmp eq i32 {status}, 0"), RuntimeError, f"{symbol} failed")

    @contextmanager
    def each(
        self, count: int, pointers: Sequence[str], strides: Sequence[int]
    ) -> Iterator[list[str]]:
        """A loop over a stack of `count` items, which are `strides` bytes apart."""
        with self.f.count(0, count) as item:
            yield [
                self.f.offset(p, item, f"[{stride} x i8]") for p, stride in zip(pointers, strides)
            ]

    @contextmanager
    def on_threads(
        self, units: int, work: float, pointers: Sequence[str]
    ) -> Iterator[tuple[Frame, list[str], str]]:
        """A loop over `units` that threads share. Yields its frame, its `pointers` and the unit."""
        inner = Frame(self.f.module, {}, self.failures, self.linked)
        with inner.f.count("%begin", "%end") as unit:
            yield inner, read_words(inner.f, len(pointers)), unit
        inner.f.do("ret i32 1")
        task = self.f.module.define("task", inner.f, "i32", "ptr %words, i64 %begin, i64 %end")
        self._run_task(task, write_words(self.f, pointers), units, work)

    @contextmanager
    def blas_for(self, elements: int) -> Iterator[None]:
        """Around calls of BLAS or LAPACK on matrices of that size. Nothing in it may leave."""

        def hold(change: int) -> None:
            controls = (
                f"ptr {self.f.module.address(f'openblas:{verb}')}" for verb in ("get", "set")
            )
            if elements <= SMALL_MATRIX:
                self.f.call("runtime:hold_blas", "void", *controls, f"i64 {change}")

        hold(1)
        yield
        hold(-1)

    def fortran(self, library: str, name: str, dtype: np.dtype, *arguments: Any) -> None:
        """Call "blas" or "lapack". A str is a pointer. Other values are passed by reference."""
        operands = [f"ptr {x if isinstance(x, str) else self._reference(x)}" for x in arguments]
        self.f.call(f"{library}:{_PREFIXES[dtype.char]}{name}", "void", *operands)

    def _reference(self, x: bytes | int | np.generic) -> str:
        if isinstance(x, int) and x >= 2**31:
            raise ValueError(
                f"BLAS and LAPACK count in 32 bits, so a dimension of {x} is too large"
            )
        value = (
            np.uint8(ord(x)) if isinstance(x, bytes) else np.int32(x) if isinstance(x, int) else x
        )
        slot = self.f.slot("[16 x i8]", 16)
        for position, part in enumerate(parts(constant(value, value.dtype))):
            pointer = self.f.offset(slot, position, type_name(part.dtype))
            self.f.do(f"store {literal(part.info, part.dtype)}, ptr {pointer}")
        return slot

    def gufunc(
        self,
        path: str,
        types: str,
        pointers: Sequence[str],
        sizes: Sequence[int | str],
        steps: Sequence[int],
    ) -> None:
        """Call the inner loop of a generalised ufunc, with NumPy's `dimensions` and `steps`."""
        call_loop(self.f, path, types, pointers, [*map(str, sizes)], [*map(str, steps)])
