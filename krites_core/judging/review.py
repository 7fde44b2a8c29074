"""A person's view of the queue and the verdicts, and the verdicts that people give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import islice

from krites_core.audiences import as_audience, may_see
from krites_core.errors import ConfigError, StaleEditError
from krites_core.judging import order
from krites_core.judging.shortlist import Person, Shortlist
from krites_core.storage.hit_ids import entry_digest
from krites_core.storage.layout import VERDICT
from krites_core.storage.records import PERSON, Asked, QueuedCase, StoredVerdict, Why, answer_mark
from krites_core.storage.snapshot import Filed
from krites_core.storage.store import Store
from krites_core.storage.verdicts import case_of, sign_rulings
from krites_core.text import checked_name
from krites_core.types import Curated, Verdict

_PAGE = 100


@dataclass(frozen=True, slots=True)
class VerdictSummary:
    """A verdict that was given. `judge` is the judge's id, or "person".

    by: the person's name, if one was given. all_tenants: it covers every tenant.
    versions: the number of the version that each entry it names was at.
    case_id: the case that it was given on, which may be another tenant's or typed another way.
    """

    match: str | None
    judge: str
    reason: str
    decided_at: float
    _: KW_ONLY
    by: str = ""
    all_tenants: bool = False
    versions: dict[str, int] = field(default_factory=dict, compare=False)
    case_id: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Review:
    """A case as a person sees it. Candidates come with their similarity, nearest first.

    why: "feedback", "disagreement", "sample" or "near miss".
    served: the id of the curated answer that the case checks, if it checks one.
    seen: stands for what is shown here. `decide` takes it, and refuses if that has changed.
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
    seen: str = field(default="", repr=False, compare=False)


def summary(verdict: StoredVerdict) -> VerdictSummary:
    given = verdict.match, verdict.judge, verdict.reason, verdict.decided_at
    shared = verdict.form == verdict.asked.shared_form
    return VerdictSummary(
        *given,
        by=verdict.by,
        all_tenants=shared,
        versions=dict(verdict.versions),
        case_id=verdict.asked.key,
    )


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
            self._store.backend.count(VERDICT),
            shared=self._shortlist.policy.share_verdicts,
        )
        reviews = (self._review(case, self._store.verdict(case.asked.key)) for case in cases)
        return islice((review for review in reviews if review.candidates), offset, None)

    def decided(self, offset: int) -> Iterator[Review]:
        position = None
        while page := self._store.verdicts_before(position, _PAGE, offset):
            position, offset = page[-1][0], 0
            yield from (self._review(case_of(verdict), verdict) for _, verdict in page)

    def one(self, case_id: str) -> Review:
        return self._review(self.load(case_id), self._store.verdict(case_id))

    def load(self, case_id: str, *, was_seen: bool = False) -> QueuedCase:
        checked_name(case_id, "case id")
        if case := self._stored(case_id):
            return case
        if was_seen:
            raise StaleEditError(
                "this case has gone since you opened it, as when someone else has decided its"
                " question. Your verdict was not saved"
            )
        raise ConfigError(f"there is no case or verdict with the id {case_id!r}")

    def case_for(self, asked: Asked, served: str | None) -> QueuedCase:
        """For a question that may have no case, as when the entry `served` answers it unjudged."""
        case = self._stored(asked.key) or QueuedCase(asked, 0.0, 0.0)
        return replace(case, audits=served or case.audits)

    def decide(
        self,
        case: QueuedCase,
        verdict: Verdict,
        since: int,
        *,
        all_tenants: bool,
        by: str,
        seen: str | None,
    ) -> None:
        """`since` is the store's generation from before the case was read."""
        asked, now = case.asked, self._clock()
        earlier, match = self._store.verdict(asked.key), verdict.match
        required = [case.audits, earlier.match if earlier else None]
        if match is None:
            shown = candidates = [
                at.entry for at in self._shortlist.candidates(asked, required, now)
            ]
        else:
            entries = self._store.curated([match, case.audits or match])
            if match not in entries:
                raise ConfigError(f"there is no curated entry with the id {match!r}")
            viewer = self._store.snapshot.viewer(asked.question, asked.audience, now)
            if not may_see(entries[match], viewer.for_verdicts()):
                raise ConfigError(
                    f"the entry {match!r} is a draft, out of its dates or for another audience,"
                    " so it cannot answer this question"
                )
            shown, candidates = [entries[match]], list(entries.values())
            if earlier and earlier.match == match and earlier.stands_alone:
                verdict = replace(verdict, stands_alone=True)
        if seen:
            _check_entries(seen, self._store.snapshot.filed(entry.id for entry in shown))
        if not self._shortlist.record(
            case,
            earlier,
            candidates,
            verdict,
            judge=PERSON,
            claim=None,
            now=now,
            person=Person(by, all_tenants, since, partial(_check_rulings, seen)),
        ):
            raise StaleEditError(
                "an entry changed meanwhile, or the tenant was forgotten; look again"
            )

        def is_settled(other: QueuedCase) -> bool:
            """Another way of typing the question, or another tenant's case, that this covers."""
            if other.asked.tenant != asked.tenant and (other.why == "feedback" or not all_tenants):
                return False
            return asked.audience <= other.asked.audience and other.asked.shared_form == shared

        shared = asked.shared_form
        self._store.drop_cases(is_settled)
        self._store.end_review(asked.form)

    def undo(self, case_id: str, seen: str | None) -> None:
        key, check = checked_name(case_id, "case id"), partial(_check_rulings, seen)
        if not self._store.withdraw(key, self._shortlist.policy, self._clock(), check=check):
            raise ConfigError(f"no person has decided a case with the id {case_id!r}")

    def _stored(self, key: str) -> QueuedCase | None:
        if case := self._store.queued(key):
            return case
        verdict = self._store.verdict(key)
        return case_of(verdict) if verdict else None

    def _review(self, case: QueuedCase, verdict: StoredVerdict | None) -> Review:
        asked, required = case.asked, [case.audits, verdict.match if verdict else None]
        before = seen_now(self._store, asked)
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
            seen="-".join([before, *(_sign(near.entry) for near in nearest)]),
        )


def seen_now(store: Store, asked: Asked) -> str:
    """What `decide` takes as `seen`, for a question that is shown without candidates."""
    return f"{sign_rulings(store.rulings(asked))}-{store.snapshot.last_written()}"


def _sign(entry: Curated) -> str:
    return entry_digest(entry.id) + answer_mark(entry)[:12]


def _check_entries(seen: str, entries: Sequence[Filed]) -> None:
    """An entry that was added since passes, as the person may have written it for this case."""
    written, *signs = seen.partition("-")[2].split("-")
    for filed in entries:
        entry = filed.entry
        is_edited = filed.number > 1 and written.isdecimal() and filed.written > float(written)
        if is_edited and _sign(entry) not in signs:
            raise StaleEditError(
                f"the entry {entry.id!r} was edited after you opened this question."
                " Nothing was saved: read its new text, and decide again"
            )


def _check_rulings(seen: str | None, rulings: Sequence[StoredVerdict]) -> None:
    if seen and seen.partition("-")[0] != sign_rulings(rulings):
        last = f" The one that stands is by {rulings[-1].by}." if rulings and rulings[-1].by else ""
        raise StaleEditError(
            f"a verdict on this question was given or taken back since you opened it.{last}"
            " Yours was not saved: look again"
        )
