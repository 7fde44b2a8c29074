"""Estimates how many curated answers are wrong, and how often the judge errs, from audits."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from krites_core.learning.curve import JUDGE_ERRORS, Fit, bin_of, curves
from krites_core.learning.forecast import Forecast, Result, Trial
from krites_core.policy import Policy
from krites_core.storage.records import StoredVerdict
from krites_core.stores.base import Store
from krites_core.types import Estimate, Origin

_VERDICTS = 2_000
_ENOUGH_CHECKS = 10
_Z = 1.96
_ORIGINS: tuple[Origin, ...] = ("curated", "promoted", "learned")


@dataclass(frozen=True, slots=True)
class ErrorEstimates:
    """Each is None, or absent, until something has been checked.

    wrong: the share of curated answers, of all origins, that did not answer the question.
    by_origin: the same for each origin.
    judge: the share of the judge's verdicts that people overruled. Until they have checked ten, the
        share of right answers that it seems to turn down.
    """

    wrong: Estimate | None = None
    by_origin: Mapping[str, Estimate] = field(default_factory=dict)
    judge: Estimate | None = None


class _Findings(NamedTuple):
    """What the newest verdicts show. `state` changes when they do."""

    state: object
    audits: Mapping[Origin, Sequence[Trial]]
    fit: Fit
    judge: Estimate | None


_latest: WeakKeyDictionary[Store, _Findings] = WeakKeyDictionary()


def estimate_errors(store: Store, policy: Policy, hits: Mapping[str, int]) -> ErrorEstimates:
    """Estimate from the newest verdicts. `hits` says how much each origin counts in the total."""
    state = store.erasures(), [(at, v.decided_at) for at, v in store.verdicts_before(None, 1)]
    found = _latest.get(store)
    if found is None or found.state != state:
        newest = store.verdicts_before(None, min(_VERDICTS, policy.verdict_capacity))
        found = _latest[store] = _findings(state, [verdict for _, verdict in newest])
    by_origin: dict[str, Estimate] = {
        origin: _wrong(own, found.fit) for origin, own in found.audits.items()
    }
    return ErrorEstimates(_overall(found.audits, hits, found.fit), by_origin, found.judge)


def _findings(state: object, verdicts: Sequence[StoredVerdict]) -> _Findings:
    trials, overruled = [], []
    audits: dict[str, list[Trial]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.overrules:
            overruled.append(verdict.overrules.match != verdict.match)
        forecast = Forecast.decode(verdict.forecast)
        if forecast and (trial := Trial.of(forecast, verdict)):
            if forecast.margin > 0 and not forecast.held:
                trials.append(trial)
            audits[forecast.origin].append(trial)
    fit = Fit(trials)
    checked = {origin: audits[origin] for origin in _ORIGINS if audits[origin]}
    return _Findings(state, checked, fit, _judge(trials, overruled, fit))


def _overall(
    checked: Mapping[Origin, Sequence[Trial]], hits: Mapping[str, int], fit: Fit
) -> Estimate | None:
    """Each origin's audits count as much as its hits do, or as they were sampled if it has none."""
    pooled = []
    for origin, own in checked.items():
        total = sum(audit.weight for audit in own)
        factor = (hits.get(origin) or total) / total
        pooled += [audit._replace(weight=audit.weight * factor) for audit in own]
    return _wrong(pooled, fit) if pooled else None


def _wrong(audits: Sequence[Trial], fit: Fit) -> Estimate:
    """A judge's rejection counts by the chance that it is right, and any other verdict in full."""
    weights = np.array([audit.weight for audit in audits])
    weights /= weights.sum()
    certain = 0.0
    rejected = np.zeros(curves().shape[1])
    for trial, weight in zip(audits, weights.tolist(), strict=True):
        if trial.result == Result.DISAGREED:
            rejected[bin_of(trial.margin)] += weight
        elif trial.against:
            certain += weight
    wrong = curves()[:, None]
    shares = certain + np.vecdot(wrong / (wrong + (1 - wrong) * JUDGE_ERRORS[:, None]), rejected)
    share = float((shares * fit.belief).sum())
    low, high = _wilson(share, 1 / float((weights**2).sum()))
    # Two independent doubts: which hits were audited, and which rejections were the judge's errors.
    doubt = _Z * math.sqrt(float(((shares - share) ** 2 * fit.belief).sum()))
    low, high = share - math.hypot(share - low, doubt), share + math.hypot(high - share, doubt)
    return Estimate(min(share, 1.0), max(low, 0.0), min(high, 1.0), len(audits))


def _judge(trials: Sequence[Trial], overruled: Sequence[bool], fit: Fit) -> Estimate | None:
    judged = sum(trial.result not in (Result.RIGHT, Result.WRONG) for trial in trials)
    if len(overruled) >= _ENOUGH_CHECKS or (overruled and judged < _ENOUGH_CHECKS):
        share = sum(overruled) / len(overruled)
        return Estimate(share, *_wilson(share, len(overruled)), len(overruled))
    if judged < _ENOUGH_CHECKS:
        return None
    low, high = fit.belief.sum(axis=0).cumsum().searchsorted([0.025, 0.975]).tolist()
    # A point of the grid stands for all rates up to halfway to the next.
    edges = [0.0, *((JUDGE_ERRORS[1:] + JUDGE_ERRORS[:-1]) / 2).tolist(), 0.5]
    share = fit.judge_error
    return Estimate(share, min(edges[low], share), max(edges[high + 1], share), judged)


def _wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of `count` cases."""
    slack = _Z**2 / count
    reach = math.sqrt(slack * max(share * (1 - share), 0.0) + slack**2 / 4)
    low, high = ((share + slack / 2 + sign * reach) / (1 + slack) for sign in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
