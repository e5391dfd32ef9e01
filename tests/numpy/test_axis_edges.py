"""Padded results, awkward points and refusals of the functions in `axis_table.py`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import functrans as ft
import functrans.numpy as jnp

A, B = np.array([3, 0, 1, 3, 0]), np.array([5, 1, 0])
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("f", "want"),
    [
        (lambda a, b: jnp.flatnonzero(a, size=2), [0, 2]),
        (
            lambda a, b: jnp.nonzero(a[None], size=4, fill_value=(7, 8)),
            [[0, 0, 0, 7], [0, 2, 3, 8]],
        ),
        (lambda a, b: jnp.argwhere(b, size=3), [[0], [1], [0]]),
        (lambda a, b: jnp.extract(a, a, size=4, fill_value=9), [3, 1, 3, 9]),
        (lambda a, b: jnp.compress(a[:0], a[:0], size=1), [0]),
        (lambda a, b: jnp.unique(a + 1, size=4), [1, 2, 4, 1]),
        (lambda a, b: jnp.unique_counts(a, size=2), [[0, 1], [2, 1]]),
        (lambda a, b: jnp.unique_counts(a, size=4, fill_value=9), [[0, 1, 3, 9], [2, 1, 2, 0]]),
        (lambda a, b: jnp.unique_inverse(a, size=5)[1], [2, 0, 1, 2, 0]),
        (lambda a, b: jnp.unique(a[None], axis=1, size=4, fill_value=9), [[0, 1, 3, 9]]),
        (lambda a, b: jnp.union1d(a, b, size=5, fill_value=9), [0, 1, 3, 5, 9]),
        (lambda a, b: jnp.intersect1d(a, b, return_indices=True, size=2), [[0, 1], [1, 2], [2, 1]]),
        (lambda a, b: jnp.setdiff1d(a, b, size=2), [3, 3]),
        (lambda a, b: jnp.setxor1d(a, b, size=3, fill_value=9), [3, 5, 9]),
    ],
)
def test_a_size_cuts_or_pads(f, want, run):
    assert_array_equal(run(f)(A, B), want)
    assert_array_equal(np.squeeze(ft.vmap(f)(A[None], B[None])), np.squeeze(want))


@pytest.mark.parametrize("f", [jnp.nonzero, jnp.unique, jnp.bincount])
def test_a_missing_size_is_named(f):
    with pytest.raises(ft.errors.ConcretizationTypeError, match=r"without `(size|length)=`"):
        ft.jit(f)(A)


@pytest.mark.parametrize(
    ("f", "x", "want"),
    [
        (jnp.median, [1.7e308, 1.7e308], 1.7e308),
        (lambda x: jnp.quantile(x, [0, 0.5, 0.75, 1]), [1, 2, INF], [1, 2, INF, INF]),
        (lambda x: jnp.quantile(x, 0.5), [-1.7e308, 1.7e308], 0),
        (lambda x: jnp.interp(x, [0, 1], [2, INF]), [0, 0.5, 1], [2, INF, INF]),
        (lambda x: jnp.interp(x, [0, 1], [2, 4], "extrapolate", "extrapolate"), [-1, 3], [0, 8]),
        (lambda x: jnp.polyval([1.0, 2.0], x), INF, INF),
        (jnp.nanargmax, [NAN, -INF], 1),
        (jnp.nanargmin, [NAN, NAN], -1),
        (lambda p: jnp.roots(p, strip_zeros=False).real, [0, 2, -4, 0], [2, 0, NAN]),
    ],
)
def test_values_at_the_extremes(f, x, want, run):
    assert_array_equal(run(f)(np.array(x)), want)


@pytest.mark.parametrize(
    ("f", "x", "want"),
    [
        (lambda x: jnp.sum(jnp.sqrt(x), where=x > 0), [4, 0, -1], [0.25, 0, 0]),
        (lambda x: jnp.var(x, where=x < INF), [1, 3, INF], [-1, 1, 0]),
        (jnp.nanstd, [1, 3, NAN], [-0.5, 0.5, 0]),
        (jnp.nanprod, [0, 3, NAN], [3, 0, 0]),
        (jnp.nanmax, [2, NAN, 2], [0.5, 0, 0.5]),
        (jnp.nanmedian, [2, NAN, 5], [0.5, 0, 0.5]),
        (lambda x: jnp.quantile(x, 0.5), [2, INF, 1], [1, 0, 0]),
        (lambda q: jnp.quantile(np.array([1, 2, 5]), q).sum(), [0, 1], [2, 6]),
        (lambda x: jnp.interp(x, [0, 1, 2], [0, 1, 4]).sum(), [0, 1, 2, 3, INF], [1, 3, 3, 0, 0]),
        (lambda x: jnp.select([x > 0], [jnp.log(x)], x).sum(), [2, 0], [0.5, 1]),
        # The root 2 of p moves by -2**k / p'(2) with the coefficient of the power k.
        (lambda p: jnp.roots(p).real.max(), [0, 1, -2, 0], [-4, -2, -1, -0.5]),
    ],
)
def test_slopes_at_awkward_points(f, x, want):
    for derivative in (ft.grad, ft.jacfwd):
        assert_allclose(derivative(f)(np.array(x, float)), want, rtol=1e-14)


def test_a_slope_that_does_not_exist_is_not_finite():
    assert not np.isfinite(ft.grad(lambda x: jnp.interp(x, [0, 1], [2, INF]))(0.0))
    assert np.isnan(ft.grad(jnp.median)(np.array([1, 2, NAN]))).any()


def test_variance_keeps_its_curvature_at_a_constant():
    assert_allclose(ft.hessian(jnp.var)(np.ones(2)), [[0.5, -0.5], [-0.5, 0.5]])


def test_correlation_keeps_its_curvature_at_one():
    # With d orthogonal to x and as long, the correlation of x and x + t d is (1 + t²)^-1/2.
    x, d = np.array([1.0, 1, -1, -1]), np.array([1.0, -1, 1, -1])
    assert_allclose(ft.grad(ft.grad(lambda t: jnp.corrcoef(x, x + t * d)[0, 1]))(0.0), -1)


def test_einsum_multiplies_the_vector_first():
    m, v = np.ones((50, 50)), np.ones(50)
    path, _ = jnp.einsum_path("ij,jk,k", m, m, v)
    assert [sorted(step) for step in path] == [[1, 2], [0, 1]]
    program = ft.make_jaxpr(lambda m, v: jnp.einsum("ij,jk,k", m, m, v))(m, v)
    assert str(program).count("f64[50,50]") == 1


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda a: jnp.take(a, a + 2), IndexError, "out of bounds"),
        (lambda a: jnp.choose(a, [1, 2]), ValueError, "choose"),
        (lambda a: jnp.compress(a, a[:2], size=1), IndexError, "beyond"),
        (lambda a: jnp.quantile(a, a), ValueError, "from 0 to 1"),
        (lambda a: jnp.quantile(a, 1, weights=-a, method="inverted_cdf"), ValueError, "negative"),
        (lambda a: jnp.bincount(-a, length=2), ValueError, "negative"),
        (lambda a: jnp.digitize(1, a), ValueError, "order"),
        (lambda a: jnp.histogram(a, a), ValueError, "order"),
        (lambda a: jnp.histogram(a + 1e17, 4), ValueError, "too few floats"),
        (lambda a: jnp.histogram(jnp.log(a)), ValueError, "finite"),
        (lambda a: jnp.cov(a, aweights=-a), ValueError, "negative"),
        (lambda a: jnp.max(a, where=a > 0), ValueError, "initial"),
        (lambda a: jnp.max(a[:0]), ValueError, "no element"),
        (lambda a: jnp.sum(a, 1), np.exceptions.AxisError, "axis 1"),
        (lambda a: jnp.sum(a, out=a), NotImplementedError, "'out'"),
        (lambda a: jnp.put(a, 0, 1), ValueError, "inplace=False"),
        (lambda a: jnp.partition(a, 5), ValueError, "out of bounds"),
        (lambda a: jnp.dot(a, a[:1]), ValueError, r"dot: the shapes \(5,\) and \(1,\)"),
        (lambda a: jnp.matmul(a, 2), ValueError, "matmul"),
        (lambda a: jnp.einsum("i,i", a, a[:2]), ValueError, "do not match"),
        (lambda a: jnp.einsum("ij", a), ValueError, "do not fit"),
        (lambda a: jnp.einsum("i->j", a), ValueError, "result"),
        (lambda a: jnp.einsum("i,j", a), ValueError, "2 of 1"),
        (lambda a: jnp.convolve(a, a[:0]), ValueError, "empty"),
    ],
)
def test_bad_input_is_refused(f, error, text, run):
    with pytest.raises(error, match=text):
        run(f)(A)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", ["subnormal", "tiny", "ordinary", "huge"])
def test_equal_bins_hold_what_their_edges_say_at_any_scale(dtype, size, run):
    info = np.finfo(dtype)
    ends = {"subnormal": info.smallest_subnormal * 7000, "tiny": info.tiny, "huge": info.max / 2}
    high = dtype(ends.get(size, 0.7))
    histogram = run(lambda x: jnp.histogram(x, 1000, (-high, high)))
    edges = np.asarray(histogram(np.zeros(1, dtype))[1])
    x = np.concatenate([edges, *(np.nextafter(edges, end) for end in (-info.max, info.max))])
    assert_array_equal(histogram(x)[0], np.histogram(x, edges)[0])
