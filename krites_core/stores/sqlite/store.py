"""The SQLite store as a whole: its life cycle, and the work that spans its tables."""

import sqlite3
from pathlib import Path

from krites_core.audiences import Labels, Viewer
from krites_core.errors import StoreError
from krites_core.storage.records import Keys, Probe, Sizes, StoredVerdict, owner
from krites_core.stores import rows
from krites_core.stores.base import AFTER_A_LOSS, COUNTS_KEPT_SECONDS, Counts, DamagedError, Setting
from krites_core.stores.sqlite.database import FILE_NAME
from krites_core.stores.sqlite.dynamic import LIVE
from krites_core.stores.sqlite.migration import migrate
from krites_core.stores.sqlite.mirror import CHANGES_KEPT
from krites_core.stores.sqlite.served import Served
from krites_core.stores.sqlite.sql import increase, insert_all, state
from krites_core.stores.sqlite.state import mend_state
from krites_core.stores.sqlite.static import StaticTier
from krites_core.stores.sqlite.verdicts import Verdicts, note_erasure

# These take: the time, then the keys of the wording, the case, the answer and the two forms.
_KNOWN = """SELECT
    (SELECT value FROM state WHERE name = 'generation'),
    EXISTS (SELECT 1 FROM filings WHERE key = ?2),
    EXISTS (SELECT 1 FROM verdicts WHERE key = ?3),
    EXISTS (SELECT 1 FROM verdicts WHERE form = ?5 AND form != '')
        OR EXISTS (SELECT 1 FROM verdicts WHERE form = ?6 AND form != ''),
    EXISTS (SELECT 1 FROM feedback WHERE form = ?5 AND complaint)
"""
# With `key IN (?3, ?4)` SQLite would build a temporary table at each call.
_PROBE = f"""{_KNOWN}, EXISTS (SELECT 1 FROM cases WHERE key = ?3), entries.*
    FROM (SELECT ?3 AS wanted UNION ALL SELECT ?4)
    LEFT JOIN entries ON key = wanted AND {LIVE.replace("?", "?1")}
"""
_OLD_CHANGES = f"journal WHERE seq <= (SELECT max(seq) FROM journal) - {CHANGES_KEPT}"
_OLD_COUNTS = f"counts WHERE period > 0 AND period < ?1 - {COUNTS_KEPT_SECONDS}"
_USES = "period = 0 AND name GLOB 'used:*'"
_COUNTS = f"""SELECT * FROM counts WHERE NOT ({_USES}) UNION ALL
    SELECT * FROM (SELECT * FROM counts WHERE {_USES} ORDER BY value DESC, name LIMIT ?)"""


class SqliteStore(StaticTier, Verdicts, Served):
    """A `Store` in one folder."""

    def exists(self) -> bool:
        return bool(self._database.path and self._database.path.is_file())

    def open(self) -> None:
        era = self._database.era
        self._database.open(migrate)
        mend_state(self._database, self._on_fault)
        if era != self._database.era:
            self.put_setting("awaits_copy", AFTER_A_LOSS, overwrite=True)
        self._mirror.detach()
        # Exact matches need no index, and upkeep tries again.
        with self._reporting():
            self._mirror.catch_up()

    def setting(self, name: Setting) -> str | None:
        if self._database.is_lost():
            return None
        found = self._database.read("SELECT value FROM state WHERE name = ?", name)
        return str(found[0][0]) if found else None

    def put_setting(self, name: Setting, value: str, *, overwrite: bool) -> str:
        current = self.setting(name)
        if current is not None and (current == value or not overwrite):
            return current
        with self._database.write() as db:
            conflict = "REPLACE" if overwrite else "IGNORE"
            db.execute(f"INSERT OR {conflict} INTO state VALUES (?, ?)", (name, value))
            return str(state(db, name))

    def put_blob(self, name: str, value: bytes, *, erasures: int) -> None:
        with self._database.write(patient=True) as db:
            if not self._erased_since(db, erasures):
                db.execute("REPLACE INTO blobs VALUES (?, ?)", (name, value))

    def blob(self, name: str) -> bytes | None:
        found = self._database.read("SELECT value FROM blobs WHERE name = ?", name)
        return found[0][0] if found and isinstance(found[0][0], bytes) else None

    def maintain(self, now: float) -> None:
        if self._database.is_lost():
            self._on_fault(self._database.loss())
            return
        try:
            if not self._database.read_only:
                mend_state(self._database, self._on_fault)
                self._tidy(now)
        except DamagedError as error:
            self._on_fault(error)
        finally:
            with self._reporting():
                self._mirror.catch_up()

    def _tidy(self, now: float) -> None:
        [(stale,)] = self._database.read(
            "SELECT EXISTS (SELECT 1 FROM entries WHERE expires_at <= ?1)"
            f" OR EXISTS (SELECT 1 FROM {_OLD_CHANGES}) OR EXISTS (SELECT 1 FROM {_OLD_COUNTS})",
            now,
        )
        if stale or self._touched or self._bumped:
            with self._database.write() as db:
                self._apply_asks(db)
                db.execute(f"DELETE FROM {_OLD_CHANGES}")
                db.execute(f"DELETE FROM {_OLD_COUNTS}", (now,))
        if stale:
            # Apart, so that a damaged entry does not keep the journal from being trimmed.
            with self._database.write() as db:
                self._expire(db, now)
        self._database.checkpoint()

    def _apply_asks(self, db: sqlite3.Connection) -> None:
        self._apply_touches(db)
        self._apply_bumps(db)

    def close(self) -> None:
        try:
            if (self._touched or self._bumped) and not self._database.read_only:
                with self._database.write() as db:
                    self._apply_asks(db)
        finally:
            self._database.close()
            self._mirror.close()

    def snapshot(self, folder: Path) -> None:
        """Write a consistent copy of the store into an empty folder, while it is in use."""
        self._database.copy_to(folder / FILE_NAME)

    def probe(self, keys: Keys, now: float, audience: Labels = frozenset()) -> Probe:
        forms = (*keys.forms, "", "")[:2]
        parameters = (now, keys.wording, keys.case, keys.generated, *forms)
        try:
            found = self._database.read(_PROBE, *parameters)
        except DamagedError as error:
            # Curated answers can be served without the dynamic tier and the queue.
            self._on_fault(error)
            found = self._database.read(f"{_KNOWN}, 0, NULL AS key", *parameters)
        generation, worded, judged, decided, disliked, queued = found[0][:6]
        generation += self._database.era
        live = rows.sound((row for row in found if row["key"]), rows.entry, self._on_fault)
        entries = {entry.asked.key: entry for entry in live}
        return Probe(
            generation=generation,
            curated=self._exact(generation, keys.wording, Viewer(audience, now))
            if worded
            else None,
            pointer=entries.get(keys.case),
            generated=entries.get(keys.generated),
            verdict=self.verdict(keys.case) if judged else None,
            queued=bool(queued),
            by_person=self._by_form(forms) if decided else None,
            complaints=self._complaints(forms[0]) if disliked else frozenset(),
        )

    def _by_form(self, forms: tuple[str, ...]) -> StoredVerdict | None:
        newest = "SELECT max(position) FROM verdicts WHERE form IN (?, ?) AND form != ''"
        query = f"SELECT * FROM verdicts WHERE position = ({newest})"
        return next(iter(self._select(rows.verdict, query, *forms)), None)

    def _complaints(self, form: str) -> frozenset[str]:
        query = "SELECT DISTINCT entry FROM feedback WHERE form = ? AND complaint"
        return frozenset(entry for (entry,) in self._database.read(query, form))

    def clear(self) -> None:
        with self._database.write(patient=True) as db:
            for table in ("entries", "cases", "sightings"):
                db.execute(f"DELETE FROM {table}")
            increase(db, "generation")
        self._mirror.catch_up()

    def forget(self, tenant: str) -> None:
        with self._database.write(patient=True) as db:
            for table in ("entries", "cases", "verdicts", "sightings", "served", "holdings"):
                db.execute(f"DELETE FROM {table} WHERE tenant = ?", (tenant,))
            db.execute("DELETE FROM feedback WHERE owner = ?", (owner(tenant),))
            increase(db, "generation")
            note_erasure(db)
        # Deleted rows are overwritten in the file, but the log still holds their old pages.
        if not self._database.empty_log():
            raise StoreError(
                "the tenant's rows are gone, but a long read, such as a backup, keeps their bytes"
                " in SQLite's log; run forget again once it has ended"
            )
        self._mirror.catch_up()

    def erasures(self) -> int:
        return self._counter("erasures")

    def add_counts(self, counts: Counts) -> None:
        added = [{"period": at, "name": name, "value": n} for (at, name), n in counts.items()]
        with self._database.write() as db:
            insert_all(
                db, "counts", added, "(period, name) DO UPDATE SET value = value + excluded.value"
            )

    def counts(self, top_uses: int | None = None) -> Counts:
        found = self._database.browse(_COUNTS, -1 if top_uses is None else top_uses)
        return {(period, name): value for period, name, value in found}

    def sizes(self, now: float) -> Sizes:
        [(curated, dynamic, verdicts)] = self._database.browse(
            """SELECT
                (SELECT count(*) FROM curated),
                (SELECT value FROM state WHERE name = 'entries')
                    - (SELECT count(*) FROM entries WHERE expires_at <= ?),
                (SELECT value FROM state WHERE name = 'verdicts')""",
            now,
        )
        cases = self._database.browse(
            "SELECT why, count(*), min(queued_at) FROM cases GROUP BY why"
        )
        by_why = {why: count for why, count, _ in cases}
        oldest = min((queued_at for _, _, queued_at in cases), default=None)
        return Sizes(curated, dynamic, verdicts, sum(by_why.values()), oldest, by_why)
