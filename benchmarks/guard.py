"""How many look-alikes the cache serves, and how many paraphrase hits the guard costs.

    python -m benchmarks.guard [PAIRS.tsv ...]

A file has the columns kind, stored and asked. Every kind but "paraphrase" is a look-alike.
"""

import argparse
import csv
import time
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table

from krites_core import Krites, Policy
from krites_core.guard import doubt
from krites_core.text import MAX_QUESTION_CHARS

PAIR_FILES = sorted(Path(__file__).with_name("guard_pairs").glob("*.tsv"))


@dataclass(frozen=True)
class Pair:
    kind: str
    stored: str
    asked: str


def read_pairs(path: Path) -> list[Pair]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [Pair(**row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]


def served(pairs: list[Pair], policy: Policy) -> list[Pair]:
    hits = []
    with Krites(":memory:", judge=None, policy=policy) as cache:
        for number, pair in enumerate(pairs):
            cache.update(pair.stored, "answer", scope=str(number))
            if cache.lookup(pair.asked, scope=str(number)):
                hits.append(pair)
    return hits


def cpu_seconds_per_pair(pairs: list[Pair], rounds: int) -> float:
    start = time.process_time()
    for pair in pairs * rounds:
        doubt(pair.asked, pair.stored)
    return (time.process_time() - start) / (len(pairs) * rounds)


def report(path: Path, console: Console) -> None:
    pairs = read_pairs(path)
    guarded = served(pairs, Policy())
    table = Table("served by", "paraphrases", "look-alikes", title=path.name)
    for name, hits in (
        ("all pairs", pairs),
        ("Policy(guard=False)", served(pairs, Policy(guard=False))),
        ("Policy()", guarded),
        ("the guard alone", [pair for pair in pairs if not doubt(pair.asked, pair.stored)]),
    ):
        paraphrases = sum(pair.kind == "paraphrase" for pair in hits)
        table.add_row(name, str(paraphrases), str(len(hits) - paraphrases))
    console.print(table)
    for pair in guarded:
        if pair.kind != "paraphrase":
            console.print(f"wrongly served: {pair.stored} | {pair.asked}")
    console.print(f"CPU time: {cpu_seconds_per_pair(pairs, 20) * 1e6:.0f} µs a pair\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=PAIR_FILES)
    console = Console(markup=False, highlight=False)
    for path in parser.parse_args().files:
        report(path, console)
    for length in (MAX_QUESTION_CHARS // 10, MAX_QUESTION_CHARS):
        text = "word " * (length // 5 - 1)
        seconds = cpu_seconds_per_pair([Pair("length", f"a {text}b", f"c {text}d")], 5)
        console.print(f"CPU time at {length:,} characters: {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
