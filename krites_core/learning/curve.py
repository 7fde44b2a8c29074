"""Tells the learner's errors from the judge's, given trials.

A prediction's chance of being wrong falls along a logistic curve as its margin grows. A judge also
turns down some share of right answers, whatever their margin. So disagreement falls to a floor,
and that floor is the judge's error. Its choices of another entry have no floor, nor do people's
verdicts. Where a person and a judge decided the same case, they measure the floor directly.

All candidate curves and floors are weighed at once, on a grid. Unlike an optimiser this cannot fail
to converge, gives the same result everywhere, and shows how much is still uncertain.
"""

import functools
import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from krites_core.learning.forecast import Result, Trial

Floats = NDArray[np.float64]

JUDGE_ERRORS = np.array([0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.13, 0.16, 0.2, 0.25])
"""The floors considered. Any more disagreement is put down to the learner."""

_STEP, _BINS = 0.025, 44
_MIDPOINTS = np.arange(-0.3, 1.55, 0.05)
_SLOPES = np.array([3, 4, 5.2, 6.5, 8, 10, 13, 18])
# The shares considered of the learner's errors where another entry is right, and not none.
_REPLACED = np.array([0.05, 0.25, 0.5])
_CONFIDENCE = 0.8
# Anyone picks the wrong entry now and then. Without this, one such verdict would bend the curve.
_SLIPS = 0.003
# A good average must not excuse the least certain hits: none may pass this many times the limit.
_WORST = 5
# Questions assumed at each margin, so that the margins not seen yet count for something.
_ASSUMED_TRAFFIC = 0.2
# How far above its own margin a rejection casts doubt. Further up, the curve is only a guess, and
# a run of questions that the FAQ cannot answer would stop all serving.
_REACH = 0.15
# A margin is enough only if this many predictions were right at it or under it. Further down, the
# curve is a guess again, and a lone approval may be the judge's error.
_VOUCHERS = 3


def bin_of(margin: float) -> int:
    return min(max(int(margin / _STEP), 0), _BINS - 1)


@functools.cache
def curves() -> Floats:
    """The chance of a wrong prediction, by curve and margin bin."""
    margins = _STEP * (np.arange(_BINS) + 0.5)
    exponents = _SLOPES[:, None, None] * (margins - _MIDPOINTS[:, None])
    chances: Floats = np.clip(1 / (1 + np.exp(exponents)), 1e-6, 1 - 1e-6)
    return chances.reshape(-1, _BINS)


@functools.cache
def _log_chances() -> list[NDArray[np.float32]]:
    """The log chance of each `Result`, by share replaced, curve, floor and bin."""
    wrong = curves()[:, None]
    against = wrong + (1 - wrong) * JUDGE_ERRORS[:, None]
    replaced = wrong * _REPLACED[:, None, None, None]
    results = 1 - against, against - replaced, replaced + _SLIPS, 1 - wrong, wrong
    return [np.log(chances, dtype=np.float32) for chances in results]


class Fit:
    """What trials with a positive margin show. `belief` is a probability by curve and floor."""

    def __init__(self, trials: Collection[Trial]) -> None:
        counts, traffic = [0] * (len(Result) * _BINS), [_ASSUMED_TRAFFIC] * _BINS
        erred = sound = 0
        for margin, result, weight, judge_erred in trials:
            at = bin_of(margin)
            counts[result * _BINS + at] += 1
            traffic[at] += weight
            if judge_erred is not None:
                erred, sound = erred + judge_erred, sound + (not judge_erred)
        checked = erred * np.log(JUDGE_ERRORS) + sound * np.log1p(-JUDGE_ERRORS)
        by_result = np.array(counts, np.float32).reshape(len(Result), _BINS)
        logs = sum(map(np.vecdot, _log_chances(), by_result), checked)
        belief = np.exp(logs - logs.max()).sum(axis=0)
        self.belief: Floats = belief / belief.sum()
        self.judge_error = float((self.belief * JUDGE_ERRORS).sum())
        self._traffic = np.array(traffic)
        self._doubted = max((at.margin + _REACH for at in trials if at.against), default=0.0)
        right = sorted(at.margin for at in trials if not at.against)
        self._vouched = right[_VOUCHERS - 1] if len(right) >= _VOUCHERS else math.inf

    def disagreement(self) -> list[float]:
        """The chance that the judge disagrees, by margin bin."""
        wrong = np.vecdot(curves().T, self.belief.sum(axis=1))
        chances: list[float] = (wrong + (1 - wrong) * self.judge_error).tolist()
        return chances

    def margins(self, max_error: float) -> tuple[float, float]:
        """Below the first, hits are shown to break `max_error`. From the second, to keep it."""
        from_the_top = (curves() * self._traffic)[:, ::-1].cumsum(axis=1)
        averages = (from_the_top / self._traffic[::-1].cumsum())[:, ::-1]
        keeps = (averages <= max_error) & (curves() <= _WORST * max_error)
        chances = np.vecdot(keeps.T, self.belief.sum(axis=1))

        def first(chance: float) -> float:
            return _STEP * int((chances >= chance).argmax()) if chances[-1] >= chance else math.inf

        return min(first(1 - _CONFIDENCE), self._doubted), max(first(_CONFIDENCE), self._vouched)
