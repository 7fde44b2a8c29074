"""What was served, and the feedback on it, in SQLite."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from krites_core.storage.records import Feedback, ServedRow, Sighting
from krites_core.stores import rows as codec
from krites_core.stores.base import MAX_FEEDBACK, MAX_SIGHTINGS
from krites_core.stores.sqlite.sql import AMONG, insert, insert_all, keep_latest, listed, scalar
from krites_core.stores.sqlite.tables import Tables
from krites_core.types import Page

_SERVED = "SELECT served.*, helpful FROM served LEFT JOIN feedback USING (hit_id)"


class Served(Tables):
    def add_served(self, rows: Sequence[ServedRow], capacity: int, *, erasures: int) -> list[str]:
        encoded = [codec.from_served(row) for row in rows]
        with self._database.write() as db:
            if self._erased_since(db, erasures):
                return []
            insert_all(db, "served", encoded, "(hit_id) DO NOTHING")
            keep_latest(db, "served", capacity)
            query = f"SELECT hit_id FROM feedback WHERE hit_id {AMONG} AND NOT helpful"
            return [at for (at,) in db.execute(query, (listed([row.hit_id for row in rows]),))]

    def served(self, curated_id: str | None, offset: int, limit: int) -> Page[ServedRow]:
        where, which = ("", []) if curated_id is None else ("WHERE curated_id = ?", [curated_id])
        [(total,)] = self._database.browse(f"SELECT count(*) FROM served {where}", *which)
        page = f"SELECT id FROM served {where} ORDER BY id DESC LIMIT ? OFFSET ?"
        query = f"{_SERVED} WHERE served.id IN ({page}) ORDER BY served.id DESC"
        return Page(self._select(codec.served, query, *which, limit, offset), total)

    def served_row(self, hit_id: str) -> ServedRow | None:
        return next(iter(self._select(codec.served, f"{_SERVED} WHERE hit_id = ?", hit_id)), None)

    def put_feedback(self, feedback: Feedback, *, decided: bool = False) -> bool | None:
        with self._database.write() as db:
            before = scalar(db, "SELECT helpful FROM feedback WHERE hit_id = ?", feedback.hit_id)
            if before != feedback.helpful:
                db.execute("DELETE FROM feedback WHERE hit_id = ?", (feedback.hit_id,))
                complaint = not (feedback.helpful or decided)
                insert(db, "feedback", asdict(feedback) | {"complaint": complaint})
                keep_latest(db, "feedback", MAX_FEEDBACK)
        return None if before is None else bool(before)

    def all_feedback(self) -> Iterator[tuple[Feedback, bool]]:
        query = "SELECT * FROM feedback WHERE id > ? ORDER BY id"
        for page in self._database.scan(query, self._on_fault):
            yield from ((codec.feedback(row), not row["complaint"]) for row in page)

    def add_sighting(self, sighting: Sighting) -> None:
        with self._database.write() as db:
            insert(db, "sightings", asdict(sighting))
            keep_latest(db, "sightings", MAX_SIGHTINGS)

    def sightings(self) -> list[Sighting]:
        query = "SELECT * FROM sightings ORDER BY id DESC"
        return self._select(lambda row: Sighting(*row[1:]), query)
