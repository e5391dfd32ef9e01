"""Pytrees: nested containers of arrays. `functrans.tree` has the same functions by short names.

Tuples, lists, dicts, named tuples, ordered dicts, default dicts, deques and registered classes are
nodes, None is a node with no children, and everything else is a leaf.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import optree
from optree import PyTreeSpec as PyTreeDef

from functrans.core.exports import publish
from functrans.core.tree import NAMESPACE, Partial, Tree, TreeDef, flatten

__all__ = [
    "DictKey", "FlattenedIndexKey", "GetAttrKey", "KeyEntry", "KeyPath", "Partial", "PyTreeDef",
    "SequenceKey", "all_leaves", "flatten_one_level", "flatten_one_level_with_keys", "is_tree_node",
    "keystr", "register_dataclass", "register_pytree_node", "register_pytree_node_class",
    "register_pytree_with_keys", "register_pytree_with_keys_class", "register_static", "tree_all",
    "tree_broadcast", "tree_flatten", "tree_flatten_with_path", "tree_leaves",
    "tree_leaves_with_path", "tree_map", "tree_map_with_path", "tree_reduce",
    "tree_reduce_associative", "tree_structure", "tree_transpose", "tree_unflatten",
    "treedef_children", "treedef_is_leaf", "treedef_tuple",
]  # fmt: skip

Class = TypeVar("Class", bound=type)
IsLeaf: TypeAlias = Callable[..., bool] | None
KeyEntry: TypeAlias = Hashable
KeyPath: TypeAlias = tuple[KeyEntry, ...]

_NOT_GIVEN: Any = object()


def tree_flatten(tree: Tree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeDef]:
    """The leaves, with those of a dict in the order of its keys, and the structure."""
    return flatten(tree, is_leaf)


def tree_unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Tree:
    """The inverse of `tree_flatten`."""
    return treedef.unflatten(leaves)


def tree_leaves(tree: Tree, is_leaf: IsLeaf = None) -> list[Any]:
    return flatten(tree, is_leaf)[0]


def tree_structure(tree: Tree, is_leaf: IsLeaf = None) -> TreeDef:
    return flatten(tree, is_leaf)[1]


def tree_map(f: Callable[..., Any], tree: Tree, *rest: Tree, is_leaf: IsLeaf = None) -> Tree:
    """Apply `f` to each leaf of `tree`, and to what each of `rest` has in the same place."""
    leaves, treedef = flatten(tree, is_leaf)
    others = [treedef.flatten_up_to(other) for other in rest]
    return treedef.unflatten([f(*xs) for xs in zip(leaves, *others)])


def tree_reduce(
    function: Callable[[Any, Any], Any],
    tree: Tree,
    initializer: Any = _NOT_GIVEN,
    is_leaf: IsLeaf = None,
) -> Any:
    """`functools.reduce` over the leaves."""
    start = () if initializer is _NOT_GIVEN else (initializer,)
    return functools.reduce(function, tree_leaves(tree, is_leaf), *start)


def tree_reduce_associative(
    operation: Callable[[Any, Any], Any],
    tree: Tree,
    *,
    identity: Any = _NOT_GIVEN,
    is_leaf: IsLeaf = None,
) -> Any:
    """Combine the leaves in pairs, then the pairs. `identity` is the result if there are none."""
    items = tree_leaves(tree, is_leaf)
    if not items and identity is _NOT_GIVEN:
        raise TypeError("the tree has no leaves, so reducing it needs an identity")
    while len(items) > 1:
        items = [*map(operation, items[::2], items[1::2]), *items[len(items) // 2 * 2 :]]
    return items[0] if items else identity


def tree_all(tree: Tree, *, is_leaf: IsLeaf = None) -> bool:
    return all(tree_leaves(tree, is_leaf))


def tree_broadcast(prefix_tree: Tree, full_tree: Tree, is_leaf: IsLeaf = None) -> Tree:
    """A tree like `full_tree`, in which each leaf of `prefix_tree` fills the subtree it covers."""
    fill = lambda x, subtree: tree_map(lambda _: x, subtree, is_leaf=is_leaf)
    return tree_map(fill, prefix_tree, full_tree, is_leaf=is_leaf)


def tree_transpose(
    outer_treedef: TreeDef, inner_treedef: TreeDef | None, pytree_to_transpose: Tree
) -> Tree:
    """Turn a list of dicts, say, into a dict of lists. An inner structure of None is inferred."""
    subtrees = outer_treedef.flatten_up_to(pytree_to_transpose)
    if inner_treedef is None:
        if not subtrees:
            raise ValueError("the outer tree has no leaves, so give the inner structure")
        inner_treedef = tree_structure(subtrees[0])
    rows = [inner_treedef.flatten_up_to(subtree) for subtree in subtrees]
    return inner_treedef.unflatten(
        outer_treedef.unflatten(row[k] for row in rows) for k in range(inner_treedef.num_leaves)
    )


def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    return optree.all_leaves(iterable, is_leaf, namespace=NAMESPACE)


def is_tree_node(typ: type) -> bool:
    """Whether instances of `typ` are nodes, not leaves."""
    return optree.register_pytree_node.get(typ, namespace=NAMESPACE) is not None


def treedef_children(treedef: TreeDef) -> list[TreeDef]:
    return treedef.children()


def treedef_is_leaf(treedef: TreeDef) -> bool:
    """Whether it has no children, which is also true of None and of an empty tuple."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[TreeDef]) -> TreeDef:
    return optree.treespec_tuple(treedefs, namespace=NAMESPACE)


def flatten_one_level(tree: Tree) -> tuple[list[Any], Any]:
    """The children of a node, and its static data."""
    children, static, *_ = optree.tree_flatten_one_level(tree, namespace=NAMESPACE)
    return children, static


# Paths


@dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True)
class DictKey:
    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class FlattenedIndexKey:
    """The position of a child in a class that was registered without keys."""

    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


class _GivenKey(optree.PyTreeEntry):
    """A key that a registered class supplies. Error messages name leaves through `codify`."""

    def codify(self, node: str = "") -> str:
        return f"{node}{self.entry}"


def _key(entry: optree.PyTreeEntry) -> KeyEntry:
    if isinstance(entry, _GivenKey):
        return entry.entry
    if isinstance(entry, optree.NamedTupleEntry | optree.StructSequenceEntry):
        return GetAttrKey(entry.field)
    if isinstance(entry, optree.SequenceEntry):
        return SequenceKey(entry.index)
    if isinstance(entry, optree.MappingEntry):
        return DictKey(entry.key)
    return FlattenedIndexKey(entry.entry)


def _paths(treedef: TreeDef) -> list[KeyPath]:
    return [tuple(map(_key, accessor)) for accessor in treedef.accessors()]


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A path as text, such as `['w'][0]`. With `simple` and "/" as the separator, "w/0"."""

    def bare(key: KeyEntry) -> Any:
        match key:
            case SequenceKey(name) | DictKey(name) | GetAttrKey(name) | FlattenedIndexKey(name):
                return name
        return key

    return separator.join(str(bare(key) if simple else key) for key in keys)


def _one_level(node: Tree) -> tuple[list[Any], TreeDef]:
    return flatten(node, lambda child: child is not node)


def flatten_one_level_with_keys(tree: Tree) -> tuple[list[tuple[KeyEntry, Any]], Any]:
    children, static = flatten_one_level(tree)
    return [(key, x) for (key,), x in zip(_paths(_one_level(tree)[1]), children)], static


def _structure_by_path(tree: Tree, path: KeyPath, is_leaf: Callable[..., bool]) -> TreeDef:
    if is_leaf(path, tree) or not is_tree_node(type(tree)):
        return optree.treespec_leaf()
    children, treedef = _one_level(tree)
    subtrees = (
        _structure_by_path(child, path + step, is_leaf)
        for child, step in zip(children, _paths(treedef))
    )
    return treedef.transform(None, lambda _: next(subtrees))


def tree_flatten_with_path(
    tree: Tree, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], TreeDef]:
    """Like `tree_flatten`, with `(path, leaf)` for each leaf."""
    if is_leaf and is_leaf_takes_path:
        treedef = _structure_by_path(tree, (), is_leaf)
        leaves = treedef.flatten_up_to(tree)
    else:
        leaves, treedef = flatten(tree, is_leaf)
    return list(zip(_paths(treedef), leaves)), treedef


def tree_leaves_with_path(
    tree: Tree, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    return tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def tree_map_with_path(
    f: Callable[..., Any],
    tree: Tree,
    *rest: Tree,
    is_leaf: IsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> Tree:
    """Like `tree_map`, but `f` takes the leaf's path first."""
    pairs, treedef = tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(other) for other in rest]
    return treedef.unflatten([f(*pair, *xs) for pair, *xs in zip(pairs, *others)])


# Registration


def _register(
    cls: type, take_apart: Callable[[Any], Any], rebuild: Callable[..., Any], entry: type
) -> None:
    optree.register_pytree_node(
        cls, take_apart, rebuild, path_entry_type=entry, namespace=NAMESPACE
    )


def register_pytree_node(
    nodetype: type,
    flatten_func: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_with_keys_func: Callable[[Any], Any] | None = None,
) -> None:
    """Make a class a node, so that every transform can take and return its instances.

    `flatten_func(node)` gives `(children, static)`, and `unflatten_func(static, children)` gives
    the node back. `jit` traces again when the static data change, which it tells with `==`.
    """
    if flatten_with_keys_func:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func)
    else:
        _register(nodetype, flatten_func, unflatten_func, optree.FlattenedEntry)


def register_pytree_with_keys(
    nodetype: type,
    flatten_with_keys: Callable[[Any], tuple[Iterable[tuple[KeyEntry, Any]], Any]],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_func: Callable[[Any], Any] | None = None,
) -> None:
    """Like `register_pytree_node`, with `(key, child)` for each child.

    A structure always holds its keys, so `flatten_func`, which only leaves them out, is not called.
    """

    def take_apart(node: Any) -> tuple[list[Any], Any, list[KeyEntry]]:
        pairs, static = flatten_with_keys(node)
        pairs = list(pairs)
        return [child for _, child in pairs], static, [key for key, _ in pairs]

    _register(nodetype, take_apart, unflatten_func, _GivenKey)


def register_pytree_node_class(cls: Class) -> Class:
    """Register a class that has the method `tree_flatten` and the class method `tree_unflatten`."""
    register_pytree_node(cls, cls.tree_flatten, cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    """Register a class that has `tree_flatten_with_keys` and `tree_unflatten`."""
    register_pytree_with_keys(cls, cls.tree_flatten_with_keys, cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_static(cls: Class) -> Class:
    """Make instances nodes with no leaves, which pass through every transform as they are."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Make a dataclass a node, whose children are its `data_fields`. The `meta_fields` are static.

    By default those are the fields declared with `tree.static()` or `metadata={"static": True}`.
    Any `drop_fields` go back to their defaults when the node is rebuilt.
    """
    name = f"register_dataclass of {nodetype.__name__}"
    if (data_fields is None) != (meta_fields is None):
        raise TypeError(f"{name}: give both data_fields and meta_fields, or neither")
    data, meta = list(data_fields or ()), list(meta_fields or ())
    if dataclasses.is_dataclass(nodetype):
        fields = [f for f in dataclasses.fields(nodetype) if f.init and f.name not in drop_fields]
        if data_fields is None:
            for field in fields:
                (meta if field.metadata.get("static") else data).append(field.name)
        if sorted(data + meta) != sorted(expected := [field.name for field in fields]):
            raise ValueError(
                f"{name}: data_fields and meta_fields must together name each of {expected} "
                f"once, but they name {data + meta}"
            )
    elif data_fields is None:
        raise TypeError(f"{name}: it is not a dataclass, so give data_fields and meta_fields")
    keys = tuple(map(GetAttrKey, data))

    def take_apart(node: Any) -> tuple[list[Any], tuple[Any, ...], tuple[GetAttrKey, ...]]:
        return [getattr(node, k) for k in data], tuple(getattr(node, k) for k in meta), keys

    def rebuild(static: tuple[Any, ...], children: Iterable[Any]) -> Any:
        return nodetype(**dict(zip(data, children)), **dict(zip(meta, static)))

    _register(nodetype, take_apart, rebuild, _GivenKey)
    return nodetype


publish(__name__)
