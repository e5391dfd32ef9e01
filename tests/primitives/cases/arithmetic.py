import numpy as np

import functrans.numpy as jnp
from functrans import lax
from functrans.primitives.pointwise import arithmetic
from tests.primitives.cases import Case, boolean, complex_, integer, real


def field(x, y):
    return x + y, x - y, -x, x * y, x / y, x**2, y**-3


def comparisons(x, y):
    return x == y, x != y, x < y, x <= y


def bits(x, y):
    return x & y, x | y, x ^ y, ~x, x << y, x >> y, arithmetic.bitwise_count(x)


def integer_divmod(x, y):
    return jnp.floor_divide(x, y), jnp.remainder(x, y)


def parts(z):
    return jnp.real(z), jnp.imag(z), jnp.conj(z), jnp.abs(z), jnp.sign(z)


CASES = [
    Case("real_field", field, real(2, 3), real(3, low=0.5)),
    Case("complex_field", field, complex_(2, 1), complex_(3, low=0.5)),
    Case("mixed_field", field, real(), complex_(2, low=0.5)),
    Case("float32_field", field, real(3, dtype=np.float32), real(3, low=1, dtype="f4"), order=0),
    Case("abs", lambda x: jnp.abs(x) * x, real(5)),
    Case("extrema", lambda x, y: jnp.maximum(x, y) * jnp.minimum(x, 0.5), real(4), real(2, 1)),
    Case("divmod", lambda x, y: (x // y, x % y * x), real(4, high=9), real(4, low=0.5)),
    Case("integer_divmod", integer_divmod, integer(9, low=-9), integer(9, low=-9)),
    Case(
        "rounding",
        lambda x: [x * f(x) for f in (jnp.floor, jnp.ceil, jnp.trunc, jnp.rint, jnp.sign)],
        real(5),
    ),
    Case("comparisons", comparisons, integer(2, 5, high=3), integer(5, high=3)),
    Case("bits", bits, integer(7, low=-99, high=99, dtype="i1"), integer(7, dtype="i1")),
    Case("bitcast", arithmetic.Bitcast(np.dtype(np.int64)), real(3), order=0),
    Case("select", lambda c, x, y: jnp.where(c, x * x, y), boolean(2, 4), real(4), real()),
    Case("unselected_nan", lambda x: jnp.where(x > 0.1, jnp.sqrt(x), x * x), real(6)),
    Case("convert", lambda x, n: (x.astype(complex) * n, x.astype(int)), real(3), integer(3)),
    Case("parts", parts, complex_(3, low=0.3)),
    Case("make_complex", lambda x, y: arithmetic.make_complex(x, y) ** 2, real(3), real(2, 1)),
    Case("series_order", lambda x: x * (arithmetic.series_order(x) >= 0), real(3)),
    Case("stop_gradient", lambda x: x * lax.stop_gradient(jnp.floor(x)), real(3)),
]
