"""Layers that multiply by a kernel."""

import math
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import activations, checks
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.weighted import _Weighted


class Dense(_Weighted):
    """`activation(inputs @ kernel + bias)`, along the last axis."""

    supports_masking = True

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.units = checks.count(self, "units", units)
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "...", "features")
        self.kernel = self._add_described("kernel", input_shape[-1], self.units)
        self.bias = self._add_described("bias", self.units) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        features = self.kernel.shape[0]
        is_unflattened = math.prod(getattr(inputs, "shape", ())[1:]) == features
        fix = "Add Flatten() before it." if is_unflattened else ""
        shapes.expect(inputs, "batch", "...", features, fix=fix)
        y = ops.matmul(inputs, self.kernel)
        return self.activation(y if self.bias is None else y + self.bias)
