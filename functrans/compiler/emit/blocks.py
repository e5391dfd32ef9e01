"""Writes the IR of a whole program: one function that runs its steps, and one for each nest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from functrans.compiler.emit import tasks
from functrans.compiler.emit.addressing import Address
from functrans.compiler.emit.instructions import load, store
from functrans.compiler.emit.ir import HOT, Function
from functrans.compiler.emit.nests import write_nest
from functrans.compiler.emit.routines import INTERRUPTED, Listing, RoutineWriter
from functrans.compiler.emit.tasks import TASK, parts_task, run_task, write_words
from functrans.compiler.schedule.effort import minor_code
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
from functrans.lowering.scalar import BOOL, INDEX

#: Roughly the nanoseconds that loops run before they ask whether to stop.
FUEL = 100_000


def write_program(block: Block, clocks: Mapping[Step, np.ndarray] = {}) -> Listing:
    """IR that exports `int32 run(void **words)`, whose status is 0 on success.

    The words are the inputs, the outputs, the arena, and room for a failure's number.
    A step that has one of `clocks`, two int64s, adds its nanoseconds and its runs to them.
    """
    listing = Listing()
    writer = _BlockWriter(listing, {*minor_code(block)}, clocks)
    listing.module.export("run", writer.whole(block), "i32", "ptr %words")
    return listing


def _fuel_for(steps: Sequence[Step]) -> float:
    """What running them burns. The loops among them burn their own, except on other threads."""
    fuel = 0.0
    for step in steps:
        if isinstance(step, Loop):
            fuel += _fuel_for(step.test.steps)
        elif isinstance(step, Switch):
            fuel += max(_fuel_for(case.steps) for case in step.cases)
        else:
            fuel += step.work
    return min(fuel, FUEL)


class _BlockWriter:
    def __init__(
        self, listing: Listing, minor: Set[Block | Nest], clocks: Mapping[Step, np.ndarray] = {}
    ) -> None:
        # It stays minor as long as every block and nest that is written into it is.
        self.f = Function(listing.module, is_minor=True)
        self._listing, self._minor, self._clocks = listing, minor, clocks
        self._addresses: dict[Buffer, Address] = {}
        self._words: dict[Buffer, int] = {}
        #: For the buffers in an arena, its address and their offset.
        self._places: dict[Buffer, tuple[str, int]] = {}
        self._fuel = self.f.variable("i64", FUEL)

    def whole(self, block: Block) -> Function:
        """A function that runs `block` on its `%words`."""
        f, count = self.f, len(block.inputs) + len(block.outputs)
        self._routines = RoutineWriter(f, self._listing, f.offset("%words", count + 1, "ptr"))
        self._words = {buffer: k for k, buffer in enumerate(block.inputs + block.outputs)}
        self.block(block, [], self._word(count))
        f.do("ret i32 0")
        return f

    def _word(self, position: int) -> str:
        """Each is read where it is used. LLVM takes quadratic time over many that are all live."""
        return self.f.pure(f"load ptr, ptr {self.f.offset('%words', position, 'ptr')}")

    def block(self, block: Block, arrays: Sequence[Address], arena: str) -> None:
        self._addresses.update(zip(block.inputs + block.outputs, arrays))
        self._places.update((buffer, (arena, offset)) for buffer, offset in block.offsets.items())
        self.f.is_minor &= block in self._minor
        for step in block.steps:
            if step in self._clocks:
                self._timed(step)
            else:
                self._step(step)

    def _timed(self, step: Step) -> None:
        f, start = self.f, self.f.now()
        self._step(step)
        clock = self._routines.link(self._clocks[step].ctypes.data, self._clocks[step])
        f.increase(clock, f.let(f"sub i64 {f.now()}, {start}"))
        f.increase(f.offset(clock, 1, "i64"), 1)

    def _address(self, buffer: Buffer) -> Address:
        root = buffer.root
        if root in self._places:
            return Address(self.f.offset(*self._places[root]), in_arena=True)
        if root in self._words:
            return Address(self._word(self._words[root]))
        if root not in self._addresses:
            self._addresses[root] = Address(self.f.slot(f"[{root.type.nbytes} x i8]", 16))
        return self._addresses[root]

    def _pointers(self, buffers: Sequence[Buffer]) -> list[str]:
        return [self._address(buffer).pointer for buffer in buffers]

    def _step(self, step: Step) -> None:
        match step:
            case Nest(counters=(), is_full=False):
                self.f.is_minor &= step in self._minor
                write_nest(self.f, step, self._address)
            case Nest(counters=()):
                self._passage(step)
            case Nest():
                self._nest(step)
            case Copy(source, target):
                size = target.type.nbytes
                self.f.copy(self._address(source).pointer, self._address(target).pointer, size)
            case Call(routine, inputs, outputs):
                line = next((eqn.source for eqn in step.equations.values()), None)
                emitter = replace(self._routines, source=line)
                routine.emit(emitter, self._pointers(inputs), self._pointers(outputs))
            case Loop(is_hot=True):
                self._hot_loop(step)
            case Loop():
                self._loop(step)
            case Switch():
                self._switch(step)
            case Parts():
                self._parts(step)

    def _nest(self, nest: Nest) -> None:
        """Nests are functions of their buffers, so that those with the same code share one."""
        roots = list(dict.fromkeys(buffer.root for buffer in nest.buffers))
        f, pointers = Function(self.f.module, is_minor=nest in self._minor), self._pointers(roots)
        inside = {root: self._address(root) for root in roots}
        if nest.pieces > 1:
            tasks.write_nest_task(f, nest, inside)
            task = f.module.define("task", f, "i32", TASK)
            run_task(self.f, task, write_words(self.f, pointers), nest.pieces, nest.work)
            return
        inside = {root: inside[root]._replace(pointer=f"%p{k}") for k, root in enumerate(roots)}
        write_nest(f, nest, lambda buffer: inside[buffer.root])
        self._call(f, pointers)

    def _passage(self, nest: Nest) -> None:
        """Long straight-line code. It may have thousands of buffers, so it gets the whole arena."""
        f = Function(self.f.module, is_minor=nest in self._minor)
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
        f, links = self.f, len(self._listing.linked)
        inner = _BlockWriter(self._listing, self._minor).whole(parts.body)
        task = parts_task(f.module, parts, f.module.define("part", inner, "i32", "ptr %words"))
        words = write_words(f, self._pointers(parts.buffers), [0, 0])
        # What calls back into Python has to stay on the thread that can raise its exception.
        work = parts.work if len(self._listing.linked) == links else 0
        outcome = run_task(f, task, words, parts.pieces, work, watched=True)
        with f.when(f.let(f"icmp eq i32 {outcome}, 0"), rarely=True):
            status, detail = (f.offset(words, len(parts.buffers) + k, "i64") for k in (0, 1))
            store(f, self._routines.detail, load(f, detail, INDEX))
            failure = load(f, status, np.dtype(np.int32))
            is_ours = f.let(f"icmp sgt {failure}, 0")
            f.leave(f"i32 {f.let(f'select i1 {is_ours}, {failure}, i32 {INTERRUPTED}')}")

    def _hot_loop(self, loop: Loop) -> None:
        """A function of its own for LLVM to optimise, which is told that no buffers overlap."""
        f, roots = self.f, list(dict.fromkeys(buffer.root for buffer in loop.buffers))
        inner = _BlockWriter(self._listing, self._minor)
        inner.f.is_minor = False
        inner._routines, inner._fuel = RoutineWriter(inner.f, self._listing, "%detail"), "%fuel"
        names = [f"%p{k}" for k in range(len(roots))]
        for root, name in zip(roots, names):
            inner._addresses[root] = self._address(root)._replace(pointer=name)
        inner._loop(loop)
        inner.f.do("ret i32 0")
        parameters = ", ".join(f"ptr noalias {name}" for name in (*names, "%fuel", "%detail"))
        callee = f.module.define(HOT, inner.f, "i32", parameters)
        pointers = *self._pointers(roots), self._fuel, self._routines.detail
        status = f.let(f"call i32 {callee}({', '.join(f'ptr {x}' for x in pointers)})")
        with f.when(f.let(f"icmp ne i32 {status}, 0"), rarely=True):
            f.leave(f"i32 {status}")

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
            left = f.increase(self._fuel, -int(_fuel_for(loop.test.steps + loop.body.steps) + 1))
            if not loop.is_hot:
                self._poll_if_spent(left)
        for position, twin in loop.twins.items():
            last, home = f.let(f"load ptr, ptr {slots[position][0]}"), homes[position].pointer
            with f.when(f.let(f"icmp ne ptr {last}, {home}")):
                self.f.copy(last, home, twin.type.nbytes)

    def _poll_if_spent(self, left: str) -> None:
        f = self.f
        with f.when(f.let(f"icmp sle i64 {left}, 0"), rarely=True):
            f.do(f"store i64 {FUEL}, ptr {self._fuel}")
            self._routines.interrupt_if(f"icmp ne i32 {f.call('runtime:poll_job', 'i32')}, 0")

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
