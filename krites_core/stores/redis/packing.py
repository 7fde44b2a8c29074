"""A record as one Redis value: a line of JSON, then the bytes of its vectors if it has any."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from krites_core.storage.records import wordings
from krites_core.stores import rows
from krites_core.types import Curated, Vector

Argument = bytes | str | float

_KEY_BYTES = 32


def pack(row: Mapping[str, Any]) -> bytes:
    plain = {name: value for name, value in row.items() if name != "vector"}
    line = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
    return line.encode() + b"\n" + (row.get("vector") or b"")


def unpack(packed: bytes) -> dict[str, Any]:
    line, vector = packed.split(b"\n", 1)
    # The migration leaves generated answers as format 1 wrote them, with no audience.
    return {"audience": "", **json.loads(line), "vector": vector or None}


def pack_curated(entry: Curated, vectors: Mapping[str, Vector]) -> bytes:
    """After the line comes the key and then the vector of each wording that has one."""
    own = {key: rows.raw(vectors[key]) for key in wordings(entry) if key in vectors}
    tail = b"".join(key.encode() + raw for key, raw in own.items())
    return pack(rows.from_curated(entry) | {"vectors": len(own), "vector": tail})


def curated_vectors(row: Mapping[str, Any]) -> dict[str, Vector]:
    """The vectors in an unpacked curated record, by wording key."""
    tail, count = row["vector"] or b"", row["vectors"]
    size, rest = divmod(len(tail), count) if count else (1, len(tail))
    if rest:
        raise ValueError
    parts = (tail[start : start + size] for start in range(0, len(tail), size))
    return {part[:_KEY_BYTES].decode(): rows.vector(part[_KEY_BYTES:]) for part in parts}


def flat(groups: Iterable[Iterable[Argument]]) -> Iterator[Argument]:
    return chain.from_iterable(groups)
