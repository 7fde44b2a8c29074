"""The static tier in SQLite."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from krites_core.errors import KritesError
from krites_core.records import Neighbour, revision, wordings
from krites_core.stores.sqlite import rows
from krites_core.stores.sqlite.database import AMONG, add_to_meta, listed
from krites_core.stores.sqlite.mirror import STATIC
from krites_core.stores.sqlite.tables import Tables
from krites_core.types import Curated, Vector


class StaticTier(Tables):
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
                "INSERT INTO curated VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id)"
                " DO UPDATE SET question = ?2, answer = ?3, phrasings = ?4, revision = ?5",
                (
                    (e.id, e.question, e.answer, json.dumps(e.phrasings), revision(e))
                    for e in entries
                ),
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
        # One entry's phrasings can fill the first results, so look further until enough differ.
        reach = count * 2
        while True:
            cosines = self._mirror.search([STATIC], vector, -1.0, reach)
            if not cosines:
                return []
            found = self._database.read(
                f"SELECT id, curated_id, text FROM wordings WHERE id {AMONG}", listed(cosines)
            )
            nearest: dict[str, tuple[str, float]] = {}
            for item, curated_id, text in sorted(found, key=lambda row: -cosines[row[0]]):
                if len(nearest) < count:
                    nearest.setdefault(curated_id, (text, cosines[item]))
            if len(nearest) == count or len(cosines) < reach:
                entries = self.curated(nearest)
                return [Neighbour(entries[at], *nearest[at]) for at in nearest if at in entries]
            reach *= 4
