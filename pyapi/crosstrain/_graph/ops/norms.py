"""Batch and layer normalisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.elementwise import as_float
from crosstrain._graph.tensor import Node, Op, Spec, Tensor


def row_fields(x: Tensor, last_axis: str = "columns") -> dict[str, Any]:
    return {"rows": x.size // x.shape[-1], last_axis: x.shape[-1]}


def check_rows(where: str, x: Tensor) -> None:
    if not x.ndim or not x.size:
        raise ValueError(f"{where}: expected at least one axis and one element, got {x.shape}.")


@dataclass(frozen=True)
class BatchNorm(Op):
    """Of (x, scale, shift). Its other results are "mean" and "variance"."""

    epsilon: float

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[1 if key else 0].shape, "float32"

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        x, scale, _ = node.inputs
        average = node.output("mean")
        found: list[Tensor | None] = [None] * 3
        if None in gradients:
            inputs = x, scale, average, node.output("variance"), gradients[None]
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

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0 if key == "x_gradient" else 1].shape, "float32"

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
    x, scale, shift = map(as_float, (x, scale, shift))
    check_rows("batch_norm", x)
    if not scale.shape == shift.shape == x.shape[-1:]:
        raise ValueError(
            f"batch_norm: expected a scale and a shift of shape {x.shape[-1:]}, "
            f"got {scale.shape} and {shift.shape}."
        )
    node = Node(BatchNorm(float(epsilon)), (x, scale, shift))
    return node.output(), node.output("mean"), node.output("variance")


@dataclass(frozen=True)
class LayerNorm(Op):
    """Its other result is "inverse_deviation"."""

    epsilon: float

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return (*inputs[0].shape[:-1], 1) if key else inputs[0].shape, "float32"

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return LayerNormBackward()(node.output(), node.output("inverse_deviation"), gradients[None])

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.emit(
            "layer_norm",
            x=lowering.dense(node.inputs[0]),
            y=lowering.output(node.output()),
            inverse_deviation=lowering.output(node.output("inverse_deviation")),
            epsilon=self.epsilon,
            **row_fields(node.inputs[0]),
        )


@dataclass(frozen=True)
class LayerNormBackward(Op):
    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, "float32"

    def lower(self, node: Node, lowering: Lowering) -> None:
        y, inverse_deviation, gradient = map(lowering.dense, node.inputs)
        lowering.emit(
            "layer_norm_backward",
            y=y,
            inverse_deviation=inverse_deviation,
            gradient=gradient,
            x=lowering.output(node.output()),
            **row_fields(node.inputs[0]),
        )


def layer_norm(x: Any, epsilon: float) -> Tensor:
    """x with zero mean and unit variance along its last axis."""
    x = as_float(x)
    check_rows("layer_norm", x)
    return LayerNorm(float(epsilon))(x)
