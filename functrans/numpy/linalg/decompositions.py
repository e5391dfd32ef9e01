"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from typing import Any, NamedTuple

from functrans.core.types import Value
from functrans.numpy.linalg.arguments import matrices, square, symmetrized
from functrans.primitives.linalg import triangular
from functrans.primitives.linalg.matrices import adjoint
from functrans.primitives.linalg.orthogonal import Qr, reflectors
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
    return EighResult(*Eigh(True)(_in_lower("eigh", a, _is_upper(UPLO), symmetrize_input)))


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
        return QRResult(*reflectors(a))
    if mode not in ("reduced", "r", "complete", "full"):
        raise ValueError(f"qr: the mode is 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    result = QRResult(*Qr(mode == "complete" and a.shape[-2] > a.shape[-1])(a))
    return result.R if mode == "r" else result


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """`(U, S, Vh)`, or without `compute_uv` the singular values alone, in descending order."""
    a = symmetrized(square("svd", a)) if hermitian else matrices("svd", a)
    if subset_by_index is not None and tuple(subset_by_index) != (0, min(a.shape[-2:])):
        raise NotImplementedError("svd does not support the argument 'subset_by_index'")
    if not compute_uv:
        return Svd(False)(a)[0]
    return SVDResult(*Svd(True, bool(full_matrices) and a.shape[-2] != a.shape[-1])(a))


def svdvals(x: Any, /) -> Value:
    return svd(x, compute_uv=False)
