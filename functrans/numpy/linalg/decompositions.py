"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from typing import Any, NamedTuple

from functrans.core.types import Value
from functrans.numpy.linalg.arguments import Subset, matrices, square, subset_of, symmetrized
from functrans.primitives.linalg import triangular
from functrans.primitives.linalg.matrices import adjoint, swap
from functrans.primitives.linalg.orthogonal import Qr
from functrans.primitives.linalg.reflections import reflectors
from functrans.primitives.linalg.spectral import Eig, Eigh, Svd

__all__ = [
    "EigResult", "EighResult", "QRResult", "SVDResult", "cholesky", "eig", "eigh", "eigvals",
    "eigvalsh", "qr", "svd", "svdvals",
]  # fmt: skip


class EigResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


class EighResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


class QRResult(NamedTuple):
    Q: Value
    R: Value


class SVDResult(NamedTuple):
    U: Value
    S: Value
    Vh: Value


def _in_lower(name: str, a: Any, upper: bool, symmetrize: bool) -> Value:
    """A matrix whose lower triangle is that of the Hermitian matrix that `a` stands for."""
    a = square(name, a)
    return symmetrized(a) if symmetrize else adjoint(a) if upper else a


def _is_upper(uplo: str | None) -> bool:
    if uplo not in (None, "L", "l", "U", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {uplo!r}")
    return uplo in ("U", "u")


def cholesky(a: Any, *, upper: bool = False, symmetrize_input: bool = True) -> Value:
    """The triangular factor, which is NaN unless `a` is positive definite."""
    factor = triangular.cholesky(_in_lower("cholesky", a, upper, symmetrize_input))
    return adjoint(factor) if upper else factor


def eigh(a: Any, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """Eigenvalues in ascending order, and vectors. Those of a repeated one have no derivative."""
    upper = _is_upper(UPLO)
    return EighResult(*Eigh(True, upper)(_in_lower("eigh", a, upper, symmetrize_input)))


def eigvalsh(a: Any, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Value:
    return Eigh(False)(_in_lower("eigvalsh", a, _is_upper(UPLO), symmetrize_input))[0]


def eig(a: Any) -> EigResult:
    """Eigenvalues and right eigenvectors, which are always complex."""
    return EigResult(*Eig(True)(square("eig", a)))


def eigvals(a: Any) -> Value:
    return Eig(False)(square("eigvals", a))[0]


def qr(a: Any, mode: str = "reduced") -> Any:
    a = matrices("qr", a)
    if mode == "raw":
        packed, scales = reflectors(a)
        return QRResult(swap(packed), scales)
    if mode not in ("reduced", "r", "complete", "full"):
        raise ValueError(f"qr: the mode is 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    result = QRResult(*Qr(mode == "complete" and a.shape[-2] > a.shape[-1])(a))
    return result.R if mode == "r" else result


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: Subset = None,
) -> Any:
    """`(U, S, Vh)`, or without `compute_uv` the singular values alone, in descending order."""
    a = symmetrized(square("svd", a)) if hermitian else matrices("svd", a)
    return singular(a, full_matrices, compute_uv, subset_by_index)


def singular(
    a: Value, complete: bool, vectors: bool, subset: Subset = None, by_qr: bool = False
) -> SVDResult | Value:
    """What the `svd` of every namespace computes."""
    m, n = a.shape[-2:]
    kept = subset_of("svd", subset, min(m, n))
    if not vectors:
        (s,) = Svd(False, by_qr=by_qr)(a)
        return s if kept is None else s[..., kept]
    if complete and kept is not None:
        raise ValueError("svd: subset_by_index needs full_matrices=False")
    u, s, vh = Svd(True, bool(complete) and m != n, by_qr)(a)
    if kept is None:
        return SVDResult(u, s, vh)
    return SVDResult(u[..., kept], s[..., kept], vh[..., kept, :])


def svdvals(x: Any, /) -> Value:
    return svd(x, compute_uv=False)
