"""Pickles of commit cafc941 still load, and today's name only public paths."""

import inspect
import io
import pickle
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import functrans as ft
import functrans.numpy as jnp
from functrans import optimizers, random
from functrans.api.eager.repeats import plain
from tests.released.record import HERE, public_objects, transformed

# cloudpickle stores bytecode, which only the version of Python that made it can run.
FUNCTIONS = ["transformed", "closures"] if sys.version_info[:2] == (3, 11) else ["transformed"]


def stored(name):
    return pickle.loads((HERE / f"{name}.pickle").read_bytes())


def test_an_old_checkpoint():
    old = stored("checkpoint")
    params, state, key, copy = (old["data"][name] for name in ("params", "state", "key", "copy"))
    assert params["w"].tolist() == copy.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert type(copy) is ft.Array and copy.flags.writeable and not params["w"].flags.writeable
    assert params["b"].dtype == np.float32 and old["structure"] == ft.tree.structure(params)
    assert old["shape"] == ft.ShapeDtypeStruct((2, 3), np.float32)
    assert random.key_data(key).tolist() == [0, 7]
    adam = state[1][0]
    assert type(adam) is optimizers.ScaleByAdamState and adam.count == 1
    assert_allclose(adam.mu["w"], 0.1 * copy / np.sqrt(58), 1e-6)
    assert_allclose(old["function"](np.ones(1)), -2 * np.tanh(1) / np.cosh(1) ** 2)


def test_every_old_name_is_public_and_unpickles_to_the_same_thing():
    now = public_objects()
    for path, old in stored("names").items():
        assert path in now
        if inspect.isclass(old):
            assert old is now[path]
        elif inspect.isfunction(old):
            # Some of lax's functions were those of `jnp`, and now wrap them.
            ours = [now[path], *(vars(jnp).values() if "lax" in path else ())]
            assert any(plain(old) is plain(function) for function in ours), path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_old_functions(name):
    for label, (function, expected) in stored(name).items():
        got = np.ravel(ft.tree.leaves(function(np.full(1, 0.5))))
        assert_allclose(got, expected, 1e-6, err_msg=label)


def test_a_moved_module_may_be_the_first_thing_that_a_process_imports():
    old = b"cfunctrans.scipy.special.gammas\ngammaln\n."
    code = f"import pickle; assert abs(pickle.loads({old!r})(3.0) - 0.6931471805599453) < 1e-15"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_forwarded_module_has_its_homes():
    for name, module in list(sys.modules.items()):
        if name.startswith("functrans."):
            assert not hasattr(module, "no_such_name")


def test_new_pickles_name_only_public_paths():
    public, named = public_objects(), set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    x, key = jnp.eye(2), random.key(0)
    values = [value for value in public.values() if not inspect.ismodule(value)]
    values += [stored("checkpoint")["data"], transformed(), ft.make_jaxpr(jnp.sin), ft.devices()]
    values += [stored("checkpoint")[name] for name in ("structure", "shape")]
    values += [
        ft.jit(ft.grad(jnp.tanh)),
        key.dtype,
        ft.tree.structure(key),
        jnp.linalg.svd(x),
        jnp.unique_all(x),
    ]
    Reader(io.BytesIO(pickle.dumps(values))).load()
    assert "functrans.Array" in named
    assert {name for name in named if name.startswith("functrans")} <= {*public}
    assert all(pkgutil.resolve_name(name) is public[name] for name in named & {*public})
