"""Compiles tasks with Numba, and gives them raw pointers and the compiler's vector code.

Kernels use pointers rather than arrays and cannot raise, so their code needs nothing of Numba's
at run time.
"""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from functrans.compiler.emit.ir import Function, Module, Reg, literal
from functrans.compiler.runtime.symbols import resolve

#: Numba's `CPointer`, which is indexed with no check and no wrapping.
Pointer: TypeAlias = Any
Kernel: TypeAlias = Callable[[Pointer, int, int], int]

_TASK = types.int32(types.CPointer(types.int64), types.int64, types.int64)
_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_routine_numbers = itertools.count()

#: Decorates a function that kernels call.
helper = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
#: The same, for one whose sums may be taken in any order.
reordering = numba.njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS
)


def compile_task(task: Kernel) -> str:
    """Optimised IR that defines `task` under the name "kernel"."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("functrans needs Numba to build a kernel: unset NUMBA_DISABLE_JIT")
    compiled = numba.cfunc(_TASK, **_OPTIONS)(task)
    text = _extract(compiled.inspect_llvm(), compiled.native_name)
    if "@numba_" in text:
        # It could not be linked, and must not be cached.
        raise RuntimeError(
            f"{task.__qualname__} was compiled with calls into Numba's run time. "
            "Unset any NUMBA_ variable that lowers optimisation or adds checks."
        )
    return text.replace(compiled.native_name, "kernel")


def _extract(text: str, name: str) -> str:
    """The function `name` with only what it uses, since the rest would cost code generation."""
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
        llvm.Target.from_default_triple().create_target_machine() as machine,
        llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != name:
                value.linkage = "internal"
        # Numba may leave the wrapper a path for exceptions, though the status is a constant.
        passes.add_ipsccp_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, builder)
        return str(module)


def linked(symbol: str) -> Kernel:
    """Let a kernel call another, whose code is then built once for all its callers."""
    llvm.add_symbol(symbol, resolve(symbol))
    return types.ExternalFunction(symbol, _TASK)


@intrinsic
def pointer(_: Any, start: Any, dtype: Any, offset: Any) -> Any:
    """Where element `offset` is in an array of `dtype`, given its address or a pointer to it."""
    result = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convert = builder.inttoptr if isinstance(start, types.Integer) else builder.bitcast
        return builder.gep(convert(args[0], context.get_value_type(result)), [args[2]])

    return result(start, dtype, types.int64), generate


@intrinsic
def address_of(_: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], ir.IntType(64))

    return types.int64(start), generate


@intrinsic
def prefetch(_: Any, start: Any, index: Any) -> Any:
    """Start to bring `start[index]` into the cache. This never faults, whatever the index."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        word, opaque = ir.IntType(32), ir.PointerType()
        signature = ir.FunctionType(ir.VoidType(), [opaque, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(args[0], [args[1]]), opaque)
        # For reading, to be kept in every level, and data rather than code.
        builder.call(hint, [address, word(0), word(3), word(1)])

    return types.void(start, types.int64), generate


@intrinsic(prefer_literal=True)
def local(_: Any, dtype: Any, count: Any) -> Any:
    """An array on the stack, aligned for any vector. `count` is a constant."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        slot = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), count.literal_value)
        slot.align = 64
        return slot

    return types.CPointer(dtype.dtype)(dtype, count), generate


def emitted(write: Callable[..., Reg | None]) -> Any:
    """Let kernels call the IR that `write(f, *arguments)` emits, and have its int64 result.

    `write` receives pointers as their names, and numbers as registers.
    """
    name = f"routine.{next(_routine_numbers)}"

    def define(kinds: Any) -> str:
        arguments = [
            f"%p{i}" if isinstance(kind, types.CPointer) else Reg(f"%p{i}", as_dtype(kind))
            for i, kind in enumerate(kinds)
        ]
        parameters = ", ".join(f"{x}" if isinstance(x, Reg) else f"ptr {x}" for x in arguments)
        f = Function(Module())
        f.do(f"ret {write(f, *arguments) or literal(0)}")
        # Weak, since each function that calls the routine brings a copy of it.
        f.module.export(name, f, "weak_odr i64", parameters)
        return f.module.text()

    @intrinsic
    def call(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            context.active_code_library.add_llvm_module(llvm.parse_assembly(define(kinds)))
            values = cgutils.unpack_tuple(builder, args[0])
            signature = ir.FunctionType(ir.IntType(64), [x.type for x in values])
            routine = cgutils.get_or_insert_function(builder.module, signature, name)
            return builder.call(routine, values)

        return types.int64(types.StarArgTuple.from_types(kinds)), generate

    return call


@intrinsic
def copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements between arrays that do not overlap."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, *args, as_dtype(target.dtype).itemsize)

    return types.void(target, source, types.int64), generate
