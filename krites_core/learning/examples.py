"""Judged questions, searchable by meaning. Each pool is one tenant's, or everyone's if shared."""

import math
import sys
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from krites_core.forks import ForkAware
from krites_core.indexes.memory import MemoryIndex
from krites_core.learning.forecast import Forecast
from krites_core.learning.kernel import NEAREST_EXAMPLES, RIDGE
from krites_core.records import PERSON, StoredVerdict
from krites_core.types import Vector

_MAX_QUESTION_CHARS = 300
# The index multiplies matrices for a larger batch, which wakes the BLAS threads.
_BATCH = 64
_JUDGE_RIDGE, _MAX_RIDGE = 0.2, 10.0
_ODDS_PER_MARGIN = 7.0


class Example(NamedTuple):
    """A verdict as the learner keeps it.

    question: "" if it is long. vector: one byte for each component.
    marks: those of the entry approved, or of the entries turned down.
    surprise: the odds that the forecast gave against this verdict.
    """

    position: int
    key: str
    tenant: str
    question: str
    vector: bytes
    match: str | None
    marks: tuple[str, ...]
    by_person: bool
    stands_alone: bool
    surprise: float
    decided_at: float

    def ridge(self, judge_error: float) -> float:
        """The likelier it is that the judge erred, the less the fit follows this example."""
        if self.by_person:
            return RIDGE
        return min(_JUDGE_RIDGE + judge_error * self.surprise, _MAX_RIDGE)


def teaches(verdict: StoredVerdict) -> bool:
    """Under a system prompt, a rejection may be about the prompt rather than the question."""
    asked = verdict.asked
    return asked.vector is not None and (verdict.match is not None or not asked.instructions)


def example_of(
    position: int, verdict: StoredVerdict, forecast: Forecast | None, vector: bytes
) -> Example:
    asked, match = verdict.asked, verdict.match
    marks = [verdict.marks.get(match, "")] if match else verdict.marks.values()
    surprise = 0.0
    # A verdict that only confirms a hold is part of a pattern, and so is no accident.
    if forecast and not forecast.held:
        against = -forecast.margin if match else forecast.margin
        if against > 0:
            surprise = math.exp(_ODDS_PER_MARGIN * min(against, 2))
    return Example(
        position,
        asked.key,
        sys.intern(asked.tenant),
        asked.question if match and len(asked.question) <= _MAX_QUESTION_CHARS else "",
        vector,
        match and sys.intern(match),
        tuple(map(sys.intern, marks)),
        verdict.judge == PERSON,
        verdict.stands_alone,
        surprise,
        verdict.decided_at,
    )


def packed(vectors: Vector) -> list[bytes]:
    """Unit vectors at a quarter of their size, which moves a cosine by about 0.001."""
    scaled = vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))
    return [row.tobytes() for row in scaled.round().astype(np.int8)]


def unpacked(examples: Sequence[Example]) -> Vector:
    joined = np.frombuffer(b"".join([example.vector for example in examples]), np.int8)
    rows = joined.reshape(len(examples), -1).astype(np.float32)
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
    return rows


class Examples(ForkAware):
    """Safe for one writer and any readers. The lock is held for one batch or one search."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._index = MemoryIndex()
        self._all: dict[int, Example] = {}
        self._positions: dict[str, int] = {}
        self._pools: dict[str, OrderedDict[int, None]] = {}
        self.watch_forks()

    def __len__(self) -> int:
        return len(self._all)

    def sizes(self) -> dict[str, int]:
        return {pool: len(positions) for pool, positions in self._pools.items()}

    def size(self, pool: str) -> int:
        return len(self._pools.get(pool, ()))

    def add(self, pool: str, examples: Sequence[Example], vectors: Vector) -> None:
        for start in range(0, len(examples), _BATCH):
            batch = examples[start : start + _BATCH]
            positions = [example.position for example in batch]
            with self._lock:
                self._index.add(pool, positions, vectors[start : start + _BATCH])
                self._all.update(zip(positions, batch, strict=True))
                self._positions.update((example.key, example.position) for example in batch)
                self._pools.setdefault(pool, OrderedDict()).update(dict.fromkeys(positions))

    def remove(self, pool: str, key: str) -> None:
        if (position := self._positions.pop(key, None)) is not None:
            with self._lock:
                self._index.remove(pool, [position])
                del self._all[position], self._pools[pool][position]
                if not self._pools[pool]:
                    del self._pools[pool]

    def trim(self, pool: str, size: int) -> list[str]:
        """Drop the oldest down to `size`, a judge's before any person's, and return their keys."""
        surplus = self.size(pool) - size
        judged: list[str] = []
        decided: list[str] = []
        for position in self._pools.get(pool, ()):
            if len(judged) >= surplus:
                break
            example = self._all[position]
            (decided if example.by_person else judged).append(example.key)
        dropped = (judged + decided)[: max(surplus, 0)]
        for key in dropped:
            self.remove(pool, key)
        return dropped

    def nearest(self, pool: str, vector: Vector) -> list[Example]:
        with self._lock:
            found = self._index.search(pool, vector, -1.0, NEAREST_EXAMPLES)
            return [self._all[position] for position, _ in found]

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    after_fork_in_child = after_fork_in_parent
