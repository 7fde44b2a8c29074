"""The dynamic tier in SQLite."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence

from krites_core.policy import Policy
from krites_core.storage.records import Entry
from krites_core.stores import rows
from krites_core.stores.base import DamagedError, batches
from krites_core.stores.ranking import nearest_of_each
from krites_core.stores.sqlite.sql import AMONG, evict, insert, listed
from krites_core.stores.sqlite.tables import Tables
from krites_core.types import Vector

LIVE = "(expires_at IS NULL OR expires_at > ?)"
_NEXT_USE = "SELECT value + 1 FROM state WHERE name = 'uses'"
_BEFORE_PUT = f"""SELECT
    (SELECT asks FROM entries WHERE key = ?),
    ({_NEXT_USE}),
    (SELECT value FROM state WHERE name = 'entries'),
    EXISTS (SELECT 1 FROM entries WHERE key = ? AND {LIVE})
"""
# These take the uses, latest last, as a JSON list of [key, count].
_IS_USED = "entries.key = json_extract(use.value, '$[0]')"
_TOUCHED = f"json_each(?) AS use CROSS JOIN entries ON {_IS_USED}"
_TOUCH = (
    f"""UPDATE entries
    SET used = ({_NEXT_USE}) + use.key, asks = asks + json_extract(use.value, '$[1]')
    FROM json_each(?) AS use WHERE {_IS_USED}""",
    # The trigger leaves these two at the row that SQLite updated last, which may not be the latest.
    f"""UPDATE state SET value = coalesce((SELECT max(used) FROM {_TOUCHED}), value)
    WHERE name = 'uses'""",
    f"""UPDATE holdings SET stamp = (SELECT max(used) FROM entries WHERE tenant = holdings.tenant)
    WHERE part = 'entries' AND tenant IN (SELECT tenant FROM {_TOUCHED})""",
)
_EVICTION_BATCH = 1_000


class DynamicTier(Tables):
    def nearest_entries(
        self, partitions: Sequence[str], vector: Vector, floor: float, count: int, now: float
    ) -> list[tuple[Entry, float]]:
        # Expired entries stay in the index until upkeep, and must not hide live ones behind them.
        reach = count
        while ids := self._mirror.search(partitions, vector, floor, reach):
            live = self._select(
                lambda row: (rows.entry(row), rows.cosine(row["vector"], vector)),
                f"SELECT entries.* FROM json_each(?) JOIN entries ON entries.id = value AND {LIVE}",
                listed(ids),
                now,
            )
            if len(live) == len(ids) or len(ids) < reach:
                return nearest_of_each(partitions, live, floor, count)
            reach *= 4
        return []

    def put_entry(self, entry: Entry, policy: Policy, now: float, *, unless: str = "") -> bool:
        with self._database.write() as db:
            return self._put(db, entry, policy, now, unless)

    def _put(
        self, db: sqlite3.Connection, entry: Entry, policy: Policy, now: float, unless: str = ""
    ) -> bool:
        self._apply_touches(db)
        asks, used, held, blocked = db.execute(
            _BEFORE_PUT, (entry.asked.key, unless or None, now)
        ).fetchone()
        if blocked:
            return False
        if asks is not None:
            db.execute("DELETE FROM entries WHERE key = ?", (entry.asked.key,))
        counted = {"asks": entry.asks + (asks or 0), "used": used}
        insert(db, "entries", rows.from_entry(entry) | counted)
        if (excess := held + (asks is None) - policy.capacity) > 0:
            excess -= self._expire(db, now)
            evict(db, "entries", "entries", "ORDER BY used", excess)
        return True

    def _expire(self, db: sqlite3.Connection, now: float) -> int:
        return db.execute(
            "DELETE FROM entries WHERE id IN"
            " (SELECT id FROM entries WHERE expires_at <= ? LIMIT ?)",
            (now, _EVICTION_BATCH),
        ).rowcount

    def remove_entries(self, keys: Collection[str]) -> int:
        with self._database.write() as db:
            return db.execute(f"DELETE FROM entries WHERE key {AMONG}", (listed(keys),)).rowcount

    def remove_answers(self, tenant: str, question: str) -> int:
        with self._database.write() as db:
            return db.execute(
                "DELETE FROM entries INDEXED BY answers_by_question WHERE curated_id IS NULL"
                " AND substr(question, -40) = substr(?2, -40) AND tenant = ?1 AND question = ?2",
                (tenant, question),
            ).rowcount

    def touch(self, key: str) -> None:
        self._touched.add(key)

    def _apply_touches(self, db: sqlite3.Connection) -> None:
        if self._touched:
            uses = json.dumps(list(self._touched.take().items()))
            for statement in _TOUCH:
                db.execute(statement, (uses,))

    def pointers_to(self, curated_ids: Collection[str]) -> list[Entry]:
        query = f"SELECT * FROM entries WHERE curated_id {AMONG}"
        return self._select(rows.entry, query, listed(curated_ids))

    def all_entries(self, now: float) -> Iterator[Entry]:
        if self._touched and not self._database.read_only:
            with self._database.write(patient=True) as db:
                self._apply_touches(db)
        # The order is fixed first, since entries move to the end as a running app uses them.
        uses = "SELECT id, used FROM entries WHERE id > ? ORDER BY id"
        found = [tuple(row) for page in self._database.scan(uses, self._on_fault) for row in page]
        for ids in batches(at for at, _ in sorted(found, key=lambda pair: pair[1])):
            yield from self._live(ids, now)

    def _live(self, ids: Sequence[int], now: float) -> list[Entry]:
        query = f"SELECT * FROM entries WHERE id {AMONG} AND {LIVE} ORDER BY used"
        try:
            return self._select(rows.entry, query, listed(ids), now)
        except DamagedError as error:
            if ids[1:]:
                return [entry for at in ids for entry in self._live([at], now)]
            self._on_fault(error)
            return []
