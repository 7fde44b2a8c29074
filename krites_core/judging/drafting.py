"""Has a judge draft phrasings for entries, and drops those that do not fit them."""

import heapq
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from krites_core.audiences import as_audience, labels
from krites_core.errors import ConfigError, JudgeError
from krites_core.judging.asking import ask_for_drafts
from krites_core.judging.backoff import Backoff
from krites_core.judging.calls import JUDGE_FAILURES, JudgeCall
from krites_core.judging.probation import NotPassedError, Probation
from krites_core.language.guard import contradiction
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.search.embedders import StoredEmbedder
from krites_core.search.embedding import Embedding
from krites_core.storage.records import DraftClaim, Drafted, Wait, draft_mark, wordings
from krites_core.storage.store import Store
from krites_core.text import flaw, has_words, plain_form
from krites_core.types import Curated, Judge, Usage, Vector

MAX_DRAFT_CHARS = 500

_NEIGHBOURS = 20
_RIVALS_SHOWN = 5
_FAILURES_IN_A_ROW = 3
_REST_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Drafts:
    """What one call gave for one entry.

    dropped: each draft that was turned down, with the reason.
    error: why the call failed, or "".
    """

    entry: Curated
    phrasings: list[str] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    usage: Usage | None = None
    error: str = ""


def can_draft(judge: object) -> bool:
    return callable(getattr(judge, "draft", None))


class Drafter:
    """A draft that is nearer another entry is dropped, if it is at least `too_near` to that one."""

    def __init__(
        self, store: Store, embedding: Embedding, judge: Judge, too_near: float = -1
    ) -> None:
        self._store, self._embedding, self._judge = store, embedding, judge
        self._too_near = too_near
        # The entry that each kept draft went to.
        self._given: dict[str, Curated] = {}

    def draft(self, entry: Curated, wanted: int) -> Drafts:
        """Blocks for one call, and raises what the judge raises."""
        texts = list(wordings(entry).values())
        vectors = self._embedding.of_many(texts)
        rivals = [] if vectors[0] is None else self._rivals(entry, vectors[0])
        others = [text for _, text in rivals[:_RIVALS_SHOWN]]
        written, usage = ask_for_drafts(self._judge, entry, wanted, others)
        usable = (text.strip() for text in written if not flaw(text, MAX_DRAFT_CHARS))
        known = set(map(plain_form, (*texts, *entry.not_for)))
        new = {plain_form(text): text for text in usable if has_words(text)}
        fresh = [text for form, text in new.items() if form not in known][: 2 * wanted]
        drafts = Drafts(entry, usage=usage)
        for text, vector in zip(fresh, self._embedding.of_many(fresh), strict=True):
            if reason := self._objection(
                entry, dict(zip(texts, vectors, strict=True)), text, vector
            ):
                drafts.dropped[text] = reason
            elif len(drafts.phrasings) < wanted:
                drafts.phrasings.append(text)
                self._given[plain_form(text)] = entry
        return drafts

    def _objection(
        self, entry: Curated, own: dict[str, Vector | None], text: str, vector: Vector | None
    ) -> str | None:
        nearness = {
            wording: -1.0 if vector is None or other is None else float(np.dot(vector, other))
            for wording, other in own.items()
        }
        if reason := contradiction(text, sorted(own, key=lambda wording: -nearness[wording])):
            return f"it contradicts the entry: {reason}"
        rivals = [] if vector is None else self._rivals(entry, vector)
        if rivals and rivals[0][0] > max(self._too_near, *nearness.values()):
            return f"it is nearer another entry: {rivals[0][1]}"
        if (other := self._given.get(plain_form(text))) and _competes(entry, other):
            return f"it was drafted for another entry too: {other.question}"
        return None

    def _rivals(self, entry: Curated, vector: Vector) -> list[tuple[float, str]]:
        """The similarity and wording of the nearest entries that compete with this one."""
        found = self._store.nearest_curated(vector, _NEIGHBOURS)
        return [(near.similarity, near.wording) for near in found if _competes(entry, near.entry)]


@dataclass(eq=False)
class DraftRunner:
    """Drafts in the background for each version of an entry that has few wordings.

    The store's leases see to it that only one process does. Only the dispatcher lists and claims.
    """

    judge: Judge
    store: Store
    embedding: Embedding
    policy: Policy
    probation: Probation
    monitor: Monitor
    backoff: Backoff
    clock: Callable[[], float]
    steady: Callable[[], float]

    def __post_init__(self) -> None:
        self._generation = -1
        self._drafter = self._new_drafter()
        # A heap by due time and then by place, and the entries that a call is under way for.
        self._due: list[tuple[float, int, Curated]] = []
        self._leased: list[tuple[float, int, Curated]] = []
        self._lock = threading.Lock()
        self._failures, self._resting_until = 0, -math.inf

    def claim(self, lease_until: float, *, sparing: bool) -> DraftClaim | Wait:
        """With `sparing`, half of the day's calls are left for cases. Retries count as "empty"."""
        now, limit = self.clock(), self.policy.judge_calls_per_day
        while self._leased:
            heapq.heappush(self._due, self._leased.pop())
        if not self._due or self.steady() < self._resting_until:
            return Wait("empty")
        if sparing and limit is not None and self.store.calls_today(now) >= limit / 2:
            return Wait("empty")
        while self._due and self._due[0][0] <= now:
            _, place, entry = self._due[0]
            outcome = self.store.claim_drafting(entry, self.policy, now, lease_until)
            if isinstance(outcome, Wait) and outcome.reason in ("rate", "daily"):
                return outcome
            heapq.heappop(self._due)
            if isinstance(outcome, DraftClaim) or outcome.reason == "leased":
                self._leased.append((0.0, place, entry))
            elif outcome.until:
                heapq.heappush(self._due, (outcome.until, place, entry))
            if isinstance(outcome, DraftClaim):
                return outcome
        return Wait("leased" if self._leased else "empty")

    def list_entries(self) -> None:
        """Find those that need drafts, if the FAQ has changed. It reads the whole FAQ."""
        if (generation := self.store.generation()) == self._generation:
            return
        drafts, entries = self.store.drafts(), list(self.store.all_curated())
        self.store.drop_drafts(drafts.keys() - {entry.id for entry in entries})
        lacking = (
            entry
            for entry in with_few_wordings(entries, self.policy.draft_phrasings, self.clock())
            if entry.id not in drafts or drafts[entry.id].mark != draft_mark(entry)
        )
        self._due = [(0.0, place, entry) for place, entry in enumerate(lacking)]
        self._leased, self._generation = [], generation
        self._drafter = self._new_drafter()

    def _new_drafter(self) -> Drafter:
        # A draft that the embedder would place with another entry is one that teaches most.
        return Drafter(self.store, self.embedding, self.judge, self.policy.static_threshold)

    def run(self, call: JudgeCall[DraftClaim]) -> bool:
        entry = call.claim.entry
        call.wait_for_its_turn()
        try:
            drafts = Drafts(entry)
            # The learner has no use for text that the embedder cannot read.
            if readable := self.embedding.of_many([entry.question])[0] is not None:
                self.probation.require_pass()
                wanted = self.policy.draft_phrasings - len(wordings(entry))
                drafts = self._drafter.draft(entry, wanted)
                self.backoff.replied()
                self.monitor.judge_called("drafted", drafts.usage)
            rows = zip(drafts.phrasings, self.embedding.of_many(drafts.phrasings), strict=True)
            read = {text: row for text, row in rows if row is not None}
        except JUDGE_FAILURES as error:
            if not call.given_up:
                self.fail(call, error)
            return True
        self._failures = 0
        vectors = np.array([*read.values()], np.float32)
        self.store.settle_drafting(
            call.claim, Drafted(entry.id, draft_mark(entry), (*read,), vectors)
        )
        return readable

    def give_back(self, call: JudgeCall[DraftClaim]) -> None:
        self.store.release_drafting(call.claim, self.clock(), failed=False)

    def fail(self, call: JudgeCall[DraftClaim], error: BaseException) -> None:
        """Verdicts are held back only if the judge says so, as it may fail at drafting alone."""
        if isinstance(error, NotPassedError):
            if error.permanent:
                self.backoff.failed(error, 1, call.started_at, self.steady())
            self.give_back(call)
            return
        if isinstance(error, ConfigError) and isinstance(self.embedding.embedder, StoredEmbedder):
            # A worker cannot load an embedder of the app's own. It can still judge.
            self._resting_until = math.inf
            self.give_back(call)
            return
        self.monitor.judge_failed(error)
        if isinstance(error, JudgeError) and (error.permanent or error.retry_after_seconds):
            self.backoff.failed(error, 1, call.started_at, self.steady())
            self.give_back(call)
            return
        with self._lock:
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW:
                self._resting_until = self.steady() + _REST_SECONDS
        self.store.release_drafting(call.claim, self.clock(), failed=True)


def with_few_wordings(entries: Iterable[Curated], count: int, now: float) -> list[Curated]:
    """The published entries with under `count` wordings that have not ended, the fewest first."""
    live = (entry for entry in entries if not entry.draft and now < entry.ends_at)
    few = (entry for entry in live if len(wordings(entry)) < count)
    return sorted(few, key=lambda entry: len(entry.phrasings))


def _competes(entry: Curated, other: Curated) -> bool:
    """Whether another entry answers a different question, differently, for some of its readers."""
    if other.id == entry.id or other.draft or other.answer == entry.answer:
        return False
    if wordings(other).keys() & wordings(entry):
        return False
    ours, theirs = (as_audience(labels(each.audience)) for each in (entry, other))
    return all(set(ours[key]) & set(theirs[key]) for key in ours.keys() & theirs.keys())
