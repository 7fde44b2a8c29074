"""The questions that every contender stores and is asked."""

import json
import random
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from krites_core.types import Vector

ANSWER = "An answer of ordinary length, as a support assistant might give it. " * 6
THRESHOLD = 0.9
_OPENINGS = ("Hi, ", "Hello, ", "Please, ", "Hey, ", "Hi there, ", "Hello there, ", "Ok, ", "So, ")


@dataclass(frozen=True)
class Workload:
    """A store of size n holds the first n of `stored`. `fresh` and `backlog` are never stored."""

    stored: list[str]
    fresh: list[str]
    backlog: list[str]
    curated: list[str]

    @classmethod
    def of(cls, questions: list[str], size: int) -> Self:
        """Real questions come first. Past them, halves of two are joined, to keep the length."""
        shuffle = random.Random(0)
        real = sorted({question.strip() for question in questions})
        shuffle.shuffle(real)
        fresh, backlog, curated, rest = (
            real[:4_000],
            real[4_000:12_000],
            real[12_000:12_200],
            real[12_200:],
        )
        stored, taken = rest[:size], set(real)
        while len(stored) < size:
            first, second = (question.split() for question in shuffle.sample(rest, 2))
            joined = " ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :])
            if joined not in taken:
                taken.add(joined)
                stored.append(joined)
        return cls(stored, fresh, backlog, curated)

    def save(self, folder: Path) -> None:
        (folder / "workload.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "workload.json").read_text()))

    def rephrased(self) -> Iterator[tuple[str, str]]:
        """Stored questions with a greeting, each beside its original. None comes twice."""
        for opening in _OPENINGS:
            for question in self.stored[:1_000]:
                yield opening + question[0].lower() + question[1:], question


def vectors(folder: Path, part: str) -> Vector:
    """The default embedder's vectors for `stored` or `fresh`, read from disk as they are used."""
    rows: Vector = np.load(folder / f"{part}.npy", mmap_mode="r")
    return rows
