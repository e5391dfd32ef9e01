"""`from_numba`: a user's `@njit` function as an operation."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted
from numba.np.arrayobj import populate_array

from functrans.api.staging import ShapeDtypeStruct, Subject, results, strong
from functrans.core.errors import describe
from functrans.core.tree import Tree
from functrans.core.types import Value
from functrans.primitives.host.callbacks import declared_types
from functrans.primitives.host.foreign import Foreign

_ENTRY = types.int32(types.CPointer(types.voidptr), types.CPointer(types.int64))


def _array_type(x: Value, *, readonly: bool) -> Any:
    return types.Array(numba.from_dtype(x.dtype), len(x.shape), "C", readonly=readonly)


def _view(context: Any, builder: Any, type_: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous Numba array on memory that it does not own."""
    element = context.get_data_type(type_.dtype)
    strides = [cgutils.intp_t(context.get_abi_sizeof(element))]
    for extent in reversed(shape):
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(type_)(context, builder)
    data = builder.bitcast(data, element.as_pointer())
    populate_array(array, data, shape, strides[1:], itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lru_cache(maxsize=256)
def _entry(kernel: Any, array_types: tuple[Any, ...]) -> Any:
    """The `cfunc` that `Foreign` calls. It serves every shape of these ranks and dtypes."""
    signature = types.Dispatcher(kernel).get_call_type(kernel.typingctx, array_types, {})
    if signature is None:
        raise TypeError(
            f"from_numba: {describe(kernel)} has no signature for {array_types}. Leave the "
            "signature out of @njit, or declare the inputs read-only."
        )
    if signature.return_type != types.none:
        raise TypeError(
            f"from_numba: {describe(kernel)} returns {signature.return_type}. A kernel must write "
            "its results into the outputs, which are its last arguments, and return nothing."
        )
    compiled = kernel.overloads[signature.args]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        read = lambda table: (
            builder.load(cgutils.gep(builder, table, k)) for k in itertools.count()
        )
        pointers, extents = map(read, arguments)
        arrays = []
        for type_, wanted, data in zip(array_types, signature.args, pointers):
            view = _view(context, builder, type_, data, [*itertools.islice(extents, type_.ndim)])
            arrays.append(context.cast(builder, view, type_, wanted))
        context.add_linking_libs([compiled.library])
        status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, signature, arrays)
        # Left to itself, a cfunc would print the exception and drop it.
        with cgutils.if_unlikely(builder, status.is_error):
            python = context.get_python_api(builder)
            state = python.gil_ensure()
            context.call_conv.raise_error(builder, python, status)
            python.gil_release(state)
        return builder.zext(status.is_ok, cgutils.int32_t)

    call = intrinsic(lambda context, pointers, extents: (_ENTRY, generate))
    return numba.cfunc(_ENTRY)(lambda pointers, extents: call(pointers, extents))


class Operation:
    """What `from_numba` returns."""

    def __init__(self, kernel: Any, out_types: Callable[..., Tree]) -> None:
        self._kernel, self._out_types = kernel, out_types
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__

    def __call__(self, *inputs: Any) -> Tree:
        subject = Subject("from_numba", self._kernel)
        names = lambda: [*map(subject.parameter, range(len(inputs)))]
        operands = [*map(strong, subject.operands(inputs, names))]
        declared = self._out_types(*(ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
        out_types, structure = declared_types(declared, f"{subject}: the result of out_types")
        array_types = [_array_type(x, readonly=True) for x in operands]
        array_types += [_array_type(x, readonly=False) for x in out_types]
        entry = _entry(self._kernel, tuple(array_types))
        primitive = Foreign(describe(self._kernel), out_types, self._kernel, entry)
        return results(structure, primitive(*operands))


def from_numba(kernel: Callable[..., None], out_types: Callable[..., Tree]) -> Callable[..., Tree]:
    """An operation on arrays, from an `@numba.njit` function `kernel(*inputs, *outputs)`.

    `out_types` maps the inputs' types, which have a `shape` and a `dtype`, to a tree of the
    outputs' types. So `lambda x: x` means one output like the input. The kernel gets C-contiguous
    arrays: the inputs are read-only, and the outputs start as zeros.

    The operation takes its derivative from `custom_jvp`, `custom_vjp` or `PyLayer`.
    """
    if not is_jitted(kernel) or kernel.targetoptions.get("forceobj"):  # type: ignore[attr-defined]
        raise TypeError(
            f"from_numba takes a function under @numba.njit, not {kernel!r:.60}. "
            "For plain Python, use pure_callback."
        )
    if not callable(out_types):
        raise TypeError("from_numba: out_types must be a function of types, such as lambda x: x")
    return Operation(kernel, out_types)
