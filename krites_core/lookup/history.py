"""The curated answers that were served, and the feedback on them."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from krites_core.audiences import as_audience
from krites_core.errors import UnavailableError
from krites_core.forks import PerProcess
from krites_core.judging.review import seen_now
from krites_core.lookup.unserved import Unserved
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.search.embedding import Embedding
from krites_core.storage.hit_ids import entry_digest, read_hit_id
from krites_core.storage.records import Asked, Feedback, QueuedCase, ServedRow
from krites_core.storage.served import MAX_FEEDBACK
from krites_core.storage.store import Store
from krites_core.storage.verdicts import weight
from krites_core.text import digest
from krites_core.types import Origin, Page

_MAX_UNSAVED = 20_000
_THUMB = "thumb"


@dataclass(frozen=True, slots=True)
class Served:
    """A curated answer that was served.

    helpful: the feedback on it, or None. rejected: a person has since decided against it.
    seen: for `decide`, which then refuses after someone else's verdict or an edit.
    """

    hit_id: str
    question: str
    tenant: str
    audience: dict[str, list[str]]
    curated_id: str
    origin: Origin
    served_at: float
    helpful: bool | None
    rejected: bool
    seen: str = ""


class History:
    """Rows gather in memory until `flush`, so that a hit costs no write."""

    _flushing = PerProcess(threading.Lock)
    _unsaved = PerProcess(lambda: deque[tuple[int, ServedRow]](maxlen=_MAX_UNSAVED))

    def __init__(
        self,
        store: Store,
        policy: Policy,
        embedding: Embedding,
        monitor: Monitor,
        submit: Callable[[QueuedCase, int], object],
    ) -> None:
        self._store, self._policy, self._embedding = store, policy, embedding
        self._monitor, self._submit = monitor, submit
        self.unserved = Unserved(store, policy.served_capacity)

    def note(self, row: ServedRow, generation: int) -> None:
        """`generation` is the store's, when the lookup read it."""
        if self._policy.served_capacity:
            self._unsaved.append((generation, row))

    def flush(self) -> None:
        with self._flushing:
            with self._monitor.surviving("upkeep"):
                self.unserved.flush(self._embedding.embedder.id)
            noted = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
            if not noted:
                return
            try:
                disliked = self._store.add_served(noted, self._policy.served_capacity)
            except UnavailableError:
                self._unsaved.extendleft(reversed(noted))
                raise
            for since, row in noted:
                if row.hit_id in disliked:
                    self._send_to_review(row.asked, row.curated_id, row.served_at, since)

    def page(self, curated_id: str | None, offset: int, limit: int) -> Page[Served]:
        self.flush()
        rows = self._store.served(curated_id, offset, limit)
        return Page([self._served(row) for row in rows.items], rows.total)

    def find(self, hit_id: str) -> tuple[Asked, str] | None:
        """The question and the curated id behind a hit, if its row, case or verdict is stored."""
        self.flush()
        if row := self._store.served_row(hit_id):
            return row.asked, row.curated_id
        hit = read_hit_id(hit_id)
        case, verdict = self._store.queued(hit.key), self._store.verdict(hit.key)
        known = [(case.asked, case.audits)] if case else []
        known += (
            [(verdict.asked, verdict.match), (verdict.asked, verdict.audits)] if verdict else []
        )
        return next(
            ((asked, at) for asked, at in known if at and entry_digest(at) == hit.entry), None
        )

    def feedback(self, hit_id: str, helpful: bool, now: float) -> None:
        """If the question is not stored, the next lookup of it sends it to review."""
        hit = read_hit_id(hit_id)
        if not hit.entry:
            self._feedback_on_generated(hit_id, hit.key, helpful)
            return
        since, found = self._store.generation(), self.find(hit_id)
        before = self._store.put_feedback(
            Feedback(hit_id, hit.form, hit.owner, hit.entry, helpful, now)
        )
        if before == helpful:
            return
        self._monitor.feedback(helpful, before=before)
        if not helpful:
            # Other questions are served through this one's pointer. Its verdict can bring it back.
            self._store.remove_entries([hit.key])
            if found:
                self._send_to_review(*found, now, since)
        elif before is False:
            self._store.end_review(hit.form)

    def _feedback_on_generated(self, hit_id: str, key: str, helpful: bool) -> None:
        """Its record is named by a digest, since `forget` cannot tell whose hit it was."""
        thumbs, name = self._store.table(_THUMB, bool, capacity=MAX_FEEDBACK), digest(hit_id)
        before = thumbs.get(name)

        def replace(stored: bool | None) -> bool:
            nonlocal before
            before = stored
            return helpful

        if not helpful and before is not False:
            self._store.remove_entries([key])
        thumbs.update(name, replace)
        if before != helpful:
            self._monitor.feedback(helpful, before=before)

    def with_vector(self, asked: Asked) -> Asked:
        """A row keeps no vector. A tool that lacks the app's embedder goes without one."""
        if asked.vector is None:
            with self._monitor.surviving("embedder"):
                return asked.with_vector(self._embedding.of_many([asked.question])[0])
        return asked

    def _send_to_review(self, asked: Asked, curated_id: str, now: float, since: int) -> None:
        asked = self.with_vector(asked)
        self._submit(QueuedCase(asked, weight(1.0), now, audits=curated_id, why="feedback"), since)

    def _served(self, row: ServedRow) -> Served:
        asked, verdict = row.asked, self._store.by_people(row.asked)
        who = asked.question, asked.tenant, as_audience(asked.audience)
        rejected = bool(verdict and verdict.match != row.curated_id)
        what = row.curated_id, row.origin, row.served_at
        seen = seen_now(self._store, asked)
        return Served(row.hit_id, *who, *what, row.helpful, rejected, seen)
