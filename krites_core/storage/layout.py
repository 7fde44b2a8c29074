"""Format 3: which records hold what. These functions are pure, and the migration uses them too.

A record that belongs to a tenant has its `owner` digest as its tenant, which is how `forget` finds
it. The others have "". Unless it says otherwise, a kind is sorted in the order written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from krites_core.language.sentences import outline
from krites_core.storage.codec import encode, pack, unpack
from krites_core.storage.contract import Record, RecordKey
from krites_core.storage.records import (
    PERSON,
    Asked,
    Drafted,
    Entry,
    Feedback,
    QueuedCase,
    ServedRow,
    Sighting,
    StoredVerdict,
    owner,
    wordings,
)
from krites_core.text import digest
from krites_core.types import Vector, Version

SETTING = "setting"
FENCE = "fence"
"""Rewritten by an edit, `clear` or `forget`. Writes that began earlier expect its old version."""
CURATED, VERSION, RETIRED, APPLIED = "curated", "version", "retired", "applied"
STAGED = "staged"
"""One lot of a large import, until the import is published."""
ENTRY = "entry"
"""The dynamic tier, least recently used first."""
CASE, BUDGET = "case", "budget"
PROMPT = "prompt"
"""The text of a system prompt, once for all the cases that wait on it."""
VERDICT = "verdict"
"""Every verdict on one question, oldest first."""
RULING = "ruling"
"""People's verdicts again, under the `form` that they cover, so that one read finds them."""
DRAFTS, DRAFTING = "drafts", "drafting"
"""By curated id: its drafted phrasings, and the lease of the worker that is writing them."""
SERVED, FEEDBACK, SIGHTING = "served", "feedback", "sighting"
COMPLAINT = "complaint"
"""The thumbs-downs on one `form` that no person has decided since: entry digests, by hit id."""

AFTER_A_LOSS = "after a loss"
"""The setting `awaits_copy` of a store whose data was lost. While a copy is under way, it is the id
of the source; afterwards it is empty."""
DAY_SECONDS = 24 * 3600
NEXT_CALL = RecordKey(BUDGET, "next")
_BUDGET_DAYS = 7


@dataclass(frozen=True, slots=True)
class Current:
    """An entry as it stands. `written` is higher for one that was written later.

    The record's vector has a row for each of its `wordings` in turn, but for the `unread` keys.
    """

    version: Version
    written: int
    unread: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Waiting:
    """A case in the queue. `due` ends its lease while it has a `token`, and its backoff otherwise.

    parked: it waits for review, until it is `asked_again` and due. day: when its call was charged.
    lacks_prompt: it was reopened after its prompt's text had gone, and waits for the next ask.
    """

    case: QueuedCase
    due: float = 0.0
    token: str = ""
    parked: bool = False
    asked_again: bool = False
    day: int = 0
    lacks_prompt: bool = False


def add_vector(asked: Asked, record: Record | None) -> None:
    """Finish decoding a question. It is done in place, as a copy would slow every lookup."""
    if record and record.vector:
        object.__setattr__(asked, "vector", unpack(record.vector))


def drafts_record(drafted: Drafted) -> Record:
    body = encode(
        {name: getattr(drafted, name) for name in ("curated_id", "mark", "phrasings", "removed")}
    )
    return Record(RecordKey(DRAFTS, drafted.curated_id), body, vector=pack(drafted.vectors) or None)


def setting_record(name: str, value: str) -> Record:
    return Record(RecordKey(SETTING, name), encode(value))


def counter_name(period: int, name: str) -> str:
    return f"{period}:{name}"


def curated_record(version: Version, vectors: Mapping[str, Vector], written: int) -> Record:
    """Write these in the order first written. `vectors` is by wording key."""
    keys = wordings(version.entry)
    rows = b"".join(pack(vectors[key]) or b"" for key in keys if key in vectors)
    current = Current(version, written, tuple(key for key in keys if key not in vectors))
    return Record(RecordKey(CURATED, version.entry.id), encode(current), vector=rows or None)


def version_key(curated_id: str, number: int) -> RecordKey:
    return RecordKey(VERSION, f"{number}:{curated_id}")


def version_record(version: Version) -> Record:
    """Every version has one, the latest too."""
    key = version_key(version.entry.id, version.number)
    return Record(key, encode(version), tags=(digest(version.entry.id),), sort=version.number)


def retired_record(latest: Version) -> Record:
    return Record(RecordKey(RETIRED, latest.entry.id), encode(latest))


def applied_record(key: str) -> Record:
    return Record(RecordKey(APPLIED, key), "1")


def entry_tag(curated_id: str | None, tenant: str = "", question: str = "") -> str:
    """Finds the pointers to a curated entry, or else a tenant's answers to a question."""
    return digest(tenant, question) if curated_id is None else digest(curated_id)


def entry_record(entry: Entry) -> Record:
    asked = entry.asked
    return Record(
        RecordKey(ENTRY, asked.key),
        encode(replace(entry, asked=asked.without_prompt()) if asked.instructions else entry),
        owner(asked.tenant),
        (entry_tag(entry.curated_id, asked.tenant, asked.question),),
        expires_at=entry.expires_at,
        vector=pack(asked.vector),
        uses=entry.asks,
    )


def case_record(waiting: Waiting) -> Record:
    """It is tagged with the name of its prompt's record."""
    asked = waiting.case.asked.without_prompt()
    body = encode(replace(waiting, case=replace(waiting.case, asked=asked)))
    tags = (asked.prompt.name,) if asked.prompt else ()
    key = RecordKey(CASE, asked.key)
    return Record(key, body, owner(asked.tenant), tags, vector=pack(asked.vector))


def prompt_records(asked: Asked) -> list[Record]:
    """What has to be written with a question's case."""
    if asked.prompt or not (mark := asked.without_prompt().prompt):
        return []
    return [Record(RecordKey(PROMPT, mark.name), encode(asked.instructions), owner(asked.tenant))]


def budget_key(day: int, tenant_digest: str = "") -> RecordKey:
    return RecordKey(BUDGET, f"{day}:{tenant_digest}")


def budget_record(day: int, calls: int, tenant_digest: str = "") -> Record:
    """The judge calls of one day: all of them, or one tenant's."""
    expires_at = (day + _BUDGET_DAYS + 1) * DAY_SECONDS
    return Record(budget_key(day, tenant_digest), str(calls), tenant_digest, expires_at=expires_at)


def _kept(verdict: StoredVerdict) -> StoredVerdict:
    asked = verdict.asked
    if asked.prompt or not asked.instructions:
        return verdict
    return replace(verdict, asked=asked.without_prompt(), outline=outline(asked.instructions))


def verdict_record(log: Sequence[StoredVerdict]) -> Record:
    asked = log[-1].asked
    tags = (PERSON,) if any(verdict.judge == PERSON for verdict in log) else ()
    vector = next((each.asked.vector for each in log if each.asked.vector is not None), None)
    key, body = RecordKey(VERDICT, asked.key), encode([_kept(each) for each in log])
    return Record(key, body, owner(asked.tenant), tags, vector=pack(vector))


def ruling_record(form: str, verdicts: Sequence[StoredVerdict]) -> Record:
    """One for all tenants belongs to none of them. `forget` takes a tenant's part out of it."""
    asked = verdicts[-1].asked
    body = encode(
        [replace(each, asked=each.asked.without_prompt(), outline="") for each in verdicts]
    )
    return Record(RecordKey(RULING, form), body, owner(asked.tenant) if form == asked.form else "")


def served_record(row: ServedRow) -> Record:
    body = encode(replace(row, asked=row.asked.without_prompt()) if row.asked.instructions else row)
    tags = (digest(row.curated_id),)
    return Record(RecordKey(SERVED, row.hit_id), body, owner(row.asked.tenant), tags)


def feedback_record(feedback: Feedback) -> Record:
    return Record(RecordKey(FEEDBACK, feedback.hit_id), encode(feedback), feedback.owner)


def complaint_record(form: str, tenant_digest: str, entries: Mapping[str, str]) -> Record:
    return Record(RecordKey(COMPLAINT, form), encode(entries), tenant_digest)


def sighting_record(name: str, sighting: Sighting) -> Record:
    """Any unique `name` will do."""
    return Record(RecordKey(SIGHTING, name), encode(sighting), owner(sighting.tenant))
