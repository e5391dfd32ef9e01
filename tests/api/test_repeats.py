"""A small eager call that repeats is compiled, and nothing but its speed may show that."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, nn
from functrans.api.eager import repeats
from functrans.core.trace import EAGER
from functrans.scipy import special, stats

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """Compile at the third call, and note the primitives that still run on NumPy."""
    monkeypatch.setattr(repeats, "CALLS", 3)
    monkeypatch.setattr(repeats, "SECONDS", 0)
    monkeypatch.setattr(repeats, "_kinds", {})
    bound, bind = [], EAGER.bind
    monkeypatch.setitem(vars(EAGER), "bind", lambda p, xs: bound.append(p) or bind(p, xs))
    return bound


def warm(call, *args):
    for _ in range(10):
        call(*args)


def plainly(call, *args):
    with ft.disable_jit():
        return call(*args)


def assert_identical(got, want):
    assert ft.tree.structure(got) == ft.tree.structure(want)
    for x, y in zip(ft.tree.leaves(got), ft.tree.leaves(want)):
        assert type(x) is ft.Array and not x.flags.writeable
        assert (x.shape, x.dtype, x.tobytes()) == (y.shape, y.dtype, y.tobytes())
        assert x.flags.c_contiguous == y.flags.c_contiguous


#: Each takes a vector, a matrix, a Python float and a Python int.
CALLS = {
    "sin": lambda v, m, s, k: jnp.sin(v),
    "std": lambda v, m, s, k: jnp.std(v.astype("f4"), ddof=1),
    "mean along an axis": lambda v, m, s, k: jnp.mean(m, axis=0),
    "median": lambda v, m, s, k: jnp.median(v),
    "interp": lambda v, m, s, k: jnp.interp(v[:7] + s, np.sort(v), v),
    "where": lambda v, m, s, k: jnp.where(v > 0, v, np.float64(s)),
    "maximum": lambda v, m, s, k: jnp.maximum(v * 0, 0.0),
    "stack": lambda v, m, s, k: jnp.stack([v, v[::-1]], 1),
    "einsum": lambda v, m, s, k: jnp.einsum("ij,jk->ik", m, m),
    "inv": lambda v, m, s, k: jnp.linalg.inv(m),
    "slogdet": lambda v, m, s, k: jnp.linalg.slogdet(m),
    "rfft": lambda v, m, s, k: jnp.fft.rfft(v),
    "at": lambda v, m, s, k: jnp.asarray(m).at[k, 1:3].add(s),
    "clamp": lambda v, m, s, k: lax.clamp(-0.5, v, 0.5),
    "softmax": lambda v, m, s, k: nn.softmax(v),
    "logsumexp": lambda v, m, s, k: special.logsumexp(v),
    "logpdf": lambda v, m, s, k: stats.norm.logpdf(v, s, 2.0),
}


def sample():
    return rng.normal(size=50), rng.normal(size=(5, 5)), rng.normal(), int(rng.integers(-5, 5))


@pytest.mark.parametrize("name", CALLS)
def test_the_program_takes_over_and_gives_the_same_bits(name, impatient):
    call = CALLS[name]
    warm(call, *sample())
    for _ in range(20):
        args = sample()
        impatient.clear()
        got = call(*args)
        assert not impatient
        assert_identical(got, plainly(call, *args))


def test_numbers_that_choose_the_program_get_one_each():
    m = rng.uniform(1, 2, (4, 4))
    for call, values in [
        (lambda axis: jnp.sum(m, axis), [0, 1, -1]),
        (lambda p: jnp.power(m[0, 0, ...], p), [1.7, 7.0, -5.0, 0.5, 13.0]),
        (lambda zero: jnp.full(3, zero), [0.0, -0.0]),
    ]:
        for value in values * 8:
            assert_identical(call(value), plainly(call, value))


def test_the_order_in_memory_is_followed():
    m = rng.normal(size=(40, 40))
    for x in [m, m.T, m[::-1], m.astype(">f8")] * 5:
        assert_identical(jnp.sum(x, axis=1), plainly(lambda x=x: jnp.sum(x, axis=1)))


def test_a_table_out_of_order_is_searched_as_by_numpy():
    table, values = rng.normal(size=(2, 50))
    warm(jnp.searchsorted, np.sort(table), values)
    assert jnp.searchsorted(table, values).tolist() == np.searchsorted(table, values).tolist()


def test_errors_are_those_of_the_plain_call():
    x, small = jnp.arange(4.0), np.arange(4, dtype="i1")
    for call, good, bad, error in [
        (lambda i: x.at[i].set(1.0), 2, 4, IndexError),
        (lambda k: jnp.add(small, k), 5, 300, OverflowError),
        (lambda p: jnp.interp(x, x, x, period=p), 2.5, 0.0, ValueError),
    ]:
        with pytest.raises(error) as before:
            call(bad)
        warm(call, good)
        with pytest.raises(error) as after:
            call(bad)
        assert str(after.value) == str(before.value)
        assert after.value.__context__ is None


def test_warnings_and_nans_are_those_of_the_plain_call():
    ratio = repeats.compiled_on_repeats(lambda x, y: jnp.asarray(x) / y)
    with warnings.catch_warnings(action="error"):
        warm(ratio, np.ones(3), np.ones(3))
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert ratio(np.ones(3), np.arange(3.0)).tolist() == [np.inf, 1, 0.5]
    warm(jnp.log, np.ones(3))
    with ft.debug_nans(True), pytest.raises(FloatingPointError, match="log"):
        jnp.log(-np.ones(3))


def test_a_program_that_differs_is_not_used():
    two_faced = repeats.compiled_on_repeats(lambda x: jnp.add(x, 1 + hasattr(x, "recorder")))
    assert [two_faced(np.zeros(2)).tolist() for _ in range(10)] == [[1, 1]] * 10


def test_results_that_depend_on_the_data_or_on_a_file(tmp_path):
    for n in range(1, 9):
        np.save(tmp_path / "x.npy", np.arange(9) % n)
        assert jnp.unique(jnp.load(str(tmp_path / "x.npy"))).tolist() == [*range(n)]


def test_transforms_and_pickles_see_the_function():
    x = np.array([3.0, 4.0])
    warm(jnp.linalg.norm, x)
    np.testing.assert_allclose(ft.grad(jnp.linalg.norm)(x), x / 5)
    assert pickle.loads(pickle.dumps(jnp.linalg.norm)) is jnp.linalg.norm


def test_a_custom_rule_gets_the_defaults_of_a_library_function():
    f = ft.custom_jvp(nn.leaky_relu)
    f.defjvp(lambda primals, tangents: (f(*primals), primals[1] * tangents[0]))
    assert ft.grad(f)(2.0) == 0.01


def test_threads_and_a_full_table(monkeypatch):
    monkeypatch.setattr(repeats, "MAX_KINDS", 4)
    monkeypatch.setattr(repeats, "MAX_PROGRAMS", 1)
    sizes = [2] * 9 + [3] * 9 + [*range(1, 12)] + [2, 3] * 9
    with ThreadPoolExecutor(3) as pool:
        totals = [*pool.map(lambda n: int(jnp.sum(np.arange(n), axis=None)), sizes)]
    assert totals == [n * (n - 1) // 2 for n in sizes]
    assert len(repeats._kinds) <= 4 + 3
