"""A sparse derivative that is traced once equals the dense one at any point.

To try more programs, run `python -m tests.sparse.test_against_dense FIRST LAST`.
"""

import random
import re
import sys

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import sparse
from tests.fuzz.programs import NAMESPACE, random_program
from tests.primitives.cases import all_cases

CASES = {name: case for name, case in all_cases().items() if case.order}
#: The most elements of the arguments that are varied, so that dense derivatives are quick.
MAX_VARIED = 24


def real_parts(arrays):
    inexact = [jnp.ravel(x) for x in ft.tree.leaves(arrays) if x.dtype.kind in "fc"]
    parts = [*map(jnp.real, inexact), *(jnp.imag(x) for x in inexact if x.dtype.kind == "c")]
    return jnp.concatenate([jnp.zeros(0), *parts])


def on_vectors(function, examples):
    """`function` from a vector of all its real numbers, and its other arguments, to a vector."""

    def flat(vector, arguments):
        arguments, start = list(arguments), 0
        for kinds, unit in (("fc", 1), ("c", 1j)):
            for k, x in enumerate(examples):
                if x.dtype.kind in kinds:
                    part = unit * vector[start : (start := start + x.size)].reshape(x.shape)
                    arguments[k] = (part if unit == 1 else arguments[k] + part).astype(x.dtype)
        return real_parts(function(*arguments))

    return flat


def check(function, points, order, rng, *, fixed_integers=False):
    flat, size = on_vectors(function, points[0]), real_parts(points[0]).size
    chosen = np.sort(rng.permutation(size)[:MAX_VARIED])

    def some(part, vector, arguments):
        whole = vector.at[chosen].set(part) if size > MAX_VARIED else part
        return flat(whole, points[0] if fixed_integers else arguments)

    energy = lambda *arguments: jnp.sum(jnp.sin(some(*arguments)))
    pairs = [(sparse.jacobian(some), some), (sparse.hessian(energy), ft.grad(energy))]

    def both(vector, arguments):
        xs = vector[chosen], vector, arguments
        return [(ours(*xs).todense(), ft.jacfwd(f)(*xs)) for ours, f in pairs[:order]]

    with ft.disable_jit():
        jaxpr, consts = ft.make_jaxpr(both)(real_parts(points[0]), points[0])
        results = [ft.eval_jaxpr(jaxpr, consts, real_parts(point), *point) for point in points]
    tolerance = 1e-3 if re.search("f32|c64", str(jaxpr)) else 1e-9
    # The last point may be a singularity, where a dense sweep spreads NaN to entries that are 0.
    for matrices in results[: None if all(np.isfinite(x).all() for x in results[-1]) else -1]:
        for found, expected in zip(matrices[::2], matrices[1::2]):
            slack = tolerance * (1 + np.abs(expected).max(initial=0))
            np.testing.assert_allclose(found, expected, rtol=0, atol=slack, equal_nan=False)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
def test_every_primitive(case):
    rng = np.random.default_rng(0)
    check(case.function, [case.sample(rng) for _ in range(3)], case.order, rng)


def check_program(seed):
    source, arguments, exact = random_program(random.Random(seed))
    print(source)
    exec(source, scope := dict(NAMESPACE))
    rng = np.random.default_rng(seed)

    def another(x):
        is_whole = exact or x.dtype.kind in "iu"
        return np.asarray(rng.integers(0, 5, x.shape) if is_whole else x * rng.normal(), x.dtype)

    points = [arguments, [*map(another, arguments)], [*map(np.zeros_like, arguments)]]
    check(scope["f"], points, 2, rng, fixed_integers=seed % 2)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed):
    check_program(seed)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(f"# seed {seed}")
        check_program(seed)
