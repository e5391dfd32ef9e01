"""Updates in place: which arrays a jaxpr replaces, and an order that reads them first.

    c = scatter b u i; v = gather b j
becomes
    v = gather b j; c = scatter b u i
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping

from functrans.core.jaxpr import Equation, Jaxpr, Var

#: Copying an array of so few elements costs no more than avoiding the copy.
SMALL = 16
#: How many replaced arrays one value is followed back to, so that the work stays linear.
_FOLLOWED = 8
#: How many of the values that an index is made from are looked at. Each chained read pays for it.
_LOOKED_BACK = 64


def is_large(var: Var) -> bool:
    return var.type.size > SMALL


def replacements(eqn: Equation) -> Iterator[tuple[Var, Var]]:
    """Each result that can take over an operand's memory, with that operand."""
    return ((eqn.outvars[new], eqn.invars[old]) for new, old in eqn.primitive.reuses.items())


def successions(eqn: Equation) -> Iterator[tuple[Var, Var]]:
    """Its `replacements`, or a view with the array that it shows."""
    return zip(eqn.outvars, eqn.invars) if eqn.primitive.is_view else replacements(eqn)


def reuses(jaxpr: Jaxpr) -> dict[int, int]:
    """Maps each output that is an input after any number of updates to that input."""

    def find() -> dict[int, int]:
        origins = {var: position for position, var in enumerate(jaxpr.invars)}
        for eqn in jaxpr.eqns:
            origins.update((new, origins[old]) for new, old in successions(eqn) if old in origins)
        claims: dict[int, int] = {}
        for output, var in enumerate(jaxpr.outvars):
            if var in origins and jaxpr.invars[origins[var]].type == var.type:
                claims.setdefault(origins[var], output)
        return {output: position for position, output in claims.items()}

    return jaxpr.derived("reuses", find)


def viewed(jaxpr: Jaxpr) -> dict[Var, Var]:
    """For each view, the array whose elements it shows."""
    roots: dict[Var, Var] = {}
    for primitive, invars, outvars, _ in jaxpr.eqns:
        if primitive.is_view:
            roots[outvars[0]] = roots.get(invars[0], invars[0])
    return roots


def replaced_behind(jaxpr: Jaxpr) -> dict[Var, list[Var]]:
    """For each value, the replaced arrays that reading it may read, if it is never stored."""
    roots = viewed(jaxpr)
    replaced = (roots.get(old, old) for eqn in jaxpr.eqns for _, old in replacements(eqn))
    behind = {var: [var] for var in replaced if is_large(var)}
    for eqn in jaxpr.eqns if behind else ():
        if not eqn.primitive.multiple and not eqn.primitive.reuses:
            (out,), found = eqn.outvars, (old for v in eqn.invars for old in behind.get(v, ()))
            large = [old for old in dict.fromkeys(found) if 2 * out.type.size > old.type.size]
            if large:
                behind[out] = [*large[-_FOLLOWED:], *behind.get(out, ())]
    return behind


def needs_its_update(array: Var, values: Iterable[Var], makers: Mapping[Var, Equation]) -> bool:
    """Whether `values` are made from what replaces `array`. Reading there would force a copy."""

    def root(var: Var) -> Var:
        while (eqn := makers.get(var)) and eqn.primitive.is_view:
            var = eqn.invars[0]
        return var

    array, found = root(array), [*dict.fromkeys(values)]
    for var in itertools.islice(found, _LOOKED_BACK):
        if (eqn := makers.get(var)) and var is not array:
            if any(root(old) is array for _, old in replacements(eqn)):
                return True
            found += [x for x in eqn.invars if x in makers and x not in found]
    return False


def reads_first(jaxpr: Jaxpr) -> Jaxpr:
    """The same equations, with each update put off until its array has been read for good."""
    if not (behind := replaced_behind(jaxpr)):
        return jaxpr
    roots, eqns = viewed(jaxpr), jaxpr.eqns
    makers: dict[Var, int] = {}
    replacers: dict[Var, int] = {}
    #: For each equation: the updates that it depends on, as bits, and what waits for it.
    ancestry: list[int] = []
    followers: list[list[int]] = [[] for _ in eqns]
    unblocks: list[list[int]] = [[] for _ in eqns]
    needs, blockers, last_effect = [0] * len(eqns), [0] * len(eqns), None
    for number, eqn in enumerate(eqns):
        before = {makers[var] for var in eqn.invars if var in makers}
        # A loop must not run ahead of the check that keeps it from running for ever.
        if last_effect is not None and (eqn.primitive.effectful or eqn.primitive.jaxprs):
            before.add(last_effect)
        last_effect = number if eqn.primitive.effectful else last_effect
        needs[number], bits = len(before), 0
        for earlier in before:
            followers[earlier].append(number)
            bits |= ancestry[earlier]
        for old in {old for var in eqn.invars for old in behind.get(var, ())}:
            if old in replacers and not bits >> replacers[old] & 1:
                blockers[replacers[old]] += 1
                unblocks[number].append(replacers[old])
        for _, old in replacements(eqn):
            replacers[roots.get(old, old)] = number
            bits |= 1 << number
        ancestry.append(bits)
        makers.update(dict.fromkeys(eqn.outvars, number))
    if not any(blockers):
        return jaxpr

    # Two updates may each block the other's read. The earlier then goes first, on a copy.
    entry = lambda number: (blockers[number] > 0, number)
    ready = sorted(entry(number) for number, count in enumerate(needs) if not count)
    order: dict[int, Equation] = {}
    while ready:
        if (number := heapq.heappop(ready)[1]) in order:
            continue
        order[number] = eqns[number]
        for counts, waiting in ((blockers, unblocks[number]), (needs, followers[number])):
            for other in waiting:
                counts[other] -= 1
                if not needs[other]:
                    heapq.heappush(ready, entry(other))
    return Jaxpr(jaxpr.invars, [*order.values()], jaxpr.outvars)
