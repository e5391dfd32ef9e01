"""Pytrees: nested containers of arrays."""

from functrans.core.tree import Partial
from functrans.core.tree import flatten as tree_flatten
from functrans.core.tree import leaves as tree_leaves
from functrans.core.tree import map_leaves as tree_map

__all__ = ["Partial", "tree_flatten", "tree_leaves", "tree_map"]
