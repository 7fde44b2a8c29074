"""Connections, transactions and the format version of one SQLite file.

A process keeps one connection for reads, one for writes and one for checkpoints, each behind a
lock, so a read never waits for a write. All are closed before a fork: SQLite tracks its file locks
per process, and a child that inherits that state believes it holds locks that it does not, which
lets the parent delete the log from under it.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from operator import methodcaller
from pathlib import Path
from typing import Any

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError
from krites_core.forks import ForkAware
from krites_core.stores.base import FORMAT_VERSION, check_format

FILE_NAME = "krites.sqlite3"
AMONG = "IN (SELECT value FROM json_each(?))"
"""Tests membership of a list of any length, passed through `listed`."""

_APPLICATION_ID = int.from_bytes(b"KRIT")

_PATIENT_SECONDS = 60.0
_HURRIED_SECONDS = 0.005
_EMPTYING_TRIES = 20
_EMPTYING_SECONDS = 0.1
_PAGE_ROWS = 2_000


def listed(values: Collection[object]) -> str:
    # SQLite's JSON ends a string at a NUL, and the rest would name another row. No id has one.
    return json.dumps([value for value in values if "\0" not in str(value)])


def insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> None:
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        tuple(row.values()),
    )


def meta(db: sqlite3.Connection, name: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
    return row and row[0]


def add_to_meta(db: sqlite3.Connection, name: str, amount: int) -> None:
    db.execute("UPDATE meta SET value = max(value + ?, 0) WHERE name = ?", (amount, name))


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self.wait_seconds = 0.0

    def disconnect(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection, self.wait_seconds = None, 0.0


class Database(ForkAware):
    """The file in `folder`, or a private database in memory if that is None."""

    def __init__(self, folder: Path | None, timeout_seconds: float) -> None:
        self.path = folder / FILE_NAME if folder else None
        self._timeout_seconds = timeout_seconds
        self._slots = [_Slot() for _ in range(3 if folder else 1)]
        self._reader, self._writer, self._upkeep = (self._slots * 3)[:3]
        self._blocked = False
        self.watch_forks()

    def open(self) -> None:
        """Create the schema or check the format. A file that is not ours is left untouched."""
        try:
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                for path in (self.path.parent, self.path):
                    if path.exists() and not os.access(path, os.W_OK):
                        raise PermissionError(f"{path} is read-only")
            with self._use(self._writer, self._timeout_seconds) as db:
                if not self._is_blank(db):
                    return
            self._create()
        except (OSError, StoreError) as error:
            raise ConfigError(
                f"cannot use the store at {self.path}: {error}. Give store= a writable folder;"
                " if the file is damaged, move it aside or restore a backup"
            ) from error

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            return True
        if application != _APPLICATION_ID:
            raise StoreError("it is another program's database")
        check_format(version)
        return False

    def _create(self) -> None:
        with self.write(patient=True) as db:
            if self._is_blank(db):
                # Not executescript, which would commit and let a second process in.
                statement = ""
                for line in files(__package__).joinpath("schema.sql").read_text().splitlines(True):
                    statement += line
                    if sqlite3.complete_statement(statement):
                        db.execute(statement)
                        statement = ""
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def use_wal(self) -> None:
        """Switch to write-ahead logging, which the file then remembers."""
        # The switch does not wait for other connections as a transaction would. So each try
        # follows a wait for the write lock, and the processes of a first start take turns.
        for tries_left in reversed(range(200)):
            try:
                with self._use(self._writer, self._timeout_seconds) as db:
                    db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except UnavailableError:
                if not tries_left:
                    raise
                with self.write():
                    pass

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self.path or ":memory:",
            timeout=self._timeout_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        db.row_factory = sqlite3.Row
        # Damaged text must fail its own row's checksum, not every query that reaches it.
        db.text_factory = methodcaller("decode", "utf-8", "replace")
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 40000000;"
        )
        return db

    @contextmanager
    def _use(self, slot: _Slot, wait_seconds: float) -> Iterator[sqlite3.Connection]:
        if not slot.lock.acquire(timeout=wait_seconds):
            raise UnavailableError("the SQLite store is busy")
        try:
            slot.connection = slot.connection or self._connect()
            if slot.wait_seconds != wait_seconds:
                slot.connection.execute(f"PRAGMA busy_timeout = {wait_seconds * 1000:.0f}")
                slot.wait_seconds = wait_seconds
            yield slot.connection
        except sqlite3.Error as error:
            raise _translated(error) from error
        finally:
            slot.lock.release()

    def read(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._use(self._reader, self._timeout_seconds) as db:
            return db.execute(sql, parameters).fetchall()

    def scan(self, sql: str, *parameters: object) -> Iterator[list[sqlite3.Row]]:
        """Pages of a query that is ordered by its first column and takes its last value last."""
        last = 0
        while rows := self.read(f"{sql} LIMIT {_PAGE_ROWS}", *parameters, last):
            yield rows
            last = rows[-1][0]

    @contextmanager
    def write(self, *, patient: bool = False) -> Iterator[sqlite3.Connection]:
        """A transaction. Only work that no request waits for may be `patient`.

        After one timeout, other writes barely wait until one of them gets through.
        """
        hurried = _HURRIED_SECONDS if self._blocked else self._timeout_seconds
        try:
            with self._use(self._writer, _PATIENT_SECONDS if patient else hurried) as db:
                db.execute("BEGIN IMMEDIATE")
                self._blocked = False
                with db:
                    yield db
        except UnavailableError:
            self._blocked = True
            raise

    def checkpoint(self) -> None:
        """Move the log into the file and sync it, so that no request's commit has to."""
        with self._use(self._upkeep, self._timeout_seconds) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def empty_log(self) -> bool:
        """Checkpoint and cut the log to nothing. False if others kept using it."""
        # Short tries with rests between, since every writer waits while one lasts.
        for _ in range(_EMPTYING_TRIES):
            with suppress(UnavailableError), self._use(self._upkeep, _EMPTYING_SECONDS) as db:
                [(busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                if not busy:
                    return True
            time.sleep(_EMPTYING_SECONDS)
        return False

    def copy_to(self, path: Path) -> None:
        """Write one consistent snapshot, while others go on reading and writing."""
        with self._use(self._upkeep, _PATIENT_SECONDS) as db:
            db.execute("VACUUM INTO ?", (str(path),))
            # The two now grow apart, so they must not share an index that is named by the id.
            with closing(sqlite3.connect(path, isolation_level=None)) as copy:
                copy.execute("UPDATE meta SET value = lower(hex(randomblob(16))) WHERE name = 'id'")

    def close(self) -> None:
        for slot in self._slots:
            if slot.lock.acquire(timeout=self._timeout_seconds):
                slot.disconnect()
                slot.lock.release()

    def before_fork(self) -> None:
        for slot in self._slots:
            slot.lock.acquire()
            if self.path:
                slot.disconnect()

    def after_fork_in_parent(self) -> None:
        for slot in self._slots:
            slot.lock.release()

    def after_fork_in_child(self) -> None:
        for slot in self._slots:
            slot.lock = threading.Lock()


def _translated(error: sqlite3.Error) -> KritesError:
    busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    return (UnavailableError if busy else StoreError)(f"SQLite: {error}")
