"""`taylor` and `jet`, held to exact series. Orders up to 16 are written out, and others loop."""

import math
import pickle

import mpmath
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import extend, lax
from functrans.errors import DifferentiationError
from functrans.scipy import linalg, special

both_forms = pytest.mark.parametrize("order", [5, 18], ids=["unrolled", "loops"])


def interpreted(f, order, x):
    with ft.disable_jit():
        return ft.taylor(f, order)(x)


def exact(f, order, x):
    with mpmath.workdps(40):
        return np.array(mpmath.taylor(f, mpmath.mpf(x), order, chop=False), float)


def of_exp(rate, order, x=0.0):
    return np.array([rate**k * math.exp(rate * x) / math.factorial(k) for k in range(order + 1)])


def test_a_hundred_coefficients_of_tanh(run):
    with mpmath.workdps(60):
        odd = lambda n: 2**n * (2**n - 1) * mpmath.bernoulli(n) / mpmath.factorial(n)
        want = [float(odd(k + 1)) if k % 2 else 0 for k in range(101)]
    np.testing.assert_allclose(run(ft.taylor(jnp.tanh, 100))(0.0), want, rtol=1e-11)


def test_bell_numbers():
    got = ft.jit(ft.taylor(lambda x: jnp.exp(jnp.expm1(x)), 60))(0.0)
    want = [float(mpmath.bell(k) / mpmath.factorial(k)) for k in range(61)]
    np.testing.assert_allclose(got, want, rtol=1e-11)


def test_partitions_through_cumprod():
    got = ft.jit(ft.taylor(lambda x: 1 / jnp.cumprod(1 - x ** np.arange(1, 31))[-1], 30))(0.0)
    assert np.round(got[[5, 10, 20, 30]]).tolist() == [7, 42, 627, 5604]


@both_forms
@pytest.mark.parametrize(
    ("f", "x", "scale", "rate"),
    [(jnp.tanh, 30.0, -2, -2), (ft.nn.sigmoid, 60.0, -1, -1), (ft.nn.softplus, -60.0, 1, 1)],
    ids=["tanh", "sigmoid", "softplus"],
)
def test_a_tail_is_an_exponential(f, x, scale, rate, order):
    want = scale * of_exp(rate, order, x)
    np.testing.assert_allclose(interpreted(f, order, x)[1:], want[1:], rtol=1e-12)


AT_ZERO = {
    "integer power": (lambda x: x**3, [0, 0, 0, 1]),
    "whole power": (lambda x: (x + x * x) ** 2.0, [0, 0, 1, 2, 1]),
    "array of powers": (lambda x: jnp.sum(x ** np.arange(4.0)), [1, 1, 1, 1]),
    "power past the order": (lambda x: x**30.5, [0]),
    "zero to a power": (lambda x: 0.0 ** (x + 1), [0]),
    "product": (lambda x: jnp.prod(x + np.array([0.0, 0, 2])), [0, 0, 2, 1]),
    "scattered product": (
        lambda x: (x + np.ones(2)).at[np.array([0, 0])].multiply(x * np.array([1, 2]))[0],
        [0, 0, 2, 2],
    ),
    "singular determinant": (
        lambda x: jnp.linalg.det(jnp.diag(x + np.arange(5) // 4)),
        [0] * 4 + [1, 1],
    ),
    "unselected result": (lambda x: jnp.where(x < 1, x * x, jnp.log(x - 1)), [0, 0, 1]),
    "unselected operand": (lambda x: x + jnp.sqrt(jnp.where(x > 1, x, 0)), [0, 1]),
    "sinc": (lambda x: jnp.sinc(x / np.pi) * x - jnp.sin(x), [0]),
}


@both_forms
@pytest.mark.parametrize("name", AT_ZERO)
def test_polynomials_at_zero(name, order):
    f, first = AT_ZERO[name]
    want = np.pad(first, (0, order + 1 - len(first)))
    np.testing.assert_allclose(interpreted(f, order, 0.0), want, atol=1e-15)


@both_forms
@pytest.mark.parametrize(
    ("f", "finite"), [(jnp.sqrt, 1), (lambda x: x**2.5, 3), (lambda x: special.xlogy(x, x), 1)]
)
def test_coefficients_that_do_not_exist_are_not_finite(f, finite, order):
    got = interpreted(f, order, 0.0)
    assert got[:finite].tolist() == [0] * finite and not np.isfinite(got[finite:]).any()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            lambda x: special.gammaln(1 + jnp.sin(x)) - special.gammaln(jnp.sin(x)),
            lambda x: mpmath.log(mpmath.sin(x)),
        ),
        (lambda x: special.jv(0.25, x), lambda x: mpmath.besselj(0.25, x)),
        (lambda x: special.hyp2f1(0.5, 1, 3, -x), lambda x: mpmath.hyp2f1(0.5, 1, 3, -x)),
        (lambda x: special.hyp1f1(-3, -5, x), lambda x: 1 + x * (0.6 + x * (0.15 + x / 60))),
        (lambda x: jnp.sinc(7 * x), lambda x: mpmath.sincpi(7 * x)),
    ],
    ids=["gammaln", "jv", "hyp2f1", "a hyp1f1 that ends", "sinc"],
)
def test_functions_whose_derivatives_are_all_new(ours, theirs):
    want = exact(theirs, 17, 0.3)
    np.testing.assert_allclose(interpreted(ours, 17, 0.3), want, rtol=1e-10, atol=1e-30)


@pytest.mark.parametrize("form", ["value", "gradient"])
def test_the_series_of_expm_outlasts_its_own_polynomial(form):
    f = lambda x: linalg.expm(x * np.array([[1.0, 0], [1, 2]]))[1, 1]
    got = interpreted(f, 40, 0.1) if form == "value" else interpreted(ft.grad(f), 40, 0.1) / 2
    np.testing.assert_allclose(got, of_exp(2, 40, 0.1), rtol=1e-12)


def test_the_dilogarithm():
    got = interpreted(lambda x: special.spence(1 - x), 50, 0.0)
    np.testing.assert_allclose(got[1:], np.arange(1.0, 51) ** -2, rtol=1e-13)


def test_a_sparse_solve():
    def f(x):
        a = ft.sparse.from_triplets(jnp.stack([1 - x, -x, 1.0]), [0, 0, 1], [0, 1, 1], (2, 2))
        return ft.sparse.solve(a, np.ones(2))[0]

    np.testing.assert_allclose(interpreted(f, 30, 0.0), [1] + [2] * 30)


def test_a_determinant_of_rank_one_is_right_or_nan():
    u = np.random.default_rng(0).normal(size=7)
    got = interpreted(lambda x: jnp.linalg.det(np.outer(u, u) + x * np.eye(7)), 8, 0.0)
    np.testing.assert_allclose(got[:7], [0] * 6 + [u @ u], atol=1e-12)
    assert np.isnan(got[7:]).all()


def equations(jaxpr):
    return sum(1 + sum(map(equations, eqn.primitive.jaxprs)) for eqn in jaxpr.eqns)


def test_the_program_does_not_grow_with_the_order():
    def f(x):
        solved = jnp.linalg.solve(np.eye(5) + x, jnp.tanh(x * np.arange(5)))
        return jnp.cumprod(solved) * special.gammaln(x) * jnp.sinc(x) / (1 + x * x)

    sizes = [equations(ft.make_jaxpr(ft.taylor(f, order))(0.3).jaxpr) for order in (100, 1000)]
    assert sizes[0] == sizes[1]


def exp_with(rule):
    """exp, whose body has the wrong derivative, and whose tangent is `rule(exp, x, t)`."""
    f = ft.custom_jvp(lambda x: jnp.exp(lax.stop_gradient(x)))
    f.defjvp(lambda xs, ts: (f(*xs), rule(f, *xs, *ts)))
    return f


def twice(factor, t):
    return lax.fori_loop(0, 2, lambda _, t: t * factor, t)


RULES = {
    "calls itself": lambda f, x, t: t * f(x),
    "loop": lambda f, x, t: twice(jnp.exp(x / 2), t),
    "loop on its result": lambda f, x, t: twice(jnp.sqrt(f(x)), t),
    "branch": lambda f, x, t: t * lax.cond(x > 0, jnp.abs, jnp.sin, f(x)),
    "jvp of a loop": lambda f, x, t: ft.jvp(lambda x: twice(jnp.exp(x / 2), 1.0), (x,), (t,))[1],
}
NESTED_RULES = {
    "tests its tangent": lambda f, x, t: jnp.where(t == 0, 0, t * f(x)),
    "iterates on its tangent": lambda f, x, t: lax.while_loop(
        lambda s: jnp.abs(s - t * f(x)) > 0, lambda s: t * jnp.exp(x), 0.0
    ),
    "calls itself in a branch": lambda f, x, t: lax.cond(x > 0, lambda: t * f(x), lambda: t),
}


@both_forms
@pytest.mark.parametrize("name", RULES)
def test_a_custom_rule_is_followed(name, order):
    got = interpreted(exp_with(RULES[name]), order, 0.3)
    np.testing.assert_allclose(got, of_exp(1, order, 0.3), rtol=1e-11)


@pytest.mark.parametrize("name", NESTED_RULES)
def test_a_rule_with_no_recurrence_is_nested_up_to_a_limit(name):
    f = exp_with(NESTED_RULES[name])
    np.testing.assert_allclose(interpreted(f, 3, 0.3), of_exp(1, 3, 0.3), rtol=1e-13)
    with pytest.raises(DifferentiationError, match="only up to order 12"):
        ft.taylor(f, 13)(0.3)


@both_forms
def test_a_linear_callback(order):
    double = ft.custom_jvp(
        lambda x: ft.pure_callback(lambda x: 2 * x, x, x, vmap_method="expand_dims")
    )
    double.defjvp(lambda xs, ts: (double(*xs), double(*ts)))
    got = interpreted(lambda x: double(jnp.exp(x)), order, 0.0)
    np.testing.assert_allclose(got, 2 * of_exp(1, order), rtol=1e-13)


@both_forms
def test_a_root_is_differentiated_through_its_equation(order):
    log = lambda x: lax.custom_root(
        lambda y: jnp.exp(y) - x, 0.0, lambda f, y: y, lambda g, b: b / g(1.0)
    )
    want = [0, *(-((-1) ** k) / k for k in range(1, order + 1))]
    np.testing.assert_allclose(interpreted(log, order, 1.0), want, rtol=1e-12)


class Gudermannian(extend.Primitive):
    def result_type(self, x):
        return x

    def evaluate(self, x):
        return np.arctan(np.sinh(x))

    def tangent(self, out, primals, tangents):
        return tangents[0] * jnp.cos(out)


@both_forms
def test_a_new_primitive_needs_no_rule_of_its_own(order):
    want = exact(lambda x: mpmath.atan(mpmath.sinh(x)), order, 0.4)
    np.testing.assert_allclose(ft.taylor(Gudermannian(), order)(0.4), want, rtol=1e-11)


@both_forms
def test_coefficients_are_batched_and_differentiated(order):
    last = lambda a: ft.taylor(lambda x: jnp.exp(a * x), order)(0.0)[-1]
    rates = np.linspace(1, 2, 20)
    want = rates ** (order - 1) / math.factorial(order - 1)
    np.testing.assert_allclose(ft.jit(ft.vmap(ft.grad(last)))(rates), want, rtol=1e-12)


@both_forms
@pytest.mark.parametrize("f", [special.gammaln, jnp.sinc, lambda x: x**2.0 + jnp.tanh(x)])
def test_the_slope_of_a_coefficient_is_a_multiple_of_the_next(f, order):
    with ft.disable_jit():
        slope = ft.grad(lambda x: ft.taylor(f, order)(x[0])[-1])(np.array([0.4]))
    np.testing.assert_allclose(slope, (order + 1) * interpreted(f, order + 1, 0.4)[-1], rtol=1e-11)


def test_a_series_of_series():
    table = lambda y: ft.taylor(lambda x: 1 / (1 - x - y), 17)(0.0)
    want = [[math.comb(j + k, k) for k in range(18)] for j in range(19)]
    np.testing.assert_allclose(ft.jit(ft.taylor(table, 18))(0.0), want, rtol=1e-12)


def test_trees_dtypes_and_other_arguments():
    f = lambda x, scale, *, shift: {"y": scale * x * x + shift, "n": jnp.int32(x > 0)}
    got = ft.taylor(f, 2)(np.float32(3), np.ones(2, np.float32), shift=1)
    np.testing.assert_array_equal(got["y"], np.float32([[10, 10], [6, 6], [1, 1]]), strict=True)
    assert got["n"].tolist() == [1, 0, 0]
    assert ft.taylor(jnp.exp, 0)(0.0).tolist() == [1]
    np.testing.assert_allclose(ft.taylor(jnp.exp, np.int8(2))(1j), np.exp(1j) * of_exp(1, 2))


def test_python_may_branch_and_an_effect_happens_once():
    seen = []

    def f(x):
        ft.debug.callback(seen.append, x)
        return x * x if x > 0 else -x

    assert ft.taylor(f, 2)(3.0).tolist() == [9, 6, 1] and seen == [3]


def test_it_pickles():
    assert pickle.loads(pickle.dumps(ft.taylor(jnp.square, order=2)))(1.0).tolist() == [1, 2, 1]


def test_jet_takes_and_gives_derivatives(run):
    """With x = 1 + t + t**2 and y = 2 + 3 t, x y is 2 + 5 t + 5 t**2 + 3 t**3."""
    product = lambda x, y: ft.jet(jnp.multiply, (x, y), ([1.0, 2.0, 0.0], [3.0, 0.0, 0.0]))
    value, series = run(product)(1.0, 2.0)
    assert [value, *series] == [2, 5, 10, 18]


@both_forms
def test_jet_on_trees_of_coefficients(order):
    """With x = 1 / (1 - t), its square has the coefficients k + 1."""
    ones = {"x": np.ones(2)}
    f = lambda p: {"square": p["x"] ** 2}
    with ft.disable_jit():
        value, series = ft.jet(f, (ones,), ([ones] * order,), factorial_scaled=False)
    assert [y.tolist() for y in (value["square"], *series["square"])] == [
        [k + 1] * 2 for k in range(order + 1)
    ]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ft.taylor(jnp.exp, -1), ValueError, "must not be negative"),
        (lambda: ft.taylor(jnp.exp, 2.5), TypeError, "must be an integer, not 2.5"),
        (lambda: ft.taylor(jnp.exp, True), TypeError, "must be an integer"),
        (lambda: ft.jit(lambda n: ft.taylor(jnp.exp, n))(3), TypeError, "order is traced"),
        (lambda: ft.taylor(jnp.exp, 10**9), ValueError, "limit is 1,000,000"),
        (lambda: ft.taylor(jnp.exp, 2)(1), DifferentiationError, "2.0 rather than 2"),
        (lambda: ft.taylor(jnp.exp, 2)(np.ones(3)), TypeError, "one scalar.*Use vmap"),
        (lambda: ft.jet(jnp.exp, 1.0, [1.0]), TypeError, "a tuple of primals"),
        (lambda: ft.jet(jnp.exp, (1.0,), (1.0,)), TypeError, "a list of derivatives"),
        (lambda: ft.jet(jnp.add, (1.0, 1.0), ([1.0], [])), ValueError, "differ in length"),
        (lambda: ft.jet(jnp.exp, (1.0,), ([np.ones(2)],)), TypeError, r"must be f64\[\]"),
        (lambda: ft.jet(jnp.exp, (1.0,), ([1.0] * 171,)), ValueError, "stop at order 170"),
    ],
)
def test_bad_requests_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
