"""Internal: NumPy's indexing, as `x[index]` and as the updates of `x.at[index]`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from functrans.api.control.loops import fori_loop
from functrans.api.eager.repeats import compiled_on_repeats
from functrans.api.mapping import vmap
from functrans.core.errors import ConcretizationTypeError, NonConcreteBooleanIndexError
from functrans.core.trace import adopt, current_trace
from functrans.core.tracer import Tracer
from functrans.core.types import Shape, Value, broadcast_shapes
from functrans.lowering.scalar import INDEX
from functrans.numpy import ufuncs
from functrans.numpy.operands import common_dtype, kind_of, operand, refuse
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.index_bounds import known_bounds
from functrans.primitives.movement.indexing import Gather, windows_at
from functrans.primitives.movement.layout import in_directions, take_ranges
from functrans.primitives.ordering.scattered_products import scatter_by
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.masks import select

MODES = (None, "promise_in_bounds", "clip", "fill", "drop")


def _entry(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, a NumPy array of booleans, or an array of integers."""
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if not isinstance(item, list | tuple | range | np.ndarray | np.generic | Tracer | bool):
        if not hasattr(item, "__array__") and not hasattr(item, "__index__"):
            raise IndexError(f"a {type(item).__name__} cannot be an index")
        item = np.asarray(item) if hasattr(item, "__array__") else operator.index(item)
    array = operand(item, INDEX if isinstance(item, list | tuple) and not item else None)
    if array.dtype.kind == "b":
        try:
            return np.asarray(array)
        except ConcretizationTypeError:
            raise NonConcreteBooleanIndexError(
                "a traced boolean index would make the result's shape depend on the data.\n"
                "Keep the shape with jnp.where(mask, x, other), or use jnp.nonzero(mask, size=n)."
            ) from None
    if array.dtype.kind not in "iu":
        raise IndexError(f"an index must be of integers or booleans, not of {array.dtype}")
    scalar = array.variable.literal if type(array) is Tracer else array
    return int(scalar) if isinstance(scalar, np.generic) else array


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.dtype.kind == "b"


class Selection:
    """An index, understood for an array of some shape."""

    def __init__(
        self, shape: Shape, index: Any, mode: str | None = None, wrap: bool = True
    ) -> None:
        mode = getattr(mode, "value", mode)  # a `lax.GatherScatterMode`
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}; choose from {MODES}")
        self.mode, self.wrap = mode, wrap
        #: The array's shape, with an axis of 1 for each scalar boolean in the index.
        self.source = list(shape)
        #: What is taken from each axis. One that has an array of indices is taken whole.
        self.ranges: list[range] = []
        self.arrays: dict[int, Value] = {}
        #: Where `arrays` are in range, if `mode` lets them be out of it.
        self.valid: Value = None
        self.sliced: list[int] = []
        entries = self._without_masks([*map(_entry, index if type(index) is tuple else (index,))])
        # NumPy puts the arrays' axes where the arrays stand if they stand together, or else first.
        fancy = [
            k
            for k, e in enumerate(entries)
            if e is not None and type(e) is not slice and e is not ...
        ]
        together, self.position = bool(fancy) and fancy[-1] - fancy[0] < len(fancy), 0
        for number, entry in enumerate(entries):
            if together and number == fancy[0]:
                self.position = len(self.sliced)
            if entry is not ...:
                self._take(entry)
        try:
            self.batch = broadcast_shapes("index", (), *(x.shape for x in self.arrays.values()))
        except ValueError as error:
            raise IndexError(str(error)) from None
        self.shape = (*self.sliced[: self.position], *self.batch, *self.sliced[self.position :])

    def _without_masks(self, entries: list[Any]) -> list[Any]:
        """One entry for each axis, besides None and the Ellipsis, which parts neighbours."""
        ellipses = [k for k, entry in enumerate(entries) if entry is ...]
        used = sum(e.ndim if _is_mask(e) else e is not None and e is not ... for e in entries)
        if len(ellipses) > 1:
            raise IndexError("an index can have only one ellipsis")
        if used > len(self.source):
            raise IndexError(
                f"too many indices: {used}, for an array of shape {tuple(self.source)}"
            )
        gap = ellipses[0] if ellipses else len(entries)
        entries[gap:gap] = [slice(None)] * (len(self.source) - used)
        result, axis = [], 0
        for entry in entries:
            if not _is_mask(entry):
                result.append(entry)
                axis += entry is not None and entry is not ...
                continue
            if not entry.ndim:
                self.source.insert(axis, 1)
                entry = entry[None]
            if entry.shape != (covered := tuple(self.source[axis : axis + entry.ndim])):
                raise IndexError(
                    f"a boolean index of shape {entry.shape} does not match the axes {covered}"
                )
            result += entry.nonzero()
            axis += entry.ndim
        return result

    def _take(self, entry: Any) -> None:
        if entry is None:
            self.sliced.append(1)
            return
        axis = len(self.ranges)
        size = self.source[axis]
        if type(entry) is slice:
            self.ranges.append(range(size)[entry])
            self.sliced.append(len(self.ranges[-1]))
        elif type(entry) is int and -size * self.wrap <= entry < size:
            self.ranges.append(range(entry % size, entry % size + 1))
        else:
            self.ranges.append(range(size))
            self.arrays[axis] = self._checked(operand(entry), axis, size)

    def _checked(self, index: Value, axis: int, size: int) -> Value:
        if type(index) is Tracer and all(0 <= edge < size for edge in known_bounds(index)):
            return index.astype(INDEX, copy=False)
        if index.dtype == np.uint64:
            index = np.minimum(index, 2**63 - 1)
        index = index.astype(INDEX, copy=False)
        if self.mode is None:
            message = f"index {{}} is out of bounds for axis {axis} with size {size}"
            message += '. To allow that, give .at[...] the mode "clip", "fill" or "drop".'
            check = Check(range(-size * self.wrap, size), IndexError, message)
            if type(index) is Tracer:
                check.on_all(index)
            elif index.size:
                # In a branch or a loop, this line may never run.
                for extreme in (np.min(np.asarray(index)), np.max(np.asarray(index))):
                    (check if current_trace().conditional else check.evaluate)(extreme)
        if self.wrap and (type(index) is Tracer or (index < 0).any()):
            index = (select if type(index) is Tracer else np.where)(index < 0, index + size, index)
        if self.mode in ("fill", "drop"):
            inside = (index >= 0) & (index < size)
            self.valid = inside if self.valid is None else self.valid & inside
        return index

    def _arranged(self, x: Value, *, back: bool = False) -> Value:
        """Move the arrays' axes from the front to where NumPy puts them, or `back`."""
        rank, before = len(self.batch), self.position
        first, second = (before, rank) if back else (rank, before)
        order = (*range(first, first + second), *range(first), *range(first + second, len(x.shape)))
        return reshaping.transpose(x, order)

    def _validity(self, rank: int) -> Value:
        valid = reshaping.with_rank(self.valid, len(self.batch))
        return reshaping.reshape(valid, valid.shape + (1,) * (rank - len(self.batch)))

    def get(self, x: Value, fill_value: Any = None) -> Value:
        x = take_ranges(reshaping.reshape(x, self.source), self.ranges)
        if self.arrays:
            if self.valid is not None and any(not x.shape[axis] for axis in self.arrays):
                return adopt(reshaping.broadcast_to(_filler(fill_value, x.dtype), self.shape))
            x = Gather(tuple(self.arrays), (1,) * len(self.arrays))(x, *self.arrays.values())
        x = reshaping.reshape(x, (*self.batch, *self.sliced))
        if self.valid is not None:
            x = select(self._validity(len(x.shape)), x, _filler(fill_value, x.dtype))
        return adopt(self._arranged(x))

    def update(self, x: Value, values: Any, combine: str, unique: bool) -> Value:
        values = _fitted(values, x.dtype, combine)
        # Knowing this saves a product's derivative a sort in every call.
        unique = unique or (combine == "mul" and self._known_to_be_unique())
        extra = len(values.shape) - len(self.shape)
        if extra > 0 and values.shape[:extra] == (1,) * extra:
            values = reshaping.reshape(values, values.shape[extra:])
        values = self._arranged(reshaping.broadcast_to(values, self.shape), back=True)
        if 0 in self.shape or (self.valid is not None and 0 in x.shape):
            return adopt(x)
        window = [1 if axis in self.arrays else len(span) for axis, span in enumerate(self.ranges)]
        values = reshaping.reshape(values, (*self.batch, *(window or [1])))
        whole, ranges = reshaping.reshape(x, self.source or [1]), self.ranges or [range(1)]
        spans = {a: span for a, span in enumerate(ranges) if span != range(whole.shape[a])}
        spans = dict(sorted({**spans, **dict.fromkeys(self.arrays, range(1))}.items()))
        spans = spans or {0: ranges[0]}
        starts = [self.arrays.get(a, INDEX.type(min(s[0], s[-1]))) for a, s in spans.items()]
        values = in_directions(values, spans, whole.ndim)
        windows, unique = windows_at(spans), unique and self.mode in (None, "promise_in_bounds")
        scatter = scatter_by(combine, windows.axes, windows.sizes, unique, windows.steps)
        write = scatter if self.valid is None else partial(scatter.only, self.valid)
        return reshaping.reshape(write(whole, values, *starts), x.shape)

    def _known_to_be_unique(self) -> bool:
        if not self.arrays:
            return True
        try:
            columns = np.broadcast_arrays(*map(np.asarray, self.arrays.values()))
        except ConcretizationTypeError:
            return False
        places = np.stack(columns, -1).reshape(-1, len(columns))
        return len(np.unique(places, axis=0)) == len(places)


def _fitted(values: Any, dtype: np.dtype, combine: str) -> Value:
    """As in NumPy, `set` may drop a fraction, but arithmetic may not."""
    kind = np.dtype(kind_of(values)).kind
    if (kind == "c" != dtype.kind) or (kind == "f" and dtype.kind in "biu" and combine != "set"):
        given = "complex" if kind == "c" else "floating"
        raise TypeError(f".at[...]: {given} values do not fit an array of {dtype}. Cast one first.")
    return operand(values, dtype)


def _filler(value: Any, dtype: np.dtype) -> Value:
    if value is None:
        limits = np.iinfo(dtype) if dtype.kind in "iu" else None
        value = (limits.min or limits.max) if limits else np.nan
    return operand(value, dtype)


def getitem(x: Any, index: Any) -> Value:
    x = operand(x)
    return Selection(x.shape, index).get(x)


class Indexer:
    """`x.at`."""

    def __init__(self, x: Any) -> None:
        self._x = operand(x)

    def __getitem__(self, index: Any) -> Place:
        return Place(self._x, index)


@compiled_on_repeats
def _updated(
    x: Value, index: Any, values: Any, combine: str, unique: bool, mode: str | None, wrap: bool
) -> Value:
    return Selection(x.shape, index, mode, wrap).update(x, values, combine, unique)


def _updater(combine: str) -> Callable[..., Value]:
    def update(
        self: Place,
        values: Any,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: str | None = None,
        out_sharding: None = None,
        wrap_negative_indices: bool = True,
    ) -> Value:
        refuse(".at[...]", out_sharding=out_sharding)
        return _updated(
            self._x, self._index, values, combine, unique_indices, mode, wrap_negative_indices
        )

    return update


class Place:
    """`x.at[index]`. Each method returns a new array.

    An index out of range raises IndexError, unless `mode` is "clip", or "fill" or "drop", which
    fill a read and drop a write. "promise_in_bounds" skips the check, and clips.
    """

    def __init__(self, x: Value, index: Any) -> None:
        self._x, self._index = x, index

    def get(
        self,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: str | None = None,
        fill_value: Any = None,
        out_sharding: None = None,
        wrap_negative_indices: bool = True,
    ) -> Value:
        refuse(".at[...]", out_sharding=out_sharding)
        mode = "fill" if mode is None and fill_value is not None else mode
        return Selection(self._x.shape, self._index, mode, wrap_negative_indices).get(
            self._x, fill_value
        )

    set, add, multiply = _updater("set"), _updater("add"), _updater("mul")
    min, max = _updater("min"), _updater("max")
    mul = multiply

    def subtract(self, values: Any, **options: Any) -> Value:
        return self.add(ufuncs.negative(_fitted(values, self._x.dtype, "add")), **options)

    def _may_repeat(self) -> bool:
        arrays = Selection(self._x.shape, self._index, "clip").arrays.values()
        return any(index.size > 1 for index in arrays)

    def _read(self, x: Value, options: dict[str, Any]) -> Value:
        """What a write would drop is read as 1, from which nothing makes a NaN."""
        fill = 1 if options.get("mode") in ("fill", "drop") else None
        return Place(x, self._index).get(**options, fill_value=fill)

    def _scaled(self, operation: Callable[..., Value], values: Any, options: dict) -> Value:
        """`operation` of each element and the product of the `values` that land on it."""
        x, dtype = self._x, common_dtype(self._x, values)
        if dtype != x.dtype or dtype.kind not in "fc":
            x = operation(x, dtype.type(1))
        at, old = partial(Place, index=self._index), self._read(x, options)
        if self._may_repeat():
            # The products are made in the elements' own places, so nothing else is touched.
            x = at(at(x).set(1, **options)).multiply(values, **options)
            values = self._read(x, options)
        return at(x).set(operation(old, operand(values, x.dtype)), **options)

    def divide(self, values: Any, **options: Any) -> Value:
        return self._scaled(ufuncs.divide, values, options)

    def power(self, values: Any, **options: Any) -> Value:
        return self._scaled(ufuncs.power, values, options)

    def apply(self, func: Callable[[Value], Value], **options: Any) -> Value:
        """Apply `func` to each selected element, once for each time that it is selected."""
        old = self._read(self._x, options)
        on_all = vmap(lambda x: operand(func(x), old.dtype))
        once = lambda x: reshaping.reshape(on_all(reshaping.reshape(x, (x.size,))), x.shape)
        if not self._may_repeat():
            return self.set(once(old), **options)
        tally = Place(reshaping.full(self._x.shape, 0, INDEX), self._index).add(1, **options)
        counts = self._read(tally, options)
        step = lambda done, x: ufuncs.pick(done < counts, once(x), x)
        return self.set(fori_loop(0, counts.max(initial=0), step, old), **options)
