import numpy as np
import pytest
import scipy.special as sp

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close, same
from tests.lax import test_windows
from tests.lax.table import Row, check_row, names, normal

X, Y, CUBE = normal(3, 4), normal(3, 4), normal(2, 3, 4)
UNIT, ABOVE_ONE = 0.1 + 0.8 * sp.expit(X), 1.5 + np.abs(Y)
Z, EMPTY, SCALAR = X + 1j * Y, np.zeros((0, 3)), normal()
A = np.array([7, -7, 7, -7, -128, 0, 127], np.int8)
B = np.array([2, 2, -2, -2, 3, 5, 1], np.int8)
COUNTS = np.array([0, 1, 2, 7, 8, 3, 100], np.int8)
TIED = np.array([[2, 1, 2, 1], [0, 0, 3, 0], [5, 4, 4, 4]])


def like(module, pairs, *arrays, smooth=True):
    """Rows for "name" or "name=reference"."""
    split = [(pair.split("=") * 2)[:2] for pair in pairs.split()]
    return [Row(name, getattr(module, other), arrays, smooth=smooth) for name, other in split]


def row(name, call, expected, *arrays, smooth=True):
    return Row(name, expected, arrays, call, smooth)


def clamped(start, last, length):
    return int(np.clip(start + length * (start < 0), 0, last))


def written(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def scattered(ufunc):
    def expected(x, starts, updates):
        x = x.copy()
        for (i, j), update in zip(starts, updates):
            if 0 <= i < 3 and 0 <= j <= 2:
                x[i, j : j + 2] = ufunc(x[i, j : j + 2], update)
        return x

    return expected


def by_keys(a, b, x):
    order = np.lexsort((b, a), axis=0)
    return [np.take_along_axis(z, order, 0) for z in (a, b, x)]


def extremes(sign, k, axis):
    def expected(x):
        order = np.argsort(-sign * x, axis, kind="stable").take(range(k), axis)
        return np.take_along_axis(x, order, axis), order

    return expected


STARTS = np.array([[0, 1], [2, 2], [0, 2], [1, 3], [-1, 0]])
WINDOWS = lax.ScatterDimensionNumbers((1,), (0,), (0, 1))
ROWS = [
    *like(np, "abs neg=negative square exp exp2 expm1 sin cos sinh cosh tanh cbrt", X),
    *like(np, "asinh atan sign floor ceil is_finite=isfinite", X),
    *like(np, "log log1p sqrt asin acos atanh tan reciprocal", UNIT),
    *like(np, "acosh", ABOVE_ONE),
    *like(np, "real imag conj sign", Z),
    *like(np, "add sub=subtract mul=multiply div=divide max=maximum min=minimum", X, ABOVE_ONE),
    *like(np, "atan2 pow rem=fmod", ABOVE_ONE, UNIT + 1),
    *like(np, "nextafter", X, Y, smooth=False),
    *like(np, "eq=equal ne=not_equal lt=less le=less_equal gt=greater ge=greater_equal", A, B),
    *like(np, "bitwise_and bitwise_or bitwise_xor rem=fmod", A, B),
    *like(np, "bitwise_not", A),
    *like(np, "shift_left=left_shift shift_right_arithmetic=right_shift", A, COUNTS),
    *like(sp, "erf erfc erf_inv=erfinv logistic=expit bessel_i0e=i0e bessel_i1e=i1e", UNIT),
    *like(sp, "lgamma=gammaln digamma", ABOVE_ONE),
    *like(sp, "igamma=gammainc igammac=gammaincc", ABOVE_ONE, UNIT, smooth=False),
    *like(sp, "zeta", ABOVE_ONE + 1, UNIT, smooth=False),
    *like(sp, "betainc", ABOVE_ONE, ABOVE_ONE + 1, UNIT, smooth=False),
    row("polygamma", lambda f, x: f(2.0, x), lambda x: sp.polygamma(2, x), ABOVE_ONE),
    row("fft", lambda f, x: f(x, "RFFT", (3, 4)), lambda x: np.fft.rfftn(x, axes=(1, 2)), CUBE),
    row("fft", lambda f, z: f(z, lax.FftType.IFFT, (4,)), np.fft.ifft, Z),
    Row("rsqrt", lambda x: x**-0.5, (UNIT,)),
    Row("rsqrt", lambda x: x**-0.5, (UNIT.astype("f4"),)),
    Row("complex", lambda x, y: x + 1j * y, (X, Y)),
    Row("div", lambda a, b: np.trunc(a / b).astype("i1"), (A, B)),
    Row("shift_right_logical", lambda a, n: (a.view("u1") >> n).astype("i1"), (A, COUNTS)),
    Row("population_count", lambda a: np.bitwise_count(a.view("u1")).astype("i1"), (A,)),
    Row("clz", lambda a: np.int8([8 - int(n).bit_length() for n in a.view("u1")]), (A,)),
    Row("clamp", lambda low, x, high: np.clip(x, low, high), (-UNIT, X, np.array(0.6))),
    Row("select", np.where, (X > 0, X, Y)),
    Row("select_n", lambda k, *xs: np.choose(k, xs, mode="clip"), (TIED - 1, X, Y, UNIT)),
    row("mul", lambda f, a, b: f(a, b, out_dtype="i4"), lambda a, b: a.astype("i4") * b, A, B),
    row("integer_pow", lambda f, x: f(x, -3), lambda x: x**-3, ABOVE_ONE),
    row("round", lambda f, x: f(x, lax.RoundingMethod.TO_NEAREST_EVEN), np.rint, 4 * X),
    row("convert_element_type", lambda f, a: f(a, "f4"), np.float32, A),
    row("bitcast_convert_type", lambda f, a: f(a, "u1"), lambda a: a.view("u1"), A),
    row("bitcast_convert_type", lambda f, a: f(a, "i2"), lambda a: a[..., None].view("i2"), TIED),
    row("bitcast_convert_type", lambda f, a: f(a, "i4"), lambda a: a.copy().view("i4")[:, 0],
        -TIED.astype("i1")),
    row("full", lambda f, x: f((2, 3), x), lambda x: np.full((2, 3), x), SCALAR),
    row("full_like", lambda f, a: f(a, 3, shape=(2,)), lambda a: np.int8([3, 3]), A),
    row("empty", lambda f: f((0, 2), "i1"), lambda: np.empty((0, 2), "i1")),
    row("iota", lambda f: f("f4", 5), lambda: np.arange(5, dtype="f4")),
    row("broadcasted_iota", lambda f: f(int, (2, 3), 0), lambda: np.indices((2, 3))[0]),
    row("broadcast", lambda f, x: f(x, (2,)), lambda x: np.stack([x, x]), X),
    row("broadcast_in_dim", lambda f, x: f(x, (4, 2, 3), (2, 0)),
        lambda x: np.stack([x.T, x.T], 1), X),
    Row("broadcast_like", lambda x, y: np.broadcast_to(x, y.shape), (X, CUBE)),
    row("broadcast_to_rank", lambda f, x: f(x, 2), np.atleast_2d, SCALAR),
    row("reshape", lambda f, x: f(x, (2, 6), (1, 0)), lambda x: x.T.reshape(2, 6), X),
    row("collapse", lambda f, x: f(x, 1), lambda x: x.reshape(2, 12), CUBE),
    row("transpose", lambda f, x: f(x, (1, 0)), np.transpose, EMPTY),
    row("squeeze", lambda f, x: f(x, [0]), np.squeeze, X[:1]),
    row("expand_dims", lambda f, x: f(x, [0, 2]), lambda x: x[None, :, None], X),
    row("rev", lambda f, x: f(x, [1]), np.fliplr, X),
    row("concatenate", lambda f, *xs: f(xs, 1), lambda *xs: np.hstack(xs), X, Y),
    row("stack", lambda f, *xs: f(xs, 2), lambda *xs: np.dstack(xs), X, Y),
    Row("unstack", np.unstack, (X,)),
    row("tile", lambda f, x: f(x, (2, 1)), lambda x: np.tile(x, (2, 1)), X),
    row("split", lambda f, x: f(x, (1, 0, 3), 1), lambda x: np.split(x, [1, 1], 1), X),
    row("pad", lambda f, x, v: f(x, v, [(1, -1, 0), (-1, 2, 1)]),
        lambda x, v: written(np.full((3, 8), v), np.s_[1:, 1:6:2], x[:2, 1:]), X, SCALAR),
    row("pad", lambda f, x: f(x, 2, [(1, 1, 3), (-5, 4, 0)]),
        lambda x: np.full((2, 2), 2.0), EMPTY),
    row("slice", lambda f, x: f(x, (1, 0), (3, 4), (1, 3)), lambda x: x[1:, ::3], X),
    row("slice_in_dim", lambda f, x: f(x, -3, None, 2, 1), lambda x: x[:, -3::2], X),
    row("index_in_dim", lambda f, x: f(x, -1, 1, False), lambda x: x[:, -1], X),
    row("dynamic_slice", lambda f, x, i: f(x, i, (2, 2)),
        lambda x, i: x[clamped(i[0], 1, 3) :, clamped(i[1], 2, 4) :][:2, :2], X, np.array([9, -3])),
    row("dynamic_slice_in_dim", lambda f, x, i: f(x, i, 2, 1, allow_negative_indices=False),
        lambda x, i: x[:, :2], X, np.array(-1)),
    row("dynamic_index_in_dim", lambda f, x, i: f(x, i, keepdims=False), lambda x, i: x[-1],
        X, np.array(2**63, "u8")),
    row("dynamic_update_slice", lambda f, x, u, i: f(x, u, (i, 3)),
        lambda x, u, i: written(x, np.s_[1:, 2:], u), X, Y[:2, :2], np.int8(-2)),
    row("dynamic_update_slice_in_dim", lambda f, x, u, i: f(x, u, i, 1),
        lambda x, u, i: written(x, np.s_[:, 1:3], u), X, Y[:, :2], np.array(1)),
    row("dynamic_update_index_in_dim", lambda f, x, i: f(x, 5, i, 0),
        lambda x, i: written(x, i, 5), A, np.array(-2)),
    row("gather", lambda f, x, i: f(x, i, lax.GatherDimensionNumbers((0,), (0,), (0, 1)), (1, 2)),
        lambda x, s: np.stack([x[np.clip(i, 0, 2), np.clip(j, 0, 2) :][:2] for i, j in s], 1),
        X, STARTS),
    row("gather", lambda f, x, i: f(x, i, ((), (1,), (1,), (0,), (0,)), (1, 1), mode="fill",
                                    fill_value=9),
        lambda x, i: np.where(i[:, 0] < 4, x[range(3), i[:, 0] % 4], 9), X, TIED[:, :1]),
    *(
        row(name, lambda f, *xs: f(*xs, WINDOWS), scattered(ufunc), X, STARTS, normal(5, 2),
            smooth=name != "scatter_mul")
        for name, ufunc in {
            "scatter": lambda old, new: new, "scatter_add": np.add, "scatter_sub": np.subtract,
            "scatter_mul": np.multiply, "scatter_max": np.maximum, "scatter_min": np.minimum,
        }.items()
    ),
    Row("dot", np.dot, (X, Y[0])),
    row("dot", lambda f, a, b: f(a, b, precision=lax.Precision.HIGH, preferred_element_type="i4"),
        lambda a, b: a.astype("i4") @ b, A, B),
    row("dot_general", lambda f, *xs: f(*xs, (((2,), (0,)), ((1,), (2,))), "highest"),
        lambda *xs: np.einsum("ibk,kjb->bij", *xs), CUBE, normal(4, 5, 3)),
    Row("batch_matmul", np.matmul, (CUBE, normal(2, 4, 2))),
    row("sort", lambda f, x: f(x, 0), lambda x: np.sort(x, 0), X),
    row("sort", lambda f, *xs: f(xs, 0, num_keys=2), by_keys, TIED.T % 2, TIED.T, X.T),
    Row("sort_key_val", lambda k, x: [z.T for z in by_keys(k.T, k.T, x.T)[1:]], (TIED, X)),
    row("top_k", lambda f, x: f(x, 2, axis=0), extremes(1, 2, 0), X),
    row("approx_max_k", lambda f, x: f(x, 3), extremes(1, 3, 1), TIED),
    row("approx_min_k", lambda f, x: f(x, 3), extremes(-1, 3, 1), TIED),
    *(
        Row(name, ufunc.accumulate, (x,))
        for name, ufunc, x in [
            ("cumsum", np.add, X), ("cumprod", np.multiply, X), ("cummax", np.maximum, X),
            ("cummin", np.minimum, X), ("cumlogsumexp", np.logaddexp, X),
            ("cumlogsumexp", np.logaddexp, EMPTY),
        ]
    ),
    row("cumlogsumexp", lambda f, x: f(x, 1, True),
        lambda x: np.logaddexp.accumulate(x[:, ::-1], 1)[:, ::-1], X),
    *(
        row(f"reduce_{name}", lambda f, x: f(x, [0]), lambda x, u=ufunc: u.reduce(x, 0, x.dtype), x)
        for name, ufunc, x in [
            ("sum", np.add, A), ("prod", np.multiply, X), ("max", np.maximum, X),
            ("min", np.minimum, X), ("and", np.bitwise_and, X > -1), ("and", np.bitwise_and, A[:4]),
            ("or", np.bitwise_or, A[:3]), ("xor", np.bitwise_xor, A),
        ]
    ),
    row("reduce_max", lambda f, x: f(x, [0]), lambda x: np.full(3, -np.inf), EMPTY),
    row("reduce", lambda f, x, v: f(x, v, lax.add, (0, 2)), lambda x, v: x.sum((0, 2)) + v,
        CUBE, SCALAR),
    row("reduce", lambda f, x: f(x, 0, jnp.hypot, [1]), lambda x: np.hypot.reduce(x, 1), X),
    # Composing the maps x -> a x + b is associative, but not commutative.
    row("reduce", lambda f, *ab: f(ab, (1, 0), lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), [0]),
        lambda a, b: (a.prod(), sum(b[k] * a[k + 1 :].prod() for k in range(7))),
        normal(7), normal(7)),
    row("argmax", lambda f, x: f(x, 1, "i4"), lambda x: x.argmax(1).astype("i4"), TIED),
    row("argmin", lambda f, x: f(x, 0, int), lambda x: x.argmin(0), TIED),
]  # fmt: skip

#: Names that are tested below, or in other files of this folder.
ELSEWHERE = """
    ConvDimensionNumbers FftType GatherDimensionNumbers GatherScatterMode Precision RoundingMethod
    ScatterDimensionNumbers associative_scan broadcast_shapes cond conv_dimension_numbers
    custom_linear_solve custom_root dtype fori_loop map padtype_to_pads scan stop_gradient switch
    while_loop
    all_gather all_to_all axis_index axis_size pbroadcast pmax pmean pmin ppermute pshuffle psum
    psum_scatter pswapaxes
""".split()


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_row(row):
    check_row(lax, row)


def test_every_name_has_a_row():
    assert set(lax.__all__) == {*names(ROWS), *names(test_windows.ROWS), *ELSEWHERE, "linalg"}


def test_queries():
    assert lax.broadcast_shapes((3, 1), (4,)) == (3, 4)
    assert (lax.dtype(1.0), lax.dtype(A)) == (np.float64, np.int8)
    assert lax.Precision("float32") is lax.Precision.HIGHEST


def test_halves_round_away_from_zero(run):
    x = np.array([0.5, -0.5, 2.5, -0.2, np.nextafter(0.5, 0), 2.0**52 + 1, np.inf, np.nan])
    same(run(lax.round)(x), [1.0, -1.0, 3.0, -0.0, 0.0, 2.0**52 + 1, np.inf, np.nan])


def test_sign_keeps_a_negative_zero(run):
    same(run(lax.sign)(np.array([-0.0, 0.0, np.nan])), [-0.0, 0.0, np.nan])


def test_clamp_is_flat_at_its_bounds(run):
    slope = ft.vmap(ft.grad(lambda x: lax.clamp(0.0, x, 1.0)))
    close(run(slope)(np.array([-1, 0, 0.5, 1, 2])), [0, 0, 1, 0, 0])


def test_cumlogsumexp_at_ties_infinities_and_tails(run):
    inf = np.inf
    x = np.array([[-inf, -inf, 0, -50], [1, 1, inf, inf], [-900, 0, 900, np.nan]])
    with np.errstate(invalid="ignore"):
        want = np.logaddexp.accumulate(x, 1)
    np.testing.assert_allclose(run(lambda x: lax.cumlogsumexp(x, 1))(x), want, rtol=1e-14)
    last = lambda x: lax.cumlogsumexp(x)[-1]
    close(run(ft.grad(last))(np.array([-inf, -inf, 2, 2])), [0, 0, 0.5, 0.5])
    close(run(ft.hessian(last))(np.array([2.0, 2.0])), [[0.25, -0.25], [-0.25, 0.25]])


@pytest.mark.parametrize("window", [(1, 2), (2, 1), (3, 9), (2, 17)])
@pytest.mark.parametrize("batch", [(2,), (40,), (3, 7)])
def test_the_last_of_overlapping_windows_stays(window, batch, run):
    rng = np.random.default_rng(0)
    starts, updates = rng.integers(-1, 6, (*batch, 2)), rng.normal(size=batch + window)
    want = np.zeros((5, 20))
    for at in np.ndindex(batch):
        i, j = np.clip(starts[at], 0, np.subtract(want.shape, window))
        want[i : i + window[0], j : j + window[1]] = updates[at]
    numbers = lax.ScatterDimensionNumbers((len(batch), len(batch) + 1), (), (0, 1))
    scatter = lambda *xs: lax.scatter(*xs, numbers, mode="clip")
    np.testing.assert_array_equal(run(scatter)(np.zeros_like(want), starts, updates), want)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: lax.select(X > 0, X, 0.0), TypeError, "one shape"),
        (lambda: lax.slice(X, (0, 0), (4, 1)), TypeError, r"does not fit \(3, 4\)"),
        (lambda: lax.dynamic_slice(X, (0, 0), (4, 1)), TypeError, "does not fit"),
        (lambda: lax.dynamic_slice(X, (0.0, 0), (1, 1)), TypeError, "must be integers"),
        (lambda: lax.dynamic_slice(X, (0,), (1, 1)), ValueError, "1 starts"),
        (lambda: lax.dynamic_update_slice(A, X[0], (0,)), TypeError, "float64 does not fit int8"),
        (lambda: lax.index_in_dim(X, 3), IndexError, "out of bounds"),
        (lambda: lax.pad(X, 0, [(0, 0, -1), (0, 0, 0)]), ValueError, "negative interior"),
        (lambda: lax.dot(X, X), TypeError, "does not pair"),
        (lambda: lax.dot(X, X.T, precision="best"), ValueError, "Precision"),
        (lambda: lax.exp(X, accuracy=1), NotImplementedError, "accuracy"),
        (lambda: lax.sort((X, Y), num_keys=3), ValueError, "num_keys"),
        (lambda: lax.scatter(X, STARTS[:, :1], X, WINDOWS), TypeError, "does not fit"),
        (lambda: lax.broadcast_in_dim(X, (3, 4), (0, 0)), TypeError, "does not place"),
    ],
)
def test_refusals(call, error, text):
    with pytest.raises(error, match=text):
        call()
