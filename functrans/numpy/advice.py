"""Internal: what to write instead, when Python or a library needs the value of a tracer."""

from __future__ import annotations

import importlib
import sys
import traceback
from itertools import takewhile
from types import FrameType, FunctionType

from functrans.core import errors
from functrans.core.tracer import Tracer

_INDEX = "To index a NumPy array with a traced value, write jnp.asarray(array)[index]."
_STORE = (
    "A NumPy array cannot hold it. For d[i] = x, make d from a traced array, as in "
    "d = np.zeros_like(y), or write d = jnp.zeros(n) and then d = d.at[i].set(x)."
)
_GENERAL = {
    errors.TracerBoolConversionError: "Choose with jnp.where or lax.cond, or loop with "
    "lax.while_loop. For max(a, b) and min(a, b), write jnp.maximum(a, b) and jnp.minimum(a, b).",
    errors.TracerIntegerConversionError: "Shapes must be known while tracing. For a slice with a "
    f"traced start, use lax.dynamic_slice. {_INDEX}",
    errors.TracerArrayConversionError: "Use functrans.numpy on it: write jnp.array([a, b]) for "
    "np.array([a, b]) or a list of traced values, jnp.asarray(x) for np.asarray(x), and "
    f"jnp.dot(array, x) for array.dot(x).\n{_STORE}",
    errors.ConcretizationTypeError: "Keep it as an array, and use functrans.numpy on it: write "
    f"jnp.sin(x) for math.sin(x), and x.astype(float) for float(x).\n{_STORE}",
}
_PACKAGES = {
    "pandas": "A pandas Series or DataFrame cannot hold traced values. Take its array first: "
    "write p * series.to_numpy() for p * series.",
    "matplotlib": "Return the array from the transformed function, and plot it outside.",
    "scipy.sparse": "SciPy's sparse matrices do not take traced values. Convert one with "
    "functrans.sparse.from_scipy, or make one with functrans.sparse.from_triplets.",
    "numpy.ma.": "A masked array cannot hold traced values. Write masked.filled(0), or pass the "
    "mask to jnp.where.",
    "numpy.polynomial": "Write jnp.polyval(coefficients[::-1], x).",
}
_LIBRARIES = ("functrans", "numpy", "scipy", "pandas", "matplotlib")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _library_call() -> FrameType | None:
    """The frame of the library function that the user's line called, unless that is ours."""
    stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = [*takewhile(lambda f: _module(f).partition(".")[0] in _LIBRARIES, stack)]
    return next((f for f in reversed(inside) if not _module(f).startswith("functrans")), None)


def instead_of(module: str, name: str) -> str:
    """What stands in for a function of NumPy or SciPy. `name` may be like "norm.pdf"."""
    try:
        ours = importlib.import_module(f"functrans.{module}")
    except ModuleNotFoundError:
        ours = None
    first, _, rest = name.partition(".")
    if ours and first in ours.__all__ and (not rest or rest in dir(getattr(ours, first))):
        return f"Write functrans.{module}.{name} for {module}.{name}."
    return (
        f"functrans has no {module}.{name}. Write it with functrans.numpy, or call it through "
        "functrans.pure_callback, with custom_jvp for its derivative."
    )


def _known_as(owner: object, module: str) -> str:
    """An object such as `np.r_` goes by its name in the module, and any other by its class."""
    members = getattr(sys.modules.get(module), "__dict__", {})
    return next((name for name, x in members.items() if x is owner), type(owner).__name__)


def advise(x: Tracer, error: type[errors.ConcretizationTypeError]) -> str:
    if frame := _library_call():
        module, name = _module(frame), frame.f_code.co_name
        for package, advice in _PACKAGES.items():
            if module.startswith(package) and not module.startswith("scipy.sparse.linalg"):
                return advice
        public = ".".join(takewhile(lambda part: part[0] != "_", module.split(".")))
        public = public.removesuffix(".lib")
        if "self" in frame.f_locals:
            owner = frame.f_locals["self"]
            # SciPy's distributions are objects of one class, which know their names.
            known_as = getattr(getattr(owner, "dist", owner), "name", _known_as(owner, public))
            is_call = name.startswith("__") or name == "wrapped"  # As under SCIPY_ARRAY_API=1.
            name = known_as if is_call else f"{known_as}.{name}"
            name = name.replace("_gen.", ".")
        elif not hasattr(sys.modules.get(public), name):
            # A decorator's frame, which holds the function that the user named.
            held = (f.__name__ for f in frame.f_locals.values() if isinstance(f, FunctionType))
            name = next((n for n in held if hasattr(sys.modules.get(public), n)), name)
        if public != "scipy" and not name.startswith("_"):
            return f"{public}.{name} needs plain arrays. {instead_of(public, name)}"
    indexes = error is errors.TracerArrayConversionError and x.dtype.kind in "biu"
    return f"{_INDEX}\n" * indexes + _GENERAL[error]
