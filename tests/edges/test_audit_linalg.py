"""Linear algebra against mpmath, over condition numbers and scales."""

from functools import partial
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import linalg
from functrans.scipy import linalg as sla
from tests.edges.matrix_audit import derivatives, errors, exact, with_spectrum

#: How many times the effect of one rounding of the matrix an error may be.
ALLOWED = 100
#: Their second derivatives pass through every vector, so they lose the digits of the least gap.
THROUGH_VECTORS = {"eigh", "eigvals", "svd", "truncated_pinv"}


class Entry(NamedTuple):
    ours: object
    reference: object
    shape: tuple
    kind: str = "general"
    #: The power of the scale that the result has, or that decides its range.
    degree: int = 1


def load(a):
    return np.arange(1, len(a) + 1, dtype=getattr(a, "dtype", float))


def mp_hermitian(a):
    return (a + a.H) / 2


def mp_pinv(a):
    return (a.H * a) ** -1 * a.H if a.rows >= a.cols else mp_pinv(a.H).H


def mp_solve(a):
    return mp_pinv(a) * exact(load(a))


def mp_truncated_pinv(a):
    w, v = mp.eigh(a.H * a)
    return v * mp.diag([0, *(1 / x for x in w[1:])]) * v.H * a.H


def truncated_pinv(a):
    s = linalg.svdvals(ft.lax.stop_gradient(a))
    return linalg.pinv(a, jnp.sqrt(s[-1] / s[0] * (s[-2] / s[0])))


def mp_spectral(function, a):
    w, v = mp.eigh(mp_hermitian(a))
    return v * mp.diag([*map(function, w)]) * v.H


def mp_cholesky(a):
    return mp.cholesky(mp_hermitian(a), tol=0)


def mp_q(a):
    return a * mp_cholesky(a.H * a).H ** -1


def q_factor(a):
    q, r = linalg.qr(a)
    return q * jnp.sign(jnp.diagonal(r).real)


def mp_lu(a):
    a = a.copy()
    for k in range(min(a.rows, a.cols)):
        mp.swap_row(
            a, k, max(range(k, a.rows), key=lambda i: abs(a[i, k].real) + abs(a[i, k].imag))
        )
        for i in range(k + 1, a.rows):
            a[i, k] /= a[k, k]
            for j in range(k + 1, a.cols):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def projector(v):
    return jnp.outer(v, jnp.conj(v))


def mp_leading(a):
    v = mp.eigh(mp_hermitian(a))[1][:, a.rows - 1]
    return v * v.H


def mp_singular_values(a):
    return mp.eigh(a.H * a, eigvals_only=True).apply(mp.sqrt)


def mp_function(function, a):
    w, v = mp.eig(a)
    return v * mp.diag([*map(function, w)]) * v**-1


def mp_sylvester(a):
    """The solution of `a x + x a = 1`."""
    return a**-1 / 2


ENTRIES = {
    **{f"det{n}": Entry(linalg.det, mp.det, (n, n), degree=n) for n in (2, 3, 4, 5)},
    "slogdet": Entry(lambda a: linalg.slogdet(a)[1], lambda a: mp.log(abs(mp.det(a))), (5, 5)),
    "inv": Entry(linalg.inv, mp.inverse, (3, 3)),
    "solve": Entry(lambda a: linalg.solve(a, load(a)), mp_solve, (5, 5)),
    "tall_pinv": Entry(linalg.pinv, mp_pinv, (5, 3)),
    "wide_pinv": Entry(linalg.pinv, mp_pinv, (3, 4)),
    "truncated_pinv": Entry(truncated_pinv, mp_truncated_pinv, (4, 3), degree=2),
    "tall_lstsq": Entry(lambda a: linalg.lstsq(a, load(a))[0], mp_solve, (5, 3)),
    "wide_lstsq": Entry(lambda a: linalg.lstsq(a, load(a))[0], mp_solve, (3, 4)),
    "misfit": Entry(
        lambda a: linalg.lstsq(a, load(a))[1],
        lambda a: mp.norm(a * mp_solve(a) - exact(load(a))) ** 2,
        (5, 3),
    ),
    "cholesky": Entry(linalg.cholesky, mp_cholesky, (5, 5), "hermitian"),
    "lu": Entry(lambda a: sla.lu_factor(a)[0], mp_lu, (5, 3)),
    "qr": Entry(q_factor, mp_q, (4, 3)),
    "polar": Entry(
        lambda a: sla.polar(a)[0], lambda a: a * mp_spectral(lambda w: w**-0.5, a.H * a), (4, 3)
    ),
    "eigvalsh": Entry(
        linalg.eigvalsh, lambda a: mp.eigh(mp_hermitian(a), eigvals_only=True), (3, 3), "hermitian"
    ),
    "eigh": Entry(lambda a: projector(linalg.eigh(a)[1][:, -1]), mp_leading, (3, 3), "hermitian"),
    "svdvals": Entry(lambda a: linalg.svdvals(a)[::-1], mp_singular_values, (4, 3)),
    "svd": Entry(
        lambda a: projector(linalg.svd(a, False)[0][:, 0]), lambda a: mp_leading(a * a.H), (3, 4)
    ),
    "eigvals": Entry(
        lambda a: jnp.max(linalg.eigvals(a).real),
        lambda a: max(w.real for w in mp.eig(a, right=False)),
        (3, 3),
        "similar",
    ),
    "sylvester": Entry(
        lambda a: sla.solve_sylvester(a, a, jnp.eye(3, dtype=a.dtype)),
        mp_sylvester,
        (3, 3),
        "similar",
    ),
    "sqrtm": Entry(sla.sqrtm, partial(mp_function, mp.sqrt), (3, 3), "similar"),
    "expm": Entry(
        lambda a: sla.expm(-a), lambda a: mp_function(mp.exp, -a), (3, 3), "similar", degree=0
    ),
}


def matrices(entry, dtype, seed=0):
    """A mild spectrum, then one with a large value, one with a small value and a graded one."""
    k, info = min(entry.shape), np.finfo(dtype)
    condition, mild = float(info.eps) ** -0.55, np.linspace(2, 1, k)
    spectra = [
        mild,
        np.r_[1, mild[1:] / condition],
        np.r_[mild[:-1], 1 / condition],
        condition ** -np.linspace(0, 1, k),
    ]
    far = 2.0 ** (info.maxexp // (4 * entry.degree)) if entry.degree else None
    scales = [1 / far, far, 1, 1] if far else [1e-3, condition, 5, condition]
    for values, scale in zip(spectra, scales):
        yield (scale * with_spectrum(values, entry.shape, dtype, seed, entry.kind)).astype(dtype)


def audit(name, dtype, run):
    entry = ENTRIES[name]
    compute = run(partial(derivatives, entry.ours))
    for k, a in enumerate(matrices(entry, dtype)):
        s = np.linalg.svd(a.astype(complex), compute_uv=False)
        loss = s[0] / -np.diff(s, append=0).max() if name in THROUGH_VECTORS else 1
        for (*how, order), error in errors(compute, entry.reference, a, seed=10 + k).items():
            assert error <= ALLOWED * (loss if order == 2 else 1), (k, *how, order)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", ENTRIES)
def test_errors_are_those_that_rounding_the_matrix_explains(name, dtype):
    audit(name, dtype, lambda f: f)


@pytest.mark.parametrize("name", ["det3", "tall_lstsq"])
def test_compiled_errors_are_no_larger(name):
    audit(name, "f", ft.jit)
