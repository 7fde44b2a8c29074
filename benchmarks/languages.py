"""Replays xSID in English, German and Chinese: the table of docs/figures.md.

The data folder holds xsid/{en,de,zh}.csv, with the columns split, text and intent. Every other
intent with eight distinct `valid` rows is curated, with up to ten of them. The other `test` rows
are the stream, and a request is answerable if its intent is curated.
"""

import csv
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks import datasets
from krites_core import Curated, Embedder, LoggedQuestion, OnnxEmbedder, Policy, read_log
from krites_core.language.detection import guess
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import replay
from krites_core.reporting.evaluation.workload import Workload
from krites_core.search.embedders import embedder_named

LANGUAGES = ("en", "de", "zh")


def load(data: Path, language: str) -> tuple[list[Curated], list[LoggedQuestion]]:
    """A FAQ with no locales, whose answers are too short to have a language, and its stream."""
    with (data / f"xsid/{language}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    wordings: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row["split"] == "valid":
            wordings[row["intent"]][row["text"]] = None
    faq = []
    for intent in sorted(at for at, texts in wordings.items() if len(texts) >= 8)[::2]:
        question, *phrasings = list(wordings[intent])[:10]
        name = f"{intent}@{language}"
        faq.append(Curated(question, name, name, phrasings=phrasings))
    curated = {text for entry in faq for text in (entry.question, *entry.phrasings)}
    tests = (row for row in rows if row["split"] == "test" and row["text"] not in curated)
    return faq, [LoggedQuestion(row["text"], f"{row['intent']}@{language}") for row in tests]


def figures(
    faq: Sequence[Curated], stream: Sequence[LoggedQuestion], embedder: Embedder, *, judged: bool
) -> str:
    """Recall, and wrong curated answers. One in another language is wrong. The judge wins races."""
    workload = Workload(list(faq), list(stream), {entry.id: entry.id for entry in faq})
    outcomes = replay(workload, Policy(), Oracle(workload, 0.05) if judged else None, embedder)
    wrong = sum(each.curated and each.wrong for each in outcomes)
    right = sum(each.curated for each in outcomes) - wrong
    answerable = sum(each.answerable for each in outcomes)
    recall = f"{right / answerable:.1%} of {answerable}" if answerable else "-"
    return f"{recall} | {wrong / len(stream):.1%} of {len(stream)}"


def table(data: Path, embedder: Embedder) -> None:
    sets = {language: load(data, language) for language in LANGUAGES}
    print(f"{embedder.id}\nFAQ | asked in | judge | recall | wrong")
    runs = [([at], at, judged) for judged in (False, True) for at in LANGUAGES]
    runs += [(list(LANGUAGES), at, False) for at in LANGUAGES] + [(["en"], "de", False)]
    for loaded, asked, judged in runs:
        faq = [entry for language in loaded for entry in sets[language][0]]
        found = figures(faq, sets[asked][1], embedder, judged=judged)
        judge = "oracle that errs 5%" if judged else "none"
        print(" + ".join(loaded), asked, judge, found, sep=" | ", flush=True)


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--embedder", default="multilingual", help="default, or a built-in one")
    given = parser.parse_args()
    log = [row for at in LANGUAGES for row in read_log(given.data / f"xsid/{at}.csv")]
    texts = {row.question for row in log}
    guess("This loads the model.")
    started = time.process_time()
    for text in texts:
        guess(text)
    print(f"Telling the language: {1e3 * (time.process_time() - started) / len(texts):.3f} ms")
    embedder = OnnxEmbedder() if given.embedder == "default" else embedder_named(given.embedder)
    table(given.data, datasets.embedded("xsid", log, given.cache, embedder))


if __name__ == "__main__":
    main()
