"""Every function and method gives one result: eagerly, with its defaults spelled out, and compiled.

The calls come from the tables that check values. The defaults are those of our signatures, which
are JAX's.
"""

import contextlib
import inspect
import itertools
import re
from collections import defaultdict
from functools import cache, partial

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
import functrans.scipy
from functrans import lax, nn
from functrans.core.tracer import METHODS, PROPERTIES
from tests.lax import test_lax_linalg, test_operators, test_windows
from tests.nn import test_functions as test_nn
from tests.numpy import test_elementwise, test_fft, test_functions, test_linalg
from tests.numpy.axis_table import TABLE
from tests.numpy.test_axis_table import opened
from tests.numpy.test_functions import INPUTS, as_function, rows
from tests.scipy import test_linalg as test_scipy_linalg
from tests.scipy import test_sampled, test_signal, test_special, test_stats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
scipy = functrans.scipy
#: How many programs the calls are compiled in.
PARTS = 8

#: Functions that no call here reaches, and why.
LEFT_OUT = {
    "are about types, shapes or settings, and make no array": """
        numpy.broadcast_shapes numpy.can_cast numpy.einsum_path numpy.finfo numpy.iinfo
        numpy.iscomplexobj numpy.isdtype numpy.isrealobj numpy.isscalar numpy.issubdtype
        numpy.iterable numpy.ndim numpy.promote_types numpy.result_type numpy.shape numpy.size
        lax.broadcast_shapes lax.conv_dimension_numbers lax.dtype lax.padtype_to_pads""",
    "exist only under vmap": """
        lax.all_gather lax.all_to_all lax.axis_index lax.axis_size lax.pbroadcast lax.pmax lax.pmean
        lax.pmin lax.ppermute lax.pshuffle lax.psum lax.psum_scatter lax.pswapaxes""",
    "read files": "numpy.fromfile numpy.load",
    "run SciPy's own solvers, outside any trace": "scipy.optimize.minimize",
}

#: Calls that are in no table, in the form of `test_functions.py`.
MORE = rows("""
lax.stop_gradient(v); lax.cond(s > 0, lambda x: x, lambda x: -x, v); lax.map(lambda x: x, m)
lax.switch(k, [lambda x: x] * 3, v); lax.fori_loop(0, 0, lambda _, x: x, v)
lax.while_loop(lambda x: x[0] > 9, lambda x: x, v); lax.scan(lambda c, x: (c, x), v, m)
lax.associative_scan(lambda a, b: a + b, v[:1]); jnp.mask_indices(3, lambda x, k: x, size=4)
lax.custom_linear_solve(lambda x: 2 * x, v, lambda _, y: y / 2)
lax.custom_root(lambda x: x, v, lambda _, x: x, lambda g, y: y)
scipy.integrate.trapezoid(m); scipy.ndimage.map_coordinates(m, [w, w], 1)
scipy.sparse.linalg.cg(q @ q.T, q[0])[0]; scipy.sparse.linalg.gmres(q, q[0])[0]
scipy.sparse.linalg.bicgstab(q, q[0])[0]; scipy.stats.mode(n); scipy.stats.rankdata(n)
scipy.stats.sem(m); scipy.stats.dirichlet.logpdf(w * w / (w @ w), i + 1.0)
scipy.stats.dirichlet.pdf(w * w / (w @ w), i + 1.0)
scipy.stats.multinomial.logpmf(i, 3, w * w / (w @ w))
scipy.stats.multinomial.pmf(i, 3, w * w / (w @ w))
scipy.stats.multivariate_normal.logpdf(w, 0 * w, m @ m.T)
scipy.stats.multivariate_normal.pdf(w, 0 * w, m @ m.T)
""")

#: A call of each method and property. `u` has ties, and `m.T` is not in C order.
OF_ARRAYS = rows("""
b.all(); b.any(); u.argmax(); u.argmin(); v.argpartition(2)[2]; (u.ravel() % 2).argsort()
m.astype(int); m.block_until_ready(); n.byteswap(); i.choose([w, -w, w * w], mode='clip')
m.clip(); m.clip(0); m.compress([True, False, True], 0); z.conj(); z.conjugate(); v.conj()
m.copy(); m.cumprod(); m.cumsum(); m.diagonal(); m.dot(q); m.T.flatten(); m.max(); m.mean(); m.min()
b.nonzero(size=4); m.prod(); m.ptp(); m.T.ravel(); m.repeat(2); m.T.reshape(2, 6); m.round()
v.sort().searchsorted(w); m.sort(); m[None].squeeze(); m.std(); m.sum(); u.sum(); none.sum()
m.swapaxes(0, 1); m.take(i); m.to_device('cpu'); m.trace(); m.transpose(); m.var(); m.view()
m.T.view('u4'); m[:, ::2].view(complex); m.sum(0, None, None, False, None, None)
m.max(0, None, False, None, None); m.argmax(0, None, None)
m.T; m.mT; z.real; z.imag; m.flat[3]; m.at[0].get(); m.itemsize + m.nbytes + n
""")
NOT_OF_ARRAYS = {"fill": "writes", "tobytes": "needs a value", "device": "is no array"}
NOT_OF_ARRAYS["weak_type"] = "is of tracers alone"


def spelled_out(function, signature=None):
    """`function`, with each argument that the caller leaves out passed at its default."""

    def call(*args, **kwargs):
        known = signature or inspect.signature(function)
        given = known.bind(*args, **kwargs).arguments
        defaults = {
            name: p.default
            for name, p in known.parameters.items()
            if name not in given and p.default is not p.empty and p.kind != p.POSITIONAL_ONLY
        }
        return function(*args, **kwargs, **defaults)

    return call


def is_function(x):
    return callable(x) and not isinstance(x, type) and not type(x).__module__.startswith("numpy")


class Watched:
    """A module whose functions go through `wrap`."""

    def __init__(self, module, wrap):
        self._module, self._wrap = module, wrap

    def __dir__(self):
        return dir(self._module)

    def __getattr__(self, name):
        x = getattr(self._module, name)
        if inspect.ismodule(x):
            return Watched(x, self._wrap)
        return self._wrap(x) if is_function(x) and not isinstance(x, jnp.ufunc) else x


def expression(row, wrap, *arrays):
    if row in MORE:
        scope = {
            "jnp": Watched(jnp, wrap),
            "lax": Watched(lax, wrap),
            "scipy": Watched(scipy, wrap),
        }
        return eval(row, scope | dict(zip(as_function(row, jnp)[1], arrays)))
    return as_function(row, Watched(jnp, wrap))[0](*arrays)


def every_call():
    """Triples of a name, `call(wrap, *arrays)` and the arrays. `wrap` is given the function."""

    def of(module, name, arrays, call=lambda f, *xs: f(*xs)):
        return name, lambda wrap, *xs: call(wrap(getattr(module, name)), *xs), arrays

    for row in (
        *test_functions.DISPATCHED,
        *test_functions.DIRECT,
        *test_functions.DIFFERENT,
        *MORE,
    ):
        yield row, partial(expression, row), [INPUTS[x] for x in as_function(row, jnp)[1]]
    for name in test_elementwise.UFUNCS:
        whole = test_elementwise.expected(name, *test_elementwise.grid(name, INPUTS["v"])) is None
        yield of(jnp, name, test_elementwise.grid(name, INPUTS["i" if whole else "v"]))
    for name, (call, *_) in TABLE.items():
        function, arrays = (lambda f, *xs, call=call: opened(f, call)[0](xs)), opened(None, call)[1]
        # A shape that depends on the data needs the data as constants.
        constant = lambda f, function=function, arrays=arrays: function(f, *arrays)
        yield of(jnp, name, [], constant) if call.sized else of(jnp, name, arrays, function)
    for module, table in [
        (lax, test_operators.ROWS + test_windows.ROWS),
        (lax.linalg, test_lax_linalg.ROWS),
        (nn, test_nn.ROWS),
        (scipy.fft, test_sampled.COSINES),
        (scipy.signal, test_signal.ROWS),
    ]:
        yield from (of(module, row.name, row.arrays, row.call) for row in table)
    for module, table in [
        (jnp.linalg, test_linalg.ROWS),
        (jnp.fft, test_fft.ROWS),
        (scipy.linalg, test_scipy_linalg.ROWS),
    ]:
        samples = [(row, row.sample(float)) for row in table]
        yield from (of(module, r.name, xs, r.call) for r, xs in samples if all(map(np.size, xs)))
    for name, grid in test_special.GRIDS.items():
        yield of(scipy.special, name, [np.resize(np.array(x, float), 5) for x in grid])
    for name, call in test_special.WITH_SETTINGS.items():
        on_module = lambda wrap, x, call=call: call(Watched(scipy.special, wrap), x)
        yield name, on_module, [np.abs(INPUTS["m"][:2, :3])]
    for name, shapes in (test_stats.CONTINUOUS | test_stats.DISCRETE).items():
        module, parameters = getattr(scipy.stats, name), [np.array(x, float) for x in shapes[0]]
        for kind in module.__all__:
            point = [] if kind == "entropy" else [np.array([0.5, 1.0])]
            yield of(module, kind, [*point, *parameters])
    for name in filter(str.islower, nn.initializers.__all__):
        given = {"constant": (2.0,), "variance_scaling": (1.0, "fan_in", "normal")}.get(name, ())
        shape = (3, 2, 2) if "orthogonal" in name else (3, 2)
        make = lambda f, name=name, given=given: f if name in ("ones", "zeros") else f(*given)
        draw = lambda f, make=make, shape=shape: make(f)(ft.random.key(0), shape)
        yield of(nn.initializers, name, [], draw)


@cache
def chosen():
    """The first call that reaches each function, dealt out among the programs."""
    reached, groups = set(), defaultdict(list)
    for name, call, arrays in every_call():
        seen = []
        # Most rows repeat a function, so each is stopped as soon as that is known.
        with contextlib.suppress(StopIteration):

            def note(function, seen=seen, name=name):
                seen.append(function)
                if function in reached and name.isidentifier():
                    raise StopIteration
                return function

            call(note, *arrays)
        if not reached.issuperset(seen):
            reached.update(seen)
            groups[len(reached) % PARTS].append((name, call, arrays))
    return reached, groups


def public(module, path):
    for name in module.__all__ + (["fft", "linalg"] if module is jnp else []):
        x = getattr(module, name)
        if inspect.ismodule(x):
            yield from public(x, f"{path}.{name}")
        elif is_function(x) and x is not getattr(np, name, None):
            yield f"{path}.{name}", x


def test_every_function_is_reached_or_has_a_reason():
    modules = {"numpy": jnp, "lax": lax, "nn": nn, "scipy": scipy}
    functions = itertools.chain(*map(public, modules.values(), modules))
    missing = {path for path, function in functions if function not in chosen()[0]}
    excused = {path for paths in LEFT_OUT.values() for path in paths.split()}
    assert missing <= excused, f"add a row to a table or to MORE, for: {sorted(missing - excused)}"


def differences(name, got, want):
    try:
        for x, y in zip(ft.tree.leaves(got), ft.tree.leaves(want), strict=True):
            x, y = np.asarray(x), np.asarray(y)
            slack = np.finfo(y.dtype).eps ** 0.6 if y.dtype.kind in "fc" else 0
            np.testing.assert_allclose(x, y, slack, slack, strict=True)
    except AssertionError as error:
        yield f"{name}: {error}"


@pytest.mark.parametrize("part", range(PARTS))
def test_calls(part):
    calls, faults = chosen()[1][part], []

    def traced(everything):
        results = []
        for (name, call, _), arrays in zip(calls, everything):
            copies = [x.copy() for x in arrays]
            results.append(call(spelled_out, *copies))
            is_method = re.match(
                r"\w\.", name
            )  # Of a copy, it gives a writable array in NumPy too.
            if not is_method and any(getattr(x, "memory", 0) for x in ft.tree.leaves(results[-1])):
                faults.append(f"{name}: a traced result is writable")
            if any(x.variable is not y.variable for x, y in zip(arrays, copies)):
                faults.append(f"{name}: wrote to its traced input")
        return results

    compiled = ft.jit(traced)([[np.asarray(x) for x in arrays] for _, _, arrays in calls])
    for (name, call, arrays), result in zip(calls, compiled):
        want, explicit = call(lambda f: f, *arrays), call(spelled_out, *arrays)
        faults += [*differences(name, explicit, want), *differences(name, result, want)]
        for x in ft.tree.leaves(want):
            if isinstance(x, np.ndarray) and any(np.shares_memory(x, y) for y in arrays):
                faults.append(f"{name}: the result shares memory with a writable input")
    assert not faults, "\n".join(faults)


def spelled_method(x, name):
    return spelled_out(getattr(x, name), inspect.signature(partial(METHODS[name], x)))


def method_call(row, *, explicit):
    """The row as a function of all the inputs, with the defaults of its last method if asked."""
    if explicit:
        row = re.sub(r"^(.*)\.(?!get)(\w+)\(", r"spelled_method(\1, '\2')(", row)
    return lambda inputs: eval(row, {"spelled_method": spelled_method, **inputs})


def test_methods():
    inputs = ft.tree.map(jnp.asarray, INPUTS)
    every = lambda xs, explicit: [method_call(row, explicit=explicit)(xs) for row in OF_ARRAYS]
    results = (
        every(inputs, False),
        every(inputs, True),
        ft.jit(partial(every, explicit=True))(inputs),
    )
    faults = []
    for row, want, *others in zip(OF_ARRAYS, *results):
        faults += [fault for got in others for fault in differences(row, got, want)]
    assert not faults, "\n".join(faults)


def test_every_method_is_reached_or_has_a_reason():
    reached = {name for row in OF_ARRAYS for name in compile(row, row, "eval").co_names}
    assert {*METHODS, *PROPERTIES} - reached == {*NOT_OF_ARRAYS}
