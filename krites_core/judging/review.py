"""A person's view of the queue and the verdicts, and the verdicts that people give."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice

from krites_core.audiences import Viewer, as_audience, may_see
from krites_core.errors import ConfigError, StoreError
from krites_core.judging import order
from krites_core.judging.shortlist import Shortlist
from krites_core.storage.records import PERSON, Asked, QueuedCase, StoredVerdict, Why
from krites_core.storage.verdicts import weight
from krites_core.stores.complaints import end_review
from krites_core.text import checked_name
from krites_core.types import Curated, Verdict

_PAGE = 100


@dataclass(frozen=True, slots=True)
class VerdictSummary:
    """A verdict that was given. `judge` is the judge's id, or "person"."""

    match: str | None
    judge: str
    reason: str
    decided_at: float


@dataclass(frozen=True, slots=True)
class Review:
    """A case as a person sees it. Candidates come with their similarity, nearest first.

    why: "feedback", "disagreement", "sample" or "near miss".
    served: the id of the curated answer that the case checks, if it checks one.
    """

    id: str
    question: str
    tenant: str
    instructions: str
    asks: int
    candidates: list[tuple[Curated, float]]
    verdict: VerdictSummary | None
    _: KW_ONLY
    why: Why = "near miss"
    served: str | None = None
    audience: dict[str, list[str]] = field(default_factory=dict)


def summary(verdict: StoredVerdict) -> VerdictSummary:
    return VerdictSummary(verdict.match, verdict.judge, verdict.reason, verdict.decided_at)


class Reviewer:
    """Lists cases for people, and records what they decide."""

    def __init__(self, shortlist: Shortlist, clock: Callable[[], float]) -> None:
        self._shortlist, self._store, self._clock = shortlist, shortlist.store, clock

    def waiting(self, offset: int) -> Iterator[Review]:
        """A case with no candidate left, as after its entry was retired, is not shown."""
        newest = self._store.verdicts_before(None, order.COMPARED)
        cases = order.for_people(
            self._store.all_queued(),
            [verdict.asked for _, verdict in newest],
            newest[0][0] if newest else 0,
            shared=self._shortlist.policy.share_verdicts,
        )
        reviews = (self._review(case, self._store.verdict(case.asked.key)) for case in cases)
        return islice((review for review in reviews if review.candidates), offset, None)

    def decided(self, offset: int) -> Iterator[Review]:
        position = None
        while page := self._store.verdicts_before(position, _PAGE, offset):
            position, offset = page[-1][0], 0
            yield from (self._review(_case_of(verdict), verdict) for _, verdict in page)

    def one(self, case_id: str) -> Review:
        return self._review(self.load(case_id), self._store.verdict(case_id))

    def load(self, case_id: str) -> QueuedCase:
        checked_name(case_id, "case id")
        if case := self._stored(case_id):
            return case
        raise ConfigError(f"there is no case or verdict with the id {case_id!r}")

    def case_for(self, asked: Asked, served: str | None) -> QueuedCase:
        """For a question that may have no case, as when the entry `served` answers it unjudged."""
        case = self._stored(asked.key) or QueuedCase(asked, 0.0, 0.0)
        return replace(case, audits=served or case.audits)

    def decide(self, case: QueuedCase, verdict: Verdict, *, all_tenants: bool) -> None:
        now, earlier = self._clock(), self._store.verdict(case.asked.key)
        if verdict.match is None:
            required = [case.audits, earlier.match if earlier else None]
            shown = self._shortlist.candidates(case.asked, required, now)
            candidates = [near.entry for near in shown]
        elif not (candidates := list(self._store.curated([verdict.match]).values())):
            raise ConfigError(f"there is no curated entry with the id {verdict.match!r}")
        elif not may_see(candidates[0], Viewer(case.asked.audience, now)):
            raise ConfigError(
                f"the entry {verdict.match!r} is a draft, out of its dates or for another audience,"
                " so it cannot answer this question"
            )
        elif earlier and earlier.match == verdict.match and earlier.stands_alone:
            verdict = replace(verdict, stands_alone=True)
        if not self._shortlist.record(
            case,
            earlier,
            candidates,
            verdict,
            judge=PERSON,
            claim=None,
            now=now,
            all_tenants=all_tenants,
        ):
            raise StoreError("a curated entry changed meanwhile; look at the case again")
        end_review(self._store, self._shortlist.policy, case.asked.form, now)

    def undo(self, case_id: str) -> None:
        verdict = self._store.verdict(checked_name(case_id, "case id"))
        if verdict is None or verdict.judge != PERSON:
            raise ConfigError(f"no person has decided a case with the id {case_id!r}")
        case = replace(_case_of(verdict), queued_at=self._clock())
        self._store.enqueue(case, self._shortlist.policy)
        self._store.withdraw(case_id)

    def _stored(self, key: str) -> QueuedCase | None:
        if case := self._store.queued(key):
            return case
        verdict = self._store.verdict(key)
        return _case_of(verdict) if verdict else None

    def _review(self, case: QueuedCase, verdict: StoredVerdict | None) -> Review:
        asked, required = case.asked, [case.audits, verdict.match if verdict else None]
        nearest = self._shortlist.candidates(asked, required, self._clock())
        return Review(
            asked.key,
            asked.question,
            asked.tenant,
            asked.instructions,
            case.asks,
            [(near.entry, near.similarity) for near in nearest],
            summary(verdict) if verdict else None,
            why=case.why,
            served=case.audits,
            audience=as_audience(asked.audience),
        )


def _case_of(verdict: StoredVerdict) -> QueuedCase:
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
