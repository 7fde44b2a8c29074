"""Small pieces of SQL that every part of the store uses.

Python lets go of the interpreter for each statement, and for each row of an `executemany`. A busy
app takes 5 ms or more to give it back, and other writers wait meanwhile. So work that grows with
traffic is written many rows to a statement.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files
from typing import Any

AMONG = "IN (SELECT value FROM json_each(?))"
"""Tests membership of a list of any length, passed through `listed`."""
_MOST_ROWS = 512


def listed(values: Collection[object]) -> str:
    # SQLite's JSON ends a string at a NUL, and the rest would name another row. No id has one.
    return json.dumps([value for value in values if "\0" not in str(value)])


def _into(table: str, row: Mapping[str, object]) -> tuple[str, str]:
    """The start of an INSERT for rows like this one, and the placeholders for one row."""
    columns = '", "'.join(row)
    return f'INSERT INTO {table} ("{columns}")', ", ".join("?" * len(row))


def insert(
    db: sqlite3.Connection,
    table: str,
    row: Mapping[str, object],
    only_if: str = "",
    *parameters: object,
) -> bool:
    """False if the condition `only_if`, which takes the `parameters`, kept the row out."""
    head, marks = _into(table, row)
    source = f"SELECT {marks} WHERE {only_if}" if only_if else f"VALUES ({marks})"
    return db.execute(f"{head} {source}", (*row.values(), *parameters)).rowcount > 0


def insert_all(
    db: sqlite3.Connection, table: str, rows: Sequence[Mapping[str, object]], on_conflict: str
) -> None:
    """Insert rows that have the same columns, in order."""
    if not rows:
        return
    head, marks = _into(table, rows[0])
    start = 0
    while left := len(rows) - start:
        # Only powers of two, since the connection keeps a compiled statement for each size.
        size = min(1 << left.bit_length() - 1, _MOST_ROWS)
        values = ", ".join([f"({marks})"] * size)
        db.execute(
            f"{head} VALUES {values} ON CONFLICT {on_conflict}",
            [value for row in rows[start : start + size] for value in row.values()],
        )
        start += size


def scalar(db: sqlite3.Connection, sql: str, *parameters: object) -> Any:
    """The first value of the first row, or None if there is no row."""
    row = db.execute(sql, parameters).fetchone()
    return row and row[0]


def state(db: sqlite3.Connection, name: str) -> Any:
    return scalar(db, "SELECT value FROM state WHERE name = ?", name)


def set_state(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO state VALUES (?, ?)", (name, value))


def increase(db: sqlite3.Connection, name: str) -> None:
    db.execute("UPDATE state SET value = value + 1 WHERE name = ?", (name,))


def keep_latest(db: sqlite3.Connection, table: str, count: int) -> None:
    """Remove the rows that `count` or more have been added after."""
    db.execute(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", (count,))


def evict(db: sqlite3.Connection, table: str, part: str, order: str, excess: int) -> int:
    """Remove rows from whichever tenant holds most of a part, and return the excess that is left.

    `order` is the end of a query for the tenant's rows, with those to go first at the front.
    """
    passed_over = 0
    while excess > 0:
        largest = db.execute(
            "SELECT tenant, held FROM holdings WHERE part = ? AND held > 0"
            " ORDER BY held DESC, stamp LIMIT 2 OFFSET ?",
            (part, passed_over),
        ).fetchall()
        if not largest:
            break
        (tenant, held), runner_up = largest[0], largest[1][1] if largest[1:] else 0
        removed = db.execute(
            f"DELETE FROM {table} WHERE rowid IN"
            f" (SELECT rowid FROM {table} WHERE tenant = ? {order} LIMIT ?)",
            (tenant, min(excess, max(held - runner_up, 1))),
        ).rowcount
        excess -= removed
        passed_over += not removed
    return excess


def abandon_table(db: sqlite3.Connection, table: str) -> None:
    """Remove a table that is too damaged to drop. Its pages stay in the file until a VACUUM."""
    db.execute("PRAGMA writable_schema = ON")
    db.execute("DELETE FROM sqlite_schema WHERE tbl_name = ?", (table,))
    db.execute(f"PRAGMA schema_version = {scalar(db, 'PRAGMA schema_version') + 1}")
    db.execute("PRAGMA writable_schema = RESET")


def create_tables(db: sqlite3.Connection) -> None:
    # Not executescript, which would commit and let a second process in.
    statement = ""
    for line in files(__package__).joinpath("schema.sql").read_text().splitlines(True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
