import pickle

import numpy as np
import pytest
import scipy.sparse

import functrans as ft
import functrans.numpy as jnp
from functrans import extend, lax, sparse
from functrans.sparse.colouring import colouring, symmetric_colouring

rng = np.random.default_rng(0)
N = 12
EDGES = np.array([[0, 7], [7, 11], [3, 4], [9, 0]])
BANDED = np.eye(N) + 2 * np.eye(N, k=3)
FULL = 9 * np.eye(6) + rng.uniform(size=(6, 6))


def ring(x):
    return jnp.roll(x, 1) * jnp.sin(x) - jnp.roll(x, -1)


def filled(x):
    step = lambda i, y: y.at[i].set(x[i] * x[i + 1])
    return lax.fori_loop(0, len(x) - 1, step, jnp.zeros(len(x) - 1))


def triangular_loops(x):
    row = lambda i, y: lax.fori_loop(0, i, lambda j, y: y.at[i].add(x[j] ** 2), y)
    return lax.fori_loop(0, N, row, jnp.zeros(N))


def even_steps_only(x):
    def step(i, y):
        return lax.cond(i % 2 == 0, lambda: y.at[i].set(x[i] ** 2), lambda: y)

    return lax.fori_loop(0, N, step, jnp.zeros(N))


def delayed(x):
    return lax.scan(lambda past, now: ((past[1], now), past[0] * now), (1.0, 1.0), x)[1]


def halved_until_small(pair):
    return lax.while_loop(lambda p: jnp.sum(p**2) > 0.01, lambda p: jnp.sin(p[::-1]) / 2, pair)


@ft.custom_jvp
def rounded(x):
    return jnp.round(x)


rounded.defjvp(lambda xs, ts: (rounded(*xs), ts[0]))


@ft.custom_vjp
def cubed(x):
    return x**3


cubed.defvjp(lambda x: (x**3, x), lambda x, g: (3 * x**2 * g,))

#: A function of 12 numbers, and the number of entries that can be other than zero.
JACOBIANS = {
    "ring": (ring, 36),
    "two_steps": (lambda x: lax.fori_loop(0, 2, lambda _, x: ring(x), x), 60),
    "filled": (filled, 22),
    "triangular_loops": (triangular_loops, 66),
    "even_steps_only": (even_steps_only, 6),
    "delayed": (delayed, 22),
    "loops_that_end_apart": (lambda x: ft.vmap(halved_until_small)(x.reshape(6, 2)), 24),
    "edges": (lambda x: x[EDGES[:, 0]] * x[EDGES[:, 1]], 8),
    "scatter": (lambda x: jnp.zeros(4).at[np.arange(N) % 4].add(x**2), 12),
    "overwritten": (lambda x: x.at[:5].set(0), 7),
    "constant_matrix": (lambda x: BANDED @ x**3, 21),
    "sparse_matrix": (lambda x: sparse.from_scipy(scipy.sparse.csr_array(BANDED)) @ x**3, 21),
    "constant_mask": (lambda x: jnp.where(jnp.arange(N) < 4, x, x[0]), 12),
    "cumsum": (lambda x: jnp.cumsum(x.reshape(4, 3) ** 2, 1), 24),
    "sorted_rows": (lambda x: jnp.sort(x.reshape(4, 3), 1), 36),
    "one_matrix_many_loads": (lambda x: jnp.linalg.solve(FULL, x.reshape(6, 2) ** 2), 72),
    "transforms_of_rows": (lambda x: jnp.fft.fft(x.reshape(3, 4)).real, 48),
    "either_branch": (lambda x: lax.cond(x[0] > 0, lambda: x[1:] ** 2, lambda: x[:-1] ** 3), 22),
    "steps_have_no_slope": (lambda x: jnp.floor(x[::-1]) + x * (x.sum() > 0), 12),
    "custom_rules": (lambda x: rounded(x) + cubed(jnp.roll(x, 1)), 24),
    "nothing": (lambda x: jnp.ones(3), 0),
    "no_rows": (lambda x: x[:0], 0),
}


@pytest.mark.parametrize("name", JACOBIANS)
def test_the_pattern_is_tight_and_the_values_are_the_dense_ones(name):
    f, entries = JACOBIANS[name]
    x = rng.uniform(0.1, 1, N)
    energy = lambda x: jnp.sum(f(x) ** 3)
    with ft.disable_jit():
        jacobian, hessian = sparse.jacobian(f)(x), sparse.hessian(energy)(x)
        np.testing.assert_allclose(jacobian.todense(), ft.jacfwd(f)(x).reshape(-1, N), atol=1e-12)
        np.testing.assert_allclose(hessian.todense(), ft.hessian(energy)(x), atol=1e-9)
    assert jacobian.nnz == entries


def test_a_long_loop_of_small_updates_costs_its_steps():
    x = rng.uniform(1, 2, 50_000)
    found = ft.jit(sparse.hessian(lambda x: jnp.sum(filled(x))))(x).to_scipy()
    assert found.nnz == 2 * (len(x) - 1)
    np.testing.assert_array_equal(found.data, 1)


def test_the_sets_on_the_way_may_be_larger_than_the_limit():
    f, x = lambda x: lax.fori_loop(0, 12, lambda _, x: x + ring(x) / 9, x), rng.normal(size=400)
    with ft.disable_jit():
        found = sparse.Derivative(1, f, 0, False, False, limit=12_000)(x)
        np.testing.assert_allclose(found.todense(), ft.jacfwd(f)(x), rtol=1e-9)
    assert found.nnz == 25 * len(x)


def test_many_long_integrations_are_blocks():
    step = lambda _, p: p + 0.001 * jnp.sin(p[::-1])
    shoot = ft.vmap(lambda p: lax.fori_loop(0, 2000, step, p))
    plan = sparse.jacobian(shoot).colouring(np.ones((5000, 2)))
    assert (plan.pattern.nnz, plan.sweeps) == (20_000, 2)


@pytest.mark.parametrize(
    ("derivative", "forward", "reverse"),
    [
        (sparse.jacobian(ring), 3, 0),
        (sparse.jacobian(lambda x: x.reshape(-1, 30).sum(1)), 0, 1),
        (sparse.jacobian(lambda x: jnp.append(x * x[0], jnp.sum(x**2))), 2, 1),
        (sparse.hessian(lambda x: x[0] * jnp.sum(x[1:] ** 3)), 2, 0),
    ],
    ids=["band", "rows", "arrow", "symmetric_arrow"],
)
def test_the_sweeps_are_the_fewest(derivative, forward, reverse):
    plan = derivative.colouring(np.ones(300))
    assert (plan.forward, plan.reverse) == (forward, reverse)
    assert plan._repr_svg_().startswith("<svg")


@pytest.mark.parametrize("seed", range(12))
def test_every_entry_can_be_read_from_the_sweeps(seed):
    rng = np.random.default_rng(seed)
    dense = rng.uniform(1, 2, (150, 150)) * (rng.uniform(size=(150, 150)) < 0.3 ** (seed % 4 + 1))
    dense[: seed % 3], dense[:, : seed % 2] = 1 + rng.uniform(size=150), 1
    for matrix, colour in ((dense[:100], colouring), (dense + dense.T, symmetric_colouring)):
        a = sparse.from_scipy(scipy.sparse.csr_array(matrix))
        plan = colour(a.pattern)
        sums = [matrix @ (plan.column_colours == k) for k in range(plan.forward)]
        sums += [(plan.row_colours == k) @ matrix for k in range(plan.reverse)]
        np.testing.assert_array_equal(np.concatenate(sums)[plan.places], a.data)


def test_a_zero_among_the_arguments_is_not_taken_as_fixed():
    f = lambda x, scales, weight: scales * x + weight * x[::-1]
    assert sparse.jacobian(f)(np.ones(4), np.zeros(4), weight=0.0).nnz == 8
    total = lambda scales: sparse.jacobian(lambda x: scales * x)(np.ones(4)).data.sum()
    np.testing.assert_array_equal(ft.grad(total)(np.zeros(4)), 1)


def test_an_index_that_is_an_argument(run):
    jacobian = run(sparse.jacobian(lambda x, at: x[at] ** 2))
    for at in ([0, 1], [3, 0]):
        found = jacobian(np.arange(1.0, 5), np.array(at))
        np.testing.assert_array_equal(found.todense(), 2 * np.diag(np.arange(1.0, 5))[at])


def test_too_dense_a_pattern_is_refused_with_its_cause():
    x, at = np.ones(100_000), np.arange(100_000)
    f = lambda x, count, edges: x[edges] * count
    assert sparse.jacobian(f)(x, 2, at).nnz == len(x)
    with pytest.raises(ValueError, match="an index depends on the argument edges"):
        ft.jit(sparse.jacobian(f))(x, 2, at)
    with pytest.raises(ValueError, match="an index depends on the argument order"):
        ft.jit(lambda x, order: sparse.jacobian(lambda x: x[order])(x))(x, at)
    with pytest.raises(ValueError, match="an index depends on the argument values"):
        sparse.jacobian(lambda values: jnp.sort(values))(x)
    with pytest.raises(ValueError, match="100,000 by 100,000 has too many entries"):
        sparse.jacobian(lambda x: x / x.sum())(x)


def test_pytrees_are_ravelled_in_the_order_of_their_leaves(run):
    f = lambda scale, p: ((scale * p["a"] * p["b"][0], p["b"] ** 2), scale + 1)
    p = {"a": np.array([1.0, 3]), "b": np.array([5.0, 7])}
    found, aux = run(sparse.jacobian(f, (1, 0), has_aux=True))(2.0, p)
    expected = [[10, 0, 2, 0, 5], [0, 10, 6, 0, 15], [0, 0, 10, 0, 0], [0, 0, 0, 14, 0]]
    np.testing.assert_array_equal(found.todense(), expected)
    assert aux == 3


def test_dtypes():
    x = np.arange(3, dtype=np.float32)
    assert sparse.jacobian(ring)(x).dtype == np.float32
    row = sparse.jacobian(lambda x: jnp.sum(1j * x**2))(np.arange(9.0))
    np.testing.assert_array_equal(row.data, 2j * np.arange(9))
    found = sparse.hessian(lambda z: jnp.sum(z**3), holomorphic=True)(x * 1j)
    np.testing.assert_array_equal(found.diagonal(), 6j * x)
    with pytest.raises(TypeError, match="x is int64, and only floats"):
        sparse.jacobian(ring)(np.arange(3))


def test_rules_that_cannot_be_transposed_are_swept_in_their_own_direction():
    doubled = lambda x: ft.pure_callback(lambda x: 2 * x, x, x, vmap_method="sequential")
    ahead, back = ft.custom_jvp(doubled), ft.custom_vjp(doubled)
    ahead.defjvp(lambda xs, ts: (doubled(*xs), doubled(*ts)))
    back.defvjp(lambda x: (doubled(x), None), lambda _, g: (doubled(g),))
    row = sparse.jacobian(lambda x: ahead(x).sum())(np.ones(5))
    column = sparse.jacobian(lambda x: back(x * np.ones(5)))(1.0)
    np.testing.assert_array_equal([row.data, column.data], 2)


class UncompiledExp(extend.Primitive):
    def result_type(self, x):
        return x

    def evaluate(self, x):
        return np.exp(x)

    def tangent(self, out, primals, tangents):
        return tangents[0] * out


def test_a_primitive_needs_no_lowering_rule():
    x = rng.normal(size=5)
    np.testing.assert_allclose(sparse.jacobian(UncompiledExp())(x).data, np.exp(x))


def test_effects_happen_once():
    seen = []

    def f(x):
        lax.fori_loop(0, 2, lambda i, _: ft.debug.callback(seen.append, i), None)
        return jnp.append(x * x[0], jnp.sum(x**2))

    sparse.jacobian(f)(np.ones(20))
    assert seen == [0, 1]


def test_it_is_batched_differentiated_and_pickled():
    xs = rng.normal(size=(3, N))
    jacobian = pickle.loads(pickle.dumps(sparse.jacobian(ring)))
    ours = lambda x: jnp.sum((jacobian(x) @ x) ** 2)
    dense = lambda x: jnp.sum((ft.jacfwd(ring)(x) @ x) ** 2)
    np.testing.assert_allclose(ft.jit(ft.vmap(ft.grad(ours)))(xs), ft.vmap(ft.grad(dense))(xs))


def test_examples_that_share_a_sum():
    f, xs = lambda x: lax.psum(x**2, "k"), np.ones((2, 4))
    assert sparse.jacobian(ft.vmap(f, axis_name="k"))(xs).nnz == 16
    with pytest.raises(NotImplementedError, match="derivative of the whole vmap"):
        ft.vmap(sparse.jacobian(f), axis_name="k")(xs)


def test_newtons_method_in_a_compiled_loop():
    """u'' = 2 u**3 with u(0) = 1 and u(1) = 1/2 is solved by 1 / (1 + t)."""
    t = np.linspace(0, 1, 2002)

    def residual(u):
        whole = jnp.concatenate([jnp.ones(1), u, jnp.full(1, 0.5)])
        return jnp.diff(whole, 2) - 2 * t[1] ** 2 * u**3

    step = lambda _, u: u - sparse.solve(sparse.jacobian(residual)(u), residual(u))
    found = ft.jit(lambda u: lax.fori_loop(0, 8, step, u))(np.ones(2000))
    np.testing.assert_allclose(found, 1 / (1 + t[1:-1]), rtol=1e-6)
