"""Products, convolutions, Fourier transforms and factorisations."""

from __future__ import annotations

from typing import Any

from jax.extend.core import JaxprEqn

from functrans import lax
from functrans.core.types import Value
from functrans.interop.jax.rules.pointwise import cast
from functrans.interop.jax.translation import RULES, plain, rule
from functrans.interop.jax.values import dtype_of
from functrans.transforms.primitives.elementwise import convert

plain("fft", lambda x, kind, lengths: lax.fft(x, kind.name, lengths), "fft_type", "fft_lengths")


def _factors(eqn: JaxprEqn, *xs: Value) -> tuple[list[Value], Any]:
    """The operands in the dtype that XLA multiplies in, and the result's dtype."""
    dtype = dtype_of(eqn.outvars[0].aval.dtype)
    is_narrowed = all(x.dtype.kind == dtype.kind and x.dtype > dtype for x in xs)
    return [cast(x, xs[0].dtype if is_narrowed else dtype) for x in xs], dtype


@rule("dot_general")
def _dot_general(eqn: JaxprEqn, x: Value, y: Value, *, dimension_numbers: Any, **_: Any) -> Value:
    (x, y), dtype = _factors(eqn, x, y)
    return convert(lax.dot_general(x, y, dimension_numbers), dtype)


@rule("conv_general_dilated")
def _convolve(eqn: JaxprEqn, x: Value, y: Value, **params: Any) -> Value:
    (x, y), dtype = _factors(eqn, x, y)
    for ignored in ("precision", "preferred_element_type", "out_sharding"):
        del params[ignored]
    params["dimension_numbers"] = lax.ConvDimensionNumbers(*params["dimension_numbers"])
    return convert(lax.conv_general_dilated(x, y, **params), dtype)


def _factorisation(name: str, *kept: str, **fixed: Any) -> None:
    """The function of that name in `lax.linalg`, with the parameters that are `kept`."""

    def apply(eqn: JaxprEqn, *xs: Value, **params: Any) -> list[Value]:
        results = getattr(lax.linalg, name)(*xs, **{k: params[k] for k in kept}, **fixed)
        results = results if isinstance(results, list | tuple) else [results]
        return [convert(x, dtype_of(var.aval.dtype)) for x, var in zip(results, eqn.outvars)]

    RULES[name] = apply


_factorisation("cholesky", symmetrize_input=False)
_factorisation("eig", "compute_left_eigenvectors", "compute_right_eigenvectors")
_factorisation("eigh", "lower", symmetrize_input=False)
_factorisation("geqp3")
_factorisation("geqrf")
_factorisation("hessenberg")
_factorisation("householder_product")
_factorisation("lu")
_factorisation("lu_pivots_to_permutation", "permutation_size")
_factorisation("ormqr", "left", "transpose")
_factorisation("qr", "pivoting", "full_matrices")
_factorisation("schur", "compute_schur_vectors", "sort_eig_vals")
_factorisation(
    "triangular_solve", "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
)
_factorisation("tridiagonal", "lower")
_factorisation("tridiagonal_solve", "perturb_singular")


@rule("svd")
def _svd(eqn: JaxprEqn, x: Value, *, full_matrices: bool, compute_uv: bool, **_: Any) -> Any:
    results = lax.linalg.svd(x, full_matrices=full_matrices, compute_uv=compute_uv)
    return [results[1], results[0], results[2]] if compute_uv else results
