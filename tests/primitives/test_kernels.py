"""The kernels against NumPy, launched through ctypes with their units split unevenly."""

import ctypes
import itertools

import numpy as np
import pytest

from functrans.compiler.symbols import resolve
from functrans.primitives import kernels

TASK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
MARGIN, FILLER = 256, 0xA5


def fenced(size, misalignment):
    """Bytes at an offset from a cache line, and the margins around them."""
    memory = np.full(size + 2 * MARGIN + 128, FILLER, np.uint8)
    start = MARGIN + -(memory.ctypes.data + MARGIN) % 64 + misalignment
    return memory[start : start + size], [memory[:start], memory[start + size :]]


def run(launch, *inputs, dtype=None):
    dtype, rng = np.dtype(dtype or inputs[0].dtype), np.random.default_rng(0)
    out, margins = fenced(inputs[0].size * dtype.itemsize, dtype.itemsize)
    scratch, scratch_margins = fenced(launch.scratch_bytes, 0)
    copies = [x.copy() for x in inputs]
    words = np.array([x.ctypes.data for x in (*copies, out, scratch)] + list(launch.integers))
    for task in launch.tasks:
        cuts = sorted({0, task.units, *rng.integers(task.units, size=2).tolist()})
        for begin, end in reversed(list(itertools.pairwise(cuts))):
            assert TASK(resolve(task.symbol))(words.ctypes.data, begin, end)
    assert all((margin == FILLER).all() for margin in margins + scratch_margins)
    assert all(copy.tobytes() == x.tobytes() for copy, x in zip(copies, inputs))
    return out.view(dtype).reshape(inputs[0].shape)


def sample(dtype, shape, special=0.0):
    """Values from all over a dtype's range, of which the share `special` are its oddest."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        return sample(dtype.char.lower(), (*shape, 2), special).view(dtype)[..., 0]
    if dtype.kind == "f":
        info, x = np.finfo(dtype), rng.normal(size=shape).astype(dtype)
        odd = np.array([0, 1, np.inf, np.nan, info.max, info.smallest_subnormal], dtype)
        odd = np.concatenate([odd, -odd])
    else:
        info = np.iinfo(dtype)
        x = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        odd = np.array([0, 1, info.min, info.max], dtype)
    return np.where(rng.random(shape) < special, rng.choice(odd, shape), x)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(
    ("name", "exact"), [("tanh", np.tanh), ("sech2", lambda x: np.cosh(x) ** -2)]
)
def test_elementwise(name, exact, dtype):
    info = np.finfo(dtype)
    for size in (1, 7, 33, 1024, 5003):
        x = sample(dtype, (size,), special=0.1)
        x[abs(x) < 10] *= 8
        with np.errstate(all="ignore"):
            expected = exact(x.astype(np.longdouble)).astype(dtype)
        actual = run(kernels.elementwise(name, dtype, size), x)
        np.testing.assert_allclose(actual, expected, rtol=6 * info.eps)


# Scans

SCAN_SHAPES = [(1, 1, 1), (5, 1, 9), (1, 300, 1), (23, 17, 1), (7, 9, 3), (3, 6, 41), (1, 3, 2500)]
UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
SCANS = {"add": "?bIdF", "mul": "?HlfdD", "max": "?hLd", "min": "?Bif"}


def identity(op, dtype):
    if op in ("add", "mul"):
        return UFUNCS[op].identity
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max
    return op == "min" if dtype.kind == "b" else -np.inf if op == "max" else np.inf


def times(x, y):
    """NumPy's own complex product may use fused multiply-add."""
    if x.dtype.kind != "c":
        return x * y
    parts = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    return np.stack(parts, axis=-1).view(x.dtype)[..., 0]


def by_definition(step, a, b, reverse):
    h, order = b.copy(), range(b.shape[1])[:: -1 if reverse else 1]
    with np.errstate(all="ignore"):
        for previous, i in itertools.pairwise(order):
            h[:, i] = step(h[:, previous], a[:, i], b[:, i])
    return h


@pytest.mark.parametrize(("op", "dtype"), [(op, code) for op in SCANS for code in SCANS[op]])
def test_cumulative(op, dtype):
    combine = times if op == "mul" else UFUNCS[op]
    for shape, special, reverse in itertools.product(SCAN_SHAPES, (0, 0.1), (False, True)):
        x = sample(dtype, shape, special)
        expected = by_definition(lambda h, _, x: combine(h, x), x, x, reverse)
        inclusive = run(kernels.cumulative(op, dtype, *shape, reverse, False), x)
        np.testing.assert_array_equal(inclusive, expected)

        expected = np.roll(expected, -1 if reverse else 1, axis=1)
        expected[:, -1 if reverse else 0] = identity(op, x.dtype)
        exclusive = run(kernels.cumulative(op, dtype, *shape, reverse, True), x)
        np.testing.assert_array_equal(exclusive, expected)


@pytest.mark.parametrize("dtype", "fdFD")
def test_recurrence(dtype):
    for shape, special, reverse in itertools.product(SCAN_SHAPES, (0, 0.1), (False, True)):
        a, b = sample(dtype, (2, *shape), special)
        a[:, -1 if reverse else 0] = np.nan
        expected = by_definition(lambda h, a, b: times(a, h) + b, a, b, reverse)
        actual = run(kernels.recurrence(dtype, *shape, reverse), a, b)
        np.testing.assert_array_equal(actual, expected)


# Sorting


def check_sorting(x):
    backward = x.shape[1] - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1]
    for descending, order in ((False, np.argsort(x, stable=True)), (True, backward)):
        indices = run(kernels.argsort(x.dtype, *x.shape, descending), x, dtype=np.int64)
        np.testing.assert_array_equal(indices, order)
        values = run(kernels.sort(x.dtype, *x.shape, descending), x)
        assert values.tobytes() == np.take_along_axis(x, order, 1).tobytes()


@pytest.mark.parametrize("dtype", "?bHiIlLfdD")
def test_sorting(dtype):
    for shape in [(1, 1), (9, 2), (50, 7), (5, 33), (3, 300), (2, 5000)]:
        for special in (0, 0.1, 1):
            check_sorting(sample(dtype, shape, special))
