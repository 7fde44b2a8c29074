"""The contract in the SQL that SQLite and PostgreSQL share.

Each call is one list of statements that needs no answer halfway, so PostgreSQL gets it in one round
trip and never holds a lock while it waits for a client. A write starts by giving the one row of
`head` the next number and a new stamp, if what it expects holds. Its other statements do nothing
unless they find that stamp. Writers take turns on that row, so positions commit in order; with a
sequence, 8 could commit before 7, and a follower that had seen 8 would never see 7.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from krites_core.storage.backends.encoding import (
    Pace,
    decode,
    encode,
    escape,
    new_stamp,
    pace,
    unescape,
)
from krites_core.storage.contract import (
    ABSENT,
    FORMAT_VERSION,
    LOT,
    Fetched,
    JournalPage,
    OnFault,
    Position,
    Record,
    RecordKey,
    StoreLostError,
    lots,
)

Statement = tuple[str, Sequence[object]]
Rows = list[Any]

RECORD = "kind, label, sort, expires_at, uses, version"
_SCHEMA = """
CREATE TABLE head (
    store TEXT NOT NULL, format INTEGER NOT NULL, number BIGINT NOT NULL, stamp TEXT NOT NULL);
CREATE TABLE records (
    id {key} PRIMARY KEY, kind {key}, tenant {key}, sort DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION, uses BIGINT NOT NULL, version BIGINT NOT NULL,
    label TEXT NOT NULL, payload {blob} NOT NULL);
CREATE INDEX records_in_order ON records (kind, sort, id);
CREATE INDEX records_by_tenant ON records (kind, tenant, sort, id);
CREATE INDEX records_by_expiry ON records (kind, expires_at, id) WHERE expires_at IS NOT NULL;
CREATE TABLE tags (
    id {key}, tag {key}, sort DOUBLE PRECISION NOT NULL, PRIMARY KEY (id, tag)) {compact};
CREATE INDEX tags_in_order ON tags (tag, sort, id);
CREATE TABLE commits (
    number BIGINT, place INTEGER, stamp TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
    id {key}, PRIMARY KEY (number, place)) {compact};
CREATE TABLE counters (
    id {key} PRIMARY KEY, name TEXT NOT NULL, value DOUBLE PRECISION NOT NULL) {compact}
"""
_GRANTED = "EXISTS (SELECT 1 FROM head WHERE stamp = ?)"
_LONGEST_KEY = 600
_HASHED = "\\#"


class SqlBackend(ABC):
    """All of a backend but its connections."""

    read_only = False
    _PAIRS: str
    """The function that makes rows of `key` and `value` from a JSON object."""
    _TYPES: Mapping[str, str]

    def __init__(self, on_fault: OnFault) -> None:
        self._on_fault = on_fault
        self._store_id = ""

    @abstractmethod
    def _select(self, statements: Sequence[Statement], wait: Pace) -> list[Rows]:
        """The rows of each statement."""

    @abstractmethod
    def _write(self, statements: Sequence[Statement], wait: Pace, durable: bool) -> Rows:
        """Run them in one transaction, after all other writers. Returns the rows of the first."""

    @abstractmethod
    def _loss(self) -> StoreLostError: ...

    def _creation(self, store_id: str, number: int = 0) -> list[Statement]:
        stamp = new_stamp()
        return [
            *((sql, ()) for sql in _SCHEMA.format_map(self._TYPES).split(";")),
            ("INSERT INTO head VALUES (?, ?, ?, ?)", (store_id, FORMAT_VERSION, number, stamp)),
            *_journal(stamp, ()),
        ]

    def read(
        self,
        keys: Collection[RecordKey] = (),
        *,
        after: Position | None = None,
        kinds: Collection[str] = (),
        limit: int = LOT,
        patient: bool = False,
    ) -> Fetched:
        start, end = (after.number, after.number + limit) if after else (-1, -1)
        followed, ids = [*kinds] or [""], [*map(_id, keys)] or [""]
        wanted = f"number > ? AND commits.kind IN ({_marks(followed)})"
        # One statement, so that it all comes from one moment.
        query = f"""
            SELECT number, place, stamp, name, commits.kind, label, sort, expires_at, uses, version,
                payload
            FROM commits LEFT JOIN records ON records.id = commits.id AND {wanted}
            WHERE number BETWEEN ? AND ? AND (place = 0 OR {wanted})
            UNION ALL SELECT -2, 0, stamp, store, '', '', 0, 0, 0, number, NULL FROM head
            UNION ALL SELECT -1, 0, '', '', {RECORD}, payload
            FROM ({_values(len(ids), 1)}) AS asked CROSS JOIN records WHERE id = column1"""
        parameters = (start, *followed, start, end, start, *followed, *ids)
        [rows] = self._select([(query, parameters)], pace(patient))
        rows.sort(key=lambda row: row[:2])
        if not rows or rows[0][3] != self._store_id:
            raise self._loss()
        found = [decode(self._on_fault, *row[4:]) for row in rows if row[0] == -1]
        changes = self._changes(rows[1 + len(found) :], after, kinds) if after else None
        return Fetched({one.key: one for one in found}, Position(rows[0][9], rows[0][2]), changes)

    def _changes(self, rows: Rows, after: Position, kinds: Collection[str]) -> JournalPage | None:
        if not rows or Position(rows[0][0], rows[0][2]) != after:
            return None
        latest: dict[RecordKey, Any] = {}
        for row in rows:
            if row[0] > after.number and row[4] in kinds:
                key = RecordKey(row[4], unescape(row[3]))
                latest.pop(key, None)
                latest[key] = row
        records = {
            key: None if row[5] is None else decode(self._on_fault, *row[4:])
            for key, row in latest.items()
        }
        return JournalPage(Position(rows[-1][0], rows[-1][2]), records)

    def _browse(self, query: str, *parameters: object) -> Rows:
        head, rows = self._select([("SELECT store FROM head", ()), (query, parameters)], "patient")
        if head != [(self._store_id,)]:
            raise self._loss()
        return rows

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
        table, order = "records", "sort" if expired_by is None else "expires_at"
        where: dict[str, Sequence[object]] = {"kind = ?": [kind]}
        if tag is not None:
            table, where = "tags", {"tag = ?": [_id(RecordKey(kind, tag))]}
        elif tenant is not None:
            where["tenant = ?"] = [_short(tenant)]
        elif expired_by is not None:
            where["expires_at <= ?"] = [float(expired_by)]
        if after:
            past = f"({order}, id) {'<' if reverse else '>'} (CAST(? AS DOUBLE PRECISION), ?)"
            where[past] = [getattr(after, order), _id(after.key)]
        way = "DESC" if reverse else "ASC"
        rows = self._browse(
            f"""SELECT {RECORD}, {"payload" if bodies else "NULL"} FROM (
                SELECT {order} AS place, id FROM {table} WHERE {" AND ".join(where)}
                ORDER BY {order} {way}, id {way} LIMIT ? OFFSET ?
            ) AS page CROSS JOIN records WHERE records.id = page.id
            ORDER BY place {way}, page.id {way}""",
            *chain(*where.values()),
            limit,
            offset,
        )
        return [decode(self._on_fault, *row) for row in rows]

    def count(self, kind: str, *, tag: str | None = None) -> int:
        if tag is None:
            return int(self._browse("SELECT count(*) FROM records WHERE kind = ?", kind)[0][0])
        query = "SELECT count(*) FROM tags WHERE tag = ?"
        return int(self._browse(query, _id(RecordKey(kind, tag)))[0][0])

    def holders(self, kind: str) -> dict[str, int]:
        def name(tenant: str) -> str:
            if not tenant.startswith(_HASHED):
                return unescape(tenant)
            query = "SELECT label FROM records WHERE kind = ? AND tenant = ? LIMIT 1"
            labels = self._browse(query, kind, tenant)
            return unescape(labels[0][0].split("\n")[1]) if labels else tenant

        query = "SELECT tenant, count(*) FROM records WHERE kind = ? GROUP BY tenant"
        return {name(tenant): held for tenant, held in self._browse(query, kind)}

    def kinds(self) -> list[str]:
        return [kind for (kind,) in self._browse("SELECT DISTINCT kind FROM records ORDER BY kind")]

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
        stamp, records = new_stamp(), {record.key: record for record in put}
        keys = [*(key for key in delete if key not in records), *records]
        replaced = [_id(key) for key in keys if not expect or expect.get(key) != ABSENT]
        statements = [
            self._advance(stamp, expect),
            *_deletion(stamp, "tags", replaced),
            *_deletion(stamp, "records", replaced),
            *insertion(stamp, [*records.values()]),
            *_journal(stamp, keys if journal else ()),
        ]
        granted = self._write(statements, pace(patient), durable)
        if not granted and not expect:
            raise self._loss()
        return int(granted[0][0]) if granted else None

    def _advance(self, stamp: str, expect: Mapping[RecordKey, int] | None = None) -> Statement:
        raised = "UPDATE head SET number = number + 1, stamp = ? WHERE store = ?"
        if not expect:
            return f"{raised} RETURNING number", (stamp, self._store_id)
        versions = json.dumps({_id(key): version for key, version in expect.items()})
        query = f"""{raised} AND NOT EXISTS (
            SELECT 1 FROM {self._PAIRS}(?) AS expected WHERE CAST(value AS BIGINT)
                != coalesce((SELECT version FROM records WHERE records.id = expected.key), 0)
        ) RETURNING number"""
        return query, (stamp, self._store_id, versions)

    def _step(self, stamp: str, statements: Iterable[Statement], wait: Pace) -> None:
        """A commit that expects nothing, and tells followers of no key."""
        steps = [self._advance(stamp), *statements, *_journal(stamp, ())]
        if not self._write(steps, wait, durable=False):
            raise self._loss()

    def add(
        self,
        counts: Mapping[str, float] | None = None,
        used: Mapping[RecordKey, int] | None = None,
        drop: Collection[str] = (),
    ) -> None:
        stamp, used = new_stamp(), used or {}
        moves = [(_id(key), uses, at / len(used)) for at, (key, uses) in enumerate(used.items())]
        move = """sort = number + column3 FROM head, ({rows}) AS used
            WHERE id = column1 AND stamp = ?"""
        statements = [
            *counting(stamp, counts or {}),
            *_deletion(stamp, "counters", map(_short, drop)),
            *_for_rows(f"UPDATE records SET uses = uses + column2, {move}", moves, stamp),
            *_for_rows(f"UPDATE tags SET {move}", moves, stamp),
        ]
        if statements:
            self._step(stamp, statements, "upkeep")

    def counters(self) -> dict[str, float]:
        query = "SELECT name, value FROM counters"
        return {unescape(name): value for name, value in self._browse(query)}

    def trim(self, keep: int) -> None:
        query = "SELECT store, number - ?, (SELECT min(number) FROM commits) FROM head"
        [rows] = self._select([(query, (keep,))], "upkeep")
        if not rows or rows[0][0] != self._store_id:
            raise self._loss()
        [(_, needed, oldest)] = rows
        # A tenth too many may stay, so that most calls write nothing.
        if oldest is not None and oldest + keep // 10 < needed:
            self._write([("DELETE FROM commits WHERE number < ?", (needed,))], "upkeep", False)

    def skip(self, number: int) -> None:
        stamp = new_stamp()
        raised = "UPDATE head SET number = ? WHERE stamp = ? AND number < ?"
        emptied = f"DELETE FROM commits WHERE {_GRANTED}"
        self._step(
            stamp, [(raised, (number + 1, stamp, number + 1)), (emptied, [stamp])], "patient"
        )


def insertion(stamp: str, records: Sequence[Record]) -> Iterator[Statement]:
    rows, tags = [], []
    for at, record in enumerate(records):
        (kind, _), id_ = record.key, _id(record.key)
        place = id_, record.sort, at / len(records)
        tenant = _short(record.tenant)
        rows.append((*place, kind, tenant, record.expires_at, record.uses, *encode(record)))
        tags += [(*place, _id(RecordKey(kind, tag))) for tag in set(record.tags)]
    sort = "coalesce(CAST(column2 AS DOUBLE PRECISION), number + column3)"
    source = "FROM head, ({rows}) AS new WHERE stamp = ?"
    yield from _for_rows(
        f"""INSERT INTO records SELECT column1, column4, column5, {sort},
            CAST(column6 AS DOUBLE PRECISION), column7, number, column8, column9 {source}""",
        rows,
        stamp,
    )
    yield from _for_rows(f"INSERT INTO tags SELECT column1, column4, {sort} {source}", tags, stamp)


def counting(stamp: str, counts: Mapping[str, float]) -> Iterator[Statement]:
    return _for_rows(
        f"""INSERT INTO counters SELECT * FROM ({{rows}}) AS added WHERE {_GRANTED}
        ON CONFLICT (id) DO UPDATE SET value = counters.value + excluded.value""",
        [(_short(name), escape(name), float(value)) for name, value in counts.items()],
        stamp,
    )


def _deletion(stamp: str, table: str, ids: Iterable[str]) -> Iterator[Statement]:
    for lot in lots(ids, 1_000):
        yield f"DELETE FROM {table} WHERE id IN ({_marks(lot)}) AND {_GRANTED}", (*lot, stamp)


def _journal(stamp: str, keys: Sequence[RecordKey]) -> Iterator[Statement]:
    """A commit has a row for each key, and one row if it has none."""
    rows = [(at, key.kind, escape(key.name), _id(key)) for at, key in enumerate(keys)]
    return _for_rows(
        """INSERT INTO commits SELECT number, column1, stamp, column2, column3, column4
        FROM head, ({rows}) AS changed WHERE stamp = ?""",
        rows or [(0, "", "", "")],
        stamp,
    )


def _for_rows(query: str, rows: Sequence[Sequence[object]], stamp: str) -> Iterator[Statement]:
    for lot in lots(rows, 1_000):
        yield query.replace("{rows}", _values(len(lot), len(lot[0]))), (*chain(*lot), stamp)


def _values(rows: int, columns: int) -> str:
    return "VALUES " + ",".join([f"({_marks(range(columns))})"] * rows)


def _marks(values: Collection[object]) -> str:
    return ",".join("?" * len(values))


def _short(text: str) -> str:
    """Text that fits in an index, as PostgreSQL refuses an index row of more than 2.7 kB."""
    text = escape(text)
    return (
        text if len(text) <= _LONGEST_KEY else _HASHED + hashlib.sha256(text.encode()).hexdigest()
    )


def _id(key: RecordKey) -> str:
    return f"{key.kind}:{_short(key.name)}"
