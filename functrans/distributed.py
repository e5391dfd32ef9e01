"""Differentiable sums over data that lives on a Dask cluster. It needs the `dask` extra."""

from __future__ import annotations

import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial, reduce
from itertools import compress
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.compiling import jit
from functrans.api.custom import weakened
from functrans.api.staging import ShapeDtypeStruct, Subject, results
from functrans.core import tree
from functrans.core.array import as_operand
from functrans.core.closures import Closure
from functrans.core.errors import StructureError, describe
from functrans.core.interpret import merge, partition, stage
from functrans.core.jaxpr import Var
from functrans.core.trace import eagerly
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import ArrayType, Value, type_of
from functrans.debug.extras import from_extra
from functrans.primitives.host.remote_sum import Rewrite, SumOver, rewritten

__all__ = ["sum_over"]

#: In bytes. Dask warns of a task over 10 MB.
_PIECE = 2**22


@dataclass(frozen=True)
class _Layout:
    """All about a tree of arrays but their values."""

    structure: TreeDef
    types: tuple[ArrayType, ...]
    weak: tuple[bool, ...]

    def build(self, leaves: Sequence[Value]) -> Tree:
        return self.structure.unflatten(map(weakened, leaves, self.weak))

    def examples(self) -> list[Var]:
        return [*map(Var, self.types)]


def _take_apart(value: Tree, name: str) -> tuple[list[Value], _Layout]:
    leaves, structure = tree.flatten(value)
    arrays = []
    for position, leaf in enumerate(leaves):
        try:
            arrays.append(as_operand(leaf))
        except TypeError as error:
            where = tree.leaf_names(structure, name)[position]
            raise TypeError(f"sum_over, in {where}: {error}") from None
    return arrays, _Layout(structure, tuple(map(type_of, arrays)), tuple(map(is_weak, leaves)))


def _layout_of(shard: Tree, name: str) -> _Layout:
    return _take_apart(shard, name)[1]


def _term(f: Callable[..., Tree], params: Tree, shard: Tree) -> Tree:
    # Python's `sum` starts from 0, which turns booleans into counts.
    return tree.map_leaves(lambda y: jnp.add(0, y), f(params, shard))


@dataclass(frozen=True)
class _Recipe:
    """What a worker needs, besides the pickled function, to compile one program."""

    #: Tells apart two calls of `sum_over`, whose functions may pickle alike and yet differ.
    token: str
    params: _Layout
    shard: _Layout
    rewrites: tuple[Rewrite, ...]
    operands: tuple[ArrayType, ...]


def _unpack(pieces: Iterable[bytes]) -> Any:
    return pickle.loads(b"".join(pieces))


#: Without it, each thread of a worker would compile the same program.
_compiling = threading.Lock()


@lru_cache(maxsize=256)
def _program(source: tuple[bytes, ...], recipe: _Recipe) -> Callable[..., Any]:
    f = _unpack(source)

    def program(operands: list[Value], shard: list[Value]) -> Sequence[Value]:
        term = lambda xs: tree.leaves(_term(f, recipe.params.build(xs), recipe.shard.build(shard)))
        return rewritten(term, recipe.rewrites)(operands)

    examples = ([ShapeDtypeStruct(*t) for t in ts] for ts in (recipe.operands, recipe.shard.types))
    return jit(program).lower(*examples).compile()


def _evaluate_term(
    shard: Tree, recipe: _Recipe, source: list[bytes], operands: list[bytes]
) -> list[np.ndarray]:
    """The task that a worker runs."""
    with _compiling:
        program = _program(tuple(source), recipe)
    return [*map(np.asarray, program(_unpack(operands), _take_apart(shard, "shard")[0]))]


class _Sum:
    """What `sum_over` returns."""

    def __init__(self, f: Callable[..., Tree], shards: list[Tree], client: Any) -> None:
        self._dask = from_extra("dask", "distributed")
        self._subject, self._client, self._token = Subject("sum_over", f), client, uuid.uuid4().hex
        if not isinstance(client, self._dask.Client) or client.asynchronous:
            raise TypeError(f"{self._subject} needs a synchronous Dask Client, not {client!r:.60}")
        if Closure(f).tracers or Tracer in map(type, tree.leaves(shards)):
            raise TypeError(
                f"{self._subject}: the function or a shard holds a traced value, which cannot be "
                "sent to a worker. Call sum_over outside transforms, and put the value in params."
            )
        self._source = self._share(f)
        self._shards, self._layouts = self._send(shards)
        self._result_layout = cache(self._find_result_layout)
        self.__name__ = f"sum_over({getattr(f, '__name__', 'f')})"

    def _share(self, value: Any) -> list[Any]:
        """Futures for the pieces of a pickle. As tasks, they survive the loss of any worker."""
        data = from_extra("dask", "cloudpickle").dumps(value)
        pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
        return [self._client.submit(bytes, piece, pure=False) for piece in pieces]

    def _send(self, shards: list[Tree]) -> tuple[list[Any], list[_Layout]]:
        client, names = self._client, [f"shards[{k}]" for k in range(len(shards))]
        is_remote = [isinstance(shard, self._dask.Future) for shard in shards]
        local = partition(is_remote, shards)[0]
        # Here first, so that a bad shard is refused before any is sent.
        layouts = [
            client.submit(_layout_of, shard, name) if remote else _layout_of(shard, name)
            for shard, name, remote in zip(shards, names, is_remote)
        ]
        # Copies, since a worker in this process would share the caller's memory.
        copy = partial(tree.map_leaves, lambda x: x if is_weak(x) else np.array(x, order="C"))
        sent = client.scatter([*map(copy, local)], hash=False) if local else []
        with self._explaining_losses():
            return merge(is_remote, sent, compress(shards, is_remote)), client.gather(layouts)

    def _find_result_layout(self, params: _Layout) -> tuple[TreeDef, tuple[ArrayType, ...]]:
        def traced(shard: _Layout) -> tuple[TreeDef, tuple[ArrayType, ...]]:
            term = lambda xs, ys: _term(self._subject.function, params.build(xs), shard.build(ys))
            with eagerly():
                closed, structure = stage(term, params.examples(), shard.examples(), compiling=True)
            return structure, tuple(closed.jaxpr.out_types)

        found = {layout: traced(layout) for layout in dict.fromkeys(self._layouts)}
        first = found[self._layouts[0]]
        for position, layout in enumerate(self._layouts):
            if found[layout] != first:
                a, b = (structure.unflatten(types) for structure, types in (first, found[layout]))
                raise StructureError(
                    f"{self._subject}: the terms must be alike, but shards[0] gives {a} and "
                    f"shards[{position}] gives {b}"
                )
        return first

    @contextmanager
    def _explaining_losses(self) -> Iterator[None]:
        try:
            yield
        except (CancelledError, self._dask.KilledWorker) as error:
            raise RuntimeError(
                f"{self._subject} has no answer: a worker died, or a shard's future was cancelled. "
                "Call sum_over again to send the shards anew, or give it futures from "
                "client.submit, which Dask can recompute."
            ) from error

    def _add_up(
        self, params: _Layout, rewrites: tuple[Rewrite, ...], operands: list[np.ndarray]
    ) -> list[np.ndarray]:
        types = tuple(map(type_of, operands))
        recipes = [_Recipe(self._token, params, shard, rewrites, types) for shard in self._layouts]
        # Only futures, because `map` would put a large keyword in a task of the keyword's name.
        shared = {"source": self._source, "operands": self._share(operands)}
        with self._explaining_losses():
            tasks = self._client.map(_evaluate_term, self._shards, recipes, pure=False, **shared)
            terms = self._client.gather(tasks)
        with np.errstate(all="ignore"):
            return [np.asarray(reduce(np.add, column)) for column in zip(*terms)]

    def __call__(self, params: Tree) -> Tree:
        operands, layout = _take_apart(params, "params")
        structure, out_types = self._result_layout(layout)
        label = describe(self._subject.function)
        primitive = SumOver(label, out_types, partial(self._add_up, layout))
        return results(structure, primitive(*operands))

    def __repr__(self) -> str:
        return f"<{self._subject}, with {len(self._shards)} shards>"


def sum_over(
    f: Callable[[Tree, Tree], Tree], shards: Iterable[Tree], client: Any
) -> Callable[[Tree], Tree]:
    """The function `params -> sum(f(params, shard) for shard in shards)`, run on Dask's workers.

    A shard is an array, a pytree of arrays or a future of either. It is sent once, now. `f` may
    return a pytree, and must be fit for `jit`: each worker compiles it, and each derivative that
    is asked for, once for each shape of shard. The terms are added in the order of `shards`.

    Every transform applies to the result, to any order. Under `jit`, the compiled code calls back
    into Python and waits for the cluster. If a worker dies, Dask recomputes what it can, and
    otherwise the call raises RuntimeError.
    """
    if isinstance(shards, Mapping):
        raise TypeError("sum_over takes a sequence of shards, not a dict. Pass its .values().")
    if not (shards := list(shards)):
        raise ValueError("sum_over needs at least one shard")
    return _Sum(f, shards, client)
