import itertools

import numpy as np
import pytest
import scipy.linalg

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


ROWS = [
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
    assert set(linalg.__all__) == set(names(ROWS))
