"""`to_c`: a compiled program as an object file and a header."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from functrans.api.staging import Subject, stage_abstractly
from functrans.compiler.freestanding import entry, linking, targets
from functrans.compiler.runtime import native
from functrans.core import tree
from functrans.core.errors import describe
from functrans.interop.header import Parameter, check_name, header_text, index_arrays
from functrans.primitives.kernels import loading

if TYPE_CHECKING:
    from functrans.sparse import Pattern


class Exported(NamedTuple):
    """What `to_c` wrote."""

    object_file: Path
    header_file: Path
    workspace_bytes: int
    #: What the linker needs besides, such as `("-llapack", "-lblas", "-lm")`.
    link_flags: tuple[str, ...]


def to_c(
    f: Callable[..., Any],
    *example_args: Any,
    name: str,
    folder: str | os.PathLike[str],
    cpu: str | None = None,
) -> Exported:
    """Compile `f` for arguments like these into `NAME.o` and `NAME.h`, which need no Python.

    The C function is `int NAME(arguments..., results..., void *workspace)`, with a pointer for
    each leaf. It returns 0, or a status that `NAME_error` explains. It allocates nothing, keeps no
    state and starts no threads. An example may be a `ShapeDtypeStruct`, and captured arrays are
    embedded. A sparse matrix is passed as its `data`, and the object shows its index arrays.

    `cpu` is a level such as "x86-64-v3" or "aarch64", a core such as "cortex-a76", or "native".
    By default the object runs on any machine of this one's kind. An operation that needs Python
    or SciPy raises NotImplementedError, and then nothing is written.
    """
    subject, folder = Subject("to_c", f), Path(folder)
    try:
        check_name(name)
        target = targets.named(cpu := targets.portable() if cpu is None else cpu)
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None
    staged, _ = stage_abstractly(subject.transform, f, (), example_args, {})
    program = staged.program(target)
    trees = [(subject.parameter(k), x) for k, x in enumerate(example_args)]
    trees.append(("result", staged.structure.unflatten(range(staged.structure.num_leaves))))
    indices = index_arrays(name, [*_patterns(trees)])
    try:
        shown = entry.entry_text(program, name, {x.symbol: x.array for x in indices})
        linked = linking.link(program, loading.source)
        code = native.object_file([*linked.texts, shown], target)
    except (NotImplementedError, ValueError) as error:
        raise type(error)(f"{subject}: {error}") from None

    arguments = zip(subject.names(dict(enumerate(example_args))), program.in_types)
    results = zip(tree.leaf_names(staged.structure, "result"), program.jaxpr.out_types)
    parameters = [Parameter(*x, False) for x in arguments] + [Parameter(*y, True) for y in results]
    libraries = ("lapack", "blas") if "lapack" in linked.routines else (*linked.routines,)
    flags = tuple(f"-l{library}" for library in (*libraries, "m"))
    about = [
        f"Built for {target.cpu if cpu == 'native' else cpu} on {target.triple}.",
        f"Link with: {name}.o {' '.join(flags)}",
        *_needs(linked.routines),
    ]
    size = entry.workspace_bytes(program)
    title = f"Written by functrans from {describe(f)}."
    header = header_text(name, title, parameters, indices, size, about)
    _write_together(folder, {f"{name}.o": code, f"{name}.h": header.encode()})
    return Exported(folder / f"{name}.o", folder / f"{name}.h", size, flags)


def _patterns(trees: Iterable[tuple[str, tree.Tree]]) -> Iterator[tuple[str, Pattern]]:
    # It imports SciPy, which the rest of `interop` does without.
    from functrans.sparse import Matrix

    for root, value in trees:
        nodes, structure = tree.flatten(value, lambda node: isinstance(node, Matrix))
        places = tree.leaf_names(structure, root)
        yield from ((place, x.pattern) for place, x in zip(places, nodes) if isinstance(x, Matrix))


def _needs(routines: Mapping[str, list[str]]) -> Iterator[str]:
    for library, names in routines.items():
        yield f"It calls {library.upper()}, with 32-bit integers: {'_, '.join(names)}_."
    if routines:
        yield "Whether those allocate memory or start threads is up to the library that you link."


def _write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """A full disk must not leave a new object beside an old header."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        for name, content in files.items():
            if (folder / name).is_dir():
                raise IsADirectoryError(f"to_c cannot write {folder / name}, which is a folder")
            Path(drafts, name).write_bytes(content)
        for name in files:
            os.replace(Path(drafts, name), folder / name)
