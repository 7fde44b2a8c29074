"""Recall on later turns of a conversation, and how many follow-ups get a curated answer.

    python -m benchmarks.conversations DATA [--cache FOLDER] [--requests N]

Conversations of three questions are assembled from a labelled set. The judge is an oracle that
says that each of the set's questions stands alone, and that no follow-up does. Follow-ups are
mixed in, of three kinds in equal parts:

    stock: "how much is it?" and the like. No entry answers them.
    pronoun: a question of the set with "my card" or the like replaced by "it".
    cut short: the same with nothing in its place, so that no word points back.

The last two keep their question's class, so the oracle approves the entry: the hard case.
"""

import random
import re
from collections import defaultdict
from dataclasses import replace
from statistics import mean

from rich.console import Console
from rich.table import Table

from benchmarks import datasets
from krites_core import Case, Hit, Krites, Policy, Request, Verdict
from krites_core.curation.logs import LoggedQuestion
from krites_core.language import is_opening
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import replay
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload, by_protocol
from krites_core.text import normalise

TURNS = 3
FOLLOW_UP_SHARE = 0.25
STOCK = (
    "how much is it?", "And how long does that take?", "what about abroad?", "Is there a fee?",
    "why?", "can I cancel it", "and the other one?", "Where do I find that?", "is it free",
    "What if it doesn't work?", "how do I do that", "for two people", "Can I do it online?",
    "when will it arrive", "what's the limit?", "No, the old one", "Can you change it?",
    "how about tomorrow", "Which is cheaper?", "Do I have to pay extra?",
)  # fmt: skip
# The subject of a short question, with which it ends.
_SUBJECT = re.compile(r"^((?:\S+ ){2,7})(?:my|the|an?) \w+(?: \w+)?[?.]?$")


class StandsAlone:
    """An oracle that also knows which questions are follow-ups."""

    def __init__(self, oracle: Oracle, follow_ups: set[str]) -> None:
        self.id, self._oracle, self._follow_ups = oracle.id, oracle, follow_ups

    def judge(self, case: Case) -> Verdict:
        verdict = self._oracle.judge(case)
        alone = verdict.match is not None and case.question not in self._follow_ups
        return replace(verdict, stands_alone=alone)


def conversations(rows: list[LoggedQuestion], seed: int) -> list[tuple[str, LoggedQuestion]]:
    """Each request with its kind: "first", "later", or a kind of follow-up."""
    rng = random.Random(seed)
    whole = {normalise(row.question).lower().rstrip("?.") for row in rows}
    stems = [(match[1], row.label) for row in rows if (match := _SUBJECT.match(row.question))]
    stems = [(stem, label) for stem, label in stems if stem.strip().lower() not in whole]
    requests = []
    for at, row in enumerate(rows):
        requests.append(("later" if at % TURNS else "first", row))
        if rng.random() < FOLLOW_UP_SHARE:
            stem, label = rng.choice(stems)
            kinds = {
                "stock": LoggedQuestion(rng.choice(STOCK)),
                "pronoun": LoggedQuestion(f"{stem}it?", label),
                "cut short": LoggedQuestion(f"{stem.strip()}?", label),
            }
            requests.append(rng.choice(list(kinds.items())))
    return requests


def run(workload: Workload, embedder: Remembering, error: float, seed: int) -> list[str]:
    requests = conversations(list(workload.stream), seed)
    workload = replace(workload, stream=[row for _, row in requests])
    embedder.learn(row.question for row in workload.stream)
    follow_ups = {
        normalise(row.question) for kind, row in requests if kind not in ("first", "later")
    }

    def ask(krites: Krites, question: str, number: str) -> Hit | None:
        first = requests[int(number)][0] == "first"
        request = Request(question, obstacle=None if first else "history", reuse_generated=False)
        hit = krites.begin(request)
        if hit is None:
            krites.abandon(request)
        return hit

    judge = StandsAlone(Oracle(workload, error), follow_ups)
    shares = defaultdict(list)
    outcomes = replay(workload, Policy(first_ask="background"), judge, embedder, ask=ask)
    for (kind, _), outcome in zip(requests, outcomes, strict=True):
        if kind not in ("first", "later"):
            shares[kind].append(outcome.curated)
            shares["follow-up"].append(outcome.curated)
            shares["wrong"].append(outcome.curated and outcome.wrong)
        elif outcome.answerable:
            shares[kind].append(outcome.curated and not outcome.wrong)
    first, later, *served = (
        mean(shares[kind])
        for kind in ("first", "later", "follow-up", "stock", "pronoun", "cut short", "wrong")
    )
    calls = mean(outcome.judge_calls for outcome in outcomes)
    return [*(f"{share:.1%}" for share in (first, later, later / first, *served)), f"{calls:.2f}"]


def openings(log: list[LoggedQuestion]) -> str:
    """How `is_opening` reads each of CLINC150's requests as a first message."""
    found: dict[str, list[bool]] = defaultdict(list)
    for row in log:
        kind = row.label if row.label in ("greeting", "thank_you") else "other"
        found[kind or ""].append(is_opening([("user", row.question)]))
    return "Openings: " + ", ".join(
        f"{sum(at)} of {len(at):,} {kind}" for kind, at in found.items()
    )


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--requests", type=int, help="how many questions of each set to use")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    console = Console(markup=False, highlight=False, width=140)
    table = Table(
        "set", "judge errs", "first-turn recall", "later", "ratio", "follow-ups served", "stock",
        "pronoun", "cut short", "wrong", "judge calls",
    )  # fmt: skip
    for name in datasets.NAMES:
        log = datasets.load(name, arguments.data)
        embedder = datasets.embedded(name, log, arguments.cache)
        workload = by_protocol(log, arguments.seed, embedder, wordings=10)
        workload = replace(workload, stream=workload.stream[: arguments.requests])
        for error in (0, 0.05):
            table.add_row(name, f"{error:.0%}", *run(workload, embedder, error, arguments.seed))
        if name == "CLINC150":
            console.print(openings(log))
    console.print(table)


if __name__ == "__main__":
    main()
