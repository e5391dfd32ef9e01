"""`checkpoint`."""

from collections.abc import Callable, Sequence
from typing import Any

from functrans.api.staging import as_tuple, parameters, results, stage_abstractly, strong
from functrans.api.transformed import transformation
from functrans.core.trace import EAGER, current_trace
from functrans.primitives.calls.composite import Checkpoint


@transformation
def checkpoint(
    fun: Callable[..., Any],
    *,
    prevent_cse: bool = True,
    policy: object = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
) -> Callable[..., Any]:
    """`fun`, but reverse mode keeps only its arguments, and recomputes the rest when it needs it.

    `prevent_cse=False` permits merging the recomputation with the first run, which is never done.
    A `policy` permits keeping more than the arguments, which is never done either.
    """

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if current_trace() is EAGER:
            return fun(*args, **kwargs)
        static: set[int | str] = {position % len(args) for position in as_tuple(static_argnums)}
        if names := as_tuple(static_argnames):
            known = [p.name for p in parameters(fun) if p.kind <= p.POSITIONAL_OR_KEYWORD]
            static |= {*names, *(known.index(name) for name in names if name in known)}
        staged, operands = stage_abstractly("checkpoint", fun, static, args, kwargs)
        outputs = Checkpoint(staged.jaxpr)(*staged.operands(map(strong, operands)))
        return results(staged.structure, outputs)

    return checkpointed


remat = checkpoint
