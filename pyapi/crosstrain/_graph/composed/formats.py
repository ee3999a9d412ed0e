"""Where the channels lie. Kernels take them last, so channels_first is a transpose on each side.

Between two such layers the transposes are views that undo each other.
"""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor

default_format = ["channels_last"]  # what `data_format=None` stands for


def resolved(data_format: Any) -> str:
    name = default_format[0] if data_format is None else str(data_format).lower()
    if name not in ("channels_last", "channels_first"):
        raise ValueError(
            f"expected data_format to be 'channels_last' or 'channels_first', got {data_format!r}."
        )
    return name


def to_last(x: Tensor, data_format: Any, rank: int | None = None) -> Tensor:
    """`rank` counts the spatial axes. Without it, x starts with a batch axis."""
    if resolved(data_format) == "channels_last":
        return x
    return ops.moveaxis(x, 1 if rank is None else -rank - 1, -1)


def from_last(x: Tensor, data_format: Any, rank: int | None = None) -> Tensor:
    if resolved(data_format) == "channels_last":
        return x
    return ops.moveaxis(x, -1, 1 if rank is None else -rank - 1)
