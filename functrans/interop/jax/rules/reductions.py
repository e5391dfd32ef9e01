"""Primitives that combine many elements: reductions, windows, running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

import functrans.numpy as jnp
from functrans import lax
from functrans.api.derivatives import vjp
from functrans.core.interpret import cut
from functrans.core.types import Value
from functrans.interop.jax.rules.pointwise import in_total_order
from functrans.interop.jax.translation import call, plain, rule
from functrans.interop.jax.values import dtype_of
from functrans.lowering.plans import identity
from functrans.transforms.primitives.elementwise import convert

for _kind in ("and", "max", "min", "or", "prod", "sum", "xor"):
    plain(f"reduce_{_kind}", getattr(lax, f"reduce_{_kind}"), "axes")
for _name in ("cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"):
    plain(_name, getattr(lax, _name), "axis", "reverse")

_COMBINERS = {"sum": ("add", lax.add), "max": ("max", lax.max), "min": ("min", lax.min)}


@rule("argmax", "argmin")
def _arg_extreme(eqn: JaxprEqn, x: Value, *, axes: tuple[int], index_dtype: Any) -> Value:
    return getattr(lax, eqn.primitive.name)(x, axes[0], index_dtype)


@rule("psum", "pmax", "pmin")
def _collective(eqn: JaxprEqn, x: Value, *, axes: Any, axis_index_groups: None) -> Value:
    """After `vmap`, its axes are the array's own."""
    return getattr(lax, f"reduce_{eqn.primitive.name[1:]}")(x, axes)


def _window(params: dict[str, Any]) -> list[Any]:
    names = "window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation"
    return [*map(params.get, names)]


def _computation(jaxpr: Any) -> Callable[..., Any]:
    return lambda left, right: call(jaxpr, [*left, *right])


@rule("reduce")
def _reduce(eqn: JaxprEqn, *xs: Value, jaxpr: Any, dimensions: Any, **params: Any) -> Any:
    arrays, starts = cut(xs, len(xs) // 2)
    return lax.reduce(arrays, starts, _computation(jaxpr), dimensions)


@rule("reduce_window")
def _reduce_window(eqn: JaxprEqn, *xs: Value, jaxpr: Any, consts: Any, **params: Any) -> Any:
    computation = _computation(ClosedJaxpr(jaxpr, consts))
    arrays, starts = cut(xs, len(xs) // 2)
    return lax.reduce_window(arrays, starts, computation, *_window(params))


def _pooled(kind: str, x: Value, params: dict[str, Any]) -> Value:
    combine, function = _COMBINERS[kind]
    start = x.dtype.type(identity(combine, x.dtype))
    return lax.reduce_window(x, start, function, *_window(params))


@rule("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def _pool(eqn: JaxprEqn, x: Value, **params: Any) -> Value:
    return _pooled(eqn.primitive.name[-3:], x, params)


@rule("select_and_scatter_add")
def _unpool(eqn: JaxprEqn, source: Value, x: Value, *, select_prim: Any, **params: Any) -> Value:
    """The transposed derivative of pooling."""
    kind = {"ge": "max", "le": "min"}[select_prim.name]
    return vjp(lambda x: _pooled(kind, x, params), x)[1](source)[0]


@rule("select_and_scatter")
def _select_and_scatter(eqn: JaxprEqn, x: Value, source: Value, start: Value, **p: Any) -> Value:
    keeps, combine = (
        partial(
            lambda jaxpr, *xs: call(jaxpr, xs)[0], ClosedJaxpr(p[f"{k}_jaxpr"], p[f"{k}_consts"])
        )
        for k in ("select", "scatter")
    )

    def choose(left: Any, right: Any) -> Any:
        is_kept = (right[1] < 0) | ((left[1] >= 0) & keeps(left[0], right[0]))
        return tuple(jnp.where(is_kept, a, b) for a, b in zip(left, right))

    labels, nothing = jnp.arange(x.size).reshape(x.shape), (x.dtype.type(0), np.int64(-1))
    _, places = lax.reduce_window((x, labels), nothing, choose, *_window(p))

    def put(flat: Value, item: tuple[Value, Value]) -> tuple[Value, None]:
        old = lax.dynamic_index_in_dim(flat, item[0], keepdims=False)
        new = jnp.where(item[0] < 0, old, combine(old, item[1]))
        return lax.dynamic_update_index_in_dim(flat, new, item[0], 0), None

    return lax.scan(put, jnp.full(x.size, start), (places.ravel(), source.ravel()))[0].reshape(
        x.shape
    )


@rule("sort")
def _sort(eqn: JaxprEqn, *xs: Value, dimension: int, num_keys: int, is_stable: bool) -> Any:
    if all(x.dtype.kind != "c" for x in xs[:num_keys]):
        return lax.sort(xs, dimension, num_keys=num_keys)
    # NumPy puts a NaN in either part last, and XLA goes by the real part first.
    keys = [k for x in xs[:num_keys] for k in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
    return lax.sort([*keys, *xs], dimension, num_keys=len(keys))[len(keys) :]


@rule("top_k")
def _top_k(eqn: JaxprEqn, x: Value, *, k: int, axis: int) -> list[Value]:
    _, indices = lax.top_k(in_total_order(x), k, axis=axis)
    values = jnp.take_along_axis(x, indices, axis, mode="promise_in_bounds")
    return [values, convert(indices, dtype_of(eqn.outvars[1].aval.dtype))]


@rule("approx_top_k")
def _approx_top_k(
    eqn: JaxprEqn, x: Value, *, reduction_dimension: int, is_max_k: bool, **params: Any
) -> list[Value]:
    count = eqn.outvars[0].aval.shape[reduction_dimension]
    choose = lax.approx_max_k if is_max_k else lax.approx_min_k
    values, indices = choose(x, count, reduction_dimension)
    return [values, convert(indices, dtype_of(eqn.outvars[1].aval.dtype))]
