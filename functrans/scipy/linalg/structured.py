"""Matrices with a special pattern. Leading axes of the arguments make a stack."""

from __future__ import annotations

import itertools
from typing import Any

import scipy  # It imports `scipy.linalg`, which is slow, only once that is used.

import functrans.numpy as jnp
from functrans.core.types import Value, broadcast_shapes
from functrans.numpy.operands import owned, promoted
from functrans.primitives.movement.counting import iota
from functrans.transforms.primitives.reshaping import broadcast_to

__all__ = [
    "block_diag", "circulant", "companion", "convolution_matrix", "dft", "fiedler", "hadamard",
    "hankel", "helmert", "hilbert", "invhilbert", "invpascal", "leslie", "pascal", "toeplitz",
]  # fmt: skip


def _stacked(name: str, rank: int, *arrays: Any) -> list[Value]:
    """Arrays of one dtype, which agree in all but their last `rank` axes."""
    items = [*map(jnp.atleast_1d if rank == 1 else jnp.atleast_2d, promoted(*map(owned, arrays)))]
    stack = broadcast_shapes(name, *(x.shape[:-rank] for x in items))
    return [broadcast_to(x, stack + x.shape[-rank:]) for x in items]


def _padded(x: Value, before: int, after: int) -> Value:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


def block_diag(*arrs: Any) -> Value:
    blocks = _stacked("block_diag", 2, *(arrs or [[]]))
    *starts, width = itertools.accumulate((x.shape[-1] for x in blocks), initial=0)
    rows = [_padded(x, start, width - start - x.shape[-1]) for x, start in zip(blocks, starts)]
    return jnp.concatenate(rows, -2)


def toeplitz(c: Any, r: Any = None) -> Value:
    c, r = _stacked("toeplitz", 1, c, jnp.conj(c) if r is None else r)
    shape = c.shape[-1], r.shape[-1]
    diagonals = jnp.concatenate([c[..., ::-1], r[..., 1:]], -1)
    return diagonals[..., shape[0] - 1 - iota(shape, 0) + iota(shape, 1)]


def hankel(c: Any, r: Any = None) -> Value:
    c, r = _stacked("hankel", 1, c, jnp.zeros_like(c) if r is None else r)
    shape = c.shape[-1], r.shape[-1]
    return jnp.concatenate([c, r[..., 1:]], -1)[..., iota(shape, 0) + iota(shape, 1)]


def circulant(c: Any) -> Value:
    c = jnp.atleast_1d(c)
    return toeplitz(c, jnp.roll(c[..., ::-1], 1, -1))


def convolution_matrix(a: Any, n: int, mode: str = "full") -> Value:
    a = jnp.atleast_1d(a)
    shorter = min(a.shape[-1], n)
    trims = {"full": 0, "same": shorter - 1, "valid": 2 * (shorter - 1)}
    if shorter < 1 or mode not in trims:
        raise ValueError(f"convolution_matrix: there is none of {a.shape}, {n} and mode {mode!r}")
    full, trim = toeplitz(_padded(a, 0, n - 1), jnp.zeros(n, a.dtype)), trims[mode]
    return full[..., trim // 2 : full.shape[-2] - (trim + 1) // 2, :]


def _over_subdiagonal(top: Value, below: Value) -> Value:
    n = top.shape[-1]
    rest = jnp.where(jnp.eye(n - 1, n, dtype=bool), below[..., None], 0)
    return jnp.concatenate([top[..., None, :], rest], -2)


def leslie(f: Any, s: Any) -> Value:
    f, s = _stacked("leslie", 1, f, s)
    if f.shape[-1] != s.shape[-1] + 1 or not s.shape[-1]:
        raise ValueError(
            f"leslie: f {f.shape} must be one longer than s {s.shape}, which has items"
        )
    return _over_subdiagonal(f, s)


def companion(a: Any) -> Value:
    a = jnp.atleast_1d(a)
    if a.shape[-1] < 2:
        raise ValueError(f"companion needs two or more coefficients, but got the shape {a.shape}")
    top = jnp.negative(jnp.divide(a[..., 1:], a[..., :1]))
    return _over_subdiagonal(top, jnp.ones_like(top[..., 1:]))


def fiedler(a: Any) -> Value:
    a = jnp.atleast_1d(a)
    return jnp.abs(jnp.subtract(a[..., :, None], a[..., None, :]))


def dft(n: int, scale: str | None = None, *, dtype: Any = None) -> Value:
    return owned(scipy.linalg.dft(n, scale), dtype)


def hadamard(n: int, dtype: Any = int) -> Value:
    return owned(scipy.linalg.hadamard(n, dtype))


def helmert(n: int, full: bool = False) -> Value:
    return owned(scipy.linalg.helmert(n, full))


def hilbert(n: int) -> Value:
    return owned(scipy.linalg.hilbert(n))


def invhilbert(n: int) -> Value:
    return owned(scipy.linalg.invhilbert(n))


def pascal(n: int, kind: str | None = None) -> Value:
    """In floats, which hold large binomial coefficients."""
    return owned(scipy.linalg.pascal(n, kind or "symmetric").astype(float))


def invpascal(n: int, kind: str | None = None) -> Value:
    return owned(scipy.linalg.invpascal(n, kind or "symmetric").astype(float))
