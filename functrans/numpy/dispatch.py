"""Internal: gives tracers their operators and methods, and lets NumPy's own functions take them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from functrans.core import tree
from functrans.core.errors import TracerArrayConversionError
from functrans.core.tracer import COMPARISONS, METHODS, OPERATORS, PROPERTIES, Tracer
from functrans.core.types import PYTHON_TYPES, Value
from functrans.numpy import indexing

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "divmod": "divmod", "pow": "power",
    "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
    "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert",
}  # fmt: skip

_METHODS = """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate
copy cumprod cumsum diagonal dot max mean min nonzero prod ptp ravel repeat round searchsorted sort
squeeze std sum swapaxes take trace var""".split()


def _on_python_numbers(name: str, *operands: Any) -> Any:
    """An operator on weak values, with the result that Python's own numbers would give."""
    if name not in ("and", "or", "xor", *COMPARISONS):
        is_bool = lambda x: type(x) is Tracer and x.dtype.kind == "b"
        operands = tuple(_weak(x.astype(int)) if is_bool(x) else x for x in operands)
    if name == "pow" and type(operands[1]) is int and operands[1] < 0:
        operands = (operands[0], float(operands[1]))
    result = OPERATORS[name](*operands)
    return tuple(map(_weak, result)) if name == "divmod" else _weak(result)


def _weak(x: Value) -> Value:
    return Tracer(x.trace, x.var, x.dtype in PYTHON_TYPES) if type(x) is Tracer else x


def _on_plain_values(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Call a function that we do not have. That works only on known, constant values."""
    name = f"{getattr(function, '__name__', function)}, which functrans does not have,"
    plain = lambda x: x.concrete(name, TracerArrayConversionError) if type(x) is Tracer else x
    args, kwargs = tree.map_leaves(plain, (args, kwargs))
    return function(*args, **kwargs)


def _counterpart(module: str, name: str) -> Any:
    """Our version of a function of NumPy or of `scipy.special`, if there is one."""
    public = {
        "numpy": "numpy",
        "numpy.linalg": "numpy.linalg",
        "numpy.fft": "numpy.fft",
        "scipy.special": "scipy.special",
    }
    if module not in public:
        return None
    ours = importlib.import_module(f"functrans.{public[module]}")
    return getattr(ours, name) if name in ours.__all__ else None


def _array_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if "out" in kwargs:
        raise TypeError(
            f"{ufunc.__name__} cannot write a traced value into a NumPy array. "
            "Write x = x + y rather than x += y, or start from jnp.asarray(x)."
        )
    module = "numpy" if getattr(np, ufunc.__name__, None) is ufunc else "scipy.special"
    ours = _counterpart(module, ufunc.__name__)
    ours = ours if method == "__call__" else getattr(ours, method, None)
    return ours(*args, **kwargs) if ours else _on_plain_values(getattr(ufunc, method), args, kwargs)


def _array_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    ours = _counterpart(function.__module__, function.__name__)
    return ours(*args, **kwargs) if ours else _on_plain_values(function, args, kwargs)


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """Methods take a shape or an order either whole or as separate arguments."""
    return sizes[0] if len(sizes) == 1 else sizes


def install(jnp: ModuleType) -> None:
    def late(name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(jnp, name)(*args, **kwargs)

    OPERATORS.update(
        {key: getattr(jnp, name, None) or late(name) for key, name in _OPERATORS.items()}
    )
    OPERATORS.update(
        getitem=indexing.getitem,
        on_python_numbers=_on_python_numbers,
        array_ufunc=_array_ufunc,
        array_function=_array_function,
        array_namespace=lambda version: jnp,
    )
    METHODS.update({name: late(name) for name in _METHODS})
    METHODS.update(
        reshape=lambda x, *shape, **options: jnp.reshape(x, _unpacked(shape), **options),
        transpose=lambda x, *axes: jnp.transpose(x, _unpacked(axes) if axes else None),
        flatten=jnp.ravel,
        block_until_ready=lambda x: x,
    )
    PROPERTIES.update(
        at=indexing.Indexer,
        T=jnp.transpose,
        mT=lambda x: jnp.swapaxes(x, -1, -2),
        real=jnp.real,
        imag=jnp.imag,
        itemsize=lambda x: x.dtype.itemsize,
        nbytes=lambda x: x.size * x.dtype.itemsize,
    )
