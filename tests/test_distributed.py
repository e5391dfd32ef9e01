"""`sum_over` on a real cluster of two worker processes, on the loopback interface."""

import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.distributed import sum_over
from functrans.scipy.optimize import minimize

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(23, 3)), rng.poisson(2.0, 23)
SHARDS = [{"x": X[k : k + 6], "y": Y[k : k + 6]} for k in range(0, 23, 6)]
W, V = rng.normal(size=(2, 3)) / 3

# Lambdas travel by value, whereas a worker could not import this module.
poisson = lambda w, shard: jnp.sum(jnp.exp(shard["x"] @ w) - shard["y"] * (shard["x"] @ w))
value = lambda w: np.sum(np.exp(X @ w) - Y * (X @ w))
gradient = lambda w: X.T @ (np.exp(X @ w) - Y)
curvature = lambda w: X.T * np.exp(X @ w) @ X


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    # The scheduler serves HTTP even with no dashboard, by default on every interface.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, scheduler_kwargs=scheduler, **settings
        ) as c,
        Client(c) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    return cluster


@pytest.fixture(scope="module")
def total(cluster):
    return sum_over(poisson, SHARDS, cluster)


def test_value_and_gradient(total, run):
    assert_allclose(run(total)(W), value(W))
    assert_allclose(run(ft.grad(lambda w: jnp.log(total(w))))(W), gradient(W) / value(W))


def test_higher_derivatives(total):
    along = lambda f: lambda w: ft.jvp(f, (w,), (V,))[1]
    assert_allclose(ft.hessian(total)(W), curvature(W))
    assert_allclose(along(ft.grad(total))(W), curvature(W) @ V)
    assert_allclose(ft.grad(lambda w: ft.grad(total)(w) @ V)(W), curvature(W) @ V)
    third = ft.jit(ft.grad(along(along(total))))
    assert_allclose(third(W), X.T @ (np.exp(X @ W) * (X @ V) ** 2))


def test_in_vmap_loops_and_minimize(total):
    assert_allclose(ft.vmap(ft.grad(total))(np.stack([W, V])), [gradient(W), gradient(V)])
    descend = lambda w: lax.fori_loop(0, 2, lambda _, w: w - ft.grad(total)(w) / 99, w)
    once = W - gradient(W) / 99
    assert_allclose(ft.jit(descend)(W), once - gradient(once) / 99)
    assert_allclose(gradient(minimize(total, W, method="trust-exact").x), 0, atol=1e-4)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_million_parameters_that_change(client, run):
    base = np.linspace(0, 1, 1_000_000)
    total = sum_over(lambda w, s: jnp.sum((w - s * base) ** 2), [1.0, 2.0, 3.0], client)
    slope = run(ft.grad(total))
    for w in (base**2, 3 - base):
        assert_allclose(slope(w), 6 * w - 12 * base, atol=1e-12)
    assert_allclose(run(ft.vmap(total))(np.outer([0, 2], base)), np.array([14, 2]) * (base @ base))


def test_threads_get_their_own_answers(client, run):
    total = sum_over(lambda w, s: jnp.sum(s * w**2), [1.0, 2.0], client)
    both = run(ft.value_and_grad(total))
    points = [np.full(50_000, float(k)) for k in range(12)]
    with ThreadPoolExecutor(4) as threads:
        for w, (found, slope) in zip(points, threads.map(both, points, timeout=120)):
            assert found == 3 * w @ w and np.array_equal(slope, 6 * w)


def test_trees_futures_and_python_numbers(client):
    f = lambda p, s: {"dot": p["scale"] * s[0] * s[1], "positive": s[0] > 0}
    ones = np.ones(2, np.float32)
    shards = [(ones, 2), client.submit(lambda: (3 * ones, 1.5)), (-ones.astype(">f4"), 1)]
    total = sum_over(f, iter(shards), client)
    ones[:] = 0
    result = total({"scale": 2.0})
    assert result["dot"].dtype == np.float32
    assert (result["dot"].tolist(), result["positive"].tolist()) == ([11, 11], [2, 2])
    assert ft.grad(lambda p: total(p)["dot"].sum())({"scale": 2.0}) == {"scale": 11}


def test_custom_rules_and_loops_reach_the_workers(client):
    doubled = ft.custom_vjp(lambda x: x)
    doubled.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))
    grow = lambda w, limit: lax.while_loop(lambda x: x.sum() < limit, lambda x: 3 * x, doubled(w))
    total = sum_over(lambda w, limit: grow(w, limit).sum(), [5.0, 10.0], client)
    assert_allclose(ft.grad(total)(np.ones(2)), 2 * (3 + 9))


def test_terms_are_added_in_order(client):
    terms = [1.0, 1e16, 1.0, -1e16, 1.0, 0.25]
    late = [
        client.submit(lambda x, k: time.sleep(0.1 / k) or x, x, k) for k, x in enumerate(terms, 1)
    ]
    assert sum_over(lambda p, x: p * x, late, client)(1.0) == 1.25


def test_shards_are_sent_once_and_each_worker_compiles_once(client, tmp_path):
    log = tmp_path / "traces"

    def noted(w, x):
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return jnp.sum(w * x)

    def held():
        keys = client.run(lambda dask_worker: [k for k in dask_worker.data if "ndarray" in k])
        return set().union(*keys.values())

    others = held()
    total = sum_over(noted, [np.full(100_000, float(k)) for k in range(8)], client)
    sent = held() - others
    assert len(sent) == 8
    for w in (1.0, 2.0, 3.0):
        assert total(w) == w * 2_800_000
    assert held() - others == sent
    assert sorted(map(int, log.read_text().split())) == sorted(
        [os.getpid(), *client.run(os.getpid).values()]
    )


def test_an_error_in_a_term_reaches_the_caller(client, run):
    total = sum_over(lambda w, k: w[k], [0, 7], client)
    with pytest.raises(IndexError):
        run(total)(W)


def test_bad_input_is_named(client):
    with pytest.raises(ValueError, match="at least one shard"):
        sum_over(poisson, [], client)
    with pytest.raises(TypeError, match="not a dict"):
        sum_over(poisson, SHARDS[0], client)
    with pytest.raises(TypeError, match="Dask Client"):
        sum_over(poisson, SHARDS, None)
    with pytest.raises(TypeError, match=r"shards\[1\]\['x'\].*str"):
        sum_over(poisson, [SHARDS[0], {"x": "a.csv"}], client)
    with pytest.raises(TypeError, match=r"shards\[0\] gives f64\[2\] and shards\[1\] gives f64\[3"):
        sum_over(lambda w, x: w * x, [np.ones(2), np.ones(3)], client)(1.0)
    with pytest.raises(TypeError, match="put the value in params"):
        ft.grad(lambda a: sum_over(lambda w, x: a * w * x, [1.0], client)(1.0))(1.0)


def test_without_dask_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "functrans\[dask\]"'):
        sum_over(poisson, SHARDS, None)


def test_a_killed_worker_gives_the_same_answer_or_an_error(client, tmp_path):
    fuse, here = tmp_path / "fuse", os.getpid()

    def fatal(w, shard):
        if os.getpid() != here and fuse.exists():
            try:
                fuse.unlink()
            except FileNotFoundError:
                return poisson(w, shard)
            os._exit(1)
        return poisson(w, shard)

    made = client.map(lambda k: SHARDS[k], range(4))
    wait(made)
    recomputable, scattered = sum_over(fatal, made, client), sum_over(poisson, SHARDS * 2, client)
    before = scattered(W)
    assert_allclose(before, 2 * value(W))
    # A fresh sum, whose shards no call has yet given a worker a reason to copy.
    lost = sum_over(poisson, SHARDS, client)
    fuse.touch()
    assert_allclose(recomputable(W), value(W))
    assert not fuse.exists()
    for call in (lost, ft.jit(ft.grad(lost))):
        with pytest.raises(RuntimeError, match="a worker died"):
            call(W)
    assert sum_over(poisson, SHARDS * 2, client)(W) == before
