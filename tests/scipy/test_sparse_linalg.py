from functools import partial

import numpy as np
import pytest
import scipy.sparse.linalg

import functrans as ft
import functrans.numpy as jnp
from functrans.scipy.sparse import linalg
from tests.checks import close
from tests.matrix_table import Row, definite, dominant

pytestmark = pytest.mark.parametrize("name", linalg.__all__)


def problem(name, dtype=float):
    a, b = Row(name, ((8, 8), definite if name == "cg" else dominant), (8,)).sample(dtype)
    settings = {"restart": 5} if name == "gmres" else {}
    return partial(getattr(linalg, name), tol=1e-13, **settings), a, b


def test_a_complex_system_and_its_gradient(name):
    solver, a, b = problem(name, complex)
    loss = lambda b: jnp.sum(solver(a, b, M=np.diag(1 / abs(np.diag(a))))[0]).real
    value, gradient = ft.jit(ft.value_and_grad(loss))(b)
    close(value, np.linalg.solve(a, b).sum().real, 1e-10)
    close(gradient, np.linalg.solve(a.T, np.ones(8)), 1e-10)


def test_pytrees_and_second_derivatives_in_the_operator(name, run):
    solver, a, b = problem(name)
    split = lambda x: {"u": x[:6].reshape(2, 3), "v": x[6:]}

    def loss(t):
        operator = lambda x: split((a + t * np.eye(8)) @ jnp.concatenate([x["u"].ravel(), x["v"]]))
        # The tiny factor would end a derivative's solve at once if that obeyed `atol`.
        return 1e-20 * solver(operator, split(b), split(np.ones(8)), atol=1e-12)[0]["v"][1]

    inverse = partial(np.linalg.matrix_power, a)
    expected = np.array([-inverse(-2) @ b, 2 * inverse(-3) @ b])[:, -1]
    close(run(lambda t: ft.jvp(ft.grad(loss), (t,), (1.0,)))(0.0), 1e-20 * expected, 1e-9)


def test_a_batch_of_zero_tiny_huge_and_nan_loads(name):
    solver, a, b = problem(name)
    scales = np.array([0, 1e-200, 1e200, np.nan])[:, None]
    found = ft.jit(ft.vmap(lambda b: solver(a, b)[0]))(scales * b)
    np.testing.assert_allclose(found, scales * np.linalg.solve(a, b), 1e-10)


def test_early_iterates_are_scipys_and_an_exact_step_ends_the_solve(name):
    solver, a, b = problem(name)
    two_steps = ft.jit(lambda a: solver(a, b, -b, maxiter=2)[0])
    settings = {"restart": 5} if name == "gmres" else {}
    close(
        two_steps(a), getattr(scipy.sparse.linalg, name)(a, b, -b, maxiter=2, **settings)[0], 1e-9
    )
    close(two_steps(np.eye(8)), b)


def test_an_operator_of_the_wrong_shape_is_refused(name):
    with pytest.raises(ValueError, match=r"A\(x\) is \* with the shapes \[\(2,\)\]"):
        getattr(linalg, name)(lambda x: x[:2], np.ones(3))


def cut_short(name, on_failure):
    """One iteration solves for an eigenvector, but not for any other load."""
    settings = {"restart": 1} if name == "gmres" else {}
    solver = partial(getattr(linalg, name), maxiter=1, on_failure=on_failure, **settings)
    return lambda b: solver(np.diag([2.0, 3, 5, 7]), b)[0]


def test_a_failure_to_converge_is_raised_from_either_solve(name):
    solve, easy = cut_short(name, "raise"), np.eye(4)[0]
    pulled = ft.jit(ft.value_and_grad(lambda b, weights: solve(b) @ weights))
    value, gradient = pulled(easy, easy)
    close([value, *gradient], [0.5, *easy / 2])
    with pytest.raises(np.linalg.LinAlgError, match=f"{name} .* after 1 iterations.* for x"):
        pulled(np.ones(4), easy)
    with pytest.raises(np.linalg.LinAlgError, match="backward solve"):
        pulled(easy, np.ones(4))
    with ft.disable_jit(), pytest.raises(np.linalg.LinAlgError, match="derivative of x"):
        ft.vmap(lambda t: ft.jvp(solve, (easy,), (t,)))(np.tri(4))


def test_a_failure_to_converge_is_nan_in_its_own_example(name):
    solve, easy = cut_short(name, "nan"), np.eye(4)[0]
    with ft.disable_jit():
        found = ft.vmap(ft.grad(lambda b, w: solve(b) @ w), (None, 0))(easy, np.tri(4)[::3])
    np.testing.assert_allclose(found, [easy / 2, np.full(4, np.nan)])


def test_a_system_with_no_solution_never_counts_as_converged(name):
    laplacian = 3 * np.eye(3) - 1
    with ft.disable_jit(), pytest.raises(np.linalg.LinAlgError, match="singular"):
        getattr(linalg, name)(laplacian / 7, np.array([1.0, 2, 4]), on_failure="raise")


def test_an_unknown_answer_to_failure_is_refused(name):
    with pytest.raises(ValueError, match="on_failure is 'ignore', 'nan' or 'raise', not 'warn'"):
        cut_short(name, "warn")(np.ones(4))
