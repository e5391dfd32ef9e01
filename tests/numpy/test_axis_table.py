"""Every call of `axis_table.py` against NumPy: plain, compiled, batched and differentiated."""

import warnings

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import (
    cumulative,
    einsums,
    moments,
    nans,
    polynomials,
    products,
    quantiles,
    reductions,
    searching,
    sets,
    signals,
    sorting,
    statistics,
)
from tests.numpy.axis_table import TABLE

MODULES = (
    cumulative, einsums, moments, nans, polynomials, products, reductions, searching, sets, signals,
    quantiles, sorting, statistics,
)  # fmt: skip
each_function = pytest.mark.parametrize("name", TABLE)


def leaves(x):
    return [y for item in x for y in leaves(item)] if isinstance(x, list | tuple) else [x]


def opened(function, call, kinds="biufc"):
    """The call as a function of its arrays of some kinds, and those arrays."""
    items, structure = ft.tree.flatten((call.args, call.options))
    free = [k for k, x in enumerate(items) if type(x) is np.ndarray and x.dtype.kind in kinds]

    def apply(arrays):
        given = dict(zip(free, arrays))
        args, options = ft.tree.unflatten(structure, [given.get(*x) for x in enumerate(items)])
        return leaves(function(*args, **options))

    return apply, [items[k] for k in free]


def expected(name, call):
    with warnings.catch_warnings(action="ignore"):
        return leaves((call.reference or getattr(np, name))(*call.args, **call.options))


def assert_agree(got, want, call):
    single = any(getattr(x, "dtype", None) == np.float32 for x in call.args)
    tolerance = 1e-5 if single else 1e-11
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance / 10, err_msg=str(call), strict=True)


def test_every_function_has_a_row():
    functions = {name for module in MODULES for name in module.__all__ if name.islower()}
    # These are in test_axis_edges.py, since NumPy's path has another form, and test_functions.py.
    assert functions == {*TABLE, "einsum_path", "where"}


@each_function
@pytest.mark.filterwarnings("error")
def test_plain_calls_match_numpy(name):
    for call in TABLE[name]:
        got = leaves(getattr(jnp, name)(*call.args, **call.options))
        assert_agree(got, expected(name, call), call)
        assert all(type(x) is ft.Array and not x.flags.writeable for x in got), call


@each_function
def test_compiled_and_batched_calls_match_numpy(name):
    calls = [call for call in TABLE[name] if not call.sized]
    pairs = [opened(getattr(jnp, name), call) for call in calls]
    results = ft.jit(lambda inputs: [f(x) for (f, _), x in zip(pairs, inputs)])(
        [x for _, x in pairs]
    )
    for call, (f, arrays), got in zip(calls, pairs, results):
        assert_agree(got, want := expected(name, call), call)
        if arrays:
            batched = ft.vmap(f)([np.stack([x, x]) for x in arrays])
            assert_agree(batched, [np.stack([y, y]) for y in want], call)


def check_slopes(f, xs, rng, order):
    """Both modes, along one random direction, against a central difference."""
    directions = [
        rng.normal(size=(*x.shape, 2)) @ [1, 1j if x.dtype.kind == "c" else 0] for x in xs
    ]
    directions = [np.asarray(v) for v in directions]
    ahead, behind = (f([x + h * v for x, v in zip(xs, directions)]) for h in (1e-6, -1e-6))
    want = (ahead - behind) / 2e-6
    slopes = ft.grad(f)
    along = lambda ys: sum(jnp.sum(jnp.real(g * v)) for g, v in zip(slopes(ys), directions))
    for got in (ft.jvp(f, (xs,), (directions,))[1], along(xs)):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6 * (1 + abs(ahead)))
    if order > 1:
        check_slopes(along, xs, rng, order - 1)


@each_function
def test_derivatives_match_finite_differences(name):
    rng = np.random.default_rng(1)
    for call in TABLE[name]:
        f, arrays = opened(getattr(jnp, name), call, "fc")
        if not call.smooth or not arrays or any(x.dtype.char == "f" or not x.size for x in arrays):
            continue
        wanted = expected(name, call)
        weights = [rng.normal(size=np.shape(y)) * (1 + 1j) for y in wanted]

        def total(xs, f=f, weights=weights):
            terms = (jnp.where(jnp.isnan(y), 0, y) * w for y, w in zip(f(xs), weights))
            return sum(jnp.sum(jnp.real(term)) for term in terms)

        check_slopes(total, arrays, rng, order=2)
