"""Scalar expressions: how a primitive tells the compiler what one element is.

An `Expr` has no vector width. The compiler decides later how many lanes it stands for.
Operands of one operation share a dtype, and Python numbers take that of their partner.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

BOOL = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)


def _binary(op: str, *, swap: bool = False, test: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        other = self.like(other)
        return Expr(op, (other, self) if swap else (self, other), BOOL if test else self.dtype)

    return method


class Expr:
    """One real, integer or boolean operation. Nodes compare by identity; use `eq` for values.

    Integer `/`, `%` and shifts are the machine's: they truncate, and the caller must rule out
    a zero divisor, an overflowing quotient and an oversized count.
    """

    __slots__ = ("args", "dtype", "info", "op")
    __array_ufunc__ = None

    def __init__(self, op: str, args: tuple[Expr, ...], dtype: np.dtype, info: Any = None) -> None:
        self.op, self.args, self.dtype, self.info = op, args, dtype, info

    def like(self, value: Any) -> Expr:
        """`value` as an expression of this one's dtype."""
        return value if type(value) is Expr else Expr("const", (), self.dtype, value)

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swap=True)
    __mod__ = _binary("rem")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("shr")
    __lt__, __gt__ = _binary("lt", test=True), _binary("lt", swap=True, test=True)
    __le__, __ge__ = _binary("le", test=True), _binary("le", swap=True, test=True)
    eq, ne = _binary("eq", test=True), _binary("ne", test=True)
    # These two propagate NaN, as NumPy's do.
    minimum, maximum = _binary("min"), _binary("max")
    copysign = _binary("copysign")

    def __bool__(self) -> bool:
        raise TypeError("an Expr has no value while it is being built: use select")

    def __neg__(self) -> Expr:
        return self.unary("neg")

    def __invert__(self) -> Expr:
        return self.unary("not")

    def __abs__(self) -> Expr:
        return self.unary("abs")

    def unary(self, op: str) -> Expr:
        """An instruction by name: sqrt, floor, ceil, trunc, rint, ctpop or ctlz."""
        return Expr(op, (self,), self.dtype)

    def cast(self, dtype: DTypeLike) -> Expr:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        return self.ne(0) if dtype == BOOL else Expr("cast", (self,), dtype)

    def bitcast(self, dtype: DTypeLike) -> Expr:
        return Expr("bitcast", (self,), np.dtype(dtype))


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    """A complex number."""

    real: Expr
    imag: Expr

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.real.dtype, np.complex64)

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> Pair:
        return Pair(-self.real, -self.imag)

    def __mul__(self, other: Pair) -> Pair:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Pair(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Pair) -> Pair:
        # Smith's method: scale by the divisor's larger part, whose square could overflow.
        wide = abs(other.real) >= abs(other.imag)
        large, small = select(wide, other.real, other.imag), select(wide, other.imag, other.real)
        a, b = select(wide, self.real, self.imag), select(wide, self.imag, self.real)
        ratio = small / large
        scale = 1 / (large + small * ratio)
        imag = select(wide, b - a * ratio, a * ratio - b)
        by_zero = Pair(self.real / abs(large), self.imag / abs(large))
        return select(
            large.eq(0) & small.eq(0), by_zero, Pair((a + b * ratio) * scale, imag * scale)
        )

    def eq(self, other: Pair) -> Expr:
        return self.real.eq(other.real) & self.imag.eq(other.imag)

    def ne(self, other: Pair) -> Expr:
        return ~self.eq(other)

    def __lt__(self, other: Pair) -> Expr:
        return self._precedes(other, self.imag < other.imag)

    def __le__(self, other: Pair) -> Expr:
        return self._precedes(other, self.imag <= other.imag)

    def _precedes(self, other: Pair, on_a_tie: Expr) -> Expr:
        ordered = self.imag.eq(self.imag) & other.imag.eq(other.imag)
        return (self.real < other.real) & ordered | self.real.eq(other.real) & on_a_tie


#: An `Expr` or a `Pair`. Most rules treat the two alike.
Element: TypeAlias = Any


def parts(x: Element) -> tuple[Expr, ...]:
    return (x.real, x.imag) if type(x) is Pair else (x,)


def part_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def constant(value: Any, dtype: DTypeLike) -> Element:
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        value, part = complex(value), part_dtype(dtype)
        return Pair(constant(value.real, part), constant(value.imag, part))
    return Expr("const", (), dtype, value)


def convert(x: Element, dtype: np.dtype) -> Element:
    """NumPy's `astype`, which drops an imaginary part."""
    if dtype.kind == "c":
        part = part_dtype(dtype)
        imag = x.imag.cast(part) if type(x) is Pair else constant(0, part)
        return Pair(parts(x)[0].cast(part), imag)
    if type(x) is Pair:
        return x.real.ne(0) | x.imag.ne(0) if dtype == BOOL else x.real.cast(dtype)
    return x.cast(dtype)


def select(condition: Expr, yes: Any, no: Any) -> Element:
    if type(yes) is Pair:
        return Pair(select(condition, yes.real, no.real), select(condition, yes.imag, no.imag))
    typed = yes if type(yes) is Expr else no
    return Expr("select", (condition, typed.like(yes), typed.like(no)), typed.dtype)


def fma(a: Any, b: Any, c: Any) -> Expr:
    """`a * b + c`, rounded once on every target."""
    typed = next(x for x in (a, b, c) if type(x) is Expr)
    return Expr("fma", (typed.like(a), typed.like(b), typed.like(c)), typed.dtype)


def maths(name: str, *args: Expr) -> Expr:
    """The function `name` of `compiler.emit.maths`, on real floats."""
    return Expr("maths", args, args[0].dtype, name)


def ufunc(path: str, args: Sequence[Element], dtype: np.dtype) -> Element:
    """The native inner loop of a library's ufunc, such as "scipy.special.gammaln"."""
    types = "".join(x.dtype.char for x in args) + dtype.char
    part = part_dtype(dtype)
    call = Expr("ufunc", tuple(p for x in args for p in parts(x)), part, (path, types))
    if dtype.kind == "c":
        return Pair(Expr("part", (call,), part, 0), Expr("part", (call,), part, 1))
    return Expr("part", (call,), dtype, 0)


def unless_rare(usual: Expr, rare: Expr, path: str, *args: Expr) -> Expr:
    """`usual`, or where `rare` holds the ufunc `path` of `args`, which costs nothing elsewhere."""
    types = "".join(x.dtype.char for x in (*args, usual))
    return Expr("rare", (usual, rare, *args), usual.dtype, (path, types))


def in_order(roots: Iterable[Expr], visit: Callable[[Expr], None] | None = None) -> list[Expr]:
    """Every node under `roots`, operands first. `visit` may rewrite a node's operands on entry."""
    order: list[Expr] = []
    finished: dict[Expr, bool] = {}
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if node not in finished:
            finished[node] = False
            if visit:
                visit(node)
            stack += [arg for arg in reversed(node.args) if arg not in finished]
        elif not finished[stack.pop()]:
            finished[node] = True
            order.append(node)
    return order
