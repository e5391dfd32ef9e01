"""`jax_jit` and `accelerate_jax` behave as `jax.jit` does, and say when they leave work to XLA."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback, serialize_executable
from jax.extend.core import Primitive
from jax.interpreters import mlir

from functrans.compiler.schedule import passes
from functrans.errors import FallbackWarning
from functrans.interop import accelerate_jax, jax_jit
from functrans.interop.jax import report

X = np.arange(3, dtype=np.float32)


def compiled():
    """The names of the functions that functrans has compiled in this test."""
    return [record.function.split()[0] for record in report.RECORDS if not record.reason]


def scaled(x, by=2):
    """Its own words."""
    return x * by


def test_it_has_the_options_and_methods_of_jit():
    f = jax_jit(static_argnames="by")(scaled)
    assert isinstance(f(X, by=3), jax.Array)
    assert f(X, by=3).tolist() == f.lower(X, by=3).compile()(X).tolist() == [0, 3, 6]
    assert f.eval_shape(X).shape == (3,)
    assert (f.__name__, f.__doc__, f.__wrapped__) == ("scaled", "Its own words.", scaled)
    assert cloudpickle.loads(cloudpickle.dumps(f))(X, by=3).tolist() == [0, 3, 6]
    assert compiled() == ["scaled"] * 2


def test_jitting_a_function_again_compiles_nothing():
    f = lambda x: x + 1
    assert jax_jit(f)(X).tolist() == jax_jit(f)(X).tolist() == jax.jit(f)(X).tolist()
    assert len(compiled()) == 1


def test_equal_methods_share_a_program_which_outlives_the_first():
    class Model:
        def step(self, x):
            return x + 2

    model = Model()
    first, second = jax_jit(model.step), jax_jit(model.step)
    assert first(X).tolist() == second(X).tolist() == [2, 3, 4]
    assert len(compiled()) == 1
    del first
    gc.collect()
    assert second(1) == 3


def test_a_program_that_is_traced_again_is_planned_once_and_has_its_own_constants(monkeypatch):
    planned = []
    monkeypatch.setattr(passes, "observers", [lambda name, _: planned.append(name)])
    functions = [jax_jit(partial(jnp.subtract, X * k + 0.125)) for k in (2, 5)]
    assert [f(X).tolist() for f in functions] == [[0.125, 1.125, 2.125], [0.125, 4.125, 8.125]]
    assert planned.count("fusion") == 1


def test_outer_transforms_trace_through_it_and_are_compiled():
    f = jax_jit(lambda x: jnp.sin(x).sum())
    np.testing.assert_allclose(jax.grad(f)(X), np.cos(X), 1e-6)
    np.testing.assert_allclose(jax.vmap(f)(X), np.sin(X), 1e-6)
    assert len(compiled()) == 3


def test_a_donated_array_is_deleted_and_a_result_may_take_its_place():
    x = jnp.arange(1000.0)
    assert jax_jit(lambda x: x[::-1], donate_argnums=0)(x).tolist() == [*range(1000)][::-1]
    assert x.is_deleted()


def test_a_reference_is_written_to():
    total = jax.new_ref(jnp.zeros(3))
    add = jax_jit(lambda x: jax.ref.addupdate(total, ..., x))
    add(X), add(X)
    assert total[...].tolist() == [0, 2, 4]


def test_callbacks_keep_their_order():
    seen = []

    @jax_jit
    def f(x):
        note = partial(io_callback, lambda k: seen.append(int(k)), None, ordered=True)
        note(-1)
        lax.fori_loop(0, 2, lambda k, _: note(k), None)
        lax.cond(x > 0, lambda: note(10), lambda: note(20))

    f(1), f(-1), jax.effects_barrier()
    assert seen == [-1, 0, 1, 10, -1, 0, 1, 20]


def test_a_callback_is_given_the_words_of_a_key():
    key, seen = jax.random.key(5), []
    jax_jit(lambda key: jax.debug.callback(seen.append, key))(key)
    jax.effects_barrier()
    assert seen[0].tolist() == [0, 5]


def refuse(x):
    raise ValueError("too steep")


@pytest.mark.parametrize(
    ("callback", "text"), [(refuse, "ValueError: too steep"), (np.sum, "Incorrect output shape")]
)
def test_a_callback_fails_as_it_does_on_xla(callback, text):
    f = jax_jit(lambda x: lax.cond(x[0] > 0, lambda: jax.pure_callback(callback, x, x), lambda: x))
    with pytest.raises(jax.errors.JaxRuntimeError, match=text):
        f(X + 1).block_until_ready()
    assert f(X).tolist() == [0, 1, 2]


def test_a_librarys_own_primitive_needs_no_rule():
    twice = Primitive("twice")
    twice.def_abstract_eval(lambda x: x)
    mlir.register_lowering(twice, mlir.lower_fun(lambda x: 2 * x, multiple_results=False))
    # The rule for any platform serves where the CPU's own is beyond us.
    mlir.register_lowering(twice, lambda context, x: [mlir.hlo.add(x, x)], platform="cpu")
    assert jax_jit(twice.bind)(X).tolist() == [0, 2, 4]


def halved(x):
    return (x.astype(jnp.bfloat16) / 2).astype(x.dtype)


def test_what_cannot_be_compiled_runs_on_xla_with_one_warning():
    f = jax_jit(lambda x: halved(x))
    with pytest.warns(
        FallbackWarning, match=r"(?s)convert_element_type \(bfloat16\).*/ 2"
    ) as caught:
        assert f(X).tolist() == f.lower(X).compile()(X).tolist() == [0, 0.5, 1]
    assert len(caught) == 1
    assert "XLA" in report.table().splitlines()[1]


def test_the_warning_quotes_the_users_line_and_not_the_librarys():
    library = {"jnp": jnp}
    source = "def narrow(x): return x.astype(jnp.float16)"
    exec(compile(source, "/site-packages/library.py", "exec"), library)
    with pytest.warns(FallbackWarning, match=r'library\["narrow"\]'):
        jax_jit(lambda x: library["narrow"](x))(X)


def test_strict_raises_instead():
    with accelerate_jax(strict=True), pytest.raises(NotImplementedError, match="bfloat16"):
        jax.jit(halved)(X)


def test_acceleration_takes_bare_loops_and_can_be_undone():
    xla_jit = jax.jit
    count = lambda: lax.while_loop(lambda k: k < 5, lambda k: k + 2, 0)
    with accelerate_jax():
        assert jax.jit is jax_jit
        assert count() == 6
        assert lax.scan(lambda total, x: (total + x, None), 0.0, X)[0] == 3
    assert jax.jit is xla_jit
    assert count() == 6
    assert compiled() == ["while", "scan"]
    assert all("test_accelerating.py" in record.function for record in report.RECORDS)


def test_a_program_is_freed_with_its_function(monkeypatch):
    from functrans.compiler.runtime import xla

    calls, initialise = weakref.WeakSet(), xla.Call.__init__
    monkeypatch.setattr(xla.Call, "__init__", lambda c, *a: calls.add(c) or initialise(c, *a))
    f = jax_jit(lambda x: x + 7)
    f(X), gc.collect()
    assert len(calls) == 1
    del f
    # XLA lets go of Python's objects at its next call.
    gc.collect(), jax.block_until_ready(jnp.asarray(X) + 1), gc.collect()
    assert not calls


def test_a_callback_is_freed_with_its_function():
    callback = lambda x: x
    f, reference = jax_jit(partial(jax.pure_callback, callback, X)), weakref.ref(callback)
    assert f(X).tolist() == [0, 1, 2]
    del f, callback
    gc.collect(), jax.block_until_ready(jnp.asarray(X) + 1), gc.collect()
    assert reference() is None


def test_an_executable_refuses_to_leave_the_process():
    with pytest.raises(TypeError, match=r"jax\.export"):
        serialize_executable.serialize(jax_jit(scaled).lower(X).compile())


def test_threads_may_share_a_function():
    f = jax_jit(lambda x: jnp.sort(jnp.arange(5000) * x)[-1])
    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(f, range(40))] == [4999 * k for k in range(40)]


def test_what_is_exported_is_left_to_xla():
    exported = jax.export.export(jax_jit(lambda x: x + 1))(X)
    assert "functrans" not in exported.mlir_module().partition("loc(")[0]
    assert not compiled()


def test_another_release_of_jax_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "0.4.1")
    with pytest.raises(ImportError, match=r"0\.10\.2.*this is JAX 0\.4\.1"):
        jax_jit(scaled)
