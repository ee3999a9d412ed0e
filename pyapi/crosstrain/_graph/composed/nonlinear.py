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
    """x above 0, and `negative_slope * x` below."""
    x = ops.as_float(x)
    return ops.where(x >= 0.0, x, x * negative_slope)


@public()
def elu(x: Any, alpha: float = 1.0) -> Tensor:
    """x above 0, and `alpha * (exp(x) - 1)` below."""
    x = ops.as_float(x)
    return ops.where(x > 0.0, x, alpha * ops.expm1(x))


@public()
def selu(x: Any) -> Tensor:
    """`elu`, with the two constants that keep activations at mean 0 and variance 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@public()
def celu(x: Any, alpha: float = 1.0) -> Tensor:
    """x above 0, and `alpha * (exp(x / alpha) - 1)` below, whose slope is continuous."""
    return alpha * elu(ops.as_float(x) / alpha)


@public()
def softplus(x: Any) -> Tensor:
    """`log(1 + exp(x))`: a smooth `relu`."""
    x = ops.as_float(x)
    # Both choices take the same side at zero, which gives the gradient its true 1/2 there.
    return ops.maximum(x, 0.0) + ops.log1p(ops.exp(ops.where(x < 0.0, x, -x)))


@public()
def log_sigmoid(x: Any) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return -softplus(-ops.as_float(x))


@public()
def softsign(x: Any) -> Tensor:
    """`x / (1 + |x|)`, which runs from -1 to 1."""
    x = ops.as_float(x)
    return x / (ops.absolute(x) + 1.0)


@public("silu", "swish")
def silu(x: Any) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    x = ops.as_float(x)
    return x * ops.sigmoid(x)


def mish(x: Any) -> Tensor:
    """`x * tanh(softplus(x))`."""
    x = ops.as_float(x)
    return x * ops.tanh(softplus(x))


@public()
def gelu(x: Any, approximate: bool = True) -> Tensor:
    """x times the standard normal's share below x; if `approximate`, by way of tanh."""
    return approximate_gelu(x) if approximate else exact_gelu(x)


@public()
def glu(x: Any, axis: int = -1) -> Tensor:
    """The first half of x along the axis, times the sigmoid of the second half."""
    x = ops.as_float(x)
    half, odd = divmod(x.shape[as_axis(axis, x.ndim, "glu")], 2)
    if odd:
        raise ValueError(f"glu: expected an even extent along axis {axis}, got shape {x.shape}.")
    values, gates = ops.split_sizes(x, [half, half], axis)
    return values * ops.sigmoid(gates)


@public()
def hard_sigmoid(x: Any) -> Tensor:
    """0 up to -3, 1 from 3, and a straight line between."""
    return relu6(ops.as_float(x) + 3.0) / 6.0


@public("hard_silu", "hard_swish")
def hard_silu(x: Any) -> Tensor:
    """`x * hard_sigmoid(x)`."""
    x = ops.as_float(x)
    return x * hard_sigmoid(x)


@public()
def hard_tanh(x: Any) -> Tensor:
    """x, clipped from -1 to 1."""
    return ops.minimum(ops.maximum(ops.as_float(x), -1.0), 1.0)


@public()
def hard_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    """x, but 0 where its size is at most `threshold`."""
    x = ops.as_float(x)
    return ops.where(ops.absolute(x) <= threshold, 0.0, x)


@public()
def soft_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    """x, moved towards 0 by `threshold`, but not beyond."""
    x = ops.as_float(x)
    return ops.relu(x - threshold) - ops.relu(-threshold - x)


@public()
def tanh_shrink(x: Any) -> Tensor:
    """`x - tanh(x)`."""
    x = ops.as_float(x)
    return x - ops.tanh(x)


@public()
def squareplus(x: Any, b: float = 4) -> Tensor:
    """`(x + sqrt(x² + b)) / 2`: a smooth `relu` without exponentials."""
    x = ops.as_float(x)
    # (x + sqrt(x² + b)) / 2, in a form that neither cancels nor overflows.
    size = ops.where(x < 0.0, -x, x)
    return ops.maximum(x, 0.0) + divide_no_nan(0.5 * b, size + ops.sqrt(ops.square(x) + b))


@public()
def threshold(x: Any, threshold: float, default_value: float) -> Tensor:
    """x where it is above `threshold`, and `default_value` elsewhere."""
    x = ops.as_float(x)
    return ops.where(x <= threshold, default_value, x)
