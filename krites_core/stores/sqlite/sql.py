"""Small pieces of SQL that every part of the store uses."""

import json
import sqlite3
from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

AMONG = "IN (SELECT value FROM json_each(?))"
"""Tests membership of a list of any length, passed through `listed`."""


def listed(values: Collection[object]) -> str:
    # SQLite's JSON ends a string at a NUL, and the rest would name another row. No id has one.
    return json.dumps([value for value in values if "\0" not in str(value)])


def insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> None:
    columns = '", "'.join(row)
    db.execute(
        f'INSERT INTO {table} ("{columns}") VALUES ({", ".join("?" * len(row))})',
        tuple(row.values()),
    )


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
