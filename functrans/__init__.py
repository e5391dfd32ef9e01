"""Composable `grad`, `vmap` and `jit` for NumPy programs, compiled to native CPU code.

What is public is what the `__all__` of this module and of the modules that it names export.
`api`, `compiler`, `core`, `lowering`, `moved`, `primitives`, `series`, `special` and `transforms`
are internal, as are the modules inside a package that it does not export.
"""

import importlib
from types import ModuleType

from functrans import config, debug, errors, lax, numpy, tree, tree_util, typing
from functrans.api.checkpointing import checkpoint, remat
from functrans.api.compiling import jit
from functrans.api.custom import closure_convert, custom_gradient, custom_jvp, custom_vjp
from functrans.api.derivatives import grad, jvp, linear_transpose, linearize, value_and_grad, vjp
from functrans.api.devices import (
    Device,
    block_until_ready,
    default_backend,
    device_count,
    device_get,
    device_put,
    devices,
    local_device_count,
    local_devices,
)
from functrans.api.jacobians import hessian, jacfwd, jacobian, jacrev
from functrans.api.layer import PyLayer, PyLayerContext
from functrans.api.mapping import vmap
from functrans.api.series import jet, laplacian, partials, taylor
from functrans.api.staging import ShapeDtypeStruct, eval_jaxpr, eval_shape, make_jaxpr
from functrans.api.switches import debug_nans, disable_jit, explain_cache_misses
from functrans.core.array import Array
from functrans.core.exports import publish
from functrans.core.jaxpr import check_jaxpr
from functrans.debug.callbacks import pure_callback
from functrans.debug.scopes import named_call, named_scope
from functrans.moved import forward_old_names

__version__ = "0.1.0"

__all__ = [
    "Array", "Device", "PyLayer", "PyLayerContext", "ShapeDtypeStruct", "block_until_ready",
    "check_jaxpr", "checkpoint", "closure_convert", "config", "custom_gradient", "custom_jvp",
    "custom_vjp", "debug", "debug_nans", "default_backend", "device_count", "device_get",
    "device_put", "devices", "disable_jit", "errors", "eval_jaxpr", "eval_shape",
    "explain_cache_misses", "grad", "hessian", "jacfwd", "jacobian", "jacrev", "jet", "jit", "jvp",
    "laplacian", "lax", "linear_transpose", "linearize", "local_device_count", "local_devices",
    "make_jaxpr", "named_call", "named_scope", "numpy", "partials", "pure_callback", "remat",
    "taylor", "tree", "tree_util", "typing", "value_and_grad", "vjp", "vmap",
]  # fmt: skip

_LOADED_ON_USE = (
    "ad_checkpoint",
    "checkpoint_policies",
    "distributed",
    "extend",
    "flatten_util",
    "interop",
    "nn",
    "ops",
    "optimizers",
    "random",
    "scipy",
    "sparse",
    "test_util",
)


def __getattr__(name: str) -> ModuleType:
    if name in _LOADED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


publish(__name__)
forward_old_names()
