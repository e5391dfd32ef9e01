import functrans.numpy as jnp
from tests.primitives.cases import Case, complex_, integer, real


def each(names):
    return lambda *xs: {name: getattr(jnp, name)(*xs) for name in names.split()}


# Complex arguments stay in one quadrant, away from the branch cuts on the axes.
ENTIRE = each("exp exp2 expm1 sin cos sinh cosh tanh arctan arcsinh")
POSITIVE = each("log log2 log10 log1p sqrt")
WITHIN_ONE = each("tan arcsin arccos arctanh")

CASES = [
    Case("entire", ENTIRE, real(5)),
    Case("complex_entire", ENTIRE, complex_(3, low=0.3)),
    Case("positive", POSITIVE, real(5, low=0.2)),
    Case("complex_positive", POSITIVE, complex_(3, low=0.2)),
    Case("within_one", WITHIN_ONE, real(5, low=-0.9, high=0.9)),
    Case("complex_within_one", WITHIN_ONE, complex_(3, low=0.1, high=0.9)),
    Case("arccosh", jnp.arccosh, real(5, low=1.2, high=9)),
    Case("complex_arccosh", jnp.arccosh, complex_(3, low=0.2)),
    Case("cbrt", jnp.cbrt, real(5, high=-0.2)),
    Case("binary", each("hypot arctan2 logaddexp copysign"), real(2, 1, low=0.2), real(3)),
    Case("power", jnp.power, real(2, 1, low=0.3), real(3)),
    Case("complex_power", jnp.power, complex_(3, low=0.3), complex_(3)),
    Case("integer_power", jnp.power, integer(5, low=-5), integer(5, high=5)),
]
