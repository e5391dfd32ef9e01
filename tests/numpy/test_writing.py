"""Writes to arrays that NumPy would let us write to: the plain call's value, or an error."""

import copy

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.numpy import writing
from tests.checks import check, close
from tests.numpy.test_functions import DISPATCHED, INPUTS, as_function, rows

X = np.array([[3.0, -1.0, 2.0], [0.5, 4.0, -2.5]])


def kick(velocity, force):
    velocity += force


def program(lines):
    """Runs statements on `x` and its copy `y`, and returns `y`."""

    def f(x):
        names = {"np": np, "jnp": jnp, "ft": ft, "lax": lax, "copy": copy, "kick": kick}
        exec(lines, names := {**names, "x": x, "y": x.copy()})
        return names["y"]

    return f


FOLLOWED = """
kick(y, x)
y = np.zeros_like(x); kick(y, x * x)
y = np.sin(x); z = y; z *= x; z -= 1; z /= 2; z **= 2
y = 2 * np.ones_like(x) + np.ones(3); kick(y, x)
y = np.ones(3) * np.cumsum(x, axis=0); kick(y, x)
y = y.sum(axis=0); kick(y, x[0])
y = copy.deepcopy([x])[0]; kick(y, x)
z = copy.copy(y); z += x
z = jnp.asarray(y); y += x; y = y * z
z = lax.stop_gradient(y); y += x; y = y + (z > 0)
z = y[[1, 0]]; z += x; y = y * z
y[0] = x[1] ** 2; y[1, 2] = y[0, 0]
y[0] += x[1]; y[:, 1:] *= y[:, :-1]; y[1, 1] -= 3
y[[0, 1], [2, 0]] += x[0, :2]
y[y < 0] = x[0, 0]
y[np.argmax(x[:, 1])] *= x[0]
row = y[0]; y *= x; y = row
kick(y[1], x[0]); kick(y.T[::2], x.T[1])
q, p = y; p += q * q; q += p; y = y * q * p
q, p = np.split(y, [1], axis=1); p *= q; q += 1; y = y * q
d = np.diagonal(y); y *= x; y = d
y = y.reshape(3, 2); kick(y, x.T)
flat = y.ravel(); y *= x
kick(y.astype(float, copy=False), x); kick(y.real, x); kick(y.astype(float), x)
y.sort(); y.T.sort()
y.fill(x[0, 0]); y[0].fill(2)
np.multiply(y, x, out=y); np.exp(x, out=y, where=x < 0)
np.cumsum(x, axis=1, out=y); y.clip(0, 3.25, out=y)
np.add.at(y, ([0, 0], [1, 1]), x[1, :2])
np.fill_diagonal(y, x[1, 2]); np.put(y, [1], x[0, 0]); np.copyto(y, x * x, where=x < 0)
y = lax.fori_loop(0, 3, lambda i, c: (kick(z := np.sin(c), c), z)[1], y)
_, back = ft.vjp(lambda w: w * y, x); y *= x; y = y + back(x)[0]
z = ft.vmap(lambda w: w * y[0])(x); y *= x; y = y + z
""".strip().splitlines()


@pytest.mark.parametrize("lines", FOLLOWED)
def test_a_write_gives_the_plain_calls_value_and_its_derivative(lines):
    f, direction = program(lines), np.cos(X)
    value, slope = ft.jvp(f, (X,), (direction,))
    close(value, f(X))
    close(slope, (f(X + 1e-6 * direction) - f(X - 1e-6 * direction)) / 2e-6, 1e-6, 1e-7)
    close(ft.vmap(f)(np.stack([X, 1 - X / 3])), [f(X), f(1 - X / 3)])


def test_writes_compile():
    every = lambda x: [program(lines)(x) for lines in FOLLOWED]
    for got, want in zip(ft.jit(every)(X), every(X)):
        close(got, want)


def test_a_write_keeps_the_dtype():
    f = program("y = y.astype(np.float32); y += x")
    check(ft.jit(f)(X), f(X))


def test_an_array_without_axes_that_is_made_from_a_number_is_writable():
    def f(x):
        kick(total := np.zeros_like(x), x * x)
        return total

    assert ft.value_and_grad(f)(3.0) == (f(3.0), 6.0) == (9.0, 6.0)


@pytest.mark.parametrize(
    "made", rows("x; 2 * x; jnp.sin(y); x.sum(0); np.ones(3) * x; np.float64(2) * x; np.sin(x) + x")
)
def test_what_may_be_immutable_still_rebinds(made):
    f = program(f"y = z = {made}; z += 1; y = y * z")
    close(ft.jvp(f, (X,), (X,))[0], f(jnp.asarray(X)))


def test_a_result_that_numpy_could_not_store_rebinds():
    close(ft.jit(program("y = y[0].astype(int); y += x / 2"))(X), [3, -1, 2] + X / 2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("kick(y.reshape(-1), 1)", "may or may not share their memory"),
        ("flat = y.ravel(); y += 1; y = flat", "may or may not share their memory"),
        ("kick(y[np.argmax(x[0])], 1)", "may or may not share their memory"),
        ("lax.fori_loop(0, 3, lambda i, c: kick(y, 1), None)", "made outside it"),
        ("lax.cond(x[0, 0] > 0, lambda: y[0].fill(1), lambda: None)", "made outside it"),
        ("x[0] = 1", r"x\.at\[index\]\.set\(value\), or first take x = x\.copy\(\)"),
        ("np.add(x, 1, out=x)", "immutable"),
        ("kick(np.zeros(3), x[0])", r"np\.zeros_like"),
        ("np.sin(x, out=y.astype(int))", "cannot write float64"),
    ],
)
def test_a_write_that_cannot_be_followed_raises(lines, message):
    with pytest.raises(TypeError, match=message):
        ft.make_jaxpr(program(lines))(X)


def test_a_custom_rule_may_write_to_its_own_arrays():
    @ft.custom_jvp
    def square(x):
        return x * x

    @square.defjvp
    def _(primals, tangents):
        slope = np.zeros_like(primals[0])
        kick(slope, 2 * primals[0])
        return square(*primals), slope * tangents[0]

    close(ft.jit(ft.grad(lambda x: square(x).sum()))(X), 2 * X)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_view_that_numpy_gives_is_known_and_no_copy_is_taken_for_one():
    wrong = []
    for row in DISPATCHED:
        function, names = as_function(row, np)
        arrays = [INPUTS[name].copy() for name in names]
        results = ft.tree.leaves(function(*arrays))

        def compare(*xs, row=row, function=function, arrays=arrays, results=results):
            xs = [writing.fresh(x, scalars=True) for x in xs]
            for traced, plain in zip(ft.tree.leaves(function(*xs)), results):
                if np.size(plain) and np.ndim(plain) and getattr(traced, "memory", None):
                    shared = any(np.shares_memory(plain, x) for x in arrays)
                    certain = True
                    while traced.memory.base is not None and not any(traced is x for x in xs):
                        certain &= traced.memory.take is not None
                        traced = traced.memory.base
                    if certain and shared != any(traced is x for x in xs):
                        wrong.append(row)

        ft.eval_shape(compare, *arrays)
    assert not wrong
