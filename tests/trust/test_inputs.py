"""Input as users have it gives the result of clean input, or is refused with its cause."""

import enum
import mmap

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check, same

CLEAN = np.tile([3.0, -1.0, 2.0, 0.5], (3, 1))
VARIED = CLEAN * [[1.0], [2.0], [-3.0]]


class Subclass(np.ndarray):
    pass


class Convertible:
    def __init__(self, x):
        self.x = x

    def __array__(self, dtype=None, copy=None):
        return self.x


def unaligned(x):
    result = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


def mapped(x):
    memory = mmap.mmap(-1, x.nbytes)
    memory.write(x.tobytes())
    return np.frombuffer(memory, x.dtype).reshape(x.shape)


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "unaligned": unaligned,
    "swapped": swapped,
    "swapped, unaligned and transposed": lambda x: unaligned(swapped(x.T)).T,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "mapped": mapped,
    "field": lambda x: np.rec.fromarrays([np.zeros(x.shape, "i1"), x])["f1"],
    "subclass": lambda x: x.view(Subclass),
    "with metadata": lambda x: x.view(np.dtype(x.dtype, metadata={"unit": "m"})),
    "a swapped Array": lambda x: swapped(x).view(ft.Array),
    "a transposed result": lambda x: jnp.asarray(x.T).T,
    "convertible": Convertible,
}


def several(x):
    """Reaches a fused loop, a kernel, a product and a compiled loop."""
    total, _ = lax.scan(lambda total, row: (total + row, None), np.zeros(4), x)
    return jnp.square(x), jnp.tanh(x), jnp.sort(x), jnp.matmul(x, VARIED.T), total


def energy(x):
    return jnp.sum(jnp.square(x) * np.arange(4.0))


COMPILED = ft.jit(several)
GRADIENTS = ft.grad(energy), ft.jit(ft.grad(energy))


def check_everywhere(given, clean):
    wanted = clean**2, np.tanh(clean), np.sort(clean), clean @ VARIED.T, clean.sum(0)
    # The clean call comes first, so that the quick way in is ready to take the wrong layout.
    COMPILED(clean)
    for results in (several(given), COMPILED(given), ft.jit(lambda: several(given))()):
        for got, want in zip(results, wanted, strict=True):
            check(got, want)
    for gradient in GRADIENTS:
        check(gradient(given), 2 * clean * np.arange(4.0))
    check(ft.vmap(energy)(given), clean**2 @ np.arange(4.0))
    check(ft.jvp(jnp.square, (clean,), (given,))[1], 2 * clean**2)
    check(ft.vjp(jnp.square, clean)[1](given)[0], 2 * clean**2)
    np.testing.assert_array_equal(given, clean)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_changes_nothing(layout):
    check_everywhere(LAYOUTS[layout](VARIED.copy()), VARIED)


def test_a_broadcast_array_changes_nothing():
    check_everywhere(np.broadcast_to(CLEAN[0], CLEAN.shape), CLEAN)


def test_a_mapped_file_changes_nothing(tmp_path):
    np.save(tmp_path / "x.npy", VARIED)
    check_everywhere(np.load(tmp_path / "x.npy", mmap_mode="r"), VARIED)


@pytest.mark.parametrize("dtype", "?bhilqBHILQfdFD")
def test_every_dtype_in_every_layout(dtype, run):
    x, double = abs(VARIED).astype(dtype), run(lambda x: jnp.add(x, x))
    for layout in LAYOUTS.values():
        same(double(layout(x.copy())), x + x)
    for scalar in (x[0, 0], np.array(x[0, 0]), swapped(np.array(x[0, 0]))):
        same(double(scalar), x[0, 0] + x[0, 0])


def test_an_index_in_every_layout(run):
    index, take = np.array([[2, 0], [-1, 1]]), run(lambda x, i: jnp.asarray(x)[i])
    for layout in LAYOUTS.values():
        same(take(VARIED, layout(index.copy())), VARIED[index])


def test_a_boolean_is_true_whatever_its_byte(run):
    flags = np.tile(np.array([0, 1, 2, 128, 255], np.uint8), 9).view(bool)
    f = run(lambda b: (jnp.where(b, 1, 0), jnp.sum(b), jnp.logical_not(b), jnp.multiply(b, 1.0)))
    truth = flags.view(np.uint8) != 0
    for got, want in zip(f(flags), (truth * 1, truth.sum(), ~truth, truth * 1.0)):
        same(got, want)


class Level(enum.IntEnum):
    HIGH = 3


class Metres(float):
    pass


@pytest.mark.parametrize("x", [True, 3, -(2**63), 2**63 - 1, 1.5, 2j, Level.HIGH, Metres(2.5)])
def test_python_numbers(x, run):
    same(run(lambda x: jnp.multiply(x, 1))(x), np.multiply(x, 1))


@pytest.mark.parametrize("x", [1.5, np.float64(1.5), np.float32(1.5), np.array(1.5), Metres(1.5)])
def test_the_slope_at_any_kind_of_scalar(x, run):
    same(run(ft.grad(jnp.square))(x), np.asarray(x) * 2)


class Readings(np.ma.MaskedArray):
    pass


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])
REFUSED = {
    "masked": (MASKED, TypeError, "mask"),
    "masked subclass": (MASKED.view(Readings), TypeError, "mask"),
    "masked constant": (np.ma.masked, TypeError, "mask"),
    "objects": (np.array([1.0, None]), TypeError, "object"),
    "strings": (np.array(["1.0"]), TypeError, "U3"),
    "a string": ("1.0", TypeError, "str"),
    "dates": (np.array([1], "M8[s]"), TypeError, "datetime64"),
    "records": (np.zeros(2, "f8,f8"), TypeError, "dtype"),
    "half": (np.ones(2, np.float16), TypeError, "float16"),
    "65 bits": (2**64, OverflowError, "int64"),
    "negative": (-(2**63) - 1, OverflowError, "int64"),
    "too long to print": (10**5000, OverflowError, "int64"),
}
USES = {
    "eager": jnp.sum,
    "jit": ft.jit(jnp.sum),
    "grad": ft.grad(jnp.sum),
    "vmap": ft.vmap(jnp.sum),
    "captured": lambda x: ft.jit(lambda y: y + jnp.sum(x))(1.0),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", REFUSED)
def test_what_cannot_be_honoured_is_refused_with_its_cause(kind, use):
    x, error, cause = REFUSED[kind]
    with pytest.raises(error, match=cause):
        USES[use](x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jnp.add(x, MASKED),
        lambda x: jnp.array([MASKED, MASKED]),
        lambda x: jnp.sum([[1.0, np.ma.masked]]),
        lambda x: jnp.asarray(MASKED, np.float32),
        lambda x: jnp.stack([x, MASKED]),
        ft.jit(lambda x: x * MASKED),
        ft.jit(lambda x: MASKED * x),
    ],
)
def test_a_mask_is_never_dropped(f, run):
    with pytest.raises(TypeError):
        run(f)(np.ones(2))


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63), np.uint64(2**63 - 1), np.array([0, 3])])
def test_an_index_out_of_range_raises(index, run):
    read = lambda x, i: jnp.asarray(x)[i].sum()
    for f in (read, ft.grad(read), lambda x, i: jnp.asarray(x).at[i].set(1.0)):
        with pytest.raises(IndexError):
            run(f)(np.ones(3), index)
