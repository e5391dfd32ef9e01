"""Controlling where derivatives flow."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.api.custom import weakened
from functrans.core import tree
from functrans.core.array import snapshot
from functrans.core.tracer import Tracer
from functrans.core.tree import Tree
from functrans.primitives.pointwise import arithmetic


def stop_gradient(x: Tree) -> Tree:
    """The same values, which every derivative treats as constants."""

    def stopped(leaf: Any) -> Any:
        if type(leaf) is not Tracer:
            # A masked array would lose its mask.
            is_plain = isinstance(leaf, np.ndarray) and not hasattr(leaf, "mask")
            return snapshot(leaf) if is_plain else leaf
        return weakened(arithmetic.stop_gradient(leaf), leaf.weak)

    return tree.map_leaves(stopped, x)
