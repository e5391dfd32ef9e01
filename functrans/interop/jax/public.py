"""What users call. This module can be imported without JAX."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functrans.interop.jax.accelerating import Acceleration

#: The releases of JAX that are tested. `private` lists what may differ in others.
JAX_VERSIONS = ("0.10.2",)
_INSTALL = "Install it with: pip install 'functrans[jax]'"


def _require_jax() -> None:
    try:
        import jax
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs JAX. {_INSTALL}", name="jax") from error
    if jax.__version__ not in JAX_VERSIONS:
        raise ImportError(
            f"functrans works with JAX {' or '.join(JAX_VERSIONS)}, whose internals it relies on, "
            f"but this is JAX {jax.__version__}. {_INSTALL}"
        )


def jax_jit(fun: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`jax.jit`, with its options and its methods, but compiled by functrans.

    What functrans cannot compile runs on XLA, with a `FallbackWarning`.
    """
    _require_jax()
    from functrans.interop.jax import accelerating

    return partial(jax_jit, **options) if fun is None else accelerating.jit(fun, options)


def accelerate_jax(strict: bool = False) -> Acceleration:
    """Make `jax_jit` the `jax.jit` of this process, and compile loops outside any `jit` too.

    Call it before importing the libraries that use JAX. With `strict`, what functrans cannot
    compile raises `NotImplementedError`. The result has an `undo()`, and is a context manager.
    """
    _require_jax()
    from functrans.interop.jax import accelerating

    return accelerating.Acceleration(jax_jit, strict)


def from_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """A JAX function as a functrans function. Its dtypes and its derivatives are JAX's.

    Arguments and results are JAX's pytrees of arrays. A key is returned as its `key_data`.
    """
    _require_jax()
    from functrans.interop.jax import importing

    return importing.imported(f)
