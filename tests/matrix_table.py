"""Tables of linear algebra and Fourier calls, each run on our module and on NumPy's or SciPy's."""

import numpy as np

import functrans as ft

STEP = 1e-6


class Row:
    """`call(f, *arrays)`, where `f` is the function `name` of either library.

    An argument is a shape, to be filled at random, or a pair of that and a function that makes
    it special. `smooth` says whether derivatives are compared with differences.
    """

    def __init__(self, name, *arguments, call=None, smooth=True, real=False, reference=None):
        self.name, self.arguments, self.smooth, self.real = name, arguments, smooth, real
        self.call, self.reference = call or (lambda f, *xs: f(*xs)), reference

    def sample(self, dtype, seed=0):
        rng = np.random.default_rng(seed)
        dtype = np.finfo(dtype).dtype if self.real else np.dtype(dtype)

        def array(argument):
            shape, make = argument if argument and callable(argument[-1]) else (argument, np.array)
            x, y = rng.normal(size=(2, *shape))
            return np.asarray(make(x + 1j * y if dtype.kind == "c" else x), dtype)

        return [array(argument) for argument in self.arguments]

    def of(self, module):
        return lambda *xs: ft.tree.leaves(self.call(getattr(module, self.name), *xs))

    def expected(self, module, arrays):
        return (
            ft.tree.leaves(self.reference(*arrays)) if self.reference else self.of(module)(*arrays)
        )


def options(*args, **kwargs):
    return lambda f, *xs: f(*xs, *args, **kwargs)


def regular(a):
    """Well conditioned, but in need of pivots."""
    return np.roll(a / 2 + 3 * np.eye(*a.shape[-2:]), 1, -2)


def dominant(a):
    return a / 2 + 3 * np.eye(*a.shape[-2:])


def definite(a):
    return a @ a.conj().mT / 4 + np.eye(a.shape[-1])


def assert_agree(found, expected, tolerance, what=""):
    for x, y in zip(found, expected, strict=True):
        y = np.asarray(y)
        assert np.isfinite(y).all()
        slack = tolerance * (1 + np.abs(y).max(initial=0))
        np.testing.assert_allclose(np.asarray(x), y, 0, slack, err_msg=what, strict=True)


def check_values(rows, ours, theirs, dtype, run):
    samples = [row.sample(dtype) for row in rows]
    results = run(lambda samples: [row.of(ours)(*xs) for row, xs in zip(rows, samples)])(samples)
    for row, xs, found in zip(rows, samples, results):
        what = f"{row.name} of {[x.shape for x in xs]}"
        assert all(isinstance(x, ft.Array) and not x.flags.writeable for x in found), what
        assert_agree(found, row.expected(theirs, xs), 400 * np.finfo(dtype).eps, what)


def check_transforms(row, ours, dtype):
    """`vmap` is a loop, the JVP matches differences, and the VJP is its transpose."""
    function, point, tangents = row.of(ours), row.sample(dtype), row.sample(dtype, 1)
    if not point:
        return
    expected = map(np.stack, zip(function(*point), function(*tangents)))
    assert_agree(ft.vmap(function)(*map(np.stack, zip(point, tangents))), expected, 1e-12)
    if not row.smooth:
        return
    inexact = lambda *xs: [y for y in function(*xs) if y.dtype.kind in "fc"]
    values, pushed = ft.jvp(inexact, point, tangents)
    ends = [inexact(*(x + h * t for x, t in zip(point, tangents))) for h in (STEP, -STEP)]
    assert_agree(pushed, [(a - b) / (2 * STEP) for a, b in zip(*ends)], 1e-6)
    pulled = ft.vjp(inexact, *point)[1](values)
    paired = lambda xs, ys: sum(np.sum(x * y).real for x, y in zip(xs, ys))
    assert_agree([paired(pulled, tangents)], [paired(values, pushed)], 1e-10)
