"""The chance that a prediction is wrong, from what verdicts have said of earlier ones.

The `Curve` describes the past, and averages over all questions. So each entry and each word also
has a level of doubt, which finds an entry whose meaning has moved, or a pattern that vectors hide,
such as "Translate this: ...". A level is a CUSUM: the log odds that a run of rejections is no
accident.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from krites_core.learning.curve import Curve
from krites_core.learning.forecast import Forecast, Trial

_WINDOW_TRIALS = 1_500
_REFIT_SHARE = 0.02
# A broken entry or word is rejected this often, and these are the log odds against one at first.
_BROKEN, _ODDS_AGAINST = 0.9, 7.0
_MOST_DOUBT, _MOST_DOUBTED = 10.0, 2_000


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
        self._trials: dict[str, tuple[Forecast, Trial]] = {}
        self._doubts: dict[str, float] = {}
        self._unfitted = 0
        self.odds = _usual_odds(max_error)

    def __len__(self) -> int:
        return len(self._trials)

    def fit(self) -> None:
        """Work out the odds again, if enough trials are new."""
        if self._unfitted > _REFIT_SHARE * len(self._trials) + 2:
            # What doubt keeps from being served says nothing about the hits, or about the judge.
            trials = (
                trial
                for forecast, trial in self._trials.values()
                if not (trial.against and self.doubt(forecast.entry, forecast.words) > 0.5)
            )
            self.odds, self._unfitted = _odds(trials, self._max_error), 0

    def doubt(self, curated_id: str, words: Iterable[str]) -> float:
        """The chance that this entry, or one of these words, no longer goes by the curve."""
        level = max(self._doubts.get(name, 0.0) for name in (_name(curated_id), *words))
        return 1 / (1 + math.exp(_ODDS_AGAINST - level)) if level else 0.0

    def discard(self, key: str) -> None:
        self._unfitted += self._trials.pop(key, None) is not None

    def record(self, key: str, forecast: Forecast, trial: Trial) -> None:
        if forecast.margin <= 0:
            return
        expected = min(max(forecast.expected, 0.04), _BROKEN)
        step = math.log(_BROKEN / expected if trial.against else (1 - _BROKEN) / (1 - expected))
        entry = _name(forecast.entry)
        # A pattern in the wording explains a rejection, so the entry is not to blame.
        worded = max((self._doubts.get(word, 0.0) for word in forecast.words), default=0.0)
        excused = trial.against and forecast.held and worded > self._doubts.get(entry, 0.0)
        for name in forecast.words if excused else (entry, *forecast.words):
            if (level := min(self._doubts.get(name, 0.0) + step, _MOST_DOUBT)) > 0:
                self._doubts[name] = level
            else:
                self._doubts.pop(name, None)
        while len(self._doubts) > _MOST_DOUBTED:
            del self._doubts[next(iter(self._doubts))]
        self._unfitted += 1
        if not forecast.held:
            # The limit is on learned hits, so those that a threshold takes are not their traffic.
            is_ours = forecast.origin in ("", "learned")
            self._trials[key] = forecast, trial if is_ours else trial._replace(weight=0.0)
            self.keep_newest(_WINDOW_TRIALS)

    def keep_newest(self, trials: int) -> None:
        while len(self._trials) > trials:
            del self._trials[next(iter(self._trials))]


def _name(curated_id: str) -> str:
    """No word has a space in it."""
    return f" {curated_id}"
