"""Reads any of DLPack's real types, at any strides. Those that are no dtype are read in parts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.elementwise import bitcast, bitwise_and, right_shift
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
    """`parts` are the elements, or their bytes, or from 32 bits their words, lowest first."""
    if "float" in element or element == "bool":
        floats = (
            bitcast(_narrowed(*parts), "float32") if parts[1:] else ops.cast(parts[0], "float32")
        )
        # Above 2^24, rounding a float64 to float32 would change its whole part.
        limit = 2.0**24 if element == "float64" else 2.0**31
        fits = ops.logical_and(floats >= -limit, floats < limit)
        return Decoded(floats, ops.cast(floats, "int32"), fits, ops.not_equal(floats, 0))
    assert is_integer(parts[0].dtype)
    low, bits = ops.cast(parts[0], "int32"), 8 * len(parts)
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


def _narrowed(low: Tensor, high: Tensor) -> Tensor:
    """float64 to the nearest float32, ties to even. Below the least normal float32 it gives 0."""
    is_negative = high < 0
    magnitude = ops.where(is_negative, high + _SIGN, high)
    bits = (magnitude - (896 << 20)) * 8 + bitwise_and(right_shift(low, 29), 7)
    is_odd = bitwise_and(bits, 1) == 1
    rest = low * 8
    rounds_up = ops.logical_and(rest < 0, ops.logical_or(ops.not_equal(rest, _SIGN), is_odd))
    bits += ops.where(rounds_up, 1, 0)
    is_nan = magnitude > (2047 << 20) - ops.where(ops.equal(low, 0), 0, 1)
    bits = ops.where(magnitude < 1151 << 20, bits, ops.where(is_nan, _NOT_A_NUMBER, _INFINITY))
    bits = ops.where(magnitude < 897 << 20, 0, bits)
    return ops.where(is_negative, bits + _SIGN, bits)
