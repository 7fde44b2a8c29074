"""The backend in one SQLite file, or in memory.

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
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import methodcaller
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError
from krites_core.forks import PerProcess, around_forks
from krites_core.storage.backends.encoding import Pace, decode, new_stamp, unescape
from krites_core.storage.backends.old_formats import sqlite_tables
from krites_core.storage.backends.salvage import readable_rows
from krites_core.storage.backends.sql import (
    RECORD,
    Rows,
    SqlBackend,
    Statement,
    counting,
    insertion,
)
from krites_core.storage.contract import (
    FORMAT_VERSION,
    Contents,
    DamagedError,
    OnFault,
    StoreLostError,
    check_format,
    lots,
)
from krites_core.storage.migration import migrated

T = TypeVar("T")

FILE_NAME = "krites.sqlite3"
OLDEST_SQLITE = (3, 35)

_DAMAGED = f"{FILE_NAME}.damaged-"
_APPLICATION_ID = int.from_bytes(b"KRIT")
_UNUSABLE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)

# A thread keeps its connection while it waits for the interpreter, which a busy app holds for 5 ms
# at a time. With one reader, a crowd of requests would queue until some timed out.
_SPARE_READERS = 8
_PATIENT_SECONDS = 60.0
_HURRIED_SECONDS = 0.005
_EMPTYING_TRIES = 20
_EMPTYING_SECONDS = 0.1
_HEADER_BYTES = 100


class _Slot:
    """A connection behind a lock. `with slot.held(...) as db` also translates SQLite's errors."""

    lock = PerProcess(threading.Lock)

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._connection: sqlite3.Connection | None = None
        self._wait_seconds = self._wanted_seconds = 0.0

    def held(self, wait_seconds: float) -> "_Slot":
        if not self.lock.acquire(timeout=wait_seconds):
            raise UnavailableError("the SQLite store is busy")
        self._wanted_seconds = wait_seconds
        return self

    def __enter__(self) -> sqlite3.Connection:
        try:
            db = self._connection = self._connection or self._connect()
            if self._wait_seconds != self._wanted_seconds:
                db.execute(f"PRAGMA busy_timeout = {self._wanted_seconds * 1000:.0f}")
                self._wait_seconds = self._wanted_seconds
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return db

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.lock.release()
        if isinstance(error, sqlite3.Error):
            raise _translated(error) from error

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._wait_seconds = None, 0.0


class SqliteBackend(SqlBackend):
    """The file in `folder`, or a private database in memory if that is None."""

    _IS_REMOTE = False
    _TYPES = MappingProxyType({"key": "TEXT NOT NULL", "blob": "BLOB", "compact": "WITHOUT ROWID"})

    def __init__(
        self, folder: Path | None, timeout_seconds: float, on_fault: OnFault, may_be_read_only: bool
    ) -> None:
        super().__init__(on_fault)
        self.path = folder / FILE_NAME if folder else None
        self._may_be_read_only = may_be_read_only
        self._timeout_seconds = timeout_seconds
        self._assign(4 + _SPARE_READERS if folder else 1)
        self._address = ":memory:"
        self._file: tuple[int, int] | None = None
        self._blocked = self._damaged = False
        around_forks(self._disconnected)

    def _assign(self, count: int) -> None:
        """Give each connection its job. A database in memory has one for them all."""
        self._slots = slots = [_Slot(self._connect) for _ in range(count)]
        self._reader, self._browser, self._writer, self._upkeep, *spares = (
            slots if slots[1:] else slots * 5
        )
        self._spare_readers = itertools.cycle(spares)

    def open(self, *, create: bool = True) -> str | None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise ConfigError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and Krites needs"
                f" {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later; use a newer Python or system"
                " image, or a server's address as the store"
            )
        if not (create or (self.path.is_file() if self.path else self._store_id)):
            return None
        if self._is_lost():
            self.close()
            self._file = None
        try:
            return self._open()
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

    def _open(self) -> str:
        if self.path:
            self._locate(self.path)
        with self._writer.held(self._timeout_seconds) as db:
            version = _version(db)
        if self.path and not self.read_only:
            self._use_wal()
            self._file, self._address = _identity(self.path), f"{self.path.as_uri()}?mode=rw"
        if version != FORMAT_VERSION:
            self._rebuild()
        elif not self._may_be_read_only:
            # An app mends the file now, since its requests would miss during a later rebuild.
            self._mending("patient", self._check_pages)
        [[(store_id,)]] = self._select([("SELECT store FROM head", ())], "patient")
        self._store_id = str(store_id)
        return self._store_id

    def _check_pages(self) -> None:
        with self._browser.held(_PATIENT_SECONDS) as db:
            if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise DamagedError("part of the store's file is damaged")

    def _locate(self, path: Path) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        locked = [at for at in (path.parent, path) if at.exists() and not os.access(at, os.W_OK)]
        if locked and not (self._may_be_read_only and path.exists()):
            raise PermissionError(f"{locked[0]} is read-only")
        self.read_only, self._address = bool(locked), path.as_uri()
        if locked:
            # With no log beside it, nobody is writing, and SQLite must not try to make one.
            self._address += "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"
            return
        # The store holds users' questions. SQLite gives its log the mode of the file.
        with suppress(FileExistsError):
            shared = any(not name.startswith(FILE_NAME) for name in os.listdir(path.parent))
            path.touch(0o600, exist_ok=False)
            with (path.parent / ".gitignore").open("x") as ignore:
                ignore.write(f"/{FILE_NAME}*\n" if shared else "*\n")

    def _use_wal(self) -> None:
        """Switch to write-ahead logging, which the file then remembers."""
        # The switch does not wait for other connections as a transaction would. So each try
        # follows a wait for the write lock, and the processes of a first start take turns.
        for tries_left in reversed(range(200)):
            try:
                with self._writer.held(self._timeout_seconds) as db:
                    db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except UnavailableError:
                if not tries_left:
                    raise
                self._write([], "upkeep", durable=False)

    def _rebuild(self, damaged_schema: int | None = None) -> None:
        """Make the tables afresh, from a blank file, an older format or what damage has spared.

        It is one transaction, so a kill leaves the file as it was. A second connection reads the
        old tables, because SQLite refuses the writes of a transaction that has met damage.
        """
        origin = self._address
        if self.read_only and origin != ":memory:":
            # A file that cannot be written is rebuilt as a private copy.
            self.close()
            self._assign(1)
            self._address = ":memory:"
        with self._writer.held(_PATIENT_SECONDS) as db, closing(_connect(origin)) as old:
            db.execute("BEGIN IMMEDIATE")
            with db:
                version = _version(old)
                if _version(db) == FORMAT_VERSION and _schema_version(db) != damaged_schema:
                    return  # Another process was quicker.
                if damaged_schema is not None and self.path and not self.read_only:
                    _copy(old, self.path.with_name(f"{_DAMAGED}{damaged_schema}"))
                store_id, contents = self._contents(old, version)
                _abandon_tables(db)
                self._fill(db, store_id, contents)
            if version:
                # The abandoned pages hold text that `forget` could not reach. Without room for
                # this the store still works.
                with suppress(sqlite3.OperationalError):
                    db.execute("VACUUM")
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _contents(self, old: sqlite3.Connection, version: int) -> tuple[str, Contents]:
        if version == 0:
            return new_stamp(), Contents((), {}, 0)
        if version < FORMAT_VERSION:
            tables = sqlite_tables(old, self._on_fault)
            return new_stamp(), migrated(tables, version, self._on_fault)

        def rows(table: str, columns: str) -> Iterator[tuple[Any, ...]]:
            return (
                tuple(row.values()) for row in readable_rows(old, table, columns, self._on_fault)
            )

        records = (decode(self._on_fault, *row) for row in rows("records", f"{RECORD}, payload"))
        counters = {unescape(name): value for name, value in rows("counters", "name, value")}
        # Without its head, the store goes on from a position that no commit can have reached.
        store_id, number = next(rows("head", "store, number"), (new_stamp(), int(time.time() * 10)))
        return store_id, Contents((one for one in records if one.body), counters, number)

    def _fill(self, db: sqlite3.Connection, store_id: str, contents: Contents) -> None:
        for statement in self._creation(store_id, contents.position + 1):
            db.execute(*statement)
        [(stamp,)] = db.execute("SELECT stamp FROM head")
        for lot in lots(contents.records):
            for statement in insertion(stamp, lot):
                db.execute(*statement)
        for statement in counting(stamp, contents.counters):
            db.execute(*statement)
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _mend(self) -> None:
        with self._writer.held(_PATIENT_SECONDS) as db:
            schema = _schema_version(db)
        self._rebuild(schema)
        self._damaged = False
        kept = "" if self.read_only else f"; the old one is kept beside it as {_DAMAGED}{schema}"
        self._on_fault(
            DamagedError(f"the store's file was damaged, and is rebuilt from the rest{kept}")
        )

    def _mending(self, wait: Pace, call: Callable[[], T]) -> T:
        """A request that meets damage fails, and leaves the mending to the next other call."""
        if self._damaged and wait != "request":
            self._mend()
        try:
            return call()
        except DamagedError:
            self._damaged = True
            if wait == "request":
                raise
        self._mend()
        return call()

    def _select(self, statements: Sequence[Statement], wait: Pace) -> list[Rows]:
        def select() -> list[Rows]:
            slot, seconds = self._browser, _PATIENT_SECONDS
            if wait != "patient":
                # The spares go in turn. Taking any free one would pass those waiting for it.
                slot = next(self._spare_readers) if self._reader.lock.locked() else self._reader
                seconds = self._timeout_seconds
            with slot.held(seconds) as db:
                return [db.execute(*statement).fetchall() for statement in statements]

        if wait != "request" and self._is_lost():
            raise self._loss()
        return self._mending(wait, select)

    def _write(self, statements: Sequence[Statement], wait: Pace, durable: bool) -> Rows:
        def write() -> Rows:
            with self._writer.held(seconds) as db:
                db.execute("BEGIN IMMEDIATE")
                self._blocked = False
                with db:
                    granted = db.execute(*statements[0]).fetchall() if statements else []
                    for statement in statements[1:] if granted else ():
                        db.execute(*statement)
                    return granted

        if self.read_only:
            raise StoreError(f"the store at {self.path} is read-only; `krites copy` it to edit it")
        seconds = _PATIENT_SECONDS if wait == "patient" else self._timeout_seconds
        if self._blocked and wait == "request":
            seconds = _HURRIED_SECONDS
        try:
            granted = self._mending(wait, write)
        except UnavailableError:
            self._blocked = True
            raise
        # SQLite goes on writing to a file that has been deleted.
        if self._is_lost():
            raise self._loss()
        return granted

    def trim(self, keep: int) -> None:
        """This also moves the log into the file and syncs it, so that no request has to."""
        if not self.read_only:
            super().trim(keep)
            with self._upkeep.held(self._timeout_seconds) as db:
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def scrub(self) -> None:
        # Nothing can be erased from a damaged file but the whole of it.
        for damaged in self.path.parent.glob(f"{_DAMAGED}*") if self.path else ():
            damaged.unlink(missing_ok=True)
        # Short tries with rests between, since every writer waits while one lasts.
        for _ in range(_EMPTYING_TRIES):
            with suppress(UnavailableError), self._upkeep.held(_EMPTYING_SECONDS) as db:
                [(busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                if not busy:
                    return
            time.sleep(_EMPTYING_SECONDS)
        raise StoreError(
            "the rows are gone, but a long read, such as a backup, keeps their bytes in SQLite's"
            " log; run forget again once it has ended"
        )

    def _is_lost(self) -> bool:
        return bool(self.path and self._file and _identity(self.path) != self._file)

    def _loss(self) -> StoreLostError:
        return StoreLostError(f"the store at {self.path} was deleted or replaced while in use")

    def _connect(self) -> sqlite3.Connection:
        if self._is_lost():
            raise self._loss()
        return _connect(self._address)

    def close(self) -> None:
        for slot in self._slots:
            if slot.lock.acquire(timeout=self._timeout_seconds):
                slot.disconnect()
                slot.lock.release()

    @contextmanager
    def _disconnected(self) -> Iterator[None]:
        with ExitStack() as held:
            for slot in self._slots:
                held.enter_context(slot.lock)
                if self._address != ":memory:":
                    slot.disconnect()
            yield


def _connect(address: str) -> sqlite3.Connection:
    db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
    # Damaged text must fail its own row's checksum, not every query that reaches it.
    db.text_factory = methodcaller("decode", "utf-8", "replace")
    db.executescript(
        "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 40000000;"
    )
    return db


def _copy(db: sqlite3.Connection, path: Path) -> None:
    """Page for page, and through SQLite: closing the file here would drop the process's locks."""
    try:
        path.unlink(missing_ok=True)
        path.touch(0o600)
    except OSError as error:
        raise StoreError(f"cannot keep a copy of the damaged store: {error}") from error
    with closing(sqlite3.connect(path)) as copy:
        db.backup(copy)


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


def _schema_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA schema_version").fetchone()[0])


def _abandon_tables(db: sqlite3.Connection) -> None:
    """Forget every table without reading it, which DROP would have to."""
    db.execute("PRAGMA writable_schema = ON")
    db.execute("DELETE FROM sqlite_schema")
    db.execute(f"PRAGMA schema_version = {_schema_version(db) + 1}")
    db.execute("PRAGMA writable_schema = RESET")


def _lost_its_header(path: Path | None, error: BaseException | None) -> bool:
    """Whether the file is a database with its start zeroed, and not some other kind of file."""
    if not (path and isinstance(error, sqlite3.Error) and _code(error) == sqlite3.SQLITE_NOTADB):
        return False
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES) == bytes(_HEADER_BYTES)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _translated(error: sqlite3.Error) -> KritesError:
    if _code(error) == sqlite3.SQLITE_CORRUPT:
        return DamagedError("part of the store's file is damaged")
    busy = _code(error) == sqlite3.SQLITE_BUSY
    return (UnavailableError if busy else StoreError)(f"SQLite: {error}")
