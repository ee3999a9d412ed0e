"""Activation functions, by name."""

from collections.abc import Callable
from typing import Any, TypeVar

from crosstrain._graph import ops
from crosstrain._graph.composed import networks, nonlinear, sparsity
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import config
from crosstrain._keras.identifiers import identified_callable
from crosstrain._keras.symbolic import recorded

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _activation(function: _Function, name: str | None = None) -> _Function:
    return recorded(function, "activations", name)


@config.built_in("activations")
def linear(x: Any) -> Any:
    """The input as it is."""
    return x


@_activation
def relu(
    x: Any, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0
) -> Tensor:
    """max(x, 0), element by element.

    Args:
        negative_slope: the slope below the threshold.
        max_value: a ceiling.
        threshold: where the output starts to follow the input.

    >>> keras.activations.relu([-2.0, 1.0, 9.0], negative_slope=0.5, max_value=6).numpy().tolist()
    [-1.0, 1.0, 6.0]
    """
    x = ops.as_float(x)
    if negative_slope and not threshold and max_value is None:
        return nonlinear.leaky_relu(x, negative_slope)
    if max_value == 6 and not threshold and not negative_slope:
        return nonlinear.relu6(x)
    y = nonlinear.threshold(x, threshold, 0.0) if threshold else ops.relu(x)
    if max_value is not None:
        y = ops.minimum(ops.maximum(y, 0.0), max_value)
    return y - negative_slope * ops.relu(threshold - x) if negative_slope else y


@_activation
def gelu(x: Any, approximate: bool = False) -> Tensor:
    """x Φ(x), with the normal distribution's Φ; if `approximate`, in terms of tanh."""
    return nonlinear.gelu(x, approximate)


celu = _activation(nonlinear.celu)
elu = _activation(nonlinear.elu)
exponential = _activation(ops.exp, "exponential")
glu = _activation(nonlinear.glu)
hard_shrink = _activation(nonlinear.hard_shrink)
hard_sigmoid = _activation(nonlinear.hard_sigmoid)
hard_silu = _activation(nonlinear.hard_silu)
hard_tanh = _activation(nonlinear.hard_tanh)
leaky_relu = _activation(nonlinear.leaky_relu)
log_sigmoid = _activation(nonlinear.log_sigmoid)
log_softmax = _activation(ops.log_softmax)
mish = _activation(nonlinear.mish)
relu6 = _activation(nonlinear.relu6)
selu = _activation(nonlinear.selu)
sigmoid = _activation(ops.sigmoid)
silu = _activation(nonlinear.silu)
soft_shrink = _activation(nonlinear.soft_shrink)
softmax = _activation(networks.softmax)
softplus = _activation(nonlinear.softplus)
softsign = _activation(nonlinear.softsign)
sparse_plus = _activation(sparsity.sparse_plus)
sparse_sigmoid = _activation(sparsity.sparse_sigmoid)
sparsemax = _activation(sparsity.sparsemax)
squareplus = _activation(nonlinear.squareplus)
tanh = _activation(ops.tanh)
tanh_shrink = _activation(nonlinear.tanh_shrink)
threshold = _activation(nonlinear.threshold)
swish = config.built_in("activations", "swish")(silu)
hard_swish = config.built_in("activations", "hard_swish")(hard_silu)


def get(identifier: Any) -> Any:
    """The function that a name, a config or a function stands for. None is `linear`."""
    if identifier is None:
        return linear
    return identified_callable("activations", "activation", identifier)


def serialize(activation: Any) -> Any:
    """The name of a built-in function, or else a config."""
    name = getattr(activation, "__name__", "")
    is_built_in = config.built_ins("activations").get(name) is activation
    return name if is_built_in else config.serialize(activation)
