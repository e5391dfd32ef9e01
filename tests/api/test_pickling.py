import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import functrans as ft
from tests.api.picklable import CASES

X = np.array([0.5, 2.0])
MAPPED = [ft.vmap(function) for function, _ in CASES.values()]
EXPECTED = [[*map(expected, X)] for _, expected in CASES.values()]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


@pytest.mark.parametrize("name", CASES)
def test_pickle_before_and_after_a_call(name):
    function, expected = CASES[name]
    for _ in range(2):
        assert_allclose(pickle.loads(pickle.dumps(function))(0.5), expected(0.5))
        assert_allclose(function(0.5), expected(0.5))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        results = [pool.submit(function, X).result(60) for function in MAPPED]
    assert_allclose(results, EXPECTED)
    assert all(type(x) is ft.Array and not x.flags.writeable for x in results)


def test_joblib_takes_closures_too():
    @ft.custom_jvp
    def local(x):
        return x * X[1]

    local.defjvps(lambda tangent, result, x: 7 * tangent)
    closures = [ft.jit(lambda x: x * X), ft.jit(ft.vmap(ft.grad(local)))]
    results = joblib.Parallel(2)(joblib.delayed(f)(X) for f in MAPPED + closures)
    assert_allclose(results, [*EXPECTED, X * X, [7, 7]])
