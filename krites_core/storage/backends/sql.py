"""The contract in the SQL that SQLite and PostgreSQL share.

Each call is one list of statements that needs no answer halfway, so PostgreSQL gets it in one round
trip and never holds a lock while it waits for a client. A write starts by giving the one row of
`head` the next number and a new stamp, if what it expects holds. Its other statements do nothing
unless they find that stamp. Writers take turns on that row, so positions commit in order; with a
sequence, 8 could commit before 7, and a follower that had seen 8 would never see 7.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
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
_READ = f"""SELECT store, number, stamp, {RECORD}, payload FROM ({{rows}}) AS asked
    CROSS JOIN records CROSS JOIN head WHERE id = column1
    UNION ALL SELECT store, number, stamp, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM head"""
_CHANGES = """SELECT number, stamp, name, commits.kind, label, sort, expires_at, uses, version,
        payload
    FROM commits LEFT JOIN records ON records.id = commits.id AND number > ? AND {wanted}
    WHERE number BETWEEN ? AND ? AND (place = 0 OR number > ? AND {wanted})
    ORDER BY number, place"""
_ADVANCE = """UPDATE head SET number = number + 1, stamp = ? WHERE store = ? AND NOT EXISTS (
        SELECT 1 FROM ({rows}) AS expected
        WHERE column2 != coalesce((SELECT version FROM records WHERE id = column1), 0)
    ) RETURNING number"""
_SORT = "coalesce(CAST(column2 AS DOUBLE PRECISION), number + column3)"
_NEW = "FROM head, ({rows}) AS new WHERE stamp = ?"
_PUT = f"""INSERT INTO records SELECT column1, column4, column5, {_SORT},
    CAST(column6 AS DOUBLE PRECISION), column7, number, column8, column9 {_NEW}"""
_TAG = f"INSERT INTO tags SELECT column1, column4, {_SORT} {_NEW}"
_JOURNAL = f"INSERT INTO commits SELECT number, column1, stamp, column2, column3, column4 {_NEW}"
_COUNT = f"""INSERT INTO counters SELECT column1, column2, column3 {_NEW}
    ON CONFLICT (id) DO UPDATE SET value = counters.value + excluded.value"""
_MOVE = f"sort = number + column3 {_NEW} AND id = column1"
_ROWS_AT_ONCE = 1_000
_LONGEST_KEY = 600


class SqlBackend(ABC):
    """All of a backend but its connections."""

    read_only = False
    _IS_REMOTE: bool
    """Whether a second call costs more than a statement that was not needed."""
    _TYPES: Mapping[str, str]

    def __init__(self, on_fault: OnFault) -> None:
        self._on_fault = on_fault
        self._store_id = ""
        self._last: tuple[Position, Collection[RecordKey], Mapping[RecordKey, Record]] | None = None
        """The last commit to a local store, which its next read then need not fetch again."""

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
        ids, wait, changes = [*map(_id, keys)] or [""], pace(patient), None
        statements: list[Statement] = [(_with_rows(_READ, len(ids), 1), ids)]
        if after and self._IS_REMOTE:
            statements.append(_changes(after, kinds, limit))
        rows, *journal = self._select(statements, wait)
        if not rows or rows[0][0] != self._store_id:
            raise self._loss()
        head, found = Position(*rows[0][1:3]), {}
        for row in rows:
            if row[3] is not None:
                record = decode(self._on_fault, *row[3:])
                found[record.key] = record
        if after == head:
            changes = JournalPage(head, {})
        elif after and (last := self._last) and last[0] == head and head[0] == after.number + 1:
            changes = _page_of(*last, kinds)
        elif after:
            [rows] = journal or self._select([_changes(after, kinds, limit)], wait)
            changes = self._page(rows, after, kinds)
        return Fetched(found, head, changes)

    def _page(self, rows: Rows, after: Position, kinds: Collection[str]) -> JournalPage | None:
        if not rows or rows[0][:2] != after:
            return None
        latest: dict[RecordKey, Any] = {}
        for row in rows[1:]:
            if row[3] in kinds:
                key = RecordKey(row[3], unescape(row[2]))
                latest.pop(key, None)
                latest[key] = row
        records = {
            key: None if row[4] is None else decode(self._on_fault, *row[3:])
            for key, row in latest.items()
        }
        return JournalPage(Position(*rows[-1][:2]), records)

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
            table, where = "tags", {"tag = ?": [_id((kind, tag))]}
        elif tenant is not None:
            where["tenant = ?"] = [escape(tenant)]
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
        return int(self._browse(query, _id((kind, tag)))[0][0])

    def holders(self, kind: str) -> dict[str, int]:
        query = "SELECT tenant, count(*) FROM records WHERE kind = ? GROUP BY tenant"
        return {unescape(tenant): held for tenant, held in self._browse(query, kind)}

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
        stamp, records, expect = new_stamp(), {record.key: record for record in put}, expect or {}
        keys = [key for key in delete if key not in records] + [*records]
        statements = [self._advance(stamp, expect)]
        if replaced := [_id(key) for key in keys if expect.get(key) != ABSENT]:
            statements += _deletion(stamp, "tags", replaced) + _deletion(stamp, "records", replaced)
        statements += insertion(stamp, records.values()) + _journal(stamp, keys if journal else ())
        granted = self._write(statements, pace(patient), durable)
        if not granted:
            if not expect:
                raise self._loss()
            return None
        if not self._IS_REMOTE:  # A server may have gone back to a backup just before it.
            self._last = Position(granted[0][0], stamp), keys if journal else (), records
        return int(granted[0][0])

    def _advance(self, stamp: str, expect: Mapping[RecordKey, int]) -> Statement:
        pairs = [(_id(key), version) for key, version in expect.items()] or [("", ABSENT)]
        return _with_rows(_ADVANCE, len(pairs), 2), (stamp, self._store_id, *chain(*pairs))

    def _step(self, stamp: str, statements: Iterable[Statement], wait: Pace) -> None:
        """A commit that expects nothing, and tells followers of no key."""
        steps = [self._advance(stamp, {}), *statements, *_journal(stamp, ())]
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
        statements = [
            *counting(stamp, counts or {}),
            *_deletion(stamp, "counters", [*map(_short, drop)]),
            *_for_rows(f"UPDATE records SET uses = uses + column2, {_MOVE}", moves, stamp),
            *_for_rows(f"UPDATE tags SET {_MOVE}", moves, stamp),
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


def insertion(stamp: str, records: Collection[Record]) -> list[Statement]:
    rows, tags = [], []
    for at, record in enumerate(records):
        kind, place = record.key.kind, (_id(record.key), record.sort, at / len(records))
        tenant = escape(record.tenant)
        rows.append((*place, kind, tenant, record.expires_at, record.uses, *encode(record)))
        tags += [(*place, _id((kind, tag))) for tag in set(record.tags)]
    return _for_rows(_PUT, rows, stamp) + _for_rows(_TAG, tags, stamp)


def counting(stamp: str, counts: Mapping[str, float]) -> list[Statement]:
    rows = [(_short(name), escape(name), float(value)) for name, value in counts.items()]
    return _for_rows(_COUNT, rows, stamp)


def _deletion(stamp: str, table: str, ids: Sequence[str]) -> list[Statement]:
    query = f"DELETE FROM {table} WHERE id IN ({{rows}}) AND {_GRANTED}"
    return _for_rows(query, [(each,) for each in ids], stamp)


def _journal(stamp: str, keys: Sequence[RecordKey]) -> list[Statement]:
    """A commit has a row for each key, and one row if it has none."""
    rows = [(at, key.kind, escape(key.name), _id(key)) for at, key in enumerate(keys)]
    return _for_rows(_JOURNAL, rows or [(0, "", "", "")], stamp)


def _page_of(
    at: Position, keys: Iterable[RecordKey], put: Mapping[RecordKey, Record], kinds: Collection[str]
) -> JournalPage:
    changed: dict[RecordKey, Record | None] = {key: None for key in keys if key.kind in kinds}
    for place, (key, record) in enumerate(put.items()):
        if key in changed:
            sort = at.number + place / len(put) if record.sort is None else record.sort
            changed[key] = Record(*record[:4], sort, *record[5:8], at.number)
    return JournalPage(at, changed)


def _changes(after: Position, kinds: Collection[str], limit: int) -> Statement:
    start, followed = after.number, [*kinds] or [""]
    query = _CHANGES.replace("{wanted}", f"commits.kind IN ({_marks(len(followed))})")
    return query, (start, *followed, start, start + limit, start, *followed)


def _for_rows(query: str, rows: Sequence[Sequence[object]], stamp: str) -> list[Statement]:
    statements: list[Statement] = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        lot = rows[start : start + _ROWS_AT_ONCE]
        statements.append((_with_rows(query, len(lot), len(lot[0])), (*chain(*lot), stamp)))
    return statements


@lru_cache(256)
def _with_rows(query: str, rows: int, columns: int) -> str:
    return query.replace("{rows}", "VALUES " + ",".join([f"({_marks(columns)})"] * rows))


def _marks(count: int) -> str:
    return ",".join("?" * count)


def _short(text: str) -> str:
    """Text that fits in an index, as PostgreSQL refuses an index row of more than 2.7 kB."""
    text = escape(text)
    if len(text) <= _LONGEST_KEY:
        return text
    return "\\#" + hashlib.sha256(text.encode()).hexdigest()


def _id(key: tuple[str, str]) -> str:
    kind, name = key
    is_plain = name.isalnum() and name.isascii() and len(name) <= _LONGEST_KEY
    return f"{kind}:{name if is_plain else _short(name)}"
