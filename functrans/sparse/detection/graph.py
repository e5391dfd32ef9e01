"""The graph of which element is computed from which, built a whole array of nodes at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from functrans.compiler.runtime.shared import launch
from functrans.core.types import ArrayType, Shape
from functrans.primitives import kernels
from functrans.primitives.sparse.pattern import INDEX, Pattern

#: An int32 array, or one that broadcasts to the array that it describes.
Nodes: TypeAlias = np.ndarray
#: Two nodes stand for elements that no input reaches: those known to be zero, and the others.
ZERO, OTHER = np.array(0, INDEX), np.array(1, INDEX)

#: The most elements of one array, and the most nodes, edges or entries in all.
MAX_POINTS, MAX_ENTRIES = 2**27, 2**28
#: Into how many parts the rows are cut, if there is no room to follow them all at once.
_BANDS = 16


class TooLarge(Exception):
    """Following the dependencies would take more memory than a sparse matrix is worth."""


def require_room(*shapes: Shape, limit: int = MAX_POINTS) -> None:
    if math.prod(np.broadcast_shapes(*shapes)) > limit:
        raise TooLarge


class Read(NamedTuple):
    carry: object
    lanes: np.ndarray
    places: np.ndarray
    nodes: Nodes


class Graph:
    """An edge goes from an element to one that it is computed from."""

    def __init__(self) -> None:
        self.size, self.edge_count, self.has_cycles = 2, 0, False
        self._edges: list[tuple[Nodes, Nodes]] = []
        #: Nodes that stand for elements of a carry, until its loop knows what to link them to.
        self.reads: list[Read] = []
        #: How often an index that is not known has been taken to be anything.
        self.guesses = 0

    def fresh(self, *shape: int) -> Nodes:
        require_room(shape, limit=min(MAX_POINTS, MAX_ENTRIES - self.size))
        first, self.size = self.size, self.size + math.prod(shape)
        return np.arange(first, self.size, dtype=INDEX).reshape(shape)

    def link(self, nodes: Nodes, operands: Nodes) -> None:
        nodes, operands = np.broadcast_arrays(nodes, operands)
        varies = operands > OTHER
        self.edge_count += int(np.count_nonzero(varies))
        require_room((self.edge_count,), limit=MAX_ENTRIES)
        self._edges.append((nodes[varies], operands[varies]))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If what is added meanwhile proves too large, forget it and go on."""
        size, edge_count, edges, reads = (
            self.size,
            self.edge_count,
            len(self._edges),
            len(self.reads),
        )
        try:
            yield
        except TooLarge:
            self.size, self.edge_count = size, edge_count
            del self._edges[edges:], self.reads[reads:]

    def union(self, a: Nodes, b: Nodes) -> Nodes:
        """For the sums of elements."""
        for x, y in ((a, b), (b, a)):
            if x is y or (x.size == 1 and (x == ZERO or (x == OTHER and y.all()))):
                return y
        require_room(a.shape, b.shape)
        result, least = np.asarray(np.maximum(a, b)), np.asarray(np.minimum(a, b))
        both = (least > OTHER) & (a != b)
        if count := int(np.count_nonzero(both)):
            nodes = self.fresh(count)
            self.link(nodes, result[both])
            self.link(nodes, least[both])
            result[both] = nodes
        return result

    def merged(self, nodes: Nodes, axes: tuple[int, ...]) -> Nodes:
        """The union along `axes`, which are kept with one element."""
        if all(nodes.shape[axis] == 1 for axis in axes):
            return nodes
        result = nodes.max(axes, keepdims=True, initial=0)
        several = ((nodes > OTHER) & (nodes != result)).any(axes, keepdims=True)
        if count := int(np.count_nonzero(several)):
            result[several] = self.fresh(count)
            self.link(result, nodes * several)
        return result

    def grouped(self, groups: np.ndarray, nodes: Nodes, count: int) -> Nodes:
        """For each of `count` groups, the union of the `nodes` that are in it."""
        result, several = np.zeros(count, INDEX), np.zeros(count, bool)
        np.maximum.at(result, groups, nodes)
        several[groups[(nodes > OTHER) & (nodes != result[groups])]] = True
        result[several] = self.fresh(int(np.count_nonzero(several)))
        self.link(result[groups], nodes * several[groups])
        return result

    def pattern(self, results: Nodes, inputs: Nodes, limit: int) -> Pattern:
        """Which `inputs` each of `results` reaches, if that is at most `limit` entries."""
        self.link(ends := self.fresh(len(results)), results)
        sources, targets = (np.concatenate(side) for side in zip(*self._edges))
        self._edges.clear()
        edges = _adjacency(sources, targets, self.size)
        if self.has_cycles:
            count, labels = scipy.sparse.csgraph.connected_components(edges, connection="strong")
            sources, targets, ends, inputs = (labels[x] for x in (sources, targets, ends, inputs))
            edges = _adjacency(sources[sources != targets], targets[sources != targets], count)
        del sources, targets
        found = _either_way(edges, ends, inputs, limit)
        found.sort_indices()
        return Pattern(found.indptr, found.indices, found.shape)


def _adjacency(sources: Nodes, targets: Nodes, size: int) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (size, size))


def _either_way(
    edges: scipy.sparse.csr_array, ends: Nodes, inputs: Nodes, limit: int
) -> scipy.sparse.csr_array:
    """The sets on the way may be small in one direction and large in the other."""
    for budget in (min(16 * (edges.nnz + len(inputs)), 4 * limit), 4 * limit):
        if (found := _reached(edges, ends, inputs, budget, limit)) is not None:
            return found
        if (found := _reached(edges.T.tocsr(), inputs, ends, budget, limit)) is not None:
            return found.T.tocsr()
    # Many steps of a stencil leave a set for each point at each step, but a few rows need few.
    bands = []
    for rows in np.array_split(ends, _BANDS):
        if (found := _reached(edges, rows, inputs, 4 * limit, limit)) is None:
            raise TooLarge
        bands.append(found)
        require_room((sum(band.nnz for band in bands),), limit=limit)
    return scipy.sparse.vstack(bands, "csr")


def _reached(
    edges: scipy.sparse.csr_array, wanted: Nodes, sources: Nodes, budget: int, limit: int
) -> scipy.sparse.csr_array | None:
    nodes, count = edges.shape[0], len(sources)
    pool = np.empty(count + min(budget, limit), INDEX)
    begins, sizes = np.zeros(nodes, INDEX), np.full(nodes, -1, INDEX)
    pool[:count] = begins[sources] = np.arange(count)
    sizes[sources] = 1
    graph = [np.asarray(x, INDEX) for x in (edges.indptr, edges.indices, wanted)]
    kernel = kernels.reach(nodes, len(wanted), count, len(pool), budget)
    if not launch(kernel, [*graph, pool, begins, sizes], ArrayType((), INDEX)):
        return None
    require_room((int(sizes[wanted].sum(dtype=np.int64)),), limit=limit)
    starts = np.append(INDEX.type(0), sizes[wanted].cumsum(dtype=INDEX))
    places = np.repeat(begins[wanted] - starts[:-1], sizes[wanted])
    places += np.arange(len(places), dtype=INDEX)
    entries = np.ones(len(places), bool), pool[places], starts
    return scipy.sparse.csr_array(entries, (len(wanted), count))
