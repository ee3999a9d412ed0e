"""The functions that `neuron=` names."""

import inspect
import re
from collections.abc import Callable

from crosstrain._convnet import config
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.formulas import softplus

_NEURONS: dict[str, Callable[..., Tensor]] = {
    "ident": lambda x: x,
    "relu": ops.relu,
    "logistic": ops.sigmoid,
    "abs": ops.absolute,
    "softrelu": softplus,
    "square": ops.square,
    "sqrt": ops.sqrt,
    "log": lambda x, a: ops.log(x + a),
    "tanh": lambda x, a, b: ops.tanh(x * b) * a,
    "brelu": lambda x, a: ops.minimum(a, ops.relu(x)),
    "linear": lambda x, a, b: x * a + b,
    "drelu": lambda x, a: x - ops.tanh(x / a) * a,
}


def neuron(text: str) -> Callable[[Tensor], Tensor]:
    match = re.fullmatch(r"(.*?)\s*(?:\[(.*)\])?", text or "ident")
    assert match
    name = config.one_of(_NEURONS, unsupported=["nrelu"])(match[1])
    numbers = config.listed(config.real)(match[2]) if match[2] else []
    _, *names = inspect.signature(_NEURONS[name]).parameters
    if len(numbers) != len(names):
        raise ValueError(f"expected {name}[{','.join(names)}].".replace("[]", " alone"))
    return lambda x: _NEURONS[name](x, *numbers)
