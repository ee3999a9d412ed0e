"""The elementwise instructions that take several ONNX nodes."""

import math
from collections.abc import Callable

import numpy as np

from crosstrain._onnx.builder import Builder


def _number(add: Builder, value: float) -> str:
    return add.constant(value, np.float32)


def _expm1(add: Builder, x: str) -> str:
    """exp(x) - 1 would cancel the digits of a small x."""
    exact = add("Sub", add("Exp", x), _number(add, 1))
    series = add("Mul", x, add("Add", _number(add, 1), add("Mul", x, _number(add, 0.5))))
    return add("Where", add("Less", add("Abs", x), _number(add, 5e-3)), series, exact)


def _log1p(add: Builder, x: str) -> str:
    """log(1 + x) would round away the digits of a small x."""
    exact = add("Log", add("Add", x, _number(add, 1)))
    series = add("Mul", x, add("Sub", _number(add, 1), add("Mul", x, _number(add, 0.5))))
    return add("Where", add("Less", add("Abs", x), _number(add, 5e-3)), series, exact)


def _mod(add: Builder, a: str, b: str) -> str:
    """ONNX's remainder of floats has the dividend's sign, and Python's the divisor's."""
    remainder = add("Mod", a, b, fmod=1)
    wraps = add("Less", add("Mul", remainder, add("Sign", b)), _number(add, 0))
    return add("Where", wraps, add("Add", remainder, b), remainder)


def _floor_divide(add: Builder, a: str, b: str) -> str:
    """Of integers, by zero too. ONNX's quotient is rounded towards zero, and its remainder down."""
    zero, one = (add.constant(value, np.int32) for value in (0, 1))
    safe = add("Where", is_zero := add("Equal", b, zero), one, b)
    return add("Where", is_zero, zero, add("Div", add("Sub", a, add("Mod", a, safe)), safe))


def _zero_if_zero(add: Builder, x: str, result: str) -> str:
    zero = _number(add, 0)
    return add("Where", add("Equal", x, zero), zero, result)


def _gelu(add: Builder, x: str) -> str:
    curve = add("Erf", add("Mul", x, _number(add, math.sqrt(0.5))))
    return add("Mul", add("Mul", x, add("Add", curve, _number(add, 1))), _number(add, 0.5))


def _approximate_gelu(add: Builder, x: str) -> str:
    cubic = add("Add", x, add("Mul", add("Pow", x, _number(add, 3)), _number(add, 0.044715)))
    curve = add("Tanh", add("Mul", cubic, _number(add, math.sqrt(2 / math.pi))))
    return add("Mul", add("Mul", x, add("Add", curve, _number(add, 1))), _number(add, 0.5))


COMPOSED: dict[str, Callable[..., str]] = {
    "approximate_gelu": _approximate_gelu,
    "gelu": _gelu,
    "relu6": lambda add, x: add("Clip", x, _number(add, 0), _number(add, 6)),
    "expm1": _expm1,
    "floor_divide": _floor_divide,
    "log1p": _log1p,
    "log2": lambda add, x: add("Div", add("Log", x), _number(add, math.log(2))),
    "log10": lambda add, x: add("Div", add("Log", x), _number(add, math.log(10))),
    "mod": _mod,
    "multiply_no_nan": lambda add, a, b: _zero_if_zero(
        add, a, _zero_if_zero(add, b, add("Mul", a, b))
    ),
    "zero_or_divide": lambda add, a, b: _zero_if_zero(add, a, add("Div", a, b)),
}
