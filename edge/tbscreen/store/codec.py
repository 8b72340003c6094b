"""Between stored bytes and typed records. The lab reads records with these too."""

from typing import Any, TypeVar

import msgspec

from tbscreen.core.records import Body, Record, canonical
from tbscreen.core.scan_records import Field

SomeBody = TypeVar("SomeBody", bound=Body)

decode_record = msgspec.json.Decoder(Record).decode
decode_field = msgspec.json.Decoder(Field).decode


def body_of(record: Record, shape: type[SomeBody]) -> SomeBody:
    if record.kind != shape.kind:
        raise ValueError(f"a {record.kind} record is not a {shape.kind}")
    return msgspec.convert(record.body, shape)


def plain_body(body: Body) -> dict[str, Any]:
    """The body as it will be read back: lists for tuples, text for enumerations."""
    return msgspec.json.decode(canonical(msgspec.to_builtins(body)), type=dict[str, Any])


def encode_field(field: Field) -> bytes:
    return canonical(msgspec.to_builtins(field))
