"""Records to rows of plain values and back, for every store. Decoders raise on a damaged row."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import astuple
from typing import Any, Protocol, TypeVar

import numpy as np

from krites_core import audiences
from krites_core.storage.records import (
    Asked,
    Entry,
    Feedback,
    Opinion,
    QueuedCase,
    ServedRow,
    StoredVerdict,
    revision,
)
from krites_core.stores.base import DamagedError, OnFault
from krites_core.types import Curated, Usage, Vector, Version

R = TypeVar("R")
T = TypeVar("T")

DAMAGE = (ValueError, TypeError, LookupError)
"""What a decoder raises on a damaged row."""


class Row(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


def sound(rows: Iterable[R], decode: Callable[[R], T], on_fault: OnFault) -> list[T]:
    """Decode rows, reporting and leaving out the damaged."""
    records = []
    for row in rows:
        try:
            records.append(decode(row))
        except DAMAGE:
            on_fault(DamagedError("a damaged row was skipped"))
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


_CONDITIONS = ("audience", "valid_from", "valid_until", "draft")


def curated(row: Row) -> Curated:
    phrasings, conditions = json.loads(row["phrasings"]), json.loads(row["conditions"] or "{}")
    entry = Curated(row["question"], row["answer"], row["id"], phrasings=phrasings, **conditions)
    if revision(entry) != row["revision"]:
        raise ValueError
    return entry


def from_curated(record: Curated) -> dict[str, object]:
    conditions = {name: value for name in _CONDITIONS if (value := getattr(record, name))}
    return _plain(record, ("id", "question", "answer")) | {
        "phrasings": json.dumps(record.phrasings),
        "conditions": json.dumps(conditions, default=str) if conditions else "",
        "revision": revision(record),
    }


def version(row: Row) -> Version:
    return Version(
        row["number"], curated(row), bool(row["retired"]), row["saved_at"], row["source"]
    )


def from_version(record: Version) -> dict[str, object]:
    return from_curated(record.entry) | _plain(record, ("number", "retired", "saved_at", "source"))


def _plain(record: object, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(record, name) for name in names}


def _asked(row: Row, stored: bytes | None) -> Asked:
    found = None if stored is None else vector(stored)
    audience = audiences.decode(row["audience"]) if row["audience"] else frozenset()
    return Asked(row["key"], row["tenant"], row["question"], row["instructions"], found, audience)


def _from_asked(asked: Asked) -> dict[str, object]:
    return {
        "key": asked.key,
        "tenant": asked.tenant,
        "question": asked.question,
        "instructions": asked.instructions,
        "audience": audiences.encode(asked.audience),
        "vector": blob(asked.vector),
    }


_ENTRY = ("partition", "expires_at", "answer", "data", "curated_id", "topic", "asks")
_CASE = ("weight", "queued_at", "replaces", "audits", "asks", "attempts", "why", "forecast")
_VERDICT = ("match", "judge", "reason", "decided_at", "audits", "asks", "forecast", "form")
_SERVED = ("hit_id", "curated_id", "origin", "served_at")


def _usage(stored: str) -> Usage | None:
    """None if a token count is not a number, which is no reason to lose the answer."""
    # Format 1 has the first three.
    values: list[Any] = [*json.loads(stored), 0, ""]
    model, input_tokens, output_tokens, cached, provider = values[:5]
    counts = (input_tokens, output_tokens, cached)
    if not all(isinstance(count, int | float) and math.isfinite(count) for count in counts):
        return None
    return Usage(model, input_tokens, output_tokens, cached_tokens=cached, provider=provider)


def entry(row: Row) -> Entry:
    usage = _usage(row["usage"]) if row["usage"] else None
    found = Entry(_asked(row, row["vector"]), usage=usage, **{name: row[name] for name in _ENTRY})
    if found.checksum != row["checksum"]:
        raise ValueError
    return found


def from_entry(record: Entry) -> dict[str, object]:
    usage = json.dumps(astuple(record.usage)) if record.usage else None
    checked = {"usage": usage, "checksum": record.checksum}
    return _from_asked(record.asked) | _plain(record, _ENTRY) | checked


def case(row: Row) -> QueuedCase:
    plain = {name: row[name] for name in _CASE}
    abstained = tuple(json.loads(row["abstained"]))
    return QueuedCase(_asked(row, row["vector"]), abstained=abstained, **plain)


def from_case(record: QueuedCase) -> dict[str, object]:
    return _from_asked(record.asked) | _plain(record, _CASE) | {"abstained": abstentions(record)}


def abstentions(record: QueuedCase, judge: str = "") -> str:
    """The judges that abstained on a case, and then `judge` if one is named, as JSON."""
    return json.dumps(list(dict.fromkeys(filter(None, (*record.abstained, judge)))))


def verdict(row: Row) -> StoredVerdict:
    return StoredVerdict(
        _asked(row, row["vector"]),
        marks=dict(json.loads(row["marks"])),
        stands_alone=bool(row["stands_alone"]),
        disputed=bool(row["disputed"]),
        overrules=Opinion(*json.loads(row["overrules"])) if row["overrules"] else None,
        **{name: row[name] for name in _VERDICT},
    )


def from_verdict(record: StoredVerdict) -> dict[str, object]:
    return (_from_asked(record.asked) | _plain(record, _VERDICT)) | {
        "marks": json.dumps(dict(record.marks)),
        "stands_alone": bool(record.stands_alone),
        "disputed": bool(record.disputed),
        "overrules": json.dumps(astuple(record.overrules)) if record.overrules else None,
    }


def served(row: Row) -> ServedRow:
    helpful = None if row["helpful"] is None else bool(row["helpful"])
    plain = {name: row[name] for name in _SERVED}
    return ServedRow(asked=_asked(row, None), helpful=helpful, **plain)


def from_served(record: ServedRow) -> dict[str, object]:
    row = _from_asked(record.asked) | _plain(record, _SERVED)
    del row["vector"]
    return row


def feedback(row: Row) -> Feedback:
    names = {name: row[name] for name in ("hit_id", "form", "owner", "entry", "given_at")}
    return Feedback(helpful=bool(row["helpful"]), **names)
