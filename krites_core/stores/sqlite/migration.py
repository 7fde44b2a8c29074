"""Brings a format 1 file to format 2, within one transaction that the caller holds.

A process that is killed halfway leaves the file in format 1, and a second one waits for the first.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from krites_core.storage.records import QueuedCase, applied_key
from krites_core.stores import format_1, rows
from krites_core.stores.sqlite.queue import add_case
from krites_core.stores.sqlite.sql import create_tables, increase, insert, scalar, state
from krites_core.stores.sqlite.static import add_applied, write_entries
from krites_core.types import Curated

_REWRITTEN = ("meta", "changes", "curated", "wordings", "cases", "verdicts")
_CARRIED_OVER = """
    REPLACE INTO state SELECT name, value FROM old_meta
        WHERE name NOT IN ('cases', 'verdicts', 'day', 'calls');
    REPLACE INTO state SELECT 'uses', coalesce(max(used), 0) FROM entries;
    REPLACE INTO state SELECT 'entries', count(*) FROM entries;
    INSERT INTO budget SELECT day.value, calls.value FROM old_meta AS day, old_meta AS calls
        WHERE day.name = 'day' AND calls.name = 'calls';
    INSERT INTO holdings SELECT 'entries', tenant, count(*), max(used), 0 FROM entries
        GROUP BY tenant
"""


def migrate(db: sqlite3.Connection) -> None:
    # An index that is on disk finds a gap in the journal, and is built again.
    gap = scalar(db, "SELECT coalesce(max(seq), 0) + 2 FROM changes")
    derived = "SELECT type, name FROM sqlite_schema WHERE type != 'table' AND sql NOT NULL"
    for kind, name in db.execute(derived).fetchall():
        db.execute(f'DROP {kind} "{name}"')
    for table in _REWRITTEN:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    if scalar(db, "SELECT 1 FROM sqlite_schema WHERE name = 'entries'"):
        db.execute("ALTER TABLE entries ADD COLUMN audience TEXT NOT NULL DEFAULT ''")
    create_tables(db)
    for statement in _CARRIED_OVER.split(";"):
        db.execute(statement)
    db.execute("INSERT INTO journal VALUES (?, '', 0, 0)", (gap,))
    if format_1.is_default_policy(state(db, "policy")):
        db.execute("DELETE FROM state WHERE name = 'policy'")
    marks = _move_curated(db)
    for row in _old(db, "cases"):
        with suppress(*rows.DAMAGE):
            add_case(db, format_1.case(row))
            if row["token"] is None:
                waits = (row["state"], row["due"], row["key"])
                db.execute("UPDATE cases SET state = ?, due = ? WHERE key = ?", waits)
    for row in _old(db, "verdicts"):
        with suppress(*rows.DAMAGE):
            record = format_1.verdict(row, marks)
            if not isinstance(record, QueuedCase):
                insert(db, "verdicts", rows.from_verdict(record) | {"position": row["position"]})
            elif not scalar(db, "SELECT 1 FROM cases WHERE key = ?", row["key"]):
                add_case(db, record)
    for table in _REWRITTEN:
        db.execute(f"DROP TABLE old_{table}")
    increase(db, "generation")


def _old(db: sqlite3.Connection, table: str) -> Iterator[dict[str, Any]]:
    return map(dict, db.execute(f"SELECT * FROM old_{table} ORDER BY rowid"))


def _move_curated(db: sqlite3.Connection) -> dict[str, str]:
    """Returns `format_1.new_marks` of all the entries."""
    entries: dict[str, Curated] = {}
    for row in _old(db, "curated"):
        with suppress(*rows.DAMAGE):
            entry = format_1.curated(row)
            entries[entry.id] = entry
    # Rows take their places in the order first written, and are then filled in the order last
    # written, which decides who wins a shared wording.
    db.executemany(
        "INSERT INTO curated VALUES (?, 0, '', '', '', '', '', '', '')", [(at,) for at in entries]
    )
    last = dict(db.execute("SELECT curated_id, max(id) FROM old_wordings GROUP BY 1").fetchall())
    db.execute("CREATE INDEX old_wordings_by_entry ON old_wordings (curated_id)")
    for entry in sorted(entries.values(), key=lambda entry: last.get(entry.id, 0)):
        stored = db.execute(
            "SELECT key, vector FROM old_wordings WHERE curated_id = ?"
            " AND typeof(vector) = 'blob' AND length(vector) % 4 = 0",
            (entry.id,),
        )
        vectors = {key: rows.vector(raw) for key, raw in stored}
        write_entries(db, [entry], vectors, format_1.SAVED_AT, format_1.SOURCE)
    add_applied(db, [applied_key(entry) for entry in entries.values()])
    return format_1.new_marks(entries.values())
