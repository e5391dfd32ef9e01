"""What must hold of the loop IR after each pass. The tests run this on all that they compile."""

from __future__ import annotations

from functrans.compiler.schedule.canonical import index_in
from functrans.compiler.schedule.memory import lifetimes
from functrans.compiler.schedule.steps import Block, Buffer, Call, Copy, Nest, Parts, Step, Switch
from functrans.lowering.index import Counter, Index, bounds, lookups, terms_of
from functrans.lowering.scalar import BOOL, Expr, in_order

PASSES = ("fusion", "canonical", "strategy", "memory")

_LIKE_OPERANDS = "add sub mul div rem and or xor shl shr min max copysign fma fmuladd neg not abs"
_LIKE_OPERANDS += " sqrt floor ceil trunc rint ctpop ctlz maths same in_range"
_ARITHMETIC, _TESTS = set(_LIKE_OPERANDS.split()), {"lt", "le", "eq", "ne"}
_OTHERS = {"const", "load", "index", "within", "cast", "bitcast", "ufunc", "part", "rare"}


class MalformedBlock(AssertionError):
    """A fault of the compiler's, never of the user's."""


def verify(finished: str, block: Block) -> None:
    done = PASSES[: PASSES.index(finished) + 1]
    try:
        for step in block.steps:
            if isinstance(step, Nest):
                _verify_nest(step, done)
            elif isinstance(step, Parts):
                verify(finished, step.body)
        if "memory" in done:
            _verify_memory(block)
    except MalformedBlock as error:
        raise MalformedBlock(f"after {finished}: {error}") from None


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise MalformedBlock(fault)


def _verify_node(node: Expr) -> None:
    dtypes = [arg.dtype for arg in node.args]
    if node.op in _ARITHMETIC:
        _require(set(dtypes) == {node.dtype}, f"{node.op} mixes dtypes")
    elif node.op in _TESTS:
        _require(dtypes[0] == dtypes[1] and node.dtype == BOOL, f"{node.op} mixes dtypes")
    elif node.op == "select":
        _require(dtypes == [BOOL, node.dtype, node.dtype], "select mixes dtypes")
    else:
        _require(node.op in _OTHERS, f"{node.op!r} is no operation, or was never answered")


def _verify_nest(nest: Nest, done: tuple[str, ...]) -> None:
    def verify_index(index: Index) -> None:
        counters = {term for term in terms_of(index) if isinstance(term, Counter)}
        _require(counters <= set(nest.counters), "an index has the counter of another nest")

    nodes = in_order(root for sink in nest.sinks for root in (*lookups(sink.offset), sink.value))
    for node in nodes:
        _verify_node(node)
        if (index := index_in(node)) is not None:
            verify_index(index)
    for sink in nest.sinks:
        verify_index(sink.offset)
        (low, high), reals = bounds(sink.offset), sink.buffer.reals
        _require(low >= 0 and high < reals.size, f"a write may leave its {sink.buffer.type}")
        _require(sink.value.dtype == reals.dtype, f"a {sink.value.dtype} goes into a {reals}")
    if "canonical" in done:
        _require(set(nodes) <= set(nest.nodes), "a nest does not list all its nodes")
        _require(all(node.op != "same" for node in nodes), "a placeholder is left")
    if "strategy" in done and nest.counters:
        loops = sorted(nest.strategy.order) if nest.strategy else None
        _require(loops == [*range(len(nest.counters))], "a strategy does not order every loop")


def _written(step: Step) -> list[Buffer]:
    if isinstance(step, Nest):
        return [sink.buffer for sink in step.sinks]
    if isinstance(step, Copy):
        return [step.target]
    return step.outputs if isinstance(step, Call | Switch) else []


def _verify_memory(block: Block) -> None:
    for step in block.steps:
        for buffer in _written(step):
            _require(buffer.root.writable, f"a step writes to an input of {buffer.type}")
    first, last = lifetimes(block.steps)
    live: list[Buffer] = []
    for buffer in sorted(block.offsets, key=first.__getitem__):
        start, stop = block.offsets[buffer], block.offsets[buffer] + buffer.type.nbytes
        _require(stop <= block.arena_bytes, "a buffer leaves the arena")
        live = [other for other in live if last[other] >= first[buffer]]
        for other in live:
            is_apart = not start - other.type.nbytes < block.offsets[other] < stop
            _require(is_apart, "two live buffers overlap")
        live.append(buffer)
