"""Uploaded files and the long work on them, kept in the store so that any server can show them.

A job runs on a thread of the server that started it, which rewrites its state every second, so an
old state means a dead server. Every write expects the upload's first record. `forget` deletes all
uploads, that record first, so a job that is still running cannot bring their text back.
"""

import base64
import json
import logging
import secrets
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakSet

from krites_core import ConfigError, KritesError
from krites_core.curation.catalog import Progress
from krites_core.errors import describe
from krites_core.storage import codec
from krites_core.storage.contract import ABSENT, Backend, Record, RecordKey, purge

log = logging.getLogger("krites.web")

Work = Callable[[Progress], Any]
"""It returns a result that JSON can hold."""

KEPT_SECONDS = 3_600
GONE = "that upload is no longer kept; upload the file again"

_UPLOAD, _FIRST = "upload", "first"
_PART_BYTES = 500_000
_BEAT_SECONDS = 1.0
_DEAD_SECONDS = 60
_STOP_SECONDS = 10
_STOPPED = "the server stopped before this was finished"
_MOST_KEPT = 10
_MOST_RUNNING = 4


@dataclass(slots=True)
class Job:
    """`total` is 0 while the amount of work is unknown."""

    seen_at: float = 0.0
    state: Literal["running", "done", "failed"] = "running"
    done: int = 0
    total: int = 0
    problem: str = ""


class Uploads:
    """A job's id is its upload's id, a dash, and a name of its own."""

    def __init__(
        self, backend: Callable[[], Backend], clock: Callable[[], float] = time.time
    ) -> None:
        self._backend, self._clock = backend, clock
        self._stopping = threading.Event()
        self._threads: WeakSet[threading.Thread] = WeakSet()

    def keep(self, content: bytes) -> str:
        """Keep a file for an hour, and return the upload's id."""
        backend, upload = self._backend(), secrets.token_hex(8)
        for old in backend.scan(_UPLOAD, tag=_FIRST, reverse=True, offset=_MOST_KEPT - 1):
            purge(backend, _UPLOAD, tag=old.key.name, journal=False)
        until = self._clock() + KEPT_SECONDS
        first = Record(RecordKey(_UPLOAD, upload), "0", tags=(_FIRST, upload), expires_at=until)
        backend.commit([first], journal=False, patient=True)
        self._put_bytes(f"{upload}-file", content)
        return upload

    def content(self, job_id: str) -> bytes:
        return self._bytes(f"{upload_of(job_id)}-file")

    def drop_content(self, job_id: str) -> None:
        """Delete the file of a job's upload, and that job's result."""
        for name in (f"{upload_of(job_id)}-file", f"{job_id}-result"):
            purge(self._backend(), _UPLOAD, tag=name, journal=False)

    def start(self, job_id: str, work: Work) -> None:
        """Start `work`, unless some server has. It waits a moment, for work that is quick."""
        if sum(thread.is_alive() for thread in list(self._threads)) >= _MOST_RUNNING:
            raise ConfigError("the server is busy with other uploads; try again in a minute")
        if self._put(job_id, codec.encode(Job(self._clock())), new=True):
            thread = threading.Thread(target=self._run, args=(job_id, work), daemon=True)
            thread.start()
            self._threads.add(thread)
            thread.join(_BEAT_SECONDS)

    def job(self, job_id: str) -> Job | None:
        key = RecordKey(_UPLOAD, job_id)
        record = self._backend().read([key], patient=True).records.get(key)
        if not (record and record.body.startswith("{")):
            return None
        job = codec.decode(Job, record.body)
        if job.state == "running" and self._clock() - job.seen_at > _DEAD_SECONDS:
            job.state, job.problem = "failed", _STOPPED
        return job

    def result(self, job_id: str) -> Any:
        return json.loads(self._bytes(f"{job_id}-result"))

    def stop(self) -> None:
        """End this server's jobs at their next report of progress, and wait for that.

        A process that exits with a thread still inside the embedder aborts.
        """
        self._stopping.set()
        for thread in list(self._threads):
            thread.join(_STOP_SECONDS)

    def _put(self, name: str, body: str, *tags: str, new: bool = False) -> bool:
        backend, upload = self._backend(), upload_of(name)
        first_key, key = RecordKey(_UPLOAD, upload), RecordKey(_UPLOAD, name)
        if (first := backend.read([first_key], patient=True).records.get(first_key)) is None:
            raise ConfigError(GONE)
        record = Record(key, body, tags=(upload, *tags), expires_at=first.expires_at)
        expected = {first_key: first.version} | ({key: ABSENT} if new else {})
        return bool(backend.commit([record], expect=expected, journal=False, patient=True))

    def _put_bytes(self, name: str, content: bytes) -> None:
        packed = zlib.compress(content, 1)
        for start in range(0, len(packed), _PART_BYTES):
            part = base64.b64encode(packed[start : start + _PART_BYTES]).decode()
            self._put(f"{name}-{start}", json.dumps(part), name)

    def _bytes(self, name: str) -> bytes:
        parts: list[Record] = []
        while more := self._backend().scan(_UPLOAD, tag=name, offset=len(parts), limit=4):
            parts += more
        try:
            return zlib.decompress(b"".join(base64.b64decode(part.body[1:-1]) for part in parts))
        except zlib.error:
            raise ConfigError(GONE) from None

    def _run(self, job_id: str, work: Work) -> None:
        job, ended = Job(), threading.Event()

        def progress(done: int, total: int) -> None:
            if self._stopping.is_set():
                raise KritesError(_STOPPED)
            job.done, job.total = done, total

        def save() -> None:
            job.seen_at = self._clock()
            with suppress(KritesError):
                self._put(job_id, codec.encode(job))

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                save()

        (beating := threading.Thread(target=beat, daemon=True)).start()
        try:
            self._put_bytes(f"{job_id}-result", json.dumps(work(progress)).encode())
            job.state = "done"
        except (KritesError, ImportError) as error:
            job.state, job.problem = "failed", str(error)
        except Exception as error:
            log.error("work on an upload failed: %s", describe(error))
            job.state, job.problem = "failed", "the server failed, and its log says where"
        ended.set()
        beating.join()
        save()


def upload_of(job_id: str) -> str:
    return job_id.partition("-")[0]
