"""Ops on each element, with NumPy's broadcasting. Each is an instruction of one fused kernel.

The kernel computes in int32 or float32. So operands need no cast within one of those two kinds, and
a 16-bit result is rounded only where it is stored.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from crosstrain._graph.dtypes import HALVES, is_float, is_integer, name_of, promote, standard_dtype
from crosstrain._graph.extents import surely
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_shape, broadcast_shapes
from crosstrain._graph.ops.leaves import (
    Alias,
    Fill,
    Read,
    as_tensor,
    fill_value,
    full,
    is_guarding_range,
)
from crosstrain._graph.ops.views import Barrier, Reshape, Transpose, broadcast_to, unbroadcast
from crosstrain._graph.tensor import Constant, Node, Op, Shape, Spec, Tensor, current_condition

_Function = TypeVar("_Function", bound=Callable[..., Any])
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
_LARGEST_FLOAT16 = 65504.0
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


@dataclass(frozen=True)
class Autocast(Elementwise):
    """A rounding that only a dtype policy asks for. It serves GEMM and its like. Elementwise ops
    and casts, which gain nothing by it, take the value from before."""


@public("_autocast")
def autocast(x: Tensor, dtype: str) -> Tensor:
    """A float in another width. Anything else stays as it is."""
    if x.dtype == dtype or not is_float(x.dtype):
        return x
    x, dtype = unrounded(x), standard_dtype(dtype)
    if dtype in (x.dtype, "float32") or isinstance(x.op, Fill) or not x.size:
        return cast(x, dtype)
    return Autocast(f"round_to_{dtype}", x.shape, dtype)(x)


def unrounded(x: Tensor) -> Tensor:
    if x.dtype not in HALVES:
        return x
    if isinstance(x.op, Reshape) and (source := unrounded(x.inputs[0])) is not x.inputs[0]:
        return x.op(source)
    return x.inputs[0] if isinstance(x.op, Autocast) else x


def before_widening(x: Tensor) -> Tensor:
    """The 16-bit tensor that x is a cast of, or else x, for kernels that widen as they load."""
    if x.dtype != "float32":
        return x
    if isinstance(x.op, Reshape) and (source := before_widening(x.inputs[0])) is not x.inputs[0]:
        return x.op(source)
    return x.inputs[0] if is_result_of(x, "copy") and x.inputs[0].dtype in HALVES else x


def instruction(name: str, dtype: str, *operands: Tensor) -> Tensor:
    shape = broadcast_shapes(name.removeprefix("int_"), *(x.shape for x in operands))
    if 0 in shape:
        return full(shape, 0, dtype)
    values = [fill_value(x) for x in operands]
    if name in _FOLDS and None not in values:
        with np.errstate(all="ignore"):
            return full(shape, _FOLDS[name](*map(np.float32, values)), dtype)
    for index, neutral in enumerate(_NEUTRAL.get(name, ())):
        if neutral is not None and values[index] == neutral:
            return broadcast_to(cast(operands[1 - index], dtype), shape)
    return _applied(Elementwise(name, shape, dtype), *operands)


def _applied(op: Elementwise, *operands: Tensor) -> Tensor:
    if op.dtype in HALVES and is_guarding_range() and _stays_wide(op, operands):
        return autocast(replace(op, dtype="float32")(*operands), op.dtype)
    return op(*operands)


def _stays_wide(op: Elementwise, operands: Sequence[Tensor]) -> bool:
    """Whether a 16-bit result keeps its float32 value behind it, for later ops to take.

    Positions and angles then stay exact, and squares and mask constants escape float16's range.
    """
    if op.instruction.startswith(("round_to", "copy")):
        return False
    tensors = [x for x in operands if fill_value(x) is None and x.dtype != "bool"]
    if all(x.dtype == "float32" for x in tensors):
        return True
    return op.dtype == "float16" and (
        op.instruction in ("exp", "expm1", "power")
        or (op.instruction == "multiply" and operands[0] is operands[1])
        or any(_LARGEST_FLOAT16 < abs(fill_value(x) or 0) < math.inf for x in operands)
        or any(x.dtype == "float32" and not isinstance(x.op, Read) for x in tensors)
    )


def is_result_of(tensor: Tensor, *instructions: str) -> bool:
    return isinstance(tensor.op, Elementwise) and tensor.op.instruction in instructions


def position(shape: Any) -> Tensor:
    """Each element's row-major position, as an int32."""
    shape = as_shape(shape, "position")
    if surely(lambda: math.prod(shape) > 2**31):
        raise ValueError(
            f"Expected at most 2^31 elements to number in int32, as random draws do, got the shape "
            f"{shape}. Work on a part at a time."
        )
    return Elementwise("position", shape, "int32")() if all(shape) else full(shape, 0, "int32")


@public()
def cast(x: Any, dtype: Any) -> Tensor:
    """Floats become integers by truncation, within the integers' range. Integers wrap around."""
    dtype = standard_dtype(dtype)
    x = as_tensor(x, may_round=not is_integer(dtype))
    if x.dtype == dtype or (x := unrounded(x)).dtype == dtype:
        return x
    promote(x.dtype, dtype)  # which refuses text
    if dtype == "uint8" and x.dtype != "uint8":
        bounded = bitwise_and(x, 255) if is_integer(x.dtype) else minimum(maximum(x, 0), 255)
        return instruction("copy", dtype, cast(bounded, "int32"))
    if (value := fill_value(x)) is not None:
        return full(x.shape, value, dtype)
    if dtype in HALVES and is_guarding_range() and x.dtype != "bool" and x.size:
        return autocast(cast(x, "float32"), dtype)
    if isinstance(x, Constant) and not is_float(x.dtype) and dtype != "int32":
        return Constant(x.array.astype(dtype))
    if dtype == "bool":
        return not_equal(x, 0)
    if dtype == "int32":
        return instruction("copy" if is_integer(x.dtype) else "float_to_int", dtype, x)
    if is_integer(x.dtype):
        return cast(instruction("int_to_float", "float32", x), dtype)
    is_exact = dtype == "float32" or x.dtype == "bool"
    return instruction("copy" if is_exact else f"round_to_{dtype}", dtype, x)


def bitcast(x: Tensor, dtype: str) -> Tensor:
    """Between int32 and float32."""
    return instruction("copy", dtype, x)


def as_float(x: Any) -> Tensor:
    """A float of any width as it is, and anything else as float32."""
    if isinstance(x, int | float):  # an integer that is too large for int32 still makes a float
        return full((), x)
    x = as_tensor(x, may_round=True)
    return x if is_float(x.dtype) else cast(x, "float32")


def gradient_dtype(x: Tensor) -> str:
    """A gradient that is on its way to float32, as to a master weight, need not be rounded."""
    while isinstance(x.op, Reshape | Transpose | Barrier):
        x = x.inputs[0]
    is_narrowed = is_result_of(x, "round_to_bfloat16", "round_to_float16")
    return x.inputs[0].dtype if is_narrowed else x.dtype


def common_dtype(*tensors: Tensor) -> str:
    """A lone number takes the width of the tensors beside it."""
    dtype = promote(*(x.dtype for x in tensors))
    strong = [x.dtype for x in tensors if x.shape or not isinstance(x.op, Fill)]
    return promote(*strong) if strong and is_float(promote(*strong)) else dtype


def _promoted(*operands: Any) -> tuple[list[Tensor], str]:
    """The operands, all held as integers or all as floats, and the dtype of their sum.

    That of bytes and truth values is int32, so that it does not wrap around.
    """
    has_float = any(map(_holds_floats, operands))
    tensors = [
        full((), x, "float32" if has_float else "int32")
        if isinstance(x, int)
        else as_tensor(x, has_float)
        for x in operands
    ]
    dtype = promote("int32", common_dtype(*tensors))
    return [_held_as(unrounded(x), dtype) for x in tensors], dtype


def _holds_floats(x: Any) -> bool:
    dtype = getattr(x, "dtype", None)
    dtype = name_of(dtype) if isinstance(dtype, np.dtype) else dtype
    return isinstance(x, float) or (isinstance(dtype, str) and is_float(dtype))


def _held_as(x: Tensor, dtype: str) -> Tensor:
    """x, in the kind of register that holds `dtype`."""
    if is_integer(x.dtype) == is_integer(dtype):
        return x
    return cast(x, "int32" if is_integer(dtype) else "float32")


def _no_gradient(*_: Tensor) -> None:
    return None


def _named(function: _Function, name: str, is_public: bool) -> _Function:
    function.__name__ = function.__qualname__ = name
    return public()(function) if is_public else function


def _unary(name: str, rule: _Rule, is_public: bool = True) -> _Unary:
    _RULES[name] = (rule,)

    def function(x: Any) -> Tensor:
        x = as_float(x)
        return instruction(name, x.dtype, unrounded(x))

    return _named(function, name, is_public)


def _binary(
    name: str,
    first: _Rule,
    second: _Rule,
    on_integers: Callable[..., Tensor] | None = None,
    is_public: bool = True,
) -> _Binary:
    _RULES[name] = (first, second)

    def function(x1: Any, x2: Any) -> Tensor:
        (a, b), dtype = _promoted(x1, x2)
        if is_float(dtype):
            return instruction(name, dtype, a, b)
        if on_integers:
            return on_integers(a, b)
        return instruction(name, "float32", as_float(a), as_float(b))

    return _named(function, name, is_public)


def _bitwise(name: str) -> _Binary:
    def function(x: Any, y: Any) -> Tensor:
        (a, b), dtype = _promoted(x, y)
        if is_float(dtype):
            raise TypeError(f"{name}: expected integers, got {dtype}. Cast them to int32.")
        return instruction(f"int_{name}", dtype, a, b)

    return _named(function, name, is_public=True)


def _integer(name: str, dtype: str = "int32") -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: instruction(f"int_{name}", dtype, a, b)


def _comparison(name: str, on_integers: Callable[..., Tensor]) -> _Binary:
    def function(x1: Any, x2: Any) -> Tensor:
        (a, b), dtype = _promoted(x1, x2)
        return instruction(name, "bool", a, b) if is_float(dtype) else on_integers(a, b)

    return _named(function, name, is_public=True)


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
_multiply_no_nan = _binary("multiply_no_nan", *_PRODUCT_RULES, is_public=False)
_zero_or_divide = _binary("zero_or_divide", *_QUOTIENT_RULES, is_public=False)
add = _binary("add", lambda g, *_: g, lambda g, *_: g, _integer("add"))
subtract = _binary("subtract", lambda g, *_: g, lambda g, *_: -g, _integer("subtract"))
multiply = _binary("multiply", *_PRODUCT_RULES, _integer("multiply"))
divide = public("true_divide")(_binary("divide", *_QUOTIENT_RULES))
mod: _Binary = _binary(
    "mod",
    lambda g, *_: g,
    lambda g, y, a, b: _times(-g, floor_divide(a, b)),
    lambda a, b: where(b == 0, 0, a - floor_divide(a, b) * b),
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
_power: _Binary = _binary(
    "power",
    lambda g, y, a, b: _times(_times(g, b), power(a, b - 1.0)),
    lambda g, y, a, b: _times(_times(g, y), log(where(a > 0.0, a, 1.0))),
    lambda a, b: _integer_power(a, b),
    is_public=False,
)
_negative = _unary("negative", lambda g, *_: -g, is_public=False)
_absolute: _Unary = _unary("absolute", lambda g, y, x: _times(g, sign(x)), is_public=False)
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
_round = _unary("round", _no_gradient, is_public=False)
relu = _unary("relu", lambda g, y, x: _relu_backward(g, y))
relu6 = _unary("relu6", lambda g, y, x: _relu6_backward(g, y))
sigmoid = _unary("sigmoid", lambda g, y, x: _sigmoid_backward(g, y))
tanh = _unary("tanh", lambda g, y, x: _tanh_backward(g, y))
# These turn the gradient after an activation into the one before it, given its output.
_relu6_backward: _Binary = _binary(
    "relu6_backward", lambda g, _, a, y: _relu6_backward(g, y), _no_gradient, is_public=False
)
_relu_backward: _Binary = _binary(
    "relu_backward", lambda g, _, a, y: _relu_backward(g, y), _no_gradient, is_public=False
)
_sigmoid_backward: _Binary = _binary(
    "sigmoid_backward",
    lambda g, _, a, y: _sigmoid_backward(g, y),
    lambda g, _, a, y: _times(_times(g, a), 1 - 2 * y),
    is_public=False,
)
_tanh_backward: _Binary = _binary(
    "tanh_backward",
    lambda g, _, a, y: _tanh_backward(g, y),
    lambda g, _, a, y: _times(_times(g, a), y) * -2.0,
    is_public=False,
)
exact_gelu = _unary("gelu", lambda g, y, x: _times(g, _gelu_slope(x)), is_public=False)
_gelu_slope: _Unary = _unary(
    "gelu_slope",
    lambda g, y, x: _times(g, _times(2.0 - x * x, exp(-0.5 * x * x) / math.sqrt(2 * math.pi))),
    is_public=False,
)
approximate_gelu = _unary(
    "approximate_gelu", lambda g, y, x: _times(g, _approximate_gelu_slope(x)), is_public=False
)
_approximate_gelu_slope: _Unary = _unary(
    "approximate_gelu_slope",
    lambda g, y, x: _times(g, _approximate_gelu_curvature(x)),
    is_public=False,
)
less = _comparison("less", _integer("less", "bool"))
less_equal: _Binary = _comparison("less_equal", lambda a, b: logical_not(less(b, a)))
equal = _comparison("equal", _integer("equal", "bool"))
not_equal: _Binary = _comparison("not_equal", lambda a, b: logical_not(equal(a, b)))
bitwise_and = _bitwise("bitwise_and")
bitwise_or = _bitwise("bitwise_or")
bitwise_xor = _bitwise("bitwise_xor")
left_shift = _bitwise("left_shift")
right_shift = _bitwise("right_shift")
_RULES |= dict.fromkeys(("copy", "round_to_bfloat16", "round_to_float16"), (lambda g, *_: g,))
_RULES["select"] = (
    _no_gradient,
    lambda g, y, condition, *_: where(condition, g, 0.0),
    lambda g, y, condition, *_: where(condition, 0.0, g),
)


def _approximate_gelu_curvature(x: Tensor) -> Tensor:
    """The second derivative of x · sigmoid(a x + b x³)."""
    x, a = minimum(maximum(cast(x, "float32"), -20.0), 20.0), math.sqrt(8 / math.pi)
    b = 0.044715 * a
    share, slope = sigmoid(x * (a + b * x * x)), a + 3 * b * x * x
    return share * (1.0 - share) * (2 * slope + x * (slope * slope * (1.0 - 2 * share) + 6 * b * x))


def where(condition: Any, x1: Any, x2: Any) -> Tensor:
    a, b = as_tensor(x1), as_tensor(x2)
    dtype = common_dtype(a, b)
    choices = (_held_as(unrounded(x), dtype) for x in (a, b))
    return instruction("select", dtype, cast(condition, "bool"), *choices)


def if_taken(x: Tensor) -> Tensor:
    """x, but zeros inside a branch that is not taken."""
    condition = current_condition()
    return x if condition is None else where(condition, x, False)


def power(x1: Any, x2: Any) -> Tensor:
    """`x1 ** x2` for each pair. Integers stay integers."""
    (x, exponent), dtype = _promoted(x1, x2)
    value = fill_value(exponent) if exponent.shape == () else None
    if value in (1, 2, 3):
        x = cast(x, dtype)
        return x if value == 1 else square(x) if value == 2 else square(x) * x
    return full(x.shape, 1, dtype) if value == 0 else _power(x, exponent)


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
    return x if is_integer(x.dtype) else _round(x)


@public()
def square(x: Any) -> Tensor:
    """`x * x` for each element."""
    (x,), dtype = _promoted(x)
    return (
        _applied(_Square("multiply", x.shape, dtype), x, x) if is_float(dtype) and x.size else x * x
    )


@dataclass(frozen=True)
class _Square(Elementwise):
    """x · x, whose two equal gradients are computed as one."""

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        return None if index else _times(gradients[None] * 2.0, node.inputs[0])


@public()
def negative(x: Any) -> Tensor:
    """`-x` for each element."""
    (x,), dtype = _promoted(x)
    return _negative(x) if is_float(dtype) else 0 - x


@public("absolute", "abs")
def absolute(x: Any) -> Tensor:
    """The size of each element."""
    (x,), dtype = _promoted(x)
    return _absolute(x) if is_float(dtype) else where(x < 0, -x, x)


def sign(x: Any) -> Tensor:
    """-1, 0 or 1, as each element is negative, zero or positive."""
    (x,), _ = _promoted(x)
    # Zero and NaN are their own signs.
    return where(x > 0, 1, where(x < 0, -1, absolute(Alias()(x))))


def floor_divide(x1: Any, x2: Any) -> Tensor:
    """`x1 / x2` for each pair, rounded down."""
    (a, b), dtype = _promoted(x1, x2)
    if not is_float(dtype):
        return instruction("int_floor_divide", dtype, a, b)
    # A quotient just short of a whole number rounds up to it, which the remainder shows.
    quotient, remainder = floor(a / b), absolute(mod(a, b))
    rounded_up = (quotient == a / b) & (remainder >= 0.5 * absolute(b))
    is_undefined = (absolute(a) == math.inf) & (b != 0.0)
    return where(is_undefined, math.nan, where(rounded_up, quotient - 1.0, quotient))


@public()
def greater(x1: Any, x2: Any) -> Tensor:
    """Whether `x1 > x2`, for each pair."""
    return less(x2, x1)


@public()
def greater_equal(x1: Any, x2: Any) -> Tensor:
    """Whether `x1 >= x2`, for each pair."""
    return less_equal(x2, x1)


def logical_not(x: Any) -> Tensor:
    """Whether each element is false or zero."""
    return instruction("equal", "bool", cast(x, "bool"), full((), 0.0))


@public()
def logical_and(x1: Any, x2: Any) -> Tensor:
    """Whether both of each pair are true. Any number but zero is."""
    return instruction("minimum", "bool", cast(x1, "bool"), cast(x2, "bool"))


@public()
def logical_or(x1: Any, x2: Any) -> Tensor:
    """Whether either of each pair is true. Any number but zero is."""
    return instruction("maximum", "bool", cast(x1, "bool"), cast(x2, "bool"))


@public()
def logical_xor(x1: Any, x2: Any) -> Tensor:
    """Whether exactly one of each pair is true. Any number but zero is."""
    return instruction("not_equal", "bool", cast(x1, "bool"), cast(x2, "bool"))


for _function in (power, sign, floor_divide, logical_not):  # the rules above refer to these
    public()(_function)

for _op, _summary in {
    add: "`x1 + x2` for each pair. The shapes broadcast, as in all the ops on pairs.",
    subtract: "`x1 - x2` for each pair.",
    multiply: "`x1 * x2` for each pair.",
    divide: "`x1 / x2` for each pair, as a float.",
    mod: "The remainder of `floor_divide`, which has the sign of x2.",
    maximum: "The greater of each pair. In a tie, x1 gets the gradient.",
    minimum: "The lesser of each pair. In a tie, x1 gets the gradient.",
    sqrt: "The square root of each element.",
    exp: "e to the power of each element.",
    expm1: "`exp(x) - 1`, with its digits kept near zero.",
    log: "The natural logarithm of each element.",
    log2: "The logarithm of each element to the base 2.",
    log10: "The logarithm of each element to the base 10.",
    log1p: "`log(1 + x)`, with its digits kept near zero.",
    erf: "Gauss's error function of each element.",
    sin: "The sine of each element, in radians.",
    cos: "The cosine of each element, in radians.",
    floor: "Each element rounded down, as a float.",
    relu: "x above 0, and 0 below.",
    relu6: "x, clipped from 0 to 6.",
    sigmoid: "`1 / (1 + exp(-x))`, which runs from 0 to 1.",
    tanh: "The hyperbolic tangent of each element.",
    less: "Whether `x1 < x2`, for each pair.",
    less_equal: "Whether `x1 <= x2`, for each pair.",
    equal: "Whether the two of each pair are equal.",
    not_equal: "Whether the two of each pair differ.",
    bitwise_and: "The bits that both of each pair of integers have.",
    bitwise_or: "The bits that either of each pair of integers has.",
    bitwise_xor: "The bits that exactly one of each pair of integers has.",
    left_shift: "The bits of each integer x, moved y places up.",
    right_shift: "The bits of each integer x, moved y places down. The sign stays.",
}.items():
    _op.__doc__ = _summary
