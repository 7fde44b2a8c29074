"""Records to rows of plain values and back, for every store. Decoders raise on a damaged row."""

import json
from collections.abc import Callable, Iterable
from dataclasses import astuple
from typing import Any, Protocol, TypeVar

import numpy as np

from krites_core.errors import StoreError
from krites_core.records import Asked, Entry, QueuedCase, StoredVerdict, revision
from krites_core.stores.base import OnFault
from krites_core.types import Curated, Usage, Vector

R = TypeVar("R")
T = TypeVar("T")


class Row(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


def sound(rows: Iterable[R], decode: Callable[[R], T], on_fault: OnFault) -> list[T]:
    """Decode rows, reporting and leaving out the damaged."""
    records = []
    for row in rows:
        try:
            records.append(decode(row))
        except (ValueError, TypeError, KeyError):
            on_fault(StoreError("a damaged row was skipped"))
    return records


def raw(vector: Vector) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()


def blob(vector: Vector | None) -> bytes | None:
    return None if vector is None else raw(vector)


def vector(stored: bytes) -> Vector:
    return np.frombuffer(stored, "<f4")


def cosine(stored: bytes, query: Vector) -> float:
    """Taken from the record, since an index may be coarse or stale and only proposes.

    It is rounded, so that a vector's cosine with itself meets a threshold of 1.
    """
    return min(round(float(vector(stored).dot(query)), 6), 1.0)


def curated(row: Row) -> Curated:
    phrasings = json.loads(row["phrasings"])
    entry = Curated(row["question"], row["answer"], row["id"], phrasings=phrasings)
    if revision(entry) != row["revision"]:
        raise ValueError
    return entry


def from_curated(record: Curated) -> dict[str, object]:
    plain = {name: getattr(record, name) for name in ("id", "question", "answer")}
    return plain | {"phrasings": json.dumps(record.phrasings), "revision": revision(record)}


def _asked(row: Row) -> Asked:
    found = None if row["vector"] is None else vector(row["vector"])
    return Asked(row["key"], row["tenant"], row["question"], row["instructions"], found)


def _from_asked(asked: Asked) -> dict[str, object]:
    return {
        "key": asked.key,
        "tenant": asked.tenant,
        "question": asked.question,
        "instructions": asked.instructions,
        "vector": blob(asked.vector),
    }


_ENTRY = ("partition", "expires_at", "answer", "data", "curated_id", "topic", "asks")
_CASE = ("weight", "queued_at", "replaces", "audits", "asks", "attempts")
_RULING = ("match", "judge", "reason", "decided_at", "audits", "asks")


def entry(row: Row) -> Entry:
    usage = Usage(*json.loads(row["usage"])) if row["usage"] else None
    found = Entry(_asked(row), usage=usage, **{name: row[name] for name in _ENTRY})
    if found.checksum != row["checksum"]:
        raise ValueError
    return found


def from_entry(record: Entry) -> dict[str, object]:
    usage = json.dumps(astuple(record.usage)) if record.usage else None
    plain = {name: getattr(record, name) for name in _ENTRY}
    return _from_asked(record.asked) | plain | {"usage": usage, "checksum": record.checksum}


def case(row: Row) -> QueuedCase:
    return QueuedCase(_asked(row), **{name: row[name] for name in _CASE})


def from_case(record: QueuedCase) -> dict[str, object]:
    return _from_asked(record.asked) | {name: getattr(record, name) for name in _CASE}


def verdict(row: Row) -> StoredVerdict:
    marks = dict(json.loads(row["marks"]))
    return StoredVerdict(_asked(row), marks=marks, **{name: row[name] for name in _RULING})


def from_ruling(record: StoredVerdict) -> dict[str, object]:
    plain = {name: getattr(record, name) for name in _RULING}
    return _from_asked(record.asked) | plain | {"marks": json.dumps(dict(record.marks))}
