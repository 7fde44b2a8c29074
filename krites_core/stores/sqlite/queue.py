"""The judge's queue in SQLite."""

import json
import secrets
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from krites_core.policy import Policy
from krites_core.storage.records import FOR_PEOPLE, Asked, Claim, QueuedCase, Wait
from krites_core.stores import rows
from krites_core.stores.base import FURTHEST_DUE_SECONDS, URGENCY, batches, held
from krites_core.stores.budget import DAYS_KEPT, Spent, allow_call, day_of
from krites_core.stores.sqlite.sql import AMONG, evict, insert, listed, scalar, set_state, state
from krites_core.stores.sqlite.tables import Tables

_HELD = "key = ? AND token = ?"
_NEW_AND_FITS = """NOT EXISTS (SELECT 1 FROM cases WHERE key = ?)
    AND (SELECT value FROM state WHERE name = 'cases') < ?"""
_BUMP = """
    UPDATE cases SET asks = asks + value, state = iif(state = 'open', 'open', 'asked again')
    FROM json_each(?) AS asked WHERE cases.key = asked.key
"""
# These take: the time, the judge's id as JSON, the least rank, and then a key or a count of calls.
_FOR_JUDGE = "for_people = 0 AND (rank >= ?3 OR asks > 1) AND NOT instr(abstained, ?2)"
_DUE = f"""{_FOR_JUDGE} AND (
    state != 'parked' AND due <= ?1 OR state = 'open' AND due > ?1 + {FURTHEST_DUE_SECONDS}
)"""
_FEWEST_CALLS = f"""
    SELECT calls FROM holdings INDEXED BY holdings_by_calls WHERE part = 'cases' AND held > 0
    AND EXISTS (
        SELECT 1 FROM cases INDEXED BY cases_by_tenant WHERE tenant = holdings.tenant AND {_DUE}
    )
    ORDER BY calls LIMIT 1
"""
_WITH_CALLS = "CROSS JOIN holdings ON part = 'cases' AND holdings.tenant = cases.tenant"
_BEST = f"""
    SELECT cases.rowid, cases.tenant, calls FROM cases INDEXED BY cases_by_rank {_WITH_CALLS}
    WHERE {_DUE} AND calls = ({_FEWEST_CALLS}) ORDER BY rank DESC, queued_at LIMIT 1
"""
_BY_KEY = f"""
    SELECT cases.rowid, cases.tenant, calls FROM cases {_WITH_CALLS} WHERE {_DUE} AND key = ?4
"""
_TENANTS = "SELECT max(n) FROM (SELECT count(*) AS n FROM holdings WHERE held > 0 GROUP BY part)"
_PEOPLE_FIRST = ", ".join(f"why = '{why}' DESC" for why in FOR_PEOPLE)


class Queue(Tables):
    def enqueue(self, case: QueuedCase, policy: Policy) -> Literal["queued", "known", "dropped"]:
        with self._database.write(begun=False) as db:
            # Lookups line up for this write, so the usual case takes one statement.
            room = policy.queue_capacity
            if insert(db, "cases", _row(case), _NEW_AND_FITS, case.asked.key, room):
                return "queued"
            db.execute("BEGIN IMMEDIATE")
            return self._enqueue(db, case, policy)

    def _enqueue(
        self, db: sqlite3.Connection, case: QueuedCase, policy: Policy
    ) -> Literal["queued", "known", "dropped"]:
        key = case.asked.key
        if why := scalar(db, "SELECT why FROM cases WHERE key = ?", key):
            db.execute(_BUMP, (json.dumps({key: 1}),))
            if URGENCY[case.why] > URGENCY.get(why, -1):
                db.execute(
                    "UPDATE cases SET why = ?2, audits = ?3, weight = ?4, for_people = ?5,"
                    " token = iif(?5, NULL, token), forecast = iif(?6 = '', forecast, ?6)"
                    " WHERE key = ?1",
                    (
                        key,
                        case.why,
                        case.audits,
                        case.weight,
                        case.why in FOR_PEOPLE,
                        case.forecast,
                    ),
                )
            return "known"
        add_case(db, case)
        if (excess := state(db, "cases") - policy.queue_capacity) <= 0:
            return "queued"
        self._apply_bumps(db)
        order = "AND token IS NULL ORDER BY for_people, rank, queued_at DESC, rowid DESC"
        evict(db, "cases", "cases", order, excess)
        return "dropped"

    def bump(self, key: str) -> None:
        self._bumped.add(key)

    def _apply_bumps(self, db: sqlite3.Connection) -> None:
        if self._bumped:
            db.execute(_BUMP, (json.dumps(self._bumped.take()),))

    def claim(
        self,
        policy: Policy,
        now: float,
        lease_until: float,
        *,
        judge: str = "",
        key: str | None = None,
        least_rank: float = 0.0,
    ) -> Claim | Wait:
        wanted = (now, json.dumps(judge), least_rank, *([] if key is None else [key]))
        only = "" if key is None else " AND key = ?4"
        # An idle worker polls, and should not take the write lock to do so.
        any_due = f"SELECT 1 FROM cases WHERE {_DUE}{only} LIMIT 1"
        if self._bumped or self._database.browse(any_due, *wanted):
            with self._database.write() as db:
                self._apply_bumps(db)
                _start_day(db, day_of(now))
                while best := db.execute(_BY_KEY if only else _BEST, wanted).fetchone():
                    rowid, tenant, own_calls = best
                    if wait := _charge(db, tenant, own_calls, policy, now, awaited=bool(only)):
                        return wait
                    if claim := self._lease(db, rowid, lease_until, day_of(now)):
                        return claim
        [(backoff, lease)] = self._database.browse(
            "SELECT min(due) FILTER (WHERE token IS NULL), min(due) FILTER (WHERE token NOT NULL)"
            f" FROM cases WHERE state = 'open' AND {_FOR_JUDGE}{only}",
            *wanted,
        )
        if backoff is not None:
            return Wait("backoff", backoff)
        return Wait("empty") if lease is None else Wait("leased", lease)

    def _lease(self, db: sqlite3.Connection, rowid: int, until: float, day: int) -> Claim | None:
        """None for a damaged case, which is removed."""
        token = secrets.token_hex(8)
        leased = db.execute(
            "UPDATE cases SET token = ?, due = ?, charged_day = ?, state = 'open',"
            " attempts = iif(state = 'open', attempts, 0) WHERE rowid = ? RETURNING *",
            (token, until, day, rowid),
        ).fetchall()
        for case in rows.sound(leased, rows.case, self._on_fault):
            return Claim(case, token)
        _dismiss(db, leased[0]["key"], token)
        return None

    def calls_today(self, now: float) -> int:
        found = self._database.read("SELECT calls FROM budget WHERE day = ?", day_of(now))
        return int(found[0][0]) if found else 0

    def renew(self, claims: Collection[Claim], lease_until: float) -> None:
        with self._database.write() as db:
            renewals = [(lease_until, *held(claim)) for claim in claims]
            db.executemany(f"UPDATE cases SET due = ? WHERE {_HELD}", renewals)

    def release(
        self, claim: Claim, due: float, *, failed: bool, park: bool = False, abstained: str = ""
    ) -> None:
        with self._database.write() as db:
            self._apply_bumps(db)
            db.execute(
                "UPDATE cases SET token = NULL, due = ?, attempts = attempts + ?, state = ?,"
                f" abstained = ? WHERE {_HELD}",
                (
                    *(due, failed, "parked" if park else "open"),
                    *(rows.abstentions(claim.case, abstained), *held(claim)),
                ),
            )

    def dismiss(self, claim: Claim) -> None:
        with self._database.write() as db:
            _dismiss(db, *held(claim))

    def drop_feedback_case(self, asked: Asked) -> bool:
        query = """DELETE FROM cases WHERE key = ? AND why = 'feedback'
            AND NOT EXISTS (SELECT 1 FROM feedback WHERE form = ? AND complaint)"""
        with self._database.write(patient=True) as db:
            return db.execute(query, (asked.key, asked.form)).rowcount > 0

    def queued(self, key: str) -> QueuedCase | None:
        return next(iter(self._select(rows.case, "SELECT * FROM cases WHERE key = ?", key)), None)

    def all_queued(self, offset: int = 0) -> Iterator[QueuedCase]:
        if self._bumped and not self._database.read_only:
            with self._database.write(patient=True) as db:
                self._apply_bumps(db)
        order = f"ORDER BY {_PEOPLE_FIRST}, asks DESC, rank DESC, queued_at, rowid"
        ids = self._database.browse(f"SELECT rowid FROM cases {order} LIMIT -1 OFFSET ?", offset)
        for batch in batches(row[0] for row in ids):
            query = f"SELECT * FROM cases WHERE rowid {AMONG} {order}"
            yield from self._select(rows.case, query, listed(batch))


def add_case(db: sqlite3.Connection, case: QueuedCase) -> None:
    insert(db, "cases", _row(case))


def _row(case: QueuedCase) -> Mapping[str, object]:
    return rows.from_case(case) | {"for_people": case.why in FOR_PEOPLE}


def _start_day(db: sqlite3.Connection, day: int) -> None:
    if db.execute("INSERT OR IGNORE INTO budget VALUES (?, 0)", (day,)).rowcount:
        db.execute("DELETE FROM budget WHERE abs(day - ?) > ?", (day, DAYS_KEPT))
        db.execute("UPDATE holdings SET calls = 0 WHERE part = 'cases' AND calls > 0")


def _charge(
    db: sqlite3.Connection,
    tenant: str,
    own_calls: int,
    policy: Policy,
    now: float,
    *,
    awaited: bool,
) -> Wait | None:
    """Count one call against the limits, or say why it has to wait."""
    calls = scalar(db, "SELECT calls FROM budget WHERE day = ?", day_of(now))
    spent = Spent(calls, own_calls, state(db, "next_call_at"))
    outcome = allow_call(spent, lambda: scalar(db, _TENANTS), policy, now, awaited=awaited)
    if isinstance(outcome, Wait):
        return outcome
    set_state(db, "next_call_at", outcome)
    _count_calls(db, day_of(now), tenant, 1)
    return None


def _count_calls(db: sqlite3.Connection, day: int, tenant: str, calls: int) -> None:
    change = "SET calls = max(calls + ?, 0) WHERE"
    db.execute(f"UPDATE budget {change} day = ?", (calls, day))
    db.execute(f"UPDATE holdings {change} part = 'cases' AND tenant = ?", (calls, tenant))


def _dismiss(db: sqlite3.Connection, key: str, token: str) -> None:
    query = f"DELETE FROM cases WHERE {_HELD} RETURNING charged_day, tenant"
    for day, tenant in db.execute(query, (key, token)).fetchall():
        _count_calls(db, day, tenant, -1)
