import numpy as np
import pytest

from functrans.numpy import fft
from tests.checks import check
from tests.matrix_table import Row, check_transforms, check_values, options

ALONG_ONE = [options(), options(3, 0, "ortho"), options(8, 1, "forward"), options(n=7)]
ALONG_MANY = [options(), options((4, 3), (2, 0), "ortho"), options((-1, 5), (0, 1), "forward")]
ROWS = [
    *(
        Row(name, shape, call=call, real=name in ("rfft", "ihfft"))
        for name in "fft ifft rfft irfft hfft ihfft".split()
        for shape, call in [
            *(((2, 5, 6), call) for call in ALONG_ONE),
            ((0, 3), None),
            ((1,), options(1)),
        ]
    ),
    *(
        Row(name + rank, (2, 5, 6), call=call, real=name == "rfft")
        for name in "fft ifft rfft irfft".split()
        for rank in "2n"
        for call in ALONG_MANY
    ),
    *(
        Row(name, (4, 5), call=options(axes))
        for name in ("fftshift", "ifftshift")
        for axes in (None, 1)
    ),
    *(Row(name, call=options(n, 0.3)) for name in ("fftfreq", "rfftfreq") for n in (1, 6, 7)),
]


def test_every_function_has_a_row():
    assert {row.name for row in ROWS} == set(fft.__all__)


@pytest.mark.parametrize("dtype", "dF")
def test_values_are_numpys(run, dtype):
    check_values(ROWS, fft, np.fft, dtype, run)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_transforms(row):
    check_transforms(row, fft, complex)


def test_integers_are_transformed_in_double_precision(run):
    x = np.arange(5, dtype=np.int8)
    check(run(fft.rfft)(x), np.fft.rfft(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fft.fft(np.ones(0)), ValueError, "at least one point"),
        (lambda: fft.irfft(np.ones(1)), ValueError, "at least one point"),
        (lambda: fft.fft(np.ones(2), norm="unit"), ValueError, "'ortho'"),
        (lambda: fft.rfft(np.ones(2, complex)), TypeError, "real signal"),
        (lambda: fft.fft(1.0), IndexError, "axis -1"),
        (lambda: fft.fftn(np.ones((2, 2)), (2,), (0, 1)), ValueError, "do not match"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
