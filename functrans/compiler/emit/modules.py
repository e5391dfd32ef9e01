"""Deals a program's functions out among several modules, so that threads can compile them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from functrans.compiler.emit.ir import HOT, MINOR

#: LLVM's fixed costs for a module and for a function, in lines of IR.
MODULE_LINES, FUNCTION_LINES = 80, 30
#: How many times as quickly it generates minor code.
MINOR_HASTE = 3

_HEAD = re.compile(r"define internal (.+? (@\w+\.\d+)\(.*\)) nounwind")
_NAME = re.compile(r"@\w+\.\d+")


def is_hot(text: str) -> bool:
    """Whether a function, or a module that `split` made, is for LLVM's optimiser."""
    return bool(re.match(rf"define (internal )?\w+ @{HOT}\.", text))


def is_minor(text: str) -> bool:
    """Whether a function, or every one in a module, is for LLVM's quick code generator."""
    return text.count(MINOR) == text.count("define ") > 0


def _lines(function: str) -> int:
    return FUNCTION_LINES + function.count("\n")


def _dealt(functions: Sequence[str], most: int, haste: int = 1) -> list[list[str]]:
    """Shares of similar length, no more than are worth a module each."""
    longest_first = sorted(functions, key=_lines, reverse=True)
    worth = 1 + sum(map(_lines, longest_first[1:])) // (MODULE_LINES * haste)
    shares: list[list[str]] = [[] for _ in range(min(most, len(functions), worth))]
    loads = [0] * len(shares)
    for function in longest_first:
        lightest = loads.index(min(loads))
        shares[lightest].append(function)
        loads[lightest] += _lines(function)
    return shares


def split(text: str, most: int) -> list[str]:
    """Modules which, linked together, are the `ir.Module` `text`.

    Ordinary, hot and minor functions are kept apart, in up to `most` modules of each kind.
    """
    *functions, declarations = text.split("\n\n")
    hot, minor = [*filter(is_hot, functions)], [*filter(is_minor, functions)]
    if sum(map(_lines, minor)) < MODULE_LINES:
        minor = []
    apart = {*hot, *minor}
    ordinary = [function for function in functions if function not in apart]
    # Modules are parsed in turn, and the minor ones can be finished by the time that all are.
    shares = *_dealt(minor, most, MINOR_HASTE), *_dealt(hot, most), *_dealt(ordinary, most)

    bodies = ["\n\n".join(share) for share in shares]
    signatures = [{name: head for head, name in _HEAD.findall(body)} for body in bodies]
    needs = [set(_NAME.findall(body)) - set(own) for body, own in zip(bodies, signatures)]
    everyone = {name: head for own in signatures for name, head in own.items()}
    wanted = set().union(*needs)

    def exposed(head: re.Match[str]) -> str:
        return head[0].replace(" internal", "", 1) if head[2] in wanted else head[0]

    def module(body: str, need: set[str]) -> str:
        imports = (f"declare {everyone[name]}" for name in sorted(need))
        return "\n".join([_HEAD.sub(exposed, body), *imports, declarations])

    return [*map(module, bodies, needs)]
