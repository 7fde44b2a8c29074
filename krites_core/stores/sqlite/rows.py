"""Records to rows and back. A decoder raises `ValueError` or `TypeError` on a damaged row."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from typing import TypeVar

import numpy as np

from krites_core.errors import StoreError
from krites_core.records import Asked, Entry, QueuedCase, Ruling, revision
from krites_core.stores.base import OnFault
from krites_core.types import Curated, Usage, Vector

T = TypeVar("T")


def sound(
    rows: Iterable[sqlite3.Row], decode: Callable[[sqlite3.Row], T], on_fault: OnFault
) -> list[T]:
    """Decode rows, reporting and leaving out the damaged."""
    records = []
    for row in rows:
        try:
            records.append(decode(row))
        except (ValueError, TypeError):
            on_fault(StoreError("a damaged row was skipped"))
    return records


def insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> None:
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        tuple(row.values()),
    )


def blob(vector: Vector | None) -> bytes | None:
    return None if vector is None else vector.astype("<f4", copy=False).tobytes()


def vector(raw: bytes) -> Vector:
    return np.frombuffer(raw, "<f4")


def curated(row: sqlite3.Row) -> Curated:
    phrasings = json.loads(row["phrasings"])
    entry = Curated(row["question"], row["answer"], row["id"], phrasings=phrasings)
    if revision(entry) != row["revision"]:
        raise ValueError
    return entry


def _asked(row: sqlite3.Row) -> Asked:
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


def entry(row: sqlite3.Row) -> Entry:
    usage = Usage(*json.loads(row["usage"])) if row["usage"] else None
    found = Entry(_asked(row), usage=usage, **{name: row[name] for name in _ENTRY})
    if found.checksum != row["checksum"]:
        raise ValueError
    return found


def from_entry(record: Entry) -> dict[str, object]:
    usage = json.dumps(astuple(record.usage)) if record.usage else None
    plain = {name: getattr(record, name) for name in _ENTRY}
    return _from_asked(record.asked) | plain | {"usage": usage, "checksum": record.checksum}


def case(row: sqlite3.Row) -> QueuedCase:
    return QueuedCase(_asked(row), **{name: row[name] for name in _CASE})


def from_case(record: QueuedCase) -> dict[str, object]:
    return _from_asked(record.asked) | {name: getattr(record, name) for name in _CASE}


def ruling(row: sqlite3.Row) -> Ruling:
    marks = dict(json.loads(row["marks"]))
    return Ruling(_asked(row), marks=marks, **{name: row[name] for name in _RULING})


def from_ruling(record: Ruling) -> dict[str, object]:
    plain = {name: getattr(record, name) for name in _RULING}
    return _from_asked(record.asked) | plain | {"marks": json.dumps(dict(record.marks))}
