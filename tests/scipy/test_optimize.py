import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import functrans as ft
import functrans.numpy as jnp
from functrans.scipy.optimize import minimize

SMOOTH = "BFGS CG L-BFGS-B SLSQP TNC Newton-CG trust-ncg trust-krylov trust-constr dogleg"
METHODS = f"{SMOOTH} trust-exact COBYLA COBYQA Nelder-Mead Powell".split()
BOUNDED = "L-BFGS-B SLSQP TNC trust-constr COBYLA COBYQA Nelder-Mead Powell".split()
START, RATES = {"a": np.zeros(2), "b": 0}, np.array([2.0, 3.0])


def bowl(p, rates):
    return jnp.sum(jnp.exp(p["a"]) - rates * p["a"]) + (p["b"] + 1) ** 2


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_minimum(method):
    options = {"initial_simplex": np.eye(4, 3)} if method == "Nelder-Mead" else None
    found = minimize(bowl, START, (RATES,), method=method, options=options)
    assert found.success and found.nfev > 0
    assert_allclose([*found.x["a"], found.x["b"]], [*np.log(RATES), -1], atol=2e-3)
    assert_allclose(found.fun, np.sum(RATES - RATES * np.log(RATES)), atol=1e-5)
    if found.jac is not None:
        assert_allclose(found.jac["a"], np.exp(found.x["a"]) - RATES, atol=1e-12)


@pytest.mark.parametrize("method", BOUNDED)
def test_bounds(method):
    limits = {"lower": {"a": None, "b": -0.5}, "upper": 0.9}
    found = minimize(
        bowl, {"a": np.array([0.6, 0.8]), "b": -0.4}, (RATES,), method=method, **limits
    )
    assert_allclose([*found.x["a"], found.x["b"]], [np.log(2), 0.9, -0.5], atol=1e-2)


@pytest.mark.parametrize(
    ("method", "exact"),
    [
        ("BFGS", {}),
        ("trust-ncg", {"hessp": scipy.optimize.rosen_hess_prod}),
        ("trust-exact", {"hess": scipy.optimize.rosen_hess}),
    ],
)
def test_the_steps_are_those_of_exact_derivatives(method, exact):
    x0, settings = np.array([-1.2, 1, 0.5]), {"method": method, "options": {"maxiter": 5}}
    rosen, slope = scipy.optimize.rosen, scipy.optimize.rosen_der
    expected = scipy.optimize.minimize(rosen, x0, jac=slope, **exact, **settings)
    found = minimize(rosenbrock, x0, **settings)
    assert_allclose(found.x, expected.x, rtol=1e-10)
    assert (found.success, found.status, found.nit) == (False, expected.status, 5)


def test_under_jit_and_vmap_with_closed_over_values(run):
    solve = lambda c: minimize(lambda x: jnp.sum((x - c) ** 2), jnp.zeros(2, "f4"), method="BFGS")
    centres = np.arange(6, dtype="f4").reshape(3, 2)
    found = run(ft.vmap(solve))(centres)
    assert found.x.dtype == np.float32 and found.hess_inv.shape == (3, 2, 2)
    assert_allclose(found.x, centres, atol=1e-5)


@pytest.mark.parametrize("method", [None, "SLSQP", "COBYLA", "COBYQA"])
def test_constraints_in_each_of_scipys_forms(method):
    """The point of the unit circle that is nearest to (2, 2) with a >= 0.8, and b <= 1."""
    constraints = [
        {"type": "eq", "fun": lambda p, r: jnp.sum(p["a"] ** 2) - r, "args": (1.0,)},
        NonlinearConstraint(lambda p: (p["a"][0], p["b"]), [0.8, -9], np.inf),
        LinearConstraint([[0, 0, 1]], ub=1),
    ]
    distance = lambda p: jnp.sum((p["a"] - 2) ** 2) + (p["b"] - 2) ** 2
    # From (0.9, 0.5), the last bit decides whether SciPy's COBYQA stops at the corner (1, 0).
    start, bounds = {"a": np.array([0.9, 0.8]), "b": 0.0}, [(0, None), (0, 5), (None, None)]
    found = minimize(distance, start, method=method, constraints=constraints, bounds=bounds)
    assert_allclose([*found.x["a"], found.x["b"]], [0.8, 0.6, 1], atol=2e-3)


def test_trust_constr_is_handed_sparse_derivatives(monkeypatch):
    """Each pair goes to the nearest point of a circle, though the indices and radius are traced."""
    handed, solve = {}, scipy.optimize.minimize
    monkeypatch.setattr(
        scipy.optimize, "minimize", lambda *a, **k: handed.update(k) or solve(*a, **k)
    )
    goal, pairs = np.tile([3.0, 4.0], 500), np.arange(1000).reshape(-1, 2)

    @ft.jit
    def nearest(pairs, radius):
        circles = NonlinearConstraint(lambda x: jnp.sum(x[pairs] ** 2, 1), radius**2, radius**2)
        return minimize(lambda x: jnp.sum((x - goal) ** 2), jnp.ones(1000), constraints=circles).x

    assert_allclose(nearest(pairs, 2.0), goal * 0.4, atol=1e-6)
    (circles,) = handed["constraints"]
    matrices = handed["hess"](goal), circles.jac(goal), circles.hess(goal, np.ones(500))
    assert [a.nnz for a in matrices] == [1000] * 3


def test_a_dense_hessian_is_applied_and_not_formed():
    f = lambda x: jnp.sum((x - 1) ** 2) + jnp.mean(x) ** 2 * len(x)
    assert_allclose(minimize(f, np.zeros(20_000), method="trust-constr").x, 0.5, atol=1e-6)


@pytest.mark.parametrize("method", ["BFGS", "TNC", "SLSQP", "trust-constr"])
def test_a_callback_is_given_the_tree(method):
    seen = []
    found = minimize(bowl, START, (RATES,), method=method, callback=seen.append)
    assert_allclose(seen[-1]["a"], found.x["a"], atol=1e-3)
    assert not np.allclose(seen[0]["a"], found.x["a"])


def test_a_callback_can_stop_the_search():
    def stop(intermediate_result):
        assert_allclose(intermediate_result.fun, bowl(intermediate_result.x, RATES))
        raise StopIteration

    found = minimize(bowl, START, (RATES,), bounds=Bounds(-5, 5), callback=stop)
    assert (found.success, found.nit) == (False, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": [(0, 1)] * 3}, "bounds has 3 limits on one side, for 2 numbers"),
        ({"bounds": (0, 1)}, r"a \(min, max\) for each number"),
        ({"bounds": Bounds(0, 1), "lower": 0}, "not both"),
        ({"constraints": [jnp.sin]}, r"constraints\[0\] must be"),
        ({"constraints": {"fun": jnp.sin}}, "needs a 'type'"),
        ({"constraints": LinearConstraint(np.eye(3))}, "has 3 columns, but x0 has 2"),
        ({"constraints": NonlinearConstraint(bowl, 0, 1), "method": "CG"}, "takes no constraints"),
        ({"constraints": NonlinearConstraint(jnp.sin, np.zeros(3), 1)}, "sin.* has 3 limits"),
        ({"constraints": NonlinearConstraint(lambda x: x > 0, 0, 1)}, "real numbers, not bool"),
    ],
)
def test_bad_constraints_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(rosenbrock, RATES, **settings)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="none of bfgs"):
        minimize(rosenbrock, RATES, method="newton")
    with pytest.raises(ValueError, match="takes no bounds"):
        minimize(rosenbrock, RATES, method="BFGS", lower=0)
    with pytest.raises(TypeError, match=r"real scalar, not f64\[2\]"):
        minimize(jnp.sin, RATES)
    with pytest.raises(TypeError, match="real parameters"):
        minimize(jnp.abs, 1j)
    with pytest.raises(TypeError, match="must be a tuple"):
        minimize(bowl, START, RATES)
    with pytest.raises(TypeError, match="no derivative"):
        ft.grad(lambda c: minimize(lambda x: (x - c) ** 2, 0.0).x)(1.0)
