import numpy as np
import pytest
import scipy.signal

from functrans.scipy import signal
from tests.lax.table import Row, check_row, names, normal

PLANE, SMALL, WAVE = normal(5, 6), normal(2, 3), normal(2, 41)
COMPLEX = normal(41) + 1j * normal(41)


def row(name, *arrays, smooth=True, **settings):
    call = lambda f, *xs: f(*xs, **settings)
    return Row(name, lambda *xs: call(getattr(scipy.signal, name), *xs), arrays, call, smooth)


ROWS = [
    *(
        row(name, *pair, mode=mode, smooth=mode == "same")
        for name in ("convolve", "correlate", "fftconvolve", "convolve2d", "correlate2d")
        for mode, pair in [
            ("full", (PLANE, SMALL * 1j)),
            ("same", (PLANE, SMALL)),
            ("same", (SMALL, PLANE[:4])),
            ("valid", (SMALL, PLANE)),
        ]
    ),
    row("convolve", np.arange(9), np.array([3, -1])),
    row("convolve", np.arange(9), np.array([3, -1]), method="fft"),
    row("convolve", normal(), normal()),
    row("correlate", WAVE[0].astype("f4"), WAVE[1, :20].astype("f4"), mode="valid"),
    row("fftconvolve", PLANE, SMALL[:1], mode="valid", axes=1),
    row("fftconvolve", PLANE[:1], PLANE, mode="same", axes=1),
    row("convolve2d", PLANE, SMALL, boundary="wrap"),
    row("convolve2d", PLANE, SMALL, mode="same", fillvalue=2.5),
    row("correlate2d", PLANE, SMALL, mode="same", boundary="symm"),
    row("detrend", WAVE, bp=[10, 11]),
    row("detrend", np.arange(12).reshape(4, 3) ** 2, axis=0),
    row("detrend", COMPLEX, type="constant"),
    row("stft", WAVE, nperseg=8, fs=3.0),
    row("stft", WAVE.T, nperseg=7, noverlap=2, nfft=9, boundary="odd", axis=0, detrend="linear"),
    row("stft", COMPLEX, nperseg=8, boundary=None, padded=False, return_onesided=False),
    row("istft", scipy.signal.stft(WAVE[0], nperseg=8)[2], fs=2.0),
    row("istft", normal(6, 2, 4) * 1j, nperseg=7, noverlap=4, time_axis=0, freq_axis=2),
    row("istft", normal(6, 4) * 1j, input_onesided=False, boundary=False, window="hamming"),
    row("welch", WAVE, nperseg=8, fs=2.0),
    row("welch", WAVE[0].astype("f4"), nperseg=9, scaling="spectrum", average="median"),
    row("welch", COMPLEX, window=np.hanning(6), return_onesided=False, detrend=False),
    row("csd", WAVE.T, WAVE.T[:30, ::-1], nperseg=8, nfft=11, axis=0, window=("kaiser", 3)),
]


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_row(row):
    check_row(signal, row)


def test_every_name_has_a_row():
    assert set(signal.__all__) == set(names(ROWS))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: signal.convolve(PLANE, WAVE, "valid"), "must cover the other"),
        (lambda: signal.convolve(PLANE, COMPLEX), "one rank"),
        (lambda: signal.convolve2d(PLANE, SMALL, boundary="mirror"), "boundary"),
        (lambda: signal.welch(WAVE, nperseg=8, noverlap=8), "noverlap < nperseg"),
        (lambda: signal.detrend(WAVE, bp=50), "breakpoints"),
    ],
)
def test_refusals(call, text):
    with pytest.raises(ValueError, match=text):
        call()
