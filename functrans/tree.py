"""Pytrees, by short names."""

from functrans.tree_util import tree_leaves as leaves
from functrans.tree_util import tree_map as map

__all__ = ["leaves", "map"]
