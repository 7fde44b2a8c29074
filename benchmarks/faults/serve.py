"""`krites serve` with several workers, while one is killed and while its store is out."""

import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.faults.rig import (
    FAQ,
    LEARNED,
    HashEmbedder,
    Site,
    cache,
    expect,
    near,
    site,
    wait_for,
)
from krites_core.storage.backends.sqlite import FILE_NAME

WORKERS = 3
EMBEDDER = HashEmbedder()
_CLIENTS = 4
_PAUSE_SECONDS = 0.03
_OUTAGE_SECONDS = 6
_TOKEN = secrets.token_hex(24)
_HEADERS = {"Authorization": f"Bearer {_TOKEN}", "Content-Type": "application/json"}


@dataclass(frozen=True)
class Server:
    """A running `krites serve`. Each request has its own connection, so any worker may get it."""

    pid: int
    port: int

    def send(self, path: str, body: str | None = None) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST" if body else "GET", path, body, _HEADERS)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def post(self, path: str, body: str) -> Any:
        status, reply = self.send(path, body)
        expect(status == 200, f"{path} to give 200, not {status}")
        return json.loads(reply)

    def workers(self) -> set[int]:
        command = ["pgrep", "-P", str(self.pid), "-f", "spawn_main"]
        return set(map(int, subprocess.run(command, capture_output=True).stdout.split()))


@contextmanager
def server(store: str, folder: Path, *options: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "krites_core", "serve", "--store", store, "--port", "0"]
    variables = os.environ | {"KRITES_ADMIN_TOKEN": _TOKEN}
    with (
        (folder / "serve.log").open("w") as log,
        subprocess.Popen(
            [*command, *options], env=variables, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            address = process.stdout.readline() if process.stdout else b""
            expect(address, f"the server to start:\n{Path(log.name).read_text()}")
            running = Server(process.pid, int(address.rpartition(b":")[2]))
            wait_for(lambda: running.send("/healthz")[0] == 200, "the server to be healthy")
            yield running
        finally:
            process.terminate()


def _ask(running: Server, number: int) -> str:
    """Asks for a learned hit and writes an answer, and names the outcome."""
    entry = FAQ[number % len(FAQ)]
    question = {"question": near(entry.question, LEARNED, number)}
    answer = {"question": f"q{number}", "answer": "generated"}
    try:
        hit = running.post("/v1/lookup", json.dumps(question))["hit"]
        running.post("/v1/update", json.dumps(answer))
    except (OSError, HTTPException):
        return "cut off"
    expect(hit is None or hit["answer"] == entry.answer, "the right answer or a miss")
    return "hits" if hit else "misses"


def _under_load(running: Server, numbers: Iterator[int], fault: Callable[[], None]) -> Counter[str]:
    over = threading.Event()

    def client() -> Counter[str]:
        outcomes: Counter[str] = Counter()
        while not over.wait(_PAUSE_SECONDS):
            outcomes[_ask(running, next(numbers))] += 1
        return outcomes

    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(_CLIENTS)]
        try:
            time.sleep(1)
            fault()
        finally:
            over.set()
        return sum((each.result() for each in clients), Counter())


def _kill_a_worker(running: Server) -> None:
    before = running.workers()
    os.kill(min(before), signal.SIGKILL)
    # If it died with a health check unanswered, the supervisor waits a minute for the answer.
    wait_for(lambda: running.workers() - before, "a new worker", 90)
    time.sleep(_OUTAGE_SECONDS)


def _stop_the_store(running: Server, at: Site, *, with_a_kill: bool) -> None:
    """With a kill, the new worker has to start while the store is out."""
    meanwhile = (lambda: _kill_a_worker(running)) if with_a_kill else None
    if at.server:
        at.server.kill()
        wait_for(lambda: running.send("/healthz")[0] == 503, "the health check to fail")
        meanwhile() if meanwhile else time.sleep(_OUTAGE_SECONDS)
        at.server.start()
    else:
        with closing(sqlite3.connect(at.folder / FILE_NAME, timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")
            meanwhile() if meanwhile else time.sleep(_OUTAGE_SECONDS)


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    numbers, total = count(), Counter[str]()
    with site(kind, folder) as at:
        cache(at.store, curated=FAQ).close()
        options = "--workers", str(WORKERS), "--embedder", f"{__name__}:EMBEDDER"
        with server(at.store, folder, *options) as running:

            def recovered() -> bool:
                hits = all(_ask(running, next(numbers)) == "hits" for _ in range(10 * WORKERS))
                return hits and len(running.workers()) == WORKERS

            wait_for(recovered, "every worker to serve")
            for name, (fault, may_cut_off) in {
                "a worker killed": (lambda: _kill_a_worker(running), _CLIENTS),
                "the store out": (lambda: _stop_the_store(running, at, with_a_kill=False), 0),
                "both": (lambda: _stop_the_store(running, at, with_a_kill=True), _CLIENTS),
            }.items():
                outcomes = _under_load(running, numbers, fault)
                recovery = wait_for(recovered, "every worker to serve again")
                counts = ", ".join(
                    f"{outcomes[what]} {what}" for what in ("hits", "misses", "cut off")
                )
                yield f"{name}: {counts}; {10 * WORKERS} hits in a row {recovery:.1f} s later"
                expect(outcomes["cut off"] <= may_cut_off, "only a dead worker's requests to fail")
                total += outcomes
    log = (folder / "serve.log").read_text()
    expect("Traceback" not in log, f"no traceback in the log:\n{log}")
    yield f"{total.total():,} requests; {total['cut off']} cut off by a kill; no wrong answer"
