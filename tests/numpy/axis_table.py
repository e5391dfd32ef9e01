"""Calls of the functions that reduce, search, sort and multiply, for `test_axis_table.py`."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np


class Call(NamedTuple):
    """The arrays among `args` and `options` are traced.

    A `sized` call has a result whose shape depends on the data. `reference` stands in for NumPy's
    function where that has another signature.
    """

    args: tuple
    options: dict
    smooth: bool
    sized: bool
    reference: Any


TABLE = defaultdict(list)


def row(names, *args, smooth=True, sized=False, reference=None, **options):
    for name in names.split():
        TABLE[name].append(Call(args, options, smooth, sized, reference))


rng = np.random.default_rng(0)


def real(*shape):
    return rng.uniform(-2, 2, shape)


def cplx(*shape):
    return real(*shape) + 1j * real(*shape)


def whole(*shape, low=0, high=5):
    return rng.integers(low, high, shape)


def rising(length):
    return np.cumsum(rng.uniform(0.2, 1, length)) - 2


def gappy(*shape):
    x = real(*shape)
    x.flat[1::3] = np.nan
    return x


def single(*shape):
    return real(*shape).astype(np.float32)


MASK = np.array([True, False, True, True, False])

# Reductions.
MOMENTS = "mean var std nanmean nanvar nanstd"
TOTALS, EXTREMES = "sum prod nansum nanprod", "max min amax amin nanmax nanmin"
PLACES, RUNNING = "argmax argmin nanargmax nanargmin", "cumsum cumprod nancumsum nancumprod"
REDUCTIONS = f"{MOMENTS} {TOTALS} {EXTREMES} any all count_nonzero average median nanmedian"
row(f"{REDUCTIONS} ptp", real(2, 3, 4), axis=(0, -1), keepdims=True)
row(f"{REDUCTIONS} {PLACES} {RUNNING} ptp", real(), smooth=False)
row(f"{REDUCTIONS} {PLACES} {RUNNING} ptp", whole(3, 5).astype(np.int8), axis=0)
row(f"{REDUCTIONS} {PLACES} {RUNNING}", single(6))
row(f"{REDUCTIONS} {PLACES} {RUNNING}", cplx(2, 3), axis=1)
row(f"{REDUCTIONS} {PLACES} {RUNNING}", gappy(2, 5), axis=-1, smooth=False)
row(f"{MOMENTS} {TOTALS} {EXTREMES} {PLACES} {RUNNING} median", real(0, 3), axis=1)
row(f"{MOMENTS} {TOTALS} {EXTREMES} any all", MASK)
row(f"{MOMENTS} {TOTALS} {RUNNING} any all median", real(0))
row(f"{MOMENTS} {TOTALS} any all", real(2, 5), axis=1, where=MASK)
row(f"{TOTALS} {EXTREMES}", real(2, 5), axis=1, where=MASK, initial=0.5)
row(f"{TOTALS} {EXTREMES}", real(2, 0), axis=1, initial=0.5)
row(f"{MOMENTS} {TOTALS} {RUNNING}", single(5), dtype=float)
row("nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian nancumsum", gappy(2, 5), axis=1)
row("nanmax nanmin nanmean nanvar nanmedian", np.full((2, 2), np.nan), axis=0, smooth=False)
row(f"{EXTREMES} {PLACES}", np.array([1 + 1j, 1 + 2j, 0 + 3j, 0 + 2j]), smooth=False)
row(PLACES, real(2, 3), keepdims=True)
row("nanargmax nanargmin", np.array([np.nan, 1, 1]), smooth=False)
row("var std nanvar nanstd", real(2, 4), axis=1, ddof=1, mean=real(2, 1))
row("var nanvar", real(2), ddof=3, smooth=False)
row("var std", real(4), correction=1.5)
row("mean", whole(5), dtype=int)
row("sum", np.ones(3, np.int8), promote_integers=False, reference=lambda a, **_: np.int8(3))
row("average", real(2, 3, 4), axis=(2, 0), weights=real(4, 2) + 3, returned=True)
row("average", whole(2, 3), axis=1, returned=True)
row("cumulative_sum cumulative_prod", real(2, 3), axis=1, include_initial=True)
row("cumulative_sum cumulative_prod", whole(3).astype(np.uint8))

# Statistics.
QUANTILES = "quantile nanquantile"
METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull
closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased"""
for method in METHODS.split():
    row("quantile", real(4), np.linspace(0, 1, 17), method=method, smooth=False)
row("median nanmedian", real(2, 40), axis=1)
row("median", real(41))
row(QUANTILES, real(21, 2), np.array([[0.33], [0.72]]), axis=0, keepdims=True)
row(QUANTILES, single(5), 0.3)
row(QUANTILES, whole(5), 0.3, method="lower")
row(QUANTILES, gappy(2, 5), [0.3, 1], axis=1, smooth=False)
row(
    QUANTILES,
    gappy(2, 5),
    [0, 0.3, 1],
    1,
    method="inverted_cdf",
    weights=np.array([[0, 1, 2, 1, 3]] * 2),
    smooth=False,
)
row("percentile nanpercentile", real(2, 3), np.array([15.0, 77]))
row("percentile nanpercentile", whole(7), 40)
row("cov corrcoef", real(3, 5))
row("cov corrcoef", cplx(5, 2), cplx(5), rowvar=False)
row("cov corrcoef", single(4))
row("cov", real(2, 4), fweights=whole(4, low=1), aweights=real(4) + 3)
row("cov", real(2, 4), bias=True, aweights=real(4) + 3)
row("histogram histogram_bin_edges", real(3, 9), 4)
row("histogram histogram_bin_edges", whole(9), 4, (1, 3))
row("histogram histogram_bin_edges", np.ones(3, np.float32), 2)
row("histogram histogram_bin_edges", real(0), 2)
row("histogram", gappy(9), rising(5), weights=real(9) + 3, density=True)
row("histogram2d", real(9), real(9), [2, 3], density=True)
row("histogram2d", real(9), real(9), rising(4), weights=real(9))
row("histogramdd", real(9, 3), 2, [(-1, 1), None, (0, 2)])
row("bincount", whole(9), sized=True)
row("bincount", whole(9), real(9), minlength=8, sized=True)
row(
    "bincount", whole(9), real(9), length=3, reference=lambda x, w, length: np.bincount(x, w, 3)[:3]
)
for right in (False, True):
    row("digitize", whole(2, 4), np.array([0, 1, 1, 3]), right)
    row("digitize", gappy(6), np.array([1, 0, -1]), right)

# Sorting.
row("sort argsort", real(3, 4), axis=0)
row("sort argsort", whole(2, 3), axis=None, stable=True)
row("sort argsort", real(0, 2))
row("sort", real(5), descending=True, reference=lambda a, descending: -np.sort(-a))
row("argsort", real(5), dtype=np.int8, reference=lambda a, dtype: np.argsort(a).astype(dtype))
row("sort_complex", real(4))
row("sort_complex", cplx(4))
row("lexsort", whole(3, 2, 6, high=2))
row("lexsort", (whole(6, 2, high=2), whole(6, 2, high=2)), axis=0)
row("partition", real(5), 2, reference=lambda a, kth: np.sort(a))
row("partition", real(4, 2), [0, 1, 2, -1], axis=0)
row("argpartition", real(4), [0, 1, 2, 3])

# Searching.
row("take", real(3, 4), whole(2, 2, low=-4, high=4), axis=1)
row("take", real(3, 4), 5)
row("take", real(3), [])
for mode in ("wrap", "clip"):
    row("take", real(3), np.array([-5, -1, 7]), mode=mode)
    row("choose", np.array([-5, -1, 7]), [real(3), 2.0, real(2, 1)], mode=mode)
row(
    "take",
    real(3),
    np.array([1, 7]),
    mode="fill",
    fill_value=9,
    reference=lambda a, i, **_: np.append(a, 9)[np.minimum(i, 3)],
)
row("take_along_axis", real(3, 4), whole(1, 5, low=-4, high=4), axis=1)
row("take_along_axis", real(3, 4), whole(2), axis=None)
row("choose", whole(4, high=3), real(3, 2, 4))


def on_a_copy(function):
    def reference(a, *args, inplace):
        function(a := a.copy(), *args)
        return a

    return {"inplace": False, "reference": reference}


row("put", real(2, 3), np.array([0, -1, 2]), real(2), **on_a_copy(np.put))
row("place", real(5), MASK, real(2), **on_a_copy(np.place))
row(
    "put_along_axis", real(2, 3), whole(2, 1, high=3), real(2, 1), 1, **on_a_copy(np.put_along_axis)
)
FOUND = "nonzero flatnonzero argwhere"
row(FOUND, whole(2, 3, 2, high=2), sized=True)
row(FOUND, real(0, 2), sized=True)
row("flatnonzero argwhere", np.array(1), sized=True)
for side in ("left", "right"):
    for length in (0, 1, 2, 7):
        row("searchsorted", np.sort(whole(length)), np.arange(-1, 6), side)
    odd = np.array([-np.inf, -0.0, 0, np.inf, np.nan, np.nan])
    row("searchsorted", odd, odd.reshape(2, 3), side, smooth=False)
    pairs = np.sort([complex(a, b) for a in odd[2:5] for b in odd[2:5]])
    row("searchsorted", pairs, pairs, side, smooth=False)
row("searchsorted", np.array([3, 1, 2]), 2.5, sorter=np.array([1, 2, 0]))
row("select", [MASK, MASK[::-1]], [real(5), real(2, 1)], 3)
row("compress", MASK, real(2, 6), axis=1, sized=True)
row("extract", MASK, real(5), sized=True)
for trim in ("f", "b", "fb"):
    row("trim_zeros", np.array([0, 0, 1, 0, 2, 0]), trim, sized=True)
    row("trim_zeros", np.zeros(2, int), trim, sized=True)
row("trim_zeros", np.pad(whole(2, 2, low=1), 1), sized=True)

# Sets.
for values in (whole(3, 4), gappy(7), real(0)):
    row("unique", values, True, True, True, sized=True)
    row("unique unique_all unique_inverse", values, sized=True)
    row("unique_values", values, sized=True, reference=lambda x: np.unique(x, equal_nan=False))
    row("unique_counts", values, sized=True, reference=lambda x: np.unique_all(x)[::3])
    for other in (whole(4), gappy(3), real(0)):
        row("union1d intersect1d setdiff1d setxor1d", values, other, sized=True)
        row("isin", values, other)
row("unique", whole(2, 9, high=2), True, True, True, axis=1, sized=True)
row("intersect1d", whole(6), whole(6), return_indices=True, sized=True)
row("setdiff1d setxor1d", np.array([4, 1, 3]), np.array([0, 1]), True, sized=True)
row("isin", whole(5), [1, 2], invert=True)

# Products.
row("dot matmul inner vdot vecdot outer kron cross", cplx(3), real(3))
row("dot matmul inner vdot vecdot outer kron cross", whole(3, 3).astype(np.int8), single(3, 3))
row("dot matmul inner vdot vecdot outer kron", real(0), real(0))
row("dot matmul inner vdot outer", MASK, ~MASK)
row("dot inner outer kron", real(), single(2))
row("dot matmul kron", real(2, 1, 2, 3), real(3, 3, 2))
row("dot matmul matvec inner kron", real(2, 4, 3), real(3))
row("dot matmul vecmat", cplx(3), cplx(2, 3, 4))
row("vecdot", cplx(3, 2), cplx(3, 1), axis=0)
row(
    "dot matmul vdot inner vecdot",
    np.int8([100, 100]),
    np.int8([100, 100]),
    precision="highest",
    preferred_element_type=np.int32,
    reference=lambda *_, **__: np.int32(20000),
)
row("tensordot", real(2, 3, 4), real(3, 4, 2))
row("tensordot", real(2, 3, 4), real(4, 5, 2), ([2, 0], [0, -1]))
row("tensordot", real(2), real(3), 0)
# NumPy 2.5 refuses vectors in the plane, which JAX takes.
row(
    "cross",
    real(3, 4),
    real(1, 2),
    axisa=0,
    axisc=0,
    reference=lambda a, b, **axes: np.cross(a, np.pad(b, [(0, 0), (0, 1)]), **axes),
)
row("cross", real(4, 2), real(2), reference=lambda a, b: a[:, 0] * b[1] - a[:, 1] * b[0])
row("trace", real(3, 2, 4), 1, 2, 0)
row("trace", whole(3, 4).astype(np.int8), -1)
row("trace", real(2, 2), 5)
for subscripts, *shapes in [
    ("ij,jk", (2, 3), (3, 4)), ("ba", (2, 3)), ("ii", (3, 3)), ("iji->ji", (3, 2, 3)),
    ("...ij,...j->i...", (2, 1, 3, 4), (5, 4)), ("i...i", (2, 3, 2)), (",i->", (), (3,)),
    ("ij, ij -> j", (1, 3), (2, 3)), ("ab,bc,cd,d->a", (2, 3), (3, 4), (4, 2), (2,)),
    ("iijj,aB", (2, 2, 3, 3), (2, 3)), ("ij,jk->ik", (2, 0), (0, 2)),
]:  # fmt: skip
    row("einsum", subscripts, *(real(*shape) for shape in shapes))
row("einsum", real(2, 3), [11, 2], real(3, 4), [2, 0])
row("einsum", real(2, 3), [..., 1], whole(3), [1], [1, ...])
for optimize in (False, "optimal", ["einsum_path", (1, 2), (0, 1)]):
    row("einsum", "i,i,ij", real(2), real(2), cplx(2, 3), optimize=optimize)

# Polynomials.
row("polyadd polysub polymul", real(2), cplx(4))
row("polyadd polysub polymul polyval", whole(3, low=1), whole(2, low=1))
row(
    "polymul",
    np.array([0, 1, 2]),
    whole(2, low=1),
    trim_leading_zeros=True,
    sized=True,
    reference=lambda a, b, **_: np.polymul(a, b),
)
row("polyval", real(4), real(2, 3))
row("polyval", real(70), real(2) / 3)
row("polyval", real(0), real(2))
row("polyder polyint poly", real(4))
row("polyder polyint", whole(4), 2)
row("polyint", real(2), 2, real(2))
row("poly", real(3, 3))
row("poly", cplx(3))
row(
    "polydiv",
    real(5),
    real(3),
    trim_leading_zeros=True,
    sized=True,
    reference=lambda u, v, **_: np.polydiv(u, v),
)
row("polydiv", real(2), real(3))
row(
    "polydiv",
    real(70),
    np.array([2, 0.5]),
    reference=lambda u, v: (np.polydiv(u, v)[0], np.pad(np.polydiv(u, v)[1], (69, 0))),
)
row("roots", real(4), strip_zeros=False, reference=lambda p, **_: np.roots(p).astype(complex))
row("roots", np.array([0, 1, -3, 2]), sized=True, reference=lambda p: np.roots(p).astype(complex))
row("polyfit", rising(6), real(6), 2, w=real(6) + 3, cov=True)
row("polyfit", rising(6), real(6, 2), 1, cov="unscaled")
row(
    "polyfit",
    rising(6),
    real(6),
    2,
    full=True,
    reference=lambda *args, full: [
        np.asarray(x, int if k == 2 else float) for k, x in enumerate(np.polyfit(*args, full=full))
    ],
)

# Signals.
row("diff", real(4, 3), 2, 0, prepend=0.5, append=real(2, 3))
row("diff", MASK)
row("diff", whole(2), 3)
row("ediff1d", real(2, 3), to_end=real(2), to_begin=1)
row("ediff1d trapezoid unwrap", real(0))
row("gradient", real(3, 4))
row("gradient", whole(2), 0.5)
row("gradient", single(4), np.array(0.5), edge_order=2)
row("gradient", real(3, 5), 2.0, rising(5), edge_order=2)
row("trapezoid", real(4, 2), rising(4), axis=0)
row("trapezoid", whole(2, 4), real(2, 4))
row("trapezoid", single(4), dx=0.5)
row("interp", real(2, 6) * 1.5, rising(5), cplx(5))
row("interp", real(9) * 2, rising(4), real(4), np.array(3.0), -1)
row("interp", real(9) * 5, real(4), real(4), period=3)
row("interp", np.append(np.arange(-1, 5, 0.5), odd), np.array([0, 1, 1, 3]), whole(4), smooth=False)
row("interp", real(3), real(1), real(1))
row("unwrap", real(5, 2) * 5, axis=0)
row("unwrap", whole(9, high=9), period=4)
row("unwrap", whole(9, high=9), 3, period=5)
for mode in ("full", "same", "valid"):
    row("convolve correlate", real(7), real(4), mode)
    row("convolve correlate", cplx(2), cplx(5), mode)
row("convolve correlate", whole(3), [2])
for length in (0, 1, 6):
    row("bartlett blackman hamming hanning", length)
    row("kaiser", length, np.array(3.0))
