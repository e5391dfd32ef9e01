"""Composable `grad`, `vmap` and `jit` for NumPy programs, compiled to native CPU code.

What is public is what the `__all__` of this module and of the modules that it names export.
`api`, `compiler`, `core`, `primitives` and `transforms` are internal, as are the modules inside
`numpy` and `lax` that their packages do not export.
"""

import importlib
from types import ModuleType

from functrans import errors, lax, numpy, tree, tree_util
from functrans.api.compiling import checkpoint, disable_jit, jit, remat
from functrans.api.custom import custom_jvp, custom_vjp
from functrans.api.derivatives import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from functrans.api.jacobians import hessian, jacfwd, jacobian, jacrev
from functrans.api.layer import PyLayer, PyLayerContext
from functrans.api.mapping import vmap
from functrans.api.staging import ShapeDtypeStruct, eval_jaxpr, eval_shape, make_jaxpr
from functrans.core.array import Array
from functrans.core.jaxpr import check_jaxpr

__all__ = [
    "Array",
    "PyLayer",
    "PyLayerContext",
    "ShapeDtypeStruct",
    "check_jaxpr",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "disable_jit",
    "errors",
    "eval_jaxpr",
    "eval_shape",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "make_jaxpr",
    "numpy",
    "remat",
    "tree",
    "tree_util",
    "value_and_grad",
    "vjp",
    "vmap",
]

_LOADED_ON_USE = ("flatten_util", "nn", "ops", "random", "scipy", "test_util")


def __getattr__(name: str) -> ModuleType:
    if name in _LOADED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
