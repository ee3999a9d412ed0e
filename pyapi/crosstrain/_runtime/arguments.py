"""The kernels' argument structs as Python types, by the layouts that the native module reports."""

import functools
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from crosstrain._lib import _native

_LAYOUTS = _native.layouts()
_ENUMS = {
    name: {member: number for number, member in enumerate(members)}
    for name, members in _LAYOUTS["enums"].items()
}
_POINTEES = dict(float="float32", double="float64", i32="int32", u32="int32", u8="bool")

LIMITS: dict[str, int] = _LAYOUTS["limits"]
ELEMENT_OPERAND_COUNTS: dict[str, int] = _LAYOUTS["operand_counts"]
DTYPE_NUMBERS = {name.replace("boolean", "bool"): n for name, n in _ENUMS["DType"].items()}


class Field(NamedTuple):
    type: str  # a struct, an enum, a pointer as C writes it, or a code of the `struct` module
    offset: int
    length: int  # 0 unless it is an array

    @property
    def is_operand(self) -> bool:
        return self.type == "Array" or self.type.endswith("*")

    @property
    def is_real(self) -> bool:
        return self.type.endswith("Real*")

    @property
    def dtype(self) -> str | None:
        """What an operand must hold, unless it may hold anything."""
        return _POINTEES.get(self.type.removeprefix("const ").removesuffix("*"))


class Struct:
    """A struct of arguments.def. It takes dicts for inner structs, and names for enums.

    A field that is left out reads as None, and is packed as zero.
    """

    _size: ClassVar[int]
    _fields: ClassVar[dict[str, Field]]
    _operand_fields: ClassVar[list[tuple[str, Field]]]  # and those that lead to operands

    def __init__(self, **fields: Any) -> None:
        self.set(**fields)

    def set(self, **fields: Any) -> None:
        values = vars(self)
        for name, value in fields.items():
            if (field := self._fields.get(name)) is None:
                raise TypeError(f"{type(self).__name__} has no field '{name}'.")
            if value is None:
                values.pop(name, None)
                continue
            if field.length and len(value) > field.length:
                raise ValueError(
                    f"{type(self).__name__}: '{name}' holds at most {field.length}, "
                    f"got {len(value)}."
                )
            if inner := STRUCTS.get(field.type):
                value = [*map(inner.of, value)] if field.length else inner.of(value)
            values[name] = value

    @classmethod
    def of(cls, value: "Struct | Mapping[str, Any]") -> "Struct":
        return value if isinstance(value, Struct) else cls(**value)

    def operands(self, prefix: str = "") -> Iterator[tuple[str, "Struct", str]]:
        """Each operand that is given: its dotted path, the struct that holds it, and its name."""
        values = vars(self)
        for name, field in self._operand_fields:
            if name not in values:
                continue
            if field.is_operand:
                yield prefix + name, self, name
                continue
            for inner in values[name] if field.length else [values[name]]:
                yield from inner.operands(f"{prefix}{name}.")

    def __setattr__(self, name: str, value: Any) -> None:
        self.set(**{name: value})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _struct_types() -> dict[str, type[Struct]]:
    types: dict[str, type[Struct]] = {}
    for name, (size, layout) in _LAYOUTS["structs"].items():
        fields = {key: Field(*each) for key, each in layout.items()}
        leading = [
            (key, field)
            for key, field in fields.items()
            if field.is_operand or (field.type in types and types[field.type]._operand_fields)
        ]
        namespace = dict(dict.fromkeys(fields), _size=size, _fields=fields, _operand_fields=leading)
        if name != "Array":  # which is an operand together with its dtype
            types[name] = type(name, (Struct,), namespace)
    return types


STRUCTS = _struct_types()
_DTYPE_OFFSET = _LAYOUTS["structs"]["Array"][1]["dtype"][1]


class Kernel(NamedTuple):
    number: int
    arguments: type[Struct]
    writes: tuple[str, ...]
    updates: tuple[str, ...]


KERNELS = {
    name: Kernel(number, STRUCTS[arguments], tuple(writes.split()), tuple(updates.split()))
    for name, (number, arguments, writes, updates) in _LAYOUTS["kernels"].items()
}


@functools.cache
def access_mode(kernel: str, path: str) -> str:
    """What a kernel does to an operand: "read", "write" or "update"."""
    for mode, names in (("write", KERNELS[kernel].writes), ("update", KERNELS[kernel].updates)):
        if any(f"{path}.".startswith(f"{name}.") for name in names):
            return mode
    return "read"


class Call(NamedTuple):
    kernel: str
    fields: Struct | Mapping[str, Any]


class Template(NamedTuple):
    """A packed call whose pointers are still null."""

    number: int
    packed: bytes
    operands: list[tuple[int, Any]]  # each after its pointer's offset

    def at(self, address_of: Callable[[Any], int]) -> tuple[int, bytes]:
        packed = bytearray(self.packed)
        for offset, operand in self.operands:
            struct.pack_into("P", packed, offset, address_of(operand))
        return self.number, bytes(packed)


def pack(call: Call) -> Template:
    """An operand without a `dtype` is taken to have the right one, or else float32."""
    kernel = KERNELS[call.kernel]
    packed, operands = bytearray(kernel.arguments._size), list[tuple[int, Any]]()
    fields = kernel.arguments.of(call.fields)
    _write(packed, 0, fields, operands)
    for name, dtypes in real_dtypes(call.kernel, fields).items():
        if len(dtypes) > 1:
            raise TypeError(f"{call.kernel}: expected one {name}, got {sorted(dtypes)}.")
        struct.pack_into("i", packed, fields._fields[name].offset, DTYPE_NUMBERS[dtypes.pop()])
    return Template(kernel.number, bytes(packed), operands)


def reals(kernel: str, fields: Struct) -> Iterator[tuple[str, Any]]:
    """Each Real operand of a call, after the name of the field that says its dtype."""
    for path, holder, name in fields.operands() if "dtype" in fields._fields else ():
        if holder._fields[name].is_real:
            is_result = path.startswith("epilogue.") or access_mode(kernel, path) != "read"
            key = "result_dtype" if is_result and "result_dtype" in fields._fields else "dtype"
            yield key, getattr(holder, name)


def real_dtypes(kernel: str, fields: Struct) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for key, operand in reals(kernel, fields):
        found.setdefault(key, set()).add(getattr(operand, "dtype", "") or "float32")
    return found


def _write(packed: bytearray, start: int, values: Struct, operands: list[tuple[int, Any]]) -> None:
    for name, value in vars(values).items():
        field = values._fields[name]
        kind, offset = field.type, start + field.offset
        if kind in STRUCTS:
            for index, inner in enumerate(value if field.length else [value]):
                _write(packed, offset + index * inner._size, inner, operands)
        elif kind in _ENUMS:
            struct.pack_into("i", packed, offset, _ENUMS[kind][value])
        elif field.length:
            struct.pack_into(f"{len(value)}{kind}", packed, offset, *value)
        elif not field.is_operand:
            struct.pack_into(kind, packed, offset, value)
        else:
            operands.append((offset, value))
            dtype = getattr(value, "dtype", None)
            if kind == "Array":
                number = DTYPE_NUMBERS[dtype or "float32"]
                struct.pack_into("i", packed, offset + _DTYPE_OFFSET, number)
            elif dtype and field.dtype not in (None, dtype):
                where = f"{type(values).__name__}.{name}"
                raise TypeError(f"{where}: expected {field.dtype}, got {dtype}.")
