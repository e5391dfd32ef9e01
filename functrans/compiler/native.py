"""From IR text to code in this process. The one module that calls LLVM."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from functrans.compiler import cache as disk
from functrans.compiler.symbols import resolve
from functrans.compiler.turns import in_turn, once

#: A linker keeps 9 KB for each library that it ever loaded, and costs 150 KB itself.
LIBRARIES_PER_LINKER = 64
_library_numbers = itertools.count()


@once
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@dataclass(frozen=True)
class Target:
    """A CPU to generate code for."""

    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


_X86_LEVELS = {"x86-64": "+sse2", "x86-64-v3": "+avx,+avx2,+fma", "x86-64-v4": "+avx512f"}


@once
def host() -> Target:
    """This CPU, or the older x86-64 level that `FUNCTRANS_CPU` names."""
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    if level := os.environ.get("FUNCTRANS_CPU"):
        if level not in _X86_LEVELS:
            raise ValueError(f"FUNCTRANS_CPU is {level!r}; choose from {', '.join(_X86_LEVELS)}")
        if not set(_X86_LEVELS[level].split(",")) <= set(features.split(",")):
            raise ValueError(f"FUNCTRANS_CPU is {level!r}, whose code this CPU cannot run")
        return Target(llvm.get_process_triple(), level, _X86_LEVELS[level])
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@once
def _machine(target: Target) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, target.features, opt=1, reloc="pic", codemodel="small")
    )


@in_turn
def _generate(text: str, target: Target, emit: Callable[[Any, Any], Any]) -> Any:
    llvm, machine = _llvm(), _machine(target)
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The IR arrives fused, hoisted and vectorised. It only needs its slots put in registers.
        with (
            llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.run(module, builder)
        return emit(machine, module)


def object_code(text: str, target: Target) -> bytes:
    return _generate(text, target, lambda machine, module: machine.emit_object(module))


def assembly(text: str, target: Target) -> str:
    return _generate(text, target, lambda machine, module: machine.emit_assembly(module))


def cached_object_code(folder: Path, key: str, write: Callable[[], str]) -> bytes:
    """Object code for this CPU. `key` must determine the IR that `write` returns."""
    full_key = f"{host()} {_llvm().llvm_version_info} {key}"
    return disk.fetch(folder, full_key, lambda: object_code(write(), host()))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """Libraries share the ownership of their linker, so an old one goes with the last of them."""
    return _llvm().create_lljit_compiler()


@in_turn
def link(
    code: bytes, exports: Iterable[str], imports: Iterable[str] = (), given: Mapping[str, int] = {}
) -> Any:
    """Load object code. The result maps each export to its address, and owns the memory."""
    builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
    for symbol in imports:
        builder.import_symbol(symbol, given.get(symbol) or resolve(symbol))
    for symbol in exports:
        builder.export_symbol(symbol)
    number = next(_library_numbers)
    return builder.link(_linker(number // LIBRARIES_PER_LINKER), f"functrans{number}")


def load(text: str, exports: Iterable[str], folder: Path, given: Mapping[str, int] = {}) -> Any:
    """Compile IR, or find it compiled in `folder`, and `link` it with the addresses `given`."""
    imports = set(re.findall(r'@"(\w+:[^"]+)"', text))
    return link(cached_object_code(folder, text, lambda: text), exports, imports, given)
