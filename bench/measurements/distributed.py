"""`sum_over` on one Dask worker against two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from bench.harness.tables import Table
from bench.harness.timing import require_agreement, seconds
from bench.workloads import is_chosen
from functrans.distributed import sum_over

SHARDS, CENTRES, TURNS = 8, 2000, 5
ROWS = {"sum_over_tiny": 1, "sum_over_large": 4000}
METHOD = (
    f"The gradient of a mixture's log-likelihood, with {CENTRES} centres and {SHARDS} shards, on "
    "local clusters whose workers have one thread each. The two clusters take turns, and the best "
    f"of {TURNS} warm calls counts. The tiny shards have one point each, so they show Dask's cost."
)


def log_likelihood(centres, points):
    return jnp.sum(jnp.log(jnp.sum(jnp.exp(-((points[:, None] - centres) ** 2)), axis=1)))


def local_client(stack: ExitStack, workers: int):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env={"FUNCTRANS_NUM_THREADS": "1"},
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (names := [name for name in ROWS if is_chosen(name, prefixes)]):
        return
    table = Table(
        "One Dask worker against two", METHOD, ["one ms", "two ms", "gain"], ratios=["gain"]
    )
    rng = np.random.default_rng(0)
    centres = rng.normal(size=CENTRES)
    with ExitStack() as stack:
        clients = [local_client(stack, workers) for workers in (1, 2)]
        for name in names:
            with table.attempt(name):
                shards = rng.normal(size=(SHARDS, ROWS[name]))
                totals = [sum_over(log_likelihood, shards, client) for client in clients]
                calls = [partial(ft.jit(ft.grad(total)), centres) for total in totals]
                require_agreement([calls[1]()], [calls[0]()], "the cluster of two")
                one, two = np.min([[*map(seconds, calls)] for _ in range(TURNS)], axis=0)
                table.rows[name] = [one * 1e3, two * 1e3, one / two]
    yield table
