"""A batch as one value: x, (x, y) or (x, y, sample_weight)."""

from typing import Any


def pack_x_y_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """The shortest of x, (x, y) and (x, y, sample_weight). A lone list or tuple x becomes (x,)."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, list | tuple) else x


def unpack_x_y_sample_weight(data: Any) -> tuple[Any, Any, Any]:
    """(x, y, sample_weight) from what `train_step` is given, with None for what that lacks.

    >>> keras.utils.unpack_x_y_sample_weight(("images", "labels"))
    ('images', 'labels', None)
    """
    return unpack(data, "unpack_x_y_sample_weight")


def unpack(batch: Any, where: str) -> tuple[Any, Any, Any]:
    """A PyTorch DataLoader gives lists where Keras gives tuples."""
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(
            f"{where}: expected x, (x, y) or (x, y, sample_weight), got {len(parts)} items."
        )
    x, y, weights = (*parts, None, None)[:3]
    return x, y, weights
