"""Functions of sampled data: `fft`, `integrate`, `interpolate` and `ndimage`."""

from functools import partial

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.interpolate
import scipy.ndimage

import functrans as ft
from functrans.scipy import fft, integrate, interpolate, ndimage
from tests.checks import check
from tests.lax.table import Row, check_row, names, normal

IMAGE, PLACES = normal(4, 5), 4 * normal(2, 9)
GRID = np.array([-1.0, 0.1, 0.5, 2.0]), np.linspace(-2, 1, 5)


def cosine(name, x, **settings):
    call = lambda f, x: f(x, **settings)
    return Row(name, partial(call, getattr(scipy.fft, name)), (x,), call)


COSINES = [
    cosine("dct", IMAGE),
    cosine("dct", IMAGE.astype("f4"), n=7, axis=0, norm="ortho"),
    cosine("idct", IMAGE + 1j * IMAGE[::-1], n=3, norm="forward"),
    cosine("dctn", np.arange(6).reshape(2, 3), s=[4]),
    cosine("idctn", IMAGE, norm="ortho"),
]


@pytest.mark.parametrize("row", COSINES, ids=names(COSINES))
def test_cosine_transforms(row):
    check_row(fft, row)


def test_trapezoid():
    check_row(integrate, Row("trapezoid", scipy.integrate.trapezoid, (IMAGE, GRID[1])))


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("mode", ["constant", "nearest", "wrap", "mirror", "reflect"])
def test_map_coordinates(mode, order):
    theirs = f"grid-{mode}" if mode in ("constant", "wrap") else mode
    expected = partial(scipy.ndimage.map_coordinates, order=order, mode=theirs, cval=2.0)
    call = lambda f, image, places: f(image, places, order, mode, 2.0)
    check_row(ndimage, Row("map_coordinates", expected, (IMAGE, PLACES), call, mode == "constant"))


def test_a_blend_of_integers_is_rounded():
    check(ndimage.map_coordinates(np.array([0, 10], "u1"), [[0.26, 0.5]], 1), np.uint8([3, 5]))


@pytest.mark.parametrize(("method", "fill"), [("linear", 3.0), ("linear", None), ("nearest", 3.0)])
def test_a_grid_interpolator(method, fill):
    call = lambda kind, values, x: kind(GRID, values, method, False, fill)(x)
    expected = partial(call, scipy.interpolate.RegularGridInterpolator)
    arrays = normal(4, 5, 2), PLACES.T / 4
    check_row(interpolate, Row("RegularGridInterpolator", expected, arrays, call))


@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_a_grid_may_descend(method, run):
    grid, places = (GRID[0][::-1], GRID[1]), np.array([*PLACES.T / 4, (2, -2), (1.25, 0.625)])
    call = lambda kind, grid: kind(grid, IMAGE, method, False, None)(places)
    got = run(partial(call, interpolate.RegularGridInterpolator))(grid)
    check(got, call(scipy.interpolate.RegularGridInterpolator, grid))


def test_a_grid_out_of_order_is_refused_or_gives_nan():
    sample = lambda axis: interpolate.RegularGridInterpolator([axis], np.ones(3))([[0.5]])
    with pytest.raises(ValueError, match="axis 0 must be strictly ascending or descending"):
        sample(np.array([0.0, 2, 1]))
    assert np.isnan(ft.jit(sample)(np.array([0.0, 2, 1])))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_neighbour_without_weight_has_no_part(bad, run):
    values, places = np.array([[1, bad, 3], [bad, 5, 7]]), np.array([[0.0, 0.5, 1], [0, 2, 1]])
    on_a_grid = lambda v: interpolate.RegularGridInterpolator(([0, 1], [0, 1, 2]), v)(places.T)
    in_an_image = lambda v: ndimage.map_coordinates(v, places, 1, cval=bad)
    for sample in (on_a_grid, in_an_image):
        total, slopes = run(ft.value_and_grad(lambda v, f=sample: f(v).sum()))(values)
        assert (total, slopes.tolist()) == (11, [[1, 0, 0.5], [0, 1, 0.5]])


def test_an_interpolator_is_an_argument_like_any_other():
    plane = interpolate.RegularGridInterpolator(GRID, GRID[0][:, None] + 2 * GRID[1])
    check(ft.jit(lambda f, x: f((x, 0.25)))(plane, 1.0), 1.5)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: fft.dct(IMAGE, 3), NotImplementedError, "type"),
        (lambda: fft.dct(IMAGE, n=0), ValueError, "positive"),
        (lambda: ndimage.map_coordinates(IMAGE, PLACES, 3), NotImplementedError, "order"),
        (lambda: ndimage.map_coordinates(IMAGE, PLACES.T, 1), ValueError, "9 coordinates"),
        (lambda: interpolate.RegularGridInterpolator(GRID, IMAGE.T), ValueError, "must match"),
    ],
)
def test_bad_arguments_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call()
