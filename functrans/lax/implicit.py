"""Solvers of your own, differentiated by the implicit function theorem."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from functrans.api.derivatives import linear_transpose, linearize
from functrans.api.staging import Subject, conform, flatten_like, results, strong
from functrans.core.errors import StructureError
from functrans.core.interpret import cut
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import Value, Values
from functrans.primitives.calls.implicit import LinearSolve, Root

__all__ = ["custom_linear_solve", "custom_root"]


class _Space:
    """The trees of arrays that a solver takes and returns, seen as flat lists."""

    def __init__(self, subject: Subject, example: Tree, name: str, has_aux: bool) -> None:
        operands, self.structure = subject.flatten(example, name)
        self.subject, self.has_aux = subject, has_aux
        self.vector = [strong(x) for x in operands]
        #: That of the extra result of each solver traced so far.
        self.aux_structures: list[TreeDef] = []

    def tree(self, leaves: Values) -> Tree:
        return self.structure.unflatten(leaves)

    def leaves(self, given: Tree, source: str) -> list[Value]:
        what = lambda: f"{self.subject.transform}: the result of {source}"
        leaves = flatten_like(given, self.structure, what)
        return [conform(x, like, what) for x, like in zip(leaves, self.vector)]

    def operator(self, function: Callable[[Tree], Tree], name: str) -> Callable[[Values], Values]:
        return lambda xs: self.leaves(function(self.tree(xs)), name)

    def solver(self, function: Callable[[Tree], Tree], name: str) -> Callable[[Values], Values]:
        def flat(xs: Values) -> Values:
            answer = function(self.tree(xs))
            if self.has_aux and not (isinstance(answer, tuple | list) and len(answer) == 2):
                raise StructureError(
                    f"{self.subject.transform}: with has_aux, {name} must return (solution, aux)"
                )
            solution, aux = answer if self.has_aux else (answer, None)
            extras, structure = self.subject.flatten(aux, "aux")
            self.aux_structures.append(structure)
            return [*self.leaves(solution, name), *map(strong, extras)]

        return flat

    def answer(self, outputs: Values) -> Any:
        solution, aux = cut(outputs, len(self.vector))
        solution = results(self.structure, solution)
        return (solution, results(self.aux_structures[0], aux)) if self.has_aux else solution


def custom_linear_solve(
    matvec: Callable[[Tree], Tree],
    b: Tree,
    solve: Callable[..., Any],
    transpose_solve: Callable[..., Any] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """The `x` with `matvec(x) == b`, found by `solve(matvec, b)`.

    Derivatives, in `b` and in whatever `matvec` closes over, are further solves. Reverse mode uses
    `transpose_solve(vecmat, b)`, which is `solve` by default if the operator is `symmetric`. With
    `has_aux` both solvers return `(x, aux)`, and `aux` has no derivative.
    """
    space = _Space(Subject("custom_linear_solve", matvec), b, "b", has_aux)

    def transposed(y: Tree) -> Tree:
        return linear_transpose(matvec, space.tree(space.vector))(y)[0]

    functions = [space.operator(matvec, "matvec"), space.solver(partial(solve, matvec), "solve")]
    if transpose_solve is not None:
        vecmat = matvec if symmetric else transposed
        backwards = space.solver(partial(transpose_solve, vecmat), "transpose_solve")
        functions += [space.operator(vecmat, "matvec"), backwards]
    elif symmetric:
        functions *= 2
    return space.answer(LinearSolve.of([(f, space.vector) for f in functions], space.vector))


def custom_root(
    f: Callable[[Tree], Tree],
    initial_guess: Tree,
    solve: Callable[..., Any],
    tangent_solve: Callable[..., Any],
    has_aux: bool = False,
) -> Any:
    """An `x` with `f(x) == 0`, found by `solve(f, initial_guess)`.

    It is differentiable in whatever `f` closes over. `tangent_solve(g, y)` must return the `x` with
    `g(x) == y`, for a linear `g`: `y / g(1.0)` for a scalar, or
    `jnp.linalg.solve(jacobian(g)(y), y)` for a vector. With `has_aux`, `solve` returns `(x, aux)`,
    and `aux` has no derivative.
    """
    space = _Space(Subject("custom_root", f), initial_guess, "initial_guess", has_aux)

    def respond(xs: Values) -> Values:
        root, load = map(space.tree, cut(xs, len(space.vector)))
        return space.leaves(tangent_solve(linearize(f, root)[1], load), "tangent_solve")

    parts = [
        (space.operator(f, "f"), space.vector),
        (space.solver(partial(solve, f), "solve"), space.vector),
        (respond, space.vector * 2),
    ]
    return space.answer(Root.of(parts, space.vector))
