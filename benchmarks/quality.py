"""Replays public question sets under each policy and judge: the tables of docs/figures.md."""

import csv
import functools
import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import datasets
from krites_core import Curated, Policy, Stats
from krites_core.curation.logs import LoggedQuestion
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import replay, summarise
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import NO_ANSWER, Workload, by_protocol
from krites_core.search.embedders import embedder_named

POLICIES = {
    "race": Policy(first_ask="race"),
    "background": Policy(first_ask="background"),
    "plain": Policy.paper(0.9, queue_capacity=0),
}
# The shares of right shortlists that a judge rejects, and of the others that it approves.
ORACLES = {"oracle": (0.0, 0.0), "errs": (0.05, 0.05), "strict": (0.2, 0.02)}
JOINED = "two needs: "


class Setting(NamedTuple):
    """`faq` is one or ten (wordings an entry), small, or joined (one, with double questions)."""

    faq: str
    policy: str
    judge: str


PARTS = {
    "first-day": [Setting("ten", "background", "none"), Setting("ten", "plain", "none")],
    "background": [Setting("one", "background", "errs")],
    "race": [Setting("one", "race", "errs")],
    "oracle": [Setting("one", "background", "oracle")],
    "strict": [Setting("one", "background", "strict")],
    "joined": [Setting("joined", "background", "errs")],
    "small": [
        *(Setting("small", "background", judge) for judge in ("none", "oracle")),
        Setting("small", "race", "errs"),
    ],
}
FIGURES = {
    "recall": 1,
    "late_recall": 1,
    "curated_wrong": 2,
    "learned": 1,
    "learned_wrong": 1,
    "judge_calls": 0,
    "late_judge_calls": 0,
    "joined_served": 1,
    "true_share": 1,
    "estimate": 1,
    "low": 1,
    "high": 1,
}
"""What is printed, per 100, and with how many decimals. The last four are about `Stats.wrong`."""


def figures(workload: Workload, setting: Setting, embedder: Remembering) -> dict[str, float | None]:
    found: dict[str, float | None] = {}

    def note(stats: Stats) -> None:
        if wrong := stats.wrong:
            found.update(estimate=wrong.share, low=wrong.low, high=wrong.high)

    judge = Oracle(workload, *ORACLES[setting.judge]) if setting.judge in ORACLES else None
    outcomes = replay(workload, POLICIES[setting.policy], judge, embedder, on_end=note)
    served = [outcome.wrong for outcome in outcomes if outcome.curated]
    found["true_share"] = statistics.mean(served) if served else None
    pairs = zip(workload.stream, outcomes, strict=True)
    joined = [outcome.curated for row, outcome in pairs if (row.label or "").startswith(JOINED)]
    found["joined_served"] = statistics.mean(joined) if joined else None
    return asdict(summarise(outcomes, labelled=True)) | found


def cells(runs: Sequence[dict[str, float | None]]) -> list[str]:
    """Each figure's mean over the runs, and its range."""
    row = []
    for name, digits in FIGURES.items():
        values = [100 * value for run in runs if (value := run.get(name)) is not None]
        mean = f"{statistics.mean(values):.{digits}f}" if values else "-"
        spread = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" if values[1:] else ""
        row.append(mean + spread)
    return row


def xsid(data: Path) -> list[LoggedQuestion]:
    with (data / "xsid/en.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["text"]: row["intent"] for row in csv.DictReader(file)}
    return [LoggedQuestion(*row) for row in rows.items()]


def half_of_the_classes(log: Sequence[LoggedQuestion], seed: int) -> Workload:
    """For a set with few classes: half of those with 20 rows are entries of ten wordings."""
    dice, members = random.Random(seed), defaultdict(list)
    for row in (stream := dice.sample(log, len(log))):
        members[row.label or ""].append(row.question)
    labels = sorted(label for label, rows in members.items() if len(rows) >= 20)
    curated = [
        Curated(members[label][0], NO_ANSWER, label, phrasings=members[label][1:10])
        for label in dice.sample(labels, len(labels) // 2)
    ]
    used = {text for entry in curated for text in (entry.question, *entry.phrasings)}
    stream = [row for row in stream if row.question not in used]
    return Workload(curated, stream, {entry.id: entry.id for entry in curated})


def small_faq(log: Sequence[LoggedQuestion], seed: int) -> Workload:
    """A shop's size: 21 to 45 entries of 8 to 21 wordings, and 600 messages, 57% out of scope."""
    dice, members = random.Random(seed), defaultdict(list)
    for row in dice.sample(log, len(log)):
        members[row.label].append(row)
    curated: list[Curated] = []
    answerable: list[LoggedQuestion] = []
    for label in dice.sample(sorted(filter(None, members)), dice.randint(21, 45)):
        rows, wordings = members.pop(label), dice.randint(8, 21)
        question, *phrasings = (row.question for row in rows[:wordings])
        curated.append(Curated(question, NO_ANSWER, label, phrasings=phrasings))
        answerable += rows[wordings:]
    others = [row for rows in members.values() for row in rows]
    stream = dice.sample(answerable, 258) + dice.sample(others, 342)
    dice.shuffle(stream)
    return Workload(curated, stream, {entry.id: entry.id for entry in curated})


def with_joined(workload: Workload, seed: int) -> Workload:
    """One answerable request in ten gets a question of another class put before or after it."""
    dice, stream = random.Random(seed), list(workload.stream)
    answerable = set((workload.classes or {}).values())
    for at, row in enumerate(workload.stream):
        other = dice.choice(workload.stream)
        if row.label in answerable and other.label != row.label and dice.random() < 0.1:
            both = dice.sample([row.question.strip(), other.question.strip()], 2)
            text = " ".join(each if each[-1] in ".?!" else f"{each}." for each in both)
            stream[at] = LoggedQuestion(text, JOINED + text)
    return replace(workload, stream=stream)


def main() -> None:
    parser = datasets.parser(__doc__)
    sets = (*datasets.NAMES, "xSID")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--embedder", help="another built-in embedder's id")
    parser.add_argument("--requests", type=int, help="replay only this many of each stream")
    parser.add_argument(
        "--any-sentences",
        action="store_true",
        help="serve an entry that does not account for every sentence, to show the cost",
    )
    given = parser.parse_args()

    @functools.cache
    def load(name: str) -> tuple[list[LoggedQuestion], Remembering]:
        log = xsid(given.data) if name == "xSID" else datasets.load(name, given.data)
        embedder = embedder_named(given.embedder) if given.embedder else None
        return log, datasets.embedded(name, log, given.cache, embedder)

    def run(name: str, setting: Setting, seed: int) -> dict[str, float | None]:
        log, embedder = load(name)
        if setting.faq == "small":
            workload = (half_of_the_classes if name == "xSID" else small_faq)(log, seed)
        else:
            workload = by_protocol(log, seed, embedder, 10 if setting.faq == "ten" else 1)
        workload = replace(workload, stream=workload.stream[: given.requests])
        workload = with_joined(workload, seed) if setting.faq == "joined" else workload
        return figures(workload, setting, embedder)

    print(" | ".join(["set", *Setting._fields, *FIGURES]), "(per 100)")
    unchecked = patch("krites_core.lookup.objections.unanswered", lambda *_: None)
    with unchecked if given.any_sentences else nullcontext():
        for name in given.sets:
            for setting in (setting for part in given.parts for setting in PARTS[part]):
                if name != "xSID" or setting.faq == "small":
                    runs = [run(name, setting, seed) for seed in given.seeds]
                    print(" | ".join([name, *setting, *cells(runs)]), flush=True)


if __name__ == "__main__":
    main()
