"""Layers that combine, cut and reshape blobs."""

import functools
import itertools
import math

from crosstrain._caffe.layers.axes import canonical, place_of, reshaped, shape_of
from crosstrain._caffe.layers.layer import MANY, Layer, layer_type
from crosstrain._caffe.schema import enum_name
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.layouts import channels_first, channels_last

layer_type("Split", tops=(1, MANY))(lambda layer, x: [x] * len(layer.top_names))
layer_type("Silence", (1, MANY), tops=0)(lambda *_: [])


@layer_type("Eltwise", (2, MANY))
def eltwise(layer: Layer, *bottoms: Tensor) -> Tensor:
    options = layer.spec.eltwise_param
    operation = enum_name(options, "operation")
    if len({x.shape for x in bottoms}) > 1:
        raise ValueError(f"expected bottoms of one shape, got {list(map(shape_of, bottoms))}.")
    if options.coeff and (operation != "SUM" or len(options.coeff) != len(bottoms)):
        raise layer.error(
            f"expected a coeff for each of the {len(bottoms)} bottoms of a SUM, or none, got "
            f"{len(options.coeff)} for {operation}.",
            "eltwise_param",
            "coeff",
        )
    if operation == "PROD":
        return functools.reduce(ops.multiply, bottoms)
    if operation == "MAX":
        # In Caffe a tie goes to the second bottom first, and then to the earliest.
        return functools.reduce(ops.maximum, [bottoms[1], bottoms[0], *bottoms[2:]])
    coefficients = options.coeff or [1.0] * len(bottoms)
    return functools.reduce(ops.add, map(ops.multiply, bottoms, coefficients))


@layer_type("Concat", (1, MANY))
def concat(layer: Layer, *bottoms: Tensor) -> Tensor:
    axis = canonical(_axis(layer, "concat_param", "concat_dim"), bottoms[0])
    shapes = list(map(shape_of, bottoms))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"expected bottoms that differ only along axis {axis}, got {shapes}.")
    return ops.concatenate(bottoms, place_of(axis, bottoms[0]))


@layer_type("Slice", tops=(1, MANY))
def slice_(layer: Layer, x: Tensor) -> list[Tensor]:
    axis = place_of(_axis(layer, "slice_param", "slice_dim"), x)
    extent, count = x.shape[axis], len(layer.top_names)
    points = list(layer.spec.slice_param.slice_point)
    sizes = [extent // count] * count
    if points:
        sizes = [stop - start for start, stop in itertools.pairwise([0, *points, extent])]
    if len(sizes) != count or min(sizes) < 1 or sum(sizes) != extent:
        raise layer.error(
            f"cannot cut {extent} into {count} tops {f'at {points}' if points else 'evenly'}.",
            "slice_param",
            "slice_point",
        )
    return ops.split_sizes(x, sizes, axis)


def _axis(layer: Layer, name: str, older_field: str) -> int:
    options = getattr(layer.spec, name)
    if not options.HasField(older_field):
        return options.axis
    if options.HasField("axis"):
        raise layer.error(f"expected axis or {older_field}, got both.", name, older_field)
    return getattr(options, older_field)


@layer_type("Crop", 2)
def crop(layer: Layer, x: Tensor, model: Tensor) -> Tensor:
    options = layer.spec.crop_param
    axes = range(canonical(options.axis, x), x.ndim)
    offsets = list(options.offset) or [0]
    offsets *= len(axes) if len(offsets) == 1 else 1
    slices = [slice(None)] * x.ndim
    if len(offsets) == len(axes) and model.ndim == x.ndim:
        for axis, offset in zip(axes, offsets, strict=True):
            slices[place_of(axis, x)] = slice(offset, offset + shape_of(model)[axis])
        y = x[tuple(slices)]
        if shape_of(y)[axes.start :] == shape_of(model)[axes.start :]:
            return y
    raise ValueError(f"cannot crop {shape_of(x)} to {shape_of(model)} at the offsets {offsets}.")


@layer_type("Flatten")
def flatten(layer: Layer, x: Tensor) -> Tensor:
    options, shape = layer.spec.flatten_param, shape_of(x)
    start, stop = canonical(options.axis, x), canonical(options.end_axis, x) + 1
    if stop <= start:
        raise layer.error("expected an end_axis at or after axis.", "flatten_param", "end_axis")
    return reshaped(x, (*shape[:start], -1, *shape[stop:]))


@layer_type("Reshape")
def reshape(layer: Layer, x: Tensor) -> Tensor:
    options, shape = layer.spec.reshape_param, shape_of(x)
    start = options.axis + (x.ndim + 1 if options.axis < 0 else 0)
    stop = x.ndim if options.num_axes == -1 else start + options.num_axes
    if not 0 <= start <= stop <= x.ndim:
        raise layer.error(f"its axis and num_axes lie outside the shape {shape}.", "reshape_param")
    copied = itertools.chain(shape[start:], itertools.repeat(0))
    middle = [dim or old for dim, old in zip(options.shape.dim, copied, strict=False)]
    wanted = (*shape[:start], *middle, *shape[stop:])
    try:
        return reshaped(x, wanted)
    except ValueError:
        raise layer.error(
            f"cannot reshape {shape} to {wanted}.", "reshape_param", "shape"
        ) from None


@layer_type("Tile")
def tile(layer: Layer, x: Tensor) -> Tensor:
    axis, tiles = place_of(layer.spec.tile_param.axis, x), layer.positive("tile_param", "tiles")
    before, after = x.shape[:axis], x.shape[axis:]
    rows = ops.reshape(x, (math.prod(before), 1, -1))
    repeated = ops.broadcast_to(rows, (rows.shape[0], tiles, rows.shape[2]))
    return ops.reshape(repeated, (*before, -1, *after[1:]))


@layer_type("Reduction")
def reduction(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.reduction_param
    operation, axes = enum_name(options, "operation"), range(canonical(options.axis, x), x.ndim)
    x = channels_first(abs(x) if operation == "ASUM" else x**2 if operation == "SUMSQ" else x)
    reduce = ops.mean if operation == "MEAN" else ops.sum
    return channels_last(reduce(x, axes) * options.coeff)


@layer_type("Softmax")
def softmax(layer: Layer, x: Tensor) -> Tensor:
    return ops.softmax(x, place_of(layer.spec.softmax_param.axis, x))
