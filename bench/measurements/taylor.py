"""Taylor mode beside JAX's `jet` and folx, and beside nested derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from bench.harness.tables import Table
from bench.harness.timing import require_agreement
from bench.harness.workers import Worker, build_kernels, first_call, take_turns
from bench.workloads import is_chosen

TURNS = 3
TARGETS = (
    "The ratio is the rival's time over functrans's, and must reach the target. The function is "
    "tanh(x sin x) exp(x) / (1 + x²). The network has 30 inputs and three tanh layers of 64, and "
    "its Laplacian is taken at 256 points. A first call is in a new process, with an empty program "
    "cache. The last row's rival is functrans itself."
)
NESTED = (
    "Both sides are functrans under `jit`, on that function and on such networks. `taylor` stands "
    "beside nested `grad` at 1,000 points, `partials` beside nested `jacfwd` at one, and "
    "`laplacian` beside the trace of `hessian` at 256. `first` includes tracing and compiling."
)


def formula(ft: Any) -> Callable:
    xp = ft.numpy
    return lambda x: xp.tanh(x * xp.sin(x)) * xp.exp(x) / (1 + x * x)


def network(ft: Any, rng: Any, inputs: int) -> Callable:
    layers = [rng.normal(size=(m, n)) / math.sqrt(m) for m, n in pairwise([inputs, 64, 64, 64])]
    last = rng.normal(size=64) / 8

    def apply(x: Any) -> Any:
        for weights in layers:
            x = ft.numpy.tanh(x @ weights)
        return x @ last

    return apply


def at_points(ft: Any, rng: Any, derivative: Callable, points: int) -> tuple[Callable, tuple]:
    return (ft.vmap(derivative), (rng.uniform(size=points),)) if points else (derivative, (0.3,))


def by_taylor(order: int, points: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    series = ft.taylor(formula(ft), order)
    return at_points(ft, rng, lambda x: series(x)[-1] * float(math.factorial(order)), points)


def whole_series(order: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    """With the 16th derivative first, to be checked."""
    series = ft.taylor(formula(ft), order)
    return lambda x: ((found := series(x))[16] * math.factorial(16), found), (0.3,)


def by_jet(order: int, points: int, jax: Any, rng: Any) -> tuple[Callable, tuple]:
    from jax.experimental.jet import jet

    curve = [1.0] + [0.0] * (order - 1)
    return at_points(jax, rng, lambda x: jet(formula(jax), (x,), (curve,))[1][-1], points)


def by_grad(order: int, points: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    derivative = formula(ft)
    for _ in range(order):
        derivative = ft.grad(derivative)
    return at_points(ft, rng, derivative, points)


def by_partials(inputs: int, order: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    """With one mixed partial first, to be checked."""
    every = ft.partials(network(ft, rng, inputs), order)
    mixed = (order - 1, 1, *[0] * (inputs - 2))
    return lambda x: ((found := every(x))[mixed], found), (rng.normal(size=inputs),)


def by_jacfwd(inputs: int, order: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    tensor = network(ft, rng, inputs)
    for _ in range(order):
        tensor = ft.jacfwd(tensor)
    mixed = (*[0] * (order - 1), 1)
    return lambda x: ((found := tensor(x))[mixed], found), (rng.normal(size=inputs),)


def by_laplacian(inputs: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    return ft.vmap(ft.laplacian(network(ft, rng, inputs))), (rng.normal(size=(256, inputs)),)


def by_folx(inputs: int, jax: Any, rng: Any) -> tuple[Callable, tuple]:
    from folx import forward_laplacian

    sweep = forward_laplacian(network(jax, rng, inputs))
    return jax.vmap(lambda x: sweep(x).laplacian), (rng.normal(size=(256, inputs)),)


def by_hessian(inputs: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    hessian = ft.hessian(network(ft, rng, inputs))
    return ft.vmap(lambda x: ft.numpy.trace(hessian(x))), (rng.normal(size=(256, inputs)),)


class Race(NamedTuple):
    ours: Callable
    theirs: Callable
    library: str = "functrans"

    def seconds(self) -> dict[str, list[float]]:
        """Each side's, for a first and for a warm call. Their first results must agree."""
        with Worker("functrans") as one, Worker(self.library) as other:
            calls = one.ask(first_call, self.ours), other.ask(first_call, self.theirs)
            require_agreement(calls[1].leaves[:1], calls[0].leaves[:1], "the rival")
            return {"first": [x.seconds for x in calls], "warm": take_turns([one, other], TURNS)}


#: Each race, the call that counts, and the ratio that it must reach.
RIVALS = {
    "first call at order 200, beside jet at order 16": (
        Race(partial(whole_series, 200), partial(by_jet, 16, 0), "jax"),
        "first",
        3.0,
    ),
    "order 10 at 10,000 points, beside jet": (
        Race(partial(by_taylor, 10, 10_000), partial(by_jet, 10, 10_000), "jax"),
        "warm",
        5.0,
    ),
    "Laplacian of a network, beside folx": (
        Race(partial(by_laplacian, 30), partial(by_folx, 30), "jax"),
        "warm",
        1.0,
    ),
    "first call at order 1,000, beside order 100": (
        Race(partial(whole_series, 1000), partial(whole_series, 100)),
        "first",
        0.5,
    ),
}
TOOLS = {
    **{
        f"taylor, order {k}": Race(partial(by_taylor, k, 1000), partial(by_grad, k, 1000))
        for k in (2, 4, 8, 16)
    },
    **{
        f"partials, {n} inputs, order {k}": Race(
            partial(by_partials, n, k), partial(by_jacfwd, n, k)
        )
        for n, k in [(3, 2), (3, 4), (3, 7), (30, 2), (10, 4)]
    },
    **{
        f"laplacian, {n} inputs": Race(partial(by_laplacian, n), partial(by_hessian, n))
        for n in (3, 30, 300)
    },
}


def beside_rivals(names: Sequence[str]) -> Table:
    table = Table("Taylor mode", TARGETS, ["functrans ms", "rival ms", "ratio", "target"])
    for name in names:
        race, call, target = RIVALS[name]
        with table.attempt(name):
            ours, theirs = race.seconds()[call]
            table.rows[name] = [ours * 1e3, theirs * 1e3, theirs / ours, target]
            table.claim(theirs / ours >= target, f"{name}: the ratio is under {target}")
    return table


def beside_nesting(names: Sequence[str]) -> Table:
    columns = ["µs", "nested µs", "ratio", "first s", "nested first s"]
    table = Table("Taylor mode beside nested derivatives", NESTED, columns, ratios=["ratio"])
    for name in names:
        with table.attempt(name):
            found = TOOLS[name].seconds()
            ours, nested = found["warm"]
            table.rows[name] = [ours * 1e6, nested * 1e6, nested / ours, *found["first"]]
    return table


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    for rows, measured in (RIVALS, beside_rivals), (TOOLS, beside_nesting):
        if names := [name for name in rows if is_chosen(name, prefixes)]:
            build_kernels([partial(by_taylor, 2, 1000)])
            yield measured(names)
