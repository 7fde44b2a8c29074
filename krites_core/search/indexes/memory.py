"""The default index: vectors in memory, narrowed by bit sketches once a partition is large.

Unlike a graph this needs no build, no snapshot and no repair after removals. Searches avoid matrix
products, whose threads would fight the embedder's.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krites_core.search.indexes.base import GROUP_BITS
from krites_core.search.indexes.sketches import Sketches
from krites_core.types import Vector

_EXACT_UP_TO = 1024
# With no floor to rule rows out, sketches save time only from here on.
_GROUPS_EXACT_UP_TO = 3072
_RESCORED, _SORTED_FIRST = 128, 48
_COMPACT_FROM = 20_000
_ROWS_AT_ONCE = 2_048
_STEPS = 32_767
# Ten times the usual error of a cosine with a row in 16 bits.
_COMPACT_SLACK = 1e-4


class _Partition:
    """Dense rows: a removal moves the last row into the gap."""

    def __init__(self, width: int, may_compact: bool) -> None:
        self.ids: list[int] = []
        self._rows: dict[int, int] = {}
        self._vectors: NDArray[Any] = np.empty((0, width), np.float32)
        self._may_compact, self._compact = may_compact, False
        self._groups: NDArray[np.int64] = np.empty(0, np.int64)
        self._sketches: Sketches | None = None

    def add(self, ids: Sequence[int], vectors: Vector) -> None:
        new = [at for at, item in enumerate(ids) if item not in self._rows]
        start, end = len(self.ids), len(self.ids) + len(new)
        if self._may_compact and not self._compact and end > _COMPACT_FROM:
            self._vectors, self._compact = _in_16_bits(self._vectors), True
        if end > len(self._vectors):
            self._resize(end + end // 8)
        self._vectors[start:end] = _in_16_bits(vectors[new]) if self._compact else vectors[new]
        if not self._may_compact:
            self._groups[start:end] = [ids[at] >> GROUP_BITS for at in new]
        for at in new:
            self._rows[ids[at]] = len(self.ids)
            self.ids.append(ids[at])
        if self._sketches is None and end > _EXACT_UP_TO:
            self._sketches, start = Sketches(len(self._vectors)), 0
        if self._sketches is not None:
            self._sketches.put(start, self._floats(self._vectors[start:end]))

    def remove(self, item: int) -> None:
        row = self._rows.pop(item, None)
        if row is None:
            return
        moved, last = self.ids.pop(), len(self.ids)
        if row != last:
            self.ids[row], self._rows[moved] = moved, row
            self._vectors[row], self._groups[row] = self._vectors[last], self._groups[last]
            if self._sketches is not None:
                self._sketches.move(last, row)
        if last < len(self._vectors) // 4:
            self._resize(last * 2)

    def vector(self, item: int) -> Vector | None:
        row = self._rows.get(item)
        return None if row is None else self._floats(self._vectors[row].copy())

    def _resize(self, capacity: int) -> None:
        # In place, since a copy would briefly double the largest allocation in the process.
        self._vectors.resize((capacity, self._vectors.shape[1]), refcheck=False)
        self._groups.resize(capacity, refcheck=False)
        if self._sketches is not None:
            self._sketches = self._sketches.resized(capacity)

    def _floats(self, rows: NDArray[Any]) -> Vector:
        return np.divide(rows, _STEPS, dtype=np.float32) if self._compact else rows

    def search(self, vector: Vector, floor: float, count: int) -> list[tuple[int, float]]:
        size = len(self.ids)
        rows: range | NDArray[np.intp]
        if self._sketches is None or size <= _EXACT_UP_TO:
            rows, vectors = range(size), self._vectors[:size]
        else:
            rows = self._sketches.candidates(size, vector, floor, max(_RESCORED, count))
            vectors = self._vectors.take(rows, axis=0)
            if not len(rows):
                return []
        cosines = np.vecdot(self._floats(vectors), vector)
        floor -= _COMPACT_SLACK * self._compact
        # Rounded, so that a vector's cosine with itself meets a threshold of 1.
        found = ((at, round(cosines.item(at), 6)) for at in islice(_in_order(cosines), count))
        return [(self.ids[rows[at]], min(cosine, 1.0)) for at, cosine in found if cosine >= floor]

    def near(self, vectors: Vector, floor: float) -> Iterator[int]:
        rows = self._vectors[: len(self.ids)]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            cosines = np.vecdot(self._floats(rows[start : start + _ROWS_AT_ONCE])[:, None], vectors)
            yield from (self.ids[start + at] for at in (cosines >= floor).any(axis=1).nonzero()[0])

    def search_groups(self, vector: Vector, count: int) -> list[tuple[int, float]]:
        size, reach = len(self.ids), max(_RESCORED, 2 * count)
        found: dict[int, tuple[int, float]] = {}
        skipped = None
        while True:
            rows: range | NDArray[np.intp]
            if self._sketches is None or size <= max(_GROUPS_EXACT_UP_TO, reach):
                rows, vectors, trusted = range(size), self._vectors[:size], size
            else:
                rows = self._sketches.candidates(size, vector, -1.0, reach, skipped)
                # Past the nearer half, rows that the sketches left out may be nearer.
                vectors, trusted = self._vectors.take(rows, axis=0), reach // 2
            cosines = np.vecdot(self._floats(vectors), vector)
            for at in islice(_in_order(cosines), trusted):
                item = self.ids[rows[at]]
                if item >> GROUP_BITS not in found:
                    # A damaged row's cosine is NaN, which sorts last, and `max` makes -1.
                    cosine = min(max(-1.0, round(cosines.item(at), 6)), 1.0)
                    found[item >> GROUP_BITS] = item, cosine
                    if len(found) == count:
                        break
            if len(found) == count or len(rows) <= trusted:
                return sorted(found.values(), key=lambda pair: -pair[1])
            skipped = np.logical_or.reduce([self._groups[:size] == group for group in found])


def _in_order(cosines: Vector) -> Iterator[int]:
    """The places from the highest down, ties in their order. Most searches read only the first."""
    distances, done = -cosines, 0
    if len(distances) > 4 * _SORTED_FIRST:
        first = (distances <= np.partition(distances, _SORTED_FIRST)[_SORTED_FIRST]).nonzero()[0]
        yield from first[distances[first].argsort(kind="stable")].tolist()
        done = len(first)
    yield from distances.argsort(kind="stable")[done:].tolist()


def _in_16_bits(vectors: Vector) -> NDArray[np.int16]:
    scaled = np.fmax(vectors, -1)
    np.fmin(scaled, 1, out=scaled)
    scaled *= _STEPS
    codes: NDArray[np.int16] = np.rint(scaled, out=scaled).astype(np.int16)
    return codes


class MemoryIndex:
    """An `Index` that lives in this process, and is loaded from the record on opening.

    `compact` keeps a large partition's vectors in 16 bits, which halves its memory. Its cosines are
    then good to four decimals, and a search may also find rows that much under its floor.
    Its ids may be of any size, and form no groups.
    """

    def __init__(self, *, compact: bool = False) -> None:
        self._compact = compact
        self._partitions: dict[str, _Partition] = {}

    def open(self, store_id: str, timeout_seconds: float) -> None:
        self._partitions = {}

    def flush(self) -> None:
        pass

    def is_sound(self) -> bool:
        return True

    def add(self, partition: str, ids: Sequence[int], vectors: Vector) -> None:
        if partition not in self._partitions:
            self._partitions[partition] = _Partition(vectors.shape[1], self._compact)
        self._partitions[partition].add(ids, vectors)

    def remove(self, partition: str, ids: Sequence[int]) -> None:
        if rows := self._partitions.get(partition):
            for item in ids:
                rows.remove(item)
            if not rows.ids:
                del self._partitions[partition]

    def search(
        self, partition: str, vector: Vector, floor: float, count: int
    ) -> list[tuple[int, float]]:
        rows = self._partitions.get(partition)
        return rows.search(vector, floor, count) if rows else []

    def near(self, partition: str, vectors: Vector, floor: float) -> list[int]:
        """Every id at `floor` or nearer to any of these. Unlike a search, it passes over all."""
        rows = self._partitions.get(partition)
        return list(rows.near(vectors, floor)) if rows else []

    def search_groups(self, partition: str, vector: Vector, count: int) -> list[tuple[int, float]]:
        """The nearest id of each of up to `count` groups, with its cosine, nearest first."""
        rows = self._partitions.get(partition)
        return rows.search_groups(vector, count) if rows else []

    def vector(self, partition: str, item: int) -> Vector | None:
        rows = self._partitions.get(partition)
        return rows.vector(item) if rows else None

    def close(self) -> None:
        self._partitions = {}
