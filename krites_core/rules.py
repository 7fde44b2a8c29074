"""The decisions of the cache as pure functions: no I/O, and `now` is passed in."""

from collections.abc import Iterable, Mapping, Sequence

from krites_core.guard import doubt
from krites_core.policy import Policy
from krites_core.records import (
    PERSON,
    Asked,
    Entry,
    Keys,
    Neighbour,
    StoredVerdict,
    revision,
    topic,
)
from krites_core.text import digest
from krites_core.types import Curated

_AUDIT_WEIGHT = 4.0


def keys_for(question: str, scope: str, tenant: str, system_prompt: str, instructions: str) -> Keys:
    """`question` is normalised. Partitions are digests, so a scope's text is never stored."""
    pointers, generated = (
        pointer_partition(tenant, instructions),
        digest(tenant, scope, system_prompt),
    )
    wording = digest(question)
    return Keys(wording, digest(pointers, wording), digest(generated, wording), pointers, generated)


def pointer_partition(tenant: str, instructions: str) -> str:
    return digest(tenant, instructions)


def expiry(policy: Policy, now: float) -> float | None:
    return None if policy.ttl_seconds is None else now + policy.ttl_seconds


def pointer(asked: Asked, entry: Curated, policy: Policy, now: float) -> Entry:
    partition = pointer_partition(asked.tenant, asked.instructions)
    return Entry(asked, partition, expiry(policy, now), curated_id=entry.id, topic=topic(entry))


def leads_to(pointer: Entry, entry: Curated) -> bool:
    """A pointer follows an edit of the answer, but not one that makes it another question."""
    return pointer.topic == topic(entry)


def mark(entry: Curated, judge: str) -> str:
    """What has to stay the same for a verdict to hold.

    A person's verdict outlasts edits of the answer; otherwise mending a typo would let the judge
    overrule it.
    """
    return topic(entry) if judge == PERSON else revision(entry)


def _covers(ruling: StoredVerdict, entry: Curated) -> bool:
    return entry.id in ruling.marks and ruling.marks[entry.id] in (revision(entry), topic(entry))


def approves(ruling: StoredVerdict | None, entry: Curated) -> bool:
    return ruling is not None and ruling.match == entry.id and _covers(ruling, entry)


def rejects(ruling: StoredVerdict | None, entry: Curated) -> bool:
    return ruling is not None and ruling.match != entry.id and _covers(ruling, entry)


def undecided(neighbours: Iterable[Neighbour], ruling: StoredVerdict | None) -> list[Neighbour]:
    """Those that the judge has not already turned down."""
    return [near for near in neighbours if not rejects(ruling, near.entry)]


def marks(
    earlier: StoredVerdict | None, candidates: Sequence[Curated], match: str | None, judge: str
) -> Mapping[str, str]:
    """The marks of a new verdict: its match or else all it saw, on top of earlier rejections.

    Picking one candidate does not reject the others, so they are judged if the match is retired.
    """
    kept = {at: m for at, m in earlier.marks.items() if at != earlier.match} if earlier else {}
    return kept | {
        entry.id: mark(entry, judge) for entry in candidates if match in (None, entry.id)
    }


def objection(
    policy: Policy,
    question: str,
    stored: str,
    entry: Curated | None,
    ruling: StoredVerdict | None,
    approved: Sequence[str] = (),
) -> str | None:
    """Why a similar enough question's answer must not be served, or None.

    `entry` is the curated entry that would be served, if any, and `approved` its other wordings.
    """
    if entry and ruling and (policy.guard or ruling.judge == PERSON):
        if rejects(ruling, entry):
            return "a verdict rejects it"
        if ruling.judge == PERSON and ruling.match not in (None, entry.id):
            return "a person chose another entry"
    reason = doubt(question, stored, approved) if policy.guard else None
    return reason and f"the guard doubts it: {reason}"


def in_grey_zone(policy: Policy, neighbours: Sequence[Neighbour]) -> bool:
    """A floor of 0 is no floor, as in the paper, though a cosine can be negative."""
    floor = min(policy.grey_floor, policy.static_threshold)
    return bool(neighbours) and max(neighbours[0].similarity, 0.0) >= floor


def weight(similarity: float, *, audit: bool = False) -> float:
    """How likely a case is to be approved, roughly. Audits go first: serving depends on them."""
    return _AUDIT_WEIGHT if audit else max(similarity, 0.01) ** 2
