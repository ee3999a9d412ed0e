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

    def write(kind: str, offset: int, value: Any) -> None:
        if kind in _STRUCTS:
            for name, item in value.items():
                if item is not None:
                    write_field(name, *_STRUCTS[kind][1][name], offset, item)
        elif kind in _ENUMS:
            struct.pack_into("i", packed, offset, _ENUMS[kind][value])
        else:
            struct.pack_into(kind, packed, offset, address_of(value) if kind == "P" else value)

    def write_field(name: str, kind: str, offset: int, length: int, base: int, value: Any) -> None:
        if not length:
            write(kind, base + offset, value)
            return
        if len(value) > length:
            raise ValueError(f"{call.kernel}: '{name}' holds at most {length}, got {len(value)}.")
        size = _STRUCTS[kind][0] if kind in _STRUCTS else struct.calcsize(kind)
        for index, item in enumerate(value):
            write(kind, base + offset + index * size, item)

    write(struct_name, 0, call.fields)
    return number, bytes(packed)
