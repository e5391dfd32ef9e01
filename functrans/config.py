"""The settings that JAX scripts change. One that functrans cannot honour is refused.

Each can be read as an attribute, such as `config.jax_enable_x64`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from functrans.core import settings

__all__ = ["read", "update"]


class _Fixed(NamedTuple):
    #: The values that describe what functrans does. The first is the one that is read back.
    values: tuple[Any, ...]
    reason: str


_CPU = _Fixed(("cpu", "", None), "functrans runs on the CPU only")
_FIXED = {
    "jax_enable_x64": _Fixed(
        (True,),
        "dtypes are always NumPy's, with float64 as the default. For single precision, pass "
        "float32 arrays: they stay float32",
    ),
    "jax_platform_name": _CPU,
    "jax_platforms": _CPU,
    "jax_default_matmul_precision": _Fixed(
        ("highest", "float32", None), "products always have the full precision of their dtype"
    ),
}
_SWITCHES = {
    "jax_debug_nans": settings.debug_nans,
    "jax_disable_jit": settings.jit_disabled,
    "jax_explain_cache_misses": settings.explain_cache_misses,
}
_NAMES = sorted([*_FIXED, *_SWITCHES])


def _require_known(name: str) -> None:
    if name not in _NAMES:
        raise AttributeError(f"functrans has no setting {name!r}. It has {', '.join(_NAMES)}.")


def read(name: str) -> Any:
    _require_known(name)
    return _FIXED[name].values[0] if name in _FIXED else _SWITCHES[name].get()


def update(name: str, val: Any) -> None:
    """Change a setting, for every thread."""
    _require_known(name)
    if name in _SWITCHES:
        _SWITCHES[name].update(val)
    elif val not in _FIXED[name].values:
        raise ValueError(f"{name} cannot be {val!r}: {_FIXED[name].reason}.")


__getattr__ = read
