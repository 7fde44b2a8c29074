"""Reads a SQLite table whole, stepping over its damaged pages."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from krites_core.storage.contract import LOT, DamagedError, OnFault


def readable_rows(
    db: sqlite3.Connection, table: str, columns: str, on_fault: OnFault
) -> Iterator[dict[str, Any]]:
    """Every row that can be read, in the table's own order. Each gap is reported."""
    damage = DamagedError(f"part of the table {table!r} is damaged, and is left out")

    def rows(query: str, *parameters: int) -> list[dict[str, Any]] | None:
        try:
            cursor = db.execute(query, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
            return None

    def page(after: int, size: int) -> list[dict[str, Any]] | None:
        query = f"SELECT {columns}, rowid AS at FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        return rows(query, after, size)

    def readable(after: int) -> bool:
        return page(after, 1) is not None

    [(definition,)] = db.execute("SELECT sql FROM sqlite_schema WHERE name = ?", (table,))
    if "WITHOUT ROWID" in definition:
        if (whole := rows(f"SELECT {columns} FROM {table}")) is None:
            on_fault(damage)
        yield from whole or ()
        return
    after, size = 0, LOT
    while (found := page(after, size)) != []:
        if found:
            after, size = found[-1]["at"], min(2 * size, LOT)
            yield from ({name: row[name] for name in row if name != "at"} for row in found)
        elif size > 1:
            size = max(size // 8, 1)
        else:
            on_fault(damage)
            ends = (after + 2**power for power in range(62))
            if (end := next(filter(readable, ends), None)) is None:
                return
            after += bisect_left(range(after, end), True, key=readable)
