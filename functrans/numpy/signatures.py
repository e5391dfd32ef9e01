"""Internal: the parameters of NumPy's functions. Before 2.4, those written in C do not say."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping

import numpy as np

WRITTEN_IN_C: dict[Callable[..., object], Callable[..., None]] = {
    np.bincount: lambda x, /, weights=None, minlength=0: None,
    np.can_cast: lambda from_, to, casting="safe": None,
    np.concatenate: lambda arrays, /, axis=0, out=None, *, dtype=None, casting="same_kind": None,
    np.dot: lambda a, b, out=None: None,
    np.empty_like: (
        lambda prototype, /, dtype=None, order="K", subok=True, shape=None, *, device=None: None
    ),
    np.inner: lambda a, b, /: None,
    np.lexsort: lambda keys, axis=-1: None,
    np.packbits: lambda a, /, axis=None, bitorder="big": None,
    np.ravel_multi_index: lambda multi_index, dims, mode="raise", order="C": None,
    np.result_type: lambda *arrays_and_dtypes: None,
    np.unpackbits: lambda a, /, axis=None, count=None, bitorder="big": None,
    np.unravel_index: lambda indices, shape, order="C": None,
    np.vdot: lambda a, b, /: None,
    np.where: lambda condition, x=None, y=None, /: None,
}


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(WRITTEN_IN_C.get(function, function)).parameters
