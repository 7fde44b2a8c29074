"""What all the store's rules are built from: transactions, fences, and limits on size."""

import heapq
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

from krites_core.errors import UnavailableError
from krites_core.forks import PerProcess
from krites_core.storage.codec import Faults, encode
from krites_core.storage.contract import (
    ABSENT,
    Backend,
    Record,
    RecordKey,
    lots,
    walk,
)
from krites_core.storage.follower import ANY, Follower
from krites_core.storage.layout import FENCE
from krites_core.storage.records import owner

T = TypeVar("T")

_EXACT_UP_TO = 1_000
_MAX_TALLIED = 100_000
_FEW_TENANTS = 16


class Tally:
    """Counts repeat asks in memory, the latest last, so that a hit costs no write."""

    _lock = PerProcess(threading.Lock)
    _counts = PerProcess(dict[str, int])

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, key: str, asks: int = 1) -> None:
        with self._lock:
            if key in self._counts or len(self._counts) < _MAX_TALLIED:
                self._counts[key] = self._counts.pop(key, 0) + asks

    def take(self, most: int | None = None) -> dict[str, int]:
        """All counts, or the `most` highest."""
        with self._lock:
            if most:
                keys = heapq.nlargest(most, self._counts, self._counts.__getitem__)
                return {key: self._counts.pop(key) for key in keys}
            counts = self._counts.copy()
            self._counts.clear()
        return counts


class Transaction:
    """Gathers writes, which are committed only if all that it read is still as it was."""

    def __init__(self, follower: Follower, *, patient: bool, guessing: bool) -> None:
        self._follower, self._patient, self._guessing = follower, patient, guessing
        self.expected: dict[RecordKey, int] = {}
        self.puts: list[Record] = []
        self.deletes: list[RecordKey] = []

    def read(self, *keys: RecordKey, likely_there: bool = False) -> Mapping[RecordKey, Record]:
        guessing = self._guessing and not likely_there
        found = {} if guessing else self._follower.read(keys, patient=self._patient)
        for key in keys:
            self.expected.setdefault(key, found[key].version if key in found else ABSENT)
        return found

    def get(self, key: RecordKey) -> Record | None:
        return self.read(key).get(key)

    def expect_fences(self) -> None:
        """Commit only if no fence is raised from now on."""
        if (key := RecordKey(FENCE, ANY)) not in self.expected:
            self.expected[key] = self._follower.fence_version()

    def is_fenced(self, since: int | None, *fences: str) -> bool:
        """Whether one of these fences was raised after the generation `since`."""
        if since is None:
            return False
        self.expect_fences()
        follower = self._follower
        return follower.generation > since and max(map(follower.raised_at, fences)) > since


def fence_records(name: str, value: str = "", expires_at: float | None = None) -> list[Record]:
    fence = Record(RecordKey(FENCE, name), encode(value), expires_at=expires_at)
    return [fence, Record(RecordKey(FENCE, ANY), encode(""))]


@dataclass(slots=True)
class _Limit:
    """How to cut a kind down to size, what it held when last counted, and what was added since."""

    capacity: int
    trim: Callable[[int], int]
    held: int
    added: int = 0


class Records:
    """The base of each part of `Store`."""

    def __init__(self, backend: Backend, faults: Faults, timeout_seconds: float) -> None:
        self.backend, self._faults, self._timeout_seconds = backend, faults, timeout_seconds
        self.decoded = faults.decoded
        self._follower = Follower(backend, faults, timeout_seconds)
        self._background = Follower(backend, faults, timeout_seconds)
        self._limits: dict[str, _Limit] = {}
        self._set_up()

    def _set_up(self) -> None:
        """Make what a part holds in memory."""

    def table(self, kind: str, cls: type[T], *, capacity: int | None = None) -> "RecordTable[T]":
        """Another kind of record, whose values are of type `cls`."""
        return RecordTable(self, kind, cls, capacity)

    def transact(
        self,
        work: Callable[[Transaction], T],
        *,
        patient: bool = True,
        durable: bool = True,
        journal: bool = True,
        likely_new: bool = False,
    ) -> T:
        """Run `work` and commit it, again and again until no other writer came in between.

        With `likely_new`, the first try takes every key to be absent, which saves a trip.
        """
        deadline = time.monotonic() + self._timeout_seconds * (10 if patient else 1)
        for tries in count():
            done = Transaction(self._follower, patient=patient, guessing=likely_new and not tries)
            result = work(done)
            if not (done.puts or done.deletes) or self.backend.commit(
                done.puts,
                done.deletes,
                done.expected,
                journal=journal,
                durable=durable,
                patient=patient,
            ):
                return result
            if time.monotonic() > deadline:
                break
            if RecordKey(FENCE, ANY) in done.expected:
                self._follower.read(patient=patient)
            time.sleep(random.uniform(0, 0.001 * min(tries, 20)))
        raise UnavailableError("other writers kept changing the same records")

    def keep(self, kind: str, capacity: int, records: Iterable[tuple[int, Record]]) -> list[Record]:
        """Add to a bounded list that no process follows, and return the records that it took.

        Each comes with the generation at which its text was seen, and is left out if its tenant was
        forgotten since.
        """

        def write(lot: list[tuple[int, Record]]) -> list[Record]:
            def work(step: Transaction) -> list[Record]:
                step.puts += [each for since, each in lot if not step.is_fenced(since, each.tenant)]
                return step.puts

            return self.transact(work, journal=False, durable=False)

        written = [record for lot in lots(records) for record in write(lot)]
        self.grew(kind, capacity, len(written))
        return written

    def read(self, kind: str, names: Iterable[str]) -> dict[str, Record]:
        """Those that exist, by name."""
        found = (
            self._follower.read([RecordKey(kind, name) for name in lot], patient=True)
            for lot in lots(names)
        )
        return {key.name: record for records in found for key, record in records.items()}

    def values(self, cls: type[T], records: Iterable[Record]) -> Iterator[T]:
        """The values of those that are sound."""
        return (value for each in records if (value := self.decoded(cls, each)) is not None)

    def grew(
        self, kind: str, capacity: int, added: int = 1, trim: Callable[[int], int] | None = None
    ) -> None:
        """Keep a kind near its capacity. `trim` cuts it down to that, and says how many are left.

        Counting passes over the whole kind. So a writer trims only a small one, or one that it has
        put a tenth over its capacity, and upkeep does the rest.
        """
        trim = trim or (lambda capacity: self.evict(kind, capacity, journal=False))
        limit = self._limits.setdefault(kind, _Limit(capacity, trim, held=capacity))
        limit.capacity, limit.trim, limit.added = capacity, trim, limit.added + added
        if capacity <= _EXACT_UP_TO or limit.held + limit.added > 1.1 * capacity:
            _trim(limit)

    def trim(self) -> None:
        """Cut down to its capacity each kind that this process may have put over it."""
        for limit in list(self._limits.values()):
            # Other processes add too, so it counts again after adding a hundredth.
            if limit.added > min(limit.capacity - limit.held, limit.capacity // 100):
                _trim(limit)

    def evict(
        self,
        kind: str,
        capacity: int,
        *,
        spared: str = "",
        journal: bool = True,
        remove: Callable[[list[Record]], None] | None = None,
    ) -> int:
        """Delete the oldest records of the tenants that hold most, but none tagged `spared`."""
        while (held := self.backend.count(kind)) > capacity:
            surplus = self._surplus(kind, held - capacity, spared)
            # Another writer may have made room meanwhile. If it does so later, it picks the same.
            held = self.backend.count(kind)
            for lot in lots(surplus[: max(held - capacity, 0)]):
                seen = {record.key: record.version for record in lot}
                if remove:
                    remove(lot)
                elif not self.backend.commit(
                    (), seen, seen, journal=journal, durable=False, patient=True
                ):
                    break  # Another writer has removed or renewed one of these, so none went.
                held -= len(lot)
            else:
                break
        return held

    def _surplus(self, kind: str, excess: int, spared: str) -> list[Record]:
        held, chosen = Counter(self.backend.holders(kind)), dict[RecordKey, Record]()
        while (left := excess - len(chosen)) > 0 and held:
            most = max(held.values())
            largest = [tenant for tenant, size in held.items() if size == most]
            second = max((size for size in held.values() if size < most), default=0)
            owed = dict.fromkeys(largest, max(min(most - second, left // len(largest)), 1))
            for record in self._oldest(kind, largest):
                if record.tenant in owed and record.key not in chosen and spared not in record.tags:
                    chosen[record.key] = record
                    held[record.tenant] -= 1
                    owed[record.tenant] -= 1
                    if not owed[record.tenant]:
                        del owed[record.tenant]
                    if not owed or len(chosen) == excess:
                        break
            for tenant in owed:  # It has nothing more to give.
                del held[tenant]
        return list(chosen.values())

    def _oldest(self, kind: str, tenants: Collection[str]) -> Iterable[Record]:
        """These tenants' records in order, among others' if the tenants are many."""
        if len(tenants) > _FEW_TENANTS:
            return walk(self.backend, kind, bodies=False)
        walks = (walk(self.backend, kind, tenant=tenant, bodies=False) for tenant in tenants)
        return heapq.merge(*walks, key=lambda record: record.sort or 0.0)


def _trim(limit: _Limit) -> None:
    # Set first, so that other writers do not start on the same work.
    limit.held, limit.added = limit.capacity, 0
    limit.held = min(limit.trim(limit.capacity), limit.capacity)


@dataclass(frozen=True)
class RecordTable(Generic[T]):
    """Values of one type by name: a dataclass, or anything that JSON holds.

    `forget` erases those that were given its tenant, upkeep those that expired, and a copy carries
    them all. Past `capacity`, the oldest of the tenant that holds most go.
    """

    records: Records
    kind: str
    cls: type[T]
    capacity: int | None

    def get(self, name: str) -> T | None:
        """An expired value is there until upkeep comes by, within a minute."""
        return self.records.decoded(self.cls, self.records.read(self.kind, [name]).get(name))

    def items(self) -> Iterator[tuple[str, T]]:
        for record in walk(self.records.backend, self.kind):
            if (value := self.records.decoded(self.cls, record)) is not None:
                yield record.key.name, value

    def put(
        self, name: str, value: T, *, tenant: str | None = None, expires_at: float | None = None
    ) -> None:
        self.update(name, lambda _: value, tenant=tenant, expires_at=expires_at)

    def delete(self, name: str) -> None:
        self.update(name, lambda _: None)

    def update(
        self,
        name: str,
        change: Callable[[T | None], T | None],
        *,
        tenant: str | None = None,
        expires_at: float | None = None,
    ) -> T | None:
        """Replace a value in one step, and return the new one. None stands for no value.

        `change` runs again if another writer came in between.
        """
        key, holder = RecordKey(self.kind, name), "" if tenant is None else owner(tenant)

        def work(step: Transaction) -> T | None:
            record = step.get(key)
            value = change(self.records.decoded(self.cls, record))
            new = Record(key, encode(value), holder, expires_at=expires_at)
            if value is None:
                step.deletes += [key] if record else []
            elif not record or record._replace(sort=None, version=ABSENT) != new:
                step.puts.append(new)
            return value

        value = self.records.transact(work, journal=False)
        if value is not None and self.capacity is not None:
            self.records.grew(self.kind, self.capacity)
        return value
