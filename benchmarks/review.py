"""What ten minutes of review do for a cache with no judge.

A small FAQ gets a day's traffic. A simulated person, who knows each question's class, then decides
cases in the review screen's order: the right entry if it is shown, and otherwise none. Other
questions, which the cache never sees, are tried before and after.
"""

import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks import datasets
from krites_core import Curated, Krites
from krites_core.curation.logs import LoggedQuestion
from krites_core.reporting.evaluation.replay import ask_directly
from krites_core.reporting.evaluation.workload import NO_ANSWER
from krites_core.text import normalise

ENTRIES, TRAFFIC, LATER = 25, 1_000, 700
ANSWERABLE = 0.43
"""The share of questions that the FAQ answers, as in shops' chat logs."""


class Shop(NamedTuple):
    """An entry's id is its class."""

    faq: list[Curated]
    traffic: list[LoggedQuestion]
    later: list[LoggedQuestion]


def shop(log: Sequence[LoggedQuestion], wordings: int, seed: int) -> Shop:
    """No question comes twice, so a verdict helps only through what is learned from it."""
    dice, members = random.Random(seed), defaultdict(list)
    distinct = list({normalise(row.question).casefold(): row for row in log}.values())
    for row in dice.sample(distinct, len(distinct)):
        members[row.label].append(row)
    faq, answerable = [], []
    for label in dice.sample(sorted(filter(None, members)), ENTRIES):
        rows = members.pop(label)
        question, *phrasings = (row.question for row in rows[:wordings])
        faq.append(Curated(question, NO_ANSWER, label, phrasings=phrasings))
        answerable += rows[wordings:]
    others = [row for rows in members.values() for row in rows]
    share = round(ANSWERABLE * (TRAFFIC + LATER))
    stream = dice.sample(answerable, share) + dice.sample(others, TRAFFIC + LATER - share)
    dice.shuffle(stream)
    return Shop(faq, stream[:TRAFFIC], stream[TRAFFIC:])


def score(krites: Krites, made: Shop) -> tuple[float, float]:
    """Per 100: answerable later questions that get their entry, and all that get a wrong one."""
    ids, right, wrong = {entry.id for entry in made.faq}, 0, 0
    for row in made.later:
        if (hit := krites.explain(row.question).hit) and hit.curated_id:
            right += hit.curated_id == row.label
            wrong += hit.curated_id != row.label
    answerable = sum(row.label in ids for row in made.later)
    return 100 * right / answerable, 100 * wrong / len(made.later)


def review(krites: Krites, made: Shop, verdicts: int) -> None:
    classes = {normalise(row.question): row.label for row in made.traffic}
    for _ in range(verdicts):
        case = next(krites.waiting())
        right = classes[case.question]
        shown = any(entry.id == right for entry, _ in case.candidates)
        krites.decide(case.id, right if shown else None)


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--wordings", nargs="+", type=int, default=[1, 5])
    parser.add_argument("--verdicts", type=int, default=80)
    given = parser.parse_args()
    print("| set | wordings | answered: before | after | wrong: before | after |")
    print("|---|---|---|---|---|---|")
    for name in datasets.NAMES:
        log = datasets.load(name, given.data)
        embedder = datasets.embedded(name, log, given.cache)
        for wordings in given.wordings:
            runs = []
            for seed in given.seeds:
                made = shop(log, wordings, seed)
                with Krites(
                    ":memory:", curated=made.faq, judge=None, embedder=embedder, timeout_seconds=60
                ) as krites:
                    for row in made.traffic:
                        ask_directly(krites, row.question, "The model's answer.")
                    before = score(krites, made)
                    review(krites, made, given.verdicts)
                    after = score(krites, made)
                    if faults := krites.stats().faults:
                        raise RuntimeError(f"the run is void, as the cache had faults: {faults}")
                runs.append((before[0], after[0], before[1], after[1]))
            cells = (
                f"{statistics.mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"
                for values in zip(*runs, strict=True)
            )
            print(f"| {name} | {wordings} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
