"""A person's view of the queue and the verdicts, and the verdicts that people give."""

from collections.abc import Iterator
from dataclasses import dataclass

from krites_core.errors import ConfigError, StoreError
from krites_core.judging.shortlist import Shortlist
from krites_core.records import PERSON, Asked, QueuedCase, StoredVerdict
from krites_core.text import checked_name
from krites_core.types import Curated, Verdict


@dataclass(frozen=True, slots=True)
class VerdictSummary:
    """A stored verdict. `judge` is the judge's id, or "person"."""

    match: str | None
    judge: str
    reason: str
    decided_at: float


@dataclass(frozen=True, slots=True)
class Review:
    """A case as a person sees it. Candidates come with their similarity, nearest first."""

    id: str
    question: str
    tenant: str
    instructions: str
    asks: int
    candidates: list[tuple[Curated, float]]
    verdict: VerdictSummary | None


def decision(ruling: StoredVerdict) -> VerdictSummary:
    return VerdictSummary(ruling.match, ruling.judge, ruling.reason, ruling.decided_at)


def _review(shortlist: Shortlist, asked: Asked, asks: int, ruling: StoredVerdict | None) -> Review:
    nearest = shortlist.candidates(asked, [ruling.match if ruling else None])
    candidates = [(near.entry, near.similarity) for near in nearest]
    verdict = decision(ruling) if ruling else None
    return Review(
        asked.key, asked.question, asked.tenant, asked.instructions, asks, candidates, verdict
    )


def waiting(shortlist: Shortlist) -> Iterator[Review]:
    for case in shortlist.store.all_queued():
        review = _review(shortlist, case.asked, case.asks, shortlist.store.verdict(case.asked.key))
        if review.candidates:
            yield review


def verdicts(shortlist: Shortlist) -> Iterator[Review]:
    """Newest first. Only keys are gathered up front, since each verdict carries a vector."""
    keys: list[str] = []
    position = 0
    while page := shortlist.store.verdicts_after(position, 1_000):
        position = page[-1][0]
        keys += [ruling.asked.key for _, ruling in page]
    for key in reversed(keys):
        if ruling := shortlist.store.verdict(key):
            yield _review(shortlist, ruling.asked, ruling.asks, ruling)


def _load(shortlist: Shortlist, case_id: str) -> tuple[QueuedCase, StoredVerdict | None]:
    checked_name(case_id, "case id")
    case, ruling = shortlist.store.queued(case_id), shortlist.store.verdict(case_id)
    if case is None and ruling:
        case = QueuedCase(ruling.asked, 0.0, 0.0, audits=ruling.audits, asks=ruling.asks)
    if case is None:
        raise ConfigError(f"there is no case or verdict with the id {case_id!r}")
    return case, ruling


def one(shortlist: Shortlist, case_id: str) -> Review:
    case, ruling = _load(shortlist, case_id)
    return _review(shortlist, case.asked, case.asks, ruling)


def decide(shortlist: Shortlist, case_id: str, verdict: Verdict, now: float) -> None:
    _record(shortlist, *_load(shortlist, case_id), verdict, now, served=None)


def decide_anew(
    shortlist: Shortlist, asked: Asked, served: str | None, verdict: Verdict, now: float
) -> None:
    """For a question that may have no case, as when the entry `served` answers it unjudged."""
    case = shortlist.store.queued(asked.key) or QueuedCase(asked, 0.0, 0.0)
    _record(shortlist, case, shortlist.store.verdict(asked.key), verdict, now, served=served)


def _record(
    shortlist: Shortlist,
    case: QueuedCase,
    earlier: StoredVerdict | None,
    verdict: Verdict,
    now: float,
    *,
    served: str | None,
) -> None:
    if verdict.match is None:
        required = [served, earlier.match if earlier else None, case.audits]
        shown = shortlist.candidates(case.asked, required)
        candidates = [near.entry for near in shown]
    elif not (candidates := list(shortlist.store.curated([verdict.match]).values())):
        raise ConfigError(f"there is no curated entry with the id {verdict.match!r}")
    if not shortlist.record(case, earlier, candidates, verdict, judge=PERSON, claim=None, now=now):
        raise StoreError("a curated entry changed meanwhile; look at the case again")
