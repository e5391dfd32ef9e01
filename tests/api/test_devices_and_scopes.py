import subprocess
import sys

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check


def test_settings_that_describe_functrans_are_accepted():
    ft.config.update("jax_enable_x64", True)
    ft.config.update("jax_platform_name", "cpu")
    assert ft.config.jax_enable_x64 is True
    assert ft.config.read("jax_platform_name") == ft.default_backend() == "cpu"


@pytest.mark.parametrize(
    "name, value, error, reason",
    [
        ("jax_enable_x64", False, ValueError, "pass float32 arrays"),
        ("jax_platforms", "cuda", ValueError, "CPU only"),
        ("jax_enable_x46", True, AttributeError, "no setting 'jax_enable_x46'.*jax_enable_x64"),
    ],
)
def test_other_settings_are_refused_with_the_reason(name, value, error, reason):
    with pytest.raises(error, match=reason):
        ft.config.update(name, value)


def test_disabling_jit_lets_python_see_values():
    f = ft.jit(lambda x: x if x > 0 else -x)
    ft.config.update("jax_disable_jit", True)
    try:
        assert ft.config.jax_disable_jit and f(-2.0) == 2.0
    finally:
        ft.config.update("jax_disable_jit", False)
    with pytest.raises(ft.errors.TracerBoolConversionError):
        f(-2.0)


def test_device_put_and_get():
    x = np.ones(2)
    placed = ft.device_put({"x": x, "n": 3}, ft.devices("cpu")[0])
    x[:] = 0
    check(placed["x"].at[0].add(1.0), [2.0, 1.0])
    assert ft.block_until_ready(placed) is placed
    fetched = ft.device_get([placed["x"], "text"])
    assert (type(fetched[0]), fetched[1]) == (np.ndarray, "text")
    check(ft.jit(ft.grad(lambda x: ft.device_put(x) ** 2))(3.0), 6.0)


def test_there_is_only_the_cpu():
    assert [device.platform for device in ft.devices()] == ["cpu"] * ft.device_count()
    with pytest.raises(RuntimeError, match="CPU only"):
        ft.devices("gpu")
    with pytest.raises(ValueError, match="only the CPU"):
        ft.device_put(1.0, "gpu")


def test_a_scope_adds_its_name_to_errors():
    add = ft.named_call(jnp.add, name="inner")

    @ft.jit
    @ft.named_scope("outer")
    def f(x, y):
        return add(x, y)

    check(f(1.0, 2.0), 3.0)
    with pytest.raises(ValueError) as caught:
        f(np.ones(2), np.ones(3))
    assert caught.value.__notes__[:2] == ["in the scope 'inner'", "in the scope 'outer'"]


def test_array_like_admits_arrays_and_numbers_but_not_lists():
    assert all(isinstance(x, ft.typing.ArrayLike) for x in (1, np.float32(1), jnp.ones(1)))
    assert not isinstance([1], ft.typing.ArrayLike)


def test_importing_loads_no_heavy_dependency():
    code = "import sys, functrans; print(*{'numba', 'llvmlite', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_arguments_about_devices_are_taken_if_they_mean_the_cpu():
    cpu = ft.devices()[0]
    assert ft.jit(abs, device=cpu, backend="cpu", in_shardings=(None,), out_shardings=None)(-1) == 1
    assert ft.device_put(2.0, cpu, src=None, donate=True, may_alias=False) == 2
    with pytest.raises(ValueError, match="jit: there is no device 'gpu'"):
        ft.jit(abs, backend="gpu")
    with pytest.raises(NotImplementedError, match="shardings"):
        ft.jit(abs, in_shardings="rows")


def test_samplers_take_out_sharding():
    key = ft.random.key(0)
    for name, args in [("normal", ()), ("permutation", (4,)), ("randint", ((), 0, 9))]:
        draw = getattr(ft.random, name)
        np.testing.assert_array_equal(draw(key, *args, out_sharding=None), draw(key, *args))


def test_checkpoint_takes_static_names():
    f = ft.checkpoint(lambda x, how: x * x if how == "square" else x, static_argnames="how")
    assert ft.grad(lambda x: f(x, "square") + f(x, how="same"))(3.0) == 7


def test_lax_special_functions_take_keywords():
    np.testing.assert_allclose(ft.lax.igamma(a=1.0, x=2.0), 1 - np.exp(-2))
