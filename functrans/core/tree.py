"""Pytrees, on optree. Our registrations have a namespace, so other users of optree see none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import optree

NAMESPACE = "functrans"

Tree: TypeAlias = Any
#: An `optree.PyTreeSpec`, whose own annotations would make every rebuilt tree opaque.
TreeDef: TypeAlias = Any


def register(cls: type, take_apart: Callable[[Any], Any], rebuild: Callable[..., Any]) -> None:
    optree.register_pytree_node(cls, take_apart, rebuild, namespace=NAMESPACE)


def flatten_as_is(
    tree: Tree, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], TreeDef]:
    """The leaves, and a structure that is quick to get and good for comparing."""
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def flatten(tree: Tree, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], TreeDef]:
    leaves, structure = flatten_as_is(tree, is_leaf)
    return leaves, in_key_order(structure)


def in_key_order(structure: TreeDef) -> TreeDef:
    """optree rebuilds a dict in its first order, so equal structures could give unequal trees."""

    def ordered(node: TreeDef) -> TreeDef:
        if node.type not in (dict, defaultdict):
            return node
        entries = dict.fromkeys(node.entries(), 0)
        if node.type is defaultdict:
            entries = defaultdict(node.unflatten(entries).default_factory, entries)
        return flatten_as_is(entries)[1]

    return structure.transform(ordered)


def leaves(tree: Tree) -> list[Any]:
    return flatten_as_is(tree)[0]


def map_leaves(function: Callable[..., Any], tree: Tree, *rest: Tree) -> Tree:
    firsts, structure = flatten(tree)
    return structure.unflatten(map(function, firsts, *map(structure.flatten_up_to, rest)))


def leaf_names(treedef: TreeDef, root: str) -> list[str]:
    """How a user would write each leaf, such as "params['w'][0]"."""
    return [accessor.codify(root) for accessor in treedef.accessors()]


def sketch(treedef: TreeDef) -> str:
    """A structure for an error message, such as "(*, {'a': *})"."""
    text = str(treedef).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={NAMESPACE!r}")


def spread_prefix(prefix: Tree, treedef: TreeDef) -> list[Any]:
    """One entry of `prefix` for each leaf. An entry, which may be None, covers a whole subtree."""
    entries, outline = flatten(prefix, lambda node: node is None)
    subtrees = outline.flatten_up_to(treedef.unflatten(range(treedef.num_leaves)))
    return [entry for entry, subtree in zip(entries, subtrees) for _ in leaves(subtree)]


class Partial(partial):
    """`functools.partial` as a pytree, whose leaves are those of the bound arguments."""


register(
    Partial, lambda f: ((f.args, f.keywords), f.func), lambda f, xs: Partial(f, *xs[0], **xs[1])
)
