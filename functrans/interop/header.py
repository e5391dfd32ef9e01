"""The C header of an exported function, and the names that may stand in it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from functrans.core.types import ArrayType

if TYPE_CHECKING:
    from functrans.sparse import Pattern

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = """
    I EOF NULL NAN INFINITY HUGE_VAL assert complex errno imaginary linux noreturn std stderr stdin
    stdout unix
"""
#: Besides those: what the compiler keeps for itself, and the names of <stdint.h> and <math.h>.
_RESERVED = re.compile(
    "|".join((_KEYWORDS + _MACROS).split())
    + r"|_[A-Z_]\w*|M_[A-Z0-9_]+|(u?int\w*|size|ptrdiff)_t|(U?INT\w*|SIZE|PTRDIFF)_(MIN|MAX)"
)
#: A function with one of these names would replace the C library's, even in the object's own calls.
_LIBRARY = re.compile(
    r"c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt|abs)[fl]?|mem(cpy|move|set|cmp)|bzero|main"
    r"|(atan2|cbrt|ceil|copysign|erfc?|exp2|expm1|fabs|fdim|floor|fma|fmax|fmin|fmod|frexp|hypot"
    r"|ldexp|[lt]gamma|log(2|10|1p)|modf|nearbyint|nextafter|remainder|rint|round|trunc|sincos)[fl]?"
    r"|(m|c|re)alloc|free|abort|exit|qsort|rand|time|clock|[fs]?printf|puts"
)


class Parameter(NamedTuple):
    #: As the user would write it, such as "params['w'][0]".
    place: str
    type: ArrayType
    is_result: bool


class Indices(NamedTuple):
    """One array of a sparse matrix's pattern, which the object shows as `symbol`."""

    symbol: str
    array: np.ndarray
    meaning: str


def index_arrays(name: str, patterns: Sequence[tuple[str, Pattern]]) -> list[Indices]:
    """`patterns` has the place and pattern of each sparse matrix that is passed or returned."""
    arrays, stems = [], _identifiers([place for place, _ in patterns], set())
    for (place, p), stem in zip(patterns, stems):
        matrix = f"{place}, a sparse matrix of shape {p.shape}"
        arrays += [
            Indices(f"{name}_{stem}_rows", p.rows, f"The row of each entry of {matrix}."),
            Indices(f"{name}_{stem}_columns", p.columns, "The column of each entry."),
            Indices(f"{name}_{stem}_starts", p.starts, "The first entry of each row, and the end."),
        ]
    return arrays


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w{0,199}", name, re.ASCII):
        raise ValueError(
            f"the name {name!r:.60} is not a C identifier. Use up to 200 ASCII letters, digits "
            "and underscores, and start with a letter."
        )
    if _RESERVED.fullmatch(name) or _LIBRARY.fullmatch(name):
        raise ValueError(f"the name {name!r} already means something in C or C++. Choose another.")


def _identifiers(places: Sequence[str], taken: set[str]) -> list[str]:
    """`params['w'][0]` becomes `params_w_0`."""
    names = []
    for place in places:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", place.replace("<flat index ", "")))[:60]
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        name, number = stem, 1
        while name in taken or _RESERVED.fullmatch(name):
            name, number = f"{stem.lower()}_{number}", number + 1
        taken.add(name)
        names.append(name)
    return names


def _in_comment(text: str) -> str:
    """Printable ASCII on one line, in which no comment starts or ends, even by a trigraph."""
    printable = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable)


def _c_type(type_: ArrayType) -> str:
    name = type_.dtype.name
    if type_.dtype.kind == "c":
        return f"functrans_{name}"
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(name, f"{name}_t")


_COMPLEX_TYPES = """
#ifndef FUNCTRANS_COMPLEX_TYPES
#define FUNCTRANS_COMPLEX_TYPES
#ifdef __cplusplus
#include <complex>
typedef std::complex<float> functrans_complex64;
typedef std::complex<double> functrans_complex128;
#else
typedef float _Complex functrans_complex64;
typedef double _Complex functrans_complex128;
#endif
#endif
"""

_TEMPLATE = """\
/* {title}
 *
{about}
 */
#ifndef FUNCTRANS_{name}_H
#define FUNCTRANS_{name}_H

#include <stdbool.h>
#include <stdint.h>
{types}
#define {size} {workspace_bytes}

#ifdef __cplusplus
extern "C" {{
#endif

/* Returns 0, or a status for {name}_error, in which case the results mean nothing.
 * Arrays are contiguous, in C's order. No result may overlap another array or the workspace.
 * Calls may run at the same time, if each has its own workspace. Nothing is kept in it. */
int {name}(
{parameters});

/* What a status means, and the line of Python that it comes from. The text is never freed. */
const char *{name}_error(int status);
{indices}
#ifdef __cplusplus
}}
#endif

#endif
"""


def _declaration(indices: Indices) -> str:
    # C has no arrays of no elements.
    symbol, array, meaning = indices
    return f"\n/* {_in_comment(meaning)} */\nextern const int32_t {symbol}[{array.size or ''}];\n"


def header_text(
    name: str,
    title: str,
    parameters: Sequence[Parameter],
    indices: Sequence[Indices],
    workspace_bytes: int,
    about: Sequence[str],
) -> str:
    """`title` and the places may be any text. `about` has the paragraphs of the first comment."""
    size = f"{name.upper()}_WORKSPACE_BYTES"
    taken = {"workspace", size, "functrans_complex64", "functrans_complex128"}
    identifiers = _identifiers([p.place for p in parameters], taken)
    rows = [
        (
            f"{'' if p.is_result else 'const '}{_c_type(p.type)} *{identifier},",
            f"{_in_comment(p.place)}: shape {p.type.shape}",
        )
        for p, identifier in zip(parameters, identifiers)
    ]
    rows.append(("void *workspace", f"{size} bytes, aligned as by malloc"))
    width = max(len(declaration) for declaration, _ in rows)
    wrap = textwrap.TextWrapper(96, " * ", " * ", break_on_hyphens=False).fill
    return _TEMPLATE.format(
        name=name,
        title=_in_comment(title),
        about="\n".join(wrap(_in_comment(paragraph)) for paragraph in about),
        types=_COMPLEX_TYPES * any(p.type.dtype.kind == "c" for p in parameters),
        size=size,
        workspace_bytes=workspace_bytes,
        parameters="".join(f"    {code:{width}} /* {note} */\n" for code, note in rows),
        indices="".join(map(_declaration, indices)),
    )
