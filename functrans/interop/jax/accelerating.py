"""`jax_jit` and `accelerate_jax`: choosing which of JAX's computations functrans compiles.

A jitted function is JAX's own, around a stand-in whose name is a `_Ours`. JAX hands that name on
through its transforms. When it comes to lower a jaxpr of that name, the jaxpr is compiled here and
replaced by one FFI call. So dispatch, arrays, options and tracing all stay JAX's.
"""

from __future__ import annotations

import ctypes
import inspect
import sys
import time
import warnings
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self
from weakref import WeakKeyDictionary

import jax
from jax.extend.core import ClosedJaxpr, Primitive
from jax.extend.source_info_util import current, summarize
from jax.interpreters import mlir

from functrans.compiler.program import Program, without_collections
from functrans.compiler.runtime import xla
from functrans.compiler.runtime.builtin import clean
from functrans.compiler.runtime.locks import once
from functrans.compiler.runtime.xla_header import Header
from functrans.core.jaxpr import Jaxpr
from functrans.errors import FallbackWarning
from functrans.interop.jax import private, report
from functrans.interop.jax.rules import translate
from functrans.interop.jax.translation import holds
from functrans.interop.jax.values import Unsupported
from functrans.primitives.control.rolling import rolled
from functrans.primitives.host.callbacks import Callback

_xla_jit = jax.jit
_accelerations: list[Acceleration] = []
private.hide_frames(str(Path(__file__).parent))


class _Ours(str):
    """The name of a function that functrans is to compile."""


class _StandIn:
    """Calls a function, under a name that is `_Ours`. JAX's caches tell the two apart."""

    def __init__(self, get: Callable[[], Any]) -> None:
        self._get = get
        function = get()
        while isinstance(function, partial) and not hasattr(function, "__name__"):
            function = function.func
        self.__name__ = _Ours(getattr(function, "__name__", "<unnamed function>"))

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """JAX reads the signature and the source from this."""
        return self._get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._get()(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _holding, (self._get(),)


def _holding(function: Callable[..., Any]) -> _StandIn:
    return _StandIn(lambda: function)


_stand_ins: WeakKeyDictionary[Callable[..., Any], _StandIn] = WeakKeyDictionary()


def _stand_in(function: Callable[..., Any]) -> _StandIn:
    """Equal functions share one, as they share JAX's caches, so jitting again compiles nothing."""
    try:
        return _stand_ins.setdefault(function, _StandIn(weakref.ref(function)))
    except TypeError:
        return _holding(function)


def jit(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if not callable(function) or inspect.isgeneratorfunction(function):
        return _xla_jit(function, **options)  # which refuses it
    _intercept()
    stand_in = _stand_in(function)
    # The stand-in does not keep its function alive, so the jitted one must.
    called, jitted = stand_in.__wrapped__, _xla_jit(stand_in, **options)
    for name, value in getattr(function, "__dict__", {}).items():
        vars(jitted).setdefault(name, value)
    for name in ("__module__", "__qualname__", "__doc__", "__annotations__"):
        if hasattr(function, name):
            setattr(jitted, name, getattr(function, name))
    jitted.__name__, jitted.__wrapped__, jitted._called = str(jitted.__name__), function, called
    return jitted


class Acceleration:
    """What `accelerate_jax` returns. Functions that were jitted meanwhile stay with functrans."""

    def __init__(self, jax_jit: Callable[..., Any], strict: bool) -> None:
        if not _accelerations and (libraries := _libraries_of_jax()):
            warnings.warn(
                f"{', '.join(libraries)} came before accelerate_jax(), so what was jitted on "
                "import stays with XLA. Call it first, or run: python -m functrans script.py",
                FallbackWarning,
                stacklevel=3,
            )
        _intercept()
        self.strict = strict
        _accelerations.append(self)
        if jax.jit is _xla_jit:
            jax.jit = jax_jit
            # Loops that XLA has compiled would not be lowered again.
            jax.clear_caches()

    def undo(self) -> None:
        if self in _accelerations:
            _accelerations.remove(self)
            if not _accelerations:
                jax.jit = _xla_jit
                jax.clear_caches()

    __call__ = undo

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def _libraries_of_jax() -> list[str]:
    """The installed packages that have imported JAX."""
    found = set()
    for name, module in [*sys.modules.items()]:
        package, members = name.partition(".")[0], getattr(module, "__dict__", {})
        is_installed = private.is_installed(str(members.get("__file__")))
        if is_installed and package not in ("jax", "jaxlib", "functrans", "__main__"):
            modules = (x for x in [*members.values()] if type(x) is ModuleType)
            if any(x is jax or x is jax.numpy for x in modules) or members.get("jit") is _xla_jit:
                found.add(package)
    return sorted(found)


def _is_ours(lowering: private.Lowering) -> bool:
    if isinstance(lowering.name, _Ours):
        return True
    # Outside any jit, JAX runs each primitive as a computation that is named after it.
    jaxpr = lowering.jaxpr.jaxpr
    is_eager = [eqn.primitive.name for eqn in jaxpr.eqns] == [lowering.name]
    return bool(_accelerations) and is_eager and holds(jaxpr, "scan", "while")


_call = Primitive("functrans")
_call.multiple_results = True


def _lower_call(context: Any, *operands: Any, call: xla.Call) -> Any:
    return private.lower_to_ffi("functrans", context, operands, call, table=call.table())


@once
def _register_handler() -> None:
    header = Header(Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text())
    jax.ffi.register_ffi_target(
        "functrans", jax.ffi.pycapsule(ctypes.c_void_p(xla.handler(header)))
    )
    mlir.register_lowering(_call, _lower_call, cacheable=False)


def _new_program(jaxpr: Jaxpr) -> Program:
    return Program(*rolled(jaxpr))


#: Libraries often trace the same program again, as each `MCMC.run` does. Only IR is kept here.
_recent_program = lru_cache(maxsize=8)(_new_program)


def _program(jaxpr: Jaxpr, consts: int) -> Program:
    """`jaxpr`, taking its constants after its arguments, so that it does not hold them."""
    jaxpr = Jaxpr([*jaxpr.invars[consts:], *jaxpr.invars[:consts]], jaxpr.eqns, jaxpr.outvars)
    holds_functions = jaxpr.contains(lambda primitive: isinstance(primitive, Callback))
    return _new_program(jaxpr) if holds_functions else _recent_program(jaxpr)


@without_collections()
def _compiled(lowering: private.Lowering) -> ClosedJaxpr:
    if tuple(lowering.platforms) != ("cpu",):
        raise Unsupported(f"the platform {' and '.join(lowering.platforms)}")
    if lowering.hoists_constants:
        raise Unsupported("jax_use_simplified_jaxpr_constants")
    closed = translate(lowering.jaxpr)
    if lowering.devices > 1:
        raise Unsupported(f"sharding over {lowering.devices} devices")
    program = _program(closed.jaxpr, len(closed.consts))
    consts = [*map(clean, closed.consts), *program.consts]
    call = xla.Call(program.library(), program.listing, program.block, consts)
    _register_handler()
    return private.as_one_equation(lowering.jaxpr, _call, call=call)


def _describe(lowering: private.Lowering) -> str:
    """Such as "step (train.py:12)"."""
    if isinstance(lowering.name, _Ours):
        place = lowering.jaxpr.jaxpr.debug_info.func_src_info.partition(" at ")[2]
    else:
        # A loop outside any jit is lowered while its caller waits.
        place = summarize(current()).partition(" ")[0]
    return f"{lowering.name} ({Path(place).name})" if place else str(lowering.name)


#: JAX lowers a jaxpr again for each placement of its arguments. None means that it is left to XLA.
_replacements: WeakKeyDictionary[ClosedJaxpr, dict[Any, ClosedJaxpr | None]] = WeakKeyDictionary()


def _lower(lowering: private.Lowering) -> Any:
    if not _is_ours(lowering):
        return lowering.proceed(lowering.jaxpr)
    known, where = (
        _replacements.setdefault(lowering.jaxpr, {}),
        (*lowering.platforms, lowering.devices),
    )
    if where in known:
        return lowering.proceed(known[where] or lowering.jaxpr)
    function, start = _describe(lowering), time.perf_counter()
    try:
        replacement = _compiled(lowering)
    except Exception as error:
        seconds = time.perf_counter() - start
        # If JAX refuses it too, then JAX's error is the one to see.
        lowered = lowering.proceed(lowering.jaxpr)
        _fall_back(function, Unsupported.caused_by(error), seconds)
        known[where] = None
        return lowered
    report.RECORDS.append(report.Record(function, time.perf_counter() - start))
    known[where] = replacement
    return lowering.proceed(replacement)


def _fall_back(function: str, error: Unsupported, seconds: float) -> None:
    if _accelerations and _accelerations[-1].strict:
        raise NotImplementedError(f"in {function}, {error.explanation}") from error.__cause__
    report.RECORDS.append(report.Record(function, seconds, str(error)))
    warnings.warn(f"{function} runs on XLA: {error.explanation}", FallbackWarning, stacklevel=1)


@once
def _intercept() -> None:
    private.intercept_lowering(_lower)
