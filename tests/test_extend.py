"""A primitive from outside the package. CONTRIBUTING.md has the example with every rule."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import extend


class Bare(extend.Primitive):
    multiple = True

    def result_type(self, x, y):
        return [x, x]

    def evaluate(self, x, y):
        return [x + y, x * y]


class Whole(Bare):
    def expand(self, x, y):
        return [x + y, x * y]

    def tangent(self, out, primals, tangents):
        x, y = primals
        dx, dy = (jnp.zeros_like(x) if t is None else t for t in tangents)
        return [dx + dy, dx * y + x * dy]

    def batch(self, size, *operands):
        return [extend.Mapped(z) for z in self(*(extend.batched(x, size) for x in operands))]


def test_several_results_under_every_transform(run):
    f = lambda x, y: jnp.multiply(*Whole()(x, y))
    xs = np.array([1.0, 2.0])
    np.testing.assert_array_equal(run(ft.vmap(ft.grad(f), (0, None)))(xs, 3.0), 6 * xs + 9)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (ft.jit, "cannot be compiled"),
        (ft.vmap, "cannot be batched"),
        (ft.grad, "has no derivative"),
    ],
)
def test_a_missing_rule_is_named(transform, message):
    with pytest.raises((NotImplementedError, TypeError), match=f"bare {message}"):
        transform(lambda x: Bare()(x, x)[0].sum())(np.ones(2))
