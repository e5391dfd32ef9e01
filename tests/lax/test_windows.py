"""Convolutions and pooling, against loops over each window."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close
from tests.lax.table import Row, assert_matches, check_row, names, normal

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def windows(x, taps, strides, pads, spread=None, dilations=None, fill=0):
    """The windows over the last axes, as (..., *positions, *taps)."""
    rank = len(taps)
    for axis, (low, high), step in zip(range(-rank, 0), pads, spread or [1] * rank):
        x = np.moveaxis(x, axis, 0)
        length, margin = (len(x) - 1) * step + 1, 9
        wide = np.full((length + 2 * margin, *x.shape[1:]), fill, x.dtype)
        wide[margin : margin + length : step] = x
        x = np.moveaxis(wide[margin - low : margin + length + high], 0, axis)
    dilations = dilations or [1] * rank
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(-rank, 0))
    return view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def correlated(x, w, strides, pads, spread=None, dilations=None, by_feature=1, by_batch=1):
    """With channels first."""
    rank, groups = x.ndim - 2, by_feature * by_batch
    patches = windows(x, w.shape[2:], strides, pads, spread, dilations)
    pieces = zip(np.split(patches, groups, int(by_batch == 1)), np.split(w, groups))
    summed = [1, *range(-rank, 0)]
    return np.hstack([np.moveaxis(np.tensordot(p, k, (summed, summed)), -1, 1) for p, k in pieces])


def channels_last(x, w, *settings):
    first = correlated(np.moveaxis(x, -1, 1), np.moveaxis(w, (-1, -2), (0, 1)), *settings)
    return np.moveaxis(first, 1, -1)


def general(x, w, strides, pads, spread=None, dilations=None, groups=(1, 1)):
    expected = lambda x, w: correlated(x, w, strides, pads, spread, dilations, *groups)
    call = lambda f, x, w: f(x, w, strides, pads, spread, dilations, None, *groups)
    return Row("conv_general_dilated", expected, (x, w), call)


def pooled(ufunc, function, start, x, taps, strides, padding, pads=None, *dilations):
    def expected(x):
        patches = windows(x, taps, strides, pads or padding, *dilations, fill=start)
        return ufunc.reduce(patches.reshape(*patches.shape[: x.ndim], -1), -1, x.dtype)

    call = lambda f, x: f(x, start, function, taps, strides, padding, *dilations)
    return Row("reduce_window", expected, (x,), call)


IMAGE, KERNEL, PLANE = normal(2, 4, 7, 6), normal(6, 4, 3, 2), normal(7, 6)
NONE, SAME = [(0, 0), (0, 0)], [(1, 1), (0, 1)]
CONVOLUTIONS = [
    general(IMAGE, KERNEL, (1, 1), SAME),
    general(IMAGE, KERNEL, (2, 3), [(2, -1), (-1, 4)], None, (2, 1)),
    general(IMAGE, KERNEL, (1, 2), [(2, 0), (-1, 1)], (3, 2), (1, 2)),
    general(IMAGE, KERNEL[:, :2], (2, 1), SAME, groups=(2, 1)),
    general(IMAGE, KERNEL, (1, 1), NONE, groups=(1, 2)),
    general(IMAGE, normal(4, 1, 3, 3), (1, 1), SAME, groups=(4, 1)),
    general(normal(1, 2, 4, 3, 5), normal(3, 2, 2, 2, 3), (1, 1, 2), [(1, 0)] * 3),
    general(normal(1, 1, 40), normal(1, 1, 19), (2,), [(3, 3)]),
    # Features that do not fill their last panel, and channels that take two passes.
    general(normal(1, 130, 4), normal(50, 130, 2) / 10, (1,), [(1, 0)]),
    general(normal(1, 2, 6) + 1j * normal(1, 2, 6), normal(3, 2, 3) * (1 + 2j), (2,), [(1, 1)]),
    general(IMAGE.astype("f4"), KERNEL.astype("f4"), (1, 1), SAME),
]
ROWS = [
    *CONVOLUTIONS,
    general((IMAGE * 5).astype("i4"), (KERNEL * 5).astype("i4"), (2, 1), SAME),
    general(IMAGE[:0], KERNEL, (1, 1), NONE),
    general(normal(2, 3), normal(4, 3), (), []),
    Row("conv_general_dilated", lambda x, w: channels_last(x, w, (2, 2), SAME),
        (normal(2, 7, 6, 3), normal(3, 3, 3, 5)),
        lambda f, x, w: f(x, w, (2, 2), "SAME", dimension_numbers=CHANNELS_LAST)),
    Row("conv", lambda x, w: correlated(x, w, (1, 1), [(1, 1), (1, 0)]), (IMAGE, KERNEL),
        lambda f, x, w: f(x, w, (1, 1), "SAME_LOWER")),
    Row("conv", lambda x, w: np.zeros((2, 6, 0, 5)), (IMAGE[:, :, :2], KERNEL),
        lambda f, x, w: f(x, w, (1, 1), "VALID"), smooth=False),
    Row("conv_with_general_padding", lambda x, w: correlated(x, w, (1, 1), SAME, (2, 1)),
        (IMAGE, KERNEL), lambda f, x, w: f(x, w, (1, 1), SAME, (2, 1), None)),
    Row("conv_transpose", lambda x, w: channels_last(x, w, (1,), [(2, 2)], (2,)),
        (normal(2, 5, 3), normal(3, 3, 2)), lambda f, x, w: f(x, w, (2,), "VALID")),
    Row("conv_general_dilated_patches",
        lambda x: np.moveaxis(windows(x, (3,), (2,), [(0, 1)]), -1, 2).reshape(4, 21, 3),
        (IMAGE[0],), lambda f, x: f(x, (3,), (2,), "SAME")),
    pooled(np.maximum, lax.max, -np.inf, PLANE, (2, 2), (2, 2), "VALID", NONE),
    pooled(np.minimum, jnp.minimum, np.inf, PLANE, (3, 2), (2, 1), "SAME", SAME),
    pooled(np.add, lambda a, b: a + b, 0, PLANE, (3, 2), (2, 1), SAME, None, (2, 1), (2, 3)),
    pooled(np.add, lax.add, 0, PLANE, (1, 1), (1, 1), SAME),
    pooled(np.multiply, lax.mul, 1, PLANE, (1, 3), (1, 2), SAME),
    pooled(np.hypot, jnp.hypot, 0, PLANE, (3, 2), (1, 2), NONE),
    pooled(np.bitwise_or, lax.bitwise_or, False, PLANE > 1, (2, 2), (1, 1), NONE),
    pooled(np.maximum, lax.max, -128, (PLANE * 30).astype("i1"), (2, 2), (1, 1), SAME),
]  # fmt: skip


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_row(row):
    check_row(lax, row)


@pytest.mark.parametrize("row", CONVOLUTIONS)
def test_compiled_gradients_are_the_transposes(row):
    """A convolution is linear in each operand, so <y, conv(u, w)> is <dx, u>, and likewise dw."""
    x, w = row.arrays
    y = np.cos(row.expected(x, w).real).astype(x.dtype)
    f = lambda x, w: row.call(lax.conv_general_dilated, x, w)
    dx, dw = ft.jit(lambda x, w, y: ft.vjp(f, x, w)[1](y))(x, w, y)
    u, v, rtol = np.sin(3 * x), np.sin(3 * w), 1e4 * np.finfo(x.dtype).eps
    close(np.sum(dx * u), np.sum(y * row.expected(u, w)), rtol)
    close(np.sum(dw * v), np.sum(y * row.expected(x, v)), rtol)


def test_a_convolution_large_enough_for_threads_and_to_run_compiled_when_eager():
    x, w = normal(8, 16, 64, 64), normal(4, 16, 3, 3) / 12
    assert_matches(lax.conv(x, w, (1, 1), "SAME"), correlated(x, w, (1, 1), [(1, 1), (1, 1)]))


@pytest.mark.parametrize(("padding", "length"), [("SAME", 8), ("VALID", 9), ([(2, 1)], 8)], ids=str)
def test_conv_transpose_is_the_transpose_of_the_forward_convolution(padding, length):
    w, layout = normal(3, 2, 4), ("NHC", "HIO", "NHC")
    forward = lambda x: lax.conv_general_dilated(x, w, (2,), padding, dimension_numbers=layout)
    x = normal(1, length, 2)
    y = normal(*forward(x).shape)
    back = lax.conv_transpose(y, w, (2,), padding, None, None, True, use_consistent_padding=True)
    close(np.sum(back * x), np.sum(y * forward(x)))


def test_the_first_of_a_tie_has_the_whole_derivative_of_a_pool(run):
    pool = lambda x: lax.reduce_window(x, -np.inf, lax.max, (2,), (1,), [(0, 0)])
    x, want = np.array([1.0, 1.0, 0.0, 0.0]), np.eye(4)[:3]
    close(run(ft.jacrev(pool))(x), want)
    close(run(ft.jacfwd(pool))(x), want)


def test_the_gradient_of_a_long_moving_sum_counts_the_windows():
    x = np.zeros(200_000)
    total = lambda x: jnp.sum(lax.reduce_window(x, 0.0, lax.add, (50,), (3,)))
    starts = np.zeros(len(x) - 49)
    starts[::3] = 1
    close(ft.jit(ft.grad(total))(x), np.convolve(starts, np.ones(50)))


def test_layouts_and_named_padding():
    numbers = lax.conv_dimension_numbers((1,) * 4, (1,) * 4, CHANNELS_LAST)
    assert numbers == lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))
    assert lax.padtype_to_pads((7, 6), (3, 3), (2, 2), "SAME") == SAME


@pytest.mark.parametrize(
    ("settings", "error", "text"),
    [
        ({"window_strides": (1,)}, TypeError, "window_strides must be 2 positive"),
        ({"padding": "FULL"}, ValueError, "none of"),
        ({"padding": [1, 1]}, ValueError, r"\(low, high\) pairs"),
        ({"lhs_dilation": (2, 2)}, ValueError, "conv_transpose"),
        ({"feature_group_count": 2}, ValueError, "4 channels"),
        ({"dimension_numbers": ("NHWC", "HWIO", "NHHC")}, TypeError, "three layouts"),
    ],
)
def test_refusals(settings, error, text):
    settings = {"window_strides": (1, 1), "padding": "SAME", **settings}
    with pytest.raises(error, match=text):
        lax.conv_general_dilated(IMAGE, KERNEL, **settings)
