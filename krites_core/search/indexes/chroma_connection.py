"""Reaches Chroma, in a folder or on a server, without ever waiting past a timeout."""

import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from krites_core.errors import ConfigError, StoreError, UnavailableError, require
from krites_core.forks import PerProcess

T = TypeVar("T")

_LOCK_FILE = "krites-index.lock"
# Within the folder given, so that wiping it can harm nothing else.
_DATA_FOLDER = "krites-index"
# A call to a server that vanished may never return, so in the end another is tried.
_GIVE_UP_SECONDS = 30.0
_FOLDER_OPENS_SECONDS = 60.0
_ONE_PROCESS = (
    "embedded Chroma loses vectors when it is shared, and {} belongs to {}. To share the index, "
    'start `chroma run` and use ChromaIndex("http://host:port")'
)


def _import_chroma() -> Any:
    """Chroma reads the working folder's .env as it is imported, though that file is the app's."""
    try:
        return require("chromadb", extra="chroma")
    except ValueError as error:
        if not (file := Path(".env").absolute()).exists():
            raise
        # The error may quote a value from the file, so it is not kept as the cause.
        raise ConfigError(
            f"Chroma cannot be imported, because it reads {file} ({type(error).__name__}). Save"
            " that file as UTF-8, and rename any setting that Chroma also has, such as MIGRATIONS"
        ) from None


class Connection:
    """Chroma's clients have no timeout, so each call runs in a thread that can be left behind."""

    _connecting = PerProcess(threading.Lock)

    def __init__(self, location: str | os.PathLike[str], headers: Mapping[str, str]) -> None:
        if not isinstance(location, str | os.PathLike) or not os.fspath(location):
            raise ConfigError("ChromaIndex needs a folder or an http:// address")
        self._location = os.fspath(location)
        scheme, is_url, rest = self._location.partition("://")
        if is_url and (scheme not in ("http", "https") or not rest or "@" in rest):
            raise ConfigError("use http(s)://host:port for Chroma, with any secret in headers=")
        self.folder = None if is_url else Path(location).expanduser().absolute()
        self.timeout_seconds = 2.0
        self._headers = headers
        self._chromadb = _import_chroma()
        self._filelock = require("filelock", extra="chroma")
        # By process, since a forked child must neither use nor close what its parent opened.
        self._clients: dict[int, Any] = {}
        self._lock: Any = None
        self._owner: int | None = None
        self._overdue: Future[Any] | None = None
        self._overdue_until = 0.0

    def call(self, work: Callable[[Any], T]) -> T:
        """Run `work` on the client. While an earlier call is overdue, fail at once."""
        with self._connecting:
            client = self._client()
        return self._bounded(lambda: work(client), self.timeout_seconds)

    def wipe(self, folder: Path) -> None:
        """Start again from no files. Chroma leaves those of a dropped collection for ever."""
        self._own(folder)
        self._disconnect()
        shutil.rmtree(folder / _DATA_FOLDER, ignore_errors=True)

    def close(self) -> None:
        self._disconnect()
        if self._owner == os.getpid():
            self._lock.release()
            self._owner = None

    def _disconnect(self) -> None:
        if (client := self._clients.pop(os.getpid(), None)) is not None:
            client.close()

    def _client(self) -> Any:
        if self.folder:
            self._own(self.folder)
        if os.getpid() not in self._clients:
            seconds = _FOLDER_OPENS_SECONDS if self.folder else self.timeout_seconds
            self._clients[os.getpid()] = self._bounded(self._connect, seconds)
        return self._clients[os.getpid()]

    def _connect(self) -> Any:
        settings = self._chromadb.Settings(_env_file=None, anonymized_telemetry=False)
        if self.folder:
            # A new name after each wipe: Chroma remembers a path that it once failed to open.
            data = self.folder / _DATA_FOLDER
            path = next(data.glob("build-*"), data / f"build-{uuid.uuid4().hex}")
            return self._chromadb.PersistentClient(path, settings)
        headers = dict(self._headers)
        return self._chromadb.HttpClient(self._location, headers=headers, settings=settings)

    def _own(self, folder: Path) -> None:
        if self._owner not in (None, os.getpid()):
            raise ConfigError(_ONE_PROCESS.format(folder, "the process that forked this one"))
        if self._owner and (folder / _LOCK_FILE).exists():
            return
        # If the folder was deleted, the client would go on writing to nowhere.
        self.close()
        self._lock = self._filelock.FileLock(folder / _LOCK_FILE, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except self._filelock.Timeout:
            raise ConfigError(_ONE_PROCESS.format(folder, "another process or cache")) from None
        except OSError as error:
            raise ConfigError(f"cannot keep a Chroma index in {folder}: {error}") from error
        self._owner = os.getpid()

    def _bounded(self, work: Callable[[], T], seconds: float) -> T:
        if self._overdue and not self._overdue.done() and time.monotonic() < self._overdue_until:
            raise UnavailableError("Chroma has still not answered")
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:  # A panic in Chroma's Rust is no Exception.
                outcome.set_exception(error)

        threading.Thread(target=run, name="krites-chroma", daemon=True).start()
        if not wait([outcome], seconds).done:
            self._overdue, self._overdue_until = outcome, time.monotonic() + _GIVE_UP_SECONDS
            raise UnavailableError(f"Chroma did not answer within {seconds:g} s")
        if (error := outcome.exception()) is None:
            return outcome.result()
        answered = self.folder or isinstance(error, self._chromadb.errors.ChromaError)
        kind = StoreError if answered else UnavailableError
        raise kind(f"a call to Chroma failed: {type(error).__name__}") from error
