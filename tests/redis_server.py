"""Real Redis 8 servers on free loopback ports, from `redis-server` on PATH.

The fixtures skip when there is none. A test asks for `redis_url` (an empty store on a shared
server), `cluster_url` (the same on three nodes) or `start_redis` (its own, to stop and hang).
"""

import functools
import re
import shutil
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import pytest
import redis

NO_SERVER = "needs redis-server 8 on PATH (conda-forge has it)"
_SLOTS = 16384


@functools.cache
def have_server() -> bool:
    if not shutil.which("redis-server"):
        return False
    banner = subprocess.check_output(["redis-server", "--version"], text=True)
    version = re.search(r"^Redis server v=(\d+)", banner)
    return bool(version and int(version[1]) >= 8)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(ready: Callable[[], object], what: str, seconds: float = 60) -> None:
    """Poll for something that another process or a real network does."""
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


class RedisServer:
    """One server process, with the settings that docs/deployment.md asks for."""

    def __init__(self, folder: Path, *options: str, program: str = "redis-server") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.admin: Any = redis.Redis("127.0.0.1", self.port, decode_responses=True, protocol=2)
        self._folder = folder
        self._options = options
        self._program = program

    def start(self) -> None:
        log = self._folder / "redis.log"
        log.write_text("")
        self._process = subprocess.Popen(
            [
                *(self._program, "--bind", "127.0.0.1", "--port", str(self.port)),
                *("--save", "", "--appendonly", "yes", "--logfile", log.name, *self._options),
            ],
            cwd=self._folder,
        )

        def ready() -> bool:
            if self._process.poll() is not None:
                raise RuntimeError(f"redis-server stopped:\n{log.read_text()}")
            return "Ready to accept connections" in log.read_text()

        wait_until(ready, "redis-server")

    def kill(self, *, lose_data: bool = False) -> None:
        self._process.kill()
        self._process.wait()
        self.admin.connection_pool.disconnect()
        if lose_data:
            shutil.rmtree(self._folder / "appendonlydir")

    @contextmanager
    def hung(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


@contextmanager
def cluster(folder: Path, spares: int = 0) -> Iterator[list[RedisServer]]:
    """Three primaries that share the slots, and then any nodes that have none."""
    with ExitStack() as stack:
        nodes: list[RedisServer] = []
        for at in range(3 + spares):
            bus = str(free_port())
            options = ("--cluster-enabled", "yes", "--cluster-port", bus)
            node = stack.enter_context(RedisServer(folder / str(at), *options))
            if at < 3:
                first, last = at * _SLOTS // 3, (at + 1) * _SLOTS // 3 - 1
                node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for other in nodes:
                other.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            nodes.append(node)
        wait_until(
            lambda: all(
                "cluster_state:ok" in node.admin.execute_command("CLUSTER", "INFO")
                for node in nodes
            ),
            "the cluster to form",
        )
        yield nodes


def _new_store(server: RedisServer) -> str:
    return f"{server.url}?prefix=test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def redis_installed() -> None:
    if not have_server():
        pytest.skip(NO_SERVER)


@pytest.fixture(scope="session")
def redis_server(
    redis_installed: None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[RedisServer]:
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster(
    redis_installed: None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[list[RedisServer]]:
    with cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(scope="session")
def valkey_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RedisServer]:
    if not shutil.which("valkey-server"):
        pytest.skip("needs valkey-server on PATH (conda-forge has it)")
    with RedisServer(tmp_path_factory.mktemp("valkey"), program="valkey-server") as server:
        yield server


@pytest.fixture
def valkey_url(valkey_server: RedisServer) -> str:
    return _new_store(valkey_server)


@pytest.fixture
def redis_url(redis_server: RedisServer) -> str:
    return _new_store(redis_server)


@pytest.fixture
def cluster_url(redis_cluster: list[RedisServer]) -> str:
    return _new_store(redis_cluster[0])


@pytest.fixture
def start_redis(
    redis_installed: None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., RedisServer]]:
    """Starts a server with extra command-line options."""
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(
            RedisServer(tmp_path_factory.mktemp("redis"), *options)
        )
