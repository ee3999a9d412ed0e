"""Packs a kernel's arguments into its C struct, by the layouts that the native module reports."""

import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from crosstrain._lib import _native

_LAYOUTS = _native.layouts()
_STRUCTS: dict[str, tuple[int, dict[str, tuple[str, int, int]]]] = _LAYOUTS["structs"]
_ENUMS = {
    name: {member: number for number, member in enumerate(members)}
    for name, members in _LAYOUTS["enums"].items()
}

KERNELS: dict[str, tuple[int, str]] = _LAYOUTS["kernels"]
LIMITS: dict[str, int] = _LAYOUTS["limits"]
ELEMENT_OPERAND_COUNTS: dict[str, int] = _LAYOUTS["operand_counts"]


class Call(NamedTuple):
    """A kernel's name and its fields: dicts for structs, lists for arrays, names for enums.

    A field that is left out, or None, is zero.
    """

    kernel: str
    fields: Mapping[str, Any]


def pack(call: Call, address_of: Callable[[Any], int]) -> tuple[int, bytes]:
    """Return the kernel's number and its struct. `address_of` resolves each pointer field."""
    number, struct_name = KERNELS[call.kernel]
    packed = bytearray(_STRUCTS[struct_name][0])
    _write(packed, 0, struct_name, call.fields, address_of)
    return number, bytes(packed)


def _write(
    packed: bytearray, offset: int, kind: str, value: Any, address_of: Callable[[Any], int]
) -> None:
    if kind in _ENUMS:
        struct.pack_into("i", packed, offset, _ENUMS[kind][value])
        return
    if kind not in _STRUCTS:
        struct.pack_into(kind, packed, offset, address_of(value) if kind == "P" else value)
        return
    for name, given in value.items():
        if given is None:
            continue
        inner, start, length = _STRUCTS[kind][1][name]
        if not length:
            _write(packed, offset + start, inner, given, address_of)
            continue
        if len(given) > length:
            raise ValueError(f"{kind}: '{name}' holds at most {length}, got {len(given)}.")
        size = _STRUCTS[inner][0] if inner in _STRUCTS else struct.calcsize(inner)
        for index, item in enumerate(given):
            _write(packed, offset + start + index * size, inner, item, address_of)
