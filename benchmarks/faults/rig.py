"""What the rows share: cheap vectors, a simple judge, a store of any kind, and measures."""

import hashlib
import logging
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from krites_core import Case, Curated, Krites, Policy, Verdict
from krites_core.types import Vector
from tests.postgres_server import PostgresServer
from tests.redis_server import RedisServer, wait_until

FAQ = [
    Curated(f"faq{n}", f"curated {n}", phrasings=[f"faq{n} ~ 0.8 ~ {way}" for way in "abcdefghi"])
    for n in range(20)
]
"""With phrasings, from which the learner serves near misses before there is any verdict."""
BARE_FAQ = [Curated(entry.question, entry.answer) for entry in FAQ]
"""With none, so that a near miss is a miss until verdicts come."""
LEARNED = 0.89
"""A cosine to an entry of `FAQ` that is under the threshold, and at which the learner serves."""
# The made-up questions are not English, so the guard would doubt every match.
POLICY = Policy(
    guard=False, share_answers=True, judge_calls_per_day=None, judge_calls_per_second=None
)


class RowFailedError(Exception):
    pass


def expect(holds: object, what: str) -> None:
    if not holds:
        raise RowFailedError(f"expected {what}")


def near(anchor: str, cosine: float, variant: int = 0) -> str:
    """A question that `HashEmbedder` puts at this cosine from `anchor`."""
    return f"{anchor} ~ {cosine} ~ {variant}"


def near_miss(number: int) -> str:
    return near(FAQ[number % len(FAQ)].question, 0.7, number)


@dataclass
class HashEmbedder:
    width: int = 64
    id: str = "hash"

    def embed(self, texts: Sequence[str]) -> Vector:
        return np.array([self._vector(text.lower()) for text in texts], np.float32)

    def _direction(self, text: str) -> Vector:
        noise = hashlib.shake_128(text.encode()).digest(self.width)
        row = np.frombuffer(noise, np.int8).astype(np.float32)
        return row / np.linalg.norm(row)

    def _vector(self, text: str) -> Vector:
        name, *placement = text.split(" ~ ")
        anchor = self._direction(name)
        if not placement:
            return anchor
        cosine, own = float(placement[0]), self._direction(text)
        aside = own - anchor * (own @ anchor)
        placed: Vector = cosine * anchor + (1 - cosine**2) ** 0.5 * aside / np.linalg.norm(aside)
        return placed


@dataclass
class Approver:
    """Approves the nearest candidate, after `before` has had its say."""

    before: Callable[[Case], None] = lambda case: None
    id: str = "approver"

    def judge(self, case: Case) -> Verdict:
        self.before(case)
        return Verdict(case.candidates[0].id)


def cache(store: str, **arguments: Any) -> Krites:
    defaults: dict[str, Any] = {
        "judge": None,
        "embedder": HashEmbedder(),
        "policy": POLICY,
        "timeout_seconds": 10,
    }
    return Krites(store, **defaults | arguments)


def works(krites: Krites, question: str) -> bool:
    """Whether a write, a similar hit on it, a similar curated hit and a learned hit all succeed."""
    krites.update(question, "generated")
    asked = near(question, 0.95), near(FAQ[0].question, 0.95), near(FAQ[0].question, LEARNED)
    origins = [hit and hit.origin for hit in map(krites.lookup, asked)]
    return origins == ["generated", "curated", "learned"]


def expect_no_wrong_answer(krites: Krites, faq: Sequence[Curated] = FAQ) -> int:
    """Ask for each entry exactly, nearly and loosely, and count the hits."""
    hits = 0
    for entry in faq:
        for asked in (entry.question, near(entry.question, 0.95), near(entry.question, LEARNED)):
            hit = krites.lookup(asked)
            expect(hit is None or hit.answer == entry.answer, "the right answer or a miss")
            hits += hit is not None
    return hits


def wait_for(ready: Callable[[], object], what: str, limit_seconds: float = 60) -> float:
    """How long it took."""
    try:
        return seconds(wait_until, ready, what, limit_seconds)
    except TimeoutError:
        raise RowFailedError(f"expected {what} within {limit_seconds:.0f} s") from None


@dataclass(frozen=True)
class Site:
    """An empty store, the folder that holds its files, and its server if it has one."""

    store: str
    folder: Path
    server: RedisServer | PostgresServer | None

    def server_cpu_seconds(self) -> float:
        if isinstance(self.server, PostgresServer):
            runs = (Path(f"/proc/{pid}/schedstat").read_text() for pid in self.server.sessions())
            return sum(int(line.split()[0]) for line in runs) / 1e9
        used = self.server.admin.info("cpu") if self.server else {}
        return float(used.get("used_cpu_sys", 0) + used.get("used_cpu_user", 0))

    def cpu_seconds(self) -> float:
        """Of the app and its server, since wall time would measure the machine's other work."""
        return time.process_time() + self.server_cpu_seconds()

    def server_megabytes(self) -> float:
        """Redis's memory. PostgreSQL's does not grow with the data."""
        if isinstance(self.server, RedisServer):
            return float(self.server.admin.info("memory")["used_memory"] / 1e6)
        return 0.0

    def disk_megabytes(self) -> float:
        if isinstance(self.server, PostgresServer):
            tables = "pg_class WHERE relnamespace = 'krites'::regnamespace AND relkind = 'r'"
            [(used,)] = self.server.sql(f"SELECT sum(pg_total_relation_size(oid)) FROM {tables}")
            return float(used) / 1e6
        size = 0
        for file in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size / 1e6

    def wipe(self) -> None:
        if isinstance(self.server, PostgresServer):
            self.server.sql("DROP SCHEMA krites CASCADE")
        elif self.server:
            self.server.admin.flushall()
        else:
            shutil.rmtree(self.folder)

    def save(self, saved: Path) -> None:
        """Copy the store's files, with its server stopped."""
        with self.stopped():
            subprocess.run(["cp", "-a", self.folder, saved], check=True)

    def put_back(self, saved: Path) -> None:
        with self.stopped():
            shutil.rmtree(self.folder)
            subprocess.run(["cp", "-a", saved, self.folder], check=True)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if self.server:
            self.server.kill()
        yield
        if self.server:
            self.server.start()


@contextmanager
def site(kind: str, folder: Path, *redis_options: str) -> Iterator[Site]:
    if kind == "sqlite":
        yield Site(str(folder), folder, None)
    elif kind == "postgres":
        with PostgresServer() as postgres:
            yield Site(postgres.url, postgres.folder, postgres)
    else:
        with RedisServer(folder, *redis_options) as redis:
            yield Site(redis.url, folder, redis)


class Warnings(logging.Handler):
    """Collects what Krites logs, and keeps it off the screen."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []
        logging.getLogger("krites").addHandler(self)

    @property
    def count(self) -> int:
        return len(self.lines)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start
