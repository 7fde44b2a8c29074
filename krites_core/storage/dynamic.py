"""The dynamic tier: generated answers and pointers, and the index of their vectors."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np

from krites_core.errors import UnavailableError
from krites_core.policy import Policy
from krites_core.search.indexes.base import Index
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.storage import layout
from krites_core.storage.base import Records, Tally, Transaction
from krites_core.storage.codec import unpack
from krites_core.storage.contract import DamagedError, Record, RecordKey, lots, purge, walk
from krites_core.storage.follower import CLEAR, EDIT, Changed, Follower, View
from krites_core.storage.layout import ENTRY
from krites_core.storage.records import Entry
from krites_core.types import Vector

# Past this many, one pass over the tier is quicker than asking for the pointers to each.
_FEW_ENTRIES = 1_000
# Past this many, requests would wait too long for a pass over the index.
_FEW_VECTORS = 64


@dataclass(frozen=True, slots=True)
class _Placed:
    """The one field of an `Entry` that the index needs."""

    partition: str


class EntryIndex(View):
    """It only proposes: each result is checked against its record."""

    kinds = (ENTRY,)

    def __init__(self, follower: Follower) -> None:
        super().__init__(follower)
        self.index: Index = MemoryIndex(compact=True)
        self.store_id = ""

    def _reset(self) -> None:
        self._partitions: dict[int, str] = {}
        """By item."""
        self._width = 0
        self.index.open(self.store_id, self._timeout_seconds)

    def _apply(self, changed: Changed) -> None:
        added: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        for (_, key), record in changed.items():
            item, raw = _item(key), record.vector if record else None
            placed = self._faults.decoded(_Placed, record) if raw else None
            if raw and placed and self._is_whole(raw):
                self._partitions[item] = sys.intern(placed.partition)
                added[placed.partition][item] = raw
            elif (partition := self._partitions.pop(item, None)) is not None:
                self.index.remove(partition, [item])
        for partition, rows in added.items():
            self.index.add(
                partition, list(rows), unpack(b"".join(rows.values())).reshape(len(rows), -1)
            )

    def _is_whole(self, raw: bytes) -> bool:
        if len(raw) % 4 or len(raw) != (self._width or len(raw)):
            self._faults(DamagedError("a damaged vector was skipped"))
            return False
        self._width = len(raw)
        return True

    def _applied(self) -> None:
        self.index.flush()

    def search(self, partition: str, vector: Vector, floor: float, count: int) -> list[str]:
        with self.current(patient=False):
            found = self.index.search(partition, vector, floor, count)
            return [_key(item) for item, _ in found if item in self._partitions]

    def near(self, vectors: Vector, floor: float) -> list[str] | None:
        """The keys near any of a few vectors, or None unless this process holds all in memory."""
        index, keys = self.index, list[str]()
        if not (self.used and isinstance(index, MemoryIndex) and len(vectors) <= _FEW_VECTORS):
            return None
        with self.current():
            partitions = set(self._partitions.values())
        for partition in partitions:
            with self.current():  # A partition at a time, as other threads' changes wait for it.
                keys += map(_key, index.near(partition, vectors, floor))
        return keys

    def catch_up(self) -> None:
        with self.current():
            if not self.index.is_sound():
                self.pending = None
        super().catch_up()

    def close(self) -> None:
        def close() -> None:
            self.pending = None
            self.index.close()

        with suppress(UnavailableError):
            self._alone(close)


class DynamicTier(Records):
    def _set_up(self) -> None:
        super()._set_up()
        self._entry_index = EntryIndex(self._follower)
        self._touched = Tally()

    def nearest_entries(
        self, partitions: Sequence[str], vector: Vector, floor: float, count: int, now: float
    ) -> list[tuple[Entry, float]]:
        """From each partition, up to `count` live entries at `floor` or nearer.

        It searches the index as of the last read, and reads the store only for what it finds.
        """
        # Expired entries stay in the index until upkeep, and must not hide live ones behind them.
        reach, search = count, self._entry_index.search
        while keys := [key for at in partitions for key in search(at, vector, floor, reach)]:
            wanted = [RecordKey(ENTRY, key) for key in keys]
            records = self._follower.read(wanted, patient=False)
            live = list(self._live((records[key] for key in wanted if key in records), now))
            if len(live) == len(keys) or len(keys) < reach:
                found = sorted(((at, _cosine(at, vector)) for at in live), key=lambda at: -at[1])
                return [
                    pair
                    for name in partitions
                    for pair in [at for at in found if at[0].partition == name][:count]
                    if pair[1] >= floor
                ]
            reach *= 4
        return []

    def _entry(self, record: Record | None, now: float) -> Entry | None:
        if record is None or (record.expires_at is not None and record.expires_at <= now):
            return None
        if entry := self.decoded(Entry, record):
            layout.add_vector(entry.asked, record)
            object.__setattr__(entry, "asks", record.uses)
        return entry

    def _live(self, records: Iterable[Record], now: float) -> Iterator[Entry]:
        return (entry for record in records if (entry := self._entry(record, now)))

    def put_entry(
        self,
        entry: Entry,
        policy: Policy,
        now: float,
        *,
        unless: str = "",
        since: int | Callable[[Transaction], int | None] | None = None,
    ) -> bool:
        """Write an entry, and say whether it did. It adds to the `asks` of one that it overwrites.

        It is not written if a live one has the key `unless`, or if an edit, `clear` or its tenant's
        `forget` came after the generation `since`, which a function may work out in the same step.
        """
        key, other = RecordKey(ENTRY, entry.asked.key), RecordKey(ENTRY, unless)

        def work(step: Transaction) -> bool:
            began = since(step) if callable(since) else since
            found = step.read(key, other)
            record = self._over(found.get(key), entry)
            if step.is_fenced(began, EDIT, CLEAR, record.tenant):
                return False
            if self._entry(found.get(other), now):
                return False
            step.puts.append(record)
            return True

        if written := self.transact(work, patient=False, durable=False, likely_new=True):
            self._entry_added(entry, policy, now)
        return written

    def _over(self, earlier: Record | None, entry: Entry) -> Record:
        record = layout.entry_record(entry)
        return record._replace(uses=record.uses + earlier.uses) if earlier else record

    def _entry_added(self, entry: Entry, policy: Policy, now: float) -> None:
        def trim(capacity: int) -> int:
            if (held := self.backend.count(ENTRY)) <= capacity:
                return held
            self._save_touches()
            purge(self.backend, ENTRY, expired_by=now)
            return self.evict(ENTRY, capacity)

        if self._touched:  # Those uses came first, and must not end up behind this entry.
            self._touched.add(entry.asked.key, 0)
        self.grew(ENTRY, policy.capacity, trim=trim)

    def remove_entries(self, keys: Collection[str]) -> int:
        """Remove those that exist, and count them."""

        def remove(lot: list[str]) -> int:
            def work(step: Transaction) -> int:
                step.deletes += step.read(*(RecordKey(ENTRY, key) for key in lot))
                return len(step.deletes)

            return self.transact(work)

        return sum(map(remove, lots(keys)))

    def remove_answers(self, tenant: str, question: str) -> int:
        """Remove a tenant's generated answers to a normalised question, in every scope."""
        return purge(self.backend, ENTRY, tag=layout.entry_tag(None, tenant, question))

    def remove_answers_near(self, vectors: Sequence[Vector], floor: float) -> None:
        """Remove every tenant's generated answers at `floor` or nearer to any of these."""
        if not vectors:
            return
        wanted = np.array(vectors)
        self._follower.read(patient=True)
        keys = self._entry_index.near(wanted, floor)
        for lot in lots(self._stored_near(wanted, floor) if keys is None else keys):
            found = self._live(self.read(ENTRY, lot).values(), -np.inf)
            self.remove_entries([each.asked.key for each in found if each.curated_id is None])

    def _stored_near(self, wanted: Vector, floor: float) -> Iterator[str]:
        size = 4 * wanted.shape[1]
        for lot in lots(walk(self.backend, ENTRY)):
            rows = {at.key.name: at.vector for at in lot if at.vector and len(at.vector) == size}
            asked = unpack(b"".join(rows.values())).reshape(-1, wanted.shape[1])
            yield from compress(rows, (asked @ wanted.T).max(axis=1) >= floor)

    def touch(self, key: str) -> None:
        """Count an ask of an entry and make it the most recently used. Upkeep saves it."""
        self._touched.add(key)

    def _save_touches(self) -> None:
        for lot in lots(self._touched.take().items()):
            self.backend.add(used={RecordKey(ENTRY, key): asks for key, asks in lot})

    def pointers_to(self, curated_ids: Collection[str]) -> list[Entry]:
        tags = set(map(layout.entry_tag, curated_ids))
        if len(tags) > _FEW_ENTRIES:
            found = walk(self.backend, ENTRY, bodies=False)
            tags &= {tag for record in found for tag in record.tags}
        records = (record for tag in tags for record in walk(self.backend, ENTRY, tag=tag))
        return list(self._live(records, -np.inf))

    def all_entries(self, now: float) -> Iterator[Entry]:
        """Every live entry, least recently used first."""
        self._save_touches()
        keys = dict.fromkeys(each.key.name for each in walk(self.backend, ENTRY, bodies=False))
        for lot in lots(keys):
            found = self.read(ENTRY, lot)
            yield from self._live((found[key] for key in lot if key in found), now)


def _item(key: str) -> int:
    """The key as a number: the same in every process, and with no table to get back."""
    return int.from_bytes(key.encode())


def _key(item: int) -> str:
    return item.to_bytes((item.bit_length() + 7) // 8).decode()


def _cosine(entry: Entry, query: Vector) -> float:
    """It is rounded, so that a vector's cosine with itself meets a threshold of 1."""
    vector = entry.asked.vector
    return -1.0 if vector is None else min(round(float(vector.dot(query)), 6), 1.0)
