"""`PyLayer`: a custom reverse derivative as a class, in the style of Paddle and PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from functrans.api.custom import as_derivative, bind_custom, weakened
from functrans.api.staging import Staged, Subject, strong
from functrans.core import tree
from functrans.core.array import as_operand, is_array_like
from functrans.core.closures import Closure
from functrans.core.errors import DifferentiationError, StructureError
from functrans.core.interpret import cut, inline, merge, partition
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.pruning import prune
from functrans.core.trace import EAGER, Trace, adopt, current_trace, is_usable
from functrans.core.tracer import Tracer, is_weak
from functrans.core.types import Value, Values, type_of
from functrans.primitives.calls.custom import custom_tangents
from functrans.transforms.primitives import masks


class PyLayerContext:
    """What `forward` leaves for `backward`. Any attribute may be set on it."""

    def __init__(self) -> None:
        self._saved: tuple[Any, ...] = ()
        self._constant: list[Any] = []
        self._materialize = True

    def save_for_backward(self, *tensors: Any) -> None:
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        current = lambda x: weakened(adopt(x), x.weak) if type(x) is Tracer and is_usable(x) else x
        return tuple(map(current, self._saved))

    def mark_non_differentiable(self, *outputs: Any) -> None:
        """No derivative flows through these results."""
        self._constant += outputs

    def set_materialize_grads(self, value: bool) -> None:
        """If false, `backward` gets None, not zeros, for a result that has no gradient."""
        self._materialize = value


class PyLayer:
    """Subclass it with static `forward(ctx, *args)` and `backward(ctx, *cotangents)`; call `apply`.

    `backward` takes a cotangent for each array that `forward` returns. It returns a gradient, or
    None for zero, for each positional argument that is an array, a number or a tree of arrays.
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer needs a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: PyLayerContext, *cotangents: Any) -> Any:
        raise NotImplementedError("a PyLayer needs a static backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is EAGER:
            return cls.forward(PyLayerContext(), *args, **kwargs)
        return _Application(cls, args).apply(args, kwargs)


def _takes_gradient(argument: Any) -> bool:
    leaves = tree.leaves(argument)
    if not leaves or not all(map(is_array_like, leaves)):
        return False
    # A tuple of Python numbers is a setting, such as a shape.
    return leaves[0] is argument or any(type(x) is Tracer or not is_weak(x) for x in leaves)


class _Application:
    """One call of a layer. `forward` is traced once, and what it kept becomes further outputs."""

    def __init__(self, layer: type[PyLayer], args: Sequence[Any]) -> None:
        self.layer, self.ctx = layer, PyLayerContext()
        self.subject = Subject(layer.__name__, layer.forward)
        self.flags = list(map(_takes_gradient, args))

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        settings, arguments = partition(self.flags, args)
        leaves, self.structure = tree.flatten(tuple(arguments))
        operands = [x if is_weak(x) else as_operand(x) for x in leaves]
        self.inputs = [Var(type_of(strong(x))) for x in operands]

        def call(inputs: list[Tracer]) -> Any:
            # Python's own numbers stay as they are, so that `forward` can use them as settings.
            given = [
                x if type(x) is not Tracer and is_weak(x) else y for x, y in zip(operands, inputs)
            ]
            result = self.layer.forward(
                self.ctx, *merge(self.flags, settings, self.structure.unflatten(given)), **kwargs
            )
            self.result_leaves, self.result_structure = tree.flatten(result)
            self.is_array = [
                type(x) is Tracer or (is_array_like(x) and not is_weak(x))
                for x in self.result_leaves
            ]
            self.result_leaves, outputs = partition(self.is_array, self.result_leaves)
            self.constant = [any(x is y for y in self.ctx._constant) for x in outputs]
            self.kept = Closure(self.ctx, self.layer)
            self.escaped = self._escaped(outputs)
            return outputs, self.kept.tracers

        whole = self.subject.stage(call, operands, opaque=True)
        count = len(self.constant)
        self.whole = whole.jaxpr
        body = prune(whole.jaxpr, [k < count for k in range(len(whole.jaxpr.outvars))])[0]
        self.bind = lambda consts, operands: bind_custom(
            self.layer.__name__,
            Staged(body, consts, whole.structure, []),
            [],
            operands,
            self.rule,
            reverse=True,
        )
        outputs = self.bind(whole.consts, [strong(x) for x in operands])
        return self.result_structure.unflatten(merge(self.is_array, self.result_leaves, outputs))

    def _escaped(self, outputs: Values) -> bool:
        """Whether `forward` kept numbers that it may have computed outside the trace."""
        trace = current_trace()
        attributes = [x for name, x in vars(self.ctx).items() if name[0] != "_"]
        kept = tree.leaves([self.ctx._saved, *attributes])
        plain = any(isinstance(x, np.ndarray | np.inexact | float) for x in kept)
        return plain and isinstance(trace, Trace) and trace.computed

    def rule(self, consts: Values, primals: Values, tangents: Values) -> tuple[Values, Values]:
        if self.escaped and any(
            type(x) is Tracer and x.recorder.differentiator(x.variable) for x in primals
        ):
            raise DifferentiationError(
                f"{self.layer.__name__}.forward keeps values computed outside functrans, so "
                "a second derivative would miss them. Keep the inputs, and compute in backward."
            )
        outputs = self.bind(list(consts), primals)
        # A result that was kept has the layer's derivative too, not that of the code in `forward`.
        results, kept = cut(self.whole.outvars, len(outputs))
        known = {
            var: x
            for var, x in zip(results, outputs)
            if var not in self.whole.invars and var.literal is None
        }
        rest = [eqn for eqn in self.whole.eqns if not known.keys() >= set(eqn.outvars)]
        recomputed = {var for eqn in rest for var in eqn.outvars}
        known = {var: x for var, x in known.items() if var not in recomputed}
        keeping = prune(Jaxpr([*self.whole.invars, *known], rest, kept), effects=False)[0]
        residuals = inline(keeping, [*consts, *primals, *known.values()])
        varied = [None if constant else x for x, constant in zip(outputs, self.constant)]
        slopes = custom_tangents(self.layer.__name__, self.backward, residuals, tangents, varied)
        return outputs, slopes

    def backward(self, residuals: Values, cotangents: Values) -> Values:
        if self.ctx._materialize:
            cotangents = list(map(masks.instantiated, cotangents, self.whole.outvars))
        with self.kept.standing_for(residuals):
            backward = self.kept.as_it_was(self.layer.backward)
            given = backward(self.ctx, *(x if x is None else adopt(x) for x in cotangents))
            return self._gradients(given)

    def _gradients(self, given: Any) -> list[Value]:
        positions = partition(self.flags, range(len(self.flags)))[1]
        parameters = [self.subject.parameter(position + 1) for position in positions]
        who, arguments = f"{self.layer.__name__}.backward", self.structure.children()
        is_whole = len(arguments) == 1 and not (isinstance(given, tuple | list) and len(given) == 1)
        if not isinstance(given, tuple | list) or (is_whole and not arguments[0].is_leaf()):
            given = (given,)
        if len(given) != len(arguments):
            raise StructureError(
                f"{who} returned {len(given)} gradients, but must return {len(arguments)}: "
                f"one, or None, for each of {', '.join(parameters)}"
            )
        leaves, names = [], []
        for gradient, structure, parameter in zip(given, arguments, parameters):
            names += tree.leaf_names(structure, parameter)
            try:
                leaves += tree.spread_prefix(gradient, structure)
            except ValueError:
                raise StructureError(
                    f"{who}: the gradient of {parameter} must be like {tree.sketch(structure)}"
                ) from None
        what = lambda name: f"{who}: the gradient of {name}"
        return [
            as_derivative(x, var, partial(what, name))
            for x, var, name in zip(leaves, self.inputs, names)
        ]
