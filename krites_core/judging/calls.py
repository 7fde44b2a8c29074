"""One call to the judge: from a claimed case to its verdict, or back to the queue."""

from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from krites_core.errors import AbstentionError, JudgeError, KritesError
from krites_core.judging.asking import ask
from krites_core.judging.backoff import MAX_ATTEMPTS, PARKED_SECONDS, Backoff, retry_delay
from krites_core.judging.judges.failures import FutileError, RefusalError
from krites_core.judging.shortlist import Shortlist
from krites_core.monitoring.monitor import Monitor
from krites_core.request import split_instructions
from krites_core.storage.records import Claim
from krites_core.turns import turns
from krites_core.types import Case, Judge

_STORE_RETRY_SECONDS = 1.0


@dataclass(eq=False)
class Call:
    """A claimed case. `leased_until` is wall time, and its other times are the steady clock's.

    hurried: a first asker wants it.
    given_up: it hung or outlasted `stop`, so its result is ignored.
    """

    claim: Claim
    started_at: float
    renewed_at: float
    leased_until: float
    hurried: bool
    given_up: bool = False
    done: Future[None] = field(default_factory=Future)

    def wait_for_its_turn(self) -> None:
        if not self.hurried:
            turns.wait()


@dataclass(frozen=True)
class CallRunner:
    """Makes calls, and records what comes of each."""

    judge: Judge
    shortlist: Shortlist
    monitor: Monitor
    backoff: Backoff
    clock: Callable[[], float]
    steady: Callable[[], float]

    def run(self, call: Call) -> bool:
        """Blocks for the judge. False if the case needed no call. Raises if the store fails."""
        try:
            return self._run(call)
        except KritesError:
            due = self.clock() + _STORE_RETRY_SECONDS
            self.shortlist.store.release(call.claim, due, failed=False)
            raise

    def _run(self, call: Call) -> bool:
        store, claim, case = self.shortlist.store, call.claim, call.claim.case
        call.wait_for_its_turn()
        earlier = store.verdict(case.asked.key)
        candidates, assessment = self.shortlist.open_candidates(case, earlier, self.clock())
        if not candidates:
            store.dismiss(claim)
            return False
        try:
            with self.monitor.span("krites.judge"):
                prompt, tools = split_instructions(case.asked.instructions)
                verdict = ask(
                    self.judge, Case(case.asked.question, candidates, prompt, tools=tools)
                )
        except (Exception, CancelledError, SystemExit) as error:
            if not call.given_up:
                self.fail(call, error)
            return True
        seconds = self.steady() - call.started_at
        self.backoff.replied()
        call.wait_for_its_turn()
        try:
            recorded = not call.given_up and self.shortlist.record(
                case,
                earlier,
                candidates,
                verdict,
                judge=self.judge.id,
                claim=claim,
                now=self.clock(),
                assessment=assessment,
            )
        except KritesError as error:
            # The call was paid for, so it counts as an attempt.
            self.fail(call, error)
            return True
        self.monitor.judged(case, verdict, seconds, recorded=recorded)
        if not (recorded or call.given_up):
            store.release(claim, 0.0, failed=False)
        return True

    def fail(self, call: Call, error: BaseException) -> None:
        """Count a call that gave no verdict, and give its case back."""
        store, claim, attempts = self.shortlist.store, call.claim, call.claim.case.attempts + 1
        was_paused = self.backoff.pause is not None
        if isinstance(error, AbstentionError):
            self.monitor.abstained(error.usage)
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
