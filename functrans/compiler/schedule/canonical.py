"""Puts a fused nest in its final form: no placeholders, plain indices, and the fewest loops.

    for i in 0..3, j in 0..5: y[5 i + j] = same(x[5 i + lookup(j)])
becomes
    for j in 0..15: y[j] = x[j]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from functrans.compiler.schedule.steps import Access, Nest
from functrans.lowering.index import (
    Affine,
    Counter,
    Index,
    Lookup,
    bounds,
    lookup,
    lookups,
    terms_of,
)
from functrans.lowering.scalar import Expr, in_order


def canonicalize(nest: Nest) -> None:
    nest.sinks = [
        sink._replace(offset=_plain(sink.offset), value=_real(sink.value)) for sink in nest.sinks
    ]
    roots = [root for sink in nest.sinks for root in (*lookups(sink.offset), sink.value)]
    nest.nodes = in_order(roots, _resolve_operands)
    _merge_loops(nest)


def _real(node: Expr) -> Expr:
    while node.op == "same":
        node = node.args[0]
    return node


def _plain(index: Index) -> Index:
    """`index`, with lookups of constants and of loop counters replaced by what they find."""
    if not isinstance(index, Affine) or not lookups(index):
        return index
    result: Index = index.start
    for term, factor in index.terms.items():
        found: Index = Affine({term: 1})
        if isinstance(term, Lookup):
            value = _real(term.value)
            found = lookup(value, term.extent)
            if value.op == "index":
                low, high = bounds(value.info)
                found = _plain(value.info) if low >= 0 and high < term.extent else found
        result += found * factor
    return result


def index_in(node: Expr) -> Index | None:
    if node.op == "index":
        return node.info
    return node.info.offset if node.op == "load" else node.info[0] if node.op == "within" else None


def _rewrite_index(node: Expr, rewrite: Callable[[Index], Index]) -> None:
    if (index := index_in(node)) is not None:
        index = rewrite(index)
        node.args = lookups(index)
        if node.op == "load":
            node.info = Access(node.info.buffer, index)
        else:
            node.info = index if node.op == "index" else (index, node.info[1])


def _resolve_operands(node: Expr) -> None:
    if node.args:
        _rewrite_index(node, _plain)
        node.args = tuple([_real(arg) if arg.op == "same" else arg for arg in node.args])


def _indices(nest: Nest) -> Iterator[dict]:
    yield from (terms_of(sink.offset) for sink in nest.sinks)
    yield from (terms_of(i) for node in nest.nodes if (i := index_in(node)) is not None)


def _merge_loops(nest: Nest) -> None:
    """Make one loop of two neighbours if every index counts through them as through one."""
    for position in reversed(range(len(nest.counters) - 1)):
        outer, inner = nest.counters[position : position + 2]
        if all(
            terms.get(outer, 0) == terms.get(inner, 0) * inner.extent for terms in _indices(nest)
        ):
            _absorb(nest, outer, inner)


def _absorb(nest: Nest, outer: Counter, inner: Counter) -> None:
    def without(index: Index) -> Index:
        return index - Affine({outer: 1}) * terms_of(index).get(outer, 0)

    nest.sinks = [sink._replace(offset=without(sink.offset)) for sink in nest.sinks]
    for node in nest.nodes:
        _rewrite_index(node, without)
    inner.extent *= outer.extent
    nest.counters = tuple(counter for counter in nest.counters if counter is not outer)
