"""Reads any of DLPack's real types, at any strides, with kernels that know only 32-bit words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph import ops
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.views import Alias
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor

_SIGN = -(2**31)
_INFINITY, _NOT_A_NUMBER = 0x7F800000, 0x7FC00000


@dataclass(frozen=True)
class Restride(Op):
    """Elements of one row, picked by strides."""

    shape: Shape
    strides: Shape
    offset: int

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return self.shape, inputs[0].dtype

    def lower(self, node: Node, lowering: Lowering) -> None:
        row = lowering.dense(node.inputs[0])
        lowering.bind(node.output(), row.restrided(self.shape, self.strides, self.offset))


class Decoded(NamedTuple):
    floats: Tensor
    integers: Tensor  # rounded towards zero
    fits: Tensor  # where `integers` is right
    is_nonzero: Tensor


def decode(element: str, parts: list[Tensor]) -> Decoded:
    """`parts` are each element's bytes, or from 32 bits up its words: int32, the lowest first."""
    if "float" in element:
        floats = Alias("float32")(_float_bits(element, parts))
        # Above 2^24, rounding a float64 to float32 would change its whole part.
        limit = 2.0**24 if element == "float64" else 2.0**31
        fits = ops.logical_and(floats >= -limit, floats < limit)
        return Decoded(floats, ops.cast(floats, "int32"), fits, ops.not_equal(floats, 0))
    low, bits = parts[0], 8 * len(parts)
    is_signed = element.startswith("int")
    if element[-2:] not in ("32", "64"):
        low = low + parts[1] * 256 if len(parts) == 2 else low
        low = ops.where(low < 2 ** (bits - 1), low, low - 2**bits) if is_signed else low
    elif element != "int32":
        high = parts[1] if len(parts) == 2 else ops.full((), 0, "int32")
        borrowed = ops.where(low < 0, -1, 0)
        upper = ops.as_float(high) - ops.as_float(borrowed)
        fits = ops.equal(high, borrowed)
        if not is_signed:
            upper += ops.where(high < 0, 2.0**32, 0.0)
            fits = ops.logical_and(fits, low >= 0)
        floats = upper * 2.0**32 + ops.as_float(low)
        return Decoded(floats, low, fits, ops.not_equal(floats, 0))
    return Decoded(ops.as_float(low), low, ops.full((), True, "bool"), ops.not_equal(low, 0))


def _float_bits(element: str, parts: list[Tensor]) -> Tensor:
    if element == "float32":
        return parts[0]
    if element == "float64":
        return _narrowed(*parts)
    if element == "bfloat16":
        return parts[0] * 2**16 + parts[1] * 2**24
    is_negative = parts[1] >= 128
    magnitude = ops.where(is_negative, parts[1] - 128, parts[1]) * 256 + parts[0]
    bias = ops.where(magnitude < 31 << 10, 112 << 23, 224 << 23)  # the second for infinity and NaN
    subnormal = Alias("int32")(ops.as_float(magnitude) * 2.0**-24)
    bits = ops.where(magnitude < 1 << 10, subnormal, magnitude * 2**13 + bias)
    return ops.where(is_negative, bits + _SIGN, bits)


def _narrowed(low: Tensor, high: Tensor) -> Tensor:
    """float64 to the nearest float32, ties to even. Below the least normal float32 it gives 0."""
    is_negative = high < 0
    magnitude = ops.where(is_negative, high + _SIGN, high)
    # There is no shift to the right, so each bit is moved left into the sign.
    bits = magnitude - (896 << 20)
    for shift in range(3):
        is_odd = low * 2**shift < 0
        bits = bits * 2 + ops.where(is_odd, 1, 0)
    rest = low * 8
    rounds_up = ops.logical_and(rest < 0, ops.logical_or(ops.not_equal(rest, _SIGN), is_odd))
    bits += ops.where(rounds_up, 1, 0)
    is_nan = magnitude > (2047 << 20) - ops.where(ops.equal(low, 0), 0, 1)
    bits = ops.where(magnitude < 1151 << 20, bits, ops.where(is_nan, _NOT_A_NUMBER, _INFINITY))
    bits = ops.where(magnitude < 897 << 20, 0, bits)
    return ops.where(is_negative, bits + _SIGN, bits)
