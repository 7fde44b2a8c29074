"""Long work, such as an import, whose progress any worker process can show.

A job runs on a thread of the worker that started it, and keeps its state in a folder that all
workers share. Its thread rewrites that state twice a second, so an old one means a dead worker.

A job that copies customers' questions out of the store notes how many erasures the store has had,
and is deleted at the next one. So `forget` reaches it, from whichever process it is called.
"""

import json
import logging
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal
from weakref import WeakSet

from filelock import FileLock

from krites_core import ConfigError, KritesError
from krites_core.errors import describe

log = logging.getLogger("krites.web")

Progress = Callable[[int, int], None]
Work = Callable[[Path, Progress], Any]
"""Given the job's own folder and a progress callback, it returns a result that JSON can hold."""

KEPT_SECONDS = 3_600
_BEAT_SECONDS = 0.5
_DEAD_SECONDS = 60
_STOP_SECONDS = 10
_STOPPED = "the server stopped before this was finished"
_MOST_KEPT = 10
_MOST_RUNNING = 4
_ID = re.compile(r"[a-z]+-[0-9a-f]{16}")
_PREFIX, _LOCK = "krites-serve-", "in-use"


@contextmanager
def work_folder() -> Iterator[Path]:
    """A temporary folder for a server's jobs. First it deletes what killed servers left behind."""
    for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if not left.is_symlink() and any(left.glob("*/state.json")):
                with FileLock(left / _LOCK, blocking=False):
                    shutil.rmtree(left)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, _LOCK)),
    ):
        yield Path(name)


@dataclass(slots=True)
class Job:
    """A job's state. `total` is 0 while the amount of work is unknown."""

    id: str
    started_at: float
    seen_at: float
    state: Literal["running", "done", "failed"] = "running"
    done: int = 0
    total: int = 0
    problem: str = ""
    erasures: int | None = None

    @property
    def kind(self) -> str:
        return self.id.partition("-")[0]


class Jobs:
    def __init__(
        self, folder: Path, erasures: Callable[[], int], clock: Callable[[], float] = time.time
    ) -> None:
        self._folder, self._erasures, self._clock = folder, erasures, clock
        self._stopping = threading.Event()
        self._watchers: WeakSet[threading.Thread] = WeakSet()

    def start(
        self,
        kind: str,
        work: Work,
        prepare: Callable[[Path], None] | None = None,
        *,
        copies_questions: bool = False,
    ) -> str:
        """Start `work` and return the job's id. `prepare` first fills its folder, on this thread.

        It waits a moment, so that quick work needs no progress page.
        """
        if sum(job.state == "running" for job in self.tidy()) >= _MOST_RUNNING:
            raise ConfigError("the server is busy with other long work; try again in a minute")
        job = Job(f"{kind}-{secrets.token_hex(8)}", self._clock(), self._clock())
        job.erasures = self._erasures() if copies_questions else None
        self.folder(job.id).mkdir(parents=True)
        self._save(job)
        if prepare:
            prepare(self.folder(job.id))
        watcher = threading.Thread(target=self._run, args=(job, work), daemon=True)
        watcher.start()
        self._watchers.add(watcher)
        watcher.join(_BEAT_SECONDS)
        return job.id

    def stop(self) -> None:
        """End this worker's jobs at their next report of progress, and wait for that.

        A process that exits with a thread still inside the embedder aborts.
        """
        self._stopping.set()
        for watcher in list(self._watchers):
            watcher.join(_STOP_SECONDS)

    def folder(self, job_id: str) -> Path:
        return self._folder / job_id

    def get(self, kind: str, job_id: str) -> Job | None:
        """The job, or None if there is none of that kind or it has expired."""
        job = self._read(job_id)
        return job if job and job.kind == kind and not self._expired(job) else None

    def latest(self, kind: str) -> Job | None:
        return next((job for job in self.tidy() if job.kind == kind), None)

    def result(self, job: Job) -> Any:
        return json.loads((self.folder(job.id) / "result.json").read_bytes())

    def tidy(self) -> list[Job]:
        """Delete old jobs, whose files can hold customers' text. Returns the rest, newest first."""
        found = filter(None, (self._read(path.name) for path in self._folder.glob("*")))
        kept: list[Job] = []
        for job in sorted(found, key=lambda job: -job.started_at):
            crowded = sum(newer.kind == job.kind for newer in kept) >= _MOST_KEPT
            if self._expired(job) or (crowded and job.state != "running"):
                self.delete(job.id)
            else:
                kept.append(job)
        return kept

    def delete(self, job_id: str) -> None:
        shutil.rmtree(self.folder(job_id), ignore_errors=True)

    def _expired(self, job: Job) -> bool:
        # A job writes its result last, so one that is running has no questions on disk yet.
        with suppress(KritesError):
            copied = job.erasures is not None and job.state != "running"
            if copied and job.erasures != self._erasures():
                return True
        return self._clock() - job.seen_at > KEPT_SECONDS

    def _read(self, job_id: str) -> Job | None:
        if not _ID.fullmatch(job_id):
            return None
        try:
            job = Job(**json.loads((self.folder(job_id) / "state.json").read_bytes()))
        except FileNotFoundError:
            return None
        if job.state == "running" and self._clock() - job.seen_at > _DEAD_SECONDS:
            job.state, job.problem = "failed", _STOPPED
        return job

    def _save(self, job: Job) -> None:
        job.seen_at = self._clock()
        draft = self.folder(job.id) / "state.new"
        draft.write_text(json.dumps(asdict(job)))
        draft.replace(draft.with_suffix(".json"))

    def _run(self, job: Job, work: Work) -> None:
        folder, outcome = self.folder(job.id), Future[None]()

        def progress(done: int, total: int) -> None:
            if self._stopping.is_set():
                raise KritesError(_STOPPED)
            job.done, job.total = done, total

        def perform() -> None:
            try:
                (folder / "result.json").write_text(json.dumps(work(folder, progress)))
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=perform, name="krites-job", daemon=True).start()
        while not wait([outcome], _BEAT_SECONDS).done:
            self._save(job)
        error = outcome.exception()
        job.state = "failed" if error else "done"
        if isinstance(error, KritesError | ImportError):
            job.problem = str(error).replace(f"{folder}/", "")
        elif error:
            log.error("long work failed: %s", describe(error))
            job.problem = "the server failed, and its log says where"
        self._save(job)
