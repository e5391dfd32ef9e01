"""A call that resembles earlier ones skips the flattening, and must still reach its own program."""

import collections
import dataclasses
import gc
import weakref

import numpy as np
import pytest

import functrans as ft
from functrans.core import tree

X = np.array([1.0, 2.0])
Pair = collections.namedtuple("Pair", "a b")
Other = collections.namedtuple("Other", "a b")


@ft.tree_util.register_dataclass
@dataclasses.dataclass
class Node:
    value: object
    label: str = dataclasses.field(metadata={"static": True})


#: Many of them differ from a neighbour in one respect only.
TREES = [
    X, X[:1], X.astype("f4"), 1.0, 1, True, np.float64(1), np.float32(1), np.array(1.0), None,
    (), [], {}, (X,), [X], (X, 2 * X), [X, 2 * X], Pair(X, 2 * X), Other(X, 2 * X), (X, None),
    (None, X), ((X,), X), (X, (X,)), {"a": X}, {"b": X}, {"a": None}, {"b": None}, {"a": X[:1]},
    {"a": X, "b": 2 * X}, {"b": X, "a": 2 * X}, {"a": {"a": np.int8(3)}}, {"'\n": X, 3: 2.0},
    collections.OrderedDict(a=X, b=2 * X), collections.OrderedDict(b=X, a=2 * X),
    collections.defaultdict(list, a=X), collections.deque([X]), Node(X, "x"), Node(X, "y"),
    Node(None, "x"), [Node({"a": X}, "x"), 1.0],
]  # fmt: skip


def test_each_tree_comes_back_as_it_went_in():
    same = ft.jit(lambda x: x)
    for given in TREES * 4 + TREES[::-1]:
        for got in (same(given), same(x=given)):
            (leaves, structure), (wanted, expected) = map(ft.tree.flatten, (got, given))
            assert structure == expected
            for x, y in zip(leaves, wanted):
                np.testing.assert_array_equal(x, np.asarray(y), strict=True)
                assert type(x) is ft.Array and not x.flags.writeable


def test_known_calls_are_not_flattened(monkeypatch):
    f = ft.jit(lambda p, n=1, *, t=0.0: {"y": [p["x"] * n + t]}, static_argnames="n")
    calls = [
        lambda: f({"x": X}),
        lambda: f({"x": X[:1]}),
        lambda: f({"x": X}, 3),
        lambda: f({"x": X}, n=2, t=np.float64(5)),
        lambda: f({"x": X}, t=5.0, n=4),
    ]
    for call in calls * 2:
        call()
    monkeypatch.delattr(tree, "flatten_as_is")
    results = [call()["y"][0].tolist() for call in calls * 2]
    assert results == [[1, 2], [1], [3, 6], [7, 9], [9, 13]] * 2


def test_keywords_are_told_apart_by_name():
    f = ft.jit(lambda a=0.0, b=0.0: a - b)
    for _ in range(4):
        assert [f(5.0, 2.0), f(b=5.0, a=2.0), f(a=5.0, b=2.0), f(5.0), f(b=5.0)] == [
            3,
            -3,
            3,
            5,
            -5,
        ]


def test_static_values_are_told_apart():
    @dataclasses.dataclass(unsafe_hash=True)
    class Options:
        scale: float

    f, options = ft.jit(lambda s: len(repr(s)), static_argnums=0), Options(1.0)
    for scale in (1.0, 1.0, 1.0, 1.25, 1.25):
        options.scale = scale
        for value in (1, 1.0, True, 0.0, -0.0, (1,), (1.0,), options):
            assert f(value) == len(repr(value))
    with pytest.raises(ValueError, match="static argument s is a list"):
        f([1])


def test_shortcuts_do_not_keep_a_program_alive():
    constant = ft.numpy.arange(99.0)
    f, alive = ft.jit(lambda p, c=constant: p["x"] * c), weakref.ref(constant)
    for _ in range(3):
        f({"x": 2.0})
    del f, constant
    gc.collect()
    assert alive() is None
