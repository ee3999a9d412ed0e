"""Padding and cropping images."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.images import as_given
from crosstrain._graph.extents import is_unknown
from crosstrain._graph.operators import public
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


def _margins(x: Tensor, kind: str, *given: Any) -> list[tuple[int, int, int]]:
    """(before, after, new extent) for the rows and the columns, from any two of the three."""
    top, left, bottom, right, height, width = given
    sign, found = 1 if kind == "padding" else -1, []
    for extent, names, (before, after, new) in (
        (x.shape[-3], (f"top_{kind}", f"bottom_{kind}", "target_height"), (top, bottom, height)),
        (x.shape[-2], (f"left_{kind}", f"right_{kind}", "target_width"), (left, right, width)),
    ):
        if [before, after, new].count(None) != 1:
            raise ValueError(
                f"expected exactly two of {', '.join(names)}, got {before}, {after} and {new}."
            )
        new = extent + sign * (before + after) if new is None else new
        before = sign * (new - extent) - after if before is None else before
        after = sign * (new - extent) - before if after is None else after
        for name, value in zip(names, (before, after, new), strict=True):
            if not is_unknown(value) and value < 0:
                raise ValueError(f"{name} must be >= 0, got {value} for images of shape {x.shape}.")
        found.append((before, after, new))
    return found


@public(module="ops.image")
def pad_images(
    images: Any,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Adds a border of zeros. For each axis, give two of its two paddings and its target."""
    x, paddings = as_given(images, data_format), (top_padding, left_padding, bottom_padding)
    rows, columns = _margins(x, "padding", *paddings, right_padding, target_height, target_width)
    y = ops.pad_with_zeros(x, [(0, 0), rows[:2], columns[:2], (0, 0)][-x.ndim :])
    return formats.from_last(y, data_format, 2)


@public(module="ops.image")
def crop_images(
    images: Any,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Removes a border. For each axis, give two of its two croppings and its target."""
    x, croppings = as_given(images, data_format), (top_cropping, left_cropping, bottom_cropping)
    margins = _margins(x, "cropping", *croppings, right_cropping, target_height, target_width)
    (top, _, height), (left, _, width) = margins
    if any(map(is_unknown, x.shape[-3:-1])):
        y = Unsized((*x.shape[:-3], height, width, x.shape[-1]))(x)
    else:
        y = x[..., top : top + height, left : left + width, :]
    return formats.from_last(y, data_format, 2)
