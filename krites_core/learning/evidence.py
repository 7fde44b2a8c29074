"""When one tenant's predictions may be served.

A trial is a prediction made without its question's verdict, then checked against it. Trials set
the margin that a prediction needs. They describe the past, so two change detectors watch the
present: one for each entry, and one for all of them together.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from krites_core.learning.bounds import loosest_cut

WINDOW_VERDICTS = 8_000

_AUDIT_SHARES = 0.2, 0.5
_AUDIT_VERDICTS = 2_500
_TRIALS_PER_FIT = 25
_SERVES_PER_CHECK = 20
_MAX_UNCHECKED_SERVES = 200
_FRESH_SECONDS = 24 * 3600
# In units of `_Surprise`. With max_error 0.02, one wrong prediction pauses an entry until three
# are right, three in a row end its approvals, and six across entries void all trials.
_PAUSE_ENTRY = 1.5
_DISTRUST_ENTRY = 9.0
_DISTRUST_TRIALS = 6.0


class _Trial(NamedTuple):
    margin: float
    wrong: bool
    weight: float
    verdict: int


class _Surprise:
    """A CUSUM step: the log odds that the error rate has gone from `usual` to `feared`."""

    def __init__(self, usual: float, feared: float) -> None:
        self._steps = math.log((1 - feared) / (1 - usual)), math.log(feared / usual)

    def after(self, level: float, wrong: bool) -> float:
        return max(0.0, level + self._steps[wrong])


class Evidence:
    """One thread records; any may read. A race on the allowance costs a serve or two."""

    def __init__(self, max_error: float) -> None:
        self.distrusted: dict[str, int] = {}
        """For an entry whose meaning moved, the position before which its verdicts are void."""
        self._max_error = max_error
        halfway = (1 + max_error) / 2
        self._of_entry = _Surprise(max_error, halfway)
        self._of_all = _Surprise(max_error, min(3 * max_error, halfway))
        self._entry_levels: dict[str, float] = {}
        self._level = 0.0
        self._trials: deque[_Trial] = deque()
        self._verdicts = self._fitted = self._unfitted = self._allowance = 0
        self._threshold = math.inf
        self._checked_at = -math.inf

    @property
    def audit_share(self) -> float:
        """Higher while verdicts are few, when each one also teaches the most."""
        least, most = _AUDIT_SHARES
        return min(max(_AUDIT_VERDICTS / (1 + self._verdicts), least), most)

    def is_open(self, now: float) -> bool:
        """Whether the bound is shown, and verdicts still arrive to check it."""
        fresh = now - self._checked_at < _FRESH_SECONDS
        return fresh and self._allowance > 0 and self._threshold < math.inf

    def supports(self, entry: str, margin: float) -> bool:
        return margin >= self._threshold and not self._is_paused(entry)

    def spend(self) -> None:
        self._allowance -= 1

    def count_verdict(self) -> None:
        self._verdicts += 1
        self.keep_latest(WINDOW_VERDICTS)

    def keep_latest(self, verdicts: int) -> None:
        """Drop the trials of all but this many verdicts."""
        while self._trials and self._trials[0].verdict <= self._verdicts - verdicts:
            self._trials.popleft()
        if len(self._trials) < 0.9 * self._fitted:
            self._fit()

    def record(
        self, entry: str, margin: float, wrong: bool, *, audit: bool, position: int, at: float
    ) -> None:
        """Take in a trial."""
        paused, confident = self._is_paused(entry), audit or margin >= self._threshold
        # Verdicts against an entry shrink its margins, which must not leave it paused undecided.
        if confident or (paused and margin >= self._threshold / 2):
            self._watch_entry(entry, wrong, position)
        # What could not have been served has no part in the bound.
        if not audit and (paused or margin <= 0):
            return
        # An audit stands for the serves that were not audited, too.
        weight = 1 / self.audit_share if audit else 1
        self._trials.append(_Trial(margin, wrong, weight, self._verdicts))
        self._unfitted += 1
        if confident:
            self._checked_at = at
            self._allowance = min(self._allowance + _SERVES_PER_CHECK, _MAX_UNCHECKED_SERVES)
            self._level = self._of_all.after(self._level, wrong)
            if self._level >= _DISTRUST_TRIALS:
                self._trials.clear()
                self._level = 0.0
        if self._unfitted >= _TRIALS_PER_FIT or (confident and wrong):
            self._fit()

    def _is_paused(self, entry: str) -> bool:
        return self._entry_levels.get(entry, 0.0) >= _PAUSE_ENTRY

    def _watch_entry(self, entry: str, wrong: bool, position: int) -> None:
        level = self._of_entry.after(self._entry_levels.get(entry, 0.0), wrong)
        if level >= _DISTRUST_ENTRY:
            self.distrusted[entry], level = position, 2 * _PAUSE_ENTRY
        if level:
            self._entry_levels[entry] = level
        else:
            self._entry_levels.pop(entry, None)

    def _fit(self) -> None:
        self._fitted, self._unfitted = len(self._trials), 0
        margins, wrong, weights, _ = np.array([*zip(*self._trials, strict=True)]).reshape(4, -1)
        cut = loosest_cut(margins, wrong, self._max_error, weights)
        self._threshold = math.inf if cut is None else max(cut, 0.0)
