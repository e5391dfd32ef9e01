"""`to_numba`: a compiled program as a function that `@njit` code can call."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from functrans.api.staging import Subject, stage_abstractly
from functrans.compiler.emit.addressing import MARGIN
from functrans.compiler.emit.routines import Failure
from functrans.compiler.runtime import shared
from functrans.compiler.schedule.memory import ALIGNMENT
from functrans.core import tree
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value

_WORD, _STATUS = cgutils.intp_t, cgutils.int32_t
#: Numba never frees the code that calls a program, so a program is never freed either.
_EXPORTS: list[_Export] = []


class _Failure(Exception):
    """Makes a program's own exception. Numba calls this class once it is back in Python."""

    def __new__(cls, export: int, status: int, detail: int) -> Any:
        error = _EXPORTS[export].failures[status - 1].exception(detail)
        if sys._getframe().f_back is None:
            # With no Python caller this is a worker of a prange, whose exceptions Numba drops.
            lost = f"{error!r} ended one thread's share of a prange, so its results are incomplete"
            warnings.warn(lost, RuntimeWarning, stacklevel=1)
        return error


# A dispatcher, since Numba needs one's environment to box the numbers.
@numba.njit
def _fail(export: int, status: int, detail: int) -> None:
    raise _Failure(export, status, detail)


def _numba_type(x: Tree, what: str) -> Any:
    """The type of tuples of `ArrayType`s. An array with no axes is a scalar."""
    if isinstance(x, ArrayType):
        element = numba.from_dtype(x.dtype)
        return types.Array(element, x.ndim, "C") if x.ndim else element
    if isinstance(x, tuple):
        return types.BaseTuple.from_types([_numba_type(item, what) for item in x], type(x))
    if x is None:
        return types.none
    raise TypeError(f"{what} must be arrays, numbers and tuples of them, not a {type(x).__name__}")


def _fits(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, types.BaseTuple):
        is_alike = isinstance(given, types.BaseTuple) and len(given) == len(wanted)
        # The fields of two named tuples may be in different orders.
        names = {x.fields for x in (given, wanted) if isinstance(x, types.BaseNamedTuple)}
        return is_alike and len(names) < 2 and all(map(_fits, given, wanted))
    kind = lambda x: (x.dtype, x.ndim) if isinstance(x, types.Array) else (types.unliteral(x), 0)
    return kind(given) == kind(wanted)


def _leaves(builder: Any, type_: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(type_, types.BaseTuple):
        for position, item in enumerate(type_):
            yield from _leaves(builder, item, builder.extract_value(value, position))
    elif type_ != types.none:
        yield type_, value


class _Export:
    """A loaded program, with its types as Numba knows them."""

    def __init__(self, subject: Subject, examples: Sequence[Any]) -> None:
        staged, _ = stage_abstractly(subject.transform, subject.function, (), examples, {})
        program = staged.program()
        self.in_types, self.out_types = program.in_types, program.jaxpr.out_types
        given = tree.flatten(tuple(examples))[1].unflatten(self.in_types)
        self.takes = _numba_type(given, f"{subject}: the arguments")
        returned = staged.structure.unflatten(self.out_types)
        self.gives = _numba_type(returned, f"{subject}: the results")
        self.title, self.consts, self.linked = str(subject), program.consts, program.linked
        self.failures = [*program.failures]
        #: For each argument and each of its axes, the status that says its length is wrong.
        self.misfits = [
            [self._misfit(name, type_, axis) for axis in range(type_.ndim)]
            for name, type_ in zip(subject.names(dict(enumerate(examples))), self.in_types)
        ]
        self.arena_bytes = program.block.arena_bytes
        self.library = program.library()
        _EXPORTS.append(self)

    def _misfit(self, name: str, type_: ArrayType, axis: int) -> int:
        text = f"{self.title}: {name} must have the shape {type_.shape}, but its axis {axis}"
        literal = text.replace("{", "{{").replace("}", "}}")
        self.failures.append(Failure(ValueError, literal + " has the length {}"))
        return len(self.failures)

    def signature(self, arguments: Any) -> Any:
        if not _fits(arguments, self.takes):
            takes, given = (", ".join(map(str, group)) for group in (self.takes, arguments))
            raise TypingError(f"{self.title} takes ({takes}), in any layout, but got ({given})")
        return self.gives(arguments)


class _Call:
    """Writes one call of a program into a Numba function."""

    def __init__(self, export: _Export, context: Any, builder: Any) -> None:
        self.export, self.context, self.builder = export, context, builder
        #: Contiguous copies of arguments, with their types.
        self.copies: list[tuple[Any, Any]] = []

    def address(self, address: int) -> Any:
        # Unlike a constant, this tells Numba not to cache the caller on disk.
        return self.context.add_dynamic_addr(self.builder, address, info="functrans")

    def fields(self, type_: Any, array: Any) -> Any:
        return self.context.make_array(type_)(self.context, self.builder, array)

    def check_shape(self, type_: Any, value: Any, wanted: ArrayType, misfits: list[int]) -> None:
        builder = self.builder
        for axis, (extent, status) in enumerate(zip(wanted.shape, misfits)):
            found = builder.extract_value(self.fields(type_, value).shape, axis)
            with cgutils.if_unlikely(builder, builder.icmp_signed("!=", found, _WORD(extent))):
                self.fail(_STATUS(status), found)

    def input(self, type_: Any, value: Any) -> Any:
        context, builder = self.context, self.builder
        if not isinstance(type_, types.Array):
            slot = cgutils.alloca_once(builder, context.get_data_type(type_))
            context.pack_value(builder, type_, value, slot)
            return slot
        if type_.layout != "C":
            clean = type_.copy(layout="C", readonly=False)
            value = context.compile_internal(builder, lambda x: x.copy(), clean(type_), [value])
            self.copies.append((type_ := clean, value))
        return self.fields(type_, value).data

    def output(self, wanted: ArrayType) -> tuple[Any, Any, Any]:
        """Its Numba type, its address, and the array if it is one."""
        context, builder, type_ = self.context, self.builder, _numba_type(wanted, "a result")
        if not wanted.ndim:
            return type_, cgutils.alloca_once(builder, context.get_data_type(type_)), None
        dtype, extents = wanted.dtype.type, types.UniTuple(types.intp, wanted.ndim)
        shape = context.make_tuple(builder, extents, [*map(_WORD, wanted.shape)])
        empty = lambda shape: np.empty(shape, dtype)
        array = context.compile_internal(builder, empty, type_(extents), [shape])
        return type_, self.fields(type_, array).data, array

    def run(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        """The status and its detail. Each call has its own arena, so threads need no lock."""
        builder, nrt, size = self.builder, self.context.nrt, self.export.arena_bytes
        arena = _WORD(0)
        if size:
            memory = nrt.allocate(builder, _WORD(size + 2 * MARGIN + ALIGNMENT))
            inside = builder.add(builder.ptrtoint(memory, _WORD), _WORD(MARGIN + ALIGNMENT))
            arena = builder.and_(inside, _WORD(-ALIGNMENT))
        entries = [*(builder.ptrtoint(pointer, _WORD) for pointer in arrays), arena, _WORD(0)]
        words = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, entries))
        run = self.address(self.export.library["run"])
        invoke = ir.FunctionType(_STATUS, [run.type, words.type]).as_pointer()
        callee = builder.bitcast(self.address(shared.address("invoke")), invoke)
        status = builder.call(callee, [run, words])
        if size:
            nrt.free(builder, memory)
        return status, builder.load(cgutils.gep(builder, words, 0, len(entries) - 1))

    def fail(self, status: Any, detail: Any) -> None:
        context, builder = self.context, self.builder
        if self.export.failures:
            with builder.if_then(builder.icmp_signed(">", status, _STATUS(0))):
                signature = types.none(types.intp, types.int32, types.intp)
                number = _WORD(_EXPORTS.index(self.export))
                call = lambda export, status, detail: _fail(export, status, detail)
                context.compile_internal(builder, call, signature, [number, status, detail])
        # Otherwise Python has raised already: in a callback, or for Ctrl-C.
        context.call_conv.return_exc(builder)

    def assemble(self, type_: Any, leaves: Iterator[Value]) -> Any:
        if isinstance(type_, types.BaseTuple):
            items = [self.assemble(item, leaves) for item in type_]
            return self.context.make_tuple(self.builder, type_, items)
        return self.context.get_dummy_value() if type_ == types.none else next(leaves)

    def write(self, type_: Any, arguments: Any) -> Any:
        export, context, builder = self.export, self.context, self.builder
        leaves = [*_leaves(builder, type_, arguments)]
        for (kind, value), wanted, misfits in zip(leaves, export.in_types, export.misfits):
            self.check_shape(kind, value, wanted, misfits)
        inputs = [self.input(*leaf) for leaf in leaves]
        consts = [self.address(const.ctypes.data) for const in export.consts]
        outputs = [*map(self.output, export.out_types)]
        status, detail = self.run([*inputs, *consts, *(pointer for _, pointer, _ in outputs)])
        for copy in self.copies:
            context.nrt.decref(builder, *copy)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            for kind, _, array in outputs:
                if array is not None:
                    context.nrt.decref(builder, kind, array)
            self.fail(status, detail)
        values = (
            context.unpack_value(builder, kind, pointer) if array is None else array
            for kind, pointer, array in outputs
        )
        return self.assemble(export.gives, values)


def to_numba(f: Callable[..., Any], *example_args: Any) -> Any:
    """Compile `f` for arguments like these, into a function that `@numba.njit` code can call.

    Arguments and results are arrays, numbers and tuples of them. An example may be a
    `ShapeDtypeStruct`. Another dtype or rank is a typing error when Numba compiles the caller, and
    another shape raises ValueError in the call.
    """
    export = _Export(Subject("to_numba", f), example_args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _Call(export, context, builder).write(signature.args[0], values[0])

    run = intrinsic(lambda context, arguments: (export.signature(arguments), generate))

    def compiled(*arguments: Any) -> Any:
        return run(arguments)

    return numba.njit(nogil=True)(compiled)
