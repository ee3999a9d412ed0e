"""Reading images, and other arrays, between their elements."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.filters import blurred, gaussian
from crosstrain._graph.composed.images import as_images, check_choice, restored, rounded
from crosstrain._graph.composed.linear_systems import solve
from crosstrain._graph.composed.noise import Uniform, normal
from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor

WARP_INTERPOLATIONS = ("nearest", "bilinear")
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")


def _warped(images: Any, data_format: Any, warp: Callable[[Tensor], Tensor]) -> Tensor:
    x = as_images(images, data_format)
    return restored(warp(x) if x.ndim == 4 else warp(x[None])[0], images, data_format)


@public(module="ops.image")
def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """The pixel at (x, y) is read from ((a0·x + a1·y + a2) / k, (b0·x + b1·y + b2) / k).

    k is c0·x + c1·y + 1. `transform` is (a0, a1, a2, b0, b1, b2, c0, c1), or one for each image.
    """
    numbers = ops.as_float(transform)

    def warp(x: Tensor) -> Tensor:
        *count, width = numbers.shape or (0,)
        if (
            differ(width, 8)
            or len(count) > 1
            or any(n != 1 and differ(n, x.shape[0]) for n in count)
        ):
            raise ValueError(
                f"expected a transform of shape ({x.shape[0]}, 8), got {numbers.shape}."
            )
        places = projected(numbers, *pixel_positions(x))
        return sample(x, *places, interpolation, fill_mode, fill_value)

    return _warped(images, data_format, warp)


def projected(transform: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Where the transform of `affine_transform` sends these places."""
    a0, a1, a2, b0, b1, b2, c0, c1 = ops.split_sizes(ops.reshape(transform, (-1, 8, 1)), [1] * 8, 1)
    k = c0 * columns + c1 * rows + 1.0
    return (b0 * columns + b1 * rows + b2) / k, (a0 * columns + a1 * rows + a2) / k


@public(module="ops.image")
def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Warps images so that four (x, y) `start_points` land on the `end_points`.

    Both are (4, 2), or (batch, 4, 2).
    """
    starts, ends = ops.as_float(start_points), ops.as_float(end_points)
    if (
        starts.ndim not in (2, 3)
        or starts.ndim != ends.ndim
        or any(
            differ(n, m) for x in (starts, ends) for n, m in zip(x.shape[-2:], (4, 2), strict=True)
        )
    ):
        raise ValueError(
            f"expected start_points and end_points of shape ([batch,] 4, 2), got {starts.shape} "
            f"and {ends.shape}."
        )
    (u, v), (x, y) = ((points[..., 0], points[..., 1]) for points in (starts, ends))
    zero, one = ops.full(x.shape, 0.0), ops.full(x.shape, 1.0)
    across = ops.stack([x, y, one, zero, zero, zero, -u * x, -u * y], -1)
    down = ops.stack([zero, zero, zero, x, y, one, -v * x, -v * y], -1)
    transform = solve(ops.concatenate([across, down], -2), ops.concatenate([u, v], -1))
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def elastically(
    images: Any, uniform: Uniform, alpha: Any, sigma: float, sampling: Any, data_format: Any
) -> Tensor:
    """Moves each pixel by `alpha · sigma` times normal noise that is blurred by `sigma`."""
    window = gaussian(int(6 * sigma) | 1, sigma)

    def warp(x: Tensor) -> Tensor:
        shifts = blurred(normal(uniform, (*x.shape[:3], 2)), window, window) * sigma
        rows, columns = pixel_positions(x)
        return sample(x, rows + alpha * shifts[..., 0], columns + alpha * shifts[..., 1], *sampling)

    return _warped(images, data_format, warp)


@public(module="ops.image")
def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: float = 0.0
) -> Tensor:
    """`inputs` at fractional places. `coordinates` is (axes of the inputs, *the result's shape).

    `order` is 0 for the nearest element, or 1 for linear interpolation.
    """
    x, places = ops.as_tensor(inputs), ops.as_float(coordinates)
    check_choice("order", order, (0, 1))
    check_choice("fill_mode", fill_mode, FILL_MODES)
    if places.ndim < 2 or differ(places.shape[0], x.ndim):
        raise ValueError(f"expected coordinates of shape ({x.ndim}, ...), got {places.shape}.")
    if order == 0:  # a tie goes away from zero
        places = ops.sign(places) * ops.floor(ops.absolute(places) + 0.5)
    interpolation, terms = WARP_INTERPOLATIONS[order], []
    taps = [_taps(places[a], n, interpolation, fill_mode) for a, n in enumerate(x.shape)]
    for corner in itertools.product(*taps):
        indices, weights = zip(*corner, strict=True)
        terms.append(functools.reduce(ops.multiply, weights, x[indices]))
    if fill_mode == "constant" and fill_value:
        terms.append(_outside(taps) * float(fill_value))
    y = functools.reduce(ops.add, terms)
    return ops.cast(rounded(y) if is_integer(x.dtype) else y, x.dtype)


def pixel_positions(images: Tensor) -> tuple[Tensor, Tensor]:
    """The rows, of shape (height, 1), and the columns, of shape (width,)."""
    height, width = images.shape[-3:-1]
    return ops.as_float(ops.position((height, 1))), ops.as_float(ops.position((width,)))


def _outside(taps: Any) -> Tensor:
    """The share of each place's weight that lies beyond the edges."""
    inside = [functools.reduce(ops.add, (weight for _, weight in axis)) for axis in taps]
    return 1.0 - functools.reduce(ops.multiply, inside)


def sample(
    images: Tensor,
    rows: Tensor,
    columns: Tensor,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
) -> Tensor:
    """The colours at places that broadcast to (batch, new height, new width)."""
    check_choice("interpolation", interpolation, WARP_INTERPOLATIONS)
    check_choice("fill_mode", fill_mode, FILL_MODES)
    batch, height, width, channels = images.shape
    pixels = ops.reshape(images, (-1, channels))
    first_row = ops.position((batch, 1, 1)) * height
    down = _taps(rows, height, interpolation, fill_mode)
    across = _taps(columns, width, interpolation, fill_mode)
    terms = [
        ops.gather(pixels, (first_row + row) * width + column) * ops.expand_dims(a * b, -1)
        for row, a in down
        for column, b in across
    ]
    if fill_mode == "constant" and fill_value:
        terms.append(ops.expand_dims(_outside([down, across]) * float(fill_value), -1))
    return functools.reduce(ops.add, terms)


def _taps(
    places: Tensor, extent: int, interpolation: str, fill_mode: str
) -> list[tuple[Tensor, Tensor]]:
    """The indices that each place reads along one axis, and their weights."""
    if interpolation == "nearest":
        taps = [(ops.floor(places + 0.5), ops.full((), 1.0))]
    else:
        below = ops.floor(places)
        taps = [(below, 1.0 - (places - below)), (below + 1.0, places - below)]
    found = []
    for index, weight in taps:
        if fill_mode == "constant":
            weight = ops.where((index >= 0.0) & (index < extent), weight, 0.0)
        elif fill_mode == "wrap":
            index = index % extent
        elif fill_mode != "nearest":
            repeats_edge = fill_mode == "reflect"
            period = 2 * extent if repeats_edge else max(2 * extent - 2, 1)
            index = index % period
            index = ops.minimum(index, period - int(repeats_edge) - index)
        found.append((ops.cast(ops.minimum(ops.maximum(index, 0.0), extent - 1), "int32"), weight))
    return found
