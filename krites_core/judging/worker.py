"""Has the judge work off the queue: in the background, at once for a first asker, or in a batch.

One dispatcher thread claims cases and renews their leases, and each judge call has a thread of its
own. All are daemons, so a hung judge never keeps the interpreter from exiting. Leases are short and
renewed, so that a dead process's cases are free within seconds and a slow judge keeps its own. A
verdict counts only while its lease is held, which makes every late one harmless.

The store is given wall time, which processes share. Ages and back-off use a steady clock.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from cachetools import FIFOCache

from krites_core.errors import JudgeError
from krites_core.forks import in_each_process
from krites_core.judging.backoff import Backoff, steady
from krites_core.judging.calls import CaseCall, Court, JudgeCall
from krites_core.judging.drafting import DraftQueue, can_draft
from krites_core.judging.judges import NO_JUDGE, AutoJudge
from krites_core.judging.precedents import Precedents
from krites_core.judging.probation import Probation
from krites_core.judging.shortlist import Shortlist
from krites_core.monitoring.monitor import Monitor
from krites_core.search.embedding import Embedding
from krites_core.storage.layout import DAY_SECONDS
from krites_core.storage.records import Wait
from krites_core.storage.store import Store
from krites_core.types import Judge

LEASE_SECONDS = 10.0
CALL_SECONDS = 120.0
_POLL_SECONDS = 1.0
_DRAIN_POLL_SECONDS = _WATCH_SECONDS = 0.05
# A first asker does not join a call that is this overdue.
_JOIN_SECONDS = 15.0
# With one slot, background work leaves it free for this long after a first asker.
_YIELD_SECONDS = 10.0
_DRAFTS_AT_ONCE = 2
_FREE_CALLS = 100
_FREE_SHARE = 0.1
# Running this share of the limit ahead of the day raises the bar by one rank.
_SHARE_PER_RANK = 0.05


class Worker:
    """One process's calls to one judge. Any number of workers share a store's queue and limits.

    Given `embedding`, it also drafts phrasings whenever no case is due.
    """

    def __init__(
        self,
        judge: Judge,
        shortlist: Shortlist,
        monitor: Monitor,
        clock: Callable[[], float],
        embedding: Embedding | None = None,
    ) -> None:
        self._judge = judge
        self._shortlist = shortlist
        self._store, self._policy = shortlist.store, shortlist.policy
        self._monitor = monitor
        self._clock = clock
        self._stopped = False
        self._auto = judge if isinstance(judge, AutoJudge) else None
        self._has_been_allowed = False
        self.probation = Probation(judge, self._store, self._policy, monitor, clock)
        drafts = can_draft(judge) and self._policy.draft_phrasings and not self._auto
        self._embedding = embedding if drafts else None
        in_each_process(self._begin)

    def _begin(self) -> None:
        lock = threading.RLock()
        self._work, self._rested = threading.Condition(lock), threading.Condition(lock)
        # Held from choosing a slot until the call is listed. It is taken before `lock`.
        self._claiming = threading.Lock()
        self._steady = steady(self._clock)
        self._dispatcher: threading.Thread | None = None
        self._calls: set[JudgeCall] = set()
        self._hung: set[JudgeCall] = set()
        self._watched: dict[str, Future[bool]] = {}
        self._allowed: FIFOCache[str, None] = FIFOCache(self._policy.queue_capacity + 1)
        self._backoff = Backoff()
        self._court = Court(
            self._judge,
            self._shortlist,
            self.probation,
            None if self._auto else Precedents(self._store, self._policy),
            self._monitor,
            self._backoff,
            self._clock,
            self._steady,
        )
        self._drafts = DraftQueue(self._court, self._embedding) if self._embedding else None
        self._hurried_at = -math.inf
        self._drainers = 0
        self._wakes = 0
        self._wait: Wait | None = None
        self._idle_since_wake = -1

    @property
    def judging(self) -> bool:
        """False once stopped, while paused, and until the automatic judge has had a case."""
        has_work = self._auto is None or self._has_been_allowed
        return has_work and not (self._stopped or self.paused)

    @property
    def paused(self) -> str | None:
        """Why judging is paused, or None. It resumes by itself once the cause has gone."""
        return self._backoff.pause

    @property
    def failing(self) -> bool:
        """Whether the judge has failed since it last replied."""
        return self._backoff.failing

    def start(self) -> None:
        with self._work:
            if self._dispatcher is None and not self._stopped:
                self._dispatcher = _daemon(self._dispatch, "krites-worker")

    def allow(self, key: str, sent_to: str) -> None:
        """Say where a case's own call is going. The automatic judge gets it only on that basis."""
        if self._auto is None:
            return
        if not self._auto.is_at(sent_to):
            self._monitor.warn_once(f"for calls that do not go to Anthropic, {NO_JUDGE}")
            return
        with self._work:
            self._allowed[key], self._has_been_allowed = None, True
        self.wake()

    def wake(self) -> None:
        """Say that a case was queued. A dispatcher that could not take it is left asleep."""
        with self._work:
            self._wakes += 1
            limited = self._wait is not None and self._wait.reason in ("rate", "daily")
            if self._has_background_slot() and not limited:
                self._work.notify()

    def hurry(self, key: str) -> Future[bool] | None:
        """Judge a queued case now, or join its call in any process. It waits only for the store.

        The future is done once the verdict is recorded or the call has failed. None means that no
        verdict is on its way: the judge is down, paused, busy or out of budget, or the case is not
        in the queue, as when it has just been decided.
        """
        with self._monitor.surviving("queue"), self._claiming:
            with self._work:
                now = self._hurried_at = self._steady()
                if self._stopped or self._backoff.failing or self._held_back():
                    return None
                if call := self._call_for(key):
                    call.hurried = True
                    return call.done if now - call.started_at < _JOIN_SECONDS else None
                if len(self._calls) >= self._slots:
                    return None
            claimed = self._claim(key=key)
            if isinstance(claimed, JudgeCall):
                _daemon(self._run, "krites-judge", claimed)
                return claimed.done
            return self._watch(key) if claimed.reason == "leased" else None
        return None

    def _watch(self, key: str) -> Future[bool] | None:
        """Wait for another process's call. Only the store can tell when that has ended."""

        def watch() -> None:
            until, decided = time.monotonic() + _JOIN_SECONDS, False
            with self._monitor.surviving("queue"):
                while not self._stopped and time.monotonic() < until and self._store.is_leased(key):
                    time.sleep(_WATCH_SECONDS)
                decided = not self._stopped and self._store.verdict(key) is not None
            self._watched.pop(key).set_result(decided)

        if (done := self._watched.get(key)) is None and len(self._watched) < self._slots:
            done = self._watched[key] = Future()
            done.set_running_or_notify_cancel()
            _daemon(watch, "krites-watch")
        return done

    def under_way(self, key: str) -> Future[bool] | None:
        """The future of this process's call for a case, if there is one. It starts none."""
        with self._claiming:
            call = self._call_for(key)
        return call.done if call else None

    def work_off(
        self, limit: int | None = None, *, key: str | None = None, spread: bool = False
    ) -> int:
        """Judge due cases, or only `key`, on the calling thread, and return the calls made.

        It never sleeps: it returns at `limit` calls, at a limit of the policy, or when a failure
        holds calls back. With `spread` it keeps to the day's pace, as the background does.
        """
        made = 0
        while not (self._stopped or self._held_back()) and (limit is None or made < limit):
            with self._claiming:
                claimed = self._claim(key=key, spread=spread)
            if isinstance(claimed, Wait):
                break
            made += self._run(claimed)
        return made

    def drain(self, timeout: float | None, *, wait_for_retries: bool) -> bool:
        """Block until nothing is left to judge, whatever the day's pace, and say if that came."""

        def done() -> bool:
            patient = wait_for_retries and not self.paused
            final = ("empty", "daily") if patient else ("empty", "daily", "backoff")
            idle = self._idle_since_wake >= wake and not self._calls
            return self._stopped or (idle and self._wait is not None and self._wait.reason in final)

        self.start()
        with self._work:
            wake = self._stir()
            self._drainers += 1
            try:
                finished = self._rested.wait_for(done, timeout)
            finally:
                self._drainers -= 1
            return finished and not self._stopped and self._wait == Wait("empty")

    def stop(self, grace_seconds: float) -> None:
        """Claim no more, give calls under way a moment, and free the cases of the rest."""
        deadline = time.monotonic() + grace_seconds
        with self._work:
            self._stopped = True
            self._work.notify()
            self._rested.notify_all()
        if self._dispatcher:
            self._dispatcher.join(max(grace_seconds, 1.0))
        with self._work:
            self._rested.wait_for(lambda: not self._calls, deadline - time.monotonic())
            unfinished = list(self._calls)
            self._calls.clear()
        for call in unfinished:
            call.given_up = True
            with self._monitor.surviving("queue"):
                call.give_back()
            call.finish()

    def _stir(self) -> int:
        self._wakes += 1
        self._work.notify()
        return self._wakes

    def _call_for(self, key: str) -> CaseCall | None:
        return next((call for call in self._case_calls() if call.key == key), None)

    def _case_calls(self) -> list[CaseCall]:
        with self._work:
            return [call for call in self._calls if isinstance(call, CaseCall)]

    def _dispatch(self) -> None:
        while not self._stopped:
            with self._work:
                wake, was_idle = self._wakes, not self._calls
            wait = None
            with self._monitor.surviving("queue"):
                self._mind_leases()
                if self._drafts:
                    self._drafts.list_entries()
                wait = self._fill_slots()
            with self._work:
                self._wait = wait
                self._idle_since_wake = wake if was_idle and wake == self._wakes else -1
                self._rested.notify_all()
                if wake == self._wakes and not self._stopped:
                    pause = _DRAIN_POLL_SECONDS if self._drainers else _POLL_SECONDS
                    due = wait.until - self._clock() if wait and wait.until else pause
                    self._work.wait(min(pause, max(due, 0.001)))

    def _mind_leases(self) -> None:
        now = self._steady()
        with self._work:
            hung = {call for call in self._calls if now - call.started_at > CALL_SECONDS}
            self._calls -= hung
            for call in hung:
                call.given_up = True
            self._hung |= hung
            self._backoff.note_hung(len(self._hung))
            calls = self._case_calls()
        for call in hung:
            with self._monitor.surviving("queue"):
                call.fail(JudgeError(f"the judge gave no verdict in {CALL_SECONDS:.0f} s"))
            call.finish()
        if any(now - call.renewed_at > LEASE_SECONDS / 4 for call in calls):
            self._renew(calls, self._clock())

    def _renew(self, calls: list[CaseCall], now: float) -> None:
        self._store.renew([call.claim for call in calls], now + LEASE_SECONDS)
        for call in calls:
            call.renewed_at, call.leased_until = self._steady(), now + LEASE_SECONDS

    def _fill_slots(self) -> Wait | None:
        """Start calls until the slots are full, which gives None, or there is a reason to wait."""
        last = self._wait
        if last and last.reason == "rate" and 0 < (last.until or 0) - self._clock() < _POLL_SECONDS:
            return last  # Asking the store again would only take the interpreter from requests.
        while not self._stopped:
            if wait := self._held_back():
                return wait
            with self._claiming:
                if not self._has_background_slot():
                    break
                # Any case will do to find out whether a failing judge is back.
                at_ease = not (self._drainers or self._backoff.failing)
                claimed = self._claim(spread=at_ease, may_lag=at_ease)
                if isinstance(claimed, Wait) and claimed.reason not in ("rate", "daily"):
                    drafting = self._claim_drafting()
                    claimed = claimed if drafting == Wait("empty") else drafting
            if isinstance(claimed, Wait):
                return claimed
            _daemon(self._run, "krites-judge", claimed)
            self._mind_leases()  # A backlog of quick calls can keep it in this loop for long.
        return None

    def _claim_drafting(self) -> JudgeCall | Wait:
        if self._drafts is None:
            return Wait("empty")
        if len(self._calls) - len(self._case_calls()) >= _DRAFTS_AT_ONCE:
            return Wait("leased")
        if wait := self._held_back():  # The call that left this room may just have failed.
            return wait
        claimed = self._drafts.claim(CALL_SECONDS, sparing=not self._drainers)
        return claimed if isinstance(claimed, Wait) else self._listed(claimed)

    def _held_back(self) -> Wait | None:
        if self._backoff.stuck or self.probation.failed:
            return Wait("backoff")
        seconds = self._backoff.until - self._steady()
        return Wait("backoff", self._clock() + seconds) if seconds > 0 else None

    @property
    def _slots(self) -> int:
        """A case that is being judged is never dropped, so more calls would overfill the queue."""
        return min(self._policy.judge_concurrency, max(self._policy.queue_capacity, 1))

    def _has_background_slot(self) -> bool:
        """Where first askers get verdicts, half of the slots are kept for them."""
        with self._work:
            slots = mine = 1 if self._backoff.outage else self._slots
            shared = not (self._drainers or self._backoff.failing)
            if shared and self._policy.first_ask != "background":
                mine = slots // 2 or int(self._steady() - self._hurried_at > _YIELD_SECONDS)
            busy = sum(not call.hurried for call in self._calls)
            return len(self._calls) < slots and busy < mine

    def _claim(
        self, *, key: str | None = None, spread: bool = False, may_lag: bool = False
    ) -> JudgeCall | Wait:
        now, limit = self._clock(), self._policy.judge_calls_per_day
        lapsed = [call for call in self._case_calls() if call.leased_until <= now]
        if lapsed:  # The clock has jumped, and the store would hand these cases out again.
            self._renew(lapsed, now)
        least_rank = _least_rank(self._store, limit, now) if spread else 0.0
        claim = self._store.claim(
            self._policy,
            now,
            now + LEASE_SECONDS,
            judge=self._judge.id,
            key=key,
            least_rank=least_rank,
            only=self._allowed if self._auto else None,
            may_lag=may_lag,
        )
        if isinstance(claim, Wait):
            return claim
        call = CaseCall(self._court, claim, now + LEASE_SECONDS, hurried=key is not None)
        return self._listed(call)

    def _listed(self, call: JudgeCall) -> JudgeCall:
        with self._work:
            self._calls.add(call)
        return call

    def _run(self, call: JudgeCall) -> bool:
        """False if the case needed no call."""
        called = True
        try:
            with self._monitor.surviving("queue"):
                called = call.run()
                if self._auto and isinstance(call, CaseCall) and not self._store.queued(call.key):
                    with self._work:
                        self._allowed.pop(call.key, None)
        finally:
            call.finish()  # First, so that its askers have their answer by the time `drain` ends.
            with self._work:
                self._calls.discard(call)
                self._hung.discard(call)
                self._backoff.note_hung(len(self._hung))
                self._stir()
                self._rested.notify_all()
        return called


def _least_rank(store: Store, daily_limit: int | None, now: float) -> float:
    """The rank that a case needs to be judged now. It is 0 while spending keeps to the day's pace.

    A tenth of the limit, and at least a hundred calls, are there from midnight. The rest come
    evenly, so cases that were held back get their turn when traffic drops.
    """
    if daily_limit is None or daily_limit <= _FREE_CALLS:
        return 0.0
    free = max(_FREE_CALLS, _FREE_SHARE * daily_limit)
    pace = free + (daily_limit - free) * (now % DAY_SECONDS) / DAY_SECONDS
    return max(store.calls_today(now) - pace, 0.0) / (_SHARE_PER_RANK * daily_limit)


def _daemon(target: Callable[..., object], name: str, *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=name, daemon=True)
    thread.start()
    return thread
