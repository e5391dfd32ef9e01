import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, sparse
from functrans.scipy.sparse.linalg import bicgstab, cg, gmres

rng = np.random.default_rng(0)
A = scipy.sparse.random_array((7, 5), density=0.3, rng=1)
B = scipy.sparse.random_array((7, 5), density=0.3, rng=2)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
def test_any_format_comes_back_from_scipy(layout):
    for given in (A, scipy.sparse.coo_matrix(A), (9 * A).astype(int)):
        found = sparse.from_scipy(given.asformat(layout))
        assert found.dtype == np.float64
        assert_allclose(found.to_scipy().toarray(), given.toarray())


def test_unsorted_and_repeated_entries_are_added_and_left_as_they_were():
    given = scipy.sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), (1, 2))
    found = sparse.from_scipy(given)
    assert given.indices.tolist() == [1, 0, 1]
    given.data[:] = 0
    assert found.data.tolist() == [2, 4]


def test_operations_agree_with_dense_matrices(run):
    x, y, stack = rng.normal(size=5), rng.normal(size=(2, 7)), rng.normal(size=(3, 5, 2))

    def operations(a, b):
        dense = a @ x, y @ a, jnp.asarray(y) @ a, a.T @ y.T, a @ stack, a @ (1j * x)
        return *dense, a + b, a - b, sum([a, a]), -a / 2, np.float64(2) * a, a * x, a.T @ b

    def diagonals(a):
        return [a.diagonal(k) for k in (-9, -1, 0, 2)]

    f = lambda a, b: [*operations(a, b), *diagonals(a)]
    found = run(f)(sparse.from_scipy(A), sparse.from_scipy(B))
    for got, want in zip(found, f(A.toarray(), B.toarray()), strict=True):
        assert_allclose(got.todense() if isinstance(got, sparse.Matrix) else got, want, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_product_is_shared_among_threads(dtype):
    a = scipy.sparse.random_array((30_001, 999), density=0.01, rng=1, dtype=dtype)
    x = rng.uniform(size=999).astype(dtype)
    assert_allclose(ft.jit(lambda m: m @ x)(sparse.from_scipy(a)), a @ x, 1e-5, strict=True)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (2, 3)])
def test_a_matrix_may_have_no_entries(run, shape):
    def f(x, y):
        a = sparse.from_triplets([], [], [], shape)
        return a @ x, y @ a, a.T.todense(), (a + a).diagonal()

    found = run(f)(np.ones(shape[1]), np.ones(shape[0]))
    for got, want in zip(found, [shape[0], shape[1], shape[::-1], min(shape)]):
        assert_allclose(got, np.zeros(want), strict=True)


def test_a_matrix_passes_through_transforms_and_loops(run):
    a, x = sparse.from_scipy(A), rng.normal(size=5)
    slope = run(ft.grad(lambda a: jnp.sum(a @ x)))(a)
    assert_allclose(slope.todense(), (A.toarray() != 0) * x)
    doubled = run(lambda a: lax.fori_loop(0, 3, lambda _, a: a + a, a))(a)
    assert_allclose(doubled.todense(), 8 * A.toarray())
    stack = run(ft.vmap(lambda s: s * a))(np.arange(3.0))
    assert_allclose(run(ft.vmap(lambda a: a @ x))(stack), np.outer(range(3), A @ x))
    with pytest.raises(ValueError, match="a stack"):
        stack.todense()


def test_equal_patterns_share_a_compilation_and_others_do_not():
    traced = []
    f = ft.jit(lambda a: traced.append(a) or a @ np.ones(5))
    for a in (A, 2 * A, B):
        assert_allclose(f(pickle.loads(pickle.dumps(sparse.from_scipy(a)))), a.sum(1))
    assert len(traced) == 2


@pytest.mark.parametrize("solver", [cg, gmres, bicgstab])
def test_krylov_solvers_take_it(solver):
    a, b = A.T @ A + scipy.sparse.eye_array(5), rng.normal(size=5)
    for given in (a, sparse.from_scipy(a)):
        assert_allclose(a @ solver(given, b, tol=1e-12)[0], b)


def test_a_notebook_shows_the_pattern():
    picture = ElementTree.fromstring(sparse.from_scipy(A)._repr_svg_())
    assert picture.find(".//{*}path").get("d").count("M") == A.nnz


@pytest.mark.parametrize(
    "f", [lambda u: A @ u, lambda u: u @ A.T, lambda u: jnp.dot(A, u), lambda u: ft.jit(len)(A)]
)
def test_a_scipy_matrix_in_traced_code_names_the_way(f):
    with pytest.raises(TypeError, match="from_scipy"):
        ft.jit(f)(np.ones(5))


def damaged():
    a = A.tocsr()
    a.indices[0] = 99
    return a


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda a: a @ np.ones(7), ValueError, r"right operand has the shape \(7,\)"),
        (lambda a: np.ones(5) @ a, ValueError, "left operand"),
        (lambda a: a @ a, ValueError, "left operand"),
        (lambda a: a + a.T, ValueError, r"the right \(5, 7\)"),
        (lambda a: a + 1.0, TypeError, "todense"),
        (lambda a: a * np.ones(7), ValueError, "the scale"),
        (lambda a: sparse.Matrix([1.0], a.pattern), ValueError, "data has the shape"),
        (lambda a: sparse.from_scipy(np.eye(2)), TypeError, "a must be a SciPy"),
        (lambda a: sparse.from_scipy(damaged()), ValueError, "a is damaged"),
        (lambda a: sparse.from_triplets([1], [2], [0], (2, 2)), IndexError, "rows has 2"),
        (lambda a: sparse.from_triplets([1], [0], [-1], (2, 2)), ValueError, "columns has -1"),
        (lambda a: sparse.from_triplets([1], [0.0], [0], (2, 2)), TypeError, "rows must be int"),
        (lambda a: sparse.from_triplets([1, 2], [0], [0], (2, 2)), ValueError, "one shape"),
        (lambda a: sparse.from_triplets([1], [0], [0], 2), ValueError, "shape must be"),
        (
            lambda a: ft.jit(lambda at: sparse.from_triplets([1], at, [0], (2, 2)))(np.array([0])),
            TypeError,
            "rows.*argument at",
        ),
    ],
)
def test_bad_arguments_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call(sparse.from_scipy(A))
