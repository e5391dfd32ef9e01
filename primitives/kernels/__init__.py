"""The Numba kernels behind tanh, sorting, cumprod and sparse matrices. Internal.

Each function here describes a launch on arrays that are C-contiguous and not empty. The symbol
"kernel:MODULE.FACTORY:ARGUMENTS" is built when it is first resolved, so nothing loads Numba
until then.

`maps`, `scans`, `sorting`, `selection`, `quicksort`, `matrices`, `sparse` and `graphs` hold the
factories, `vectors` the quicksort's SIMD steps, `building` the bridge to Numba, and `loading` the
cache.
"""

import numpy as np
from numpy.typing import DTypeLike

from functrans.compiler.runtime.symbols import resolver
from functrans.lowering.tasks import Launch, Task
from functrans.transforms.primitives.sums import accumulator

__all__ = [
    "argsort",
    "colour",
    "cumulative",
    "elementwise",
    "greatest",
    "ranked",
    "reach",
    "recurrence",
    "sort",
    "sparse_product",
]

#: The elements in one unit of elementwise work.
CHUNK = 1024
#: The chains in one unit of a scan, along the last axis and along any other.
ROWS, COLUMNS = 4, 512
#: The rows in one unit of a sparse product.
SPARSE_ROWS = 256
#: Rows up to this long are sorted by comparing every pair.
SHORT_ROW = 16
#: The size of the record that scratch holds for each piece of a row being sorted.
PIECE_WORDS = 5

#: Selection tests this many elements at once, to skip those that it does not want.
STRETCH = 32


@resolver("kernel")
def _address(factory: str, *arguments: str) -> int:
    from functrans.primitives.kernels.loading import load

    return load(factory, *arguments)["kernel"]


def _code(dtype: DTypeLike, kinds: str) -> str:
    """One character for a dtype, the same for aliases such as long and long long."""
    dtype = np.dtype(dtype)
    if dtype.kind not in kinds or dtype.char in "egG" or not dtype.isnative:
        raise TypeError(f"this kernel does not take arrays of {dtype}")
    return np.dtype(dtype.str).char


def elementwise(name: str, dtype: DTypeLike, size: int) -> Launch:
    """The function `name` of `compiler.emit.maths`, such as "tanh" or "sech2"."""
    symbol = f"kernel:maps.elementwise:{name}:{_code(dtype, 'f')}"
    return Launch((Task(symbol, -(-size // CHUNK), size * np.dtype(dtype).itemsize // 5),), (size,))


def cumulative(
    op: str, dtype: DTypeLike, outer: int, length: int, inner: int, reverse: bool, exclusive: bool
) -> Launch:
    """The running "add", "mul", "max" or "min" along the middle axis, taken strictly in order."""
    arithmetic = op in ("add", "mul")
    code = _code(dtype, "biufc" if arithmetic else "biuf")
    if arithmetic and np.dtype(code).kind == "i":
        # The same bits, and Numba takes it that signed sums never overflow.
        code = code.upper()
    state = accumulator(np.dtype(code), length).char if op == "add" else code
    return _scan(f"cumulative:{op}:{code}:{state}", outer, length, inner, reverse, exclusive)


def recurrence(dtype: DTypeLike, outer: int, length: int, inner: int, reverse: bool) -> Launch:
    """`h[0] = b[0]` and `h[i] = a[i] * h[i-1] + b[i]` along the middle axis of `a` and `b`."""
    code = _code(dtype, "fc")
    state = accumulator(np.dtype(code), length).char
    return _scan(f"recurrence:{code}:{state}", outer, length, inner, reverse, False)


def _scan(name: str, outer: int, length: int, inner: int, reverse: bool, exclusive: bool) -> Launch:
    is_by_rows = inner == 1 and outer >= ROWS
    units = -(-outer // ROWS) if is_by_rows else outer * -(-inner // COLUMNS)
    task = Task(f"kernel:scans.{name}", units, outer * length * inner)
    return Launch((task,), (outer, length, inner, int(reverse), int(exclusive)))


def sort(dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    """Each row in the order that `argsort` gives."""
    return _sorting("values", dtype, outer, length, descending)


def argsort(dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    """The int64 indices that sort each row. Ties keep their order, and NaN is greatest."""
    return _sorting("indices", dtype, outer, length, descending)


def key_dtype(result: str, dtype: np.dtype) -> np.dtype:
    """What the quicksort sees when `dtype` is sorted for its "values" or its "indices"."""
    if result == "indices" or dtype.kind == "c":
        return np.dtype(np.float64)
    return dtype if dtype.kind == "f" else np.dtype(f"i{max(4, dtype.itemsize)}")


def _sorting(result: str, dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    code = _code(dtype, "biufc").replace("?", "B")
    dtype, size = np.dtype(code), outer * length
    if length <= SHORT_ROW and dtype.kind != "c":
        task = Task(f"kernel:sorting.count:{result}:{code}", outer, size * (2 + length // 8))
        return Launch((task,), (length, int(descending)))

    # Halve long rows, one task for each halving, until there are pieces for many threads.
    halvings = min((63 // outer).bit_length(), (length >> 15).bit_length())
    pieces, key = outer << halvings, key_dtype(result, dtype)
    quicksort = f"kernel:quicksort.quicksort:{key.char}"
    by_value = result == "values" and dtype.kind != "c"
    before, after = ("encode", "decode") if by_value else (f"pack:{result}", f"unpack:{result}")
    tasks = (
        Task(f"kernel:sorting.{before}:{code}", outer, size // 2),
        *(Task(quicksort, outer << level, size // 2) for level in range(halvings)),
        Task(quicksort, pieces, size * length.bit_length() // 3),
        Task(f"kernel:sorting.{after}:{code}", outer, size // 2),
    )
    # Keys are sorted in the output if they fit it exactly.
    fits = result == "indices" or (by_value and key.itemsize == dtype.itemsize)
    scratch_bytes = 8 * PIECE_WORDS * pieces + (0 if fits else size * key.itemsize)
    return Launch(tasks, (length, int(descending), outer, pieces), scratch_bytes)


def ranked(dtype: DTypeLike, outer: int, length: int, count: int, whole: bool) -> Launch:
    """For each row, what `argsort` has at each of its `count` ranks, which are a second input.

    If `whole`, there is one rank, and the result is all the row's indices, partitioned there.
    """
    symbol = f"kernel:selection.ranked:{_code(dtype, 'biuf').replace('?', 'B')}"
    task = Task(symbol, outer, outer * length * (2 + count))
    return Launch((task,), (length, count, int(whole)), 8 * outer * length)


def greatest(dtype: DTypeLike, outer: int, length: int, count: int) -> Launch:
    """The indices, in order, of the `count` greatest elements of each row. Early ones win ties."""
    symbol = f"kernel:selection.greatest:{_code(dtype, 'biuf').replace('?', 'B')}"
    capacity = min(2 * count + 2 * STRETCH, length)
    task = Task(symbol, outer, outer * (length // 2 + 20 * capacity))
    return Launch((task,), (length, count, capacity), 3 * 8 * outer * capacity)


def sparse_product(
    dtype: DTypeLike, count: int, m: int, n: int, nnz: int, width: int, transposed: bool
) -> Launch:
    """`count` matrices of `m` by `n`, or their transposes, each times `width` columns."""
    name = "transposed_product" if transposed else "product"
    units = count if transposed else count * -(-m // SPARSE_ROWS)
    task = Task(f"kernel:sparse.{name}:{_code(dtype, 'fc')}", units, count * (nnz + m) * width)
    return Launch((task,), (m, n, nnz, width))


def reach(nodes: int, wanted: int, sources: int, room: int, budget: int) -> Launch:
    """The sources that each wanted node of a graph with no cycle reaches.

    The inputs are the graph, the wanted nodes, a pool with `room`, and where each node's set begins
    in the pool and its size, which is -1 until it is known. It writes to the last three. The result
    is 0 if the room ran out, or it has read more than `budget` members of sets.
    """
    task = Task("kernel:graphs.reach", 1, nodes)
    return Launch((task,), (nodes, wanted, sources, room, budget), 16 * nodes)


def colour(m: int, n: int, count: int, symmetric: bool) -> Launch:
    """A colour for each of `n` columns, given their rows and then an order of `count` of them.

    Two columns share a colour only if they share no row or, if `symmetric`, only rows whose own
    columns have earlier colours. Columns that are left out get -1. The order is overwritten.
    """
    return Launch((Task("kernel:graphs.colour", 1, n),), (m, n, count, int(symmetric)), 8 * m)
