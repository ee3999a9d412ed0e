"""Functions of the bits of numbers, and of whole numbers."""

import math
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip, isnan, nan_to_num
from crosstrain._graph.dtypes import DTYPES, is_float, is_integer, standard_dtype
from crosstrain._graph.extents import surely
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import broadcast_shapes
from crosstrain._graph.ops.elementwise import bitcast, bitwise_and, left_shift, right_shift
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import is_exporting

_EUCLID_STEPS = 46  # for the largest Fibonacci numbers in int32


def _whole(where: str, x: Any) -> Tensor:
    x = ops.as_tensor(x)
    if is_float(x.dtype):
        raise TypeError(f"{where}: expected integers, got {x.dtype}. Cast them to int32.")
    return x


@public("bitwise_invert", "bitwise_not")
def bitwise_invert(x: Any) -> Tensor:
    """Each integer or truth value with all its bits flipped."""
    x = _whole("bitwise_invert", x)
    return ops.logical_not(x) if x.dtype == "bool" else ops.cast(-1 - x, x.dtype)


public("bitwise_left_shift")(left_shift)
public("bitwise_right_shift")(right_shift)


@public()
def signbit(x: Any) -> Tensor:
    """Whether each element's sign bit is set, as that of -0.0 is."""
    x = ops.as_tensor(x)
    if is_exporting():  # ONNX has no bit cast, but 1 / -0.0 is negative
        return (x < 0) | (1.0 / x < 0)
    return bitcast(ops.cast(x, "float32"), "int32") < 0 if is_float(x.dtype) else x < 0


@public()
def copysign(x1: Any, x2: Any) -> Tensor:
    """The size of x1 with the sign of x2."""
    size = ops.absolute(ops.as_float(x1))
    return ops.where(signbit(x2), -size, size)


@public()
def nextafter(x1: Any, x2: Any) -> Tensor:
    """The float32 that comes next after x1, on the way to x2."""
    a, b = ops.as_float(x1), ops.cast(x2, "float32")
    if a.dtype != "float32":
        raise TypeError(f"nextafter: expected float32, got {a.dtype}. Cast it.")
    bits = bitcast(a, "int32") + ops.where((a < b) == (a > 0.0), 1, -1)
    bits = ops.where(a == 0.0, ops.where(b > 0.0, 1, 1 - 2**31), bits)
    return ops.where(isnan(a) | isnan(b), math.nan, ops.where(a == b, b, bitcast(bits, "float32")))


@public()
def ldexp(x1: Any, x2: Any) -> Tensor:
    """`x1 * 2 ** x2`, exactly, for whole x2."""
    x = ops.as_float(x1)
    y, left = ops.cast(x, "float32"), clip(ops.cast(_whole("ldexp", x2), "int32"), -378, 378)
    for parts in (3, 2, 1):  # each factor must be a normal float
        step = left // parts
        y, left = y * bitcast(left_shift(step + 127, 23), "float32"), left - step
    return ops.cast(y, x.dtype)


@public()
def view(x: Any, dtype: Any = None) -> Tensor:
    """The same bytes as another of float32, int32 and uint8. The last axis grows or shrinks."""
    if isinstance(x, np.ndarray) and dtype is not None and x.dtype.name not in ("float32", "int32"):
        return ops.as_tensor(x.view(dtype))  # as a tensor, it might have other bytes
    x = ops.as_tensor(x)
    name = x.dtype if dtype is None else np.dtype(dtype).name
    if name == x.dtype:
        return x
    if not {x.dtype, name} <= {"float32", "int32", "uint8"}:
        raise ValueError(f"view: expected float32, int32 or uint8, got {x.dtype} and {name}.")
    shifts = np.arange(0, 32, 8)
    if "uint8" in (x.dtype, name) and (
        not x.ndim or (x.dtype == "uint8" and surely(lambda: x.shape[-1] % 4 > 0))
    ):
        raise ValueError(f"view: expected a last axis that holds whole words, got {x.shape}.")
    if x.dtype == "uint8":
        x = ops.sum(left_shift(ops.reshape(x, (*x.shape[:-1], -1, 4)), shifts), -1)
    if name != "uint8":
        return bitcast(x, name)
    octets = bitwise_and(right_shift(bitcast(x, "int32")[..., None], shifts), 255)
    return ops.reshape(ops.cast(octets, name), (*x.shape[:-1], 4 * x.shape[-1]))


@public()
def saturate_cast(x: Any, dtype: Any) -> Tensor:
    """`cast`, after clipping to the range of the dtype."""
    x, name = ops.as_tensor(x), standard_dtype(dtype)
    if is_integer(name) and not is_float(x.dtype):
        limits = np.iinfo(dtype if np.dtype(dtype).itemsize < 4 else "int32")
        x = clip(x, int(limits.min), int(limits.max))
    elif is_integer(name) and np.dtype(dtype).itemsize < 4:
        x = clip(nan_to_num(x), float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    elif is_float(name):
        largest = float(np.nextafter(*np.array([math.inf, 0], DTYPES[name].numpy)))
        x = clip(ops.cast(x, "float32"), -largest, largest)
    return ops.cast(x, name)


@public()
def gcd(x1: Any, x2: Any) -> Tensor:
    """The greatest common divisor of each pair of integers."""
    pair = [ops.absolute(_whole("gcd", x)) for x in (x1, x2)]
    shape = broadcast_shapes("gcd", *(x.shape for x in pair))

    def step(state: list[Tensor], _: Any) -> tuple[list[Tensor], list[Tensor]]:
        a, b = state
        return [ops.where(b == 0, a, b), a % b], []

    firsts = [ops.broadcast_to(x, shape) for x in pair]
    return ops.scan(step, firsts, [], False, _EUCLID_STEPS)[0][0]


@public()
def lcm(x1: Any, x2: Any) -> Tensor:
    """The least common multiple of each pair of integers."""
    return ops.absolute(ops.absolute(x1) // ops.maximum(gcd(x1, x2), 1) * x2)
