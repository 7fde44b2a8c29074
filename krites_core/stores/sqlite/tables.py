"""What each part of the SQLite store is built on."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from krites_core.errors import StoreError, UnavailableError
from krites_core.search.indexes.base import Index
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.stores import rows
from krites_core.stores.base import DamageCount, OnFault
from krites_core.stores.buffer import AskBuffer
from krites_core.stores.sqlite.database import Database
from krites_core.stores.sqlite.mirror import Mirror, SplitMirror
from krites_core.stores.sqlite.sql import state

T = TypeVar("T")


class Tables:
    def __init__(
        self,
        folder: Path | None,
        index: Index | None,
        timeout_seconds: float,
        on_fault: OnFault,
        *,
        may_be_read_only: bool = False,
    ) -> None:
        self._database = Database(folder, timeout_seconds, may_be_read_only)
        self._has_outside_index = not isinstance(index, MemoryIndex | None)
        mirror = SplitMirror if self._has_outside_index else Mirror
        index = index or MemoryIndex(compact=True)
        self._mirror = mirror(self._database, index, timeout_seconds, on_fault)
        self._damage = DamageCount(on_fault)
        self._on_fault: OnFault = self._damage
        self._touched = AskBuffer()
        self._bumped = AskBuffer()

    def damage_seen(self) -> int:
        return self._damage.count

    def _select(self, decode: Callable[[sqlite3.Row], T], sql: str, *parameters: object) -> list[T]:
        return rows.sound(self._database.read(sql, *parameters), decode, self._on_fault)

    def _counter(self, name: str) -> int:
        [(value,)] = self._database.read("SELECT value FROM state WHERE name = ?", name)
        return self._database.era + int(value)

    def _erased_since(self, db: sqlite3.Connection, erasures: int) -> bool:
        return bool(self._database.era + state(db, "erasures") != erasures)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """For work that upkeep tries again."""
        try:
            yield
        except (StoreError, UnavailableError) as error:
            self._on_fault(error)
