"""The SQLite store as a whole: its life cycle, and the work that spans its tables."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from krites_core.errors import StoreError
from krites_core.policy import Policy
from krites_core.records import PERSON, Claim, Entry, Keys, Probe, Sighting, Sizes, StoredVerdict
from krites_core.stores import rows
from krites_core.stores.base import COUNTS_KEPT_SECONDS, MAX_SIGHTINGS, Counts, Setting
from krites_core.stores.sqlite.database import AMONG, FILE_NAME, add_to_meta, insert, listed, meta
from krites_core.stores.sqlite.dynamic import LIVE, DynamicTier
from krites_core.stores.sqlite.mirror import CHANGES_KEPT
from krites_core.stores.sqlite.queue import Queue
from krites_core.stores.sqlite.static import StaticTier

_PROBE = f"""
    SELECT
        (SELECT value FROM meta WHERE name = 'generation') AS generation,
        (SELECT curated_id FROM wordings WHERE key = ?2 ORDER BY id DESC LIMIT 1) AS exact_id,
        EXISTS (SELECT 1 FROM verdicts WHERE key = ?3) AS ruled,
        EXISTS (SELECT 1 FROM cases WHERE key = ?3) AS queued,
        entries.*
    FROM (SELECT 1) LEFT JOIN entries ON key IN (?3, ?4) AND {LIVE.replace("?", "?1")}
"""
_OLD_CHANGES = f"changes WHERE seq <= (SELECT max(seq) FROM changes) - {CHANGES_KEPT}"
_OLD_COUNTS = f"counts WHERE period > 0 AND period < ?1 - {COUNTS_KEPT_SECONDS}"


class SqliteStore(StaticTier, DynamicTier, Queue):
    """A `Store` in one folder."""

    def exists(self) -> bool:
        return bool(self._database.path and self._database.path.is_file())

    def open(self) -> None:
        self._database.open()
        self._database.use_wal()
        self._mirror.open()

    def setting(self, name: Setting) -> str | None:
        found = self._database.read("SELECT value FROM meta WHERE name = ?", name)
        return str(found[0][0]) if found else None

    def put_setting(self, name: Setting, value: str, *, overwrite: bool) -> str:
        current = self.setting(name)
        if current is not None and (current == value or not overwrite):
            return current
        with self._database.write() as db:
            conflict = "REPLACE" if overwrite else "IGNORE"
            db.execute(f"INSERT OR {conflict} INTO meta VALUES (?, ?)", (name, value))
            return str(meta(db, name))

    def maintain(self, now: float) -> None:
        [(stale,)] = self._database.read(
            "SELECT EXISTS (SELECT 1 FROM entries WHERE expires_at <= ?1)"
            f" OR EXISTS (SELECT 1 FROM {_OLD_CHANGES}) OR EXISTS (SELECT 1 FROM {_OLD_COUNTS})",
            now,
        )
        try:
            if stale or self._touched or self._bumped:
                with self._database.write() as db:
                    self._apply_touches(db)
                    self._apply_bumps(db)
                    self._expire(db, now)
                    db.execute(f"DELETE FROM {_OLD_CHANGES}")
                    db.execute(f"DELETE FROM {_OLD_COUNTS}", (now,))
            self._database.checkpoint()
        finally:
            self._mirror.catch_up()

    def close(self) -> None:
        try:
            if self._touched or self._bumped:
                with self._database.write() as db:
                    self._apply_touches(db)
                    self._apply_bumps(db)
        finally:
            self._database.close()
            self._mirror.close()

    def snapshot(self, folder: Path) -> None:
        """Write a consistent copy of the store into an empty folder, while it is in use."""
        self._database.copy_to(folder / FILE_NAME)

    def probe(self, keys: Keys, now: float) -> Probe:
        found = self._database.read(_PROBE, now, keys.wording, keys.case, keys.generated)
        generation, exact_id, ruled, queued = found[0][:4]
        live = rows.sound((row for row in found if row["key"]), rows.entry, self._on_fault)
        entries = {entry.asked.key: entry for entry in live}
        return Probe(
            generation=generation,
            curated=self.curated([exact_id]).get(exact_id) if exact_id else None,
            pointer=entries.get(keys.case),
            generated=entries.get(keys.generated),
            verdict=self.verdict(keys.case) if ruled else None,
            queued=bool(queued),
        )

    def settle(
        self,
        ruling: StoredVerdict,
        pointer: Entry | None,
        policy: Policy,
        *,
        claim: Claim | None,
        revisions: Mapping[str, str],
    ) -> bool:
        key = ruling.asked.key
        with self._database.write(patient=True) as db:
            case = db.execute("SELECT token, replaces FROM cases WHERE key = ?", (key,)).fetchone()
            if claim and not (case and case["token"] == claim.token):
                return False
            query = f"SELECT id, revision FROM curated WHERE id {AMONG}"
            if dict(db.execute(query, (listed(revisions),)).fetchall()) != revisions:
                return False
            db.execute("DELETE FROM cases WHERE key = ?", (key,))
            db.execute("DELETE FROM verdicts WHERE key = ?", (key,))
            insert(db, "verdicts", rows.from_ruling(ruling))
            for whose in ("!=", "="):
                if (excess := meta(db, "verdicts") - policy.verdict_capacity) > 0:
                    db.execute(
                        "DELETE FROM verdicts WHERE position IN (SELECT position FROM verdicts"
                        f" WHERE judge {whose} ? ORDER BY position LIMIT ?)",
                        (PERSON, excess),
                    )
            gone = (case["replaces"] if case else "") if pointer else key
            db.execute("DELETE FROM entries WHERE key = ?", (gone,))
            if pointer:
                self._put(db, pointer, policy, ruling.decided_at)
        return True

    def verdict(self, key: str) -> StoredVerdict | None:
        found = self._select(rows.verdict, "SELECT * FROM verdicts WHERE key = ?", key)
        return found[0] if found else None

    def verdicts_after(self, position: int, count: int) -> list[tuple[int, StoredVerdict]]:
        query = "SELECT * FROM verdicts WHERE position > ? ORDER BY position LIMIT ?"
        while page := self._database.read(query, position, count):
            # An empty list means the end, so a page of damaged rows must not give one.
            if sound := rows.sound(page, lambda row: (row[0], rows.verdict(row)), self._on_fault):
                return sound
            position = page[-1][0]
        return []

    def clear(self) -> None:
        with self._database.write(patient=True) as db:
            for table in ("entries", "cases", "sightings"):
                db.execute(f"DELETE FROM {table}")
            add_to_meta(db, "generation", 1)
        self._mirror.catch_up()

    def forget(self, tenant: str) -> None:
        with self._database.write(patient=True) as db:
            for table in ("entries", "cases", "verdicts", "sightings"):
                db.execute(f"DELETE FROM {table} WHERE tenant = ?", (tenant,))
            add_to_meta(db, "generation", 1)
            add_to_meta(db, "erasures", 1)
        # Deleted rows are overwritten in the file, but the log still holds their old pages.
        if not self._database.empty_log():
            raise StoreError(
                "the tenant's rows are gone, but a long read, such as a backup, keeps their bytes"
                " in SQLite's log; run forget again once it has ended"
            )
        self._mirror.catch_up()

    def erasures(self) -> int:
        return int(self._database.read("SELECT value FROM meta WHERE name = 'erasures'")[0][0])

    def add_sighting(self, sighting: Sighting) -> None:
        with self._database.write() as db:
            insert(db, "sightings", asdict(sighting))
            db.execute(
                "DELETE FROM sightings WHERE id <= last_insert_rowid() - ?", (MAX_SIGHTINGS,)
            )

    def sightings(self) -> list[Sighting]:
        query = "SELECT * FROM sightings ORDER BY id DESC"
        return self._select(lambda row: Sighting(*row[1:]), query)

    def add_counts(self, counts: Counts) -> None:
        with self._database.write() as db:
            db.executemany(
                "INSERT INTO counts VALUES (?1, ?2, ?3)"
                " ON CONFLICT (period, name) DO UPDATE SET value = value + ?3",
                [(period, name, value) for (period, name), value in counts.items()],
            )

    def counts(self) -> Counts:
        found = self._database.read("SELECT period, name, value FROM counts")
        return {(period, name): value for period, name, value in found}

    def sizes(self, now: float) -> Sizes:
        [sizes] = self._database.read(
            """SELECT
                (SELECT count(*) FROM curated),
                (SELECT value FROM meta WHERE name = 'entries')
                    - (SELECT count(*) FROM entries WHERE expires_at <= ?),
                (SELECT value FROM meta WHERE name = 'verdicts'),
                count(*), min(queued_at)
            FROM cases""",
            now,
        )
        return Sizes(*sizes)
