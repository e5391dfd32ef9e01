"""Checks a function's derivatives, and its custom rules above all, against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.derivatives import jvp, vjp
from functrans.core import tree
from functrans.core.tree import Tree
from functrans.core.types import Value, is_inexact

__all__ = ["check_grads"]

Function = Callable[[Tree], Tree]


def check_grads(
    f: Callable[..., Tree],
    args: Sequence[Tree],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise AssertionError unless the derivatives of `f` at `args` match central differences.

    It checks every order up to `order`, in every sequence of the `modes`, along fixed random
    directions. Integer and boolean leaves are held still. By default the step `eps` and the
    tolerances suit the least precise dtype among the arguments and the results.
    """
    if order < 1:
        raise ValueError(f"check_grads: order must be at least 1, not {order}")
    if not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(f"check_grads: modes must hold 'fwd', 'rev' or both, not {modes!r}")
    function = lambda point: tree.map_leaves(jnp.asarray, f(*point))
    point = tree.map_leaves(jnp.asarray, tuple(args))
    if not _smooth(point):
        raise TypeError("check_grads: no argument is a float, so there is no derivative to check")
    precision = max(float(np.finfo(x.dtype).eps) for x in _smooth((point, function(point))))
    # This step balances rounding against truncation, which leaves an error of about its square.
    step = precision ** (1 / 3) if eps is None else eps
    atol, rtol = (precision ** (1 / 3) * 2 if x is None else x for x in (atol, rtol))
    rng = np.random.default_rng(0)

    def check(function: Function, earlier: tuple[str, ...]) -> None:
        tangent = _random_like(rng, point)
        slope = _central_difference(function, point, tangent, step)
        for mode in modes:
            if mode == "fwd":
                derivative = _pushforward(function, tangent)
                pairs = list(zip(_smooth(derivative(point)), _smooth(slope)))
            else:
                cotangent = _random_like(rng, slope)
                derivative = _pullback(function, cotangent)
                pairs = [(_inner(derivative(point), tangent), _inner(cotangent, slope))]
            path = (*earlier, mode)
            message = f"derivative {len(path)} ({' of '.join(path[::-1])}) against differences"
            for found, expected in pairs:
                np.testing.assert_allclose(found, expected, rtol, atol, False, message)
            if len(path) < order:
                check(derivative, path)

    check(function, ())


def _smooth(values: Tree) -> list[Value]:
    return [x for x in tree.leaves(values) if is_inexact(x)]


def _random_like(rng: np.random.Generator, values: Tree) -> Tree:
    def like(x: Value) -> Value:
        real, imaginary = rng.normal(size=(2, *x.shape)) * is_inexact(x)
        return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real, x.dtype)

    return tree.map_leaves(like, values)


def _central_difference(function: Function, point: Tree, tangent: Tree, step: float) -> Tree:
    def moved(by: float) -> Tree:
        move = lambda x, t: x + by * t if is_inexact(x) else x
        return function(tree.map_leaves(move, point, tangent))

    slope = lambda a, b: (a - b) / (2 * step) if is_inexact(a) else a
    return tree.map_leaves(slope, moved(step), moved(-step))


def _pushforward(function: Function, tangent: Tree) -> Function:
    return lambda point: jvp(function, (point,), (tangent,))[1]


def _pullback(function: Function, cotangent: Tree) -> Function:
    return lambda point: vjp(function, point)[1](cotangent)[0]


def _inner(a: Tree, b: Tree) -> Any:
    """The pairing under which a pullback is a transpose. It does not conjugate."""
    return sum(np.sum(np.multiply(x, y)).real for x, y in zip(_smooth(a), _smooth(b)))
