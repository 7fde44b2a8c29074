"""Puts near misses on the judge's queue."""

import threading
from collections.abc import Callable

from cachetools import LRUCache

from krites_core import rules
from krites_core.forks import ForkAware
from krites_core.policy import Policy
from krites_core.records import QueuedCase
from krites_core.reporting.monitor import Monitor
from krites_core.serving.finder import Finding
from krites_core.stores.base import Store
from krites_core.text import MAX_QUESTION_CHARS, flaw

_PROMPTS_REMEMBERED = 512


class Intake(ForkAware):
    """A system prompt is worth a judge's time only once it has had two different questions.

    One with retrieved text in it never does. So the first case under each prompt is held in memory,
    and goes on the queue with the second.
    """

    def __init__(
        self, store: Store, policy: Policy, monitor: Monitor, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._policy = policy
        self._monitor = monitor
        self._wake = wake
        self._first: LRUCache[str, tuple[str, int, QueuedCase | None]] = LRUCache(
            _PROMPTS_REMEMBERED
        )
        self._reused: LRUCache[str, bool] = LRUCache(20 * _PROMPTS_REMEMBERED)
        self.after_fork_in_child()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()

    def consider(self, found: Finding, now: float, *, audit: bool) -> None:
        wanted = found.needs_verdict or audit
        if wanted and found.probe.queued and not audit:
            self._store.bump(found.keys.case)
            return
        case = _case(found, now, audit=audit) if wanted else None
        for ready in self._past_first_question(found, case):
            self.submit(ready)

    def submit(self, case: QueuedCase) -> None:
        if self._store.enqueue(case, self._policy) == "dropped":
            self._monitor.dropped()
        self._wake()

    def _past_first_question(self, found: Finding, case: QueuedCase | None) -> list[QueuedCase]:
        cases = [case] if case else []
        if not found.instructions or found.probe.verdict:
            return cases
        if flaw(found.instructions, MAX_QUESTION_CHARS):
            return []
        prompt, generation = found.keys.pointer_partition, found.probe.generation
        with self._lock:
            if self._reused.get(prompt):
                return cases
            key, held_in, held = self._first.pop(prompt, (found.keys.case, generation, None))
            if key == found.keys.case:
                self._first[prompt] = (key, generation, case)
                return []
            self._reused[prompt] = True
        # A new generation may mean `clear` or `forget`, which the held case must not outlive.
        return [held, *cases] if held and held_in == generation else cases


def _case(found: Finding, now: float, *, audit: bool) -> QueuedCase:
    similarity = found.neighbours[0].similarity if found.neighbours else 1.0
    repeat = found.probe.generated
    return QueuedCase(
        found.asked,
        weight=rules.weight(similarity, audit=audit),
        queued_at=now,
        replaces=found.keys.generated,
        audits=found.guess.entry.id if audit and found.guess else None,
        # A case that a full queue dropped comes back with all the asks its answer has had.
        asks=1 + (repeat.asks if repeat else 0),
    )
