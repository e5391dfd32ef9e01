"""Code that needs a plain value is told the cause, and what to write instead."""

import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import functrans as ft

SERIES = pd.Series([1.0, 2.0])


@pytest.mark.parametrize("transform", [ft.jit, ft.jacfwd])
@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda y: y[0] * SERIES, "p * series.to_numpy()"),
        (lambda y: SERIES - y, "p * series.to_numpy()"),
        (lambda y: np.zeros(2).__setitem__(0, y[1]), "d = np.zeros_like(y)"),
        (lambda y: np.zeros(2).fill(y[1]), "): a NumPy array cannot hold a traced value"),
        (lambda y: np.zeros(2).__setitem__(slice(2), y), "d = d.at[i].set(x)"),
        (lambda y: np.array([y[1], -y[0]]), "jnp.array([a, b])"),
        (lambda y: math.sin(y[0]), "jnp.sin(x) for math.sin(x)"),
        (lambda y: np.full(2, y[0]), "Write functrans.numpy.full for"),
        (lambda y: np.vectorize(math.sin)(y), "Write functrans.numpy.vectorize for"),
        (lambda y: scipy.special.struve(0, y), "functrans has no scipy.special.struve"),
        (lambda y: scipy.special.spherical_jn(0, y), "has no scipy.special.spherical_jn"),
        (lambda y: scipy.special.logsumexp(y), "Write functrans.scipy.special.logsumexp"),
        (lambda y: scipy.special.zeta(y), "Write functrans.scipy.special.zeta"),
        (lambda y: scipy.special.lambertw(y), "Write functrans.scipy.special.lambertw"),
        (lambda y: np.r_[y[0], 1], "Write functrans.numpy.r_ for numpy.r_"),
        (lambda y: np.ma.array([1.0, 2]) * y, "masked.filled(0)"),
        (lambda y: scipy.stats.norm.pdf(y), "Write functrans.scipy.stats.norm.pdf"),
        (lambda y: scipy.stats.norm(0, 1).pdf(y), "Write functrans.scipy.stats.norm.pdf"),
        (lambda y: scipy.linalg.expm(y[:, None] * y), "Write functrans.scipy.linalg.expm"),
    ],
)
def test_the_error_says_what_to_write(transform, f, advice):
    with pytest.raises(ft.errors.ConcretizationTypeError) as caught:
        transform(f)(np.ones(2))
    assert advice in str(caught.value)


def test_scipys_array_api_mode():
    code = """
import pytest, numpy as np, scipy.special as sp, functrans as ft, functrans.numpy as jnp
f = lambda x: (jnp.i0(x), ft.grad(jnp.i0)(x), sp._ufuncs.erf(x))
assert np.allclose(ft.jit(f)(0.5), [g(0.5) for g in (sp.i0, sp.i1, sp.erf)])
with pytest.raises(TypeError, match="Write functrans.scipy.special.erf for"):
    ft.jit(sp.erf)(0.5)
"""
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "SCIPY_ARRAY_API": "1"}, check=True
    )
