"""Caffe's messages as protobuf classes, built at import so that nobody needs protoc."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from crosstrain._caffe.fields import ENUMS, LAYER_OPTIONS, MESSAGES

Message = Any  # the classes do not exist until run time
TRAIN, TEST = 0, 1

_Field = descriptor_pb2.FieldDescriptorProto


def _declarations() -> dict[str, str]:
    messages = dict(MESSAGES)
    for stem, (numbers, fields) in LAYER_OPTIONS.items():
        name = f"{stem}_param"
        messages[name] = fields
        for owner, number in zip(("Layer", "V1Layer"), numbers, strict=True):
            messages[owner] += f", {number} {name} {name}" if number else ""
    return messages


def _add_field(message: Message, declaration: str) -> None:
    number, name, kind = declaration.split()
    kind, _, default = kind.partition("=")
    label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    if kind.endswith("**"):
        field.options.packed = True
    if default:
        field.default_value = default
    kind = kind.rstrip("*")
    if kind in ENUMS:
        field.type, field.type_name = _Field.TYPE_ENUM, f".{kind}.Value"
    elif kind in MESSAGES or kind.endswith("_param"):
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")


def _build() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", syntax="proto2")
    for name, values in ENUMS.items():
        # Each has a message to itself, since enums that share a scope cannot share a value's name.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, value in enumerate(values.split()):
            if value != "-":
                enum.value.add(name=value, number=number)
    for name, fields in _declarations().items():
        message = file.message_type.add(name=name)
        for declaration in fields.split(","):
            _add_field(message, declaration)
    # A pool of its own, so that pycaffe's classes can live in the same process.
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


POOL = _build()


def _class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


Blob, RawBlob, Datum, Filler = map(_class, ("Blob", "RawBlob", "Datum", "Filler"))
Net, Layer, ParamSpec, State = map(_class, ("Net", "Layer", "ParamSpec", "State"))
Solver, SolverState, Continuation = map(_class, ("Solver", "SolverState", "Continuation"))


def enum_name(message: Message, field: str) -> str:
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name
