"""Gives a definition to each symbol that a program asks for, and to those that these ask for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.modules import split
from functrans.compiler.freestanding import fortran, libm
from functrans.compiler.program import Program
from functrans.compiler.runtime import native
from functrans.core.jaxpr import Equation, Jaxpr
from functrans.core.source import quote

#: From a target and the rest of a symbol "kernel:...", IR that defines it as "kernel".
KernelSource: TypeAlias = Callable[..., str]

#: With no threads and no signals: the result, the parameters and the body of each service.
_SERVICES = {
    "runtime:share": (
        "i32",
        "ptr %task, ptr %words, i64 %units, i64 %watched",
        "%status = call i32 %task(ptr %words, i64 0, i64 %units)\n  ret i32 %status",
    ),
    "runtime:poll_job": ("i32", "", "ret i32 0"),
    "runtime:hold_blas": ("void", "ptr %get, ptr %set, i64 %change", "ret void"),
}


class Linked(NamedTuple):
    texts: list[str]
    #: What is left to "blas" and to "lapack", if anything is.
    routines: Mapping[str, list[str]]


def _define(module: Module, symbol: str) -> bool:
    """Add a symbol other than a kernel's to `module`, if it can be had without this process."""
    kind, *arguments = symbol.split(":")
    f = Function(module)
    if symbol in _SERVICES:
        returns, parameters, body = _SERVICES[symbol]
        f.do(body)
    elif kind in ("blas_threads", "ufunc_data"):
        module.definitions.append(f'@"{symbol}" = constant ptr null')
        return True
    elif kind in ("blas", "lapack"):
        returns, parameters = "void", fortran.write_call(f, *arguments)
    elif kind == "ufunc" and libm.has(*arguments):
        returns, parameters = "void", libm.write_loop(f, *arguments)
    else:
        return False
    module.export(f'"{symbol}"', f, returns, parameters, inline=kind != "ufunc")
    return True


def link(program: Program, kernel_source: KernelSource) -> Linked:
    """The modules that together define "run", and call only C's libraries, BLAS and LAPACK."""
    texts, defined = split(program.text, 1), set[str]()
    routines: dict[str, set[str]] = {}
    for text in texts:  # It grows meanwhile.
        for symbol in sorted(native.symbols_of(text) - defined):
            defined.add(symbol)
            kind, *arguments = symbol.split(":")
            if kind == "kernel":
                source = kernel_source(program.target, *arguments)
                texts.append(source.replace("@kernel(", f'@"{symbol}"('))
                continue
            if not _define(module := Module(), symbol):
                raise NotImplementedError(_refusal(program))
            if kind in ("blas", "lapack") and not fortran.is_built_in(*arguments):
                routines.setdefault(kind, set()).add(arguments[0])
            texts.append(module.text())
    return Linked(texts, {library: sorted(names) for library, names in routines.items()})


def _lacking(program: Program) -> Iterator[str]:
    symbols = sorted(native.symbols_of(program.text))
    return (s for s in symbols if not s.startswith("kernel:") and not _define(Module(), s))


def _innermost(jaxpr: Jaxpr) -> Iterator[Equation]:
    for eqn in jaxpr.eqns:
        if not eqn.primitive.jaxprs:
            yield eqn
        for inner in eqn.primitive.jaxprs:
            yield from _innermost(inner)


def _refusal(program: Program) -> str:
    """Fusion has mixed the operations, so each kind is written alone, to see what it asks for."""
    seen = set()
    for eqn in _innermost(program.jaxpr):
        if (key := (eqn.primitive, *(var.type for var in eqn.invars))) in seen:
            continue
        seen.add(key)
        alone = Jaxpr([*dict.fromkeys(eqn.invars)], [eqn], eqn.outvars)
        if symbol := next(_lacking(Program(alone, target=program.target)), None):
            return (
                f"{eqn.primitive.name} needs {_provider(symbol)}, which a C program does not have. "
                f"It comes from this line:\n{quote(eqn.source)}"
            )
    return f"it needs {_provider(next(_lacking(program)))}, which a C program does not have"


def _provider(symbol: str) -> str:
    kind, path, *_ = symbol.split(":")
    if kind != "ufunc":
        return "a callback into Python or Numba"
    return f"{'SciPy' if path.startswith('scipy') else 'NumPy'}'s {path.rpartition('.')[2]}"
