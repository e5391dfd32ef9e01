"""The loop IR's printer, and faults planted for its verifier."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule.verifying import MalformedBlock, verify
from functrans.lowering.index import Affine, Counter
from functrans.lowering.scalar import Expr
from tests.compiler.shape_of import array, nests, program


def test_a_fused_sum_reads_as_its_loop():
    text = ft.jit(lambda x: jnp.exp(x[1:]).sum()).lower(np.ones(65)).as_text("loops")
    head, loop, *body = text.splitlines()
    assert head == "program(b0: f64[65]) -> (b1):" and loop.startswith("  for i0 in 0..64, ")
    assert [line.strip() for line in body] == ["v0 = b0[i0 + 1]", "v1 = exp(v0)", "b1[0] add= v1"]


def test_every_kind_of_step_is_printed():
    def f(x, i):
        step = lambda x: lax.cond(x[i] > 0, jnp.sort, lambda x: x.at[i].set(1.0), x)
        settle = lambda x: lax.while_loop(lambda x: x < 9, jnp.exp, x)
        return x, ft.vmap(settle)(lax.fori_loop(0, 3, lambda _, x: step(x), x))

    text = ft.jit(f).lower(np.ones(500), 3).as_text("loops")
    for part in ("loop on", "switch", "case 1", "call sort", "copy", "parts of", "clamp("):
        assert part in text


def overlap(block):
    block.offsets.update(dict.fromkeys(block.offsets, 0))


def write_to_the_input(block):
    nests(block)[0].sinks[0].buffer.home = block.inputs[0]


def changing_the_sink(**changes):
    def plant(block):
        sinks = nests(block)[0].sinks
        sinks[0] = sinks[0]._replace(**{k: change(sinks[0]) for k, change in changes.items()})

    return plant


@pytest.mark.parametrize(
    ("plant", "fault"),
    [
        (overlap, "overlap"),
        (write_to_the_input, "writes to an input"),
        (changing_the_sink(offset=lambda sink: sink.offset + 1), "may leave"),
        (changing_the_sink(offset=lambda sink: Affine({Counter(2): 1})), "another nest"),
        (changing_the_sink(value=lambda sink: sink.value + sink.value.cast("f")), "mixes"),
        (changing_the_sink(value=lambda sink: Expr("request", (), sink.value.dtype)), "answered"),
    ],
)
def test_the_verifier_finds(plant, fault):
    block = program(lambda x: jnp.sort(jnp.exp(x)) * 2, array(1000)).block
    verify("memory", block)
    plant(block)
    with pytest.raises(MalformedBlock, match=fault):
        verify("memory", block)
