import mpmath
import numpy as np
import pytest
import scipy.linalg

import functrans as ft
from functrans.scipy import linalg
from tests.checks import close, nth
from tests.matrix_table import (
    Row,
    check_transforms,
    check_values,
    definite,
    dominant,
    options,
    regular,
)


def lu_solve(trans):
    return {
        "call": lambda f, a, b: f(linalg.lu_factor(a), b, trans),
        "reference": lambda a, b: np.linalg.solve([a, a.T, a.conj().T][trans], b),
    }


def eigh(f, *arrays, **settings):
    w, v = f(*arrays, **settings)
    return w, (v * w**2) @ v.conj().T


def schur(f, a, **settings):
    t, z = f(a, **settings)
    return (
        z @ t @ z.conj().T,
        abs(t * np.tri(5, k=-2, dtype=bool)),
        abs(t.diagonal()) @ np.ones(5, "f"),
    )


def like(a, *results):
    """SciPy's results, which for some functions are in double precision whatever `a` is."""
    return [np.asarray(x, a.dtype) for x in results]


ROWS = [
    *(
        Row("solve_triangular", ((n, n), dominant), shape, call=options(trans, lower, unit))
        for n in (3, 5)
        for shape, trans, lower, unit in [
            ((n,), 0, True, False),
            ((n, 2), "T", False, False),
            ((n, 2), 2, True, True),
            ((n,), 1, True, False),
        ]
    ),
    Row("solve_triangular", ((5, 5), dominant), (2, 5), call=lambda f, a, b: f(a, b.T)),
    Row("solve_triangular", ((5, 5), dominant), (2, 5, 3)),
    *(Row("cholesky", ((5, 5), dominant), call=options(lower)) for lower in (False, True)),
    Row("cho_factor", ((3, 3), definite), call=lambda f, a: f(a)[0] * np.tri(3, dtype=bool).T),
    *(
        Row(
            "cho_solve",
            ((5, 5), definite),
            (5, 2),
            call=lambda f, a, b, lower=lower: f(linalg.cho_factor(a, lower), b),
            reference=np.linalg.solve,
        )
        for lower in (False, True)
    ),
    *(Row("lu_factor", shape) for shape in [(4, 4), (6, 6), (6, 3)]),
    *(
        Row("lu", shape, call=options(permute))
        for shape in [(2, 4, 3), (5, 6)]
        for permute in (False, True)
    ),
    *(Row("lu_solve", ((5, 5), regular), (5, 2), **lu_solve(trans)) for trans in range(3)),
    *(
        Row("solve", ((5, 5), dominant), (5,), call=options(assume_a=kind))
        for kind in ("gen", "sym", "pos")
    ),
    Row("solve", ((3, 3), definite), (3, 2), call=options(lower=True, assume_a="her")),
    Row("inv", ((3, 3), regular)),
    Row("det", (3, 3), reference=np.linalg.det),
    Row("solve_sylvester", ((3, 3), dominant), (2, 2), (3, 2)),
    Row("eigh", ((4, 4), definite), call=eigh),
    Row(
        "eigh",
        ((4, 4), definite),
        ((4, 4), definite),
        call=lambda f, a, b: eigh(f, a, b, lower=False),
    ),
    Row("eigh", ((4, 4), definite), call=options(eigvals_only=True)),
    *(
        Row("qr", (5, 3), call=options(mode=mode, pivoting=pivoting), smooth=mode != "full")
        for mode, pivoting in [("full", False), ("economic", True), ("r", False)]
    ),
    Row("svd", (3, 4), call=options(compute_uv=False)),
    *(
        Row("schur", (5, 5), call=lambda f, a, k=k: schur(f, a, output=k), smooth=False)
        for k in ("real", "complex")
    ),
    *(
        Row("polar", shape, call=options(side))
        for shape, side in [((4, 3), "right"), ((3, 3), "left")]
    ),
    Row("expm", (2, 2)),
    Row("expm", ((2, 5, 5), lambda a: a * np.array([0.1, 3])[:, None, None])),
    Row(
        "expm_frechet",
        (3, 3),
        (3, 3),
        reference=lambda a, e: like(a, *scipy.linalg.expm_frechet(a, e)),
    ),
    Row("sqrtm", ((2, 5, 5), dominant), call=lambda f, a: f(a) + 0j),
    Row("block_diag", (2, 3), (), (2,), (0, 1)),
    Row("block_diag", (2, 1, 2), (2, 2)),
    *(Row(name, *shapes) for name in ("toeplitz", "hankel") for shapes in ([(3,)], [(3,), (4,)])),
    *(Row(name, (2, 4)) for name in ("circulant", "companion", "fiedler")),
    Row("leslie", (3,), (2,)),
    *(
        Row("convolution_matrix", (4,), call=options(n, mode))
        for n in (2, 6)
        for mode in ("full", "same", "valid")
    ),
    *(Row(name, call=options(4)) for name in "dft hadamard helmert hilbert invhilbert".split()),
    *(Row(name, call=lambda f: f(4) * 1.0) for name in ("pascal", "invpascal")),
]


def test_every_function_has_a_row():
    assert {row.name for row in ROWS} == set(linalg.__all__)


@pytest.mark.parametrize("dtype", "dF")
def test_values_are_scipys(run, dtype):
    check_values(ROWS, linalg, scipy.linalg, dtype, run)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_transforms(row):
    with ft.disable_jit():
        check_transforms(row, linalg, complex)


def test_matrix_functions_have_derivatives_at_repeated_eigenvalues(run):
    turn = np.array([[0.0, -1], [1, 0]])
    cosine = lambda t: linalg.expm(t * turn)[0, 0]
    root = lambda t: linalg.sqrtm(np.eye(2) + t * np.eye(2))[0, 0].real
    sine = lambda t: linalg.polar(np.eye(2) + t * turn)[0][1, 0]
    found = run(lambda t: [nth(cosine, 2)(t), nth(root, 2)(t), nth(sine, 3)(t)])(0.0)
    close(found, [-1, -0.25, -3])


def test_expm_beyond_its_limit_has_no_finite_value_or_slope():
    limited = lambda t: linalg.expm(t * np.eye(2), max_squarings=16)[0, 0]
    assert np.isnan(ft.value_and_grad(limited)(-1e9)).all()


@pytest.mark.parametrize("dtype", "fd")
def test_expm_is_right_in_each_entry_whatever_the_units_and_rates(run, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    fast, units = 4 / info.eps, 2.0 ** (info.nmant * np.array([0, 0.7, -0.9]))
    a = np.array(
        [
            rng.normal(size=(3, 3)) * units / units[:, None],
            np.array([[0, 1, 0], [-1, 0, 1], [0, -1, 0]]) * units[:, None] / units,
            [[-fast, fast, 0], [1, -3, 2], [0, 0.5, -0.5]],
            [[-fast, 0, 0], [fast, -1e-3, 0], [0, 1e-3, -2]],
            [[1, fast, 0], [0, -1, fast], [0, 0, -20]],
        ],
        dtype,
    )
    with mpmath.workdps(60):
        expected = [mpmath.expm(mpmath.matrix(x.tolist())).tolist() for x in a]
    close(run(linalg.expm)(a), np.array(expected, float).astype(dtype), 100 * info.eps)


@pytest.mark.parametrize("pattern", [[[0, 1], [-1, 0]], [[-1, 1], [1, -1]], [[1j, 0], [0, 0]]])
def test_expm_is_nan_where_rounding_leaves_no_digits(pattern):
    value, slope = ft.jvp(lambda t: linalg.expm(t * np.array(pattern)), (1e18,), (1.0,))
    assert np.isnan(value).all() and np.isnan(slope).all()


@pytest.mark.parametrize("dtype", "fd")
def test_sqrtm_of_a_projector_is_itself(run, dtype):
    rng, n = np.random.default_rng(0), 6
    skewed = [rng.normal(size=(2, n, rank)) / 3 + np.eye(n, rank) for rank in range(1, n)]
    apart = np.pad(np.array([[0, 1, 1], [0, 1, 1], [0, 0, 0]]), (0, n - 3))
    a = [np.ones((n, n)) / n, apart, *(x @ np.linalg.solve(y.T @ x, y.T) for x, y in skewed)]
    a = np.array(a, dtype)
    close(run(linalg.sqrtm)(a), a + 0j, atol=10 * np.finfo(dtype).eps ** 0.5)


def test_sqrtm_puts_repeated_negative_eigenvalues_on_one_side_of_the_cut():
    v = np.random.default_rng(0).normal(size=(8, 4, 4, 2)) @ [0.3, 0.3j] + np.eye(4)
    similar = lambda w: v * np.array(w) @ np.linalg.inv(v)
    close(linalg.sqrtm(similar([-1, -1, -1, 4])), similar([1j, 1j, 1j, 2]), atol=1e-12)
    close(linalg.sqrtm(np.diag([-1 - 1e-30j, 1e-40])), np.diag([-1j, 1e-20]))


def test_sqrtm_of_singular_matrices():
    close(linalg.sqrtm(np.diag([0.0, 0, 4])), np.diag([0, 0, 2]))
    assert not np.isfinite(linalg.sqrtm(np.eye(2, k=1))).all()


def test_a_pivot_out_of_range_is_refused(run):
    with pytest.raises(IndexError, match="pivot 7"):
        run(linalg.lu_solve)((np.eye(2), np.array([7, 1])), np.ones(2))
