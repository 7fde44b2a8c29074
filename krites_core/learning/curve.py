"""Turns a margin into the chance that its entry is wrong, from trials.

The log odds of a wrong entry fall as the margin grows. Trials bend that line at three margins, so
what is seen at one says little about the others. A judge also turns down some share of right
answers, whatever their margin, so its rejections fall to a floor that is its own error. Its choices
of another entry have no floor, nor do people's verdicts.

All candidate curves and floors are weighed at once, on a grid. Unlike an optimiser this cannot fail
to converge, gives the same result everywhere, and shows how much is still uncertain.
"""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from krites_core.learning.forecast import Result, Trial

Floats = NDArray[np.float64]

JUDGE_ERRORS = np.array([0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3])
"""The floors considered. Any more disagreement is put down to the learner."""
MARGINS = np.arange(0.0125, 1.1, 0.025)
"""The middle of each bin."""

# The usual log odds at three margins, and how far one FAQ's may lie from them. The middle one
# sets where serving starts, and is high enough for new FAQs to keep to `max_error` with no verdict.
_KNOTS, _USUAL = (0.2, 0.55, 0.9), (-0.5, -3.0, -6.5)
_SPREAD, _CORRELATION = 1.1, 0.8
# The shares considered of wrong predictions where another entry is right, and not none.
_REPLACED = np.array([0.15, 0.4, 0.65])
# Anyone picks the wrong entry now and then. Without this, one such verdict would bend the curve.
_SLIPS = 0.002
# To serve more than at the start, it must be likely that hits keep to `max_error`: certain with no
# trials, three in four with `_FEW`, and even with many. To serve fewer, it must be this likely that
# they do not, since at first a strict judge looks much like wrong hits.
_FEW, _SURE_OF_FEWER = 600, 0.8
# Margins that fewer approvals than this have reached were never checked, so the curve is a guess.
_VOUCHERS = 3


def bin_of(margin: float) -> int:
    return min(max(int(margin / (2 * MARGINS[0])), 0), len(MARGINS) - 1)


def _usual() -> Floats:
    """The log odds of a wrong entry on other FAQs, by bin."""
    return np.asarray(np.polyval(np.polyfit(_KNOTS, _USUAL, 2), MARGINS))


@functools.cache
def _grid() -> tuple[Floats, Floats, list[NDArray[np.float32]]]:
    """The curves by bin, their log priors, and the log chance of each `Result` under them."""
    bends = np.array(list(itertools.product(np.arange(-3, 4.1, 0.5), repeat=len(_KNOTS))))
    apart = np.abs(np.subtract.outer(*[np.arange(len(_KNOTS))] * 2))
    precision = np.linalg.inv(_SPREAD**2 * _CORRELATION**apart)
    priors = -np.einsum("ci,ij,cj->c", bends, precision, bends) / 2
    kept = (priors > -12) & (np.diff(bends + _USUAL) <= 0).all(axis=1)
    shares = np.array([np.interp(MARGINS, _KNOTS, knot) for knot in np.eye(len(_KNOTS))])
    curves = 1 / (1 + np.exp(-_usual() - np.einsum("ck,kb->cb", bends[kept], shares)))
    wrong = curves[:, None]
    against = wrong + (1 - wrong) * JUDGE_ERRORS[:, None]
    replaced = wrong * _REPLACED[:, None, None, None]
    # The largest is worked out in 32 bits from the start, which spares a process memory.
    disagreed = np.subtract(against, replaced, dtype=np.float32)
    results = 1 - against, disagreed, replaced + _SLIPS, 1 - wrong, wrong
    return curves, priors[kept], [np.log(chances, dtype=np.float32) for chances in results]


class Curve:
    """What trials with a positive margin show.

    belief: a probability by candidate, which is a row of `candidates`, and by floor.
    wrong: the chance of a wrong entry, by bin.
    """

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.candidates, priors, log_chances = _grid()
        counts = [0] * (len(Result) * len(MARGINS))
        traffic, erred, sound = [0.0] * len(MARGINS), 0, 0
        right, self._doubted = [], 0.0
        for trial in trials:
            margin, result, weight, judge_erred, _, origin = trial
            if trial.against:
                self._doubted = max(self._doubted, margin)
            else:
                right.append(margin)
            at = bin_of(margin)
            counts[result * len(MARGINS) + at] += 1
            # The limit is on learned hits, so those that a threshold takes are not their traffic.
            traffic[at] += weight if origin in ("", "learned") else 0
            if judge_erred is not None:
                erred, sound = erred + judge_erred, sound + (not judge_erred)
        checked = erred * np.log(JUDGE_ERRORS) + sound * np.log1p(-JUDGE_ERRORS)
        by_result = np.array(counts, np.float32).reshape(len(Result), -1)
        logs = sum(map(np.vecdot, log_chances, by_result), priors[:, None] + checked)
        belief = np.exp(logs - logs.max()).sum(axis=0)
        self.belief: Floats = belief / belief.sum()
        self.judge_error = float((self.belief * JUDGE_ERRORS).sum())
        self.wrong: list[float] = np.vecdot(self.candidates.T, self.belief.sum(axis=1)).tolist()
        self._traffic, self._count = np.array(traffic), sum(counts)
        self._vouched = sorted(right)[_VOUCHERS - 1] if len(right) >= _VOUCHERS else math.inf

    def limit(self, max_error: float) -> float:
        """The highest chance of being wrong that a hit may have, for all to average `max_error`.

        It starts at the margin where the usual curve falls to `max_error`.
        """
        # A little traffic at every margin, so that those not seen yet count for something.
        traffic = (self._traffic + 0.2)[::-1]
        averages = ((self.candidates[:, ::-1] * traffic).cumsum(1) / traffic.cumsum())[:, ::-1]
        keeps = np.vecdot((averages <= max_error).T, self.belief.sum(axis=1))
        as_at_first = _usual() <= math.log(max_error / (1 - max_error))
        served = (keeps >= 0.5 + 0.5 * _FEW / (_FEW + self._count)) & (self._vouched <= MARGINS)
        served |= as_at_first & ((keeps > 1 - _SURE_OF_FEWER) | (self._doubted < MARGINS))
        return float(np.array(self.wrong)[served].max(initial=0))
