"""A cache never gives the result of a different function or setting."""

import gc

import numpy as np
import pytest

import functrans as ft
from functrans import lax
from tests.checks import close


def test_static_arguments_that_compare_equal_but_differ_in_type():
    f = ft.jit(lambda x, k: x + k, static_argnums=1)
    x = np.array([True, False])
    for k in (1, True, 1.0, 1, True):
        np.testing.assert_array_equal(np.asarray(f(x, k)), x + k, strict=True)


def test_static_zeros_of_either_sign():
    f = ft.jit(lambda x, z: x / z, static_argnums=1)
    x = np.ones(2)
    close(f(x, 0.0), [np.inf, np.inf])
    close(f(x, -0.0), [-np.inf, -np.inf])


def test_unhashable_static_argument_is_refused():
    f = ft.jit(lambda x, ks: x * ks[0], static_argnums=1)
    with pytest.raises((TypeError, ValueError), match=r"(?i)hash"):
        f(1.0, [2.0])


def test_closures_from_one_factory_do_not_share_results():
    make = lambda k: ft.jit(lambda x: x * k)
    for k in (2.0, 3.0, np.array([4.0, 5.0]), np.array([6.0, 7.0])):
        close(make(k)(np.ones(2)), np.ones(2) * k)
        gc.collect()


def test_loop_outside_jit_sees_the_current_closure():
    rate = {"value": 2.0}
    step = lambda c, _: (c * rate["value"], None)
    close(lax.scan(step, 1.0, None, length=3)[0], 8.0)
    rate["value"] = 3.0
    close(lax.scan(step, 1.0, None, length=3)[0], 27.0)
