"""Numba kernels as operations."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.interop import from_numba, to_numba


@numba.njit
def _cube(x, out):
    for i in range(len(x)):
        if x[i] == -99:
            raise ArithmeticError("the sentinel", i)
        out[i] += x[i] ** 3


@numba.njit
def _row_sums(matrix, limit, sums, count):
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            sums[i] += matrix[i, j]
            count[()] += matrix[i, j] > limit[()]


cube = from_numba(_cube, lambda x: x)
row_sums = from_numba(
    _row_sums,
    lambda m, _: (ft.ShapeDtypeStruct(m.shape[:1], m.dtype), ft.ShapeDtypeStruct((), int)),
)
X = np.array([0.5, -1.0, 1.25])


def test_any_layout_and_length(run):
    for x in (X, np.arange(8.0)[::-2], X.astype(">f8"), np.zeros(0)):
        np.testing.assert_array_equal(run(cube)(x), x**3)


def test_several_outputs_scalars_and_shared_arguments(run):
    stack = np.arange(24.0).reshape(2, 4, 3).transpose(0, 2, 1)
    sums, counts = run(ft.vmap(row_sums, (0, None)))(stack, 8.5)
    np.testing.assert_array_equal(sums, stack.sum(2), strict=True)
    np.testing.assert_array_equal(counts, [3, 12], strict=True)


def test_in_a_loop_the_outputs_start_as_zeros_each_time(run):
    np.testing.assert_allclose(run(lambda x: lax.fori_loop(0, 2, lambda _, x: cube(x), x))(X), X**9)


def test_a_loop_with_no_steps_does_not_call_it():
    f = ft.jit(lambda n, x: lax.fori_loop(0, n, lambda _, c: c + cube(x), x))
    assert f(0, np.array([-99.0])).tolist() == [-99]


def test_its_exception_arrives_whole(run):
    for f in (cube, lambda x: ft.vmap(cube)(x[None])):
        with pytest.raises(ArithmeticError) as caught:
            run(f)(np.array([1.0, -99.0]))
        assert caught.value.args == ("the sentinel", 1)


by_jvp = ft.custom_jvp(cube)
by_jvp.defjvp(lambda xs, ts: (by_jvp(*xs), 3 * xs[0] ** 2 * ts[0]))
by_vjp = ft.custom_vjp(cube)
by_vjp.defvjp(lambda x: (by_vjp(x), x), lambda x, w: (3 * x**2 * w,))


class Cube(ft.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.x = x
        return cube(x)

    @staticmethod
    def backward(ctx, w):
        return 3 * ctx.x**2 * w


@pytest.mark.parametrize("f", [by_jvp, by_vjp, Cube.apply])
def test_derivatives_come_from_a_custom_rule(f, run):
    xs = np.stack([X, 2 * X])
    found = run(ft.vmap(ft.grad(lambda x: jnp.sum(f(x) ** 2))))(xs)
    np.testing.assert_allclose(found, 6 * xs**5)


def test_without_a_rule_there_is_no_derivative():
    with pytest.raises(ft.errors.DifferentiationError, match=r"_cube.*custom_jvp"):
        ft.grad(lambda x: cube(x).sum())(X)


def test_there_and_back_again():
    call = to_numba(ft.grad(lambda x: jnp.sum(by_jvp(x) ** 2)), X)
    np.testing.assert_allclose(call(X), 6 * X**5)
    with pytest.raises(ArithmeticError, match="the sentinel"):
        call(np.full(3, -99.0))


def test_a_kernel_cannot_write_to_an_input():
    @numba.njit
    def spoil(x, out):
        x[0] = 0

    with pytest.raises(TypingError, match="readonly"):
        from_numba(spoil, lambda x: x)(X)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"numba\.njit"):
        from_numba(np.sin, lambda x: x)
    with pytest.raises(TypeError, match="return nothing"):
        from_numba(numba.njit(lambda x, out: 1), lambda x: x)(X)
    with pytest.raises(TypeError, match="read-only"):
        from_numba(numba.njit("void(f8[:], f8[:])")(lambda x, out: None), lambda x: x)(X)
    with pytest.raises(TypeError, match="a shape and a dtype"):
        from_numba(_cube, lambda x: x.shape)(X)
