import functrans.numpy as jnp
from tests.primitives.cases import Case, complex_, integer, real

CASES = [
    Case("ldexp", jnp.ldexp, real(2, 3), integer(3, low=-4, high=4)),
    Case("fmod", jnp.fmod, real(2, 3), real(3, low=0.5)),
    Case("logaddexp2", jnp.logaddexp2, real(2, 3), real(3)),
    Case("nextafter", jnp.nextafter, real(3), real(3)),
    Case("spacing", jnp.spacing, real(3)),
    Case("divisors", lambda x, y: (jnp.gcd(x, y), jnp.lcm(x, y)), integer(4), integer(4)),
    Case("i0", jnp.i0, real(3)),
    Case("sinc", jnp.sinc, real(5)),
    Case("complex_sinc", jnp.sinc, complex_(3)),
]
