import numpy as np

import functrans.numpy as jnp
from functrans.core.interpret import run, stage
from functrans.core.types import type_of
from functrans.primitives.host.remote_sum import SumOver, rewritten
from tests.primitives.cases import Case, real

TERMS = [lambda xs: [jnp.sin(xs[0]) * xs[1]], lambda xs: [xs[0] ** 2 + jnp.exp(xs[1])]]


def add_up(rewrites, operands):
    staged = [stage(rewritten(term, rewrites), operands)[0] for term in TERMS]
    terms = [run(jaxpr, [*consts, *operands]) for jaxpr, consts in staged]
    return [np.asarray(sum(column)) for column in zip(*terms)]


def total(x, y):
    return [*map(jnp.asarray, SumOver("terms", (type_of(x),), add_up)(x, y))]


CASES = [Case("sum_over", total, real(3), real())]
