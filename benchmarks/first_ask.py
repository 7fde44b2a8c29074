"""What the first asker gets under each `first_ask`, with a stand-in model and an oracle judge.

The paper's protocol with ten wordings, through the calls that the async wrappers make. Requests
arrive at a fixed rate, and the model and the judge each take a fixed time, so a miss's extra time
is the cache's. The judge has no limits. With --rate 0 each request follows the last one's answer,
which gives the recall of "wait" on a machine of any speed.
"""

import asyncio
import time
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import datasets
from krites_core import Case, Embedder, Krites, Policy, Request, Verdict
from krites_core.adapter import Race
from krites_core.curation.logs import LoggedQuestion
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.workload import Workload, by_protocol

MODES = ("background", "race", "wait")


@dataclass(frozen=True)
class Timing:
    requests_per_second: float
    model_seconds: float
    judge_seconds: float


class SlowOracle:
    id = "oracle"

    def __init__(self, workload: Workload, seconds: float) -> None:
        self._oracle, self._seconds = Oracle(workload), seconds

    def judge(self, case: Case) -> Verdict:
        time.sleep(self._seconds)
        return self._oracle.judge(case)


async def play(krites: Krites, workload: Workload, timing: Timing) -> str:
    """One row of the table."""
    classes, finished = workload.classes or {}, 0

    async def model() -> str:
        nonlocal finished
        await asyncio.sleep(timing.model_seconds)
        finished += 1
        return "The model's answer."

    served: list[bool] = []
    misses: list[float] = []

    async def ask(logged: LoggedQuestion) -> None:
        started, request = time.perf_counter(), Request(logged.question)
        if (hit := await krites.abegin(request)) is None:
            race = Race(krites, request)
            if answer := await race.arun(model):
                await krites.afinish(request, answer)
                misses.append(time.perf_counter() - started)
            hit = race.hit
        if hit and hit.curated_id:
            served.append(classes[hit.curated_id] == logged.label)

    started = time.perf_counter()
    async with asyncio.TaskGroup() as tasks:
        for number, request in enumerate(workload.stream):
            if rate := timing.requests_per_second:
                await asyncio.sleep(started + number / rate - time.perf_counter())
                tasks.create_task(ask(request))
            else:
                await ask(request)

    requests, curated = len(workload.stream), set(classes.values())
    answerable = sum(request.label in curated for request in workload.stream)
    median, p99 = np.percentile(misses, [50, 99]) * 1_000
    return (
        f"{sum(served) / answerable:.1%} | {served.count(False) / requests:.2%} | "
        f"{sum(krites.stats().judge_calls.values()) / requests:.2f} | {finished / requests:.2f} | "
        f"{median:,.0f} ms | {p99:,.0f} ms"
    )


def measure(workload: Workload, embedder: Embedder, mode: str, timing: Timing) -> str:
    policy = Policy(
        first_ask=mode,  # type: ignore[arg-type]
        judge_calls_per_day=None,
        judge_calls_per_second=None,
        judge_concurrency=64,
    )
    judge = SlowOracle(workload, timing.judge_seconds)
    with Krites(
        ":memory:", curated=workload.curated, judge=judge, embedder=embedder, policy=policy
    ) as krites:
        return asyncio.run(play(krites, workload, timing))


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--requests", type=int, help="only the start of the stream")
    parser.add_argument(
        "--rate", type=float, default=30, help="requests a second; 0 for one at a time"
    )
    parser.add_argument("--model-seconds", type=float, default=1.0)
    parser.add_argument("--judge-seconds", type=float, default=0.4)
    arguments = parser.parse_args()
    timing = Timing(arguments.rate, arguments.model_seconds, arguments.judge_seconds)

    print("| set | first_ask | recall | wrong | judge calls | model calls | miss | miss, p99 |")
    for name in arguments.sets:
        log = datasets.load(name, arguments.data)
        embedder = datasets.embedded(name, log, arguments.cache)
        whole = by_protocol(log, 0, embedder, wordings=10)
        workload = replace(whole, stream=whole.stream[: arguments.requests])
        for mode in arguments.modes:
            print(f"| {name} | {mode} | {measure(workload, embedder, mode, timing)} |", flush=True)


if __name__ == "__main__":
    main()
