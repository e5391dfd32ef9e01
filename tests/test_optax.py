"""Every name in `optimizers` against Optax itself."""

import inspect

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import functrans as ft
from functrans import optimizers

SCHEDULES = [
    "constant_schedule(0.3)",
    *(
        f"{start}, {steps}, transition_begin={begin})"
        for start in ("polynomial_schedule(1., .1, 2.5", "linear_schedule(.1, 1.")
        for steps, begin in [(7, 0), (7, 3), (7, -3), (0, 2), (-1, 0)]
    ),
    *(
        f"exponential_decay(2., {steps}, {rate}, {begin}, {staircase}, {end})"
        for steps, rate in [(3, 0.5), (3, 1.5), (3, 1.0), (3, 0), (0, 0.5)]
        for begin, staircase, end in [(0, False, None), (2, True, 0.6), (-4, False, 3.0)]
    ),
    "cosine_decay_schedule(2., 9)",
    "cosine_decay_schedule(2., 9, alpha=.1, exponent=1.5)",
    "warmup_cosine_decay_schedule(0., 1., 3, 11)",
    "warmup_cosine_decay_schedule(.2, 1., 0, 11, end_value=.1, exponent=2.)",
    "piecewise_constant_schedule(2.)",
    "piecewise_constant_schedule(2., {7: .1, 0: 3., 4: .5, 12: 0.})",
    "join_schedules([linear_schedule(0., 1., 9), cosine_decay_schedule(3., 4), abs], [3, 9])",
]
TRANSFORMATIONS = [
    "identity()",
    "scale(-2.)",
    "scale_by_schedule(linear_schedule(1., 0., 3))",
    "scale_by_learning_rate(.1)",
    "scale_by_learning_rate(linear_schedule(1., 0., 3), flip_sign=False)",
    "clip(.5)",
    "clip_by_global_norm(2.)",
    "add_decayed_weights(.1)",
    "add_decayed_weights(.1, {'w': True, 'rest': False})",
    "trace(.8)",
    "trace(.8, nesterov=True)",
    "scale_by_adam()",
    "scale_by_adam(.7, .9, .01, .02, nesterov=True)",
    "sgd(.1)",
    "sgd(exponential_decay(.1, 2, .5), .9, True)",
    "adam(.1)",
    "adam(cosine_decay_schedule(.1, 3), .7, .9, .01, .02, nesterov=True)",
    "adamw(.1)",
    "adamw(.1, weight_decay=.3, mask=lambda p: {'w': False, 'rest': True}, nesterov=True)",
    "chain(clip_by_global_norm(1.), adamw(.1), sgd(.5, .9))",
]


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


def both(source):
    return [eval(source, dict(vars(library))) for library in (optimizers, optax)]


def trees(dtype):
    rows = (
        np.random.default_rng(0).normal(size=(5, 6, 2)) * np.array([1, 2, 0.1, 1, 0])[:, None, None]
    )
    rows = (rows @ [1, 1j] if dtype == "c16" else rows[..., 0]).astype(dtype)
    return [{"w": row[:2], "rest": (row[2:4], row[4:])} for row in rows]


@pytest.mark.parametrize("source", SCHEDULES)
def test_schedules(source):
    ours, theirs = both(source)
    expected = [theirs(count) for count in range(15)]
    assert_allclose([ours(count) for count in range(15)], expected, 1e-12, 1e-15)
    assert_allclose(ft.vmap(ours)(np.arange(15)), expected, 1e-12, 1e-15)


@pytest.mark.filterwarnings("ignore:optax.global_norm is deprecated")
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
@pytest.mark.parametrize("source", TRANSFORMATIONS)
def test_updates_and_states(source, dtype):
    def history(library, optimizer):
        params, *gradients = trees(dtype)
        state = optimizer.init(params)
        for gradient in gradients:
            updates, state = optimizer.update(gradient, state, params)
            params = library.apply_updates(params, updates)
            yield from ft.tree.leaves([updates, state, params, library.global_norm(updates)])

    if dtype == "c16" and source.startswith("clip("):
        dtype = "f8"  # Complex numbers have no order.
    for ours, theirs in zip(*map(history, (optimizers, optax), both(source)), strict=True):
        assert_allclose(ours, theirs, 1e-4 if dtype == "f4" else 1e-6)


def test_every_name_is_compared_and_has_optaxs_defaults():
    sources = " ".join([*SCHEDULES, *TRANSFORMATIONS, "apply_updates( global_norm("])
    for name in optimizers.__all__:
        ours, theirs = getattr(optimizers, name), getattr(optax, name)
        if inspect.isfunction(ours):
            assert f"{name}(" in sources
            known = inspect.signature(theirs).parameters
            for place, (key, p) in enumerate(inspect.signature(ours).parameters.items()):
                if p.kind is p.POSITIONAL_OR_KEYWORD:
                    assert list(known)[place] == key, name
                if p.default is not p.empty:
                    assert known[key].default == p.default, name
        elif name != "Schedule":
            assert ours._fields == theirs._fields
