"""What each part of the SQLite store is built on."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from krites_core.indexes.base import Index
from krites_core.indexes.memory import MemoryIndex
from krites_core.stores import rows
from krites_core.stores.base import OnFault
from krites_core.stores.buffer import AskBuffer
from krites_core.stores.sqlite.database import Database
from krites_core.stores.sqlite.mirror import Mirror

T = TypeVar("T")


class Tables:
    def __init__(
        self, folder: Path | None, index: Index | None, timeout_seconds: float, on_fault: OnFault
    ) -> None:
        self._database = Database(folder, timeout_seconds)
        self._mirror = Mirror(self._database, index or MemoryIndex(), timeout_seconds, on_fault)
        self._on_fault = on_fault
        self._touched = AskBuffer()
        self._bumped = AskBuffer()

    def _select(self, decode: Callable[[sqlite3.Row], T], sql: str, *parameters: object) -> list[T]:
        return rows.sound(self._database.read(sql, *parameters), decode, self._on_fault)
