"""Checks on the shapes that layers are given. The layer adds its own name to their errors."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import Unknown, differ, with_nones
from crosstrain._graph.tensor import Tensor

# What lies between the batch and the channels, by the number of such axes.
_SPATIAL_AXES = {1: ("steps",), 2: ("height", "width"), 3: ("depth", "height", "width")}


def expect(inputs: Any, *expected: Any, fix: str = "") -> None:
    """Each expected extent is a number, or a name for any extent. One may be "...", for any axes.

    `inputs` is a tensor or its shape.
    """
    found = getattr(inputs, "shape", inputs)
    if not isinstance(found, list | tuple) or not all(
        isinstance(n, int | Unknown | None) for n in found
    ):
        got = f"{len(found)} of them" if isinstance(found, list | tuple | dict) else repr(found)
        raise ValueError(f"expected one tensor, got {got}.")
    found = with_nones(found)
    pattern = list(expected)
    if "..." in pattern:
        place = pattern.index("...")
        pattern[place : place + 1] = ["any"] * (len(found) - len(pattern) + 1)
    if len(pattern) != len(found) or any(
        isinstance(want, int) and got not in (want, None)
        for want, got in zip(pattern, found, strict=True)
    ):
        listed = ", ".join(map(str, expected))
        raise ValueError(f"expected inputs of shape ({listed}), got {found}. {fix}".strip())


def expect_spatial(
    found: Any, rank: int, channels: int | str = "channels", data_format: str = "channels_last"
) -> None:
    """A batch of sequences, images or volumes."""
    is_last, axes = data_format == "channels_last", _SPATIAL_AXES[rank]
    lacks_one = len(getattr(found, "shape", found)) == rank + 1
    fix = f"If there is one channel, add its axis: x[{'...' if is_last else ':'}, None]."
    pattern = (*axes, channels) if is_last else (channels, *axes)
    expect(found, "batch", *pattern, fix=fix if lacks_one else "")


def aligned(mask: Tensor, x: Tensor) -> Tensor:
    """The mask, which has the first axes of x, with more axes so that it broadcasts against x."""
    pairs = zip(mask.shape, x.shape, strict=False)
    if mask.ndim > x.ndim or any(own != 1 and differ(own, extent) for own, extent in pairs):
        raise ValueError(f"expected a mask with the first axes of {x.shape}, got {mask.shape}.")
    return ops.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim))
