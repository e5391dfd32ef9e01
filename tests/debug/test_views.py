"""Progress bars, profiles and pictures."""

import io
import linecache
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import debug, lax


def bar():
    return {"file": io.StringIO(), "bar_format": "{n}/{total}", "mininterval": 0, "miniters": 1}


def shown(options):
    return list(dict.fromkeys(re.findall(r"\d+/\d+", options["file"].getvalue())))


def test_a_scan_moves_its_bar_and_keeps_its_derivative(run):
    options = bar()
    product = lambda xs: debug.scan(lambda c, x: (c * x, c), 1.0, xs, updates=3, **options)[0]
    xs = np.arange(1.0, 11.0)
    np.testing.assert_allclose(run(ft.grad(product))(xs), xs.prod() / xs)
    assert shown(options) == ["0/10", "4/10", "8/10", "10/10"]


def test_each_call_of_a_loop_with_traced_bounds_has_its_own_bar():
    options = bar()
    total = lambda n, x: debug.fori_loop(2, n, lambda i, c: c + i, x, updates=2, **options)
    f = ft.jit(ft.vmap(total, (None, 0)))
    assert [f(n, np.arange(2)).tolist() for n in (6, 4, 0)] == [[14, 15], [5, 6], [0, 1]]
    assert shown(options) == ["0/4", "2/4", "4/4", "0/2", "1/2", "2/2", "0/0"]


def model(x):
    y = jnp.sort(x)

    def step(_, y):
        return jnp.sin(y) * 2 + 1

    return lax.fori_loop(0, 7, step, y)


def test_a_profile_leads_to_the_users_lines():
    profile = debug.profile(model, np.linspace(0, 1, 1000))
    text = lambda row: linecache.getline(*row.lines[0]).strip()
    found = {(row.what, row.depth, row.runs, text(row)) for row in profile.rows}
    assert found >= {
        ("sort", 0, 1, "y = jnp.sort(x)"),
        ("loop", 0, 1, "return lax.fori_loop(0, 7, step, y)"),
        ("fused loop 1000", 1, 7, "return jnp.sin(y) * 2 + 1"),
    }
    assert re.search(r"7 +fused loop 1000 +test_views\.py:\d+ +return jnp\.sin", str(profile))


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.needs("dot")
def test_a_notebook_gets_loops_and_fused_groups():
    closed = ft.make_jaxpr(model)(np.ones(1000))
    for jaxpr in (closed, closed.jaxpr):
        starts = {" ".join(text.split()[:3]) for text in texts(jaxpr._repr_svg_())}
        assert {"fused loop 1000", "sin f64[1000]", "carry f64[1000]"} <= starts
    assert re.search(r'label="while.*fused loop 1000.*sin', debug.draw(closed).source, re.S)
    traced = debug.draw(closed, fused=False).source
    assert "scan" in traced
    assert "fused" not in traced


@pytest.mark.needs("dot")
def test_files(tmp_path):
    f = lambda x: lax.cond(x > 0, ft.jit(jnp.sin), lambda x: 2.0, x)
    debug.draw(closed := ft.make_jaxpr(f)(1.0), tmp_path / "f.png")
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    debug.draw(closed, tmp_path / "f.svg", fused=False)
    assert {"case 0", "case 1"} <= set(texts((tmp_path / "f.svg").read_text("utf-8")))
    with pytest.raises(ValueError, match="suffix"):
        debug.draw(closed, tmp_path / "f")


@pytest.mark.needs("dot")
@pytest.mark.parametrize("name", ['"];a->b[label="', "<<script>x</script>>", r"\N&lt;é\\", 'a\\"'])
def test_a_users_text_stays_text(name):
    f = eval(compile("lambda x: x * x", name.replace("/", "") + ".py", "eval"))
    assert name.replace("/", "") + ".py:1" in texts(ft.make_jaxpr(f)(1.0)._repr_svg_())


def test_a_huge_jaxpr_is_not_drawn():
    closed = ft.make_jaxpr(lambda x: [x + k for k in range(1, 1002)])(1.0)
    assert closed._repr_svg_() is None
    with pytest.raises(ValueError, match="1001 equations"):
        debug.draw(closed)


def test_without_dot_a_notebook_gets_text(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    closed = ft.make_jaxpr(jnp.sin)(1.0)
    with pytest.warns(UserWarning, match="`dot`"):
        assert closed._repr_svg_() is None
    assert "sin" in debug.draw(closed).source
    with pytest.raises(RuntimeError, match="dot"):
        debug.draw(closed, tmp_path / "f.svg")
    assert not (tmp_path / "f.svg").exists()


def test_a_missing_extra_is_named(monkeypatch):
    for module in ("graphviz", "tqdm.auto"):
        monkeypatch.setitem(sys.modules, module, None)
    closed = ft.make_jaxpr(jnp.sin)(1.0)
    with pytest.raises(ImportError, match=r'pip install "functrans\[graph\]"'):
        debug.draw(closed)
    with pytest.warns(UserWarning, match=r"functrans\[graph\]"):
        assert closed._repr_svg_() is None
    with pytest.raises(ImportError, match=r"functrans\[progress\]"):
        debug.fori_loop(0, 1, lambda i, x: x, 0)
