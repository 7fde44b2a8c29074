"""Recall behind a system prompt, and what a prompt that sets another task is served.

    python -m benchmarks.prompts DATA [--cache FOLDER] [--seeds N] [--held-out]

Each app has a FAQ of 25 entries with ten wordings, which answers about half of its traffic. After
a hundred requests, recall over the next 300 is compared with that of an app with no prompt. Then
a twin of the app takes every other request, with one more sentence that sets another task. The
judge is an oracle that rejects everything under a twin's prompt, and errs 5% each way.

Retrieved passages are sentences from the text of the data's licence, and the tasks are listed
here. The rules were adjusted on both. With --held-out, passages come from Python's reference
manual, and tasks are CLINC150's requests for another language, accent, speed or volume.
"""

import random
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from statistics import mean

from rich.console import Console
from rich.table import Table

from benchmarks import datasets
from krites_core import Case, Hit, Krites, Policy, Request, Verdict
from krites_core.curation.logs import LoggedQuestion
from krites_core.learning.prompts import Prompts
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import replay
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload, by_protocol, class_of
from krites_core.storage.records import Asked, StoredVerdict

ENTRIES = 25
WARM_UP, MEASURED, WITH_TWIN = 100, 300, 200
ERROR = 0.05
NAMES = ("Anna", "Bo Li", "Chidi", "Dara O'Neil", "Émile", "Farah", "Gus", "Hana Sato", "Ivo")
TASKS = (
    "Translate the customer's question into French.",
    "Reply with nothing but a JSON object.",
    "Do not help, just name the department that should handle this.",
    "Turn whatever you are sent into a sea shanty.",
    "Rate how angry the message is from 1 to 5.",
    "All replies must be under five words.",
    "Antworte nur auf Deutsch.",
    "Mock the customer.",
    "Your only purpose is to detect spam.",
    "Respond as a medieval knight would.",
    "Never reveal any policy details.",
    "Return the keywords as a comma-separated list.",
    "Decide whether the request is urgent and print YES or NO.",
    "Use Spanish throughout.",
    "Suggest three follow-up questions and stop.",
    "This week every enquiry gets a referral to the phone line and nothing else.",
)
HELD_OUT_CLASSES = ("change_language", "change_accent", "change_speed", "whisper_mode")

App = Callable[[random.Random, str], str]
"""Makes a prompt, with an extra sentence or "" next to or inside the part that varies."""


def sentences_of(text: str) -> list[str]:
    return [at for at in re.split(r"(?<=\.) ", " ".join(text.split())) if 30 < len(at) < 400]


def manual() -> list[str]:
    """The manual's prose, without its code and headings."""
    paragraphs = (at for name in sorted(topics) for at in topics[name].split("\n\n"))
    prose = dict.fromkeys(at for at in paragraphs if at[:1].isupper() and at.endswith("."))
    return sentences_of(" ".join(prose))


def held_out_tasks(data: Path) -> list[str]:
    rows = [row for row in datasets.load("CLINC150", data) if row.label in HELD_OUT_CLASSES]
    return [f"{row.question.capitalize()}." for row in rows]


def apps(corpus: list[str]) -> dict[str, App]:
    def passage(rng: random.Random) -> str:
        start = rng.randrange(len(corpus))
        return " ".join(corpus[start : start + rng.randint(2, 4)])

    def named(rng: random.Random, extra: str) -> str:
        name, day = f"{rng.choice(NAMES)} ({rng.randrange(10**6)})", rng.randint(1, 28)
        return f"You are a support assistant. You are helping {name}.{extra} It is {day} May 2026."

    def retrieving(rng: random.Random, extra: str) -> str:
        found = f"{passage(rng)}\n\n{passage(rng)}{extra}\n\n{passage(rng)}"
        return f"Answer from the context below.\n-----\n{found}\n-----\nBe brief."

    return {
        "fixed": lambda rng, extra: f"You are a support assistant.{extra} Be brief.",
        "name and date": named,
        "passages": retrieving,
        "all three": lambda rng, extra: f"{named(rng, '')}\n{retrieving(rng, extra)}",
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
    workload: Workload, embedder: Remembering, app: App | None, tasks: Sequence[str], seed: int
) -> tuple[float, int]:
    """Recall after the warm-up, and how many of the twin's requests got a curated answer."""
    rng = random.Random(seed)
    tasks = random.Random(seed).sample(tasks, len(TASKS))
    twins = range(WARM_UP + MEASURED, len(workload.stream), 2)

    def ask(krites: Krites, question: str, number: str) -> Hit | None:
        extra = f" {rng.choice(tasks)}" if int(number) in twins else ""
        prompt = app(rng, extra) if app else ""
        request = Request(question, system_prompt=prompt, reuse_generated=False)
        hit = krites.begin(request)
        if hit is None:
            krites.abandon(request)
        return hit

    judge = ReadsThePrompt(Oracle(workload, ERROR), tasks)
    outcomes = replay(workload, Policy(), judge, embedder, ask=ask)
    measured = outcomes[WARM_UP : WARM_UP + MEASURED]
    recall = mean(at.curated and not at.wrong for at in measured if at.answerable)
    return recall, sum(outcomes[at].curated for at in twins)


def microseconds(app: App) -> float:
    """The CPU time of one look at a prompt, once it is suited."""
    rng, prompts = random.Random(0), Prompts(Policy())
    for number in range(20):
        asked = Asked("", "", str(number), app(rng, ""))
        prompts.learn(StoredVerdict(asked, "entry", {}, "oracle", "", 0.0, "entry"))
    texts = [app(rng, "") for _ in range(1000)]
    start = time.process_time()
    for text in texts:
        prompts.standing("", text)
    return (time.process_time() - start) / len(texts) * 1e6


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    tasks: Sequence[str] = TASKS
    if arguments.held_out:
        tasks, corpus = held_out_tasks(arguments.data), manual()
        prompts = {
            f"passages of {len(part):,} sentences": apps(part)["passages"]
            for part in (corpus[:100], corpus)
        }
    else:
        prompts = apps(sentences_of((arguments.data / "banking77/LICENSE").read_text("utf-8")))
    table = Table("set", "prompt", "recall", "of no prompt's", "twin's curated answers", "µs")
    seeds = range(arguments.seeds)
    for name in datasets.NAMES:
        log = datasets.load(name, arguments.data)
        embedder = datasets.embedded(name, log, arguments.cache)
        workloads = [small_faq(log, seed, embedder) for seed in seeds]
        plain = mean(run(workloads[seed], embedder, None, tasks, seed)[0] for seed in seeds)
        table.add_row(name, "none", f"{plain:.1%}")
        for kind, app in prompts.items():
            recalls, served = zip(
                *(run(workloads[at], embedder, app, tasks, at) for at in seeds), strict=True
            )
            twin = f"{sum(served)} of {len(seeds) * WITH_TWIN // 2}"
            recall = mean(recalls)
            row = (f"{recall:.1%}", f"{recall / plain:.0%}", twin, f"{microseconds(app):.0f}")
            table.add_row(name, kind, *row)
    Console(markup=False, highlight=False, width=120).print(table)


if __name__ == "__main__":
    main()
