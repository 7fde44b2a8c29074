"""What a verdict means: what it approves or rejects, when it lapses, and the pointer it writes."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from krites_core.policy import Policy
from krites_core.storage.records import (
    PERSON,
    Asked,
    Entry,
    Neighbour,
    QueuedCase,
    StoredVerdict,
    answer_mark,
    topic,
)
from krites_core.text import digest
from krites_core.types import Curated


def promote(asked: Asked, entry: Curated, policy: Policy, now: float) -> Entry:
    """The pointer that gives this question the entry's answer from now on."""
    return Entry(
        asked, asked.partition, policy.expiry(now), curated_id=entry.id, topic=topic(entry)
    )


def leads_to(pointer: Entry, entry: Curated) -> bool:
    """A pointer follows an edit of the answer, but not one that makes it another question."""
    return pointer.topic == topic(entry)


def sign_rulings(rulings: Sequence[StoredVerdict]) -> str:
    """Changes whenever a person gives a verdict on a question, or takes one back."""
    return digest(*(f"{each.asked.key} {each.match} {each.decided_at}" for each in rulings))[:12]


def mark(entry: Curated, judge: str) -> str:
    """What has to stay the same in an entry for a verdict on it to hold.

    No verdict lapses for a new phrasing, audience or date. A person's verdict also outlasts edits
    of the answer; otherwise mending a typo would let the judge overrule it.
    """
    return topic(entry) if judge == PERSON else answer_mark(entry)


def marks(
    candidates: Sequence[Curated], match: str | None, judge: str, served: str | None
) -> Mapping[str, str]:
    """The marks of a new verdict: its match, or else all that it saw.

    Picking one candidate does not reject the others, so they are judged if the match is retired.
    But a person who picks another than the one that was `served` has rejected that.
    """
    marked = {match, served if judge == PERSON else None}
    return {at.id: mark(at, judge) for at in candidates if match is None or at.id in marked}


def holding(log: Iterable[StoredVerdict]) -> StoredVerdict | None:
    """What holds after these verdicts, oldest first: the last one, with all earlier rejections.

    A judge only sees entries on which no verdict holds, so it never undoes a person's.
    """
    held = None
    for verdict in log:
        taken_back = verdict.taken_back | (held.taken_back if held else frozenset())
        if verdict.judge == PERSON:
            taken_back = (taken_back | set(filter(None, [verdict.audits]))) - {verdict.match}
        if held and held.judge == PERSON != verdict.judge and verdict.match is None:
            match = None if held.match in verdict.marks else held.match
            held = replace(held, match=match, marks={**held.marks, **verdict.marks})
        elif held or taken_back:
            marks = {**_rejections(held), **verdict.marks}
            held = replace(verdict, marks=marks, taken_back=taken_back)
        else:
            held = verdict
    return held


def _rejections(verdict: StoredVerdict | None) -> dict[str, str]:
    return {at: m for at, m in verdict.marks.items() if at != verdict.match} if verdict else {}


def case_of(verdict: StoredVerdict) -> QueuedCase:
    """The case that a verdict decided."""
    return QueuedCase(
        verdict.asked,
        weight(1.0),
        verdict.decided_at,
        audits=verdict.audits,
        asks=verdict.asks,
        why="sample" if verdict.audits else "near miss",
        forecast=verdict.forecast,
    )


def _covers(verdict: StoredVerdict, entry: Curated) -> bool:
    held = verdict.marks.get(entry.id)
    return held is not None and held in (answer_mark(entry), topic(entry))


def approves(verdict: StoredVerdict | None, entry: Curated) -> bool:
    return verdict is not None and verdict.match == entry.id and _covers(verdict, entry)


def rejects(verdict: StoredVerdict | None, entry: Curated) -> bool:
    return verdict is not None and verdict.match != entry.id and _covers(verdict, entry)


def combined(
    own: StoredVerdict | None, by_people: StoredVerdict | None, visible: Container[str]
) -> StoredVerdict | None:
    """One verdict from a question's own and people's on any form of it, or for all tenants.

    The rejections of both hold. People's choice wins, if this request may see it.
    """
    if by_people is None:
        return own
    chosen = by_people.match if by_people.match in visible else None
    theirs = by_people.marks if chosen else _rejections(by_people)
    if chosen is None and own and own.match and own.match not in theirs:
        return replace(own, marks={**own.marks, **theirs}, taken_back=by_people.taken_back)
    return replace(by_people, match=chosen, marks={**_rejections(own), **theirs})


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
