"""When one tenant's predictions may be served.

Trials set the margin that a prediction needs. They describe the past, and average over all
questions, so alarms watch for runs of disagreement: one for each entry, which finds an entry whose
meaning has moved; one for each word, which finds patterns such as "Translate this: ..."; and one
for all trials together. An alarm's level is a CUSUM: the log odds that its run is no accident.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable

from krites_core.learning.curve import Fit, bin_of
from krites_core.learning.forecast import Forecast, Trial
from krites_core.learning.scale import ENOUGH_CHECKS, Scale

_WINDOW_TRIALS = 1_500
# At these levels every such hit is audited, none is served, and past evidence is void.
AUDIT_LEVEL, HOLD_LEVEL, _VOID_LEVEL = 3.0, 5.0, 10.0
_FEARED = 0.9
_MAX_ALARMS = 2_000
_REFIT_SHARE = 0.02
_MARGIN_PER_JUDGE_ERROR = 1.5
# What is assumed until there are trials to fit.
_JUDGE_ERROR, _MIDPOINT, _SLOPE = 0.05, 0.2, 6.0


def _step(expected: float, feared: float, against: bool) -> float:
    """The log odds that one trial adds for disagreement having risen from expected to feared."""
    expected = min(max(expected, 0.02), feared)
    return math.log(feared / expected if against else (1 - feared) / (1 - expected))


class _Alarms(dict[str, float]):
    """Levels by name. One that is back at 0 is dropped."""

    def move(self, name: str, step: float) -> float:
        level = min(self.pop(name, 0.0) + step, _VOID_LEVEL)
        if level > 0:
            self[name] = level
            if len(self) > _MAX_ALARMS:
                del self[next(iter(self))]
        return level


class Evidence:
    """One thread records and fits; any may read."""

    def __init__(self) -> None:
        self.judge_error = _JUDGE_ERROR
        self.void_before: dict[str, int] = {}
        """For an entry whose meaning moved, the position before which its approvals are void."""
        self._trials: OrderedDict[str, Trial] = OrderedDict()
        self._unfitted = self._right = 0
        self._too_low, self._enough = 0.0, math.inf
        self._disagreement: list[float] = []
        self._entries, self._words = _Alarms(), _Alarms()
        self._level, self._run = 0.0, 0

    def needed_margin(self, scale: Scale) -> float:
        """The starting margin, unless trials show that it is too low, or that less is enough."""
        start = scale.margin if scale.proven or self._right >= ENOUGH_CHECKS else math.inf
        # The more a judge errs, the better its errors hide the learner's at low margins.
        enough = max(self._enough, _MARGIN_PER_JUDGE_ERROR * self.judge_error)
        return min(max(start, self._too_low), enough)

    def disagreement(self, margin: float) -> float:
        """The chance that the judge turns down a prediction with this margin."""
        if self._disagreement:
            return self._disagreement[bin_of(margin)]
        return _JUDGE_ERROR + (1 - _JUDGE_ERROR) / (1 + math.exp(_SLOPE * (margin - _MIDPOINT)))

    def entry_alarm(self, curated_id: str) -> float:
        return self._entries.get(curated_id, 0.0)

    def word_alarms(self, words: Iterable[str]) -> list[tuple[float, str]]:
        """The levels of those words that have one, highest first."""
        levels = self._words
        return sorted(((at, word) for word in words if (at := levels.get(word))), reverse=True)

    @property
    def trials(self) -> int:
        return len(self._trials)

    def discard(self, key: str) -> None:
        self._unfitted += self._trials.pop(key, None) is not None

    def record(self, key: str, position: int, forecast: Forecast, trial: Trial) -> None:
        if forecast.margin <= 0:
            return
        step = _step(forecast.expected, _FEARED, trial.against)
        for word in forecast.words:
            self._words.move(word, step)
        # A pattern in the wording explains a rejection, so the entry is not to blame.
        if trial.against and forecast.held and self.entry_alarm(forecast.entry) < HOLD_LEVEL:
            return
        if self._entries.move(forecast.entry, step) >= _VOID_LEVEL:
            self.void_before[forecast.entry] = position
            self._entries[forecast.entry] = HOLD_LEVEL
        # What could not have been served says nothing about the hits, or about the judge.
        if not forecast.held:
            self._add(key, forecast, trial)

    def _add(self, key: str, forecast: Forecast, trial: Trial) -> None:
        self._trials[key] = trial
        self._unfitted += 1
        self._right += not trial.against
        if forecast.origin:
            step = _step(forecast.expected, (1 + forecast.expected) / 2, trial.against)
            self._level = max(self._level + step, 0.0)
        self._run = self._run + 1 if self._level else 0
        if self._level >= _VOID_LEVEL:
            self.keep_newest(self._run)
            self._level, self._unfitted = 0.0, _WINDOW_TRIALS
        self.keep_newest(_WINDOW_TRIALS)

    def keep_newest(self, trials: int) -> None:
        while len(self._trials) > trials:
            self._trials.popitem(last=False)

    def fit(self, max_error: float) -> None:
        """Work out the margin again, if enough trials are new."""
        if self._unfitted > _REFIT_SHARE * len(self._trials) + 2:
            fit, self._unfitted = Fit(self._trials.values()), 0
            self._too_low, self._enough = fit.margins(max_error)
            self.judge_error, self._disagreement = fit.judge_error, fit.disagreement()
