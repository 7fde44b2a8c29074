"""Replays BANKING77 and CLINC150 under each policy and judge: the tables of docs/quality.md."""

import functools
import json
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from benchmarks import datasets
from krites_core import Curated, Judge, OnnxEmbedder, Policy, Stats
from krites_core.curation.logs import LoggedQuestion
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.plot import plot
from krites_core.reporting.evaluation.replay import Outcome, policies, replay, summarise
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import NO_ANSWER, Workload, by_protocol
from krites_core.search.embedders import embedder_named

POLICIES = policies(0.9, 0.02, Policy())
# The shares of right shortlists that a judge rejects, and of the others that it approves.
ORACLES = {"oracle": (0.0, 0.0), "errs": (0.05, 0.05), "strict": (0.2, 0.02)}
PARTS = {
    "first-day": [("ten", "default", "none"), ("ten", "plain", "none")],
    "judges": [("one", "default", judge) for judge in ORACLES],
    "plain": [("one", "plain", "none")],
    "small": [("small", "plain", "none")]
    + [("small", "default", judge) for judge in ("none", "oracle", "errs")],
    "swap": [("swap", "default", "oracle")],
    "paper": [("one", "paper", "oracle")],
}
FIGURES = {
    "hits": 1,
    "recall": 1,
    "late_recall": 1,
    "curated_wrong": 2,
    "wrong": 2,
    "judge_calls": 1,
    "late_judge_calls": 1,
    "true_share": 1,
    "estimate": 1,
    "low": 1,
    "high": 1,
    "judge_error": 1,
    "ceiling": 1,
}
"""What is printed, per 100, and with how many decimals."""


@dataclass(frozen=True)
class Run:
    """`faq` is one or ten (wordings an entry), small or swap."""

    data_set: str
    faq: str
    policy: str
    judge: str
    seed: int
    requests: int | None = None


class Result(NamedTuple):
    """`estimates` are what the cache said of its own errors at the end."""

    outcomes: list[Outcome]
    estimates: dict[str, float]

    def figures(self) -> dict[str, float | None]:
        served = [outcome.wrong for outcome in self.outcomes if outcome.curated]
        truth = {"true_share": statistics.mean(served) if served else None}
        return asdict(summarise(self.outcomes, labelled=True)) | truth | self.estimates


class Bench:
    def __init__(self, data: Path, cache: Path, results: Path | None, embedder: str | None) -> None:
        self._data, self._cache, self._embedder = data, cache, embedder
        self._results = results and results / quote(embedder or "", safe="")
        self.result = functools.cache(self._result)
        self._embedded = functools.cache(self._embed)

    def _embed(self, name: str) -> tuple[list[LoggedQuestion], Remembering]:
        log = datasets.load(name, self._data)
        if not self._embedder:
            return log, datasets.embedded(name, log, self._cache)
        is_stock = self._embedder == "stock"
        return log, Remembering(
            OnnxEmbedder(stock=True) if is_stock else embedder_named(self._embedder)
        )

    def _result(self, run: Run) -> Result:
        path = self._results and self._results / f"{'-'.join(map(str, astuple(run)))}.json"
        if path and path.exists():
            outcomes, estimates = json.loads(path.read_bytes())
            return Result([Outcome(*row) for row in outcomes], estimates)
        result = self._replay(run)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result))
        return result

    def _replay(self, run: Run) -> Result:
        print(f"replaying {run}", file=sys.stderr)
        log, embedder = self._embedded(run.data_set)
        if run.faq == "small":
            workload = small_faq(log, run.seed)
        else:
            workload = by_protocol(log, run.seed, embedder, 10 if run.faq == "ten" else 1)
        workload = replace(workload, stream=workload.stream[: run.requests])
        embedder.learn(row.question for row in workload.stream)
        if run.faq == "swap":
            workload = swapped(workload)
        judge: Judge | None = None
        if run.judge in ORACLES:
            judge = Oracle(workload, *ORACLES[run.judge])
        estimates: dict[str, float] = {}

        def note(stats: Stats) -> None:
            if wrong := stats.wrong:
                estimates.update(estimate=wrong.share, low=wrong.low, high=wrong.high)
            if stats.judge_error:
                estimates.update(judge_error=stats.judge_error.share)

        outcomes = replay(workload, POLICIES[run.policy], judge, embedder, on_end=note)
        return Result(outcomes, estimates)

    def row(self, runs: Sequence[Run]) -> None:
        """The mean over runs, and their range."""
        figures = [self.result(run).figures() for run in runs]
        cells = list(astuple(runs[0])[:4])
        for name, digits in FIGURES.items():
            values = [100 * value for each in figures if (value := each.get(name)) is not None]
            mean = f"{statistics.mean(values):.{digits}f}" if values else "-"
            spread = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" if values[1:] else ""
            cells.append(mean + spread)
        print(" | ".join(cells), flush=True)

    def recovery(self, run: Run) -> None:
        outcomes = self.result(run).outcomes
        after = outcomes[len(outcomes) // 2 :]
        learned = [(at, o) for at, o in enumerate(after, 1) if o.origin == "learned"]
        moved = [(at, o.wrong) for at, o in learned if o.curated_id in ("0", "1")]
        wrong = [at for at, is_wrong in moved if is_wrong]
        took = next(at for at in (0, *(at for at, o in learned if o.wrong)) if _holds(after[at:]))
        rest = summarise(after[took:], labelled=True)
        print(
            f"{run.data_set} seed {run.seed}: within the bound after {took:,} requests, and"
            f" {rest.learned_wrong or 0:.2%} wrong from then on. The two entries gave"
            f" {len(moved) - len(wrong)} right learned hits, and wrong ones at requests {wrong}"
        )


def _holds(outcomes: Sequence[Outcome], first: int = 500) -> bool:
    """Whether at most 2% are wrong of the next `first` learned hits, and of all the rest."""
    wrong = [o.wrong for o in outcomes if o.origin == "learned"]
    return all(sum(part) <= 0.02 * len(part) for part in (wrong[:first], wrong))


def swapped(workload: Workload) -> Workload:
    """From halfway on, the two most asked entries answer each other's questions, unedited."""
    assert workload.classes
    one, other = workload.classes["0"], workload.classes["1"]
    half = len(workload.stream) // 2
    labels: dict[str | None, str] = {one: other, other: one}
    later = [replace(row, label=labels.get(row.label, row.label)) for row in workload.stream[half:]]
    return replace(workload, stream=[*workload.stream[:half], *later])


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


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--embedder", help="stock, or another built-in embedder's id")
    parser.add_argument("--requests", type=int, help="replay only this many of each stream")
    parser.add_argument("--results", type=Path, help="a folder of finished runs, to resume from")
    parser.add_argument("--plot", type=Path, help="draw the first seed, with the judge that errs")
    given = parser.parse_args()
    bench = Bench(given.data, given.cache, given.results, given.embedder)
    print(" | ".join(["set", "faq", "policy", "judge", *FIGURES]), "(per 100)")
    for part in given.parts:
        for name in given.sets:
            for setting in PARTS[part]:
                runs = [Run(name, *setting, seed, given.requests) for seed in given.seeds]
                bench.row(runs)
                for run in runs if part == "swap" else ():
                    bench.recovery(run)
    if given.plot:
        first = functools.partial(Run, faq="one", seed=given.seeds[0], requests=given.requests)
        strips = {
            f"{name}, one wording an entry, a judge that errs 5%": {
                policy: bench.result(first(name, policy=policy, judge=judge)).outcomes
                for policy, judge in (("plain", "none"), ("default", "errs"))
            }
            for name in given.sets
        }
        plot(given.plot, strips, labelled=True)


if __name__ == "__main__":
    main()
