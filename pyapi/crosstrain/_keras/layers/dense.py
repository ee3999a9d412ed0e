"""Layers that multiply by a kernel."""

import math
import re
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.einsum import einsum
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import activations, checks, initializers
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.lora import AdaptedWeight, _Adaptable
from crosstrain._keras.layers.weighted import _Weighted

# With * in place of each ellipsis.
_EQUATION = re.compile(r"(\*?[a-zA-Z]+|[a-zA-Z]+\*),([a-zA-Z]+)->(\*?[a-zA-Z]+|[a-zA-Z]+\*)")


class Dense(_Adaptable):
    """`activation(inputs @ kernel + bias)`: (..., features) becomes (..., units).

    Args:
        units: the number of outputs. The kernel is (features, units), and the bias (units,).
        activation: a function or its name. None applies none.
        use_bias: whether there is a bias.
        kernel_initializer: draws the first values. The bias has its own, as for the next two.
        kernel_regularizer: a penalty on the kernel, which joins the loss.
        kernel_constraint: applied to the kernel after each update.
        activity_regularizer: a penalty on the outputs.
        lora_rank: starts with `enable_lora` of this rank, and of `lora_alpha`.

    >>> layers.Dense(10, activation="relu")(ops.ones((32, 784))).shape
    (32, 10)
    """

    supports_masking = True
    kernel = AdaptedWeight()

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
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.units = checks.count(self, "units", units)
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self._plan_lora(lora_rank, lora_alpha)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "...", "features")
        self.kernel = self._add_described("kernel", input_shape[-1], self.units)
        self.bias = self._add_described("bias", self.units) if self.use_bias else None
        self._build_lora()

    def call(self, inputs: Tensor) -> Tensor:
        features = self._base.shape[0]
        is_unflattened = math.prod(getattr(inputs, "shape", ())[1:]) == features
        fix = "Add Flatten() before it." if is_unflattened else ""
        shapes.expect(inputs, "batch", "...", features, fix=fix)
        y = self._apply_kernel(lambda kernel: ops.matmul(inputs, kernel))
        return self.activation(y if self.bias is None else y + self.bias)


class TernaryDense(_Weighted):
    """A Dense whose kernel counts as -1, 0 or 1 in each place, as in BitNet b1.58.

    The float kernel trains by the straight-through estimator, and is stored as it is.

    Args:
        units: the number of outputs: (..., features) becomes (..., units).
        threshold: the size up to which a weight counts as 0. By default it is half of the kernel's
            mean size, and the product is then multiplied by that mean.
    """

    supports_masking = True

    def __init__(
        self,
        units: int,
        threshold: float | None = None,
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
        self.threshold = (
            None if threshold is None else checks.number(self, "threshold", threshold, 0)
        )
        self.activation, self.use_bias = activations.get(activation), use_bias
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "...", "features")
        self.kernel = self._add_described("kernel", input_shape[-1], self.units)
        self.bias = self._add_described("bias", self.units) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...", self.kernel.shape[0])
        kernel = ops.cast(self.kernel, "float32")
        mean = ops.mean(ops.absolute(kernel))
        least = 0.5 * mean if self.threshold is None else self.threshold
        signs = ops.stop_gradient(ops.where(ops.absolute(kernel) > least, ops.sign(kernel), 0.0))
        signs += kernel - ops.stop_gradient(kernel)
        y = ops.matmul(inputs, ops.cast(signs, self.compute_dtype))
        y = y * mean if self.threshold is None else y
        return self.activation(y if self.bias is None else y + self.bias)


class EinsumDense(_Adaptable):
    """`activation(einsum(equation, inputs, kernel) + bias)`.

    `output_shape` leaves out the batch and any "...", and may hold None for the inputs' extents.
    The bias runs along the output's letters in `bias_axes`.
    """

    kernel = AdaptedWeight()

    def __init__(
        self,
        equation: str,
        output_shape: Any,
        activation: Any = None,
        bias_axes: str | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        match = _EQUATION.fullmatch(str(equation).replace(" ", "").replace("...", "*"))
        if not match or ("*" in match[1]) != ("*" in match[3]):
            raise ValueError(
                f"expected an equation like 'ab,bc->ac' or '...x,xy->...y', got {equation!r}."
            )
        self._letters: tuple[str, ...] = match.groups()
        if set(bias_axes or "") - set(match[3]):
            raise ValueError(f"expected bias_axes among the output's letters, got {bias_axes!r}.")
        self._plan_lora(lora_rank, lora_alpha)
        self.equation, self.bias_axes = equation, bias_axes
        extents = output_shape if isinstance(output_shape, list | tuple) else [output_shape]
        self.partial_output_shape = tuple(
            n if n is None else checks.count(self, "output_shape", n) for n in extents
        )
        self.activation = activations.get(activation)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Any) -> None:
        source, kernel, result = self._letters
        extents = self._extents(input_shape)
        if unknown := [letter for letter in kernel if extents.get(letter) is None]:
            raise ValueError(
                f"expected the inputs' shape, {input_shape}, or output_shape to give the extent of "
                f"'{unknown[0]}' in '{self.equation}'."
            )
        self._expected = [
            "..." if letter == "*" else extents[letter] if letter in kernel else letter
            for letter in source
        ]
        description = self._description("kernel")
        if isinstance(description["initializer"], initializers.VarianceScaling):
            description["initializer"] = self._values_by_fans
        shape = [extents[letter] for letter in kernel]
        self.kernel = self.add_weight(shape, name="kernel", **description)
        self.bias = None
        if self.bias_axes:
            first = min(map(result.index, self.bias_axes))
            elided = len(input_shape) - len(source) + 1
            bias_shape: list[Any] = []
            for letter in result[first:]:
                extent = extents[letter] if letter in self.bias_axes else 1
                bias_shape += [1] * elided if letter == "*" else [extent]
            self.bias = self._add_described("bias", *bias_shape)
        self._build_lora()

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, *self._expected)
        source, kernel, result = self._letters
        if kernel[-1] == result[-1] and kernel[-1] not in source:
            y = self._apply_kernel(lambda weight: einsum(self.equation, inputs, weight))
        else:
            y = einsum(self.equation, inputs, self.kernel)
        return self.activation(y if self.bias is None else y + self.bias)

    def _extents(self, input_shape: Any) -> dict[str, Any]:
        source, _, result = self._letters
        shapes.expect(input_shape, *("..." if letter == "*" else letter for letter in source))
        before, _, after = source.partition("*")
        extents = dict(zip(before, input_shape, strict=False))
        extents.update(zip(reversed(after), reversed(input_shape), strict=False))
        stated = result[1:].replace("*", "")
        if len(stated) != len(self.partial_output_shape):
            raise ValueError(
                f"expected an output_shape for the letters '{stated}' of '{self.equation}', "
                f"got {self.partial_output_shape}."
            )
        for letter, extent in zip(stated, self.partial_output_shape, strict=True):
            if extent is not None and extents.get(letter) not in (None, extent):
                raise ValueError(
                    f"expected one extent for '{letter}' in '{self.equation}', got "
                    f"{extents[letter]} from the inputs and {extent} from output_shape."
                )
            extents[letter] = extents.get(letter) or extent
        return extents

    def _values_by_fans(self, shape: Any, dtype: Any = None) -> Any:
        """Draws the kernel as the matrices that it stands for, whatever the order of its axes."""
        source, kernel, result = self._letters
        # 0 for an axis of both the inputs and the outputs, 1 of the inputs, 2 of the outputs.
        roles = [(letter not in result) + 2 * (letter not in source) for letter in kernel]
        sizes = [
            math.prod(n for n, role in zip(shape, roles, strict=True) if role == wanted)
            for wanted in range(3)
        ]
        # The initializer counts the first axis into both fans.
        values = np.asarray(self._description("kernel")["initializer"](sizes, dtype=dtype))
        order = np.argsort(roles, kind="stable")
        values = values.reshape([shape[axis] for axis in order]) * math.sqrt(sizes[0])
        return values.transpose(np.argsort(order))
