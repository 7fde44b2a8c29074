"""The backend under one key prefix of Redis or Valkey, on a server or a cluster.

Every call runs redis.lua, which declares its five keys, all in one hash slot. None is retried,
since a call that timed out may still have run. After a failure the clients are dropped, so the next
try looks up the name, or the slot's owner, afresh. No message quotes the address, as any part may
be a misplaced password.
"""

import copy
import functools
import hashlib
import logging
import re
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError, require
from krites_core.forks import PerProcess
from krites_core.storage.backends.encoding import (
    Pace,
    decode,
    encode,
    escape,
    new_stamp,
    pace,
    unescape,
)
from krites_core.storage.backends.old_formats import OLD_REDIS_KEYS, RedisTables
from krites_core.storage.contract import (
    FORMAT_VERSION,
    LOT,
    Fetched,
    JournalPage,
    OnFault,
    Position,
    Record,
    RecordKey,
    StoreLostError,
    check_format,
    lots,
)
from krites_core.storage.migration import migrated

_KEYS = ("meta", "records", "index", "commits", "counters")
_FORM = "redis://[user:password@]host[:port][/database][?prefix=name], or rediss:// for TLS"
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_PATIENT_SECONDS = 15.0
_MAX_CONNECTIONS = 10_000
_HEAD = struct.Struct(">ddddI")
_SORT = struct.Struct(">d")
# A server that is out of memory refuses a script whole, unless it has one of these flags.
_READS, _GROWS, _ALWAYS = " flags=no-writes", "", " flags=allow-oom"
_SMALL_BYTES = 1_000
_log = logging.getLogger("krites")


class RedisBackend:
    _clients = PerProcess(dict[float, Any])

    read_only = False

    def __init__(self, address: str, timeout_seconds: float, on_fault: OnFault) -> None:
        self._redis = require("redis", extra="redis")
        self._node, self._database, prefix, self._access = _parse(address)
        self._name = "Redis at {}:{}".format(*self._node)
        self._prefix = f"{{{prefix}}}:"
        self._keys = [self._prefix + name for name in _KEYS]
        self._timeout_seconds = timeout_seconds
        self._on_fault = on_fault
        self._discovered = False
        self._cluster_nodes: set[tuple[str, int]] = set()
        self._store_id = self._outage = ""

    def open(self, *, create: bool = True) -> str | None:
        with self._translating():
            if not self._discovered:
                self._discover()
                self._discovered = True
            if not (self._version() or create):
                return None
            # Another process may finish a migration first, which gives the store a new id.
            with suppress(StoreLostError):
                return self._join()
            return self._join()

    def _join(self) -> str:
        new_id, cursor = new_stamp(), None
        while cursor != b"0":
            cursor = self._run(_ALWAYS, "upkeep", "create", new_id, FORMAT_VERSION, cursor or 0)
        client, meta = self._client(_PATIENT_SECONDS), self._keys[0]
        store_id, old_format, leftovers = client.hmget(meta, "id", "old_format", "leftovers")
        store_id = (store_id or b"").decode()
        if old_format:
            store_id = self._migrate(client, store_id, int(old_format))
        if old_format or leftovers:
            keys = client.scan_iter(f"{self._prefix}*", 1_000)
            for lot in lots(
                key for key in keys if OLD_REDIS_KEYS.match(key, len(self._prefix.encode()))
            ):
                client.unlink(*lot)
            client.hdel(meta, "leftovers")
        self._store_id = str(store_id)
        return self._store_id

    def _migrate(self, client: Any, store_id: str, version: int) -> str:
        """Write the old keys' contents beside them, and return the store's new id.

        Every process that opens the store does all of it, with the same result. The first to finish
        changes the id, which stops the others. Only then are the old keys deleted.
        """
        # A copy does the work, so that this object's other threads are shut out until the end.
        writer = copy.copy(self)
        writer._store_id, new_id = store_id, new_stamp()
        contents = migrated(RedisTables(client, self._prefix), version, self._on_fault)
        for lot in lots(contents.records):
            writer.commit(lot, journal=False, patient=True)
        counters = _listed([(escape(name), value) for name, value in contents.counters.items()])
        writer._run(_ALWAYS, "patient", "migrated", new_id, contents.position, *counters)
        return new_id

    def _version(self) -> int:
        """The format version, or 0 if there is no store."""
        client, meta = self._client(self._timeout_seconds), self._keys[0]
        if (held := client.type(meta)) == b"none":
            return 0
        store_id, version = client.hmget(meta, "id", "format") if held == b"hash" else (b"", b"")
        if not (store_id and version and version.isdigit()):
            raise ConfigError(f"{meta} is not a Krites store; choose another ?prefix=")
        check_format(int(version))
        if client.hexists(meta, "migrating"):
            raise ConfigError(
                "the store is halfway from format 1 to format 2; open it once more with the release"
                " that began that, and then upgrade"
            )
        return int(version)

    def read(
        self,
        keys: Collection[RecordKey] = (),
        *,
        after: Position | None = None,
        kinds: Collection[str] = (),
        limit: int = LOT,
        patient: bool = False,
    ) -> Fetched:
        span = (after.number, after.number + limit) if after else (-1, -1)
        arguments = (len(keys), *map(_id, keys), len(kinds), *kinds, *span)
        head, found, first, last, changed = self._run(_READS, pace(patient), "read", *arguments)
        records = {key: record for key, record in self._decoded(found) if record}
        continuous = first and _position(first) == after
        changes = JournalPage(_position(last), dict(self._decoded(changed))) if continuous else None
        return Fetched(records, _position(head), changes)

    def _decoded(self, pairs: Iterable[Any]) -> Iterator[tuple[RecordKey, Record | None]]:
        for id_, value in pairs:
            yield _key(id_), None if value is None else self._record(id_, value)

    def _record(self, id_: bytes, value: bytes, bodies: bool = True) -> Record:
        key = _key(id_)
        version, sort, expiry, uses, length = _HEAD.unpack_from(value)
        label = value[_HEAD.size : _HEAD.size + length].decode(errors="replace")
        payload = value[_HEAD.size + length :] if bodies else None
        fields = (sort, None if expiry < 0 else expiry, int(uses), int(version), payload)
        record = decode(self._on_fault, key.kind, label, *fields)
        return record if record.key == key else record._replace(key=key, body="", vector=None)

    def scan(
        self,
        kind: str,
        *,
        tag: str | None = None,
        tenant: str | None = None,
        expired_by: float | None = None,
        after: Record | None = None,
        offset: int = 0,
        limit: int = LOT,
        reverse: bool = False,
        bodies: bool = True,
    ) -> list[Record]:
        shelf = _shelf(kind, tag, tenant, expiring=expired_by is not None)
        last = b"" if expired_by is None else _SORT.pack(abs(max(expired_by, 0)))
        ends = [b"[" + shelf, b"(" + shelf + last + b"\xff"][:: -1 if reverse else 1]
        if after:
            place = _SORT.pack(after.sort if expired_by is None else after.expires_at)
            ends[0] = b"(" + shelf + place + escape(after.key.name).encode()
        command = "ZREVRANGEBYLEX" if reverse else "ZRANGEBYLEX"
        arguments = (kind, len(shelf), int(bodies), command, *ends, offset, limit)
        # The place comes from the index, so that a walk gets past a damaged record.
        field = "sort" if expired_by is None else "expires_at"
        return [
            self._record(id_, value, bodies)._replace(**{field: _SORT.unpack(place)[0]})
            for id_, place, value in self._run(_ALWAYS, "patient", "scan", *arguments)
        ]

    def count(self, kind: str, *, tag: str | None = None) -> int:
        shelf = _shelf(kind, tag)
        return int(self._run(_READS, "patient", "count", b"[" + shelf, b"(" + shelf + b"\xff"))

    def holders(self, kind: str) -> dict[str, int]:
        return self._groups(f"{kind}\0o", b"")

    def kinds(self) -> list[str]:
        return [*self._groups("", b"\1")]

    def _groups(self, prefix: str, start: bytes) -> dict[str, int]:
        found: dict[str, int] = {}
        while page := self._run(_READS, "patient", "groups", prefix, start):
            found |= {unescape(word.decode()): members for word, members in page}
            start = page[-1][0] + b"\1"
        return found

    def commit(
        self,
        put: Sequence[Record] = (),
        delete: Collection[RecordKey] = (),
        expect: Mapping[RecordKey, int] | None = None,
        *,
        journal: bool = True,
        durable: bool = True,
        patient: bool = False,
    ) -> int | None:
        values = {_id(record.key): _value(record) for record in put}
        deleted = [*map(_id, delete)]
        # A full server must still take the small records with which an erasure starts.
        size = sum(len(value) for _, value in values.values())
        version: int | None = self._run(
            _ALWAYS if size <= (_SMALL_BYTES if patient else 0) else _GROWS,
            pace(patient),
            "commit",
            *_listed([(_id(key), version) for key, version in (expect or {}).items()]),
            new_stamp(),
            "".join(f"\n{id_}" for id_ in chain(deleted, values)) if journal else "",
            *(len(deleted), *deleted),
            *_listed([(id_, *value) for id_, value in values.items()]),
        )
        return version

    def add(
        self,
        counts: Mapping[str, float] | None = None,
        used: Mapping[RecordKey, int] | None = None,
        drop: Collection[str] = (),
    ) -> None:
        if counts or used or drop:
            self._run(
                _ALWAYS,
                "upkeep",
                "add",
                new_stamp(),
                *_listed([(escape(name), float(more)) for name, more in (counts or {}).items()]),
                *(len(drop), *map(escape, drop)),
                *_listed([(_id(key), uses) for key, uses in (used or {}).items()]),
            )

    def counters(self) -> dict[str, float]:
        found, cursor = {}, None
        while cursor != b"0":
            cursor, page = self._run(_READS, "patient", "counters", cursor or 0)
            for name, value in zip(page[::2], page[1::2], strict=True):
                found[unescape(name.decode())] = float(value)
        return found

    def trim(self, keep: int) -> None:
        self._run(_ALWAYS, "upkeep", "trim", keep)

    def skip(self, number: int) -> None:
        self._run(_ALWAYS, "patient", "skip", new_stamp(), number)

    def scrub(self) -> None:
        """The append-only file keeps erased bytes until the server next rewrites it."""

    def close(self) -> None:
        clients, self._clients = self._clients, {}
        for client in clients.values():
            client.close()

    def _run(self, flags: str, wait: Pace, operation: str, *arguments: object) -> Any:
        if (outage := self._outage) and wait == "request":
            raise UnavailableError(outage)
        source, sha = _script(flags)
        call = (len(self._keys), *self._keys, operation, self._store_id, *arguments)
        with self._translating():
            patience = _PATIENT_SECONDS if wait == "patient" else 0
            client = self._client(max(self._timeout_seconds, patience))
            try:
                reply = client.evalsha(sha, *call)
            except self._redis.exceptions.NoScriptError:
                reply = client.eval(source, *call)
        self._outage = ""
        return reply

    def _discover(self) -> None:
        """Find out what kind of server this is, and whether it will do."""
        with self._server(self._timeout_seconds) as server:
            reply = server.execute_command("HELLO", 2)
            hello = dict(zip(reply[::2], reply[1::2], strict=True))
            if hello[b"mode"] == b"sentinel":
                raise ConfigError(f"{self._name} is a Sentinel; give the address of the primary")
            if int(hello[b"version"].split(b".")[0]) < 7:
                raise self._too_old()
            if hello[b"mode"] == b"cluster":
                self._cluster_nodes = {self._node}
            self._warn_of_losses(server)

    def _too_old(self) -> ConfigError:
        return ConfigError(f"{self._name} is too old; the store needs Redis 7 or later, or Valkey")

    def _warn_of_losses(self, server: Any) -> None:
        try:
            settings = server.info("memory") | server.info("persistence")
        except self._redis.ResponseError:
            _log.warning(
                "%s denies INFO, so its settings cannot be checked. It needs appendonly yes and"
                " maxmemory-policy noeviction; add +info to the user's ACL",
                self._name,
            )
            return
        if settings.get("maxmemory") and "allkeys" in settings.get("maxmemory_policy", ""):
            _log.warning(
                "%s may evict curated entries and verdicts when it is full;"
                " set maxmemory-policy to noeviction",
                self._name,
            )
        if not settings.get("aof_enabled"):
            _log.warning(
                "%s loses recent curated entries and verdicts if it is killed; set appendonly yes",
                self._name,
            )

    def _client(self, timeout_seconds: float) -> Any:
        if client := self._clients.get(timeout_seconds):
            return client
        connect = self._cluster if self._cluster_nodes else self._server
        return self._clients.setdefault(timeout_seconds, connect(timeout_seconds))

    def _server(self, timeout_seconds: float) -> Any:
        return self._redis.Redis(*self._node, self._database, **self._options(timeout_seconds))

    def _cluster(self, timeout_seconds: float) -> Any:
        # Every node seen so far, since the one in the address may be the one that failed.
        seeds = [self._redis.cluster.ClusterNode(*node) for node in self._cluster_nodes]
        client = self._redis.RedisCluster(
            startup_nodes=seeds, require_full_coverage=False, **self._options(timeout_seconds)
        )
        self._cluster_nodes = {self._node, *((node.host, node.port) for node in client.get_nodes())}
        return client

    def _options(self, timeout_seconds: float) -> dict[str, Any]:
        return self._access | {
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
        kinds, at, text = self._redis.exceptions, self._name, str(error)
        if "LOST" in text[:8]:
            self._outage = ""
            return StoreLostError(f"{at} has lost the store's data; check its persistence")
        if isinstance(error, kinds.AuthenticationError):
            return ConfigError(f"{at} wants another user or password: redis://user:password@host")
        if isinstance(error, kinds.NoPermissionError) or text.startswith("ACL failure"):
            return ConfigError(f"{at} denies this user what the store needs: {text}")
        if "unknown command" in text.lower():
            return self._too_old()
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return ConfigError(f"{at} is not trusted; name its authority in ?ssl_ca_certs=. {text}")
        if "DB index" in text or "SELECT is not allowed" in text:
            return ConfigError(f"{at} has no database {self._database}; use ?prefix= instead")
        if isinstance(error, kinds.OutOfMemoryError):
            return StoreError(f"{at} is out of memory; raise maxmemory or lower Policy.capacity")
        passing = kinds.ReadOnlyError | kinds.ClusterError | kinds.TryAgainError | kinds.AskError
        refused = isinstance(error, kinds.ResponseError) and not isinstance(error, passing)
        if refused and not text.startswith("BUSY"):
            return StoreError(f"{at}: {text}")
        outage = f"{at} is not available: {text}"
        self._outage, self._clients = outage, {}
        return UnavailableError(outage)


@functools.cache
def _script(flags: str) -> tuple[bytes, str]:
    source = f"#!lua{flags}\n".encode() + files(__package__).joinpath("redis.lua").read_bytes()
    return source, hashlib.sha1(source, usedforsecurity=False).hexdigest()


def _id(key: RecordKey) -> str:
    return f"{key.kind}:{escape(key.name)}"


def _key(id_: bytes) -> RecordKey:
    kind, _, name = id_.decode().partition(":")
    return RecordKey(kind, unescape(name))


def _value(record: Record) -> tuple[str | float, bytes]:
    """A record's sort, and its value without the version and sort that the script puts first."""
    label, payload = encode(record)
    expiry = -1 if record.expires_at is None else abs(max(record.expires_at, 0))
    head = _HEAD.pack(0, 0, expiry, record.uses, len(label))[2 * _SORT.size :]
    return "" if record.sort is None else abs(float(record.sort)), head + label.encode() + payload


def _shelf(kind: str, tag: str | None, tenant: str | None = None, expiring: bool = False) -> bytes:
    if tag is not None:
        shelf = f"t{escape(tag)}"
    elif tenant is not None:
        shelf = f"o{escape(tenant)}"
    else:
        shelf = "e" if expiring else "a"
    return f"{kind}\0{shelf}\0".encode()


def _position(pair: Sequence[bytes]) -> Position:
    return Position(int(pair[0]), pair[1].decode())


def _listed(items: Sequence[Sequence[object]]) -> list[object]:
    return [len(items), *chain(*items)]


def _parse(address: str) -> tuple[tuple[str, int], int, str, dict[str, Any]]:
    """The host and port, the database, the prefix, and the client's credentials and TLS files."""
    malformed = ConfigError(
        f"cannot read the Redis address; write {_FORM}, and percent-encode the password"
    )
    scheme = address.partition("://")[0].replace("valkey", "redis")
    if "sentinel" in scheme:
        raise ConfigError("Sentinel is not supported; give the primary as redis:// or rediss://")
    try:
        parts = urlsplit(address)
        port, database = parts.port or 6379, int(parts.path.strip("/") or 0)
    except ValueError:
        raise malformed from None
    cut_short = parts.fragment or "@" in parts.query
    if scheme not in ("redis", "rediss") or not parts.hostname or cut_short:
        raise malformed
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    prefix = query.pop("prefix", "krites")
    if not re.fullmatch(r"[\w.:-]{1,100}", prefix):
        raise ConfigError("the Redis prefix must be 1 to 100 letters, digits, or any of _ . : -")
    tls = scheme == "rediss"
    for name, path in query.items():
        if not (tls and name in _TLS_FILES):
            raise ConfigError(
                "the Redis address has an unknown option; it takes prefix and, with rediss://,"
                f" {', '.join(_TLS_FILES)}"
            )
        if not Path(path).is_file():
            raise ConfigError(f"{name} in the Redis address names no file")
    credentials = {"username": parts.username, "password": parts.password}
    options = {name: unquote(value) for name, value in credentials.items() if value}
    return (parts.hostname, port), database, prefix, {**options, **query, "ssl": tls}
