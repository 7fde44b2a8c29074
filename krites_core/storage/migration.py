"""Turns the rows of a store of format 1 or 2 into today's records.

Rows have the columns of format 2 on SQLite, whichever backend they come from. Those of format 1
lack some. Given the same rows, it makes the same records in the same places, so a migration that
was cut short can simply run again.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from typing import Any, TypeVar

from krites_core import audiences
from krites_core.storage import layout
from krites_core.storage.codec import unpack
from krites_core.storage.contract import Contents, DamagedError, OnFault, Record
from krites_core.storage.records import (
    PERSON,
    Asked,
    Entry,
    Feedback,
    Opinion,
    QueuedCase,
    ServedRow,
    Sighting,
    StoredVerdict,
    answer_mark,
    applied_key,
    revision,
)
from krites_core.text import digest
from krites_core.types import Curated, Usage, Version

T = TypeVar("T")
Row = Mapping[str, Any]
Tables = Callable[[str], Iterable[Row]]
"""Gives a table's rows, oldest first. A curated row has its `vectors` too, by wording key."""

DAMAGE = (ValueError, TypeError, LookupError)
"""What reading a damaged row raises."""

_POSITION = 1 << 32
"""It is past every number that an old store ordered its rows by."""
_SETTINGS = ("embedder", "width", "spread", "policy", "judge_paused")
_SOURCE = "an earlier release"
_FIRST_DEFAULT_POLICY = {
    "static_threshold": 0.9,
    "dynamic_threshold": 0.85,
    "grey_floor": 0.3,
    "shortlist": 5,
    "guard": True,
    "max_error": None,
    "capacity": 100_000,
    "ttl_seconds": 604_800,
    "judge_calls_per_day": 5_000,
    "judge_calls_per_second": 5,
    "judge_concurrency": 4,
    "queue_capacity": 10_000,
    "verdict_capacity": 100_000,
}
_ABSTENTION_WEIGHT = 0.25
_ABSTENTIONS = (
    "too long to judge",
    "a local judge cannot tell what suits a system prompt",
    "the model cannot read all of the text",
)


def migrated(tables: Tables, version: int, on_fault: OnFault) -> Contents:
    """A damaged row is reported and left out."""
    old = _OldStore(tables, version == 1, on_fault)
    counters = old.read(
        "counts", lambda row: (layout.counter_name(row["period"], row["name"]), float(row["value"]))
    )
    records = (
        record._replace(sort=place) if record.sort is None else record
        for place, record in enumerate(old.records())
    )
    return Contents(records, dict(counters), _POSITION)


class _OldStore:
    def __init__(self, tables: Tables, first_format: bool, on_fault: OnFault) -> None:
        self._tables, self._first_format, self._on_fault = tables, first_format, on_fault
        self._entries: dict[str, Curated] = {}

    def read(self, table: str, decode: Callable[[Row], T]) -> Iterator[T]:
        for row in self._tables(table):
            try:
                yield decode(row)
            except DAMAGE:
                self._on_fault(DamagedError(f"a damaged row of {table!r} is left out"))

    def records(self) -> Iterator[Record]:
        yield from self._settings()
        yield from self._static_tier()
        yield from self.read("entries", _entry_record)
        yield from self._verdicts_and_cases()
        yield from self.read("budget", lambda row: layout.budget_record(row["day"], row["calls"]))
        yield from map(layout.served_record, self.read("served", _served))
        yield from _feedback_records(
            self.read("feedback", lambda row: (_feedback(row), not row["complaint"]))
        )
        for at, sighting in enumerate(self.read("sightings", lambda row: _built(Sighting, row))):
            yield layout.sighting_record(f"old{at}", sighting)

    def _settings(self) -> Iterator[Record]:
        state = dict(self.read("state", lambda row: (row["name"], str(row["value"]))))
        if self._first_format:
            # It stored an app's policy even if the app passed none. That one gets today's default.
            with suppress(*DAMAGE):
                if json.loads(state["policy"]) == _FIRST_DEFAULT_POLICY:
                    del state["policy"]
            with suppress(*DAMAGE):
                yield layout.budget_record(int(state["day"]), int(state["calls"]))
        yield from (layout.setting_record(name, state[name]) for name in _SETTINGS if name in state)

    def _static_tier(self) -> Iterator[Record]:
        latest: dict[str, Version] = {}
        for version in sorted(self.read("versions", _version), key=lambda one: one.number):
            latest[version.entry.id] = version
            yield layout.version_record(version)

        def follow(entry: Curated, retired: bool) -> Iterator[Record]:
            """Format 1 kept no versions, and format 2 none of an import that was still pending."""
            last = latest.get(entry.id)
            if not last or (last.entry, last.retired) != (entry, retired):
                number = last.number + 1 if last else 1
                latest[entry.id] = Version(number, entry, retired, 0.0, _SOURCE)
                yield layout.version_record(latest[entry.id])

        for entry, row in self.read("curated", lambda row: (_curated(row), row)):
            self._entries[entry.id] = entry
            yield from follow(entry, retired=False)
            sound = (pair for pair in row["vectors"].items() if _is_vector(pair[1]))
            vectors = {key: unpack(raw) for key, raw in sound}
            yield layout.curated_record(latest[entry.id], vectors, int(row["written"]))
        for at in dict.fromkeys([*self.read("retired", lambda row: row["id"]), *latest]):
            if at in latest and at not in self._entries:
                yield from follow(latest[at].entry, retired=True)
                yield layout.retired_record(latest[at])
        # Format 2 put a note after the key of an entry that it had applied without vectors.
        shipped = map(applied_key, self._entries.values()) if self._first_format else ()
        applied = chain(self.read("applied", lambda row: row["key"].partition(" ")[0]), shipped)
        yield from map(layout.applied_record, dict.fromkeys(applied))

    def _verdicts_and_cases(self) -> Iterator[Record]:
        waiting = {one.case.asked.key: one for one in self.read("cases", _waiting)}

        def verdicts() -> Iterator[StoredVerdict]:
            """Format 1 marked an entry by its revision, and stored an abstention as a rejection."""
            marks = {revision(entry): answer_mark(entry) for entry in self._entries.values()}
            for old in self.read("verdicts", _verdict):
                if not self._first_format:
                    yield old
                elif old.match is None and old.judge != PERSON and old.reason in _ABSTENTIONS:
                    case = QueuedCase(old.asked, _ABSTENTION_WEIGHT, old.decided_at, asks=old.asks)
                    again = layout.Waiting(replace(case, abstained=(old.judge,)))
                    waiting.setdefault(old.asked.key, again)
                else:
                    yield replace(old, marks={at: marks.get(m, m) for at, m in old.marks.items()})

        yield from _verdict_records(verdicts())
        yield from map(layout.case_record, waiting.values())
        prompts = (layout.prompt_records(one.case.asked) for one in waiting.values())
        yield from {record.key: record for record in chain(*prompts)}.values()


def _verdict_records(verdicts: Iterable[StoredVerdict]) -> Iterator[Record]:
    """For all of a store's verdicts, oldest first, from a format that kept one for a question."""
    rulings: dict[str, list[StoredVerdict]] = {}
    for verdict in verdicts:
        log = [verdict]
        if verdict.form and verdict.judge != PERSON:  # A judge had written over a person's verdict.
            rejected = {at: mark for at, mark in verdict.marks.items() if at != verdict.match}
            theirs = replace(verdict, match=None, marks=rejected, judge=PERSON, reason="")
            log = [replace(theirs, disputed=False, audits=None), replace(verdict, form="")]
        if log[0].judge == PERSON:
            log[0] = replace(log[0], form=verdict.form or verdict.asked.form)
            rulings.setdefault(log[0].form, []).append(log[0])
        yield layout.verdict_record(log)
    yield from (layout.ruling_record(form, each) for form, each in rulings.items())


def _feedback_records(given: Iterable[tuple[Feedback, bool]]) -> Iterator[Record]:
    """For all of a store's feedback, oldest first, each with whether a person has decided it."""
    complaints: dict[tuple[str, str], dict[str, str]] = {}
    for feedback, decided in given:
        if not (feedback.helpful or decided):
            complaints.setdefault((feedback.form, feedback.owner), {})[feedback.hit_id] = (
                feedback.entry
            )
        yield layout.feedback_record(feedback)
    yield from (layout.complaint_record(*key, entries) for key, entries in complaints.items())


def _built(cls: Any, row: Row, **given: object) -> Any:
    """A dataclass from the columns that are named like its fields."""
    plain = {field.name: row[field.name] for field in fields(cls) if field.name in row}
    return cls(**plain | given)


def _is_vector(raw: object) -> bool:
    return isinstance(raw, bytes) and len(raw) > 0 and len(raw) % 4 == 0


def _curated(row: Row) -> Curated:
    phrasings, conditions = json.loads(row["phrasings"]), json.loads(row.get("conditions") or "{}")
    entry = Curated(row["question"], row["answer"], row["id"], phrasings=phrasings, **conditions)
    if revision(entry) != row["revision"]:
        raise ValueError
    return entry


def _version(row: Row) -> Version:
    retired = bool(row["retired"])
    return Version(row["number"], _curated(row), retired, row["saved_at"], row["source"])


def _asked(row: Row) -> Asked:
    vector = unpack(row["vector"]) if _is_vector(row.get("vector")) else None
    audience = audiences.decode(row["audience"]) if row.get("audience") else frozenset()
    return Asked(row["key"], row["tenant"], row["question"], row["instructions"], vector, audience)


def _usage(stored: str | None) -> Usage | None:
    """None if a token count is not a number, which is no reason to lose the answer."""
    values: list[Any] = [*json.loads(stored or "[null, null, null]"), 0, ""]
    model, input_tokens, output_tokens, cached, provider = values[:5]
    counts = (input_tokens, output_tokens, cached)
    if not all(isinstance(count, int | float) and math.isfinite(count) for count in counts):
        return None
    return Usage(model, input_tokens, output_tokens, cached_tokens=cached, provider=provider)


def _entry_record(row: Row) -> Record:
    if row["checksum"] != digest(
        row["question"], row["answer"], row["data"], row["curated_id"] or ""
    ):
        raise ValueError
    entry = _built(Entry, row, asked=_asked(row), usage=_usage(row["usage"]))
    return layout.entry_record(entry)._replace(sort=row["used"])


def _waiting(row: Row) -> layout.Waiting:
    """A lease is not carried over, as the process that held it can no longer write."""
    why = row.get("why") or ("sample" if row["audits"] else "near miss")
    abstained = tuple(json.loads(row.get("abstained", "[]")))
    case = _built(QueuedCase, row, asked=_asked(row), why=why, abstained=abstained)
    due, state = 0.0 if row.get("token") else float(row.get("due") or 0), row["state"]
    return layout.Waiting(case, due, parked=state != "open", asked_again=state == "asked again")


def _verdict(row: Row) -> StoredVerdict:
    verdict: StoredVerdict = _built(
        StoredVerdict,
        row,
        asked=_asked(row),
        marks=dict(json.loads(row["marks"])),
        stands_alone=bool(row.get("stands_alone")),
        disputed=bool(row.get("disputed")),
        overrules=Opinion(*json.loads(row["overrules"])) if row.get("overrules") else None,
    )
    return verdict


def _served(row: Row) -> ServedRow:
    return ServedRow(row["hit_id"], _asked(row), row["curated_id"], row["origin"], row["served_at"])


def _feedback(row: Row) -> Feedback:
    feedback: Feedback = _built(Feedback, row, helpful=bool(row["helpful"]))
    return feedback
