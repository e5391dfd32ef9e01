"""Internal: gives tracers their operators and methods."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from functrans.api.devices import on_cpu
from functrans.core.callers import result_is_dropped
from functrans.core.tracer import COMPARISONS, METHODS, OPERATORS, PROPERTIES, Tracer
from functrans.core.types import PYTHON_TYPES, Value
from functrans.numpy import advice, bits, indexing, namespace, protocols, ufuncs, writing
from functrans.numpy.operands import refuse

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "divmod": "divmod", "pow": "power",
    "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
    "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert",
}  # fmt: skip

_METHODS = """all any argmax argmin argpartition argsort astype choose clip conj conjugate
copy cumprod cumsum diagonal dot max mean min nonzero prod ptp ravel repeat round searchsorted
squeeze std sum swapaxes take trace var""".split()


def _on_python_numbers(name: str, *operands: Any) -> Any:
    """An operator on weak values, with the result that Python's own numbers would give."""
    # Python's `~True` is -2, which it has deprecated. On a traced flag, `~` is the only "not".
    if name not in ("and", "or", "xor", "invert", *COMPARISONS):
        is_bool = lambda x: type(x) is Tracer and x.dtype.kind == "b"
        operands = tuple(_weak(x.astype(int)) if is_bool(x) else x for x in operands)
    if name == "pow" and type(operands[1]) is int and operands[1] < 0:
        operands = (operands[0], float(operands[1]))
    result = OPERATORS[name](*operands)
    return tuple(map(_weak, result)) if name == "divmod" else _weak(result)


def _weak(x: Value) -> Value:
    return Tracer(x.recorder, x.variable, x.dtype in PYTHON_TYPES) if type(x) is Tracer else x


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """Methods take a shape or an order either whole or as separate arguments."""
    return sizes[0] if len(sizes) == 1 else sizes


def _to_device(x: Value, device: Any, /, *, stream: None = None) -> Value:
    on_cpu("to_device", device)
    return x


def _view(x: Value, dtype: Any = None, type: None = None) -> Value:
    refuse("view", type=type)
    return bits.view(x, dtype)


def _byteswap(x: Value) -> Value:
    width = x.dtype.itemsize // (2 if x.dtype.kind == "c" else 1)
    swapped = bits.view(x.ravel(), "u1").reshape(x.size * x.dtype.itemsize // width, width)[:, ::-1]
    return bits.view(swapped.ravel(), x.dtype).reshape(x.shape)


def _with_memory(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A method or a property, whose result is as writable as that of NumPy's would be."""

    @wraps(function)
    def method(x: Value, *args: Any, **kwargs: Any) -> Any:
        if type(kwargs.get("out")) is Tracer:
            return writing.write(kwargs.pop("out"), function(x, *args, **kwargs))
        if type(x) is not Tracer or (x.memory is None and name != "copy"):
            return function(x, *args, **kwargs)
        if name in ("conj", "conjugate", "real") and x.dtype.kind != "c":
            return x
        return writing.of_call(name, function, (x, *args), kwargs)

    return method


def _fill(x: Value, value: Any) -> None:
    writing.write(x, value, casting="unsafe")


def install(jnp: ModuleType) -> None:
    def array_namespace(version: str | None) -> ModuleType:
        if version not in (None, *namespace.VERSIONS):
            raise ValueError(f"the Array API version {version!r} is not in {namespace.VERSIONS}")
        return jnp

    def sort(x: Value, *args: Any, **options: Any) -> Value:
        # NumPy's method sorts in place, and JAX's returns a copy.
        result = jnp.sort(x, *args, **options)
        if writing.is_writable(x):
            writing.write(x, result)
        elif result_is_dropped():
            raise TypeError("this array cannot be sorted in place. Write x = np.sort(x).")
        return result

    # The bare functions save a call over the ufunc objects.
    bare = {k: getattr(ufuncs, name, None) or getattr(jnp, name) for k, name in _OPERATORS.items()}
    OPERATORS.update(
        bare,
        getitem=writing.getitem,
        setitem=writing.setitem,
        in_place=writing.in_place,
        of_operator=writing.of_operator,
        advise=advice.advise,
        on_python_numbers=_on_python_numbers,
        array_ufunc=protocols.array_ufunc,
        array_function=protocols.array_function,
        array_namespace=array_namespace,
    )
    METHODS.update(
        {name: getattr(jnp, name) for name in _METHODS},
        byteswap=_byteswap,
        compress=lambda x, condition, *args, **kwargs: jnp.compress(condition, x, *args, **kwargs),
        flatten=jnp.ravel,
        reshape=lambda x, *shape, **options: jnp.reshape(x, _unpacked(shape), **options),
        tobytes=lambda x, order="C": x.concrete("tobytes()").tobytes(order),
        transpose=lambda x, *axes: jnp.transpose(x, _unpacked(axes) if axes else None),
        view=_view,
    )
    PROPERTIES.update(
        at=indexing.Indexer,
        T=jnp.transpose,
        mT=jnp.matrix_transpose,
        real=jnp.real,
        imag=jnp.imag,
        flat=jnp.ravel,
        device=lambda x: "cpu",
        itemsize=lambda x: x.dtype.itemsize,
        nbytes=lambda x: x.size * x.dtype.itemsize,
        weak_type=lambda x: x.weak,
    )
    for table in (METHODS, PROPERTIES):
        table.update({name: _with_memory(name, function) for name, function in table.items()})
    METHODS.update(block_until_ready=lambda x: x, fill=_fill, sort=sort, to_device=_to_device)
