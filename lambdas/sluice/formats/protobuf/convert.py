"""Converts messages to the same JSON as `json_format.MessageToDict`, with code generated once per schema.

`json_format` consults the descriptor for every field of every record. Here the descriptor is read once, to
generate a msgspec Struct for each message type and a function that fills the Struct without look-ups:

    def convert_0(m):
        return Struct_0(m.id, f'{m.timestamp}', m.roles[:], convert_1(m.actor) if 'actor' in m else UNSET)

Field names are the only user text in the generated code, and protobuf has checked that they are identifiers.
"""

import keyword
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.internal.type_checkers import ToShortestFloat
from msgspec import UNSET, defstruct

from sluice.core.times import rfc3339
from sluice.formats.protobuf.ordering import with_sorted_maps

GOOGLE = "google.protobuf."
TIMESTAMP = "google.protobuf.Timestamp"

ADDED_KEYS = ("_raw", "_id", "_time")

# Takes a message, then a value or UNSET for each of ADDED_KEYS. Returns an object for msgspec to encode.
Converter = Callable[[Any, Any, Any, Any], Any]

_SCALARS = {
    FieldDescriptor.CPPTYPE_INT64: "f'{{{}}}'",
    FieldDescriptor.CPPTYPE_UINT64: "f'{{{}}}'",
    FieldDescriptor.CPPTYPE_DOUBLE: "double({})",
    FieldDescriptor.CPPTYPE_FLOAT: "single({})",
}
_YEAR_1000, _YEAR_10000 = -30_610_224_000, 253_402_300_800


def build_converter(message: Descriptor) -> Converter:
    writer = _CodeWriter(message)
    if _needs_json_format(message):
        return lambda m, *added: (
            writer.scope["message_to_dict"](m)
            | {key: value for key, value in zip(ADDED_KEYS, added, strict=True) if value is not UNSET}
        )
    exec(writer.source_of("convert", message, ADDED_KEYS), writer.scope)
    while writer.pending:
        exec(writer.source_of(*writer.pending.popitem()), writer.scope)
    converter: Converter = writer.scope["convert"]
    return converter


def enum_names(enum: EnumDescriptor) -> dict[int, str]:
    return {value.number: enum.values_by_number[value.number].name for value in enum.values}


def has_json_names(enum: EnumDescriptor) -> bool:
    """Whether the enum's file can use the option that gives a value a different name in JSON."""
    return b"json_enumvalue_options" in enum.file.serialized_pb


def is_shadowed(field: FieldDescriptor) -> bool:
    """Whether the field's name collides with an attribute that every Python message has."""
    return field.name in {"Extensions", *dir(Empty)}


class _CodeWriter:
    """Generates the converters' source. `scope` holds the globals that the generated code runs with."""

    def __init__(self, root: Descriptor) -> None:
        self.pending: dict[str, Descriptor] = {}
        self.functions: dict[str, str] = {}
        self.scope: dict[str, Any] = {
            "message_to_dict": partial(_message_to_dict, root.file.pool),
            "timestamp": _timestamp,
            "double": _double,
            "single": _single,
            "UNSET": UNSET,
        }

    def source_of(self, name: str, message: Descriptor, added: tuple[str, ...] = ()) -> str:
        return f"def {name}(m, {', '.join(added)}): return {self.struct(message, 'm', added)}"

    def struct(self, message: Descriptor, variable: str, added: tuple[str, ...] = ()) -> str:
        keys = {f"key_{number}": key for number, key in enumerate([*message.fields_by_name, *added])}
        name = self.define("Struct", defstruct(message.name, keys, rename=keys, gc=False))
        values = [self.field(message.fields_by_name[key], variable) for key in message.fields_by_name]
        return f"{name}({', '.join([*values, *added])})"

    def field(self, field: FieldDescriptor, holder: str) -> str:
        is_keyword = keyword.iskeyword(field.name)
        read = f'getattr({holder}, "{field.name}")' if is_keyword else f"{holder}.{field.name}"
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = (field.message_type.fields_by_name[name] for name in ("key", "value"))
            text = "('true' if k else 'false')" if key.type == FieldDescriptor.TYPE_BOOL else "f'{k}'"
            # Sorted, because a map's own order changes from one process to the next.
            return f"{{{text}: {self.value(value, 'v[k]')} for v in [{read}] for k in sorted(v)}}"
        if field.is_repeated:
            each, values = self.value(field, "v"), f"{read}[:]"  # A slice is read in one call.
            return values if each == "v" else f"[{each} for v in {values}]"
        code = self.value(field, read)
        return f"{code} if {field.name!r} in {holder} else UNSET" if field.has_presence else code

    def value(self, field: FieldDescriptor, read: str) -> str:
        if field.message_type:
            return self.message(field.message_type, read)
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return "None"
            return f"{self.define('enum', _EnumNames(enum_names(field.enum_type)))}[{read}]"
        if field.type == FieldDescriptor.TYPE_STRING and not _checks_utf8(field.file):  # type: ignore[attr-defined]
            return f"f'{{{read}}}'"  # protobuf returns bytes for a string that is not UTF-8.
        return _SCALARS.get(field.cpp_type, "{}").format(read)  # msgspec writes bytes in base64.

    def message(self, message: Descriptor, read: str) -> str:
        if message.full_name == TIMESTAMP:
            return f"timestamp({read})"
        if _needs_json_format(message):
            return f"message_to_dict({read})"
        is_flat = not any(field.message_type or field.is_repeated for field in message.fields)
        if read.isidentifier() and is_flat:
            return self.struct(message, read)  # Inline a list's flat elements, to save a call for each.
        if message.full_name not in self.functions:
            name = self.functions[message.full_name] = f"convert_{len(self.functions)}"
            self.pending[name] = message
        return f"{self.functions[message.full_name]}({read})"

    def define(self, kind: str, value: object) -> str:
        self.scope[name := f"{kind}_{len(self.scope)}"] = value
        return name


class _EnumNames(dict[int, str | int]):
    def __missing__(self, number: int) -> int:
        return number


@cache
def _checks_utf8(file: FileDescriptor) -> bool:
    return FileDescriptorProto.FromString(file.serialized_pb).syntax == "proto3"


def _needs_json_format(message: Descriptor) -> bool:
    entries = [nested for nested in message.nested_types if nested.GetOptions().map_entry]
    fields = [field for holder in (message, *entries) for field in holder.fields]
    if message.full_name.startswith(GOOGLE) or message.extension_ranges:
        return True
    return any(is_shadowed(each) or (each.enum_type and has_json_names(each.enum_type)) for each in fields)


def _message_to_dict(pool: Any, message: Any) -> Any:
    fields = json_format.MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        descriptor_pool=pool,
    )
    return with_sorted_maps(fields, message.DESCRIPTOR)


def _timestamp(message: Any) -> Any:
    seconds, nanos = message.seconds, message.nanos
    if _YEAR_1000 <= seconds < _YEAR_10000 and 0 <= nanos < 10**9:
        return rfc3339(seconds, nanos)
    return json_format.MessageToDict(message)


def _double(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _single(value: float) -> float | str:
    return ToShortestFloat(value) if math.isfinite(value) else _double(value)
