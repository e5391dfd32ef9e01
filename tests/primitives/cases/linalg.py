"""Linear algebra, at sizes that are written out (up to 4) and at sizes that call LAPACK."""

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import fft, linalg
from functrans.scipy import linalg as sla
from tests.primitives.cases import Case, complex_, real


def spread(a):
    """A matrix near `a` whose eigenvalues and singular values are well apart, and far from 0."""
    rows, columns = a.shape[-2:]
    return a / 8 + jnp.eye(rows, columns) * jnp.arange(2, 2 + 2 * columns, 2)


def shuffled(a):
    """A well-conditioned matrix that needs pivots."""
    return jnp.roll(spread(a), 1, -2) / 4


def systems(a, b):
    return linalg.solve(shuffled(a), b), linalg.slogdet(shuffled(a))


def triangles(a, b):
    factor = sla.cholesky(spread(a), lower=True)
    return factor, sla.solve_triangular(spread(a), b), sla.solve_triangular(a, b, "C", True, True)


def eigh(a):
    w, v = linalg.eigh(spread(a), symmetrize_input=False)
    return w, (v * jnp.sin(w)) @ jnp.conj(v).T, linalg.eigvalsh(spread(a))


def eig(a):
    w, v = linalg.eig(spread(a))
    return jnp.sin(w) @ v.T**2, jnp.sum(jnp.sin(linalg.eigvals(spread(a))))


def svd(a):
    u, s, vh = linalg.svd(spread(a), full_matrices=False)
    return (u * jnp.sin(s)) @ vh, linalg.svdvals(spread(a))


def reflections(a):
    packed = ft.lax.linalg
    reflected = packed.ormqr(*(lambda h, tau: (h.T, tau))(*linalg.qr(a, "raw")), a)
    return reflected, packed.hessenberg(a), packed.tridiagonal(a)


CASES = [
    Case("tiny_systems", systems, complex_(3, 3), complex_(3, 2)),
    Case("systems", systems, real(5, 5), real(2, 5, 2)),
    Case("tiny_triangles", triangles, real(2, 2), real(2, 3)),
    Case("triangles", triangles, complex_(5, 5), complex_(5)),
    Case("tiny_det", linalg.det, real(3, 3)),
    Case("det", lambda a: linalg.det(shuffled(a)), complex_(5, 5)),
    Case("det_gradient", ft.grad(lambda a: linalg.det(shuffled(a))), real(5, 5)),
    Case("tall_lu", lambda a: sla.lu_factor(shuffled(a)), real(3, 2)),
    Case("wide_lu", lambda a: sla.lu_factor(shuffled(a)), real(3, 5)),
    Case("eigh", eigh, complex_(3, 3)),
    Case("eig", eig, complex_(3, 3)),
    Case("tall_svd", svd, complex_(3, 2)),
    Case("wide_svd", svd, real(2, 3)),
    Case("tall_qr", lambda a: sla.qr(spread(a), mode="economic", pivoting=True), real(3, 2)),
    Case("wide_qr", lambda a: linalg.qr(spread(a)), complex_(2, 3)),
    Case("polar", lambda a: sla.polar(spread(a)), complex_(2, 3)),
    Case("reflections", reflections, real(3, 3), order=0),
    Case("sqrtm", lambda a: sla.sqrtm(spread(a)), real(2, 2), order=0),
    Case("norm", lambda x: linalg.norm(x, axis=0), complex_(3, 2)),
    Case("fft", lambda x: fft.ifft(fft.fft(x, axis=0), 4), complex_(3, 2)),
    Case(
        "real_fft",
        lambda x, z: (fft.rfft2(x), fft.irfft(z), fft.irfft(z, 5)),
        real(3, 4),
        complex_(3),
    ),
]
