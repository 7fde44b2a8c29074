"""The judged questions of all tenants, searchable by meaning, within one memory limit."""

import sys
import threading
from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice

from krites_core.forks import ForkAware
from krites_core.indexes.memory import MemoryIndex
from krites_core.records import StoredVerdict
from krites_core.types import Vector

# 100,000 vectors of the default embedder. Each is held twice, here and in the index.
_MAX_FLOATS = 100_000 * 384
MAX_PER_TENANT = 20_000
"""Searching more would add over a millisecond to a lookup."""


@dataclass(frozen=True, slots=True)
class Example:
    """A verdict without its text. `marks` are those of the entries that the judge saw."""

    position: int
    key: str
    tenant: str
    vector: Vector
    match: str | None
    marks: tuple[str, ...]
    audits: str | None
    decided_at: float

    @classmethod
    def of(cls, position: int, ruling: StoredVerdict) -> "Example | None":
        """None for a verdict that says nothing about other questions."""
        asked = ruling.asked
        if asked.vector is None or asked.instructions:
            return None
        return cls(
            position,
            asked.key,
            sys.intern(asked.tenant),
            asked.vector,
            ruling.match,
            tuple(map(sys.intern, ruling.marks.values())),
            ruling.audits,
            ruling.decided_at,
        )


def room_for(example: Example, capacity: int) -> int:
    """How many examples as wide as this one are kept."""
    return min(capacity, _MAX_FLOATS // len(example.vector))


class Examples(ForkAware):
    """Safe for one writer and any readers. The lock is held for one row or one search."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._index = MemoryIndex()
        self._all: OrderedDict[int, Example] = OrderedDict()
        self._by_tenant: dict[str, OrderedDict[str, Example]] = {}
        self.watch_forks()

    def __len__(self) -> int:
        return len(self._all)

    def add(self, example: Example) -> None:
        with self._lock:
            self._index.add(example.tenant, [example.position], example.vector[None])
            self._all[example.position] = example
            self._by_tenant.setdefault(example.tenant, OrderedDict())[example.key] = example

    def remove(self, tenant: str, key: str) -> None:
        with self._lock:
            own = self._by_tenant.get(tenant)
            if own and (example := own.pop(key, None)):
                self._index.remove(tenant, [example.position])
                del self._all[example.position]
                if not own:
                    del self._by_tenant[tenant]

    def count(self, tenant: str) -> int:
        return len(self._by_tenant.get(tenant, ()))

    def oldest(self, tenant: str | None = None) -> Example:
        """Of one tenant, or of all."""
        return next(iter((self._all if tenant is None else self._by_tenant[tenant]).values()))

    def newest(self, tenant: str, count: int | None = None) -> list[Example]:
        with self._lock:
            own = self._by_tenant.get(tenant)
            return [*islice(reversed(own.values()), count)] if own else []

    def nearest(self, tenant: str, vector: Vector, count: int) -> list[Example]:
        with self._lock:
            return [self._all[at] for at, _ in self._index.search(tenant, vector, -1.0, count)]

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    after_fork_in_child = after_fork_in_parent
