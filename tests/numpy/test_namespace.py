"""Dtypes, NumPy's dispatch protocols and the Array API."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.special

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import dtypes, signatures
from tests.checks import check, same

SCALAR_TYPES = [name for name in dtypes.__all__ if type(getattr(jnp, name)) is dtypes.ScalarType]


@pytest.mark.parametrize("name", SCALAR_TYPES)
def test_a_scalar_type_converts_tracers_and_serves_as_a_dtype(name):
    ours = getattr(jnp, name)
    theirs = {"float_": np.float64, "complex_": np.complex128}.get(name) or getattr(np, name)
    same(ft.vmap(ours)(np.array([0.0, 2.5])), np.array([0.0, 2.5]).astype(theirs))
    assert np.zeros(1, ours).dtype == theirs == ours == np.dtype(theirs) == ours
    assert (ours != theirs) is False
    assert {theirs: 1}[ours] and isinstance(theirs(1), ours)
    assert jnp.issubdtype(ours, jnp.generic) and jnp.issubdtype(theirs, ours)
    assert pickle.loads(pickle.dumps(ours)) is ours


def test_questions_about_types():
    def ask(x, number):
        assert isinstance(x, jnp.ndarray) and jnp.iterable(x)
        assert (jnp.shape(x), jnp.ndim(x), jnp.size(x), jnp.size(x, -1)) == ((2, 3), 2, 6, 3)
        assert jnp.result_type(x, number) == jnp.result_type(jnp.int8, "float32", 1.0) == np.float32
        assert jnp.finfo(x).eps == jnp.finfo(jnp.complex64).eps == 2.0**-23
        assert jnp.iinfo(jnp.int8).max == 127 and jnp.promote_types(jnp.int8, "uint8") == np.int16
        assert np.can_cast(x, jnp.float64) and not jnp.can_cast(jnp.float64, jnp.float32)
        assert jnp.isdtype(x.dtype, ("integral", jnp.float32)) and not jnp.isdtype(
            jnp.bool, "numeric"
        )
        assert jnp.isrealobj(x) and jnp.iscomplexobj(x * 1j)
        assert jnp.isscalar(number) and not jnp.isscalar(x)
        return x

    assert ft.eval_shape(ask, np.ones((2, 3), np.float32), 1.0).shape == (2, 3)


def test_no_name_is_exported_twice():
    assert len(jnp.__all__) == len(set(jnp.__all__))


def test_plain_numpy_code_is_differentiable():
    def loss(x):
        return np.linalg.norm(np.add.reduce(np.exp(x), axis=0)) ** 2 + scipy.special.erf(x).sum()

    x = np.arange(6.0).reshape(2, 3) / 5
    want = 2 * np.exp(x).sum(0) * np.exp(x) + 2 / np.sqrt(np.pi) * np.exp(-x * x)
    check(ft.jit(ft.grad(loss))(x), want)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: np.add(x, 1, out=np.ones(2)), TypeError, "in place"),
        (lambda x: np.add.at(np.ones(2), [0, 1], x), TypeError, "in place"),
        (lambda x: np.concatenate([x, x], out=np.ones(4)), NotImplementedError, "'out'"),
        (lambda x: np.sin(x, casting="no"), TypeError, "casting"),
        (lambda x: jnp.add(x, x, where=True), NotImplementedError, "'where'"),
        (lambda x: np.real_if_close(x), ft.errors.TracerArrayConversionError, "real_if_close"),
        (lambda x: jnp.fill_diagonal(x[None], 0), ValueError, "inplace=False"),
        (lambda x: jnp.zeros(2, device="gpu"), ValueError, "'gpu', only the CPU"),
        (lambda x: jnp.repeat(x, x.astype(int)), TypeError, "total_repeat_length"),
        (lambda x: x.__array_namespace__(api_version="1999.12"), ValueError, "1999.12"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message):
        ft.jit(function)(np.ones(2))


def test_array_api():
    def standardised(x):
        xp = x.__array_namespace__()
        info = xp.__array_namespace_info__()
        assert x.device == info.default_device() and xp.__array_api_version__ == "2024.12"
        assert [*info.dtypes(kind="real floating")] == ["float32", "float64"]
        x = xp.asarray(x.to_device(x.device), dtype=info.default_dtypes()["real floating"])
        return (x - xp.mean(x)) / xp.std(x, correction=1) + xp.zeros(3, device=x.device)

    check(ft.jit(standardised)(np.array([1, 2, 3])), [-1.0, 0.0, 1.0])


def test_copy_false_is_honoured():
    frozen = jnp.ones(2)
    assert jnp.asarray(frozen, copy=False) is frozen
    with pytest.raises(ValueError, match="copy=False"):
        jnp.asarray(jnp.ones(2, np.float32), np.dtype(float), copy=False)
    with pytest.raises(ValueError, match="copy=False"):
        jnp.asarray(np.ones(2), copy=False)


def test_ranges_and_masks_capture_no_arrays():
    made = lambda: (
        jnp.arange(0.5, 99, 0.1),
        jnp.eye(9, k=1),
        jnp.linspace(0, 1),
        jnp.mgrid[:9, :9],
    )
    assert not ft.make_jaxpr(made)().consts


def test_inverting_a_traced_python_flag_negates_it():
    check(ft.jit(lambda done: jnp.where(~done, 1, 2))(True), 2)
    check(ft.jit(lambda n: ~n)(5), -6)
    early = ft.lax.fori_loop(0, 5, lambda i, count: count + jnp.where(~(i > 2), 1, 0), 0)
    check(early, 3)


@pytest.mark.parametrize(
    "f",
    [
        np.linalg.cholesky,
        np.linalg.eigvalsh,
        lambda a: np.linalg.eigh(a, "U")[0],
        lambda a: np.linalg.svd(a, hermitian=True)[1],
        lambda a: np.linalg.pinv(a, hermitian=True),
    ],
)
def test_numpys_own_functions_read_one_triangle_of_a_tracer(f):
    a = np.array([[4.0, 0.5], [1.0, 3.0]])
    np.testing.assert_allclose(ft.jit(f)(a), f(a), rtol=1e-14)


def test_numpys_own_pinv_keeps_its_cutoff():
    np.testing.assert_allclose(ft.jit(np.linalg.pinv)(np.diag([1, 3e-15])), np.diag([1, 1 / 3e-15]))


@pytest.mark.parametrize("transform", [ft.jit, ft.grad, lambda f: lambda x: f(jnp.asarray(x))])
def test_a_sort_in_place_raises_rather_than_doing_nothing(transform):
    def smallest(x):
        y = x * 2
        y.sort()
        return y[0]

    x = np.array([3.0, 1.0, 2.0])
    with pytest.raises(TypeError, match="in place"):
        transform(smallest)(x)
    assert ft.jit(lambda x: (x * 2).sort()[0])(x) == 2


def test_every_function_of_numpy_that_we_stand_in_for_has_known_parameters():
    functions = [getattr(np, name, None) for name in jnp.__all__]
    assert all(signatures.parameters_of(f) for f in functions if type(f) is type(np.sum))
    if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        for function, copy in signatures.WRITTEN_IN_C.items():
            assert inspect.signature(copy) == inspect.signature(function)
