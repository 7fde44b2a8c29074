"""Real PostgreSQL servers and PgBouncers on free loopback ports.

The fixtures skip when the programs are missing. A test asks for `postgres_url` (an empty store on a
shared server), `pooled_url` (the same behind a transaction pooler) or `start_postgres` (its own).
"""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
import pytest

from tests.redis_server import free_port, wait_until

# Neither program runs as root.
_USER = "nobody" if os.geteuid() == 0 else None


def program(name: str) -> str | None:
    """Debian keeps these off PATH."""
    folders = [
        os.environ["PATH"],
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
        "/usr/sbin",
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


def _answers(url: str) -> bool:
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True
    return False


class PostgresServer:
    """One server, in a temporary folder that its user can enter."""

    def __init__(self, *settings: str) -> None:
        self.port = free_port()
        self.url = f"postgresql://admin@127.0.0.1:{self.port}/postgres"
        self.folder = Path(tempfile.mkdtemp(prefix="krites-postgres-"))
        self._settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)
        if _USER:
            shutil.chown(self.folder, _USER)
        options = (
            "--username=admin",
            "--auth=trust",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        )
        if self._launch("initdb", *options, "data").wait():
            raise RuntimeError((self.folder / "log").read_text())

    def _launch(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            command = [str(program(name)), *arguments]
            return subprocess.Popen(command, cwd=self.folder, user=_USER, stdout=log, stderr=log)

    def start(self) -> None:
        settings = (f"--{setting}" for setting in self._settings)
        self._process = self._launch("postgres", "-D", "data", "-p", str(self.port), *settings)

        def ready() -> bool:
            if self._process.poll() is not None:
                raise RuntimeError(f"postgres stopped:\n{(self.folder / 'log').read_text()}")
            return _answers(self.url)

        wait_until(ready, "postgres")

    def kill(self) -> None:
        """Stop with no checkpoint, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def sql(self, query: str) -> list[Any]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query.encode())
            return cursor.fetchall() if cursor.description else []

    def sessions(self) -> list[int]:
        """The processes that serve Krites."""
        found = self.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'krites'")
        return [pid for (pid,) in found]

    @contextmanager
    def full(self) -> Iterator[None]:
        """Its sessions can write to no file, as on a full disk. That crashes the server."""
        for pid in (self._process.pid, *self.sessions()):
            subprocess.run(["prlimit", f"--pid={pid}", "--fsize=0"], user=_USER, check=True)
        yield
        self.kill()
        self.start()

    @contextmanager
    def hung(self) -> Iterator[None]:
        processes = [self._process.pid, *self.sessions()]

        def send(number: int) -> None:
            for pid in processes:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    @contextmanager
    def pooler(self) -> Iterator[str]:
        """The address of a PgBouncer that hands two sessions round, a transaction at a time."""
        port = free_port()
        (self.folder / "users").write_text('"admin" ""')
        (self.folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )
        url = self.url.replace(str(self.port), str(port))
        with self._launch("pgbouncer", "pooler.ini") as pooler:
            try:
                wait_until(lambda: _answers(url), "pgbouncer")
                yield url
            finally:
                pooler.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)


def _new_store(url: str) -> str:
    return f"{url}?schema=test_{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def postgres_installed() -> None:
    if not program("initdb"):
        pytest.skip("needs PostgreSQL's initdb and postgres (Debian: postgresql)")


@pytest.fixture(scope="session")
def postgres_server(postgres_installed: None) -> Iterator[PostgresServer]:
    with PostgresServer("fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def pooler(postgres_server: PostgresServer) -> Iterator[str]:
    if not program("pgbouncer"):
        pytest.skip("needs pgbouncer (Debian: pgbouncer)")
    with postgres_server.pooler() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server: PostgresServer) -> str:
    return _new_store(postgres_server.url)


@pytest.fixture
def pooled_url(pooler: str) -> str:
    return _new_store(pooler)


@pytest.fixture
def start_postgres(postgres_installed: None) -> Iterator[Callable[..., PostgresServer]]:
    """Starts a server with extra settings."""
    with ExitStack() as stack:
        yield lambda *settings: stack.enter_context(PostgresServer("fsync=off", *settings))
