"""Scaled dot-product attention."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.nn.normalization import logsumexp, softmax
from functrans.numpy.operands import inexact, operand
from functrans.primitives.movement.counting import iota
from functrans.primitives.products.contraction import contract
from functrans.transforms.primitives.reshaping import reshape, transpose, with_rank

__all__ = ["dot_product_attention"]


def _check_shapes(query: Value, key: Value, value: Value) -> None:
    if not (
        query.ndim == key.ndim in (3, 4)
        and key.shape == value.shape
        and (query.shape[:-3], query.shape[-1]) == (key.shape[:-3], key.shape[-1])
        and query.shape[-2] % key.shape[-2] == 0
    ):
        raise ValueError(
            "dot_product_attention: query must be (B, T, N, H), and key and value (B, S, K, H) "
            f"with K dividing N, not {query.shape}, {key.shape} and {value.shape}"
        )


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: Any = None,
    is_causal: bool = False,
    query_seq_lengths: Any = None,
    key_value_seq_lengths: Any = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query @ key.T + bias) @ value`, for each head.

    `query` is (B, T, N, H), and `key` and `value` are (B, S, K, H), where each of the K heads
    serves N / K query heads. B may be left out. `bias` and `mask` broadcast to (B, N, T, S).
    A query that may see no key gets the mean of the values. The residual is the log-sum-exp
    of the scores, as (B, T, N).
    """
    if implementation not in (None, "xla"):
        raise NotImplementedError(
            f"dot_product_attention does not support implementation={implementation!r}"
        )
    query, key, value = inexact(query, key, value)
    _check_shapes(query, key, value)
    out_shape, dtype = query.shape, query.dtype
    query, key, value = (with_rank(x, 4) for x in (query, key, value))
    (batch, targets, heads, width), (_, sources, shared, _) = query.shape, key.shape
    shape, grouped = (batch, heads, targets, sources), (batch, shared, heads // shared)

    query = reshape(query, (batch, targets, *grouped[1:], width))
    scores = reshape(contract(query, "btkgh", key, "bskh", "bkgts"), shape)
    scores = scores * operand(1 / math.sqrt(width) if scale is None else scale, dtype)
    if bias is not None:
        scores = jnp.add(scores, jnp.broadcast_to(operand(bias, dtype), shape))

    target, source = iota(shape, 2), iota(shape, 3)
    visible = []
    if mask is not None:
        if (mask := operand(mask)).dtype != bool:
            raise TypeError(f"dot_product_attention: the mask is {mask.dtype}, not bool")
        visible.append(mask)
    if is_causal:
        visible.append(source <= target)
    if local_window_size is not None:
        before, after = np.broadcast_to(local_window_size, 2).tolist()
        visible.append((target - before <= source) & (source <= target + after))
    for position, lengths in ((target, query_seq_lengths), (source, key_value_seq_lengths)):
        if lengths is not None:
            visible.append(position < reshape(operand(lengths), (batch, 1, 1, 1)))
    if visible:
        allowed = jnp.broadcast_to(reduce(jnp.logical_and, visible), shape)
        scores = jnp.where(allowed, scores, np.finfo(dtype).min)

    weights = reshape(softmax(scores), (*grouped, targets, sources))
    out = contract(weights, "bkgts", value, "bskh", "btkgh")
    if query_seq_lengths is not None:
        lengths = reshape(operand(query_seq_lengths), (batch, 1, 1, 1, 1))
        out = jnp.where(iota(out.shape, 1) < lengths, out, 0)
    out = reshape(out, out_shape)
    if not return_residual:
        return out
    return out, reshape(transpose(logsumexp(scores, -1), (0, 2, 1)), out_shape[:-1])
