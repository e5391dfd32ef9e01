"""JAX functions that between them use every rule, on awkward inputs.

Inputs are written in 64 bits, and JAX narrows them when x64 is off. A family is compiled as one
program, which takes a fraction of the time of a program for each case.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax._src.lax import linalg, windowed_reductions
from jax._src.lax.lax import empty2
from jax._src.random import prng
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import checkify, io_callback
from jax.experimental.layout import Layout, with_layout_constraint
from jax.extend import linear_util
from jax.extend.core import primitives
from jax.extend.random import threefry_2x32

nan, inf = np.nan, np.inf
DEVICE = jax.memory.Space.Device


class Case(NamedTuple):
    function: Any
    arguments: tuple
    #: In units of the result's epsilon, relative to each element or to 1 if that is larger.
    tolerance: float


def case(function, *arguments, tolerance=16):
    return Case(function, arguments, tolerance)


def each(names, *arguments, **options):
    return {name: case(getattr(lax, name), *arguments, **options) for name in names.split()}


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


REALS = np.array([nan, -inf, -1e30, -7.25, -2.5, -1, -0.5, -0.0, 0, 1e-9, 0.5, 1, 1.5, 3, 20, inf])
INTEGERS = np.array([-(2**31), -7, -1, 0, 1, 2, 7, 31, 32, 64, 2**31 - 1])
NARROW = np.array([-128, -7, -1, 0, 1, 7, 8, 127], np.int8)
UNSIGNED = np.array([0, 1, 7, 32, 2**31, 2**32 - 1], np.uint64)
COMPLEX = np.array([1 + 2j, -0.5 + 0.25j, -3 - 1j, 0.1 - 2j])
FLAGS = np.array([False, True])
GRID = normal(4, 5)
AWKWARD = np.array([[1, nan, 3, nan], [inf, -inf, 0, -0.0], [2, 2, -1, -1.0]])
WHOLE = np.array([[3, -7, 3, 0], [2**31 - 1, 1, -(2**31), 5]])
EMPTY = np.zeros((0, 3))
#: Positions in an axis of 4, with repeats, and out of range on both sides.
PLACES = np.array([2, 0, 2, 4, -1, -9, 2**31 - 1])

UNARY = each(
    "abs acos acosh asin asinh atan atanh bessel_i0e bessel_i1e cbrt ceil cosh erf erf_inv erfc "
    "exp exp2 expm1 floor is_finite log log1p logistic neg rsqrt sign sinh sqrt square tanh "
    "sin cos tan",
    REALS,
) | {
    **each("lgamma digamma", REALS[REALS != -1e30], tolerance=200),
    "round": case(lambda x: [lax.round(x, how) for how in lax.RoundingMethod], REALS),
    "integer_pow": case(lambda x, n: [x**0, x**3, x**-2, n**3], REALS, INTEGERS),
    "reduce_precision": case(lambda x: lax.reduce_precision(x * 1.001, 5, 4), REALS),
    "polygamma": case(lax.polygamma, *pairs(np.array([nan, 1, 2, 2.5])), tolerance=200),
    "zeta": case(lax.zeta, *pairs(np.array([nan, 1, 2, 3.5])), tolerance=200),
    "of nothing": case(lax.exp, EMPTY),
}

BINARY = each("add sub mul div rem max min pow atan2 eq ne lt le gt ge", *pairs(REALS)) | {
    "nextafter": case(lax.nextafter, *pairs(REALS[REALS != 0]), tolerance=0),
    "clamp": case(lambda x, y: lax.clamp(x, y, 1.0), *pairs(REALS)),
    "total order": case(
        lambda x, y: [p.bind(x, y) for p in (lax.eq_to_p, lax.le_to_p, lax.lt_to_p)], *pairs(REALS)
    ),
    "add_any": case(jax.grad(lambda x: jnp.sum(x * x)), REALS),
    "select_n": case(
        lambda n, x: [lax.select_n(n, x, -x, 2 * x), lax.select(x > 0, x, -x)],
        np.arange(16, dtype=np.int32) % 3,
        REALS,
    ),
    "weak types": case(lambda x, y: [x * 2, x + y, y / 3], np.float32(1.5), 2),
}

_SHIFTS = "shift_left shift_right_arithmetic shift_right_logical"
_ON_INTEGERS = f"add mul div rem max lt mulhi bitwise_and bitwise_or bitwise_xor {_SHIFTS}"


def _all(names):
    return lambda *xs: {name: getattr(lax, name)(*xs) for name in names.split()}


def _casts(x):
    return [x.astype(dtype) for dtype in (bool, np.int8, np.uint8, np.uint32, int, float, complex)]


WHOLE_NUMBERS = {
    "signed": case(_all(_ON_INTEGERS), *pairs(INTEGERS)),
    "narrow": case(_all(f"div rem mulhi {_SHIFTS}"), *pairs(NARROW)),
    "unsigned": case(_all(f"div rem sub mulhi {_SHIFTS}"), *pairs(UNSIGNED)),
    "by constants": case(lambda x: [x // 3, x % -3, x // 0, lax.div(x, -1)], INTEGERS),
    "unary": case(_all("abs neg sign clz population_count bitwise_not"), INTEGERS),
    "flags": case(_all("bitwise_and bitwise_xor max lt eq"), *pairs(FLAGS)),
    "casts of floats": case(_casts, np.append(REALS, [127.9, 300, 2.0**31, 2.0**63, 1e30])),
    "casts of integers": case(_casts, INTEGERS),
    "bitcast": case(
        lambda x, y: [x.view(np.uint8), lax.bitcast_convert_type(y, np.int32)], REALS, NARROW[:4]
    ),
}

COMPLEX_NUMBERS = {
    "unary": case(_all("abs conj real imag exp log sqrt tanh sign logistic"), COMPLEX),
    "binary": case(_all("mul div pow eq atan2"), *pairs(COMPLEX), tolerance=64),
    "complex": case(lax.complex, *pairs(REALS)),
    "sort": case(lax.sort, np.append(COMPLEX, [complex(1, nan), complex(nan, 0), 1])),
    "fft": case(lambda x: [jnp.fft.ifft(x), jnp.fft.irfft2(jnp.fft.rfft2(x.real))], GRID + 1j),
}

MOVEMENT = {
    "pad": case(lambda x: lax.pad(x, nan, [(1, -1, 1), (-2, 2, 0)]), GRID),
    "pad nothing": case(lambda x: lax.pad(x, 1.0, [(1, 1, 2), (0, 0, 0)]), EMPTY),
    "views": case(lambda x: [x[::-1], x[1::2, :4:3], x.T, x[None].squeeze(0)], GRID),
    "reshape": case(lambda x: lax.reshape(x, (2, 10), (1, 0)), GRID),
    "broadcast": case(lambda x: lax.broadcast_in_dim(x, (4, 2, 5), (0, 2)), GRID),
    "tile": case(lambda x: lax.tile(x, (2, 1)), GRID),
    "join": case(lambda x, y: [jnp.concatenate([x[:, :3], y]), jnp.stack([x, x], 1)], GRID, EMPTY),
    "split": case(lambda x: [lax.split(x, (1, 0, 4), 1), jnp.unstack(x)], GRID),
    "iota": case(lambda: lax.broadcasted_iota(np.uint8, (2, 300), 1)),
    "empty": case(
        lambda: lax.empty((2,), np.int32) * empty2(np.dtype("i4"), memory_space=DEVICE) * 0
    ),
    "dynamic_slice": case(
        lambda x, places: [lax.dynamic_slice(x, (k, k), (2, 3)) for k in places], GRID, PLACES
    ),
    "dynamic_update_slice": case(
        lambda x, places: [lax.dynamic_update_slice(x, x[:2, :2], (k, k)) for k in places],
        GRID,
        PLACES,
    ),
    "gather": case(
        lambda x, k: [x[k], x[k, k], x.at[k].get(mode="fill"), x.at[:, k].get(mode="clip")],
        GRID,
        PLACES,
    ),
    "gather integers": case(lambda x, k: jnp.take(x, k, 1), WHOLE, PLACES),
    "gather in a batch": case(jax.vmap(lambda x, k: x[k]), GRID, PLACES[3:]),
    "gather nothing": case(lambda x, k: x[k[:0]], GRID, PLACES),
    **{
        f"scatter {how}": case(lambda x, k, how=how: getattr(x.at[k], how)(x[1]), AWKWARD, PLACES)
        for how in ("set", "add", "subtract", "multiply", "min", "max")
    },
    "scatter, clipped": case(lambda x, k: x.at[k].add(1, mode="clip"), GRID, PLACES),
    "scatter by a function": case(lambda x, k: x.at[k].apply(jnp.sin), GRID, PLACES),
    "scatter in a batch": case(jax.vmap(lambda x, k: x.at[k].set(7)), GRID, PLACES[3:]),
    "scatter nothing": case(lambda x, k: x.at[k[:0]].set(1), GRID, PLACES),
}


def _over_axes(*names):
    return lambda x: {name: getattr(lax, f"reduce_{name}")(x, (x.ndim - 1,)) for name in names}


def _running(x):
    names = "cumsum cumprod cummax cummin".split()
    return [getattr(lax, name)(x, 1, reverse=bool(k % 2)) for k, name in enumerate(names)]


def _pool(x, start=-inf, function=lax.max):
    return lax.reduce_window(x, start, function, (2, 2), (1, 2), "SAME")


def _unpool(x):
    window = (2, 2), (1, 2), [(0, 1), (0, 1)]
    return windowed_reductions._select_and_scatter(x, lax.ge, *window, _pool(x), 0.0, lax.add)


def _larger(left, right):
    return tuple(jnp.where(left[0] >= right[0], a, b) for a, b in zip(left, right))


def _collectives(x):
    return [f(x, "i") for f in (lax.psum, lax.pmax, lax.pmin, lax.all_gather)], lax.axis_index("i")


REDUCTIONS = {
    "floats": case(_over_axes("sum", "prod", "max", "min"), AWKWARD),
    "integers": case(_over_axes("sum", "prod", "max", "and", "or", "xor"), WHOLE),
    "flags": case(_over_axes("max", "and", "or", "xor"), WHOLE > 0),
    "of nothing": case(_over_axes("sum", "prod", "max", "min"), EMPTY.T),
    "arg": case(lambda x: [x.argmax(1), x.argmin(1)], AWKWARD),
    "running": case(_running, AWKWARD),
    "cumlogsumexp": case(partial(lax.cumlogsumexp, axis=1), AWKWARD),
    "reduce": case(lambda x: lax.reduce((x, -x), (-inf, 0.0), _larger, (0,)), GRID),
    "windows": case(lambda x: [_pool(x), _pool(x, inf, lax.min), _pool(x, 0.0, lax.add)], AWKWARD),
    "windows by a function": case(lambda x: _pool(x, 1.0, lax.mul), AWKWARD),
    "unpool": case(jax.grad(lambda x: jnp.sum(_pool(x) ** 2)), GRID.round()),
    "select_and_scatter": case(_unpool, GRID.round()),
    "tangent of a pool": case(lambda x: jax.jvp(_pool, (x,), (x * x,)), GRID.astype(np.float32)),
    "sort": case(lambda x: [lax.sort(x), jnp.argsort(x, 0), jnp.lexsort(x)], AWKWARD),
    "top_k": case(lambda x, n: [lax.top_k(x, 3), lax.top_k(n, 2)], AWKWARD, WHOLE),
    "approx_top_k": case(lambda x: [lax.approx_max_k(x, 2), lax.approx_min_k(x, 2)], GRID),
    "collectives": case(jax.vmap(_collectives, axis_name="i"), AWKWARD),
}

SQUARE = normal(5, 5)
POSITIVE = SQUARE @ SQUARE.T + np.eye(5)


def _convolve(x, kernel):
    return lax.conv_general_dilated(x, kernel, (2,), [(1, -1)], (2,), (2,), feature_group_count=2)


def _eigenvalues(x):
    values, left, right = linalg.eig(x)
    return values, abs(left), abs(right)


_MATRICES = {
    "dot": (lambda x, y: [x @ x.T, y.T @ y, jnp.einsum("ij,ij->i", x, x)], AWKWARD, EMPTY),
    "dot of integers": (lambda x: lax.dot(x, x, preferred_element_type=np.int32), NARROW),
    "convolution": (_convolve, normal(2, 4, 7), normal(6, 2, 3)),
    "cholesky": (lambda x: linalg.cholesky(jnp.stack([x, -x])), POSITIVE),
    "lu": (lambda x: [linalg.lu(x), linalg.lu(0 * x)], GRID),
    "pivots": (partial(linalg.lu_pivots_to_permutation, permutation_size=4), np.int32([2, 3, 2])),
    "qr": (lambda x: [linalg.qr(x), linalg.qr(x, pivoting=True)], GRID),
    "geqp3": (linalg.geqp3, GRID, np.int32([0, 0, 1, 0, 0])),
    "reflectors": (lambda x: linalg.ormqr(*_geqrf(x), x), SQUARE),
    "product of reflectors": (lambda x: linalg.householder_product(*_geqrf(x)), SQUARE),
    "eig": (_eigenvalues, SQUARE),
    "eigh": (lambda x: [*map(abs, linalg.eigh(x))], POSITIVE),
    "svd": (lambda x: [*map(abs, linalg.svd(x, full_matrices=False))], GRID),
    "not finite": (lambda x: linalg.svd(x, compute_uv=False), AWKWARD),
    "hessenberg": (linalg.hessenberg, SQUARE),
    "schur": (lambda x: [*map(abs, linalg.schur(x))], POSITIVE),
    "tridiagonal": (linalg.tridiagonal, POSITIVE),
    "tridiagonal_solve": (lambda x: linalg.tridiagonal_solve(x[0], x[1] + 4, x[2], x), SQUARE),
    "triangular_solve": (partial(linalg.triangular_solve, transpose_a=True), POSITIVE, GRID),
    "solve": (lambda x, y: [jnp.linalg.solve(x, x[0] + 1), jnp.linalg.inv(y.T[:0])], SQUARE, EMPTY),
}
MATRICES = {name: case(*row, tolerance=500) for name, row in _MATRICES.items()}


def _geqrf(x):
    packed, scales = jnp.linalg.qr(x, mode="raw")
    return packed.T, scales


def _draws(seed, impl=None):
    key = random.clone(random.fold_in(random.split(random.key(seed, impl=impl), 3)[1], 5))
    return key, key == key, random.bits(key, (3,)), random.bits(key, (2, 3), np.uint8)


RANDOM = {
    "threefry": case(jax.vmap(_draws), INTEGERS),
    "rbg": case(partial(_draws, impl="rbg"), 7),
    "generator": case(partial(lax.rng_bit_generator, shape=(5,)), np.uint32([1, 2, 2**32 - 1, 4])),
    "counters": case(lambda: prng.iota_2x32_shape((2, 3))),
    "raw keys": case(lambda k: [random.split(k), threefry_2x32(k, k)], np.uint32([1, 2**32 - 1])),
    "keys as arguments": case(lambda keys, k: keys[k], random.split(random.key(1), 4), PLACES),
    "samplers": case(lambda k: [random.normal(k, (9,)), random.gamma(k, 0.7)], random.key(3)),
    "nothing": case(lambda key: random.uniform(key, (0,)), random.key(0)),
    "no key": case(lambda x: lax.rng_uniform(x, x + 1, (9,)) // 1, 2.0),
}


@jax.custom_vjp
def _reversed(x):
    return x


_reversed.defvjp(lambda x: (x, None), lambda _, cotangent: (-cotangent,))


def _halvings(x):
    return lax.while_loop(lambda c: c[0] > 1, lambda c: (c[0] / 2, c[1] + 1), (x, 0))


def _running_total(x, **options):
    return lax.scan(lambda total, row: (total + row, total), jnp.ones(x.shape[1:]), x, **options)


def _through_a_reference(x):
    reference = jax.new_ref(x)
    reference[1] += reference[0]
    return reference[...]


def _annotated(x):
    checkify.debug_check(x[0] > 0, "never checked")
    lax.dce_sink(lax.after_all(lax.create_token()))
    x = lax.optimization_barrier(jnp.copy(jax.device_put(x)))
    x = lax.with_sharding_constraint(x, jax.sharding.SingleDeviceSharding(jax.devices()[0]))
    x = with_layout_constraint(x, Layout((0,)))
    return lax.stop_gradient(checkpoint_name(x, "x"))


def _resharded(x):
    mesh = jax.make_mesh((1,), ("x",), (jax.sharding.AxisType.Explicit,))
    return jax.reshard(x, jax.NamedSharding(mesh, jax.P("x")))


def _called(x):
    about = jax.api_util.debug_info("call", jnp.sin, (x,), {})
    sine = lambda: linear_util.wrap_init(lambda x: [jnp.sin(x)], debug_info=about)
    return [p.bind(x, subfuns=(sine(),)) for p in (primitives.call_p, primitives.closed_call_p)]


def _calling_back(x):
    jax.debug.callback(lambda x: None, x)
    jax.debug.print("", ordered=True)
    return jax.pure_callback(np.negative, x, x), io_callback(np.abs, x, x, ordered=True)


CALLS = {
    "switch": case(
        lambda places, x: lax.map(lambda k: lax.switch(k, [jnp.sin, jnp.cos, abs], x), places),
        PLACES,
        REALS,
    ),
    "platform": case(lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos), REALS),
    "while": case(_halvings, 20.0),
    "while in a batch": case(jax.vmap(_halvings), REALS[:-1]),
    "scan": case(partial(_running_total, reverse=True, unroll=2), AWKWARD),
    "scan of nothing": case(_running_total, EMPTY),
    "custom rules": case(lambda x: [_reversed(x), jax.nn.relu(x)], REALS),
    "checkpoint": case(jax.grad(lambda x: jax.checkpoint(jnp.sin)(_reversed(x)).sum()), GRID),
    "calls": case(_called, REALS),
    "composite": case(lax.composite(jnp.sin, "my.sine"), REALS),
    "references": case(_through_a_reference, GRID),
    "annotations": case(_annotated, REALS),
    "callbacks": case(_calling_back, AWKWARD),
    "lowered as functions": case(
        lambda a, x: [lax.igamma(a, x), lax.igammac(a, x), lax.betainc(a, a, x)],
        *pairs(np.array([nan, -1, 0, 0.5, 3])),
        tolerance=200,
    ),
}

FAMILIES = {
    "unary": UNARY,
    "binary": BINARY,
    "integers": WHOLE_NUMBERS,
    "complex": COMPLEX_NUMBERS,
    "movement": MOVEMENT,
    "reductions": REDUCTIONS,
    "matrices": MATRICES,
    "random": RANDOM,
    "calls": CALLS,
    "on a mesh": {"reshard": case(_resharded, REALS)},
}
