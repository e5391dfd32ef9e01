"""Products and running products, whose derivatives are exact at zeros."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check, close
from tests.edges.points import Y


def reverse_jacobian(f):
    def jacobian(x):
        y, pull = ft.vjp(f, x)
        basis = np.eye(math.prod(y.shape)).reshape((-1, *y.shape))
        return ft.vmap(pull)(basis)[0].reshape((*y.shape, *x.shape))

    return jacobian


def exact_partials(monomials, x, order):
    """Every partial of that order of sum(c * prod(x[i] for i in members)).

    No variable occurs twice in a monomial, so differentiating strikes it out.
    """
    out = np.zeros((len(x),) * order)
    for wrt in itertools.permutations(range(len(x)), order):
        out[wrt] = sum(
            Fraction(c) * math.prod(Fraction(x[i]) for i in members if i not in wrt)
            for c, members in monomials
            if set(wrt) <= set(members)
        )
    return out


def window(i, n, reverse, exclusive):
    """The positions that output `i` of a scan of length `n` combines."""
    span = range(i, n) if reverse else range(i + 1)
    return [j for j in span if not (exclusive and j == i)]


def scan_by_definition(reduce, x, axis, reverse, exclusive):
    n = x.shape[axis]
    out = np.empty_like(x)
    for i in range(n):
        members = np.array(window(i, n, reverse, exclusive), dtype=int)
        np.moveaxis(out, axis, 0)[i] = reduce(np.take(x, members, axis), axis=axis)
    return out


def cumprod_partials(x, w, order):
    """Exact partial derivatives of sum_k w[k] * x[0] * ... * x[k]."""
    n = len(x)
    out = np.zeros((n,) * order)
    for idx in itertools.permutations(range(n), order):
        out[idx] = float(
            sum(
                Fraction(w[k]) * math.prod(Fraction(x[j]) for j in range(k + 1) if j not in idx)
                for k in range(max(idx), n)
            )
        )
    return out


def prod_partials(x, order):
    return cumprod_partials(x, [0] * (len(x) - 1) + [1], order)


scan_variants = pytest.mark.parametrize(
    "reverse, exclusive",
    [(False, False), (True, False), (False, True), (True, True)],
    ids=["plain", "reverse", "exclusive", "reverse-exclusive"],
)


POINTS = [  # no zero, one inside, one at each end, two, three, all
    np.array([1.5, -2.0, 0.75, 3.0, 5.0]),
    np.array([1.5, -2.0, 0.0, 3.0, 5.0]),
    np.array([0.0, -2.0, 0.75, 3.0, 0.0]),
    np.array([1.5, 0.0, 0.75, 0.0, 5.0]),
    np.array([1.5, 0.0, -0.0, 0.0, 5.0]),
    np.zeros(5),
]


@scan_variants
@pytest.mark.parametrize(
    "name, reduce", [("cumprod", np.prod), ("cumsum", np.sum)], ids=["cumprod", "cumsum"]
)
def test_scans_match_their_definition_and_keep_the_dtype(run, name, reduce, reverse, exclusive):
    block = np.arange(24).reshape(2, 3, 4) % 7 - 2
    inputs = [
        (block.astype(np.float64), 0),
        (block.astype(np.float32), 1),
        (block.astype(np.int32), -1),
        (block + 1j, 2),
        (block.astype(np.float64).T[::-1], 1),
        (np.full((1, 2), 7.0), 0),
        (np.zeros((0, 2)), 0),
    ]

    def scan_all(*arrays):
        return [
            getattr(lax, name)(x, axis=axis, reverse=reverse, exclusive=exclusive)
            for x, (_, axis) in zip(arrays, inputs)
        ]

    for got, (x, axis) in zip(run(scan_all)(*(x for x, _ in inputs)), inputs, strict=True):
        check(got, scan_by_definition(reduce, x, axis, reverse, exclusive))


@scan_variants
def test_a_scan_does_not_clobber_what_it_reads(run, reverse, exclusive):
    """Temporaries invite buffer reuse; an exclusive scan reads one step behind."""

    def f(x):
        live = x + 1.0
        once = lax.cumprod(live, reverse=reverse, exclusive=exclusive)
        return lax.cumprod(once * 2.0, reverse=reverse, exclusive=exclusive), live

    twice, live = run(f)(Y)
    once = scan_by_definition(np.prod, Y + 1, 0, reverse, exclusive)
    check(twice, scan_by_definition(np.prod, once * 2, 0, reverse, exclusive))
    check(live, Y + 1)


def test_cumprod_without_an_axis_flattens(run):
    check(run(jnp.cumprod)(np.array([[2.0, 3.0], [0.5, -4.0]])), [2.0, 6.0, 3.0, -12.0])
    check(run(jnp.cumprod)(np.array(7.0)), [7.0])
    check(run(ft.grad(lambda x: 3 * jnp.cumprod(x)[0]))(np.array(0.0)), 3.0)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_prod_derivatives_are_exact_at_zeros(run, order):
    f = jnp.prod
    for _ in range(order):
        f = reverse_jacobian(f)
    f = run(f)
    for x in POINTS:
        check(f(x), exact_partials([(1, range(5))], x, order))


@scan_variants
@pytest.mark.parametrize("order", [1, 2, 3])
def test_cumprod_derivatives_are_exact_at_zeros(run, order, reverse, exclusive):
    weights = np.array([2.0, -3.0, 5.0, 7.0, -11.0])
    monomials = [(c, window(i, 5, reverse, exclusive)) for i, c in enumerate(weights)]

    def f(x):
        return jnp.sum(weights * lax.cumprod(x, reverse=reverse, exclusive=exclusive))

    for _ in range(order):
        f = reverse_jacobian(f)
    f = run(f)
    for x in POINTS:
        check(f(x), exact_partials(monomials, x, order))


@pytest.mark.parametrize(
    "axis, keepdims", [(None, False), (1, False), (-1, True), ((0, 2), False), ((2, 0), True)]
)
def test_prod_gradient_over_any_axes(run, axis, keepdims):
    x = np.resize([1.5, -2.0, 0.5, 3.0, -1.0], (2, 3, 2))
    x[0, 1, 0] = 0.0
    shape = np.prod(x, axis, keepdims=keepdims).shape
    ct = np.arange(2.0, 2 + math.prod(shape)).reshape(shape)

    want = np.empty_like(x)
    for i in np.ndindex(x.shape):  # affine in each entry: slope = f(1) - f(0)
        one, zero = x.copy(), x.copy()
        one[i], zero[i] = 1.0, 0.0
        rise = np.prod(one, axis, keepdims=keepdims) - np.prod(zero, axis, keepdims=keepdims)
        want[i] = np.sum(ct * rise)

    check(run(ft.grad(lambda v: jnp.sum(ct * jnp.prod(v, axis, keepdims=keepdims))))(x), want)


@pytest.mark.parametrize("f", [jnp.prod, lambda x: lax.cumprod(x)[-1]], ids=["prod", "cumprod"])
def test_product_derivatives_never_divide(run, f):
    # The product underflows to 0, but its partial derivatives do not.
    tiny = np.array([2.0**-600, 2.0**-700])
    check(run(ft.grad(f))(tiny), tiny[::-1])
    # Forward mode at a complex zero: only the zero's own tangent counts.
    z, dz = np.array([1 + 2j, 0j, 3 - 1j]), np.array([5 + 0j, 1j, 7 + 0j])
    check(run(lambda z, dz: ft.jvp(f, (z,), (dz,))[1])(z, dz), (1 + 2j) * 1j * (3 - 1j))


@pytest.mark.parametrize(
    "f", [jnp.prod, lambda x: jnp.sum(lax.cumprod(x))], ids=["prod", "cumprod"]
)
def test_product_gradients_are_not_unrolled_element_by_element(f):
    n = 4096
    assert str(ft.make_jaxpr(ft.grad(f))(np.ones(n))).count("\n") < n // 2


@pytest.mark.parametrize("order", [1, 2, 3])
def test_cumprod_with_zeros(run, order):
    w = [2.0, -1.0, 0.5, 3.0, -4.0]
    f = lambda x: jnp.sum(jnp.cumprod(x) * np.array(w))
    for _ in range(order):
        f = ft.jacrev(f)
    f = run(f)
    for x in ([0, 5, -2, 7, 1.5], [5, -2, 0, 7, 1.5], [5, 0, -2, 0, 1.5], [0, 0, 0, 0, 0]):
        close(f(np.array(x, float)), cumprod_partials(x, w, order))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_prod_with_zeros(run, order):
    f = jnp.prod
    for _ in range(order):
        f = ft.jacrev(f)
    f = run(f)
    for x in ([7, 0, -3, 0.5], [0, 7, 0, -3], [0, 0, 5, 0]):
        close(f(np.array(x, float)), prod_partials(x, order))


def test_prod_gradient_when_the_product_leaves_the_range(run):
    g = run(ft.grad(jnp.prod))
    close(g(np.array([1e-180, 3e-170])), [3e-170, 1e-180])
    close(g(np.array([1e180, -3e170])), [-3e170, 1e180])


def test_cumprod_gradient_when_a_prefix_underflows(run):
    x, w = [1e-190, 2e-190, 1e190], [1.0, 1.0, 1.0]
    g = run(ft.grad(lambda x: jnp.sum(jnp.cumprod(x))))
    close(g(np.array(x)), cumprod_partials(x, w, 1))


@pytest.mark.parametrize("shape", [(1500,), (3, 500)])
def test_slopes_of_one_long_product_with_a_zero(run, shape):
    x = np.random.default_rng(0).uniform(0.99, 1.01, shape)
    others = np.prod(x) / x
    np.testing.assert_allclose(run(ft.grad(jnp.prod))(x), others, rtol=1e-12)
    x.flat[7], expected = 0, np.where(np.arange(x.size) == 7, others.flat[7], 0)
    np.testing.assert_allclose(run(ft.grad(jnp.prod))(x).ravel(), expected, rtol=1e-12)
