import itertools

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import lapack

import functrans as ft
from functrans.lax import linalg
from tests.lax.table import Row, check_row, names, normal

A = normal(3, 3) + 3 * np.eye(3)
COMPLEX, TALL = A + 1j * normal(3, 3), normal(4, 3)


def triangular(left, lower, transpose, b):
    def expected(a, b):
        a = np.conj(np.tril(a) if lower else np.triu(a))
        inverse = np.linalg.inv(a.T if transpose else a)
        return inverse @ b if left else b @ inverse

    settings = {"left_side": left, "lower": lower, "transpose_a": transpose, "conjugate_a": True}
    call = lambda f, a, b: f(a, b, **settings)
    return Row("triangular_solve", expected, (COMPLEX, b), call, smooth=lower and transpose)


def tridiagonal(dl, d, du, b):
    return np.linalg.solve(np.diag(dl[1:], -1) + np.diag(d) + np.diag(du[:-1], 1), b)


def lu(a):
    rows = np.argsort(scipy.linalg.lu(a, p_indices=True)[0]).astype("i4")
    factors, pivots = scipy.linalg.lu_factor(a)
    return factors, pivots.astype("i4"), rows


def unsigned(pair):
    return abs(pair[0]), pair[1]


def options(**settings):
    return lambda f, *arrays: f(*arrays, **settings)


def by_lapack(name, a, *arguments, **settings):
    return lapack.get_lapack_funcs(name, [a])(a, *arguments, **settings)


def pivoted(a):
    q, r, order = scipy.linalg.qr(a, mode="economic", pivoting=True)
    return q, r, order.astype("i4")


def reflected(left, transpose, a):
    def expected(a, c):
        q = np.linalg.qr(a, "complete")[0]
        q = q.conj().T if transpose else q
        return q @ c if left else c @ q

    call = lambda f, a, c: f(*linalg.geqrf(a), c, left=left, transpose=transpose)
    c = normal(len(a), 2).astype(a.dtype)
    return Row("ormqr", expected, (a, c if left else c.T), call, smooth=False)


def reduced(a, lower):
    name = "hetrd" if a.dtype.kind == "c" else "sytrd"
    expected = lambda a: by_lapack(name, a, lower=lower)[:4]
    return Row("tridiagonal", expected, (a,), options(lower=lower), smooth=False)


def eigenvectors(a, left, right):
    settings = options(compute_left_eigenvectors=left, compute_right_eigenvectors=right)
    expected = lambda a: [x + 0j for x in scipy.linalg.eig(a, left=left, right=right)]
    return Row("eig", expected, (a,), settings, smooth=a is COMPLEX)


def updated(r, w):
    return np.linalg.cholesky(np.triu(r).T @ np.triu(r) + np.outer(w, w)).T


SPIRAL = np.array([[1, -2, 0.3], [3, 1, 0.1], [0.2, 0.5, 4]])
ROWS = [
    Row("cholesky_update", updated, (abs(A), TALL[0])),
    eigenvectors(COMPLEX, True, True),
    eigenvectors(SPIRAL, True, True),
    eigenvectors(SPIRAL, True, False),
    Row(
        "eigh",
        lambda a: [x[..., 1:] for x in np.linalg.eigh(a, "U")[::-1]],
        (A,),
        options(lower=False, symmetrize_input=False, subset_by_index=(1, 3)),
    ),
    Row("geqrf", lambda a: by_lapack("geqrf", a)[:2], (TALL.T,), smooth=False),
    Row(
        "geqp3",
        lambda a: by_lapack("geqp3", a)[:3],
        (COMPLEX,),
        lambda f, a: f(a, np.zeros(3, int)),
        smooth=False,
    ),
    Row("hessenberg", lambda a: by_lapack("gehrd", a)[:2], (COMPLEX,), smooth=False),
    Row("hessenberg", lambda a: (a, np.zeros(0)), (A[:1, :1],), smooth=False),
    Row(
        "householder_product",
        lambda a: np.linalg.qr(a)[0],
        (TALL,),
        lambda f, a: f(*linalg.geqrf(a)),
        smooth=False,
    ),
    Row(
        "lu_pivots_to_permutation",
        lambda p: np.int32({(3, 2): [3, 2, 1, 0], (2, 3): [2, 3, 0, 1]}[tuple(p)]),
        (np.array([3, 2]),),
        lambda f, p: f(p, 4),
    ),
    *(reflected(left, left, TALL) for left in (False, True)),
    reflected(False, True, COMPLEX[:2]),
    Row("qr", pivoted, (TALL,), options(pivoting=True, full_matrices=False)),
    Row("schur", scipy.linalg.schur, (SPIRAL,), smooth=False),
    Row(
        "svd",
        lambda a: scipy.linalg.svd(a, lapack_driver="gesvd"),
        (COMPLEX[:2],),
        options(algorithm=linalg.SvdAlgorithm.QR),
        smooth=False,
    ),
    Row(
        "svd",
        lambda a: np.linalg.svdvals(a)[:2],
        (TALL,),
        options(compute_uv=False, subset_by_index=(0, 2)),
    ),
    Row(
        "symmetric_product",
        lambda a, c: 2 * a @ a.T + 3 * (np.tril(c) + np.tril(c, -1).T),
        (TALL.T, A),
        options(alpha=2, beta=3, symmetrize_output=True),
    ),
    reduced(A, True),
    reduced(COMPLEX, False),
    Row("cholesky", np.linalg.cholesky, (A @ A.T,)),
    Row(
        "eigh", lambda a: unsigned(np.linalg.eigh(a)[::-1]), (A @ A.T,), lambda f, a: unsigned(f(a))
    ),
    Row("lu", lu, (TALL,)),
    Row("qr", lambda a: np.linalg.qr(a, "complete"), (TALL,), smooth=False),
    Row("svd", np.linalg.svdvals, (TALL,), lambda f, a: f(a, compute_uv=False)),
    *(
        triangular(left, lower, transpose, TALL.T if left else TALL)
        for left, lower, transpose in itertools.product([False, True], repeat=3)
    ),
    triangular(False, False, False, A[0]),
    Row("tridiagonal_solve", tridiagonal, (*normal(3, 5), normal(5, 2))),
    Row("tridiagonal_solve", tridiagonal, (*normal(3, 1), normal(1, 2)), smooth=False),
    # Elimination without pivoting would divide by this diagonal.
    Row(
        "tridiagonal_solve", tridiagonal, (TALL[:, 0], np.zeros(4), TALL[:, 1], TALL), smooth=False
    ),
]


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_against_numpy(row):
    check_row(linalg, row)


def test_every_function_has_a_row():
    assert set(filter(str.islower, linalg.__all__)) == set(names(ROWS))


def test_a_perturbed_tridiagonal_solve_finds_the_null_vector(run):
    off, main = -np.ones(3), np.array([1.0, 2, 1])
    solve = lambda b: linalg.tridiagonal_solve(off, main, off, b, perturb_singular=True)
    x = run(solve)(np.eye(3, 1))
    assert 1e14 < abs(x[0, 0]) < 1e17
    np.testing.assert_allclose(x / x[0], 1)


def test_no_reflections_are_the_identity(run):
    np.testing.assert_array_equal(run(linalg.ormqr)(TALL, np.zeros(0), TALL), TALL)
    np.testing.assert_array_equal(run(linalg.householder_product)(TALL, np.zeros(0)), np.eye(4, 3))
    order = run(lambda a: linalg.qr(a, pivoting=True)[2])(np.zeros((2, 0, 3)))
    assert order.tolist() == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: linalg.householder_product(TALL.T, A[0]),
        lambda: linalg.ormqr(TALL, A[0], A),
        lambda: linalg.ormqr(TALL, TALL[:, 0], TALL),
        lambda: linalg.geqp3(TALL, np.zeros(4, int)),
        lambda: linalg.lu_pivots_to_permutation(np.zeros(4, int), 3),
        lambda: linalg.cholesky_update(A, TALL[:, 0]),
        lambda: linalg.symmetric_product(TALL, A),
    ],
)
def test_shapes_that_lapack_would_overrun_are_refused(call):
    with pytest.raises(ValueError, match="needs"):
        call()


def test_packed_forms_refuse_to_be_differentiated():
    with pytest.raises(ft.errors.DifferentiationError):
        ft.grad(lambda a: linalg.hessenberg(a)[0][0, 0])(A)
