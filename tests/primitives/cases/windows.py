"""Convolutions, pooling, implicit solutions and the weighted exponential."""

import numpy as np

import functrans.numpy as jnp
from functrans import lax, nn
from tests.primitives.cases import Case, real


def convolve(x, w):
    return lax.conv_general_dilated(x, w, (2,), [(1, 2)], feature_group_count=2)


def pools(x):
    return [
        lax.reduce_window(x, start, function, (3, 2), (2, 1), "SAME")
        for start, function in ((-np.inf, lax.max), (np.inf, lax.min))
    ]


def linear_solve(d, b):
    solve = lambda _, b: b / d
    return lax.custom_linear_solve(lambda x: d * x, b, solve, solve)


def root(a):
    return lax.custom_root(
        lambda x: x * x - a, a, lambda f, _: jnp.sqrt(a), lambda g, y: y / g(1.0)
    )


CASES = [
    Case("convolve", convolve, real(2, 4, 6), real(6, 2, 3)),
    Case("pools", pools, real(4, 3)),
    Case("linear_solve", linear_solve, real(3, low=0.5), real(3)),
    Case("root", root, real(low=0.5)),
    Case("weighted_exp", lambda a, b: nn.logsumexp(a, b=b), real(3), real(3, low=0.5)),
]
