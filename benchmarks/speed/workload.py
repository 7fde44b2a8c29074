"""The questions that every contender stores and is asked."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from krites_core import Curated
from krites_core.types import Vector

ANSWER = "An answer of ordinary length, as a support assistant might give it. " * 6
THRESHOLD = 0.85
REPEATED = 1_000
_ENTRIES, _WORDINGS = 200, 10
_CHUNK = 2_000
_OPENINGS = ("Hi, ", "Hello, ", "Please, ", "Hey, ", "Hi there, ", "Hello there, ", "Ok, ", "So, ")


@dataclass(frozen=True)
class Workload:
    """Real questions, each in one part.

    curated: each entry's wordings, by class. taught: what the learner is taught from.
    backlog: asked with no judge, to fill the queue. fresh: asked while the clock runs.
    stored: those that have a generated answer. classes: of every question, or "".
    """

    curated: dict[str, list[str]]
    taught: list[str]
    backlog: list[str]
    fresh: list[str]
    stored: list[str]
    classes: dict[str, str]

    @classmethod
    def of(cls, classes: dict[str, str]) -> Self:
        shuffle, questions = random.Random(0), sorted(classes)
        shuffle.shuffle(questions)
        chosen = shuffle.sample(sorted(set(classes.values()) - {""}), _ENTRIES)
        curated: dict[str, list[str]] = {name: [] for name in chosen}
        rest: list[str] = []
        for question in questions:
            wordings = curated.get(classes[question])
            (rest if wordings is None or len(wordings) == _WORDINGS else wordings).append(question)
        shuffle.shuffle(rest)
        parts = rest[:5_000], rest[5_000:9_000], rest[9_000:17_000], rest[17_000:]
        return cls(curated, *parts, classes)

    def save(self, folder: Path, vectors: Mapping[str, Vector]) -> None:
        np.save(folder / "vectors.npy", [vectors[question] for question in self.classes])
        (folder / "workload.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "workload.json").read_text()))

    def vectors(self, folder: Path) -> dict[str, Vector]:
        return dict(zip(self.classes, np.load(folder / "vectors.npy"), strict=True))

    def entries(self) -> list[Curated]:
        return [entry(wordings, name) for name, wordings in self.curated.items()]

    def repeated(self) -> list[str]:
        """Stored questions that no curated entry answers, so a repeat gets a generated answer."""
        return [text for text in self.stored if self.classes[text] not in self.curated][:REPEATED]

    def stored_by_class(self, count: int) -> list[str]:
        """The first stored questions, with those of one class together."""
        grouped = defaultdict(list)
        for question in self.stored[:count]:
            grouped[self.classes[question]].append(question)
        return [question for group in grouped.values() for question in group]

    def generated(self, size: int, folder: Path) -> Iterator[tuple[list[str], Vector]]:
        """The questions of a store of this size and their vectors, a chunk at a time.

        Past the real ones, halves of two are joined and their vectors blended, since embedding a
        million would take an hour.
        """
        known, real = self.vectors(folder), self.stored[:size]
        rows = np.array([known[question] for question in real])
        for start in range(0, len(real), _CHUNK):
            yield real[start : start + _CHUNK], rows[start : start + _CHUNK]
        words, chance = [question.split() for question in real], np.random.default_rng(0)
        for start in range(len(real), size, _CHUNK):
            count = min(_CHUNK, size - start)
            first, second = chance.integers(len(real), size=(2, count))
            share = chance.uniform(0.3, 0.7, (count, 1)).astype(np.float32)
            blends = share * rows[first] + (1 - share) * rows[second]
            blends /= np.linalg.norm(blends, axis=1, keepdims=True)
            pairs = zip(first.tolist(), second.tolist(), range(start, size), strict=False)
            yield [_joined(words[one], words[other], n) for one, other, n in pairs], blends


def _joined(first: list[str], second: list[str], number: int) -> str:
    return " ".join([*first[: len(first) // 2 + 1], *second[len(second) // 2 :], str(number)])


def entry(wordings: Sequence[str], name: str, **audience: str) -> Curated:
    return Curated(wordings[0], ANSWER, name, phrasings=wordings[1:], audience=audience)


def greeted(questions: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The questions with a greeting, each beside its original. None comes twice."""
    for opening in _OPENINGS:
        for question in questions:
            yield opening + question[0].lower() + question[1:], question
