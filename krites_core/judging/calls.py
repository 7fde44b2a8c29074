"""One call to the judge: from a claimed case to its verdict, or back to the queue."""

from abc import ABC, abstractmethod
from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, replace

from krites_core.errors import AbstentionError, JudgeError, KritesError
from krites_core.judging.asking import ask
from krites_core.judging.backoff import MAX_ATTEMPTS, PARKED_SECONDS, Backoff, retry_delay
from krites_core.judging.judges.failures import FutileError, RefusalError
from krites_core.judging.precedents import NearVerdicts, Precedents
from krites_core.judging.probation import NotPassedError, Probation
from krites_core.judging.shortlist import Shortlist
from krites_core.monitoring.monitor import Monitor
from krites_core.request import split_instructions
from krites_core.storage.records import Claim
from krites_core.types import Case, Judge, Verdict

JUDGE_FAILURES = (Exception, CancelledError, SystemExit)

_STORE_RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class Court:
    """What one process's calls to one judge share. `clock` is wall time, and `steady` is not."""

    judge: Judge
    shortlist: Shortlist
    probation: Probation
    precedents: Precedents | None
    monitor: Monitor
    backoff: Backoff
    clock: Callable[[], float]
    steady: Callable[[], float]


class JudgeCall(ABC):
    """Claimed work. `run`, `fail` and `give_back` raise if the store fails.

    hurried: a first asker wants it.
    given_up: it hung or outlasted `stop`, so its result is ignored.
    done: its verdict is recorded, or it has ended without one. The result is false if it failed.
    """

    def __init__(self, court: Court) -> None:
        self._court, self._store = court, court.shortlist.store
        self.started_at = court.steady()
        self.hurried = self.given_up = self._has_failed = False
        self.done: Future[bool] = Future()
        # Several askers may share the future, so none of them can cancel it.
        self.done.set_running_or_notify_cancel()

    @abstractmethod
    def run(self) -> bool:
        """Blocks for the judge. False if no call was needed."""

    @abstractmethod
    def give_back(self) -> None:
        """Free its work for any worker to claim at once."""

    @abstractmethod
    def _failed(self, error: BaseException) -> None: ...

    def fail(self, error: BaseException) -> None:
        """Count a call that came to nothing, and give its work back."""
        self._has_failed = True
        if not isinstance(error, NotPassedError):
            self._failed(error)
            return
        if error.permanent:
            self._back_off(error)
        self.give_back()

    def finish(self) -> None:
        with suppress(InvalidStateError):
            self.done.set_result(not self._has_failed)

    def _back_off(self, error: BaseException, attempts: int = 1) -> None:
        self._court.backoff.failed(error, attempts, self.started_at, self._court.steady())


class CaseCall(JudgeCall):
    """Has the judge decide a case. `leased_until` is wall time, and `renewed_at` is steady."""

    def __init__(self, court: Court, claim: Claim, leased_until: float, *, hurried: bool) -> None:
        super().__init__(court)
        self.claim, self.key, self.hurried = claim, claim.case.asked.key, hurried
        self.leased_until, self.renewed_at = leased_until, self.started_at

    def run(self) -> bool:
        try:
            return self._run()
        except KritesError:
            due = self._court.clock() + _STORE_RETRY_SECONDS
            self._store.release(self.claim, due, failed=False)
            raise

    def _run(self) -> bool:
        court, case = self._court, self.claim.case
        earlier = self._store.verdict(self.key)
        candidates, prediction = court.shortlist.open_candidates(case, earlier, court.clock())
        if not candidates:
            self._store.dismiss(self.claim)
            return False
        near = court.precedents.near(case.asked, candidates) if court.precedents else NearVerdicts()
        prompt, tools = split_instructions(case.asked.instructions)
        shown = Case(
            case.asked.question, candidates, prompt, tools=tools, precedents=near.precedents
        )
        early: tuple[Verdict, float] | None = None

        def record(verdict: Verdict, now: float) -> bool:
            return not self.given_up and court.shortlist.record(
                case,
                earlier,
                candidates,
                verdict,
                judge=court.judge.id,
                claim=self.claim,
                now=now,
                prediction=prediction,
            )

        def record_early(verdict: Verdict) -> None:
            """With nobody waiting, the whole reply is worth having first."""
            nonlocal early
            with court.monitor.surviving("queue"):
                if self.hurried and record(verdict, now := court.clock()):
                    early = verdict, now
                    self.finish()

        racing = court.shortlist.policy.first_ask != "background"
        try:
            with court.monitor.span("krites.judge"):
                court.probation.require_pass()
                verdict = ask(court.judge, shown, record_early if racing else None)
        except JUDGE_FAILURES as error:
            if early is None:
                if not self.given_up:
                    self.fail(error)
                return True
            # The verdict was complete, and only its reason is lost.
            usage = error.usage if isinstance(error, JudgeError) else None
            verdict = replace(early[0], usage=usage)
        verdict = replace(verdict, reason=near.without_quotes(str(verdict.reason)))
        seconds = court.steady() - self.started_at
        court.backoff.replied()
        try:
            recorded = early is not None or record(verdict, court.clock())
        except KritesError as error:
            self.fail(error)  # The call was paid for, so it counts as an attempt.
            return True
        court.monitor.judged(case, verdict, seconds, recorded=recorded)
        if early and verdict.reason:
            self._store.explain_verdict(self.key, early[1], verdict.reason)
        elif not (recorded or self.given_up):
            self.give_back()
        return True

    def give_back(self) -> None:
        self._store.release(self.claim, 0.0, failed=False)

    def _failed(self, error: BaseException) -> None:
        court, store, claim = self._court, self._store, self.claim
        attempts, was_paused = claim.case.attempts + 1, court.backoff.pause is not None
        if isinstance(error, AbstentionError):
            court.monitor.judge_called("abstained", error.usage)
        else:
            court.monitor.judge_failed(error)
            self._back_off(error, attempts)
        if isinstance(error, AbstentionError | RefusalError):
            store.release(claim, 0.0, failed=False, abstained=court.judge.id)
        elif isinstance(error, JudgeError) and error.permanent:
            # A failure during a pause lowers the case's rank, as it may be the only one refused.
            store.release(claim, 0.0, failed=was_paused and attempts < MAX_ATTEMPTS)
        elif isinstance(error, FutileError) or attempts >= MAX_ATTEMPTS:
            store.release(claim, court.clock() + PARKED_SECONDS, failed=True, park=True)
        else:
            store.release(claim, court.clock() + retry_delay(attempts), failed=True)
