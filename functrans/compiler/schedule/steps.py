"""The loop IR, which fusion makes of a jaxpr: buffers, and steps that read and write them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from functrans.core.jaxpr import Equation
from functrans.core.types import ArrayType
from functrans.lowering.index import Counter, Index
from functrans.lowering.plans import Routine
from functrans.lowering.scalar import Expr, part_dtype

if TYPE_CHECKING:
    from functrans.compiler.schedule.strategy import Strategy

#: LLVM takes quadratic time over one long function, so a nest takes no more code than this.
MAX_CODE = 1000
#: A store counts for more, since LLVM orders it against every other access.
SINK_CODE = 6
#: The most pieces that work is cut into, and the most if each has sums of its own. Neither
#: depends on the number of threads, so neither does the order in which a sum is taken.
MAX_PIECES, MAX_PARTIALS = 1024, 32
#: Each piece of a `Parts` has an arena. Beyond the fewest, together they take at most these bytes.
FEWEST_PARTS, PARTS_BYTES = 64, 2**24


@dataclass(eq=False)
class Buffer:
    """Contiguous memory. A complex array is addressed as pairs of reals."""

    type: ArrayType
    #: Whether it belongs to whoever runs the block, and not to the block.
    external: bool = False
    writable: bool = True
    #: How many of its last axes are stored first, so that each component is an array of its own.
    leading: int = 0
    #: Another buffer, whose memory this one uses.
    home: Buffer | None = None

    @property
    def reals(self) -> ArrayType:
        """Its type as it is addressed."""
        part = part_dtype(self.type.dtype)
        return ArrayType((self.type.nbytes // part.itemsize,), part)

    @property
    def components(self) -> int:
        """How many arrays its `leading` axes make of it."""
        return math.prod(self.type.shape[self.type.ndim - self.leading :])

    @property
    def root(self) -> Buffer:
        root = self
        while root.home:
            root = root.home
        return root


class Access(NamedTuple):
    """The `info` of a "load" expression."""

    buffer: Buffer
    offset: Index


class Sink(NamedTuple):
    """What a loop nest writes at each of its points."""

    buffer: Buffer
    offset: Index
    value: Expr
    combine: str | None = None
    #: Whether the buffer holds nothing yet, and stands for the identity of `combine`.
    fresh: bool = False


@dataclass(eq=False)
class _Step:
    #: The equations that it computes, by their ids. A formula may be in several nests.
    equations: dict[int, Equation] = field(default_factory=dict, kw_only=True)


@dataclass(eq=False)
class Nest(_Step):
    """Perfectly nested loops, in no fixed order. With no counters it is straight-line code."""

    counters: tuple[Counter, ...]
    #: Whether it refuses results that merely have the same loops.
    alone: bool = False
    sinks: list[Sink] = field(default_factory=list)
    #: Roughly the instructions of the formulas in it so far.
    code: float = 0

    # The rest is filled in once every step is known.
    #: Every expression under the sinks, operands first.
    nodes: list[Expr] = field(default_factory=list)
    #: Roughly how often it runs in one call, which says how much compiling it deserves.
    runs: int = 1
    strategy: Strategy | None = None
    #: The parts that threads may cut each of the outermost loops into.
    cuts: tuple[int, ...] = ()
    #: Buffers with a separate part for each piece.
    partials: tuple[Buffer, ...] = ()

    @property
    def is_full(self) -> bool:
        return self.code + SINK_CODE * len(self.sinks) > MAX_CODE

    @property
    def pieces(self) -> int:
        return math.prod(self.cuts)

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(counter.extent for counter in self.counters)

    @property
    def points(self) -> int:
        return self.runs * math.prod(self.extents)

    @property
    def loads(self) -> Iterator[Access]:
        return (node.info for node in self.nodes if node.op == "load")

    @property
    def buffers(self) -> list[Buffer]:
        return [access.buffer for access in self.loads] + [sink.buffer for sink in self.sinks]

    @property
    def work(self) -> float:
        return self.strategy.work if self.strategy else len(self.nodes) / 4


@dataclass(eq=False)
class Copy(_Step):
    source: Buffer
    target: Buffer

    @property
    def buffers(self) -> list[Buffer]:
        return [self.source, self.target]

    @property
    def work(self) -> float:
        return self.source.type.nbytes / 16


@dataclass(eq=False)
class Call(_Step):
    routine: Routine
    inputs: list[Buffer]
    outputs: list[Buffer]

    @property
    def buffers(self) -> list[Buffer]:
        return self.inputs + self.outputs

    @property
    def results(self) -> list[Buffer]:
        """The outputs that are not scratch."""
        return self.outputs[: len(self.outputs) - len(self.routine.scratch)]

    @property
    def work(self) -> float:
        return self.routine.work


@dataclass(eq=False)
class Loop(_Step):
    """Both blocks take `inputs`, and the body writes its results over the last of them."""

    test: Block
    body: Block
    inputs: list[Buffer]
    arena: Buffer
    #: By position among the inputs, the carries that swap places with a second buffer each step.
    twins: dict[int, Buffer]
    is_hot: bool = False
    work = math.inf

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.inputs, self.arena, *self.twins.values()]


@dataclass(eq=False)
class Switch(_Step):
    index: Buffer
    cases: list[Block]
    inputs: list[Buffer]
    outputs: list[Buffer]
    arena: Buffer

    @property
    def buffers(self) -> list[Buffer]:
        return [self.index, *self.inputs, *self.outputs, self.arena]

    @property
    def work(self) -> float:
        return max(case.work for case in self.cases)


class Share(NamedTuple):
    """Where each run of a `Parts` finds its own part of a buffer, in bytes."""

    buffer: Buffer
    stride: int
    start: int = 0


@dataclass(eq=False)
class Parts(_Step):
    """`count` independent runs of `body`, in `pieces` that each have a part of the arena."""

    body: Block
    count: int
    pieces: int
    #: The inputs and the outputs.
    arrays: list[Share]
    arena: Buffer

    @classmethod
    def of(cls, body: Block, count: int, arrays: list[Share]) -> Parts:
        affordable = max(PARTS_BYTES // max(body.arena_bytes, 1), FEWEST_PARTS)
        pieces = min(count, affordable, MAX_PIECES)
        return cls(body, count, pieces, arrays, arena_for([body], pieces))

    @property
    def buffers(self) -> list[Buffer]:
        return [*(share.buffer for share in self.arrays), self.arena]

    @property
    def work(self) -> float:
        return self.count * self.body.work


Step: TypeAlias = Nest | Copy | Call | Loop | Switch | Parts


@dataclass(eq=False)
class Block:
    steps: list[Step]
    inputs: list[Buffer]
    outputs: list[Buffer]
    #: Where in the block's arena each of its larger buffers is. The others are on the stack.
    offsets: dict[Buffer, int] = field(default_factory=dict)
    arena_bytes: int = 0

    @property
    def work(self) -> float:
        """Roughly its nanoseconds on one core. With a loop in it there is no bound."""
        return sum(step.work for step in self.steps)

    def walk(self) -> Iterator[Step]:
        """Its steps, and those of the loops and branches among them."""
        for step in self.steps:
            yield step
            if isinstance(step, Loop | Switch):
                for block in itertools.chain(*inner_blocks(step)):
                    yield from block.walk()


def inner_blocks(step: Step) -> list[list[Block]]:
    """In groups that run equally often."""
    match step:
        case Loop():
            return [[step.test, step.body]]
        case Switch():
            return [[case] for case in step.cases]
        case Parts():
            return [[step.body]]
    return []


def arena_for(blocks: Iterable[Block], copies: int = 1) -> Buffer:
    size = copies * max(block.arena_bytes for block in blocks)
    return Buffer(ArrayType((size,), np.dtype(np.uint8)))
