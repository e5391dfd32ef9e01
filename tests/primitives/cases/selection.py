"""Selection and binary search."""

import functrans as ft
import functrans.numpy as jnp
from functrans.primitives.ordering.sorting import top_k
from tests.primitives.cases import Case, integer, real

CASES = [
    Case("top_k", lambda x: top_k(x, 3), real(2, 20)),
    Case("partition", lambda x: jnp.partition(x, 7), real(2, 20)),
    Case("quantile", jnp.quantile, real(20), real(2, low=0, high=1)),
    Case("search", lambda a, v: jnp.searchsorted(jnp.sort(a), v), integer(6), integer(2, 3)),
    Case(
        "search_rows",
        lambda a, v: ft.vmap(jnp.searchsorted)(jnp.sort(a), v),
        integer(2, 5),
        integer(2, 3),
    ),
]
