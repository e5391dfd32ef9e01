import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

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


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="none of bfgs"):
        minimize(rosenbrock, RATES, method="newton")
    with pytest.raises(ValueError, match="takes no bounds"):
        minimize(rosenbrock, RATES, lower=0)
    with pytest.raises(TypeError, match=r"real scalar, not f64\[2\]"):
        minimize(jnp.sin, RATES)
    with pytest.raises(TypeError, match="real parameters"):
        minimize(jnp.abs, 1j)
    with pytest.raises(TypeError, match="must be a tuple"):
        minimize(bowl, START, RATES)
    with pytest.raises(TypeError, match="no derivative"):
        ft.grad(lambda c: minimize(lambda x: (x - c) ** 2, 0.0).x)(1.0)
