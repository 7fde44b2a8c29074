"""This process's index of the static tier in Redis: which entries have a wording, or one near it.

Nearly every request searches the static tier, which is small and seldom changes. Searching it here
spares the server, whose one thread is what limits a fleet. The replica follows the log of writes.
A request first applies a short backlog. A long one is left to upkeep; until then the server is
asked for exact wordings, and a search by meaning may miss a new one. Whatever is proposed here is
checked against the record, so nothing stale is served.
"""

import json
import sys
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from krites_core.forks import ForkAware
from krites_core.search.indexes.base import GROUP_BITS
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.storage.records import wordings
from krites_core.stores import rows
from krites_core.stores.base import OnFault
from krites_core.stores.redis.link import Link
from krites_core.stores.redis.packing import curated_vectors, unpack
from krites_core.stores.shelves import EVERY_ENTRY, Shapes, filing
from krites_core.stores.static import Proposal
from krites_core.types import Vector

_REQUEST_BACKLOG = 2_000
_REQUEST_STEPS = 14


class _Filed(NamedTuple):
    id: str
    written: int
    shape: str
    shelves: list[str]
    keys: tuple[str, ...]
    searchable: tuple[str, ...]
    """The wordings that have a vector, in the order of their items."""

    @property
    def items(self) -> range:
        first = self.written << GROUP_BITS
        return range(first, first + len(self.searchable))


class Replica(ForkAware):
    def __init__(self, link: Link, on_fault: OnFault) -> None:
        self._link = link
        self._on_fault = on_fault
        self._lock = threading.Lock()
        self._reset()
        self.watch_forks()

    def _reset(self, floor: int = 0) -> None:
        self._era, self._floor, self._position = self._link.era, floor, 0
        self._checked = self._current = -1
        """The latest generation for which the log was looked at, and was followed to its end."""
        self._index = MemoryIndex()
        self._entries: dict[str, _Filed] = {}
        self._groups: dict[int, _Filed] = {}
        self._holders: dict[str, list[int]] = {}
        """By wording key and shelf."""
        self._shape_counts: Counter[str] = Counter()
        self._shapes: Shapes | None = None

    def shapes(self, generation: int) -> Shapes:
        self._refresh(generation)
        with self._lock:
            self._shapes = self._shapes or Shapes(+self._shape_counts)
            return self._shapes

    def holders(self, generation: int, key: str, shelves: Sequence[str]) -> list[str]:
        self._refresh(generation)
        imports = self._link.run("imported_holders", key) if generation > self._current else ()
        imported = [
            at
            for ids in rows.sound(filter(None, imports), json.loads, self._on_fault)
            for at in ids
        ]
        with self._lock:
            groups = [group for shelf in shelves for group in self._holders.get(key + shelf, ())]
            return imported + [self._groups[group].id for group in sorted(groups, reverse=True)]

    def propose(self, generation: int, shelf: str, vector: Vector, count: int) -> list[Proposal]:
        self._refresh(generation)
        with self._lock:
            return [
                Proposal(
                    filed.id, filed.searchable[item - filed.items.start], cosine, filed.written
                )
                for item, cosine in self._index.search_groups(shelf, vector, count)
                for filed in [self._groups[item >> GROUP_BITS]]
            ]

    def one_holder_of_each(self, keys: Collection[str]) -> set[str]:
        self.catch_up()
        with self._lock:
            held = (self._holders.get(key + shelf) for key in keys for shelf in EVERY_ENTRY)
            return {self._groups[groups[-1]].id for groups in held if groups}

    def writes(self) -> dict[str, int]:
        """For each entry, a number that changes whenever it is written."""
        self.catch_up()
        with self._lock:
            return {at: filed.written for at, filed in self._entries.items()}

    def catch_up(self) -> None:
        """Apply every change that has been folded."""
        while self._step(sys.maxsize, patient=True)[2]:
            pass

    def _refresh(self, generation: int) -> None:
        if generation <= max(self._checked, self._current):
            return
        for _ in range(_REQUEST_STEPS):
            generation, pending, backlog = self._step(_REQUEST_BACKLOG, patient=False)
            if not 0 < pending + backlog <= _REQUEST_BACKLOG:
                break
            if pending:
                self._link.run("fold", "")
        self._checked = generation

    def _step(self, most: int, *, patient: bool) -> tuple[int, int, int]:
        """Apply one lot. Returns the generation, the changes not yet folded, and those left."""
        with self._lock:
            if self._era != self._link.era:
                self._reset()
            start = self._era, self._floor, self._position
        reply = self._link.run("follow", start[2], most, patient=patient)
        generation, floor, width, pending, backlog, changes = reply
        generation = self._link.saw_generation(generation)
        decoded = [(change, self._decode(change, width)) for change in changes]
        with self._lock:
            if start != (self._era, self._floor, self._position):
                # Another thread was quicker.
                backlog = max(backlog, 1)
            elif self._position and floor > max(self._position, self._floor):
                # The log has forgotten a retirement that this process did not see.
                self._reset(floor)
                backlog = max(backlog, 1)
            else:
                self._floor = floor
                for (curated_id, self._position, _), found in decoded:
                    self._remove(curated_id.decode())
                    for filed, vectors in found:
                        self._add(filed, vectors)
                backlog -= len(changes)
                if not pending + backlog:
                    self._current = generation
        return generation, pending, backlog

    def _decode(self, change: list[Any], width: int) -> list[tuple[_Filed, Vector]]:
        """Nothing for an entry that is retired or damaged."""

        def decode(record: bytes) -> tuple[_Filed, Vector]:
            row = unpack(record)
            entry, vectors = rows.curated(row), curated_vectors(row)
            texts = wordings(entry)
            usable = [key for key in texts if key in vectors and width in (0, len(vectors[key]))]
            searchable = tuple(texts[key] for key in usable)
            filed = _Filed(entry.id, change[1], *filing(entry), tuple(texts), searchable)
            return filed, np.array([vectors[key] for key in usable], np.float32)

        return rows.sound(filter(None, change[2:]), decode, self._on_fault)

    def _add(self, filed: _Filed, vectors: Vector) -> None:
        self._entries[filed.id] = self._groups[filed.written] = filed
        self._count_shape(filed.shape, 1)
        for shelf in filed.shelves:
            for key in filed.keys:
                self._holders.setdefault(key + shelf, []).append(filed.written)
            if filed.searchable:
                self._index.add(shelf, filed.items, vectors)

    def _remove(self, curated_id: str) -> None:
        if not (filed := self._entries.pop(curated_id, None)):
            return
        del self._groups[filed.written]
        self._count_shape(filed.shape, -1)
        for shelf in filed.shelves:
            self._index.remove(shelf, filed.items)
            for key in filed.keys:
                self._holders[key + shelf].remove(filed.written)
                if not self._holders[key + shelf]:
                    del self._holders[key + shelf]

    def _count_shape(self, shape: str, change: int) -> None:
        self._shape_counts[shape] += change
        if self._shape_counts[shape] <= 1:
            self._shapes = None

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
