import dataclasses
import operator
from collections import OrderedDict, defaultdict
from typing import Any, NamedTuple

import numpy as np
import optree
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, tree, tree_util
from functrans.flatten_util import ravel_pytree
from functrans.tree_util import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey, keystr
from tests.checks import check


class Pair(NamedTuple):
    left: Any
    right: Any


@tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    name: str = tree.static()
    weights: Any
    power: int = tree.static(default=2)


@tree_util.register_pytree_node_class
class Box:
    def __init__(self, content, options=None):
        self.content, self.options = content, options

    def tree_flatten(self):
        return (self.content,), self.options

    @classmethod
    def tree_unflatten(cls, options, children):
        return cls(*children, options)


@tree_util.register_pytree_with_keys_class
class Labelled(Box):
    def tree_flatten_with_keys(self):
        return iter([(GetAttrKey("content"), self.content)]), self.options


@tree_util.register_static
class Mode(str):
    pass


def test_flattening_sorts_keys_and_skips_none():
    nest = {"b": [1, None, (2,)], "a": Pair(3, OrderedDict(z=4, y=5)), "c": defaultdict(int, q=6)}
    leaves, structure = tree.flatten(nest)
    assert leaves == tree.leaves(nest) == [3, 4, 5, 1, 2, 6]
    assert tree.unflatten(structure, leaves) == nest
    assert structure == tree.structure(nest) != tree.structure({**nest, "b": [1]})


def test_a_structure_has_the_usual_attributes():
    structure = tree.structure([1, (2, None)])
    assert isinstance(structure, tree_util.PyTreeDef)
    assert (structure.num_leaves, structure.num_nodes) == (2, 5)
    assert structure.flatten_up_to([[7], ({}, None)]) == [[7], {}]
    assert structure.compose(tree.structure([1])) == tree.structure([[1], ([2], None)])
    children = tree_util.treedef_children(structure)
    assert list(map(tree_util.treedef_is_leaf, children)) == [True, False]
    assert tree_util.treedef_tuple(children) == tree.structure((1, (2, None)))


def test_map_takes_subtrees_from_later_trees_and_refuses_a_mismatch():
    assert tree.map(lambda n, x: n * x, {"a": 2, "b": 1}, {"b": [5], "a": (7,)}) == {
        "a": (7, 7),
        "b": [5],
    }
    assert tree.map(lambda x: x or 0, [None, 1], is_leaf=lambda x: x is None) == [0, 1]
    with pytest.raises(ValueError, match="key"):
        tree.map(operator.add, {"a": 1}, {"b": 1})


@pytest.mark.parametrize("rebuild", [lambda d: tree.map(abs, d), ft.grad(lambda d: d["a"])])
def test_a_rebuilt_dict_is_in_the_order_of_its_leaves(rebuild):
    assert list(rebuild({"b": 1.0, "a": 2.0})) == ["a", "b"]


def test_a_compiled_result_does_not_depend_on_which_equal_dict_came_first():
    stack = lambda d: jnp.stack(list(d.values()))
    used, fresh = ft.jit(stack), ft.jit(stack)
    used({"b": 2.0, "a": 1.0})
    check(used({"a": 1.0, "b": 2.0}), [1.0, 2.0])
    check(fresh({"a": 1.0, "b": 2.0}), [1.0, 2.0])


def test_reductions():
    nest = ["a", ("b", {"k": "c"}), "d", "e"]
    assert tree.reduce(operator.add, nest) == tree.reduce_associative(operator.add, nest) == "abcde"
    assert tree.reduce(lambda total, x: (total, x), [1], None) == (None, 1)
    assert tree.reduce_associative(operator.add, [None], identity=0) == 0
    assert tree.all([1, (True, None)]) and not tree.all([1, {"a": 0}])
    with pytest.raises(TypeError, match="identity"):
        tree.reduce_associative(operator.add, [])


def test_transpose_and_broadcast():
    rows, outer = [{"a": 1, "b": 2}, {"a": 3, "b": 4}], tree.structure([0, 0])
    for inner in (None, tree.structure(rows[0])):
        assert tree.transpose(outer, inner, rows) == {"a": [1, 3], "b": [2, 4]}
    assert tree.transpose(tree.structure([]), tree.structure((0, 0)), []) == ([], [])
    with pytest.raises(ValueError):
        tree.transpose(outer, None, [{"a": 1}, {"b": 2}])
    assert tree.broadcast((1, 2), ([0, 0], {"a": 0})) == ([1, 1], {"a": 2})


def test_paths_name_every_kind_of_node():
    nest = [{"w": 1}, Pair(2, None), Model("m", 3), Box(4), Labelled(5)]
    paths, leaves = zip(*tree.leaves_with_path(nest))
    assert leaves == (1, 2, 3, 4, 5)
    assert [path[0] for path in paths] == list(map(SequenceKey, range(5)))
    assert [path[1] for path in paths] == [
        DictKey("w"),
        GetAttrKey("left"),
        GetAttrKey("weights"),
        FlattenedIndexKey(0),
        GetAttrKey("content"),
    ]
    assert list(map(keystr, paths[:4])) == [
        "[0]['w']",
        "[1].left",
        "[2].weights",
        "[3][<flat index 0>]",
    ]
    assert keystr(paths[0], simple=True, separator="/") == "0/w"


def test_map_with_path_can_stop_at_a_path():
    nest = {"frozen": [1, 2], "free": [3, None]}
    label = lambda path, x, y: (keystr(path), x, y)
    stop = lambda path, _: path == (DictKey("frozen"),)
    assert tree.map_with_path(label, nest, nest, is_leaf=stop, is_leaf_takes_path=True) == {
        "frozen": ("['frozen']", [1, 2], [1, 2]),
        "free": [("['free'][0]", 3, 3), None],
    }


def test_one_level():
    assert tree_util.flatten_one_level(Box([1], "x")) == ([[1]], "x")
    children, static = tree_util.flatten_one_level_with_keys(Model("m", [1]))
    assert (children, static) == ([(GetAttrKey("weights"), [1])], ("m", 2))
    assert list(map(tree_util.is_tree_node, (Box, Pair, dict, str))) == [True, True, True, False]
    assert tree_util.all_leaves([1, "a"]) and not tree_util.all_leaves([1, Box(1)])


def test_registrations_are_hidden_from_other_users_of_optree():
    box = Box(1)
    assert optree.tree_leaves(box) == [box]


def test_a_dataclass_passes_through_every_transform(run):
    def loss(model):
        doubled = lambda m, _: (dataclasses.replace(m, weights=2 * m.weights), None)
        model, _ = lax.scan(doubled, model, length=1)
        return model.weights**model.power

    slopes = run(ft.vmap(ft.grad(loss)))
    for power, expected in ((2, [8.0, 16.0]), (3, [24.0, 96.0])):
        gradient = slopes(Model("m", np.array([1.0, 2.0]), power))
        assert (gradient.name, gradient.power) == ("m", power)
        check(gradient.weights, expected)


def test_static_data_may_be_unhashable_or_a_whole_node():
    scaled = ft.jit(lambda box, mode: box.content * box.options["by"] * len(mode))
    check(scaled(Box(1.0, {"by": 2}), Mode("a")), 2.0)
    check(scaled(Box(1.0, {"by": 3}), Mode("a")), 3.0)
    check(scaled(Box(1.0, {"by": 3}), Mode("ab")), 6.0)


def test_errors_name_the_fields_of_registered_classes():
    with pytest.raises(TypeError, match=r"model\.weights\['n'\]\.content is int64"):
        ft.grad(lambda model: 1.0)(Model("m", {"n": Labelled(3)}))


def test_dataclass_fields_are_checked():
    @dataclasses.dataclass
    class Three:
        a: int
        b: int
        c: int = 0

    with pytest.raises(ValueError, match=r"each of \['a', 'b', 'c'\] once"):
        tree_util.register_dataclass(Three, ["a"], ["b"])
    with pytest.raises(TypeError, match="or neither"):
        tree_util.register_dataclass(Three, ["a"])
    with pytest.raises(TypeError, match="not a dataclass"):
        tree_util.register_dataclass(Box)
    tree_util.register_dataclass(Three, ["b"], ["a"], drop_fields=["c"])
    assert tree.map(operator.neg, Three(1, 2, 3)) == Three(1, -2, 0)
    with pytest.raises(ValueError, match="already registered"):
        tree_util.register_dataclass(Three)


def test_a_partial_is_an_argument_and_has_a_gradient(run):
    scale = tree_util.Partial(lambda a, x, *, b: a * x + b**2, 2.0, b=3.0)
    gradient = run(ft.grad(lambda f, x: f(x)))(scale, 5.0)
    check([*gradient.args, gradient.keywords["b"]], [5.0, 6.0])


def test_ravel_keeps_shapes_and_dtypes(run):
    nest = {"b": np.arange(4, dtype=np.float32).reshape(2, 2), "a": (7, np.zeros((0, 3)))}
    flat, unravel = ravel_pytree(nest)
    check(flat, [7.0, 0.0, 1.0, 2.0, 3.0])
    tree.map(check, run(unravel)(2 * flat), tree.map(lambda x: 2 * x, nest))
    with pytest.raises(ValueError, match=r"shape \(5,\), not \(6,\)"):
        unravel(np.zeros(6))
    with pytest.raises(TypeError, match="only float64"):
        unravel(np.zeros(5, np.float32))
    flat, unravel = ravel_pytree([None])
    assert flat.shape == (0,) and unravel(flat) == [None]


def test_ravel_and_unravel_are_differentiable(run):
    def hessian(nest):
        flat, unravel = ravel_pytree(nest)
        return ft.hessian(lambda v: unravel(v)["a"] * jnp.sum(unravel(v)["b"] ** 2))(flat)

    found = run(hessian)({"a": 2.0, "b": np.array([3.0, 4.0])})
    check(found, [[0.0, 6.0, 8.0], [6.0, 4.0, 0.0], [8.0, 0.0, 4.0]])
