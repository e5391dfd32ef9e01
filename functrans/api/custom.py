"""`custom_jvp` and `custom_vjp`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import partial, wraps
from itertools import compress, repeat
from typing import Any, TypeAlias

from functrans.api import staging
from functrans.api.eager.repeats import plain
from functrans.api.staging import Staged, Subject, conform, parameters, results, strong
from functrans.api.transformed import Wrapper
from functrans.core import tree
from functrans.core.array import as_operand, is_array_like
from functrans.core.closures import Closure
from functrans.core.errors import StructureError, describe
from functrans.core.interpret import cut, inline, merge, partition
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.trace import EAGER, Trace, adopt, current_trace
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import Value, Values, is_inexact, type_of
from functrans.primitives.calls.custom import CustomCall, custom_tangents
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert

Rule: TypeAlias = Callable[[Values, Values, Values], tuple[Values, Values]]
_Finish: TypeAlias = Callable[[Values, Values], tuple[Values, Values]]


def bind_custom(
    name: str,
    staged: Staged,
    captured: Sequence[Tracer],
    operands: Values,
    rule: Rule,
    *,
    reverse: bool,
    origin: Hashable = None,
) -> list[Value]:
    """Apply a traced function whose JVP is `rule(closed over, primals, tangents)`.

    What is closed over is what the rule has `captured`, then the function's constants.
    The rule covers the arguments. What the function closed over is differentiated as it is written.
    """
    closed, consts = len(captured), len(staged.consts)
    unread = [Var(x.variable.type) for x in captured]
    body = Jaxpr([*unread, *staged.jaxpr.invars], staged.jaxpr.eqns, staged.jaxpr.outvars)

    def whole_rule(primals: Values, tangents: Values) -> tuple[Values, Values]:
        primals = [adopt(x) for x in primals]
        implicit, explicit = cut(tangents, closed + consts)
        outputs, slopes = None, [None] * len(body.outvars)
        if any(t is not None for t in explicit):
            outputs, slopes = map(
                list, rule(primals[: closed + consts], primals[closed + consts :], explicit)
            )
        if outputs is None or any(t is not None for t in implicit[closed:]):
            plain, more = jvp(body, primals, implicit + [None] * len(explicit))
            outputs = outputs or plain
            slopes = [masks.applied(masks.added(*pair)) for pair in zip(slopes, more)]
        return outputs, slopes

    call = CustomCall(name, body, whole_rule, reverse, origin or whole_rule)
    return call(*captured, *staged.consts, *operands)


def as_derivative(x: Any, like: Value, what: Callable[[], str]) -> Value:
    """What a user's rule gave for `like`. Only the shape must match: the dtype is converted."""
    if x is None or not is_inexact(like):
        return None
    return conform(convert(as_operand(x), like.dtype) if is_array_like(x) else x, like, what)


class _Call:
    """One call of a custom function: its arguments, apart and together again."""

    result_structure: TreeDef
    results: Sequence[Var]

    def __init__(self, subject: Subject, nondiff: Sequence[int], args: Sequence[Any]) -> None:
        self.subject = subject
        self.flags = [position in nondiff for position in range(len(args))]
        arguments, self.settings = partition(self.flags, args)
        leaves, self.structure = tree.flatten(tuple(arguments))
        self.positions = partition(self.flags, range(len(args)))[0]
        advice = ". If it is a setting, list it in nondiff_argnums."
        self.operands = subject.operands(leaves, self.names, advice)
        self.weak = list(map(is_weak, self.operands))
        self.inputs = [Var(type_of(strong(x))) for x in self.operands]

    def names(self) -> list[str]:
        arguments = self.structure.unflatten([0] * self.structure.num_leaves)
        return self.subject.names(dict(zip(self.positions, arguments)))

    def arguments(self, leaves: Values) -> tuple[Tree, ...]:
        """The differentiable arguments, with Python numbers wherever the caller gave them."""
        return self.structure.unflatten(map(weakened, leaves, self.weak))

    def everything(self, leaves: Values) -> list[Tree]:
        return merge(self.flags, self.arguments(leaves), self.settings)

    def outputs(self, given: Tree, rule: str) -> list[Value]:
        structure, like = self.result_structure, self.results
        what = lambda: f"{self.subject}: the result of {rule}"
        leaves = staging.flatten_like(given, structure, what)
        name = lambda k: f"{self.subject}: in {rule}, {tree.leaf_names(structure, 'result')[k]}"
        return [conform(x, var, partial(name, k)) for k, (x, var) in enumerate(zip(leaves, like))]


def weakened(x: Value, weak: bool) -> Value:
    return Tracer(x.recorder, x.variable, weak=True) if weak and type(x) is Tracer else x


class _CustomFunction(Wrapper):
    reverse: bool

    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        super().__init__(fun)
        self.fun, self._subject = fun, Subject(type(self).__name__, fun)
        names = [parameter.name for parameter in parameters(fun)] if nondiff_argnames else []
        self.nondiff_argnums = (*nondiff_argnums, *map(names.index, nondiff_argnames))
        self._rules: tuple[Callable[..., Any], ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # The rules come second, because they may refer to this function.
        return type(self), (self.undecorated, self.nondiff_argnums), {"_rules": self._rules}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is EAGER:
            return self.fun(*args, **kwargs)
        code = getattr(plain(self.fun), "__code__", None)
        if kwargs or len(args) < getattr(code, "co_argcount", 0):
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(
                    f"{self._subject}: a rule cannot take the keyword-only {list(bound.kwargs)}"
                )
            args = bound.args
        nondiff = [position % len(args) for position in self.nondiff_argnums]
        call = _Call(self._subject, nondiff, args)
        operands = [strong(x) for x in call.operands]
        staged = self._subject.stage(
            lambda xs: self.fun(*call.everything(xs)), call.operands, opaque=True
        )
        call.operands = []
        call.result_structure, call.results = staged.structure, staged.jaxpr.outvars
        captured, rule = self._rule_now(call, operands) or self._rule_later(call, staged)
        # The rule holds `call`, so the settings outlive their ids.
        name, origin = describe(self.fun), (self, *map(id, call.settings))
        outputs = bind_custom(
            name, staged, captured, operands, rule, reverse=self.reverse, origin=origin
        )
        return results(staged.structure, outputs)

    def _rule_now(self, call: _Call, operands: Values) -> tuple[list[Tracer], Rule] | None:
        """Trace the rule, if a derivative is on its way, so that it sees what the function saw."""
        if not (current_trace().order and self._rules and any(map(is_inexact, operands))):
            return None
        try:
            with Trace(self._subject.__str__) as trace:
                # The rule may call the function, and this derivative is then already taken.
                trace.order -= 1
                primals = [trace.input(x, x) for x in operands]
                tangents = [] if self.reverse else [trace.input(x) for x in operands]
                trace.differentiated.update(trace.inputs)
                values, finish = self._start(self._rules, call, primals, tangents)
                jaxpr, consts = trace.finish(values)
        except Exception:
            # It needs plain arrays, or else it is faulty, which matters only if it is ever used.
            return None
        is_traced = [type(x) is Tracer for x in consts]
        arrays, captured = partition(is_traced, consts)
        count, reverse = len(captured), self.reverse

        def rule(closed: Values, primals: Values, tangents: Values) -> tuple[Values, Values]:
            dense = () if reverse else map(masks.instantiated, tangents, primals)
            inputs = [*merge(is_traced, map(adopt, arrays), closed[:count]), *primals, *dense]
            return finish([*map(adopt, inline(jaxpr, inputs))], tangents)

        return captured, rule

    def _rule_later(self, call: _Call, staged: Staged) -> tuple[list[Tracer], Rule]:
        """Run the rule when it is needed, on plain arrays if nothing is compiled."""
        closure = Closure(self.fun, self._rules, call.settings, staged.consts)

        def rule(closed: Values, primals: Values, tangents: Values) -> tuple[Values, Values]:
            if not self._rules:
                verb = "defvjp" if self.reverse else "defjvp"
                raise AttributeError(f"{self._subject} has no rule yet. Give it one with .{verb}.")
            rules = closure.as_it_was(self._rules)
            with closure.standing_for(closed):
                dense = map(adopt, map(masks.instantiated, tangents, primals))
                values, finish = self._start(rules, call, primals, [] if self.reverse else [*dense])
                return finish(values, tangents)

        return closure.tracers, rule

    def _start(
        self, rules: Sequence[Callable[..., Any]], call: _Call, primals: Values, tangents: Values
    ) -> tuple[Values, _Finish]:
        """Run the user's rule. It gives arrays, and what makes the results and tangents of them."""
        raise NotImplementedError


def _sum_of_shares(
    function: Callable[..., Tree], rules: Sequence[Any], primals: Values, tangents: Values
) -> tuple[Tree, Tree]:
    result = function(*primals)
    shares = [rule(t, result, *primals) for rule, t in zip(rules, tangents) if rule]
    shares = shares or [tree.map_leaves(partial(masks.instantiated, None), result)]
    return result, tree.map_leaves(lambda *xs: sum(xs[1:], xs[0]), *shares)


class custom_jvp(_CustomFunction):
    """A function with a forward derivative of your own, from which every other one follows."""

    reverse = False

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff_args, primals, tangents)` returns the result and its tangent."""
        self._rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, `jvp(tangent, result, *args)` returns its share of the tangent."""
        if self.nondiff_argnums:
            raise TypeError(f"{self._subject}: with nondiff_argnums, use defjvp")
        self.defjvp(partial(_sum_of_shares, self, jvps))

    def _start(
        self, rules: Sequence[Callable[..., Any]], call: _Call, primals: Values, tangents: Values
    ) -> tuple[Values, _Finish]:
        answer = rules[0](
            *call.settings, call.arguments(primals), call.structure.unflatten(tangents)
        )
        result, slope = call.subject.pair(answer, "the rule must return (result, tangent)")
        what = lambda: f"{call.subject}: the tangent from its rule"
        given = staging.flatten_like(slope, call.result_structure, what)
        each = lambda: f"{call.subject}: each tangent from its rule"
        outputs = call.outputs(result, "its rule")
        slopes = [as_derivative(t, var, each) for t, var in zip(given, call.results)]
        varies = [t is not None for t in slopes]

        def finish(values: Values, tangents: Values) -> tuple[Values, Values]:
            outputs, slopes = cut(values, len(varies))
            return outputs, merge(varies, repeat(None), slopes)

        return [*outputs, *compress(slopes, varies)], finish


class custom_vjp(_CustomFunction):
    """A function with a reverse derivative of your own."""

    reverse = True

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns the result and any residuals.

        `bwd(*nondiff_args, residuals, cotangent)` returns a tuple with a cotangent, or None, for
        each differentiable argument.
        """
        self._rules = (fwd, bwd)

    def _start(
        self, rules: Sequence[Callable[..., Any]], call: _Call, primals: Values, tangents: Values
    ) -> tuple[Values, _Finish]:
        fwd, bwd = rules
        answer = fwd(*call.everything(primals))
        result, saved = call.subject.pair(answer, "fwd must return (result, residuals)")
        outputs = call.outputs(result, "fwd")
        leaves, saved_structure = tree.flatten(saved)
        is_array = [type(x) is Tracer or (is_array_like(x) and not is_weak(x)) for x in leaves]
        others, arrays = partition(is_array, leaves)
        weak = list(map(is_weak, arrays))
        # As in JAX, `bwd` waits for the backward pass. Residuals may be functions, with tracers.
        hidden = Closure(bwd, call.settings, others, saved_structure.unflatten([0] * len(leaves)))

        def backward(residuals: Values, cotangents: Values) -> Values:
            kept, held = cut([adopt(x) for x in residuals], len(weak))
            saved = saved_structure.unflatten(merge(is_array, others, map(weakened, kept, weak)))
            dense = map(masks.instantiated, cotangents, call.results)
            cotangent = results(call.result_structure, dense)
            rule, settings, saved = hidden.as_it_was((bwd, call.settings, saved))
            with hidden.standing_for(held):
                return self._cotangents(call, rule(*settings, saved, cotangent))

        def finish(values: Values, tangents: Values) -> tuple[Values, Values]:
            outputs, residuals = cut(values, len(call.results))
            name = describe(self.fun)
            return outputs, custom_tangents(name, backward, residuals, tangents, outputs)

        return [*outputs, *(adopt(as_operand(x)) for x in (*arrays, *hidden.tracers))], finish

    def _cotangents(self, call: _Call, given: Any) -> Values:
        count = call.structure.num_children
        if not isinstance(given, tuple | list) or len(given) != count:
            raise StructureError(
                f"{call.subject}: bwd must return a tuple of {count}, with a cotangent or None "
                "for each differentiable argument"
            )
        try:
            leaves = tree.spread_prefix(tuple(given), call.structure)
        except ValueError:
            raise StructureError(
                f"{call.subject}: bwd must return the structure {tree.sketch(call.structure)}"
            ) from None
        name = lambda k: f"{call.subject}: the cotangent of {call.names()[k]}"
        return [
            as_derivative(x, var, partial(name, k))
            for k, (x, var) in enumerate(zip(leaves, call.inputs))
        ]


def custom_gradient(fun: Callable[..., Any]) -> custom_vjp:
    """A `custom_vjp` from one function, which returns its result and that result's pullback."""

    def backward(pullback: Callable[[Tree], Tree], cotangent: Tree) -> tuple[Tree, ...]:
        slopes = pullback(cotangent)
        return slopes if isinstance(slopes, tuple) else (slopes,)

    function = custom_vjp(wraps(fun)(lambda *args, **kwargs: fun(*args, **kwargs)[0]))
    function.defvjp(fun, backward)
    return function


def closure_convert(
    fun: Callable[..., Any], *example_args: Tree
) -> tuple[Callable[..., Any], list[Value]]:
    """`fun` with the traced floats that it closes over as further arguments, and their values.

    A custom rule can then give derivatives for those too.
    """
    staged, _ = staging.stage_abstractly("closure_convert", fun, (), example_args, {})
    is_hoisted = [type(x) is Tracer and is_inexact(x) for x in staged.consts]
    kept, hoisted = partition(is_hoisted, staged.consts)
    jaxpr, structure, count = staged.jaxpr, staged.structure, len(example_args)

    def converted(*args: Tree) -> Tree:
        consts = merge(is_hoisted, kept, args[count:])
        return structure.unflatten(staging.eval_jaxpr(jaxpr, consts, *tree.leaves(args[:count])))

    return converted, hoisted
