"""Internal: writes to the tracers that stand for writable NumPy arrays.

A jaxpr assigns each value once, so a write points the tracer itself at a new variable, which
every name for it then sees. Arrays that share its memory are brought up to date with it:

    y = np.zeros_like(x)        y: a
    head = y[:2]                y: a, head: b = a[:2]
    head += 1                   y: d = a.at[:2].set(c), head: c = b + 1

Where that cannot be done, the other array is outdated, and raises if it is ever read again.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from functrans.core.jaxpr import Var
from functrans.core.source import current_source, quote
from functrans.core.trace import Eager, Trace, current_trace
from functrans.core.tracer import Tracer, is_weak
from functrans.core.types import Value
from functrans.numpy import indexing
from functrans.numpy.operands import operand
from functrans.primitives.movement.counting import Iota
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

#: NumPy's functions, methods and properties that always give a view of their first argument.
_VIEWS = frozenset(
    """T array_split dsplit expand_dims flip fliplr flipud hsplit mT matrix_transpose moveaxis
    rollaxis rot90 split squeeze swapaxes transpose unstack vsplit""".split()
)
_READ_ONLY_VIEWS = frozenset(("broadcast_to", "diag", "diagonal"))
#: Those that may give a view. For `reshape`, it depends on a memory order that we cannot see.
_POSSIBLE_VIEWS = frozenset("flat imag ravel real reshape trim_zeros view".split())
_VIEWS_OF_EACH = frozenset("atleast_1d atleast_2d atleast_3d broadcast_arrays ix_".split())
_FILLED_LIKE = frozenset(("copy", "empty_like", "full_like", "ones_like", "zeros_like"))

_MAY_SHARE = "NumPy may or may not share their memory. Take a .copy(), or write x = x + y."
_OUTSIDE = (
    "the write is inside a loop's body, a branch or a transformed function, and the array was made "
    "outside it. Pass the array in, as the carry of a loop, and return the new one."
)


@dataclass(slots=True)
class Memory:
    """What a tracer knows of the NumPy array that the plain call would hold."""

    #: The trace in which the array was made, and so the only one that can write to it.
    trace: Trace | Eager
    writable: bool = True
    #: The array that this is a view of, and how to take it. `take` is None if it may be a copy.
    base: Tracer | None = None
    take: Callable[[Value], Value] | None = None
    #: The index, if indexing made the view.
    index: Any = None
    views: list[weakref.ref[Tracer]] = field(default_factory=list)


class _Outdated(Trace):
    """Takes the place of a tracer's trace, so that every use of its value raises."""

    def __init__(self, last: Tracer, reason: str) -> None:
        super().__init__()
        self.last, self.reason, self.write = last, reason, current_source()

    def stand_in(self, var: Var) -> Value:
        raise TypeError(
            f"This traced {var.type} is read after it, or a view of it, was changed in place:\n"
            f"{quote(self.write)}\nA transform cannot follow that, because {self.reason}"
        )


def is_writable(x: Any) -> bool:
    return type(x) is Tracer and x.memory is not None and x.memory.writable


def fresh(result: Any, *, scalars: bool = False) -> Any:
    """`result` as new writable arrays. Without axes, NumPy would give an immutable scalar."""
    if type(result) is Tracer and (result.shape or scalars):
        result = Tracer(result.recorder, result.variable)
        result.memory = Memory(current_trace())
    elif isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(fresh, result))
    return result


def _view(result: Value, base: Any, take: Any, *, writable: bool = True, index: Any = None) -> Any:
    if type(result) is not Tracer or type(base) is not Tracer or base.memory is None:
        return result
    view = Tracer(result.recorder, result.variable)
    view.memory = Memory(base.memory.trace, writable and base.memory.writable, base, take, index)
    base.memory.views.append(weakref.ref(view))
    return view


def of_operator(result: Any, operands: Sequence[Any]) -> Any:
    """An operator's result is writable only if no operand is, or may be, immutable."""
    for x in operands:
        if type(x) is Tracer and x.memory is None and not x.weak:
            return result
        if isinstance(x, np.ndarray) and not x.flags.writeable:
            return result
    return fresh(result) if any(map(is_writable, operands)) else result


def of_call(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call our version of what NumPy calls `name`, and give the result the memory it has there."""
    result = function(*args, **kwargs)
    x = args[0] if args else next(iter(kwargs.values()))
    several = isinstance(result, tuple | list)
    if name in _VIEWS_OF_EACH or (name == "meshgrid" and not kwargs.get("copy", True)):
        views = [_view(*pair, None) for pair in zip(result if several else [result], args)]
        return type(result)(views) if several else views[0]
    if name == "einsum" and sum(hasattr(y, "shape") for y in args) == 1:
        return _view(result, args[1] if isinstance(x, str) else x, None)
    if name == "astype" and not kwargs.get("copy", True) and result.dtype == x.dtype:
        return x
    if name in _POSSIBLE_VIEWS:
        return _view(result, x, None)
    if name not in _VIEWS and (name not in _READ_ONLY_VIEWS or (name, np.ndim(x)) == ("diag", 1)):
        return fresh(result, scalars=name in _FILLED_LIKE and is_weak(x))
    rest, keyword = args[1:], None if args else next(iter(kwargs))
    take = lambda y: function(**{**kwargs, keyword: y}) if keyword else function(y, *rest, **kwargs)
    if several:
        pieces = (_view(part, x, lambda y, k=k: take(y)[k]) for k, part in enumerate(result))
        return type(result)(part if part.shape else operand(part) for part in pieces)
    return _view(result, x, take, writable=name in _VIEWS)


def getitem(x: Any, index: Any) -> Value:
    result = indexing.getitem(x, index)
    if type(x) is not Tracer or x.memory is None:
        return result
    entries = index if type(index) is tuple else (index,)
    if not result.shape and not any(entry is ... for entry in entries):
        return result
    basic = lambda e: e is None or e is ... or type(e) in (slice, int) or isinstance(e, np.integer)
    others = [entry for entry in entries if not basic(entry)]
    if any(type(e) is not Tracer or e.shape or e.dtype.kind == "b" for e in others):
        return fresh(result)
    # A number as an index gives a view, and a 0-d array a copy. A tracer may stand for either.
    take = (lambda y: indexing.getitem(y, index)) if all(map(is_weak, others)) else None
    return _view(result, x, take, index=index)


def _put(base: Value, view: Memory, value: Value) -> Value:
    """`base`, with `value` where its `view` is."""
    if view.index is not None or view.take is None:
        return indexing.Place(base, view.index).set(value)
    places = view.take(reshaping.reshape(Iota(base.size)(), base.shape))
    flat = indexing.Place(reshaping.reshape(base, (base.size,)), places)
    whole = flat.set(value, mode="promise_in_bounds", unique_indices=True)
    return reshaping.reshape(whole, base.shape)


def _update(x: Tracer, value: Value | str, source: Tracer | None = None) -> None:
    """Point `x` at `value`, or outdate it for the reason given, and pass that on from `source`."""
    memory, trace = x.memory, current_trace()
    assert memory is not None
    if not isinstance(value, str):
        assert isinstance(trace, Trace)
        x.recorder, x.variable = trace, trace.var_of(value)
    elif type(x.recorder) is not _Outdated:
        x.recorder, x.variable = _Outdated(x.frozen(), value), Var(x.variable.type)
    reason = value if isinstance(value, str) else None
    memory.views = [reference for reference in memory.views if reference() is not None]
    for view in [reference() for reference in memory.views]:
        if view is not None and view.memory is not None and view is not source:
            take = view.memory.take
            _update(view, reason or (take(x.frozen()) if take else _MAY_SHARE), x)
    if (base := memory.base) is not None and base is not source:
        whole = reason or (_put(base.frozen(), memory, value) if memory.take else _MAY_SHARE)
        _update(base, whole, x)


def _is_local(x: Tracer) -> bool:
    return x.memory is not None and x.memory.trace is current_trace()


def require_writable(x: Any) -> None:
    if type(x) is not Tracer:
        raise TypeError(
            "a NumPy array cannot take traced values in place. Write x = x + y rather than x += y, "
            "or make it from a traced array, as in np.zeros_like(y)."
        )
    if not is_writable(x):
        raise TypeError(
            "this traced array is immutable, and cannot be changed in place. Write "
            "x = x.at[index].set(value), or first take x = x.copy()."
        )
    if not _is_local(x):
        raise TypeError(f"this traced array cannot be changed in place, because {_OUTSIDE}")


def write(x: Any, value: Any, where: Any = True, casting: Any = "same_kind") -> Value:
    """What `np.copyto` does, and so `out=`. Returns `x`."""
    require_writable(x)
    if not is_weak(value) and not np.can_cast((value := operand(value)).dtype, x.dtype, casting):
        raise TypeError(f"cannot write {value.dtype} in place to an array of {x.dtype}")
    value = reshaping.broadcast_to(operand(value, x.dtype), x.shape)
    if where is not True:
        value = select(reshaping.broadcast_to(operand(where, bool), x.shape), value, x.frozen())
    _update(x, value)
    return x


def in_place(name: str, x: Tracer, other: Any) -> Any:
    """`x += other` and its kin. Any result but `x` rebinds the name."""
    result = getattr(x, f"__{name}__")(other)
    fits = type(result) is Tracer and result.shape == x.shape
    # NumPy would refuse a result that does not fit, so that program is JAX's.
    if not (fits and is_writable(x) and np.can_cast(result.dtype, x.dtype, "same_kind")):
        return result
    result = convert(result.frozen(), x.dtype)
    _update(x, result if _is_local(x) else _OUTSIDE)
    return x if _is_local(x) else fresh(result)


def setitem(x: Tracer, index: Any, value: Any) -> None:
    require_writable(x)
    view = value.memory if type(value) is Tracer else None
    if view is not None and view.base is x and view.index is index is not None:
        # The last step of `x[index] += y`. A view has written through, and a copy does so now.
        if view.take is None:
            last = x.recorder.last if type(x.recorder) is _Outdated else x.frozen()
            _update(x, _put(last, view, value.frozen()), value)
    elif type(index) is Tracer and index.dtype.kind == "b" and not np.ndim(value):
        # This keeps every shape, so it needs no value of the mask.
        if index.shape != x.shape[: index.ndim]:
            raise IndexError(f"a boolean index of shape {index.shape} does not match {x.shape}")
        mask = reshaping.reshape(index.frozen(), index.shape + (1,) * (x.ndim - index.ndim))
        write(x, value, mask, "unsafe")
    else:
        _update(x, indexing.Place(x.frozen(), index).set(value))
