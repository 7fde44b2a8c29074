"""The connection to a server or a cluster, and what its failures mean.

Every call is a script on the store's one hash slot. None is retried, since a call that timed out
may still have run. After a failure the clients are dropped, so the next try looks up the name, or
the slot's owner, afresh; until one gets through, calls that a request waits for fail at once.
"""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError, require
from krites_core.forks import ForkAware
from krites_core.stores.base import ERA, FORMAT_VERSION, StoreLostError, check_format
from krites_core.stores.redis import scripts
from krites_core.stores.redis.address import Address
from krites_core.stores.redis.packing import Argument

_PATIENT_SECONDS = 15.0
_MAX_CONNECTIONS = 10_000
_log = logging.getLogger("krites")


class Link(ForkAware):
    def __init__(self, address: Address, timeout_seconds: float) -> None:
        self._redis = require("redis", extra="redis")
        self._address = address
        self._meta = f"{{{address.prefix}}}:meta"
        self._timeout_seconds = timeout_seconds
        self._clients: dict[float, Any] = {}
        self._inherited: list[object] = []
        self._discovered = False
        self._cluster_nodes: set[tuple[str, int]] = set()
        self._store_id = b""
        self._generation = 0
        self._lost = False
        self._outage = ""
        self.format = FORMAT_VERSION
        self.era = 0
        """Added to the store's counters, so that they still rise when a lost store starts again."""
        self.watch_forks()

    def exists(self) -> bool:
        with self._translating():
            if not self._discovered:
                self._discover()
                self._discovered = True
            return bool(self._client(self._timeout_seconds).exists(self._meta))

    def open(self) -> None:
        """Create the store, or join it. Every later call checks that it is still the same one."""
        if not self.exists():
            # Another process may be first, and then the store is no longer the one with no id.
            with suppress(StoreLostError):
                created = (b"", b"", secrets.token_hex(16), FORMAT_VERSION)
                self._call("create", created, self._timeout_seconds)
        with self._translating():
            client = self._client(self._timeout_seconds)
            ours = client.type(self._meta) == b"hash"
            store_id, version = client.hmget(self._meta, "id", "format") if ours else (b"", b"")
        if not (store_id and version and version.isdigit()):
            raise ConfigError(f"{self._meta} is not a Krites store; choose another ?prefix=")
        check_format(int(version))
        # A migration gives the store a new id, and loses nothing.
        opened_before = self._store_id and self.format == FORMAT_VERSION
        if opened_before and (self._lost or self._store_id != store_id):
            self.era += ERA
        self._store_id, self.format, self._generation = store_id, int(version), 0
        self._lost, self._outage = False, ""

    def saw_generation(self, stored: bytes) -> int:
        """Note a generation that the store must not go back behind, and add the era to it."""
        self._generation = max(self._generation, int(stored))
        return self.era + int(stored)

    def lose(self) -> StoreLostError:
        """Fail every call until the store is opened again."""
        self._lost = True
        return StoreLostError(
            f"{self._address} has lost some or all of the store's data; check its persistence"
        )

    def run(self, script: str, *arguments: Argument, patient: bool = False) -> Any:
        """Run a script. Only work that no request waits for may be `patient`."""
        if self._lost:
            raise self.lose()
        if (outage := self._outage) and not patient:
            raise UnavailableError(outage)
        timeout_seconds = max(self._timeout_seconds, _PATIENT_SECONDS if patient else 0)
        return self._call(
            script, (self._store_id, self._generation or b"", *arguments), timeout_seconds
        )

    def read(self, command: str, key: str, *arguments: Argument) -> Any:
        """One read-only command on one of the store's keys."""
        return self.run("read", command, key, *arguments)

    def scan(self, key: str) -> dict[bytes, bytes]:
        """A whole hash, a page at a time."""
        found: dict[bytes, bytes] = {}
        cursor = b"0"
        while True:
            cursor, page = self.read("HSCAN", key, cursor, "COUNT", 1_000)
            found.update(zip(page[::2], page[1::2], strict=True))
            if cursor == b"0":
                return found

    def recover(self) -> None:
        """End an outage if the server answers again."""
        if self._outage:
            self._call("read", (self._store_id, b"", "EXISTS", "meta"), self._timeout_seconds)

    def close(self) -> None:
        clients, self._clients = self._clients, {}
        for client in clients.values():
            client.close()

    def _call(self, name: str, arguments: tuple[Argument, ...], timeout_seconds: float) -> Any:
        script = scripts.load(name)
        with self._translating():
            client = self._client(timeout_seconds)
            try:
                reply = client.evalsha(script.sha, 1, self._meta, *arguments)
            except self._redis.exceptions.NoScriptError:
                reply = client.eval(script.source, 1, self._meta, *arguments)
        self._outage = ""
        return reply

    def _discover(self) -> None:
        """Find out what kind of server this is, and whether it will do."""
        with self._server(self._timeout_seconds) as server:
            hello = server.execute_command("HELLO", 2)
            with suppress(self._redis.exceptions.AskError):
                server.execute_command("VCARD", f"{self._meta}:absent")
            if hello[hello.index(b"mode") + 1] == b"cluster":
                self._cluster_nodes = {(self._address.host, self._address.port)}
            self._check_eviction_policy(server)

    def _check_eviction_policy(self, server: Any) -> None:
        try:
            memory = server.info("memory")
        except self._redis.ResponseError:
            _log.warning(
                "%s denies INFO, so its maxmemory-policy cannot be checked. It must be noeviction;"
                " add +info to the user's ACL",
                self._address,
            )
            return
        if memory.get("maxmemory") and "allkeys" in memory.get("maxmemory_policy", ""):
            _log.warning(
                "%s may evict curated entries and verdicts when it is full;"
                " set maxmemory-policy to noeviction",
                self._address,
            )

    def _client(self, timeout_seconds: float) -> Any:
        if client := self._clients.get(timeout_seconds):
            return client
        connect = self._cluster if self._cluster_nodes else self._server
        return self._clients.setdefault(timeout_seconds, connect(timeout_seconds))

    def _server(self, timeout_seconds: float) -> Any:
        at = self._address
        return self._redis.Redis(at.host, at.port, at.database, **self._options(timeout_seconds))

    def _cluster(self, timeout_seconds: float) -> Any:
        # Every node seen so far, since the one in the address may be the one that failed.
        seeds = [self._redis.cluster.ClusterNode(*node) for node in self._cluster_nodes]
        client = self._redis.RedisCluster(
            startup_nodes=seeds, require_full_coverage=False, **self._options(timeout_seconds)
        )
        nodes = {(node.host, node.port) for node in client.get_nodes()}
        self._cluster_nodes = nodes | {(self._address.host, self._address.port)}
        return client

    def _options(self, timeout_seconds: float) -> dict[str, Any]:
        return self._address.options | {
            "socket_timeout": timeout_seconds,
            "socket_connect_timeout": timeout_seconds,
            "retry": self._redis.retry.Retry(self._redis.backoff.NoBackoff(), 0),
            "max_connections": _MAX_CONNECTIONS,
            "protocol": 2,
        }

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (self._redis.RedisError, self._redis.exceptions.RedisClusterException) as error:
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> KritesError:
        kinds, at, text = self._redis.exceptions, self._address, str(error)
        if text.startswith("LOST"):
            self._outage = ""
            return self.lose()
        if isinstance(error, kinds.AuthenticationError):
            return ConfigError(f"{at} wants another user or password: redis://user:password@host")
        if isinstance(error, kinds.NoPermissionError) or text.startswith("ACL failure"):
            return ConfigError(f"{at} denies this user what the store needs: {text}")
        if "unknown command" in text.lower():
            return ConfigError(f"{at} has no vector sets; the store needs Redis 8 or later")
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return ConfigError(f"{at} is not trusted; name its authority in ?ssl_ca_certs=. {text}")
        if "DB index" in text or "SELECT is not allowed" in text:
            return ConfigError(f"{at} has no database {at.database}; use ?prefix= instead")
        if isinstance(error, kinds.OutOfMemoryError):
            return StoreError(f"{at} is out of memory; raise maxmemory or lower Policy.capacity")
        passing = kinds.ReadOnlyError | kinds.ClusterError | kinds.TryAgainError | kinds.AskError
        refused = isinstance(error, kinds.ResponseError) and not isinstance(error, passing)
        if refused and not text.startswith("BUSY"):
            return StoreError(f"{at}: {text}")
        outage = f"{at} is not available: {text}"
        self._outage, self._clients = outage, {}
        return UnavailableError(outage)

    def after_fork_in_child(self) -> None:
        # Kept from the collector, which would close them under locks that no thread will free.
        self._inherited.append(self._clients)
        self._clients = {}
