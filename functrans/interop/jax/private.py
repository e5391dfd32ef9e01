"""Every use of JAX's internals. A new release of JAX is checked against this module."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, NoReturn

import jax
from jax._src import callback, core, source_info_util, traceback_util
from jax._src.interpreters import mlir, pxla
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive

from functrans.core.source import Source

abstract_token = core.abstract_token
#: The type in which XLA holds a value. A key's has an axis for its words.
physical_aval = core.physical_aval
#: A jaxpr that uses values where the given one has mutable references of its own.
without_references = pxla._discharge_internal_refs


class Lowering(NamedTuple):
    """What JAX is about to give XLA: a jaxpr with no dead code and no references."""

    jaxpr: ClosedJaxpr
    #: The very object that was the `__name__` of the jitted function.
    name: str
    platforms: tuple[str, ...]
    devices: int
    #: Whether its large constants are passed as arguments.
    hoists_constants: bool
    #: Goes on with a jaxpr of the same type.
    proceed: Callable[[ClosedJaxpr], Any]


def intercept_lowering(intercept: Callable[[Lowering], Any]) -> None:
    """From now on, `intercept` sees every computation that this process is going to run."""
    prepare, lower = pxla.lower_sharding_computation, pxla._cached_lowering_to_hlo
    current_name: ContextVar[str] = ContextVar("name")

    def prepare_by_name(jaxpr: ClosedJaxpr, api: str, name: str, *args: Any, **kwargs: Any) -> Any:
        token = current_name.set(name)
        try:
            return prepare(jaxpr, api, name, *args, **kwargs)
        finally:
            current_name.reset(token)

    def lower_intercepted(jaxpr: ClosedJaxpr, *args: Any, **kwargs: Any) -> Any:
        proceed = lambda jaxpr: lower(jaxpr, *args, **kwargs)
        # What is exported will run in another process.
        if kwargs["lowering_parameters"].for_export:
            return proceed(jaxpr)
        constants, devices, platforms = args[2], args[8], args[14]
        name = current_name.get()
        return intercept(Lowering(jaxpr, name, platforms, devices, constants > 0, proceed))

    pxla.lower_sharding_computation = prepare_by_name
    pxla._cached_lowering_to_hlo = lower_intercepted


def as_one_equation(closed: ClosedJaxpr, primitive: Primitive, **params: Any) -> ClosedJaxpr:
    """A jaxpr with the type and the effects of `closed`, which only binds `primitive`."""
    jaxpr = closed.jaxpr
    outvars = [core.Var(aval) for aval in closed.out_avals]
    eqn = core.new_jaxpr_eqn(jaxpr.invars, outvars, primitive, params, jaxpr.effects)
    return ClosedJaxpr(jaxpr.replace(constvars=[], eqns=[eqn], outvars=outvars), [])


class _Keepalive:
    """Passes for a host callback, which is never called."""

    def __init__(self, owner: object) -> None:
        self.owner = owner

    def __call__(self) -> None: ...

    def __reduce__(self) -> NoReturn:
        raise TypeError("what functrans compiled runs only in this process: use jax.export instead")


def lower_to_ffi(
    target: str, context: Any, operands: Sequence[Any], owner: object, **attributes: Any
) -> Sequence[Any]:
    """An FFI call, with the tokens of ordered effects last. The executable keeps `owner` alive."""
    module = context.module_context
    # JAX's keepalives belong to a Python object, which the C++ dispatcher's cache can outlive.
    module.add_host_callback(_Keepalive(owner))
    effects, count = context.tokens_in.effects(), len(context.avals_out)
    tokens = [abstract_token] * len(effects)
    with_tokens = context.replace(
        avals_in=[*map(physical_aval, context.avals_in), *tokens],
        avals_out=[*map(physical_aval, context.avals_out), *tokens],
    )
    results = jax.ffi.ffi_lowering(target, has_side_effect=True)(
        with_tokens, *operands, *map(context.tokens_in.get, effects), **attributes
    )
    context.set_tokens_out(mlir.TokenSet(dict(zip(effects, [*results][count:]))))
    return [*results][:count]


def cpu_lowerings(primitive: Primitive) -> list[Callable[..., Any]]:
    """The CPU's own rule, then the one for any platform."""
    tables = mlir._platform_specific_lowerings["cpu"], mlir._lowerings
    return [table[primitive].rule for table in tables if primitive in table]


_LOWER_FUN = mlir.lower_fun(abs).__code__


def lowered_function(rule: Any) -> Callable[..., Any] | None:
    """The JAX function that a lowering rule stands for, if `mlir.lower_fun` made the rule."""
    if isinstance(rule, partial) and not rule.args:
        function = lowered_function(rule.func)
        return function and partial(function, **rule.keywords)
    if getattr(rule, "__code__", None) is not _LOWER_FUN:
        return None
    return inspect.getclosurevars(rule).nonlocals["fun"]


def callback_implementation(primitive: Primitive) -> Callable[..., Any]:
    """What XLA would call. For these two, the primitive's `impl` would compile a program first."""
    direct = {
        callback.pure_callback_p: callback.pure_callback_impl,
        callback.io_callback_p: callback.io_callback_impl,
    }
    return direct.get(primitive, primitive.impl)


def key_implementation(dtype: Any) -> Any:
    """It has a `name`, a `key_shape`, and the functions `seed`, `split` and so on."""
    return dtype._impl


def hide_frames(path: str) -> None:
    """Leave a file or a folder out of the tracebacks and the source lines that JAX shows."""
    source_info_util.register_exclusion(path)
    traceback_util.register_exclusion(path)


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split("/"))


def users_source(eqn: JaxprEqn) -> Source | None:
    """The innermost line that is no library's, or else the innermost that is not JAX's."""
    if not eqn.source_info.traceback:
        return None
    frames = zip(*eqn.source_info.traceback.raw_frames())
    outside = [f for f in frames if source_info_util.is_user_filename(f[0].co_filename)]
    return min(outside, key=lambda frame: is_installed(frame[0].co_filename), default=None)
