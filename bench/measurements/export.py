"""Functions exported by `to_c`, beside `jit` and beside the C that CasADi generates."""

import ctypes
import subprocess
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import libraries
from bench.harness.tables import Table
from bench.harness.timing import median_seconds, require_agreement
from bench.workloads import choose, is_chosen

TURNS, LEAST_RATIO = 5, 0.9
WORKLOADS = """core_tanh_third_derivative core_sort core_cumprod_render_grad core_pair_forces
    loop_rk4_grad loop_kalman_grad loop_rnn_grad_float32 loop_batched_newton""".split()
BESIDE_JIT = (
    'Each program is exported with `cpu="native"`, and `jit` is held to one thread. The ratio '
    f"must be {LEAST_RATIO} or more. `jit` also allocates its results. The last column is for the "
    "default `cpu`, which on x86-64 has 16-byte vectors and no fused multiply-add."
)
BESIDE_CASADI = (
    "The 13 by 17 Jacobian of one Runge–Kutta step of a quadrotor, from the same source, called "
    "in a C loop. Building is from the Python function to an object file. CasADi's graph is `SX`, "
    "with common subexpressions merged, and it writes only the entries that are not always zero."
)
CALLS = 1000

_LOOP = """
#include "model.h"
int repeat(long count, void **p) {
    int status = 0;
    while (count--) status |= CALL;
    return status;
}
"""


def _linked(folder, call, arrays):
    """A function that makes `call` on `arrays` a given number of times."""
    Path(folder, "loop.c").write_text(_LOOP.replace("CALL", call))
    command = "cc -O2 -shared -fPIC loop.c model.o -lm -o loop.so".split()
    subprocess.run(command, cwd=folder, check=True)
    repeat = ctypes.CDLL(str(Path(folder, "loop.so"))).repeat
    pointers = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
    pointers.arrays = arrays
    return lambda count=1: repeat(ctypes.c_long(count), pointers)


def _exported(f, args, cpu):
    """The seconds to build `f`, a function that calls it, and the arrays that get its results."""
    import functrans as ft
    from functrans import interop

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        exported = interop.to_c(f, *args, name="model", folder=folder, cpu=cpu)
        elapsed = time.perf_counter() - start
        inputs = [np.asarray(x, order="C") for x in ft.tree.leaves(args)]
        outputs = [np.empty(y.shape, y.dtype) for y in ft.tree.leaves(ft.eval_shape(f, *args))]
        arrays = [*inputs, *outputs, np.empty(exported.workspace_bytes, np.uint8)]
        call = _linked(folder, f"model({', '.join(f'p[{k}]' for k in range(len(arrays)))})", arrays)
    if call():
        raise RuntimeError("the exported function failed")
    return elapsed, call, outputs


def _best(calls):
    return [min(times) for times in zip(*([*map(median_seconds, calls)] for _ in range(TURNS)))]


def _beside_jit(workloads):
    from functrans.compiler.runtime.shared import without_workers

    ft = libraries.load("functrans")
    columns = ["jit µs", "C µs", "jit / C", "portable C µs"]
    table = Table("Exported to C, beside jit", BESIDE_JIT, columns, ratios=["jit / C"])
    for workload in workloads:
        with table.attempt(name := workload.__name__), without_workers():
            f, args = workload(ft, np.random.default_rng(0))
            calls = [partial(ft.jit(f), *args)]
            expected = [*map(np.asarray, ft.tree.leaves(calls[0]()))]
            for cpu in ("native", None):
                _, call, results = _exported(f, args, cpu)
                require_agreement(results, expected, "C")
                calls.append(call)
            jit, native, portable = _best(calls)
            table.rows[name] = [jit * 1e6, native * 1e6, jit / native, portable * 1e6]
            table.claim(jit / native >= LEAST_RATIO, f"{name} is slower from C")
    return table


def _quadrotor_step(join, cross, dot, z):
    """`z` has the position, velocity, quaternion and spin, then the four rotors' thrusts."""
    f = [z[13 + k] for k in range(4)]
    inertia, up = np.array([0.01, 0.012, 0.02]), np.array([0.0, 0, 1])
    torque = join(0.2 * (f[1] - f[3]), 0.2 * (f[2] - f[0]), 0.02 * (f[0] - f[1] + f[2] - f[3]))

    def rates(x):
        velocity, real, axis, spin = x[3:6], x[6], x[7:10], x[10:13]
        normal = 2 * cross(axis, cross(axis, up) + real * up) + up
        drag = 0.1 * dot(velocity, velocity) ** 0.5 * velocity
        turning = -dot(axis, spin) / 2, (real * spin + cross(axis, spin)) / 2
        spinning = (torque - cross(spin, spin * inertia)) / inertia
        return join(velocity, sum(f) * normal - drag - 9.81 * up, *turning, spinning)

    x, h = z[:13], 0.02
    a = rates(x)
    b = rates(x + h / 2 * a)
    c = rates(x + h / 2 * b)
    return x + h / 6 * (a + 2 * b + 2 * c + rates(x + h * c))


def _generated(z, flags):
    """As `_exported`, by CasADi, except that it gives a copy of the result."""
    import casadi

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start, symbols = time.perf_counter(), casadi.SX.sym("z", len(z))
        step = _quadrotor_step(casadi.vertcat, casadi.cross, casadi.dot, symbols)
        model = casadi.Function("model", [symbols], [casadi.jacobian(step, symbols)], {"cse": True})
        model.generate("model.c", {"with_header": True})
        subprocess.run(["cc", *flags.split(), "-fPIC", "-c", "model.c"], check=True)
        elapsed = time.perf_counter() - start
        arrays = [z, entries := np.empty(model.nnz_out(0)), np.empty(model.sz_w() + 1)]
        call = _linked(folder, "model((const double **)p, (double **)p + 1, 0, p[2], 0)", arrays)
    call()
    return elapsed, call, [casadi.DM(model.sparsity_out(0), entries).full()]


def _beside_casadi():
    import functrans as ft
    import functrans.numpy as jnp

    table = Table("Exported to C, beside CasADi", BESIDE_CASADI, ["build s", "run ns"])
    z = np.random.default_rng(0).uniform(0.1, 1, 17)
    step = partial(_quadrotor_step, lambda *xs: jnp.hstack(xs), jnp.cross, jnp.dot)
    with table.attempt("quadrotor"):
        built = {
            "CasADi, `cc -O2`": _generated(z, "-O2"),
            "CasADi, `cc -O2 -march=native`": _generated(z, "-O2 -march=native"),
            "functrans, the default `cpu`": _exported(ft.jacfwd(lambda z: step(z)), [z], None),
            'functrans, `cpu="native"`': _exported(ft.jacfwd(lambda z: step(z)), [z], "native"),
        }
        builds, calls, results = zip(*built.values())
        for name, result in zip(built, results):
            require_agreement(result, results[0], name)
        runs = _best([partial(call, CALLS) for call in calls])
        table.rows = {name: [b, r / CALLS * 1e9] for name, b, r in zip(built, builds, runs)}
    return table


def measure(prefixes):
    if workloads := [w for w in choose("main", prefixes) if w.__name__ in WORKLOADS]:
        yield _beside_jit(workloads)
    if is_chosen("quadrotor", prefixes):
        yield _beside_casadi()
