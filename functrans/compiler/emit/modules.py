"""Deals a program's functions out among several modules, so that threads can compile them."""

from __future__ import annotations

import re

from functrans.compiler.emit.ir import HOT, MINOR

#: Whatever is in them, a module and a function each cost LLVM as much as so many lines do.
MODULE_LINES, FUNCTION_LINES = 80, 30

_HEAD = re.compile(r"define internal (.+? (@\w+\.\d+)\(.*\)) nounwind")
_NAME = re.compile(r"@\w+\.\d+")


def is_hot(text: str) -> bool:
    """Whether a function, or a module that `split` made, is for LLVM's optimiser."""
    return bool(re.match(rf"define (internal )?\w+ @{HOT}\.", text))


def minor_functions(text: str) -> list[str]:
    return re.findall(rf"define [\w ]+ @([\w.]+)\(.* {MINOR}", text)


def _effort(function: str) -> int:
    """LLVM's time, in lines."""
    return (FUNCTION_LINES + function.count("\n")) // (2 if MINOR in function else 1)


def split(text: str, most: int) -> list[str]:
    """Up to `most` modules of similar effort, which linked together are the `ir.Module` `text`.

    If it has functions to be optimised, they come in one more.
    """
    *everything, declarations = text.split("\n\n")
    functions = [function for function in everything if not is_hot(function)]
    lines = {function: _effort(function) for function in functions}
    total, longest = sum(lines.values()), max(lines.values())
    count = min(most, len(functions), 1 + (total - longest) // MODULE_LINES)
    shares: list[list[str]] = [[] for _ in range(count)]
    loads = [0] * count
    for function in sorted(functions, key=lines.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(function)
        loads[lightest] += lines[function]

    bodies = ["\n\n".join(share) for share in (*shares, [*filter(is_hot, everything)]) if share]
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
