"""Batch and layer normalisation. Statistics are float32, whatever the width of x."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.elementwise import as_float, cast, sqrt, square
from crosstrain._graph.ops.leaves import fill_value, full
from crosstrain._graph.ops.reductions import mean, wide_sum
from crosstrain._graph.ops.views import broadcast_to, concatenate
from crosstrain._graph.tensor import Node, Op, Spec, Tensor
from crosstrain._graph.trace import is_exporting
from crosstrain._graph.view import View


def row_fields(x: Tensor, last_axis: str = "columns") -> dict[str, Any]:
    return {"rows": x.size // x.shape[-1], last_axis: x.shape[-1]}


def check_rows(where: str, x: Tensor) -> None:
    if not x.ndim or not x.size:
        raise ValueError(f"{where}: expected at least one axis and one element, got {x.shape}.")


@dataclass(frozen=True)
class BatchNorm(Op):
    """Of (x, scale, shift). Its other results are "mean" and "variance"."""

    epsilon: float
    optional_kernel = "batch_norm"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[1 if key else 0].shape, inputs[1 if key else 0].dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        x, scale, shift = (cast(each, "float32") for each in inputs)
        axes = range(x.ndim - 1)
        average = mean(x, axes)
        variance = mean(square(x - average), axes)
        y = cast((x - average) * (scale / sqrt(variance + self.epsilon)) + shift, inputs[0].dtype)
        return {None: y, "mean": average, "variance": variance}[key]

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        x, scale, _ = node.inputs
        average = node.output("mean")
        found: list[Tensor | None] = [None] * 3
        if None in gradients:
            inputs = x, scale, average, node.output("variance"), cast(gradients[None], x.dtype)
            backward = Node(BatchNormBackward(self.epsilon), inputs)
            found = [backward.output(key) for key in BatchNormBackward.KEYS]
        if "mean" in gradients or "variance" in gradients:
            at_mean, at_variance = gradients.get("mean", 0.0), gradients.get("variance", 0.0)
            extra = (at_mean + 2.0 * (x - average) * at_variance) * (x.shape[-1] / x.size)
            found[0] = extra if found[0] is None else found[0] + extra
        return [found[index] for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        inputs = dict(zip(("x", "scale", "shift"), map(lowering.dense, node.inputs), strict=True))
        lowering.emit(
            "batch_norm",
            node.output(),
            **inputs,
            y=lowering.output(node.output()),
            mean=lowering.output(node.output("mean")),
            variance=lowering.output(node.output("variance")),
            epsilon=self.epsilon,
            **row_fields(node.inputs[0], "channels"),
        )


@dataclass(frozen=True)
class BatchNormBackward(Op):
    epsilon: float

    KEYS = ("x_gradient", "scale_gradient", "shift_gradient")
    optional_kernel = "batch_norm_backward"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        like = inputs[0 if key == "x_gradient" else 1]
        return like.shape, like.dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        x, scale, average, variance, gradient = (cast(each, "float32") for each in inputs)
        axes, inverse = range(x.ndim - 1), 1.0 / sqrt(variance + self.epsilon)
        normal = (x - average) * inverse
        at_scale, at_shift = wide_sum(gradient * normal, axes), wide_sum(gradient, axes)
        centred = gradient - (at_shift + normal * at_scale) / math.prod(x.shape[:-1])
        at_x = cast(centred * (scale * inverse), inputs[0].dtype)
        return (at_x, at_scale, at_shift)[self.KEYS.index(key)]

    def lower(self, node: Node, lowering: Lowering) -> None:
        names = "x", "scale", "mean", "variance", "y"
        views = dict(zip(names, map(lowering.dense, node.inputs), strict=True))
        views.update({key: lowering.output(node.output(key)) for key in self.KEYS})
        lowering.emit(
            "batch_norm_backward",
            node.output("x_gradient"),
            epsilon=self.epsilon,
            **views,
            **row_fields(node.inputs[0], "channels"),
        )


def batch_norm(x: Any, scale: Any, shift: Any, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """x normalised over all axes but the last, and the mean and biased variance that were used."""
    x, scale, shift = as_float(x), cast(scale, "float32"), cast(shift, "float32")
    check_rows("batch_norm", x)
    if not scale.shape == shift.shape == x.shape[-1:]:
        raise ValueError(
            f"batch_norm: expected a scale and a shift of shape {x.shape[-1:]}, "
            f"got {scale.shape} and {shift.shape}."
        )
    node = Node(BatchNorm(float(epsilon)), (x, scale, shift))
    return node.output(), node.output("mean"), node.output("variance")


def _normalised(x: Tensor, epsilon: float, centres: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Along the last axis, in float32: the result, the mean and the inverse deviation."""
    x = cast(x, "float32")
    average = mean(x, -1, keepdims=True) if centres else full((*x.shape[:-1], 1), 0.0)
    inverse = 1.0 / sqrt(mean(square(x - average), -1, keepdims=True) + epsilon)
    return (x - average) * inverse, average, inverse


def _unless_filled(x: Tensor, neutral: float, lowering: Lowering) -> View | None:
    return None if fill_value(x) == neutral else lowering.dense(x)


@dataclass(frozen=True)
class LayerNorm(Op):
    """Of (x, scale, shift). Its other result, "statistics", is only for its gradient's kernel."""

    epsilon: float
    centres: bool
    optional_kernel = "layer_norm"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        x = inputs[0]
        return ((*x.shape[:-1], 2), "float32") if key else (x.shape, x.dtype)

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        x, scale, shift = inputs
        normal, *statistics = _normalised(x, self.epsilon, self.centres)
        return concatenate(statistics, -1) if key else cast(normal * scale + shift, x.dtype)

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        x, scale, _ = node.inputs
        inputs = x, scale, node.output("statistics"), cast(gradients[None], x.dtype)
        backward = Node(LayerNormBackward(self.epsilon, self.centres), inputs)
        return [backward.output(BatchNormBackward.KEYS[index]) for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        x, scale, shift = node.inputs
        lowering.emit(
            "layer_norm",
            node.output(),
            x=lowering.dense(x),
            scale=_unless_filled(scale, 1, lowering),
            shift=_unless_filled(shift, 0, lowering),
            y=lowering.output(node.output()),
            statistics=lowering.output(node.output("statistics")),
            **vars(self),
            **row_fields(x),
        )


@dataclass(frozen=True)
class LayerNormBackward(Op):
    """Of (x, scale, statistics, the gradient at y), with BatchNormBackward's results."""

    epsilon: float
    centres: bool
    optional_kernel = "layer_norm_backward"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        like = inputs[0 if key == "x_gradient" else 1]
        return like.shape, like.dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        x, scale, _, gradient = inputs
        normal, _, inverse = _normalised(x, self.epsilon, self.centres)
        g = cast(gradient, "float32")
        if key != "x_gradient":
            return wide_sum(g * normal if key == "scale_gradient" else g, range(x.ndim - 1))
        g = g * scale
        level = mean(g, -1, keepdims=True) if self.centres else 0.0
        return cast(inverse * (g - level - normal * mean(g * normal, -1, keepdims=True)), x.dtype)

    def lower(self, node: Node, lowering: Lowering) -> None:
        x, scale, statistics, gradient = node.inputs
        keys = BatchNormBackward.KEYS[: 1 if lowering.wanted(node).keys() == {"x_gradient"} else 3]
        lowering.emit(
            "layer_norm_backward",
            node.output("x_gradient"),
            x=lowering.dense(x),
            scale=_unless_filled(scale, 1, lowering),
            statistics=lowering.dense(statistics),
            y=lowering.dense(gradient),
            **{key: lowering.output(node.output(key)) for key in keys},
            **vars(self),
            **row_fields(x),
        )


def layer_norm(
    x: Any, epsilon: float, scale: Any = None, shift: Any = None, centres: bool = True
) -> Tensor:
    """Normalises the last axis, then scales and shifts. Without `centres` it is RMSNorm."""
    x = as_float(x)
    check_rows("layer_norm", x)
    affine = [
        broadcast_to(cast(neutral if each is None else each, "float32"), x.shape[-1:])
        for each, neutral in ((scale, 1.0), (shift, 0.0))
    ]
    op = LayerNorm(float(epsilon), centres)
    return op.plain(None, x, *affine) if is_exporting() else op(x, *affine)
