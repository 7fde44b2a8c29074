"""How many look-alikes the cache serves, and how many right matches the guard costs.

    python -m benchmarks.guard DATA [--cache FOLDER]

The pairs in guard_pairs/ have the columns kind, stored and asked, and every kind but "paraphrase"
is a look-alike. DATA adds questions that people wrote: covid-qa/, banking77/ and clinc150/.
"""

import csv
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks import datasets
from krites_core import Curated, Krites, Policy
from krites_core.language.guard import doubt, doubt_learned
from krites_core.reporting.evaluation.workload import by_protocol, class_of
from krites_core.text import MAX_QUESTION_CHARS

PAIR_FILES = sorted(Path(__file__).with_name("guard_pairs").glob("*.tsv"))
PHRASINGS = ("Hi, {}", "{} Thanks", "Quick question. {}", "{} Please help")
NEAR = 0.6
WORDINGS = 5


@dataclass(frozen=True)
class Pair:
    kind: str
    stored: str
    asked: str


def read_pairs(path: Path) -> list[Pair]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [Pair(**row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]


def covid_pairs(data: Path) -> list[Pair]:
    """The FAQ's question is the stored one."""
    path = data / "covid-qa/eval_question_similarity_en.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            Pair("paraphrase" if similar == "1" else "other", stored, asked)
            for stored, asked, similar in list(csv.reader(file))[1:]
        ]


def served(pairs: list[Pair], policy: Policy) -> list[Pair]:
    hits = []
    with Krites(":memory:", judge=None, policy=policy, timeout_seconds=60) as cache:
        for number, pair in enumerate(pairs):
            cache.update(pair.stored, "answer", scope=str(number))
            if cache.lookup(pair.asked, scope=str(number)):
                hits.append(pair)
    return hits


def served_with_phrasings(pairs: list[Pair]) -> str:
    """Makes one FAQ of the stored questions, with phrasings, so that matches can be learned."""
    pairs = [pair for pair in pairs if pair.kind != "paraphrase"]
    faq = {
        pair.stored: Curated(
            pair.stored, pair.stored, phrasings=[form.format(pair.stored) for form in PHRASINGS]
        )
        for pair in pairs
    }
    with Krites(":memory:", curated=faq.values(), judge=None, timeout_seconds=60) as cache:
        cache.drain()
        hits = [(pair, cache.lookup(pair.asked)) for pair in pairs]
    origins = Counter(hit.origin for pair, hit in hits if hit and hit.answer == pair.stored)
    return f"{origins.total()} of {len(pairs)} look-alikes served {dict(origins)}"


def compare(sets: dict[str, list[Pair]], console: Console) -> None:
    table = Table(
        "pairs",
        "look-alikes",
        "guard off",
        "on",
        "no tenant",
        "paraphrases",
        "guard off",
        "on",
        "no tenant",
    )
    for name, pairs in sets.items():
        policies = Policy(share_answers=True, guard=False), Policy(share_answers=True), Policy()
        stages = (pairs, *(served(pairs, policy) for policy in policies))
        right = [sum(pair.kind == "paraphrase" for pair in stage) for stage in stages]
        wrong = [len(stage) - count for stage, count in zip(stages, right, strict=True)]
        table.add_row(name, *map(str, wrong + right))
    console.print(table)


def learned_vetoes(name: str, data: Path, cache: Path) -> str:
    """How often `doubt_learned` vetoes the nearest entry, of ten wordings, when it is near."""
    log = datasets.load(name, data)
    embedder = datasets.embedded(name, log, cache)
    workload = by_protocol(log, 0, embedder, wordings=10)
    known = [
        (entry.id, text)
        for entry in workload.curated
        for text in (entry.question, *entry.phrasings)
        if embedder.can_read(text)
    ]
    rows = [row for row in workload.stream if embedder.can_read(row.question)]
    cosines = (
        embedder.embed([row.question for row in rows]) @ embedder.embed([t for _, t in known]).T
    )
    vetoes: dict[bool, list[bool]] = {True: [], False: []}
    for row, scores in zip(rows, cosines, strict=True):
        if scores.max() >= NEAR:
            ranked = [known[at] for at in np.argsort(-scores)]
            wordings = [text for entry, text in ranked if entry == ranked[0][0]][:WORDINGS]
            right = (workload.classes or {})[ranked[0][0]] == class_of(row)
            vetoes[right].append(doubt_learned(row.question, wordings) is not None)
    return (
        f"{name}: vetoes {np.mean(vetoes[True]):.1%} of {len(vetoes[True]):,} right matches,"
        f" and {np.mean(vetoes[False]):.1%} of {len(vetoes[False]):,} wrong ones"
    )


def cpu_seconds_per_pair(pairs: list[Pair]) -> float:
    start = time.process_time()
    for pair in pairs:
        doubt(pair.asked, pair.stored)
    return (time.process_time() - start) / len(pairs)


def main() -> None:
    arguments = datasets.parser(__doc__).parse_args()
    console = Console(markup=False, highlight=False)
    sets = {path.stem: read_pairs(path) for path in PAIR_FILES}
    seconds = cpu_seconds_per_pair([pair for pairs in sets.values() for pair in pairs])
    console.print(f"CPU time: {seconds * 1e6:.0f} µs a pair")
    text = "word " * (MAX_QUESTION_CHARS // 5 - 1)
    seconds = cpu_seconds_per_pair([Pair("length", f"{text}a", f"{text}b")])
    console.print(f"CPU time at {MAX_QUESTION_CHARS:,} characters: {seconds * 1e3:.0f} ms")
    for name in ("held_out", "loose_held_out"):
        console.print(f"{name}, as entries with phrasings: {served_with_phrasings(sets[name])}")
    sets["covid-qa"] = covid_pairs(arguments.data)
    for name in datasets.NAMES:
        console.print(learned_vetoes(name, arguments.data, arguments.cache))
    compare(sets, console)


if __name__ == "__main__":
    main()
