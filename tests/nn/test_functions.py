import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import functrans as ft
from functrans import nn
from tests.checks import close, derivatives, mp_diff
from tests.lax.table import Row, assert_matches, check_row, names, normal

INF = np.inf
X = 4 * normal(3, 6)
KEPT = np.array([True, False, True, True, False, True])


def softplus(x):
    return np.logaddexp(x, 0)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def standardize(x, where=True):
    mean, variance = (f(x, -1, keepdims=True, where=where) for f in (np.mean, np.var))
    return (x - mean) / np.sqrt(variance + 1e-5)


def attention(q, k, v, visible=True, bias=0, scale=3**-0.5):
    k, v = (np.repeat(x, 2, -2) for x in (k, v))
    scores = np.where(visible, scale * np.einsum("...tnh,...snh->...nts", q, k) + bias, -INF)
    out = np.einsum("...nts,...snh->...tnh", sp.softmax(scores, -1), v)
    return out, sp.logsumexp(scores, -1).mT


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    **dict.fromkeys(["hard_silu", "hard_swish"], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    **dict.fromkeys(["silu", "swish"], lambda x: x * sp.expit(x)),
    "sigmoid": sp.expit,
    "log_sigmoid": sp.log_expit,
    "softplus": softplus,
    "tanh": np.tanh,
    "mish": lambda x: x * np.tanh(softplus(x)),
    "gelu": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "elu": elu,
    "celu": elu,
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "soft_sign": lambda x: x / (1 + np.abs(x)),
    "squareplus": lambda x: (x + np.sqrt(x * x + 4)) / 2,
    "sparse_plus": lambda x: np.where(x > 1, x, np.maximum(x + 1, 0) ** 2 / 4),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
}
QKV = normal(2, 4, 4, 3), normal(2, 5, 2, 3), normal(2, 5, 2, 3)
LAG, LENGTHS = np.arange(4)[:, None] - np.arange(5), np.array([3, 4]).reshape(2, 1, 1, 1)
ROWS = [
    *(Row(name, expected, (X,)) for name, expected in ACTIVATIONS.items()),
    Row("gelu", lambda x: x * sp.ndtr(x), (X,), lambda f, x: f(x, approximate=False)),
    Row("celu", lambda x, a: a * elu(x / a), (X, np.array(2.5))),
    Row("log1mexp", lambda x: np.log(-np.expm1(-x)), (0.2 + np.abs(X),)),
    Row("glu", lambda x: x[:, :3] * sp.expit(x[:, 3:]), (X,)),
    Row("one_hot", lambda k: 1.0 * (k == np.arange(3)[:, None]), (np.array([2, -1, 0, 3]),),
        lambda f, k: f(k, 3, axis=0)),
    Row("softmax", lambda x: sp.softmax(x, -1), (X,)),
    Row("softmax", lambda x: x, (X[:, :0],)),
    Row("softmax", lambda x: sp.softmax(np.where(KEPT, x, -INF)), (X,),
        lambda f, x: f(x, None, KEPT)),
    Row("log_softmax", lambda x: sp.log_softmax(x, -1), (X.astype("f4"),)),
    Row("log_softmax", lambda x: sp.log_softmax(x, 0), (X,), lambda f, x: f(x, 0)),
    Row("logsumexp", sp.logsumexp, (X,)),
    Row("logsumexp", sp.logsumexp, (normal(),)),
    Row("logsumexp", lambda z: np.log(np.exp(z).sum()), (X + 1j * normal(3, 6),)),
    Row("logsumexp", lambda x: np.full(3, -INF), (X[:, :0],), lambda f, x: f(x, 1)),
    Row("logsumexp", lambda x, b: sp.logsumexp(x, 1, b * KEPT, True, True), (X, normal(6)),
        lambda f, x, b: f(x, 1, b, True, True, KEPT)),
    Row("logmeanexp", lambda x: np.log(np.exp(x).mean(1, where=KEPT)), (X,),
        lambda f, x: f(x, 1, KEPT)),
    Row("standardize", standardize, (X.astype("f4"),)),
    Row("standardize", lambda x: standardize(x, KEPT), (X,), lambda f, x: f(x, where=KEPT)),
    Row("standardize", lambda x: (x - 1) / 2, (X.astype("f4"),), lambda f, x: f(x, 0, 1, 3, 1)),
    Row("dot_product_attention", lambda *xs: attention(*xs, LAG >= 0), tuple(x[0] for x in QKV),
        lambda f, *xs: f(*xs, is_causal=True, return_residual=True)),
    Row("dot_product_attention",
        lambda q, k, v, b: attention(q, k, v, (abs(LAG) < 2) & (LAG != 0), b, 2)[0],
        (*QKV, normal(4, 1, 5)),
        lambda f, *xs: f(*xs, LAG != 0, scale=2, local_window_size=1)),
    Row("dot_product_attention",
        lambda *xs: attention(*xs, np.arange(5) < LENGTHS)[0] * (LAG[:, :1, None] < LENGTHS), QKV,
        lambda f, *xs: f(*xs, query_seq_lengths=[3, 4], key_value_seq_lengths=[3, 4])),
]  # fmt: skip


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_row(row):
    check_row(nn, row)


def test_every_name_has_a_row():
    assert set(nn.__all__) == {*names(ROWS), "initializers"}


@pytest.mark.parametrize("x", [X.astype("f4"), normal(), np.zeros((0, 2))], ids=lambda x: x.ndim)
def test_activations_keep_the_shape_and_dtype(run, x):
    everything = run(lambda x: [getattr(nn, name)(x) for name in ACTIVATIONS])
    assert_matches(everything(x), [expected(x) for expected in ACTIVATIONS.values()])


def test_slopes_at_kinks(run):
    kinks = [
        (nn.relu, 0.0, 0), (nn.relu6, 0.0, 0), (nn.relu6, 6.0, 0), (nn.leaky_relu, 0.0, 1),
        (nn.hard_tanh, 1.0, 1), (nn.hard_sigmoid, 3.0, 0), (nn.sparse_sigmoid, 1.0, 0.25),
    ]  # fmt: skip
    close(run(lambda: [ft.grad(f)(x) for f, x, _ in kinks])(), [slope for *_, slope in kinks])


def mp_gelu(x):
    return x / (1 + mp.exp(-mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)))


def pair(f):
    return lambda x: f(ft.numpy.stack([x, 0.0]))


TAILS = {
    "log_sigmoid": (nn.log_sigmoid, lambda x: -mp.log1p(mp.exp(-x)), [-300, -40, 40, 300]),
    "silu": (nn.silu, lambda x: x / (1 + mp.exp(-x)), [-300, -40, 40]),
    "mish": (nn.mish, lambda x: x * mp.tanh(mp.log1p(mp.exp(x))), [-300, -40, 40]),
    "gelu": (nn.gelu, mp_gelu, [-15, -8, 8]),
    "exact_gelu": (lambda x: nn.gelu(x, False), lambda x: x * mp.ncdf(x), [-30, -9, 9]),
    "soft_sign": (nn.soft_sign, lambda x: x / (1 + abs(x)), [-1e17, 1e-20, 1e60]),
    "squareplus": (nn.squareplus, lambda x: (x + mp.sqrt(x * x + 4)) / 2, [-1e17, 0, 1e17]),
    "log1mexp": (nn.log1mexp, lambda x: mp.log(1 - mp.exp(-x)), [1e-30, 0.7, 50, 600]),
    "logsumexp": (pair(nn.logsumexp), lambda x: mp.log1p(mp.exp(x)), [-600, -50, 0, 50, 600]),
    "softmax": (pair(lambda v: nn.softmax(v)[0]), lambda x: 1 / (1 + mp.exp(-x)), [-50, 1, 50]),
    "log_softmax": (
        pair(lambda v: nn.log_softmax(v)[0]),
        lambda x: -mp.log1p(mp.exp(-x)),
        [-50, 0, 50],
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_tails_keep_their_relative_accuracy(run, name):
    f, exact, points = TAILS[name]
    points = np.array(points, float)
    for order, got in enumerate(run(ft.vmap(derivatives(f, 2)))(points)):
        close(got, mp_diff(exact, points, order), rtol=1e-11)


def test_a_confident_prediction_has_an_accurate_reverse_gradient(run):
    tiny = np.exp(-50)
    close(run(ft.grad(lambda x: nn.log_softmax(x)[0]))(np.array([50.0, 0.0])), [tiny, -tiny])


def test_logsumexp_of_infinities_and_nan(run):
    x = np.array([[-INF, -INF], [INF, INF], [INF, -INF], [np.nan, 0]])
    value, sign = run(lambda x: nn.logsumexp(x, 1, return_sign=True))(x)
    np.testing.assert_array_equal(value, [-INF, INF, INF, np.nan])
    np.testing.assert_array_equal(sign, [0, 1, 1, np.nan])


def test_a_zero_weight_hides_its_term_but_has_a_slope(run):
    a, b = np.array([0.0, 1.0, 2000.0]), np.array([2.0, 0.0, 0.0])
    value, (da, db) = run(ft.value_and_grad(lambda a, b: nn.logsumexp(a, b=b), (0, 1)))(a, b)
    close(value, np.log(2))
    close(da, [1, 0, 0])
    close(db, [0.5, np.e / 2, INF])


def test_what_softmax_leaves_out_cannot_poison_it(run):
    x, where = np.array([[0, np.nan, 0], [1, 2, 3]]), np.array([[1, 0, 1], [0, 0, 0]], bool)
    f = lambda x: nn.softmax(x, where=where)
    close(run(f)(x), [[0.5, 0, 0.5], [0, 0, 0]])
    close(run(ft.grad(lambda x: f(x)[:, 0].sum()))(x), [[0.25, 0, -0.25], [0, 0, 0]])


def test_standardize_far_from_zero(run):
    close(run(nn.standardize)(1e9 + np.array([-1.0, 1.0])), np.array([-1, 1]) / np.sqrt(1 + 1e-5))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: nn.glu(X, 0), ValueError, "cannot be halved"),
        (lambda: nn.standardize(X, algorithm="exact"), ValueError, "'fast' or 'stable'"),
        (lambda: nn.dot_product_attention(*QKV[::-1]), ValueError, "K dividing N"),
        (lambda: nn.dot_product_attention(*QKV, mask=LAG), TypeError, "not bool"),
    ],
)
def test_refusals(call, error, text):
    with pytest.raises(error, match=text):
        call()
