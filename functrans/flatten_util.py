"""A pytree as one vector, which is what SciPy's optimisers and solvers take."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import functrans.numpy as jnp
from functrans.core import tree
from functrans.core.tree import Tree
from functrans.core.types import Value, type_of
from functrans.transforms.primitives.elementwise import convert

__all__ = ["ravel_pytree"]


def ravel_pytree(pytree: Tree) -> tuple[Value, Callable[[Any], Tree]]:
    """The leaves joined into a vector, and a function that turns such a vector into a like tree.

    If the leaves have one dtype, that function keeps the dtype of its argument. Otherwise it takes
    the dtype that the leaves promote to, and gives each leaf its own back.
    """
    leaves, structure = tree.flatten(pytree)
    arrays = [jnp.asarray(leaf) for leaf in leaves]
    types = [type_of(x) for x in arrays]
    flat = jnp.concatenate([jnp.reshape(x, x.size) for x in arrays]) if arrays else jnp.zeros(0)
    whole, is_mixed = type_of(flat), len({x.dtype for x in arrays}) > 1
    bounds = list(itertools.pairwise(itertools.accumulate((t.size for t in types), initial=0)))

    def unravel(vector: Any) -> Tree:
        vector = jnp.asarray(vector)
        if vector.shape != whole.shape:
            raise ValueError(f"unravel takes the shape {whole.shape}, not {vector.shape}")
        if is_mixed and vector.dtype != whole.dtype:
            raise TypeError(f"the leaves' dtypes differ, so unravel takes only {whole.dtype}")
        return structure.unflatten(
            jnp.reshape(convert(vector[a:b], t.dtype) if is_mixed else vector[a:b], t.shape)
            for (a, b), t in zip(bounds, types)
        )

    return flat, unravel
