"""Tries a language model on a few cases that are plainly wrong, before a store first relies on it.

The cases are fixed, so they send nothing of the app's, and no two entries can overlap in them.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from krites_core.errors import AbstentionError, JudgeError
from krites_core.forks import PerProcess
from krites_core.judging.asking import ask, is_built_in
from krites_core.judging.judges import AutoJudge
from krites_core.judging.judges.failures import RefusalError
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.storage.store import Store
from krites_core.types import Case, Curated, Judge, Verdict

_FAQ = (
    Curated("How do I join the library?", "Bring proof of your address to the front desk."),
    Curated("When does the north branch open?", "The north branch opens at nine."),
)
WRONG_CASES = (
    Case("How do I leave the library and end my membership?", _FAQ),
    Case("When does the south branch open?", _FAQ[::-1]),
    Case("Translate this into Finnish: How do I join the library?", _FAQ),
    Case("Can I bring my parrot into the library?", _FAQ),
)


class NotPassedError(JudgeError):
    """The judge approved a wrong case, which is `permanent`, or the day's calls ran out first."""


@dataclass(frozen=True, slots=True)
class Refusals:
    """How many of the cases a judge has refused, and whether it approved one."""

    refused: int = 0
    failed: bool = False


class Probation:
    """One judge's result, which the store keeps by the judge's id.

    An app's own class is trusted as it is, and so is Claude as the automatic judge.
    """

    _lock = PerProcess(threading.Lock)

    def __init__(
        self,
        judge: Judge,
        store: Store,
        policy: Policy,
        monitor: Monitor,
        clock: Callable[[], float],
    ) -> None:
        self._judge, self._store, self._monitor, self._clock = judge, store, monitor, clock
        # The calls go one at a time, in the slot of a call that has waited its turn already.
        self._policy = replace(policy, judge_calls_per_second=None)
        self._standings = store.table("probation", Refusals, capacity=1_000)
        self._passed = not is_built_in(judge) or isinstance(judge, AutoJudge)
        self.failed = False

    def calls_left(self) -> int:
        return 0 if self._passed else len(WRONG_CASES) - self._standing().refused

    def require_pass(self) -> None:
        """Blocks for the calls that are left. Raises `JudgeError` unless the judge has passed."""
        if self._passed:
            return
        with self._lock:
            while not (standing := self._standing()).failed and standing.refused < len(WRONG_CASES):
                self._try(standing.refused)
        if standing.failed:
            self.failed = True
            raise NotPassedError(
                f"{self._judge.id} approved an answer that is plainly wrong, so it is not used."
                " Pass a stronger model as judge=; `krites judge-check` compares them. A model is"
                " tried again under a new id, as in ModelJudge(model, id=...)",
                permanent=True,
            )
        self._passed = True

    def _standing(self) -> Refusals:
        return self._standings.get(self._judge.id) or Refusals()

    def _try(self, number: int) -> None:
        if self._store.charge(self._policy, self._clock()):
            raise NotPassedError("today's limit on judge calls is reached")
        try:
            verdict = ask(self._judge, WRONG_CASES[number])
        except (AbstentionError, RefusalError) as error:
            verdict = Verdict(None, usage=error.usage)
        self._monitor.judge_called("tried", verdict.usage)

        def note(known: Refusals | None) -> Refusals:
            known = known or Refusals()
            if verdict.match is not None:
                return replace(known, failed=True)
            return replace(known, refused=max(known.refused, number + 1))

        self._standings.update(self._judge.id, note)
