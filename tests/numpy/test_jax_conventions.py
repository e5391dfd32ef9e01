"""Calls that NumPy has no answer for, with the values that JAX 0.10 gives."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import same

A, B = np.array([8, 4, 6, 1]), np.array([6, 9, 7])
CALLS = {
    "asarray": (A,), "array": (A,), "arange": (3,), "broadcast_to": (A, (2, 4)), "empty": (2,),
    "full": (2, 7), "full_like": (A, 7), "ones": (2,), "ones_like": (A,), "ravel": (A,),
    "repeat": (A, 2), "reshape": (A, (2, 2)), "zeros": (2,), "zeros_like": (A,),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_out_sharding_may_be_none_and_nothing_else(name):
    function = getattr(jnp, name)
    same(function(*CALLS[name], out_sharding=None), function(*CALLS[name]))
    with pytest.raises(NotImplementedError, match=f"{name} .* 'out_sharding'"):
        function(*CALLS[name], out_sharding="rows")


def test_updates_take_out_sharding():
    updated = jnp.zeros(2).at[1].add(3, out_sharding=None)
    assert updated.at[1].get(out_sharding=None) == 3


def test_creation_takes_the_librarys_own_device():
    (device,) = ft.devices()
    assert jnp.linspace(1, 2, 2, device=device).tolist() == [1, 2]
    assert ft.jit(lambda x: x.to_device(device))(A).tolist() == A.tolist()


def test_intersect1d_pads_its_indices_past_the_end():
    found = jnp.intersect1d(A, B, return_indices=True, size=3)
    assert [x.tolist() for x in found] == [[6, 6, 6], [2, 4, 4], [0, 3, 3]]


def test_an_empty_set_is_padded_with_zeros():
    for empty in (jnp.intersect1d(A, -B, size=2), jnp.setxor1d(A, A, size=2)):
        assert empty.tolist() == [0, 0]


@pytest.mark.parametrize("divisor", [[0.0], [0.0, 1.0], [np.inf]])
def test_polydiv_has_no_finite_remainder_where_a_term_is_not_finite(divisor):
    assert not np.isfinite(jnp.polydiv(A, np.array(divisor))[1]).any()


def test_ravel_multi_index_can_skip_its_check():
    assert jnp.ravel_multi_index((B, B), (3, 5), mode="ignore").tolist() == [36, 54, 42]


def test_the_length_of_a_bincount_overrides_its_minlength():
    assert jnp.bincount(A, minlength=5, length=3).tolist() == [0, 1, 0]


def test_float_bounds_are_truncated_unless_they_are_traced():
    total = lambda lower, upper: lax.fori_loop(lower, upper, lambda i, total: total + i, 0.0)
    assert total(0.5, 3.6) == 0 + 1 + 2
    assert ft.jit(total)(0.5, 3.6) == 0.5 + 1.5 + 2.5 + 3.5


def test_cond_takes_an_operand_for_each_branch():
    choose = ft.jit(lambda flag: lax.cond(flag, A, jnp.sum, B, jnp.max))
    assert (choose(True), choose(False)) == (19, 9)


def test_operands_may_be_passed_by_name():
    assert (lax.sub(y=1, x=5), lax.neg(x=2), jnp.gcd(x1=4, x2=6)) == (4, -2, 2)
    assert [x.tolist() for x in lax.unstack(A.reshape(2, 2), 1)] == [[8, 6], [4, 1]]
