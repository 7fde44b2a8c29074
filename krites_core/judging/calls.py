"""One call to the judge: from a claimed case to its verdict, or back to the queue."""

from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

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
from krites_core.turns import turns
from krites_core.types import Case, Judge, Verdict

C = TypeVar("C")

JUDGE_FAILURES = (Exception, CancelledError, SystemExit)

_STORE_RETRY_SECONDS = 1.0


@dataclass(eq=False)
class JudgeCall(Generic[C]):
    """Claimed work. `leased_until` is wall time, and its other times are the steady clock's.

    hurried: a first asker wants it.
    given_up: it hung or outlasted `stop`, so its result is ignored.
    done: its verdict is recorded, or it has ended without one.
    """

    claim: C
    runner: "Runner[C]"
    started_at: float
    renewed_at: float
    leased_until: float
    hurried: bool
    given_up: bool = False
    done: Future[None] = field(default_factory=Future)

    def wait_for_its_turn(self) -> None:
        if not self.hurried:
            turns.wait()

    def finish(self) -> None:
        with suppress(InvalidStateError):
            self.done.set_result(None)


class Runner(Protocol[C]):
    """Carries out one kind of call. Each method raises if the store fails."""

    def run(self, call: JudgeCall[C]) -> bool:
        """Blocks for the judge. False if no call was needed."""

    def fail(self, call: JudgeCall[C], error: BaseException) -> None:
        """Count a call that came to nothing, and give its work back."""

    def give_back(self, call: JudgeCall[C]) -> None:
        """Free its work for any worker to claim at once."""


@dataclass(frozen=True)
class CaseRunner:
    """Has the judge decide cases, and records what comes of each."""

    judge: Judge
    shortlist: Shortlist
    probation: Probation
    precedents: Precedents | None
    monitor: Monitor
    backoff: Backoff
    clock: Callable[[], float]
    steady: Callable[[], float]

    def run(self, call: JudgeCall[Claim]) -> bool:
        try:
            return self._run(call)
        except KritesError:
            due = self.clock() + _STORE_RETRY_SECONDS
            self.shortlist.store.release(call.claim, due, failed=False)
            raise

    def _run(self, call: JudgeCall[Claim]) -> bool:
        store, claim, case = self.shortlist.store, call.claim, call.claim.case
        call.wait_for_its_turn()
        earlier = store.verdict(case.asked.key)
        candidates, assessment = self.shortlist.open_candidates(case, earlier, self.clock())
        if not candidates:
            store.dismiss(claim)
            return False
        found = self.precedents.near(case.asked, candidates) if self.precedents else NearVerdicts()
        prompt, tools = split_instructions(case.asked.instructions)
        shown = Case(
            case.asked.question, candidates, prompt, tools=tools, precedents=found.precedents
        )
        early: tuple[Verdict, float] | None = None

        def record(verdict: Verdict, now: float) -> bool:
            return not call.given_up and self.shortlist.record(
                case,
                earlier,
                candidates,
                verdict,
                judge=self.judge.id,
                claim=claim,
                now=now,
                assessment=assessment,
            )

        def record_early(verdict: Verdict) -> None:
            """With nobody waiting, the whole reply is worth having first."""
            nonlocal early
            with self.monitor.surviving("queue"):
                if call.hurried and record(verdict, now := self.clock()):
                    early = verdict, now
                    call.finish()

        racing = self.shortlist.policy.first_ask != "background"
        try:
            with self.monitor.span("krites.judge"):
                self.probation.require_pass()
                verdict = ask(self.judge, shown, record_early if racing else None)
        except JUDGE_FAILURES as error:
            if early is None:
                if not call.given_up:
                    self.fail(call, error)
                return True
            # The verdict was complete, and only its reason is lost.
            verdict = replace(
                early[0], usage=error.usage if isinstance(error, JudgeError) else None
            )
        verdict = replace(verdict, reason=found.without_quotes(str(verdict.reason)))
        seconds = self.steady() - call.started_at
        self.backoff.replied()
        call.wait_for_its_turn()
        try:
            recorded = early is not None or record(verdict, self.clock())
        except KritesError as error:
            # The call was paid for, so it counts as an attempt.
            self.fail(call, error)
            return True
        self.monitor.judged(case, verdict, seconds, recorded=recorded)
        if early and verdict.reason:
            store.explain_verdict(case.asked.key, early[1], verdict.reason)
        elif not (recorded or call.given_up):
            self.give_back(call)
        return True

    def give_back(self, call: JudgeCall[Claim]) -> None:
        self.shortlist.store.release(call.claim, 0.0, failed=False)

    def fail(self, call: JudgeCall[Claim], error: BaseException) -> None:
        if isinstance(error, NotPassedError):
            if error.permanent:
                self.backoff.failed(error, 1, call.started_at, self.steady())
            self.give_back(call)
            return
        store, claim, attempts = self.shortlist.store, call.claim, call.claim.case.attempts + 1
        was_paused = self.backoff.pause is not None
        if isinstance(error, AbstentionError):
            self.monitor.judge_called("abstained", error.usage)
        else:
            self.monitor.judge_failed(error)
            self.backoff.failed(error, attempts, call.started_at, self.steady())
        if isinstance(error, AbstentionError | RefusalError):
            store.release(claim, 0.0, failed=False, abstained=self.judge.id)
        elif isinstance(error, JudgeError) and error.permanent:
            # A failure during a pause lowers the case's rank, as it may be the only one refused.
            store.release(claim, 0.0, failed=was_paused and attempts < MAX_ATTEMPTS)
        elif isinstance(error, FutileError) or attempts >= MAX_ATTEMPTS:
            store.release(claim, self.clock() + PARKED_SECONDS, failed=True, park=True)
        else:
            store.release(claim, self.clock() + retry_delay(attempts), failed=True)
