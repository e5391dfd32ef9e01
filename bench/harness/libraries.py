"""Each library under JAX's names, so that one source serves them all.

PyTorch, autograd and NumPy run uncompiled: their `jit` does nothing, and their `scan` is a Python
loop.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

TITLES = {
    "functrans": "functrans",
    "jax": "JAX",
    "accelerated": "JAX on functrans",
    "torch": "PyTorch",
    "autograd": "autograd",
    "numpy": "NumPy",
}

_VALUES = "core_tiny_call core_tanh_float32 core_sort function_fft".split()
_GRADIENTS = """core_rosenbrock_hessian core_logistic_grad core_mixture_grad core_pair_forces
    core_mesh_energy_grad loop_kalman_grad loop_rnn_grad_float32
    linalg_gaussian_process_grad core_mlp_step_float32""".split()
_TORCH_ONLY = """core_tanh_third_derivative core_sliced_wasserstein_grad core_cumprod_render_grad
    core_prod_hvp core_pinn_fourth_order_grad""".split()
#: What each uncompiled library can run as it is written. None has `.at` or a batched `while`, and
#: autograd has no `vmap`, no derivative of `cumprod` or of a sort by rows, and none of `prod` at
#: a zero. `loop_rk4_grad` is left out because one call of it takes them up to a minute.
APPLIES = {
    "torch": {*_VALUES, *_GRADIENTS, *_TORCH_ONLY},
    "autograd": {*_GRADIENTS},
    "numpy": {*_VALUES},
}


def load(name: str) -> Any:
    loaders = (_functrans, _jax, _accelerated, _torch, _autograd, _numpy)
    return dict(zip(TITLES, loaders))[name]()


def _functrans() -> Any:
    importlib.import_module("functrans.numpy")
    return importlib.import_module("functrans")


def _jax() -> Any:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    return jax


def _accelerated() -> Any:
    jax = _jax()
    importlib.import_module("functrans.interop").accelerate_jax(strict=True)
    return jax


def _numpy() -> Any:
    return _uncompiled(np)


def _autograd() -> Any:
    import autograd
    import autograd.numpy
    import autograd.scipy.linalg

    transforms = {name: getattr(autograd, name) for name in ("grad", "value_and_grad", "hessian")}
    return _uncompiled(autograd.numpy, scipy=autograd.scipy, **transforms)


def _torch() -> Any:
    import torch
    from torch import func

    torch.set_default_dtype(torch.float64)

    def zeros(shape: Any, dtype: Any = float) -> Any:
        return torch.from_numpy(np.zeros(shape, dtype))

    def solve_triangular(a: Any, b: Any, lower: bool) -> Any:
        return torch.linalg.solve_triangular(a, b[:, None], upper=not lower)[:, 0]

    def value_and_grad(f: Callable) -> Callable:
        both = func.grad_and_value(f)
        return lambda *args: both(*args)[::-1]

    renamed = {
        "max": torch.amax,
        "sort": lambda x: torch.sort(x).values,
        "logaddexp": lambda a, b: torch.logaddexp(torch.as_tensor(a), b),
        "zeros": zeros,
    }
    return _uncompiled(
        SimpleNamespace(**{**vars(torch), **renamed}),
        scipy=SimpleNamespace(linalg=SimpleNamespace(solve_triangular=solve_triangular)),
        value_and_grad=value_and_grad,
        **{name: getattr(func, name) for name in ("grad", "hessian", "jvp", "vmap")},
    )


def _uncompiled(numpy: Any, **more: Any) -> Any:
    import optree

    lax = SimpleNamespace(scan=partial(_scan, numpy))
    return SimpleNamespace(numpy=numpy, jit=lambda f: f, tree_util=optree, lax=lax, **more)


def _scan(numpy: Any, step: Callable, carry: Any, xs: Any, length: int = 0) -> tuple[Any, Any]:
    ys = []
    for x in [None] * length if xs is None else xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, numpy.stack(ys)
