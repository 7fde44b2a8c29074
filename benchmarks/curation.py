"""How pure mined groups are, which drafts `expand` drops, and what large files cost.

    python -m benchmarks.curation DATA purity
    python -m benchmarks.curation DATA drafts
    python -m benchmarks.curation DATA scale [--cheap] [--formats csv xlsx ...]

`--cheap` swaps the model for hashed words, which leaves the cost of everything but embedding.
"""

import functools
import json
import os
import random
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets
from krites_core import Curated, Krites
from krites_core.cli.common import table
from krites_core.curation.faq import write_faq
from krites_core.curation.mining import mine, purity
from krites_core.judging.judges import LanguageJudge
from krites_core.types import Vector

SEEDS = range(5)
SIZES = (10_000, 100_000)
OPENINGS = ("", "Hi, ", "Quick question: ", "Sorry to ask, but ", "Good morning. ")


class HashedWords:
    """The sum of a fixed random vector for each word, as wide as the default embedder's."""

    id = "hashed-words"

    @functools.cached_property
    def _words(self) -> Vector:
        return np.random.default_rng(0).standard_normal((8192, 384), dtype=np.float32)

    def embed(self, texts: Sequence[str]) -> Vector:
        words = (
            [zlib.crc32(word) % 8192 for word in text.lower().encode().split()] for text in texts
        )
        rows = np.array([self._words[each].sum(axis=0) for each in words])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def report_purity(data: Path, cache: Path) -> None:
    """The history is the first 20% of a shuffle. Mining sees its questions only."""
    rows = []
    for name in datasets.NAMES:
        log = datasets.load(name, data)
        embedder = datasets.embedded(name, log, cache)
        histories = [random.Random(seed).sample(log, len(log) // 5) for seed in SEEDS]
        for similarity in (0.6, 0.7, 0.8):
            sizes, purities, fitting = [], [], list[bool]()
            for history in histories:
                questions = [asked.question for asked in history]
                proposals = mine(questions, similarity=similarity, embedder=embedder).proposals
                sizes.append(len(proposals))
                purities.append(purity(proposals, history) or 0.0)
                labels = {asked.question.strip(): asked.label for asked in history}
                fitting += (
                    labels[text] is not None and labels[text] == labels[each.question]
                    for each in proposals
                    for text in each.phrasings
                )
            spread = f"{np.mean(purities):.1%} ({min(purities):.1%} to {max(purities):.1%})"
            rows.append(
                (name, similarity, round(np.mean(sizes)), spread, f"{np.mean(fitting):.1%}")
            )
    table(rows, header=("data", "similarity", "proposals", "purity", "phrasings that fit"))


class Replaying(LanguageJudge):
    """Stands in for a model: its drafts for a question are texts that people wrote."""

    def __init__(self, drafts: dict[str, list[str]]) -> None:
        super().__init__("replaying")
        self._drafts = drafts

    def complete(self, system: str, text: str, schema: Any) -> tuple[dict[str, Any], None]:
        return {"phrasings": self._drafts[json.loads(text)["wordings"][0]]}, None

    def _send(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("it judges nothing")


def report_drafts(data: Path, cache: Path) -> None:
    """Each class is an entry with one wording. It is offered five of its own class's questions,
    and five from the class of the nearest other entry."""
    rows = []
    for name in datasets.NAMES:
        log = datasets.load(name, data)
        embedder = datasets.embedded(name, log, cache)
        labels = {row.question.strip(): row.label for row in log if row.label is not None}
        kept: dict[bool, list[bool]] = {True: [], False: []}
        for seed in SEEDS:
            pools: dict[str, list[str]] = {}
            for text in random.Random(seed).sample(list(labels), len(labels)):
                pools.setdefault(labels[text], []).append(text)
            questions = [pool.pop() for pool in pools.values()]
            vectors = embedder.embed(questions)
            nearest = np.argsort(vectors @ vectors.T)[:, -2]
            drafts = {
                text: [pools[labels[each]].pop() for each in [text, questions[other]] * 5]
                for text, other in zip(questions, nearest, strict=True)
            }
            entries = [Curated(text, labels[text]) for text in questions]
            with Krites(":memory:", curated=entries, judge=None, embedder=embedder) as krites:
                for each in krites.expand(Replaying(drafts), wordings=11):
                    for text in drafts[each.entry.question]:
                        kept[labels[text] == each.entry.answer].append(text in each.phrasings)
        rows.append((name, *(f"{np.mean(kept[fits]):.1%}" for fits in (True, False))))
    table(rows, header=("data", "right drafts kept", "wrong drafts kept"))


def measure(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of one command, from its start."""
    command = [sys.executable, "-m", "krites_core", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


def write_input(data: Path, file: Path, size: int) -> None:
    """Every question is distinct and every answer differs, the worst case for both commands."""
    asked = {row.question.strip() for name in datasets.NAMES for row in datasets.load(name, data)}
    questions = sorted({opening + question for opening in OPENINGS for question in asked})
    chosen = random.Random(0).sample(questions, size)
    write_faq(file, (Curated(text, f"On {text}: " + "some words " * 25) for text in chosen))


def report_scale(data: Path, formats: Sequence[str], *, cheap: bool) -> None:
    embedder = ["--embedder", "benchmarks.curation:HashedWords"] if cheap else []
    for command, suffix in [*(("import", suffix) for suffix in formats), ("mine", formats[0])]:
        costs = []
        for size in SIZES:
            # Written elsewhere, since a child's peak memory starts at its parent's.
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
                file, store = Path(folder, f"input.{suffix}"), Path(folder, "store")
                writer.submit(write_input, data, file, size).result()
                output = ["--output", f"{folder}/proposals.csv"] if command == "mine" else []
                costs.append(measure(command, file, "--store", store, *embedder, *output))
        sizes = zip(SIZES, costs, strict=True)
        figures = "; ".join(f"{size:,}: {cpu:.1f} s, {peak:.0f} MB" for size, (cpu, peak) in sizes)
        print(f"{command} .{suffix}  {figures}; {costs[1][0] / costs[0][0]:.1f} times", flush=True)


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("part", choices=["purity", "drafts", "scale"])
    parser.add_argument("--cheap", action="store_true")
    parser.add_argument("--formats", nargs="+", default=["csv"])
    arguments = parser.parse_args()
    if arguments.part == "purity":
        report_purity(arguments.data, arguments.cache)
    elif arguments.part == "drafts":
        report_drafts(arguments.data, arguments.cache)
    else:
        report_scale(arguments.data, arguments.formats, cheap=arguments.cheap)


if __name__ == "__main__":
    main()
