"""Bounding boxes: their formats, their overlaps, and their encoding against anchors.

A format is "xyxy", "yxyx", "xywh", "center_xywh" or "center_yxhw", in pixels; or with "rel_"
before it, in fractions of the image.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip, tan
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.symbolic import public_op

_LAYOUTS = "xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"
FORMATS = (*_LAYOUTS, *(f"rel_{layout}" for layout in _LAYOUTS))
_TINY = 1e-7
Motion = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # of points' x and y


def _parts(boxes: Any, name: Any) -> tuple[list[Tensor], str]:
    x = ops.cast(boxes, "float32")
    if not x.ndim or differ(x.shape[-1], 4):
        raise ValueError(f"expected boxes of shape (..., 4), got {x.shape}.")
    name = checks.choice("Boxes", "the format", str(name).lower(), FORMATS)
    return ops.split_sizes(x, [1] * 4, -1), name


def _unit(name: str, height: Any, width: Any) -> tuple[Any, Any]:
    if not name.startswith("rel_"):
        return 1.0, 1.0
    if height is None or width is None:
        raise ValueError(f"expected the image's height and width, for the format '{name}'.")
    return ops.as_float(width), ops.as_float(height)


def _corners(boxes: Any, source: str, height: Any = None, width: Any = None) -> list[Tensor]:
    """Left, top, right and bottom in pixels, each of shape (..., 1)."""
    (a, b, c, d), name = _parts(boxes, source)
    if "yxyx" in name or "yxhw" in name:
        a, b, c, d = b, a, d, c
    if "center" in name:
        a, b = a - c / 2, b - d / 2
    if "w" in name:
        c, d = a + c, b + d
    across, down = _unit(name, height, width)
    return [a * across, b * down, c * across, d * down]


def convert_format(
    boxes: Any,
    source: str,
    target: str,
    height: Any = None,
    width: Any = None,
    dtype: str = "float32",
) -> Any:
    """Boxes (..., 4), or a dict with such "boxes", in another format.

    A format is "xyxy", "yxyx", "xywh", "center_xywh" or "center_yxhw". With "rel_" before it, it
    counts in fractions of the image, whose `height` and `width` are then needed.

    >>> keras.utils.bounding_boxes.convert_format([1, 2, 5, 4], "xyxy", "center_xywh").numpy()
    array([3., 3., 4., 2.], dtype=float32)
    """
    if isinstance(boxes, Mapping):
        return {
            **boxes,
            "boxes": convert_format(boxes["boxes"], source, target, height, width, dtype),
        }
    name = _parts(boxes, target)[1]
    if name.startswith("rel_") and source.lower().startswith("rel_"):
        height = width = 1.0
    (a, b, c, d), (across, down) = (
        _corners(boxes, source, height, width),
        _unit(name, height, width),
    )
    a, b, c, d = a / across, b / down, c / across, d / down
    if "w" in name:
        c, d = c - a, d - b
    if "center" in name:
        a, b = a + c / 2, b + d / 2
    is_swapped = "yxyx" in name or "yxhw" in name
    return ops.cast(ops.concatenate([b, a, d, c] if is_swapped else [a, b, c, d], -1), dtype)


def clip_to_image_size(
    bounding_boxes: Mapping[str, Any],
    height: Any = None,
    width: Any = None,
    bounding_box_format: str = "xyxy",
) -> dict[str, Any]:
    """A dict of "boxes" and "labels", cut to the image. A box with no area left is labelled -1."""
    if bounding_box_format.lower().startswith("rel_"):
        height = width = 1.0
    elif height is None or width is None:
        raise ValueError("clip_to_image_size: expected the image's height and width, got None.")
    corners = _corners(bounding_boxes["boxes"], bounding_box_format, height, width)
    a, b, c, d = (clip(x, 0.0, n) for x, n in zip(corners, (width, height) * 2, strict=True))
    boxes = ops.concatenate([a, b, c, d], -1)
    clipped = {
        **bounding_boxes,
        "boxes": convert_format(boxes, "xyxy", bounding_box_format, height, width),
    }
    if (labels := bounding_boxes.get("labels")) is not None:
        labels = ops.as_tensor(labels)
        labels = ops.cast(labels, "int32") if labels.dtype == "uint8" else labels
        is_left = ((c > a) & (d > b))[..., 0]
        is_left = ops.expand_dims(is_left, range(is_left.ndim, labels.ndim))
        clipped["labels"] = ops.where(is_left, labels, -1)
    return clipped


def moved(boxes: Any, motion: Motion) -> Tensor:
    """The "xyxy" boxes around the corners' new places. `motion` gets (batch, boxes, 4) of each."""
    a, b, c, d = _corners(boxes, "xyxy")
    x, y = motion(ops.concatenate([a, c, a, c], -1), ops.concatenate([b, b, d, d], -1))
    return ops.concatenate([end(z, -1, True) for end in (ops.min, ops.max) for z in (x, y)], -1)


def _in_format(boxes: Any, name: str, motion: Motion) -> Any:
    return convert_format(moved(convert_format(boxes, name, "xyxy"), motion), "xyxy", name)


def affine_transform(
    boxes: Any,
    angle: Any,
    translate_x: Any,
    translate_y: Any,
    scale: Any,
    shear_x: Any,
    shear_y: Any,
    height: Any,
    width: Any,
    center_x: Any = None,
    center_y: Any = None,
    bounding_box_format: str = "xyxy",
) -> Any:
    """The boxes around (batch, boxes, 4) once each image is shifted, turned, sheared and scaled.

    The other arguments have one number for each image. Angles are in degrees, anticlockwise. The
    shifts and the centre, by default the middle, are fractions of the image.
    """

    def each(value: Any) -> Tensor:
        return ops.reshape(ops.as_float(value), (-1, 1, 1))

    turn, lean_x, lean_y = (each(x) * (math.pi / 180) for x in (angle, shear_x, shear_y))
    right, bottom = each(width) - 1.0, each(height) - 1.0
    cx = each(0.5 if center_x is None else center_x) * right
    cy = each(0.5 if center_y is None else center_y) * bottom

    def motion(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        x, y = x - cx + each(translate_x) * right, y - cy + each(translate_y) * bottom
        x, y = ops.cos(turn) * x + ops.sin(turn) * y, ops.cos(turn) * y - ops.sin(turn) * x
        y = y + tan(lean_y) * x
        x = x + tan(lean_x) * y
        return cx + each(scale) * x, cy + each(scale) * y

    return _in_format(boxes, bounding_box_format, motion)


def crop(
    boxes: Any, top: Any, left: Any, height: Any, width: Any, bounding_box_format: str = "xyxy"
) -> Any:
    """Boxes (..., 4) as they lie in a window of the image, and cut to it."""
    return _in_format(
        boxes,
        bounding_box_format,
        lambda x, y: (clip(x - left, 0.0, width), clip(y - top, 0.0, height)),
    )


def pad(
    boxes: Any,
    top: Any,
    left: Any,
    height: Any = None,
    width: Any = None,
    bounding_box_format: str = "xyxy",
) -> Any:
    """Boxes (..., 4) once the image has gained these margins. Its new size does not move them."""
    return _in_format(boxes, bounding_box_format, lambda x, y: (x + left, y + top))


def _size(image_shape: Any) -> tuple[Any, Any]:
    return (None, None) if image_shape is None else (image_shape[0], image_shape[1])


def _overlap(first: list[Tensor], second: list[Tensor]) -> Tensor:
    (a, b, c, d), (e, f, g, h) = first, second
    across, down = ops.minimum(c, g) - ops.maximum(a, e), ops.minimum(d, h) - ops.maximum(b, f)
    shared = ops.relu(across) * ops.relu(down)
    return shared / ((c - a) * (d - b) + (g - e) * (h - f) - shared + _TINY)


def compute_iou(
    boxes1: Any,
    boxes2: Any,
    bounding_box_format: str,
    use_masking: bool = False,
    mask_val: float = -1,
    image_shape: Any = None,
) -> Tensor:
    """The intersection over the union for each pair: ([batch,] m, 4) and (n, 4) give (m, n).

    With `use_masking`, a box whose numbers are all negative is padding, and gives `mask_val`.
    """
    first, second = (
        _corners(x, bounding_box_format, *_size(image_shape)) for x in (boxes1, boxes2)
    )
    if not {first[0].ndim, second[0].ndim} <= {2, 3}:
        raise ValueError("compute_iou: expected boxes of shape (boxes, 4) or (batch, boxes, 4).")
    second = [ops.swapaxes(x, -1, -2) for x in second]
    iou = _overlap(first, second)
    if not use_masking:
        return iou
    pads = [ops.max(ops.stack(corners), 0) < 0.0 for corners in (first, second)]
    return ops.where(pads[0] | pads[1], float(mask_val), iou)


def compute_ciou(
    boxes1: Any, boxes2: Any, bounding_box_format: str, image_shape: Any = None
) -> Tensor:
    """The complete IoU (Zheng et al., 2020) of the boxes at each place of two arrays (..., 4)."""
    first, second = (
        _corners(x, bounding_box_format, *_size(image_shape)) for x in (boxes1, boxes2)
    )
    (a, b, c, d), (e, f, g, h), iou = first, second, _overlap(first, second)
    hull = ops.maximum(c, g) - ops.minimum(a, e), ops.maximum(d, h) - ops.minimum(b, f)
    apart = (ops.square(a + c - e - g) + ops.square(b + d - f - h)) / 4
    arctan = public_op("ops", "arctan")
    tilt = arctan((g - e) / (h - f + _TINY)) - arctan((c - a) / (d - b + _TINY))
    v = ops.square(tilt) * (4 / math.pi**2)
    distance = apart / (ops.square(hull[0]) + ops.square(hull[1]) + _TINY)
    return (iou - distance - v * v / (v - iou + (1 + _TINY)))[..., 0]


def _centred(boxes: Any, source: str, target: str, image_shape: Any) -> tuple[Tensor, Tensor]:
    checks.choice("Boxes", "the deltas' format", target, _LAYOUTS[3:])
    x = convert_format(boxes, source, target, *_size(image_shape))
    return x[..., :2], x[..., 2:]


def _variance(variance: Any) -> Tensor:
    x = ops.as_float([1.0] * 4 if variance is None else variance)
    if x.shape[-1:] != (4,):
        raise ValueError(f"expected four numbers for variance, got the shape {x.shape}.")
    return x


def encode_box_to_deltas(
    anchors: Any,
    boxes: Any,
    anchor_format: str,
    box_format: str,
    encoding_format: str = "center_yxhw",
    variance: Any = None,
    image_shape: Any = None,
) -> Tensor:
    """Each box as its centre's offset in anchor sizes and the log of its size, over `variance`."""
    origin, unit = _centred(anchors, anchor_format, encoding_format, image_shape)
    centre, size = _centred(boxes, box_format, encoding_format, image_shape)
    unit, size = ops.maximum(unit, _TINY), ops.maximum(size, _TINY)
    return ops.concatenate([(centre - origin) / unit, ops.log(size / unit)], -1) / _variance(
        variance
    )


def decode_deltas_to_boxes(
    anchors: Any,
    boxes_delta: Any,
    anchor_format: str,
    box_format: str,
    encoded_format: str = "center_yxhw",
    variance: Any = None,
    image_shape: Any = None,
) -> Any:
    """The reverse of `encode_box_to_deltas`. Anchors and deltas may be dicts, by level."""
    if isinstance(anchors, Mapping):
        rest = anchor_format, box_format, encoded_format, variance, image_shape
        return {k: decode_deltas_to_boxes(x, boxes_delta[k], *rest) for k, x in anchors.items()}
    origin, unit = _centred(anchors, anchor_format, encoded_format, image_shape)
    deltas = ops.as_float(boxes_delta) * _variance(variance)
    boxes = ops.concatenate([origin + deltas[..., :2] * unit, ops.exp(deltas[..., 2:]) * unit], -1)
    return convert_format(boxes, encoded_format, box_format, *_size(image_shape))
