"""The judge's queue and its limits in SQLite."""

import secrets
import sqlite3
from collections.abc import Collection, Iterator
from typing import Literal

from krites_core.policy import Policy
from krites_core.records import Claim, QueuedCase, Wait
from krites_core.stores import rows
from krites_core.stores.base import DAY_SECONDS, held
from krites_core.stores.sqlite.database import AMONG, add_to_meta, insert, listed, meta
from krites_core.stores.sqlite.tables import Tables

_HELD = "key = ? AND token = ?"
_BEST_DUE = """
    SELECT rowid FROM cases INDEXED BY cases_by_rank
    WHERE state != 'parked' AND due <= ? ORDER BY rank DESC, queued_at LIMIT 1
"""
_BUMP = """
    UPDATE cases SET asks = asks + ?2, state = iif(state = 'open', 'open', 'asked again')
    WHERE key = ?1
"""


class Queue(Tables):
    def enqueue(self, case: QueuedCase, policy: Policy) -> Literal["queued", "known", "dropped"]:
        with self._database.write() as db:
            if db.execute(_BUMP, (case.asked.key, 1)).rowcount:
                return "known"
            room = policy.queue_capacity - meta(db, "cases")
            if room < 1:
                self._apply_bumps(db)
                room += db.execute(
                    "DELETE FROM cases WHERE rowid IN (SELECT rowid FROM cases WHERE rank < ?"
                    " AND token IS NULL ORDER BY rank, queued_at DESC LIMIT ?)",
                    (case.weight * case.asks / 4**case.attempts, 1 - room),
                ).rowcount
                if room > 0:
                    insert(db, "cases", rows.from_case(case))
                return "dropped"
            insert(db, "cases", rows.from_case(case))
        return "queued"

    def bump(self, key: str) -> None:
        self._bumped.add(key)

    def _apply_bumps(self, db: sqlite3.Connection) -> None:
        if self._bumped:
            db.executemany(_BUMP, self._bumped.take().items())

    def claim(self, policy: Policy, now: float, lease_until: float) -> Claim | Wait:
        # An idle verifier polls, and should not take the write lock to do so.
        if not self._bumped and not self._database.read(_BEST_DUE, now):
            return self._nothing_due()
        with self._database.write() as db:
            self._apply_bumps(db)
            while best := db.execute(_BEST_DUE, (now,)).fetchone():
                if wait := _charge(db, policy, now):
                    return wait
                token = secrets.token_hex(8)
                leased = db.execute(
                    "UPDATE cases SET token = ?, due = ?, state = 'open',"
                    " attempts = iif(state = 'open', attempts, 0) WHERE rowid = ? RETURNING *",
                    (token, lease_until, best[0]),
                ).fetchall()
                for case in rows.sound(leased, rows.case, self._on_fault):
                    return Claim(case, token)
                db.execute("DELETE FROM cases WHERE rowid = ?", (best[0],))
        return self._nothing_due()

    def _nothing_due(self) -> Wait:
        [(backoff, lease)] = self._database.read(
            "SELECT min(due) FILTER (WHERE token IS NULL), min(due) FILTER (WHERE token NOT NULL)"
            " FROM cases WHERE state = 'open'"
        )
        if backoff is not None:
            return Wait("backoff", backoff)
        return Wait("empty") if lease is None else Wait("leased", lease)

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        with self._database.write() as db:
            renewals = [(lease_until, *held(claim)) for claim in claims]
            db.executemany(f"UPDATE cases SET due = ? WHERE {_HELD}", renewals)

    def release(self, claim: Claim, due: float, *, failed: bool, park: bool = False) -> None:
        with self._database.write() as db:
            self._apply_bumps(db)
            db.execute(
                "UPDATE cases SET token = NULL, due = ?, attempts = attempts + ?, state = ?"
                f" WHERE {_HELD}",
                (due, failed, "parked" if park else "open", *held(claim)),
            )

    def dismiss(self, claim: Claim) -> None:
        with self._database.write() as db:
            if db.execute(f"DELETE FROM cases WHERE {_HELD}", held(claim)).rowcount:
                add_to_meta(db, "calls", -1)

    def queued(self, key: str) -> QueuedCase | None:
        return next(iter(self._select(rows.case, "SELECT * FROM cases WHERE key = ?", key)), None)

    def all_queued(self) -> Iterator[QueuedCase]:
        if self._bumped:
            with self._database.write(patient=True) as db:
                self._apply_bumps(db)
        order = "ORDER BY asks DESC, rank DESC, queued_at, rowid"
        ids = [row[0] for row in self._database.read(f"SELECT rowid FROM cases {order}")]
        for start in range(0, len(ids), 200):
            query = f"SELECT * FROM cases WHERE rowid {AMONG} {order}"
            yield from self._select(rows.case, query, listed(ids[start : start + 200]))


def _charge(db: sqlite3.Connection, policy: Policy, now: float) -> Wait | None:
    """Count one call against the limits, or say why it has to wait."""
    day = int(now // DAY_SECONDS)
    calls = meta(db, "calls") if meta(db, "day") == day else 0
    if policy.judge_calls_per_day is not None and calls >= policy.judge_calls_per_day:
        return Wait("daily", (day + 1) * DAY_SECONDS)
    spent: dict[str, float] = {"day": day, "calls": calls + 1}
    if policy.judge_calls_per_second is not None:
        gap = 1 / policy.judge_calls_per_second
        # A time further off than one gap was set by a clock that has since gone back.
        if now < (allowed_at := meta(db, "next_call_at")) <= now + gap + 60:
            return Wait("rate", allowed_at)
        spent["next_call_at"] = now + gap
    db.executemany("UPDATE meta SET value = ?2 WHERE name = ?1", spent.items())
    return None
