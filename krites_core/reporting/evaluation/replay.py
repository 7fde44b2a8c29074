"""Sends a workload through a real cache, and keeps what happened to each request.

The judge has no limits, wins every race and finishes before the next request, and nothing expires.
So a run repeats exactly, and shows the most that a policy can get from that judge.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from krites_core.cache import Krites
from krites_core.curation.catalog import Progress
from krites_core.errors import KritesError
from krites_core.judging.worker import Worker
from krites_core.monitoring.stats import Stats
from krites_core.policy import Policy
from krites_core.reporting.evaluation.workload import Workload, class_of
from krites_core.types import Case, Embedder, Hit, Judge, Origin, Verdict

_PROGRESS_EVERY = 50
MAX_FAILURES_IN_A_ROW = 20
_TIMEOUT_SECONDS = 120

Ask = Callable[[Krites, str, str], Hit | None]
"""Takes a cache, a question and an answer. It looks the question up, and on a miss stores that."""


class Replayed(NamedTuple):
    """`wrong` and `answerable` (a curated answer exists) are False if the log has no classes."""

    origin: Origin | None
    curated_id: str | None
    wrong: bool
    answerable: bool
    judge_calls: int

    @property
    def curated(self) -> bool:
        return self.curated_id is not None


@dataclass(frozen=True)
class Summary:
    """Shares of requests, or None where unknown.

    ceiling: requests that have a curated answer. recall: how many of those got it.
    curated_wrong: requests that got a wrong curated answer. learned_wrong: a share of learned hits.
    judge_calls: per request. Figures that are "late" cover the last quarter of the requests.
    """

    requests: int
    hits: float
    curated: float
    learned: float
    judge_calls: float
    wrong: float | None = None
    learned_wrong: float | None = None
    ceiling: float | None = None
    late_recall: float | None = None
    recall: float | None = None
    curated_wrong: float | None = None
    late_judge_calls: float = 0.0


def policies(threshold: float, max_error: float, base: Policy) -> Mapping[str, Policy]:
    """The policies to compare, by name. "plain" has no queue, so nothing is ever judged."""
    return {
        "plain": Policy.paper(threshold, queue_capacity=0),
        "paper": Policy.paper(threshold),
        "default": base,
        "learned": replace(base, max_error=max_error),
    }


def ask_directly(krites: Krites, question: str, answer: str) -> Hit | None:
    hit = krites.lookup(question)
    if hit is None:
        krites.update(question, answer)
    return hit


def replay(
    workload: Workload,
    policy: Policy,
    judge: Judge | None,
    embedder: Embedder,
    *,
    progress: Progress | None = None,
    ask: Ask = ask_directly,
    on_end: Callable[[Stats], None] | None = None,
) -> list[Replayed]:
    """One outcome for each request. Raises `KritesError` if the cache or the judge fails.

    `on_end` is given the cache's own statistics, which know nothing of the classes.
    """
    stream, classes = workload.stream, workload.classes or {}
    answerable = set(classes.values())
    policy = replace(
        policy,
        ttl_seconds=None,
        judge_calls_per_day=None,
        judge_calls_per_second=None,
        served_capacity=0,
    )
    outcomes = []
    with Krites(
        ":memory:",
        curated=workload.curated,
        judge=None,
        embedder=embedder,
        policy=policy if judge else replace(policy, queue_capacity=0),
        timeout_seconds=_TIMEOUT_SECONDS,
    ) as krites:
        judging = _Judging(krites, judge) if judge else None
        for at, request in enumerate(stream):
            # A generated answer is the number of the request that it was written for.
            hit = ask(krites, request.question, str(at))
            calls = judging.finish() if judging else 0
            krites._runtime.store.trim()  # The paper's LRU is never over its capacity.
            if hit is None and judging and judging.approved and policy.first_ask != "background":
                found = ask(krites, request.question, str(at))
                hit = found if found and found.curated_id else None
            origin, source = (hit.origin, hit.curated_id) if hit else (None, None)
            wanted, wrong = class_of(request), False
            if hit and workload.classes is not None:
                got = classes.get(source) if source else class_of(stream[int(hit.answer)])
                wrong = got != wanted
            outcomes.append(Replayed(origin, source, wrong, wanted in answerable, calls))
            if progress and (len(outcomes) % _PROGRESS_EVERY == 0 or at + 1 == len(stream)):
                progress(len(outcomes), len(stream))
        # A fault reads as a miss, and must not pass for a result.
        stats = krites.stats()
        if stats.faults:
            raise KritesError(f"the replay is void, as the cache had faults: {dict(stats.faults)}")
    if on_end:
        on_end(stats)
    return outcomes


def summarise(outcomes: Sequence[Replayed], *, labelled: bool) -> Summary:
    late = outcomes[len(outcomes) * 3 // 4 :]
    summary = Summary(
        requests=len(outcomes),
        hits=_mean([o.origin is not None for o in outcomes]) or 0.0,
        curated=_mean([o.curated for o in outcomes]) or 0.0,
        learned=_mean([o.origin == "learned" for o in outcomes]) or 0.0,
        judge_calls=_mean([o.judge_calls for o in outcomes]) or 0.0,
        late_judge_calls=_mean([o.judge_calls for o in late]) or 0.0,
    )
    if not labelled:
        return summary
    return replace(
        summary,
        wrong=_mean([o.wrong for o in outcomes]),
        learned_wrong=_mean([o.wrong for o in outcomes if o.origin == "learned"]),
        ceiling=_mean([o.answerable for o in outcomes]),
        late_recall=_mean([o.curated and not o.wrong for o in late if o.answerable]),
        recall=_mean([o.curated and not o.wrong for o in outcomes if o.answerable]),
        curated_wrong=_mean([o.curated and o.wrong for o in outcomes]),
    )


def _mean(values: Sequence[int]) -> float | None:
    return sum(values) / len(values) if values else None


class _Judging:
    """Runs the cache's worker on this thread. Switching threads would double a replay's time."""

    def __init__(self, krites: Krites, judge: Judge) -> None:
        self.id, self._judge, self._runtime = judge.id, judge, krites._runtime
        self._worker = self._new_worker()
        self._calls = self._failures_in_a_row = 0
        self.approved = False

    def _new_worker(self) -> Worker:
        return Worker(self, self._runtime.shortlist, self._runtime.monitor, self._runtime.clock)

    def judge(self, case: Case) -> Verdict:
        self._calls += 1
        self._failures_in_a_row += 1
        verdict = self._judge.judge(case)
        self._failures_in_a_row = 0
        self.approved |= verdict.match is not None
        return verdict

    def finish(self) -> int:
        """Judge what is due, learn from it, and count the calls. Failed ones come again later."""
        self._calls, self.approved = 0, False
        self._worker.work_off()
        if self._worker.paused or self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise KritesError("the judge stopped giving verdicts, so the replay is void")
        if self._worker.failing:
            # A new worker skips the back-off, during which hundreds of requests would go unjudged.
            self._worker = self._new_worker()
        if self._calls:
            self._runtime.learn()
        return self._calls
