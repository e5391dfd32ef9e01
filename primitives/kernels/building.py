"""Compiles tasks with Numba, and gives them raw pointers and the compiler's vector code.

Kernels use pointers rather than arrays and cannot raise, so their code needs nothing of Numba's
at run time.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from functrans.compiler.ir import ATTRIBUTES, Function, Module

#: Numba's `CPointer`, which is indexed with no check and no wrapping.
Pointer: TypeAlias = Any
Kernel: TypeAlias = Callable[[Pointer, int, int], int]

_TASK = types.int32(types.CPointer(types.int64), types.int64, types.int64)
_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}

#: Decorates a function that kernels call.
helper = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def compile_task(task: Kernel) -> str:
    """Optimised IR that defines `task` under the name "kernel"."""
    compiled = numba.cfunc(_TASK, **_OPTIONS)(task)
    # Keep only what the task uses: the rest would cost code generation, and may need Python.
    keep = compiled.native_name
    with llvm.create_context() as context:
        module = llvm.parse_assembly(compiled.inspect_llvm(), context)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != keep:
                value.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        machine = llvm.Target.from_default_triple().create_target_machine()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        text = str(module)
        module.close()
    return text.replace(keep, "kernel")


@intrinsic
def pointer(_: Any, address: Any, dtype: Any, offset: Any) -> Any:
    """The pointer to element `offset` of the array at an integer address."""
    result = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.inttoptr(args[0], context.get_value_type(result))
        return builder.gep(start, [args[2]])

    return result(types.int64, dtype, types.int64), generate


def emitted(name: str, write: Callable[..., None]) -> Any:
    """Let kernels call the IR that `write(f, *pointers)` emits."""

    @intrinsic
    def call(_: Any, *pointers: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            names = [f"%p{position}" for position in range(len(values))]
            f = Function(Module())
            write(f, *names)
            f.do("ret void")
            head = f"define weak_odr void @{name}({', '.join(f'ptr {p}' for p in names)})"
            f.module.definitions.append(f"{head} alwaysinline {ATTRIBUTES} {f.body()}")
            context.active_code_library.add_llvm_module(llvm.parse_assembly(f.module.text()))
            kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [x.type for x in values])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        return types.void(types.StarArgTuple.from_types(pointers)), generate

    return call
