"""Replays BANKING77 and CLINC150 under each policy and judge: the tables of docs/quality.md."""

import functools
import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import datasets
from krites_core import Judge, LocalJudge, Policy
from krites_core.evaluation.oracle import Oracle
from krites_core.evaluation.plot import plot
from krites_core.evaluation.replay import Outcome, policies, replay, summarise
from krites_core.evaluation.vectors import Remembering
from krites_core.evaluation.workload import Workload, by_protocol

POLICIES = policies(0.9, 0.02, Policy())
VERIFIED = ("default", "learned")
PARTS = ("oracle", "noisy", "swap", "int8", "local")
FIGURES = ("hits", "curated", "late_recall", "wrong", "learned", "learned_wrong", "ceiling")


@dataclass(frozen=True)
class Run:
    """`setting` is oracle, local, swap, int8, or the share of calls in which the oracle errs."""

    data_set: str
    seed: int
    policy: str
    setting: str = "oracle"
    requests: int | None = None


class Bench:
    def __init__(self, data: Path, cache: Path | None, results: Path | None) -> None:
        self._data, self._cache, self._results = data, cache, results
        self.outcomes = functools.cache(self._outcomes)
        self._embedder = functools.cache(self._embed)

    def _embed(self, name: str, int8: bool) -> Remembering:
        return datasets.embedded(name, datasets.load(name, self._data), self._cache, int8=int8)

    def _outcomes(self, run: Run) -> list[Outcome]:
        path = self._results and self._results / f"{'-'.join(map(str, vars(run).values()))}.json"
        if path and path.exists():
            return [Outcome(*row) for row in json.loads(path.read_bytes())]
        print(f"replaying {run}", file=sys.stderr)
        embedder = self._embedder(run.data_set, run.setting == "int8")
        workload = by_protocol(datasets.load(run.data_set, self._data), run.seed, embedder)
        workload = replace(workload, stream=workload.stream[: run.requests])
        if run.setting == "swap":
            workload = swapped(workload)
        error = 0.0 if run.setting in PARTS else float(run.setting)
        judge: Judge = LocalJudge() if run.setting == "local" else Oracle(workload, error)
        outcomes = replay(workload, POLICIES[run.policy], judge, embedder)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(outcomes))
        return outcomes

    def row(self, runs: Sequence[Run]) -> None:
        """The mean over runs, and their range."""
        summaries = [summarise(self.outcomes(run), labelled=True) for run in runs]
        cells = [runs[0].data_set, runs[0].policy, runs[0].setting]
        for name in (*FIGURES, "judge_calls"):
            values = [100 * v for s in summaries if (v := getattr(s, name)) is not None]
            digits = 2 if "wrong" in name else 1
            mean = f"{statistics.mean(values):.{digits}f}" if values else "-"
            spread = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" if values[1:] else ""
            cells.append(mean + spread)
        print(" | ".join(cells), flush=True)

    def recovery(self, run: Run) -> None:
        outcomes = self.outcomes(run)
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


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--requests", type=int, help="replay only this many of each stream")
    parser.add_argument("--results", type=Path, help="a folder of finished runs, to resume from")
    parser.add_argument("--plot", type=Path, help="draw the first seed's oracle runs")
    given = parser.parse_args()
    bench = Bench(given.data, given.cache, given.results)
    rows = {
        "oracle": [(policy, "oracle") for policy in POLICIES],
        "noisy": [(policy, error) for error in ("0.01", "0.05") for policy in VERIFIED],
        "swap": [("learned", "swap")],
        "int8": [("default", "int8")],
        "local": [(policy, "local") for policy in VERIFIED],
    }
    print(" | ".join(["set", "policy", "judge", *FIGURES, "judge_calls"]), "(per 100)")
    for part in given.parts:
        for name in given.sets:
            for policy, setting in rows[part]:
                runs = [Run(name, seed, policy, setting, given.requests) for seed in given.seeds]
                bench.row(runs)
                for run in runs if part == "swap" else ():
                    bench.recovery(run)
    if given.plot:
        first = functools.partial(Run, seed=given.seeds[0], requests=given.requests)
        strips = {
            f"{name}, oracle judge": {p: bench.outcomes(first(name, policy=p)) for p in POLICIES}
            for name in given.sets
        }
        plot(given.plot, strips, labelled=True)


if __name__ == "__main__":
    main()
