"""Verdicts in SQLite."""

import sqlite3
import sys
from collections.abc import Mapping

from krites_core.policy import Policy
from krites_core.storage.records import PERSON, Claim, Entry, QueuedCase, StoredVerdict
from krites_core.stores import rows
from krites_core.stores.sqlite.dynamic import DynamicTier
from krites_core.stores.sqlite.queue import Queue
from krites_core.stores.sqlite.sql import AMONG, evict, increase, insert, listed, state


class Verdicts(DynamicTier, Queue):
    def settle(
        self,
        verdict: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
        follow_up: QueuedCase | None = None,
    ) -> bool:
        key = verdict.asked.key
        with self._database.write(patient=True) as db:
            case = db.execute("SELECT token, replaces FROM cases WHERE key = ?", (key,)).fetchone()
            if claim and not (case and case["token"] == claim.token):
                return False
            query = f"SELECT id, revision FROM curated WHERE id {AMONG}"
            if dict(db.execute(query, (listed(revisions),)).fetchall()) != revisions:
                return False
            db.execute("DELETE FROM cases WHERE key = ?", (key,))
            db.execute("DELETE FROM verdicts WHERE key = ?", (key,))
            insert(db, "verdicts", rows.from_verdict(verdict))
            excess = state(db, "verdicts") - policy.verdict_capacity
            by_person = verdict.judge == PERSON
            for part in ("judged", "decided") if by_person else ("judged",):
                excess = evict(db, "verdicts", part, f"AND part = '{part}' ORDER BY rowid", excess)
            if by_person:
                query = "UPDATE feedback SET complaint = 0 WHERE form = ? AND complaint"
                db.execute(query, (verdict.asked.form,))
            gone = (case["replaces"] if case else "") if pointer else key
            db.execute("DELETE FROM entries WHERE key = ?", (gone,))
            if pointer:
                self._put(db, pointer, policy, verdict.decided_at)
            if follow_up:
                self._enqueue(db, follow_up, policy)
        return True

    def verdict(self, key: str) -> StoredVerdict | None:
        found = self._select(rows.verdict, "SELECT * FROM verdicts WHERE key = ?", key)
        return found[0] if found else None

    def verdicts_after(self, position: int, count: int) -> list[tuple[int, StoredVerdict]]:
        query = "SELECT * FROM verdicts WHERE position > ? ORDER BY position"
        found: list[tuple[int, StoredVerdict]] = []
        for page in self._database.scan(query, self._on_fault, after=position, page_rows=count):
            found += rows.sound(page, _placed, self._on_fault)
            if len(found) >= count:
                break
        return found[:count]

    def verdicts_before(
        self, position: int | None, count: int, offset: int = 0
    ) -> list[tuple[int, StoredVerdict]]:
        query = """SELECT * FROM verdicts INDEXED BY verdicts_by_position
            WHERE position < ? ORDER BY position DESC LIMIT ? OFFSET ?"""
        found: list[tuple[int, StoredVerdict]] = []
        before = sys.maxsize if position is None else position
        while page := self._database.read(query, before, count - len(found), offset):
            found += rows.sound(page, _placed, self._on_fault)
            before, offset = page[-1][0], 0
        return found

    def withdraw(self, key: str) -> None:
        with self._database.write(patient=True) as db:
            db.execute("DELETE FROM entries WHERE key = ? AND curated_id NOT NULL", (key,))
            if db.execute("DELETE FROM verdicts WHERE key = ?", (key,)).rowcount:
                note_erasure(db)


def _placed(row: sqlite3.Row) -> tuple[int, StoredVerdict]:
    return row[0], rows.verdict(row)


def note_erasure(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM blobs")
    increase(db, "erasures")
