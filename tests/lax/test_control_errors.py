"""Bad loops and branches are explained in the user's terms, and an endless one can be stopped."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import functrans.numpy as jnp
from functrans import errors, lax

V = np.ones(3)


def accumulate(carry, x):
    return {"total": carry["total"] + x}, None


def grow(_, state):
    return {"total": state["total"] + V}


MISTAKES = {
    "carry_dtype": (
        lambda: lax.scan(accumulate, {"total": np.zeros(3, int)}, V),
        errors.StructureError,
        "scan of accumulate (test_control_errors.py:",
        "receives carry['total'] as i64[3] but returns it as f64[3]",
        "Start carry['total'] as float64",
    ),
    "carry_shape": (
        lambda: lax.while_loop(lambda _: True, lambda s: grow(0, s), {"total": 0.0}),
        errors.StructureError,
        "carry['total'] as f64[] but returns it as f64[3]",
        "with the shape (3,)",
    ),
    "carry_tree": (
        lambda: lax.scan(accumulate, {"total": 0.0, "count": 0}, V),
        errors.StructureError,
        "as {'count': *, 'total': *} but returns it as {'total': *}",
    ),
    "fori_carry_shape": (
        lambda: lax.fori_loop(0, 2, grow, {"total": 0.0}),
        errors.StructureError,
        "fori_loop of grow",
        "receives carry['total'] as f64[]",
    ),
    "fori_carry_tree": (
        lambda: lax.fori_loop(0, 2, grow, {"total": V, "count": 0}),
        errors.StructureError,
        "as {'count': *, 'total': *} but returns it as {'total': *}",
    ),
    "no_pair": (lambda: lax.scan(jnp.add, 0.0, V), TypeError, "must return a pair, (carry, y)"),
    "lengths": (
        lambda: lax.scan(accumulate, 0.0, {"a": V, "b": V[:2]}),
        ValueError,
        "3 for xs['a'], 2 for xs['b']",
    ),
    "stated_length": (lambda: lax.scan(accumulate, 0.0, V, 4), ValueError, "4 for length"),
    "no_length": (lambda: lax.scan(accumulate, 0.0), ValueError, "give length"),
    "scanned_scalar": (lambda: lax.map(jnp.sin, 1.0), ValueError, "xs is a scalar"),
    "if_in_a_body": (
        lambda: lax.scan(lambda c, x: (c if c > 0 else x, None), 0.0, V),
        errors.TracerBoolConversionError,
        "changes from step to step",
        "lax.cond",
    ),
    "test_of_a_vector": (
        lambda: lax.while_loop(lambda x: x < 3, jnp.exp, V),
        TypeError,
        "one boolean scalar",
        "bool[3]",
    ),
    "complex_bound": (lambda: lax.fori_loop(0, 3j, grow, 0.0), TypeError, "real scalars"),
    "branch_types": (
        lambda: lax.cond(True, lambda: {"y": V}, lambda: {"y": V[:2]}),
        errors.StructureError,
        "must agree on result['y']",
        "gives f64[3]",
        "gives f64[2]",
    ),
    "branch_trees": (
        lambda: lax.switch(0, [lambda: (V, V), lambda: V]),
        errors.StructureError,
        "switch: the branches must agree on the result's structure",
    ),
    "vector_condition": (lambda: lax.cond(V > 0, jnp.sin, jnp.cos, V), TypeError, "jnp.where"),
    "value_for_a_branch": (lambda: lax.cond(True, 1.0, 2.0), TypeError, "takes a function"),
    "float_index": (lambda: lax.switch(0.5, [jnp.sin], V), TypeError, "one integer, not f64[]"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_explained(name):
    call, error, *phrases = MISTAKES[name]
    with pytest.raises(error) as caught:
        call()
    for phrase in phrases:
        assert phrase in str(caught.value)


INTERRUPTED = """
import signal
import functrans as ft, functrans.numpy as jnp
from functrans import lax

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(30)  # If Ctrl-C is ignored, the test then fails rather than hangs.
spin = lambda limit: lax.while_loop(lambda x: x < limit, jnp.cos, 0.0)
long = lambda limit: lax.scan(lambda x, _: (jnp.cos(x * limit), None), 0.0, length=10**15)[0]
for f, limit in (spin, 2.0), (long, 2.0), (ft.vmap(spin), jnp.arange(3.0)):
    compiled = ft.jit(f).lower(limit).compile()
    try:
        print("running", flush=True)
        compiled(limit)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
print(spin(0.5))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_a_compiled_loop_and_leaves_python_working():
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for _ in range(3):
            assert child.stdout.readline() == "running\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "interrupted\n"
        assert child.stdout.readline() == "1.0\n"
