"""Every rule gives what XLA gives."""

import jax
import numpy as np
import pytest
from jax.extend.core import primitives

from functrans.interop import jax_jit
from functrans.interop.jax import private
from functrans.interop.jax.rules import RULES
from tests.jax.table import FAMILIES

_BETWEEN_DEVICES = "moves data between devices, and vmap replaces it by other primitives"
WITHOUT_A_RULE = {
    **dict.fromkeys(
        ["all_gather", "all_to_all", "axis_index", "ppermute", "ragged_all_to_all"],
        _BETWEEN_DEVICES,
    ),
    "custom_lin": "JAX refuses to run it: it is only ever transposed",
    "get": "JAX replaces references by values first",
    "swap": "JAX replaces references by values first",
}


def whole(family):
    """One function for all the cases, and its argument."""
    function = lambda given: {name: family[name].function(*given[name]) for name in family}
    return function, {name: case.arguments for name, case in family.items()}


def difference(ours, theirs, tolerance):
    if jax.typeof(ours) != jax.typeof(theirs):
        return f"{jax.typeof(ours)}, not {jax.typeof(theirs)}"
    if jax.dtypes.issubdtype(ours.dtype, jax.dtypes.prng_key):
        ours, theirs = map(jax.random.key_data, (ours, theirs))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.dtype.kind in "fc":
        slack = tolerance * np.finfo(ours.dtype).eps
        wrong = ~np.isclose(ours, theirs, slack, slack, equal_nan=True)
    else:
        wrong = ours != theirs
    return wrong.any() and f"{ours[wrong][:5]}, not {theirs[wrong][:5]}, at {np.argwhere(wrong)[0]}"


@pytest.mark.parametrize("x64", [False, True], ids=["x32", "x64"])
@pytest.mark.parametrize("name", FAMILIES)
def test_results_are_xlas(name, x64):
    family = FAMILIES[name]
    function, given = whole(family)
    with jax.enable_x64(x64):
        ours = jax_jit(function)(given)
        theirs = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})(given)
    faults = [
        f"{path[0].key}{jax.tree_util.keystr(path[1:])}: {fault}"
        for (path, x), y in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs))
        if (fault := difference(x, y, family[path[0].key].tolerance))
    ]
    assert not faults, "\n".join(faults)


def test_every_primitive_has_a_rule_or_a_reason():
    public = [value for name, value in vars(primitives).items() if name.endswith("_p")]
    lacking = {
        primitive.name
        for primitive in public
        if primitive.name not in RULES
        and not any(map(private.lowered_function, private.cpu_lowerings(primitive)))
    }
    assert len(public) > 150
    assert lacking == set(WITHOUT_A_RULE)


def names_in(jaxpr):
    inner = (names_in(inner) for inner in jax.extend.core.subjaxprs(jaxpr))
    return {eqn.primitive.name for eqn in jaxpr.eqns}.union(*inner)


def test_the_table_reaches_every_rule():
    traced = (jax.make_jaxpr(f)(given) for f, given in map(whole, FAMILIES.values()))
    reached = set().union(*(names_in(closed.jaxpr) for closed in traced))
    assert set(RULES) - reached == set()
