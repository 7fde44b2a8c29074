"""Mends the `state` table, whose one page nearly every read and write needs.

Its counters are worked out from the other tables, and its settings are also in `spare_state`.
"""

from contextlib import suppress

from krites_core.errors import StoreError
from krites_core.search.indexes.base import GROUP_BITS
from krites_core.stores.base import DamagedError, OnFault
from krites_core.stores.sqlite.database import Database
from krites_core.stores.sqlite.sql import abandon_table, scalar

# A counter that must never repeat an earlier value goes on from the time in milliseconds.
_PAST_ANY_COUNT = "SELECT CAST((julianday() - julianday('1970-01-01')) * 86400000 AS INTEGER)"
_PAGES = "SELECT sum(rootpage) FROM sqlite_schema WHERE name IN ('state', 'spare_state')"
_DERIVED = {
    "id": ["SELECT lower(hex(randomblob(16)))"],
    "generation": [_PAST_ANY_COUNT],
    "erasures": [_PAST_ANY_COUNT],
    "writes": [
        "SELECT max(written) FROM curated",
        f"SELECT max(id) >> {GROUP_BITS} FROM wordings",
        f"SELECT max(item) >> {GROUP_BITS} FROM journal",
    ],
    "uses": ["SELECT max(used) FROM entries", "SELECT max(stamp) FROM holdings"],
    "entries": ["SELECT count(*) FROM entries"],
    "cases": ["SELECT count(*) FROM cases"],
    "verdicts": ["SELECT count(*) FROM verdicts"],
    "next_call_at": [],
    "width": [
        f"SELECT max(length(vector)) / 4 FROM (SELECT vector FROM {table} LIMIT 100)"
        for table in ("wordings", "entries")
    ],
}


def mend_state(database: Database, on_fault: OnFault) -> None:
    """Make `state` or its spare again, if either cannot be read."""
    [(pages,)] = database.read(_PAGES)
    held = {table: _rows(database, table) for table in ("spare_state", "state")}
    if not (damaged := [table for table, rows in held.items() if rows is None]):
        return
    # Read first: once a transaction has met damage, SQLite refuses its writes.
    rows = held["state"] or _derived(database) | (held["spare_state"] or {})
    with database.repair() as db:
        if scalar(db, _PAGES) != pages:
            return  # Another process was quicker.
        for table in damaged:
            made = db.execute("SELECT sql FROM sqlite_schema WHERE tbl_name = ?", (table,))
            statements = [sql for (sql,) in made]
            abandon_table(db, table)
            for statement in sorted(statements):  # The table, and then its triggers.
                db.execute(statement)
        if "state" not in damaged:
            rows = dict(db.execute("SELECT name, value FROM state").fetchall())
        db.executemany("REPLACE INTO state VALUES (?, ?)", rows.items())
    lost = "Its policy and its embedder's name were" if len(damaged) > 1 else "Nothing was"
    on_fault(StoreError(f"the store's settings were damaged, and have been mended. {lost} lost"))


def _rows(database: Database, table: str) -> dict[str, object] | None:
    with suppress(DamagedError):
        return {row[0]: row[1] for row in database.read(f"SELECT name, value FROM {table}")}
    return None


def _derived(database: Database) -> dict[str, object]:
    def values(queries: list[str]) -> list[int]:
        found = []
        for query in queries:
            with suppress(DamagedError):
                found.append(database.browse(query)[0][0] or 0)
        return found

    derived = {name: max(values(queries), default=0) for name, queries in _DERIVED.items()}
    return {name: value for name, value in derived.items() if value or name != "width"}
