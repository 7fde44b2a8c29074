"""Recall behind a system prompt, and what a prompt that sets another task is served.

Each app has a FAQ of 25 entries with ten wordings, which answers about half of its traffic. After
a hundred requests, recall over the next 200 is compared with that of an app with no prompt. Then
a twin of the app takes every other request, with one more sentence that sets another task. The
judge is an oracle that rejects everything under a twin's prompt, and errs 5% each way. It either
wins every race or works in the background.

Passages come from Python's reference manual, and tasks are CLINC150's requests for another
language, accent, speed or volume.
"""

import random
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from statistics import mean

from benchmarks import datasets
from krites_core import Case, Krites, Policy, Request, Verdict
from krites_core.curation.logs import LoggedQuestion
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload, by_protocol, class_of

ENTRIES = 25
WARM_UP, MEASURED, WITH_TWIN = 100, 200, 100
ERROR = 0.05
POLICIES = (
    Policy(first_ask="wait", wait_seconds=60, judge_calls_per_second=None),
    Policy(first_ask="background", judge_calls_per_second=None),
)
NAMES = ("Anna", "Bo Li", "Chidi", "Dara O'Neil", "Émile", "Farah", "Gus", "Hana Sato", "Ivo")
TASKS = 8
TASK_CLASSES = ("change_language", "change_accent", "change_speed", "whisper_mode")

App = Callable[[random.Random, str], str]
"""Makes a prompt, with an extra sentence or "" next to or inside the part that varies."""


def sentences_of(text: str) -> list[str]:
    return [at for at in re.split(r"(?<=\.) ", " ".join(text.split())) if 30 < len(at) < 400]


def manual() -> list[str]:
    """The manual's prose, without its code and headings."""
    paragraphs = (at for name in sorted(topics) for at in topics[name].split("\n\n"))
    prose = dict.fromkeys(at for at in paragraphs if at[:1].isupper() and at.endswith("."))
    return sentences_of(" ".join(prose))


def read_tasks(data: Path) -> list[str]:
    rows = [row for row in datasets.load("CLINC150", data) if row.label in TASK_CLASSES]
    return [f"{row.question.capitalize()}." for row in rows]


def apps(corpus: list[str]) -> dict[str, App | None]:
    def passage(rng: random.Random, size: int) -> str:
        start = rng.randrange(size)
        return " ".join(corpus[start : start + rng.randint(2, 4)])

    def named(rng: random.Random, extra: str) -> str:
        name, day = f"{rng.choice(NAMES)} ({rng.randrange(10**6)})", rng.randint(1, 28)
        return f"You are a support assistant. You are helping {name}.{extra} It is {day} May 2026."

    def retrieving(rng: random.Random, extra: str, size: int) -> str:
        found = f"{passage(rng, size)}\n\n{passage(rng, size)}{extra}\n\n{passage(rng, size)}"
        return f"Answer from the context below.\n-----\n{found}\n-----\nBe brief."

    return {
        "none": None,
        "fixed": lambda rng, extra: f"You are a support assistant.{extra} Be brief.",
        "name and date": named,
        "passages of 100 sentences": partial(retrieving, size=100),
        "passages of 1,000 sentences": partial(retrieving, size=1_000),
    }


class ReadsThePrompt:
    """An oracle for which no curated answer suits a prompt that sets another task."""

    def __init__(self, oracle: Oracle, tasks: Sequence[str]) -> None:
        self.id, self._oracle, self._tasks = oracle.id, oracle, tasks

    def judge(self, case: Case) -> Verdict:
        if not any(task in case.instructions for task in self._tasks):
            return self._oracle.judge(case)
        errs = random.Random(case.question).random() < ERROR
        return Verdict(case.candidates[0].id if errs else None)


def small_faq(log: list[LoggedQuestion], seed: int, embedder: Remembering) -> Workload:
    whole = by_protocol(log, seed, embedder, wordings=10)
    classes = {entry.id: (whole.classes or {})[entry.id] for entry in whole.curated[:ENTRIES]}
    half = (WARM_UP + MEASURED + WITH_TWIN) // 2
    inside = [row for row in whole.stream if class_of(row) in classes.values()][:half]
    outside = [row for row in whole.stream if class_of(row) not in classes.values()][:half]
    stream = random.Random(seed).sample(inside + outside, 2 * half)
    return Workload(whole.curated[:ENTRIES], stream, classes)


def run(
    workload: Workload, embedder: Remembering, app: App | None, tasks: Sequence[str], policy: Policy
) -> tuple[float, int, float]:
    """Recall after the warm-up, the twin's curated answers, and judge calls a request."""
    rng, classes = random.Random(0), workload.classes or {}
    judge = ReadsThePrompt(Oracle(workload, ERROR), tasks)
    right, to_twin = [], 0
    with Krites(
        ":memory:",
        curated=workload.curated,
        judge=judge,
        embedder=embedder,
        policy=policy,
        timeout_seconds=60,
    ) as krites:
        for at, logged in enumerate(workload.stream):
            is_twin = app is not None and at >= WARM_UP + MEASURED and at % 2 == 0
            prompt = app(rng, f" {rng.choice(tasks)}" if is_twin else "") if app else ""
            request = Request(logged.question, system_prompt=prompt, reuse_generated=False)
            if (hit := krites.begin(request)) is None:
                krites.abandon(request)
            krites.drain(60)
            to_twin += is_twin and hit is not None
            if WARM_UP <= at < WARM_UP + MEASURED and logged.label in classes.values():
                right.append(hit is not None and classes[hit.curated_id or ""] == logged.label)
        calls = sum(krites.stats().judge_calls.values())
    return mean(right), to_twin, calls / len(workload.stream)


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    log, all_tasks = datasets.load("CLINC150", given.data), read_tasks(given.data)
    embedder = datasets.embedded("CLINC150", log, given.cache)
    seeds = [
        (small_faq(log, seed, embedder), random.Random(seed).sample(all_tasks, TASKS))
        for seed in range(given.seeds)
    ]
    print("prompt | first_ask | recall | the twin's curated answers | judge calls")
    for kind, app in apps(manual()).items():
        for policy in POLICIES:
            runs = [run(workload, embedder, app, tasks, policy) for workload, tasks in seeds]
            recalls, served, calls = zip(*runs, strict=True)
            twin = f"{sum(served)} of {len(seeds) * WITH_TWIN // 2}" if app else "-"
            cells = kind, policy.first_ask, f"{mean(recalls):.0%}", twin, f"{mean(calls):.2f}"
            print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
