"""What the writes of a plan make of an array's content."""

from __future__ import annotations

import numpy as np

from functrans.core.types import ArrayType
from functrans.lowering.plans import Write
from functrans.sparse.detection.contents import UNKNOWN, Content, Known, patched, stored
from functrans.sparse.detection.formulas import Domain
from functrans.sparse.detection.graph import OTHER, ZERO, Graph, Nodes, require_room


def updated(graph: Graph, lanes: int, old: Content, type_: ArrayType, write: Write) -> Content:
    if 0 in write.domain:
        return old
    size = type_.size
    places, nodes, is_sure = Domain(graph, lanes, write.domain).written(write, type_.shape)
    replaces = is_sure and write.combine is None
    if not replaces and nodes.max() <= OTHER and (old is UNKNOWN or not nodes.any()):
        # No node changes, but a constant's values may.
        is_changed = isinstance(old, Known) and write.combine != "add"
        return stored(old.whole(lanes, size), (size,)) if is_changed else old
    shape = (lanes, *np.broadcast_shapes(places.shape, nodes.shape)[1:])
    require_room(shape)
    firsts = size * np.arange(lanes).reshape(-1, *[1] * (len(shape) - 1))
    keys, nodes = (np.broadcast_to(x, shape).ravel() for x in (firsts + places, nodes))
    put = _patched if lanes > 1 and lanes * size > 2 * len(keys) else _rewritten
    return put(graph, lanes, old, size, keys, nodes, replaces)


def _patched(
    graph: Graph, lanes: int, old: Content, size: int, keys: np.ndarray, new: Nodes, replaces: bool
) -> Content:
    keys, groups = np.unique(keys, return_inverse=True)
    new = graph.grouped(groups, new, len(keys))
    if not replaces:
        new = graph.union(new, old.read(*np.divmod(keys, size)))
    return patched(old, size, keys, new)


def _rewritten(
    graph: Graph, lanes: int, old: Content, size: int, keys: np.ndarray, new: Nodes, replaces: bool
) -> Content:
    require_room((lanes, size))
    new, kept = graph.grouped(keys, new, lanes * size).reshape(-1, size), old.whole(lanes, size)
    if replaces:
        kept = np.broadcast_to(kept, new.shape).copy()
        kept.reshape(-1)[keys] = ZERO
    return stored(graph.union(new, kept), (size,))
