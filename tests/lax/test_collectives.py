"""Collectives, against the same computation on the whole stack of examples."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close, same

X = np.random.default_rng(0).normal(size=(3, 6, 3))
#: More examples than a loop takes in one chunk.
MANY = np.random.default_rng(1).normal(size=(40, 4))


def named(f, *axes, name="i"):
    return ft.vmap(f, *axes, axis_name=name)


def each(x):
    return jnp.stack([x] * 3)


# Each is a function of one example, and the same function of all three.
PAIRS = {
    "psum": (lambda x: lax.psum(x, "i"), lambda x: each(x.sum(0))),
    "pmean": (lambda x: lax.pmean({"x": x}, "i")["x"], lambda x: each(x.mean(0))),
    "pmax": (lambda x: lax.pmax(x, "i"), lambda x: each(x.max(0))),
    "pmin": (lambda x: lax.pmin(x, "i"), lambda x: each(x.min(0))),
    "index": (lambda x: x * lax.axis_index("i"), lambda x: x * np.arange(3)[:, None, None]),
    "gather": (lambda x: lax.all_gather(x, "i", axis=-1), lambda x: each(jnp.stack([*x], -1))),
    "gather_tiled": (lambda x: lax.all_gather(x, "i", tiled=True), lambda x: each(jnp.vstack(x))),
    "scatter": (lambda x: lax.psum_scatter(x, "i", scatter_dimension=1), lambda x: x.sum(0).T),
    "scatter_tiled": (
        lambda x: lax.psum_scatter(x, "i", tiled=True),
        lambda x: x.sum(0).reshape(3, 2, 3),
    ),
    "all_to_all": (lambda x: lax.all_to_all(x, "i", 1, 0), lambda x: x.transpose(2, 0, 1)),
    "all_to_all_tiled": (
        lambda x: lax.all_to_all(x, "i", 0, 1, tiled=True),
        lambda x: jnp.hstack([*x]).reshape(3, 2, 9),
    ),
    "pswapaxes": (lambda x: lax.pswapaxes(x, "i", 1), lambda x: x.T),
    "pshuffle": (lambda x: lax.pshuffle(x, "i", [2, 0, 1]), lambda x: x[np.array([2, 0, 1])]),
    "ppermute": (lambda x: lax.ppermute(x, "i", [(0, 2)]), lambda x: (0 * x).at[2].set(x[0])),
    "pbroadcast": (lambda x: lax.pbroadcast(x, "i", 1), lambda x: each(x[1])),
}
every_collective = pytest.mark.parametrize(("one", "whole"), PAIRS.values(), ids=PAIRS)


def slope(f):
    return ft.grad(lambda x: jnp.sin(f(x * x)).sum())


@every_collective
def test_values_and_gradients_on_either_side(one, whole):
    close(named(one)(X), whole(jnp.asarray(X)))
    expected = slope(whole)(X)
    close(slope(named(one))(X), expected, atol=1e-13)
    # Inside, each example gets its part of the gradient of the sum of all their losses.
    close(ft.jit(named(slope(one)))(X), expected, atol=1e-13)


@every_collective
def test_other_vmaps_on_either_side(one, whole):
    pair = jnp.stack([X, X[::-1] + 1])
    expected = jnp.stack([slope(whole)(x) for x in pair])
    close(named(named(slope(one)), name="j")(pair), expected, atol=1e-13)
    close(named(slope(ft.vmap(one)), 1, 1)(pair), expected, atol=1e-13)


def test_a_tuple_of_names_is_one_axis_whose_last_name_varies_fastest():
    def everything(x, name):
        gathered, dealt = lax.all_gather(x, name), lax.all_to_all(x, name, 0, 0)
        return gathered, dealt, lax.psum_scatter(x, name), lax.pmax(x, name), lax.axis_index(name)

    x = MANY.ravel()[:36].reshape(6, 6)
    nested = named(named(lambda x: everything(x, ("i", "j")), name="j"))(x.reshape(2, 3, 6))
    for found, flat in zip(nested, named(lambda x: everything(x, "i"))(x), strict=True):
        close(found.reshape(flat.shape), flat)


def test_the_gradient_in_one_number_is_that_of_all_the_losses():
    x = MANY[:, 0]
    close(named(ft.grad(lambda x: x * lax.psum(x, "i")))(x), np.full(40, 2 * x.sum()))


def test_an_inner_name_hides_an_outer_one():
    close(named(named(lambda x: lax.psum(x, "i"), 0, None))(X), X.sum(1))


def test_constants_and_shared_values_are_counted_for_every_example():
    def counts(w):
        return jnp.ones(lax.psum(1, "i")), lax.psum(w, "i"), lax.psum(w > 0, "i")

    ones, total, count = ft.jit(ft.vmap(counts, None, None, "i", 5))(2.0)
    assert (ones.shape, total, count, count.dtype) == ((5,), 10, 5, np.int32)


def test_a_compiled_function_follows_the_size_of_the_axis():
    scaled = ft.jit(lambda x: x * lax.axis_size("i"))
    centred = ft.jit(lambda x: x - lax.pmean(x, "i"))
    for x in (MANY[:2], MANY[:5]):
        close(named(scaled)(x), x * len(x))
        close(named(centred)(x), x - x.mean(0))
    with pytest.raises(NameError, match="unbound axis name: 'i'"):
        scaled(MANY[0])


def by_scan(mean, x):
    step = lambda carry, _: (jnp.sin(carry * mean(carry * x)), carry)
    return lax.scan(step, x, length=3)[1].sum(0)


def by_while(mean, x):
    step = lambda state: (state[0] + 1, jnp.sin(state[1] + mean(state[1])))
    return lax.while_loop(lambda state: state[0] < 3, step, (0, x))[1]


def by_cond(mean, x):
    return lax.cond(mean(x).sum() > 0, lambda: x * mean(jnp.sin(x)), lambda: x - mean(x * x))


def by_checkpoint(mean, x):
    return ft.checkpoint(ft.jit(lambda x: jnp.sin(x * mean(x))))(x)


@pytest.mark.parametrize("program", [by_scan, by_while, by_cond, by_checkpoint])
def test_inside_control_flow(program):
    one = lambda x: program(lambda y: lax.pmean(y, "i"), x)
    expected = slope(lambda x: program(lambda y: y.mean(0), x))(MANY)
    close(slope(named(one))(MANY), expected, atol=1e-13)
    close(ft.jit(named(slope(one)))(MANY), expected, atol=1e-13)


def test_inside_control_flow_under_an_inner_vmap():
    one = lambda x: by_checkpoint(lambda y: lax.pmean(y, "i"), x)
    one_by_one = lambda x: by_scan(one, x)
    expected = named(slope(one_by_one), 1, 1)(MANY)
    close(named(ft.vmap(slope(one_by_one)), 1, 1)(MANY), expected, atol=1e-13)


def test_examples_that_skip_a_branch_or_have_left_a_loop_still_count():
    x = np.arange(20.0)
    branch = lambda x: lax.cond(x > 9, lambda: lax.psum(jnp.sort(x[None])[0], "i"), lambda: x)
    same(named(branch)(x), np.where(x > 9, x.sum(), x))
    step = lambda x: x + lax.pmin(x, "i") + 1
    expected = x
    while expected.min() < 5:
        expected = np.where(expected < 5, expected + expected.min() + 1, expected)
    same(named(lambda x: lax.while_loop(lambda x: x < 5, step, x))(x), expected)


def noisy_branch(x):
    def noisy():
        ft.debug.callback(lambda x: None, x)
        return lax.psum(x, "i")

    return lax.cond(x[0, 0] > 0, noisy, lambda: x)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: lax.psum(x, "j"), NameError, "axis_name='j'.* names here are 'i'"),
        (lambda x: lax.psum(x, "i", axis_index_groups=[[0]]), NotImplementedError, "groups"),
        (lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]), ValueError, "distinct"),
        (lambda x: lax.psum_scatter(x, "i"), ValueError, "number of examples, 3"),
        (lambda x: x if lax.axis_index("i") else -x, TypeError, "the axis 'i'"),
        (noisy_branch, NotImplementedError, "all of its examples at once"),
    ],
)
def test_a_mistake_is_explained(f, error, message):
    with pytest.raises(error, match=message):
        named(f)(X)
