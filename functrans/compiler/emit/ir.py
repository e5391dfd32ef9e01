"""Writes LLVM IR as text, which is several times quicker than building llvmlite's objects."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from functrans.lowering.scalar import BOOL, INDEX


@cache
def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    if dtype.kind == "f":
        name = "double" if dtype.itemsize == 8 else "float"
    else:
        name = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


def type_suffix(dtype: np.dtype, lanes: int) -> str:
    """How a type is spelled in the name of an overloaded intrinsic."""
    name = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return name if lanes == 1 else f"v{lanes}{name}"


class Reg(NamedTuple):
    """A register or a constant. It formats with its type, as an operand is written."""

    name: str
    dtype: np.dtype
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __format__(self, spec: str) -> str:
        return f"{type_name(self.dtype, self.lanes)} {self.name}"


def literal(value: Any, dtype: np.dtype = INDEX) -> Reg:
    if dtype.kind == "f":
        # LLVM spells floats of both widths as the bits of a double.
        return Reg("0x" + struct.pack(">d", dtype.type(value)).hex(), dtype)
    return Reg(str(int(value)), dtype)


def index_vector(values: Sequence[int], dtype: np.dtype) -> Reg:
    name = type_name(dtype)
    return Reg("<" + ", ".join(f"{name} {v}" for v in values) + ">", dtype, len(values))


class Module:
    """Functions and the outside symbols that they use."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        #: The functions that are written once and called from many places, by any key.
        self.shared: dict[Any, str] = {}
        self._positions: dict[str, int] = {}
        #: The furthest that any read strays outside its buffer in the arena.
        self.stray_bytes = 0

    def address(self, symbol: str) -> str:
        """The address of a symbol that `symbols.resolve` supplies when the code is linked."""
        self.declarations.setdefault(symbol, f'@"{symbol}" = external global i8')
        return f'@"{symbol}"'

    def declare(self, symbol: str, returns: str, parameters: Sequence[str]) -> str:
        if symbol not in self.declarations:
            self.declarations[symbol] = f'declare {returns} @"{symbol}"({", ".join(parameters)})'
        return f'@"{symbol}"'

    def define(self, stem: str, function: Function, returns: str, parameters: str) -> str:
        """Add an internal function. Those with the same text are one, minor only if all are."""
        body = function.body()
        name = self.shared.setdefault((returns, parameters, body), f"@{stem}.{len(self.shared)}")
        text = f"define internal {returns} {name}({parameters}) {function.attributes} {body}"
        if name not in self._positions:
            self._positions[name] = len(self.definitions)
            self.definitions.append(text)
        elif not function.is_minor:
            self.definitions[self._positions[name]] = text
        return name

    def export(
        self, name: str, function: Function, returns: str, parameters: str, *, inline: bool = False
    ) -> None:
        head = f"define {returns} @{name}({parameters}){' alwaysinline' * inline}"
        self.definitions.append(f"{head} {function.attributes} {function.body()}")

    def text(self) -> str:
        return "\n\n".join([*self.definitions, "\n".join(self.declarations.values())]) + "\n"


#: The stem of the functions that go through LLVM's optimiser.
HOT = "hot"
#: The attribute of those for which LLVM need only generate code quickly.
MINOR = '"minor"'


class Function:
    """The body of one function, with structured control flow."""

    def __init__(self, module: Module, *, is_minor: bool = False) -> None:
        self.module, self.is_minor = module, is_minor
        self.lines: list[str] = []
        self._slots: list[str] = []
        self._count = 0
        self._known: dict[str, str] = {}

    @property
    def attributes(self) -> str:
        # Without the width, LLVM splits 512-bit vectors on the CPUs that it tunes for 256.
        return 'nounwind "min-legal-vector-width"="512"' + f" {MINOR}" * self.is_minor

    def body(self) -> str:
        return "\n  ".join(["{", *self._slots, *self.lines]) + "\n}"

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"%{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """Like `let`, but reuses the result of the same instruction if it is in scope."""
        name = self._known.get(instruction)
        if name is None:
            name = self._known[instruction] = self.let(instruction)
        return name

    def slot(self, type_: str, align: int = 8) -> str:
        """Stack memory. LLVM keeps it in registers unless its address escapes."""
        name = self.fresh("s")
        self._slots.append(f"{name} = alloca {type_}, align {align}")
        return name

    def variable(self, type_: str, value: int | str) -> str:
        """A slot that is set to `value` here."""
        self.do(f"store {type_} {value}, ptr {(slot := self.slot(type_))}")
        return slot

    def increase(self, pointer: str, amount: int | str) -> str:
        """Add to an int64 in memory, and return the sum."""
        total = self.let(f"add i64 {self.let(f'load i64, ptr {pointer}')}, {amount}")
        self.do(f"store i64 {total}, ptr {pointer}")
        return total

    def part(self, number: str, parts: int | str, total: int | str) -> tuple[str, str]:
        """Where one of `parts` nearly equal parts of `range(total)` begins and ends."""
        edges = number, self.let(f"add i64 {number}, 1")
        begin, end = (
            self.let(f"udiv i64 {self.let(f'mul i64 {k}, {total}')}, {parts}") for k in edges
        )
        return begin, end

    def now(self) -> str:
        """Nanoseconds on the monotonic clock."""
        moment = self.slot("[2 x i64]")
        # On macOS, CLOCK_MONOTONIC counts whole microseconds, which is too coarse for a profile.
        clock = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)
        self.call("clock_gettime", "i32", f"i32 {clock}", f"ptr {moment}")
        seconds, rest = (self.let(f"load i64, ptr {self.offset(moment, k, 'i64')}") for k in (0, 1))
        return self.let(f"add i64 {self.let(f'mul i64 {seconds}, {10**9}')}, {rest}")

    def offset(self, pointer: str, count: int | str, type_: str = "i8") -> str:
        if count in (0, "0"):
            return pointer
        return self.pure(f"getelementptr {type_}, ptr {pointer}, i64 {count}")

    def call(self, symbol: str, returns: str, *args: str) -> str:
        """Call an outside function. Each argument is written as "type value"."""
        callee = self.module.declare(symbol, returns, [arg.split()[0] for arg in args])
        instruction = f"call {returns} {callee}({', '.join(args)})"
        if returns != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def copy(self, source: str, target: str, size: int | str) -> None:
        operands = f"ptr {target}", f"ptr {source}", f"i64 {size}", "i1 false"
        self.call("llvm.memcpy.p0.p0.i64", "void", *operands)

    def intrinsic(self, name: str, *args: Reg) -> Reg:
        """An LLVM intrinsic whose result is like its first operand."""
        like = args[0]
        symbol = f"llvm.{name}.{type_suffix(like.dtype, like.lanes)}"
        callee = self.module.declare(symbol, like.type, [arg.type for arg in args])
        operands = ", ".join(map(format, args))
        return Reg(self.pure(f"call {like.type} {callee}({operands})"), like.dtype, like.lanes)

    def splat(self, x: Reg, lanes: int) -> Reg:
        if x.lanes == lanes:
            return x
        if x.name[0] != "%":
            return Reg(f"splat ({x})", x.dtype, lanes)
        vector = type_name(x.dtype, lanes)
        first = self.pure(f"insertelement {vector} poison, {x}, i32 0")
        spread = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return Reg(self.pure(spread), x.dtype, lanes)

    def lane(self, x: Reg, position: int) -> Reg:
        if x.lanes == 1:
            return x
        return Reg(self.pure(f"extractelement {x}, i32 {position}"), x.dtype)

    def pack(self, scalars: Sequence[Reg]) -> Reg:
        if len(scalars) == 1:
            return scalars[0]
        vector = Reg("poison", scalars[0].dtype, len(scalars))
        for position, x in enumerate(scalars):
            vector = vector._replace(name=self.pure(f"insertelement {vector}, {x}, i32 {position}"))
        return vector

    def shuffle(self, x: Reg, y: Reg, positions: Sequence[int]) -> Reg:
        """Pick lanes from `x` followed by `y`."""
        if x.lanes == 1 or len(positions) == 1:
            return self.pack([self.lane((x, y)[p // x.lanes], p % x.lanes) for p in positions])
        mask = index_vector(positions, np.dtype(np.int32))
        return Reg(self.pure(f"shufflevector {x}, {y}, {mask}"), x.dtype, len(positions))

    def resize(self, x: Reg, lanes: int, filler: Reg) -> Reg:
        """Cut `x` to `lanes`, or extend it with the scalar `filler`."""
        if x.lanes == lanes:
            return x
        return self.shuffle(x, self.splat(filler, x.lanes), [min(p, x.lanes) for p in range(lanes)])

    def label(self, name: str) -> None:
        self.lines.append(f"{name[1:]}:")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code that may not run, so that nothing after it can reuse its results."""
        size = len(self._known)
        yield
        while len(self._known) > size:
            self._known.popitem()

    @contextmanager
    def when(self, condition: str, *, rarely: bool = False) -> Iterator[None]:
        inside, after = self.fresh("then"), self.fresh("after")
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.do(f"br i1 {condition}, label {inside}, label {after}{weights}")
        self.label(inside)
        with self.scope():
            yield
        self.do(f"br label {after}")
        self.label(after)

    @contextmanager
    def either(self, condition: str) -> Iterator[Callable[[], None]]:
        """If and else. Yields a function to call between the two."""
        yes, no, after = self.fresh("then"), self.fresh("else"), self.fresh("after")
        self.do(f"br i1 {condition}, label {yes}, label {no}")
        self.label(yes)
        with ExitStack() as scopes:

            def otherwise() -> None:
                scopes.close()
                scopes.enter_context(self.scope())
                self.do(f"br label {after}")
                self.label(no)

            scopes.enter_context(self.scope())
            yield otherwise
        self.do(f"br label {after}")
        self.label(after)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """An endless loop. Yields the label to give to `leave_unless`."""
        top, after = self.fresh("loop"), self.fresh("done")
        self.do(f"br label {top}")
        self.label(top)
        with self.scope():
            yield after
        self.do(f"br label {top}")
        self.label(after)

    def leave(self, result: str) -> None:
        """Return early. `result` is written as "type value"."""
        self.do(f"ret {result}")
        self.label(self.fresh("unreached"))

    def leave_unless(self, condition: str, label: str) -> None:
        onward = self.fresh("on")
        self.do(f"br i1 {condition}, label {onward}, label {label}")
        self.label(onward)

    @contextmanager
    def count(self, start: int | str, stop: int | str, step: int = 1) -> Iterator[str]:
        """A loop over a range that is not empty. Yields the counter."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield str(start)
            return
        slot = self.variable("i64", start)
        with self.forever() as done:
            counter = self.let(f"load i64, ptr {slot}")
            yield counter
            following = self.let(f"add nsw i64 {counter}, {step}")
            self.do(f"store i64 {following}, ptr {slot}")
            self.leave_unless(self.let(f"icmp slt i64 {following}, {stop}"), done)
