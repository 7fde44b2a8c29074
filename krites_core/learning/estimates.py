"""Estimates how many curated answers are wrong, and how often the judge errs, from audits."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from krites_core.learning.curve import JUDGE_ERRORS, MARGINS, Curve, bin_of
from krites_core.learning.forecast import Result, Trial
from krites_core.learning.reliability import Reliability
from krites_core.storage.records import PERSON, StoredVerdict
from krites_core.storage.store import Store
from krites_core.types import Estimate

_VERDICTS = 2_000
_ENOUGH_CHECKS = 30
_WIDEST = 0.1
_Z = 1.96


@dataclass(frozen=True, slots=True)
class ErrorEstimates:
    """An estimate is None, or absent, until its interval means something.

    wrong: the share of curated answers, of all origins, that did not answer the question.
    by_origin: the same for each origin.
    judge: the share of the judge's verdicts that people overruled, of those that they checked.
    reviewed, reviewed_wrong: the served answers that people decided, and those that they ruled out.
    """

    wrong: Estimate | None
    by_origin: Mapping[str, Estimate]
    judge: Estimate | None
    reviewed: int
    reviewed_wrong: int


class _Findings(NamedTuple):
    """What the newest verdicts show. `state` changes when they do."""

    state: object
    audits: Mapping[str, Sequence[Trial]]
    curve: Curve
    judge: Estimate | None
    ruled_out: Sequence[bool]


_latest: WeakKeyDictionary[Store, _Findings] = WeakKeyDictionary()


def estimate_errors(store: Store, hits: Mapping[str, int]) -> ErrorEstimates:
    """Estimate from the newest verdicts. `hits` says how much each origin counts in the total."""
    state = store.erasures(), [(at, v.decided_at) for at, v in store.verdicts_before(None, 1)]
    found = _latest.get(store)
    if found is None or found.state != state:
        newest = store.verdicts_before(None, _VERDICTS)
        found = _latest[store] = _findings(state, [verdict for _, verdict in newest])
    by_origin, pooled = {}, []
    for origin, own in found.audits.items():
        if estimate := _if_telling(_wrong(own, found.curve)):
            by_origin[origin] = estimate
        # Each origin's audits count as much as its hits do, or as they were sampled if it has none.
        total = sum(audit.weight for audit in own)
        pooled += [
            at._replace(weight=at.weight * (hits.get(origin) or total) / total) for at in own
        ]
    wrong = _wrong(pooled, found.curve) if pooled else None
    # People also look at answers that were no spot check. What they found there is the least.
    served = sum(count for origin, count in hits.items() if origin != "generated")
    if wrong and (least := sum(found.ruled_out) / max(served, len(found.ruled_out), 1)):
        share, low, high = (max(at, least) for at in (wrong.share, wrong.low, wrong.high))
        wrong = Estimate(share, low, high, wrong.checked)
    reviewed = len(found.ruled_out), sum(found.ruled_out)
    return ErrorEstimates(_if_telling(wrong), by_origin, _if_telling(found.judge), *reviewed)


def _if_telling(estimate: Estimate | None) -> Estimate | None:
    """The estimate, if its interval is ten points wide at most, or no wider than the share."""
    if estimate is None or estimate.checked < _ENOUGH_CHECKS:
        return None
    return estimate if estimate.high - estimate.low <= max(_WIDEST, estimate.share) else None


def _findings(state: object, verdicts: Sequence[StoredVerdict]) -> _Findings:
    overruled, ruled_out = [], []
    reliability = Reliability(max_error=0.5)  # It only chooses the trials, so any limit will do.
    audits: dict[str, list[Trial]] = defaultdict(list)
    for verdict in reversed(verdicts):
        if verdict.overrules:
            overruled.append(verdict.overrules.match != verdict.match)
        if verdict.judge == PERSON and verdict.audits:
            ruled_out.append(verdict.match != verdict.audits)
        if trial := Trial.of(verdict):
            reliability.record(verdict.asked.key, trial)
            if trial.origin:
                audits[trial.origin].append(trial)
    return _Findings(state, audits, Curve(reliability.trials()), share_of(overruled), ruled_out)


def _wrong(audits: Sequence[Trial], curve: Curve) -> Estimate:
    """A judge's rejection counts by the chance that it is right, and any other verdict in full."""
    weights = np.array([audit.weight for audit in audits], float)
    weights /= weights.sum()
    certain = 0.0
    rejected = np.zeros(len(MARGINS))
    for trial, weight in zip(audits, weights.tolist(), strict=True):
        if trial.result == Result.DISAGREED:
            rejected[bin_of(trial.margin)] += weight
        elif trial.against:
            certain += weight
    wrong = curve.candidates[:, None]
    shares = certain + np.vecdot(wrong / (wrong + (1 - wrong) * JUDGE_ERRORS[:, None]), rejected)
    share = float((shares * curve.belief).sum())
    low, high = _wilson(share, 1 / float((weights**2).sum()))
    # Two independent doubts: which hits were audited, and which rejections were the judge's errors.
    doubt = _Z * math.sqrt(float(((shares - share) ** 2 * curve.belief).sum()))
    low, high = share - math.hypot(share - low, doubt), share + math.hypot(high - share, doubt)
    return Estimate(min(share, 1.0), max(low, 0.0), min(high, 1.0), len(audits))


def share_of(checks: Sequence[bool]) -> Estimate | None:
    """The share that are true, with its interval."""
    if not checks:
        return None
    share = sum(checks) / len(checks)
    return Estimate(share, *_wilson(share, len(checks)), len(checks))


def _wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of `count` cases."""
    slack = _Z**2 / count
    reach = math.sqrt(slack * max(share * (1 - share), 0.0) + slack**2 / 4)
    low, high = ((share + slack / 2 + sign * reach) / (1 + slack) for sign in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
