"""The backend in one schema of a PostgreSQL database.

Each call is one message and one transaction, with its settings local to it, so a transaction pooler
may give every call another session. None is retried unless it is known not to have run. No message
quotes the address, as any part may be a misplaced password.
"""

import re
import threading
import time
from collections.abc import Generator, Sequence
from functools import lru_cache
from itertools import chain, count
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from krites_core.errors import ConfigError, KritesError, StoreError, UnavailableError, require
from krites_core.forks import PerProcess
from krites_core.storage.backends.encoding import Pace, new_stamp
from krites_core.storage.backends.sql import Rows, SqlBackend, Statement
from krites_core.storage.contract import OnFault, StoreLostError, check_format
from krites_core.text import digest

if TYPE_CHECKING:
    import psycopg
    import psycopg_pool
else:
    psycopg = require("psycopg", extra="postgres")
    psycopg_pool = require("psycopg_pool", extra="postgres")

_FORM = "postgresql://[user[:password]@]host[:port]/database[?schema=name]"
_PATIENT_SECONDS = 15.0
_MAX_CONNECTIONS = 8
_MOST_PLANNED = 40
"""A request's statement with up to this many values is planned once in each session."""
_SQL_TYPES = MappingProxyType({str: "TEXT", int: "BIGINT", bytes: "BYTEA"})
_TABLES = ("head", "records", "tags", "commits", "counters")
# pg_restore adds a table's key after its rows, so a store that lacks one is only half there.
_KEYS = ("records_pkey", "tags_pkey", "commits_pkey", "counters_pkey")
_IS_WHOLE: Statement = ("SELECT " + ",".join(f"'{key}'::regclass" for key in _KEYS), ())
_REFUSED = re.compile(r"authentication failed|password|does not exist|pg_hba|no such|certificate")


def _is_half_restored(relations: set[str]) -> bool:
    """Whether a schema has only what a store has, and lacks some of it."""
    is_ours = all(name.partition("_")[0] in _TABLES for name in relations)
    return is_ours and "commits" in relations and not relations.issuperset(_KEYS)


class _TimedConnection(psycopg.Connection[Any]):
    """The server's own timeouts cannot help when it hangs, or the network drops its packets."""

    deadline = float("inf")
    planned: frozenset[str] = frozenset()

    def run(self, statements: Sequence[Statement], *, planning: bool) -> list[Rows]:
        """Planning costs the server more than running, and a writer holds the lock meanwhile."""
        texts, plans = [], set()
        for sql, values in statements:
            if planning and 0 < len(values) <= _MOST_PLANNED:
                plan, call = _planned(sql, tuple(map(type, values)))
                texts.append(call if plan in self.planned else f"{plan};{call}")
                plans.add(plan)
            else:
                texts.append(sql.replace("?", "%s"))
        try:
            cursor = self.execute(";".join(texts), [*chain(*(values for _, values in statements))])
        except psycopg.errors.InvalidSqlStatementName:  # A pooler gave it another session.
            self.planned = frozenset()
            return self.run(statements, planning=planning)
        if not plans <= self.planned:
            self.planned |= plans
        results = []
        while cursor.nextset():
            if cursor.statusmessage != "DO":
                results.append(cursor.fetchall() if cursor.rownumber is not None else [])
        return results

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        def timed() -> Generator[Any, Any, Any]:
            try:
                state = next(gen)
                while (ready := (yield state)) or time.monotonic() < self.deadline:
                    state = gen.send(ready)
            except StopIteration as end:
                return end.value
            self.pgconn.finish()
            raise psycopg.OperationalError("it did not answer in time")

        # Unlike the default in psycopg 3.2, this one wakes `timed` while nothing arrives.
        return psycopg.waiting.wait_selector(timed(), self.pgconn.socket, interval=0.1)


class PostgresBackend(SqlBackend):
    _pool: "PerProcess[psycopg_pool.ConnectionPool[_TimedConnection] | None]"
    _pool, _lock = PerProcess(lambda: None), PerProcess(threading.Lock)

    _IS_REMOTE = True
    _TYPES = MappingProxyType({"key": 'TEXT COLLATE "C" NOT NULL', "blob": "BYTEA", "compact": ""})

    def __init__(self, address: str, timeout_seconds: float, on_fault: OnFault) -> None:
        super().__init__(on_fault)
        self._schema, options = _parse(address)
        self._name = f"PostgreSQL at {options.get('host', 'localhost')}:{options.get('port', 5432)}"
        self._timeout_seconds = timeout_seconds
        self._options: dict[str, Any] = {
            "application_name": "krites",
            "connect_timeout": max(round(timeout_seconds), 2),
            **options,
            "client_encoding": "utf8",
            "autocommit": True,
            "prepare_threshold": None,
            "cursor_factory": psycopg.ClientCursor,
        }
        self._outage = ""

    def open(self, *, create: bool = True) -> str | None:
        listing = """SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
            WHERE nspname = ?"""
        [tables] = self._run([(listing, [self._schema])], "upkeep")
        if not tables:
            if not create:
                return None
            self._create()
        elif _is_half_restored({name for (name,) in tables}):
            raise UnavailableError(
                f"the schema {self._schema} lacks a primary key, as while a dump is being restored"
            )
        try:
            [[(store_id, version)]] = self._select(
                [("SELECT store, format FROM head", ())], "upkeep"
            )
        except (StoreLostError, ValueError):
            raise ConfigError(
                f"the schema {self._schema} is not a Krites store, its tables were emptied, or this"
                " user may not use it; drop an emptied one, or choose another with ?schema="
            ) from None
        check_format(version)
        self._store_id = str(store_id)
        return self._store_id

    def _create(self) -> None:
        [known] = self._run(
            [("SELECT 1 FROM pg_namespace WHERE nspname = ?", [self._schema])], "upkeep"
        )
        # A user may have been given the schema, without the right to create one.
        schema = [] if known else [(f'CREATE SCHEMA IF NOT EXISTS "{self._schema}"', ())]
        turn = ("SELECT pg_advisory_xact_lock(hashtext(?))", [f"krites {self._schema}"])
        try:
            self._run([turn, *schema, *self._creation(new_stamp())], "patient")
        except StoreError as error:
            quicker = psycopg.errors.DuplicateTable | psycopg.errors.UniqueViolation
            if not isinstance(error.__cause__, quicker):
                raise

    def _write(self, statements: Sequence[Statement], wait: Pace, durable: bool) -> Rows:
        # The lock has a statement of its own, because a statement that has waited for a row still
        # reads other rows as they were before the wait.
        start = [("SELECT 1 FROM head FOR UPDATE", ())]
        if not durable:
            start.insert(0, ("SET LOCAL synchronous_commit = off", ()))
        return self._select([*start, *statements], wait)[len(start)]

    def _select(self, statements: Sequence[Statement], wait: Pace) -> list[Rows]:
        return self._run([_IS_WHOLE, *statements], wait)[1:]

    def _run(self, statements: Sequence[Statement], wait: Pace) -> list[Rows]:
        if (outage := self._outage) and wait == "request":
            raise UnavailableError(outage)
        seconds = max(self._timeout_seconds, _PATIENT_SECONDS if wait == "patient" else 0)
        deadline, planning = time.monotonic() + seconds, wait == "request"
        # Every query here should use an index, also while the planner still thinks a table empty.
        settings = [
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            f'SET LOCAL search_path = "{self._schema}"',
            f"SET LOCAL statement_timeout = {max(round(seconds * 1000), 1)}",
            "SET LOCAL enable_seqscan = off",
            "SET LOCAL jit = off",
            f"SET LOCAL plan_cache_mode = {'force_generic_plan' if planning else 'auto'}",
        ]
        try:
            connection = (pool := self._connections()).getconn(seconds)
            try:
                connection.deadline = deadline
                results = connection.run([(";".join(settings), ()), *statements], planning=planning)
            finally:
                pool.putconn(connection)
        except psycopg.Error as error:
            raise self._translated(error) from error
        self._outage = ""
        return results[-len(statements) :]

    def _connections(self) -> "psycopg_pool.ConnectionPool[_TimedConnection]":
        if pool := self._pool:
            return pool
        # The pool connects in the background, and would report any refusal as a timeout.
        psycopg.connect(**self._options).close()
        with self._lock:
            self._pool = self._pool or psycopg_pool.ConnectionPool(
                connection_class=_TimedConnection,
                kwargs=self._options,
                min_size=1,
                max_size=_MAX_CONNECTIONS,
                num_workers=1,
                name="krites",
                open=True,
            )
            return self._pool

    def _translated(self, error: psycopg.Error) -> KritesError:
        # Only the main message: its detail and context can quote a row.
        state = error.sqlstate or ""
        text = error.diag.message_primary or str(error).partition("\n")[0]
        if state in ("42P01", "42703"):
            return self._loss()
        if state == "42501":
            return ConfigError(f"{self._name} denies this user what the store needs: {text}")
        if not state and _REFUSED.search(text):
            return ConfigError(f"{self._name} refuses this address: {text}")
        if state == "53100":
            return StoreError(f"{self._name} has no room left on its disk")
        # A server that has become a read-only standby is left, in the hope of finding the primary.
        if not isinstance(error, psycopg.OperationalError) and state != "25006":
            return StoreError(f"{self._name} failed with {type(error).__name__}")
        outage = self._outage = f"{self._name} is not available: {text}"
        # The pool would retry at ever longer intervals, and closing it can take as long as a try.
        if pool := self._give_up_pool():
            threading.Thread(target=pool.close, name="krites-closing", daemon=True).start()
        return UnavailableError(outage)

    def _loss(self) -> StoreLostError:
        return StoreLostError(f"the schema {self._schema} on {self._name} was dropped or replaced")

    def scrub(self) -> None:
        """PostgreSQL keeps deleted rows until it vacuums them, and its log until it recycles it."""

    def close(self) -> None:
        if pool := self._give_up_pool():
            pool.close(self._timeout_seconds)

    def _give_up_pool(self) -> "psycopg_pool.ConnectionPool[_TimedConnection] | None":
        with self._lock:
            pool, self._pool = self._pool, None
        return pool


@lru_cache(256)
def _planned(sql: str, types: tuple[type, ...]) -> tuple[str, str]:
    """What prepares a statement unless its session has it, and what then runs it."""
    declared = ",".join(_SQL_TYPES.get(each, "DOUBLE PRECISION") for each in types)
    name, numbers = f"krites_{digest(sql, declared)}", count(1)
    body = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
    plan = f"""DO $do$ BEGIN EXECUTE $sql$ PREPARE {name}({declared}) AS {body} $sql$;
        EXCEPTION WHEN duplicate_prepared_statement THEN END $do$"""
    return plan, f"EXECUTE {name}({','.join(['%s'] * len(types))})"


def _parse(address: str) -> tuple[str, dict[str, Any]]:
    """The schema, and libpq's options. SQLAlchemy's `postgresql+driver://` is accepted too."""
    malformed = ConfigError(
        f"cannot read the PostgreSQL address; write {_FORM} with any of libpq's options, and"
        " percent-encode the password"
    )
    place, _, query = address.partition("://")[2].partition("?")
    options = query.split("&") if query else []
    schemas = [option[7:] for option in options if option.startswith("schema=")]
    rest = "&".join(option for option in options if not option.startswith("schema="))
    try:
        parts = urlsplit(f"//{place}")
        parsed = psycopg.conninfo.conninfo_to_dict(f"postgresql://{place}?{rest}")
    except (ValueError, psycopg.Error):
        raise malformed from None
    cut_short = "@" in parts.path + parts.fragment or parts.netloc.count("@") > 1
    if cut_short or not re.fullmatch(r"[\d,]*", str(parsed.get("port", ""))):
        raise malformed
    schema = schemas[-1] if schemas else "krites"
    if not re.fullmatch(r"(?!pg_)[A-Za-z0-9_-]{1,63}", schema):
        raise ConfigError(
            "the PostgreSQL schema must be 1 to 63 letters, digits, _ or -, and not start with pg_"
        )
    return schema, parsed
