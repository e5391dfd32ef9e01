"""The vector steps of the quicksort: bitonic networks and partitioning, in generic LLVM IR.

Keys are signed integers, or floats other than NaN.
"""

from collections.abc import Iterable

import numpy as np

from functrans.compiler.emit.instructions import load, operate, store
from functrans.compiler.emit.ir import Function, Reg, literal, type_name, type_suffix
from functrans.compiler.runtime import native
from functrans.lowering.scalar import INDEX

_WORD = np.dtype(np.int32)


def _extreme(f: Function, op: str, x: Reg, y: Reg) -> Reg:
    """The "min" or "max", without the cost of looking for NaN."""
    if x.dtype.kind != "f":
        return operate(f, op, x, y)
    symbol = f"llvm.{op}num.{type_suffix(x.dtype, x.lanes)}"
    callee = f.module.declare(symbol, x.type, [x.type, x.type])
    return x._replace(name=f.pure(f"call nnan nsz {x.type} {callee}({x}, {y})"))


class Vectors:
    """Writes routines for one type of key. A block is as many keys as sort within registers."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        # Partitioning has a table with an entry for each subset of the lanes.
        self.lanes = min(8, native.target().vector_bytes // dtype.itemsize)
        self.height = 8
        self.block = self.height * self.lanes

    def _load(self, f: Function, keys: str, count: int) -> list[Reg]:
        rows = (f.offset(keys, row * self.lanes, type_name(self.dtype)) for row in range(count))
        return [load(f, row, self.dtype, self.lanes) for row in rows]

    def _store(self, f: Function, keys: str, vectors: Iterable[Reg]) -> None:
        for row, x in enumerate(vectors):
            store(f, f.offset(keys, row * self.lanes, type_name(self.dtype)), x)

    def _compare(self, f: Function, vectors: list[Reg], mask: int, upper: int) -> list[Reg]:
        """Pair each position `p` with `p ^ mask`. The one with the bit `upper` gets the greater."""
        lanes, result = self.lanes, []
        for row, x in enumerate(vectors):
            y = vectors[row ^ mask // lanes]
            y = f.shuffle(y, y, [lane ^ mask % lanes for lane in range(lanes)])
            picks = [lane + lanes * bool(row * lanes + lane & upper) for lane in range(lanes)]
            result.append(f.shuffle(_extreme(f, "min", x, y), _extreme(f, "max", x, y), picks))
        return result

    def sort_block(self, f: Function, keys: str) -> None:
        # Rank the keys down the columns, where most comparisons need no shuffle, then transpose.
        def position(rank: int) -> int:
            return rank % self.height * self.lanes + rank // self.height

        vectors = self._load(f, keys, self.height)
        for level in range(self.block.bit_length() - 1):
            vectors = self._compare(f, vectors, position((2 << level) - 1), position(1 << level))
            for bit in reversed(range(level)):
                vectors = self._compare(f, vectors, position(1 << bit), position(1 << bit))
        for _ in range(self.lanes.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2]))
            halves = range(0, 2 * self.lanes, 2), range(1, 2 * self.lanes, 2)
            vectors = [f.shuffle(x, y, half) for half in halves for x, y in pairs]
        self._store(f, keys, vectors)

    def sort_bitonic_block(self, f: Function, keys: str) -> None:
        vectors = self._load(f, keys, self.height)
        for bit in reversed(range(self.block.bit_length() - 1)):
            vectors = self._compare(f, vectors, 1 << bit, 1 << bit)
        self._store(f, keys, vectors)

    def compare_blocks(self, f: Function, low: str, high: str, *, mirrored: bool) -> None:
        """Pair the keys of two blocks, and leave the lesser of each pair in `low`."""
        name, mask = type_name(self.dtype), 2 * self.lanes - 1 if mirrored else self.lanes
        for row in range(self.height):
            other = self.height - 1 - row if mirrored else row
            places = f.offset(low, row * self.lanes, name), f.offset(high, other * self.lanes, name)
            pair = [load(f, place, self.dtype, self.lanes) for place in places]
            for place, x in zip(places, self._compare(f, pair, mask, self.lanes)):
                store(f, place, x)

    def split(
        self, f: Function, source: str, low: str, high: str, pivot: Reg, ties: Reg, *, count: int
    ) -> Reg:
        """Deal `count` vectors out upward from `low` and downward from `high`.

        Returns how many went low: those under the pivot, and those equal to it if `ties`.
        Whole vectors are stored at both ends, so each needs room for all the keys.
        """
        name, table, total = type_name(self.dtype), self._orders(f), f.slot("i64")
        vectors = self._load(f, source, count)
        for test, wanted in (("lt", operate(f, "not", ties)), ("le", ties)):
            with f.when(wanted.name):
                gone = literal(0)
                for row, x in enumerate(vectors):
                    lesser = operate(f, test, x, pivot)
                    bits = f.pure(f"bitcast {lesser} to i{self.lanes}")
                    subset = Reg(f.pure(f"zext i{self.lanes} {bits} to i64"), INDEX)
                    x = self._permute(f, x, table, subset)
                    store(f, f.offset(low, gone.name, name), x)
                    top = f.offset(high, -(row + 1) * self.lanes, name)
                    store(f, f.offset(top, gone.name, name), x)
                    gone = operate(f, "add", gone, operate(f, "ctpop", subset))
                store(f, total, gone)
        return load(f, total, INDEX)

    def _orders(self, f: Function) -> str:
        """For each subset of the lanes, the order of 32-bit words that puts that subset first."""
        words = np.arange(self.lanes * self.dtype.itemsize // 4).reshape(self.lanes, -1)
        chosen = np.arange(2**self.lanes)[:, None] >> np.arange(self.lanes) & 1
        orders = words[np.argsort(-chosen, stable=True)].ravel()
        entries = ", ".join(f"i32 {word}" for word in orders)
        name, kind = f"@orders.{self.dtype}", f"[{orders.size} x i32]"
        f.module.definitions.append(f"{name} = weak_odr constant {kind} [{entries}], align 64")
        return name

    def _permute(self, f: Function, x: Reg, table: str, entry: Reg) -> Reg:
        """LLVM has no shuffle by a variable, but makes one instruction of this where it can."""
        count = self.lanes * self.dtype.itemsize // 4
        kind = type_name(_WORD, count)
        # Volatile, or the optimiser reads the entry word by word and the pattern is lost.
        place = f.offset(table, entry.name, kind)
        order = Reg(f.let(f"load volatile {kind}, ptr {place}"), _WORD, count)
        words = f.pure(f"bitcast {x} to {kind}")
        picks = (f"extractelement {kind} {words}, {f.lane(order, i)}" for i in range(count))
        permuted = f.pack([Reg(f.pure(pick), _WORD) for pick in picks])
        return x._replace(name=f.pure(f"bitcast {permuted} to {x.type}"))
