"""Reads the tables of formats 1 and 2 out of SQLite and Redis, for migration.py."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from krites_core.storage.backends.salvage import readable_rows
from krites_core.storage.contract import OnFault, lots
from krites_core.storage.migration import DAMAGE, Row, Tables
from krites_core.text import digest, normalise

OLD_REDIS_KEYS = re.compile(
    rb"(blobs|budget|cases|complaints|counts|curated|decided|entries|feedback|generations|imports"
    rb"|judged|pending|served|sightings|staged|turn|verdicts)(:|$)"
)
_KEY_BYTES = 32
_OWNER_BYTES = 32


def sqlite_tables(db: sqlite3.Connection, on_fault: OnFault) -> Tables:
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}

    def rows(*tables: str) -> Iterator[Row]:
        for table in filter(present.__contains__, tables):
            yield from readable_rows(db, table, "*", on_fault)

    def curated() -> Iterator[Row]:
        vectors: dict[str, dict[str, bytes]] = defaultdict(dict)
        written = {}
        for row in rows("wordings"):
            vectors[row["curated_id"]][row["key"]] = row["vector"]
            written[row["curated_id"]] = row["id"]
        for row in rows("curated"):
            yield {"written": written.get(row["id"], 0), **row, "vectors": vectors[row["id"]]}

    earlier = {"state": ("meta", "spare_state")}
    return lambda table: curated() if table == "curated" else rows(*earlier.get(table, ()), table)


class RedisTables:
    """A row that cannot be parsed comes empty, and so counts as damaged."""

    def __init__(self, client: Any, prefix: str) -> None:
        self._client, self._prefix = client, prefix

    def __call__(self, table: str) -> Iterable[Row]:
        rows: Iterable[Row] = getattr(self, f"_{table}")()
        return rows

    def _hash(self, key: str) -> dict[bytes, bytes]:
        return dict(self._client.hscan_iter(self._prefix + key, count=1_000))

    def _ordered(self, key: str) -> list[bytes]:
        return list(self._client.zrange(self._prefix + key, 0, -1))

    def _list(self, key: str) -> list[bytes]:
        return list(self._client.lrange(self._prefix + key, 0, -1))

    def _rows(
        self, key: str, names: Iterable[bytes], parse: Callable[[bytes, bytes], Row]
    ) -> Iterator[Row]:
        for lot in lots(names):
            for name, value in zip(lot, self._client.hmget(self._prefix + key, lot), strict=True):
                if value:
                    yield _parsed(parse, name, value)

    def _state(self) -> Iterator[Row]:
        for name, value in self._hash("meta").items():
            yield {"name": name.decode(), "value": value.decode()}

    def _counts(self) -> Iterator[Row]:
        for key, value in self._hash("counts").items():
            period, _, name = key.decode().partition(":")
            yield {"period": period, "name": name, "value": value}

    def _budget(self) -> Iterator[Row]:
        return ({"day": int(day), "calls": int(n)} for day, n in self._hash("budget").items())

    def _curated(self) -> Iterator[Row]:
        """An import that was committed, but is still `pending`, overrides the main keys."""
        pending = self._list("pending:order")
        log = [*self._ordered("curated:log"), *pending]
        members = self._hash("curated:members")
        last_write = {at: re.findall(rb":(\d+):", value)[:1] for at, value in members.items()}
        order = [*sorted(members, key=last_write.__getitem__), *log]
        written = {at: place for place, at in enumerate(order)}
        loose = self._hash("curated:vectors") | self._hash("pending:vectors")
        records = self._hash("curated") | self._hash("pending")

        def parse(at: bytes, value: bytes) -> Row:
            row = _unpacked(value)
            if "vectors" in row:  # Format 2 has each wording's key and vector after the line.
                tail = row["vector"] or b""
                size = len(tail) // max(row["vectors"], 1)
                parts = [tail[n * size : (n + 1) * size] for n in range(row["vectors"])]
                vectors = {part[:_KEY_BYTES].decode(): part[_KEY_BYTES:] for part in parts}
            else:
                texts = (row["question"], *json.loads(row["phrasings"]))
                keys = [digest(normalise(text)) for text in texts]
                vectors = {key: loose.get(key.encode()) for key in keys}
            return row | {"vectors": vectors, "written": written.get(at, 0)}

        for at in dict.fromkeys([*self._ordered("curated:order"), *pending, *sorted(records)]):
            if records.get(at):
                yield _parsed(parse, at, records[at])

    def _versions(self) -> Iterator[Row]:
        def parse(value: bytes) -> Row:
            about, line = value.split(b"\n", 1)
            number, retired, (saved_at, source) = json.loads(about)
            stamp = {"number": number, "retired": retired, "saved_at": saved_at, "source": source}
            return _unpacked(line) | stamp

        return (
            _parsed(parse, value) for _, value in sorted(self._hash("curated:versions").items())
        )

    def _retired(self) -> Iterator[Row]:
        return ({"id": at.decode()} for at in self._ordered("curated:retired"))

    def _applied(self) -> Iterator[Row]:
        keys = [*self._ordered("curated:applied"), *self._list("pending:applied")]
        return ({"key": key.decode()} for key in keys)

    def _entries(self) -> Iterator[Row]:
        asks, places = self._hash("entries:asks"), self._hash("entries:held:places")
        by_use = sorted(places, key=lambda key: (places[key].partition(b":")[2], key))
        used = {key: place for place, key in enumerate(self._ordered("entries:used") or by_use)}
        return self._rows(
            "entries",
            used,
            lambda key, value: (
                _unpacked(value) | {"asks": int(asks.get(key, 1)), "used": used[key]}
            ),
        )

    def _cases(self) -> Iterator[Row]:
        def parse(key: bytes, value: bytes) -> Row:
            state = json.loads(value)
            if "id" in state:  # Format 1 kept the records in a stream.
                [(_, item)] = self._client.xrange(f"{self._prefix}cases", state["id"], state["id"])
                record = item[b"record"]
            else:
                record = self._client.hget(f"{self._prefix}cases", key) or b""
            row = _unpacked(record)
            audits = state.get("audits", row["audits"]) or None
            own = {"tenant": row["tenant"], "weight": float(state["weight"]), "audits": audits}
            return {"state": "open", **row, **state, **own}

        return self._rows("cases:state", self._ordered("cases:since"), parse)

    def _verdicts(self) -> Iterator[Row]:
        order = self._ordered("verdicts:order")
        return self._rows("verdicts", order, lambda _, value: _unpacked(value))

    def _served(self) -> Iterator[Row]:
        order = self._ordered("served:order")
        return self._rows("served", order, lambda _, value: _unpacked(value[_OWNER_BYTES:]))

    def _feedback(self) -> Iterator[Row]:
        undecided = self._hash("complaints:places")
        return self._rows(
            "feedback",
            self._ordered("feedback:order"),
            lambda key, value: (
                _unpacked(value[_OWNER_BYTES + 1 :]) | {"complaint": key in undecided}
            ),
        )

    def _sightings(self) -> Iterator[Row]:
        return (_parsed(json.loads, line) for line in reversed(self._list("sightings")))


def _unpacked(value: bytes) -> dict[str, Any]:
    line, vector = value.split(b"\n", 1)
    return {**json.loads(line), "vector": vector or None}


def _parsed(parse: Callable[..., Row], *values: bytes) -> Row:
    with suppress(*DAMAGE):
        return parse(*values)
    return {}
