"""Shapes, indexing, reductions, products, scans and sorting."""

from functools import partial

import functrans.numpy as jnp
from functrans import lax
from tests.primitives.cases import Case, complex_, integer, real


def update(kind):
    return lambda x, i, y: getattr(x.at[i], kind)(y) ** 2


def multiply_at(x, y):
    return x.at[jnp.array([3, 0])].multiply(y, unique_indices=True)


def every_way(scan):
    flags = (False, True)
    return lambda x: [scan(x, 1, reverse, exclusive) for reverse in flags for exclusive in flags]


CASES = [
    Case("broadcast", lambda x: jnp.broadcast_to(x, (2, 3, 4)) ** 2, real(3, 1)),
    Case("reshape", lambda x: jnp.reshape(x * x, (3, 4)), real(2, 3, 2)),
    Case("transpose", lambda x: jnp.transpose(x * x, (2, 0, 1)), real(2, 3, 4)),
    Case("iota", lambda x: x * jnp.arange(4), real(4)),
    Case("geomspace", partial(jnp.geomspace, num=4), real(low=0.5), real(low=0.5)),
    Case("repeat", partial(jnp.repeat, total_repeat_length=5), real(3), integer(3, high=3)),
    Case("slice", lambda x: x[1:, ::-2] * x[:-1, 1:4], real(3, 5)),
    Case("concatenate", lambda x, y: jnp.concatenate([x, y, x], 1) ** 2, real(2, 3), real(2, 1)),
    Case("gather", lambda x, i: x[:, i] ** 2, real(2, 5), integer(4, low=-5, high=5)),
    Case("gather_one", lambda x, i: x[i] ** 2, real(5, 2), integer(high=5)),
    *(
        Case(f"scatter_{kind}", update(kind), real(4, 2), integer(5, high=4), real(5, 2))
        for kind in ("set", "add", "min", "max")
    ),
    Case("scatter_multiply", multiply_at, real(4, 2), real(2, 2)),
    Case("scatter_repeats", update("multiply"), real(3, 2), integer(5, high=3), real(5, 2)),
    Case("scatter_complex", update("multiply"), complex_(3), integer(4, high=3), complex_(4)),
    Case("sum", lambda x: jnp.sum(x * x, (0, 2)), real(2, 3, 4)),
    Case("extremes", lambda x: jnp.max(x, 0) * jnp.min(x), real(3, 4)),
    Case("arg_extremes", lambda x: (jnp.argmax(x, 0), jnp.argmin(x)), real(3, 4), order=0),
    Case("prod", partial(jnp.prod, axis=(0, 2)), real(2, 3, 2)),
    Case("matmul", jnp.matmul, real(2, 3, 4), real(4, 2)),
    Case("rows_by_rows", partial(jnp.einsum, "ik,jk->ij"), real(8, 5), real(9, 5)),
    Case("panels", jnp.matmul, real(33, 70), real(70, 67)),
    Case("blas", jnp.matmul, complex_(16, 17), complex_(17, 18)),
    Case("cumsum", every_way(lambda x, *how: lax.cumsum(x * x, *how)), real(2, 4)),
    Case("cumprod", every_way(lax.cumprod), real(2, 4)),
    Case("running_extremes", lambda x: lax.cummax(x) * lax.cummin(x, 1, True), real(3, 4)),
    Case("sort", lambda x: (jnp.sort(x, 0) ** 2, jnp.argsort(x)), real(4, 3)),
]
