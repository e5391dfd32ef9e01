"""Jaxprs as text."""

from __future__ import annotations

import itertools
import string
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functrans.core.jaxpr import Jaxpr, Var


def format_jaxpr(jaxpr: Jaxpr, captured: int = 0) -> str:
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(1))
    fresh = map("".join, itertools.chain.from_iterable(spellings))
    names: dict[Var, str] = defaultdict(fresh.__next__)

    def declare(variables: Iterable[Var]) -> list[str]:
        return [f"{names[var]}:{var.type}" for var in variables]

    def use(variables: Iterable[Var]) -> list[str]:
        return [names[var] if var.literal is None else str(var.literal) for var in variables]

    def block(jaxpr: Jaxpr, captured: int = 0) -> str:
        inputs = declare(jaxpr.invars)
        lines = [f"{{ lambda {' '.join(inputs[:captured])}; {' '.join(inputs[captured:])}. let"]
        for primitive, invars, outvars, _ in jaxpr.eqns:
            settings = " ".join(f"{key}={value}" for key, value in primitive.settings.items())
            operation = f"{primitive.name}[{settings}]" if settings else primitive.name
            lines.append(
                " ".join(["   ", *(declare(outvars) or "_"), "=", operation, *use(invars)])
            )
            lines += [textwrap.indent(block(inner), " " * 6) for inner in primitive.jaxprs]
        return "\n".join([*lines, f"  in ({', '.join(use(jaxpr.outvars))}) }}"])

    return block(jaxpr, captured)
