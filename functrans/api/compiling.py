"""`jit`: one compiled program for each kind of call."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from functrans.api import staging
from functrans.api.devices import on_cpu
from functrans.api.shortcuts import Expected, Shortcut, shortcut
from functrans.api.staging import ShapeDtypeStruct, Staged, Subject, results, shapes_of, strong
from functrans.api.transformed import Wrapper
from functrans.compiler.program import Program, explain_nans, without_collections
from functrans.compiler.runtime import native
from functrans.compiler.runtime.builtin import call_with
from functrans.compiler.schedule.printing import format_block
from functrans.core import settings, tree
from functrans.core.interpret import inline
from functrans.core.settings import Setting, jit_disabled
from functrans.core.trace import EAGER, adopt, current_trace
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import PYTHON_TYPES, Value, type_of
from functrans.primitives.calls.collective import open_axes
from functrans.primitives.calls.composite import Jit

_ADVICE = ". If it is a setting, list it in static_argnums or static_argnames."
#: How many shortcuts are tried for calls that differ only inside trees, or in static values.
_MAX_ALIKE = 32


def _exact_key(value: Any) -> Any:
    """Unlike `==`, tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if type(value) in (int, str, bool):
        return type(value), value
    if isinstance(value, tuple):
        return type(value), *map(_exact_key, value)
    if isinstance(value, frozenset):
        return frozenset(map(_exact_key, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        return value, *(_exact_key(x) for x in fields if isinstance(x, Hashable))
    return type(value), repr(value) if isinstance(value, float | complex | np.inexact) else value


def _static_key(subject: Subject, key: int | str, value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"{subject}: the static argument {subject.parameter(key)} is a "
            f"{type(value).__name__}, which is not hashable. Pass a tuple, for instance."
        ) from None
    return _exact_key(value)


def _outline(args: Sequence[Any], kwargs: dict[str, Any]) -> Hashable:
    """What is quick to see of a call, and tells most kinds apart."""
    outline: list[Hashable] = [*kwargs]
    for x in args:
        outline.append(x.shape if isinstance(x, np.ndarray) else None)
    return tuple(outline)


class _Specialization:
    """A function traced for one set of argument types, and compiled when it is first run."""

    def __init__(self, staged: Staged, weak: Sequence[bool]) -> None:
        self.staged, self.weak = staged, weak
        self.entry: Callable[..., Any] | None = None
        self.single = staged.structure.is_leaf() and staged.structure.num_leaves == 1
        #: For each choice of the leaves that are NumPy scalars.
        self.shortcuts: dict[tuple[type | None, ...], Shortcut] = {}

    def load(self) -> Callable[..., Any]:
        if self.entry is None:
            staged = self.staged._replace(consts=self.staged.operands(()))
            # The program is gone by the end of this, so the collector never has to scan it.
            with without_collections():
                self.entry = staged.program().load(self.weak, single=self.single)
        return self.entry

    def rebuild(self, outputs: Any) -> Tree:
        return outputs if self.single else self.staged.structure.unflatten(outputs)


class Lowered:
    """What `jit` makes of a function for some arguments."""

    def __init__(self, program: Program, function: Callable[..., Any]) -> None:
        self._program, self._function = program, function

    def as_text(self, dialect: str = "llvm") -> str:
        """The program at one stage: the fused "jaxpr", its "loops", "llvm" IR, or "assembly"."""
        program = self._program
        stages: dict[str, Callable[[], str]] = {
            "jaxpr": lambda: str(program.jaxpr),
            "loops": lambda: format_block(program.block),
            "llvm": lambda: program.text,
            "assembly": lambda: native.assembly(program.text, program.target),
        }
        if dialect not in stages:
            raise ValueError(f"as_text gives {', '.join(map(repr, stages))}, not {dialect!r}")
        return stages[dialect]()

    def compile(self) -> Callable[..., Any]:
        """Compile now, rather than in the first call. The result takes no static arguments."""
        return self._function()


class Compiled(Wrapper):
    """A function under `jit`."""

    def __init__(self, function: Callable[..., Any], argnums: Any, argnames: Any) -> None:
        self._subject = Subject("jit", function)
        super().__init__(function)
        self._static: set[int | str] = {*staging.as_tuple(argnums), *staging.as_tuple(argnames)}
        if self._static:
            self._complete_static(function)
        self.clear_cache()

    def _complete_static(self, function: Callable[..., Any]) -> None:
        """A static parameter is static whether it is passed by position or by name."""
        known = staging.parameters(function)
        for position, parameter in enumerate(known):
            keys: set[int | str] = {position, parameter.name}
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and self._static & keys:
                self._static |= keys
        if known and not any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in known):
            valid = {*range(-len(known), len(known)), *(p.name for p in known)}
            if unknown := self._static - valid:
                raise ValueError(
                    f"{self._subject} has no parameter {unknown.pop()!r} to make static"
                )

    def clear_cache(self) -> None:
        self._specializations: dict[tuple[Any, ...], _Specialization] = {}
        #: For each outline of a call, the newest first.
        self._shortcuts: dict[Hashable, tuple[Shortcut, ...]] = {}
        #: The last two that were used without keywords. They are tried before any look-up.
        self._recent: tuple[Shortcut, ...] = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if Setting.touched and jit_disabled.get():
            return self._subject.function(*args, **kwargs)
        if current_trace() is EAGER:
            if Setting.touched and settings.debug_nans.get():
                return self._run(args, kwargs, watched=True)
            for recent in () if kwargs else self._recent:
                if (result := recent(*args)) is not NotImplemented:
                    return result
            values = (*args, *kwargs.values()) if kwargs else args
            for known in self._shortcuts.get(_outline(args, kwargs), ()):
                if (result := known(*values)) is not NotImplemented:
                    if not kwargs:
                        self._recent = (known, *self._recent[:1])
                    return result
            return self._run(args, kwargs)
        leaves, key, dynamic = self._flatten(args, kwargs)
        found, operands = self._specialize(leaves, key, dynamic, args, kwargs)
        staged, operands = found.staged, found.staged.operands(adopt(strong(x)) for x in operands)
        if current_trace().compiling:
            return results(staged.structure, inline(staged.jaxpr, operands))
        return results(staged.structure, Jit(staged.jaxpr)(*operands))

    def _flatten(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], tuple[Any, ...], dict[Any, Tree]]:
        dynamic: dict[Any, Tree] = dict(enumerate(args), **kwargs)
        statics = []
        for key in self._static:
            key = key + len(args) if isinstance(key, int) and key < 0 else key
            if key in dynamic:
                statics.append((key, _static_key(self._subject, key, dynamic.pop(key))))
        leaves, structure = tree.flatten_as_is(tuple(dynamic.values()))
        return leaves, (structure, tuple(kwargs), tuple(statics)), dynamic

    def _specialize(
        self,
        leaves: list[Any],
        key: tuple[Any, ...],
        dynamic: dict[Any, Tree],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> tuple[_Specialization, list[Value]]:
        subject, structure = self._subject, key[0]
        names = lambda: subject.names(dynamic)
        operands = subject.operands(leaves, names, _ADVICE)
        key += (tuple((is_weak(x), type_of(strong(x))) for x in operands), open_axes())
        if (found := self._specializations.get(key)) is None:
            if settings.explain_cache_misses.get():
                reason = self._difference(key, names())
                logging.getLogger("functrans").warning("%s is traced, because %s", subject, reason)

            def call(inputs: list[Tracer]) -> Tree:
                replaced = dict(zip(dynamic, tree.in_key_order(structure).unflatten(inputs)))
                return staging.call_with_replaced(subject.function, args, kwargs, replaced)

            explain = lambda position: f"the argument {names()[position]} of {subject}{_ADVICE}"
            with without_collections():
                staged = subject.stage(call, operands, explain=explain, compiling=True)
            found = _Specialization(staged, [*map(is_weak, operands)])
            # What closed over another transform's tracers is good for this call alone.
            if Tracer not in map(type, staged.consts):
                self._specializations[key] = found
        return found, operands

    def _difference(self, key: tuple[Any, ...], names: Sequence[str]) -> str:
        """How a call differs from the last one that was traced."""
        if not self._specializations:
            return "it is new (is jit applied again for each call?), or it closes over a tracer"
        structure, keywords, statics, types_, axes = key
        old = next(reversed(self._specializations))
        if axes != old[4]:
            return "the named axes of the vmaps around it changed"
        if keywords != old[1]:
            return f"its keywords are {keywords}, and were {old[1]}"
        if changed := {name for name, _ in set(statics) ^ set(old[2])}:
            return f"the static {', '.join(map(self._subject.parameter, changed))} changed"
        if structure != old[0]:
            return f"its arguments are {tree.sketch(structure)}, and were {tree.sketch(old[0])}"
        show = lambda weak, type_: (
            f"a Python {PYTHON_TYPES[type_.dtype].__name__}" if weak else type_
        )
        return "; ".join(
            f"{name} is {show(*now)}, and was {show(*before)}"
            for name, now, before in zip(names, types_, old[3])
            if now != before
        )

    def _run(self, args: Sequence[Any], kwargs: dict[str, Any], *, watched: bool = False) -> Any:
        leaves, key, dynamic = self._flatten(args, kwargs)
        # A custom rule may hold tracers that now stand for arrays.
        leaves = [adopt(x) if type(x) is Tracer else x for x in leaves]
        found, operands = self._specialize(leaves, key, dynamic, args, kwargs)
        if ShapeDtypeStruct in map(type, operands):
            raise TypeError(f"{self._subject} needs arrays. A ShapeDtypeStruct is for .lower().")
        # A program that is run only once needs no shortcut.
        if found.entry:
            self._add_shortcut(found, leaves, dict(zip(dynamic, key[0].children())), args, kwargs)
        result = found.rebuild(call_with(found.load(), *operands))
        if watched:
            explain_nans(found.staged.jaxpr, found.staged.operands(operands), tree.leaves(result))
        return result

    def _add_shortcut(
        self,
        found: _Specialization,
        leaves: Sequence[Any],
        structures: dict[Any, TreeDef],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> None:
        def expected(key: int | str, value: Any) -> Expected:
            if key in structures:
                return structures[key]
            # A set, so that an object whose hash has changed is no longer the same.
            known = {_static_key(subject, key, value)}
            return lambda other: _static_key(subject, key, other) in known

        subject = self._subject
        scalars = tuple(type(x) if isinstance(x, np.generic) else None for x in leaves)
        if (new := found.shortcuts.get(scalars)) is None:
            arguments = [*starmap(expected, (*enumerate(args), *kwargs.items()))]
            new = shortcut(found.load(), arguments, scalars, found.staged.structure)
            found.shortcuts[scalars] = new
        outline = _outline(args, kwargs)
        if new not in (others := self._shortcuts.get(outline, ())):
            self._shortcuts[outline] = (new, *others)[:_MAX_ALIKE]

    def eval_shape(self, *args: Any, **kwargs: Any) -> Tree:
        """The shapes and dtypes of the result."""
        return shapes_of(self._specialize(*self._flatten(args, kwargs), args, kwargs)[0].staged)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """Trace for these arguments, or for `ShapeDtypeStruct`s, without running."""
        leaves, key, dynamic = self._flatten(args, kwargs)
        found, _ = self._specialize(leaves, key, dynamic, args, kwargs)
        positions = [position for position in dynamic if isinstance(position, int)]

        def ready(*given: Any, **named: Any) -> Any:
            replaced = dict([*zip(positions, given, strict=True), *named.items()])
            return staging.call_with_replaced(self, args, kwargs, replaced)

        def compile_now() -> Callable[..., Any]:
            found.load()
            return ready

        return Lowered(found.staged.program(), compile_now)

    def __reduce__(self) -> tuple[Any, ...]:
        # Machine code is for this process and this CPU, so a copy compiles for itself.
        names = [key for key in self._static if isinstance(key, str)]
        positions = [key for key in self._static if isinstance(key, int)]
        return jit(static_argnums=positions, static_argnames=names), (self.undecorated,)

    def __repr__(self) -> str:
        return f"<{self._subject}>"


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Sequence[str] | None = None,
    keep_unused: bool = False,
    inline: bool = False,
    device: Any = None,
    backend: str | None = None,
    in_shardings: None = None,
    out_shardings: None = None,
) -> Any:
    """Compile `fun` to native code, once for each set of argument types and static values.

    A donation permits reusing an argument's memory. functrans never writes to an argument, so a
    donated one stays valid. `keep_unused` and `inline` are hints that change no result.
    """
    on_cpu("jit", device, backend)
    if tree.leaves((in_shardings, out_shardings)):
        raise NotImplementedError("jit does not support shardings, since there is one device")
    if fun is None:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    return Compiled(fun, static_argnums, static_argnames)
