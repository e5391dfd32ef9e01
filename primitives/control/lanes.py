"""A loop over many examples runs on a few at a time: they stay in cache, and threads share them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import cast

import numpy as np

from functrans.compiler.schedule.expansion import is_repeated
from functrans.core.in_place import is_large, reuses
from functrans.core.interpret import inline, stage
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.primitive import Mapped, Primitive, Pruned
from functrans.core.settings import jit_disabled
from functrans.core.trace import PartialTrace, eagerly
from functrans.core.types import ArrayType, Flags, Value, Values, type_of
from functrans.primitives.calls import staging
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.control import reach
from functrans.primitives.control.carries import Loop
from functrans.primitives.control.chunks import in_chunks
from functrans.primitives.control.reach import Reached
from functrans.primitives.control.reversal import row
from functrans.primitives.control.unchecked import is_scalar_work
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives.reshaping import batched, reshape

#: The fewest examples that are cut into chunks, and the examples in a chunk, by their size.
FEWEST, SMALL_EXAMPLE, SMALL_CHUNK, LARGE_CHUNK = 16, 16, 128, 32
#: The instructions of a step that is not worth masks.
LIGHT_STEP = 32

_inside: ContextVar[bool] = ContextVar("inside_lanes", default=False)


@contextmanager
def _as_a_whole() -> Iterator[None]:
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


def _updates_in_place(loop: Loop) -> bool:
    return any(is_large(loop.body.outvars[output]) for output in reuses(loop.body))


def _is_bookkeeping(loop: Loop) -> bool:
    """Whether its steps do little but index an example's own arrays, where lanes gain nothing."""
    eqns = loop.body.eqns
    is_light = sum(getattr(eqn.primitive, "cost", 0) for eqn in eqns) <= LIGHT_STEP
    return is_light and all(map(is_scalar_work, eqns)) and _updates_in_place(loop)


def batch_loop(loop: Loop, size: int, operands: Values) -> list[Value]:
    """The batching rule of a `loop`, which has the plain rule as `batch_whole`."""
    fewest = 2 if _is_bookkeeping(loop) else FEWEST
    if size < fewest or _inside.get() or loop.observable or any(map(innermost_axis, loop.jaxprs)):
        return loop.batch_whole(size, *operands)
    mapped = reach.is_mapped(operands)
    examples = [Var(type_of(x)) for x in operands]
    with _as_a_whole():
        varies = Reached(reach.mapped_flags(stage(loop, *examples)[0].jaxpr, mapped))
    # Each chunk would repeat the work that the examples share.
    if any(
        type_.size > 64 and not flag
        for type_, flag in zip(loop.result_type(*map(type_of, examples)), varies)
    ):
        return loop.batch_whole(size, *operands)
    values = [x.value if type(x) is Mapped else x for x in operands]
    return varies.marked(Lanes(loop, size, mapped, varies)(*values))


@dataclass(frozen=True)
class Lanes(Primitive):
    """`loop` for `size` examples. Further transforms see it as one loop over all of them."""

    loop: Loop = field(repr=False)
    size: int
    mapped: Reached = field(repr=False)
    varies: Reached = field(repr=False)
    multiple = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return self.loop.jaxprs

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        examples = [x.with_shape(x.shape[flag:]) for x, flag in zip(operands, self.mapped)]
        results = zip(self.loop.result_type(*examples), self.varies)
        return [y.with_shape((self.size,) * flag + y.shape) for y, flag in results]

    def _batched(self, size: int, operands: Values) -> list[Value]:
        with _as_a_whole():
            return self.loop.batch_whole(size, *self.mapped.marked(operands))

    def whole(self, *operands: Value) -> list[Value]:
        return self.varies.with_batch(self._batched(self.size, operands), self.size)

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        if not jit_disabled.get():
            return staging.run_compiled(self, operands)
        with eagerly():
            return self.whole(*operands)

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        (jaxpr, consts), _ = stage(self.whole, *primals)
        return jvp(jaxpr, [*consts, *primals], [*(None for _ in consts), *tangents])

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> list[Value]:
        (jaxpr, consts), _ = stage(self.whole, *operands)
        return inline(jaxpr, [*consts, *operands])

    def batch(self, size: int, *operands: Value) -> list[Value]:
        (jaxpr, consts), _ = stage(self.whole, *[Var(type_of(x)) for x in operands])
        return batch(jaxpr, size, [*consts, *operands])

    def prune(self, wanted: Flags) -> Pruned:
        loop, reads, gives = self.loop.prune(wanted)
        mapped, varies = (
            Reached(compress(self.mapped, reads)),
            Reached(compress(self.varies, gives)),
        )
        return Pruned(
            replace(self, loop=cast(Loop, loop), mapped=mapped, varies=varies), reads, gives
        )

    def expand(self, *operands: Value) -> list[Value]:
        if is_repeated() and _updates_in_place(self.loop):
            # Chunks start from copies, which would be made at every step of the loop around it.
            return self.whole(*operands)
        state = max((var.type.size for var in self.loop.body.outvars), default=0)
        most = SMALL_CHUNK if state <= SMALL_EXAMPLE else LARGE_CHUNK
        most = 1 if _is_bookkeeping(self.loop) else most

        def apply(size: int, chunk: Values) -> list[Value]:
            if size > 1:
                return [batched(y, size) for y in self._batched(size, chunk)]
            own = [reshape(x, x.shape[1:]) if flag else x for x, flag in zip(chunk, self.mapped)]
            return [reshape(y, (1, *y.shape)) for y in self.loop(*own)]

        results = in_chunks(apply, self.size, most, operands, self.mapped)
        return [y if flag else row(y, np.int64(0)) for y, flag in zip(results, self.varies)]
