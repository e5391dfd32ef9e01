"""Taylor mode agrees with nested `jvp` on every case of the table in `cases/`."""

import math

import numpy as np

import functrans as ft
from functrans.series import bases
from tests.primitives.test_rules import assert_agree, directions, for_cases, smooth_part

ORDER = 4


def along_a_curve(case):
    """The case as a function of one scalar, which moves all its inexact arguments."""
    rng = np.random.default_rng(0)
    function, point = smooth_part(case, case.sample(rng))
    slopes = directions(rng, point)
    # A curve with every coefficient, so that no term of a product is skipped.
    distance = lambda t, x: ft.numpy.expm1(t).astype(x.dtype)
    return lambda t: function([x + distance(t, x) * v for x, v in zip(point, slopes)])


def nested(f, order):
    """The coefficients at 0, from one nest that gives the lower derivatives too."""

    def with_one_more(lower):
        def derivatives(t):
            values, slopes = ft.jvp(lower, (t,), (1.0,))
            return [*values, slopes[-1]]

        return derivatives

    derivatives = lambda t: [f(t)]
    for _ in range(order):
        derivatives = with_one_more(derivatives)
    return [
        np.stack([y / math.factorial(k) for k, y in enumerate(column)])
        for column in zip(*derivatives(0.0))
    ]


@for_cases(order=1)
def test_coefficients_match_nested_jvp(case, monkeypatch):
    f, order = along_a_curve(case), ORDER if case.order > 1 else 1
    with ft.disable_jit():
        expected = nested(f, order)
        assert_agree(ft.taylor(f, order)(0.0), expected, 1e-8)
        monkeypatch.setattr(bases, "MOST_UNROLLED", 0)
        assert_agree(ft.taylor(f, order)(0.0), expected, 1e-8)
        if order > 1:
            assert_agree(ft.laplacian(f)(0.0), [2 * y[2] for y in expected], 1e-8)
