"""Compiled integer arithmetic has NumPy's results where LLVM's are undefined, or would trap."""

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from tests.trust.isolation import isolated

DTYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
BINARY = "add subtract multiply floor_divide remainder fmod left_shift right_shift gcd lcm".split()
UNARY = "negative absolute square sign invert".split()


def awkward(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    values = {low, low + 1, -bits, -2, -1, 0, 1, 2, 7, bits - 1, bits, bits + 1, high - 1, high}
    return np.array(sorted(x for x in values if x >= low), dtype)


def everything(library, x, y):
    results = {name: getattr(library, name)(x, y) for name in BINARY}
    results |= {name: getattr(library, name)(x) for name in UNARY}
    return results | {"power": library.power(x, library.maximum(y, 0))}


def by_constants(library, x):
    """LLVM sees these operands, and would fold what is undefined to anything."""
    constants = np.array([0, -1, 8 * x.dtype.itemsize]).astype(x.dtype)
    return {
        f"{name} by {y}": getattr(library, name)(x, y)
        for name in ("floor_divide", "remainder", "fmod", "left_shift", "right_shift")
        for y in constants
    }


def compare(function, compiled, *operands):
    with np.errstate(all="ignore"):
        wanted = function(np, *operands)
    for name, got in compiled(jnp, *operands).items():
        np.testing.assert_array_equal(got, wanted[name], f"{name} of {operands}", strict=True)


@isolated
def test_every_operator_at_every_width():
    compiled, folded = (ft.jit(f, static_argnums=0) for f in (everything, by_constants))
    for dtype in DTYPES:
        xs, ys = (grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype)))
        compare(everything, compiled, xs, ys)
        compare(by_constants, folded, awkward(dtype))
        for x, y in zip(xs, ys):
            compare(everything, compiled, x, y)
