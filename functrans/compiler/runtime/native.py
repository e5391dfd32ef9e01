"""From IR text to code, in this process or in a file. The one module that calls LLVM."""

from __future__ import annotations

import itertools
import marshal
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

from functrans.compiler.emit.modules import is_hot, is_minor, split
from functrans.compiler.runtime import cache as disk
from functrans.compiler.runtime.llvmlite_private import emit_object
from functrans.compiler.runtime.locks import in_turn, once, side_by_side
from functrans.compiler.runtime.symbols import resolve
from functrans.core.settings import holding

#: A linker keeps 9 KB for each library that it ever loaded, and costs 150 KB itself.
LIBRARIES_PER_LINKER = 64
#: Marks a name that an object file shows, and keeps it from clashing with the code's own.
SHOWN = "shown."
_library_numbers = itertools.count()


class Library(Protocol):
    """Loaded code, which lives as long as this does. It maps each export to its address."""

    def __getitem__(self, name: str) -> int: ...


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


_target: ContextVar[Target | None] = ContextVar("target", default=None)


def target() -> Target:
    """The CPU that code is being written for, which decides the widths of panels and kernels."""
    return _target.get() or host()


def writing_for(target: Target) -> AbstractContextManager[None]:
    return holding(_target, target)


@once
def _machine(target: Target, thread: int, level: int) -> Any:
    """Minor code gets level 0. With "optnone" at level 1, LLVM 22 would abort on `vpblendw`."""
    create = _llvm().Target.from_triple(target.triple).create_target_machine
    return create(target.cpu, target.features, opt=level, reloc="pic", codemodel="small")


@contextmanager
def _parsed(texts: Sequence[str], machine: Any) -> Iterator[Any]:
    """One module with all of `texts` in it."""
    llvm = _llvm()
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, ExitStack() as stack:
        modules = [stack.enter_context(llvm.parse_assembly(text, context)) for text in texts]
        for text, module in zip(texts, modules):
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            if is_hot(text):
                _optimise(module, machine)
        for module in modules[1:]:
            modules[0].link_in(module)
        yield modules[0]


def _optimise(module: Any, machine: Any) -> None:
    """LLVM's own pipeline. It takes several times as long as generating the code does."""
    options = _llvm().create_pipeline_tuning_options(2)
    options.loop_vectorization, options.loop_unrolling = True, False
    with _llvm().create_pass_builder(machine, options) as builder:
        builder.getModulePassManager().run(module, builder)


def _run_passes(module: Any, machine: Any, *names: str) -> None:
    llvm = _llvm()
    with (
        llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        for name in names:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, builder)


@contextmanager
def _prepared(texts: Sequence[str], machine: Any) -> Iterator[Any]:
    with _parsed(texts, machine) as module:
        # The IR arrives fused, hoisted and vectorised. It only needs its slots put in registers.
        _run_passes(module, machine, "sroa")
        yield module


@in_turn
def object_code(texts: Sequence[str], target: Target) -> list[bytes]:
    """An object file for each module. They are generated side by side."""
    with ExitStack() as stack:

        def job(thread: int, text: str) -> Callable[[], bytes]:
            machine = _machine(target, thread, 0 if is_minor(text) else 1)
            module = stack.enter_context(_prepared([text], machine))
            return partial(emit_object, _llvm().ffi, machine, module)

        return side_by_side(itertools.starmap(job, enumerate(texts)), len(texts))


@in_turn
def object_file(texts: Sequence[str], target: Target) -> bytes:
    """One object for a system's linker. It has only the `SHOWN` symbols, without that prefix."""
    machine = _machine(target, 0, 1)
    with _parsed(texts, machine) as module:
        values = {value.name: value for value in (*module.functions, *module.global_variables)}
        for symbol, value in values.items():
            if SHOWN + symbol in values:
                if value.is_declaration:
                    raise ValueError(f"the name {symbol!r} is that of a function that it calls")
                value.name += ".own"
            if not value.is_declaration and not symbol.startswith(SHOWN):
                value.linkage = "internal"
        for symbol, value in values.items():
            if symbol.startswith(SHOWN):
                value.name = symbol.removeprefix(SHOWN)
        _run_passes(module, machine, "always_inliner", "sroa", "global_dead_code_eliminate")
        return machine.emit_object(module)


@in_turn
def assembly(text: str, target: Target) -> str:
    machine = _machine(target, 0, 1)
    with _prepared(split(text, 1), machine) as module:
        return machine.emit_assembly(module)


def cached_object_code(folder: Path, texts: Sequence[str]) -> list[bytes]:
    key = f"{host()} {_llvm().llvm_version_info} {marshal.version} {''.join(texts)}"
    return marshal.loads(disk.fetch(folder, key, lambda: marshal.dumps(object_code(texts, host()))))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """Libraries share the ownership of their linker, so an old one goes with the last of them.

    Code must lie within 2 GiB of its constants. JITLink maps them together, and RuntimeDyld not.
    """
    return _llvm().create_lljit_compiler(use_jit_link=True)


@in_turn
def link(
    objects: Iterable[bytes],
    exports: Iterable[str],
    imports: Iterable[str] = (),
    given: Mapping[str, int] = {},
) -> Library:
    builder = _llvm().JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for symbol in imports:
        builder.import_symbol(symbol, given.get(symbol) or resolve(symbol))
    for symbol in exports:
        builder.export_symbol(symbol)
    number = next(_library_numbers)
    return builder.link(_linker(number // LIBRARIES_PER_LINKER), f"functrans{number}")


def symbols_of(text: str) -> set[str]:
    """Those of the form "kind:...", by which a module asks things of its surroundings."""
    return set(re.findall(r'@"(\w+:[^"]+)"', text))


def load(
    texts: Sequence[str], exports: Iterable[str], folder: Path, given: Mapping[str, int] = {}
) -> Library:
    """Compile modules, or find them compiled in `folder`, and `link` them together."""
    imports = set[str]().union(*map(symbols_of, texts))
    return link(cached_object_code(folder, texts), exports, imports, given)
