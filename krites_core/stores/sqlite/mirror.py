"""Keeps an index in step with the record, by following the journal of changes.

Every search first applies what any process has written to its tier since the last one. A request
never pays for a long backlog or a rebuild: it misses, and upkeep does the work a page at a time.
"""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from krites_core.errors import StoreError, UnavailableError
from krites_core.forks import ForkAware
from krites_core.search.indexes.base import GROUP_BITS, LEADING_ROWS, Index, nearest_of_groups
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.stores.base import DamagedError, OnFault
from krites_core.stores.sqlite.database import Database
from krites_core.types import Vector

STATIC = "static"
CHANGES_KEPT = 50_000
_STEP = 4_000

# `wordings` and `entries` are conditions on `item`, which say what an index holds of each table.
_CHANGES = f"""
    SELECT seq, journal.partition, item, added, coalesce(wordings.vector, entries.vector) AS vector,
        iif(journal.partition GLOB '{STATIC}*', {{wordings}}, {{entries}}) AS held
    FROM journal
    LEFT JOIN wordings
        ON added AND journal.partition GLOB '{STATIC}*' AND {{wordings}} AND wordings.id = item
    LEFT JOIN entries
        ON added AND journal.partition NOT GLOB '{STATIC}*' AND {{entries}} AND entries.id = item
    WHERE seq > ? ORDER BY seq LIMIT {_STEP}
"""
# A wording's row names all its partitions, with spaces between.
_EVERY_VECTOR = (
    f"""SELECT id AS item, vector,
        (SELECT group_concat('{STATIC}' || shelf, ' ') FROM filings WHERE item = id) AS partition
    FROM wordings WHERE id > ? AND {{wordings}} ORDER BY id""",
    "SELECT id AS item, partition, vector FROM entries WHERE id > ? AND {entries} ORDER BY id",
)
_LEADS = f"item % {1 << GROUP_BITS} < {LEADING_ROWS}"


class Mirror(ForkAware):
    def __init__(
        self,
        database: Database,
        index: Index,
        timeout_seconds: float,
        on_fault: OnFault,
        *,
        wordings: str = "1",
        entries: str = "1",
    ) -> None:
        self._changes, *self._every_vector = (
            query.format(wordings=wordings, entries=entries) for query in (_CHANGES, *_EVERY_VECTOR)
        )
        self._database = database
        self._index = index
        self._timeout_seconds = timeout_seconds
        self._on_fault = on_fault
        self._attached, self._era, self._width = False, 0, 0
        self._generation: int | None = None
        """A generation whose wordings the index is known to have."""
        self._lock = threading.Lock()
        self._upkeep = threading.Lock()
        self.watch_forks()

    def detach(self) -> None:
        """Have the next `catch_up` open the index, for the store that is there now."""
        self._attached, self._width, self._generation = False, 0, None

    def _attach(self) -> None:
        [(store_id,)] = self._database.read("SELECT value FROM state WHERE name = 'id'")
        replaced = self._era != self._database.era
        with self._locked():
            self._index.open(store_id, self._timeout_seconds)
            position = self._index.position() or 0
        # An index that outlived its store is ahead of an older copy that was put back.
        if replaced or position > self._last_change():
            self._rebuild()
        self._attached, self._era = True, self._database.era

    def _last_change(self) -> int:
        return int(self._database.read("SELECT coalesce(max(seq), 0) FROM journal")[0][0])

    def search(
        self, partitions: Sequence[str], vector: Vector, floor: float, count: int
    ) -> list[int]:
        """The ids found."""
        with self._current(self._needed()):
            found = (self._index.search(name, vector, floor, count) for name in partitions)
            return [item for pairs in found for item, _ in pairs]

    def search_groups(
        self, generation: int, partition: str, vector: Vector, count: int
    ) -> list[int]:
        """The ids found among the wordings. `generation` is the store's, as just read."""
        return [item for item, _ in self._groups(generation, partition, vector, count)]

    def _groups(
        self, generation: int, partition: str, vector: Vector, count: int
    ) -> list[tuple[int, float]]:
        # Wordings change only with the generation, so until then the journal need not be read.
        with self._current(0 if generation == self._generation else self._needed()):
            self._generation = generation
            return self._index.search_groups(partition, vector, count)

    def _needed(self) -> int | None:
        # Read before the lock. Under it, each search would queue for the database while all the
        # others queued behind it, and the wait would grow with the square of the threads.
        try:
            return self._last_change()
        except DamagedError:
            return None

    @contextmanager
    def _current(self, needed: int | None) -> Iterator[None]:
        """Holds the index, once it has the changes up to `needed`, or all if that is None."""
        with self._locked(self._timeout_seconds):
            if not self._attached or self._step(needed) != "current":
                raise UnavailableError("the index is catching up with the record")
            yield

    def catch_up(self) -> None:
        """Apply every change, and rebuild if the journal no longer reaches back far enough."""
        with self._upkeep:
            if not self._attached:
                self._attach()
            while True:
                with self._locked():
                    state = self._step()
                    # The last changes may be the ones that wear an index out.
                    if state == "current" and self._index.position() is not None:
                        return
                if state == "lost":
                    self._rebuild()

    def close(self) -> None:
        with self._locked(self._timeout_seconds):
            self._index.close()

    @contextmanager
    def _locked(self, wait_seconds: float = -1) -> Iterator[None]:
        if not self._lock.acquire(timeout=wait_seconds):
            raise UnavailableError("the index is busy")
        try:
            yield
        finally:
            self._lock.release()

    def _step(self, needed: int | None = None) -> str:
        position = self._index.position()
        if position is None:
            return "lost"
        if needed is not None and position >= needed:
            return "current"
        try:
            changes = self._database.read(self._changes, position)
        except DamagedError:
            return "lost"
        if not changes:
            return "current"
        if changes[0]["seq"] != position + 1:
            return "lost"
        self._add(changes)
        removed = defaultdict(list)
        for change in changes:
            if change["held"] and not change["added"]:
                removed[change["partition"]].append(change["item"])
        for partition, ids in removed.items():
            self._index.remove(partition, ids)
        self._index.advance(changes[-1]["seq"])
        return "current" if len(changes) < _STEP else "behind"

    def _rebuild(self) -> None:
        with self._locked():
            self._index.reset()
        # Taken first: changes made during the scan are then applied again, which is harmless.
        position = self._last_change()
        for query in self._every_vector:
            for page in self._database.scan(query, self._on_fault):
                with self._locked():
                    self._add(page)
        with self._locked():
            self._index.advance(position)

    def _add(self, rows: list[sqlite3.Row]) -> None:
        groups: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        for row in rows:
            if (raw := row["vector"]) is None:
                continue
            if isinstance(raw, bytes) and len(raw) == 4 * self._stored_width():
                for partition in (row["partition"] or "").split():
                    groups[partition][row["item"]] = raw
            else:
                self._on_fault(StoreError("a damaged vector was skipped"))
        for partition, blobs in groups.items():
            vectors = np.frombuffer(b"".join(blobs.values()), "<f4").reshape(len(blobs), -1)
            self._index.add(partition, list(blobs), vectors)

    def _stored_width(self) -> int:
        if not self._width:
            rows = self._database.read("SELECT value FROM state WHERE name = 'width'")
            self._width = int(rows[0][0]) if rows else 0
        return self._width

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._lock, self._upkeep = threading.Lock(), threading.Lock()


class SplitMirror(Mirror):
    """For an index outside this process. An entry's later wordings are kept in memory instead.

    Such an index cannot search by group, so one entry's many wordings would fill its results.
    """

    def __init__(
        self, database: Database, index: Index, timeout_seconds: float, on_fault: OnFault
    ) -> None:
        super().__init__(database, index, timeout_seconds, on_fault, wordings=_LEADS)
        self._later = Mirror(
            database,
            MemoryIndex(),
            timeout_seconds,
            on_fault,
            wordings=f"NOT {_LEADS}",
            entries="0",
        )

    def detach(self) -> None:
        self._later.detach()
        super().detach()

    def _groups(
        self, generation: int, partition: str, vector: Vector, count: int
    ) -> list[tuple[int, float]]:
        search = generation, partition, vector, count
        return nearest_of_groups(super()._groups(*search) + self._later._groups(*search), count)

    def catch_up(self) -> None:
        self._later.catch_up()
        super().catch_up()

    def close(self) -> None:
        self._later.close()
        super().close()
