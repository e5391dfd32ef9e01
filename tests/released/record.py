"""What users pickle. Run with commit cafc941 installed, this writes the files beside it."""

import importlib
import inspect
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import flatten_util, nn, optimizers

HERE = Path(__file__).parent
UNLISTED = """distributed extend flatten_util interop nn numpy.fft numpy.linalg ops optimizers
random scipy test_util"""


def public_objects():
    found = {"functrans": ft}
    pending = [ft, *(importlib.import_module(f"functrans.{name}") for name in UNLISTED.split())]
    for module in pending:
        for name in getattr(module, "__all__", ()):
            value = found[f"{module.__name__}.{name}"] = getattr(module, name)
            if inspect.ismodule(value) and value not in pending:
                pending.append(value)
    return found


def transformed():
    """Functions of a vector of one element, each with its value there when that is 0.5."""
    sin, cos = np.sin(0.5), np.cos(0.5)
    return {
        "jit": (ft.jit(jnp.sum, static_argnames="axis"), 0.5),
        "grad": (ft.grad(jnp.mean, 0), 1),
        "value_and_grad": (ft.vmap(ft.value_and_grad(jnp.sin), in_axes=0), [sin, cos]),
        "jacfwd": (ft.jacfwd(jnp.cumprod), 1),
        "jacrev": (ft.jacrev(nn.softplus), 1 / (1 + np.exp(-0.5))),
        "hessian": (ft.hessian(jnp.sin), -sin),
        "checkpoint": (ft.checkpoint(jnp.sin), sin),
        "Partial": (ft.tree_util.Partial(jnp.add, jnp.ones(1)), 1.5),
    }


def closures():
    """More of them, which only cloudpickle can store."""
    x, sin, cos = jnp.full(1, 0.5), np.sin(0.5), np.cos(0.5)
    forward, reverse = ft.custom_jvp(jnp.sin), ft.custom_vjp(jnp.sin)
    forward.defjvps(lambda tangent, result, x: 3 * tangent)
    reverse.defvjp(lambda x: (x, None), lambda _, cotangent: (4 * cotangent,))
    optimizer = optimizers.adamw(optimizers.cosine_decay_schedule(0.1, 10), weight_decay=1)
    jaxpr = ft.make_jaxpr(lambda x: ft.lax.scan(lambda c, x: (c + x, c), 1.0, x)[0])(x)
    return {
        "lambda": (
            ft.jit(lambda x: ft.lax.fori_loop(0, 2, lambda _, c: jnp.cumsum(c * c), x)),
            1 / 16,
        ),
        "custom_jvp": (ft.jacfwd(forward), 3),
        "custom_vjp": (ft.jacrev(reverse), 4),
        "custom_gradient": (ft.jacrev(ft.custom_gradient(lambda x: (x, lambda g: 5 * g))), 5),
        "vectorize": (jnp.vectorize(jnp.sin), sin),
        "vjp": (ft.vjp(jnp.sin, x)[1], cos / 2),
        "linearize": (ft.linearize(jnp.sin, x)[1], cos / 2),
        "linear_transpose": (ft.linear_transpose(lambda x: 6 * x, x), 3),
        "jaxpr": (lambda x: ft.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, x), 1.5),
        "compiled": (ft.jit(jnp.sin).lower(x).compile(), sin),
        "unravel": (flatten_util.ravel_pytree([x])[1], 0.5),
        "optimiser": (lambda x: optimizer.update(x, optimizer.init(x), x)[0], -0.15),
    }


if __name__ == "__main__":
    import cloudpickle

    names = {}
    for path, value in public_objects().items():
        names[path] = None
        if path.startswith("functrans.typing."):
            continue  # These would name private classes of one version of NumPy.
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            names[path] = pickle.loads(pickle.dumps(value))
    (HERE / "names.pickle").write_bytes(pickle.dumps(names))
    (HERE / "transformed.pickle").write_bytes(pickle.dumps(transformed()))
    (HERE / "closures.pickle").write_bytes(cloudpickle.dumps(closures()))
