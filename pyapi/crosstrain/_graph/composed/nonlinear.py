"""Activation functions."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import divide_no_nan
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_axis
from crosstrain._graph.ops.elementwise import approximate_gelu, exact_gelu
from crosstrain._graph.ops.elementwise import relu6 as relu6
from crosstrain._graph.tensor import Tensor


@public()
def leaky_relu(x: Any, negative_slope: float = 0.2) -> Tensor:
    x = ops.as_float(x)
    return ops.where(x >= 0.0, x, x * negative_slope)


@public()
def elu(x: Any, alpha: float = 1.0) -> Tensor:
    x = ops.as_float(x)
    return ops.where(x > 0.0, x, alpha * ops.expm1(x))


@public()
def selu(x: Any) -> Tensor:
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@public()
def celu(x: Any, alpha: float = 1.0) -> Tensor:
    return alpha * elu(ops.as_float(x) / alpha)


@public()
def softplus(x: Any) -> Tensor:
    x = ops.as_float(x)
    # Both choices take the same side at zero, which gives the gradient its true 1/2 there.
    return ops.maximum(x, 0.0) + ops.log1p(ops.exp(ops.where(x < 0.0, x, -x)))


@public()
def log_sigmoid(x: Any) -> Tensor:
    return -softplus(-ops.as_float(x))


@public()
def softsign(x: Any) -> Tensor:
    x = ops.as_float(x)
    return x / (ops.absolute(x) + 1.0)


@public("silu", "swish")
def silu(x: Any) -> Tensor:
    x = ops.as_float(x)
    return x * ops.sigmoid(x)


def mish(x: Any) -> Tensor:
    x = ops.as_float(x)
    return x * ops.tanh(softplus(x))


@public()
def gelu(x: Any, approximate: bool = True) -> Tensor:
    return approximate_gelu(x) if approximate else exact_gelu(x)


@public()
def glu(x: Any, axis: int = -1) -> Tensor:
    x = ops.as_float(x)
    half, odd = divmod(x.shape[as_axis(axis, x.ndim, "glu")], 2)
    if odd:
        raise ValueError(f"glu: expected an even extent along axis {axis}, got shape {x.shape}.")
    values, gates = ops.split_sizes(x, [half, half], axis)
    return values * ops.sigmoid(gates)


@public()
def hard_sigmoid(x: Any) -> Tensor:
    return relu6(ops.as_float(x) + 3.0) / 6.0


@public("hard_silu", "hard_swish")
def hard_silu(x: Any) -> Tensor:
    x = ops.as_float(x)
    return x * hard_sigmoid(x)


@public()
def hard_tanh(x: Any) -> Tensor:
    return ops.minimum(ops.maximum(ops.as_float(x), -1.0), 1.0)


@public()
def hard_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    x = ops.as_float(x)
    return ops.where(ops.absolute(x) <= threshold, 0.0, x)


@public()
def soft_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    x = ops.as_float(x)
    return ops.relu(x - threshold) - ops.relu(-threshold - x)


@public()
def tanh_shrink(x: Any) -> Tensor:
    x = ops.as_float(x)
    return x - ops.tanh(x)


@public()
def squareplus(x: Any, b: float = 4) -> Tensor:
    x = ops.as_float(x)
    # (x + sqrt(x² + b)) / 2, in a form that neither cancels nor overflows.
    size = ops.where(x < 0.0, -x, x)
    return ops.maximum(x, 0.0) + divide_no_nan(0.5 * b, size + ops.sqrt(ops.square(x) + b))


@public()
def threshold(x: Any, threshold: float, default_value: float) -> Tensor:
    x = ops.as_float(x)
    return ops.where(x <= threshold, default_value, x)
