"""`from_jax`: a jaxpr of JAX's as one primitive, which asks JAX for each transform of itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.flatten_util
import numpy as np
from jax.extend import core

from functrans.compiler.program import compiled
from functrans.core.array import as_operand
from functrans.core.errors import DifferentiationError, describe
from functrans.core.interpret import cut, inline, merge, partition
from functrans.core.jaxpr import ClosedJaxpr
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Value, Values, is_inexact
from functrans.interop.jax import private, values
from functrans.interop.jax.rules import translate
from functrans.interop.jax.translation import holds, jaxpr_of
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import batched

_Function = Callable[..., Sequence[Any]]


def _smooth(xs: Sequence[Any]) -> list[Any]:
    return [x for x in xs if is_inexact(x)]


def _among(likes: Sequence[Any], smooth: Sequence[Any]) -> list[Any]:
    """`smooth` in the places of the inexact `likes`, and None in the others."""
    return merge([*map(is_inexact, likes)], [None] * len(likes), smooth)


@dataclass(frozen=True, eq=False)
class JaxCall(Primitive):
    """Applies `closed`, which JAX traced with `x64` as its setting. It has no keys at its ends."""

    function: str
    closed: core.ClosedJaxpr = field(repr=False)
    x64: bool = field(repr=False)
    _related: dict[Any, JaxCall] = field(default_factory=dict, repr=False)
    multiple = True

    @cached_property
    def body(self) -> ClosedJaxpr:
        try:
            with jax.enable_x64(self.x64):
                return translate(private.without_references(self.closed))
        except values.Unsupported as error:
            message = f"from_jax of {self.function}: {error.explanation}"
            raise NotImplementedError(message) from error.__cause__

    @cached_property
    def _compiled(self) -> Callable[..., list[np.ndarray]]:
        return compiled(self.body.jaxpr)

    @property
    def effectful(self) -> bool:
        return self.body.jaxpr.effectful

    @property
    def mergeable(self) -> bool:
        return not self.effectful

    def related(self, key: Any, function: _Function, avals: Sequence[Any]) -> JaxCall:
        if key not in self._related:
            with jax.enable_x64(self.x64):
                self._related[key] = JaxCall(self.function, jaxpr_of(function, avals), self.x64)
        return self._related[key]

    def in_jax(self, *xs: Any) -> Sequence[Any]:
        return core.jaxpr_as_fun(self.closed)(*xs)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return [*map(values.type_of, self.closed.out_avals)]

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return self._compiled(*self.body.consts, *operands)

    def expand(self, *operands: Value) -> list[Value]:
        return inline(self.body.jaxpr, [*self.body.consts, *operands])

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        # An operand with no tangent is hidden from JAX, whose rules may refuse to vary it.
        varied = tuple(t is not None for t in tangents)
        outputs, given = self(*primals), [masks.applied(t) for t in tangents if t is not None]
        return outputs, _among(outputs, JaxTangent(self, varied)(*primals, *given))

    def over(self, size: int, mapped: Sequence[bool]) -> JaxCall:
        axes = [0 if flag else None for flag in mapped]
        avals = [
            aval.update(shape=(size, *aval.shape)) if flag else aval
            for aval, flag in zip(self.closed.in_avals, mapped)
        ]
        function = jax.vmap(self.in_jax, axes, axis_size=size)
        return self.related(("vmap", size, *mapped), function, avals)

    def batch(self, size: int, *operands: Value) -> list[Value]:
        call = self.over(size, [type(x) is Mapped for x in operands])
        return [*map(Mapped, call(*(x.value if type(x) is Mapped else x for x in operands)))]


@dataclass(frozen=True)
class JaxTangent(Primitive):
    """From the operands of `call`, then the tangents of the `varied`, to its results' tangents."""

    call: JaxCall = field(repr=False)
    varied: tuple[bool, ...]
    multiple = True

    def _at(self, xs: Sequence[Any]) -> tuple[_Function, list[Any], list[Any]]:
        """The function of the varied operands, those operands, and what follows the operands."""
        primals, rest = cut(xs, len(self.varied))
        fixed, point = partition(self.varied, primals)
        return lambda *ys: _smooth(self.call.in_jax(*merge(self.varied, fixed, ys))), point, rest

    def _push(self, *xs: Any) -> Sequence[Any]:
        function, point, tangents = self._at(xs)
        return jax.jvp(function, point, tangents)[1]

    def _pull(self, *xs: Any) -> Sequence[Any]:
        function, point, cotangents = self._at(xs)
        return jax.vjp(function, *point)[1](cotangents)

    def _push_by_pulling(self, *xs: Any) -> Sequence[Any]:
        """Each element of a tangent is the product of the tangents with one gradient."""
        function, point, tangents = self._at(xs)
        outputs, pull = jax.vjp(function, *point)
        flat, unflatten = jax.flatten_util.ravel_pytree(outputs)

        def along(unit: Any) -> Any:
            return sum((g * t).real.sum() for g, t in zip(pull(unflatten(unit)), tangents))

        def element(k: Any) -> Any:
            unit = jax.numpy.zeros_like(flat).at[k].set(1)
            return along(unit) + 1j * along(-1j * unit) if flat.dtype.kind == "c" else along(unit)

        return unflatten(jax.lax.map(element, jax.numpy.arange(flat.size)).astype(flat.dtype))

    @property
    def _forward(self) -> JaxCall:
        """JAX has no forward mode for `custom_vjp`, but our `grad` of one number sweeps forward."""
        avals = self.call.closed.in_avals
        avals = [*avals, *partition(self.varied, avals)[1]]
        try:
            forward = self.call.related(("jvp", self.varied), self._push, avals)
            if not holds(forward.closed.jaxpr, "custom_lin"):
                return forward
        except (TypeError, NotImplementedError):
            pass
        return self._derivative("jvp by vjp", self._push_by_pulling, avals)

    def _derivative(self, kind: str, function: _Function, avals: Sequence[Any]) -> JaxCall:
        try:
            return self.call.related((kind, self.varied), function, avals)
        except (TypeError, ValueError, NotImplementedError) as error:
            message = f"JAX cannot differentiate {self.call.function} in this way: {error}"
            raise DifferentiationError(message) from error

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return _smooth(self.call.result_type())

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return self._forward.evaluate(*operands)

    def expand(self, *operands: Value) -> list[Value]:
        return self._forward.expand(*operands)

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        return self(*primals), self._forward.jvp(primals, tangents)[1]

    def transpose(self, cotangents: Values, *operands: Value) -> Values:
        closed, primals = self.call.closed, operands[: len(self.varied)]
        if Linear in map(type, primals):
            return super().transpose(cotangents)
        avals = [*closed.in_avals, *_smooth(closed.out_avals)]
        cotangents = [*map(masks.instantiated, cotangents, self.result_type())]
        pulled = self._derivative("vjp", self._pull, avals)(*primals, *cotangents)
        return [None] * len(primals) + pulled

    def batch(self, size: int, *operands: Value) -> list[Value]:
        primals, tangents = cut(operands, len(self.varied))
        mapped = [varies or type(x) is Mapped for varies, x in zip(self.varied, primals)]
        primals = [batched(x, size) if flag else x for x, flag in zip(primals, mapped)]
        tangent = JaxTangent(self.call.over(size, mapped), self.varied)
        return [*map(Mapped, tangent(*primals, *(batched(t, size) for t in tangents)))]


def _operand(x: Any) -> tuple[Any, Value]:
    """What JAX is shown of an argument, and its value in the dtype that JAX gives it."""
    if values.holds_keys(x):
        return jax.ShapeDtypeStruct(x.shape, x.dtype), np.asarray(jax.random.key_data(x))
    is_weak = x.weak if type(x) is Tracer else type(x) in (int, float, complex)
    x = adopt(x if type(x) is Tracer else as_operand(np.asarray(x)))
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    return jax.ShapeDtypeStruct(x.shape, dtype, weak_type=is_weak), convert(x, dtype)


def _is_array(x: Any) -> bool:
    return isinstance(x, Tracer | jax.Array | np.ndarray | np.generic | int | float | complex)


def imported(f: Callable[..., Any]) -> Callable[..., Any]:
    @functools.lru_cache(maxsize=256)
    def traced(structure: Any, dynamic: Any, static: Any, types: Any, x64: bool) -> Any:
        out_structure = None

        def flat(*xs: Any) -> list[Any]:
            nonlocal out_structure
            wrap = lambda x, like: jax.random.wrap_key_data(x, dtype=like.dtype)
            xs = tuple(wrap(x, t) if values.holds_keys(t) else x for x, t in zip(xs, types))
            args, kwargs = structure.unflatten(merge(dynamic, static, xs))
            outputs, out_structure = jax.tree.flatten(f(*args, **kwargs))
            return [jax.random.key_data(y) if values.holds_keys(y) else y for y in outputs]

        avals = [
            jax.eval_shape(jax.random.key_data, t) if values.holds_keys(t) else t for t in types
        ]
        return JaxCall(describe(f), jaxpr_of(flat, avals), x64), out_structure

    @functools.wraps(f, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        static, arrays = partition(dynamic := tuple(map(_is_array, leaves)), leaves)
        pairs = [*map(_operand, arrays)]
        types = tuple(type_ for type_, _ in pairs)
        call, results = traced(structure, dynamic, tuple(static), types, jax.config.jax_enable_x64)
        return results.unflatten(call(*(x for _, x in pairs)))

    return function
