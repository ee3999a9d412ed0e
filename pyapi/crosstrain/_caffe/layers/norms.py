"""BatchNorm, and the Scale and Bias layers that usually follow it."""

from typing import NamedTuple

from crosstrain._caffe.layers.axes import canonical, place_of, shape_of
from crosstrain._caffe.layers.layer import Layer, layer_type
from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor, scope
from crosstrain._jobs.layouts import Layout, channels_first, channels_last


class Statistics(NamedTuple):
    """What a BatchNorm layer saw in one pass."""

    layer: Layer
    x: Tensor
    mean: Tensor
    variance: Tensor

    def accumulate(self) -> None:
        """Caffe keeps decaying sums, and a third blob that sums the weights of their terms."""
        fraction = self.layer.spec.batch_norm_param.moving_average_fraction
        count = self.x.size // self.mean.size
        with scope(self.layer.name):
            terms = self.mean, self.variance * (count / max(count - 1, 1)), 1.0
            for parameter, term in zip(self.layer.parameters, terms, strict=True):
                parameter.variable.assign(parameter.variable * fraction + term)


@layer_type("BatchNorm")
def batch_norm(layer: Layer, x: Tensor) -> Tensor:
    options = layer.spec.batch_norm_param
    if x.ndim < 2:
        return ops.reshape(batch_norm(layer, ops.reshape(x, (-1, 1))), x.shape)
    axis = place_of(1, x)
    x = ops.moveaxis(x, axis, -1)
    channels = x.shape[-1:]
    mean_sum, variance_sum, weight = (
        ops.stop_gradient(layer.parameter(index, Layout.of(shape)))
        for index, shape in enumerate([channels, channels, (1,)])
    )
    for parameter in layer.parameters:
        parameter.spec.lr_mult = 0
    is_given = options.HasField("use_global_stats")
    if options.use_global_stats if is_given else not layer.is_training:
        share = ops.where(weight == 0.0, 0.0, 1.0 / weight)
        y = (x - mean_sum * share) * (1.0 / ops.sqrt(variance_sum * share + options.eps))
    else:
        y = _normalize(layer, x, ops.full(channels, 1.0), ops.full(channels, 0.0))
    return ops.moveaxis(y, -1, axis)


def _normalize(layer: Layer, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    y, mean, variance = ops.batch_norm(x, scale, shift, layer.spec.batch_norm_param.eps)
    layer.flow.statistics[y] = Statistics(layer, x, mean, variance)
    return y


@layer_type("Scale", (1, 2))
def scale(layer: Layer, x: Tensor, given: Tensor | None = None) -> Tensor:
    name, flow = "scale_param", layer.flow
    axis, shape = _span(layer, name, x, given)
    if given is None:
        factor = layer.parameter(0, Layout.of(shape), name, "filler", default=1.0)
    else:
        factor = channels_first(given)
    shift = ops.full(shape, 0.0)
    if layer.spec.scale_param.bias_term:
        shift = layer.parameter(int(given is None), Layout.of(shape), name, "bias_filler")
    seen = flow.statistics.get(x)
    is_per_channel = x.ndim in (2, 4) and axis == len(shape) == 1
    if seen and seen.layer.index == layer.index - 1 and is_per_channel and flow.merges_layers:
        # One kernel does both layers.
        del flow.statistics[x]
        with scope(seen.layer.name):
            return _normalize(seen.layer, seen.x, factor, shift)
    return x * _spread(factor, axis, x) + _spread(shift, axis, x)


@layer_type("Bias", (1, 2))
def bias(layer: Layer, x: Tensor, given: Tensor | None = None) -> Tensor:
    axis, shape = _span(layer, "bias_param", x, given)
    if given is None:
        return x + _spread(layer.parameter(0, Layout.of(shape), "bias_param", "filler"), axis, x)
    return x + _spread(channels_first(given), axis, x)


def _span(layer: Layer, name: str, x: Tensor, given: Tensor | None) -> tuple[int, Shape]:
    """The first axis of x that the second operand varies along, and that operand's shape."""
    options = getattr(layer.spec, name)
    count = options.num_axes if given is None else given.ndim
    if count == 0:
        return 0, ()
    axis = canonical(options.axis, x)
    rest = shape_of(x)[axis:]
    if given is not None and shape_of(given) != rest[:count]:
        raise ValueError(
            f"expected its second bottom to match {shape_of(x)} from axis {axis} on, got "
            f"{shape_of(given)}."
        )
    if not -1 <= count <= len(rest):
        raise layer.error(
            f"expected num_axes from -1 to {len(rest)}, got {count}.", name, "num_axes"
        )
    return axis, rest if count == -1 else rest[:count]


def _spread(operand: Tensor, axis: int, x: Tensor) -> Tensor:
    """An operand in Caffe's layout, ready to broadcast against x."""
    if x.ndim == 4 and axis == operand.ndim == 1:
        return operand
    after = x.ndim - axis - operand.ndim
    return channels_last(ops.reshape(operand, (1,) * axis + operand.shape + (1,) * after))
