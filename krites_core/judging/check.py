"""Tries a judge on cases whose right verdict is known, and adds up how it did."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from krites_core.errors import AbstentionError, JudgeError, describe
from krites_core.judging.asking import ask
from krites_core.judging.trials import KINDS, KnownCase
from krites_core.learning.estimates import share_of
from krites_core.monitoring.prices import Prices, cost
from krites_core.types import Estimate, Judge, Usage


@dataclass(frozen=True, slots=True)
class TrialResult:
    """One trial's outcome: right, wrong approval, wrong rejection, failed or abstained."""

    trial: KnownCase
    outcome: str
    picked: str | None
    reason: str
    usage: Usage | None
    seconds: float
    lasting: bool = False


@dataclass(frozen=True, slots=True)
class Mistake:
    """A verdict that differs from the known one. `expected` and `picked` are curated ids."""

    kind: str
    question: str
    instructions: str
    expected: str | None
    picked: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class Scorecard:
    """How a judge did. A share is None if no case could show it.

    wrong_approvals: of the verdicts on cases that no candidate answers.
    wrong_rejections, wrong_entries: of the verdicts on cases that one candidate answers.
    failures: of all calls. kinds: by kind of case, the count of each outcome.
    no_verdict: the count of each cause of a failure or an abstention.
    dollars: None if the judge reports no tokens, or its model has no known price.
    """

    judge: str
    calls: int
    wrong_approvals: Estimate | None
    wrong_entries: Estimate | None
    wrong_rejections: Estimate | None
    failures: Estimate | None
    abstentions: int
    kinds: dict[str, dict[str, int]]
    no_verdict: dict[str, int]
    median_seconds: float | None
    input_tokens: int
    output_tokens: int
    dollars: float | None
    mistakes: list[Mistake]


def run_trials(
    judge: Judge,
    trials: Sequence[KnownCase],
    concurrency: int,
    progress: Callable[[int, int], None],
) -> list[TrialResult]:
    """One call for each trial. It stops early at a failure that later calls would repeat."""
    # The first goes alone, so that a wrong key or model name costs one call.
    results = [_try(judge, trial) for trial in trials[:1]]
    with ThreadPoolExecutor(concurrency) as pool:
        for start in range(1, len(trials), concurrency):
            if any(result.lasting for result in results[-concurrency:]):
                break
            results += pool.map(lambda each: _try(judge, each), trials[start : start + concurrency])
            progress(len(results), len(trials))
    return results


def _try(judge: Judge, trial: KnownCase) -> TrialResult:
    started = time.monotonic()
    try:
        verdict = ask(judge, trial.case, lambda early: None)  # Streamed, as an app's calls are.
    except Exception as error:
        outcome = "abstained" if isinstance(error, AbstentionError) else "failed"
        known = error if isinstance(error, JudgeError) else JudgeError(describe(error))
        seconds = time.monotonic() - started
        return TrialResult(trial, outcome, None, str(known), known.usage, seconds, known.permanent)
    outcome = "wrong rejection" if verdict.match is None else "wrong approval"
    if verdict.match == trial.expected:
        outcome = "right"
    seconds = time.monotonic() - started
    return TrialResult(trial, outcome, verdict.match, str(verdict.reason), verdict.usage, seconds)


def add_up(judge_id: str, results: Sequence[TrialResult], prices: Prices) -> Scorecard:
    undecided = [each for each in results if each.outcome in ("failed", "abstained")]
    decided = [each for each in results if each.outcome not in ("failed", "abstained")]
    answerable = [each for each in decided if each.trial.expected is not None]
    unanswerable = [each for each in decided if each.trial.expected is None]
    usages = [each.usage for each in results if each.usage]
    costs = [cost(usage, prices) for usage in usages]
    kinds = {
        kind: dict(Counter(each.outcome for each in results if each.trial.kind == kind))
        for kind in KINDS
    }
    return Scorecard(
        judge=judge_id,
        calls=len(results),
        wrong_approvals=_share("wrong approval", unanswerable),
        wrong_entries=_share("wrong approval", answerable),
        wrong_rejections=_share("wrong rejection", answerable),
        failures=_share("failed", results),
        abstentions=sum(each.outcome == "abstained" for each in results),
        kinds={kind: outcomes for kind, outcomes in kinds.items() if outcomes},
        no_verdict=dict(Counter(each.reason for each in undecided).most_common()),
        median_seconds=statistics.median(each.seconds for each in decided) if decided else None,
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        dollars=sum(filter(None, costs)) if costs and None not in costs else None,
        mistakes=[_mistake(each) for each in decided if each.outcome != "right"],
    )


def _mistake(result: TrialResult) -> Mistake:
    trial, case = result.trial, result.trial.case
    return Mistake(
        trial.kind, case.question, case.instructions, trial.expected, result.picked, result.reason
    )


def _share(outcome: str, results: Sequence[TrialResult]) -> Estimate | None:
    return share_of([each.outcome == outcome for each in results])
