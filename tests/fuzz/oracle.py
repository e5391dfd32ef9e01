"""Runs one random program compiled and on NumPy, and compares the two."""

import ctypes
import mmap
from contextlib import ExitStack
from unittest import mock

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans.compiler.schedule import strategy, tiling
from tests.from_c import call_from_c
from tests.fuzz.programs import NAMESPACE, random_program

_libc = ctypes.CDLL(None)


def against_guard_page(x, at_end):
    """A copy of `x` beside memory that cannot be read."""
    page = mmap.PAGESIZE
    room = -(-max(x.nbytes, 1) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, room + page):
        assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
    start = page + (room - x.nbytes if at_end else 0)
    copy = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def gradient(f):
    def total(*args):
        terms = [jnp.sum(jnp.real(y * y)) for y in f(*args) if y.dtype.kind in "fc"]
        return sum(terms, jnp.zeros(()))

    return lambda *args: list(ft.grad(total, (0, 1))(*args))


def tangent(f):
    return lambda x, y, i: ft.jvp(lambda x, y: f(x, y, i), (x, y), (x + 1, y * 2))[1]


def _over(offsets, f):
    def over_examples(x, y, i):
        xs, indices = (jnp.stack([z + k for k in range(3)])[offsets] for z in (x, i))
        return ft.vmap(f, (0, None, 0))(xs, y, indices)

    return over_examples


def mapped(f):
    return _over(np.array([0, 1, 2, 1, 0]), f)


def mapped_widely(f):
    """Enough examples for a loop to be cut into chunks."""
    return _over(np.arange(19) % 3, f)


def unusual_strategies(random):
    """Any candidate must be right, not only the cheapest, and so must the smallest tiles."""
    picks = np.random.default_rng(random.randrange(2**16))

    def any_candidate(profile):
        candidates = list(strategy._candidates(profile))
        return candidates[picks.integers(len(candidates))]._replace(work=picks.choice([1, 1e6]))

    def any_tiles(rows):
        return random.choice([None, *(n for n in range(2, rows.count) if rows.count % n == 0)])

    return [
        mock.patch.object(strategy, "_cheapest", any_candidate),
        mock.patch.object(tiling._Rows, "tiles", any_tiles),
        mock.patch.multiple(tiling, FEWEST_ROWS=2, FEWEST_TILES=2, LARGE_BYTES=0),
    ]


def check_one(random, report=lambda text: None, *, from_c=False):
    """With `from_c`, an exported object is also compared with the compiled function."""
    source, arguments, exact = random_program(random)
    transforms = random.choices([gradient, tangent, mapped], k=random.choice([0, 0, 1, 1, 2]))
    transforms += [mapped_widely] * (
        "lax." in source and len(transforms) < 2 and random.random() < 0.5
    )
    patches = unusual_strategies(random) if random.random() < 0.5 else []
    report(f"{source}\n# {[(x.shape, x.dtype.name) for x in arguments]}")
    report(f"# under {[t.__name__ for t in transforms]}, unusual strategies: {bool(patches)}")
    exec(source, scope := dict(NAMESPACE))
    f = scope["f"]
    for transform in transforms:
        f = transform(f)
    with ft.disable_jit(), np.errstate(all="ignore"):
        expected = f(*arguments)
    guarded = [against_guard_page(x, random.random() < 0.7) for x in arguments]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        results = ft.jit(f)(*guarded)
        pairs = [*zip(results, expected, strict=True)]
        if from_c:
            pairs += zip(call_from_c(f, *arguments).results, results, strict=True)
    for x, copy in zip(arguments, guarded):
        np.testing.assert_array_equal(copy, x)
    single = "float32" in source or any(x.dtype == np.float32 for x in arguments)
    tolerance = (
        0 if exact and set(transforms) <= {mapped, mapped_widely} else 2e-3 if single else 1e-9
    )
    for got, want in pairs:
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        scale = max(np.abs(want[np.isfinite(want)].astype(complex)).max(initial=0), 1)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)
