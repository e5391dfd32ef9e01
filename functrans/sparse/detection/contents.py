"""What is known of an array: a node for each of its flat places, in each *lane*.

A lane is one step of each of the loops around the array. Outside loops there is one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from functrans.core.types import Shape
from functrans.sparse.detection.graph import OTHER, ZERO, Nodes, require_room


class Content:
    #: Whether an input may reach it.
    varies: bool

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        """The arguments broadcast together, and so does the result."""
        raise NotImplementedError

    def whole(self, lanes: int, size: int) -> Nodes:
        """With a row for each lane, or only one if they are all alike."""
        nodes = np.atleast_2d(self.read(np.arange(lanes)[:, None], np.arange(size)[None]))
        return np.broadcast_to(nodes, (len(nodes), size))

    def inside(self, parents: np.ndarray) -> Content:
        """As it is seen from a loop, each of whose lanes lies in one of ours."""
        return _Outer(self, parents, self.varies)


@dataclass(eq=False)
class Uniform(Content):
    node: Nodes
    varies = False

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        return self.node

    def inside(self, parents: np.ndarray) -> Content:
        return self


ZEROS, UNKNOWN = Uniform(ZERO), Uniform(OTHER)


def pick(table: np.ndarray, lanes: np.ndarray, places: np.ndarray) -> np.ndarray:
    if len(table) == 1:
        return np.asarray(table[0].take(places))
    require_room(lanes.shape, places.shape)
    return np.asarray(table[lanes, places])


def nonzero(values: np.ndarray) -> Nodes:
    return OTHER if values.all() else (values != 0).astype(OTHER.dtype) if values.any() else ZERO


@dataclass(eq=False)
class Known(Content):
    """A constant. The first axis of `values` has each lane, or one for them all."""

    values: np.ndarray
    varies = False

    @cached_property
    def flat(self) -> np.ndarray:
        return self.shaped((self.values[0].size,))

    def shaped(self, shape: Shape) -> np.ndarray:
        return self.values.reshape(len(self.values), *shape)

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        return nonzero(pick(self.flat, lanes, places))

    def inside(self, parents: np.ndarray) -> Content:
        if len(self.values) == 1:
            return self
        require_room((len(parents), self.values[0].size))
        return Known(self.values[parents])


@dataclass(eq=False)
class Table(Content):
    """`nodes` has a row for each lane, or one for them all."""

    nodes: Nodes
    varies: bool

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        return pick(self.nodes, lanes, places)

    def inside(self, parents: np.ndarray) -> Content:
        return self if len(self.nodes) == 1 else super().inside(parents)


def stored(nodes: Nodes, shape: Shape) -> Content:
    """An array of `shape`, from nodes that broadcast to it after an axis of lanes."""
    greatest = nodes.max(initial=0)
    if greatest <= OTHER and (not greatest or nodes.all()):
        return UNKNOWN if greatest else ZEROS
    shape = (len(nodes) if nodes.ndim > len(shape) else 1, *shape)
    require_room(shape)
    return Table(np.broadcast_to(nodes, shape).reshape(shape[0], -1), bool(greatest > OTHER))


@dataclass(eq=False)
class _Outer(Content):
    content: Content
    parents: np.ndarray
    varies: bool

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        return self.content.read(self.parents[lanes], places)


@dataclass(eq=False)
class Patched(Content):
    """`base` with a few changes, so that a small update costs little in each of many lanes."""

    base: Content
    size: int
    #: `lane * size + place` for each change, in order. There is at least one.
    keys: np.ndarray
    nodes: Nodes

    def __post_init__(self) -> None:
        self.varies = self.base.varies or bool(self.nodes.max() > OTHER)

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        require_room(lanes.shape, places.shape)
        keys = lanes * self.size + places
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.nodes[at], self.base.read(lanes, places))


def patched(base: Content, size: int, keys: np.ndarray, nodes: Nodes) -> Content:
    return Patched(base, size, keys, np.broadcast_to(nodes, keys.shape)) if len(keys) else base


def changes(content: Content) -> tuple[Content, np.ndarray]:
    """What `content` is a patched copy of, and the keys at which it may differ."""
    keys = [np.zeros(0, np.int64)]
    while isinstance(content, Patched):
        keys.append(content.keys)
        content = content.base
    return content, np.unique(np.concatenate(keys))
