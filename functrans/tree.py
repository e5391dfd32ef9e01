"""The functions of `functrans.tree_util`, by short names."""

import dataclasses
from typing import Any

from functrans.core.exports import publish
from functrans.tree_util import tree_all as all
from functrans.tree_util import tree_broadcast as broadcast
from functrans.tree_util import tree_flatten as flatten
from functrans.tree_util import tree_flatten_with_path as flatten_with_path
from functrans.tree_util import tree_leaves as leaves
from functrans.tree_util import tree_leaves_with_path as leaves_with_path
from functrans.tree_util import tree_map as map
from functrans.tree_util import tree_map_with_path as map_with_path
from functrans.tree_util import tree_reduce as reduce
from functrans.tree_util import tree_reduce_associative as reduce_associative
from functrans.tree_util import tree_structure as structure
from functrans.tree_util import tree_transpose as transpose
from functrans.tree_util import tree_unflatten as unflatten

__all__ = [
    "all", "broadcast", "flatten", "flatten_with_path", "leaves", "leaves_with_path", "map",
    "map_with_path", "reduce", "reduce_associative", "static", "structure", "transpose",
    "unflatten",
]  # fmt: skip


def static(**kwargs: Any) -> Any:
    """A `dataclasses.field` that `register_dataclass` treats as static."""
    metadata = {**(kwargs.pop("metadata", None) or {}), "static": True}
    return dataclasses.field(metadata=metadata, **kwargs)


publish(__name__)
