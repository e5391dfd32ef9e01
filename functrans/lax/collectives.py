"""Operations among the examples of a `vmap` that has an `axis_name`.

Each takes a pytree. A tuple of names stands for one axis, along which the last name varies fastest.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core import tree
from functrans.core.tracer import Tracer
from functrans.core.tree import Tree
from functrans.core.types import WEAK_DTYPES, Value
from functrans.lax.layout import collapse
from functrans.numpy.operands import operand, owned, refuse
from functrans.primitives.calls.collective import across, find_axis
from functrans.transforms.primitives.sums import Sum

__all__ = [
    "all_gather", "all_to_all", "axis_index", "axis_size", "pbroadcast", "pmax", "pmean", "pmin",
    "ppermute", "pshuffle", "psum", "psum_scatter", "pswapaxes",
]  # fmt: skip

Names = Hashable | Sequence[Hashable]


def _names(axis_name: Names) -> list[Hashable]:
    return list(axis_name) if isinstance(axis_name, tuple | list) else [axis_name]


def axis_size(axis_name: Names) -> int:
    """The number of examples, as a Python integer."""
    return math.prod(find_axis(name)[0].size for name in _names(axis_name))


def axis_index(axis_name: Names) -> Value:
    """This example's position, as an int32."""
    position = jnp.zeros((), np.int32)
    for axis, index in map(find_axis, _names(axis_name)):
        position = position * axis.size + index
    return position


def _reduced(combine: Callable[[Hashable, Value], Value], axis_name: Names, x: Value) -> Value:
    x = owned(x)
    for name in _names(axis_name):
        x = combine(name, x)
    return x


def _gathered(name: Hashable, x: Value) -> Value:
    return across(name, lambda stack: stack, x, shared=True)


def psum(x: Tree, axis_name: Names, *, axis_index_groups: None = None) -> Tree:
    """The sum over the examples. That of a Python number is one too, so it can give a shape."""
    refuse("psum", axis_index_groups=axis_index_groups)
    size = axis_size(axis_name)

    def total(x: Value) -> Value:
        if type(x) in WEAK_DTYPES:
            return size * x
        x = operand(x, np.int32 if operand(x).dtype == bool else None)
        if type(x) is not Tracer:
            return jnp.multiply(x, np.array(size).astype(x.dtype))
        return _reduced(lambda name, x: across(name, Sum((0,)), x, shared=True), axis_name, x)

    return tree.map_leaves(total, x)


def pmean(x: Tree, axis_name: Names, *, axis_index_groups: None = None) -> Tree:
    """The mean over the examples."""
    refuse("pmean", axis_index_groups=axis_index_groups)
    return tree.map_leaves(lambda total: total / axis_size(axis_name), psum(x, axis_name))


def pmax(x: Tree, axis_name: Names, *, axis_index_groups: None = None) -> Tree:
    """The greatest over the examples. Those that tie share the derivative equally."""
    refuse("pmax", axis_index_groups=axis_index_groups)
    greatest = lambda name, x: jnp.max(_gathered(name, x), 0)
    return tree.map_leaves(partial(_reduced, greatest, axis_name), x)


def pmin(x: Tree, axis_name: Names, *, axis_index_groups: None = None) -> Tree:
    """The least over the examples. Those that tie share the derivative equally."""
    refuse("pmin", axis_index_groups=axis_index_groups)
    least = lambda name, x: jnp.min(_gathered(name, x), 0)
    return tree.map_leaves(partial(_reduced, least, axis_name), x)


def _dealt(function: str, x: Value, axis: int, size: int, tiled: bool) -> Value:
    """`x` as a stack of `size` shares of `axis`, which keep that axis only if they are `tiled`."""
    axis = normalize_axis_index(axis, x.ndim)
    length = x.shape[axis]
    if length % size if tiled and size else length != size:
        raise ValueError(
            f"{function}: axis {axis} of {x.shape} must be {'a multiple of ' * tiled}the number of "
            f"examples, {size}"
        )
    if tiled:
        x = x.reshape(*x.shape[:axis], size, length // (size or 1), *x.shape[axis + 1 :])
    return jnp.moveaxis(x, axis, 0)


def _joined(stack: Value, axis: int, tiled: bool) -> Value:
    """The inverse of `_dealt`."""
    axis = normalize_axis_index(axis, stack.ndim - tiled)
    x = jnp.moveaxis(stack, 0, axis)
    return collapse(x, axis, axis + 2) if tiled else x


def all_gather(
    x: Tree, axis_name: Names, *, axis_index_groups: None = None, axis: int = 0, tiled: bool = False
) -> Tree:
    """Every example's `x`, stacked along `axis`, or concatenated along it if `tiled`."""
    refuse("all_gather", axis_index_groups=axis_index_groups)

    def gather(x: Value) -> Value:
        stack = _reduced(_gathered, _names(axis_name)[::-1], x)
        return _joined(stack.reshape(axis_size(axis_name), *jnp.shape(x)), axis, tiled)

    return tree.map_leaves(gather, x)


def psum_scatter(
    x: Tree,
    axis_name: Names,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: None = None,
    tiled: bool = False,
) -> Tree:
    """This example's share of the `psum`, along `scatter_dimension`."""
    refuse("psum_scatter", axis_index_groups=axis_index_groups)

    def share(total: Value) -> Value:
        size = axis_size(axis_name)
        shares = _dealt("psum_scatter", owned(total), scatter_dimension, size, tiled)
        return shares.at[axis_index(axis_name)].get(mode="promise_in_bounds")

    return tree.map_leaves(share, psum(x, axis_name))


def all_to_all(
    x: Tree,
    axis_name: Names,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: None = None,
    tiled: bool = False,
) -> Tree:
    """Deal `split_axis` out among the examples, and join what each receives along `concat_axis`."""
    refuse("all_to_all", axis_index_groups=axis_index_groups)
    names = _names(axis_name)

    def exchange(x: Value) -> Value:
        shares = _dealt("all_to_all", owned(x), split_axis, axis_size(names), tiled)
        x = shares.reshape(*map(axis_size, names), *shares.shape[1:])
        for axis, name in enumerate(names, 1):
            x = across(name, partial(jnp.swapaxes, axis1=0, axis2=axis), x, shared=False)
        return _joined(x.reshape(shares.shape), concat_axis, tiled)

    return tree.map_leaves(exchange, x)


def pswapaxes(x: Tree, axis_name: Names, axis: int, *, axis_index_groups: None = None) -> Tree:
    """Exchange the axis of examples with `axis`, which is as long."""
    return all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def _one(function: str, axis_name: Names) -> Hashable:
    if len(names := _names(axis_name)) != 1:
        raise ValueError(f"{function} takes one axis name, not {axis_name!r}")
    return names[0]


def ppermute(x: Tree, axis_name: Names, perm: Sequence[tuple[int, int]]) -> Tree:
    """Send `x` along each `(source, destination)` pair. An example that is sent none gets zeros."""
    name, size = _one("ppermute", axis_name), axis_size(axis_name)
    pairs = np.array([[operator.index(a), operator.index(b)] for a, b in perm], int).reshape(-1, 2)
    if any(len(set(ends).intersection(range(size))) != len(ends) for ends in pairs.T.tolist()):
        raise ValueError(
            f"ppermute: the sources, and the destinations, must be distinct and below {size}, but "
            f"perm is {pairs.tolist()}"
        )
    sources = np.full(size, size)
    sources[pairs[:, 1]] = pairs[:, 0]
    sent = lambda stack: jnp.take(stack, sources, 0, fill_value=0)
    return tree.map_leaves(lambda x: across(name, sent, operand(x), shared=False), x)


def pshuffle(x: Tree, axis_name: Names, perm: Sequence[int]) -> Tree:
    """Example `i` gets the `x` of example `perm[i]`."""
    if sorted(perm) != list(range(len(perm))):
        raise ValueError(f"pshuffle: {perm} is not a permutation")
    return ppermute(x, axis_name, list(zip(perm, range(len(perm)))))


def pbroadcast(x: Tree, axis_name: Names, source: int) -> Tree:
    """The `x` of the example `source`."""
    name, row = _one("pbroadcast", axis_name), operator.itemgetter(operator.index(source))
    return tree.map_leaves(lambda x: across(name, row, operand(x), shared=True), x)
