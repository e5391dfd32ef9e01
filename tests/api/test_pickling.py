import inspect
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import functrans as ft
from tests.api import picklable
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


def test_pickling_leaves_the_users_function_as_it_is():
    pickle.dumps(picklable.stacked)
    assert inspect.unwrap(picklable.stacked).__qualname__ == "stacked"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_an_array_stays_as_writable_as_it_was(protocol):
    frozen = ft.numpy.asarray(X)
    for x in (frozen, frozen.copy(), frozen[0]):
        copy = pickle.loads(pickle.dumps(x, protocol))
        assert type(copy) is ft.Array and copy.flags.writeable == x.flags.writeable
        assert copy.tolist() == x.tolist()


def test_functions_decorated_in_a_script_reach_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=120)


SCRIPT = """
import multiprocessing, joblib, functrans as ft

@ft.jit
@ft.grad
def slope(x, *, power=3):
    return x**power

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(slope, [2.0]) == 12
    assert joblib.Parallel(2)([joblib.delayed(slope)(2.0)]) == [12]
"""
