"""Activations as layers."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import activations, checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.weighted import _Weighted

# Low enough that its exponential is 0, and finite so that a row of them has no NaN.
MASKED_SCORE = -1e9


class Activation(Layer):
    """Applies `activation`, a function or the name of one in `crosstrain.activations`."""

    supports_masking = True

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Tensor) -> Tensor:
        return self.activation(inputs)


class ReLU(Layer):
    """x above `threshold`, up to `max_value`; below it, `negative_slope · (x - threshold)`."""

    supports_masking = True

    def __init__(
        self,
        max_value: float | None = None,
        negative_slope: float = 0.0,
        threshold: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = (
            None if max_value is None else checks.number(self, "max_value", max_value, 0)
        )
        self.negative_slope = checks.number(self, "negative_slope", negative_slope, 0)
        self.threshold = checks.number(self, "threshold", threshold, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Layer):
    """x above 0, and `negative_slope · x` below. `alpha` is the slope's older name."""

    supports_masking = True

    def __init__(self, negative_slope: float = 0.3, **kwargs: Any) -> None:
        negative_slope = kwargs.pop("alpha", negative_slope)
        super().__init__(**kwargs)
        self.negative_slope = checks.number(self, "negative_slope", negative_slope, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.leaky_relu(inputs, self.negative_slope)


class ELU(Layer):
    """x above 0, and `alpha · (exp(x) - 1)` below."""

    supports_masking = True

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = checks.number(self, "alpha", alpha)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.elu(inputs, self.alpha)


class PReLU(_Weighted):
    """A leaky ReLU that learns a slope for each element, or one along each of `shared_axes`."""

    supports_masking = True

    def __init__(
        self,
        alpha_initializer: Any = "zeros",
        alpha_regularizer: Any = None,
        alpha_constraint: Any = None,
        shared_axes: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._describe("alpha", alpha_initializer, alpha_regularizer, alpha_constraint)
        self.shared_axes = (
            None if shared_axes in (None, [], ()) else checks.axes(self, "shared_axes", shared_axes)
        )

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "...")
        rank = len(input_shape)
        shared = () if self.shared_axes is None else as_axes(self.shared_axes, rank, "shared_axes")
        self._expected = ["any" if a in shared else input_shape[a] for a in range(1, rank)]
        self.alpha = self._add_described("alpha", *(1 if n == "any" else n for n in self._expected))

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", *self._expected)
        return ops.relu(inputs) - self.alpha * ops.relu(-inputs)


class Softmax(Layer):
    """Probabilities along `axis`, which may be several axes. Masked elements get 0."""

    supports_masking = True

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checks.axes(self, "axis", axis)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if mask is None:
            return joint_softmax(inputs, self.axis)
        if mask is inputs._keras_mask:  # it has the first axes, where a given one has the last
            mask = shapes.aligned(ops.as_tensor(mask), inputs)
        scores = ops.where(mask, ops.cast(inputs, "float32"), MASKED_SCORE)
        if shapes_differ(scores.shape, inputs.shape):
            raise ValueError(
                f"expected a mask that broadcasts to {inputs.shape}, got {mask.shape}."
            )
        return ops.where(mask, joint_softmax(scores, self.axis), 0.0)


def joint_softmax(scores: Tensor, axis: Any) -> Tensor:
    axes = as_axes(axis, scores.ndim, "softmax")
    last = range(scores.ndim - len(axes), scores.ndim)
    x = ops.moveaxis(scores, axes, last)
    y = ops.softmax(ops.reshape(x, (*x.shape[: last[0]], -1)))
    return ops.moveaxis(ops.reshape(y, x.shape), last, axes)
