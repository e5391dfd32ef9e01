"""Chooses how to run a nest: the order of its loops, the one to vectorise and the one to unroll.

Each candidate is priced in cycles on a generic core. The numbers are rough; they only have to
rank a strided loop below a contiguous one, and a blocked matrix product above a naive one.
"""

from __future__ import annotations

import collections
import itertools
import math
import operator
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from functrans.compiler.schedule.canonical import index_in
from functrans.compiler.schedule.masked_loops import limits_of
from functrans.compiler.schedule.steps import Nest
from functrans.lowering.index import Index, lookups, terms_of
from functrans.lowering.scalar import Expr

CYCLES_PER_NANOSECOND = 3
#: Below this many nanoseconds, waking other threads costs more than it saves.
THREADED_WORK = 10_000
#: For each level of cache: the bytes that surely fit, and the cycles to bring in a line.
CACHES = ((24 * 2**10, 1.5), (384 * 2**10, 3))
LINE = 64
#: Vector registers that running sums may take, and instructions that unrolling may produce.
ACCUMULATORS, UNROLLED_CODE, LONG_UNROLLED_CODE = 12, 160, 640
#: The instructions that a core can have waiting at once.
WINDOW = 80
#: The cycles that one more instruction must save in each run, to be worth compiling.
COMPILING_CYCLES = 15
#: The stride of an index that is looked up in data.
SCATTERED = 2**20

_FREE = {"const", "load", "bitcast", "part"}
_COSTS = {"maths": 30, "ufunc": 150, "div": 10, "rem": 40, "sqrt": 14, "index": 2, "within": 3}


class Strategy(NamedTuple):
    #: The loops from outermost to innermost, by their positions in the nest.
    order: tuple[int, ...]
    vector: int
    lanes: int
    #: A loop whose iterations run `copies` at a time, to share loads and hide latency.
    jammed: int | None
    copies: int
    #: Roughly its nanoseconds on one core.
    work: float = 0
    #: Whether masks may cut its loops short, and the work with them.
    is_limited: bool = False

    def step(self, loop: int) -> int:
        return self.lanes if loop == self.vector else self.copies if loop == self.jammed else 1


class _Stream(NamedTuple):
    """Loads or sinks that move through one buffer together."""

    strides: tuple[int, ...]
    itemsize: int
    number: int
    kind: str


class _Profile(NamedTuple):
    extents: tuple[int, ...]
    register_lanes: int
    #: Instructions, by the set of loops that they depend on.
    instructions: tuple[tuple[int, float], ...]
    streams: tuple[_Stream, ...]
    #: All its instructions, loads and stores.
    code: float
    #: The cycles along the longest chain of instructions.
    chain: float
    runs: int
    #: Whether masks cut its loops short, so that long steps would be wasted.
    is_limited: bool


def dependencies(nest: Nest) -> dict[Expr, int]:
    """The loops that each node varies with, as a set of bits."""
    found: dict[Expr, int] = {}
    for node in nest.nodes:
        index, loops = index_in(node), 0
        for arg in node.args:
            loops |= found[arg]
        found[node] = loops if index is None else index_dependencies(nest, index, found)
    return found


def index_dependencies(nest: Nest, index: Index, known: dict[Expr, int]) -> int:
    terms = terms_of(index)
    loops = sum(1 << loop for loop, counter in enumerate(nest.counters) if counter in terms)
    for value in lookups(index):
        loops |= known[value]
    return loops


def choose(nest: Nest, vector_bytes: int) -> Strategy:
    varies = dependencies(nest)

    def strides(index: Index) -> tuple[int, ...]:
        terms, looked_up = terms_of(index), 0
        for value in lookups(index):
            looked_up |= varies[value]
        return tuple(
            SCATTERED if looked_up >> loop & 1 else abs(terms.get(counter, 0))
            for loop, counter in enumerate(nest.counters)
        )

    instructions: dict[int, float] = collections.defaultdict(float)
    accesses = []
    ready: dict[Expr, float] = {}
    floats: collections.Counter[int] = collections.Counter()
    for node in nest.nodes:
        if node.dtype.kind == "f" and varies[node] and node.op != "cast":
            floats[node.dtype.itemsize] += _COSTS.get(node.op, 1)
        delay = (
            0
            if node.op in _FREE
            else _COSTS.get(node.op, 1) * (2.5 if node.dtype.kind == "f" else 1)
        )
        ready[node] = (
            delay + max(map(ready.__getitem__, node.args), default=0) if varies[node] else 0
        )
        if node.op == "load":
            accesses.append((node.info.buffer, strides(node.info.offset), node.dtype, "load"))
        elif node.op not in _FREE and not (node.op == "mul" and node.info):
            instructions[varies[node]] += _COSTS.get(node.op, 1)
    for sink in nest.sinks:
        kind = "store" if not sink.combine else "reduce" if sink.fresh else "update"
        accesses.append((sink.buffer, strides(sink.offset), sink.value.dtype, kind))
    streams = tuple(
        _Stream(steps, dtype.itemsize, count, kind)
        for (_, steps, dtype, kind), count in collections.Counter(accesses).items()
    )
    # The floats that most of the work is on set the width. The rest is split or packed to match.
    widths = floats or collections.Counter({max(dtype.itemsize for _, _, dtype, _ in accesses): 1})
    ((itemsize, _),) = widths.most_common(1)
    lanes = min(vector_bytes // itemsize, 16)
    chain = max(ready.values())
    is_limited = any(limits_of(nest, c, lambda node: not varies[node]) for c in nest.counters)
    work, code = tuple(instructions.items()), sum(instructions.values()) + len(accesses)
    profile = _Profile(nest.extents, lanes, work, streams, code, chain, nest.runs, is_limited)
    return _cheapest(profile)


@lru_cache(maxsize=1024)
def _cheapest(profile: _Profile) -> Strategy:
    # Cache misses take longest to price, and only add, so a candidate may be out without them.
    bounded = [(_cycles(profile, candidate), candidate) for candidate in _candidates(profile)]
    least, cycles, best = math.inf, 0.0, bounded[0][1]
    for bound, candidate in sorted(bounded, key=operator.itemgetter(0)):
        if _overall(profile, bound, candidate) < least:
            total = bound + _traffic(profile, candidate)
            if (price := _overall(profile, total, candidate)) < least:
                least, cycles, best = price, total, candidate
    return best._replace(work=cycles / CYCLES_PER_NANOSECOND, is_limited=profile.is_limited)


def most_pieces(extent: int, step: int) -> int:
    """How finely a loop can be cut. An overlapping last iteration stays with the one before it."""
    return extent // step // (2 if extent % step else 1)


def _overall(profile: _Profile, cycles: float, strategy: Strategy) -> float:
    """Beyond running time: long code compiles slowly, and threads need an outer loop."""
    unrolling = strategy.copies * -(-strategy.lanes // profile.register_lanes)
    factor = 1 + 0.02 * math.log2(unrolling)
    factor *= 1 if strategy.order == tuple(sorted(strategy.order)) else 1.05
    if cycles > THREADED_WORK * CYCLES_PER_NANOSECOND:
        outer = strategy.order[0]
        if most_pieces(profile.extents[outer], strategy.step(outer)) < 2:
            factor *= 1.8
        elif any(s.kind != "load" and s.strides[outer] in (0, SCATTERED) for s in profile.streams):
            factor *= 1.1
    return cycles * factor + COMPILING_CYCLES * profile.code * unrolling / profile.runs**0.5


def _candidates(profile: _Profile) -> Iterator[Strategy]:
    extents, loops = profile.extents, range(len(profile.extents))
    code = profile.code
    is_long = code * math.prod(extents) * profile.runs > 4e6 and profile.chain > 40
    sums = sum(stream.number for stream in profile.streams if stream.kind == "reduce")

    def awkwardness(loop: int) -> tuple[float, int]:
        strided = sum(stream.number for stream in profile.streams if stream.strides[loop] > 1)
        return strided + code * max(profile.register_lanes / extents[loop] - 1, 0), -loop

    orders = [(*(loop for loop in loops if loop != last), last) for last in loops][::-1]
    if len(loops) == 3 and math.prod(extents) >= 2**19:
        orders += [(b, a, c) for a, b, c in orders]
    for vector, order in itertools.product(sorted(loops, key=awkwardness)[:2], orders):
        # Unrolling pays where it shares an inner load, or starts more sums at once.
        inner = [s for s in profile.streams if s.strides[order[-1]]]
        jams: list[tuple[int | None, int]] = [(None, 1)]
        for loop in order[-4:-1]:
            if loop != vector and any(not stream.strides[loop] for stream in inner):
                exact = [n for n in (6, 5) if extents[loop] % n == 0 or extents[loop] > 16 * n]
                jams += [(loop, n) for n in (min(4, extents[loop]), *exact[:1])]
        # A short inner loop whose end would overlap can be one odd vector, and no loop at all.
        full, odd = divmod(extents[vector], profile.register_lanes)
        is_short = vector == order[-1] and odd and 2 <= full <= 5 and full * code <= UNROLLED_CODE
        if is_short and len(order) > 1 and not sums and not profile.is_limited:
            yield Strategy(order, vector, extents[vector], None, 1)
        for registers, (jammed, copies) in itertools.product((1, 2, 4), jams):
            lanes, size = registers * profile.register_lanes, registers * copies
            if size == 1:
                yield Strategy(order, vector, min(lanes, extents[vector]), None, 1)
            elif (
                (lanes <= extents[vector] or registers == 1)
                and size * code <= (LONG_UNROLLED_CODE if is_long else UNROLLED_CODE)
                and size * sums <= ACCUMULATORS
                and (registers == 1 or not profile.is_limited)
                and (registers < 4 or ((sums or is_long) and copies == 1))
            ):
                yield Strategy(order, vector, min(lanes, extents[vector]), jammed, copies)


def _reached(profile: _Profile, strategy: Strategy) -> list[int]:
    """How often the code outside all loops runs, then that inside each, from the outermost."""
    trips = [-(-profile.extents[loop] // strategy.step(loop)) for loop in strategy.order]
    return list(itertools.accumulate(trips, operator.mul, initial=1))


def _cycles(profile: _Profile, strategy: Strategy) -> float:
    """Apart from cache misses."""
    order, vector, lanes, jammed, copies, _, _ = strategy
    registers = -(-lanes // profile.register_lanes)
    reached = _reached(profile, strategy)

    def runs(loops: int) -> int:
        """How often something runs that is hoisted as far as it can be."""
        depth = len(order)
        while depth and not loops >> order[depth - 1] & 1:
            depth -= 1
        return reached[depth] * (copies if jammed is not None and loops >> jammed & 1 else 1)

    arithmetic = sum(
        0.4 * count * runs(loops) * (registers if loops >> vector & 1 else 1)
        for loops, count in profile.instructions
    )
    is_whole = vector == order[-1] and registers > 2 and lanes % profile.register_lanes
    moves, edges = 0.0, 4.0 * sum(reached[: -2 if is_whole else -1])
    # The core overlaps iterations only as far as it can see ahead.
    latency = reached[-1] * max(
        profile.chain * min(profile.code * registers * copies / WINDOW, 1), 1
    )
    for strides, itemsize, count, kind in profile.streams:
        times = count * runs(sum(1 << loop for loop, stride in enumerate(strides) if stride))
        leap = strides[order[-1]] * strategy.step(order[-1]) * itemsize
        span = itemsize * max(map(operator.mul, strides, profile.extents))
        if strides[order[-1]] not in (1, SCATTERED) and leap > 2 * LINE and span > CACHES[0][0]:
            # Each access is a new line that was not prefetched. Round strides share cache sets.
            price = (4 if leap % 1024 == 0 else 1) * (1 if kind == "load" else 3)
            edges += min(times, reached[-1] * count) * price
        along = strides[vector]
        each = 0.5 if not along else 0.5 * registers if along == 1 else 1.2 * lanes
        if kind == "load":
            moves += times * each
            continue
        moves += times * each * (2 if kind == "store" else 3)
        if kind != "store":
            arithmetic += 0.5 * count * reached[-1] * copies * registers
            edges += 0 if along else times * (4 + registers)
            # A sum that is kept in memory also waits for its own stores.
            edges += times * registers if kind == "reduce" and strides[order[-1]] else 0
            latency = latency if strides[order[-1]] else max(latency, 4.0 * reached[-1])
    busy = max(arithmetic, moves) + 0.3 * min(arithmetic, moves) + 0.5 * reached[-1]
    return max(busy, latency) + edges


def _traffic(profile: _Profile, strategy: Strategy) -> float:
    """The cycles spent on cache misses."""
    counts = [strategy.step(loop) for loop in range(len(profile.extents))]
    # For the innermost loop, the two innermost and so on: the lines touched, and their price.
    footprints = []
    for loop in reversed(strategy.order):
        counts[loop] = profile.extents[loop]
        footprints.append(_lines(profile.streams, tuple(counts)))
    cycles, reached = 0.0, _reached(profile, strategy)
    for capacity, price in CACHES:
        if footprints[-1][0] * LINE > capacity:
            depth = next(d for d, (lines, _) in enumerate(footprints) if lines * LINE > capacity)
            cycles += price * footprints[depth][1] * reached[len(footprints) - 1 - depth]
    return cycles


@lru_cache(maxsize=256)
def _lines(streams: tuple[_Stream, ...], counts: tuple[int, ...]) -> tuple[float, float]:
    total = weighted = 0.0
    for strides, itemsize, _, _ in streams:
        span, runs = itemsize, 1
        for stride, count in sorted(zip(strides, counts)):
            if stride * itemsize <= max(span, LINE):
                span += stride * itemsize * (count - 1)
            else:
                runs *= count
        total += (lines := runs * -(-span // LINE))
        # Short runs defeat the prefetcher.
        weighted += lines * (2 if span <= 4 * LINE else 1)
    return total, weighted
