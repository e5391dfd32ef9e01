import itertools
import subprocess
import sys

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import linalg
from functrans.primitives.linalg import triangular
from tests.checks import check, close, nth
from tests.matrix_table import (
    Row,
    check_transforms,
    check_values,
    definite,
    dominant,
    options,
    regular,
)

INF = np.inf


def eigh(f, a, **settings):
    w, v = f(a, **settings)
    return w, (v * w**2) @ v.conj().mT


def eig(f, a):
    w, v = f(a)
    return w + 0j, (v + 0j) ** 2


def svd(f, a, **settings):
    u, s, vh = f(a, **settings)
    k = s.shape[-1]
    return (
        s,
        (u[..., :k] * s[..., None, :] ** 2) @ vh[..., :k, :],
        u @ u.conj().mT,
        vh.conj().mT @ vh,
    )


def lstsq(a, b, rcond=None):
    x, _, rank, s = np.linalg.lstsq(a, b, rcond)
    return x, np.sum(np.abs(b - a @ x).reshape(len(b), -1) ** 2, 0), np.int64(rank), s


SQUARES = [(0, 0), (1, 1), (2, 2), (2, 3, 3), (4, 4), (2, 6, 6)]
OBLONGS = [(3, 3), (5, 2), (2, 2, 4), (0, 2), (2, 0)]
ROWS = [
    *(Row(name, (shape, regular)) for name in ("det", "slogdet", "inv") for shape in SQUARES),
    *(Row("cholesky", (shape, definite)) for shape in SQUARES),
    *(Row("cholesky", ((n, n), definite), call=options(upper=True)) for n in (2, 5)),
    *(
        Row("solve", ((*stack, n, n), regular), (*others, n, *columns))
        for n in (2, 5)
        for stack, others, columns in [
            ((), (), ()),
            ((2,), (), (3,)),
            ((2, 1), (3, 1, 2), (2,)),
            ((), (), (0,)),
        ]
    ),
    *(Row("eigh", ((n, n), definite), call=eigh) for n in (0, 1, 5)),
    Row(
        "eigh",
        (3, 3),
        call=lambda f, a: eigh(f, a, UPLO="U", symmetrize_input=False),
        reference=lambda a: eigh(np.linalg.eigh, a, UPLO="U"),
    ),
    Row("eigvalsh", ((2, 3, 3), definite)),
    *(Row("eig", shape, call=eig) for shape in [(0, 0), (2, 5, 5)]),
    Row("eigvals", (4, 4), call=lambda f, a: f(a) + 0j),
    *(Row("svd", shape, call=lambda f, a: svd(f, a, full_matrices=False)) for shape in OBLONGS),
    *(Row("svd", shape, call=svd, smooth=False) for shape in OBLONGS[1:]),
    *(Row(name, shape) for name in ("svdvals", "qr", "pinv") for shape in OBLONGS),
    *(
        Row("qr", shape, call=options(mode), smooth=False)
        for mode in ("complete", "raw", "r")
        for shape in OBLONGS[1:3]
    ),
    Row("pinv", (4, 5), call=options(rtol=0.45)),
    Row("pinv", ((3, 3), definite), call=options(hermitian=True)),
    Row("lstsq", (5, 3), (5,), reference=lstsq),
    Row("lstsq", (3, 5), (3, 2), reference=lstsq),
    Row("lstsq", (5, 4), (5, 2), call=options(0.45), reference=lambda a, b: lstsq(a, b, 0.45)),
    *(Row("norm", (3, 5), call=options(p, 1)) for p in (None, 0, 1, 3, -1.5, INF, -INF)),
    *(
        Row("norm", (3, 2, 4), call=options(p, (2, 0), True))
        for p in ("fro", "nuc", 1, -1, 2, -2, INF, -INF)
    ),
    *(Row("norm", shape) for shape in [(), (0,), (2, 3, 4)]),
    Row("vector_norm", (2, 3, 4), call=options(axis=(0, 2), ord=3, keepdims=True)),
    Row("matrix_norm", (2, 3, 4)),
    *(Row("cond", ((2, 3, 3), regular), call=options(p)) for p in (None, -2, 1, "fro")),
    Row("matrix_rank", (2, 4, 2), call=lambda f, a: f(a @ a.mT), smooth=False),
    Row("matrix_rank", (4, 5), call=options(tol=1.5), smooth=False),
    *(Row("matrix_power", ((2, 3, 3), dominant), call=options(n)) for n in (-2, 0, 1, 5)),
    Row("tensorinv", ((6, 6), regular), call=lambda f, a: f(a.reshape(2, 3, 6))),
    Row(
        "tensorsolve",
        ((6, 6), regular),
        (6,),
        call=lambda f, a, b: f(a.reshape(2, 3, 6), b, (0, 1)),
    ),
    Row("multi_dot", (2,), (2, 5), (5, 3), (3, 4), call=lambda f, *xs: f(xs)),
    Row("multi_dot", (4, 2), (2,), call=lambda f, *xs: f(xs)),
    *(Row(name, (2, 3), (3,)) for name in ("cross", "matmul", "vecdot")),
    *(Row(name, (2, 3, 4), call=options(offset=1)) for name in ("diagonal", "trace")),
    Row("matrix_transpose", (2, 3, 4)),
    Row("outer", (2,), (3,)),
    Row("tensordot", (2, 3, 4), (3, 4)),
]


def test_every_function_has_a_row():
    assert {row.name for row in ROWS} == set(filter(str.islower, linalg.__all__))


@pytest.mark.parametrize("dtype", "fdFD")
def test_values_are_numpys(dtype):
    check_values(ROWS, linalg, np.linalg, dtype, lambda f: f)


@pytest.mark.parametrize("dtype", "dF")
def test_compiled_values_are_numpys(dtype):
    check_values(ROWS, linalg, np.linalg, dtype, ft.jit)


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_transforms(row, dtype):
    check_transforms(row, linalg, dtype)


def test_any_layout_and_integers_give_the_clean_result(run):
    a, b = regular(np.arange(36).reshape(6, 6) % 5).astype(np.int8), np.arange(6)
    solve, expected = run(linalg.solve), np.linalg.solve(a, b)
    for odd in (a, np.asfortranarray(a, float), a.astype(">f8"), np.repeat(a * 1.0, 2, 1)[:, ::2]):
        check(solve(odd, b), expected)


@pytest.mark.parametrize("n", [2, 6])
def test_a_matrix_with_no_answer_spoils_only_its_own_result(run, n):
    a = np.stack([np.ones((n, n)), 4 * np.eye(n)])
    function = lambda a: (linalg.inv(a), linalg.cholesky(a), linalg.slogdet(a), linalg.cond(a, 1))
    inverse, factor, (sign, size), condition = run(function)(a)
    assert not np.isfinite(inverse[0]).all()
    np.testing.assert_array_equal(factor, [np.tril(np.full((n, n), np.nan)), 2 * np.eye(n)])
    close(inverse[1], np.eye(n) / 4)
    close([sign, size, condition], [[0, 1], [-INF, n * np.log(4)], [INF, 1]])


@pytest.mark.parametrize("n", [3, 40])
def test_input_that_is_not_finite_is_safe(run, n, capfd):
    a = np.stack([np.eye(n)] * 3)
    a[0, 1, 0], a[1, 1, 0] = np.nan, INF
    names = "eigvalsh eigvals svdvals pinv cholesky inv det".split()
    *iterative, factor, inverse, det = run(lambda a: [getattr(linalg, k)(a) for k in names])(a)
    for result in iterative:
        assert np.isnan(result[:2]).all() and np.isfinite(result[2]).all()
    assert np.isnan(factor[:2, -1]).all() and np.isnan(inverse[0]).any() and np.isnan(det[0])
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [0, 1e-320, 1e308, INF, np.nan])
def test_no_function_warns(fill):
    for row in ROWS:
        # These rows do arithmetic of their own, with NumPy's warnings.
        if row.name not in ("eig", "eigh", "svd", "matrix_rank"):
            row.of(linalg)(*(np.copysign(fill, x) for x in row.sample(float)))


def det_partials(a, order):
    """The determinant is linear in each row, so a derivative replaces rows by unit vectors."""
    n = len(a)
    result = np.zeros((n, n) * order)
    for rows in itertools.permutations(range(n), order):
        for columns in itertools.permutations(range(n), order):
            b = a.copy()
            b[[*rows]] = np.eye(n)[[*columns]]
            result[tuple(itertools.chain(*zip(rows, columns)))] = np.linalg.det(b)
    return result


@pytest.mark.parametrize("n", [3, 5])
def test_det_has_its_gradient_and_hessian_at_every_rank(run, n):
    function = run(lambda a: (ft.grad(linalg.det)(a), ft.hessian(linalg.det)(a)))
    rng = np.random.default_rng(0)
    products = [rng.integers(-2, 3, (n, k)) @ rng.integers(-2, 3, (k, n)) for k in range(n + 1)]
    for a in [*products, np.eye(n), np.diag(np.arange(n)), np.eye(n, k=1)]:
        for order, found in enumerate(function(a * 1.0), 1):
            close(found, det_partials(a * 1.0, order), atol=1e-9)


def test_third_derivative_of_det_is_right_or_not_finite():
    third = nth(lambda t, a: linalg.det(a + t * np.eye(5)), 3)
    close(third(0.0, np.eye(5)), 60.0)
    nearly_singular = third(0.0, np.diag([1e-12, 1, 1, 1, 1]))
    assert np.isnan(nearly_singular) or nearly_singular == pytest.approx(36)


@pytest.mark.parametrize("n", [4, 6])
def test_gradient_of_a_singular_det_with_mixed_scales_is_right_in_each_entry(run, n):
    gradient, scales = run(ft.grad(linalg.det)), 2.0 ** np.r_[60, -70, 1 : n - 1]
    one_zero, two_zeros = np.diag(np.arange(n)[::-1]), np.diag(np.arange(n) % (n - 1))
    chain = np.eye(n, k=1) + np.eye(n, k=2)
    for a in (one_zero, two_zeros, chain, chain[::-1]):
        expected = det_partials(a * 1.0, 1).round() * scales.prod() / scales
        close(gradient(a * scales), expected, 1e-14)


def test_det_keeps_its_range(run):
    close(run(linalg.det)(np.diag([1e200, 1e200, 1e-150, -1e-150])), -1e100)
    slopes = run(ft.grad(linalg.det))(np.diag([1e-200, 1e-200, 1, 1, 1]))
    close(slopes, np.diag([1e-200, 1e-200, 0, 0, 0]))


@pytest.mark.parametrize(
    ("dtype", "scale"), [("d", 1e-310), ("d", 1e200), ("f", 1e-30), ("f", 1e30)]
)
def test_norm_keeps_its_range(run, dtype, scale):
    x = np.array([3 * scale, -4 * scale], dtype)
    (length, slope), cubic = run(lambda x: (ft.value_and_grad(linalg.norm)(x), linalg.norm(x, 3)))(
        x
    )
    close([length, cubic], [5 * scale, 91 ** (1 / 3) * scale], 1e-6)
    close(slope, [0.6, -0.8], 1e-6)


def test_lstsq_keeps_its_range():
    x, _, _, s = linalg.lstsq(np.diag([2e-310, 1e-310]), np.full(2, 2e-310))
    close([x, s], [[1, 2], [2e-310, 1e-310]], 1e-12)


def test_hessian_of_a_squared_norm_at_zero_is_right_or_not_finite(run):
    for second in (ft.jacfwd, ft.jacrev):
        found = run(second(ft.grad(lambda x: linalg.norm(x) ** 2)))(np.zeros(2))
        assert np.all(~np.isfinite(found) | (found == 2 * np.eye(2)))


def test_eigenvalues_repeated_up_to_rounding(run):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    a = rotation * [1, 1, 4] @ rotation.T

    def gradients(a):
        leading = lambda a: (lambda w, v: w[-1] * v[0, -1] ** 2)(*linalg.eigh(a))
        squared = lambda a: (lambda w, v: ((v * w**2) @ v.T)[0, 0])(*linalg.eigh(a))
        return ft.grad(leading)(a), ft.grad(squared)(a)

    leading, squared = run(gradients)(a)
    close(np.trace(leading), rotation[0, -1] ** 2)
    expected = np.outer(np.eye(3)[0], a[0]) + np.outer(a[0], np.eye(3)[0])
    assert np.all(~np.isfinite(squared) | np.isclose(squared, expected))


TIED = np.diag([1.0, 1, 3])


@pytest.mark.parametrize(
    "leading",
    [
        lambda a: linalg.eigh(a)[1][:, -1],
        lambda a: ft.jit(linalg.eigh)(a)[1].T[::-1][0],
        lambda a: (lambda w, v: v[:, jnp.argsort(-w)][:, 0])(*linalg.eigh(a)),
        lambda a: (lambda w, v: v.real[:, jnp.argmax(w.real)])(*linalg.eig(a)),
        lambda a: linalg.svd(a)[0][:, 0],
        lambda a: linalg.svd(jnp.vstack([a - np.eye(3), np.zeros(3)]), False)[0][:3, 0],
        lambda a: linalg.svd(a + 0j)[2][0].real,
    ],
)
def test_a_simple_vector_has_a_gradient_while_other_values_tie_exactly(leading):
    """It turns towards each other vector by the coupling over the gap, which is 2."""
    loss = lambda t: (lambda v: v[0] * v[2])(leading(TIED + t * (1 - np.eye(3))))
    for derivative in (ft.grad, ft.jacfwd):
        close(derivative(loss)(0.0), 0.5)


def test_a_tied_vector_has_no_gradient_even_if_its_cotangent_is_zero(run):
    logarithm = lambda a: (lambda w, v: (v * jnp.log(w)) @ v.T)(*linalg.eigh(a))[0, 1]
    assert np.isnan(run(ft.grad(logarithm))(TIED)[0, 1])


@pytest.mark.parametrize("shape", [(2, 34_000_000), (34_000_000, 2)])
@pytest.mark.parametrize(
    "function",
    [
        linalg.pinv,
        lambda a: linalg.pinv(a, 0.1),
        lambda a: linalg.lstsq(a, a[:, 0])[0],
        lambda a: linalg.svd(a, full_matrices=False)[0],
        lambda a: linalg.qr(a)[0],
        lambda a: ft.scipy.linalg.qr(a, mode="economic", pivoting=True)[0],
        lambda a: ft.scipy.linalg.lu(a, permute_l=True)[0],
        lambda a: ft.scipy.linalg.polar(a, "left" if len(a) == 2 else "right")[0],
    ],
)
def test_the_gradient_of_a_long_matrix_needs_no_square_of_its_length(function, shape):
    gradient, a = ft.grad(lambda a: function(a).sum()), ft.ShapeDtypeStruct(shape, float)
    # Lowering also sizes LAPACK's workspace, and refuses one of 2**31 elements.
    assert ft.jit(gradient).lower(a).as_text()
    eqns = ft.make_jaxpr(gradient)(a).jaxpr.eqns
    assert max(var.type.size for eqn in eqns for var in eqn.outvars) == np.prod(shape)


def test_lapack_is_reached_without_importing_scipys_package():
    code = (
        "import sys, numpy, functrans as ft\n"
        "ft.jit(ft.scipy.linalg.cholesky)(numpy.eye(6))\n"
        "assert 'scipy.linalg' not in sys.modules\n"
        "import scipy.linalg\n"
        "assert scipy.linalg.cython_lapack.__pyx_capi__ and scipy.linalg.cython_blas.__pyx_capi__\n"
        "assert scipy.linalg.expm([[0.0]]) == ft.numpy.linalg.det(numpy.eye(6))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pseudo_inverse_has_derivatives_at_repeated_and_zero_singular_values(run):
    a = np.diag([1.0, 1, 0])
    for rtol in (None, 1e-6):
        total = lambda t, rtol=rtol: jnp.sum(linalg.pinv(t * a, rtol))
        close(run(lambda t, f=total: [nth(f, 1)(t), nth(f, 2)(t)])(2.0), [-0.5, 0.5])


def test_cholesky_derivatives_by_halves(monkeypatch):
    monkeypatch.setattr(triangular, "SPLIT_SIZE", 4)
    check_transforms(Row("cholesky", ((2, 11, 11), definite)), linalg, complex)


def test_a_large_log_determinant_has_the_inverse_as_its_gradient(run):
    (a,) = Row("cholesky", ((257, 257), definite)).sample(float)
    log_determinant = lambda a: 2 * jnp.sum(jnp.log(jnp.diag(linalg.cholesky(a))))
    close(run(ft.grad(log_determinant))(a), np.linalg.inv(a), atol=1e-13)


def test_a_gradient_factorises_once():
    loss = lambda a, b: b @ linalg.solve(a, b) + linalg.slogdet(a)[1] + linalg.inv(a)[0, 0]
    jaxpr = ft.make_jaxpr(ft.grad(loss))(np.eye(6), np.ones(6)).jaxpr
    assert [eqn.primitive.name for eqn in jaxpr.eqns].count("lu") == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.inv(np.ones((2, 3))), np.linalg.LinAlgError, "square"),
        (lambda: linalg.svd(np.ones(3)), np.linalg.LinAlgError, "needs a matrix"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), ValueError, "do not match"),
        (lambda: linalg.solve(np.eye(2), 1.0), ValueError, "do not match"),
        (lambda: linalg.norm(np.ones(3), "fro"), ValueError, "for vectors"),
        (lambda: linalg.norm(np.eye(3), 3), ValueError, "for matrices"),
        (lambda: linalg.multi_dot([np.eye(2), np.ones((1, 2))]), ValueError, "chain"),
        (
            lambda: ft.jacfwd(linalg.svd)(np.eye(3, 2)),
            ft.errors.DifferentiationError,
            "full_matrices",
        ),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
