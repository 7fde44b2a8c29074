"""Starts contenders in their own environments, and lets only one of them run at a time."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.contender import ADDRESS, is_filled, mark_filled
from krites_core.storage.backends import backend_at
from krites_core.storage.transfer import copy
from tests.postgres_server import PostgresServer, program
from tests.redis_server import NO_SERVER, RedisServer, have_server

ROOT = Path(__file__).parents[2]
_REQUIREMENTS = {
    "gptcache": ["gptcache==0.1.44", "faiss-cpu", "sqlalchemy"],
    "langchain": ["langchain-community==0.4.2"],
}


class NotRunError(Exception):
    """A contender could not do what it was asked."""


@dataclass(frozen=True)
class Entrant:
    """A contender in one set-up.

    store: names its filled store, which entrants that only differ in how they run it share.
    asks: how many requests of each kind it is timed on in one turn.
    environment: names the packages that it needs on top of the project's.
    crowded: it is also timed with many callers at once.
    server: "postgres" or "redis", into which its store is copied.
    root: the checkout whose code it runs.
    """

    name: str
    kind: str
    store: str
    asks: Mapping[str, int]
    size: int = 10_000
    environment: str | None = None
    crowded: bool = False
    server: str = ""
    root: Path = ROOT

    def place(self, work: Path) -> Path:
        """Its work folder. Another checkout has the same questions, and stores of its own."""
        if self.root == ROOT:
            return work
        own = work / "checkouts" / self.root.name
        if not own.exists():
            own.mkdir(parents=True)
            for name in ("workload.json", "vectors.npy"):
                (own / name).symlink_to(work / name)
        return own


def _python(environment: str | None, work: Path) -> str:
    if environment is None:
        return sys.executable
    folder = work / "environments" / environment
    python = str(folder / "bin" / "python")
    if not (folder / "ready").exists():
        venv.create(folder, clear=True)
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "project.pth").write_text(sysconfig.get_path("purelib"))
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, *_REQUIREMENTS[environment]], check=True)
        (folder / "ready").touch()
    return python


class Process:
    """It is stopped between calls, so that its background threads cost the others nothing."""

    def __init__(self, entrant: Entrant, folder: Path, work: Path) -> None:
        python, own = _python(entrant.environment, work), entrant.place(work)
        with (work / "contenders.log").open("a") as log:
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.speed.player", entrant.kind, folder, own],
                cwd=entrant.root,
                env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def call(self, method: str, *arguments: object) -> Any:
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        process.send_signal(signal.SIGCONT)
        print(json.dumps([method, *arguments]), file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline() or '{"error": "see contenders.log"}')
        process.send_signal(signal.SIGSTOP)
        if "error" in reply:
            raise NotRunError(reply["error"])
        return reply["result"]

    def close(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        self._process.communicate()


def filled(entrant: Entrant, work: Path) -> Path:
    """The entrant's store, which is filled once and kept."""
    master = entrant.place(work) / "stores" / f"{entrant.store}-{entrant.size}"
    if not is_filled(master):
        shutil.rmtree(master, ignore_errors=True)
        master.mkdir(parents=True)
        process = Process(entrant, master, work)
        try:
            process.call("fill", entrant.size)
        finally:
            process.close()
        mark_filled(master)
    return master


@contextmanager
def serving(server: str, folder: Path) -> Iterator[None]:
    """Start a server on loopback with a copy of the folder's store, and leave its address there."""
    if not (have_server() if server == "redis" else program("initdb")):
        raise NotRunError(NO_SERVER if server == "redis" else "needs PostgreSQL's initdb")
    with RedisServer(folder / "redis") if server == "redis" else PostgresServer() as running:
        with ExitStack() as stack:
            source, target = (
                stack.enter_context(closing(backend_at(at, timeout_seconds=60, on_fault=print)))
                for at in (folder, running.url)
            )
            source.open()
            target.open()
            copy(source, target)
        (folder / ADDRESS).write_text(running.url)
        yield
