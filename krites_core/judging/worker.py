"""Works off the queue in the background.

One dispatcher thread claims cases and renews their leases, and each judge call has a thread of its
own. All are daemons, so a hung judge never keeps the interpreter from exiting. Leases are short and
renewed, so that a dead process's cases are free within seconds and a slow judge keeps its own. A
verdict counts only while its lease is held, which makes every late one harmless.
"""

import threading
import time
from asyncio import CancelledError
from collections.abc import Callable
from dataclasses import dataclass, field

from krites_core.errors import JudgeError, KritesError
from krites_core.forks import ForkAware
from krites_core.judging.backoff import (
    MAX_ATTEMPTS,
    Backoff,
    UnusableVerdictError,
    retry_delay,
)
from krites_core.judging.shortlist import Shortlist
from krites_core.records import Claim, Wait
from krites_core.reporting.monitor import Monitor
from krites_core.types import Case, Judge, Verdict

LEASE_SECONDS = 10.0
CALL_SECONDS = 120.0
_POLL_SECONDS = 1.0
_DRAIN_POLL_SECONDS = 0.05
_MAX_HUNG_CALLS = 32


@dataclass(eq=False)
class _Call:
    claim: Claim
    started_at: float
    renewed_at: float
    thread: threading.Thread = field(init=False)


class Worker(ForkAware):
    def __init__(
        self, judge: Judge, shortlist: Shortlist, monitor: Monitor, clock: Callable[[], float]
    ) -> None:
        self._judge = judge
        self._shortlist = shortlist
        self._store, self._policy = shortlist.store, shortlist.policy
        self._monitor = monitor
        self._clock = clock
        self._stopped = False
        self.after_fork_in_child()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        lock = threading.RLock()
        self._work, self._rested = threading.Condition(lock), threading.Condition(lock)
        self._dispatcher: threading.Thread | None = None
        self._calls: set[_Call] = set()
        self._hung: list[threading.Thread] = []
        self._backoff = Backoff()
        self._drainers = 0
        self._wakes = 0
        self._wait: Wait | None = None
        self._idle_since_wake = -1

    @property
    def stopped(self) -> bool:
        return self._stopped

    def start(self) -> None:
        with self._work:
            if self._dispatcher is None and not self._stopped:
                self._dispatcher = _daemon(self._dispatch, "krites-verifier")

    def wake(self) -> None:
        """Say that a case was queued. A dispatcher that could not take it is left asleep."""
        with self._work:
            self._wakes += 1
            limited = self._wait is not None and self._wait.reason in ("rate", "daily")
            if len(self._calls) < self._policy.judge_concurrency and not limited:
                self._work.notify()

    def _stir(self) -> int:
        self._wakes += 1
        self._work.notify()
        return self._wakes

    def drain(self, timeout: float | None, *, wait_for_retries: bool) -> bool:
        final = {"empty", "daily"} if wait_for_retries else {"empty", "daily", "backoff"}

        def done() -> bool:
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

    def work_off(self) -> None:
        """Judge every due case on the calling thread. For replay, which starts no dispatcher."""
        while not self._stopped:
            now = self._clock()
            claim = self._store.claim(self._policy, now, now + LEASE_SECONDS)
            if isinstance(claim, Wait):
                return
            call = _Call(claim, started_at=now, renewed_at=now)
            self._calls.add(call)
            self._run(call)

    def stop(self, grace_seconds: float) -> None:
        """Claim no more, give calls under way a moment, and free the cases of the rest."""
        deadline = time.monotonic() + grace_seconds
        self._halt()
        if self._dispatcher:
            self._dispatcher.join(max(grace_seconds, 1.0))
        with self._work:
            self._rested.wait_for(lambda: not self._calls, deadline - time.monotonic())
            unfinished = list(self._calls)
            self._calls.clear()
        for call in unfinished:
            with self._monitor.surviving("queue"):
                self._store.release(call.claim, 0.0, failed=False)

    def _halt(self) -> None:
        with self._work:
            self._stopped = True
            self._work.notify()
            self._rested.notify_all()

    def _dispatch(self) -> None:
        while not self._stopped:
            with self._work:
                wake, was_idle = self._wakes, not self._calls
            now, wait = self._clock(), None
            with self._monitor.surviving("queue"):
                self._mind_leases(now)
                wait = self._fill_slots(now)
            with self._work:
                self._wait = wait
                self._idle_since_wake = wake if was_idle and wake == self._wakes else -1
                self._rested.notify_all()
                if wake == self._wakes and not self._stopped:
                    pause = _DRAIN_POLL_SECONDS if self._drainers else _POLL_SECONDS
                    due = wait.until - now if wait and wait.until else pause
                    self._work.wait(min(pause, max(due, 0.001)))

    def _mind_leases(self, now: float) -> None:
        with self._work:
            hung = [call for call in self._calls if now - call.started_at > CALL_SECONDS]
            self._calls.difference_update(hung)
            self._hung = [t for t in (*self._hung, *(c.thread for c in hung)) if t.is_alive()]
            calls = list(self._calls)
        for call in hung:
            self._fail(call, JudgeError(f"the judge gave no verdict in {CALL_SECONDS:.0f} s"))
        if any(now - call.renewed_at > LEASE_SECONDS / 4 for call in calls):
            self._store.renew([call.claim for call in calls], now + LEASE_SECONDS)
            for call in calls:
                call.renewed_at = now

    def _fill_slots(self, now: float) -> Wait | None:
        """Start calls until the slots are full, which gives None, or there is a reason to wait."""
        while not self._stopped:
            if now < self._backoff.until:
                return Wait("backoff", self._backoff.until)
            slots = 1 if self._backoff.outage else self._policy.judge_concurrency
            if len(self._calls) >= slots or len(self._hung) >= _MAX_HUNG_CALLS:
                break
            claim = self._store.claim(self._policy, now, now + LEASE_SECONDS)
            if isinstance(claim, Wait):
                return claim
            call = _Call(claim, started_at=now, renewed_at=now)
            with self._work:
                call.thread = _daemon(self._run, "krites-judge", call)
                self._calls.add(call)
            now = self._clock()
        return None

    def _run(self, call: _Call) -> None:
        try:
            with self._monitor.surviving("queue"):
                try:
                    self._hear(call)
                except KritesError:
                    self._store.release(call.claim, self._clock() + _POLL_SECONDS, failed=False)
                    raise
        finally:
            with self._work:
                self._calls.discard(call)
                self._stir()
                self._rested.notify_all()

    def _hear(self, call: _Call) -> None:
        claim, case = call.claim, call.claim.case
        earlier = self._store.verdict(case.asked.key)
        candidates = self._shortlist.open_candidates(case, earlier)
        if not candidates:
            self._store.dismiss(claim)
            return
        try:
            with self._monitor.span("krites.judge"):
                verdict = self._ask(Case(case.asked.question, candidates, case.asked.instructions))
        except (Exception, CancelledError, SystemExit) as error:
            if self._holds(call):
                self._fail(call, error)
            return
        self._backoff.succeeded()
        now = self._clock()
        try:
            recorded = self._holds(call) and self._shortlist.record(
                case, earlier, candidates, verdict, judge=self._judge.id, claim=claim, now=now
            )
        except KritesError as error:
            # The call was paid for, so it counts as an attempt.
            self._fail(call, error)
            return
        self._monitor.judged(case, verdict, now - call.started_at, recorded=recorded)
        if not recorded and self._holds(call):
            self._store.release(claim, 0.0, failed=False)

    def _holds(self, call: _Call) -> bool:
        """False once the call was given up, by `stop` or for hanging."""
        with self._work:
            return call in self._calls

    def _ask(self, case: Case) -> Verdict:
        allowed = [None, *(entry.id for entry in case.candidates)]
        verdict = self._judge.judge(case)
        if not isinstance(verdict, Verdict):
            raise UnusableVerdictError(
                f"the judge returned {type(verdict).__name__}, not a Verdict"
            )
        if verdict.match not in allowed:
            raise UnusableVerdictError(
                "the judge named an id that is not a candidate", usage=verdict.usage
            )
        return verdict

    def _fail(self, call: _Call, error: BaseException) -> None:
        self._monitor.judge_failed(error)
        now = self._clock()
        if isinstance(error, JudgeError) and error.permanent:
            self._monitor.warn_once(f"judging has stopped, and caching goes on: {error}")
            self._store.release(call.claim, 0.0, failed=False)
            self._halt()
            return
        attempts = call.claim.case.attempts + 1
        with self._work:
            self._backoff.failed(error, attempts, call.started_at, now)
        due = now + retry_delay(attempts)
        self._store.release(call.claim, due, failed=True, park=attempts >= MAX_ATTEMPTS)


def _daemon(target: Callable[..., None], name: str, *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=name, daemon=True)
    thread.start()
    return thread
