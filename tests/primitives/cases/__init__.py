"""The table of cases that `test_rules.py` holds every primitive's rules to.

Each module here exports `CASES`, a list of `Case`s:

    CASES = [
        Case("log", jnp.log, real(2, 3, low=0.5)),
        Case("take", lambda x, i: x[i], real(5), integer(3, high=5)),
    ]

A case is a function of arrays that returns a pytree of arrays. It is differentiated with respect
to every real or complex argument, so it must be smooth at almost every point of their ranges.
Make special inputs inside the function, such as `a @ a.T + jnp.eye(3)`, and return only what is
well defined, such as a projector in place of eigenvectors.

A primitive needs no case of its own if one reaches it: in its jaxpr, in its derivatives, under
`vmap` or in the compiler's expansion.
"""

import importlib
import pkgutil
from functools import partial
from typing import NamedTuple

import numpy as np

import functrans.numpy as jnp


class Argument(NamedTuple):
    """Arrays whose elements, or their real and imaginary parts, are uniform in [low, high)."""

    shape: tuple
    dtype: np.dtype
    low: float
    high: float

    def sample(self, rng):
        if self.dtype.kind in "biu":
            return np.asarray(rng.integers(self.low, self.high, self.shape, self.dtype))
        x, y = rng.uniform(self.low, self.high, (2, *self.shape))
        return np.asarray(x + 1j * y if self.dtype.kind == "c" else x, self.dtype)


def _argument(*shape, dtype, low, high):
    return Argument(shape, np.dtype(dtype), low, high)


real = partial(_argument, dtype=np.float64, low=-2, high=2)
complex_ = partial(_argument, dtype=np.complex128, low=-2, high=2)
integer = partial(_argument, dtype=np.int64, low=0, high=10)
boolean = partial(_argument, dtype=np.bool_, low=0, high=2)


class Case:
    """`order` is the highest derivative that is compared with finite differences: 0, 1 or 2.

    With 0, nothing is differentiated. `rounding` is how far two ways of computing one result may
    differ, as a share of its largest element.
    """

    def __init__(self, name, function, *arguments, order=2, rounding=1e-11):
        self.name, self.function, self.arguments = name, function, arguments
        self.order = order if any(x.dtype.kind in "fc" for x in arguments) else 0
        self.rounding = rounding

    def sample(self, rng):
        return [jnp.asarray(argument.sample(rng)) for argument in self.arguments]


def all_cases():
    """Every case, by a name such as "arithmetic.add"."""
    cases = {}
    for module in pkgutil.iter_modules(__path__):
        for case in importlib.import_module(f"{__name__}.{module.name}").CASES:
            name = f"{module.name}.{case.name}"
            assert name not in cases, f"two cases are called {name}"
            cases[name] = case
    return cases
