"""Connections, transactions and the format version of one SQLite file.

A process keeps a few connections for short reads, and one each for long reads, writes and
checkpoints. Each is behind a lock, so a request's read waits for none of the other kinds. All are
closed before a fork: SQLite tracks its file locks per process, and a child that inherits that state
believes it holds locks that it does not, which lets the parent delete the log from under it.
"""

import errno
import itertools
import os
import sqlite3
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import methodcaller
from pathlib import Path

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError
from krites_core.forks import ForkAware
from krites_core.stores.base import (
    ERA,
    FORMAT_VERSION,
    DamagedError,
    OnFault,
    StoreLostError,
    check_format,
)
from krites_core.stores.sqlite.sql import abandon_table, create_tables

FILE_NAME = "krites.sqlite3"
OLDEST_SQLITE = (3, 35)

_APPLICATION_ID = int.from_bytes(b"KRIT")
_UNUSABLE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)

# A thread keeps its connection while it waits for the interpreter, which a busy app holds for 5 ms
# at a time. With one reader, a crowd of requests would queue until some timed out.
_SPARE_READERS = 8
_PATIENT_SECONDS = 60.0
_HURRIED_SECONDS = 0.005
_EMPTYING_TRIES = 20
_EMPTYING_SECONDS = 0.1
_PAGE_ROWS = 2_000
_HEADER_BYTES = 100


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

    def __init__(self, folder: Path | None, timeout_seconds: float, may_be_read_only: bool) -> None:
        self.path = folder.absolute() / FILE_NAME if folder else None
        self.read_only = False
        self.era = 0
        """Added to the store's counters, so that they still rise when a lost store starts again."""
        self._may_be_read_only = may_be_read_only
        self._timeout_seconds = timeout_seconds
        self._assign([_Slot() for _ in range(4 + _SPARE_READERS if folder else 1)])
        self._address = ":memory:"
        self._file: tuple[int, int] | None = None
        self._blocked = False
        self.watch_forks()

    def _assign(self, slots: list[_Slot]) -> None:
        """Give each connection its job. A database in memory has one for them all."""
        self._slots = slots
        self._reader, self._browser, self._writer, self._upkeep, *spares = (
            slots if slots[1:] else slots * 5
        )
        self._spare_readers = itertools.cycle(spares)

    def open(self, migrate: Callable[[sqlite3.Connection], None]) -> None:
        """Create the schema or bring it up to date. A file that is not ours is left untouched."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise ConfigError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and Krites needs"
                f" {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later; use a newer Python or system"
                " image, or a redis:// store"
            )
        if self.is_lost():
            self.close()
            self._file, self.era = None, self.era + ERA
        try:
            if self.path:
                self._locate(self.path)
            with self._use(self._writer, self._timeout_seconds) as db:
                version = _version(db)
            if version != FORMAT_VERSION:
                self._bring_up_to_date(migrate)
            if self.path and not self.read_only:
                self._use_wal()
                self._file, self._address = _identity(self.path), f"{self.path.as_uri()}?mode=rw"
        except (OSError, StoreError) as error:
            cause = error.__cause__
            if isinstance(error, DamagedError) or _lost_its_header(self.path, cause):
                raise DamagedError(
                    f"the store at {self.path} is too damaged to open; move its folder aside, and"
                    " restore a backup"
                ) from error
            if isinstance(cause, sqlite3.Error) and _code(cause) not in _UNUSABLE:
                raise
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError(f"there is no room for the store at {self.path}") from error
            raise ConfigError(
                f"cannot use the store at {self.path}: {error}. Give store= a writable folder;"
                " if the file is damaged, move it aside or restore a backup"
            ) from error

    def _locate(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        locked = [at for at in (path.parent, path) if at.exists() and not os.access(at, os.W_OK)]
        if locked and not (self._may_be_read_only and path.exists()):
            raise PermissionError(f"{locked[0]} is read-only")
        self.read_only, self._address = bool(locked), path.as_uri()
        if locked:
            # With no log beside it, nobody is writing, and SQLite must not try to make one.
            self._address += "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"

    def _bring_up_to_date(self, migrate: Callable[[sqlite3.Connection], None]) -> None:
        try:
            self._change_format(migrate)
        except DamagedError:
            # Generated answers fill most of a file, and are the one part that can be spared.
            self._change_format(migrate, without="entries")
            with self._use(self._writer, _PATIENT_SECONDS) as db:
                db.execute("VACUUM")

    def _change_format(
        self, migrate: Callable[[sqlite3.Connection], None], without: str = ""
    ) -> None:
        with self.repair() as db:
            if (version := _version(db)) != FORMAT_VERSION:
                if without:
                    abandon_table(db, without)
                (migrate if version else create_tables)(db)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def repair(self) -> Iterator[sqlite3.Connection]:
        """A transaction that a read-only store allows too, on its private copy."""
        if self.read_only and self._address != ":memory:":
            self._move_to_memory()
        with self._use(self._writer, _PATIENT_SECONDS) as db:
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield db

    def _move_to_memory(self) -> None:
        """A file that cannot be written is migrated or mended as a private copy."""
        with self._use(self._writer, self._timeout_seconds) as db:
            self._address, slot = ":memory:", _Slot()
            slot.connection = self._connect()
            db.backup(slot.connection)
        self.close()
        self._assign([slot])

    def is_lost(self) -> bool:
        """Whether the file that was opened has been deleted or replaced."""
        return bool(self.path and self._file and _identity(self.path) != self._file)

    def loss(self) -> StoreLostError:
        return StoreLostError(f"the store at {self.path} was deleted or replaced while in use")

    def _use_wal(self) -> None:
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
        if self.is_lost():
            raise self.loss()
        db = sqlite3.connect(
            self._address,
            uri=True,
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
        # The spares go in turn. A thread that took any free one would pass those waiting for it.
        slot = next(self._spare_readers) if self._reader.lock.locked() else self._reader
        with self._use(slot, self._timeout_seconds) as db:
            return db.execute(sql, parameters).fetchall()

    def browse(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        """`read` for a query that may pass over a whole table."""
        with self._use(self._browser, _PATIENT_SECONDS) as db:
            return db.execute(sql, parameters).fetchall()

    def scan(
        self, sql: str, on_fault: OnFault, *, after: int = 0, page_rows: int = _PAGE_ROWS
    ) -> Iterator[list[sqlite3.Row]]:
        """Pages of a query that is ordered by its first column, and takes the value to start after.

        Rows on a damaged page are reported and left out.
        """
        size = page_rows
        while True:
            try:
                rows = self.browse(f"{sql} LIMIT ?", after, size)
            except DamagedError as error:
                if size == 1:
                    on_fault(error)
                    if not (after := self._past_damage(sql, after)):
                        return
                size = max(size // 8, 1)
                continue
            if not rows:
                return
            yield rows
            after, size = rows[-1][0], min(2 * size, page_rows)

    def _past_damage(self, sql: str, after: int) -> int:
        """The first value past `after` from which the query can be read again, or 0 if none."""

        def readable(start: int) -> bool:
            with suppress(DamagedError):
                self.read(f"{sql} LIMIT 1", start)
                return True
            return False

        for power in range(62):
            if readable(end := after + 2**power):
                return after + bisect_left(range(after, end), True, key=readable)
        return 0

    @contextmanager
    def write(self, *, patient: bool = False, begun: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction. Only work that no request waits for may be `patient`.

        If it is not `begun`, each statement commits by itself until the caller begins it.
        After one timeout, other writes barely wait until one of them gets through.
        """
        if self.read_only:
            raise StoreError(
                f"the store at {self.path} is read-only; `krites copy` it to change it"
            )
        hurried = _HURRIED_SECONDS if self._blocked else self._timeout_seconds
        try:
            with self._use(self._writer, _PATIENT_SECONDS if patient else hurried) as db:
                if begun:
                    db.execute("BEGIN IMMEDIATE")
                    self._blocked = False
                with db:
                    yield db
                self._blocked = False
        except UnavailableError:
            self._blocked = True
            raise
        # SQLite goes on writing to a file that has been deleted.
        if self.is_lost():
            raise self.loss()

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
                copy.execute("UPDATE state SET value = hex(randomblob(16)) WHERE name = 'id'")

    def close(self) -> None:
        for slot in self._slots:
            if slot.lock.acquire(timeout=self._timeout_seconds):
                slot.disconnect()
                slot.lock.release()

    def before_fork(self) -> None:
        for slot in self._slots:
            slot.lock.acquire()
            if self._address != ":memory:":
                slot.disconnect()

    def after_fork_in_parent(self) -> None:
        for slot in self._slots:
            slot.lock.release()

    def after_fork_in_child(self) -> None:
        for slot in self._slots:
            slot.lock = threading.Lock()


def _version(db: sqlite3.Connection) -> int:
    """The format version, or 0 for a blank file."""
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        return 0
    if application != _APPLICATION_ID:
        raise StoreError("it is another program's database")
    check_format(version)
    return int(version)


def _lost_its_header(path: Path | None, error: BaseException | None) -> bool:
    """Whether the file is a database with its start zeroed, and not some other kind of file."""
    if not (path and isinstance(error, sqlite3.Error) and _code(error) == sqlite3.SQLITE_NOTADB):
        return False
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES) == bytes(_HEADER_BYTES)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _translated(error: sqlite3.Error) -> KritesError:
    if _code(error) == sqlite3.SQLITE_CORRUPT:
        return DamagedError(
            "part of the store's file is damaged; `krites backup FOLDER` rescues the rest into a"
            " new store"
        )
    busy = _code(error) == sqlite3.SQLITE_BUSY
    return (UnavailableError if busy else StoreError)(f"SQLite: {error}")
