"""The kernels against NumPy, launched through ctypes with their units split unevenly."""

import ctypes
import itertools
import mmap
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from functrans.compiler.runtime.symbols import resolve
from functrans.primitives import kernels

TASK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
MARGIN, FILLER = 256, 0xA5


def fenced(size, misalignment):
    """Bytes at an offset from a cache line, and the margins around them."""
    memory = np.full(size + 2 * MARGIN + 128, FILLER, np.uint8)
    start = MARGIN + -(memory.ctypes.data + MARGIN) % 64 + misalignment
    return memory[start : start + size], [memory[:start], memory[start + size :]]


def before_a_guard_page(x):
    """A copy of `x` after which any read is a segmentation fault."""
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - x.nbytes : size].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def run(launch, *inputs, dtype=None):
    dtype, rng = np.dtype(dtype or inputs[0].dtype), np.random.default_rng(0)
    out, margins = fenced(inputs[0].size * dtype.itemsize, dtype.itemsize)
    scratch, scratch_margins = fenced(launch.scratch_bytes, 0)
    copies = [before_a_guard_page(x) for x in inputs]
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

SCAN_SHAPES = [
    (1, 1, 1),
    (5, 1, 9),
    (6, 2, 1),
    (1, 300, 1),
    (23, 17, 1),
    (7, 9, 3),
    (3, 6, 41),
    (2, 3, 1100),
]
UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
SCANS = {"add": "?bd", "mul": "ldD", "max": "hd", "min": "?f"}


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


@pytest.mark.parametrize("dtype", "dF")
def test_recurrence(dtype):
    for shape, special, reverse in itertools.product(SCAN_SHAPES, (0, 0.1), (False, True)):
        a, b = sample(dtype, (2, *shape), special)
        a[:, -1 if reverse else 0] = np.nan
        expected = by_definition(lambda h, a, b: times(a, h) + b, a, b, reverse)
        actual = run(kernels.recurrence(dtype, *shape, reverse), a, b)
        np.testing.assert_array_equal(actual, expected)


def test_cumprod_overflows_and_underflows_where_the_running_product_does():
    x = np.ones((3, 4000, 1))
    x[0, [10, 11, 3000, 3001], 0] = 1e200, 1e200, 1e-200, 1e-200
    x[1, [10, 11, 3000, 3001], 0] = 1e-200, 1e-200, 1e200, 1e200
    x[2, [10, 3000, 3001], 0] = 1e-300, 1e300, 1e300
    out = run(kernels.cumulative("mul", x.dtype, *x.shape, False, False), x)
    np.testing.assert_allclose(out[:, -1, 0], [np.inf, 0, 1e300], rtol=1e-15)


# Sorting


def check_sorting(x):
    backward = x.shape[1] - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1]
    for descending, order in ((False, np.argsort(x, stable=True)), (True, backward)):
        indices = run(kernels.argsort(x.dtype, *x.shape, descending), x, dtype=np.int64)
        np.testing.assert_array_equal(indices, order)
        values = run(kernels.sort(x.dtype, *x.shape, descending), x)
        assert values.tobytes() == np.take_along_axis(x, order, 1).tobytes()


@pytest.mark.parametrize("dtype", "bLfdD")
def test_sorting(dtype):
    for shape in [(1, 1), (200, 2), (150, 16), (5, 17), (3, 300), (2, 5000), (1, 70_001)]:
        for special in (0, 0.1, 1):
            check_sorting(sample(dtype, shape, special))


def test_sorting_booleans():
    check_sorting(sample(bool, (3, 100)))


def test_sorting_every_length_up_to_several_partitions():
    for length in [*range(1, 140), *range(500, 1200, 7)]:
        check_sorting(sample(float, (2, length), special=0.02))


PATTERNS = {
    "sorted": np.sort,
    "reversed": lambda x: np.sort(x)[::-1],
    "all equal": np.ones_like,
    "all NaN": lambda x: np.copysign(np.nan, x),
    "signed zeros": lambda x: x * (x > 1),
    "few values": np.round,
    "mostly the least": lambda x: np.maximum(x, 2),
    "mostly the greatest": lambda x: np.where(x > 2, x, np.inf),
    "periodic": lambda x: np.resize(x[:64], x.size),
    "NaNs with payloads": lambda x: (x.view(np.int64) | 0x7FF << 52).view(float),
    # These differ only in the bits that a packed key has no room for.
    "neighbours": lambda x: x.round(1) + np.spacing(x.round(1)) * (1e6 * x % 50),
    "neighbours and outliers": lambda x: np.where(abs(x) > 3, 1e300 * x, 1 + 1e-13 * x),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_sorting_patterns(pattern):
    for shape in [(40, 100), (3, 40_000), (1, 140_000)]:
        check_sorting(np.array([PATTERNS[pattern](row) for row in sample(float, shape)]))


def test_a_long_row_is_shared_out_in_pieces():
    assert max(task.units for task in kernels.sort(float, 1, 10**6, False).tasks) >= 16


@pytest.mark.parametrize(
    "launch",
    [
        lambda: kernels.elementwise("tanh", int, 1),
        lambda: kernels.cumulative("max", complex, 1, 1, 1, False, False),
        lambda: kernels.recurrence(int, 1, 1, 1, False),
        lambda: kernels.sort(np.float16, 1, 1, False),
        lambda: kernels.argsort(np.dtype(float).newbyteorder(), 1, 1, False),
    ],
)
def test_other_dtypes_are_refused(launch):
    with pytest.raises(TypeError, match="does not take arrays of"):
        launch()


# Building and caching


def python(code, **environment):
    command = [sys.executable, "-c", f"import runpy, sys\nt = runpy.run_path({__file__!r})\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_threads_that_resolve_together_get_one_kernel():
    (task,) = kernels.elementwise("exp", float, 1).tasks
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(resolve, [task.symbol] * 4))) == 1


def test_kernels_that_would_wait_for_memory_prefetch():
    # Imported here because they load Numba, which the next test needs this file not to do.
    from functrans.primitives.kernels import building, quicksort, scans

    def prefetches(task):
        return building.compile_task(task).count("call void @llvm.prefetch")

    assert prefetches(scans.cumulative("mul", "d", "d")) >= 2
    assert prefetches(scans.recurrence("d", "d")) >= 3
    assert prefetches(quicksort.quicksort("d")) >= 1


def test_a_warm_process_does_not_import_numba():
    check_sorting(sample(float, (1, 100)))
    result = python(
        "assert not {'numba', 'llvmlite', 'scipy'} & set(sys.modules)\n"
        "t['check_sorting'](t['sample'](float, (1, 100)))\n"
        "assert 'numba' not in sys.modules"
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="FUNCTRANS_CPU names x86-64 levels")
def test_the_oldest_x86_gives_the_same_results():
    result = python(
        "t['check_sorting'](t['sample'](float, (2, 5000), 0.1))\n"
        "t['test_elementwise']('tanh', t['np'].tanh, 'd')",
        FUNCTRANS_CPU="x86-64",
    )
    assert result.returncode == 0, result.stderr
