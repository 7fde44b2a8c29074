"""A record as every backend holds it: a label to find it by, and a payload with a checksum."""

import os
import struct
import zlib
from contextlib import suppress
from typing import Literal

from krites_core.storage.contract import DamagedError, OnFault, Record, RecordKey

Pace = Literal["request", "upkeep", "patient"]
"""How a call waits. A request waits for the timeout, and hardly at all during an outage. Upkeep
always waits for the timeout, and a patient call much longer."""

_PAYLOAD_HEAD = struct.Struct(">II")


def pace(patient: bool) -> Pace:
    return "patient" if patient else "request"


def new_stamp() -> str:
    return os.urandom(8).hex()


def escape(text: str) -> str:
    """Any text as printable ASCII. Databases refuse a NUL or half a surrogate pair."""
    if text.isascii() and text.isprintable() and "\\" not in text:
        return text
    return text.encode("unicode_escape").decode()


def unescape(text: str) -> str:
    return text.encode().decode("unicode_escape", "replace") if "\\" in text else text


def encode(record: Record) -> tuple[str, bytes]:
    """Returns the label, which has a line each for the name, tenant and tags, and the payload."""
    label = "\n".join(map(escape, (record.key.name, record.tenant, *dict.fromkeys(record.tags))))
    body = record.body.encode(errors="surrogatepass")
    content = body + (record.vector or b"")
    checksum = zlib.crc32(content, zlib.crc32(label.encode(), len(body)))
    return label, _PAYLOAD_HEAD.pack(checksum, len(body)) + content


def decode(
    on_fault: OnFault,
    kind: str,
    label: str,
    sort: float,
    expires_at: float | None,
    uses: int,
    version: int,
    payload: bytes | None,
) -> Record:
    """A `payload` of None was not asked for. One that is damaged is reported, and left out too."""
    name, tenant, *tags = map(unescape, label.split("\n") if "\n" in label else (label, ""))
    body, vector = "", None
    if payload is not None:
        if content := _checked(label, payload):
            body, vector = content
        else:
            on_fault(DamagedError(f"a record of the kind {kind!r} is damaged, and is left out"))
    key = RecordKey(kind, name)
    return Record(key, body, tenant, tuple(tags), sort, expires_at, vector, uses, version)


def _checked(label: str, payload: bytes) -> tuple[str, bytes | None] | None:
    with suppress(struct.error, TypeError):
        checksum, length = _PAYLOAD_HEAD.unpack_from(payload)
        content = payload[_PAYLOAD_HEAD.size :]
        if checksum == zlib.crc32(content, zlib.crc32(label.encode(), length)):
            return content[:length].decode(errors="surrogatepass"), content[length:] or None
    return None
