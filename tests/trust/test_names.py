"""The user's names never reach the IR or a file name."""

import re

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

NAMES = [
    'x"\n}\ndefine void @run() {',
    "../../up",
    "{0.real} {} %s %n",
    "nul\0",
    "\udc80é",
    "x" * 5000,
]


def program(name):
    """A function, its keyword, its static value and its keys, all called `name`."""

    def f(**named):
        ((x, index),) = named[name].values()
        return {name: lax.fori_loop(0, 2, lambda _, c: {name: c[name] + x[index]}, {name: 0.0})}

    f.__name__ = f.__qualname__ = name
    return ft.jit(f, static_argnames=name + "!"), lambda index: {
        name: {name: (jnp.arange(3.0), index)},
        name + "!": name,
    }


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_a_name_is_inert(name, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FUNCTRANS_CACHE_DIR", str(tmp_path / "a" / "b"))
    (f, arguments), (plain, plain_arguments) = program(name), program("plain")
    assert f.lower(**arguments(2)).as_text() == plain.lower(**plain_arguments(2)).as_text()
    assert f(**arguments(2)) == {name: {name: 4.0}}
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert re.fullmatch(r"a/b/programs/[0-9a-f]{64}\.o", str(entry.relative_to(tmp_path)))
    with pytest.raises(IndexError, match="7"):
        f(**arguments(7))
    with pytest.raises(TypeError, match="str"):
        f(**arguments("seven"))
    # pytest-xdist cannot send a report whose log holds a lone surrogate.
    with ft.explain_cache_misses(), caplog.at_level("ERROR", "functrans"):
        assert f(**arguments(np.int8(1))) == {name: {name: 2.0}}
