"""Ops on each element, with NumPy's broadcasting. Each is an instruction of one fused kernel."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import promote, standard_dtype
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.arguments import as_shape, broadcast_shapes
from crosstrain._graph.ops.leaves import as_tensor, fill_value, full
from crosstrain._graph.ops.views import Alias, broadcast_to, unbroadcast
from crosstrain._graph.tensor import Constant, Node, Op, Shape, Spec, Tensor, current_condition

_Unary = Callable[[Any], Tensor]
_Binary = Callable[[Any, Any], Tensor]
# For each operand: its gradient, from the result's gradient g, the result y and the operands.
_Rule = Callable[..., Tensor | None]
_RULES: dict[str, tuple[_Rule, ...]] = {}
_FOLDS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
}
# The operands that leave the other one as it is.
_NEUTRAL = {"add": (0, 0), "multiply": (1, 1), "subtract": (None, 0), "divide": (None, 1)}


@dataclass(frozen=True)
class Elementwise(Op):
    instruction: str  # from element_ops.def, or "position"
    shape: Shape
    dtype: str

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, self.dtype

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        rule = _RULES[self.instruction][index]
        gradient = rule(gradients[None], node.output(), *node.inputs)
        return None if gradient is None else unbroadcast(gradient, node.inputs[index].shape)

    def lower(self, node: Node, lowering: Lowering) -> None:
        lowering.defer(node)


def instruction(name: str, dtype: str, *operands: Tensor) -> Tensor:
    shape = broadcast_shapes(name.removeprefix("int_"), *(x.shape for x in operands))
    if 0 in shape:
        return full(shape, 0, dtype)
    values = [fill_value(x) for x in operands]
    if name in _FOLDS and None not in values:
        with np.errstate(all="ignore"):
            return full(shape, _FOLDS[name](*map(np.float32, values)))
    for index, neutral in enumerate(_NEUTRAL.get(name, ())):
        if neutral is not None and values[index] == neutral:
            return broadcast_to(operands[1 - index], shape)
    return Elementwise(name, shape, dtype)(*operands)


def is_result_of(tensor: Tensor, *instructions: str) -> bool:
    return isinstance(tensor.op, Elementwise) and tensor.op.instruction in instructions


def position(shape: Any) -> Tensor:
    """Each element's row-major position, as an int32."""
    shape = as_shape(shape, "position")
    return Elementwise("position", shape, "int32")() if all(shape) else full(shape, 0, "int32")


def cast(x: Any, dtype: Any) -> Tensor:
    dtype = standard_dtype(dtype)
    x = as_tensor(x, may_round=dtype != "int32")
    if x.dtype == dtype:
        return x
    if (value := fill_value(x)) is not None:
        return full(x.shape, value, dtype)
    if isinstance(x, Constant) and dtype != "int32":
        return Constant(x.array.astype(dtype))
    if dtype == "bool":
        return not_equal(x, 0)
    if dtype == "int32":
        return instruction("float_to_int", dtype, x)
    return Alias(dtype)(x) if x.dtype == "bool" else instruction("int_to_float", dtype, x)


def as_float(x: Any) -> Tensor:
    # An integer that is too large for int32 still makes a float.
    return full((), x) if isinstance(x, int | float) else cast(x, "float32")


def _promoted(*operands: Any) -> list[Tensor]:
    """The operands as int32 if none is a float, and otherwise as float32."""
    has_float = any(isinstance(x, float) or getattr(x, "dtype", 0) == "float32" for x in operands)
    tensors = [x if isinstance(x, int) else as_tensor(x, has_float) for x in operands]
    dtype = promote("int32", *(x.dtype for x in tensors if isinstance(x, Tensor)))
    return [full((), x, dtype) if isinstance(x, int) else cast(x, dtype) for x in tensors]


def _no_gradient(*_: Tensor) -> None:
    return None


def _unary(name: str, rule: _Rule) -> _Unary:
    _RULES[name] = (rule,)

    def function(x: Any) -> Tensor:
        return instruction(name, "float32", as_float(x))

    function.__name__ = function.__qualname__ = name
    return function


def _binary(
    name: str, first: _Rule, second: _Rule, on_integers: Callable[..., Tensor] | None = None
) -> _Binary:
    _RULES[name] = (first, second)

    def function(x1: Any, x2: Any) -> Tensor:
        a, b = _promoted(x1, x2)
        if on_integers and a.dtype == "int32":
            return on_integers(a, b)
        return instruction(name, "float32", as_float(a), as_float(b))

    function.__name__ = function.__qualname__ = name
    return function


def _integer(name: str, dtype: str = "int32") -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: instruction(f"int_{name}", dtype, a, b)


def _comparison(name: str, on_integers: Callable[..., Tensor]) -> _Binary:
    def function(x1: Any, x2: Any) -> Tensor:
        a, b = _promoted(x1, x2)
        return on_integers(a, b) if a.dtype == "int32" else instruction(name, "bool", a, b)

    function.__name__ = function.__qualname__ = name
    return function


def _times(gradient: Tensor, slope: Tensor) -> Tensor:
    """The chain rule's product: zero if either factor is, even if the other is not finite."""
    is_plain = any(0 < abs(fill_value(x) or 0) < math.inf for x in (gradient, slope))
    return gradient * slope if is_plain else _multiply_no_nan(gradient, slope)


def _over(gradient: Tensor, divisor: Tensor) -> Tensor:
    """The chain rule's quotient: zero if the gradient is."""
    is_plain = abs(fill_value(divisor) or 0) > 0
    return gradient / divisor if is_plain else _zero_or_divide(gradient, divisor)


_PRODUCT_RULES = (lambda g, y, a, b: _times(g, b), lambda g, y, a, b: _times(g, a))
_QUOTIENT_RULES = (lambda g, y, a, b: _over(g, b), lambda g, y, a, b: _over(_times(-g, y), b))
_multiply_no_nan = _binary("multiply_no_nan", *_PRODUCT_RULES)
_zero_or_divide = _binary("zero_or_divide", *_QUOTIENT_RULES)
add = _binary("add", lambda g, *_: g, lambda g, *_: g, _integer("add"))
subtract = _binary("subtract", lambda g, *_: g, lambda g, *_: -g, _integer("subtract"))
multiply = _binary("multiply", *_PRODUCT_RULES, _integer("multiply"))
divide = _binary("divide", *_QUOTIENT_RULES)
mod = _binary(
    "mod",
    lambda g, *_: g,
    lambda g, y, a, b: _times(-g, floor_divide(a, b)),
    lambda a, b: a - floor_divide(a, b) * b,
)
# A tie's gradient goes to the first operand, as in TensorFlow.
maximum = _binary(
    "maximum",
    lambda g, y, a, b: where(a < b, 0.0, g),
    lambda g, y, a, b: where(a < b, g, 0.0),
    lambda a, b: where(a < b, b, a),
)
minimum = _binary(
    "minimum",
    lambda g, y, a, b: where(b < a, 0.0, g),
    lambda g, y, a, b: where(b < a, g, 0.0),
    lambda a, b: where(b < a, b, a),
)
_power = _binary(
    "power",
    lambda g, y, a, b: _times(_times(g, b), power(a, b - 1.0)),
    lambda g, y, a, b: _times(_times(g, y), log(where(a > 0.0, a, 1.0))),
    lambda a, b: _integer_power(a, b),
)
_negative = _unary("negative", lambda g, *_: -g)
_absolute = _unary("absolute", lambda g, y, x: _times(g, sign(x)))
sqrt = _unary("sqrt", lambda g, y, x: _over(g * 0.5, y))
exp = _unary("exp", lambda g, y, x: _times(g, y))
expm1 = _unary("expm1", lambda g, y, x: _times(g, exp(x)))
log: _Unary = _unary("log", lambda g, y, x: _over(g, x))
log2 = _unary("log2", lambda g, y, x: _over(g / math.log(2), x))
log10 = _unary("log10", lambda g, y, x: _over(g / math.log(10), x))
log1p = _unary("log1p", lambda g, y, x: _over(g, x + 1.0))
erf = _unary("erf", lambda g, y, x: _times(g * (2 / math.sqrt(math.pi)), exp(-(x * x))))
sin = _unary("sin", lambda g, y, x: _times(g, cos(x)))
cos: _Unary = _unary("cos", lambda g, y, x: _times(-g, sin(x)))
floor = _unary("floor", _no_gradient)
_round = _unary("round", _no_gradient)
relu = _unary("relu", lambda g, y, x: _relu_gate(g, y))
sigmoid = _unary("sigmoid", lambda g, y, x: _sigmoid_gate(g, y))
tanh = _unary("tanh", lambda g, y, x: _tanh_gate(g, y))
# A gate turns the gradient after an activation into the one before it, given its output.
_relu_gate: _Binary = _binary("relu_gate", lambda g, _, a, y: _relu_gate(g, y), _no_gradient)
_sigmoid_gate: _Binary = _binary(
    "sigmoid_gate",
    lambda g, _, a, y: _sigmoid_gate(g, y),
    lambda g, _, a, y: _times(_times(g, a), 1 - 2 * y),
)
_tanh_gate: _Binary = _binary(
    "tanh_gate",
    lambda g, _, a, y: _tanh_gate(g, y),
    lambda g, _, a, y: _times(_times(g, a), y) * -2.0,
)
less = _comparison("less", _integer("less", "bool"))
less_equal = _comparison("less_equal", lambda a, b: logical_not(less(b, a)))
equal = _comparison("equal", _integer("equal", "bool"))
not_equal = _comparison("not_equal", lambda a, b: logical_not(equal(a, b)))
_RULES["select"] = (
    _no_gradient,
    lambda g, y, condition, *_: where(condition, g, 0.0),
    lambda g, y, condition, *_: where(condition, 0.0, g),
)


def where(condition: Any, x1: Any, x2: Any) -> Tensor:
    a, b = as_tensor(x1), as_tensor(x2)
    dtype = promote(a.dtype, b.dtype)
    return instruction("select", dtype, cast(condition, "bool"), cast(a, dtype), cast(b, dtype))


def if_taken(x: Tensor) -> Tensor:
    """x, but zeros inside a branch that is not taken."""
    condition = current_condition()
    return x if condition is None else where(condition, x, 0)


def power(x1: Any, x2: Any) -> Tensor:
    x, exponent = _promoted(x1, x2)
    value = fill_value(exponent) if exponent.shape == () else None
    if value in (1, 2, 3):
        return x if value == 1 else square(x) if value == 2 else square(x) * x
    return full(x.shape, 1, x.dtype) if value == 0 else _power(x, exponent)


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By repeated squaring, because float32's power already misses 11⁶."""
    result, left = full((), 1, "int32"), exponent
    for bit in (16, 8, 4, 2, 1):
        is_set = left >= bit
        result = result * result * where(is_set, base, 1)
        left = where(is_set, left - bit, left)
    # Any other exponent gives 0, 1, -1 or an overflow, and floats get those right.
    rounded = cast(_round(power(as_float(base), exponent)), "int32")
    return where(left == 0, result, rounded)


def round_even(x: Any) -> Tensor:
    x = as_tensor(x)
    return x if x.dtype == "int32" else _round(x)


def square(x: Any) -> Tensor:
    (x,) = _promoted(x)
    return (
        x * x if x.dtype == "int32" or not x.size else _Square("multiply", x.shape, x.dtype)(x, x)
    )


@dataclass(frozen=True)
class _Square(Elementwise):
    """x · x, whose two equal gradients are computed as one."""

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        return None if index else _times(gradients[None] * 2.0, node.inputs[0])


def negative(x: Any) -> Tensor:
    (x,) = _promoted(x)
    return 0 - x if x.dtype == "int32" else _negative(x)


def absolute(x: Any) -> Tensor:
    (x,) = _promoted(x)
    return where(x < 0, -x, x) if x.dtype == "int32" else _absolute(x)


def sign(x: Any) -> Tensor:
    (x,) = _promoted(x)
    # Zero and NaN are their own signs.
    return where(x > 0, 1, where(x < 0, -1, absolute(Alias(x.dtype)(x))))


def floor_divide(x1: Any, x2: Any) -> Tensor:
    a, b = _promoted(x1, x2)
    quotient = floor(a / b)
    if a.dtype == "float32":
        # A quotient just short of a whole number rounds up to it, which the remainder shows.
        remainder = absolute(mod(a, b))
        rounded_up = (quotient == a / b) & (remainder >= 0.5 * absolute(b))
        is_undefined = (absolute(a) == math.inf) & (b != 0.0)
        return where(is_undefined, math.nan, where(rounded_up, quotient - 1.0, quotient))
    # float32 rounds large integers, so the quotient is corrected from its exact remainder.
    rough = cast(quotient, "int32")
    close = rough + cast(floor((a - rough * b) / b), "int32")
    # Above 2^24, a remainder just short of the divisor has rounded up to it.
    remainder = a - close * b
    return where(where(b < 0, remainder > 0, remainder < 0), close - 1, close)


def greater(x1: Any, x2: Any) -> Tensor:
    return less(x2, x1)


def greater_equal(x1: Any, x2: Any) -> Tensor:
    return less_equal(x2, x1)


def logical_not(x: Any) -> Tensor:
    return instruction("equal", "bool", cast(x, "bool"), full((), 0.0))


def logical_and(x1: Any, x2: Any) -> Tensor:
    return instruction("minimum", "bool", cast(x1, "bool"), cast(x2, "bool"))


def logical_or(x1: Any, x2: Any) -> Tensor:
    return instruction("maximum", "bool", cast(x1, "bool"), cast(x2, "bool"))


def logical_xor(x1: Any, x2: Any) -> Tensor:
    return instruction("not_equal", "bool", cast(x1, "bool"), cast(x2, "bool"))
