"""Judged questions, searchable by meaning."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from krites_core.language.sentences import opening, outline
from krites_core.learning.forecast import Forecast
from krites_core.learning.prompts import outline_of
from krites_core.request import Request
from krites_core.search.indexes.sketches import Sketches
from krites_core.storage.records import PERSON, StoredVerdict
from krites_core.types import Tool, Vector

_MAX_QUESTION_CHARS = 300
_ODDS_PER_MARGIN = 7.0
# From here on, sketches find the few rows that are worth a cosine.
_EXACT_UP_TO = 2_048
# Tools only give a judge more reasons to refuse, so an approval under them holds anywhere.
_TOOLS_ALONE = opening(outline(Request("", tools=(Tool("any"),)).tool_list))


class Example(NamedTuple):
    """A verdict as the learner keeps it.

    question: "" if it is long.
    marks: those of the entry approved, or of the entries turned down.
    surprise: the odds that the forecast gave against this verdict.
    opening: that of the system prompt or tools that it was given under. It may be due to them and
        not the question, so it counts only where that sentence is.
    """

    key: str
    tenant: str
    question: str
    match: str | None
    marks: tuple[str, ...]
    by_person: bool
    stands_alone: bool
    surprise: float
    decided_at: float
    opening: str


def example_of(verdict: StoredVerdict) -> Example:
    asked, match = verdict.asked, verdict.match
    marks = [verdict.marks.get(match, "")] if match else verdict.marks.values()
    surprise, under = 0.0, opening(outline_of(verdict))
    if forecast := Forecast.decode(verdict.forecast):
        against = -forecast.margin if match else forecast.margin
        if against > 0:
            surprise = math.exp(_ODDS_PER_MARGIN * min(against, 1))
    return Example(
        asked.key,
        sys.intern(asked.tenant),
        asked.question if match and len(asked.question) <= _MAX_QUESTION_CHARS else "",
        match and sys.intern(match),
        tuple(map(sys.intern, marks)),
        verdict.judge == PERSON,
        verdict.stands_alone,
        surprise,
        verdict.decided_at,
        "" if match and under == _TOOLS_ALONE else under,
    )


class Examples:
    """One thread writes and any may read, with no lock.

    A row is complete before its example is listed, and never moves: a removal leaves a gap, and
    `trimmed` builds a new object without the gaps.
    """

    def __init__(self) -> None:
        self._vectors: Vector = np.empty((0, 0), np.float32)
        self._sketches: Sketches | None = None
        self._examples: list[Example | None] = []
        self._rows: dict[str, int] = {}

    def __len__(self) -> int:
        """The rows in use, gaps included."""
        return len(self._examples)

    def add(self, examples: Sequence[Example], vectors: Vector) -> None:
        start, end = len(self), len(self) + len(examples)
        if end > len(self._vectors):
            grown = np.empty((end + start // 4, vectors.shape[1]), np.float32)
            if start:
                grown[:start] = self._vectors[:start]
            self._vectors = grown
            self._sketches = self._sketches and self._sketches.resized(len(grown))
        self._vectors[start:end] = vectors
        if self._sketches:
            self._sketches.put(start, vectors)
        elif end > _EXACT_UP_TO:
            sketches = Sketches(len(self._vectors))
            sketches.put(0, self._vectors[:end])
            self._sketches = sketches
        self._rows.update((example.key, row) for row, example in enumerate(examples, start))
        self._examples.extend(examples)

    def remove(self, key: str) -> None:
        if (row := self._rows.pop(key, None)) is not None:
            self._examples[row], self._vectors[row] = None, 0

    def trimmed(self, size: int) -> "Examples":
        """The newest `size` examples. A judge's go before any person's."""
        live = [(row, example) for row, example in enumerate(self._examples) if example]
        kept = sorted(sorted(live, key=lambda pair: (not pair[1].by_person, -pair[0]))[:size])
        trimmed = Examples()
        trimmed.add([example for _, example in kept], self._vectors[[row for row, _ in kept]])
        return trimmed

    def nearest(self, vector: Vector, count: int) -> tuple[list[Example | None], Vector]:
        """Examples or gaps that include the `count` nearest, in any order, and their vectors."""
        size = len(self)
        vectors, sketches = self._vectors[:size], self._sketches
        if size <= count:
            return self._examples[:size], vectors
        if sketches:
            rows = sketches.candidates(size, vector, -1.0, 2 * count)
        else:
            rows = np.vecdot(vectors, vector).argpartition(size - count)[size - count :]
        return [self._examples[row] for row in rows.tolist()], vectors.take(rows, axis=0)
