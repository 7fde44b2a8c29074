"""A person's view of the queue and the verdicts, and the verdicts that people give."""

from collections.abc import Iterator
from dataclasses import dataclass

from krites_core.errors import ConfigError, StoreError
from krites_core.records import PERSON, Asked, QueuedCase, Ruling
from krites_core.text import checked_name
from krites_core.types import Curated, Verdict
from krites_core.verification.docket import Docket


@dataclass(frozen=True, slots=True)
class Decision:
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
    verdict: Decision | None


def decision(ruling: Ruling) -> Decision:
    return Decision(ruling.match, ruling.judge, ruling.reason, ruling.decided_at)


def _review(docket: Docket, asked: Asked, asks: int, ruling: Ruling | None) -> Review:
    nearest = docket.candidates(asked, [ruling.match if ruling else None])
    candidates = [(near.entry, near.similarity) for near in nearest]
    verdict = decision(ruling) if ruling else None
    return Review(
        asked.key, asked.question, asked.tenant, asked.instructions, asks, candidates, verdict
    )


def waiting(docket: Docket) -> Iterator[Review]:
    for case in docket.store.all_queued():
        review = _review(docket, case.asked, case.asks, docket.store.ruling(case.asked.key))
        if review.candidates:
            yield review


def verdicts(docket: Docket) -> Iterator[Review]:
    """Newest first. Only keys are gathered up front, since each verdict carries a vector."""
    keys: list[str] = []
    position = 0
    while page := docket.store.rulings_after(position, 1_000):
        position = page[-1][0]
        keys += [ruling.asked.key for _, ruling in page]
    for key in reversed(keys):
        if ruling := docket.store.ruling(key):
            yield _review(docket, ruling.asked, ruling.asks, ruling)


def _load(docket: Docket, case_id: str) -> tuple[QueuedCase, Ruling | None]:
    checked_name(case_id, "case id")
    case, ruling = docket.store.queued(case_id), docket.store.ruling(case_id)
    if case is None and ruling:
        case = QueuedCase(ruling.asked, 0.0, 0.0, audits=ruling.audits, asks=ruling.asks)
    if case is None:
        raise ConfigError(f"there is no case or verdict with the id {case_id!r}")
    return case, ruling


def one(docket: Docket, case_id: str) -> Review:
    case, ruling = _load(docket, case_id)
    return _review(docket, case.asked, case.asks, ruling)


def decide(docket: Docket, case_id: str, verdict: Verdict, now: float) -> None:
    _record(docket, *_load(docket, case_id), verdict, now, served=None)


def decide_anew(
    docket: Docket, asked: Asked, served: str | None, verdict: Verdict, now: float
) -> None:
    """For a question that may have no case, as when the entry `served` answers it unjudged."""
    case = docket.store.queued(asked.key) or QueuedCase(asked, 0.0, 0.0)
    _record(docket, case, docket.store.ruling(asked.key), verdict, now, served=served)


def _record(
    docket: Docket,
    case: QueuedCase,
    earlier: Ruling | None,
    verdict: Verdict,
    now: float,
    *,
    served: str | None,
) -> None:
    if verdict.match is None:
        required = [served, earlier.match if earlier else None, case.audits]
        shown = docket.candidates(case.asked, required)
        candidates = [near.entry for near in shown]
    elif not (candidates := list(docket.store.curated([verdict.match]).values())):
        raise ConfigError(f"there is no curated entry with the id {verdict.match!r}")
    if not docket.record(case, earlier, candidates, verdict, judge=PERSON, claim=None, now=now):
        raise StoreError("a curated entry changed meanwhile; look at the case again")
