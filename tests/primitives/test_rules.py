"""The laws that every primitive's rules obey, over the table in `cases/`."""

import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import functrans as ft
import functrans.numpy as jnp
from functrans.core.interpret import stage
from functrans.core.primitive import Primitive
from functrans.primitives.calls.collective import Collective
from functrans.primitives.control.unchecked import InRange
from functrans.primitives.movement.wide_totals import TotalsCast
from functrans.series.rewrites import Vanishing, vanishing
from tests.primitives.cases import all_cases

CASES = all_cases()
STEP = 1e-5

generators = st.integers(0, 2**32).map(np.random.default_rng)
# The table is long, so each row gets a share of the profile's examples.
briefly = settings(max_examples=max(settings().max_examples // 7, 1))


def for_cases(order=0):
    chosen = {name: case for name, case in CASES.items() if case.order >= order}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen.keys())


def is_inexact(x):
    return x.dtype.kind in "fc"


def smooth_part(case, arguments):
    """The case as a function from a list of inexact arrays to another, and that first list."""

    def function(point):
        varied = iter(point)
        results = case.function(*(next(varied) if is_inexact(x) else x for x in arguments))
        return [y for y in ft.tree.leaves(results) if is_inexact(y)]

    return function, [x for x in arguments if is_inexact(x)]


def directions(rng, arrays):
    def like(x):
        real, imaginary = rng.uniform(-1, 1, (2, *x.shape))
        return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real, x.dtype)

    return [like(x) for x in arrays]


def pushforward(function, tangents):
    return lambda point: ft.jvp(function, (point,), (tangents,))[1]


def pullback(function, cotangents):
    return lambda point: ft.vjp(function, point)[1](cotangents)[0]


def with_derivatives(case):
    """A function that gives the case's results, and its derivatives in both modes."""

    def function(*arguments):
        results = case.function(*arguments)
        if not case.order:
            return results
        smooth, point = smooth_part(case, arguments)
        cotangents = [y for y in ft.tree.leaves(results) if is_inexact(y)]
        return results, pushforward(smooth, point)(point), pullback(smooth, cotangents)(point)

    return function


def assert_agree(found, expected, tolerance):
    for x, y in zip(ft.tree.leaves(found), ft.tree.leaves(expected), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        if is_inexact(y):
            assert np.isfinite(y).all()
            slack = max(tolerance, 100 * np.finfo(y.dtype).eps) * (1 + np.abs(y).max(initial=0))
            np.testing.assert_allclose(x, y, rtol=0, atol=slack, strict=True)
        else:
            np.testing.assert_array_equal(x, y, strict=True)


def assert_jvp_matches_differences(function, point, rng):
    tangents = directions(rng, point)
    values = [
        function([jnp.asarray(x + k * STEP * t) for x, t in zip(point, tangents)])
        for k in (-2, -1, 1, 2)
    ]
    expected = [(8 * (c - b) - (d - a)) / (12 * STEP) for a, b, c, d in zip(*values)]
    assert_agree(pushforward(function, tangents)(point), expected, 1e-6)


def assert_vjp_transposes_jvp(function, point, rng, rounding):
    """<w, J v> equals <J^T w, v>. Complex numbers pair without conjugation."""
    tangents = directions(rng, point)
    pushed = pushforward(function, tangents)(point)
    cotangents = directions(rng, pushed)
    pulled = pullback(function, cotangents)(point)
    assert [(x.shape, x.dtype) for x in pulled] == [(x.shape, x.dtype) for x in point]
    terms = [w * y for w, y in zip(cotangents, pushed)] + [-x * v for x, v in zip(pulled, tangents)]
    # The sums may cancel, so the tolerance scales with their terms.
    scale = 1 + sum(np.abs(term).sum() for term in terms)
    assert abs(sum(np.sum(term).real for term in terms)) <= rounding * scale


@for_cases(order=1)
@briefly
@given(rng=generators)
def test_jvp_matches_finite_differences(case, rng):
    with ft.disable_jit():
        assert_jvp_matches_differences(*smooth_part(case, case.sample(rng)), rng)


@for_cases(order=1)
@briefly
@given(rng=generators)
def test_vjp_is_the_transpose_of_jvp(case, rng):
    with ft.disable_jit():
        assert_vjp_transposes_jvp(*smooth_part(case, case.sample(rng)), rng, case.rounding)


@for_cases(order=2)
@briefly
@given(rng=generators)
def test_a_derivative_obeys_both_laws_in_its_turn(case, rng):
    function, point = smooth_part(case, case.sample(rng))
    with ft.disable_jit():
        forward = pushforward(function, directions(rng, point))
        reverse = pullback(function, directions(rng, function(point)))
        both = lambda point: [*forward(point), *reverse(point)]
        assert_jvp_matches_differences(both, point, rng)
        assert_vjp_transposes_jvp(both, point, rng, case.rounding)


@for_cases()
@briefly
@given(rng=generators)
def test_vmap_is_a_loop(case, rng):
    samples = [case.sample(rng) for _ in range(3)]
    # Some arguments are shared by the examples. The others are mapped along any axis.
    axes = [int(rng.integers(x.ndim + 1)) for x in samples[0]]
    for position in rng.permutation(len(axes))[: rng.integers(len(axes))]:
        axes[position] = None
    note(f"in_axes={axes}")
    examples = [[a if k is None else x for a, x, k in zip(samples[0], xs, axes)] for xs in samples]
    stacked = [xs[0] if k is None else np.stack(xs, k) for *xs, k in zip(*examples, axes)]
    function = with_derivatives(case)
    with ft.disable_jit():
        expected = ft.tree.map(lambda *ys: np.stack(ys), *(function(*xs) for xs in examples))
        assert_agree(ft.vmap(function, tuple(axes))(*stacked), expected, case.rounding)


@for_cases()
def test_compiled_code_matches_the_interpreter(case):
    function = with_derivatives(case)
    compiled = ft.jit(function)

    @briefly
    @given(rng=generators)
    def law(rng):
        arguments = case.sample(rng)
        with ft.disable_jit():
            expected = function(*arguments)
        assert_agree(compiled(*arguments), expected, case.rounding)

    law()


def jaxprs_of(case):
    arguments = case.sample(np.random.default_rng(0))
    function = with_derivatives(case)
    yield ft.make_jaxpr(function)(*arguments).jaxpr
    yield ft.make_jaxpr(ft.vmap(function))(*(np.stack([x, x]) for x in arguments)).jaxpr


@for_cases()
def test_transformed_jaxprs_are_well_typed(case):
    for jaxpr in jaxprs_of(case):
        ft.check_jaxpr(jaxpr)


def reached_from(jaxprs):
    """The primitives in these jaxprs, in the jaxprs that they hold, and in their expansions."""
    pending, seen = list(jaxprs), set()
    while pending:
        for primitive, invars, *_ in pending.pop().eqns:
            if (key := (primitive, *(var.type for var in invars))) not in seen:
                seen.add(key)
                pending += primitive.jaxprs
                if type(primitive).expand is not Primitive.expand:
                    pending.append(stage(primitive.expand, *invars, compiling=True)[0].jaxpr)
    return {primitive for primitive, *_ in seen}


def declared_primitives():
    """Each class of primitive, and each instance that a module names, by its full name."""
    declared = {}
    for found in pkgutil.walk_packages(ft.__path__, "functrans."):
        for name, value in vars(importlib.import_module(found.name)).items():
            if isinstance(value, Primitive):
                declared.setdefault(value, f"{found.name}.{name}")
            elif isinstance(value, type) and issubclass(value, Primitive):
                declared[value] = f"{value.__module__}.{value.__name__}"
    return declared


def test_every_primitive_has_a_case():
    reached = reached_from(jaxpr for case in CASES.values() for jaxpr in jaxprs_of(case))
    reached |= {base for primitive in reached for base in type(primitive).__mro__}
    reached.add(Collective)  # It lasts only until its vmap ends, and has tests of its own.
    reached.add(InRange)  # Only a loop inside another expands to it: see test_unchecked.py.
    reached.add(TotalsCast)  # Only a long scatter-add expands to it: see test_long_sums.py.
    reached |= {Vanishing, vanishing}  # Taylor mode reads it, and leaves it in no jaxpr.
    # These are held to the eager call and to XLA, in test_repeats.py and tests/jax.
    apart = ("functrans.api.eager.", "functrans.interop.jax.")
    names = (name for key, name in declared_primitives().items() if key not in reached)
    missing = sorted(name for name in names if not name.startswith(apart))
    assert not missing, "no case in tests/primitives/cases reaches:\n" + "\n".join(missing)
