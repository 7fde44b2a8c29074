"""The chance that a prediction is wrong, from what verdicts have said of earlier ones.

The `Curve` describes the past, and averages over all entries. So each entry also has a level of
doubt, which finds one whose meaning has moved. A level is a CUSUM: the log odds that a run of
rejections is no accident.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from krites_core.learning.curve import Curve, bin_of
from krites_core.learning.forecast import Trial

_WINDOW_TRIALS = 4_000
_REFIT_SHARE = 0.02
# A broken entry is rejected this often, and these are the log odds against one at first.
_BROKEN, _ODDS_AGAINST = 0.9, 7.0


class Odds(NamedTuple):
    """A fitted `Curve`, without what only fitting needs.

    wrong: by margin bin. limit: the highest chance of being wrong at which an entry is served.
    """

    wrong: Sequence[float]
    limit: float
    judge_error: float


def _odds(trials: Iterable[Trial], max_error: float) -> Odds:
    curve = Curve(trials)
    return Odds(curve.wrong, curve.limit(max_error), curve.judge_error)


_usual_odds = functools.cache(functools.partial(_odds, ()))


class Reliability:
    """One thread records, and any may read."""

    def __init__(self, max_error: float) -> None:
        self._max_error = max_error
        self._trials: dict[str, Trial] = {}
        self._doubts: dict[str, float] = {}
        self._unfitted = 0
        self.odds = _usual_odds(max_error)

    def __len__(self) -> int:
        return len(self._trials)

    def trials(self) -> list[Trial]:
        """A broken entry is not served, so its rejections say nothing of hits or of the judge."""
        return [at for at in self._trials.values() if not (at.against and self.is_broken(at.entry))]

    def fit(self) -> None:
        """Work out the odds again, if enough trials are new."""
        if self._unfitted > _REFIT_SHARE * len(self._trials) + 2:
            self.odds, self._unfitted = _odds(self.trials(), self._max_error), 0

    def wrong(self, curated_id: str, margin: float) -> float:
        usual, level = self.odds.wrong[bin_of(margin)], self._doubts.get(curated_id)
        return usual + (1 - usual) / (1 + math.exp(_ODDS_AGAINST - level)) if level else usual

    def is_broken(self, curated_id: str) -> bool:
        """Whether its recent rejections are more likely a pattern than an accident."""
        return self._doubts.get(curated_id, 0.0) > _ODDS_AGAINST

    def discard(self, key: str) -> None:
        self._unfitted += self._trials.pop(key, None) is not None

    def record(self, key: str, trial: Trial) -> None:
        if trial.margin <= 0:
            return
        if not self.is_broken(trial.entry):
            self._trials[key] = trial
            self.keep_newest(_WINDOW_TRIALS)
        self._unfitted += 1
        agreed = (1 - self.odds.wrong[bin_of(trial.margin)]) * (1 - self.odds.judge_error)
        agreed = min(max(agreed, 1 - _BROKEN), 0.96)
        step = math.log(_BROKEN / (1 - agreed) if trial.against else (1 - _BROKEN) / agreed)
        if (level := self._doubts.get(trial.entry, 0.0) + step) > 0:
            self._doubts[trial.entry] = min(level, 1.5 * _ODDS_AGAINST)
        else:
            self._doubts.pop(trial.entry, None)

    def keep_newest(self, trials: int) -> None:
        while len(self._trials) > trials:
            del self._trials[next(iter(self._trials))]
