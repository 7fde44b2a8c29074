"""What a verdict means: what it approves or rejects, when it lapses, and the pointer it writes."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from krites_core.policy import Policy
from krites_core.storage.records import (
    PERSON,
    Asked,
    Entry,
    Neighbour,
    StoredVerdict,
    answer_mark,
    topic,
)
from krites_core.types import Curated


def promote(asked: Asked, entry: Curated, policy: Policy, now: float) -> Entry:
    """The pointer that gives this question the entry's answer from now on."""
    return Entry(
        asked, asked.partition, policy.expiry(now), curated_id=entry.id, topic=topic(entry)
    )


def leads_to(pointer: Entry, entry: Curated) -> bool:
    """A pointer follows an edit of the answer, but not one that makes it another question."""
    return pointer.topic == topic(entry)


def mark(entry: Curated, judge: str) -> str:
    """What has to stay the same in an entry for a verdict on it to hold.

    No verdict lapses for a new phrasing, audience or date. A person's verdict also outlasts edits
    of the answer; otherwise mending a typo would let the judge overrule it.
    """
    return topic(entry) if judge == PERSON else answer_mark(entry)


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


def _covers(verdict: StoredVerdict, entry: Curated) -> bool:
    held = verdict.marks.get(entry.id)
    return held is not None and held in (answer_mark(entry), topic(entry))


def approves(verdict: StoredVerdict | None, entry: Curated) -> bool:
    return verdict is not None and verdict.match == entry.id and _covers(verdict, entry)


def rejects(verdict: StoredVerdict | None, entry: Curated) -> bool:
    return verdict is not None and verdict.match != entry.id and _covers(verdict, entry)


def combined(
    own: StoredVerdict | None, by_form: StoredVerdict | None, visible: Container[str]
) -> StoredVerdict | None:
    """One verdict from a question's own and a person's on another form of it, or for all tenants.

    The rejections of both hold. The person's choice wins, if this request may see it.
    """
    if by_form is None or (own and own.asked.key == by_form.asked.key):
        return own
    if own and own.judge == PERSON and own.asked.audience != by_form.asked.audience:
        return own
    # A judge may since have added an approval to the person's verdict. That covers no other form.
    chosen = by_form.match if by_form.judge == PERSON and by_form.match in visible else None
    theirs = {at: m for at, m in by_form.marks.items() if at != by_form.match or at == chosen}
    if own is None:
        return replace(by_form, match=chosen, marks=theirs, judge=PERSON, disputed=False)
    if chosen is None and own.match and own.match not in theirs:
        return replace(own, marks={**own.marks, **theirs})
    rejected = {at: m for at, m in own.marks.items() if at != own.match}
    return replace(by_form, match=chosen, marks=rejected | theirs, judge=PERSON, disputed=False)


def undecided(neighbours: Iterable[Neighbour], verdict: StoredVerdict | None) -> list[Neighbour]:
    """The entries that this verdict has not turned down."""
    return [near for near in neighbours if not rejects(verdict, near.entry)]


def in_grey_zone(policy: Policy, neighbours: Sequence[Neighbour]) -> bool:
    """Whether the nearest entry is worth a verdict. A floor of 0 is no floor, as in the paper."""
    floor = min(policy.grey_floor, policy.static_threshold)
    return bool(neighbours) and max(neighbours[0].similarity, 0.0) >= floor


def weight(similarity: float) -> float:
    """A case's place in the queue: roughly, how likely it is to be approved."""
    return max(similarity, 0.01) ** 2
