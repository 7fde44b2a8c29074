"""Learns from past questions before launch. Nothing is served, stored as an answer or counted."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import islice

from krites_core.judging.worker import CALL_SECONDS, Worker
from krites_core.lookup.decide import hit_of
from krites_core.lookup.effects import Submit
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.storage.records import QueuedCase
from krites_core.types import Judge

_MAX_FAILED_ROUNDS = 6
_ERASED = "the cache was cleared, or a tenant of these questions was forgotten"


@dataclass(frozen=True, slots=True)
class Lesson:
    """What `Krites.teach` did.

    questions: how many distinct ones it was given. read: how many of them it got to.
    known: those that had a verdict already, or are a curated wording.
    stopped: why it ended early, or None. Teaching again goes on from there.
    failed: it ended with the judge failing.
    """

    questions: int
    read: int
    known: int
    judge_calls: int
    approved: int
    rejected: int
    stopped: str | None
    failed: bool


class Teacher:
    """Has a judge decide the questions that teach most, a few at a time, learning in between."""

    def __init__(self, runtime: Runtime, judge: Judge, max_calls: int | None) -> None:
        self._runtime, self._store = runtime, runtime.store
        self._budget = math.inf if max_calls is None else max_calls
        daily = runtime.policy.judge_calls_per_day if max_calls is None else None
        self._policy = replace(
            runtime.shortlist.policy,
            judge_calls_per_day=daily,
            judge_calls_per_second=None,
        )
        shortlist = replace(runtime.shortlist, policy=self._policy)
        self._worker = Worker(judge, shortlist, runtime.monitor, runtime.clock)
        self._budget -= self._worker.probation.calls_left()
        self._tally: Counter[str] = Counter()
        self._failed_rounds = 0
        self._since, self._is_late = self._store.generation(), False

    def teach(self, requests: Iterable[Request], progress: Callable[[int, int], None]) -> Lesson:
        asks, tally = Counter(requests), self._tally
        self._runtime.start_learning()
        # With no deadline, since a tool may only now be loading its embedder.
        self._runtime.embedding.of_many([request.question for request in islice(asks, 1)])
        cases: list[QueuedCase] = []
        stopped = None
        with ThreadPoolExecutor(self._policy.judge_concurrency, "krites-teach") as pool:
            for request, count in asks.items():
                if case := self._case(request, count):
                    if stopped := self._reason_to_stop(len(cases)):
                        break
                    cases.append(case)
                tally["read"] += 1
                if len(cases) == self._policy.judge_concurrency:
                    self._judge(cases, pool)
                    cases = []
                progress(tally["read"], len(asks))
            self._judge(cases, pool)
        if self._is_late:
            stopped = _ERASED
        elif self._failed_rounds:
            stopped = stopped or self._worker.paused or "the judge is failing"
        return Lesson(
            questions=len(asks),
            read=tally["read"],
            known=tally["known"],
            judge_calls=tally["calls"],
            approved=tally["approved"],
            rejected=tally["rejected"],
            stopped=stopped,
            failed=bool(self._failed_rounds),
        )

    def _case(self, request: Request, asks: int) -> QueuedCase | None:
        runtime, now = self._runtime, self._runtime.clock()
        facts, outcome = runtime.reader.find(request, now)
        for effect in outcome.effects:
            if isinstance(effect, Submit):
                hit, queued = hit_of(facts, outcome), facts.probe.queued
                return runtime.intake.case_for(
                    facts, effect, hit, now, asks=asks, insist=queued, live=False
                )
        self._tally["known"] += bool(facts.verdict or facts.probe.curated)
        return None

    def _reason_to_stop(self, chosen: int) -> str | None:
        daily = self._policy.judge_calls_per_day
        if self._is_late:
            return _ERASED
        if self._tally["calls"] + chosen >= self._budget:
            return "the budget is spent"
        if daily is not None and self._store.calls_today(self._runtime.clock()) + chosen >= daily:
            return "today's limit on judge calls is reached"
        if self._failed_rounds >= _MAX_FAILED_ROUNDS:
            return "the judge is failing"
        return self._worker.paused

    def _judge(self, cases: list[QueuedCase], pool: ThreadPoolExecutor) -> None:
        if not cases:
            return
        if self._failed_rounds:
            time.sleep(0.25 * 2**self._failed_rounds)
        for case in cases:
            outcome = self._store.enqueue(case, self._policy, since=self._since, may_overfill=True)
            self._is_late |= outcome == "late"
        calls = sum(pool.map(self._judge_one, cases))
        found = [self._store.verdict(case.asked.key) for case in cases]
        decided = [verdict for verdict in found if verdict]
        self._tally["calls"] += max(calls, len(decided))
        self._tally.update("approved" if verdict.match else "rejected" for verdict in decided)
        failed = not decided and self._worker.failing
        self._failed_rounds = self._failed_rounds + 1 if failed else 0
        self._runtime.learn()

    def _judge_one(self, case: QueuedCase) -> int:
        calls = self._worker.work_off(1, key=case.asked.key)
        # This cache's own worker may have taken the case from the queue first.
        background = self._runtime.worker
        if not calls and background and (call := background.under_way(case.asked.key)):
            wait([call], CALL_SECONDS)
        return calls
