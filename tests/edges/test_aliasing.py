"""Any memory layout is accepted, and no result shares memory with an input."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[1], x.shape),
    "read_only": read_only,
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_layout_does_not_matter(run, layout):
    w = np.arange(12.0)
    f = run(ft.value_and_grad(lambda x: jnp.sum(jnp.reshape(x, -1) ** 2 * w)))
    plain = np.arange(1.0, 13.0).reshape(3, 4)
    for x in (plain, LAYOUTS[layout](plain)):
        y, g = f(x)
        close(y, np.sum(x.reshape(-1) ** 2 * w))
        close(g, 2 * x * w.reshape(3, 4))


def test_updates_leave_the_input_alone(run):
    x = np.array([3.0, 1.0, 2.0])

    def f(x):
        x = jnp.asarray(x)
        return lax.fori_loop(0, 3, lambda i, y: y.at[i].set(x[2 - i]), x), jnp.sort(x)

    close(run(f)(x), [[2.0, 1.0, 3.0], [1.0, 2.0, 3.0]])
    close(x, [3.0, 1.0, 2.0])


def aligned(n):
    """Ones on a 64-byte boundary, the easiest kind of buffer to adopt uncopied."""
    raw = np.ones(n + 8)
    start = (-raw.ctypes.data % 64) // 8
    return raw[start : start + n]


def test_results_do_not_change_when_the_input_is_overwritten():
    x = aligned(4096)
    results = [jnp.array(x), ft.jit(lambda x: x)(x), ft.jit(lambda x: x.reshape(64, 64))(x)]
    for r in results:
        assert np.all(np.asarray(r) == 1.0)
    x[:] = -7.0
    for r in results:
        assert np.all(np.asarray(r) == 1.0)


def test_pullback_remembers_the_point_it_was_taken_at(run):
    x = aligned(4096)
    y, back = ft.vjp(run(lambda x: jnp.sum(x * x)), x)
    close(y, 4096.0)
    x[:] = 50.0
    close(back(1.0)[0], np.full(4096, 2.0))
