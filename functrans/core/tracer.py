"""The tracer: what a function receives in place of an array while it is being recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import WrapperDescriptorType
from typing import TYPE_CHECKING, Any

import numpy as np

from functrans.core import errors
from functrans.core.types import WEAK_DTYPES, Shape

if TYPE_CHECKING:
    from functrans.core.jaxpr import Equation, Var
    from functrans.core.trace import Trace

#: What operators, methods and NumPy's dispatch protocols do. `functrans.numpy` fills these.
OPERATORS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}

ARITHMETIC = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift".split()
COMPARISONS = "lt le gt ge eq ne".split()
UNARY = "neg pos abs invert".split()


class Tracer:
    """Stands for an array. It is `weak` where the plain call would hold a Python number.

    It has a `memory` where the plain call would hold a writable array. A write then points it at
    another variable, so whatever keeps a user's tracer must keep it `frozen()`.
    """

    # `var` and `trace` would hide the array methods of those names.
    __slots__ = ("__weakref__", "dtype", "memory", "recorder", "shape", "variable", "weak")

    def __init__(self, trace: Trace, var: Var, weak: bool = False) -> None:
        self.recorder, self.variable, self.weak = trace, var, weak
        self.shape: Shape = var.type[0]
        self.dtype: np.dtype = var.type[1]
        #: A `functrans.numpy.writing.Memory`, or None.
        self.memory: Any = None

    def frozen(self) -> Tracer:
        """The present value, which no later write can reach."""
        return self if self.memory is None else Tracer(self.recorder, self.variable)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.variable.type.size

    @property
    def producer(self) -> Equation | None:
        return self.recorder.producers.get(self.variable)

    def concrete(
        self,
        use: str,
        error: type[errors.ConcretizationTypeError] = errors.ConcretizationTypeError,
        *,
        smooth: bool = True,
        advice: str = "",
    ) -> np.ndarray:
        """The value, for Python's `use`. A `smooth` use must not cut a derivative short."""
        try:
            if smooth and (transform := self.recorder.differentiator(self.variable)):
                raise Unknown(
                    f"{transform} is differentiating it, and would miss whatever is computed "
                    "from the plain value. If that is meant, apply lax.stop_gradient first."
                )
            return np.asarray(self.recorder.value(self.variable))
        except Unknown as reason:
            message = f"{use} needs the value of a traced {self.variable.type}, but {reason}"
            raise error(f"{message}\n{advice or OPERATORS['advise'](self, error)}") from None

    def __bool__(self) -> bool:
        use = "`if`, `while` or bool()"
        return bool(self.concrete(use, errors.TracerBoolConversionError, smooth=False))

    def __int__(self) -> int:
        return int(self.concrete("int()", smooth=False))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"only an integer scalar can be a size or an index, not {self.variable.type}"
            )
        return operator.index(self.concrete("A size or index", errors.TracerIntegerConversionError))

    def __float__(self) -> float:
        return float(self.concrete("float(), or a function of `math`,"))

    def __complex__(self) -> complex:
        return complex(self.concrete("complex()"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.concrete("NumPy", errors.TracerArrayConversionError), dtype)

    def item(self, *index: int) -> Any:
        return self.concrete("item()").item(*index)

    def tolist(self) -> Any:
        return self.concrete("tolist()").tolist()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return OPERATORS["getitem"](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        OPERATORS["setitem"](self, index, value)

    def __trunc__(self) -> int:
        return int(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        rounded = METHODS["round"](self, ndigits or 0)
        return rounded.astype(int) if ndigits is None else rounded

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return partial(METHODS[name], self)
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return OPERATORS["array_ufunc"](ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return OPERATORS["array_function"](function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return OPERATORS["array_namespace"](api_version)

    def __copy__(self) -> Tracer:
        return self if self.weak or not self.recorder.active else METHODS["copy"](self)

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self.__copy__()

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        use = "Formatting a number (functrans.debug.print does it at run time)"
        return format(self.concrete(use, smooth=False), spec)

    def __repr__(self) -> str:
        return f"Traced<{self.variable.type}>"

    __hash__ = None  # type: ignore[assignment]


class Unknown(Exception):
    """Why a traced value is not available. `Tracer.concrete` makes the user's error of it."""


def is_weak(x: Any) -> bool:
    return x.weak if type(x) is Tracer else type(x) in WEAK_DTYPES


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Tracer, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if self.weak and all(map(is_weak, others)):
            return OPERATORS["on_python_numbers"](name, *operands)
        if others and type(others[0]) is not Tracer and _declines(name, others[0], reflected):
            return NotImplemented
        result = OPERATORS[name](*operands)
        if self.memory is None and not self.weak:
            return result
        return OPERATORS["of_operator"](result, operands)

    return method


def _declines(name: str, other: Any, reflected: bool) -> bool:
    return not isinstance(other, _OPERANDS) or (not reflected and defers(name, other))


def defers(name: str, other: Any) -> bool:
    """Whether `other` is a named tuple or the like, with its own meaning for the operator."""
    if type(other) in (list, tuple) or not isinstance(other, list | tuple):
        return False
    # What it inherits from `tuple` or `list` is repetition, which is no arithmetic.
    return callable(own := getattr(type(other), f"__r{name}__", None)) and not isinstance(
        own, WrapperDescriptorType
    )


def _in_place(name: str) -> Callable[..., Any]:
    def method(self: Tracer, other: Any) -> Any:
        # On NotImplemented, Python computes `self + other` and rebinds the name.
        return NotImplemented if self.memory is None else OPERATORS["in_place"](name, self, other)

    return method


_OPERANDS = (Tracer, float, int, np.ndarray, np.generic, complex, list, tuple)

for _name in ARITHMETIC + COMPARISONS + UNARY:
    setattr(Tracer, f"__{_name}__", _operator(_name))
for _name in ARITHMETIC:
    setattr(Tracer, f"__r{_name}__", _operator(_name, reflected=True))
for _name in set(ARITHMETIC) - {"divmod"}:
    setattr(Tracer, f"__i{_name}__", _in_place(_name))
