"""The static tier in SQLite."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from krites_core.errors import KritesError
from krites_core.records import Neighbour, wordings
from krites_core.stores import rows
from krites_core.stores.ranking import nearest_distinct
from krites_core.stores.sqlite.database import AMONG, add_to_meta, listed
from krites_core.stores.sqlite.mirror import STATIC
from krites_core.stores.sqlite.tables import Tables
from krites_core.types import Curated, Vector

_Wording = tuple[Curated, str, bytes]

_KEPT_ITEMS, _KEPT_CHARS = 4_000, 10_000
_WORDINGS = f"""
    SELECT wordings.id AS item, text, vector, curated.*
    FROM wordings JOIN curated ON curated.id = curated_id
    WHERE wordings.id {AMONG} AND typeof(vector) = 'blob'
        AND length(vector) = 4 * (SELECT value FROM meta WHERE name = 'width')
"""


def _wording(row: sqlite3.Row) -> tuple[int, _Wording]:
    return row["item"], (rows.curated(row), row["text"], row["vector"])


@dataclass(slots=True)
class _Kept:
    """Nearly every request reads the static tier, so results are kept until it changes."""

    generation: int | None = None
    wordings: dict[int, _Wording] = field(default_factory=dict)
    searches: dict[tuple[bytes, int], list[Neighbour]] = field(default_factory=dict)


class StaticTier(Tables):
    _kept = _Kept()

    def generation(self) -> int:
        return int(self._database.read("SELECT value FROM meta WHERE name = 'generation'")[0][0])

    def curated(self, ids: Collection[str]) -> dict[str, Curated]:
        found = self._select(rows.curated, f"SELECT * FROM curated WHERE id {AMONG}", listed(ids))
        return {entry.id: entry for entry in found}

    def all_curated(self) -> Iterator[Curated]:
        for page in self._database.scan("SELECT rowid, * FROM curated WHERE rowid > ? ORDER BY 1"):
            yield from rows.sound(page, rows.curated, self._on_fault)

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        return dict(
            self._select(
                lambda row: (row["key"], rows.vector(row["vector"])),
                f"SELECT key, vector FROM wordings WHERE key {AMONG}"
                " AND length(vector) = 4 * (SELECT value FROM meta WHERE name = 'width')",
                listed(keys),
            )
        )

    def write_curated(
        self, entries: Sequence[Curated], vectors: Mapping[str, Vector], retire: Collection[str]
    ) -> None:
        replaced = listed([*retire, *(entry.id for entry in entries)])
        with self._database.write(patient=True) as db:
            db.execute(f"DELETE FROM wordings WHERE curated_id {AMONG}", (replaced,))
            db.execute(f"DELETE FROM curated WHERE id {AMONG}", (listed(retire),))
            counters = listed([f"used:{curated_id}" for curated_id in retire])
            db.execute(f"DELETE FROM counts WHERE period = 0 AND name {AMONG}", (counters,))
            db.executemany(
                "INSERT INTO curated VALUES (:id, :question, :answer, :phrasings, :revision)"
                " ON CONFLICT (id) DO UPDATE SET (question, answer, phrasings, revision)"
                " = (:question, :answer, :phrasings, :revision)",
                map(rows.from_curated, entries),
            )
            db.executemany(
                "INSERT INTO wordings VALUES (NULL, ?, ?, ?, ?)",
                (
                    (key, entry.id, text, rows.blob(vectors.get(key)))
                    for entry in entries
                    for key, text in wordings(entry).items()
                ),
            )
            add_to_meta(db, "generation", 1)
        # The write stands whatever happens next, and upkeep tries these again.
        try:
            self._database.checkpoint()
            self._mirror.catch_up()
        except KritesError as error:
            self._on_fault(error)

    def nearest_curated(self, vector: Vector, count: int) -> list[Neighbour]:
        generation, kept = self.generation(), self._kept
        if kept.generation != generation or len(kept.wordings) + len(kept.searches) > _KEPT_ITEMS:
            # Replaced rather than cleared, which is safe for threads that are reading it.
            self._kept = kept = _Kept(generation)
        key = vector.tobytes(), count
        if (nearest := kept.searches.get(key)) is None:
            nearest = self._search(vector, count, kept.wordings)
            if nearest and all(len(near.entry.answer) < _KEPT_CHARS for near in nearest):
                kept.searches[key] = nearest
        return list(nearest)

    def _search(self, vector: Vector, count: int, kept: dict[int, _Wording]) -> list[Neighbour]:
        # One entry's phrasings can fill the first results, so look further until enough differ.
        reach = count
        while ids := self._mirror.search([STATIC], vector, -1.0, reach):
            # Of entries that share a wording, the one written last wins, as it does an exact match.
            found = self._wordings(sorted(ids, reverse=True), kept)
            scored = ((entry.id, text, rows.cosine(raw, vector)) for entry, text, raw in found)
            nearest = nearest_distinct(scored, count)
            if len(nearest) == count or len(ids) < reach:
                entries = {entry.id: entry for entry, _, _ in found}
                return [Neighbour(entries[at], *near) for at, near in nearest.items()]
            reach *= 4
        return []

    def _wordings(self, ids: Sequence[int], kept: dict[int, _Wording]) -> list[_Wording]:
        found = [kept[item] for item in ids if item in kept]
        if len(found) == len(ids):
            return found
        read = dict(self._select(_wording, _WORDINGS, listed(ids)))
        kept.update((item, row) for item, row in read.items() if len(row[0].answer) < _KEPT_CHARS)
        return [read[item] for item in ids if item in read]
