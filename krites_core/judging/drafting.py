"""Has a judge draft phrasings for entries, and drops those that do not fit them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from krites_core.audiences import as_audience, labels
from krites_core.errors import ConfigError, JudgeError
from krites_core.judging.asking import ask_for_drafts
from krites_core.judging.calls import JUDGE_FAILURES, Court, JudgeCall
from krites_core.language.guard import contradiction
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


class DraftQueue:
    """Each version of an entry that has few wordings, to be drafted for in the background.

    The store's leases see to it that only one process does. Only the dispatcher lists and claims.
    """

    def __init__(self, court: Court, embedding: Embedding) -> None:
        self._court, self.embedding = court, embedding
        self._store, self._policy = court.shortlist.store, court.shortlist.policy
        self._generation = -1
        # By id, each entry and the time before which it is not tried again.
        self._due: dict[str, tuple[Curated, float]] = {}
        self.failures, self.resting_until = 0, -math.inf

    def list_entries(self) -> None:
        """Find those that need drafts, if the FAQ has changed. It reads the whole FAQ."""
        store, policy, now = self._store, self._policy, self._court.clock()
        if (generation := store.generation()) == self._generation:
            return
        drafts, entries = store.drafts(), list(store.all_curated())
        store.drop_drafts(drafts.keys() - {entry.id for entry in entries})
        # A draft that the embedder would place with another entry is one that teaches most.
        self.drafter = Drafter(store, self.embedding, self._court.judge, policy.static_threshold)
        self._due = {
            entry.id: (entry, 0.0)
            for entry in with_few_wordings(entries, policy.draft_phrasings, now)
            if entry.id not in drafts or drafts[entry.id].mark != draft_mark(entry)
        }
        self._generation = generation

    def claim(self, seconds: float, *, sparing: bool) -> "DraftCall | Wait":
        """With `sparing`, half of the day's calls are left for cases. Retries count as "empty"."""
        now, limit, wait = self._court.clock(), self._policy.judge_calls_per_day, Wait("empty")
        if not self._due or self._court.steady() < self.resting_until:
            return wait
        if sparing and limit is not None and self._store.calls_today(now) >= limit / 2:
            return wait
        for entry in (entry for entry, due in list(self._due.values()) if due <= now):
            match outcome := self._store.claim_drafting(entry, self._policy, now, now + seconds):
                case DraftClaim():
                    return DraftCall(self._court, self, outcome)
                case Wait("rate" | "daily"):
                    return outcome
                case Wait("leased"):
                    wait = Wait("leased")
                case Wait(until=until) if until:
                    self._due[entry.id] = entry, until
                case _:
                    del self._due[entry.id]
        return wait


class DraftCall(JudgeCall):
    """Has the judge draft phrasings for one entry."""

    def __init__(self, court: Court, queue: DraftQueue, claim: DraftClaim) -> None:
        super().__init__(court)
        self._queue, self._claim = queue, claim

    def run(self) -> bool:
        court, embedding, entry = self._court, self._queue.embedding, self._claim.entry
        try:
            drafts = Drafts(entry)
            # The learner has no use for text that the embedder cannot read.
            if readable := embedding.of_many([entry.question])[0] is not None:
                court.probation.require_pass()
                wanted = court.shortlist.policy.draft_phrasings - len(wordings(entry))
                drafts = self._queue.drafter.draft(entry, wanted)
                court.backoff.replied()
                court.monitor.judge_called("drafted", drafts.usage)
            rows = zip(drafts.phrasings, embedding.of_many(drafts.phrasings), strict=True)
            read = {text: row for text, row in rows if row is not None}
        except JUDGE_FAILURES as error:
            if not self.given_up:
                self.fail(error)
            return True
        self._queue.failures = 0
        drafted = Drafted(entry.id, draft_mark(entry), (*read,), np.array([*read.values()], "f4"))
        self._store.settle_drafting(self._claim, drafted)
        return readable

    def give_back(self) -> None:
        self._store.release_drafting(self._claim, self._court.clock(), failed=False)

    def _failed(self, error: BaseException) -> None:
        """Verdicts are held back only if the judge says so, as it may fail at drafting alone."""
        court, queue = self._court, self._queue
        if isinstance(error, ConfigError) and isinstance(queue.embedding.embedder, StoredEmbedder):
            # A worker cannot load an embedder of the app's own. It can still judge.
            queue.resting_until = math.inf
            self.give_back()
            return
        court.monitor.judge_failed(error)
        if isinstance(error, JudgeError) and (error.permanent or error.retry_after_seconds):
            self._back_off(error)
            self.give_back()
            return
        queue.failures += 1
        if queue.failures >= _FAILURES_IN_A_ROW:
            queue.resting_until = court.steady() + _REST_SECONDS
        self._store.release_drafting(self._claim, court.clock(), failed=True)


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
