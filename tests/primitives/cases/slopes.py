import functrans as ft
import functrans.numpy as jnp
from tests.primitives.cases import Case, real


def slopes(f):
    return lambda *xs: ft.vmap(ft.grad(f, argnums=tuple(range(len(xs)))))(*xs)


CASES = [
    Case("i0", slopes(jnp.i0), real(3)),
    Case("arctan2", slopes(jnp.arctan2), real(3, low=0.3), real(3)),
    Case("power", slopes(jnp.power), real(3, low=0.3), real(3)),
    Case("taylor", ft.taylor(lambda x: x**0.7, 3), real(low=0.3), order=1),
]
