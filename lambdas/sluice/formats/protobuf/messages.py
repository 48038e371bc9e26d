"""Decoding records of the user's protobuf message type."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from sluice.config import SchemaSettings
from sluice.core.records import BadRecord, Record
from sluice.formats.protobuf.convert import ADDED_KEYS, build_converter
from sluice.formats.protobuf.fields import SchemaError, find_message
from sluice.formats.protobuf.unknown import unknown_field_test

_CONVERSION_ERRORS = (json_format.Error, DecodeError, ValueError, TypeError, OverflowError, RecursionError)


class Messages:
    """Parses records of one message type, and converts them to JSON fields."""

    def __init__(self, descriptors: bytes, settings: SchemaSettings) -> None:
        message = find_message(FileDescriptorSet.FromString(descriptors), settings.message)
        if taken := [key for key in ADDED_KEYS if key in message.fields_by_name]:
            raise SchemaError(f"Sluice adds {taken[0]} to lines; rename that field of {message.full_name}")
        self.descriptors = descriptors
        self.settings = replace(settings, message=message.full_name)
        self.message_class: Any = GetMessageClass(message)
        self._convert = build_converter(message)
        self._has_unknown_fields = unknown_field_test(message)

    @property
    def definitions(self) -> list[bytes]:
        """The user's own .proto files, serialized without their names, imports and comments."""
        files = FileDescriptorSet.FromString(self.descriptors).file
        own = [file for file in files if not file.name.startswith("google/protobuf/")]
        for file in own:
            for attribute in ("name", "dependency", "source_code_info"):
                file.ClearField(attribute)
        return sorted(file.SerializeToString() for file in own)

    def parse(self, raw: bytes) -> Any:
        try:
            return self.message_class.FromString(raw)
        except DecodeError as error:
            raise BadRecord(f"the record cannot be decoded ({error})") from None

    def fields(self, raw: bytes) -> Record:
        record: Record = to_builtins(self._converted(self.parse(raw), raw)[0])
        return record

    def _converted(
        self, message: Any, raw: bytes, line_id: Any = UNSET, time: Any = UNSET, all_known: bool = False
    ) -> tuple[Any, bool]:
        """Returns the JSON form, and whether the record has unknown fields. `all_known` skips that check."""
        try:
            has_unknown = not all_known and self._has_unknown_fields(message)
            keeps_raw = self.settings.raw == "always" or (has_unknown and self.settings.raw != "never")
            return self._convert(message, raw if keeps_raw else UNSET, line_id, time), has_unknown
        except _CONVERSION_ERRORS as error:
            raise BadRecord(f"the record has no JSON form ({str(error)[:200]})") from None
